"""In Chromium, inside Airflow's own frame."""

import re

from airflow.sdk.plugins_manager import AirflowPlugin
from playwright.sync_api import expect

from airflow_provider_drift import registry, store
from airflow_provider_drift.operators.links import RUN_TAB
from tests.servers.store.reports import orphans, report, run
from tests.servers.ui.test_access import Owned

MARKUP = '<img src="x" onerror="document.title=1"><b id="injected">'


def framed(page):
    return page.frame_locator("iframe")


def test_from_a_blocked_run_to_a_green_one(site, visit):
    blocked = site.runs["orders"]
    page = visit("ada", f"/dags/orders/runs/{blocked.run_id}/tasks/gate")
    if hasattr(AirflowPlugin, "ui_actions"):
        page.get_by_role("link", name="Why it is blocked").click()
    else:
        # Airflow 3.3 has no such button.
        page.goto(page.url.replace("/tasks/gate", f"/plugin/{RUN_TAB}"))
    frame = framed(page)
    expect(frame.get_by_role("heading", name="Blocked")).to_be_visible()
    expect(frame.locator("summary").filter(has_text="critical")).to_contain_text("customer")
    expect(frame.locator(".blocking")).to_have_count(1)
    expect(frame.locator(".facts")).to_contain_text(
        re.compile(r"Loads held\s*load.*critical.*orders, version 1", re.S)
    )
    expect(frame.locator("#clears")).to_have_text("Clears gate and all below: load.")

    frame.get_by_role("link", name="Review proposal").click()
    expect(frame.locator("tr.renamed")).to_contain_text("customer_name")
    expect(frame.locator("svg.graph")).to_contain_text("order_archive")
    choice = frame.get_by_label("What becomes of customer")
    expect(choice).to_have_value("alias:customer=customer_name")
    choice.select_option(label="Rename it to customer_name")
    frame.get_by_role("button", name="Accept the ticked changes").click()
    expect(frame.get_by_role("status")).to_contain_text("This made version 2")
    accepted = registry.show("orders")
    assert (accepted.by, list(accepted.contract.paths)) == ("ada", ["id", "customer_name", "coupon"])

    frame.get_by_role("link", name="Back to the run").click()
    with page.expect_event("load"):
        # Only a reload makes Airflow's header and grid look at a failed run again.
        frame.get_by_role("button", name="Rerun from the gate").dblclick()
    expect(frame.get_by_text("run success")).to_be_visible()
    expect(frame.get_by_role("heading", name="Passed")).to_be_visible()
    expect(frame.get_by_role("button", name="Rerun from the gate")).to_have_count(0)
    assert blocked.states["load"] == "success"
    assert store.fetch_issues(source="orders").total == 0

    page.get_by_role("link", name="Drift", exact=True).click()
    expect(frame.get_by_role("heading", name="Batches of all sources")).to_be_visible()
    frame.get_by_role("link", name="Contracts").click()
    expect(frame.get_by_role("heading", name=re.compile(r"^\d+ contracts"))).to_be_visible()
    frame.get_by_role("link", name="orders", exact=True).click()
    frame.get_by_role("button", name="Propagate").click()
    frame.get_by_role("button", name="Accept 1 proposal").click()
    expect(frame.get_by_role("heading", name=re.compile(r"^\d+ contracts"))).to_be_visible()
    assert list(registry.show("order_archive").contract.paths) == ["id", "customer_name", "coupon"]


def test_the_extra_link_of_a_failed_mapped_task_opens_its_own_report(site, visit):
    run_id = site.runs["shipments"].run_id
    path = f"/dags/shipments/dagRuns/{run_id}/taskInstances/mapped/links"
    link = site.airflow.call("GET", path, params={"map_index": 1})["extra_links"]["Drift report"]
    page = visit("limited", link.removeprefix("/team/airflow"), theme="dark")
    frame = framed(page)
    expect(frame.locator(".verdict")).to_contain_text(re.compile(r"Blocked\s+mapped\[1\]"))
    expect(frame.locator("html")).to_have_attribute("data-theme", "dark")
    page.emulate_media(color_scheme="light")
    expect(frame.locator("html")).to_have_attribute("data-theme", "light")

    frame.get_by_role("link", name=run_id).click()
    expect(page).to_have_url(f"{site.url}/dags/shipments/runs/{run_id}")
    expect(page.locator("iframe")).to_have_count(0)


def test_a_waiver_by_keyboard_on_data_that_looks_like_markup(site, visit):
    hostile = orphans(MARKUP, source=MARKUP, field=MARKUP, message=MARKUP, contract=MARKUP)
    recorded = store.record_report(report(hostile, source=MARKUP), run=run("markup", dag="returns"))
    page = visit("ada", "/plugin/drift")
    frame = framed(page)
    frame.get_by_role("link", name=MARKUP).press("Enter")
    expect(frame.get_by_role("heading", name="1 issue")).to_be_visible()
    frame.get_by_role("link", name=MARKUP, exact=True).first.press("Enter")
    expect(frame.locator("table.evidence")).to_contain_text(MARKUP)
    frame.get_by_label("Reason").fill(MARKUP)
    page.keyboard.press("Enter")
    frame.get_by_label("Note").fill("Enter decided nothing.")
    page.keyboard.press("Enter")
    frame.get_by_role("button", name="Waive").press("Enter")
    expect(frame.locator(".timeline")).to_contain_text("Waived by ada")
    expect(frame.locator("#injected, img")).to_have_count(0)
    notes = [event.note for event in store.issue_events(recorded.issue_ids[0])]
    assert notes == [None, MARKUP, "Enter decided nothing."]


def test_issues_are_ticked_or_taken_by_filter(site, visit):
    found = report(*(orphans("k", source="wide", field=name) for name in "abc"), source="wide")
    ids = store.record_report(found, run=run("wide", dag="returns")).issue_ids
    frame = framed(visit("ada", "/plugin/drift"))
    frame.get_by_role("link", name="Issues", exact=True).click()
    frame.get_by_role("combobox", name="Source").select_option("wide")
    frame.get_by_role("button", name="Apply").click()
    frame.get_by_role("link", name="Act on all 3").click()
    frame.get_by_role("button", name="Acknowledge").click()
    expect(frame.get_by_role("status")).to_have_text("Acknowledged 3 issues.")
    frame.get_by_role("link", name="All open issues").click()
    frame.get_by_label(f"Issue {ids[1]}", exact=True).check()
    frame.get_by_role("button", name="Act on the ticked").click()
    frame.get_by_label("Reason").fill("Known.")
    frame.get_by_role("button", name="Waive").dblclick()
    expect(frame.get_by_role("status")).to_have_text("Waived 1 issue.")
    assert [store.get_issue(number).state for number in ids] == ["acknowledged", "waived", "acknowledged"]


def test_reload_back_and_deep_links(site, visit):
    (number,) = store.record_report(
        report(orphans("k", source="deep"), source="deep"), run=run("deep", dag="returns")
    ).issue_ids
    page = visit("ada", "/plugin/drift")
    frame = framed(page)
    frame.get_by_role("link", name="Issues", exact=True).click()
    frame.get_by_role("combobox", name="Source").select_option("deep")
    frame.get_by_role("button", name="Apply").click()
    expect(frame.get_by_role("heading", name="1 issue", exact=True)).to_be_visible()
    frame.locator(f"a[href$='/issues/{number}']").first.click()
    frame.get_by_role("button", name="Acknowledge").click()
    expect(frame.locator(".timeline")).to_contain_text("Acknowledged by ada")
    assert page.url.endswith(f"/issues/{number}")
    page.reload()
    expect(frame.get_by_role("heading", name=f"Issue {number}:")).to_be_visible()
    page.go_back()
    expect(frame.get_by_role("combobox", name="Source")).to_have_value("deep")
    with page.expect_download():
        frame.get_by_role("link", name="Export CSV").click()
    page.go_back()
    expect(frame.get_by_role("combobox", name="Source")).to_have_value("")

    page.goto(f"{site.url}/dags/shipments/runs/{site.runs['shipments'].run_id}/plugin/{RUN_TAB}")
    frame.get_by_role("link", name="history and actions").first.click()
    expect(frame.locator(".timeline")).to_be_visible()
    page.reload()
    expect(frame.locator(".timeline")).to_be_visible()
    page.go_back()
    expect(frame.get_by_role("heading", name="Could not check")).to_be_visible()


def test_no_page_scrolls_sideways_on_a_phone(site, visit):
    owned = Owned("returns")
    page = visit("ada", "/drift/docs")
    page.set_viewport_size({"width": 390, "height": 800})
    paths = [path for path in (*owned.lists, *owned.by_id) if not path.startswith("/api")]
    paths += ["/docs", "/issues/selection", f"/run?dag_id=shipments&run_id={site.runs['shipments'].run_id}"]
    widths = {}
    for path in paths:
        assert page.goto(f"{site.url}/drift{path}").ok, path
        widths[path] = page.evaluate("document.documentElement.scrollWidth")
    assert widths == dict.fromkeys(paths, 390)


def test_a_viewer_sees_the_report_and_no_button(site, visit):
    frame = framed(visit("viewer", f"/dags/shipments/runs/{site.runs['shipments'].run_id}/plugin/drift-run"))
    expect(frame.locator(".verdict h2")).to_have_text(["Blocked", "Could not check", "Blocked", "Passed"])
    expect(frame.get_by_role("button")).to_have_count(0)
    frame.get_by_role("link", name="history and actions").first.click()
    expect(frame.get_by_text("you need permission to edit")).to_be_visible()
    expect(frame.get_by_role("button")).to_have_count(0)
