"""docs/quickstart.md, step by step, with a real scheduler, PostgreSQL and Chromium."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from airflow_provider_drift import store
from airflow_provider_drift.cli.main import main
from tests.servers.ui.conftest import PATIENCE_MILLISECONDS, store_connection
from tests.support.airflow import running_airflow

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "dags_examples"
GUIDE = (ROOT / "docs" / "quickstart.md").read_text()


@pytest.fixture
def airflow(postgres, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES / "inbox", tmp_path / "dags" / "inbox")
    for name in ("quickstart.py", "drift_recheck.py"):
        shutil.copy(EXAMPLES / name, tmp_path / "dags")
    # The file that Airflow uses when it has no such connection.
    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", store_connection(tmp_path / "drift.db"))
    assert main(["contracts", "register", str(EXAMPLES / "contracts" / "orders.odcs.yaml")]) == 0
    postgres.execute(re.search(r"```sql\n(.*?)```", GUIDE, re.DOTALL)[1])
    warehouse = {"AIRFLOW_CONN_WAREHOUSE": postgres.connection_json()}
    with running_airflow(tmp_path, tmp_path / "dags", **warehouse) as airflow:
        yield airflow


def test_three_bad_days_are_blocked_and_then_recovered(airflow, postgres, browser):
    def loaded():
        return [id_ for (id_,) in postgres.execute("SELECT order_id FROM orders ORDER BY 1")]

    runs = {}
    for day in ("monday", "tuesday", "wednesday", "thursday"):
        runs[day] = airflow.trigger("quickstart", day=day)
        assert runs[day].wait() == ("success" if day == "monday" else "failed")
    assert loaded() == [1001, 1002, 1003]
    found = {(day, issue["message"]) for day, run in runs.items() for issue in run.xcom("load")["issues"]}
    assert found == set(re.findall(r"^\| `(\w+day)` \| (.*) \|", GUIDE, re.MULTILINE))

    page = browser.new_page(locale="en-US")
    page.set_default_timeout(PATIENCE_MILLISECONDS)
    frame = page.frame_locator("iframe")

    def open_report(day):
        url = airflow.env["AIRFLOW__API__BASE_URL"]
        page.goto(f"{url}/dags/quickstart/runs/{runs[day].run_id}/plugin/drift-run")

    def rerun():
        frame.get_by_role("button", name="Rerun from the gate").click()
        expect(frame.get_by_text("run success")).to_be_visible()

    open_report("thursday")
    frame.get_by_role("link", name="Review proposal").click()
    frame.get_by_role("button", name="Accept the ticked changes").click()
    expect(frame.get_by_role("status")).to_contain_text("This made version 2")
    frame.get_by_role("link", name="Back to the run").click()
    rerun()
    expect(frame.get_by_text("Loaded 2 of 2 checked rows into orders (append).")).to_be_visible()

    tuesday = airflow.home / "dags" / "inbox" / "tuesday.csv"
    tuesday.write_text(tuesday.read_text().replace("n/a", "8.00").replace("02-30", "03-03"))
    open_report("tuesday")
    rerun()

    postgres.execute("INSERT INTO customers VALUES (9)")
    open_report("wednesday")
    frame.get_by_role("link", name="history and actions").click()
    frame.get_by_role("button", name="Recheck").click()
    frame.get_by_role("link", name="go back to the run").click()
    assert loaded() == [*range(1001, 1007), 1009, 1010]
    rerun()
    assert loaded() == list(range(1001, 1011))
    assert store.fetch_issues().total == 0

    runs["monday"].clear("load", downstream=True)
    assert (runs["monday"].state, runs["monday"].xcom("load")["loaded"], len(loaded())) == ("success", 0, 10)
