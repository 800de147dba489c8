import json
from pathlib import Path

import pytest

from tests.support.airflow import running_airflow
from tests.support.services import free_port


@pytest.fixture(scope="package")
def airflow(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    down = {"conn_type": "postgres", "host": "127.0.0.1", "port": free_port(), "login": "drift"}
    with running_airflow(
        home,
        Path(__file__).parent / "dags",
        AIRFLOW_CONN_STORE=json.dumps({"conn_type": "sqlite", "host": str(home / "store.db")}),
        AIRFLOW_CONN_DOWN=json.dumps(down),
        AIRFLOW_CONN_VENDOR=json.dumps({"conn_type": "http", "password": "it's a\\hunter2"}),
        AIRFLOW_VAR_API_SECRET="Key_Hunter2",
    ) as running:
        yield running
