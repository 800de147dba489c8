"""Accepting a new name as an alias of ours."""

from datetime import UTC, datetime

import pytest

from airflow_provider_drift import ConfigError, Contract, Files, registry, run_checks
from airflow_provider_drift.cli.main import main
from tests.support.gates import write

pytestmark = pytest.mark.usefixtures("local_store")
PLACES = Contract("c", {"id": "bigint", "latitude": "double not null <= 90"}, unique=[("id", "latitude")])


def names(contract):
    return [field.names for field in contract.fields]


def accept(**choice):
    (proposal,) = registry.proposals()
    return registry.accept(proposal.id, by="ada", base_version=proposal.base_version, **choice)


def test_old_and_new_files_pass_and_nothing_downstream_changes(gate, tmp_path):
    registry.register(PLACES, by="ada")
    registry.derive("copy", "c", by="ada")
    registry.derive("north", sql="SELECT latitude FROM c", by="ada")
    assert not gate(write(tmp_path / "a.csv", "id,latitude\n1,2.5\n"), "c").blocked
    for name in ("Lat", "lat_deg"):
        assert gate(write(tmp_path / f"{name}.csv", f"id,{name}\n1,2.5\n"), "c").blocked
        assert accept(keep_names=True).accepted == [f"alias:latitude={name}"]
    assert not gate(tmp_path, "c", severities={"duplicate_key": "low"}).blocked
    latest = registry.show("c").contract
    assert (names(latest)[1], latest.unique) == (("latitude", "Lat", "lat_deg"), PLACES.unique)
    assert registry.impact("c").in_step
    assert [change.safe for change in registry.diff("c@1", "c@3")] == [True]
    assert [change.breaks_data for change in registry.diff("c@3", "c@1")] == [True]


@pytest.mark.parametrize(
    ("choice", "expected"), [({}, ("Lat", "latitude")), ({"keep_names": True}, ("latitude", "Lat"))]
)
def test_a_batch_with_both_names_passes_whichever_is_kept(gate, tmp_path, choice, expected):
    registry.register(PLACES, by="ada")
    write(tmp_path / "in/a.csv", "id,latitude\n1,2.5\n")
    write(tmp_path / "in/b.csv", "id,Lat\n2,2.5\n")
    assert gate(tmp_path / "in", "c").blocked
    accept(**choice)
    assert names(registry.show("c").contract)[1] == expected
    assert not gate(tmp_path / "in", "c").blocked


def test_a_wrong_guess_is_paired_by_hand(gate, tmp_path):
    registry.register(Contract("c", {"site.zip": "string", "site.city": "string not null"}), by="ada")
    path = write(tmp_path / "a.jsonl", [{"site": {"zip": "1", "city_size": 5, "town": "Rome"}}])
    gate(path, "c")
    assert registry.proposals()[0].renames == {"site.city": "site.city_size"}
    for aliases, complaint in [
        ({"site.zip": "site.town"}, "neither"),
        ({"site.city": "town"}, "no new name"),
    ]:
        with pytest.raises(ConfigError, match=complaint):
            accept(aliases=aliases)
    accept(aliases={"site.city": "site.town"})
    members = registry.show("c").contract.fields[0].type.fields
    assert {f.names: f.required for f in members} == {
        ("zip",): False,
        ("city", "town"): True,
        ("city_size",): False,
    }
    assert not gate(path, "c").blocked


def test_the_command_edits_a_contract_file(gate, tmp_path):
    file = write(tmp_path / "c.odcs.yaml", "# Ours.\n" + PLACES.to_odcs())
    for name, option in [("Lat", "--keep-names"), ("y=", "--alias=latitude=y=")]:
        path = write(tmp_path / "a.csv", f"id,{name}\n1,2.5\n")
        assert gate(path, str(file)).blocked
        (proposal,) = registry.proposals()
        base = f"--base-version={proposal.base_version}"
        assert main(["contracts", "accept", str(proposal.id), base, option, "--write"]) == 0
        assert not gate(path, str(file)).blocked
    assert names(Contract.from_odcs(file))[1] == ("latitude", "Lat", "y=")
    assert file.read_text().startswith("# Ours.")


def test_an_old_batch_proposes_no_removal_of_later_fields(tmp_path):
    def check(day, text):
        files = Files(write(tmp_path / f"{day}.csv", text), contract="c")
        run_checks(sources=files, persist=True, logical_date=f"2024-01-0{day}")
        return [change.id for proposal in registry.proposals() for change in proposal.changes]

    registry.register(Contract("c", {"id": "smallint"}), by="ada")
    check(2, "id,note\n1,x\n")
    accept()
    assert check(1, "id\n1\n") == []
    assert check(1, "id\n40000\n") == ["retype:id"]
    assert check(3, "id\n1\n") == ["retype:id", "remove:note"]


def test_later_batches_that_pass_leave_the_proposal_of_a_blocked_one(gate, tmp_path):
    def check(day, text):
        path, date = write(tmp_path / f"{day}.csv", text), datetime(2024, 1, day, tzinfo=UTC)
        return gate(path, "c", run_id=str(day), logical_date=date, is_dated=True).blocked

    registry.register(PLACES, by="ada")
    clean = "id,latitude\n1,2.5\n"
    assert check(3, "id,latitude,x\n1,2.5,x\n") is False
    assert check(1, "id,Lat\n1,2.5\n")
    assert [check(2, clean), check(3, clean)] == [False, False]
    assert {"latitude": "Lat"} in [proposal.renames for proposal in registry.proposals()]
