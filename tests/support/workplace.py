"""A working directory with an empty SQLite store behind ``drift_default``."""

import json
import shutil

import pytest

from airflow_provider_drift import store


def _use(path, patch):
    patch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", json.dumps({"conn_type": "sqlite", "host": str(path)}))


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "empty.db"
    with pytest.MonkeyPatch.context() as patch:
        _use(path, patch)
        store.upgrade()
    return path


@pytest.fixture
def workplace(empty_store, tmp_path, monkeypatch):
    _use(shutil.copy(empty_store, tmp_path / "store.db"), monkeypatch)
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    return folder
