import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.airflow import running_airflow
from tests.support.services import free_port


def xcom_in_files(folder):
    return {
        "AIRFLOW__CORE__XCOM_BACKEND": "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend",
        "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH": folder.as_uri(),
        "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_THRESHOLD": "0",
    }


def celery_with_redis(home, cleanup):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    redis = cleanup.enter_context(subprocess.Popen(command, cwd=home, stdout=subprocess.DEVNULL))
    cleanup.callback(redis.kill)
    return {
        "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
        "AIRFLOW__CELERY__BROKER_URL": f"redis://127.0.0.1:{port}/0",
        "AIRFLOW__CELERY__RESULT_BACKEND": f"redis://127.0.0.1:{port}/1",
        "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
        # The tests read the tasks' logs.
        "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(home / "logs"),
        "AIRFLOW_CONN_DRIFT_DEFAULT": json.dumps({"conn_type": "sqlite", "host": str(home / "drift.db")}),
    }


@pytest.fixture(scope="package")
def airflow(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    down = {"conn_type": "postgres", "host": "127.0.0.1", "port": free_port(), "login": "drift"}
    variables = {
        "AIRFLOW_CONN_STORE": json.dumps({"conn_type": "sqlite", "host": str(home / "store.db")}),
        "AIRFLOW_CONN_DOWN": json.dumps(down),
        "AIRFLOW_CONN_VENDOR": json.dumps({"conn_type": "http", "password": "it's a\\hunter2"}),
        "AIRFLOW_VAR_API_SECRET": "Key_Hunter2",
    }
    with ExitStack() as cleanup:
        if request.config.option.xcom_in_files:
            variables |= xcom_in_files(home / "xcom")
        if request.config.option.celery:
            variables |= celery_with_redis(home, cleanup)
        running = cleanup.enter_context(running_airflow(home, Path(__file__).parent / "dags", **variables))
        if request.config.option.celery:
            worker = ["celery", "worker", "--skip-serve-logs", "--concurrency", "3", "--without-mingle"]
            running.start(*worker, AIRFLOW_HOME=str(tmp_path_factory.mktemp("worker")))
        yield running
