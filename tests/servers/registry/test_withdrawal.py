"""A proposal goes when the batch that drifted is mended, and not before."""

import pytest

from airflow_provider_drift import Contract, Files, recheck, registry, run_checks
from tests.support.gates import write

CONTRACT = Contract("c", {"id": "bigint not null", "qty": "int not null"})
CLEAN, DRIFTED = "id,qty\n1,2\n", "id\n1\n"

pytestmark = pytest.mark.usefixtures("local_store")


@pytest.fixture(params=["stored", "file"])
def contract(request, tmp_path, local_store):
    if request.param == "file":
        return str(write(tmp_path / "c.odcs.yaml", CONTRACT.to_odcs()))
    registry.register(CONTRACT, by="test")
    return "c"


def states():
    return [proposal.state for proposal in registry.proposals(state=None)]


@pytest.mark.parametrize("how", ["retry", "new run", "recheck", "outside a DAG"])
def test_mending_the_batch_withdraws_its_proposal_until_the_drift_returns(tmp_path, gate, contract, how):
    path = write(tmp_path / "a.csv", DRIFTED)
    gate(path, contract)
    write(path, CLEAN)
    {
        "retry": lambda: gate(path, contract, try_number=2),
        "new run": lambda: gate(path, contract, run_id="later"),
        "recheck": lambda: recheck(by="test"),
        "outside a DAG": lambda: run_checks(
            sources=Files(path, contract=contract, name="feed"), persist=True
        ),
    }[how]()
    assert states() == ["superseded"]
    gate(write(path, DRIFTED), contract, run_id="again")
    assert [(one.state, one.note) for one in registry.proposals(state=None)] == [("pending", None)]


@pytest.mark.parametrize(
    "runs",
    [
        [("monday", DRIFTED), ("tuesday", CLEAN)],
        [("monday", DRIFTED), ("tuesday", DRIFTED), ("tuesday", CLEAN)],
        [("monday", DRIFTED), ("monday", "id,qty\n1,2,3\n")],
        [("monday", "id,other\n1,x\n"), ("monday", DRIFTED)],
    ],
)
def test_a_proposal_stays_while_some_batch_may_need_it(tmp_path, gate, contract, runs):
    for day, content in runs:
        gate(write(tmp_path / f"{day}.csv", content), contract, run_id=day)
    assert set(states()) == {"pending"}
