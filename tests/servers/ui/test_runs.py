"""Reports of real runs, and the actions that go through Airflow's API."""

from concurrent.futures import ThreadPoolExecutor

from airflow_provider_drift import store
from tests.servers.store import reports
from tests.support.airflow import Run


def gates(caller, run, **scope):
    answer = caller.get("/api/run", params={"dag_id": run.dag_id, "run_id": run.run_id, **scope})
    return {
        (g["run"]["task_id"], g["run"]["map_index"]): g for g in answer.raise_for_status().json()["gates"]
    }


def test_a_gate_that_stored_nothing_still_has_a_report(site, client):
    found = gates(client("viewer"), site.runs["shipments"])
    assert "no_such_contract" in found["misdeclared", -1]["error"]
    assert found["unstored", -1]["report_id"] is None
    assert "missing_field" in [issue["kind"] for issue in found["unstored", -1]["report"]["issues"]]


def test_a_pass_of_another_try_is_not_shown_as_the_verdict(site, client):
    scope = {"dag_id": "returns", "run_id": site.runs["returns"].run_id, "task_id": "gate__verdict"}
    other_try = reports.run(scope["run_id"], dag="returns", task=scope["task_id"], attempt=7)
    store.record_report(reports.report(source="earlier"), run=other_try)
    shown = client("ada").get("/run", params=scope).text
    assert ("No report from the last try" in shown, "Passed" in shown) == (True, False)


def test_a_rerun_leaves_the_index_that_passed_alone(site, client):
    run, ada = site.runs["shipments"], client("ada")
    scope = {"dag_id": run.dag_id, "run_id": run.run_id, "task_id": "mapped"}
    assert ada.post("/api/run/rerun", json=scope | {"map_index": 0}).status_code == 409
    assert "load" in client("limited").post("/api/run/rerun", json=scope).json()["cleared"]
    assert (run.tries("mapped[0]"), run.tries("mapped[1]"), run.tries("unstored")) == (1, 2, 1)
    logged = site.airflow.call("GET", "/eventLogs", params={"event": "post_clear_task_instances"})
    assert "limited" in [entry["owner"] for entry in logged["event_logs"]]


def test_every_gate_is_listed_with_why_it_did_not_report(site, client):
    run = site.airflow.trigger("silent")
    assert run.wait() == "failed"
    found = {task_id: gate for (task_id, _), gate in gates(client("viewer"), run).items()}
    assert {task_id: gate["status"] for task_id, gate in found.items()} == {
        "orphaned": "upstream_failed",
        "unfed": "mapped_over_nothing",
        "bypassed": "skipped",
        "killed": "killed",
        "quiet": "blocked",
    }
    assert (found["orphaned"]["failed_above"], found["orphaned"]["held"]) == (["fetch"], ["load"])
    shown = client("viewer").get("/run", params={"dag_id": "silent", "run_id": run.run_id}).text
    assert ("mapped over an empty list" in shown, "Passed" in shown) == (True, False)


def test_the_load_of_an_overridden_gate_runs_again_only_when_confirmed(site, client):
    run, ada = site.airflow.trigger("overruled"), client("ada")
    scope = {"dag_id": run.dag_id, "run_id": run.run_id}
    assert run.states["notify"] == "success"
    plan = ada.post("/api/run/rerun", json=scope | {"dry_run": True}).json()
    assert ({"gate", "load", "notify"} <= set(plan["cleared"]), plan["repeated"]) == (True, [])

    run.mark("gate", "success")
    assert run.states["load"] == "success"
    gate = gates(ada, run)["gate", -1]
    assert (gate["status"], gate["held"], gate["ran"]) == ("overridden", [], ["load"])
    refused = ada.post("/api/run/rerun", json=scope)
    assert (refused.status_code, refused.json()["repeated"]) == (409, ["load"])
    assert 'name="confirm_repeat"' in ada.post("/run/rerun", data=scope).text

    confirmed = scope | {"confirm_repeat": True}
    with ThreadPoolExecutor() as pool:
        clicks = list(pool.map(lambda _: ada.post("/api/run/rerun", json=confirmed).json(), range(2)))
    assert sorted("load" in click["cleared"] for click in clicks) == [False, True]
    assert Run(site.airflow, **scope).tries("gate") == 2
    # The load is held again, and has still run once.
    assert ada.post("/api/run/rerun", json=scope).json()["repeated"] == ["load"]


def test_a_recheck_runs_on_a_worker_as_the_user(site, client):
    ids = [issue.id for issue in store.fetch_issues(source="returns")]
    refused = client("mixed").post("/api/issues/recheck", json={"issue_ids": [south_issue()]})
    assert (refused.status_code, "drift_recheck" in refused.json()["detail"]) == (403, True)

    (site.airflow.home / "data" / "returns.csv").write_text("id\n1\n2\n3\n")
    started = client("ada").post("/api/issues/recheck", json={"issue_ids": ids}).raise_for_status().json()
    assert Run(site.airflow, "drift_recheck", started["run_id"]).state == "success"
    assert {(event.action, event.by) for id_ in ids for event in store.issue_events(id_)[-1:]} == {
        ("resolved", "ada")
    }


def test_a_dags_own_recheck_reaches_no_other_dag(site, client):
    limited = client("limited")
    (other,) = store.record_report(reports.report(reports.drift("far")), run=reports.run("far")).issue_ids
    beyond = site.airflow.trigger("drift_recheck__shipments", issue_ids=[other], dag_ids=["orders"])
    following = limited.post(f"/issues/{south_issue()}/recheck").headers["location"].partition("/drift")[2]
    site.airflow.wait("the recheck", lambda: "data-refresh" not in limited.get(following).text)
    assert "The recheck found the fault again" in limited.get(following).text
    assert f"There is no issue {other}" in beyond.log("recheck")
    store.clear(issue_id=other, by="ada")


def test_a_recheck_that_would_never_start_is_refused(site, client):
    site.airflow.call("PATCH", "/dags/drift_recheck__shipments", json={"is_paused": True})
    answer = client("ada").post(f"/issues/{south_issue()}/recheck")
    site.airflow.call("PATCH", "/dags/drift_recheck__shipments", json={"is_paused": False})
    assert (answer.status_code, "is paused" in answer.text) == (409, True)


def south_issue():
    return store.fetch_issues(source="south").items[0].id
