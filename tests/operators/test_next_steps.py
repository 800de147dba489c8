"""How the log of a gate that did not pass ends."""

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift import Contract, DriftGateOperator, Files, Table, registry
from airflow_provider_drift.model.errors import UnreachableError
from tests.support.services import free_port
from tests.support.tasks import TaskInstance
from tests.support.workplace import empty_store, workplace  # noqa: F401

PAGES = "http://127.0.0.1:8080/team/drift"
RUN = "dag_id=dag&run_id=run"


@pytest.fixture
def steps(workplace, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", PAGES.removesuffix("drift"))
    registry.register(Contract("orders", {"id": "int not null", "name": "string not null"}), by="ada")

    def run(source, ti=None, **options):
        if isinstance(source, str):
            (workplace / "orders.csv").write_text(source)
            source = Files(workplace / "orders.csv", contract="orders")
        with DAG("dag") as dag:
            gate = DriftGateOperator(task_id="task", sources=[source], **options)
        with pytest.raises((AirflowFailException, UnreachableError)) as raised:
            gate.execute({"ti": ti or TaskInstance(), "dag": dag})
        return str(raised.value).splitlines()[1:]

    return run


def test_drift_leads_to_its_proposal(steps):
    assert steps("id\n1\n") == [
        f"If the change is intended, accept proposal 1, then rerun the gate: {PAGES}/proposals/1?{RUN}",
        f"To let issue 1 pass as it is, waive it: {PAGES}/issues/1",
    ]
    registry.ignore(1, base_version=1, by="ada")
    assert steps("id\n1\n")[0].startswith("Proposal 1 for this change was ignored.")


def test_a_bad_value_leads_to_the_source_and_not_to_a_proposal_that_would_not_help(steps):
    assert steps("id,name,more\n1,a,b\n2,a,b\n,a,b\n") == [
        "Fix the source, then rerun the gate.",
        f"To let issue 1 pass as it is, waive it: {PAGES}/issues/1",
    ]


def test_a_gate_that_stores_nothing_has_nothing_to_accept_or_waive(steps):
    assert steps("id\n1\n", persist=False) == ["Fix the source, then rerun the gate."]


def test_an_empty_delivery_is_waited_for(steps, workplace):  # noqa: F811
    assert steps(Files(workplace / "*.csv", contract="orders"))[0].endswith("once the data has arrived.")


def test_a_faulty_declaration_blames_no_source(steps, workplace):  # noqa: F811
    (workplace / "a.csv").write_text("id\n1\n")
    assert "Mend the declaration" in steps(Files(workplace / "a.csv", contract="ordres"))[-1]


@pytest.mark.parametrize(
    ("retries", "said"), [(2, "will retry: this was try 1 of 3"), (0, "no retry is left")]
)
def test_an_outage_says_whether_airflow_tries_again(steps, monkeypatch, retries, said):
    monkeypatch.setenv("AIRFLOW_CONN_DOWN", f"postgres://nobody@127.0.0.1:{free_port()}/shop")
    (step,) = steps(Table("orders", conn_id="down", contract="orders"), TaskInstance(max_tries=retries))
    assert said in step
