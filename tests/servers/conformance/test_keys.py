import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from airflow_provider_drift import CrossSourceConsistency, DatatypeValidation, ReferentialIntegrity
from tests.support.gates import found

UUID = "3f2a9c1e-0000-4000-8000-00000000abcd"
LONG = "x" * 2000
# For the source and the reference the stored type, the declared one and the keys, then the orphans' number.
KEY_CASES = {
    "nulls": (("bigint", "bigint", [1, 7, None]), ("bigint", "bigint", [1, 1, None]), 1),
    "collation": (("text", "text", ["a", "A", "a ", "\u00e4", ""]), ("text", "text", ["a", None]), 4),
    "long": (("text", "text", [f"{LONG}a", f"{LONG}b"]), ("text", "text", [f"{LONG}a"]), 1),
    "zeros": (("text", "text", ["00501", "501"]), ("bigint", "bigint", [501]), 1),
    "big": (("bigint", "bigint", [2**53, 2**53 + 1, 3]), ("double", "double", [2.0**53, 3.0, 0.5]), 1),
    "scales": (
        ("text", "decimal(5,1)", ["1.5", "2", "2.1"]),
        ("decimal", "decimal(12,3)", [Decimal("1.5"), 2]),
        1,
    ),
    "uuids": (("text", "uuid", [UUID.upper(), UUID.replace("a", "b")]), ("text", "uuid", [UUID]), 1),
    "zones": (
        ("text", "timestamptz", ["2024-01-01 02:00+02:00", "2024-01-01 00:00+02:00"]),
        ("timestamptz", "timestamptz", [datetime(2024, 1, 1, tzinfo=UTC)]),
        1,
    ),
}


def test_keys_compare_by_type_and_text_exactly(backend):
    def side(number):
        cases = {name: case[number] for name, case in KEY_CASES.items()}
        rows = list(zip(*([*keys, *[None] * 5][:5] for _, _, keys in cases.values()), strict=True))
        stored, declared = ({name: case[part] for name, case in cases.items()} for part in (0, 1))
        return backend.source(f"side{number}", stored, rows, declared)

    source, reference = side(0), side(1)
    report = backend.run(*(ReferentialIntegrity(source, reference, on=name) for name in KEY_CASES))
    assert found(report) == sorted((("orphan", name, case[2]) for name, case in KEY_CASES.items()), key=str)


def test_only_exact_repeats_are_duplicates(backend):
    keys = ["a", "A", "a ", None, None, f"{LONG}a", f"{LONG}b", "b", "b"]
    source = backend.source("t", {"k": "text"}, [(key,) for key in keys], {"k": "text unique"})
    (issue,) = backend.run(DatatypeValidation(source)).issues
    assert (issue.kind, issue.count, {sample["key"] for sample in issue.samples}) == (
        "duplicate_key",
        2,
        {"b"},
    )


def test_nulls_tolerances_and_digits_in_a_comparison(backend):
    columns = {"id": "bigint", "city": "text", "total": "text", "near": "text", "seen": "text"}
    contract = columns | {"total": "decimal(20,2)", "near": "decimal(5,2)", "seen": "timestamp"}
    ours = [
        (1, None, "12345678901234567.01", "1.1", "2024-01-01 10:00"),
        (2, None, "1", "1.11", "2024-01-01"),
    ]
    theirs = [
        (1, None, "12345678901234567.02", "1", "2024-01-01 10:01"),
        (2, "O'\\%s", "1.0", "1", "2024-01-02"),
    ]
    check = CrossSourceConsistency(
        backend.source("a", columns, ours, contract),
        backend.source("b", columns, theirs, contract),
        on="id",
        columns=["city", "total", "near", "seen"],
        tolerance={"near": 0.1, "seen": timedelta(minutes=1)},
    )
    issues = {issue.field: issue for issue in backend.run(check).issues}
    assert {name: i.record_id for name, i in issues.items()} == {
        "city": "2",
        "total": "1",
        "near": "2",
        "seen": "2",
    }
    assert issues["city"].samples[0]["reference_values"] == {"city": "O'\\%s"}


def test_names_stay_names(backend):
    names = ["select", 'a"b`c', "50%s", "x.y", "it's :x ?"]
    columns = dict.fromkeys(names, "bigint")
    source = backend.source('or"der.%s', columns, [(1,) * 5, (2,) * 5])
    reference = backend.source("group", columns, [(1,) * 5])
    report = backend.run(*(ReferentialIntegrity(source, reference, on=name) for name in names))
    assert found(report) == sorted((("orphan", name, 1) for name in names), key=str)


def test_an_empty_reference_and_a_missing_key(backend):
    source, empty = backend.source("a", {"id": "bigint"}, [(1,)]), backend.source("b", {"id": "bigint"}, [])
    assert found(backend.run(ReferentialIntegrity(source, empty, on="id"))) == [("empty_source", None, 1)]
    assert found(backend.run(ReferentialIntegrity(source, empty, on="id", allow_empty=True))) == [
        ("orphan", "id", 1)
    ]
    assert found(backend.run(ReferentialIntegrity(source, source, on={"no": "id"}))) == [
        ("missing_field", "no", 1)
    ]


def test_random_rows_give_the_findings_of_plain_python(backend):
    chance = random.Random(4)
    numbers = {str(n): n for n in range(25)} | {
        "07": 7,
        " 8": 8,
        "9.0": 9,
        "x": None,
        "1.5": None,
        None: None,
    }

    def rows(count):
        choices = list(numbers), ["a", "A", "a ", "\u00e4", "", None], ["p", "P", None]
        return [tuple(map(chance.choice, choices)) for _ in range(count)]

    def keyed(some):
        return [((numbers[n], code), v) for n, code, v in some if None not in (numbers[n], code)]

    ours, theirs = rows(400), rows(120)
    columns, contract = dict.fromkeys(("n", "code", "v"), "text"), {"n": "int", "code": "text", "v": "text"}
    source, reference = (
        backend.source("a", columns, ours, contract),
        backend.source("b", columns, theirs, contract),
    )
    report = backend.run(
        ReferentialIntegrity(source, reference, on=["n", "code"], complete=True),
        CrossSourceConsistency(source, reference, on=["n", "code"], columns="v"),
    )
    uses, values, known = Counter(key for key, _ in keyed(theirs)), dict(keyed(theirs)), dict(keyed(ours))
    assert {(issue.source, issue.kind): issue.count for issue in report.issues} == {
        ("a", "invalid_value"): sum(n in ("x", "1.5") for n, _, _ in ours),
        ("b", "invalid_value"): sum(n in ("x", "1.5") for n, _, _ in theirs),
        ("a", "null_value"): sum(n not in ("x", "1.5") and None in (n, code) for n, code, _ in ours),
        ("a", "orphan"): sum(key not in uses for key, _ in keyed(ours)),
        ("b", "unmatched"): sum(key not in known for key, _ in keyed(theirs)),
        ("b", "duplicate_key"): sum(count for count in uses.values() if count > 1),
        ("a", "conflict"): sum(uses[key] == 1 and values[key] != v for key, v in keyed(ours)),
    }


def test_a_reference_check_in_which_every_key_is_null(backend):
    known = backend.source("known", {"k": "bigint"}, [(1,)])
    cases = {None: "critical", "bigint": "low"}
    for number, (declared, severity) in enumerate(cases.items()):
        source = backend.source(f"s{number}", {"k": "bigint"}, [(None,)] * 2, declared and {"k": declared})
        report = backend.run(ReferentialIntegrity(source, known, on="k"))
        assert [(i.kind, i.severity, i.count) for i in report.issues] == [("unmatched", severity, 2)]
