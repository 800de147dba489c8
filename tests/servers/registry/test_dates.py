"""From when a version is in force, and the runs that wait for it."""

from datetime import UTC, datetime

import pytest

from airflow_provider_drift import Baseline, ConfigError, Contract, Files, SchemaDrift, registry, run_checks
from tests.support.gates import write

pytestmark = pytest.mark.usefixtures("local_store")
FIRST = Contract("c", {"id": "bigint not null"}, closed=True)


def june(day):
    return datetime(2024, 6, day, 9, tzinfo=UTC)


@pytest.fixture
def blocks(tmp_path, gate):
    def run(day, header="id,x", **options):
        path = write(tmp_path / f"{day}.csv", f"{header}\n{','.join('1' for _ in header.split(','))}\n")
        # As "{{ ds }}" does, this names an earlier time than the logical date.
        return gate(path, f"c@{june(day).date()}", run_id=str(day), logical_date=june(day), **options).blocked

    return run


def accept(**options):
    (proposal,) = registry.proposals()
    return registry.accept(proposal.id, by="ada", base_version=proposal.base_version, **options)


def test_a_version_is_in_force_from_the_earliest_run_that_it_holds(blocks):
    registry.register(FIRST, by="ada")
    assert [blocks(5), blocks(3), blocks(3, try_number=2), blocks(4, dag="other"), blocks(2)] == [True] * 5
    assert not blocks(2, "id", try_number=2)
    held = registry.held_runs(1, dag_ids=["load"])
    assert [(one.run.run_id, one.logical_date) for one in held.runs] == [("3", june(3)), ("5", june(5))]
    assert held.hidden == 1
    accept()
    assert [blocks(day) for day in (2, 3, 4, 5)] == [True, False, False, False]


def test_the_person_may_choose_another_date(blocks):
    registry.register(FIRST, by="ada")
    blocks(5)
    accept(effective_from="2024-06-01")
    assert not blocks(1)


def test_runs_follow_their_drift_to_the_proposal_that_replaces_theirs(tmp_path, gate):
    registry.register(FIRST, by="ada")
    for day, value in ((1, "1"), (2, "1.5")):
        gate(
            write(tmp_path / f"{day}.csv", f"id,x\n1,{value}\n"), "c", run_id=str(day), logical_date=june(day)
        )
    assert [one.run.run_id for one in registry.held_runs(accept().id).runs] == ["1", "2"]
    assert registry.show("c").effective_from == june(1)


def test_a_run_that_accepts_passes_as_of_its_own_date(blocks):
    registry.register(FIRST, by="ada", auto_accept="all")
    assert [blocks(5), blocks(3), blocks(1, "id,y")] == [False] * 3
    assert list(registry.resolve("c").paths) == ["id", "x"]


@pytest.mark.parametrize(("header", "versions"), [("id,x", 3), ("id,y", 4)])
def test_a_backfill_that_blocks_changes_only_the_days_before_the_next_version(blocks, header, versions):
    registry.register(FIRST, by="ada")
    blocks(5)
    accept()
    latest = registry.resolve("c")
    assert blocks(3, header)
    with pytest.raises(ConfigError, match="Choose an earlier date"):
        accept(effective_from=june(6))
    assert registry.impact(proposal_id=2).in_step
    assert accept().version == 3
    assert [blocks(2, "id"), blocks(3, header), blocks(4, header), blocks(5)] == [False] * 4
    assert (registry.resolve("c"), registry.show("c").version) == (latest, versions)


def test_registering_the_same_contract_moves_its_date():
    second = Contract("c", {"id": "bigint not null", "x": "int"})
    registry.register(FIRST, by="ada")
    registry.register(second, by="ada")
    for day, in_force in ((3, 2), (5, 1)):
        assert registry.register(second, by="bob", effective_from=june(day)) == registry.show("c")
        assert (registry.show("c").effective_from, registry.show("c", as_of=june(4)).version) == (
            june(day),
            in_force,
        )


def test_a_baseline_is_found_by_the_name_of_its_source(tmp_path):
    def run(folder, **options):
        source = Files(write(tmp_path / folder / "sp_new.csv", "id\n1\n"), contract=Baseline(), **options)
        run_checks(SchemaDrift(source), persist=True)

    run("north", name="sp_new")
    (entry,) = registry.list_contracts()
    assert registry.show("sp_new").name == registry.get_contract("sp_new").name == entry.name
    assert registry.configure("sp_new", by="ada", owner="bob").owner == "bob"
    assert (registry.proposals("sp_new"), registry.impact("sp_new").in_step) == ([], True)
    run("south")
    with pytest.raises(
        registry.NotFoundError, match=", ".join(one.name for one in registry.list_contracts())
    ):
        registry.show("sp_new")
