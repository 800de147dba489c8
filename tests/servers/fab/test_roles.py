"""The pages under the FAB auth manager, for an admin, a viewer and a user who has one DAG."""

import json
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from tests.support.airflow import airflow_command, airflow_env, running_airflow

PASSWORD = "not-a-secret"
FAB = "airflow.providers.fab.auth_manager"
OWN_DAG = [("can_read", "DAG:mine"), ("can_edit", "DAG:mine")]
OWN_DAG += [("can_read", name) for name in ("Website", "DAG Runs", "Task Instances", "XComs")]
OWN_DAG += [("can_edit", name) for name in ("DAG Runs", "Task Instances")]
DAGS = """
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_provider_drift import Files, SchemaDriftOperator

for name in ("mine", "theirs"):
    with DAG(name):
        source = Files(Path(__file__).with_name("batch.csv"), name=name, contract={"id": "int not null"})
        SchemaDriftOperator(task_id="gate", source=source) >> EmptyOperator(task_id="load")
"""
USERS = """
import json, sys

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

with get_application_builder() as builder:
    manager = builder.sm
    manager.sync_roles()
    role = manager.add_role("Mine")
    for action, resource in json.loads(sys.argv[1]):
        manager.add_permission_to_role(role, manager.create_permission(action, resource))
    for name in ("Admin", "Viewer", "Mine"):
        role = manager.find_role(name)
        manager.add_user(name.lower(), name, "User", f"{name}@example.org", role, sys.argv[2])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = tmp_path_factory.mktemp("fab")
    (dags := home / "dags").mkdir()
    (dags / "gates.py").write_text(DAGS)
    (dags / "batch.csv").write_text("code\nA\n")
    settings = {
        "AIRFLOW__CORE__AUTH_MANAGER": f"{FAB}.fab_auth_manager.FabAuthManager",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
        "AIRFLOW__FAB__AUTH_RATE_LIMITED": "False",
    }
    env = airflow_env(home, dags) | settings
    airflow_command(env, "db", "migrate")
    subprocess.run([sys.executable, "-c", USERS, json.dumps(OWN_DAG), PASSWORD], env=env, check=True)
    with ExitStack() as stack:
        login = {"username": "admin", "password": PASSWORD}
        airflow = stack.enter_context(running_airflow(home, dags, login=login, **settings))
        runs = [airflow.trigger(dag_id) for dag_id in ("mine", "theirs")]
        url, users = airflow.env["AIRFLOW__API__BASE_URL"], {}
        for name in ("admin", "viewer", "mine"):
            client = stack.enter_context(httpx.Client(base_url=f"{url}/drift", timeout=60, trust_env=False))
            granted = client.post(f"{url}/auth/token", json=login | {"username": name})
            client.headers["Authorization"] = f"Bearer {granted.json()['access_token']}"
            users[name] = client
        assert [run.wait() for run in runs] == ["failed"] * 2
        issues = users["admin"].get("/api/issues?severity=critical").json()["issues"]
        yield SimpleNamespace(
            **users,
            scopes={run.dag_id: {"dag_id": run.dag_id, "run_id": run.run_id} for run in runs},
            issues={issue["source"]: f"/issues/{issue['id']}" for issue in issues},
        )


def test_a_login_is_needed(site):
    assert httpx.get(site.admin.base_url, trust_env=False).status_code == 401


def test_a_viewer_reads_everything_and_changes_nothing(site):
    for path in ("/", "/issues", "/contracts", *site.issues.values()):
        assert site.viewer.get(path).status_code == 200
    shown = site.viewer.get("/run", params=site.scopes["theirs"]).text
    assert ("Loads held" in shown, "Rerun from the gate" in shown) == (True, False)
    assert site.viewer.post(f"/api{site.issues['theirs']}/acknowledge").status_code == 403
    assert site.viewer.post("/api/run/rerun", json=site.scopes["theirs"]).status_code == 403


def test_a_user_with_one_dag_reaches_no_other(site):
    assert {issue["source"] for issue in site.mine.get("/api/issues").json()["issues"]} == {"mine"}
    answers = [
        site.mine.get(site.issues["theirs"]),
        site.mine.post(f"/api{site.issues['theirs']}/acknowledge"),
        site.mine.get("/run", params=site.scopes["theirs"]),
        site.mine.post("/api/run/rerun", json=site.scopes["theirs"]),
    ]
    assert [answer.status_code for answer in answers] == [404] * 4


@pytest.mark.parametrize(("user", "dag_id"), [("mine", "mine"), ("admin", "theirs")])
def test_an_editor_acts_under_their_own_name(site, user, dag_id):
    client, issue = getattr(site, user), f"/api{site.issues[dag_id]}"
    client.post(f"{issue}/acknowledge").raise_for_status()
    assert client.get(issue).json()["events"][-1]["by"] == user
    assert "load" in client.post("/api/run/rerun", json=site.scopes[dag_id]).json()["cleared"]
