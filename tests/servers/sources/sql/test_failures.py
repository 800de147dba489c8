import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from airflow_provider_drift import (
    ConfigError,
    DatatypeValidation,
    Query,
    ReferentialIntegrity,
    SchemaDrift,
    Table,
    run_checks,
)
from airflow_provider_drift.engines.database.engine import DatabaseEngine
from airflow_provider_drift.model.errors import CancelledError
from tests.support.gates import only

ENGINES = pytest.mark.parametrize("engine", ["database", "embedded"])
SLOW = {
    "postgres": "SELECT CAST(pg_sleep(60) IS NULL AS int) AS id",
    "mariadb": "SELECT SLEEP(60) AS id",
    "sqlite": "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) "
    "SELECT id FROM n WHERE id < 0",
}
SESSIONS = {
    "postgres": "SELECT pid, state = 'active' AND wait_event = 'PgSleep' FROM pg_stat_activity "
    "WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'",
    "mariadb": "SELECT id, state = 'User sleep' FROM information_schema.processlist "
    "WHERE db = DATABASE() AND id <> CONNECTION_ID()",
}


@pytest.fixture(params=["postgres", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)


def slow_check(database):
    return DatatypeValidation(
        Query(SLOW[database.kind], conn_id=database.conn_id, contract={"id": "int >= 0"})
    )


def is_sleeping(server):
    return any(sleeps for _, sleeps in server.execute(SESSIONS[server.kind]))


def await_sleep(server):
    for _ in range(400):
        if is_sleeping(server):
            return
        time.sleep(0.05)
    pytest.fail("the query never started")


def disconnect(server):
    for number, _ in server.execute(SESSIONS[server.kind]):
        server.execute(
            f"KILL {number}" if server.kind == "mariadb" else f"SELECT pg_terminate_backend({number})"
        )


def test_a_wrong_password_is_named_and_not_shown(server, monkeypatch):
    monkeypatch.setenv(f"AIRFLOW_CONN_{server.conn_id.upper()}", server.connection_json(password="wr0ng-one"))
    report = run_checks(sources=Table("t", conn_id=server.conn_id, contract={"id": "int"}))
    assert (report.blocked, only(report).kind) == (True, "connection")
    assert "password" in only(report).message
    assert "wr0ng-one" not in json.dumps(report.to_dict())


@ENGINES
def test_a_missing_table_and_a_bad_condition_block(database, engine):
    database.execute("CREATE TABLE t (id integer)", "INSERT INTO t VALUES (1)")
    table, gone = (Table(name, conn_id=database.conn_id) for name in ("t", "gone"))
    odd = Table("t", name="odd", where="nothing = 1", conn_id=database.conn_id)
    checks = [ReferentialIntegrity(table, other, on="id", allow_empty=True) for other in (gone, odd)]
    report = run_checks(checks, engine=engine)
    messages = {issue.source: issue.message for issue in report.issues}
    assert report.blocked
    assert messages.keys() == {"gone", "odd"}
    assert "does not exist" in messages["gone"]
    assert "nothing" in messages["odd"]


def test_a_missing_sqlite_file_is_not_created(sqlite):
    assert only(run_checks(SchemaDrift(Table("t", conn_id=sqlite.conn_id)))).kind == "connection"
    assert not Path(sqlite.url.database).exists()


def test_the_gate_only_reads(postgres):
    postgres.execute("CREATE SEQUENCE s")
    query = Query("SELECT nextval('s') AS id", conn_id=postgres.conn_id, contract={"id": "int"})
    assert "read-only" in only(run_checks(DatatypeValidation(query))).message
    with pytest.raises(ConfigError, match="one query"):
        run_checks(SchemaDrift(Query("SELECT 1; COMMIT", conn_id=postgres.conn_id)))


@ENGINES
def test_a_connection_lost_while_reading_blocks(server, engine):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_checks, slow_check(server), engine=engine)
        await_sleep(server)
        disconnect(server)
    assert (running.result().blocked, only(running.result()).kind) == (True, "connection")


def test_a_connection_lost_before_the_key_query_blocks(server, monkeypatch):
    server.execute("CREATE TABLE t (id integer)", "INSERT INTO t VALUES (1)")
    monkeypatch.setattr(DatabaseEngine, "narrow_orphans", lambda _, *sides: disconnect(server) or sides)
    table = Table("t", conn_id=server.conn_id)
    report = run_checks(ReferentialIntegrity(table, table, on="id"))
    assert (report.blocked, only(report).kind) == (True, "connection")
    assert report.coverage[0]["status"] != "complete"


@ENGINES
def test_cancelling_stops_the_query_on_the_server(server, engine):
    cancel = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_checks, slow_check(server), engine=engine, cancel=cancel)
        await_sleep(server)
        cancel.set()
        with pytest.raises(CancelledError):
            running.result()
    assert not is_sleeping(server)


@ENGINES
def test_a_timeout_gets_through_and_stops_the_query(database, engine):
    class Timeout(BaseException):
        pass

    def time_out(*_):
        raise Timeout

    database.execute("CREATE TABLE t (id integer)")
    # The signal must not land in an import.
    run_checks(sources=Table("t", conn_id=database.conn_id, contract={"id": "int"}), engine=engine)
    before = signal.signal(signal.SIGALRM, time_out)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(Timeout):
            run_checks(slow_check(database), engine=engine)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    if database.kind == "sqlite":
        database.execute("CREATE TABLE no_reader_holds_a_lock (id integer)")
    else:
        assert not is_sleeping(database)
