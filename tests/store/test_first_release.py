"""What the first release wrote keeps opening. The files in first_release/ are never written anew."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from airflow_provider_drift import Contract, Report, recheck, registry, store

WRITTEN = Path(__file__).with_name("first_release")


@pytest.fixture(autouse=True)
def _restored(tmp_path, monkeypatch):
    mended = "CREATE TABLE orders (id int, amount text, coupon text); INSERT INTO orders VALUES (1, '2', 'A')"
    for conn_id, script in {"DRIFT_DEFAULT": (WRITTEN / "store.sql").read_text(), "SHOP": mended}.items():
        with closing(sqlite3.connect(tmp_path / conn_id)) as database:
            database.executescript(script)
        connection = {"conn_type": "sqlite", "host": str(tmp_path / conn_id)}
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id}", json.dumps(connection))


def test_the_report_in_xcom_is_the_one_in_the_store():
    report = Report.from_dict(json.loads((WRITTEN / "xcom.json").read_text()))
    (stored,) = store.run_reports("orders", "monday")
    assert report.issues[0].samples[0]["values"] == {"amount": "lots"}
    assert stored.report.to_dict() == report.to_dict()


def test_issues_keep_their_state_and_history():
    states = {issue.kind: (issue.id, issue.state) for issue in store.fetch_issues()}
    assert states == {"invalid_value": (1, "waived"), "extra_field": (2, "open")}
    assert [(event.action, event.note) for event in store.issue_events(1)][-1] == ("waived", "Agreed.")


def test_its_proposal_can_be_accepted_and_its_checks_run_again():
    (proposal,) = registry.proposals("orders")
    registry.accept(proposal.id, by="me", base_version=1)
    fields = {"id": "int", "amount": "string pattern '^[0-9]+$'", "coupon": "string"}
    assert registry.resolve("orders") == Contract("orders", fields)
    assert recheck(by="me").resolved == [1, 2]
