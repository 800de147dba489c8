"""Every cell of the conversion matrix, at its boundaries."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_drift import Column, Contract, DatatypeValidation, Files, run_checks
from airflow_provider_drift.model.errors import ConfigError
from tests.support.gates import found, only, source, write

BITS = {"bigint": 64, "int": 32, "smallint": 16, "tinyint": 8}
TARGETS = [*BITS, "double", "float", "decimal(5,2)", "boolean", "varchar(4)", "string", "timestamp", "date"]
EDGES = [
    edge
    for bits in BITS.values()
    for half in [2 ** (bits - 1)]
    for edge in (-half - 1, -half, half - 1, half)
]


def within(name, values):
    return [value for value in values if -(2 ** (BITS[name] - 1)) <= value < 2 ** (BITS[name] - 1)]


def integers(name):
    values = within(name, [*EDGES, 0, 9999, 10000, -999, -1000])
    cells = {other: (within(other, values), [v for v in values if not within(other, [v])]) for other in BITS}
    cells = {other: cell if cell[1] else None for other, cell in cells.items()}
    lengths = [v for v in values if len(str(v)) <= 4], [v for v in values if len(str(v)) > 4]
    return pa.type_for_alias(f"int{BITS[name]}"), values, cells | {"boolean": None, "varchar(4)": lengths}


def decimals(*texts):
    return list(map(Decimal, texts))


# By source: its Arrow type, its extremes, and by target either None (allow) or (good, bad). The rest refuse.
SOURCES = {name: integers(name) for name in BITS} | {
    "double": (
        pa.float64(),
        [1.7976931348623157e308, 5e-324],
        {
            "double": None,
            "float": ([3.4028234663852886e38, -3.4e38, 0.0, 2.0**-149, 0.1], [3.41e38, -3.41e38, 1e-46]),
            "varchar(4)": ([1.25, -1.5], [1.125, -1.25]),
        },
    ),
    "float": (pa.float32(), [3.4e38], {"double": None, "float": None, "varchar(4)": ([1.25, 0.1], [1.125])}),
    "decimal": (
        pa.decimal128(9, 3),
        decimals("999999.999"),
        {
            "decimal(5,2)": (decimals("999.99", "-999.99", "0"), decimals("1000", "-1000", "1.005")),
            "varchar(4)": ([], decimals("1.125")),
        },
    ),
    "boolean": (pa.bool_(), [True, False], {"boolean": None, "varchar(4)": ([True], [False])}),
    "string": (
        pa.string(),
        ["", "x" * 1000],
        {
            name: (list(map(str, within(name, EDGES))), [str(e) for e in EDGES if not within(name, [e])])
            for name in BITS
        }
        | {
            "double": (["1.7976931348623157e308", "5e-324"], ["1.8e308", "1e-400", "x"]),
            "float": (["3.4028234e38", "1.4e-45"], ["3.41e38", "1e-46", ""]),
            "decimal(5,2)": (["999.99", "-999.990"], ["1000", "1.005"]),
            "boolean": (["true", "FALSE"], ["2", "maybe"]),
            "varchar(4)": (["abcd", "éééé", ""], ["abcde", "abcd "]),
            "timestamp": (["0001-01-01 00:00:00", "9999-12-31T23:59:59.999999"], ["2024-01-01 24:00:00"]),
            "date": (["0001-01-01", "9999-12-31", "2000-02-29"], ["0000-01-01", "1900-02-29"]),
        },
    ),
    "timestamp": (
        pa.timestamp("us"),
        [datetime.min, datetime.max],
        {"timestamp": None, "varchar(4)": ([], [datetime.min])},
    ),
    "date": (
        pa.date32(),
        [date.min, date.max],
        {"timestamp": None, "date": None, "varchar(4)": ([], [date.min])},
    ),
}


def validate(path, values, target, **options):
    return run_checks(
        [DatatypeValidation(source(path / "a.parquet", {"x": values}, {"x": target}), **options)]
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SOURCES)
def test_strict_cell(tmp_path, name, target):
    type_, extremes, cells = SOURCES[name]
    cells = cells | {"string": None}
    if cells.get(target):
        good, bad = cells[target]
        report = validate(tmp_path, pa.array([*bad, None, *good], type_), target, conversions="strict")
        assert found(report) == [("invalid_value", "x", len(bad))] * bool(bad)
        assert [s["row"] for i in report.issues for s in i.samples] == list(range(1, len(bad) + 1))
        return
    report = validate(tmp_path, pa.array(extremes, type_), target, conversions="strict")
    assert found(report) == ([] if target in cells else [("type_changed", "x", 1)])
    assert report.blocked == (target not in cells)


NOON = datetime(2024, 1, 5, 12)
MAP = pa.map_(pa.string(), pa.int64())


@pytest.mark.parametrize(
    ("type_", "target", "good", "bad"),
    [
        (pa.int64(), "double", [0, -5, 2**53, 2**60], [2**53 + 1]),
        (pa.int32(), "float", [2**24], [2**24 + 1]),
        (pa.int64(), "decimal(10,2)", [99_999_999, -1], [100_000_000]),
        (pa.int64(), "boolean", [0, 1], [2, -1]),
        (pa.float64(), "int", [3.0, -(2.0**31)], [3.5, 2.0**31, float("nan"), float("inf")]),
        (pa.float64(), "decimal(5,2)", [0.1, 999.99], [0.125, 1000.0]),
        (pa.decimal128(9, 3), "smallint", decimals("3.000"), decimals("3.001", "40000")),
        (pa.timestamp("ns"), "date", [datetime(2024, 1, 5), datetime(1960, 1, 5)], [NOON]),
    ],
)
def test_by_default_a_value_converts_if_it_survives(tmp_path, type_, target, good, bad):
    assert found(validate(tmp_path, pa.array([None, *good], type_), target)) == []
    for value in bad:
        issue = only(validate(tmp_path, pa.array([*good, value], type_), target))
        assert (issue.kind, issue.count, issue.samples[0]["row"]) == ("invalid_value", 1, len(good) + 1)


@pytest.mark.parametrize(
    ("values", "target", "kind"),
    [
        (pa.array([UUID(int=1).bytes], pa.uuid()), "uuid", None),
        (pa.array([UUID(int=1).bytes], pa.uuid()), "varchar(36)", None),
        (pa.array([UUID(int=1).bytes], pa.uuid()), "varchar(35)", "invalid_value"),
        ([1], "uuid", "type_changed"),
        ([time(1, 2, 3)], "varchar(8)", None),
        ([time(1)], "timestamp", "type_changed"),
        ([NOON], "varchar(19)", None),
        ([NOON], "varchar(18)", "invalid_value"),
        ([NOON.date()], "varchar(10)", None),
        ([NOON], "timestamptz", "type_changed"),
        ([NOON.replace(tzinfo=UTC)], "timestamp", "type_changed"),
        ([NOON.replace(tzinfo=UTC)], "timestamptz", None),
        ([b"ok"], "string", None),
        ([b"ok", b"\xff"], "string", "invalid_value"),
        ([b"\xff"], "varchar(9)", "invalid_value"),
        (["ok"], "binary", None),
        ([b"1"], "int", "type_changed"),
        (pa.array([2**63], pa.uint64()), "bigint", "invalid_value"),
        ([[127, None]], "list<tinyint>", None),
        ([[128]], "list<tinyint>", "invalid_value"),
        ([[1.5]], "list<tinyint>", "invalid_value"),
        ([[1]], "string", "type_changed"),
        ([1], "list<int>", "type_changed"),
        ([{"a": 128}], "struct<a: tinyint>", "invalid_value"),
        (pa.array([[("k", 127)]], MAP), "map<string, tinyint>", None),
        (pa.array([[("k", 128)]], MAP), "map<string, tinyint>", "invalid_value"),
    ],
)
def test_further_types(tmp_path, values, target, kind):
    assert [issue.kind for issue in validate(tmp_path, values, target).issues] == [kind] * bool(kind)


@pytest.mark.parametrize(
    ("values", "cell", "rule", "expected"),
    [
        ([3.0, 3.5], ("double", "int"), "parse", [("invalid_value", "x", 1)]),
        ([3.0, 3.5], ("double", "int"), "allow", []),
        ([1, 2**53 + 1], ("bigint", "double"), "range", [("invalid_value", "x", 1)]),
        ([1], ("bigint", "boolean"), "refuse", [("type_changed", "x", 1)]),
        ([NOON, datetime(2024, 1, 5)], ("timestamp", "date"), "range", [("invalid_value", "x", 1)]),
    ],
)
def test_overriding_a_cell(tmp_path, values, cell, rule, expected):
    assert found(validate(tmp_path, values, cell[1], conversions={cell: rule})) == expected


def test_an_unknown_rule_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="parse"):
        validate(tmp_path, [1], "int", conversions={("bigint", "int"): "prase"})


TARGET = Contract("target", {"a": "tinyint", "b": "tinyint"})


@pytest.mark.parametrize(
    ("options", "invalid", "flowing"),
    [
        ({"inherit": "source"}, [], {"a": "int64", "b": "int64"}),
        ({"inherit": "source", "columns": {"a": "tinyint"}}, ["a"], {"a": "int8", "b": "int64"}),
        ({"inherit": TARGET}, ["a", "b"], {"a": "int8", "b": "int8"}),
        ({"inherit": TARGET, "columns": {"a": False}}, ["b"], {"a": "int64", "b": "int8"}),
        ({"inherit": TARGET, "validate": False, "columns": {"a": True}}, ["a"], {"a": "int8", "b": "int64"}),
        ({"inherit": "source", "validate": False}, [], {"a": "int64", "b": "int64"}),
        ({"inherit": "none", "columns": ["b"]}, [], {"b": "string"}),
        (
            {"inherit": "none", "columns": {"b": Column("varchar(3)", transform="b || '0'")}},
            ["b"],
            {"b": "string"},
        ),
    ],
)
def test_inherit(tmp_path, options, invalid, flowing):
    data = source(tmp_path / "a.parquet", {"a": [1, 300, 1], "b": [1, 1, 300]})
    outputs = {"good": tmp_path / "good.parquet", "rejected": tmp_path / "bad.parquet"}
    for split in (None, outputs | {"max_rejected_share": 1}):
        report = run_checks([DatatypeValidation(data, split=split, **options)])
        assert found(report) == [("invalid_value", name, 1) for name in invalid]
    assert {f.name: str(f.type) for f in pq.read_schema(tmp_path / "good.parquet")} == flowing


def test_files_whose_schemas_differ_all_flow_on(tmp_path):
    write(tmp_path / "in/a.parquet", {"a": pa.array([1], pa.int8()), "c": pa.array([1], pa.int8())})
    write(tmp_path / "in/b.parquet", {"a": [300], "b": ["x"], "c": [300]})
    split = {"good": tmp_path / "good.parquet", "rejected": tmp_path / "bad.parquet"}
    check = DatatypeValidation(Files(tmp_path / "in"), inherit="source", columns={"c": False}, split=split)
    assert found(run_checks([check])) == []
    assert pq.read_table(split["good"]).to_pydict() == {"a": [1, 300], "b": [None, "x"], "c": [1, 300]}


def test_types_from_json_come_from_every_record(tmp_path):
    records = [{"a": 1, "id": 2**63 - 1}] * 2000 + [{"a": 1.5, "late": "x"}]
    split = {"good": tmp_path / "good.parquet", "rejected": tmp_path / "bad.parquet"}
    check = DatatypeValidation(source(tmp_path / "a.jsonl", records), inherit="source", split=split)
    assert found(run_checks([check])) == []
    assert pq.read_table(split["good"]).to_pylist()[-2:] == [
        {"a": 1, "id": 2**63 - 1, "late": None},
        {"a": 1.5, "id": None, "late": "x"},
    ]


@pytest.mark.parametrize(
    ("name", "content", "type_", "sql", "expected"),
    [
        ("a.csv", "x\n12\n", "int", "x || '0'", 120),
        ("a.csv", "X \n12\n", "int", "x || '0'", 120),
        ("a.parquet", {"x": [NOON.replace(tzinfo=UTC)]}, "timestamptz", "x", NOON.replace(tzinfo=UTC)),
        ("a.parquet", {"x": [{"y": 2}]}, "int", "x.y + 1", 3),
        ("a.parquet", {"x": [[1, 2]]}, "int", "len(x)", 2),
        ("a.jsonl", '{"x": 1.1}', "decimal(5,2)", "x * 3", Decimal("3.30")),
        ("a.jsonl", '{"x": 1}', "double", "x * 3", 3.0),
        ("a.jsonl", '{"x": 1}', "boolean", "x > 0", True),
        ("a.jsonl", '{"x": 9223372036854775807}', "bigint", "x - 2", 2**63 - 3),
        ("a.jsonl", '{"x": null}', "int", "coalesce(x * 2, 7)", 7),
        ("a.jsonl", '{"x": {"y": "2"}}', "int", "x->>'y'", 2),
    ],
)
def test_transforms(tmp_path, name, content, type_, sql, expected):
    split = {"good": tmp_path / "good.parquet", "rejected": tmp_path / "bad.parquet"}
    columns = {"z": Column(type_, transform=sql)}
    report = run_checks(
        [DatatypeValidation(source(tmp_path / name, content), inherit="none", columns=columns, split=split)]
    )
    assert not report.blocked, str(report)
    assert pq.read_table(split["good"]).to_pydict() == {"z": [expected]}


def test_a_transform_that_fails_is_a_fault_of_its_row(tmp_path):
    columns = {"x": Column("int not null", transform="x::int + 1")}
    issue = only(run_checks([DatatypeValidation(source(tmp_path / "a.csv", "x\n1\nq\n"), columns=columns)]))
    assert (issue.kind, issue.samples[0]["values"]) == ("invalid_value", {"x": "q"})


@pytest.mark.parametrize("sql", ["sum(x)", "(select 1)", "x +", "1; 2", "no_such(x)", "random()"])
def test_a_bad_transform_is_a_configuration_error(tmp_path, sql):
    with pytest.raises(ConfigError, match="transform"):
        validate(tmp_path, [1], "int", columns={"x": Column(transform=sql)})


@pytest.mark.parametrize(
    ("sql", "expected"), [("x || 'a'", "3a"), ("x * 2", 6), ("x / 2", 1.5), ("x > 0", True), ("x", 3)]
)
def test_a_transform_decides_the_type_from_the_source(tmp_path, sql, expected):
    split = {"good": tmp_path / "good.parquet", "rejected": tmp_path / "bad.parquet"}
    data, columns = source(tmp_path / "a.parquet", {"x": [3]}), {"x": Column(transform=sql)}
    assert found(run_checks([DatatypeValidation(data, inherit="source", columns=columns, split=split)])) == []
    assert repr(pq.read_table(split["good"])["x"][0].as_py()) == repr(expected)


def test_the_cell_for_text_leaves_json_numbers_alone(tmp_path):
    data = source(tmp_path / "a.jsonl", [{"x": 1}], {"x": "int"})
    assert found(run_checks([DatatypeValidation(data, conversions={("string", "int"): "refuse"})])) == []


@pytest.mark.parametrize(
    ("values", "target", "written"),
    [([3.141592653589793], "float", [3.1415927410125732]), ([0, 2, -1], "boolean", [False, True, True])],
)
def test_strict_goes_by_type_in_a_split_too(tmp_path, values, target, written):
    split = {"good": tmp_path / "good.parquet", "rejected": tmp_path / "bad.parquet"}
    assert validate(tmp_path, values, target).blocked
    for options in ({}, {"split": split}):
        assert found(validate(tmp_path, values, target, conversions="strict", **options)) == []
    assert pq.read_table(split["good"])["x"].to_pylist() == written
