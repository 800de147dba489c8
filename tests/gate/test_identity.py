"""Which source and which batch a run is about."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import jinja2
import pytest

from airflow_provider_drift import (
    Baseline,
    Contract,
    Files,
    ReferentialIntegrity,
    Table,
    changed_files,
    checked_files,
    recheck,
    run_checks,
    store,
)
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.recording import record
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.operators.templating import Origins, rendered

ORDERS = Contract("orders", {"id": "bigint not null", "qty": "bigint not null"}, primary_key="id")
GOOD, SHORT, SWAPPED, BAD = "id,qty\n1,2\n", "id\n1\n", "qty,id\n2,1\n", "id,qty\n1,2\n2,x\n"


@pytest.fixture(autouse=True)
def _store(tmp_path, monkeypatch):
    for name in ("drift_default", "east", "west"):
        monkeypatch.setenv(
            f"AIRFLOW_CONN_{name.upper()}", f'{{"conn_type": "sqlite", "host": "{tmp_path / name}"}}'
        )
    store.upgrade()


@pytest.fixture
def orders(tmp_path):
    def delivered(path, text, **options):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
        return Files(tmp_path / path, **{"name": "orders", "contract": ORDERS} | options)

    return delivered


def check(source, date=None):
    return run_checks(sources=source, persist=True, logical_date=date)


def gate(source, day, *, dag="etl", task="gate", index=-1, bundle=None, computed=False):
    """What an operator does, without Airflow."""
    file = (
        {"fileloc": f"{bundle}/etl.py", "relative_fileloc": "etl.py", "bundle_name": "git"} if bundle else {}
    )
    context = {
        "dag": SimpleNamespace(dag_id=dag, **file),
        "ti": SimpleNamespace(task_id=task, bundle_instance=SimpleNamespace(version=day)),
    }
    origins = Origins(context, templates := jinja2.Environment())

    def render(value):
        return templates.from_string(value).render(ds=day, env=dag) if isinstance(value, str) else value

    source = origins.computed(source if computed else rendered(source, render, origins.written))
    date = datetime.fromisoformat(day).replace(tzinfo=UTC)
    options = Options(persist=True, run=RunRef(dag, day, task, index), logical_date=date)
    record(outcome := run_gate([], [source], options), options)
    return outcome.report


def states():
    return [issue.state for issue in store.fetch_issues(state=None, sort="id")]


def waive_all():
    for issue in store.fetch_issues():
        store.waive(issue.id, by="ada", reason="Known.", until=datetime(2100, 1, 1, tzinfo=UTC))


def fill(path, rows):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"CREATE TABLE orders (id int, qty int); INSERT INTO orders VALUES {rows}")


def test_namesakes_share_no_issue_resolution_or_waiver(orders):
    assert check(orders("dev/orders.csv", SHORT)).blocked
    waive_all()
    assert check(orders("prod/orders.csv", SHORT)).blocked
    assert not check(orders("dev/orders.csv", GOOD)).blocked
    assert states() == ["resolved", "open"]
    assert [(state.source, state.blocked) for state in store.source_states()] == [
        ("orders", False),
        ("orders", True),
    ]


@pytest.mark.parametrize("computed", [False, True])
def test_one_declaration_may_lead_two_dags_to_other_files(orders, tmp_path, computed):
    template = Files(f"{tmp_path}/{{{{ env }}}}.csv", name="orders", contract=ORDERS)
    for dag, day, text in (("prod", "2024-06-01", SHORT), ("dev", "2024-06-02", GOOD)):
        source = orders(f"{dag}.csv", text)
        gate(source if computed else template, day, dag=dag, computed=computed)
    assert states() == ["open"]


def test_a_function_may_give_its_source_another_path_each_day(orders):
    gate(orders("a.csv", GOOD), "2024-06-01", computed=True)
    assert gate(orders("b.csv", SWAPPED), "2024-06-02", computed=True).blocked
    assert not gate(orders("c.csv", GOOD), "2024-06-03", computed=True).blocked
    assert states() == ["resolved"]


def test_a_new_path_keeps_the_baseline_and_the_order_of_columns(orders):
    assert not check(orders("mon.csv", GOOD, contract=Baseline())).blocked
    assert check(orders("tue.csv", SWAPPED, contract=Baseline())).blocked
    assert "missing_field" in {
        issue.kind for issue in check(orders("wed.csv", SHORT, contract=Baseline())).issues
    }


def test_a_namesake_in_another_dag_has_its_own_baseline_and_the_same_source_shares_it(orders):
    gate(orders("dev.csv", GOOD, contract=Baseline()), "2024-06-01", dag="dev")
    assert not gate(orders("prod.csv", "sku\nA\n", contract=Baseline()), "2024-06-01", dag="prod").issues
    assert gate(orders("prod.csv", GOOD, contract=Baseline()), "2024-06-02", dag="prod").issues
    assert gate(orders("dev.csv", "sku\nA\n", contract=Baseline()), "2024-06-02", dag="backfill").issues


def test_a_source_outlives_the_versions_of_its_bundle(orders, tmp_path):
    reports = []
    for version, text in enumerate((GOOD, "sku\nA\n", GOOD), 1):
        day, bundle = f"2024-06-0{version}", tmp_path / f"v{version}"
        orders(f"v{version}/in/{day}.csv", text)
        source = Files(f"{bundle}/in/{{{{ ds }}}}.csv", contract=Baseline())
        reports.append(gate(source, day, bundle=bundle))
    assert [bool(report.issues) for report in reports] == [False, True, False]
    assert set(states()) == {"resolved"}
    assert [state.source for state in store.source_states()] == ["in/{{ ds }}.csv"]
    assert checked_files(reports[-1], source) == [f"{bundle}/in/2024-06-03.csv"]


def test_tables_of_one_name_on_two_connections_are_two_sources(tmp_path):
    fill(tmp_path / "east", "(1, 2)")
    fill(tmp_path / "west", "(1, 2), (2, NULL)")
    east, west = (Table("orders", conn_id=name, contract=ORDERS) for name in ("east", "west"))
    assert run_checks([ReferentialIntegrity(east, west, on="id")], sources=[east, west], persist=True).blocked
    assert {state.place: state.blocked for state in store.source_states()} == {
        "east: orders": False,
        "west: orders": True,
    }
    check(east)
    assert store.fetch_issues(kind="null_value").total == 1


@pytest.mark.parametrize("path", ["orders.csv", "in/{}.csv"])
def test_a_backfill_neither_resolves_a_later_batch_nor_becomes_the_latest(orders, path):
    for day, text in (("2024-06-01", SHORT), ("2024-01-01", GOOD)):
        check(orders(path.format(day), text), day)
    assert states() == ["open"]
    assert [state.blocked for state in store.source_states()] == [True]
    check(orders(path.format("2024-07-01"), GOOD), "2024-07-01")
    assert states() == ["resolved"]
    # What July answered does not hold an earlier batch's issue open.
    for text in (SHORT, GOOD):
        check(orders(path.format("2024-02-01"), text), "2024-02-01")
    assert states() == ["resolved"]


def test_columns_are_compared_with_the_batch_before_or_else_the_one_after(orders):
    check(orders("orders.csv", GOOD), "2024-06-01")
    assert check(orders("orders.csv", SWAPPED), "2024-01-01").blocked
    waive_all()
    assert not check(orders("orders.csv", SWAPPED), "2024-01-01").blocked
    assert not check(orders("orders.csv", GOOD), "2024-06-02").issues
    assert not check(orders("orders.csv", SWAPPED), "2024-01-02").blocked


def test_the_same_bytes_are_the_same_batch(orders, tmp_path):
    first = check(source := orders("in/2024-06-01.csv", BAD), "2024-06-01")
    waive_all()
    shutil.copy(source.path[0], tmp_path / "copy")
    shutil.move(tmp_path / "copy", source.path[0])
    assert changed_files(first) == list(source.path)
    assert not check(source, "2024-06-02").blocked
    assert not check(orders("in/2024-06-03.csv", BAD), "2024-06-03").blocked
    assert states() == ["waived"]
    assert check(orders("in/2024-06-03.csv", BAD.replace("1,2", "1,3")), "2024-06-04").blocked


def test_an_unchanged_table_opens_no_twin(tmp_path):
    fill(tmp_path / "east", "(1, 2), (1, 3)")
    source = Table("orders", conn_id="east", contract=ORDERS)
    gate(source, "2024-06-01")
    waive_all()
    assert not gate(source, "2024-06-02").blocked
    assert [issue.occurrences for issue in store.fetch_issues(kind="duplicate_key")] == [2]


@pytest.mark.parametrize("others", [[{"index": 1}, {"index": 2}], [{"task": "second"}]])
def test_a_source_is_blocked_if_any_gate_of_its_run_blocked_it(orders, others):
    gate(orders("orders.csv", SHORT), "2024-06-01", index=0)
    for other in others:
        gate(orders("orders.csv", GOOD), "2024-06-01", **other)
    assert [state.blocked for state in store.source_states()] == [True]
    gate(orders("orders.csv", GOOD), "2024-06-01", index=0)
    assert [state.blocked for state in store.source_states()] == [False]


def test_a_recheck_is_about_the_source_as_its_dag_declared_it(orders, tmp_path):
    orders("etl.csv", SHORT)
    gate(Files(f"{tmp_path}/{{{{ env }}}}.csv", name="orders", contract=ORDERS), "2024-06-01")
    orders("etl.csv", GOOD)
    assert recheck(by="ada").resolved == [1]
