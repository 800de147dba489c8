"""The type that a column of text spells."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks import grammar
from airflow_provider_drift.engines.embedded.proofs import proven
from airflow_provider_drift.model.types import (
    ANY,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    NULL,
    STRING,
    DataType,
    Field,
    Kind,
)

# A leading zero marks a code, such as a postcode, and a word such as "no" may be a country.
_NUMBERS = [
    (BIGINT, "[+-]?(?:0|[1-9][0-9]{0,17})"),
    (DOUBLE, "[+-]?(?:(?:0|[1-9][0-9]{0,14})(?:[.][0-9]*)?|[.][0-9]+)(?:[eE][+-]?[0-9]{1,2})?"),
]
_IN_QUOTES = [
    (DataType(Kind.DATE), grammar.DATE),
    *((DataType(kind), grammar.pattern_of(DataType(kind))) for kind in (Kind.TIMESTAMPTZ, Kind.TIMESTAMP)),
    *((DataType(kind), grammar.pattern_of(DataType(kind))) for kind in (Kind.DATETIME, Kind.TIME)),
    (DataType(Kind.UUID), grammar.HYPHENATED_UUID),
]


def spelled_type(text: pa.Array, *, in_quotes: bool = False) -> DataType:
    """:param in_quotes: it is JSON strings, which are never numbers or booleans."""
    values = pc.utf8_trim(text.drop_null().unique(), grammar.PADDING)
    if not len(values):
        return NULL
    for type_, pattern in _IN_QUOTES if in_quotes else [*_NUMBERS, (BOOLEAN, "(?i)true|false"), *_IN_QUOTES]:
        whole = f"^(?:{pattern})$"
        if all(pc.all(pc.match_substring_regex(some, whole)).as_py() for some in (values[:1], values)):
            return type_
    return STRING


def number_type(digits: pa.Array) -> DataType:
    """The type that holds these JSON numbers. A double would round a long identifier."""
    if proven(digits, STRING, Field("", BIGINT)) is not None:
        return BIGINT
    is_long = pc.any(pc.match_substring_regex(digits, "^-?[0-9]{17,}(?:[.][0-9]*)?$")).as_py()
    return ANY if is_long or proven(digits, STRING, Field("", DOUBLE)) is None else DOUBLE
