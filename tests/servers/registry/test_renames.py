"""A rename is what the person said, in history, in derived contracts and in their tables."""

import pytest

from airflow_provider_drift import Contract, registry
from tests.support.gates import write

pytestmark = pytest.mark.usefixtures("local_store")


def ids(changes):
    return [change.id for change in changes]


@pytest.fixture
def proposed(tmp_path, gate):
    registry.register(Contract("c", {"id": "bigint", "qty": "bigint"}), by="ada")
    registry.derive("copy", "c", by="ada", table="copy")
    registry.derive("query", sql="SELECT * FROM copy", by="ada", table="query")

    def propose(name):
        gate(write(tmp_path / "a.csv", f"id,{name}\n1{',2' * len(name.split(','))}\n"), "c")
        return registry.proposals("c")[0].id

    return propose


@pytest.mark.parametrize("name", ["quantity", "menge"])
@pytest.mark.parametrize("is_rename", [True, False])
def test_the_choice_reaches_history_and_derived_contracts(proposed, name, is_rename):
    proposal_id, chosen = proposed(name), ["rename:qty"] if is_rename else ["remove:qty", f"add:{name}"]
    expected = registry.impact(proposal_id=proposal_id, only=chosen).steps
    registry.accept(proposal_id, by="ada", base_version=1, only=chosen, confirm_unreadable=True)
    for step in (*expected, *registry.propagate(by="ada", accept=True).steps[1:]):
        assert ids(step.changes) == ids(registry.diff(f"{step.name}@1", step.name)) == chosen
        assert step.name == "c" or ("RENAME COLUMN" in step.alter[0]) is is_rename
    registry.register(Contract("c", {"id": "bigint", name: "bigint", "more": "int"}), by="ada")
    assert ids(registry.diff("c@1", "c@3")) == [*chosen, "add:more"]
    assert (f"rename:{name}" in ids(registry.diff("c@3", "c@1"))) is is_rename


def test_a_nested_field_keeps_its_rename_over_versions(tmp_path, gate):
    registry.register(Contract("c", {"lines[].qty": "int not null"}), by="ada")
    for version, name in enumerate(("quantity", "quantity_sold"), 1):
        gate(write(tmp_path / "a.jsonl", [{"lines": [{name: 1}]}]), "c")
        registry.accept(registry.proposals()[0].id, by="ada", base_version=version)
    assert [one.renamed_to for one in registry.diff("c@1", "c@3")] == ["lines[].quantity_sold"]


def test_ignoring_a_derived_proposal_withdraws_the_one_below_until_it_is_due_again(proposed):
    registry.accept(proposed("qty,price"), by="ada", base_version=1)
    _, copy, query = (step.proposal_id for step in registry.propagate("c", by="ada").steps)
    registry.ignore(copy, by="ada", base_version=1)
    assert (registry.proposals(), registry.propagate("c", by="ada").in_step) == ([], True)
    registry.accept(copy, by="ada", base_version=1)
    assert registry.propagate("copy", by="ada").steps[1].proposal_id == query
    assert registry.accept(query, by="ada", base_version=1).version == 2


def test_what_was_left_out_of_a_derived_contract_is_not_propagated_again(proposed):
    registry.accept(proposed("qty,price,tax"), by="ada", base_version=1)
    copy = registry.propagate("c", by="ada").steps[1].proposal_id
    registry.accept(copy, by="ada", base_version=1, only=["add:price"])
    assert registry.propagate("c", by="ada", accept=True).in_step
    assert list(registry.resolve("query").paths) == ["id", "qty", "price"]
    assert [ids(one.changes) for one in registry.proposals(state="ignored")] == [["add:tax"]]


def test_a_stored_rule_follows_an_accepted_rename(tmp_path, gate):
    registry.register(Contract("c", {"id": "bigint", "qty": "bigint"}, rules={"r": "qty > id"}), by="ada")
    gate(write(tmp_path / "a.csv", "id,quantity\n2,1\n"), "c")
    registry.accept(registry.proposals("c")[0].id, by="ada", base_version=1, confirm_unreadable=True)
    assert ids(registry.diff("c@1", "c@2")) == ["rename:qty"]
    assert registry.resolve("c").rules["r"].sql == "quantity > id"
