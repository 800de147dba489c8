"""The registry of the first release, which wrote first_release/decisions.json, migrates on every database."""

import json
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from airflow_provider_drift import Baseline, Files, SchemaDrift, registry, run_checks
from airflow_provider_drift.store.database import MIGRATIONS, VERSION_TABLE
from tests.support.gates import found, write

ROWS = json.loads((Path(__file__).with_name("first_release") / "decisions.json").read_text())


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])
def test_decisions_runs_and_baselines_are_kept(kind, request, monkeypatch, tmp_path):
    database = request.getfixturevalue(kind)
    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", database.connection_json())
    with database.engine.begin() as connection:
        config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0001")
        for table, rows in ROWS.items():
            values = ", ".join(f":{column}" for column in rows[0])
            connection.execute(sa.text(f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES ({values})"), rows)

    registry.accept(2, by="cy", base_version=2)
    decisions = [one for proposal in registry.proposals(state=None) for one in proposal.decisions]
    assert [(one.by, one.note, one.accepted, one.ignored) for one in decisions] == [
        ("ada", "Another thing.", ["remove:qty", "add:quantity"], ["add:price"]),
        ("bob", "Ask the vendor.", [], ["add:coupon"]),
        ("cy", None, ["add:coupon"], []),
    ]
    assert [change.id for change in registry.diff("orders@1", "orders@2")] == ["remove:qty", "add:quantity"]
    assert [held.run.run_id for held in registry.held_runs(2).runs] == ["monday"]
    registry.configure("sp_new", by="ada", used_by="other")
    assert registry.show("sp_new", dag_ids=["other"]).by == "another DAG"
    source = Files(write(tmp_path / "a.csv", "id,x\n1,2\n"), name="sp_new", contract=Baseline())
    assert found(run_checks(SchemaDrift(source))) == [("extra_field", "x", 1)]
