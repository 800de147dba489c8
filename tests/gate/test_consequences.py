"""Drift is critical exactly where a load would lose values or load wrong ones."""

from datetime import date, datetime

import pyarrow as pa
import pytest

from airflow_provider_drift import (
    Column,
    Contract,
    DatatypeValidation,
    Files,
    SchemaDrift,
    Split,
    run_checks,
    store,
)
from tests.servers.registry.conftest import gate, local_store  # noqa: F401
from tests.support.gates import only, source, write

ITEMS = {"id": "int not null", "price": "decimal(8,2)", "qty": "int"}


def severities(report):
    return {(issue.kind.value, issue.field): issue.severity.value for issue in report.issues}


def split(tmp_path, **limits):
    return Split(tmp_path / "good.parquet", tmp_path / "rejected.csv", **limits)


@pytest.mark.parametrize("check", [SchemaDrift, DatatypeValidation])
@pytest.mark.parametrize(
    ("name", "content", "renamed"),
    [
        ("a.csv", "id,qty,unit_price\n1,2,3.50\n", "unit_price"),
        ("a.csv", "id,cost,qty\n1,3.50,2\n", "cost"),
        ("a.csv", "id;cost;qty\n1;3,50;2\n", "cost"),
        ("a.csv", "id,colour,cost,qty\n1,red,3.50,2\n", "cost"),
        ("a.parquet", {"id": [1], "cost": [3.5], "qty": [2]}, "cost"),
        ("a.jsonl", [{"id": 1, "unit_price": 3.5}], "unit_price"),
        ("a.jsonl", [{"id": 1, "cost": 3.5, "qty": 2}], "cost"),
        ("a.jsonl", [{"id": 1, "price": 3.5}, {"id": 2}, {"id": 3, "unitPrice": 1}], "unitPrice"),
        ("a.csv", "id,qty\n1,2\n", None),
        ("a.csv", "id,colour,qty\n1,red,2\n", None),
        ("a.csv", "id,shipped,qty\n1,2024-01-05,2\n", None),
        ("a.csv", "id,qty,weight\n1,2,3.50\n", None),
        ("a.parquet", {"id": [1], "colour": ["red"], "qty": [2]}, None),
        ("a.jsonl", [{"id": 1, "price": 3.5, "price_note": "x"}, {"id": 2}], None),
        ("a.jsonl", [{"id": 1}] * 9 + [{"id": 2, "weight": 1.5}], None),
    ],
)
def test_an_optional_field_that_may_have_been_renamed_blocks(tmp_path, check, name, content, renamed):
    report = run_checks(check(source(tmp_path / name, content, ITEMS)))
    critical = [
        (i.kind, i.field, i.details.get("renamed_to")) for i in report.issues if i.severity == "critical"
    ]
    assert critical == [("missing_field", "price", renamed)] * bool(renamed)


def test_a_rename_inside_a_struct_blocks(tmp_path):
    data = source(tmp_path / "a.jsonl", [{"site": {"town": "Oslo"}}], {"site.city": "string"})
    report = run_checks(sources=data)
    assert (report.blocked, report.issues[0].details["renamed_to"]) == (True, "site.town")


@pytest.mark.parametrize("with_validation", [False, True])
@pytest.mark.parametrize(
    ("name", "values", "declared", "expected"),
    [
        ("a.parquet", pa.array([1], pa.int8()), "int", "medium"),
        ("a.parquet", [1.0, None], "int", "medium"),
        ("a.parquet", [1.0, 1.5], "int", "critical"),
        ("a.parquet", ["1", "2"], "int", "medium"),
        ("a.parquet", ["1", "abc"], "int", "critical"),
        ("a.parquet", [datetime(2024, 1, 5)], "date", "medium"),
        ("a.parquet", [datetime(2024, 1, 5, 1)], "date", "critical"),
        ("a.parquet", [[1]], "int", "critical"),
        ("a.parquet", [date(2024, 1, 5)], "double", "critical"),
        ("a.parquet", [[1.0]], "list<int>", "medium"),
        ("a.parquet", [[1.0], [2.5]], "list<int>", "critical"),
        ("a.jsonl", ["1", "2"], "int", "medium"),
        ("a.jsonl", ["1"] * 2000 + ["abc"], "int", "critical"),
        ("a.jsonl", [[1], [2]], "int", "critical"),
    ],
)
def test_another_type_is_critical_if_a_value_is_lost(
    tmp_path, with_validation, name, values, declared, expected
):
    content = {"x": values} if name.endswith("parquet") else [{"x": value} for value in values]
    data = source(tmp_path / name, content, {"x": declared})
    report = run_checks(sources=data) if with_validation else run_checks(SchemaDrift(data))
    assert report.issues[0].severity == expected
    assert report.blocked == (expected == "critical")


def test_drift_alone_names_the_lost_value_and_ignores_the_fields_rules(tmp_path):
    write(tmp_path / "in/a.parquet", {"x": [1], "y": [1]})
    write(tmp_path / "in/b.parquet", {"x": [2.0, 2.5], "y": [-1.0, 5.0]})
    report = run_checks(SchemaDrift(Files(tmp_path / "in", contract={"x": "bigint", "y": "bigint >= 0"})))
    assert severities(report) == {("type_changed", "x"): "critical", ("type_changed", "y"): "medium"}
    assert "in/b.parquet row 2 has '2.5'" in report.issues[0].message


@pytest.mark.parametrize(
    "options",
    [
        {"columns": {"qty": Column(transform="replace(qty, 'n/a', '0')")}},
        {"columns": {"qty": "string"}},
        {"severities": {"invalid_value": "low"}},
        {"split": True},
    ],
)
def test_drift_does_not_block_what_validation_takes_care_of(tmp_path, options):
    data = source(tmp_path / "a.csv", "id,price,qty\n1,1,n/a\n2,1,n/a\n3,1,4\n", ITEMS)
    if "split" in options:
        options = {"split": split(tmp_path, max_rejected_rows=2)}
    report = run_checks(DatatypeValidation(data, **options), sources=data)
    assert (report.blocked, severities(report)["type_changed", "qty"]) == (False, "medium")


IN_ORDER, SWAPPED = "id,price,qty\n1,3,2\n", "id,qty,price\n2,2,3\n"


@pytest.mark.parametrize("check", [SchemaDrift, DatatypeValidation])
@pytest.mark.parametrize("texts", [[SWAPPED, IN_ORDER], [SWAPPED, IN_ORDER, IN_ORDER]])
def test_a_file_with_another_order_than_its_batch_blocks(tmp_path, check, texts):
    for number, text in enumerate(texts):
        write(tmp_path / f"in/{number}.csv", text)
    issue = only(run_checks(check(Files(tmp_path / "in", contract=ITEMS))))
    assert (issue.kind, issue.severity, issue.count) == ("layout_changed", "critical", 1)
    assert "qty, price in in/0.csv, but price, qty in in/1.csv" in issue.message


def test_the_order_is_harmless_where_the_gate_writes_the_rows_or_the_format_has_names(tmp_path):
    for number, text in enumerate([IN_ORDER, SWAPPED]):
        write(tmp_path / f"csv/{number}.csv", text)
        write(tmp_path / f"pq/{number}.parquet", {name: [1] for name in text.split()[0].split(",")})
    text, typed = (Files(tmp_path / folder, contract=ITEMS) for folder in ("csv", "pq"))
    assert only(run_checks(DatatypeValidation(text, split=split(tmp_path)), sources=text)).severity == "low"
    assert not run_checks(sources=typed).blocked


def test_another_order_than_in_the_last_passed_batch_blocks_until_it_is_waived(tmp_path, local_store, gate):  # noqa: F811
    contract = Contract("items", ITEMS)
    usual, swapped = write(tmp_path / "1.csv", IN_ORDER), write(tmp_path / "2.csv", SWAPPED)
    assert not gate(usual, contract, run_id="1").blocked
    assert not gate(swapped, contract, dag="another").blocked
    for run_id in "23":
        issue = only(gate(swapped, contract, run_id=run_id))
        assert (issue.severity, "last batch that passed" in issue.message) == ("critical", True)
    (stored,) = store.fetch_issues(severity="critical")
    store.waive(stored.id, by="me", reason="The load was changed.", until=datetime(2100, 1, 1))
    assert not gate(swapped, contract, run_id="4").blocked
    assert only(gate(swapped, contract, run_id="5")).severity == "low"
    assert gate(usual, contract, run_id="6").blocked
