"""A private Spark Connect server on loopback. Its executors run this environment's Python.

The full pyspark would overwrite the client that Airflow's provider installs, so `make spark` puts it in a
folder of its own, from which only the server's jars and scripts are used.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.services import NotInstalledError, _session_server, free_port

SPARK_HOME = Path(sys.prefix, "spark", "pyspark")
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.log.level": "WARN",
    "spark.driver.memory": "768m",
    "spark.sql.shuffle.partitions": "2",
    # On a few rows, compiling costs more than it saves.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.adaptive.enabled": "false",
    # A zone with summer time and an odd offset, so that whatever depends on it shows.
    "spark.sql.session.timeZone": "America/St_Johns",
}


@dataclass(frozen=True)
class SparkServer:
    port: int
    process: subprocess.Popen

    def connection_json(self, **changes):
        return json.dumps({"conn_type": "spark_connect", "host": "127.0.0.1", "port": self.port} | changes)

    def new_session(self):
        # Imported directly in a worker of xdist, pyspark would take itself for a doctest and exit.
        from airflow_provider_drift.engines.spark.session import SparkSession

        return SparkSession(f"sc://127.0.0.1:{self.port}")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running_spark():
    if not shutil.which("java"):
        raise NotInstalledError("Java is not installed")
    if not find_spec("pyspark") or not SPARK_HOME.is_dir():
        raise NotInstalledError("the Spark server is not installed: run `make spark`")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="drift-spark-") as home:
        settings = SETTINGS | {"spark.connect.grpc.binding.port": port, "spark.local.dir": home}
        command = [
            SPARK_HOME / "bin" / "spark-submit",
            "--master=local[2]",
            "--class=org.apache.spark.sql.connect.service.SparkConnectServer",
            *(f"--conf={name}={value}" for name, value in settings.items()),
        ]
        # Executors must get their connections from the gate.
        env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
            "AIRFLOW_HOME": home,
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": sys.executable,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        log = Path(home, "server.log")
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(command, cwd=home, env=env, process_group=0, **streams)
        try:
            deadline = time.monotonic() + 180
            while not _listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Spark did not start:\n{log.read_text()}")
                time.sleep(0.2)
            yield SparkServer(port, process)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture(scope="session")
def spark_server():
    yield from _session_server(running_spark)


@pytest.fixture(scope="session")
def spark_session(spark_server):
    """Shared, because each new session starts Python workers of its own."""
    session = spark_server.new_session()
    yield session
    session.stop()
