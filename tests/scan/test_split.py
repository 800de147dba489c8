"""Good rows, rejected rows and evidence."""

import csv
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_drift import (
    ConfigError,
    CrossSourceConsistency,
    DatatypeValidation,
    ReferentialIntegrity,
    Split,
    run_checks,
)
from tests.support.gates import found, source

FIELDS = {"id": "int not null unique", "day": "date", "sum": "decimal(5,2)"}
ORDERS = "id,day,sum\n1,2024-01-05, 1.5\n2,=x,1.005\n3,,\n3,,\n,,1\n"


def splitting(folder, data, suffix="parquet", severities=None, **limits):
    limits = limits or {"max_rejected_share": 1}
    split = Split(folder / f"out/good.{suffix}", folder / f"out/bad.{suffix}", **limits)
    return DatatypeValidation(data, split=split, severities=severities)


def rows(folder, name):
    return pq.read_table(folder / f"out/{name}.parquet").to_pylist()


def test_good_rows_are_typed_and_rejects_are_raw(tmp_path):
    report = run_checks([splitting(tmp_path, source(tmp_path / "a.csv", ORDERS, FIELDS))])
    assert not report.blocked
    assert rows(tmp_path, "good") == [{"id": 1, "day": date(2024, 1, 5), "sum": Decimal("1.50")}]
    rejects = rows(tmp_path, "bad")
    assert [(r["_row"], r["_column"], r["sum"]) for r in rejects] == [
        (2, "day; sum", "1.005"),
        (3, "id", None),
        (4, "id", None),
        (5, "id", "1"),
    ]
    assert rejects[0]["_file"].endswith("a.csv")
    assert rejects[0]["_reason"] == "not a valid date; not a valid decimal(5,2)"
    (entry,) = report.manifest.values()
    assert [file["path"] for file in entry["files"]] == [str(tmp_path / "out/good.parquet")]


@pytest.mark.parametrize(
    ("limits", "blocked"),
    [
        ({"max_rejected_rows": 4}, False),
        ({"max_rejected_rows": 3}, True),
        ({"max_rejected_share": 0.8}, False),
        ({"max_rejected_share": 0.79}, True),
    ],
)
def test_thresholds_and_retries(tmp_path, limits, blocked):
    data = source(tmp_path / "a.csv", ORDERS, FIELDS)
    run_checks([splitting(tmp_path, data)])
    assert run_checks([splitting(tmp_path, data, **limits)]).blocked == blocked
    assert {p.name for p in (tmp_path / "out").iterdir()} == {
        "bad.parquet",
        *["good.parquet"] * (not blocked),
    }
    assert len(rows(tmp_path, "bad")) == 4


@pytest.mark.parametrize("content", ["id\n1\n2,3\n", "", "day\n2024-01-05\n", "id\nx\n"])
def test_a_blocked_try_leaves_no_good_rows(tmp_path, content):
    run_checks([splitting(tmp_path, source(tmp_path / "a.csv", ORDERS, FIELDS))])
    assert run_checks([splitting(tmp_path, source(tmp_path / "a.csv", content, FIELDS))]).blocked
    assert not (tmp_path / "out/good.parquet").exists()


def test_duplicates_across_blocks(tmp_path):
    ids = [*range(400_000), 0]
    run_checks([splitting(tmp_path, source(tmp_path / "a.parquet", {"id": ids}, {"id": "int unique"}))])
    assert [r["_row"] for r in rows(tmp_path, "bad")] == [1, 400_001]
    assert pq.read_table(tmp_path / "out/good.parquet")["id"].to_pylist() == ids[1:-1]


def test_nested_rows(tmp_path):
    good = {"id": 1, "site": {"at": "2024-01-05T10:00:00Z"}, "tags": [1, None], "m": {"k": 1}}
    records = [good, {"id": 2, "tags": [300]}, {"id": 3, "site": 5}, {"m": {"k": 1}}, {"id": 5}]
    fields = {
        "id": "int not null",
        "site.at": "timestamptz",
        "tags": "list<tinyint>",
        "m": "map<string, int>",
    }
    report = run_checks([splitting(tmp_path, source(tmp_path / "a.jsonl", records, fields), "jsonl")])
    assert not report.blocked, str(report)
    kept, rejects = (
        [*map(json.loads, (tmp_path / f"out/{n}.jsonl").read_text().splitlines())] for n in ("good", "bad")
    )
    assert kept == [good, {"id": 5, "site": None, "tags": None, "m": None}]
    assert [(r["_row"], r["tags"]) for r in rejects] == [(2, "[300]"), (3, None), (4, None)]


def test_csv_rejects_are_no_formulas(tmp_path):
    run_checks([splitting(tmp_path, source(tmp_path / "a.csv", ORDERS, FIELDS), "csv")])
    good, bad = (
        list(csv.reader((tmp_path / f"out/{n}.csv").read_text().splitlines())) for n in ("good", "bad")
    )
    assert (good[1], bad[1][:3]) == (["1", "2024-01-05", "1.50"], ["2", "'=x", "1.005"])


@pytest.mark.parametrize(
    ("type_", "target"),
    [
        (pa.timestamp("ns"), "timestamp"),
        (pa.timestamp("ns", "UTC"), "timestamptz"),
        (pa.time64("ns"), "time"),
    ],
)
def test_nanoseconds_are_not_cut_off(tmp_path, type_, target):
    data = source(tmp_path / "a.parquet", {"x": pa.array([1000, None, 123_456_789], type_)}, {"x": target})
    assert found(run_checks([splitting(tmp_path, data)])) == [("invalid_value", "x", 1)]
    assert len(rows(tmp_path, "good")) == 2
    assert "00:00:00.123456789" in rows(tmp_path, "bad")[0]["x"]


def test_an_instant_as_text_keeps_its_digits(tmp_path):
    data = source(tmp_path / "a.parquet", {"x": pa.array([123_456_789], pa.timestamp("ns"))}, {"x": "string"})
    run_checks([splitting(tmp_path, data)])
    assert "00:00:00.123456789" in rows(tmp_path, "good")[0]["x"]


def test_a_refused_column_never_flows_on_as_nulls(tmp_path):
    data = source(tmp_path / "a.parquet", {"x": [1.5]}, {"x": "int"})
    report = run_checks([splitting(tmp_path, data, severities={"type_changed": "low"})])
    assert report.blocked or rows(tmp_path, "good") == []


@pytest.mark.parametrize(
    ("suffix", "values", "type_"),
    [
        ("jsonl", [float("nan")], "double"),
        ("jsonl", [[float("inf")]], "list<double>"),
        ("csv", [[float("inf")]], "list<double>"),
        ("csv", [b"\xff"], "binary"),
        ("jsonl", pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())), "map<string, int>"),
    ],
)
def test_what_a_text_output_cannot_hold_is_an_error(tmp_path, suffix, values, type_):
    with pytest.raises(ConfigError, match="parquet"):
        run_checks([splitting(tmp_path, source(tmp_path / "a.parquet", {"x": values}, {"x": type_}), suffix)])
    assert not (tmp_path / f"out/good.{suffix}").exists()


def test_json_fields_flow_on_as_json(tmp_path):
    records = [{"x": 5, "s": {"a": 1}}, {"x": "5", "s": None}]
    run_checks(
        [splitting(tmp_path, source(tmp_path / "a.jsonl", records, {"x": "json", "s": "json"}), "jsonl")]
    )
    assert [*map(json.loads, (tmp_path / "out/good.jsonl").read_text().splitlines())] == records


def test_zones_are_kept(tmp_path):
    run_checks(
        [splitting(tmp_path, source(tmp_path / "a.csv", "x\n2024-01-05 10:00+02\n", {"x": "timestamptz"}))]
    )
    assert rows(tmp_path, "good") == [{"x": datetime(2024, 1, 5, 8, tzinfo=UTC)}]


@pytest.mark.parametrize(("parents", "orphans"), [("id\n1\n", []), ("id\n2\n", [1])])
def test_key_checks_see_only_good_rows(tmp_path, parents, orphans):
    data = source(tmp_path / "a.csv", ORDERS, FIELDS)
    link = ReferentialIntegrity(data, source(tmp_path / "p.csv", parents), on="id")
    report = run_checks([link, splitting(tmp_path, data)])
    assert [issue.count for issue in report.issues if issue.kind == "orphan"] == orphans
    assert report.blocked == bool(orphans)


def test_evidence_has_every_row_of_every_check(tmp_path):
    left = source(
        tmp_path / "a.csv",
        "id,n,v\n" + "".join(f"{i},x,a\n" for i in [*range(60), 59]),
        {"id": "int unique", "n": "int", "v": "string"},
    )
    right = source(tmp_path / "b.csv", "id,v\n" + "".join(f"{i},b\n" for i in range(25)))
    evidence = tmp_path / "out/evidence.parquet"
    run_checks(
        [
            DatatypeValidation(left, evidence=evidence),
            ReferentialIntegrity(left, right, on="id", evidence=evidence),
            CrossSourceConsistency(left, right, on="id", columns="v", evidence=evidence),
        ]
    )
    lines = rows(tmp_path, "evidence")
    expected = {
        "invalid_value": range(1, 62),
        "duplicate_key": (60, 61),
        "orphan": range(26, 62),
        "conflict": range(1, 26),
    }
    for kind, numbers in expected.items():
        assert sorted(line["row"] for line in lines if line["kind"] == kind) == list(numbers)


@pytest.mark.parametrize(
    ("name", "content", "off", "expected"),
    [
        ("a.csv", "s.a,s.b\nq,1\n", "s", {"a": "q", "b": "1"}),
        ("a.parquet", {"s": [{"a": 1.5, "b": 1}]}, "s", {"a": 1.5, "b": 1}),
        ("a.parquet", {"s": [{"a": 1.5, "b": 1}]}, "s.a", {"a": 1.5, "b": 1}),
    ],
)
def test_nested_fields_that_are_off_flow_on_unchanged(tmp_path, name, content, off, expected):
    data = source(tmp_path / name, content, {"s.a": "int", "s.b": "int"})
    run_checks([DatatypeValidation(data, columns={off: False}, split=splitting(tmp_path, data).split)])
    assert rows(tmp_path, "good") == [{"s": expected}]


def test_columns_named_like_those_of_rejects(tmp_path):
    run_checks([splitting(tmp_path, source(tmp_path / "a.csv", "_row,_row_,x\na,b,q\n", {"x": "int"}))])
    assert [(r["_row"], r["_row_"], r["_row__"]) for r in rows(tmp_path, "bad")] == [(1, "a", "b")]
