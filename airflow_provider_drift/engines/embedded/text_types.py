"""The type that a column of text spells."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks import grammar
from airflow_provider_drift.checks.plan import as_spelled_by
from airflow_provider_drift.engines.embedded.duck import Duck
from airflow_provider_drift.engines.embedded.inspection import Inspection
from airflow_provider_drift.engines.embedded.proofs import proven
from airflow_provider_drift.engines.embedded.respelling import WholeFiles, shows_a_usual_date
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.model.types import (
    ANY,
    BIGINT,
    BOOLEAN,
    CALENDAR,
    DOUBLE,
    MAX_PRECISION,
    NULL,
    STRING,
    DataType,
    Field,
    Kind,
)
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.cells import Scalars

# A leading zero marks a code, such as a postcode, and a word such as "no" may be a country.
_NUMBERS = [
    (BIGINT, "[+-]?(?:0|[1-9][0-9]{0,17})"),
    (DOUBLE, "[+-]?(?:(?:0|[1-9][0-9]{0,14})(?:[.][0-9]*)?|[.][0-9]+)(?:[eE][+-]?[0-9]{1,2})?"),
]
_OVER_17_DIGITS = "^[+-]?[0.]*[1-9](?:[.]?[0-9]){16,}[.]?[1-9]0*$"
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
        # Python keeps its compiled patterns, and Arrow compiles one for each call.
        if not re.fullmatch(pattern, values[0].as_py(), re.ASCII):
            continue
        if len(values) == 1 or pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$")).as_py():
            return _for_fractions(values) or STRING if type_ == DOUBLE else type_
    return STRING


def _for_fractions(numbers: pa.Array) -> DataType | None:
    """A double, unless it would drop digits that no printed double has. None where no type holds them."""
    long = numbers.filter(pc.greater(pc.binary_length(numbers), 18))
    if not pc.any(pc.match_substring_regex(long, _OVER_17_DIGITS)).as_py():
        return DOUBLE
    halves = pc.extract_regex(numbers, "^[+-]?(?P<whole>[0-9]*)[.]?(?P<fraction>[0-9]*)$")
    whole, scale = (pc.max(pc.binary_length(half)).as_py() for half in halves.flatten())
    if halves.null_count or whole + scale > MAX_PRECISION:
        return None
    return DataType(Kind.DECIMAL, precision=MAX_PRECISION, scale=max(scale, min(18, MAX_PRECISION - whole)))


class DraftTypes:
    """Asks the checks' own reading for a column's type, so that a draft never refuses its data."""

    def __init__(self, source: Source, duck: Duck) -> None:
        self._source, self._duck, self._whole_files = source, duck, WholeFiles()

    def type_of(self, run: Scalars, block: Block, name: str, spelled: DataType) -> DataType:
        """:param spelled: what its values look like in the standard spelling."""
        if spelled.kind in CALENDAR or spelled == DOUBLE:
            kinds = [spelled.kind]
        elif spelled == STRING and run.values is not None and self._may_be_dates(run.values):
            kinds = [Kind.DATE, Kind.TIMESTAMP, Kind.DATETIME]
        else:
            return spelled
        inspection = Inspection(block, self._duck, self._whole_files)
        fields = (as_spelled_by(self._source, Field(name, DataType(kind))) for kind in kinds)
        return next(
            (field.type for field in fields if not len(inspection.read(run, field, name).bad)), STRING
        )

    def _may_be_dates(self, text: pa.Array) -> bool:
        is_declared = self._source.date_format or self._source.timestamp_format
        return bool(is_declared) or shows_a_usual_date(text.drop_null()[:1])


def number_type(digits: pa.Array) -> DataType:
    """The type that holds these JSON numbers. A double would round a long identifier."""
    if proven(digits, STRING, Field("", BIGINT)) is not None:
        return BIGINT
    is_long = pc.any(pc.match_substring_regex(digits, "^-?[0-9]{17,}(?:[.][0-9]*)?$")).as_py()
    if is_long or proven(digits, STRING, Field("", DOUBLE)) is None:
        return ANY
    return _for_fractions(digits.drop_null()) or ANY
