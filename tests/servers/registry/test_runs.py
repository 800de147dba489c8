"""What a run proposes, and when it changes a contract."""

import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from airflow_provider_drift import (
    Baseline,
    Contract,
    ContractError,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
    Stored,
    Table,
    registry,
    run_checks,
)
from airflow_provider_drift.model.errors import StoreError
from tests.support.gates import found, write

pytestmark = pytest.mark.usefixtures("local_store")
ID = {"id": "bigint not null"}


@pytest.mark.parametrize(
    ("fields", "files", "expected"),
    [
        (
            ID,
            {"a.csv": "id,n,x,day,zip,ok\n1,2,2.5,2024-01-05,007,true\n"},
            ID | {"n": "bigint", "x": "double", "day": "date", "zip": "string", "ok": "boolean"},
        ),
        (ID | {"qty": "int >= 0"}, {"a.csv": "id,quantity\n1,2\n"}, ID | {"quantity": "int >= 0"}),
        (ID | {"qty": "int >= 0"}, {"a.csv": "id,qty\n1,2.5\n2,3.5\n"}, ID | {"qty": "double >= 0"}),
        (ID | {"qty": "int >= 0"}, {"a.csv": "id,qty\n1,few\n2,many\n"}, ID | {"qty": "string"}),
        (ID | {"qty": "int"}, {"a.csv": "id\n1\n"}, ID),
        (
            ID | {"n": "int not null"},
            {"a.csv": "id\n1\n", "b.csv": "id,n\n2,2\n"},
            ID | {"n": "int not null omittable"},
        ),
        (ID | {"qty": "int"}, {"a.csv": "id,quantity\n1,\n"}, ID | {"quantity": "int"}),
        ({"m": "map<string, int>"}, {"a.jsonl": [{"m": {"a": "x"}}]}, {"m": "map<string, string>"}),
        ({"n": "int"}, {"a.parquet": {"n": [2**40]}}, {"n": "bigint"}),
        (ID, {"a.parquet": {"id": [1, None]}}, {"id": "bigint"}),
        (
            {"site.city": "string", "lines[].qty": "int"},
            {
                "a.jsonl": [
                    {"site": {"city": "x", "lat": 1.5}, "lines": [{"quantity": 1}], "tags": {"a": [1]}}
                ]
            },
            {
                "site.city": "string",
                "site.lat": "double",
                "lines[].quantity": "int",
                "tags.a": "list<bigint>",
            },
        ),
    ],
)
def test_the_proposal_is_the_contract_that_fits(tmp_path, gate, fields, files, expected):
    registry.register(Contract("c", fields), by="test")
    paths = [write(tmp_path / name, content) for name, content in files.items()]
    gate(paths, "c")
    (proposal,) = registry.proposals()
    assert proposal.contract == Contract("c", expected)
    registry.accept(proposal.id, by="test", base_version=1)
    assert not gate(paths, "c").blocked
    assert registry.proposals() == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,n\n1,1\n2,2\n3,oops\n"),
        ("a.csv", "id,other\n1,2\n3,4,5\n"),
        ("a.csv", "n,id\n1,2\n"),
        ("a.jsonl", [{"id": 1}]),
    ],
)
def test_bad_data_and_other_spellings_propose_nothing(tmp_path, gate, name, content):
    registry.register(Contract("c", ID | {"n": "int"}), by="test", auto_accept="all")
    assert gate(write(tmp_path / name, content), "c").issues
    assert registry.proposals(state=None) == []


@pytest.mark.parametrize(
    ("policy", "header", "version"),
    [("none", "id,n,x", 1), ("safe", "id,n,x", 2), ("safe", "id,x,y", 1), ("all", "id,x,y", 2)],
)
def test_a_run_accepts_only_what_the_contract_allows(tmp_path, gate, policy, header, version):
    registry.register(Contract("c", ID | {"n": "int not null"}, closed=True), by="test", auto_accept=policy)
    path = write(tmp_path / "a.csv", f"{header}\n1,2,3\n")
    assert run_checks(SchemaDrift(Files(path, contract="c"))).blocked
    assert registry.proposals(state=None) == []
    assert gate(path, "c").blocked is (version == 1)
    assert registry.show("c").version == version


def test_no_run_makes_partitions_unreadable(tmp_path, gate):
    registry.register(Contract("c", ID | {"qty": "int not null"}), by="test", auto_accept="all")
    gate(write(tmp_path / "1.csv", "id,qty\n1,2\n"), "c")
    assert gate(write(tmp_path / "2.csv", "id,quantity\n1,2\n"), "c").blocked
    assert len(registry.proposals()) == 1
    assert not gate(write(tmp_path / "1.csv", "id,quantity\n1,2\n"), "c").blocked


def test_a_backfill_gets_its_version_and_proposes_nothing(tmp_path, gate):
    registry.register(Contract("c", ID), by="test", effective_from="2024-01-01")
    registry.register(Contract("c", ID | {"n": "int not null"}), by="test", effective_from="2024-06-01")
    path = write(tmp_path / "a.csv", "id,x\n1,2\n")
    for old in (
        "c@1",
        "c@2024-05-31",
        Stored("c", as_of="2024-05-31 23:00:00+00:00"),
        Stored("c", version="1"),
    ):
        assert found(gate(path, old)) == [("extra_field", "x", 1)]
    assert registry.proposals() == []
    assert gate(path, Stored("c", as_of="2024-06-01")).blocked


def test_a_report_names_the_version_that_it_checked_against(tmp_path, gate):
    registry.register(Contract("c", ID), by="test")
    registry.register(Contract("c", ID | {"n": "int"}), by="test")
    for contract, version in (("c@1", 1), ("c", 2)):
        report = gate(write(tmp_path / "a.csv", "id,n\n1,2\n"), contract)
        assert {entry["contract_version"] for entry in report.coverage} == {version}
        assert f"against c version {version}" in str(report)


def test_the_first_batch_that_passes_is_the_baseline(tmp_path, gate):
    assert gate(write(tmp_path / "0.csv", ""), Baseline()).blocked
    assert gate(write(tmp_path / "0.csv", "a,b\n1,2\n3\n"), Baseline()).blocked
    assert registry.list_contracts() == []
    assert gate(write(tmp_path / "1.csv", "id,day\n1,2024-01-05\n"), Baseline()).issues == []
    report = gate(write(tmp_path / "2.csv", "id\n1\n"), Baseline())
    assert (report.blocked, found(report)) == (True, [("missing_field", "day", 1)])
    assert [(entry.version, entry.pending, entry.dag_ids) for entry in registry.list_contracts()] == [
        (1, 1, ["load"])
    ]


def test_drift_without_a_contract_keeps_a_baseline_that_types_no_key(tmp_path):
    known = write(tmp_path / "known.csv", "id\n7\n")

    def run(text):
        feed = Files(write(tmp_path / "feed.csv", text))
        return run_checks([SchemaDrift(feed), ReferentialIntegrity(feed, known, on="id")], persist=True)

    assert run("id,day\n7,2024-01-05\n").issues == []
    assert found(run("id,day\n07,2024-01-06\n")) == [("orphan", "id", 1)]
    assert found(run("id\n7\n")) == [("missing_field", "day", 1)]
    (proposal,) = registry.proposals()
    registry.accept(proposal.id, by="test", base_version=1)
    assert run("id\n7\n").issues == []


def test_accepting_drift_from_a_file_yields_the_edited_file(tmp_path, gate):
    text = "# Ours.\n" + Contract("c", ID).to_odcs()
    file, path = write(tmp_path / "c.yaml", text), write(tmp_path / "a.csv", "id,x\n1,2.5\n")
    for _ in range(2):
        gate(path, "c.yaml", base_dir=tmp_path)
    (proposal,) = registry.proposals()
    write(file, text + "# Edited since.\n")
    with pytest.raises(registry.StaleError):
        registry.accept(proposal.id, by="test", base_version=1)
    write(file, text)
    edited = registry.accept(proposal.id, by="test", base_version=1).edited
    assert file.read_text() == text
    assert edited.startswith(text)
    assert gate(path, write(file, edited).name, base_dir=tmp_path).issues == []
    assert registry.show("c.yaml#c").contract == Contract("c", ID | {"x": "double"})


def test_without_its_store_a_stored_contract_gives_no_verdict(tmp_path, monkeypatch):
    registry.register(Contract("orders", ID), by="test")
    path = write(tmp_path / "a.csv", "id\n1\n")
    assert not run_checks(sources=Files(path, contract="orders")).blocked
    with pytest.raises(ContractError, match="Did you mean 'orders'"):
        run_checks(sources=Files(path, contract="order"))
    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", f"sqlite:///{tmp_path}/no/such/folder.db")
    for contract in ("orders", Baseline("orders")):
        with pytest.raises(StoreError):
            run_checks(sources=Files(path, contract=contract))


def test_a_local_contract_needs_no_store_and_no_airflow(tmp_path):
    Contract("c", ID).to_odcs(tmp_path / "c.yaml")
    write(tmp_path / "a.csv", "x\n1\n")
    script = """
import sys
from airflow_provider_drift import Files, run_checks
assert run_checks(sources=Files("a.csv", contract="c.yaml")).blocked
print(sorted({"airflow", "sqlalchemy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"


DATA = {"id": [1], "name": ["x"], "score": [1.5]}


@pytest.mark.parametrize(
    "schema",
    [
        pa.table(DATA),
        pa.table(DATA).schema,
        pd.DataFrame(DATA),
        pd.DataFrame(DATA).set_index("id"),
        pl.DataFrame(DATA),
        pl.DataFrame(DATA).schema,
        pl.LazyFrame(DATA),
    ],
)
def test_a_task_sets_its_output_schema(schema):
    registry.register(Contract("out", {"id": "int not null", "name": "varchar(9) sensitive"}), by="test")
    assert [registry.set_schema("out", schema, by="task").version for _ in range(2)] == [2, 2]
    assert registry.resolve("out") == Contract(
        "out", ID | {"name": "varchar(9) sensitive", "score": "double"}
    )


def test_a_task_must_confirm_that_it_breaks_other_partitions():
    registry.set_schema("out", pa.table({"x": ["a"]}), by="task", partition="day=1")
    registry.set_schema("out", pa.table({"x": [1.5]}), by="task", partition="day=1")
    with pytest.raises(registry.UnreadablePartitionsError, match="day=1"):
        registry.set_schema("out", pa.table({"x": [True]}), by="task", partition="day=2")
    with pytest.raises(ContractError):
        registry.set_schema("out", [1], by="task")


def test_a_table_proposes_its_own_types(postgres, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", postgres.connection_json())
    postgres.execute("CREATE TABLE t (id bigint not null, site varchar(20), price numeric(8,2))")
    registry.register(Contract("c", ID | {"site": "varchar(9)"}), by="test")
    run_checks(SchemaDrift(Table("t", conn_id="warehouse", contract="c")), persist=True)
    (proposal,) = registry.proposals()
    assert proposal.contract == Contract("c", ID | {"site": "varchar(20)", "price": "decimal(8,2)"})
