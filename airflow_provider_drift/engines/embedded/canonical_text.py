"""The values of a kept column in the one spelling of their form."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.canonical import SPELLINGS, Canonical, Form, decoded, encoded, normalized
from airflow_provider_drift.checks.conversion import ANY_NUMBER
from airflow_provider_drift.engines.embedded.proofs import proven
from airflow_provider_drift.engines.embedded.raw_text import run_text
from airflow_provider_drift.model.types import ANY, STRING, DataType, Field, Kind
from airflow_provider_drift.sources.array_literals import array_of
from airflow_provider_drift.sources.cells import Cells, Origin, Run

_ANY_NUMBER = Field("", ANY_NUMBER)


def canonical_text(cells: Cells, run: Run, type_: Canonical) -> tuple[pa.Array, pa.Array]:
    """The text to compare, and the text to show."""
    if cells.container is not None:
        # Python has neither single floats, nor nanoseconds, nor years beyond 9999.
        values = cells.container.drop_null().cast(_with_text_items(cells.container.type)).to_pylist()
        values = [normalized(value, run.type) for value in values]
        values = values if type_.shape == run.type else [normalized(value, type_.shape) for value in values]
        text = pa.array(map(encoded, values), pa.string())
        return text, text
    raw = run_text(run)
    if type_.form in (Form.PADDED, Form.FOLDED):
        return pc.ascii_rtrim(pc.utf8_lower(raw) if type_.form is Form.FOLDED else raw, " "), raw
    if run.origin is Origin.JSON_STRING and type_.form in (Form.NUMBER, Form.BOOLEAN):
        return raw, raw
    if run.origin is Origin.JSON_STRING and type_.form is Form.JSON and type_.shape == ANY:
        return _for_each(raw, encoded), raw
    text = raw
    if type_.decimal_mark == "," and run.origin is Origin.TEXT:
        swapped = pc.replace_substring_regex(raw, "^( *[+-]?[0-9]*)[.]([0-9]+ *)$", r"\1?\2")
        text = pc.replace_substring_regex(swapped, "^( *[+-]?[0-9]*),([0-9]+ *)$", r"\1.\2")
    if type_.form is Form.NUMBER and (numbers := proven(text, STRING, _ANY_NUMBER)) is not None:
        return numbers, raw
    spelling = SPELLINGS[type_.form] if type_.shape == ANY else partial(_container, shape=type_.shape)
    text = _for_each(text, spelling)
    return pc.if_else(pc.equal(text, "null"), None, text) if type_.merges_nulls else text, raw


def _container(text: str, shape: DataType) -> str:
    if shape.kind is Kind.LIST and (items := array_of(text)) is not None:
        return encoded(normalized(items, shape, is_spelled=True))
    return encoded(normalized(decoded(text), shape))


def _for_each(texts: pa.Array, spelling: Callable[[str], str]) -> pa.Array:
    distinct = texts.dictionary_encode()
    return pa.array(map(spelling, distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)


def _with_text_items(type_: pa.DataType) -> pa.DataType:
    if pa.types.is_map(type_):
        return pa.map_(_with_text_items(type_.key_type), _with_text_items(type_.item_type))
    if pa.types.is_struct(type_):
        return pa.struct([member.with_type(_with_text_items(member.type)) for member in type_])
    if pa.types.is_list(type_) or pa.types.is_large_list(type_) or pa.types.is_fixed_size_list(type_):
        return pa.large_list(_with_text_items(type_.value_type))
    return pa.string() if pa.types.is_temporal(type_) or type_ == pa.float32() else type_
