"""Kills, lost connections and loads at the same time."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from airflow_provider_drift import Files, Table, run_load
from airflow_provider_drift.targets.base import Target
from tests.support.gates import only, source, write

ROWS = 3000


@pytest.fixture
def load(database, tmp_path):
    database.execute("CREATE TABLE t (id int)", "INSERT INTO t VALUES (-1)")
    path = write(tmp_path / "a.csv", "id\n" + "".join(f"{n}\n" for n in range(ROWS)))
    return Files(path), Table("t", conn_id=database.conn_id)


def rows(database):
    return database.execute("SELECT COUNT(*) FROM t")[0][0]


KILLED = """
import os, sys
from airflow_provider_drift import Files, Table, run_load
from airflow_provider_drift.targets.base import Target

path, conn_id, mode, when = sys.argv[1:]
commit = Target.commit

def die(target):
    if when == "after":
        commit(target)
    os.kill(os.getpid(), 9)

Target.commit = die
run_load(Files(path), Table("t", conn_id=conn_id), mode=mode, logical_date="2026-01-01")
"""


def test_a_kill_on_either_side_of_the_commit_loads_the_batch_once(database, load):
    def killed(mode, when):
        command = [sys.executable, "-c", KILLED, load[0].path[0], database.conn_id, mode, when]
        assert subprocess.run(command).returncode == -signal.SIGKILL
        return rows(database)

    assert killed("replace", "before") == 1
    assert killed("append", "after") == 1 + ROWS
    retry = run_load(*load, logical_date="2026-01-01")
    assert (retry.blocked, retry.loaded, retry.issues, rows(database)) == (False, 0, [], 1 + ROWS)


@pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)
def test_a_lost_connection_is_an_outage_and_changes_nothing(database, load, monkeypatch):
    commit, is_postgres = Target.commit, database.kind == "postgres"

    def cut(target):
        ((own,),) = target.fetch("SELECT pg_backend_pid()" if is_postgres else "SELECT CONNECTION_ID()")
        database.execute(f"SELECT pg_terminate_backend({own}, 5000)" if is_postgres else f"KILL {own}")
        commit(target)

    monkeypatch.setattr(Target, "commit", cut)
    report = run_load(*load, mode="replace")
    assert (only(report).kind, report.loaded, rows(database)) == ("connection", 0, 1)


def test_two_tries_at_once_load_the_batch_once(database, load):
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda _: run_load(*load), range(2)))
    assert sorted(report.loaded for report in reports) == [0, ROWS]
    assert (any(report.blocked for report in reports), rows(database)) == (False, 1 + ROWS)


def test_an_outage_while_the_table_is_fitted_is_retried(sqlite, tmp_path, monkeypatch):
    sqlite.execute("CREATE TABLE t (id int)")
    batch = source(tmp_path / "a.csv", "id,share\n1,0.1\n", {"id": "int", "share": "float"})
    target = Table("t", conn_id=sqlite.conn_id)
    with closing(sqlite3.connect(sqlite.url.database)) as writer, monkeypatch.context() as patch:
        patch.setattr("airflow_provider_drift.load.evolve._LOCK_SECONDS", 0)
        writer.execute("BEGIN IMMEDIATE")
        assert run_load(batch, target, evolve=True).unreachable
    assert run_load(batch, target, evolve=True).loaded == 1
    assert sqlite.execute("SELECT * FROM t") == [(1, 0.1)]
