"""Infers a contract from data: a draft for a person, or a stand-in for a source without one."""

from __future__ import annotations

import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.checks.types.matrix import Conversion, Matrix
from airflow_provider_drift.contracts.amend import UNSEEN
from airflow_provider_drift.gate.options import usable_memory, usable_threads
from airflow_provider_drift.model.aliases import under_own_names
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.field_rules import CHILD_NAMES
from airflow_provider_drift.model.phrases import is_plain_name, printable, stem
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.model.types import (
    ANY,
    CALENDAR,
    CONTAINERS,
    DOUBLE,
    FREEFORM,
    MAX_PRECISION,
    NUMBERS,
    STRING,
    DataType,
    Field,
    Kind,
    child_path,
    descendants,
    is_within,
    struct_of,
)
from airflow_provider_drift.scan.base import Workspace
from airflow_provider_drift.scan.duckdb import Duck
from airflow_provider_drift.scan.inference import DraftTypes, Seen, Survey
from airflow_provider_drift.sources.base import Opened, ReadRequest, open_source
from airflow_provider_drift.sources.cells.arrow import is_kept_as_text
from airflow_provider_drift.sources.sql.source import OpenedSql

# draft: all that was seen, as strictly as it allows. majority: what most files have, to find the odd one.
# union: all that was seen, in types that refuse none of it. spelled: so too, but text has the type it spells.
Purpose = Literal["draft", "majority", "union", "spelled"]


@dataclass(frozen=True)
class Inferred:
    fields: tuple[Field, ...]
    # Of the columns of whole numbers.
    ranges: dict[str, tuple[int, int]]
    # As a database's catalogue states them.
    primary_key: Sequence[str] = ()
    unique: Sequence[Sequence[str]] = ()


def infer_fields(source: Source, sample_rows: int | None) -> Inferred:
    threads, cancel = usable_threads(None), threading.Event()
    with (
        closing(open_source(source)) as opened,
        tempfile.TemporaryDirectory(prefix="drift-") as folder,
        closing(Duck(Workspace(Path(folder), threads, usable_memory(None), 0, cancel, {}))) as duck,
    ):
        survey = Survey(reads_text=True, draft=DraftTypes(opened.source, duck))
        survey.run(opened, ReadRequest(head=sample_rows), threads, cancel)
    # A table has no good part beside a bad one, and an outage says nothing of the data.
    if not survey.root.below or survey.is_unreachable or (survey.failure and isinstance(opened, OpenedSql)):
        raise UnreadableError(
            f"No contract can be drawn from {opened.source.name}: {survey.failure or 'it has no fields'}."
        )
    if survey.failure:
        warnings.warn(f"The draft leaves out what cannot be read. {printable(survey.failure)}.", stacklevel=4)
    fields = _fields(survey.root, "draft" if sample_rows is None else "union")
    ranges = {name: seen.range for name, seen in survey.root.below.items() if seen.range}
    if not isinstance(opened, OpenedSql):
        return Inferred(fields, ranges)
    fields = tuple(_as_stated(field, opened) for field in fields)
    keys = stated.unique if (stated := opened.as_contract()) else ()
    # SQLite lets a primary key hold nulls, and ours does not.
    required = {field.name for field in fields if field.required}
    primary = tuple(opened.shape.primary_key or ())
    primary = primary if required >= set(primary) else ()
    return Inferred(fields, ranges, primary, [key for key in keys if tuple(key) != primary])


def _as_stated(field: Field, table: OpenedSql) -> Field:
    """Take a field's type and nullability from the database.

    A nullable column stays optional even if it is full today. A query states no nullability, so there the
    data decides.
    """
    stated = table.columns(())[field.name].field
    required = stated.required or (field.required and not table.shape.states_nulls)
    return replace(field, type=field.type if stated.type.kind in FREEFORM else stated.type, required=required)


def contract_of_data(
    opened: Opened, purpose: Purpose, request: ReadRequest, threads: int, cancel: threading.Event
) -> Contract | None:
    """Infer a contract from the source's rows. None if nothing could be read, which the scan reports."""
    survey = Survey(reads_text=purpose in ("majority", "spelled"))
    survey.run(opened, request, threads, cancel)
    if purpose == "union" and survey.root.is_json and request.head is not None:
        # JSON has no header: any record may bring a new field or a wider type.
        survey = Survey(reads_text=False)
        survey.run(opened, replace(request, head=None), threads, cancel)
    if purpose != "draft":
        _drop_secret_names(survey.root, opened, request)
    fields = under_own_names(_fields(survey.root, purpose), request.expected)
    return Contract(stem(opened.source.name), fields) if fields else None


def _drop_secret_names(root: Seen, opened: Opened, request: ReadRequest) -> None:
    """In JSON a secret may have become a key, and the names in a contract reach reports and the store."""
    declared = dict(descendants(struct_of(request.expected)))
    secrets = {*opened.source.sensitive, *(path for path, chain in declared.items() if chain[-1].sensitive)}
    hides = SourcePlan(opened.source, None, sensitive=secrets).hides

    def is_doubtful(parent: str, name: str) -> bool:
        path = child_path(parent, Kind.STRUCT, name)
        is_known = path in declared or any(is_within(secret, path) for secret in secrets)
        return not is_known and (not is_plain_name(name) or bool(parent and hides(path)))

    pending = [("", root)] if secrets or opened.is_sensitive else []
    for path, seen in pending:
        kind = Kind.LIST if DataType(Kind.LIST) in seen.types else Kind.STRUCT
        if seen.is_json and DataType(Kind.STRUCT) in seen.types:
            kept = {name: member for name, member in seen.below.items() if not is_doubtful(path, name)}
            if len(kept) < len(seen.below) and path and path not in declared:
                seen.types, kept = Counter([ANY]), {}
            seen.below = kept
        pending += [(child_path(path, kind, name), member) for name, member in seen.below.items()]


def _fields(parent: Seen, purpose: Purpose, names: Sequence[str] | None = None) -> tuple[Field, ...]:
    fields = []
    for name in parent.below if names is None else names:
        seen = parent.below.get(name, Seen())
        if name and (names or purpose != "majority" or 2 * len(seen.parts) >= len(parent.parts)):
            is_key = (names, name) == (CHILD_NAMES[Kind.MAP], "key")
            required = is_key or (purpose == "draft" and seen.has_values and not seen.has_nulls)
            is_column = purpose == "majority" and not parent.is_json and not names
            field = Field(name, _type(seen, purpose), required=required, present=True if is_column else None)
            is_unseen = purpose == "majority" and all(type_.kind is Kind.NULL for type_ in seen.types)
            fields.append(replace(field, description=UNSEEN) if is_unseen else field)
    return tuple(_unambiguous(field, parent.below) for field in fields)


def _unambiguous(field: Field, siblings: Collection[str]) -> Field:
    """Make a container ``any`` if a path inside it, such as ``a[]`` or ``a.b``, is also a column's name."""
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
    widest = _widest([type_ for type_ in types if type_.kind in kinds], seen)
    return (purpose == "draft" and widest == DOUBLE and seen.fractions.decimal) or widest


def _widest(types: list[DataType], seen: Seen) -> DataType:
    kinds = {type_.kind for type_ in types}
    if len(digits := [type_.digits for type_ in types if type_.kind is Kind.DECIMAL]) > 1:
        whole, scale = map(max, *digits)
        types = [*types, DataType(Kind.DECIMAL, precision=min(whole + scale, MAX_PRECISION), scale=scale)]
    if len(kinds) > 1 and kinds <= NUMBERS and seen.is_spelled:
        # Text is a decimal only where a double would drop digits.
        return next((type_ for type_ in reversed(types) if type_.kind is Kind.DECIMAL), DOUBLE)
    # A JSON number or boolean beside strings would be a change of type under a string.
    fallback = ANY if seen.is_json and kinds & (NUMBERS | {Kind.BOOLEAN}) else STRING
    candidates = [
        type_ for type_ in [*types, DataType(Kind.DATETIME)] if type_.kind not in (Kind.STRING, Kind.BOOLEAN)
    ]
    holds_all = (c for c in candidates if all(Matrix().rule(type_, c) is Conversion.ALLOW for type_ in types))
    return types[0] if len(types) == 1 else next(holds_all, fallback)
