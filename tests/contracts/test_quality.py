"""The quality rules and service levels of imported contracts, by what a gate does with them."""

import sqlite3
from dataclasses import replace
from datetime import datetime

import pytest

from airflow_provider_drift import BatchHealth, Contract, DatatypeValidation, Split, Table, run_checks
from airflow_provider_drift.contracts.amend import amended, with_keys_of
from airflow_provider_drift.contracts.diff import diff_contracts
from airflow_provider_drift.contracts.odcs.editor import edited_odcs
from airflow_provider_drift.model.errors import ContractError
from tests.support.gates import found, only, source

ROWS = "id,qty,code,day\n1,5,a,2024-03-01\n2,,n/a,2024-03-02\n3,-1,a,2024-03-03\n4,8,a,2024-03-04\n"
MARCH_6 = datetime(2024, 3, 6, 12)


def text(qty="", code="", rows="", top="", version="3.1.0"):
    return f"""apiVersion: v{version}
kind: DataContract
id: c
version: 1.0.0
schema:
- name: orders
  physicalName: ORD_V1
  quality: [{rows}]
  properties:
  - {{name: id, logicalType: integer}}
  - {{name: qty, logicalType: integer, quality: [{qty}]}}
  - {{name: code, logicalType: string, quality: [{code}]}}
  - {{name: day, logicalType: date}}
{top}"""


def contract(**parts):
    imported = Contract.from_odcs(text(**parts))
    assert Contract.from_odcs(imported.to_odcs()) == imported
    return imported


def sql(query, threshold):
    return f'{{name: q, type: sql, query: "{query}", {threshold}}}'


def fresh(age, element="orders.day"):
    return f"slaProperties: [{{property: latency, {age}, element: {element}}}]"


def gate(tmp_path, content=ROWS, **parts):
    return run_checks(sources=source(tmp_path / "t.csv", content, contract(**parts)), logical_date=MARCH_6)


def validation(report):
    return next(entry for entry in report.coverage if entry["check"] == DatatypeValidation.kind)


@pytest.mark.parametrize(
    ("place", "rule", "met", "missed"),
    [
        ("qty", "{metric: nullValues, %s}", "mustBeLessThan: 2", "mustBeGreaterThan: 1"),
        ("qty", "{metric: nullValues, unit: percent, %s}", "mustBeLessOrEqualTo: 25", "mustBeLessThan: 25"),
        ("qty", "{metric: nullValues, unit: percent, %s}", "mustBe: 25", "mustNotBeBetween: [20, 30]"),
        ("code", "{metric: duplicateValues, %s}", "mustBeLessOrEqualTo: 2", "mustBeLessThan: 2"),
        ("code", "{metric: duplicateValues, unit: percent, %s}", "mustBeLessThan: 51", "mustBeLessThan: 50"),
        (
            "code",
            "{metric: duplicateValues, arguments: {properties: [code, id]}, %s}",
            "mustBe: 0",
            "mustBe: 2",
        ),
        ("code", "{metric: missingValues, arguments: {missingValues: [n/a]}, %s}", "mustBe: 1", "mustBe: 0"),
        (
            "qty",
            "{metric: invalidValues, arguments: {validValues: [5, x]}, %s}",
            "mustBeBetween: [0, 2]",
            "mustBeLessThan: 2",
        ),
        ("code", "{metric: invalidValues, arguments: {pattern: ^a$}, %s}", "mustBe: 1", "mustNotBe: 1"),
        ("rows", "{metric: rowCount, %s}", "mustBeBetween: [4, 9]", "mustBeGreaterThan: 4"),
        ("rows", "{metric: rowCount, %s}", "mustBe: 4", "mustBeLessThan: 4"),
        ("rows", "{metric: rowCount, %s}", "mustNotBe: 5", "mustNotBe: 4"),
        ("qty", sql("SELECT avg(${property}) FROM ${object}", "%s"), "mustBe: 4", "mustBeLessThan: 4"),
        ("rows", sql("select count(*) from dw.ord_v1 o where o.QTY < 0", "%s"), "mustBe: 1", "mustBe: 0"),
        ("rows", sql("select max(day) > '2024-03-03' from orders", "%s"), "mustBe: true", "mustBe: false"),
        (
            "rows",
            sql("with g as (select distinct * from orders) select count(*) from g", "%s"),
            "mustBe: 4",
            "mustBe: 3",
        ),
        ("top", fresh("value: %s, unit: d"), "2", "1"),
        ("top", fresh("value: %s", "ORD_V1.day"), "P2D", "PT24H"),
    ],
)
def test_a_threshold_decides(tmp_path, place, rule, met, missed):
    passed = gate(tmp_path, **{place: rule % met})
    assert (found(passed), {entry["status"] for entry in passed.coverage}) == ([], {"complete"}), str(passed)
    assert only(gate(tmp_path, **{place: rule % missed})).severity == "critical"


@pytest.mark.parametrize(
    ("parts", "kind", "severity"),
    [
        ({"qty": "{metric: nullValues, mustBe: 0, severity: warning}"}, "rule_failed", "medium"),
        ({"code": "{metric: duplicateValues, mustBe: 0, severity: info}"}, "rule_failed", "low"),
        ({"rows": "{metric: rowCount, mustBe: 9, severity: Warning}"}, "volume", "medium"),
        ({"qty": "{rule: nullCheck}", "version": "3.0.2"}, "null_value", "critical"),
        (
            {"qty": "{rule: validValues, validValues: [5, 8]}", "version": "3.0.2"},
            "invalid_value",
            "critical",
        ),
    ],
)
def test_severities_and_the_spellings_of_3_0(tmp_path, parts, kind, severity):
    issue = only(gate(tmp_path, **parts))
    assert (issue.kind, issue.severity) == (kind, severity)


def test_a_count_of_bad_rows_names_them_and_a_split_sets_them_aside(tmp_path):
    rules = sql("SELECT COUNT(*) FROM orders WHERE qty < 0", "mustBe: 0")
    assert [sample["values"] for sample in only(gate(tmp_path, rows=rules)).samples] == [{"qty": "-1"}]
    orders = source(
        tmp_path / "t.csv", ROWS, contract(rows=rules, qty=sql("FROM orders SELECT min(qty)", "mustBe: 5"))
    )
    split = Split(tmp_path / "good.csv", tmp_path / "bad.csv", max_rejected_rows=1)
    assert not run_checks(DatatypeValidation(orders, split=split)).blocked
    assert "-1" not in (tmp_path / "good.csv").read_text()


def test_a_column_that_is_gone_has_too_many_nulls(tmp_path):
    report = gate(tmp_path, "id,code,day\n1,a,\n2,b,\n", qty="{metric: nullValues, mustBeLessThan: 2}")
    assert report.blocked


def test_a_query_in_the_dialect_of_its_server(tmp_path):
    rule = sql("SELECT COUNTIF(SAFE_DIVIDE(qty, id) > 1) FROM `shop.dw.orders`", "mustBe: 0")
    assert "gives 2," in only(gate(tmp_path, rows=rule, top="servers: [{type: bigquery}]")).message


def test_a_query_on_a_table(tmp_path, monkeypatch):
    with sqlite3.connect(tmp_path / "t.db") as connection:
        connection.execute("CREATE TABLE t (id bigint, qty bigint, code text, day date)")
        connection.execute("INSERT INTO t VALUES (1, 2, 'a', '2024-03-01'), (2, 5, 'a', '2024-03-02')")
    connection.close()
    monkeypatch.setenv("AIRFLOW_CONN_QUALITY", f'{{"conn_type": "sqlite", "host": "{tmp_path}/t.db"}}')
    table = Table(
        "t", conn_id="quality", contract=contract(rows=sql("SELECT avg(qty) FROM orders", "mustBe: 3"))
    )
    assert "gives 3.5," in only(run_checks(sources=table)).message


def test_the_result_of_a_query_on_a_secret_is_masked(tmp_path):
    ruled = contract(rows=sql("SELECT max(code) FROM orders", "mustBe: 0"))
    report = run_checks(sources=source(tmp_path / "t.csv", ROWS, ruled, sensitive=["code"]))
    assert report.blocked
    assert "n/a" not in str(report.to_dict())


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"qty": "{name: q, type: custom, engine: soda, implementation: x}"}, "needs soda"),
        ({"qty": "{type: text, description: Comes from the till.}"}, "Comes from the till"),
        ({"qty": "{metric: invalidValues, mustBe: 0, arguments: {valid: [a]}}"}, "argument 'valid'"),
        ({"qty": "{rule: distribution, bins: 3}", "version": "3.0.2"}, "distribution"),
        ({"rows": sql("SELECT count(*) FROM orders JOIN people USING (id)", "mustBe: 0")}, "reads people"),
        (
            {"rows": sql("SELECT count(*) FROM new.orders ANTI JOIN old.orders o USING (id)", "mustBe: 0")},
            "reads",
        ),
        ({"qty": "{metric: nullValues, mustNotBe: 25%, unit: percent}"}, "no number"),
        ({"rows": sql("SELECT sum(price) FROM orders", "mustBe: 0")}, "price"),
        ({"rows": sql("SELECT count(*) FROM orders, read_csv('t.csv')", "mustBe: 0")}, "a file"),
        ({"rows": sql("SELECT count(*) FROM orders, 't.csv'", "mustBe: 0")}, "a file"),
        ({"rows": sql("SELECT max(current_setting('threads')) FROM orders", "mustBe: 0")}, "cannot call"),
        ({"rows": sql("COPY orders TO 'out.csv'", "mustBe: 0")}, "not one SELECT"),
        ({"top": fresh("value: 1, unit: d", "elsewhere.day")}, "elsewhere.day"),
        ({"top": fresh("value: soon")}, "no length of time"),
    ],
)
def test_what_cannot_be_checked_is_named_in_coverage(tmp_path, monkeypatch, parts, said):
    monkeypatch.chdir(tmp_path)
    entry = validation(report := gate(tmp_path, **parts))
    assert (found(report), entry["status"], len(entry["unchecked_rules"])) == ([], "partial", 1)
    assert said in " ".join(entry["notes"])
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize(
    ("schema", "name", "rules"),
    [("", "c", 1), ("schema: [{name: orders, quality: [{metric: rowCount, mustBe: 4}]}]", "orders", 2)],
)
def test_a_contract_without_fields_imports_and_no_gate_takes_it(tmp_path, schema, name, rules):
    imported = Contract.from_odcs(f"{text().partition('schema:')[0]}{schema}\n{fresh('value: 1d')}")
    assert (imported.name, len(imported.quality)) == (name, rules)
    assert Contract.from_odcs(imported.to_odcs()) == imported
    with pytest.raises(ContractError, match="declares no fields"):
        run_checks(sources=source(tmp_path / "t.csv", ROWS, imported))


def test_the_limits_of_a_batch_are_claimed_only_where_they_run(tmp_path):
    orders = source(tmp_path / "t.csv", ROWS, contract(rows="{metric: rowCount, mustBe: 9}"))
    assert validation(run_checks(DatatypeValidation(orders)))["unchecked_rules"] == ["rowCount"]
    assert only(run_checks(BatchHealth(orders, min_rows=1), sources=orders)).kind == "volume"


def test_rules_follow_a_rename_in_the_store_and_in_the_file(tmp_path):
    file = text(
        qty="{metric: nullValues, mustBe: 0, severity: info}",
        code="{type: custom, engine: soda, implementation: x}",
        rows=sql("SELECT sum(qty) FROM ORD_V1", "mustBe: 0"),
        top=fresh("value: 1, unit: d"),
    )
    old, renames = Contract.from_odcs(file), {"qty": "units", "day": "sold"}
    fields = [replace(f, name=renames[f.name]) if f.name in renames else f for f in old.fields]
    proposed = with_keys_of(old, fields, renames)
    changes = [change.id for change in diff_contracts(old, proposed, renames)]
    assert "quality" not in changes
    new = amended(old, proposed, changes, renames)
    assert Contract.from_odcs(edited_odcs(file, old, new, renames, ".")) == new
    renamed = source(tmp_path / "t.csv", ROWS.replace("qty", "units").replace("day", "sold"), new)
    report = run_checks(sources=renamed, logical_date=MARCH_6)
    assert {issue.field for issue in report.issues} == {"q", "sold", "units: nullValues"}
    assert list(new.unchecked) == ["code: soda rule"]
    assert [change.id for change in diff_contracts(old, replace(old, quality=()))] == ["quality"]
