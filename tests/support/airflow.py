"""A real Airflow on loopback: API server, scheduler and local executor, driven through the REST API."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx

from tests.support.services import free_port

PATIENCE_SECONDS = 400


def airflow_env(home, dags_folder):
    """An environment in which no setting or connection of the caller's own Airflow shows."""
    settings = {
        "CORE__DAGS_FOLDER": dags_folder,
        "CORE__LOAD_EXAMPLES": False,
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": True,
        "CORE__PARALLELISM": 3,
        "CORE__MAX_ACTIVE_RUNS_PER_DAG": 64,
        # On a busy machine, the scheduler holds SQLite's lock for longer than the default wait.
        "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{Path(home).absolute()}/airflow.db?timeout=120",
        "API__HOST": "127.0.0.1",
        "API_AUTH__JWT_SECRET": uuid.uuid4().hex * 2,
        "SCHEDULER__MAX_DAGRUNS_PER_LOOP_TO_SCHEDULE": 100,
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    return (
        inherited
        | {"AIRFLOW_HOME": str(home), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", "DO_NOT_TRACK": "1"}
        | {f"AIRFLOW__{name}": str(value) for name, value in settings.items()}
    )


def airflow_command(env, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "airflow", *arguments], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@dataclass
class Airflow:
    home: Path
    env: dict
    client: httpx.Client
    processes: list

    def start(self, *arguments, **variables):
        """Run one more of Airflow's services, which ends with the others."""
        with open(self.home / f"{arguments[0]}.log", "wb") as log:
            command = [sys.executable, "-m", "airflow", *arguments]
            options = {"stdout": log, "stderr": log, "stdin": subprocess.DEVNULL}
            env = self.env | variables
            self.processes.append(subprocess.Popen(command, env=env, process_group=0, **options))

    def call(self, method, path, **options):
        response = self.client.request(method, path, **options)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json()

    def trigger(self, dag_id, **conf):
        """Start a run, and return at once so that others can run beside it."""
        run_id = f"run_{uuid.uuid4().hex[:8]}"
        body = {"dag_run_id": run_id, "logical_date": None, "conf": conf}
        self.call("POST", f"/dags/{dag_id}/dagRuns", json=body)
        return Run(self, dag_id, run_id)

    def wait(self, what, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert all(process.poll() is None for process in self.processes), f"See {self.home}/*.log"
            assert time.monotonic() < deadline, f"Gave up waiting for {what}. See {self.home}/*.log"
            time.sleep(1)
        return result


@dataclass
class Run:
    """A DAG run. Whatever is asked of it waits for its end."""

    airflow: Airflow
    dag_id: str
    run_id: str

    @property
    def _path(self):
        return f"/dags/{self.dag_id}/dagRuns/{self.run_id}"

    def wait(self):
        def ended():
            state = self.airflow.call("GET", self._path)["state"]
            return state if state in ("success", "failed") else None

        return self.airflow.wait(self._path, ended)

    @property
    def state(self):
        return self.wait()

    @cached_property
    def _instances(self):
        self.wait()
        found = self.airflow.call("GET", f"{self._path}/taskInstances", params={"limit": 100})
        assert found["total_entries"] == len(found["task_instances"])
        return {
            ti["task_id"] + (f"[{ti['map_index']}]" if ti["map_index"] >= 0 else ""): ti
            for ti in found["task_instances"]
        }

    @property
    def states(self):
        """By task id, or by ``id[index]`` for a mapped task."""
        return {name: ti["state"] for name, ti in self._instances.items()}

    def tries(self, task_id):
        return self._instances[task_id]["try_number"]

    def xcom(self, task_id, key="report", map_index=-1):
        self.wait()
        path = f"{self._path}/taskInstances/{task_id}/xcomEntries/{key}"
        value = self.airflow.call("GET", path, params={"map_index": map_index})["value"]
        is_in_file = isinstance(value, str) and value.startswith("file://")
        return json.loads(Path(value.removeprefix("file://")).read_text()) if is_in_file else value

    def log(self, task_id):
        """The messages of every try, with those of the exceptions."""
        self.wait()
        folder = self.airflow.home / "logs" / f"dag_id={self.dag_id}" / f"run_id={self.run_id}"
        files = sorted((folder / f"task_id={task_id}").rglob("*.log"))
        records = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        errors = [error["exc_value"] for record in records for error in record.get("error_detail") or []]
        return "\n".join([*(record["event"] for record in records), *errors])

    @property
    def asset_events(self):
        self.wait()
        wanted = {"source_dag_id": self.dag_id, "source_run_id": self.run_id}
        return self.airflow.call("GET", "/assets/events", params=wanted)["asset_events"]

    def mark(self, task_id, state):
        self.wait()
        self.airflow.call("PATCH", f"{self._path}/taskInstances/{task_id}", json={"new_state": state})
        vars(self).pop("_instances", None)

    def clear(self, *task_ids, downstream=False):
        self.wait()
        body = {
            "dag_run_id": self.run_id,
            "task_ids": list(task_ids),
            "include_downstream": downstream,
            "only_failed": False,
            "dry_run": False,
        }
        self.airflow.call("POST", f"/dags/{self.dag_id}/clearTaskInstances", json=body)
        vars(self).pop("_instances", None)


@contextmanager
def running_airflow(home, dags_folder, *, prefix="", login=None, **variables):
    """Parse the DAGs once, then serve them. ``variables`` join the environment of the tasks.

    ``prefix`` is the path of the base URL, and ``login`` the client's username and password, if it needs any.
    """
    port = free_port()
    url = f"http://127.0.0.1:{port}{prefix}"
    env = airflow_env(home, dags_folder) | variables
    env |= {
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
    }
    airflow_command(env, "db", "migrate")
    with httpx.Client(base_url=f"{url}/api/v2", timeout=180, trust_env=False) as client:
        airflow = Airflow(Path(home), env, client, [])

        def answers():
            with suppress(httpx.TransportError):
                return client.get("/version").is_success

        try:
            airflow.start("api-server")
            airflow_command(env, "dags", "reserialize")
            # The log server would listen on every interface.
            airflow.start("scheduler", "--skip-serve-logs")
            airflow.wait("the API server", answers)
            granted = client.request("POST" if login else "GET", f"{url}/auth/token", json=login)
            client.headers["Authorization"] = f"Bearer {granted.json()['access_token']}"
            assert airflow.call("GET", "/importErrors")["import_errors"] == []
            yield airflow
        finally:
            for process in airflow.processes:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
