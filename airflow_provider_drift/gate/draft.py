"""Drafts a contract for a person: the fields that were inferred, and the keys that are safe to enforce."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from airflow_provider_drift.gate.infer import Inferred, infer_fields
from airflow_provider_drift.gate.run import run_checks
from airflow_provider_drift.model.checks import DatatypeValidation
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.frames import Frame, is_frame
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.sources import Source, as_source
from airflow_provider_drift.model.types import INTEGERS, TEXTS, Field, Kind

_FEWEST_ROWS = 10
# Draw so many numbers from a range twice as wide, and all differ less than once in a million times.
_FEWEST_SERIAL_ROWS = 50
_IDENTIFIER = re.compile(r"(?:(?i:^|.*[_ -])(?i:id|uuid|guid|key)|.*[a-z](?:Id|ID|Key))")


def draft_contract(source: Any, *, name: str | None = None, sample_rows: int | None = None) -> Contract:
    """Draft a contract that the source's data passes. What cannot be read is left out, with a warning.

    :param sample_rows: read only so many rows of each text file, and none of a typed source. No field is
        then required or a key unless a table says so, since nulls and repeats may have gone unseen.
    """
    source = Frame(source) if is_frame(source) else as_source(source)
    inferred = infer_fields(source, sample_rows)
    contract = Contract(
        name or stem(source.name), inferred.fields, primary_key=inferred.primary_key, unique=inferred.unique
    )
    has_key = inferred.primary_key or inferred.unique
    return contract if has_key or sample_rows is not None else _with_key(contract, source, inferred)


def _with_key(contract: Contract, source: Source, inferred: Inferred) -> Contract:
    """Values that differ today may repeat tomorrow, so a key needs a second sign. Else it is only a hint."""
    candidates = [
        field
        for field in contract.fields
        if field.required and field.type.kind in INTEGERS | TEXTS | {Kind.UUID}
        if _IDENTIFIER.fullmatch(field.name)
        if field is contract.fields[0] or _names_the_row(field.name, contract.name)
    ]
    hint = None
    for field in sorted(candidates, key=lambda field: not _names_the_row(field.name, contract.name)):
        if (rows := _distinct_rows(source, contract, field)) < _FEWEST_ROWS:
            continue
        low, high = inferred.ranges.get(field.name, (0, 2 * rows))
        if _names_the_row(field.name, contract.name) or (
            rows >= _FEWEST_SERIAL_ROWS and high - low < 2 * rows
        ):
            return replace(contract, primary_key=(field.name,))
        hint = replace(field, description=f"No value repeats in {rows:,} rows. If none may, make it the key.")
    return replace(
        contract, fields=tuple(hint if hint and f.name == hint.name else f for f in contract.fields)
    )


def _names_the_row(column: str, table: str) -> bool:
    """``id`` does, and in ``orders`` so does ``order_id``, but not ``customer_id``."""
    column, table = (re.sub(r"[\W_]", "", name.lower()) for name in (column, table.rpartition(".")[2]))
    things = {"", table, table.removesuffix("s"), table.removesuffix("es"), re.sub(r"ies$", "y", table)}
    return any(column == thing + word for thing in things for word in ("id", "uuid", "guid"))


def _distinct_rows(source: Source, contract: Contract, field: Field) -> int:
    """The number of rows, or 0 if a value repeats or some went unread."""
    keyed = replace(contract, primary_key=(field.name,))
    report = run_checks(DatatypeValidation(replace(source, contract=keyed)))
    return 0 if report.blocked else report.coverage[0]["rows"] or 0
