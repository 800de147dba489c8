"""The good output of a split has the source's values, fills what it omits, and passes its own contract."""

import csv
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID, uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
import pytest

from airflow_provider_drift import (
    Column,
    ConfigError,
    Contract,
    ContractError,
    DatatypeValidation,
    Files,
    SchemaDrift,
    Split,
    Table,
    run_checks,
)
from airflow_provider_drift.contracts.diff import diff_contracts
from airflow_provider_drift.contracts.load import load_contract
from tests.support.gates import found, source, write

SUFFIXES = ("parquet", "csv", "jsonl")


def split(folder, data, suffix="parquet", **options):
    outputs = Split(folder / f"out/good.{suffix}", folder / "out/bad.csv", max_rejected_share=1)
    return run_checks(DatatypeValidation(data, split=outputs, **options))


def good(folder, suffix="parquet"):
    path = folder / f"out/good.{suffix}"
    if suffix == "parquet":
        return pq.read_table(path).to_pylist()
    lines = path.read_text().splitlines()
    return list(csv.DictReader(lines) if suffix == "csv" else map(json.loads, lines))


def read_back(folder, data, suffix):
    """Split into this format, and that output again into Parquet."""
    assert not (first := split(folder, data, suffix)).blocked, str(first)
    output = Files(folder / f"out/good.{suffix}", contract=data.contract)
    again = run_checks([SchemaDrift(output), DatatypeValidation(output)])
    assert not again.blocked, str(again)
    assert not split(folder / "again", output).blocked
    return good(folder / "again")


class Site(pydantic.BaseModel):
    city: str = "Oslo"
    zip: int | None = 7


class Order(pydantic.BaseModel):
    id: int
    qty: int = 1
    note: str = ""
    price: Decimal = Decimal("0.0000001")
    since: date = date(2020, 1, 31)
    tags: list[str] = pydantic.Field(default_factory=list)
    site: Site = pydantic.Field(default_factory=Site)
    token: UUID = pydantic.Field(default_factory=uuid4)


class Judged(Order):
    @pydantic.model_validator(mode="after")
    def has_city(self):
        assert self.site.city
        return self


@pytest.mark.parametrize("model", [Order, Judged])
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,qty,note,site.city\n1,,,\n2,5,x,Rome\n"),
        ("a.jsonl", [{"id": 1}, {"id": 2, "qty": 5, "note": "x", "site": {"city": "Rome"}}]),
        ("a.parquet", {"id": [1, 2], "qty": [1, 5], "note": ["", "x"], "site.city": ["Oslo", "Rome"]}),
    ],
)
def test_defaults_are_those_of_pydantic(tmp_path, name, content, suffix, model):
    orders = [Order(id=1), Order(id=2, qty=5, note="x", site=Site(city="Rome"))]
    expected = [order.model_dump(exclude={"token"}) for order in orders]
    assert read_back(tmp_path, source(tmp_path / name, content, model), suffix) == expected


def test_a_null_is_no_omission(tmp_path):
    records = [{"id": 1, "a": None}, {"id": 2}, {"id": 3, "b": None}]
    fields = {"id": "int", "a": "int default 4", "b": "int not null default 5"}
    report = split(tmp_path, source(tmp_path / "a.jsonl", records, fields))
    assert found(report) == [("null_value", "b", 1)]
    assert good(tmp_path) == [{"id": 1, "a": None, "b": 5}, {"id": 2, "a": 4, "b": 5}]


@pytest.mark.parametrize(
    ("declared", "blocked"),
    [
        ("string not null default ''", False),
        ("string not null", True),
        ("int not null default 1", True),
        ("string not null default '' generated", True),
    ],
)
def test_an_empty_cell_without_a_split(tmp_path, declared, blocked):
    data = source(tmp_path / "a.csv", "id,x\n1,\n", {"id": "int", "x": declared})
    assert run_checks(DatatypeValidation(data)).blocked == blocked


def test_a_default_outlives_a_new_type_and_a_switch(tmp_path):
    fields = {"id": "int", "a": "int not null default 4", "b": "string default 'x'", "c": "int generated"}
    split(
        tmp_path,
        source(tmp_path / "a.csv", "id\n1\n", fields),
        columns={"a": "double", "b": False, "c": False},
    )
    assert good(tmp_path) == [{"id": 1, "a": 4.0, "b": "x"}]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("name", "content"), [("a.csv", "n\nx\n"), ("a.jsonl", [{"n": "x"}])])
def test_what_the_database_fills_is_left_out(tmp_path, name, content, suffix):
    fields = {"id": "bigint not null unique generated", "n": "string", "state": "int generated default 1"}
    assert not split(tmp_path, source(tmp_path / name, content, fields), suffix).blocked
    assert good(tmp_path, suffix) == [{"n": "x"}]


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "n\n1\n", "b.csv": "n,id\n2,9\n"},
        {"a.jsonl": [{"n": 1}], "b.jsonl": [{"n": 2, "id": 9}]},
        {"a.jsonl": [{"n": 1}, {"n": 2, "id": 9}]},
    ],
)
def test_a_generated_column_that_only_some_rows_have(tmp_path, files):
    paths = [write(tmp_path / name, content) for name, content in files.items()]

    def with_id(declared, suffix="parquet"):
        return split(tmp_path, Files(paths, contract={"n": "int", "id": declared}), suffix)

    assert not with_id("int generated default 3").blocked
    assert good(tmp_path) == [{"n": 1, "id": 3}, {"n": 2, "id": 9}]
    assert not with_id("int not null generated", "jsonl").blocked
    assert good(tmp_path, "jsonl") == [{"n": 1}, {"n": 2, "id": 9}]
    for declared in ("int generated", "int not null generated"):
        report = with_id(declared)
        assert report.blocked
        assert "leaves it out" in report.issues[0].message
        assert not (tmp_path / "out/good.parquet").exists()


def test_json_lines_omit_what_may_not_be_null(tmp_path):
    records = [{"a": 1, "s": {}}, {"s": {"b": 2}}]
    fields = {"a": "int not null omittable", "s.b": "int not null omittable"}
    split(tmp_path, source(tmp_path / "a.jsonl", records, fields), "jsonl")
    assert good(tmp_path, "jsonl") == records


@pytest.mark.parametrize("text", ["{bad", "NaN", "[1] x", "{'a': 1}", "word", '"\\ud800"', " "])
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_text_in_a_json_field_is_json(tmp_path, name, text):
    values = ['{"a": [1.5e400, null]}', '"word"', "12", None, text]
    cells = ["" if v is None else '"' + v.replace('"', '""') + '"' for v in values]
    content = {"x": values} if name == "a.parquet" else "id,x\n" + "".join(f"1,{cell}\n" for cell in cells)
    for declared, expected in (("json", [("invalid_value", "x", 1)]), ("any", [])):
        data = source(tmp_path / name, content, {"x": declared})
        assert found(run_checks(DatatypeValidation(data))) == expected


@pytest.mark.parametrize("declared", ["json", "any"])
def test_json_lines_keep_freeform_values(tmp_path, declared):
    records = [{"x": x, "m": {"k": x}} for x in (5, "5", True, {"a": [1.5, None]}, 'a"b', None)]
    fields = {"x": declared, "m": f"map<string, {declared}>"}
    split(tmp_path, source(tmp_path / "a.jsonl", records, fields), "jsonl")
    assert good(tmp_path, "jsonl") == records


def test_json_in_a_cell_becomes_one_line(tmp_path):
    split(tmp_path, source(tmp_path / "a.csv", 'x\n"{""a"":\n 1}"\n', {"x": "json"}), "jsonl")
    assert good(tmp_path, "jsonl") == [{"x": {"a": 1}}]


@pytest.mark.parametrize("values", [[1.5, float("nan")], [[1.5], [float("inf")]]])
def test_nan_does_not_become_a_json_null(tmp_path, values):
    report = split(tmp_path, source(tmp_path / "a.parquet", {"x": values}, {"x": "json"}))
    assert found(report) == [("invalid_value", "x", 1)]
    assert [json.loads(row["x"]) for row in good(tmp_path)] == values[:1]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("declared", "values"),
    [
        ("decimal", [Decimal(0), Decimal("1e-9")]),
        ("list<decimal>", [[Decimal(0), Decimal("1e-9")]]),
        ("binary", [b"a\\b", b"\\x41", b"\0", b"text"]),
        ("double", [1e-320, 1e300, -0.1]),
        ("timestamptz", [datetime(1, 1, 1, tzinfo=UTC), datetime(2024, 1, 5, 1, 2, 3, 4, tzinfo=UTC)]),
    ],
)
def test_values_are_read_back(tmp_path, declared, values, suffix):
    data = source(tmp_path / "a.parquet", {"x": values}, {"x": declared})
    assert [row["x"] for row in read_back(tmp_path, data, suffix)] == values


def test_csv_cannot_hold_a_far_date(tmp_path):
    data = source(tmp_path / "a.parquet", {"x": pa.array([0, 99_000_000], pa.date32())}, {"x": "date"})
    with pytest.raises(ConfigError, match="9999"):
        split(tmp_path, data, "csv")


@pytest.mark.parametrize(
    ("bad", "limits", "blocked"),
    [
        (2, {}, False),
        (3, {}, True),
        (3, {"max_rejected_rows": 3}, False),
        (19, {"max_rejected_share": 1}, False),
    ],
)
def test_a_tenth_may_be_rejected(tmp_path, bad, limits, blocked):
    data = source(tmp_path / "a.csv", "x\n" + "q\n" * bad + "1\n" * (20 - bad), {"x": "int"})
    report = run_checks(DatatypeValidation(data, split=Split(tmp_path / "good", tmp_path / "bad", **limits)))
    (issue,) = report.issues
    assert (report.blocked, issue.severity) == (blocked, "critical" if blocked else "medium")
    assert ("max_rejected_share" in issue.message) == blocked


@pytest.mark.parametrize("output", [Table("t", conn_id="dw"), Files("x.csv"), ["x.csv"], {"a": 1}, 5, ""])
def test_an_output_is_a_path(output):
    with pytest.raises(ConfigError, match="path"):
        Split(output, "bad.csv")
    with pytest.raises(ConfigError, match="path"):
        DatatypeValidation("a.csv", split=Split("good.csv", output))
    with pytest.raises(ConfigError, match="path"):
        DatatypeValidation("a.csv", evidence=output)


def test_a_type_that_cannot_be_judged_is_named(tmp_path):
    data = source(tmp_path / "a.csv", "a,b\n1,x\n", {"a": "int", "b": "any unjudged 'tsvector'"})
    (coverage,) = run_checks(DatatypeValidation(data)).coverage
    assert coverage["status"] == "partial"
    assert any("b (tsvector)" in note for note in coverage["notes"])


@pytest.mark.parametrize(
    ("annotation", "spellings"),
    [
        (datetime, [1700000000, 1700000000.25, 1700000000123, -1000000000.5, 0, "2024-01-05T10:00:00Z"]),
        (pydantic.AwareDatetime, [1700000000, "1700000000123"]),
        (date, [1704412800, 1704412800000, "2024-01-05"]),
        (bool, ["on", "OFF", "yes"]),
        (Decimal, ["1e3", "1.5E-8", "2"]),
        (pydantic.JsonValue, ["word"]),
        (dict[str, Any], [{"a": 1}]),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_what_pydantic_reads_without_loss(tmp_path, name, annotation, spellings):
    model = pydantic.create_model("M", x=(annotation, ...))
    cells = (s if isinstance(s, str) else json.dumps(s).replace('"', '""') for s in spellings)
    content = (
        [{"x": x} for x in spellings] if name == "a.jsonl" else "x\n" + "".join(f'"{c}"\n' for c in cells)
    )
    data = source(tmp_path / name, content, model)
    report = run_checks([SchemaDrift(data), DatatypeValidation(data)])
    assert not report.blocked, str(report)
    split(tmp_path, data, "jsonl")
    assert [model(**row) for row in good(tmp_path, "jsonl")] == [model(x=x) for x in spellings]


@pytest.mark.parametrize(
    ("contract", "text"),
    [
        (pydantic.create_model("M", x=(datetime, ...)), "45296"),
        (pydantic.create_model("M", x=(datetime, ...)), "1700000000123.0001"),
        (pydantic.create_model("M", x=(date, ...)), "1700000000"),
        (pydantic.create_model("M", x=(pydantic.NaiveDatetime, ...)), "1700000000"),
        (pydantic.create_model("M", x=(pydantic.Json, ...)), "{bad"),
        ({"x": "datetime"}, "1700000000"),
    ],
)
def test_what_is_still_invalid(tmp_path, contract, text):
    report = run_checks(DatatypeValidation(source(tmp_path / "a.csv", f"x\n{text}\n", contract)))
    assert found(report) == [("invalid_value", "x", 1)]


def test_defaults_are_kept_in_odcs():
    contract = load_contract(Order)
    stored = Contract.from_odcs(contract.to_odcs())
    assert [vars(field) for field in stored.fields] == [vars(field) for field in contract.fields]
    native = Contract(
        "t", {"a": 'json generated default \'{"k": "1"}\'', "b": "any unjudged 'inet' default '1'"}
    )
    assert Contract.from_odcs(native.to_odcs()) == native


def test_a_new_default_is_a_safe_change():
    old, new = (Contract("t", {"a": f"int not null {rule}"}) for rule in ("omittable", "default 1"))
    assert [change.safe for change in diff_contracts(old, new)] == [True]


@pytest.mark.parametrize(
    "declared",
    ["int default 'x'", "int >= 1 default 0", "enum('a') default 'b'", "list<int> default '[1.5]'"],
)
def test_a_default_fits_its_field(declared):
    with pytest.raises(ContractError, match="default"):
        Contract("t", {"a": declared})


def test_a_secret_default_is_not_kept():
    model = pydantic.create_model("M", key=(pydantic.SecretStr, "hunter2"))
    assert "hunter2" not in load_contract(model).to_odcs()


def test_a_transform_keeps_an_omission(tmp_path):
    columns, fields = {"price": Column(transform="price * 2")}, {"id": "int", "price": "int default 7"}
    records = [{"id": 1}, {"id": 2, "price": 2}, {"id": 3, "price": None}]
    split(tmp_path, source(tmp_path / "a.jsonl", records, fields), columns=columns)
    assert [row["price"] for row in good(tmp_path)] == [7, 4, None]
    renamed = source(tmp_path / "a.jsonl", [{"id": 1, "unit_price": 2}], fields)
    assert split(tmp_path, renamed, columns=columns).blocked


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_an_omission_does_not_become_a_forbidden_null(tmp_path, suffix):
    fields = {"id": "int", "a": "int not null omittable"}
    data = source(tmp_path / "a.jsonl", [{"id": 1, "a": 1}, {"id": 2}], fields)
    assert split(tmp_path, data, suffix).blocked
    assert not split(tmp_path, source(tmp_path / "a.jsonl", [{"id": 2}], fields), suffix).blocked
    assert list(good(tmp_path, suffix)[0]) == ["id"]


def test_a_struct_in_parquet_cannot_omit_a_member(tmp_path):
    data = source(tmp_path / "a.jsonl", [{"s": {}}, {"s": {"b": 2}}], {"s.b": "int not null omittable"})
    assert found(split(tmp_path, data)) == [("null_value", "s.b", 1)]
    assert good(tmp_path) == [{"s": {"b": 2}}]
