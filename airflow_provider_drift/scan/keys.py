"""Taking the keys and compared values out of one block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks import severity
from airflow_provider_drift.checks.keys import AT
from airflow_provider_drift.checks.plan import KeptColumn
from airflow_provider_drift.checks.types.canonical import (
    SPELLINGS,
    Canonical,
    Form,
    decoded,
    encoded,
    normalized,
)
from airflow_provider_drift.checks.types.conversion import ANY_NUMBER
from airflow_provider_drift.checks.types.matrix import Matrix
from airflow_provider_drift.model.issue import Severity
from airflow_provider_drift.model.types import ANY, INTEGERS, STRING, TEXTS, DataType, Field, Kind
from airflow_provider_drift.scan.block import Inspection
from airflow_provider_drift.scan.fast_values import offsets, proven, text_bytes
from airflow_provider_drift.scan.judge import judge
from airflow_provider_drift.scan.raw_text import cells_text, run_text, scattered
from airflow_provider_drift.scan.spool import nulls
from airflow_provider_drift.scan.validation import ValueWalk
from airflow_provider_drift.scan.walk import JSON_TYPINGS, member, shaped
from airflow_provider_drift.sources.cells.arrow import storage_type
from airflow_provider_drift.sources.cells.base import NOWHERE, Cells, Lists, Run, Scalars, Structs, Typing
from airflow_provider_drift.sources.cells.json import array_of

_ANY_NUMBER = Field("", ANY_NUMBER)
_BY_VALUE = Matrix(by_value=True)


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
    if run.typing is Typing.JSON_STRING and type_.form in (Form.NUMBER, Form.BOOLEAN):
        return raw, raw
    if run.typing is Typing.JSON_STRING and type_.form is Form.JSON and type_.shape == ANY:
        return _for_each(raw, encoded), raw
    text = raw
    if type_.decimal_mark == "," and run.typing is Typing.TEXT:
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


class KeyWalk(ValueWalk):
    """Reports what keeps a column from being compared: absence, a forbidden null, or a misfit."""

    def __init__(self, inspection: Inspection, check: str, column: KeptColumn) -> None:
        super().__init__(inspection, check, None, _BY_VALUE)
        self._column = column

    def absence(self, field: Field, path: str, is_json: bool) -> Severity | None:
        # Only JSON has leaving a key out as a way to say null.
        is_demanded = field.must_exist if self._column.declared else self._column.is_key
        return severity.of_absent_field(is_needed=True) if is_demanded or not is_json else None

    def cells(self, cells: Cells, field: Field, path: str) -> None:
        if path == self._column.path:
            # Any value has a canonical text, so only a null can be at fault.
            is_canonical = isinstance(field.type, Canonical)
            cells = replace(cells, runs=[]) if is_canonical else _without_blanks(cells, self._column)
        super().cells(cells, field, path)


def _without_blanks(cells: Cells, column: KeptColumn) -> Cells:
    def blank_as_null(run: Run) -> Run:
        if not isinstance(run, Scalars) or run.values is None or run.type.kind not in TEXTS:
            return run
        is_blank = pc.equal(run.values, "")
        if not pc.any(is_blank).as_py():
            return run
        return replace(run, values=pc.if_else(is_blank, None, run.values), readings={})

    return replace(cells, runs=list(map(blank_as_null, cells.runs))) if column.blank_is_null else cells


def _step(cells: Cells, parent: Field, field: Field) -> tuple[Run | None, Cells | None]:
    """Go from a container's cells to those of one of its members."""
    run = next((run for run in cells.runs if run.type.kind is parent.type.kind), None)
    if isinstance(run, Structs):
        return run, member(run, field)
    if isinstance(run, Lists):
        return run, shaped(run.children()[field.name == "value"], field)
    return None, None


def _grain(records: Structs, column: KeptColumn) -> tuple[Cells | None, Sequence[Field]]:
    """The cells that each hold one value of the column, and the fields that lead from them to it."""
    chain = (Field("", records.type), *column.chain)
    cells: Cells | None = Cells(records.size, None, [records])
    for parent, field in pairwise(chain[: column.depth + 1]):
        cells = cells and _step(cells, parent, field)[1]
    return cells, chain[column.depth :]


def runs_of(records: Structs, column: KeptColumn) -> list[Run]:
    cells: Cells | None = Cells(records.size, None, [records])
    for parent, field in pairwise((Field("", records.type), *column.chain)):
        cells = cells and _step(cells, parent, field)[1]
    return cells.runs if cells else []


def take_column(inspection: Inspection, records: Structs, column: KeptColumn, name: str) -> dict[str, Any]:
    """The column's part of the relation that ``checks.keys`` describes, with rows of the block for ``at``."""
    cells, chain = _grain(records, column)
    cells = cells or Cells(0, NOWHERE, [])
    typed, raw = _gathered(inspection, column, cells, chain)
    return {AT: cells.rows, name: typed, f"{name}_raw": raw}


def _gathered(
    inspection: Inspection, column: KeptColumn, cells: Cells, chain: Sequence[Field]
) -> tuple[pa.Array, pa.Array]:
    """No inner function: one that calls itself is a cycle, which would keep the whole block in memory."""
    type_, pieces = storage_type(column.field.type), []
    if len(chain) == 1 and isinstance(column.field.type, Canonical):
        pieces = [(run.slots, *_canonical(cells, run, column, column.field.type)) for run in cells.runs]
    elif len(chain) == 1:
        pieces = [(run.slots, *_read(inspection, run, column)) for run in _without_blanks(cells, column).runs]
    else:
        run, below = _step(cells, *chain[:2])
        if run is not None and below is not None:
            pieces = [(run.slots, *_gathered(inspection, column, below, chain[1:]))]
        elif run is not None and _has_default(column, chain[1:]):
            pieces = [(run.slots, *_defaults(inspection, column, run.size))]
        elif run is not None and run.typing not in JSON_TYPINGS:
            # The missing column has been reported, and must not conflict as nulls too.
            pieces = [(run.slots, pa.nulls(run.size, type_), pa.repeat("", run.size))]
    if len(cells.absent) and _has_default(column, chain):
        pieces.append((cells.absent, *_defaults(inspection, column, len(cells.absent))))
    return (
        scattered([(slots, typed) for slots, typed, _ in pieces], cells.size, type_),
        scattered([(slots, raw) for slots, _, raw in pieces], cells.size, pa.string()),
    )


def _has_default(column: KeptColumn, chain: Sequence[Field]) -> bool:
    """A key that a row omits is the default that it will be loaded with."""
    return column.is_key and len(chain) == 1 and column.field.default is not None


def _defaults(inspection: Inspection, column: KeptColumn, size: int) -> tuple[pa.Array, pa.Array]:
    text, type_ = pa.array([column.field.default]), column.field.type
    if isinstance(type_, Canonical):
        typed, _ = canonical_text(Cells(1, None, []), Scalars(STRING, Typing.TYPED, 1, text), type_)
    else:
        typed = judge(text, STRING, Field("", type_), inspection.duck).typed
    return pa.repeat(typed[0], size), nulls(size, pa.string())


def _canonical(cells: Cells, run: Run, column: KeptColumn, type_: Canonical) -> tuple[pa.Array, pa.Array]:
    text, raw = canonical_text(cells, run, type_)
    if column.blank_is_null:
        text = pc.if_else(pc.or_(pc.equal(text, ""), pc.equal(raw, "")), None, text)
    # Text beside a null would mark it as a fault.
    return text, pc.if_else(pc.not_equal(text, raw), raw, None)


def _read(inspection: Inspection, run: Run, column: KeptColumn) -> tuple[pa.Array, pa.Array]:
    if not isinstance(run, Scalars) or run.values is None:
        return pa.nulls(run.size, storage_type(column.field.type)), run_text(run)
    judged = inspection.read(run, column.field, column.path)
    if not len(judged.bad) and _is_standard(run, judged.typed, column.field):
        return judged.typed, nulls(run.size, pa.string())
    if column.field.type.kind in INTEGERS | {Kind.UUID, Kind.DATE}:
        raw = run_text(run)
        return judged.typed, pc.if_else(
            pc.equal(raw, judged.typed.cast(pa.string())).fill_null(False), None, raw
        )
    return judged.typed, run_text(run)


def _is_standard(run: Scalars, typed: pa.Array, field: Field) -> bool:
    """Whether the raw text follows from the typed values, and so need not be kept."""
    text, kind = run.values, field.type.kind
    if text is typed or (run.typing is Typing.TYPED and run.type.kind not in TEXTS):
        return True
    if text is None or text.type != pa.string() or text.null_count or not len(text):
        return False
    data, starts = text_bytes(text), offsets(text)[:-1] - offsets(text)[0]
    if kind is Kind.DATE:
        return len(data) == 10 * len(text) and bool((data[4::10] == ord("-")).all())
    is_digits = kind in INTEGERS and data.min() >= ord("0") and data.max() <= ord("9")
    return bool(is_digits and data[starts].min() > ord("0"))


def key_text(records: Structs, key: Sequence[KeptColumn]) -> pa.Array:
    """The text that names each record."""
    root = Cells(records.size, None, [records])
    parts = [_text_below(root, (Field("", records.type), *column.chain)) for column in key]
    if len(parts) > 1:
        return pc.binary_join_element_wise(*parts, ",", null_handling="replace")
    return parts[0] if parts else pa.nulls(records.size, pa.string())


def _text_below(cells: Cells, chain: Sequence[Field]) -> pa.Array:
    if len(chain) == 1:
        return cells_text(cells)
    run, below = _step(cells, *chain[:2])
    pieces = [(run.slots, _text_below(below, chain[1:]))] if run and below else []
    return scattered(pieces, cells.size, pa.string())
