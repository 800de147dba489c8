import csv
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.airflow import airflow_command, airflow_env

EXAMPLES = Path(__file__).parents[2] / "dags_examples"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The Airflow home that the demo leaves, and what it printed."""
    home = tmp_path_factory.mktemp("demo") / "home"
    done = subprocess.run([sys.executable, EXAMPLES / "demo.py", home], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return home, done.stdout


def test_only_the_clean_batch_reaches_the_warehouse(demo):
    home, _ = demo
    with closing(sqlite3.connect(home / "warehouse.db")) as warehouse:
        assert [row[0] for row in warehouse.execute("SELECT order_id FROM orders")] == list(range(1001, 1006))


def test_every_fault_of_the_bad_batch_is_printed(demo):
    blocked = demo[1].split("\n== ")[2]
    assert "BLOCKED: 5 issues" in blocked
    assert "load: upstream_failed" in blocked
    for evidence in ("coupon", "n/a", "2026-02-30", "orphan", "KR"):
        assert evidence in blocked


def test_the_reject_flow_loads_the_good_rows_and_keeps_the_others(demo):
    home, printed = demo
    assert "3 orders loaded" in printed
    (rejected,) = home.glob("orders/*/rejected.csv")
    assert [row["order_id"] for row in csv.DictReader(rejected.read_text().splitlines())] == ["1009", "1010"]


def test_the_first_gate_is_ten_lines_and_loads(demo):
    assert len((EXAMPLES / "first_gate.py").read_text().splitlines()) == 10
    assert "loading" in airflow_command(airflow_env(demo[0], EXAMPLES), "dags", "test", "first_gate")


def test_airflow_lists_the_provider(demo):
    listed = airflow_command(airflow_env(demo[0], EXAMPLES), "providers", "list", "--output", "plain")
    assert "airflow-provider-drift" in listed
