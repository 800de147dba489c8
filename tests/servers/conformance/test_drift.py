"""Drift alone judges a changed type by its values, wherever it runs."""

from airflow_provider_drift import DatatypeValidation, ReferentialIntegrity, SchemaDrift
from tests.support.gates import found, only


def test_a_changed_type_blocks_only_if_a_value_is_lost(backend):
    columns = {"whole": "double", "half": "double", "digits": "text", "word": "text"}
    rows = [(1.0, 1.0, "1", "1"), (None, 2.5, "2", "two")]
    report = backend.run(SchemaDrift(backend.source("t", columns, rows, dict.fromkeys(columns, "bigint"))))
    assert {(issue.kind, issue.field): issue.severity for issue in report.issues} == {
        ("type_changed", "whole"): "medium",
        ("type_changed", "half"): "critical",
        ("type_changed", "digits"): "medium",
        ("type_changed", "word"): "critical",
    }


def test_a_column_that_may_have_been_renamed_blocks(backend):
    data = backend.source(
        "t", {"id": "bigint", "cost": "double"}, [(1, 2.5)], {"id": "bigint", "price": "double"}
    )
    report = backend.run(SchemaDrift(data))
    assert (report.blocked, report.issues[0].details["renamed_to"]) == (True, "cost")


def test_a_column_under_an_alias_is_the_field(backend):
    fields = {"id": "bigint unique aliases ('ID', 'no')", "latitude": "double <= 90 aliases ('lat', 'y')"}
    data = backend.source("t", {"id": "bigint", "lat": "double"}, [(1, 2.5), (2, 91.5)], fields)
    known = backend.source("k", {"no": "bigint"}, [(1,)], {"id": fields["id"]})
    checks = SchemaDrift(data), DatatypeValidation(data), ReferentialIntegrity(data, known, on="id")
    report = backend.run(*checks, severity="critical")
    assert found(report) == [("invalid_value", "latitude", 1), ("orphan", "id", 1)]

    both = backend.source("b", {"id": "bigint", "lat": "double", "y": "double"}, [(1, 2.5, 3.5)], fields)
    assert "it has both 'lat' and 'y'" in only(backend.run(DatatypeValidation(both))).message
