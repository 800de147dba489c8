"""The fast path against the definition, and the definition against plain Python."""

import random
import re
import threading
from datetime import date
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest

from airflow_provider_drift.contracts.arrow import field_from_arrow
from airflow_provider_drift.model.type_notation import parse_field
from airflow_provider_drift.model.types import STRING, Field
from airflow_provider_drift.scan.base import Workspace
from airflow_provider_drift.scan.duckdb import Duck
from airflow_provider_drift.scan.fast_values import proven
from airflow_provider_drift.scan.judge import by_definition, judge

NUMBERS = ["0", "-1", "127", "-128", "1.50", "999.99", ".5", "9223372036854775807", "1e5", "3.4e38", "9" * 36]
INSTANTS = ["2024-02-29", "0001-01-01 00:00:00", "9999-12-31T23:59:59.999999", "2024-01-05T10"]
INSTANTS += ["2024-01-05T10:00:00Z", "2024-01-05 10:00+05:30", "2024-01-05T23:00:00.5-0800"]
SEEDS = {
    **dict.fromkeys(["tinyint", "bigint", "ubigint", "float", "double"], NUMBERS),
    **dict.fromkeys(["decimal(5,2)", "decimal(2,2)", "decimal(38,0)", "decimal(38,10)"], NUMBERS),
    **dict.fromkeys(["date", "timestamp", "timestamptz", "datetime"], INSTANTS),
    **dict.fromkeys(["boolean", "varchar(4)", "binary"], ("true", "false", "0", "1", "Yes", "n")),
    "time": ["00:00", "23:59:59", "10:00:00.123456"],
    "uuid": ["123e4567-E89b-12d3-a456-426614174000"],
}


@pytest.fixture(scope="module")
def duck(tmp_path_factory):
    duck = Duck(Workspace(tmp_path_factory.mktemp("duck"), 1, 500_000_000, 20, threading.Event(), {}))
    yield duck
    duck.close()


def mutants(seeds, count=1500):
    chance, texts = random.Random(7), {*seeds, ""}
    for _ in range(count):
        text = chance.choice(seeds)
        for _ in range(chance.randint(1, 2)):
            at, new = chance.randint(0, len(text)), chance.choice([*"0001234569+-..:,eETZx_ \n\0é٣", "", ""])
            text = text[:at] + new + text[at + chance.randint(0, 1) :]
        texts.add(text)
    return sorted(texts)


def assert_proofs_hold(values, found, field, duck):
    defined = by_definition(values, found, field, duck)
    bad, expected = set(defined.bad.tolist()), defined.typed
    accepted = 0
    for start in range(len(values)):
        for stop in (start + 1, start + 2):
            if (typed := proven(values[start:stop], found, field)) is not None:
                accepted += 1
                assert not bad & set(range(start, stop)), values[start:stop]
                assert typed.to_string() == expected[start:stop].to_string(), values[start:stop]
    return accepted


@pytest.mark.parametrize("type_", SEEDS)
def test_proofs_of_text(duck, type_):
    values = pa.array([None, *mutants(SEEDS[type_]), None])
    assert assert_proofs_hold(values, STRING, parse_field("x", type_), duck) > 3


@pytest.mark.parametrize(
    ("type_", "rules"),
    [
        ("bigint", {"minimum": "0", "exclusive_maximum": "127"}),
        ("bigint", {"allowed": ("0", "127")}),
        ("float", {"maximum": "999.99", "exclusive_minimum": "0"}),
        ("double", {"allowed": ("0", "1.5")}),
        ("decimal(5,2)", {"minimum": "0.5", "decimal_mark": ","}),
        ("double", {"decimal_mark": ","}),
        ("timestamptz", {"maximum": "2024-01-05T10:00:00Z"}),
        ("date", {"minimum": "2024-02-29"}),
        ("varchar(4)", {"pattern": "^[a-z]+$", "min_length": 2}),
    ],
)
def test_proofs_of_rules(duck, type_, rules):
    field = Field("x", parse_field("x", type_).type, **rules)
    assert assert_proofs_hold(pa.array([None, *mutants(SEEDS[type_], 500)]), STRING, field, duck) > 1


@pytest.mark.parametrize(
    ("values", "type_"),
    [
        (pa.array([0, 127, 128, -129, None, 2**63 - 1]), "tinyint"),
        (pa.array([0, -10, -100, None]), "varchar(3)"),
        (pa.array([0, 1, 2, -1, None]), "boolean"),
        (pa.array([0, -7, 2**53, 2**53 + 1, None]), "double"),
        (pa.array([0, -7, 2**24, 2**24 + 1, None]), "float"),
        (pa.array([0, -999, 1000, 2**63 - 1, None]), "decimal(5,2)"),
        (pa.array([0.0, -0.0, 3.0, 3.5, 128.0, 1e300, float("nan"), None]), "tinyint"),
        (pa.array([0, -86_400_000_000, 1, -1, None], pa.timestamp("us")), "date"),
        (pa.array([0.1, 1e39, 1e-46, float("nan"), float("inf"), None]), "float"),
        (pa.array([*map(Decimal, ["1.000", "1.005", "999.990", "1000"]), None]), "decimal(5,2)"),
    ],
)
def test_proofs_of_typed_values(duck, values, type_):
    found = field_from_arrow(pa.field("x", values.type)).type
    assert assert_proofs_hold(values, found, parse_field("x", type_), duck) > 1


def exact(scale, low, high, spelling=r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?"):
    def read(text):
        scaled = Fraction(text) * 10**scale if re.fullmatch(spelling, text) else None
        return (
            Decimal(text)
            if scaled is not None and scaled.denominator == 1 and low <= scaled <= high
            else None
        )

    return read


def day(text):
    try:
        return date.fromisoformat(text) if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text) else None
    except ValueError:
        return None


@pytest.mark.parametrize(
    ("type_", "seeds", "oracle"),
    [
        ("tinyint", NUMBERS, exact(0, -128, 127, r"[+-]?[0-9]+\.?[0-9]*")),
        ("bigint", NUMBERS, exact(0, -(2**63), 2**63 - 1, r"[+-]?[0-9]+\.?[0-9]*")),
        ("decimal(5,2)", NUMBERS, exact(2, -99999, 99999)),
        ("decimal(38,2)", NUMBERS, exact(2, 1 - 10**38, 10**38 - 1)),
        ("date", ["2024-02-29", "1900-02-28", "0001-01-31", "2000-12-30"], day),
    ],
)
def test_the_definition_agrees_with_python(duck, type_, seeds, oracle):
    texts = mutants(seeds, 5000)
    typed = by_definition(pa.array(texts), STRING, parse_field("x", type_), duck).typed.to_pylist()
    assert [text for text, value in zip(texts, typed, strict=True) if value != oracle(text.strip(" "))] == []


@pytest.mark.parametrize("bad", [[0], [39_999], [2499, 2500], list(range(0, 40_000, 1999))])
def test_faults_keep_their_places_in_a_long_array(duck, bad):
    texts = ["x" if row in bad else str(row) for row in range(40_000)]
    judged = judge(pa.array(texts), STRING, parse_field("x", "int"), duck)
    assert judged.bad.tolist() == bad
    assert judged.typed.to_pylist() == [None if text == "x" else int(text) for text in texts]
