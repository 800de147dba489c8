"""What valid means, through files."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_provider_drift import Contract, DatatypeValidation, Files, run_checks
from airflow_provider_drift.model.contract import Relationship
from airflow_provider_drift.model.type_notation import parse_type
from airflow_provider_drift.model.types import Field
from tests.support.gates import found, only, source, write

ID = "123e4567-e89b-12d3-a456-426614174000"
TEXTS = {
    "int": (
        ["1.0", " 12 ", "+5", "007", "-0"],
        ["1.5", "1e3", "0x1F", "1_000", "NA", "٣", "1\n", "1 2", "-"],
    ),
    "tinyint": (["127", "-128"], ["128", "-129", "0xFF"]),
    "decimal(5,2)": (["1.500", ".5", "-999.99"], ["1.005", "123456.7", "nan", "."]),
    "double": (["1.5", "3.0", "1e3", "3"], ["2,5", "nan", "inf", "1e999", "0x1p3", "1d"]),
    "float": (["0.1"], ["3.5e38"]),
    "boolean": (["yes", "t", "Y", "1", "False"], ["2", "tru"]),
    "date": (
        [f"2024-01-{day}" for day in range(10, 30)],
        ["2024-02-30", "2024-01-05junk", "24-01-05", "2024-01-05 10:00", "epoch", "infinity"],
    ),
    "timestamp": (
        [f"2024-01-05 10:{minute}:00Z" for minute in range(10, 30)],
        [f"2024-01-05 {t}" for t in ("10:00:00+02:00", "10:00:00 PM", "10:00:00.123456789", "24:00:00")],
    ),
    "timestamptz": (
        ["2024-01-05 10:00:00+02:00", "2024-01-05T10:00Z", "2024-01-05T10:00:00.123456000Z"],
        ["2024-01-05 10:00:00", "2024-01-05 10:00:00+99:00"],
    ),
    "time": (["23:59:59.999999", "00:00"], ["24:00:00", "10:60"]),
    "uuid": (
        [ID.upper(), f"{{{ID}}}", ID.replace("-", ""), f"urn:uuid:{ID}"],
        [ID[:-1], ID.replace("7-e", "-7e")],
    ),
    "varchar(2) not null": (["NA", "éé"], ["007"]),
}


def validate(*arguments):
    return run_checks([DatatypeValidation(source(*arguments))])


def rows(issue):
    return [sample["row"] for sample in issue.samples]


@pytest.mark.parametrize("type_", TEXTS)
def test_text(tmp_path, type_):
    good, bad = TEXTS[type_]
    report = validate(tmp_path / "a.csv", "x\n" + "".join(f'"{t}"\n' for t in good + bad), {"x": type_})
    (issue,) = (issue for issue in report.issues if issue.kind != "layout_changed")
    assert (issue.kind, [sample["values"]["x"] for sample in issue.samples]) == ("invalid_value", bad)


def test_a_late_fraction_is_found(tmp_path):
    assert rows(only(validate(tmp_path / "a.csv", "x\n" + "1\n" * 30_000 + "2.5\n", {"x": "int"}))) == [
        30_001
    ]


@pytest.mark.parametrize(
    ("type_", "text", "kind"),
    [
        ("double", "3", None),
        ("int", "3.0", None),
        ("int", "1e3", None),
        ("int", "1e+003", None),
        ("int", "15e-1", "invalid_value"),
        ("int", "3.0000000000000000001", "invalid_value"),
        ("bigint", "9223372036854775807", None),
        ("bigint", "9223372036854775808", "invalid_value"),
        ("decimal(19,2)", "12345678901234567.02", None),
        ("decimal(5,2)", "1.005", "invalid_value"),
        ("double", "1e999", "invalid_value"),
        ("int", '"3"', "type_changed"),
        ("int", '"x"', "invalid_value"),
        ("int", "true", "invalid_value"),
        ("int", "[1]", "invalid_value"),
        ("date", "20240105", "invalid_value"),
        ("list<int not null>", "[1, null]", "null_value"),
        ("map<int, int>", '{"k": 1}', "invalid_value"),
        ("struct<a: int not null>", "null", None),
    ],
)
def test_json(tmp_path, type_, text, kind):
    report = validate(tmp_path / "a.json", f'{{"x": {text}}}', {"x": type_})
    assert [issue.kind for issue in report.issues] == [kind] * bool(kind)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("type_", "rules", "good", "bad"),
    [
        ("int", {"minimum": "1", "maximum": "3"}, [1, 3, None], [0, 4]),
        ("double", {"exclusive_minimum": "0.1", "exclusive_maximum": "1"}, [0.11], [0.1, 1.0]),
        ("double", {"multiple_of": "0.1"}, [0.3, -0.7, 0.0], [0.35]),
        ("int", {"multiple_of": "5"}, [0, -5], [7]),
        ("string", {"pattern": "^[A-Z]+$"}, ["AB"], ["ab", "A1"]),
        ("string", {"allowed": ("on", "off")}, ["on", None], ["ON", "on "]),
        ("string", {"min_length": 2, "max_length": 3}, ["éé", "ééé"], ["é", "éééé"]),
        ("date", {"minimum": "2024-01-05"}, ["2024-01-05"], ["2024-01-04"]),
        ("int", {"required": True}, [1], [None]),
        ("int", {"unique": True}, [1, None, None], [2, 2]),
    ],
)
def test_rules(tmp_path, suffix, type_, rules, good, bad):
    values = good + bad
    content = {
        "csv": "n,x\n" + "".join(f"1,{'' if value is None else value}\n" for value in values),
        "jsonl": [{"x": value} for value in values],
        "parquet": {"x": values},
    }[suffix]
    contract = Contract("a", [Field("x", parse_type(type_), **rules)])
    issue = only(validate(tmp_path / f"a.{suffix}", content, contract))
    assert (issue.count, rows(issue)[0]) == (len(bad), len(good) + 1)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_nested_values_and_keys(tmp_path, suffix):
    records = [
        {"site": {"id": 1}, "tags": [1, 2], "a": 1, "b": 1},
        {"site": {"id": 1}, "tags": [300, 400], "a": 1, "b": 2},
        {"site": {"id": None}, "tags": [], "a": 1, "b": 2},
    ]
    lines = [f'{r["site"]["id"] or ""},"{json.dumps(r["tags"])}",{r["a"]},{r["b"]}\n' for r in records]
    content = {"csv": "site.id,tags,a,b\n" + "".join(lines), "jsonl": records}.get(suffix)
    fields = {"site.id": "int not null unique", "tags": "list<tinyint>", "a": "int", "b": "int"}
    contract = Contract("a", fields, unique=[("a", "b")])
    assert found(validate(tmp_path / f"a.{suffix}", content or pa.Table.from_pylist(records), contract)) == [
        ("duplicate_key", "a,b", 2),
        ("duplicate_key", "site.id", 2),
        ("invalid_value", "tags[]", 1),
        ("null_value", "site.id", 1),
    ]


def test_keys_in_lists_are_unique_by_value(tmp_path):
    records = [{"x": [{"id": ID}]}, {"x": [{"id": ID.upper()}]}, {"x": []}]
    report = validate(tmp_path / "a.jsonl", records, {"x": "list<struct<id: uuid unique>>"})
    assert found(report) == [("duplicate_key", "x[].id", 2)]


def test_sources_imply_their_checks(tmp_path):
    parents = source(tmp_path / "parents.csv", "id\n1\nx\n", {"id": "int"})
    contract = Contract(
        "kids", {"parent": "int"}, relationships=[Relationship(("parent",), "parents", ("id",))]
    )
    kids = source(tmp_path / "kids.csv", "parent,more\n1,a\n7,b\n", contract)
    assert {("orphan", "parent", 1), ("invalid_value", "id", 1), ("extra_field", "more", 1)} <= set(
        found(run_checks(sources=[kids, parents]))
    )


TYPED = {
    "n": pa.array([2**64 - 1, None], pa.uint64()),
    "d": [Decimal("1.50"), Decimal("-2")],
    "t": [datetime(2024, 1, 5, tzinfo=UTC)] * 2,
    "clock": [time(1), None],
    "day": [date.min, date.max],
    "nan": [float("nan"), 1.0],
    "nothing": [None, None],
    "m": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
    "s": [{"a": [b"\xff", None]}, None],
    "span": pa.array([1, 2], pa.duration("s")),
}


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "zip,n,f,b,d,e\n007,1,1.5,true,2024-01-05,\n1,,2,FALSE,2024-01-06 10:00,\n"},
        {"a.csv": "a,b\n1,x\n", "b.csv": "a,c\nx,2024-01-05T10:00Z\n"},
        {"a.csv": "a,b\n1,2\n", "b.csv": "a\n1\n"},
        {"a.csv": "a,b\n1,2\n", "b.csv": "A,b\n1,2\n"},
        {"a.csv": "a,b\n1, \n2,3\n"},
        {"a.csv": "a.b,a.c,d[0]\n1,2,3\n"},
        {"a.csv": "a;b\n1,5;x\n2,5;y\n"},
        {"a.csv": "a,b\n2024-01-05T10:00Z,true\n", "b.csv": "a,b\n2024-01-05,5\n"},
        {"a.csv": "a\n2024-01-05T10:00+02:00\n", "b.csv": "a\n2024-01-05\n"},
        {"a.jsonl": [{"a": 1, "s": {}}, {"a": "x", "s": {"k": [1, 2.5, None]}}, {"l": []}]},
        {"a.jsonl": [{"a": [{"b": 1}, {}], "c": True}, {"a": [[1]], "c": 1}]},
        {"a.jsonl": [{"a": "", "b": " 2024-01-05", "c": 10**30, "d": 1e300}, {"a": "2024-01-05"}]},
        {"a.jsonl": '{"a": 1e999}'},
        {"a.json": {"a": 1, "u": ID}, "b.json": {"a": 1.5, "u": "x", "new": {"x": 1}}},
        {"a.parquet": TYPED},
        {"a.parquet": {"a": pa.array([1], pa.int8()), "b": [1]}, "b.parquet": {"a": [300]}},
    ],
)
def test_a_draft_passes_its_own_data(tmp_path, files):
    for name, content in files.items():
        write(tmp_path / name, content)
    draft = Contract.infer(Files(tmp_path))
    assert not (report := run_checks([DatatypeValidation(Files(tmp_path, contract=draft))])).blocked, str(
        report
    )


def test_a_draft_has_the_types_that_text_spells(tmp_path):
    draft = Contract.infer(write(Path(tmp_path, "a.csv"), "zip,n,d\n007,1,2024-01-05\n1,,2024-01-06\n"))
    assert [(str(f.type), f.required) for f in draft.fields] == [
        ("string", True),
        ("bigint", False),
        ("date", True),
    ]
