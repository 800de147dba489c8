"""Drift alone judges a changed type by its values, wherever it runs."""

from airflow_provider_drift import SchemaDrift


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
