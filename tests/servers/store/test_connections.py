import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from airflow_provider_drift import connections
from airflow_provider_drift.model.errors import ConfigError, UnreachableError


@pytest.mark.parametrize(
    ("uri", "message"),
    [(None, "not defined"), ("fs://", "not a database"), ("unheard-of://", "provider for 'unheard_of'")],
)
def test_a_connection_that_gives_no_database_hook(monkeypatch, uri, message):
    if uri:
        monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", uri)
    with pytest.raises(ConfigError, match=message):
        connections.db_hook("warehouse")


def test_filesystems(tmp_path):
    (tmp_path / "a.csv").write_text("id")
    assert connections.filesystem(f"file://{tmp_path}", None).cat(f"{tmp_path}/a.csv") == b"id"
    with pytest.raises(ConfigError, match="provider"):
        connections.filesystem("memory://bucket/a.csv", None)
    with pytest.raises(ConfigError, match="'nowhere' is not defined"):
        connections.filesystem("memory://nowhere@bucket/a.csv", None)


def test_secrets_are_masked_in_every_spelling_even_after_the_connection_is_gone(monkeypatch):
    extra = {
        "region": "north",
        "client_secret": "abc",
        "keyfile_dict": json.dumps({"private_key": "line\nline"}),
    }
    stored = {"conn_type": "generic", "login": "ada", "password": "p@ss w/rd", "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_VAULTED", json.dumps(stored))
    text = r"ada north p@ss w/rd p%40ss%20w%2Frd p%40ss+w%2Frd abc abcd 'line\nline' ftp://bo:other@host/a"
    masked = "ada north *** *** *** *** abcd '***' ftp://bo:***@host/a"
    assert connections.without_secrets(text, "vaulted") == masked
    monkeypatch.delenv("AIRFLOW_CONN_VAULTED")
    assert connections.without_secrets(text, "vaulted") == masked
    assert (
        connections.without_secrets("plain", "unknown")
        == connections.without_secrets("plain", None)
        == "plain"
    )


@pytest.mark.parametrize("answer", ["CONNECTION_NOT_FOUND", "API_SERVER_ERROR", "PERMISSION_DENIED"])
def test_in_a_task_only_the_api_servers_no_means_not_defined(monkeypatch, answer):
    from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import ErrorResponse

    class Supervisor:
        def send(self, message):
            raise AirflowRuntimeError(ErrorResponse(error=ErrorType[answer]))

    monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", Supervisor(), raising=False)
    if answer == "CONNECTION_NOT_FOUND":
        assert connections.find_connection("absent") is None
    else:
        with pytest.raises(UnreachableError, match="could not be looked up"):
            connections.find_connection("absent")


@pytest.mark.parametrize("context", ["script", "server"])
def test_the_store_is_found_where_the_ui_saved_its_connection(tmp_path, context):
    script = f"""
from airflow import settings
from airflow.models import Connection
from airflow_provider_drift import store

Connection.__table__.create(settings.engine)
with settings.Session() as session:
    session.add(Connection("drift_default", "sqlite", host={str(tmp_path / "chosen.db")!r}))
    session.commit()
store.upgrade()
"""
    # The connection table refers to this one.
    with closing(sqlite3.connect(tmp_path / "airflow.db")) as metadata:
        metadata.execute("CREATE TABLE team (name text PRIMARY KEY)")
    environment = {name: value for name, value in os.environ.items() if "AIRFLOW" not in name}
    environment |= {"AIRFLOW_HOME": str(tmp_path), "_AIRFLOW_PROCESS_CONTEXT": context}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "chosen.db").is_file()
    assert not (tmp_path / "drift.db").exists()
