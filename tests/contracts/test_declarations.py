import random
import re
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import checked
from airflow_provider_drift.model.patterns import check_pattern
from airflow_provider_drift.model.type_notation import parse_field, parse_type, spell_field
from airflow_provider_drift.model.types import BIGINT, STRING, DataType, Field, Kind
from tests.contracts.generate import damaged, random_field

INT = DataType(Kind.INT)


@pytest.mark.parametrize(
    ("text", "standard"),
    [
        ("INTEGER", "int"),
        ("int2", "smallint"),
        ("int8", "bigint"),
        ("bigint unsigned", "ubigint"),
        ("real", "float"),
        ("Double  Precision", "double"),
        ("float(24)", "float"),
        ("float(25)", "double"),
        ("numeric", "decimal"),
        ("NUMERIC(10)", "decimal(10,0)"),
        ("decimal( 8 , 2 )", "decimal(8,2)"),
        ("bool", "boolean"),
        ("text", "string"),
        ("varchar", "string"),
        ("nvarchar(MAX)", "string"),
        ("character varying(40)", "varchar(40)"),
        ("bytea", "binary"),
        ("timestamp without time zone", "timestamp"),
        ("TIMESTAMP WITH TIME ZONE", "timestamptz"),
        ("timestamp(3) with time zone", "timestamptz"),
        ("jsonb", "json"),
        ("array<int>", "list<int>"),
        ("int[][]", "list<list<int>>"),
        ("list", "list<any>"),
        ("STRUCT(a INTEGER, B TEXT)", "struct<a: int, B: string>"),
        ("map<string,list<int>>", "map<string, list<int>>"),
    ],
)
def test_type_names(text, standard):
    assert str(parse_type(text)) == standard


def test_children_have_fixed_names():
    assert parse_type("list<int not null>").fields == (Field("item", INT, required=True),)
    assert parse_type("map<string, int>").fields == (Field("key", STRING, required=True), Field("value", INT))


@pytest.mark.parametrize(
    ("declaration", "options"),
    [
        ("bigint NOT NULL unique", {"type": BIGINT, "required": True, "unique": True}),
        ("enum('On','it''s')", {"type": STRING, "allowed": ("On", "it's")}),
        ("enum(1, +02, 1)", {"type": BIGINT, "allowed": ("1", "2")}),
        ("int between -5 and 1e2", {"type": INT, "minimum": "-5", "maximum": "100"}),
        ("int>0<10", {"type": INT, "exclusive_minimum": "0", "exclusive_maximum": "10"}),
        ("int min 1 max 9 multiple_of 3", {"type": INT, "minimum": "1", "maximum": "9", "multiple_of": "3"}),
        ("uint8", {"type": DataType(Kind.SMALLINT), "minimum": "0", "maximum": "255"}),
        ("text length 2 sensitive", {"type": STRING, "min_length": 2, "max_length": 2, "sensitive": True}),
        (r"text pattern '^\d+$'", {"type": STRING, "pattern": r"^\d+$"}),
        ("int not null omittable", {"type": INT, "required": True, "present": False}),
        ("int decimal_mark ','", {"type": INT, "decimal_mark": ","}),
        ("date format '%d.%m.%Y'", {"type": DataType(Kind.DATE), "format": "%d.%m.%Y"}),
        ("date >= 2020-01-31", {"type": DataType(Kind.DATE), "minimum": "2020-01-31"}),
        ({"type": "int not null", "maximum": 3.0}, {"type": INT, "required": True, "maximum": "3"}),
        ({"type": STRING, "allowed": {"b", "a"}}, {"type": STRING, "allowed": ("a", "b")}),
        (Field("other", INT, minimum="007"), {"type": INT, "minimum": "7"}),
    ],
)
def test_rules(declaration, options):
    assert parse_field("f", declaration) == Field("f", **options)


@pytest.mark.parametrize(
    ("of", "value", "text"),
    [
        ("decimal(5,2)", Decimal("1.50"), "1.5"),
        ("decimal(5,2)", "1E+2", "100"),
        ("decimal(5,2)", 0.1, "0.1"),
        ("decimal(38,0)", 10**38 - 1, "9" * 38),
        ("double", 1, "1.0"),
        ("boolean", True, "true"),
        ("uuid", "A" * 32, "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
        ("time", "09:30", "09:30:00"),
        ("timestamp", date(2024, 2, 29), "2024-02-29 00:00:00"),
        ("datetime", "2024-01-01T10:00", "2024-01-01 10:00:00+00:00"),
        (
            "timestamptz",
            datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=2))),
            "2023-12-31 22:00:00+00:00",
        ),
    ],
)
def test_values_become_standard_text(of, value, text):
    assert parse_field("f", {"type": of, "allowed": [value]}).allowed == (text,)


@pytest.mark.parametrize(
    ("declaration", "complaint"),
    [
        ("bigitn", "Did you mean 'bigint'?"),
        ("int uniqe", "Did you mean 'unique'?"),
        ("int not nul", "unknown rule 'not'"),
        ("int collate 0", "unknown rule 'collate'"),
        ("int primary key", "primary_key="),
        ("", "expected a type, found the end"),
        ("list<int", "expected '>'"),
        ("int>", "found '>'"),
        ("enum('a", "quote is not closed"),
        ("enum()", "expected a number or a value in quotes"),
        ("int null not null", "required is given twice"),
        ("varchar(0)", "1 or more"),
        ("decimal(39,2)", "from 1 to 38"),
        ("decimal(2,3)", "from 0 to the precision"),
        ("date(3)", "does not take the size"),
        ("time with time zone", "only a timestamp"),
        ("map<int>", "key and value"),
        ("map<list<int>, int>", "key of a map"),
        ("struct<a: int, a: int>", "'a' is declared twice"),
        ("list<int> unique", "unique cannot be enforced"),
        ("text >= 'a'", "minimum cannot be enforced"),
        ("int pattern 'a'", "pattern cannot be enforced"),
        ("tinyint <= 128", "from -128 to 127"),
        ("int >= 0.5", "no whole number"),
        ("int >= 1_000", "no finite number"),
        ("float <= 3.40282357e38", "out of range"),
        ("decimal(5,2) >= 1.005", "2 after it"),
        ("date >= '2023-02-29'", "does not fit date"),
        ("date >= '2024-01-05 10:00'", "2024-01-31"),
        ("timestamp >= '2024-01-05 10:00Z'", "has no time zone"),
        ("timestamptz >= '2024-01-05 10:00'", "give its zone"),
        ("varchar(2) in ('abc')", "too long"),
        ("int >= 5 < 5", "no value lies between"),
        ("varchar(2) min_length 3", "no value has a length"),
        ("int multiple_of 0", "above 0"),
        ("int decimal_mark ';'", "decimal mark"),
        ("struct<a: list<int >= 0.5>>", "Field 'f.a[]'"),
        ("text pattern 'a(?=b)'", "look-ahead"),
        ("text pattern '(?<!a)b'", "look-behind"),
        (r"text pattern '(a)\1'", "back-reference"),
        ("text pattern '(?P<x>a)(?P=x)'", "back-reference"),
        ("text pattern 'a++'", "possessive"),
        ("text pattern 'a{,3}'", "without its lower bound"),
        ("text pattern 'a{1,1001}'", "above 1000"),
        (r"text pattern 'a\Z'", r"write \z"),
        ("text pattern '[a'", "malformed"),
        ("date format '%Y-%j'", "has %j"),
        ("date format 'dd/MM/yyyy'", "has no year"),
        ("date format '%Y-%M-%d'", "has %M"),
        ("time format '%I:%M'", "%I and %p together"),
        ("timestamp format '%Y%z'", "has %z"),
        ("timestamptz format '%Y'", "has no %z"),
        ("list<" * 64 + "int" + ">" * 64, "limit of 64"),
        ("list<" * 5000, "limit of 64"),
        ("int" + "[]" * 5000, "limit of 64"),
        (int, "write its type as text"),
        ({"minimum": 1}, "needs a 'type'"),
        ({"type": "int", "minimun": 1}, "Did you mean 'minimum'?"),
        ({"type": "int", "enum": [1]}, "Did you mean 'allowed'?"),
        ({"type": "int", "required": "no"}, "True or False"),
        ({"type": "int not null", "required": False}, "given twice"),
        ({"type": "int >= 1", "minimum": 2}, "given twice"),
        ({"type": "int", "minimum": True}, "no finite number"),
        ({"type": "double", "minimum": float("nan")}, "no finite number"),
        ({"type": "text", "allowed": []}, "is empty"),
        ({"type": "text", "allowed": [True]}, "in quotes"),
        ({"type": "text", "max_length": -1}, "from 0 up"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_refusals_name_the_cause(declaration, complaint):
    with pytest.raises(ContractError, match=re.escape(complaint)):
        parse_field("f", declaration)


def test_a_type_cannot_hold_rules_that_would_be_lost():
    with pytest.raises(ContractError, match="holds rules"):
        parse_type("enum('a')")


def test_spelling_round_trips():
    rng = random.Random(1)
    for _ in range(1000):
        field = checked(random_field(rng, "f"))
        assert parse_field("f", spell_field(field)) == field


def test_damaged_declarations_are_refused_or_understood():
    rng, understood = random.Random(2), 0
    pieces = [*"<>(),:'\"[]%\\-.0 \x00٣²", "not null", "e999", "9" * 5000, "list<", " in (", ">=", "enum"]
    for _ in range(4000):
        text = damaged(rng, spell_field(checked(random_field(rng, "f", depth=2))), pieces)
        try:
            field = parse_field("f", text)
        except ContractError:
            continue
        understood += 1
        assert parse_field("f", spell_field(field)) == field, text
    assert understood > 100


def test_no_pattern_that_re2_runs_is_refused():
    rng, ran = random.Random(3), 0
    pieces = [*"ab()[]|^$.-*+?", r"\d", r"\pL", r"\p{Greek}", r"\x{20AC}", r"\z", r"\[", r"\\", r"\Q(\E"]
    pieces += ["(?i)", "(?:", "(?P<n>", "(?s:", "[:alpha:]", "{2}", "{1,1000}", r"\012", "(?="]
    for _ in range(5000):
        pattern = "".join(rng.choices(pieces, k=rng.randint(1, 6)))
        try:
            pc.match_substring_regex(pa.array([""]), pattern)
        except pa.ArrowInvalid:
            continue
        ran += 1
        check_pattern(pattern)
    assert ran > 1000
