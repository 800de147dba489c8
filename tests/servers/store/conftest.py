from datetime import UTC, datetime, timedelta

import pytest

from airflow_provider_drift import store
from airflow_provider_drift.store import clock, tables

START = datetime(2030, 1, 7, 9, tzinfo=UTC)


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """Databases by kind. Emptying one for the next test is much faster than migrating a new one."""
    return {}


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def default_store(request, migrated, monkeypatch):
    """An empty store behind ``drift_default``, on each database in turn."""
    if request.param not in migrated:
        migrated[request.param] = request.getfixturevalue(request.param)
    database = migrated[request.param]
    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", database.connection_json())
    store.upgrade()
    database.execute(*(f"DELETE FROM {table.name}" for table in reversed(tables.metadata.sorted_tables)))
    return database


class Calendar:
    def __init__(self):
        self.now = START

    def wait(self, **duration):
        self.now += timedelta(**duration)


@pytest.fixture
def calendar(monkeypatch):
    calendar = Calendar()
    monkeypatch.setattr(clock, "now", lambda: calendar.now)
    return calendar
