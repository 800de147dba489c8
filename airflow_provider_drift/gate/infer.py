"""Contracts drawn from data."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Literal

from airflow_provider_drift.checks.matrix import Matrix, Rule
from airflow_provider_drift.engines.embedded.survey import Seen, Survey
from airflow_provider_drift.gate.resources import usable_threads
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.field_rules import CHILD_NAMES
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.sources import as_source
from airflow_provider_drift.model.types import (
    ANY,
    CALENDAR,
    CONTAINERS,
    DOUBLE,
    MAX_PRECISION,
    NUMBERS,
    STRING,
    DataType,
    Field,
    Kind,
    descendants,
)
from airflow_provider_drift.sources.arrow_cells import is_kept_as_text
from airflow_provider_drift.sources.base import Need, Opened
from airflow_provider_drift.sources.opening import open_source

# draft: all that was seen, as strictly as it allows. majority: what most files have, to find the odd one.
# union: all that was seen, in types that refuse none of it. spelled: so too, but text has the type it spells.
Purpose = Literal["draft", "majority", "union", "spelled"]


def infer_contract(source: Any, *, name: str | None = None, sample_rows: int | None = None) -> Contract:
    """Draft a contract that the source's data passes.

    :param sample_rows: read only so many rows of each text file, and none of a typed source. No field is
        then required, since nulls may have gone unseen.
    """
    opened = open_source(as_source(source))
    try:
        survey = Survey(reads_text=True)
        survey.run(opened, Need(head=sample_rows), usable_threads(None), threading.Event())
    finally:
        opened.close()
    if survey.failure or not survey.root.below:
        raise UnreadableError(
            f"No contract can be drawn from {opened.source.name}: {survey.failure or 'it has no fields'}."
        )
    fields = _fields(survey.root, "draft" if sample_rows is None else "union")
    return Contract(name or stem(opened.source.name), fields)


def contract_of_data(
    opened: Opened, purpose: Purpose, need: Need, threads: int, cancel: threading.Event
) -> Contract | None:
    """None where nothing could be read, which the scan will then report."""
    survey = Survey(reads_text=purpose in ("majority", "spelled"))
    survey.run(opened, need, threads, cancel)
    if purpose == "union" and survey.root.is_json and need.head is not None:
        # JSON has no header: any record may bring a new field or a wider type.
        survey = Survey(reads_text=False)
        survey.run(opened, replace(need, head=None), threads, cancel)
    fields = _fields(survey.root, purpose)
    return Contract(stem(opened.source.name), fields) if fields else None


def _fields(parent: Seen, purpose: Purpose, names: Sequence[str] | None = None) -> tuple[Field, ...]:
    fields = []
    for name in parent.below if names is None else names:
        seen = parent.below.get(name, Seen())
        if name and (names or purpose != "majority" or 2 * len(seen.parts) >= len(parent.parts)):
            is_key = (names, name) == (CHILD_NAMES[Kind.MAP], "key")
            required = is_key or (purpose == "draft" and bool(seen.types) and not seen.has_nulls)
            is_column = purpose == "majority" and not parent.is_json and not names
            fields.append(
                Field(name, _type(seen, purpose), required=required, present=True if is_column else None)
            )
    return tuple(_unambiguous(field, parent.below) for field in fields)


def _unambiguous(field: Field, siblings: Collection[str]) -> Field:
    """Beside a column named ``a[]`` or ``a.b``, what lies in ``a`` would have the same path."""
    is_shadowed = any(path in siblings for path, _ in descendants(field.type, field.name))
    return replace(field, type=ANY) if is_shadowed else field


def _type(seen: Seen, purpose: Purpose) -> DataType:
    types: Collection[DataType] = seen.types
    if purpose == "majority" and types:
        # On a tie the narrower type wins, so that the file of text is the odd one.
        usual = max(types, key=lambda type_: (seen.types[type_], type_ != STRING))
        family = next(
            (family for family in (NUMBERS, CALENDAR) if usual.kind in family and seen.is_spelled), ()
        )
        types = [type_ for type_ in types if type_ == usual or type_.kind in family]
    kinds = {type_.kind for type_ in types} - {Kind.NULL}
    if not kinds or (kinds & CONTAINERS and len(kinds) > 1) or any(map(is_kept_as_text, types)):
        return STRING if not kinds and seen.is_spelled and not seen.is_json else ANY
    if kinds & CONTAINERS:
        kind = kinds.pop()
        return DataType(kind, fields=_fields(seen, purpose, CHILD_NAMES.get(kind)))
    return _widest([type_ for type_ in types if type_.kind in kinds], seen)


def _widest(types: list[DataType], seen: Seen) -> DataType:
    kinds = {type_.kind for type_ in types}
    if kinds == {Kind.DECIMAL} and len(types) > 1:
        whole, scale = map(max, *(type_.digits for type_ in types))
        types = [*types, DataType(Kind.DECIMAL, precision=min(whole + scale, MAX_PRECISION), scale=scale)]
    if len(kinds) > 1 and kinds <= NUMBERS and seen.is_spelled:
        return DOUBLE
    # A JSON number or boolean beside strings would be a change of type under a string.
    fallback = ANY if seen.is_json and kinds & (NUMBERS | {Kind.BOOLEAN}) else STRING
    candidates = [
        type_ for type_ in [*types, DataType(Kind.DATETIME)] if type_.kind not in (Kind.STRING, Kind.BOOLEAN)
    ]
    holds_all = (c for c in candidates if all(Matrix().rule(type_, c) is Rule.ALLOW for type_ in types))
    return types[0] if len(types) == 1 else next(holds_all, fallback)
