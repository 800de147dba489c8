"""Versions and decisions, on every database."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from airflow_provider_drift import ConfigError, Contract, Stored, registry
from tests.support.gates import write

pytestmark = pytest.mark.usefixtures("default_store")
FIRST = Contract("orders", {"id": "bigint not null", "qty": "int not null"})


@pytest.fixture
def proposal(default_store, tmp_path, gate):
    registry.register(FIRST, by="test")
    gate(write(tmp_path / "old.csv", "id,qty\n1,2\n"), "orders", run_id="old")
    gate(write(tmp_path / "new.csv", "id,quantity,price\n1,2,2.5\n"), "orders")
    (filed,) = registry.proposals()
    return filed


def test_versions_only_grow(calendar):
    second = Contract("orders", {"id": "bigint not null", "ü 💡": "date"})
    assert [registry.register(FIRST, by="a").version for _ in range(2)] == [1, 1]
    calendar.wait(days=3)
    registry.register(second, by="b", base_version=1)
    with pytest.raises(registry.StaleError):
        registry.register(FIRST, by="c", base_version=1)
    registry.register(FIRST, by="c", effective_from="2030-02-01")
    registry.register(FIRST, name="Orders", by="d")
    assert [(v.by, v.contract) for v in registry.versions("orders")] == [
        ("a", FIRST),
        ("b", second),
        ("c", FIRST),
    ]
    days = ["2029-01-01", "2030-01-10", "2030-01-10 10:00+01:00", "2030-02-01"]
    assert [registry.show("orders", as_of=day).version for day in days] == [1, 1, 2, 3]
    assert registry.resolve("orders@2") == registry.resolve(Stored("orders", version=2)) == second
    listed = json.loads(json.dumps([entry.to_dict() for entry in registry.list_contracts()]))
    assert [(entry["name"], entry["version"]) for entry in listed] == [("Orders", 1), ("orders", 3)]
    for unknown in ("orders@4", "orders@0", "order"):
        with pytest.raises(registry.NotFoundError):
            registry.resolve(unknown)
    with pytest.raises(ConfigError):
        registry.register(FIRST, name="a/b", by="e")


def test_part_is_accepted_and_the_rest_stays_declined(proposal, tmp_path, gate):
    assert registry.show("orders").contract == FIRST
    done = registry.accept(proposal.id, by="a", base_version=1, only=["add:price"])
    assert (done.state, done.version, done.decided_by, done.accepted) == ("accepted", 2, "a", ["add:price"])
    assert gate(tmp_path / "new.csv", "orders").blocked
    assert registry.proposals() == []
    (rest,) = registry.proposals(state="ignored")
    assert ([change.id for change in rest.changes], rest.decided_by) == (["rename:qty"], "a")
    gate(write(tmp_path / "more.csv", "id,quantity,price,tax\n1,2,2.5,1\n"), "orders")
    (more,) = registry.proposals()
    assert ([change.id for change in more.changes], more.declined) == (
        ["rename:qty", "add:tax"],
        ["rename:qty"],
    )
    with pytest.raises(registry.UnreadablePartitionsError, match=r"1 partition unreadable: \S+old\.csv"):
        registry.accept(rest.id, by="a", base_version=2)
    assert json.dumps(rest.to_dict())


def test_a_stale_decision_is_refused(proposal):
    with pytest.raises(registry.StaleError):
        registry.accept(proposal.id, by="a", base_version=2)
    registry.register(Contract("orders", {"id": "bigint not null"}), by="b")
    for decide in (registry.accept, registry.ignore):
        for base in (1, 2):
            with pytest.raises(registry.StaleError):
                decide(proposal.id, by="a", base_version=base)
    assert registry.get_proposal(proposal.id).state == "superseded"


def test_ignored_drift_still_blocks_and_is_not_proposed_again(proposal, tmp_path, gate):
    registry.ignore(proposal.id, by="a", base_version=1)
    assert gate(write(tmp_path / "next.csv", "id,quantity,price\n1,2,3\n"), "orders", run_id="next").blocked
    assert [one.state for one in registry.proposals(state=None)] == ["ignored"]


def test_of_concurrent_accepts_one_wins(proposal):
    def accept(number):
        try:
            return registry.accept(proposal.id, by=f"user {number}", base_version=1, confirm_unreadable=True)
        except registry.StaleError:
            return None

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(accept, range(8)))
    assert [version.by for version in registry.versions("orders")] == ["test", winner.decided_by]


def test_of_concurrent_decisions_one_wins_and_the_others_are_told(proposal):
    def decide(number):
        given = {"by": f"user {number}", "base_version": 1, "note": f"Reason {number}."}
        try:
            if number % 2:
                return registry.ignore(proposal.id, **given)
            return registry.accept(proposal.id, decisions_seen=0, confirm_unreadable=True, **given)
        except registry.StaleError as error:
            return str(error)

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(decide, range(8)))
    (won,) = registry.get_proposal(proposal.id).decisions
    refusals = [one for one in answers if isinstance(one, str)]
    assert [won.by in text and won.note in text for text in refusals] == [True] * 7
    assert len(registry.versions("orders")) == 1 + bool(won.accepted)


@pytest.mark.parametrize(
    ("decide", "versions"),
    [(registry.ignore, 1), (partial(registry.accept, only=["add:price"], decisions_seen=0), 2)],
)
def test_the_same_decision_sent_at_once_succeeds_once(proposal, decide, versions):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: decide(proposal.id, by="a", base_version=1, note="Why."), range(4)))
    assert answers == [registry.get_proposal(proposal.id)] * 4
    assert (len(answers[0].decisions), len(registry.versions("orders"))) == (1, versions)
    with pytest.raises(registry.StaleError, match="Why"):
        decide(proposal.id, by="a", base_version=1, note="Another reason.")


def test_whoever_has_seen_that_it_was_ignored_may_accept_it(proposal):
    registry.ignore(proposal.id, by="ada", base_version=1, note="Ask the vendor.")
    accept = partial(
        registry.accept, proposal.id, by="bob", base_version=1, only=["add:price"], note="Asked."
    )
    with pytest.raises(registry.StaleError, match=r'ada ignored it at .*: "Ask the vendor."'):
        accept(decisions_seen=0)
    assert [(one.by, one.note, one.accepted, one.ignored) for one in accept(decisions_seen=1).decisions] == [
        ("ada", "Ask the vendor.", [], ["rename:qty", "add:price"]),
        ("bob", "Asked.", ["add:price"], ["rename:qty"]),
    ]


def test_concurrent_runs_file_one_proposal(tmp_path, gate):
    registry.register(FIRST, by="test")
    path = write(tmp_path / "new.csv", "id,qty,price\n1,2,2.5\n")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: gate(path, "orders", run_id=str(number)), range(4)))
    assert len(registry.proposals(state=None)) == 1


def test_a_user_reaches_only_the_contracts_of_their_dags(proposal):
    registry.derive("copy", "orders", by="test", used_by="secret")
    registry.configure("orders", by="test", used_by="other")
    assert registry.list_contracts(dag_ids=[]) == registry.proposals(dag_ids=["secret"]) == []
    with pytest.raises(registry.NotFoundError):
        registry.get_proposal(proposal.id, dag_ids=["secret"])
    with pytest.raises(registry.NotFoundError) as error:
        registry.show("orders", dag_ids=["secret"])
    assert "copy" in str(error.value)
    seen = registry.get_proposal(proposal.id, dag_ids=["other"]).to_dict()
    impact = registry.impact(proposal_id=proposal.id, dag_ids=["other"])
    assert (impact.hidden, impact.edges, impact.steps[0].unreadable.total) == (1, [], 1)
    for word in ("load", "secret", "old.csv", "copy"):
        assert word not in json.dumps([seen, impact.to_dict()])
    with pytest.raises(registry.RefusedError, match="may not edit"):
        registry.ignore(proposal.id, by="a", base_version=1, dag_ids=["load"])
    with pytest.raises(registry.RefusedError):
        registry.register(FIRST, name="mine", by="a", dag_ids=["load"])
    assert registry.ignore(proposal.id, by="a", base_version=1, dag_ids=["load", "other"]).state == "ignored"
