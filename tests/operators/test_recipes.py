"""The DAGs of docs/recipes.md, on their good and their bad sample."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path

import pytest

from tests.support.airflow import airflow_command, airflow_env

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "dags_examples"
# By DAG: the conf of the bad run, and what the load prints in the good one.
RECIPES = {
    "vendor_file": ({"day": "2026-03-03"}, "501,1,2026-03-02,12.50"),
    "api_payload": ({"sample": "bad"}, "loading 2 invoices"),
    "check_replica": ({"day": "2026-03-03"}, "publishing"),
    "schema_change": ({"day": "friday"}, "Loaded 3 of 3 checked rows"),
}


def drift(env, *arguments):
    subprocess.run([sys.executable, "-m", "airflow_provider_drift.cli", *arguments], env=env, check=True)


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    home = tmp_path_factory.mktemp("recipes")
    shutil.copytree(EXAMPLES / "data", home / "dags" / "data")
    shutil.copytree(EXAMPLES / "inbox", home / "dags" / "inbox")
    for name in (*RECIPES, "watch_feed"):
        shutil.copy(EXAMPLES / f"{name}.py", home / "dags")
    with chdir(home), closing(sqlite3.connect(":memory:")) as database:
        database.executescript((EXAMPLES / "data" / "replica.sql").read_text())
    env = airflow_env(home, home / "dags")
    for name in ("primary", "replica"):
        env[f"AIRFLOW_CONN_{name.upper()}"] = json.dumps({"conn_type": "sqlite", "host": f"{home}/{name}.db"})
    env["AIRFLOW_CONN_SHOP"] = json.dumps({"conn_type": "sqlite", "host": f"{home}/shop.db"})
    airflow_command(env, "db", "migrate")
    drift(env, "contracts", "register", EXAMPLES / "contracts" / "orders.odcs.yaml")
    return env


def findings_shown(name):
    """The lines of the first log excerpt below the recipe's code."""
    below = (ROOT / "docs" / "recipes.md").read_text().partition(f'with DAG("{name}"')[2]
    return re.findall(r"```text\n(.*?)```", below, re.DOTALL)[0].splitlines()


@pytest.mark.parametrize("name", RECIPES)
def test_the_good_sample_loads(env, name):
    assert RECIPES[name][1] in airflow_command(env, "dags", "test", name)


@pytest.mark.parametrize("name", RECIPES)
def test_the_bad_sample_is_blocked_as_the_manual_shows(env, name):
    command = [sys.executable, "-m", "airflow", "dags", "test", name, "--conf", json.dumps(RECIPES[name][0])]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode != 0
    assert "BLOCKED" in done.stdout
    for line in findings_shown(name):
        assert line.removesuffix(" ...") in done.stdout
    if name == "schema_change":
        drift(env, "contracts", "accept", "1", "--base-version", "1")
        assert subprocess.run(command, env=env, capture_output=True).returncode == 0
        with closing(sqlite3.connect(f"{env['AIRFLOW_HOME']}/shop.db")) as shop:
            assert shop.execute("SELECT COUNT(*), COUNT(coupon) > 0 FROM orders").fetchall() == [(5, 1)]


def test_a_feed_loads_once(env):
    assert "loading" in airflow_command(env, "dags", "test", "watch_feed", "2026-03-02")
    command = [sys.executable, "-m", "airflow", "dags", "test", "watch_feed", "2026-03-03"]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode != 0
    assert findings_shown("watch_feed")[0].removesuffix(" ...") in done.stdout
