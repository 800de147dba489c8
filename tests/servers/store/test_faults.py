"""A write that the store cannot finish is an error, and costs nothing that was stored before."""

import pytest
import sqlalchemy as sa

from airflow_provider_drift import store
from airflow_provider_drift.model.errors import StoreError
from airflow_provider_drift.store import database, recording
from tests.servers.store.reports import drift, orphans, report, run

MONDAY = report(drift())
TUESDAY = report(orphans(*map(str, range(2000))))


def assert_tuesday_fails_and_can_be_repeated(conn_id, cause, monkeypatch):
    with pytest.raises(StoreError, match=cause):
        store.record_report(TUESDAY, run=run("tuesday"), conn_id=conn_id)
    monkeypatch.undo()
    assert [stored.report for stored in store.run_reports("orders", "monday", conn_id=conn_id)] == [MONDAY]
    assert store.run_reports("orders", "tuesday", conn_id=conn_id) == []
    assert [issue.kind for issue in store.fetch_issues(conn_id=conn_id)] == ["type_changed"]
    recorded = store.record_report(TUESDAY, run=run("tuesday"), conn_id=conn_id)
    assert (len(recorded.opened), len(recorded.resolved)) == (1, 1)


@pytest.fixture
def mishap():
    """Apart from ``monkeypatch``, which holds the connections."""
    with pytest.MonkeyPatch.context() as patch:
        yield patch


@pytest.mark.parametrize(
    ("server", "who", "kill"),
    [
        ("postgres", sa.func.pg_backend_pid(), "SELECT pg_terminate_backend({}, 5000)"),
        ("mariadb", sa.func.connection_id(), "KILL {}"),
    ],
    ids=["postgres", "mariadb"],
)
def test_the_server_is_lost_just_before_the_commit(request, mishap, server, who, kill):
    server = request.getfixturevalue(server)
    store.record_report(MONDAY, run=run(), conn_id=server.conn_id)

    def lose(connection, *_):
        server.execute(kill.format(connection.scalar(sa.select(who))))

    mishap.setattr(recording, "withdraw_mended", lose)
    assert_tuesday_fails_and_can_be_repeated(server.conn_id, "The store at the connection", mishap)


def test_the_disk_is_full(sqlite, mishap):
    store.record_report(MONDAY, run=run(), conn_id=sqlite.conn_id)
    connect = database._connect_sqlite

    def without_room(path):
        # The file may not grow, for which SQLite gives the error of a full disk.
        (opened := connect(path)).execute("PRAGMA max_page_count = 1")
        return opened

    mishap.setattr(database, "_connect_sqlite", without_room)
    assert_tuesday_fails_and_can_be_repeated(sqlite.conn_id, "disk is full", mishap)
