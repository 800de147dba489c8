"""What the first release wrote keeps opening. The files in first_release/ are never written anew."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from airflow_provider_drift import Contract, Report, Table, recheck, registry, store
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.recording import record
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.model.run import RunRef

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


def test_the_next_run_of_its_dag_continues_an_issue_and_a_clean_one_resolves_it(tmp_path):
    def gate(run_id):
        options = Options(persist=True, run=RunRef("orders", run_id, "gate"))
        return record(run_gate([], [Table("orders", conn_id="shop", contract="orders")], options), options)

    assert gate("tuesday").issue_ids == [2]
    assert store.get_issue(2).occurrences == 2
    with closing(sqlite3.connect(tmp_path / "SHOP")) as database:
        database.execute("ALTER TABLE orders DROP COLUMN coupon")
    assert [issue.id for issue in gate("wednesday").resolved] == [2]
    assert [(state.source, state.run.run_id) for state in store.source_states()] == [("orders", "wednesday")]
