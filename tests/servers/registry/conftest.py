import pytest

from airflow_provider_drift import DatatypeValidation, Files, SchemaDrift
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.recording import record
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.model.run import RunRef
from tests.servers.store.conftest import calendar, default_store, migrated  # noqa: F401


@pytest.fixture
def local_store(sqlite, monkeypatch):
    """For rules that do not depend on the database."""
    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", sqlite.connection_json())


@pytest.fixture
def gate():
    """Check and record a batch as an operator does."""

    def run(path, contract, *, dag="load", run_id="today", try_number=1, **options):
        source = Files(path, contract=contract, name="feed")
        options = Options(persist=True, run=RunRef(dag, run_id, "gate", try_number=try_number), **options)
        outcome = run_gate([SchemaDrift(source), DatatypeValidation(source)], [], options)
        record(outcome, options)
        return outcome.report

    return run
