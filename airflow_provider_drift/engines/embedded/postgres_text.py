"""Text on its way into PostgreSQL: how it spells arrays and bytes, and what it cannot store."""

from __future__ import annotations

import json
import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.model.types import NUMBERS, DataType, Field, Kind
from airflow_provider_drift.sources.cells import Cells, Origin, Positions, Run, Scalars, Structs, where

_ITEM = r'\s*+(?:"((?:[^"\\]|\\.)*+)"\s*|([^"\\,{}]++))'
_ARRAY = re.compile(rf"\{{(?:{_ITEM}(?:,{_ITEM})*+|\s*)\}}", re.DOTALL)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:[.][0-9]+)?(?:[eE][+-]?[0-9]+)?")
_HEX = re.compile(r"\\x((?:[0-9a-fA-F]{2})*+)")
_BOOLEANS = {"t": "true", "true": "true", "f": "false", "false": "false"}


def respelled_columns(records: Structs, validation: Validation) -> dict[str, Cells]:
    """The columns that ``COPY`` would read in a spelling of its own."""
    return {
        field.name: replace(cells, runs=[_respelled(run, field) for run in cells.runs])
        for field in validation.contract.fields
        if field.type.kind in (Kind.LIST, Kind.BINARY)
        and validation.in_postgres.get(field.name) is field.type.kind
        and (cells := records.member(field.name))
    }


def _respelled(run: Run, field: Field) -> Run:
    if not isinstance(run, Scalars) or run.values is None:
        return run
    if field.type.kind is Kind.BINARY and run.origin in (Origin.TEXT, Origin.JSON_STRING):
        values = pa.array([text and _bytes(text) for text in run.values.to_pylist()], pa.binary())
        return replace(run, type=field.type, origin=Origin.TYPED, values=values, readings={})
    if run.origin is Origin.TEXT:
        lists = [text and _array_as_json(text, field.type.fields[0].type) for text in run.values.to_pylist()]
        return replace(run, values=pa.array(lists, pa.string()), readings={})
    return run


def _bytes(text: str) -> bytes:
    return bytes.fromhex(digits[1]) if (digits := _HEX.fullmatch(text)) else text.encode()


def _array_as_json(text: str, item: DataType) -> str:
    """Any other text stays as it is."""
    if not _ARRAY.fullmatch(text):
        return text
    items = []
    for quoted, bare in re.findall(_ITEM, text[1:-1], re.DOTALL):
        value = bare.rstrip() or re.sub(r"(?s)\\(.)", r"\1", quoted)
        if bare and value.upper() == "NULL":
            items.append("null")
        elif item.kind is Kind.BOOLEAN and value.lower() in _BOOLEANS:
            items.append(_BOOLEANS[value.lower()])
        elif item.kind is Kind.JSON or (item.kind in NUMBERS and _NUMBER.fullmatch(value)):
            items.append(value)
        else:
            items.append(json.dumps(value))
    return f"[{','.join(items)}]"


def with_nul(text: pa.Array, *, is_json: bool) -> Positions:
    if is_json:
        return where(pc.match_substring_regex(text, r"(?:^|[^\\])(?:\\\\)*\\u0000"))
    return where(pc.match_substring(text, "\0"))
