"""Checks that share a source must neither repeat nor hide each other."""

import pyarrow as pa
import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from airflow_provider_drift import (
    ConfigError,
    CrossSourceConsistency,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
    Split,
    run_checks,
)
from tests.support.gates import found, only, source, write


class Positive(BaseModel):
    model_config = ConfigDict(extra="forbid")
    note: str = Field(max_length=3)
    code: int = 0
    amount: int

    @field_validator("amount")
    @classmethod
    def is_positive(cls, amount):
        assert amount > 0
        return amount


@pytest.fixture
def split(tmp_path):
    return Split(tmp_path / "out" / "good", tmp_path / "out" / "rejected", max_rejected_share=1)


@pytest.fixture
def parents(tmp_path):
    return source(tmp_path / "parents.csv", "id,v\n1,1\n", {"id": "int", "v": "int"})


def test_a_split_excuses_only_the_keys_that_it_rejected(tmp_path, split, parents):
    text = "id\n1\nx\n12345\n"
    for declared, blocked in (("varchar(3)", True), ("tinyint", False)):
        rows = source(tmp_path / "a.csv", text)
        checks = [
            DatatypeValidation(rows, inherit={"id": declared}, split=split),
            ReferentialIntegrity(rows, parents, on="id"),
        ]
        assert run_checks(checks).blocked is blocked


def test_a_listed_check_takes_the_place_of_the_implied_one(tmp_path, split):
    rows = source(tmp_path / "a.csv", "id\n1\nx\n", {"id": "int"})
    assert not run_checks(DatatypeValidation(rows, split=split), sources=rows).blocked
    assert run_checks(DatatypeValidation(rows, inherit={"id": "string"}), sources=rows).blocked


def test_one_file_without_a_nullable_key_column_blocks(tmp_path, parents):
    write(tmp_path / "in" / "a.csv", "id\n1\n")
    write(tmp_path / "in" / "b.csv", "ident\n99\n")
    rows = Files(tmp_path / "in", contract=pa.schema({"id": pa.int64()}))
    report = run_checks(ReferentialIntegrity(rows, parents, on="id"))
    assert (found(report), report.blocked) == ([("missing_field", "id", 1)], True)


@pytest.mark.parametrize("text", ["note,amount\ntoolong,-1\n", "amount\n-1\n", "note,amount,more\nok,-1,x\n"])
def test_another_fault_in_the_row_does_not_hide_a_validator(tmp_path, text):
    rows = source(tmp_path / "a.csv", text, Positive)
    report = run_checks(DatatypeValidation(rows), severities={"note": "low", "more": "low", "code": "low"})
    assert [(issue.field, issue.count) for issue in report.issues if issue.severity == "critical"] == [
        ("amount", 1)
    ]
    assert len([issue for issue in report.issues if issue.field == "note"]) <= 1


@pytest.mark.parametrize("setting", [False, "string"])
def test_columns_come_before_a_model_with_validators(tmp_path, setting):
    rows = source(tmp_path / "a.csv", "note,code,amount\nok,A1,1\nok,A2,-1\n", Positive)
    assert found(run_checks(DatatypeValidation(rows, columns={"code": setting}))) == [
        ("invalid_value", "amount", 1)
    ]


@pytest.mark.parametrize(
    ("name", "content", "kind"), [("2.csv", "", "empty_source"), ("2.parquet", {"id": [[7]]}, "type_changed")]
)
def test_no_override_switches_a_key_check_off(tmp_path, name, content, kind):
    write(tmp_path / "master" / "1.csv", "id\n1\n")
    write(tmp_path / "master" / name, content)
    master = Files(tmp_path / "master", contract={"id": "bigint"})
    check = ReferentialIntegrity(source(tmp_path / "a.csv", "id\n99\n"), master, on="id")
    report = run_checks([SchemaDrift(master), check], severities={kind: "low"})
    assert (only(report).kind, report.blocked) == (kind, True)


@pytest.mark.parametrize(
    ("first", "second", "reference", "conflicts"),
    [(pa.array([1], pa.float32()), 16777217.0, 16777216.0, 1), (pa.array([1]), 2.5, 2.5, 0)],
)
def test_the_first_file_does_not_decide_the_type_of_the_others(tmp_path, first, second, reference, conflicts):
    write(tmp_path / "in" / "a.parquet", {"id": [1], "v": first})
    write(tmp_path / "in" / "b.parquet", {"id": [2], "v": [second]})
    ledger = source(tmp_path / "ledger.parquet", {"id": [1, 2], "v": [1.0, reference]})
    report = run_checks(CrossSourceConsistency(tmp_path / "in", ledger, on="id", columns="v"))
    assert found(report) == [("conflict", "v", 1)] * conflicts


def test_a_lenient_check_does_not_unblock_a_strict_one(tmp_path):
    rows = source(tmp_path / "a.csv", "v\n1\n2\nx\n", {"v": "int"})
    strict = SchemaDrift(rows, severities={"type_changed": "critical"})
    assert run_checks([strict, DatatypeValidation(rows, severities={"invalid_value": "low"})]).blocked


@pytest.mark.parametrize(
    ("declared", "left", "right", "tolerance", "conflicts"),
    [
        (None, "1700000000000000000", "1700000000000000700", 1, 1),
        ("int", "2", "2.004", 0.01, 0),
        (None, "1.0", "1.00", 0, 0),
    ],
)
def test_tolerances_beside_a_side_without_a_contract(tmp_path, declared, left, right, tolerance, conflicts):
    rows = source(tmp_path / "a.csv", f"id,v\n1,{left}\n", declared and {"v": declared})
    check = CrossSourceConsistency(
        rows, source(tmp_path / "b.csv", f"id,v\n1,{right}\n"), on="id", columns="v", tolerance=tolerance
    )
    assert found(run_checks(check)) == [("conflict", "v", 1)] * conflicts


def test_a_secret_is_masked_in_every_declaration_and_along_every_join(tmp_path):
    class Login(BaseModel):
        pw: SecretStr

    secret = source(tmp_path / "x.csv", "pw\nhunter2\n", Login)
    y, z = source(tmp_path / "y.csv", "pw\nswordfish\n"), source(tmp_path / "z.csv", "pw\nletmein\n")
    joins = [ReferentialIntegrity(*sides, on="pw") for sides in ((z, y), (y, secret.path), (secret.path, y))]
    report = run_checks([*joins, DatatypeValidation(secret)])
    assert len(report.issues) == 3
    assert [word for word in ("hunter2", "swordfish", "letmein") if word in str(report.to_dict())] == []


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"id": 1, "v": "x"}, "invalid_value"),
        ({"id": 1, "v": "1"}, "type_changed"),
        ({"id": 1, "v": None}, "null_value"),
        ({"id": 1}, "missing_field"),
    ],
)
def test_one_bad_json_value_is_one_finding(tmp_path, parents, record, expected):
    rows = source(tmp_path / "a.json", record, {"id": "int", "v": "int not null"})
    report = run_checks(CrossSourceConsistency(rows, parents, on="id", columns="v"), sources=rows)
    assert found(report) == [(expected, "v", 1)]


def test_two_key_checks_report_an_unmatched_row_once(tmp_path, parents):
    more = source(tmp_path / "more.csv", "id,v\n1,1\n2,2\n")
    checks = [
        ReferentialIntegrity(parents, more, on="id", complete=True),
        CrossSourceConsistency(parents, more, on="id", columns="v", complete=True),
    ]
    assert found(run_checks(checks)) == [("unmatched", "id", 1)]


def test_different_faults_in_one_field_are_all_reported(tmp_path):
    rows = source(tmp_path / "a.csv", "v\nabcdef\n1\n", {"v": "varchar(3)"}, name="same")
    twin = source(tmp_path / "b.csv", "v\nabcdef\n", {"v": "varchar(3)"}, name="same")
    checks = [
        DatatypeValidation(rows),
        DatatypeValidation(rows, inherit={"v": "enum('abcdef')"}),
        DatatypeValidation(twin),
    ]
    assert [i.samples[0]["location"] for i in run_checks(checks).issues] == [
        "a.csv row 1",
        "a.csv row 2",
        "b.csv row 1",
    ]


def test_the_filter_of_one_check_hides_nothing_that_another_found(tmp_path, parents):
    rows = source(tmp_path / "a.csv", "id\nx\n", {"id": "int"})
    checks = [DatatypeValidation(rows, severity="low"), ReferentialIntegrity(rows, parents, on="id")]
    assert found(run_checks(checks)) == [("invalid_value", "id", 1)]


@pytest.mark.parametrize("sql", ["id + ?", "id || $x"])
def test_a_transform_with_a_parameter_is_refused(parents, sql):
    with pytest.raises(ConfigError, match="transform"):
        run_checks(DatatypeValidation(parents, columns={"id": {"transform": sql}}))


@pytest.mark.parametrize(
    ("read", "written"), [("in/a.csv", "link/a.csv"), ("link", "in/a.csv"), ("links", "in/a.csv")]
)
def test_an_output_cannot_reach_the_input_through_a_link(tmp_path, read, written):
    original = write(tmp_path / "in" / "a.csv", "id\nx\n")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "b.csv").symlink_to(original)
    rows = Files(tmp_path / read, contract={"id": "int"})
    with pytest.raises(ConfigError, match="among the files"):
        run_checks(DatatypeValidation(rows, split=Split(tmp_path / written, tmp_path / "bad")))
    assert original.read_text() == "id\nx\n"


def test_a_change_of_type_does_not_hide_a_lost_not_null(tmp_path):
    rows = source(tmp_path / "a.parquet", {"x": pa.array([1, None], pa.int32())}, {"x": "bigint not null"})
    issue = only(run_checks(SchemaDrift(rows)))
    assert "nullable in a.parquet and int in a.parquet" in issue.message
    assert (issue.severity, issue.samples[0]["row"]) == ("critical", 2)


@pytest.mark.parametrize("check", [SchemaDrift, lambda files: DatatypeValidation(files, inherit="source")])
@pytest.mark.parametrize(("record", "blocked"), [({}, True), ({"id": 1}, False)])
def test_a_check_that_finds_no_fields_in_the_data_does_not_pass(tmp_path, check, record, blocked):
    for name in ("1.json", "2.json"):
        write(tmp_path / "in" / name, record)
    assert run_checks(check(tmp_path / "in")).blocked is blocked
