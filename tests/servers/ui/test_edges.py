"""Shared issues, odd input and failures midway, in this process and with a stand-in for Airflow."""

import csv
from datetime import timedelta

import pytest

from airflow_provider_drift import Contract, registry, store
from airflow_provider_drift.model.errors import StoreError
from airflow_provider_drift.model.stored import Binding, Sighting
from airflow_provider_drift.registry.runs import accept_at_run_time, record_sightings
from tests.servers.store.reports import drift, orphans, report, run
from tests.servers.ui.test_pages import web, words  # noqa: F401

# ruff: noqa: F811
DAG_IDS = "airflow_provider_drift.ui.access.Caller._dag_ids"


@pytest.fixture
def triggered(web):
    """The runs that were started. The answers have the keys that Airflow's have at these paths."""
    started = []

    def trigger(body: dict):
        started.append(body)
        return {"dag_run_id": "manual", "state": "queued"}

    web.app.get("/api/v2/dags/{dag}")(lambda: {"is_paused": False, "is_stale": False})
    web.app.get("/api/v2/dags/{dag}/dagRuns")(lambda: {"dag_runs": [], "total_entries": 0})
    web.app.get("/api/v2/dags/{dag}/dagRuns/{run}/taskInstances")(lambda: {"task_instances": []})
    web.app.post("/api/v2/dags/{dag}/dagRuns")(trigger)
    return started


@pytest.mark.parametrize(("editable", "allowed"), [({"north"}, False), ({"north", "south"}, True)])
def test_what_dags_share_needs_permission_to_edit_them_all(web, triggered, monkeypatch, editable, allowed):
    old = registry.register(Contract("c", {"id": "int"}), by="ada").contract
    seen = Sighting(Binding("c", old, 1), "c", Contract("c", {"id": "int", "more": "int"}), [], False)
    for ref in (run(dag="north"), run(dag="south"), None):
        store.record_report(report(drift()), run=ref)
        record_sightings([seen], run=ref)
    monkeypatch.setattr(DAG_IDS, lambda self, method: editable)
    offered = ["Recheck" in web.get("/issues/1").text, "Accept the ticked" in web.get("/proposals/1").text]
    answers = [
        web.post("/api/issues/recheck", json={"issue_ids": [1]}),
        web.post("/api/issues/1/acknowledge"),
        web.post("/api/proposals/1/accept", json={"base_version": 1}),
    ]
    assert [answer.status_code for answer in answers] == ([202, 200, 200] if allowed else [403] * 3)
    assert (offered, bool(triggered)) == ([allowed] * 2, allowed)


def test_a_recheck_names_only_the_dags_of_its_issues(web, triggered, monkeypatch):
    store.record_report(report(drift()), run=run(dag="north"))
    monkeypatch.setattr(DAG_IDS, lambda self, method: {"north", "south"})
    assert web.post("/api/issues/recheck", json={"issue_ids": [1]}).json()["dag_id"] == "drift_recheck__north"
    assert triggered[0]["conf"] == {"issue_ids": [1], "dag_ids": ["north"]}


def test_a_recheck_dag_whose_file_is_gone_is_not_triggered(web):
    store.record_report(report(drift()), run=run())
    web.app.get("/api/v2/dags/{dag}")(lambda: {"is_paused": False, "is_stale": True})
    answer = web.post("/api/issues/recheck", json={"issue_ids": [1]})
    assert (answer.status_code, "Add a DAG file" in answer.text) == (404, True)


@pytest.mark.parametrize(
    ("state", "said"),
    [("running", "A worker is asked"), ("failed", "could not check"), ("success", "found the fault again")],
)
def test_the_page_of_an_issue_follows_its_recheck(web, state, said):
    store.record_report(report(drift()), run=run())
    web.app.get("/api/v2/dags/drift_recheck/dagRuns/manual")(lambda: {"state": state})
    shown = web.get("/issues/1?recheck=manual").text
    assert (said in shown, "data-refresh" in shown) == (True, state == "running")
    store.record_report(report(), run=run(attempt=2))
    assert "The fault is gone" in web.get("/issues/1?recheck=manual").text


@pytest.mark.parametrize(("readable", "is_named"), [({"north"}, False), ({"north", "hidden.dag"}, True)])
def test_a_shared_contracts_history_names_only_readable_dags(web, monkeypatch, readable, is_named):
    old, new = Contract("c", {"id": "int"}), Contract("c", {"id": "int", "more": "int"})
    record_sightings([Sighting(Binding("c", old, None), "c", None, [], True)], run=run(dag="hidden.dag"))
    registry.configure("c", auto_accept="safe", by="ada")
    seen = Sighting(Binding("c", old, 1, True, "safe"), "c", new, [], False)
    for dag in ("hidden.dag", "north"):
        record_sightings([seen], run=run(dag=dag))
    assert accept_at_run_time([seen], run=run(dag="hidden.dag"))
    monkeypatch.setattr(DAG_IDS, lambda self, method: readable)
    for path in ("/contracts", "/contract?name=c", "/proposals/1"):
        for twin in (path, f"/api{path}"):
            assert ("hidden.dag" in web.get(twin).raise_for_status().text) == is_named, twin


@pytest.mark.parametrize(
    ("issue", "is_offered"),
    [
        (drift("site", kind="extra_field"), True),
        (drift("site.city", kind="extra_field"), True),
        (drift("sites", kind="extra_field"), False),
        (drift("site", kind="extra_field", contract="other"), False),
        (orphans("7", field="site"), False),
    ],
)
def test_a_run_offers_only_proposals_about_its_own_drift(web, issue, is_offered):
    old = registry.register(Contract("orders", {"id": "int"}), by="ada").contract
    new = Contract("orders", {"id": "int", "site.city": "string"})
    record_sightings([Sighting(Binding("orders", old, 1), "orders", new, [], False)], run=run("tuesday"))
    store.record_report(report(issue), run=run())
    shown = words(web.get("/run?dag_id=orders&run_id=monday"))
    assert ("Review proposal" in shown) == is_offered


def test_a_run_shows_what_has_become_of_its_issues(web):
    store.record_report(report(drift("a"), drift("b")), run=run())
    store.waive(2, by="ada", reason="Known.", until=timedelta(days=1))
    shown = words(web.get("/run?dag_id=orders&run_id=monday"))
    assert ("a is string now" in shown, "b is string now waived" in shown) == (False, True)


@pytest.mark.parametrize("run_id", [".", "..", "monday/taskInstances"])
def test_a_run_id_never_leads_to_another_of_airflows_routes(web, triggered, run_id):
    scope = {"dag_id": "orders", "run_id": run_id}
    assert web.get("/api/run", params=scope).json()["gates"] == []
    assert web.post("/api/run/rerun", json=scope).status_code == 409


def test_an_empty_task_id_means_the_whole_run(web):
    store.record_report(report(), run=run())
    assert web.get("/api/run?dag_id=orders&run_id=monday&task_id=").json()["total"] == 1


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [
        ("/issues/1/waive", {"reason": "r", "until": "9999-12-31T23:59:59-10:00"}, "until: "),
        ("/issues/1/waive", {"reason": "r", "until": "0001-01-01T00:00:00+10:00"}, "until: "),
        ("/issues/recheck", {"issue_ids": ["first"]}, "issue_ids: "),
        ("/run/rerun", {"dag_id": "a", "run_id": ":" * 30_000}, "run_id: "),
    ],
)
def test_a_bad_option_is_named(web, path, body, said):
    store.record_report(report(drift()), run=run())
    answer = web.post(f"/api{path}", json=body)
    assert (answer.status_code, answer.json()["detail"][: len(said)]) == (422, said)


@pytest.mark.parametrize("path", ["/issues?offset=50", "/run?dag_id=orders&run_id=monday&offset=10"])
def test_a_page_past_the_end_does_not_look_like_good_news(web, path):
    store.record_report(report(drift()), run=run())
    shown = words(web.get(path))
    assert "The list ends before this page" in shown
    assert ("No issue matches" in shown, "No report" in shown) == (False, False)


def test_no_redirect_is_built_from_the_host_header(web):
    assert "location" not in web.get("/issues/", follow_redirects=False).headers


def test_an_export_that_loses_the_store_is_an_error_and_no_short_file(web, monkeypatch):
    store.record_report(report(drift("a"), drift("b")), run=run())
    fetch = store.fetch_issues

    def first_page_only(*where, offset=0, **options):
        if offset:
            raise StoreError("The store went away.")
        return fetch(*where, **options)

    monkeypatch.setattr("airflow_provider_drift.ui.issues.export.ISSUES_AT_ONCE", 1)
    monkeypatch.setattr(store, "fetch_issues", first_page_only)
    assert web.get("/api/issues.csv").status_code == 503


@pytest.mark.parametrize("name", ["a;=1+1;", "a; @SUM(A1);", 'a;"=1+1;'])
def test_the_export_has_no_formula_where_a_spreadsheet_splits_at_semicolons(web, name):
    store.record_report(report(drift(name)), run=run())
    lines = web.get("/api/issues.csv").content.decode("utf-8-sig").splitlines()
    cells = [cell.lstrip() for row in csv.reader(lines, delimiter=";") for cell in row]
    assert len(cells) > len(lines)
    assert [cell for cell in cells if cell.startswith(("=", "@"))] == []
