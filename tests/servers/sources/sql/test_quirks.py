"""What each database allows or hides, that a plain table does not show."""

import socket
import threading
import time
from contextlib import suppress
from functools import partial

import pymysql
import pytest
from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from sqlalchemy.exc import OperationalError

from airflow_provider_drift import (
    DatatypeValidation,
    Query,
    ReferentialIntegrity,
    SchemaDrift,
    Table,
    run_checks,
)
from airflow_provider_drift.model.errors import CancelledError
from airflow_provider_drift.sources.sql.mysql import MySql
from airflow_provider_drift.sources.sql.postgres import Postgres
from airflow_provider_drift.sources.sql.source import OpenedSql
from tests.support.gates import found, only

ENGINES = pytest.mark.parametrize("engine", ["database", "embedded"])
COUNTS = {"n": "int not null >= 0"}
# Of each hundred rows, one is negative and one is null.
ROWS = "SELECT i, CASE i % 100 WHEN 0 THEN -1 WHEN 1 THEN NULL ELSE 1 END FROM generate_series(1, 4000) i"
PARTITIONED = f"""
CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (1000);
CREATE TABLE turned (n int, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION turned FOR VALUES FROM (1000) TO (1200);
CREATE TABLE rest PARTITION OF parts DEFAULT;
INSERT INTO parts {ROWS};
"""
INHERITED = f"""
CREATE TABLE t (id int, n int NOT NULL); CREATE TABLE heir (more int) INHERITS (t);
ALTER TABLE heir ALTER n DROP NOT NULL; INSERT INTO heir {ROWS}
"""


def validate(database, contract, engine=None, **options):
    table = Table("t", conn_id=database.conn_id, contract=contract, **options)
    return run_checks(DatatypeValidation(table, allow_empty=True), engine=engine)


def after_opening(monkeypatch, disturb):
    describe = OpenedSql._describe
    monkeypatch.setattr(OpenedSql, "_describe", lambda *given: (describe(*given), disturb()))


@ENGINES
@pytest.mark.parametrize(
    "setup",
    [
        f"{PARTITIONED} ALTER TABLE parts RENAME TO t",
        f"{PARTITIONED} CREATE VIEW t AS SELECT * FROM parts",
        f"{PARTITIONED} CREATE MATERIALIZED VIEW t AS SELECT * FROM parts",
        INHERITED,
    ],
    ids=["partitioned", "view", "materialized", "inherited"],
)
def test_every_row_of_a_postgres_relation_is_read(postgres, monkeypatch, setup, engine):
    monkeypatch.setattr("airflow_provider_drift.sources.sql.postgres_rows._PAGES", 4)
    postgres.execute(setup)
    report = validate(postgres, COUNTS, engine)
    assert found(report) == [("invalid_value", "n", 40), ("null_value", "n", 40)]
    assert report.coverage[0]["rows"] == 4000


@ENGINES
@pytest.mark.parametrize("granted", ["SELECT", "SELECT (id, n)"])
def test_row_security_is_obeyed_and_told(postgres, monkeypatch, granted, engine):
    monkeypatch.setattr("airflow_provider_drift.sources.sql.postgres_rows._PAGES", 4)
    role = postgres.conn_id
    postgres.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, n int, secret text); INSERT INTO t {ROWS}",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY half ON t USING (id <= 2000)",
        f"CREATE ROLE {role} LOGIN PASSWORD 'reader'; GRANT {granted} ON t TO {role}",
    )
    monkeypatch.setenv(
        f"AIRFLOW_CONN_{role.upper()}", postgres.connection_json(login=role, password="reader")
    )
    report = validate(postgres, COUNTS, engine, where="id > 1000")
    assert found(report) == [("invalid_value", "n", 10), ("null_value", "n", 10)]
    assert "Row-level security" in " ".join(report.coverage[0]["notes"])


@ENGINES
def test_rows_that_change_while_the_gate_runs_are_judged_as_they_were(database, monkeypatch, engine):
    journal = ["PRAGMA journal_mode = WAL"] * (database.kind == "sqlite")
    database.execute(*journal, "CREATE TABLE t (n integer)", "INSERT INTO t VALUES (-1)")
    after_opening(monkeypatch, lambda: database.execute("UPDATE t SET n = 1", "INSERT INTO t VALUES (NULL)"))
    assert found(validate(database, COUNTS, engine)) == [("invalid_value", "n", 1)]


@ENGINES
def test_a_mariadb_table_that_is_reloaded_meanwhile_is_an_outage(mariadb, monkeypatch, engine):
    mariadb.execute("CREATE TABLE t (n integer)", "INSERT INTO t VALUES (1)")
    after_opening(monkeypatch, lambda: mariadb.execute("TRUNCATE t", "INSERT INTO t VALUES (-1)"))
    assert only(validate(mariadb, COUNTS, engine)).kind == "connection"


def test_the_settings_of_a_mariadb_server_change_no_verdict(mariadb, monkeypatch):
    mariadb.execute("CREATE TABLE t (s text)", "INSERT INTO t VALUES ('a b'), ('ab'), ('ab')")
    settings = {"wait_timeout": 1, "idle_transaction_timeout": 1, "default_regex_flags": "'EXTENDED'"}
    mariadb.execute(*(f"SET GLOBAL {name} = {value}" for name, value in settings.items()))
    after_opening(monkeypatch, lambda: time.sleep(1.3))
    try:
        assert found(validate(mariadb, {"s": "text pattern '^a b$'"})) == [("invalid_value", "s", 2)]
    finally:
        mariadb.execute(*(f"SET GLOBAL {name} = DEFAULT" for name in settings))


@ENGINES
@pytest.mark.parametrize(
    ("declared", "values"),
    [
        (r"enum('it''s', 'int(3)', 'a\\n', 'a\nb', 'x zerofill')", "(1), (2), (3), (4), (5)"),
        ("point", "(POINT(1, 2))"),
    ],
)
def test_a_mariadb_column_fits_its_own_type(mariadb, declared, values, engine):
    mariadb.execute(f"CREATE TABLE t (x {declared})", f"INSERT INTO t VALUES {values}")
    table = Table("t", conn_id=mariadb.conn_id, contract=Table("t", conn_id=mariadb.conn_id))
    query = Query("SELECT x FROM t", conn_id=mariadb.conn_id)
    checks = [SchemaDrift(table), DatatypeValidation(table), ReferentialIntegrity(query, table, on="x")]
    assert found(run_checks(checks, engine=engine)) == []


@ENGINES
@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_sqlite_counts_characters_past_a_nul(sqlite, encoding, engine):
    rows = "('a' || CHAR(0) || 'bc'), ('\u00e4' || CHAR(0) || '\U0001f600')"
    sqlite.execute(
        f"PRAGMA encoding = '{encoding}'", "CREATE TABLE t (s text)", f"INSERT INTO t VALUES {rows}"
    )
    assert found(validate(sqlite, {"s": "varchar(3)"}, engine)) == [("invalid_value", "s", 1)]


@ENGINES
@pytest.mark.parametrize("declared", ["varchar(3)", "text unique", "int"])
def test_sqlite_text_that_is_not_unicode_is_named(sqlite, declared, engine):
    sqlite.execute("CREATE TABLE t (s text)", "INSERT INTO t VALUES ('1'), (CAST(x'61ff' AS TEXT))")
    issue = only(validate(sqlite, {"s": declared}, engine))
    assert (issue.kind, "the column 's' has text that is not UTF-8" in issue.message) == ("unreadable", True)


def test_a_hook_without_a_sqlalchemy_dialect_still_gives_rows(sqlite, monkeypatch):
    def refuse(*_):
        raise NotImplementedError

    monkeypatch.setattr("airflow_provider_drift.sources.sql.session._DRIVERS", {})
    monkeypatch.setattr(SqliteHook, "get_sqlalchemy_engine", refuse)
    sqlite.execute("CREATE TABLE t (n integer)", "INSERT INTO t VALUES (1), (-1)")
    assert found(validate(sqlite, COUNTS)) == [("invalid_value", "n", 1)]


def test_the_login_to_mariadb_has_a_time_limit_and_a_query_has_none(mariadb, monkeypatch):
    monkeypatch.setattr("airflow_provider_drift.connections.databases.CONNECT_SECONDS", 0.5)
    mariadb.execute("CREATE VIEW t AS SELECT SLEEP(0.7) AS n")
    assert found(validate(mariadb, COUNTS, "embedded")) == []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        connection = mariadb.connection_json(port=silent.getsockname()[1])
        monkeypatch.setenv(f"AIRFLOW_CONN_{mariadb.conn_id.upper()}", connection)
        assert only(validate(mariadb, COUNTS)).kind == "connection"


def test_a_cancelled_gate_leaves_a_mariadb_that_takes_no_more_connections(mariadb, monkeypatch):
    cancel, stream = threading.Event(), MySql.stream

    def refuse():
        raise pymysql.OperationalError(1040, "Too many connections")

    def stream_and_cancel(driver, *statement):
        driver._connect = refuse
        threading.Timer(0.2, cancel.set).start()
        return stream(driver, *statement)

    monkeypatch.setattr(MySql, "stream", stream_and_cancel)
    query = Query("SELECT SLEEP(20) AS n", conn_id=mariadb.conn_id, contract=COUNTS)
    before = set(threading.enumerate())
    with pytest.raises(CancelledError):
        run_checks(DatatypeValidation(query), engine="embedded", cancel=cancel)
    for thread in set(threading.enumerate()) - before:
        thread.join(2)
        assert not thread.is_alive()


@pytest.mark.parametrize("change", ["TRUNCATE t", "DROP TABLE t; CREATE TABLE t (n int)"])
@pytest.mark.parametrize("moment", [(Postgres, "connect"), (OpenedSql, "_describe")])
@pytest.mark.parametrize("declared", [partial(Table, "t"), partial(Query, "SELECT n FROM t")])
def test_a_postgres_table_that_is_reloaded_meanwhile_is_no_pass(
    postgres, monkeypatch, declared, moment, change
):
    postgres.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (-1)")
    step = getattr(*moment)

    def step_and_reload(*given):
        step(*given)
        with suppress(OperationalError):
            postgres.execute("SET lock_timeout = 50", f"{change}; INSERT INTO t VALUES (-1)")

    monkeypatch.setattr(*moment, step_and_reload)
    source = declared(conn_id=postgres.conn_id, contract=COUNTS)
    assert run_checks(DatatypeValidation(source, allow_empty=True)).blocked


@ENGINES
def test_an_index_that_is_made_meanwhile_is_no_alarm(postgres, monkeypatch, engine):
    postgres.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (-1)")
    connect = Postgres.connect
    monkeypatch.setattr(
        Postgres, "connect", lambda own: (connect(own), postgres.execute("CREATE INDEX ON t (n)"))
    )
    assert found(validate(postgres, COUNTS, engine)) == [("invalid_value", "n", 1)]
