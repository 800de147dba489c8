"""No sensitive value reaches a report."""

import json

import pytest
from pydantic import BaseModel, SecretStr, field_validator

from airflow_provider_drift import (
    Column,
    ConfigError,
    CrossSourceConsistency,
    DatatypeValidation,
    DriftError,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
    checked_files,
    run_checks,
)
from tests.support.gates import only, source, write

SECRET = "hush7"
ODCS = """
apiVersion: v3.1.0
kind: DataContract
id: a
version: 1.0.0
status: active
schema:
  - name: a
    properties:
      - {name: pin, logicalType: integer, classification: restricted}
"""


def assert_masked(*checks):
    report = run_checks(checks)
    assert report.issues
    assert SECRET not in str(report) + json.dumps(report.to_dict())
    return report


@pytest.mark.parametrize("type_", ["int", "string unique", "enum('a')", "list<int>"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_listed(tmp_path, name, type_):
    content = f"pin,n\n{SECRET},x\n{SECRET},1\n" if name == "a.csv" else [{"pin": SECRET, "n": "x"}] * 2
    data = source(tmp_path / name, content, {"pin": type_, "n": "int"}, sensitive="pin")
    assert_masked(SchemaDrift(data), DatatypeValidation(data))


@pytest.mark.parametrize("value", [[{"pin": SECRET}], {"pin": SECRET}, {"pin": [SECRET]}])
def test_nested(tmp_path, value):
    data = source(tmp_path / "a.jsonl", [{"user": value}], {"user.pin": "int sensitive"})
    assert_masked(SchemaDrift(data), DatatypeValidation(data))


def test_odcs_classification(tmp_path):
    assert_masked(
        DatatypeValidation(
            source(tmp_path / "a.csv", f"pin\n{SECRET}\n", write(tmp_path / "a.odcs.yaml", ODCS))
        )
    )


def test_a_validator_that_quotes_its_secret(tmp_path):
    class User(BaseModel):
        pin: SecretStr

        @field_validator("pin")
        @classmethod
        def refuse(cls, pin):
            raise ValueError(pin.get_secret_value())

    assert_masked(DatatypeValidation(source(tmp_path / "a.csv", f"pin\n{SECRET}\n", User)))


@pytest.mark.parametrize("side", [0, 1])
def test_both_sides_of_a_comparison(tmp_path, side):
    texts = [f"k,v\n{SECRET}a,{SECRET}1\n{SECRET}b,x\n", f"k,v\n{SECRET}a,{SECRET}2\n{SECRET}c,x\n"]
    pair = [
        source(tmp_path / f"{n}.csv", text, sensitive=["k", "v"] * (n == side))
        for n, text in enumerate(texts)
    ]
    assert_masked(
        ReferentialIntegrity(*pair, on="k", complete=True), CrossSourceConsistency(*pair, on="k", columns="v")
    )


def test_what_a_transform_makes_of_a_secret(tmp_path):
    data = source(tmp_path / "a.csv", f"pin\n{SECRET}\n", sensitive="pin")
    assert_masked(DatatypeValidation(data, columns={"copy": Column("int", transform="pin || 'x'")}))


def test_what_a_secret_is_made_of(tmp_path):
    data = source(tmp_path / "a.csv", f"raw\n{SECRET}\n", {"raw": "int"})
    assert_masked(DatatypeValidation(data, columns={"pin": Column("int sensitive", transform="raw")}))


def test_a_transform_that_spells_the_secret_in_capitals(tmp_path):
    data = source(tmp_path / "a.csv", f"pin\n{SECRET}\n", sensitive="pin")
    assert_masked(DatatypeValidation(data, inherit="none", columns={"c": Column("int", transform="PIN")}))


@pytest.mark.parametrize("name", ["pni", "PIN", "user.pin"])
@pytest.mark.parametrize("has_contract", [True, False])
def test_a_misspelt_name_does_not_leak(tmp_path, name, has_contract):
    data = source(
        tmp_path / "a.csv", f"pin\n{SECRET}\n", {"pin": "int"} if has_contract else None, sensitive=name
    )
    report = assert_masked(DatatypeValidation(data, columns={"pin": "int"}))
    assert f"unknown field {name!r}" in str(report)


SSN = "123-45-6789"
PEOPLE = {"id": "int not null unique", "name": "string", "ssn": "string sensitive pattern '^[0-9-]+$'"}


def test_values_that_fit_other_fields_stay_readable(tmp_path):
    people = source(tmp_path / "a.csv", f"id,name,ssn\n4711,Ann,{SECRET}\n", PEOPLE)
    names = source(tmp_path / "b.csv", "id,name\n4711,Anna\n")
    checks = DatatypeValidation(people), CrossSourceConsistency(people, names, on="id", columns="name")
    invalid, conflict = assert_masked(*checks).issues
    assert (invalid.samples[0]["key"], conflict.samples[0]["values"]) == ("4711", {"name": "Ann"})


@pytest.mark.parametrize("key_type", ["int", "string"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f'id,name,ssn\n"1,Ann,{SSN}",,\n"1,Ann,{SSN}",,\n'),
        ("a.csv", f"id,name,ssn\n{SSN},Ann,x1\n"),
        ("a.csv", f"id,name,ssn,{SSN}\n1,Ann,1,1\n"),
        ("a.csv", f"1,Ann,{SSN}\n2,Bo,{SSN}\n"),
        ("a.csv", f"Export of {SSN}\n\nid,name,ssn\n1,Ann,1\n"),
        ("a.jsonl", [{"id": {"ssn": SSN}}]),
        ("a.jsonl", [{"id": 1, "name": [SSN]}]),
        ("a.jsonl", [{"id": 1, SSN: "Ann"}]),
        ("a.jsonl", [{"id": 1, "ssn_" + SSN.replace("-", ""): "x"}]),
        ("a.parquet", {"id": [SSN], "name": ["Ann"], "ssn": ["x1"]}),
        ("a.parquet", {"id": [1], "more": [{SSN: 1}], "name": [{SSN: 1}]}),
    ],
)
def test_a_misplaced_secret_is_shown_by_its_shape(tmp_path, name, content, key_type):
    people = source(tmp_path / name, content, PEOPLE | {"id": f"{key_type} not null unique"})
    report = run_checks(sources=people)
    assert report.issues
    assert "6789" not in (str(report) + json.dumps(report.to_dict()["issues"]) + str(report.coverage))
    assert "6789" not in str(report.manifest[people.name].get("columns"))


def test_the_shape_tells_what_the_value_looked_like(tmp_path):
    people = source(tmp_path / "a.csv", f"id,name,ssn\n{SSN},Ann,1\n", PEOPLE)
    assert "'999-99-9999' in a.csv row 1" in only(run_checks(DatatypeValidation(people))).message


def test_a_key_that_breaks_its_rule_is_no_readable_orphan(tmp_path):
    fields = PEOPLE | {"name": "string pattern '^[A-Z]'"}
    people = source(tmp_path / "a.csv", f"id,name,ssn\n1,{SSN},1\n2,Bo,1\n", fields)
    report = run_checks(ReferentialIntegrity(people, write(tmp_path / "b.csv", "name\nAnn\n"), on="name"))
    assert only(report).message.endswith("999-99-9999, Bo.")


def test_every_undeclared_name_inside_a_secret_is_a_shape(tmp_path):
    data = source(
        tmp_path / "a.jsonl",
        [{"user": {"pin": 1, "alice": 2}, "tax": 1}],
        {"user": "struct<pin: int> sensitive"},
    )
    assert [issue.field for issue in run_checks(sources=data).issues] == ["user.xxxxx", "tax"]


@pytest.mark.parametrize(
    "data", [[{"ssn": SSN}], [[1, SSN]], {SSN: 1}, f'[{{"ssn": "{SSN}"}}]', f"ssn\n{SSN}"]
)
def test_data_given_as_a_source_is_refused_without_quoting_it(data):
    with pytest.raises(ConfigError) as refusal:
        DatatypeValidation(data, columns={"ssn": "int"})
    assert SSN not in str(refusal.value)


@pytest.mark.parametrize("declared", [{"pin": "int sensitive"}, {"pin": "string sensitive"}])
def test_a_partition_folder_is_masked_and_the_load_still_gets_the_checked_files(tmp_path, declared):
    for folder, name, text in [(" a", "1.csv", "n\nx\n"), ("", "2.csv", "n\n1,2\n"), ("", "_SUCCESS", "")]:
        write(tmp_path / "in" / f"pin={SECRET}{folder}" / "day=5" / name, text)
    data = Files(tmp_path / "in", contract=declared | {"n": "int"})
    other = write(tmp_path / "other.csv", "k,n\nx,x\n")
    report = run_checks([CrossSourceConsistency(other, data, on="n", columns={"k": "pin"})], sources=data)
    assert "in/pin=***/day=5/1.csv row 1" in str(report)
    assert SECRET not in str(report) + json.dumps(report.to_dict())
    assert checked_files(report.to_dict(), data) == sorted(map(str, (tmp_path / "in").rglob("*.csv")))
    write(tmp_path / "in" / "pin=late" / "day=5" / "3.csv", "n\n1\n")
    with pytest.raises(DriftError, match="have changed since the gate"):
        checked_files(report, data)


@pytest.mark.parametrize("key", [SECRET, f"it's {SECRET}", SECRET * 200], ids=["plain", "quote", "long"])
def test_a_repeated_key_of_a_map_is_masked_and_the_name_of_a_field_is_not(tmp_path, key):
    text = f'{{"pins": {{"{key}": 1, "{key}": 2}}}}'
    declared = {"pins": "map<string, int> sensitive", "n": "int"}
    assert_masked(DatatypeValidation(source(tmp_path / "a.jsonl", text, declared)))
    report = assert_masked(DatatypeValidation(source(tmp_path / "a.jsonl", '{"n": 1, "n": 2}', declared)))
    assert "'n' appears 2 times" in report.issues[0].message


def test_a_first_batch_without_its_header_shows_no_secret(tmp_path, sqlite):
    files = Files(write(tmp_path / "a.csv", "1,123-45-6789\n2,987-65-4321\n"), sensitive=["ssn"])
    report = run_checks(SchemaDrift(files), persist=True, store_conn_id=sqlite.conn_id)
    assert report.coverage[0]["fields"] == ["(column 1)", "(column 2)"]
    assert "123-45" not in str(report.to_dict())
