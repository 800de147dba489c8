"""A number or an instant goes into another type just where its value survives."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.servers.conformance.test_values import invalid_rows

# The stored type, a declaration, values that survive, and values that do not.
CASES = [
    ("bigint", "double", [0, 2**53, 2**53 + 2, -(2**63), 10**18], [2**53 + 1, 2**63 - 1, -(2**53) - 1]),
    ("bigint", "float", [2**24, -(2**24) - 2, 2**40, 123456790], [2**24 + 1, 123456789]),
    ("bigint", "decimal(4,2)", [99, -99], [100, 2**62]),
    ("bigint", "boolean", [0, 1], [2, -1]),
    ("double", "bigint", [3.0, -0.0, 2.0**53], [0.5, 2.0**63, 1e300, 1e-300]),
    ("double", "tinyint", [127.0], [128.0, 126.99999999]),
    ("double", "decimal(5,2)", [0.1, 999.99, -1.0, 0.0], [0.1 + 0.2, 999.999, 1000.0, 1e-7, 1e300]),
    ("double", "decimal(38,10)", [1e-7, -2.5e-9, 1e22, 1.25e16], [1.5e-10, 1e28, 5e-324]),
    ("decimal", "int", [Decimal("7.000")], [Decimal("7.001")]),
    ("decimal", "double", [Decimal("0.1"), Decimal("999999999.999"), Decimal(0)], []),
    (
        "text",
        "double >= 0",
        ["9007199254740992", "0.10000000000000001", f"1{'0' * 24}"],
        ["9007199254740993"],
    ),
    ("text", "float >= 0", ["16777216.0", "0.100000001"], ["16777217"]),
    ("text", "binary max_length 2", [r"\xFF00", "ab", r"\x"], [r"\x000000", r"\xz"]),
    (
        "timestamptz",
        "date",
        [datetime(2024, 2, 29, tzinfo=UTC)],
        [datetime(2024, 2, 29, 0, 0, 0, 1, UTC), datetime(2024, 2, 29, 23, tzinfo=UTC)],
    ),
]
# SQLite has neither type, and its values are read as the text that they spell.
NOT_IN_SQLITE = [
    (
        "double",
        "float",
        [0.1, 1234.567, 16777216.0, 0.10000000149011612, 1.5e-30, 846060000.0],
        [0.123456789, 16777217.0],
    ),
    ("decimal", "float", [Decimal("0.1"), Decimal("1234.567")], [Decimal("123456.789"), Decimal(999999999)]),
    (
        "wide",
        "double",
        [Decimal("0.1"), Decimal("0.30000000000000004"), Decimal(2**60), Decimal("1e-18")],
        [Decimal("0.100000000000000001"), Decimal(2**53 + 1), Decimal("9" * 20)],
    ),
]


def test_a_value_converts_where_it_survives(backend):
    is_sqlite = getattr(getattr(backend, "database", None), "kind", None) == "sqlite"
    # One table for each group, since a declaration names its case.
    for name, cases in enumerate([CASES, NOT_IN_SQLITE[:1], NOT_IN_SQLITE[1:]][: 1 if is_sqlite else 3]):
        assert {
            declared: sorted(rows) for declared, rows in invalid_rows(backend, cases, f"t{name}").items()
        } == {
            declared: list(range(len(good), len(good) + len(bad))) for _, declared, good, bad in cases if bad
        }


# MariaDB and SQLite cannot hold them.
@pytest.mark.parametrize("backend", ["files", "postgres-database", "postgres-embedded"], indirect=True)
def test_only_floats_hold_nan_and_infinity(backend):
    odd = [float("nan"), float("inf"), float("-inf")]
    cases = [("double", "float", odd, []), ("double", "bigint", [], odd), ("double", "decimal", [], odd)]
    assert {declared: sorted(rows) for declared, rows in invalid_rows(backend, cases).items()} == {
        "bigint": [0, 1, 2],
        "decimal": [0, 1, 2],
    }
