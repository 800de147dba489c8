"""One bad row is a fault in every column of a wide file."""

import pytest

from airflow_provider_drift import DatatypeValidation, SchemaDrift, run_checks
from airflow_provider_drift.scan.duckdb import Duck
from tests.support.gates import source

WIDTH = 300
KINDS = [("int", "7"), ("date", "2024-01-05"), ({"type": "double", "minimum": 0}, "1.5")]


@pytest.mark.parametrize("check", [DatatypeValidation, SchemaDrift])
def test_like_columns_share_a_query_and_keep_their_own_faults(tmp_path, monkeypatch, check):
    queries, over = [], Duck.over
    monkeypatch.setattr(Duck, "over", lambda *arguments: queries.append(1) or over(*arguments))
    fields = {f"c{n}": KINDS[n % 3][0] for n in range(WIDTH)}
    bad = {f"c{n}": n % 11 for n in range(WIDTH) if n % 10}
    rows = [
        [f"x{n}" if bad.get(f"c{n}") == row else KINDS[n % 3][1] for n in range(WIDTH)] for row in range(11)
    ]
    text = "".join(",".join(row) + "\n" for row in [fields, *rows])
    report = run_checks(check(source(tmp_path / "a.csv", text, fields)), samples=1)
    assert {issue.field: issue.samples[0]["row"] - 1 for issue in report.issues} == bad
    assert len(queries) < WIDTH / 5
