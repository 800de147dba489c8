"""Rows without a partner, rows with a null key, and the key that names a sample's row."""

import random
from collections import Counter
from decimal import Decimal

import pytest

from airflow_provider_drift import CrossSourceConsistency, ReferentialIntegrity
from tests.support.gates import only

AMOUNTS = {"k": "bigint", "v": "bigint"}


def verdicts(report):
    return sorted((i.source, i.kind.value, i.severity.value, i.count) for i in report.issues)


def test_a_row_without_a_partner_blocks_and_is_reported_once(backend):
    a = backend.source("a", AMOUNTS, [(1, 1), (2, 2), (3, 3), (None, 4)])
    b = backend.source("b", AMOUNTS, [(1, 1), (9, 9)])
    null = ("a", "null_value", "low", 1)
    report = backend.run(CrossSourceConsistency(a, b, on="k", columns="v"))
    assert verdicts(report) == [null, ("a", "unmatched", "critical", 2)]
    assert report.issues[1].samples[0]["values"] == {"k": None}
    report = backend.run(
        CrossSourceConsistency(a, b, on="k", columns="v", complete=True),
        ReferentialIntegrity(a, b, on="k", complete=True),
    )
    assert verdicts(report) == [
        null,
        ("a", "orphan", "critical", 2),
        ("a", "unmatched", "critical", 1),
        ("b", "unmatched", "critical", 1),
    ]


def test_null_keys_pair_where_both_sides_must_be_complete(backend):
    a = backend.source("a", AMOUNTS, [(None, 100)])
    b = backend.source("b", AMOUNTS, [(None, 999)])
    report = backend.run(CrossSourceConsistency(a, b, on="k", columns="v", complete=True))
    assert verdicts(report) == [("a", "conflict", "critical", 1), ("a", "null_value", "low", 1)]
    (sample,) = report.issues[0].samples
    assert (sample["values"], sample["reference_values"]) == ({"v": "100"}, {"v": "999"})


def test_null_keys_against_plain_python(backend):
    chance, long = random.Random(7), "x" * 2000
    keys = [
        (None, None),
        (None, "a"),
        (None, "A"),
        (None, f"{long}a"),
        (None, f"{long}b"),
        (1, None),
        (2, None),
    ]
    ours, theirs = (
        [(*chance.choice(keys), chance.choice(["p", "P", "p ", None])) for _ in range(60)] for _ in range(2)
    )
    columns = {"n": "bigint", "code": "text", "v": "text"}
    a, b = backend.source("a", columns, ours), backend.source("b", columns, theirs)
    shuffled = backend.source("c", columns, chance.sample(ours, len(ours)))

    def compared(reference):
        return backend.run(CrossSourceConsistency(a, reference, on=["n", "code"], columns="v", complete=True))

    left, right = (
        Counter(row[:2] for row in (Counter(one) - Counter(other)).elements())
        for one, other in ((ours, theirs), (theirs, ours))
    )
    assert verdicts(compared(shuffled)) == [("a", "null_value", "low", 60)]
    assert verdicts(compared(b)) == [
        ("a", "conflict", "critical", (left & right).total()),
        ("a", "null_value", "low", 60),
        ("a", "unmatched", "critical", (left - right).total()),
        ("b", "unmatched", "critical", (right - left).total()),
    ]


@pytest.mark.parametrize(("stored", "held"), [("double", float), ("decimal", Decimal), ("text", str)])
def test_null_keys_pair_within_a_tolerance(backend, stored, held):
    columns = {"k": "date", "v": stored, "site": "text"}
    a, b = (
        backend.source(name, columns, [(None, held(v), site) for v, site in zip(values, "xxy", strict=True)])
        for name, values in (("a", ["8", "9", "8.5"]), ("b", ["10", "9", "7.5"]))
    )
    check = CrossSourceConsistency(a, b, on="k", columns=["v", "site"], tolerance={"v": 1}, complete=True)
    assert verdicts(backend.run(check)) == [("a", "null_value", "low", 3)]


def test_a_sample_has_the_rows_own_key(backend):
    columns = {"order_id": "bigint", "k": "bigint", "v": "bigint"}
    rows = [(1009, 2, 5), (1010, 1, 5), (1011, 2, 6)]
    orders = backend.source("orders", columns, rows, columns | {"order_id": "bigint unique"})
    customers = backend.source("customers", AMOUNTS, [(2, 5)])
    orphan = only(backend.run(ReferentialIntegrity(orders, customers, on="k")))
    assert orphan.message == "orders.k: 1 of 3 rows has no match in customers.k: 1."
    conflict = backend.run(CrossSourceConsistency(orders, customers, on="k", columns="v")).issues[1]
    assert "paired by k. Key 2 has '6'" in conflict.message
    assert [(s["key_name"], s["key"], s["values"]) for s in (*orphan.samples, *conflict.samples)] == [
        ("order_id", "1010", {"k": "1"}),
        ("order_id", "1011", {"k": "2", "v": "6"}),
    ]


def test_null_keys_pair_by_what_their_text_spells(backend):
    contract = {"day": "date", "at": "timestamptz", "total": "decimal(8,2) > 0", "n": "int"}
    stored = dict.fromkeys(contract, "text")
    ours = [(None, "2024-01-05 12:00+02:00", "1.50", "3.0"), ("2024-01-05", None, "2", "1")]
    theirs = [("2024-01-05", None, "2.01", "1"), (None, "2024-01-05T10:00Z", "1.5", "3")]
    sides = backend.source("a", stored, ours, contract), backend.source("b", stored, theirs, contract)
    check = CrossSourceConsistency(*sides, on=["day", "at"], columns=["total", "n"], complete=True)
    assert verdicts(backend.run(check)) == [("a", "conflict", "critical", 1), ("a", "null_value", "low", 2)]
