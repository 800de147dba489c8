"""``airflow-drift contracts``."""

import json
import shlex

import pytest

from airflow_provider_drift import Contract, registry
from airflow_provider_drift.cli.main import main
from tests.support.gates import write

pytestmark = pytest.mark.usefixtures("local_store")
ID = {"id": "bigint not null"}


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Contract("orders", ID).to_odcs("orders.yaml")

    def run(line, code=0):
        capsys.readouterr()
        assert main(["contracts", *shlex.split(line)]) == code
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in line else printed

    return run


@pytest.mark.parametrize(("fields", "code"), [(ID, 0), (ID | {"x": "int"}, 0), ({"id": "string"}, 1)])
def test_diff_fails_on_a_breaking_change(cli, monkeypatch, fields, code):
    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", "sqlite:///no/such/folder.db")
    Contract("orders", fields).to_odcs("new.yaml")
    assert ("breaks readers" in cli("diff orders.yaml new.yaml", code)) is bool(code)


def test_from_drift_to_the_derived_contract(cli, tmp_path, gate):
    cli("register orders.yaml --by me")
    cli("register --name lake --from orders --table dw.lake")
    gate(write(tmp_path / "a.csv", "id,price,note\n1,2.5,x\n"), "orders")
    assert [(one["name"], one["pending"]) for one in cli("list --json")] == [("lake", 0), ("orders", 1)]
    assert cli("list").splitlines()[2].split() == ["orders", "1", "1", "-", "-", "load"]
    assert "add:price" in cli("show orders")
    assert 'ALTER TABLE "dw"."lake" ADD COLUMN "price" DOUBLE PRECISION;' in cli("impact orders")
    (proposal,) = cli("show orders --json")["proposals"]
    cli(f"accept {proposal['id']} --base-version 7", 2)
    cli(f"accept {proposal['id']} --base-version 1 --only add:price")
    cli(f"ignore {cli('propagate --json', 1)['steps'][1]['proposal_id']} --base-version 1")
    assert "ignored" in cli("propagate")
    cli("register orders.yaml")
    assert Contract.from_odcs(cli("show orders@2 --odcs")) == Contract("orders", ID | {"price": "double"})
    assert cli("propagate --accept --json")["in_step"]


def test_accept_writes_a_file_on_request(cli, tmp_path, gate):
    gate(write(tmp_path / "a.csv", "id,x\n1,2\n"), "orders.yaml")
    cli(f"accept {registry.proposals()[0].id} --base-version 1 --write")
    assert Contract.from_odcs("orders.yaml") == Contract("orders", ID | {"x": "bigint"})
