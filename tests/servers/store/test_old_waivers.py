"""A waiver of the first release keeps to the report and the DAGs that it was granted for."""

import json
from dataclasses import replace

import pytest
from alembic import command
from alembic.config import Config

from airflow_provider_drift import store
from airflow_provider_drift.store import documents, tables
from airflow_provider_drift.store.database import MIGRATIONS, VERSION_TABLE
from tests.servers.store.reports import drift, report, run

pytestmark = pytest.mark.usefixtures("calendar")
AT = "'2030-01-0{} 09:00:00.000000'"


def test_it_is_converted_and_grows_no_wider(database):
    seen = drift(count=2)
    with database.engine.begin() as connection:
        config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0001")
        outline = {"manifest": report().manifest, "coverage": report().coverage}
        connection.execute(
            tables.documents.insert(), {"digest": "o", "part": 0, "data": documents.pack(outline)}
        )
    rows = [
        "drift_issue (id, identity, scope, state, severity, kind, source, check_name, occurrences, "
        "first_seen, last_seen) VALUES (1, 'i', 's', 'waived', 'critical', 'type_changed', 'orders', "
        "'schema_drift', 3, "
        f"{AT.format(1)}, {AT.format(4)})"
    ]
    for day, dag, count in [(1, "dev", 1), (2, "dev", 2), (4, "prod", 10)]:
        findings = json.dumps({"0": replace(seen, count=count).to_dict()})
        rows += [
            f"drift_report VALUES ({day}, {AT.format(day)}, '{dag}', "
            "NULL, 'r', 't', 't', false, true, 'o', NULL)",
            f"drift_occurrence VALUES ({day}, 1, {day}, 'standing', '[\"f\"]', '{findings}')",
        ]
    for number, faults in [(1, '["f"]'), (2, '["pruned"]')]:
        rows.append(
            f"drift_waiver VALUES ({number}, 1, 'ada', 'Known.', {AT.format(3)}, {AT.format(9)}, '{faults}')"
        )
    database.execute(*(f"INSERT INTO {row}" for row in rows))

    def why(finding, dag):
        (weighed,) = store.weigh_waivers(
            [finding], report().manifest, run=run(dag=dag), conn_id=database.conn_id
        )
        return weighed

    assert "it is for 2 files" in why(replace(seen, count=10), "dev")
    assert "only for the DAGs" in why(seen, "prod")
    assert database.execute("SELECT id, report_id, dag_ids FROM drift_waiver") == [(1, 2, '["dev"]')]
    assert len(database.execute("SELECT findings FROM drift_occurrence")) == 3
