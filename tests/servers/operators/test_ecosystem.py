"""The DAGs are in dags/ecosystem.py."""

import json
import os
import subprocess
import sys
from datetime import timedelta

import pytest

from airflow_provider_drift import ConfigError, store
from airflow_provider_drift.hook import DriftStoreHook
from airflow_provider_drift.provider import setting
from tests.support.airflow import airflow_command, airflow_env
from tests.support.gates import write

LINEAGE_DAG = """
from airflow.sdk import DAG
from airflow_provider_drift import DriftGateOperator, Files

with DAG("lineage") as dag:
    for name in ("good", "bad"):
        fields = {"id": "int not null", "site.city": "varchar(9)"}
        files = Files(f"{dag.folder}/{name}/*.json", contract=fields)
        DriftGateOperator(task_id=name, sources=files, persist=False)
"""


def test_the_decorator_gates_like_the_operator(airflow):
    run = airflow.trigger("decorated")
    loads = {name: state for name, state in run.states.items() if name.startswith("after_")}
    assert [name for name, state in loads.items() if state == "success"] == ["after_good"]
    assert (len(loads), run.state, run.states["mapped[0]"]) == (4, "failed", "success")
    assert list(run.xcom("good", "return_value")["manifest"]) == [run.run_id]
    assert "no checks" in run.xcom("forgetful")["error"]


def test_people_hear_of_an_issue_once_and_other_dags_only_of_a_pass(airflow, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_STORE", airflow.env["AIRFLOW_CONN_STORE"])
    drifted, clean = "{{ 7*7 }},amount\n1,2\n", "id,amount\n1,2\n"

    def deliver(text):
        write(tmp_path / "orders.csv", text)
        run = airflow.trigger("announced", folder=str(tmp_path))
        return run, (run.state, len((tmp_path / "told").read_text().splitlines()), len(run.asset_events))

    assert deliver(drifted)[1] == ("failed", 1, 0)
    assert "announced.{{ 7*7 }}: not declared" in (tmp_path / "told").read_text()
    (missing,) = store.fetch_issues(source="announced", kind="missing_field", conn_id="store")
    store.waive(missing.id, by="admin", reason="Agreed.", until=timedelta(days=1), conn_id="store")
    waived, outcome = deliver(drifted)
    assert outcome == ("success", 1, 1)
    assert "Waived by admin" in waived.log("gate")
    summary = waived.asset_events[0]["extra"]["drift"]
    assert (summary["waived"], summary["sources"]["announced"]["rows"]) == (1, 1)
    assert deliver(clean)[1] == ("success", 1, 1)
    assert deliver(drifted)[1] == ("success", 2, 1)


def test_openlineage_gets_the_schema_and_the_assertions_also_on_failure(tmp_path):
    write(tmp_path / "dags" / "lineage.py", LINEAGE_DAG)
    write(tmp_path / "dags" / "good" / "1.json", {"id": 1, "site": {"city": "Oslo"}})
    write(tmp_path / "dags" / "bad" / "1.json", {"id": 1.5, "site": {"city": "Oslo"}})
    transport = {"type": "file", "log_file_path": str(tmp_path / "events"), "append": True}
    env = airflow_env(tmp_path, tmp_path / "dags") | {
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport)
    }
    for command in (["db", "migrate"], ["dags", "test", "lineage"]):
        done = subprocess.run(
            [sys.executable, "-m", "airflow", *command], env=env, capture_output=True, text=True
        )
    assert (tmp_path / "events").exists(), done.stdout
    events = {
        (e["job"]["name"], e["eventType"]): e
        for e in map(json.loads, (tmp_path / "events").read_text().splitlines())
    }

    def assertions(job, ending):
        (dataset,) = events[f"lineage.{job}", ending]["inputs"]
        assert (dataset["namespace"], dataset["name"]) == ("file", str(tmp_path / "dags" / job))
        assert dataset["facets"]["schema"]["fields"][1]["fields"][0]["type"] == "varchar(9)"
        made = dataset["inputFacets"]["dataQualityAssertions"]["assertions"]
        return [(one["assertion"], one.get("column"), one["success"]) for one in made]

    assert assertions("good", "COMPLETE") == [
        ("schema_drift", None, True),
        ("datatype_validation", None, True),
    ]
    assert assertions("bad", "FAIL")[1:] == [
        ("datatype_validation", None, False),
        ("invalid_value", "id", False),
    ]


def test_the_connection_form_and_the_configuration_are_declared(airflow):
    hooks = airflow.client.get(str(airflow.client.base_url.join("/ui/connections/hook_meta"))).json()
    (form,) = (hook for hook in hooks if hook["connection_type"] == "drift")
    assert form["extra_fields"]["backend"]["schema"]["enum"] == ["postgres", "mysql", "sqlite"]
    assert airflow_command(airflow.env, "config", "get-value", "drift", "samples").split()[-1] == "20"


@pytest.mark.parametrize(("given", "configured", "expected"), [(None, None, 20), (None, "5", 5), (0, "5", 0)])
def test_an_argument_comes_before_the_configuration(monkeypatch, given, configured, expected):
    if configured:
        monkeypatch.setenv("AIRFLOW__DRIFT__SAMPLES", configured)
    assert setting("samples", given) == expected


def test_a_setting_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("AIRFLOW__DRIFT__THREADS", "many")
    with pytest.raises(ConfigError, match=r"\[drift\] threads is a whole number"):
        setting("threads", None)


def test_a_connection_of_our_own_type_reaches_each_database(database, monkeypatch):
    plain = json.loads(os.environ[f"AIRFLOW_CONN_{database.conn_id.upper()}"])
    own = plain | {"conn_type": "drift", "extra": {**plain.get("extra", {}), "backend": plain["conn_type"]}}
    monkeypatch.setenv("AIRFLOW_CONN_OWN", json.dumps(own))
    assert DriftStoreHook("own").test_connection()[0]
    assert DriftStoreHook("undefined").test_connection()[0] is False
