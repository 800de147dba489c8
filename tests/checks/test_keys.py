import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from airflow_provider_drift import (
    ConfigError,
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    run_checks,
)
from airflow_provider_drift.engines.embedded.fast_keys import HashedKeys
from tests.support.gates import found, only, source, write

UUID = "3f2a9c1e-0b7d-4c55-9a10-6de2f1a4b8c3"


def column(tmp_path, name, values, declared):
    """One key column: CSV from text, Parquet from an Arrow array, JSON Lines from a list."""
    fields = declared and {"k": declared, "n": "bigint"}
    if isinstance(values, str):
        return source(
            tmp_path / f"{name}.csv", "k,n\n" + "".join(f"{v},1\n" for v in values.split("|")), fields
        )
    if isinstance(values, pa.Array):
        return source(tmp_path / f"{name}.parquet", {"k": values, "n": [1] * len(values)}, fields)
    return source(tmp_path / f"{name}.jsonl", [{"k": value, "n": 1} for value in values], fields)


@pytest.mark.parametrize(
    ("child", "child_type", "parent", "parent_type", "orphans"),
    [
        ("00501", "string", "501", "string", ["00501"]),
        ("00501", None, "501", None, ["00501"]),
        ("00501| 7 |3.0|8", None, "501|7|3", "int", ["8"]),
        ("007|7", "string", "7", "int", ["007"]),
        ("70000", None, "1", "smallint", ["70000"]),
        ("a|A|a ", "string", "a", "string", ["A", "a "]),
        ("1|7", "int", "1|", "int", ["7"]),
        ("1|", "int", "1", "int", []),
        ("+9|09", "int", "1", "int", ["+9", "09"]),
        (f"{UUID.upper()}|{UUID.replace('-', '')}", None, UUID, "uuid", []),
        ([UUID.upper()], "uuid", UUID, None, []),
        ([3.0, 4], "bigint", "3", "bigint", ["4"]),
        ([1, 2], None, "1", None, ["2"]),
        (pa.array([3.0, None, 4.0]), "bigint", "3", "bigint", ["4"]),
        (pa.array([3.0, 4.5]), None, pa.array([3]), None, ["4.5"]),
        (pa.array([2**53 + 1, 2**53]), None, pa.array([float(2**53)]), None, [str(2**53 + 1)]),
        (pa.array([2**64 - 1], pa.uint64()), None, pa.array([-1]), None, [str(2**64 - 1)]),
        (pa.array([0.1], pa.float32()), None, "0.1", "double", []),
        (pa.array([0.1]), None, "0.10", "decimal(4,2)", []),
        ("1.50|2.5", "decimal(38,30)", "1.5|" + "9" * 30, "decimal(38,1)", ["2.5"]),
        (
            "2024-01-05T12:00:00+02:00",
            "timestamptz",
            pa.array([datetime(2024, 1, 5, 10, tzinfo=UTC)]),
            None,
            [],
        ),
        ("2024-01-05 00:00|2024-01-05 10:00", "timestamp", "2024-01-05", "date", ["2024-01-05 10:00"]),
        ("31/01/2024", None, pa.array([date(2024, 1, 31)]), None, []),
        (pa.array(["7", "8"]), None, "7", "int", ["8"]),
        (pa.array([7, 8]), None, "7", "string", ["8"]),
        ("TRUE", None, [True], "boolean", []),
    ],
)
def test_keys_compare_by_type(tmp_path, child, child_type, parent, parent_type, orphans):
    sides = column(tmp_path, "child", child, child_type), column(tmp_path, "parent", parent, parent_type)
    report = run_checks([ReferentialIntegrity(*sides, on="k")])
    assert [s["key"] for issue in report.issues if issue.kind == "orphan" for s in issue.samples] == orphans
    assert report.blocked is bool(orphans), str(report)


@pytest.mark.parametrize(
    ("child", "declared", "expected"),
    [
        ("1|x", "int", [("invalid_value", "k", 1)]),
        ("1|x", None, [("invalid_value", "k", 1)]),
        ("1|", "int not null", [("null_value", "k", 1)]),
        ([1, {"a": 1}], "int", [("invalid_value", "k", 1)]),
    ],
)
@pytest.mark.parametrize("also_validate", [False, True])
def test_a_bad_key_is_one_finding_and_no_orphan(tmp_path, child, declared, expected, also_validate):
    rows = column(tmp_path, "child", child, declared)
    checks = [ReferentialIntegrity(rows, column(tmp_path, "parent", "1", "int"), on="k")]
    checks += [DatatypeValidation(rows)] if also_validate and declared else []
    assert found(run_checks(checks)) == expected


def test_composite_renamed_and_nested_keys(tmp_path):
    records = [{"site": {"country": c, "code": n}} for c, n in [("NO", 1), ("NO", 2), ("SE", 1), (None, 9)]]
    sites = source(tmp_path / "sites.csv", "land,nr\nNO,1\nSE,2\nDK,3\n")
    on = {"site.country": "land", "site.code": "nr"}
    report = run_checks(
        [ReferentialIntegrity(source(tmp_path / "v.jsonl", records), sites, on=on, complete=True)]
    )
    assert found(report) == [("orphan", "site.country,site.code", 2), ("unmatched", "land,nr", 2)]
    assert "NO,2, SE,1" in report.issues[0].message
    assert report.issues[1].source == sites.name


@pytest.mark.parametrize("name", ["o.jsonl", "o.parquet"])
def test_a_key_inside_a_list(tmp_path, name):
    records = [
        {"lines": [{"sku": "a"}]},
        {"lines": []},
        {"lines": None},
        {"lines": [{"sku": "x"}, {"sku": "y"}]},
    ]
    orders = source(tmp_path / name, pa.Table.from_pylist(records) if "parquet" in name else records)
    issue = only(
        run_checks(
            [ReferentialIntegrity(orders, source(tmp_path / "p.csv", "sku\na\n"), on={"lines[].sku": "sku"})]
        )
    )
    assert issue.count == 1
    assert [(sample["row"], sample["key"]) for sample in issue.samples] == [(4, "x"), (4, "y")]


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.parquet"])
@pytest.mark.parametrize("declared", [None, {"id": "int"}])
@pytest.mark.parametrize("is_reference", [False, True])
def test_a_missing_key_column_blocks_and_nothing_lowers_it(tmp_path, name, declared, is_reference):
    content = {"a.csv": "ident\n1\n", "a.json": {"ident": 1}, "a.parquet": {"ident": [1]}}[name]
    sides = [source(tmp_path / name, content, declared), source(tmp_path / "b.csv", "id\n1\n")]
    check = ReferentialIntegrity(*sides[:: -1 if is_reference else 1], on="id")
    report = run_checks([check], severities={"missing_field": "low"})
    assert (only(report).kind, report.blocked) == ("missing_field", True)
    assert name in only(report).message
    assert {entry["status"] for entry in report.coverage} == {"partial"}


def test_an_unreadable_reference_makes_no_orphans(tmp_path):
    write(tmp_path / "master" / "1.json", {"id": 1})
    write(tmp_path / "master" / "2.json", '{"id": ')
    check = ReferentialIntegrity(source(tmp_path / "a.csv", "id\n1\n2\n"), tmp_path / "master", on="id")
    assert found(run_checks([check])) == [("unreadable", None, 1)]


def test_an_unreadable_file_hides_no_orphan_in_another(tmp_path):
    write(tmp_path / "in" / "1.json", {"id": 7})
    write(tmp_path / "in" / "2.json", '{"id": ')
    check = ReferentialIntegrity(
        tmp_path / "in", source(tmp_path / "a.csv", "id\n1\n"), on="id", complete=True
    )
    assert found(run_checks([check])) == [("orphan", "id", 1), ("unreadable", None, 1)]


@pytest.mark.parametrize(
    ("child", "parent", "allow_empty", "expected"),
    [
        ("id\n", "id\n1\n", False, ["empty_source"]),
        ("id\n", "id\n1\n", True, []),
        ("id\n1\n", "id\n", False, ["empty_source"]),
        ("id\n1\n", "id\n", True, ["orphan"]),
    ],
)
def test_empty_sides(tmp_path, child, parent, allow_empty, expected):
    sides = source(tmp_path / "a.csv", child), source(tmp_path / "b.csv", parent)
    report = run_checks([ReferentialIntegrity(*sides, on="id", allow_empty=allow_empty)])
    assert [issue.kind for issue in report.issues] == expected


def compare(tmp_path, left, right, declared=None, names=("a.csv", "b.csv"), **options):
    fields = declared and {"id": "int", "v": declared}
    sides = (source(tmp_path / name, text, fields) for name, text in zip(names, (left, right), strict=True))
    return run_checks([CrossSourceConsistency(*sides, on="id", columns="v", **options)])


def test_a_conflict_shows_the_key_both_values_and_both_places(tmp_path):
    issue = only(compare(tmp_path, "id,v\n1,\n2,\n", "id,v\n2,Oslo\n1,\n"))
    assert (issue.kind, issue.field, issue.record_id, issue.count) == ("conflict", "v", "2", 1)
    assert "Key 2 has null in a.csv row 2, and 'Oslo' in b.csv row 1" in issue.message


@pytest.mark.parametrize(
    ("declared", "left", "right", "tolerance", "conflicts"),
    [
        ("decimal(20,2)", "12345678901234567.01", "12345678901234567.02", None, 1),
        ("decimal(8,2)", "1.5", "1.50", None, 0),
        ("decimal(8,2)", "1.00", "1.01", 0.01, 0),
        ("decimal(8,2)", "1.00", "1.02", Decimal("0.01"), 1),
        ("double", "1.0", "1.1", 0.1, 0),
        ("double", "1.0", "1.100001", 0.1, 1),
        ("double", "1.0", "", 5, 1),
        ("bigint", str(-(2**63)), str(2**63 - 1), 1, 1),
        ("decimal(38,0)", "9" * 38, "-" + "9" * 38, 1, 1),
        ("decimal(38,0)", "9" * 38, "9" * 37 + "8", 1, 0),
        (None, "1.0", "1.05", 0.1, 0),
        (None, "1.0", "1", None, 1),
        ("date", "2024-01-05", "2024-01-06", timedelta(days=1), 0),
        ("timestamp", "2024-01-05 10:00:00", "2024-01-05 10:00:01.000001", timedelta(seconds=1), 1),
        ("time", "10:00", "10:00:01", timedelta(seconds=1), 0),
        ("timestamptz", "2024-01-05T10:00Z", "2024-01-05T05:30-04:30", None, 0),
        ("boolean", "TRUE", "yes", None, 0),
    ],
)
def test_values_compare_by_type_and_tolerance(tmp_path, declared, left, right, tolerance, conflicts):
    report = compare(tmp_path, f"id,v\n1,{left}\n", f"id,v\n1,{right}\n", declared, tolerance=tolerance)
    assert found(report) == [("conflict", "v", 1)] * conflicts


def test_json_keeps_every_digit(tmp_path):
    sides = "id,v\n1,12345678901234567.01\n", '{"id": 1, "v": 12345678901234567.02}'
    issue = only(compare(tmp_path, *sides, "decimal(20,2)", names=("a.csv", "b.json")))
    assert issue.samples[0]["reference_values"] == {"v": "12345678901234567.02"}


def test_empty_text_is_null_only_beside_a_format_that_merges_them(tmp_path):
    blank = {"id": 1, "v": ""}
    assert found(compare(tmp_path, blank, "id,v\n1,\n", names=("a.json", "b.csv"))) == []
    assert found(compare(tmp_path, blank, {"id": 1, "v": None}, names=("a.json", "b.json"))) == [
        ("conflict", "v", 1)
    ]


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("1,1\n2,2", "1,1", [("unmatched", "critical")]),
        ("1,1\n,2", "1,1", [("null_value", "low")]),
        ("2,2", "1,1", [("unmatched", "critical")]),
        (",2", "1,1", [("unmatched", "critical")]),
        ("1,1\n2,2", "1,1\n1,5\n2,2", [("duplicate_key", "critical")]),
        ("1,1\n1,1", "1,1", []),
        ("1,x", "1,1", [("invalid_value", "critical")]),
    ],
)
def test_rows_that_cannot_be_compared(tmp_path, left, right, expected):
    report = compare(tmp_path, f"id,v\n{left}\n", f"id,v\n{right}\n", "int")
    assert [(issue.kind, issue.severity) for issue in report.issues] == expected


def test_a_missing_compared_column_is_no_conflict_as_well(tmp_path):
    assert found(compare(tmp_path, "id,w\n1,1\n", "id,v\n1,1\n")) == [("missing_field", "v", 1)]


def test_a_comparison_cannot_pass_on_optional_columns_that_are_nowhere(tmp_path):
    report = compare(tmp_path, {"id": 1}, {"id": 1}, "int", names=("a.json", "b.json"))
    assert report.blocked
    assert {issue.kind for issue in report.issues} == {"missing_field"}


@pytest.mark.parametrize(
    ("left", "right", "options", "complaint"),
    [
        ("date", "int", {}, "cannot be compared"),
        ("list<int>", "int", {}, "cannot be compared"),
        ("date", "date", {"tolerance": 1}, "timedelta"),
        ("string", "string", {"tolerance": 1}, "does not fit"),
    ],
)
def test_comparisons_that_make_no_sense(tmp_path, left, right, options, complaint):
    sides = (
        source(tmp_path / f"{n}.csv", "id,v\n", {"id": "int", "v": t}) for n, t in enumerate((left, right))
    )
    with pytest.raises(ConfigError, match=complaint):
        run_checks([CrossSourceConsistency(*sides, on="id", columns="v", **options)])


@pytest.mark.parametrize("seed", range(36))
def test_against_plain_python(tmp_path, monkeypatch, seed):
    """Dense, sparse and text keys take different fast paths, and must give the same answer."""
    rng = random.Random(seed)
    if seed % 4 == 1:
        # Hashes that often collide, as a few do among many millions of keys.
        hashes = HashedKeys._hashes
        monkeypatch.setattr(HashedKeys, "_hashes", lambda *args: hashes(*args) << np.uint64(54))
    if seed % 4 == 2:
        monkeypatch.setattr(HashedKeys, "_index", lambda *_: None)
    if seed % 5 < 2:
        monkeypatch.setattr("airflow_provider_drift.sources.formats.jsonl.reader.CHUNK_BYTES", 10_000)
        monkeypatch.setattr("airflow_provider_drift.scan.spool.LEAST_ROWS", 1000)
        monkeypatch.setattr("airflow_provider_drift.scan.spool.Piece.nbytes", 2**40 if seed % 5 else 0)
    spell = [int, lambda k: k * 10**15 - 2**62, lambda k: f"kéy {k:0{seed % 2 * 6}}"][seed % 3]
    size = rng.choice([5, 300, 6000])
    faults = rng.choice([0, 0.002, 0.2])

    def disturbed(rows):
        rows = [(None if rng.random() < faults else k, None if rng.random() < faults else v) for k, v in rows]
        rows = [row for row in rows for _ in range(rng.choice([0, 2]) if rng.random() < faults else 1)]
        return rng.sample(rows, len(rows)) or [(spell(0), 0)]

    truth = [(spell(k - 3), rng.choice([None, 0, 1])) for k in range(size)]
    left, right = disturbed(truth), disturbed(truth)
    contract = Contract("t", {"k": "string" if seed % 3 == 2 else "bigint", "v": "int"})
    a, b = (
        Files(write(tmp_path / name, [{"k": k, "v": v} for k, v in rows]), contract=contract)
        for name, rows in (("a.jsonl", left), ("b.jsonl", right))
    )
    times, values, own = Counter(k for k, _ in right if k is not None), dict(right), {k for k, _ in left}
    expected = {
        "orphan": sum(k is not None and k not in times for k, _ in left),
        "unmatched": sum(n for k, n in times.items() if k not in own),
        "duplicate_key": sum(n for n in times.values() if n > 1),
        "null_value": sum(k is None for k, _ in left),
        "conflict": sum(times[k] == 1 and values[k] != v for k, v in left),
    }
    checks = [
        ReferentialIntegrity(a, b, on="k", complete=True),
        CrossSourceConsistency(a, b, on="k", columns="v"),
    ]
    assert {i.kind: i.count for i in run_checks(checks).issues} == {k: n for k, n in expected.items() if n}


@pytest.mark.parametrize("name", ["a[]", "a[].b", "a{key}", "[]"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_column_whose_name_looks_like_a_path(tmp_path, name, suffix):
    def file(stem, values):
        content = "\n".join([name, *values]) if suffix == "csv" else [{name: value} for value in values]
        return write(tmp_path / f"{stem}.{suffix}", content)

    child, parent = file("child", "xy"), file("parent", "x")
    assert found(run_checks(ReferentialIntegrity(child, parent, on=name))) == [("orphan", name, 1)]
    listed = DatatypeValidation(child, inherit="none", columns={name: "enum('x')"})
    assert found(run_checks(listed)) == [("invalid_value", name, 1)]


@pytest.mark.parametrize("record", [{"a": [1], "a[]": 2}, {"a": {"b": 1}, "a.b": 2}])
def test_a_column_named_like_the_inside_of_another(tmp_path, record):
    assert run_checks(DatatypeValidation(write(tmp_path / "t.json", record), inherit="source")).issues == []
