"""A check that had nothing to look at says so, and blocks unless that was declared to be in order."""

import pytest

from airflow_provider_drift import (
    CrossSourceConsistency,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
    Split,
    run_checks,
)
from tests.support.gates import found, only, source, write

OPTIONAL = {"a": "int", "b": "string"}
LACKS_ALL = [("missing_field", "a", 1), ("missing_field", "b", 1)]


def graded(report):
    return [(issue.kind, issue.severity, issue.count) for issue in report.issues]


@pytest.mark.parametrize(
    ("name", "content", "declared", "expected"),
    [
        ("t.csv", "k,n\n,1\n,2\n", None, ("unmatched", "critical", 2)),
        ("t.jsonl", [{"k": None}, {"k": None}], None, ("unmatched", "critical", 2)),
        ("t.csv", "k,n\n,1\n,2\n", {"n": "int"}, ("unmatched", "critical", 2)),
        ("t.csv", "k,n\n,1\n,2\n", {"k": "int"}, ("unmatched", "low", 2)),
        ("t.csv", "k,n\n,1\n,2\n", {"k": "int not null"}, ("null_value", "critical", 2)),
        ("t.csv", "k,n\nx,1\ny,2\n", {"k": "int"}, ("invalid_value", "critical", 2)),
        ("t.csv", "n\n1\n2\n", {"k": "int"}, ("missing_field", "critical", 1)),
    ],
)
def test_no_row_has_a_key(tmp_path, name, content, declared, expected):
    check = ReferentialIntegrity(
        source(tmp_path / name, content, declared), write(tmp_path / "r.csv", "k\n1\n"), on="k"
    )
    assert graded(run_checks(check)) == [expected]


@pytest.mark.parametrize(
    ("declared", "allow_empty", "severity"),
    [(None, False, "critical"), (None, True, "low"), ({"lines[].k": "int not null"}, False, "low")],
)
def test_every_list_of_keys_is_empty(tmp_path, declared, allow_empty, severity):
    orders, known = (
        source(tmp_path / "t.json", [{"lines": []}], declared),
        write(tmp_path / "r.csv", "k\n1\n"),
    )
    check = ReferentialIntegrity(orders, known, on={"lines[].k": "k"}, allow_empty=allow_empty)
    assert graded(run_checks(check)) == [("unmatched", severity, 1)]


def test_rows_that_a_split_rejected_are_not_called_keyless(tmp_path):
    orders = source(tmp_path / "t.csv", "k,n\n1,x\n", {"k": "int", "n": "int"})
    split = DatatypeValidation(orders, split=Split(tmp_path / "good.csv", tmp_path / "bad.csv"))
    report = run_checks([split, ReferentialIntegrity(orders, write(tmp_path / "r.csv", "k\n1\n"), on="k")])
    assert graded(report) == [("invalid_value", "critical", 1)]


@pytest.mark.parametrize("check", [SchemaDrift, DatatypeValidation])
@pytest.mark.parametrize(
    ("files", "blocked"),
    [
        ({"1.json": "[{},{}]"}, True),
        ({"1.json": "{}"}, True),
        ({"1.json": '[{"a": 1, "b": "x"}]', "2.json": "[{},{}]"}, True),
        ({"1.jsonl": '{"a": 1, "b": "x"}', "2.jsonl": "{}\n" * 400_000}, True),
        ({"1.json": '[{}, {"a": null}]'}, False),
        ({"1.json": '{"a": 1}', "2.json": "{}"}, False),
        ({"1.jsonl": "{}\n" * 400_000 + '{"a": 1}'}, False),
    ],
)
def test_records_without_any_field(tmp_path, check, files, blocked):
    for name, text in files.items():
        write(tmp_path / "in" / name, text)
    report = run_checks(check(Files(tmp_path / "in", contract=OPTIONAL)))
    assert report.blocked is blocked
    assert not blocked or found(report) == LACKS_ALL


@pytest.mark.parametrize("declared", [OPTIONAL, None])
def test_drift_on_an_empty_array_has_seen_no_schema(tmp_path, declared):
    empty = source(tmp_path / "t.json", "[]", declared)
    assert graded(run_checks(SchemaDrift(empty))) == [("empty_source", "critical", 1)]
    assert run_checks(SchemaDrift(empty, allow_empty=True)).issues == []


def test_an_empty_array_beside_other_checks_and_files(tmp_path):
    empty = source(tmp_path / "in" / "1.json", "[]", OPTIONAL)
    assert only(run_checks(sources=empty)).check == "datatype_validation"
    assert run_checks(DatatypeValidation(empty, allow_empty=True), sources=empty).issues == []
    write(tmp_path / "in" / "2.json", [{"a": 1, "b": "x"}])
    assert run_checks(SchemaDrift(Files(tmp_path / "in", contract=OPTIONAL))).issues == []


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_drift_among_files_with_nothing_in_common(tmp_path, suffix):
    for name in "abc":
        write(tmp_path / f"{name}.{suffix}", {name: [1]} if suffix == "parquet" else [{name: 1}])
    assert only(run_checks(SchemaDrift(tmp_path))).kind == "unreadable"


def test_one_checks_leniency_does_not_pass_to_another_with_the_same_reference(tmp_path):
    one, two, known = (
        write(tmp_path / f"{n}.csv", text) for n, text in enumerate(["k,n\n,1", "k\n1", "k\n"])
    )
    checks = [
        ReferentialIntegrity(one, known, on="k", allow_empty=True),
        ReferentialIntegrity(two, known, on="k"),
    ]
    assert graded(run_checks(checks))[0] == ("empty_source", "critical", 1)


def test_two_sources_do_not_add_up_their_findings_in_one_reference(tmp_path):
    one, two = write(tmp_path / "1.csv", "k,v\n1,a\n"), write(tmp_path / "2.csv", "k,v\n1,a\n2,b\n")
    known = write(tmp_path / "r.csv", "k,v\n1,a\n2,b\n3,c\n3,d\n")
    report = run_checks([ReferentialIntegrity(s, known, on="k", complete=True) for s in (one, two)])
    assert found(report) == [("unmatched", "k", 2), ("unmatched", "k", 3)]
    report = run_checks([CrossSourceConsistency(s, known, on="k", columns="v") for s in (one, two)])
    assert found(report) == [("duplicate_key", "k", 2)]
