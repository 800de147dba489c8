import csv
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow.parquet as pq

from airflow_provider_drift import DatatypeValidation, Rule, Split, checked_files, run_checks
from tests.support.gates import found

BIG = 2**63 - 1
STORED = {"id": "bigint", "n": "text", "m": "bigint", "price": "decimal", "x": "double", "code": "text"}
STORED |= {"day": "date", "at": "timestamptz", "paid": "boolean"}
FIELDS = {"id": "bigint unique", "n": "int", "m": "bigint", "price": "decimal(12,3)", "x": "double"}
FIELDS |= {"code": "text", "day": "date", "at": "timestamptz", "paid": "boolean"}
NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC)
ROWS = [
    (1, "9", 10, Decimal("0.1"), 0.1, "ok", date(2024, 1, 1), NEW_YEAR, True),
    (2, "10", 9, Decimal("0.2"), 0.2, "OK", date(2023, 12, 31), NEW_YEAR.replace(year=2023), False),
    (3, "many", BIG, Decimal("0.1"), -1.0, "ok ", None, None, True),
    (4, None, 0, None, None, None, None, None, None),
    (5, "0", -BIG, Decimal("0.1"), 0.0, "1:\u00e4", None, None, None),
]
# Each with the ids of the rows that fail it.
RULES = {
    "n <= m": [2, 5],
    "n IS NOT NULL OR paid": [],
    "n IS NOT NULL": [4],
    "COALESCE(n, 0) BETWEEN 1 AND 9": [2, 4, 5],
    "m + m > m - 1 AND m * m >= 0": [5],
    "price * 3 = 0.3": [2],
    "x <= 0.1 AND NOT x < 0": [2, 3],
    "code IN ('ok', 'it''s \\')": [2, 3, 5],
    "LENGTH(code) = 2": [3, 5],
    "day >= DATE '2024-01-01'": [2],
    "\"at\" >= '2024-01-01'": [2],
    "paid = (m > 9)": [],
}


def with_rules(backend, rules):
    source = backend.source("t", STORED, ROWS, FIELDS)
    return replace(source, contract=replace(source.contract, rules=rules))


def failing(report):
    issues = (issue for issue in report.issues if issue.kind == "rule_failed")
    return {issue.field: [int(sample["key"]) for sample in issue.samples] for issue in issues}


def test_the_same_rows_fail_each_rule(backend, tmp_path):
    rules = {sql: sql for sql in RULES} | {"pair": "code = 'ok' OR n IS NOT NULL AND m > 0"}
    rules |= {"allowed": Rule("n <= m", max_share=0.4), "shown": "code IS NOT NULL AND n IS NULL"}
    report = backend.run(DatatypeValidation(with_rules(backend, rules), evidence=tmp_path / "e.csv"))
    expected = {sql: ids for sql, ids in RULES.items() if ids} | {"pair": [5], "shown": [1, 2, 4, 5]}
    assert failing(report) == expected
    assert ("invalid_value", "n", 1) in found(report)
    shown = next(issue for issue in report.issues if issue.field == "shown")
    assert [sample["values"] for sample in shown.samples[2:]] == [
        {"code": None, "n": None},
        {"code": "1:\u00e4", "n": "0"},
    ]
    assert report.coverage[0]["rules"] == list(rules)
    files = sorted(path for path in tmp_path.glob("e*/*.csv")) or [tmp_path / "e.csv"]
    lines = [line for path in files for line in csv.DictReader(path.read_text("utf-8-sig").splitlines())]
    assert sorted(line["value"] for line in lines if line["field"] == "n <= m") == [
        f"n='0', m='{-BIG}'",
        "n='10', m='9'",
    ]


def test_a_rule_that_a_database_would_read_otherwise_runs_embedded(backend):
    check = DatatypeValidation(with_rules(backend, {"half": "m / n >= 1.1", "lower": "code = LOWER(code)"}))
    report = run_checks([check]) if backend.engine == "database" else backend.run(check)
    assert failing(report) == {"half": [2, 5], "lower": [2]}


def test_a_split_rejects_only_for_a_critical_rule_beyond_its_allowance(backend, tmp_path):
    rules = {
        "warns": Rule("id <> 1", severity="medium"),
        "within": Rule("id <> 2", max_rows=1),
        "beyond": Rule("id < 4", max_rows=1),
    }
    split = Split(
        good=tmp_path / "out/good.parquet", rejected=tmp_path / "out/bad.parquet", max_rejected_rows=3
    )
    check = DatatypeValidation(with_rules(backend, rules), split=split)
    report = run_checks([check]) if backend.engine == "database" else backend.run(check)
    assert not report.blocked
    assert sorted(pq.read_table(checked_files(report))["id"].to_pylist()) == [1, 2]
