"""A waiver covers what the person saw, from a real file or table to the verdict."""

import os
from datetime import timedelta
from functools import partial
from itertools import count

import pytest

from airflow_provider_drift import (
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
    Split,
    Table,
    store,
)
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.recording import record
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.model.run import RunRef
from tests.support.gates import found, only, write
from tests.support.workplace import empty_store, workplace  # noqa: F401

pytestmark = pytest.mark.usefixtures("workplace")
ORDERS = Contract("orders", {"id": "int not null", "qty": "int not null"})
_runs = count()


def gate(*checks, dag="load", run_id=None, **options):
    options = Options(persist=True, run=RunRef(dag, run_id or str(next(_runs)), "gate"), **options)
    outcome = run_gate(checks, [], options)
    record(outcome, options)
    return outcome.report


def states():
    return [issue.state for issue in store.fetch_issues(state=None)]


def waive_all():
    """Return what the waivers say that they cover."""
    ids = [issue.id for issue in store.fetch_issues(state="open", severity="critical")]
    assert store.act_on(ids, "waive", by="ada", note="Known.", until=timedelta(days=7)).done == ids != []
    return " ".join(store.waiver_terms(ids, as_of=store.last_report_id()).values())


@pytest.fixture
def deliver(tmp_path):
    def deliver(*texts, name="orders", suffix="csv", contract=ORDERS):
        for old in (tmp_path / name).glob("*"):
            old.unlink()
        for number, text in enumerate(texts):
            path = write(tmp_path / name / f"{number}.{suffix}", text)
            os.utime(path, (next(_runs),) * 2)
        return Files(tmp_path / name, name=name, contract=contract)

    return deliver


def test_only_the_dags_that_had_reported_it(deliver):
    check = SchemaDrift(deliver("id\n1\n"))
    gate(check, dag="dev")
    assert "Only in the DAG dev." in waive_all()
    assert not gate(check, dag="dev").blocked
    report = gate(check, dag="prod")
    assert (report.blocked, "only for the DAGs that had reported" in str(report)) == (True, True)
    assert not gate(check, dag="dev").blocked


@pytest.mark.parametrize(
    ("bad", "good", "why"), [(1, 5, None), (2, 2, "it is for 1 file"), (1, 0, "about all of them")]
)
def test_no_more_files(deliver, bad, good, why):
    gate(SchemaDrift(deliver("id\n1\n", *["id,qty\n1,1\n"] * 3)))
    assert "qty missing, in at most 1 file of a batch, never in all" in waive_all()
    report = gate(SchemaDrift(deliver(*["id\n7\n8\n"] * bad, *["id,qty\n1,1\n"] * good)))
    assert report.blocked == bool(why)
    assert why is None or why in only(report).not_waived


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    ("values", "passes"),
    [
        ([1.5, 2.5, 3], True),
        ([7.5, 8.5, 9, 10], True),
        ([1.5, 2.5, 3.5], False),
        ([1.5, -1e30, 3], False),
        ([1.5, 2.5, *[3] * 3000, 1234.5], False),
    ],
)
def test_no_more_lost_values_and_none_of_another_form(deliver, suffix, values, passes):
    def batch(values):
        rows = [{"id": 1, "qty": value} for value in values]
        text = "id,qty\n" + "".join(f"1,{value}\n" for value in values)
        columns = {"id": [1] * len(values), "qty": list(map(float, values))}
        return SchemaDrift(deliver({"csv": text, "jsonl": rows, "parquet": columns}[suffix], suffix=suffix))

    gate(batch([1.5, 2.5, 3]))
    assert "in at most 2 rows, with values like '9.9'" in waive_all()
    assert gate(batch(values)).blocked != passes


def test_a_field_missing_from_some_records_is_not_waived_for_more_of_them(deliver):
    def batch(lacking, whole):
        return SchemaDrift(deliver([{"id": 1, "qty": 1}] * whole + [{"id": 1}] * lacking, suffix="jsonl"))

    gate(batch(1, 5))
    waive_all()
    assert [gate(batch(*rows)).blocked for rows in [(1, 9), (4, 5), (1, 0)]] == [False, True, True]


@pytest.mark.parametrize(("reference", "known"), [("id,name\n1,a\n2,b,extra\n", 1), ("id,name\n", None)])
def test_a_key_check_runs_once_the_fault_that_held_it_is_waived(deliver, reference, known):
    master = deliver(reference, name="master", contract=None)

    def check(key):
        return ReferentialIntegrity(deliver(f"id,qty\n{key},1\n"), master, on="id")

    assert len(gate(check(1)).issues) == 1
    waive_all()
    report = gate(check(7))
    assert (report.blocked, ("orphan", "id", 1) in found(report)) == (True, True)
    assert gate(check(1)).blocked == (known is None)


@pytest.mark.parametrize(
    ("orders", "master"),
    [
        (["qty\n1\n"], ["id\n1\n"]),
        (["id,qty\n7,1\n"], ["name\na\n"]),
        (["id,qty\n1,1\n", b"\0\1\2"], ["id\n1\n"]),
    ],
)
def test_a_key_check_that_cannot_run_goes_on_blocking(deliver, orders, master):
    check = ReferentialIntegrity(deliver(*orders), deliver(*master, name="master", contract=None), on="id")
    gate(SchemaDrift(check.source), check)
    assert "Nothing: this fault stands in the way of the check referential_integrity" in waive_all()
    report = gate(SchemaDrift(check.source), check)
    assert (report.blocked, "never lifts another check" in str(report)) == (True, True)


@pytest.mark.parametrize(
    ("texts", "passes"),
    [(["id,qty\n1,1\n", b"\0\1\2"], False), (["id,qty\n1,x\n"], False), (["id,qty\n1,x\n2,2\n"], True)],
)
def test_a_split_must_have_read_every_row_and_leave_some(deliver, tmp_path, texts, passes):
    split = Split(good=tmp_path / "good.csv", rejected=tmp_path / "bad.csv")
    check = DatatypeValidation(deliver(*texts), split=split)
    assert gate(check).blocked
    waive_all()
    assert (not gate(check).blocked, (tmp_path / "good.csv").exists()) == (passes, passes)


@pytest.mark.parametrize("engine", ["embedded", "database"])
@pytest.mark.parametrize("change", ["id = 99", "qty = 'y'"])
def test_rows_of_a_table_that_the_samples_leave_out(database, engine, change):
    rows = ", ".join(f"({n}, {n // 2}, 'x')" for n in range(120))
    database.execute("CREATE TABLE t (n int primary key, id int, qty text)", f"INSERT INTO t VALUES {rows}")
    contract = Contract("t", {"n": "int", "id": "int unique", "qty": "string pattern '^[0-9]+$'"})
    check = DatatypeValidation(Table("t", conn_id=database.conn_id, contract=contract))
    options = {"samples": 2, "engine": engine, "run_id": "monday"}
    gate(check, **options)
    assert waive_all().count("only while every affected row is unchanged") == 2
    assert not gate(check, **options).blocked
    database.execute(f"UPDATE t SET {change} WHERE n >= 118")
    assert gate(check, **options).blocked


@pytest.mark.parametrize("engine", ["embedded", "database"])
@pytest.mark.parametrize("kind", [ReferentialIntegrity, partial(CrossSourceConsistency, columns=["qty"])])
def test_a_waived_empty_table_does_not_excuse_rows_without_a_partner(sqlite, engine, kind):
    sqlite.execute(
        "CREATE TABLE a (id int, qty int)", "CREATE TABLE b (id int, qty int)", "INSERT INTO a VALUES (1, 1)"
    )
    check = kind(*(Table(name, conn_id=sqlite.conn_id) for name in "ab"), on="id")
    gate(check, engine=engine)
    waive_all()
    report = gate(check, engine=engine)
    assert (report.blocked, [issue.count for issue in report.issues if not issue.waiver]) == (True, [1])


@pytest.mark.parametrize("kind", [ReferentialIntegrity, partial(CrossSourceConsistency, columns=["qty"])])
def test_a_waived_absent_reference_does_not_either(deliver, tmp_path, kind):
    check = kind(deliver("id,qty\n1,1\n"), Files(tmp_path / "absent.csv"), on="id")
    gate(check)
    waive_all()
    assert gate(check).blocked


def test_a_lossy_type_in_a_table_is_bounded_too(postgres):
    postgres.execute("CREATE TABLE t (id int not null, qty float8 not null)", "INSERT INTO t VALUES (1, 1.5)")
    check = SchemaDrift(Table("t", conn_id=postgres.conn_id, contract=ORDERS))
    gate(check)
    waive_all()
    assert not gate(check).blocked
    postgres.execute("UPDATE t SET qty = 'NaN'")
    assert "not for values like 'NaN'" in only(gate(check)).not_waived


def test_a_masked_value_is_waived_only_in_the_same_bytes(deliver):
    contract = Contract("people", {"id": "int", "pin": {"type": "int", "sensitive": True}})
    check = DatatypeValidation(deliver("id,pin\n1,12x4\n", contract=contract))
    gate(check, run_id="monday")
    assert "only while the data is unchanged" in waive_all()
    assert not gate(check, run_id="monday").blocked
    deliver("id,pin\n1,56x8\n")
    assert gate(check, run_id="monday").blocked


def test_a_masked_value_in_a_table_is_waived_for_its_row(sqlite):
    sqlite.execute(
        "CREATE TABLE t (id integer primary key, pin text)", "INSERT INTO t VALUES (1, 'a'), (2, '1')"
    )
    contract = Contract("t", {"id": "bigint", "pin": {"type": "int", "sensitive": True}})
    check = DatatypeValidation(Table("t", conn_id=sqlite.conn_id, contract=contract))
    gate(check, run_id="monday")
    waive_all()
    assert not gate(check, run_id="monday").blocked
    sqlite.execute("UPDATE t SET pin = CASE id WHEN 1 THEN '1' ELSE 'a' END")
    assert gate(check, run_id="monday").blocked


@pytest.mark.parametrize(
    "text", ["id,qty\n1,x\n2,2\n3,3\n", "id,qty\n" + "1,x\n" * 50, "id,qty\n1,1\n2,2,2\n"], ids=str.__len__
)
def test_the_same_bytes_delivered_again_are_still_waived(deliver, text):
    gate(DatatypeValidation(deliver(text)))
    waive_all()
    assert not gate(DatatypeValidation(deliver(text))).blocked
    assert states() == ["waived"]
    assert "does not apply" in only(gate(DatatypeValidation(deliver(f"{text}4,4\n")))).not_waived


@pytest.mark.parametrize("keys", [1, 30])
def test_duplicates_in_an_unchanged_table_are_waived_in_a_new_run(sqlite, keys):
    rows = ", ".join(f"({n // 2})" for n in range(2 * keys))
    sqlite.execute("CREATE TABLE t (id int)", f"INSERT INTO t VALUES {rows}")
    check = DatatypeValidation(Table("t", conn_id=sqlite.conn_id, contract={"id": "bigint unique"}))
    gate(check)
    waive_all()
    assert (gate(check).blocked, states()) == (False, ["waived"])
    sqlite.execute(f"UPDATE t SET id = 777 WHERE id = {keys - 1}")
    assert gate(check).blocked


def test_another_source_of_the_same_name_is_not_waived(tmp_path):
    dev, prod = (
        SchemaDrift(Files(write(tmp_path / f"{team}.csv", "id\n1\n"), name="orders", contract=ORDERS))
        for team in ("dev", "prod")
    )
    gate(dev)
    waive_all()
    assert "another source of this name" in only(gate(prod)).not_waived


def test_a_waiver_is_for_one_rule_and_never_for_a_column_that_it_needs(deliver):
    def blocks(text, **rules):
        contract = Contract("orders", {"id": "int", "qty": "int"}, rules=rules)
        return gate(DatatypeValidation(deliver(text, contract=contract)), run_id="same").blocked

    assert blocks("id,qty\n1,0\n", r="qty > id")
    waive_all()
    assert not blocks("id,qty\n1,0\n", r="qty > id")
    assert blocks("id,qty\n1,-1\n", r="qty > id")
    assert blocks("id,qty\n1,0\n", r="qty > id", s="qty > id")
    assert blocks("id,qty\n1,0\n", r="qty = id")
    assert blocks("id\n1\n", r="qty > id")
    (missing,) = (issue.id for issue in store.fetch_issues() if issue.kind == "missing_field")
    assert "the rule 'r'" in store.waiver_terms([missing], as_of=store.last_report_id())[missing]
