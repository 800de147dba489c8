"""Inputs on which other tools were reported, or seen, to give a wrong verdict."""

import gzip
import io
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_drift import (
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
    run_checks,
)
from airflow_provider_drift.model.types import DataType, Field, Kind
from tests.sources.formats.support import check, faults, gate, read, refusal
from tests.support.gates import found, only, source, write

PAIR = {"a": "int", "b": "string"}


def parquet(arrays, names):
    stream = io.BytesIO()
    pq.write_table(pa.table(arrays, names=names), stream)
    return stream.getvalue()


def short(value):
    return ascii(value)[:40]


@pytest.mark.parametrize(
    ("name", "content", "fields", "rows"),
    [
        ("a.csv", "a,b\n1,\n2,", {"a": "int", "b": "boolean"}, [(1, None), (2, None)]),
        ("a.csv", "a,b\n1,4\n2,", {"a": "int", "b": "int"}, [(1, 4), (2, None)]),
        ("a.csv", "a,b\n1,NA\n2,nan", {"a": "int", "b": "string not null"}, [(1, "NA"), (2, "nan")]),
        ("a.csv", "note\nfirst\nleft;right", {"note": "string"}, [("first",), ("left;right",)]),
        ("a.csv", "a,b\r\n1,x\n2,y\r3,z", PAIR, [(1, "x"), (2, "y"), (3, "z")]),
        ("a.csv", 'a,b\n1,"x\r\n""y"""\n', PAIR, [(1, 'x\r\n"y"')]),
        ("a.csv", 'a,b\n1,5" pipe\n2,6" pipe\n', PAIR, [(1, '5" pipe'), (2, '6" pipe')]),
        ("a.csv", "b,a\n#N/A,1\n#2,2\n", PAIR, [(1, "#N/A"), (2, "#2")]),
        ("a.csv", "b,a\n'tis,1\ndogs',2\n", PAIR, [(1, "'tis"), (2, "dogs'")]),
        ("a.csv", "a,b\n1,x,\n2,y,\n", PAIR, [(1, "x"), (2, "y")]),
        ("a.csv", "a,b,\n1,x,\n", PAIR, [(1, "x")]),
        ("a.csv", "id,ID\n1,2\n", {"ID": "int", "id": "int"}, [(2, 1)]),
        ("a.csv", "Report,\na,b\n1,x\n", PAIR, [(1, "x")]),
        ("a.csv", "sep=;\na;b\n1;x,y\n", PAIR, [(1, "x,y")]),
        ("a.csv", "a,b\n\n,\n1,x\n", PAIR, [(1, "x")]),
        ("a.csv", "a,b\n1," + "x" * 2_200_000, PAIR, [(1, "x" * 2_200_000)]),
        ("a.json", '{"cost$":1,"cost%":2}', {"cost$": "int", "cost%": "int"}, [(1, 2)]),
        ("a.json", '{"a":1,"A":2}', {"A": "int", "a": "int"}, [(2, 1)]),
        ("a.json", '{\n "a": 1,\n "b": "x"\n}\n', PAIR, [(1, "x")]),
        ("a.json", '\ufeff[{"a":1,"b":"x"},{"a":2,"b":"y"}]', PAIR, [(1, "x"), (2, "y")]),
        ("a.jsonl", '\ufeff{"a":1,"b":"x"}\r\n', PAIR, [(1, "x")]),
        ("a.jsonl", '{"a":9007199254740993}\n{"a":1.0}', {"a": "bigint"}, [(2**53 + 1,), (1,)]),
        ("a.json", '{"a":36893488147419103233}', {"a": "decimal(38,0)"}, [(2**65 + 1,)]),
        (
            "a.json",
            '{"a":123456789012345678.91}',
            {"a": "decimal(20,2)"},
            [(Decimal("123456789012345678.91"),)],
        ),
        ("a.parquet", {"a": [1], "A": [2]}, {"A": "bigint", "a": "bigint"}, [(2, 1)]),
        ("k=007/a.parquet", {"a": [1]}, {"a": "bigint", "k": "string"}, [(1, "007")]),
        ("a=5/a.parquet", {"a": [1]}, {"a": "bigint"}, [(1,)]),
        ("k=5/a.csv", "a\n1", {"a": "int"}, [(1,)]),
    ],
    ids=short,
)
def test_good_file_passes_with_its_exact_values(tmp_path, name, content, fields, rows):
    files = source(tmp_path / name, content, fields)
    assert faults(gate(files)) == []
    assert [tuple(row.values()) for row in read(files, tmp_path)[1].to_pylist()] == rows


@pytest.mark.parametrize(
    ("name", "content", "type_", "rows"),
    [
        ("a.csv", "a\n" + "1\n" * 30_000 + "2.5", "int", [30_001]),
        ("a.csv", "a\n127\n128\n-129", "tinyint", [2, 3]),
        ("a.csv", 'a\n1.5\n"2,5"\n3.0', "double", [2]),
        ("a.csv", "a\n2024-01-05\n2024-01-05junk\n2024-01-06", "date", [2]),
        ("a.jsonl", '{"a":1}\n' * 30_000 + '{"a":1.5}', "int", [30_001]),
        ("a.jsonl", '{"a":9223372036854775807}\n\n{"a":9223372036854775808}', "bigint", [2]),
        ("a.parquet", {"a": pa.array([1, 10**44 + 1], pa.decimal256(45, 0))}, "decimal(38,0)", [2]),
        ("a=0x1F/a.parquet", {"b": [1]}, "int", [1]),
    ],
    ids=short,
)
def test_only_the_bad_values_are_invalid(tmp_path, name, content, type_, rows):
    report = check(tmp_path / name, content, {"a": type_})
    assert faults(report) == [("invalid_value", "a", len(rows), rows)]


def test_nan_is_seen_although_parquet_statistics_leave_it_out(tmp_path):
    contract = Contract("a", [Field("a", DataType(Kind.DOUBLE), maximum=100)])
    report = check(tmp_path / "a.parquet", {"a": [1.0, float("nan"), 2.0]}, contract)
    assert faults(report) == [("invalid_value", "a", 1, [2])]


BAD_CHECKSUM = gzip.compress(b"a,b\n1,x\n")[:-8] + bytes(4) + (8).to_bytes(4, "little")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "zero bytes"),
        ("a.csv", "a,a\n1,2", "duplicate column name: 'a'"),
        ("a.csv", "a,b\n1,x\n2", "1 cell for 2 columns"),
        ("a.csv", "a,b\n" + "1,x\n" * 999 + "1,x,y", "3 cells for 2 columns"),
        ("a.csv", 'a,b\n1,"x\n2,y\n', "never closed"),
        ("a.csv", 'a,b\n1,"x\n2,"y"\n', "left open"),
        ("a.csv", "a,b,unused\n1,x,é".encode("cp1252"), "encoding="),
        ("a.csv", "a,b\n1,x".encode("utf-16"), "encoding="),
        ("a.csv", "a,b\n1,x".encode("utf-16-le"), "encoding="),
        ("a.csv.gz", gzip.compress(b"a,b\n1,x\n", mtime=0)[:-4], "Truncated"),
        ("a.csv.gz", BAD_CHECKSUM, "cannot be read"),
        ("a.json", b"", "zero bytes"),
        ("a.json", '[{"a":1},{"a":2},', "cut off"),
        ("a.json", '{"a":1,"a":2}', "duplicate key: 'a'"),
        ("a.json", '{"a":NaN}', "line 1, column 6"),
        ("a.json", '{"a":1,\n}', "line 2"),
        ("a.jsonl", '{"a":1}\n{"a":.5}\n{"a":3}', "line 2"),
        ("a.jsonl", '[\n{"a":1}\n]', "format='json'"),
        ("a.jsonl", '{"a":1}\n\n\n{"a":', "line 4"),
        ("a.parquet", parquet([[1], [2]], ["a", "a"]), "duplicate column name: 'a'"),
    ],
    ids=lambda value: short(value) if isinstance(value, str) else "bytes",
)
def test_broken_file_is_refused_with_its_name_and_cause(tmp_path, name, content, cause):
    message = refusal(gate(source(tmp_path / name, content, PAIR)))
    assert cause in message
    assert name in message


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "a\n1", [("missing_field", "b", 1)]),
        ("a.csv", "a,b\n", []),
        ("a.csv", "a,,b\n1,x,y", [("extra_field", "(column 2)", 1)]),
        ("a.jsonl", '{"a":1,"b":""}\n' * 100 + '{"a":2,"b":"","coupon":"X"}', [("extra_field", "coupon", 1)]),
        ("a.jsonl", '{"a":1,"b":""}\n{"a":"2","b":""}', [("type_changed", "a", 1)]),
        ("a.jsonl", '{"a":1,"b":""}\n{"a":true,"b":""}', [("type_changed", "a", 1)]),
        ("a.json", '{"a":1,"b":null}', []),
        ("a.json", '{"a":1}', [("missing_field", "b", 1)]),
    ],
    ids=short,
)
def test_drift_of_one_file(tmp_path, name, content, expected):
    assert found(run_checks([SchemaDrift(source(tmp_path / name, content, PAIR))])) == expected


@pytest.mark.parametrize("content", ["foo,bar\n", "foo,bar\n1,2\n"])
@pytest.mark.parametrize("declared", ["int", "int not null"])
def test_wrong_header_blocks(tmp_path, content, declared):
    files = source(tmp_path / "a.csv", content, {"id": declared, "name": "string"})
    assert run_checks([SchemaDrift(files)]).blocked
    assert run_checks([DatatypeValidation(files, allow_empty=True)]).blocked


@pytest.mark.parametrize("allow_empty", [False, True])
def test_one_rule_decides_on_a_file_without_rows(tmp_path, allow_empty):
    files = source(tmp_path / "a.csv", "a,b\n", PAIR)
    report = run_checks([DatatypeValidation(files, allow_empty=allow_empty)])
    assert [issue.kind for issue in report.issues] == ([] if allow_empty else ["empty_source"])


@pytest.mark.parametrize(
    ("suffix", "last", "kind", "field"),
    [
        ("parquet", {"a": [1], "b": ["x"], "tax": [1]}, "extra_field", "tax"),
        ("parquet", {"a": [1]}, "missing_field", "b"),
        ("parquet", {"a": [1.5], "b": ["x"]}, "type_changed", "a"),
        ("parquet", {"a": ["007"], "b": ["x"]}, "type_changed", "a"),
        ("parquet", {"a": [1], "b": [datetime(2024, 1, 5)]}, "type_changed", "b"),
        ("json", {"a": 1, "b": "x", "tax": 1}, "extra_field", "tax"),
    ],
)
def test_the_last_of_forty_files_is_judged_by_itself(tmp_path, suffix, last, kind, field):
    for number in range(39):
        write(
            tmp_path / f"{number:02}.{suffix}",
            {"a": 1, "b": "x"} if suffix == "json" else {"a": [1], "b": ["x"]},
        )
    write(tmp_path / f"_last.{suffix}", last)
    files = Files(tmp_path, contract=Contract("a", {"a": "bigint", "b": "string"}))
    issue = only(run_checks([SchemaDrift(files)]))
    assert (issue.kind, issue.field, issue.count) == (kind, field, 1)
    assert issue.samples[0]["file"].endswith(f"_last.{suffix}")


def test_columns_of_several_files_are_matched_by_name(tmp_path):
    write(tmp_path / "in/1.csv", "a,b\n1,2")
    write(tmp_path / "in/2.csv", "b,a\n3,4")
    _, table = read(Files(tmp_path / "in", contract=Contract("a", PAIR)), tmp_path)
    assert table.to_pydict() == {"a": [1, 4], "b": ["2", "3"]}


def test_name_that_looks_like_a_glob_means_itself(tmp_path):
    write(tmp_path / "d1.parquet", {"a": [1]})
    _, table = read(source(tmp_path / "d[1].parquet", {"a": [2]}, {"a": "bigint"}), tmp_path)
    assert table.to_pydict() == {"a": [2]}


def test_decimal_scale_of_a_file_is_compared(tmp_path):
    files = source(tmp_path / "a.parquet", {"a": pa.array([1], pa.decimal128(10, 4))}, {"a": "decimal(10,2)"})
    assert found(run_checks([SchemaDrift(files)])) == [("type_changed", "a", 1)]


@pytest.mark.parametrize(
    ("child", "parent", "type_", "expected"),
    [
        ('k,v\n"00501",x', 'k,v\n"501",x', "string", [("orphan", "k", 1, [1])]),
        ("k,v\n1,x\n7,x", "k,v\n1,x\n,x", "int", [("orphan", "k", 1, [2])]),
        ("k,v\n1,x\n,x", "k,v\n1,x", "int", []),
        ("k,v\n1,x\n,x", "k,v\n1,x", "int not null", [("null_value", "k", 1, [2])]),
    ],
)
def test_orphans(tmp_path, child, parent, type_, expected):
    files = source(tmp_path / "child.csv", child, {"k": type_})
    reference = source(tmp_path / "parent.csv", parent, {"k": type_})
    assert faults(run_checks([ReferentialIntegrity(files, reference, on="k")])) == expected


@pytest.mark.parametrize(
    ("left", "name", "right", "type_", "row"),
    [
        ("k,v\n1,12345678901234567.01", "b.json", '{"k":1,"v":12345678901234567.02}', "decimal(19,2)", 1),
        ("k,v\n1,\n2,", "b.csv", "k,v\n1,\n2,Oslo", "string", 2),
    ],
)
def test_conflicts(tmp_path, left, name, right, type_, row):
    fields = {"k": "int", "v": type_}
    sides = source(tmp_path / "a.csv", left, fields), source(tmp_path / name, right, fields)
    report = run_checks([CrossSourceConsistency(*sides, on="k", columns="v")])
    assert faults(report) == [("conflict", "v", 1, [row])]
