"""What a baseline learns after its first batch, and what a suspected rename or a lossy change proposes."""

from pathlib import Path

import pyarrow as pa
import pytest

from airflow_provider_drift import (
    Baseline,
    Contract,
    DatatypeValidation,
    Files,
    SchemaDrift,
    registry,
    run_checks,
)
from tests.support.gates import write

pytestmark = pytest.mark.usefixtures("local_store")


@pytest.fixture(params=[None, Baseline()], ids=["implied", "declared"])
def blocks(request, tmp_path):
    def run(name, content):
        feed = Files(write(tmp_path / name, content), contract=request.param, name="feed")
        return run_checks(SchemaDrift(feed), persist=True).blocked

    return run


@pytest.mark.parametrize(
    ("name", "empty", "good", "bad"),
    [
        ("a.csv", "id,n\n", "id,n\n1,2.5\n", "id,n\n1,abc\n2,def\n"),
        ("a.csv", "id,n\n1,\n", "id,n\n1,2.5\n", "id,n\n1,abc\n2,def\n"),
        ("a.jsonl", [{"id": 1, "n": None}], [{"id": 1, "n": 2.5}], [{"id": 1, "n": "abc"}]),
        ("a.jsonl", [{"n": []}], [{"n": [{"x": 2.5}]}], [{"n": [{"x": "abc"}]}]),
        ("a.parquet", {"id": [1], "n": pa.nulls(1)}, {"id": [1], "n": [2.5]}, {"id": [1], "n": ["abc"]}),
    ],
)
def test_types_are_learnt_when_values_arrive(blocks, name, empty, good, bad):
    batches = [empty, empty, good, good, empty, bad]
    assert [blocks(name, content) for content in batches] == [False] * 5 + [True]
    (entry,) = registry.list_contracts()
    assert entry.version == 2
    assert "gave the baseline their types" in registry.show(entry.name).note


def test_codes_stay_text_and_each_field_is_learnt_in_its_time(blocks):
    rows = ["", "A1,\n", "12,\n", "B2,3\n", "C3,many\nD4,few\n"]
    assert [blocks("a.csv", f"code,n\n{some}") for some in rows] == [False] * 4 + [True]
    (entry,) = registry.list_contracts()
    assert registry.resolve(entry.name) == Contract(
        entry.name, {"code": "string present", "n": "bigint present"}
    )


def test_a_late_code_in_a_large_file_is_no_drift(blocks):
    codes = "code,pad\n" + f"12,{'x' * 1000}\n" * 15_000 + "A1,x\n"
    assert [blocks("a.csv", text) for text in ("code,pad\n", codes, "code,pad\nB2,x\nC3,x\n")] == [False] * 3


def test_a_blocked_batch_teaches_nothing(blocks):
    assert [blocks("a.csv", text) for text in ("id,n\n", "id,n\n1,2\n3\n", "id,n\nx,y\n")] == [
        False,
        True,
        False,
    ]


def test_a_batch_without_values_does_not_hold_up_a_later_change(blocks):
    assert [blocks(f"{n}.csv", f"id,n\n{rows}") for n, rows in enumerate(["", "1,2\n", "1,2.5\n2,3.5\n"])][-1]
    (proposal,) = registry.proposals()
    assert [
        Path(name).name for name in registry.impact(proposal_id=proposal.id).steps[0].unreadable.names
    ] == ["1.csv"]


FIELDS = {"id": "bigint not null", "price": "double > 0", "site": "string"}


@pytest.mark.parametrize(
    ("files", "after"),
    [
        ({"a.csv": "id,unit_price,site\n1,2.5,x\n"}, {"unit_price": "double > 0"}),
        ({"a.csv": "id,cost,site\n1,2.5,x\n"}, {"cost": "double > 0"}),
        ({"a.jsonl": [{"id": 1, "cost": 2.5, "site": "x"}]}, {"cost": "double > 0"}),
        ({"a.parquet": {"id": [1], "cost": [2.5], "site": ["x"]}}, {"cost": "double > 0"}),
        (
            {"a.csv": "id,price,site\n1,2.5,x\n", "b.csv": "id,cost,site\n2,2.5,x\n"},
            {"cost": "double > 0 aliases ('price')"},
        ),
        ({"a.csv": "id,price,site\n1,low,x\n2,high,x\n"}, {"price": "string"}),
        ({"a.parquet": {"id": [1], "price": [[2.5]], "site": ["x"]}}, {"price": "list<double>"}),
    ],
)
def test_only_a_person_accepts_a_rename_or_a_lossy_change(tmp_path, gate, files, after):
    registry.register(Contract("c", FIELDS), by="test", auto_accept="safe")
    paths = [write(tmp_path / name, content) for name, content in files.items()]
    assert gate(paths, "c").blocked
    (proposal,) = registry.proposals()
    expected = Contract("c", {"id": FIELDS["id"], **after, "site": "string"})
    assert set(proposal.contract.fields) == set(expected.fields)
    registry.accept(proposal.id, by="test", base_version=1)
    assert not gate(paths, "c").blocked


@pytest.mark.parametrize("contract", ["stored", "baseline", "source"])
def test_a_secret_that_became_a_key_is_never_stored(tmp_path, sqlite, contract):
    secret = "123-45-6789"
    records = [{"id": 1, "ssn": {secret: 1, "alice": 2}, "new": [{secret: 1}], secret: 1}]
    registry.register(Contract("c", {"id": "bigint", "ssn": "string"}), by="test")
    declared = {"stored": "c", "baseline": Baseline(), "source": None}[contract]
    feed = Files(write(tmp_path / "a.jsonl", records), contract=declared, sensitive="ssn")
    check = SchemaDrift(feed) if declared else DatatypeValidation(feed, inherit="source")
    report = run_checks(check, persist=True)
    stored = [one.contract for one in registry.proposals()]
    stored += [registry.resolve(entry.name) for entry in registry.list_contracts()]
    assert len(stored) == (2 if declared else 1)
    assert not any(word in str([report.to_dict(), stored]) for word in (secret, "alice"))
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.parent.rglob("*.db*"))
