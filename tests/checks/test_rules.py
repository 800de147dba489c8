import csv
from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator

from airflow_provider_drift import (
    Column,
    ConfigError,
    Contract,
    DatatypeValidation,
    Files,
    Rule,
    Split,
    run_checks,
)
from airflow_provider_drift.contracts.amend import amended, with_keys_of
from airflow_provider_drift.contracts.diff import diff_contracts
from tests.support.gates import found, only, source, write

CASES = {"id": "int unique", "deaths": "int", "confirmed": "int"}
PLAUSIBLE = "deaths <= confirmed"


def checked(path, content, rule, fields=CASES, **options):
    contract = Contract("cases", fields, rules={"r": rule})
    return run_checks([DatatypeValidation(source(path, content, contract), **options)])


def test_a_failing_row_is_named_with_its_values(tmp_path):
    report = checked(tmp_path / "cases.csv", "id,deaths,confirmed\n1,9,10\n2,10,9\n3,,1\n", PLAUSIBLE)
    issue = only(report)
    assert report.blocked
    assert issue.message.startswith("cases: 1 of 3 rows fails the rule 'r' (deaths <= confirmed). The first")
    (sample,) = issue.samples
    assert (sample["file"], sample["row"], sample["key"]) == (str(tmp_path / "cases.csv"), 2, "2")
    assert sample["values"] == {"deaths": "10", "confirmed": "9"}


@pytest.mark.parametrize(
    ("fields", "rule", "good", "bad"),
    [
        ("a int, b int", "a / b > 0", "1,2", "1,0"),
        ("a int, b int", "b = 0 OR a / b < 1", "1,0", "2,1"),
        ("a int, b int", "NOT (b <> 0 AND a % b = 1)", "1,0", "3,2"),
        ("a text, b int", "CAST(a AS INT) > b", "2,1", "x,1"),
        ("a tinyint, b tinyint", "ABS(a * b) > 9", "100,100", "1,1"),
        ("a decimal, b decimal", "a * b = 1000.5", "2001,0.5", "2001,0.51"),
        ("a date, b date", "B - A <= 7", "2024-02-28,2024-03-06", "2024-02-28,2024-03-07"),
        ("a timestamptz, b int", "a < '2024-01-01 01:00:00+01'", "2023-12-31 23:59Z,", "2024-01-01 00:00Z,"),
        ("a text, b text", "a LIKE b || '%' -- a prefix", "ab,a", "ab,b"),
    ],
)
def test_typed_values_and_errors_in_a_row(tmp_path, fields, rule, good, bad):
    report = checked(
        tmp_path / "t.csv", f"a,b\n{good}\n{bad}\n", rule, dict(map(str.split, fields.split(",")))
    )
    assert [(report.blocked, sample["row"]) for sample in only(report).samples] == [(True, 2)]


def test_a_value_that_is_invalid_or_lacking_is_one_fault(tmp_path):
    fields = {"deaths": "int not null", "confirmed": "int >= 0"}
    rows = "deaths,confirmed\nx,1\n,1\n1,-1\n"
    report = checked(tmp_path / "t.csv", rows, "COALESCE(deaths, 9) <= confirmed", fields)
    assert [sample["row"] for i in report.issues if i.kind == "rule_failed" for sample in i.samples] == [3]


def test_nested_fields_defaults_and_transforms(tmp_path):
    fields = {"site.floor": "int", "tags": "list<int>", "top": "int default 3"}
    records = [{"site": {"floor": n}, "tags": [1, 2]} for n in (1, 2, "x")] + [{"tags": [1], "top": 0}]
    rule = "COALESCE(site.floor, 9) + LEN(LIST_FILTER(tags, t -> t > 0)) <= top"
    report = checked(tmp_path / "t.jsonl", records, rule, fields)
    assert found(report) == [("invalid_value", "site.floor", 1), ("rule_failed", "r", 2)]
    assert report.issues[1].samples[0]["values"] == {"site.floor": "2", "tags": "[1,2]", "top": "3"}
    columns = {"deaths": Column(transform="REPLACE(deaths, '~', '')")}
    report = checked(tmp_path / "t.csv", "id,deaths,confirmed\n1,~5,4\n", PLAUSIBLE, columns=columns)
    assert found(report) == [("rule_failed", "r", 1)]


@pytest.mark.parametrize(
    ("name", "content", "blocks"),
    [
        ("t.csv", "id,deaths\n1,1\n", True),
        ("t.parquet", {"id": [1], "deaths": [1], "confirmed": [[1]]}, True),
        ("t.jsonl", [{"id": 1, "deaths": 1}], False),
    ],
)
def test_a_rule_without_its_column_is_not_checked(tmp_path, name, content, blocks):
    report = checked(tmp_path / name, content, PLAUSIBLE)
    (entry,) = report.coverage
    assert (only(report).field, report.blocked) == ("confirmed", blocks)
    assert (entry["status"], entry["rules"], entry["unchecked_rules"]) == ("partial", [], ["r"])


@pytest.mark.parametrize(
    ("options", "issues"),
    [
        ({"max_share": 0.29}, []),
        ({"max_share": 0.28}, ["critical"]),
        ({"max_rows": 29}, []),
        ({"max_rows": 28, "severity": "medium"}, ["medium"]),
    ],
)
def test_allowances(tmp_path, options, issues):
    rows = "id\n" + "".join(f"{n}\n" for n in range(100))
    report = checked(tmp_path / "t.csv", rows, Rule("id >= 29", **options), {"id": "int"})
    assert [issue.severity for issue in report.issues] == issues
    assert "29 of 100 rows" in str(report)


def test_a_split_says_which_rule_rejected_a_row(tmp_path):
    split = Split(good=tmp_path / "good.csv", rejected=tmp_path / "bad.csv", max_rejected_rows=1)
    report = checked(tmp_path / "t.csv", "id,deaths,confirmed\n1,1,2\n2,2,1\n", PLAUSIBLE, split=split)
    (rejected,) = csv.DictReader((tmp_path / "bad.csv").read_text().splitlines())
    assert not report.blocked
    assert (rejected["id"], rejected["_column"]) == ("2", "deaths,confirmed")
    assert rejected["_reason"] == "fails the rule 'r'"


def test_a_secret_is_masked(tmp_path):
    fields = {"pin": "text sensitive", "n": "int"}
    report = checked(tmp_path / "t.csv", "pin,n\nhunter2,1\n", "CAST(pin AS INT) > n", fields)
    assert only(report).samples[0]["values"] == {"pin": "***", "n": "1"}
    assert "hunter2" not in str(report.to_dict())


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        ("death <= confirmed", "unknown field 'death'. Did you mean 'deaths'"),
        ("deaths + confirmed", "must be true or false"),
        ("'deaths' <= 'confirmed'", "reads no column"),
        ("note <= note", "Give the field a type"),
        ("deaths <=", "not valid SQL"),
        ("nosuch(deaths)", "cannot run"),
        ("deaths > 0; SELECT 1", "one expression"),
        ("SUM(deaths) > 0", "one expression"),
        ("deaths IN (SELECT * FROM read_csv('t.csv'))", "one expression"),
        ("deaths < LENGTH(read_text('t.csv'))", "cannot call"),
        ("deaths < LENGTH(getenv('HOME'))", "cannot call"),
        ("deaths < ('threads').\"Current_Setting\"()", "cannot call"),
    ],
)
def test_a_bad_rule_is_an_error(tmp_path, sql, complaint):
    with pytest.raises(ConfigError, match=f"the rule 'r' .*{complaint}"):
        checked(tmp_path / "t.csv", "id,deaths,confirmed\n", sql, CASES | {"note": "any"})


def test_a_model_takes_keys_and_rules_and_keeps_its_validators(tmp_path):
    class Line(BaseModel):
        id: int
        price: Decimal

        @field_validator("id")
        @classmethod
        def lucky(cls, value):
            assert value != 13
            return value

    contract = Contract("lines", Line, primary_key="id", rules={"r": "price > id"})
    path = write(tmp_path / "t.csv", "id,price\n1,2\n1,0.5\n13,20\n")
    kinds = [kind for kind, *_ in found(run_checks(sources=[Files(path, contract=contract)]))]
    assert kinds == ["duplicate_key", "invalid_value", "rule_failed"]


def test_rules_round_trip_through_odcs():
    rules = {"a": "deaths > 0 -- )", "b": Rule("(id > 0) OR (id < 0)", max_share=1e-7, severity="low")}
    contract = Contract("cases", CASES, rules=rules | {"c": Rule(PLAUSIBLE, max_rows=3, severity="medium")})
    assert Contract.from_odcs(contract.to_odcs()) == contract != Contract("cases", CASES, rules=rules)


def test_rules_follow_renames_and_show_in_a_diff():
    old = Contract(
        "c", CASES, rules={"r": Rule("Deaths <= confirmed /* deaths */", max_rows=1), "s": "id > 0"}
    )
    renames = {"deaths": "total deaths"}
    new = with_keys_of(old, Contract("c", {"total deaths": "int", "confirmed": "int"}).fields, renames)
    assert new.rules == {"r": Rule('"total deaths" <= confirmed /* deaths */', max_rows=1)}
    changes = {change.id: change for change in diff_contracts(old, new, renames)}
    assert (changes["rules"].before, changes["rules"].after) == ("s: Rule('id > 0')", None)
    assert not changes["rules"].safe
    assert amended(old, new, ["rename:deaths"], renames).rules == {**old.rules, **new.rules}
    assert amended(old, new, ["rules"], renames).rules == {
        "r": Rule("deaths <= confirmed /* deaths */", max_rows=1)
    }
