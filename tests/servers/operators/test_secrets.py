"""No secret of Airflow's reaches a log, XCom, an asset event or the store. The DAG is dags/secretive.py."""

import json
import sqlite3
import zlib
from contextlib import closing

import pytest

from airflow_provider_drift import (
    ConfigError,
    DatatypeValidation,
    Query,
    Table,
    checked_files,
    recheck,
    run_checks,
    store,
)
from airflow_provider_drift.model.secrets import secrets_in
from tests.support.gates import write

# Every secret in conftest.py has this in it, in whichever way it is escaped.
TELLTALE = "hunter2"


@pytest.fixture(scope="module")
def run(airflow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secretive")
    write(folder / airflow.env["AIRFLOW_VAR_API_SECRET"] / "a.csv", "a\n1\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_CONN_STORE", airflow.env["AIRFLOW_CONN_STORE"])
        store.upgrade(conn_id="store")
        started = airflow.trigger("secretive", folder=str(folder))
        started.wait()
        yield started


def rows_of(path, *tables):
    with closing(sqlite3.connect(path)) as database:
        tables = tables or [name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")]
        rows = [row for table in set(tables) for row in database.execute(f"SELECT * FROM {table}")]
    return str([zlib.decompress(cell) if isinstance(cell, bytes) else cell for row in rows for cell in row])


def test_the_verdicts_are_those_of_the_real_values(run):
    passed = {name for name, state in run.states.items() if state == "success" and "__" not in name}
    assert passed == {"where", "parameters", "path", "built", "sensor"}
    (pinned,) = run.xcom("where")["manifest"].values()
    assert pinned["location"] == ["drift_version WHERE version_num NOT IN ('***', '***')"]
    assert run.xcom("query")["issues"][0]["samples"][0]["values"] == {"version_num": "***"}
    assert "no such file" in run.xcom("no_contract")["error"]
    assert "cannot defer" in run.log("deferring")
    assert len(run.asset_events) == 4


def test_nothing_that_is_kept_has_a_secret(run):
    home = run.airflow.home
    with closing(sqlite3.connect(home / "airflow.db")) as database:
        tables = [name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")]
    xcom = [name for name in tables if "xcom" in name]
    # Airflow 3.4 abbreviates the name of the table of rendered fields.
    rendered = [name for name in tables if "rendered" in name or name.startswith("rtif")]
    kept = {
        "store": rows_of(home / "store.db"),
        "XCom": rows_of(home / "airflow.db", *xcom)
        + "".join(path.read_text() for path in (home / "xcom/secretive").rglob("*") if path.is_file()),
        "rendered": rows_of(home / "airflow.db", *rendered),
        "events": json.dumps(run.asset_events),
        "logs": "".join(log.read_text() for log in (home / "logs" / "dag_id=secretive").rglob("*.log")),
    }
    assert [place for place, text in kept.items() if "***" not in text] == []
    assert [place for place, text in kept.items() if TELLTALE in text.lower()] == []


def test_what_would_need_the_secret_says_so(run):
    with pytest.raises(ConfigError, match="hold a secret"):
        checked_files(run.xcom("path"))
    result = recheck(dag_ids=["secretive"], by="me", conn_id="store")
    assert set(result.unchecked.values()) == {"a source is declared with a secret, which is never stored"}


def test_a_parameter_that_is_named_like_a_secret_is_one_outside_a_task_too(sqlite):
    sqlite.execute("CREATE TABLE any_table (id int)")
    parameters = {"api_key": TELLTALE, "day": "monday"}
    query = Query("SELECT :api_key AS a, :day AS b", conn_id=sqlite.conn_id, parameters=parameters)
    report = run_checks(DatatypeValidation(query, columns={"a": "int", "b": "int"}))
    assert [issue.samples[0]["values"] for issue in report.issues] == [{"a": "***"}, {"b": "monday"}]
    assert TELLTALE not in json.dumps(report.to_dict())


def test_a_password_that_no_declaration_holds_is_left_in_the_data():
    orders = Table("orders", conn_id="postgres", where="key = 'hunter2'", contract={"postgres": "int"})
    assert secrets_in(orders, ["postgres", "hunter2"]).hide("postgres hunter2") == "postgres ***"
