"""Several runs that one drift holds, in Chromium with two logins."""

from playwright.sync_api import expect

from airflow_provider_drift import Contract, registry
from airflow_provider_drift.operators.links import RUN_TAB
from tests.servers.ui.test_browser import framed
from tests.support.airflow import Run


def test_one_action_accepts_a_proposal_and_reruns_what_it_holds(site, visit):
    registry.register(Contract("daily", {"id": "bigint", "customer_name": "string"}, closed=True), by="ada")
    runs = [Run(site.airflow, "daily", f"june_{day}") for day in (5, 3, 4)]
    for run in runs:
        body = {"dag_run_id": run.run_id, "logical_date": f"2024-06-0{run.run_id[-1]}T00:00:00Z"}
        site.airflow.call("POST", "/dags/daily/dagRuns", json=body)
    assert [run.wait() for run in runs] == ["failed"] * 3

    pages = [visit(user, f"/dags/daily/runs/june_4/plugin/{RUN_TAB}") for user in ("ada", "bob")]
    ada, bob = map(framed, pages)
    for frame in (ada, bob):
        frame.get_by_role("link", name="Review proposal").click()
        expect(frame.locator("#held small")).to_have_text(["june_3", "june_4", "june_5"])
    expect(ada.locator("#held .badge")).to_have_text(["failed"] * 3)
    bob.get_by_label("Note").fill("Ask the vendor.")
    bob.get_by_label("Note").press("Enter")
    bob.get_by_role("button", name="Ignore all").dblclick()
    expect(bob.locator(".timeline")).to_contain_text("Ask the vendor.")

    ada.get_by_role("button", name="Accept and rerun 3 runs").click()
    expect(ada.get_by_text("bob ignored it")).to_contain_text("Ask the vendor.")
    bob.get_by_role("button", name="Accept and rerun 3 runs").click()
    expect(bob.get_by_text("Cleared 3 runs")).to_be_visible()
    assert [run.wait() for run in runs] == ["success"] * 3
    assert registry.show("daily").effective_from.isoformat() == "2024-06-03T00:00:00+00:00"
    bob.get_by_role("link", name="Back to the run").click()
    expect(bob.get_by_text("june_4").first).to_be_visible()
