from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from airflow_provider_drift import DatatypeValidation, SchemaDrift
from tests.support.gates import found

UUID = "3f2a9c1e-0000-4000-8000-00000000abcd"
# A declaration, text that is valid, and text that is not.
TEXT_CASES = [
    (
        "tinyint",
        ["127", "-128", "3.0", " 12 ", "+5", "007"],
        ["128", "-129", "3.7", "0x1F", "1e2", "1\n", ""],
    ),
    ("bigint", [str(2**63 - 1), str(-(2**63))], [str(2**63), str(-(2**63) - 1), "9" * 40, "\u0663", "1_000"]),
    ("ubigint", [str(2**64 - 1), "0"], [str(2**64), "-1"]),
    ("decimal(5,2)", ["999.99", "1.500", ".5", "-0"], ["1.005", "1000", "NaN", "1,5"]),
    (
        "decimal(6,2) <= 12.5",
        ["1.250E+01", "1e-2", "-1E3", ".1e2"],
        ["1.251E+01", "1e-3", "-1e4", "1e999", "1e", "e1", ".e1"],
    ),
    ("decimal(38,2) <= 12345678901234567.01", ["12345678901234567.01", "9"], ["12345678901234567.02"]),
    ("decimal(5,2) multiple_of 0.05", ["0.15", "-1"], ["0.16"]),
    ("double >= 0", ["1e308", "0e999", "5.", "0.1"], ["1e999", "1e-999", "nan", "inf", "-1e-9", "x"]),
    ("float", ["3.4e38", "0.1"], ["3.5e38", "1e-50"]),
    # A bound may be any number that the data may hold. This one rounds to the largest float.
    ("float >= 3.40282356e38", ["3.40282356e38", "3.4028235e38"], ["3.40282357e38", "3.4e38"]),
    ("boolean", ["TRUE", "n", "1"], ["2", "tr\u00fce", "on"]),
    (
        "date",
        ["2024-02-29", "0001-01-01", "2024-01-05 00:00"],
        ["2023-02-29", "0000-00-00", "2024-01-05 10:00"],
    ),
    ("date format '%d/%m/%Y' >= '2000-01-01'", ["29/02/2024", "1/2/2000"], ["30/02/2024", "31/12/1999"]),
    ("time < '12:00'", ["11:59:59.999999", "00:00"], ["12:00", "24:00"]),
    ("timestamp", ["2024-01-05T10:00:00Z", "2024-01-05"], ["2024-01-05 10:00+02:00", "2024-02-30 10:00"]),
    (
        "timestamptz >= '2024-01-01 00:00Z'",
        ["2023-12-31 23:00-01:00", "2024-01-01T05:30:00.5+0530"],
        ["2024-01-01 00:59+01:00", "2024-06-01 10:00"],
    ),
    ("uuid", [UUID, UUID.upper(), f"{{{UUID}}}"], [UUID[:-1], f"{UUID}\n"]),
    ("varchar(3)", ["\u00e4\u00f6\U0001f600", ""], ["abcd", "abc "]),
    ("enum('on','o''f\\')", ["on", "o'f\\"], ["ON", "on ", "\u00f6n"]),
    (r"text pattern '^[a-c]\d{2}.$'", ["a12%", "c00\u00e4"], ["A12x", "a12x\n", "a\u0663\u0663x", "a12\n"]),
]
# The stored type, a declaration, values that are valid, and values that are not.
TYPED_CASES = [
    ("bigint", "tinyint", [127, -128], [128, -129]),
    ("bigint", f"bigint <= {2**53}", [2**53], [2**53 + 1]),
    ("bigint", "varchar(2)", [99], [100]),
    ("decimal", "decimal(5,2)", [Decimal("1.500"), Decimal("-999.99")], [Decimal("1.005"), Decimal(1000)]),
    ("double", "float", [0.0, 0.1], [1e39, 1e-50]),
    ("double", "double multiple_of 0.1", [0.3, -2.0], [0.35]),
    ("date", "date > '2024-02-28'", [date(2024, 2, 29)], [date(2024, 2, 28), date(1, 1, 1)]),
    (
        "timestamptz",
        "timestamptz < '2024-01-01 02:00+02:00'",
        [datetime(2023, 12, 31, 23, 59, 59, 999999, UTC)],
        [datetime(2024, 1, 1, tzinfo=UTC)],
    ),
    ("boolean", "boolean in (true)", [True], [False]),
    ("binary", "text", [b"abc", "\u00e4".encode(), b""], [b"\xff", b"\xc3"]),
    ("binary", "binary max_length 2", [b"\xff\x00"], [b"abc"]),
]


def invalid_rows(backend, cases, name="t"):
    """The ids of the invalid rows and the values shown, by declaration. Each case is a column."""
    depth = max(len(good) + len(bad) for _, _, good, bad in cases)
    padded = [[*good, *bad, *[None] * depth][:depth] for _, _, good, bad in cases]
    columns = {"id": "bigint"} | {f"c{n}": case[0] for n, case in enumerate(cases)}
    contract = {"id": "bigint unique"} | {f"c{n}": case[1] for n, case in enumerate(cases)}
    source = backend.source(name, columns, list(zip(range(depth), *padded, strict=True)), contract)
    report = backend.run(DatatypeValidation(source))
    assert {issue.kind for issue in report.issues} == {"invalid_value"}, str(report)
    assert all(issue.count == len(issue.samples) for issue in report.issues)
    return {
        contract[issue.field]: {int(s["key"]): s["values"][issue.field] for s in issue.samples}
        for issue in report.issues
    }


def test_text_is_valid_where_it_converts_without_loss(backend):
    assert invalid_rows(backend, [("text", *case) for case in TEXT_CASES]) == {
        declared: dict(enumerate(bad, len(good))) for declared, good, bad in TEXT_CASES
    }


def test_typed_values_are_tested_against_narrower_types_and_rules(backend):
    assert {declared: sorted(rows) for declared, rows in invalid_rows(backend, TYPED_CASES).items()} == {
        declared: list(range(len(good), len(good) + len(bad))) for _, declared, good, bad in TYPED_CASES
    }


# MariaDB and SQLite cannot hold NaN.
@pytest.mark.parametrize("backend", ["files", "postgres-database", "postgres-embedded"], indirect=True)
def test_nan_keeps_no_bound(backend):
    source = backend.source("t", {"x": "double"}, [(float("nan"),), (1.0,), (None,)], {"x": "double >= 0"})
    assert found(backend.run(DatatypeValidation(source))) == [("invalid_value", "x", 1)]


def test_nulls_and_missing_extra_and_retyped_fields(backend):
    contract = {"id": "bigint not null", "email": "text not null", "day": "date"}
    columns = {"id": "bigint", "day": "bigint", "more": "text"}
    source = backend.source("t", columns, [(1, None, "a"), (None, None, "b"), (None, 5, "")], contract)
    issues = found(backend.run(SchemaDrift(source), DatatypeValidation(source)))
    assert [issue for issue in issues if issue[0] != "invalid_value"] == [
        ("extra_field", "more", 1),
        ("missing_field", "email", 1),
        ("null_value", "id", 2),
        ("type_changed", "day", 1),
    ]


def test_no_rows_block_unless_allowed(backend):
    source = backend.source("t", {"qty": "bigint"}, [], {"qty": "bigint >= 1 unique"})
    assert found(backend.run(DatatypeValidation(source))) == [("empty_source", None, 1)]
    assert found(backend.run(SchemaDrift(source), DatatypeValidation(source, allow_empty=True))) == []
