"""A feed doubles for good: the gate blocks it, the page shows why, and a person declares the new normal."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from airflow_provider_drift import BatchHealth, Files, store
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.recording import record
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.model.run import RunRef


def test_from_a_blocked_batch_to_a_new_normal(site, visit, client):
    path, today = site.store.parent / "data" / "feed.csv", datetime.now(UTC)

    def deliver(date, rows):
        lines = (f"{date:%F},{'x' * (row % 9)}\n" for row in range(rows))
        path.write_text("".join(["day,<i>note</i>\n", *lines]))

    for days in range(22, 0, -1):
        deliver(date := today - timedelta(days), 100 + days)
        options = Options(persist=True, run=RunRef("feed", f"{date:%F}", "gate"), logical_date=date)
        record(run_gate([BatchHealth(Files(path, name="feed"))], [], options), options)
    deliver(today, 220)
    run = site.airflow.trigger("feed")
    assert run.wait() == "failed"
    assert [issue["kind"] for issue in run.xcom("gate")["issues"]] == ["volume"]
    assert client("ada").get("/source", params={"name": "feed", "fresh": "day"}).status_code == 422

    page = visit("ada", "/drift/source?name=feed")
    expect(page.get_by_role("group", name="Rows of each batch").locator("circle.blocked")).to_have_count(1)
    expect(page.get_by_role("group", name="Share of nulls in <i>note</i>")).to_be_visible()
    page.get_by_label("min_rows").fill("105")
    page.get_by_label("fresh").fill("day=2d")
    page.get_by_role("button", name="Try these limits").click()
    expect(page.get_by_role("status").filter(has_text="limits")).to_contain_text("blocked 4 of")
    page.get_by_role("button", name="Declare the new normal").click()
    expect(page.get_by_text("New normal, by ada")).to_be_visible()
    run.clear("gate", downstream=True)
    assert run.wait() == "success"
    assert not store.fetch_issues(source="feed").total
    page.reload()
    page.get_by_role("button", name="Withdraw").click()
    expect(page.get_by_text("New normal, by ada")).to_have_count(0)
