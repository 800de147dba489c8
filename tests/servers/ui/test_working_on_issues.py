"""Notes, repeated requests and actions on many issues, in this process."""

import re

import pytest
from fastapi import HTTPException

from airflow_provider_drift import store
from tests.servers.store.reports import drift, report, run
from tests.servers.ui.test_edges import DAG_IDS, triggered  # noqa: F401
from tests.servers.ui.test_pages import web, words  # noqa: F401

# ruff: noqa: F811
FORM = {"note": "Asked the vendor.", "reason": "Known.", "days": "7"}


def hidden(page):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))


def states():
    return [issue.state for issue in store.fetch_issues(state=None, sort="id")]


@pytest.fixture
def three(web):
    store.record_report(report(drift("a"), drift("b")), run=run(dag="north"))
    store.record_report(report(drift("c", source="stock"), source="stock"), run=run(dag="south"))


@pytest.mark.parametrize("path", ["/issues/1/{}", "/issues/selection"])
@pytest.mark.parametrize(
    ("action", "lines"),
    [
        ("note", ["noted"]),
        ("acknowledge", ["acknowledged"]),
        ("clear", ["cleared"]),
        ("waive", ["waived", "noted"]),
        ("recheck", ["noted"]),
    ],
)
def test_every_action_keeps_the_note_and_counts_once(web, three, triggered, path, action, lines):
    is_many = "selection" in path
    form = FORM | hidden(web.get("/issues/selection?ids=1" if is_many else "/issues/1"))
    form |= {"action": action} if is_many else {}
    answers = [web.post(path.format(action), data=form, follow_redirects=False) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [303, 303]
    history = store.issue_events(1)[1:]
    assert ([event.action for event in history], history[-1].note) == (lines, FORM["note"])


def test_a_recheck_sent_twice_finds_its_own_run(web, three):
    started = set()

    def trigger(body: dict):
        if body["dag_run_id"] in started:
            raise HTTPException(409)
        started.add(body["dag_run_id"])
        return {"dag_run_id": body["dag_run_id"], "state": "queued"}

    web.app.get("/api/v2/dags/{dag}")(lambda: {"is_paused": False, "is_stale": False})
    web.app.post("/api/v2/dags/{dag}/dagRuns")(trigger)
    answers = [web.post("/api/issues/recheck", json={"issue_ids": [1], "key": "k"}) for _ in range(2)]
    assert {answer.json()["run_id"] for answer in answers} == started == {"recheck__k"}


def test_the_page_shows_the_outcome_of_this_recheck(web, three):
    web.app.get("/api/v2/dags/drift_recheck/dagRuns/manual")(lambda: {"state": "failed"})
    store.log_rechecks({1: "The recheck could not check it: a.csv is gone."}, by="ada")
    said = [words(web.get(f"/issues/1?recheck=manual&since={n}")).count("a.csv is gone") for n in (1, 2)]
    assert said == [2, 1]


def test_a_filter_takes_nothing_that_came_or_grew_after_the_person_looked(web, three):
    seen = web.get("/api/issues?dag_id=north").json()
    assert seen["dags"] == {"1": ["north"], "2": ["north"]}
    store.record_report(report(drift("a"), drift("b", count=2), drift("d")), run=run("later", dag="north"))
    body = {"action": "waive", "filter": {"dag_id": ["north"]}, "reason": "Known.", "days": 1}
    assert web.post("/api/issues/batch", json=body).status_code == 422
    acted = web.post("/api/issues/batch", json=body | {"as_of": seen["as_of"]}).json()
    assert (acted["done"], [one["id"] for one in acted["refused"]]) == ([1], [2, 4])
    assert acted["covers"] == {"1": "a as string, in at most 1 file of a batch. Only in the DAG north."}
    assert states() == ["waived", "open", "open", "open"]
    shown = words(web.get("/issues?group=source"))
    assert ("4 issues 1 waived" in shown, "orders 3 (1 waived)" in shown) == (True, True)


@pytest.mark.parametrize("action", ["acknowledge", "clear", "recheck"])
def test_permissions_count_for_each_issue(web, three, triggered, monkeypatch, action):
    monkeypatch.setattr(DAG_IDS, lambda self, method: {"north"} | ({"south"} if method == "GET" else set()))
    assert hidden(web.get("/issues/selection?take=all"))["issue_ids"] == "1 2"
    answer = web.post("/issues/selection", data={"action": action, "issue_ids": "2 3 9"})
    assert "There is no issue 3 that you may edit. There is no issue 9" in words(answer)
    assert (states()[2], states()[1] == "open") == ("open", action == "recheck")
    assert [body["conf"]["issue_ids"] for body in triggered] == [[2]] * (action == "recheck")


def test_the_controls_show_every_value_of_a_filter(web, three):
    shown = web.get("/issues?source=stock&dag_id=south&dag_id=north").text
    assert re.findall(r'value="(\w+)" selected', shown) == ["stock", "north", "south"]
    assert '<select name="dag_id" multiple>' in shown
