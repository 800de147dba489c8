"""Logins, permissions and cross-site requests, against the real API server."""

import re
import uuid

import pytest

from airflow_provider_drift import Contract, registry, store
from airflow_provider_drift.model.stored import Binding, Sighting
from airflow_provider_drift.registry.runs import record_sightings
from tests.servers.store.reports import orphans, report, run


class Owned:
    """An issue, a report, a contract and a proposal of one DAG, all with a word that nothing else has."""

    def __init__(self, dag):
        self.word = word = f"w{uuid.uuid4().hex}"
        ref = run(word, dag=dag)
        recorded = store.record_report(
            report(orphans(word, source=word, contract=word), source=word), run=ref
        )
        old = registry.register(Contract(word, {"id": "int"}), by="ada").contract
        drift = Sighting(Binding(word, old, 1), word, Contract(word, {"id": "int", "more": "int"}), [], False)
        (proposal,) = record_sightings([drift], run=ref)
        self.issue, self.proposal = recorded.issue_ids[0], proposal.id
        self.lists = ["/", "/issues", "/contracts", "/api/overview", "/api/issues", "/api/issues.csv"]
        self.lists += ["/api/contracts", "/api/issues?group=source", f"/api/issues?dag_id={dag}"]
        own = [f"/issues/{self.issue}", f"/reports/{recorded.report_id}", f"/proposals/{proposal.id}"]
        own += [f"/contract?name={word}", f"/run?dag_id={dag}&run_id={word}"]
        self.by_id = [*own, *(f"/api{path}" for path in own)]
        self.actions = {
            f"/issues/{self.issue}/acknowledge": {},
            f"/issues/{self.issue}/waive": {"reason": "known", "days": 1},
            f"/issues/{self.issue}/clear": {},
            f"/issues/{self.issue}/reopen": {},
            "/contract/propagate": {"name": word},
            f"/proposals/{proposal.id}/ignore": {"base_version": 1},
            f"/proposals/{proposal.id}/accept": {"base_version": 1, "only": ["add:more"]},
            "/proposals/accept": {"proposal_ids": [proposal.id]},
            "/run/rerun": {"dag_id": dag, "run_id": word},
        }

    def is_untouched(self):
        return len(store.issue_events(self.issue)) == 1 and registry.proposals(self.word) != []


def test_every_route_needs_a_login(client):
    from airflow_provider_drift.ui.app import ROUTERS

    nobody, routes = client(None), [route for router in ROUTERS for route in router.routes]
    asked = {(method, re.sub(r"\{\w+\}", "1", route.path)) for route in routes for method in route.methods}
    assert {("GET", "/docs"), ("GET", "/api/openapi.json"), ("POST", "/api/run/rerun")} <= asked
    assert {nobody.request(method, path).status_code for method, path in asked} == {401}
    assert [client("ada").get(path).status_code for path in ("/openapi.json", "/redoc")] == [404, 404]


def test_the_login_is_checked_before_the_body(client):
    broken = {"content": "{", "headers": {"Content-Type": "application/json"}}
    answers = [client(user).post("/api/issues/1/waive", **broken) for user in (None, "ada")]
    assert [answer.status_code for answer in answers] == [401, 422]


def test_a_user_of_one_dag_sees_only_that_dag(client):
    own, other, limited = Owned("shipments"), Owned("orders"), client("limited")
    for path in own.lists + own.by_id:
        assert own.word in limited.get(path).text, path
    for path in other.lists:
        assert other.word not in limited.get(path).raise_for_status().text, path
    assert {limited.get(path).status_code for path in other.by_id} == {404}


@pytest.mark.parametrize(("user", "sees"), [("ada", True), ("viewer", True), ("mixed", False)])
def test_what_belongs_to_no_dag_is_for_readers_of_all(client, user, sees):
    word = uuid.uuid4().hex
    (issue_id,) = store.record_report(report(orphans("a", source=word), source=word)).issue_ids
    assert client(user).get(f"/api/issues/{issue_id}").status_code == (200 if sees else 404)


@pytest.mark.parametrize(("user", "status"), [("viewer", 403), ("mixed", 403), ("limited", 404)])
def test_no_action_without_permission_to_edit_the_dag(client, user, status):
    other, caller = Owned("orders"), client(user)
    for path, body in other.actions.items():
        assert caller.post(f"/api{path}", json=body).status_code == status, path
        assert caller.post(path, data=body).status_code == status, path
    assert caller.post(f"/issues/{other.issue}/recheck").status_code == status
    assert caller.post("/api/issues/recheck", json={"issue_ids": [other.issue]}).status_code == status
    caller.post("/api/issues/clear", json={"contract": other.word})
    assert other.is_untouched()


@pytest.mark.parametrize("as_form", [False, True])
def test_actions_record_the_user(client, as_form):
    own, limited = Owned("shipments"), client("limited")
    for path, body in list(own.actions.items())[:-2]:
        answer = limited.post(path, data=body) if as_form else limited.post(f"/api{path}", json=body)
        assert answer.status_code == (303 if as_form else 200), answer.text
    assert [(event.action, event.by) for event in store.issue_events(own.issue)[1:]] == [
        (action, "limited") for action in ("acknowledged", "waived", "cleared", "reopened")
    ]
    assert registry.get_proposal(own.proposal).decided_by == "limited"


def test_a_form_with_no_change_ticked_accepts_nothing(client):
    own = Owned("shipments")
    answer = client("ada").post(f"/proposals/{own.proposal}/accept", data={"base_version": 1})
    assert (answer.status_code, "No change is chosen" in answer.text) == (422, True)
    assert own.is_untouched()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, 303),
        ({"Origin": "{own}"}, 303),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Origin": "{own}"}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({}, 403),
    ],
)
def test_a_cookie_acts_only_from_airflows_own_pages(site, client, token, headers, status):
    own, origin = Owned("shipments"), site.url.removesuffix("/team/airflow")
    sent = {name: value.format(own=origin) for name, value in headers.items()}
    sent["Cookie"] = f"_token={token('ada')}"
    answer = client(None).post(f"/issues/{own.issue}/clear", data={"note": "done"}, headers=sent)
    assert (answer.status_code, own.is_untouched()) == (status, status == 403)
