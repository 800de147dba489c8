"""Every engine gives a batch the same profile, and sees the same repeats and the same age."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from airflow_provider_drift import BatchHealth
from tests.support.workplace import empty_store, workplace  # noqa: F401

COLUMNS = {"id": "bigint", "note": "text", "day": "date", "at": "timestamptz"}
COLUMNS |= {"price": "decimal", "share": "double", "paid": "boolean", "data": "binary"}
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
ROWS = [
    (1, "Zoë", date(2026, 3, 2), NOON, Decimal("1.5"), 0.1, True, b"\xff"),
    (2, "", date(9999, 12, 31), NOON - timedelta(hours=1), None, None, None, None),
    (3, None, None, None, None, None, False, None),
]


def test_profile_repeats_and_age(backend, workplace):  # noqa: F811
    def check(source, days, **options):
        return backend.run(BatchHealth(source, **options), persist=True, logical_date=NOON + timedelta(days))

    source = backend.source("first", COLUMNS, ROWS)
    fresh = {"day": timedelta(days=1), "at": timedelta(days=1)}
    report = check(source, 1, fresh=fresh, min_rows=3)
    assert not report.issues
    profile = report.manifest["first"]["profile"]
    assert profile["nulls"] == {
        "id": 0,
        "note": 2,
        "day": 1,
        "at": 1,
        "price": 2,
        "share": 2,
        "paid": 1,
        "data": 2,
    }
    assert profile["times"]["at"] == ["2026-03-02T11:00:00", "2026-03-02T12:00:00"]
    found = [(issue.kind, issue.field) for issue in check(source, 2, fresh=fresh, max_rows=2).issues]
    assert found == [("volume", None), ("stale", "day"), ("stale", "at"), ("repeated_batch", None)]

    def digest(name, rows):
        return check(backend.source(name, COLUMNS, rows), 3).manifest[name]["profile"]["digest"]

    assert digest("reordered", ROWS[::-1]) == profile["digest"]
    assert digest("changed", [(1, "zoë", *ROWS[0][2:]), *ROWS[1:]]) != profile["digest"]
