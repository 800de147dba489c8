"""Running a pydantic model's own validators on each row."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from airflow_provider_drift.checks.findings import FindingKey
from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.model.issue import CRITICAL, IssueKind
from airflow_provider_drift.model.phrases import clipped
from airflow_provider_drift.model.types import CONTAINERS, STRING, DataType, Kind, is_within
from airflow_provider_drift.scan.block import Inspection, RowFault, Shown
from airflow_provider_drift.scan.raw_text import cells_text
from airflow_provider_drift.scan.walk import JSON_TYPINGS, member
from airflow_provider_drift.sources.cells.base import Positions, Scalars, Structs, Typing
from airflow_provider_drift.sources.cells.json import plain


def run_model(
    inspection: Inspection, records: Structs, typed: pa.Table, validation: Validation, *, discreet: bool
) -> None:
    """Run the model on each row. Errors on fields that are already faulty, off or retyped are dropped.

    :param discreet: leave out the validators' own words, which may quote a sensitive value.
    """
    columns = validation.check.columns or {}
    exempt = [path for path, column in columns.items() if column.type or column.validate is False]
    faulty: defaultdict[int, list[str]] = defaultdict(list)
    for finding_key, rows in _reported(inspection, validation.name):
        for row in range(records.size) if rows is None else rows.tolist():
            faulty[row].append(finding_key.field or "")
    failures: defaultdict[str | None, dict[int, str]] = defaultdict(dict)
    for row, record in enumerate(_inputs(records, typed, validation)):
        for path, reason in _failures(validation, record, discreet):
            # A faulty value reaches the model as null, so what it says of the whole row means nothing.
            is_told = (
                row in faulty
                if path is None
                else any(is_within(path, f) for f in [*exempt, *faulty.get(row, ())])
            )
            if not is_told:
                failures[path].setdefault(row, reason)
    for path, by_row in failures.items():
        numbers = {reason: number for number, reason in enumerate(dict.fromkeys(by_row.values()))}
        at, faults = np.array(list(by_row)), np.array([numbers[reason] for reason in by_row.values()])
        cells = records.member(path) if path else None
        shown = Shown(Scalars(STRING, Typing.TEXT, records.size, cells_text(cells)), at) if cells else None
        finding_key = FindingKey(validation.name, IssueKind.INVALID_VALUE, path)
        inspection.row_faults.append(RowFault(finding_key, at, list(numbers), faults, shown))


def _reported(inspection: Inspection, check: str) -> list[tuple[FindingKey, Positions | None]]:
    absent = (
        f
        for f in inspection.schema_faults
        if f.difference.severity is CRITICAL and f.finding_key.kind is not IssueKind.EXTRA_FIELD
    )
    faults = [
        *((f.finding_key, f.rows) for f in inspection.row_faults),
        *((f.finding_key, f.rows) for f in absent),
    ]
    return [(finding_key, rows) for finding_key, rows in faults if finding_key.check == check]


def _failures(validation: Validation, record: dict[str, Any], discreet: bool) -> list[tuple[str | None, str]]:
    # An extra field has been reported, and would keep the model's own validators from running.
    extra = "ignore" if validation.contract.closed else None
    try:
        # The types have been checked, and text formats have no way to be strict.
        validation.contract.model.model_validate(record, strict=False, extra=extra)
    except ValidationError as failure:
        errors = failure.errors(include_url=False, include_input=False, include_context=False)
        return [
            (_path(error["loc"], validation), error["type"] if discreet else clipped(error["msg"]))
            for error in errors
            if error["type"] != "extra_forbidden"
        ]
    except Exception as error:
        said = "" if discreet else f": {error}"
        return [(None, clipped(f"a validator raised {type(error).__name__}{said}"))]
    return []


def _path(location: tuple[int | str, ...], validation: Validation) -> str | None:
    """The longest start of pydantic's location that is a field. The rest names union members and the like."""
    path, model = "", validation.contract.model
    # For a row that is one of several models, it starts with the name of that one.
    is_variant = (
        model.__pydantic_root_model__ and len(location) > 1 and location[1] in validation.contract.paths
    )
    for step in location[is_variant:]:
        below = (f"{path}[]", f"{path}{{value}}", f"{path}.{step}" if path else str(step))
        if not (known := next((choice for choice in below if choice in validation.contract.paths), None)):
            break
        path = known
    return path or None


def _inputs(records: Structs, typed: pa.Table, validation: Validation) -> list[dict[str, Any]]:
    """Typed values where the contract has a type, and otherwise what the source held."""
    is_json = records.typing in JSON_TYPINGS
    inputs: list[dict[str, Any]] = [plain(records.raw(row)) if is_json else {} for row in range(records.size)]
    for name in () if is_json else set(records.names) - set(typed.column_names):
        if "." not in name and (cells := records.member(name)):
            for row, record in enumerate(inputs):
                record[name] = cells.raw(row)
    for field in validation.contract.fields:
        if (cells := member(records, field)) is None:
            continue
        name, values, left_out = field.name, typed[field.name].to_pylist(), set(cells.absent.tolist())
        if field.required and not field.must_exist:
            left_out.update(cells.nulls.tolist(), (row for row, value in enumerate(values) if value is None))
        if field.type.kind in CONTAINERS | {Kind.JSON, Kind.ANY, Kind.DATETIME, Kind.TIMESTAMPTZ}:
            from_json = any(run.typing in JSON_TYPINGS for run in cells.runs)
            for row, value in enumerate(values):
                if value is not None and row not in left_out:
                    raw = cells.raw(row)
                    values[row] = _merged(value, plain(raw) if from_json else raw, field.type)
        for row, value in enumerate(values):
            if row not in left_out:
                inputs[row][name] = value
    return inputs


def _merged(value: Any, raw: Any, type_: DataType) -> Any:
    if value is None:
        return None
    if type_.kind in (Kind.JSON, Kind.ANY) or (type_.kind in CONTAINERS and not type_.fields):
        return raw
    if type_.kind is Kind.STRUCT:
        # An empty cell stands for the default of a member that refuses null.
        omittable = {m.name for m in type_.fields if m.required and not m.must_exist}
        raw = {name: member for name, member in raw.items() if member is not None or name not in omittable}
        members = (m for m in type_.fields if m.name in raw)
        return raw | {m.name: _merged(value[m.name], raw[m.name], m.type) for m in members}
    if type_.kind is Kind.LIST:
        return [_merged(*pair, type_.fields[0].type) for pair in zip(value, raw, strict=False)]
    if type_.kind is Kind.MAP:
        entries = zip(value, raw.values(), strict=False)
        return {key: _merged(item, original, type_.fields[1].type) for (key, item), original in entries}
    if type_.kind is Kind.DATETIME and isinstance(raw, str):
        # Only the text knows whether it had a zone, and which.
        with suppress(ValueError):
            return datetime.fromisoformat(raw.strip())
    return value.replace(tzinfo=UTC) if type_.kind is Kind.TIMESTAMPTZ else value
