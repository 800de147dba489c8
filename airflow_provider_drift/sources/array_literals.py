"""Arrays as PostgreSQL exports and loads them: ``{1,"a b",NULL}``."""

from __future__ import annotations

import re
from typing import Any

import pyarrow.compute as pc

from airflow_provider_drift.sources.cells import Cells, Lists, Origin, Scalars
from airflow_provider_drift.sources.json_cells import embedded_json, json_cells

_TOKEN = re.compile(r'\s*+(?:([{},])|"((?:[^"\\]|\\.)*+)"|((?:[^{},"\\]|\\.)++)|(.))', re.DOTALL)
_BOUNDS = re.compile(r"^(?:\[-?[0-9]+:-?[0-9]+\])+=")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
# PostgreSQL's limit.
_DIMENSIONS = 6


def array_of(literal: str) -> list[Any] | None:
    """Nested lists of texts and nulls. None if it is no array."""
    open_: list[list[Any]] = [[]]
    last = ","
    for mark, quoted, bare, stray in (m.groups() for m in _TOKEN.finditer(_BOUNDS.sub("", literal.strip()))):
        ends_item, wants_item = mark in (",", "}"), last in (",", "{")
        is_misplaced = ends_item == wants_item and (last, mark) != ("{", "}")
        if stray or is_misplaced or (len(open_) == 1 and (mark != "{" or open_[0])):
            return None
        if mark == "{":
            open_[-1].append([])
            open_.append(open_[-1][-1])
        elif mark == "}":
            open_.pop()
        elif mark is None:
            text = bare.rstrip() if quoted is None else quoted
            open_[-1].append(None if quoted is None and text.upper() == "NULL" else _ESCAPE.sub(r"\1", text))
        if len(open_) > _DIMENSIONS + 1:
            return None
        last = mark or ""
    return open_[0][0] if len(open_) == 1 and open_[0] else None


def embedded_lists(text: Scalars) -> Cells:
    """Decode cells that hold lists, as JSON or as PostgreSQL's arrays."""
    if text.values is None or not pc.any(pc.starts_with(text.values, "{")).as_py():
        return embedded_json(text)
    if "arrays" not in text.readings:
        as_json, arrays = embedded_json(text), (cell and array_of(cell) for cell in text.values.to_pylist())
        values = [array if isinstance(array, list) else as_json.raw(at) for at, array in enumerate(arrays)]
        text.readings["arrays"] = json_cells(values, text.rows)
        _as_text(text.readings["arrays"])
    cells: Cells = text.readings["arrays"]
    return cells


def _as_text(cells: Cells) -> None:
    """The items state no type, so one that spells a number is no change of type."""
    for lists in (run for run in cells.runs if isinstance(run, Lists)):
        (items,) = lists.children()
        for run in items.runs:
            run.origin = Origin.TEXT if run.origin is Origin.JSON_STRING else run.origin
        _as_text(items)
