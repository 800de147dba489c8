"""Cells over decoded JSON, and over arrays as PostgreSQL spells them: ``{1,"a b",NULL}``.

A number with a fraction is held as the bytes of its digits, so that none is lost to a float.
The loops over values are ``map`` and friends, which run in C.
"""

from __future__ import annotations

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.model.types import BOOLEAN, STRING, DataType, Kind
from airflow_provider_drift.sources.cells.base import (
    Cells,
    Lists,
    Positions,
    Run,
    Scalars,
    Structs,
    Typing,
    pick,
)

DECODER = msgspec.json.Decoder(float_hook=str.encode)
_TOKEN = re.compile(r'\s*+(?:([{},])|"((?:[^"\\]|\\.)*+)"|((?:[^{},"\\]|\\.)++)|(.))', re.DOTALL)
_BOUNDS = re.compile(r"^(?:\[-?[0-9]+:-?[0-9]+\])+=")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
# PostgreSQL's limit.
_DIMENSIONS = 6


class _Absent:
    pass


_ABSENT = _Absent()


_CODES = {str: 0, int: 1, bytes: 1, bool: 2, dict: 3, list: 4, type(None): 5, _Absent: 6}


_STRING, _NUMBER, _BOOLEAN, _OBJECT, _ARRAY, _NULL, _MISSING = range(7)


def json_cells(values: list[Any], rows: Positions | None) -> Cells:
    cells = Cells(len(values), rows, [])
    codes = sorted({_CODES[type_] for type_ in set(map(type, values))})
    if len(codes) == 1 and codes[0] < _NULL:
        cells.runs.append(_run(codes[0], values, rows))
        return cells
    code_of = np.fromiter(map(_CODES.__getitem__, map(type, values)), np.int8, len(values))
    for code in codes:
        slots = np.flatnonzero(code_of == code)
        if code == _NULL:
            cells.nulls = slots
        elif code == _MISSING:
            cells.absent = slots
        else:
            run = _run(code, list(map(values.__getitem__, slots.tolist())), pick(rows, slots))
            run.slots = slots
            cells.runs.append(run)
    return cells


def _run(code: int, values: list[Any], rows: Positions | None) -> Run:
    if code == _OBJECT:
        return Objects(values, rows)
    if code == _ARRAY:
        return _Arrays(values, rows)
    if code == _BOOLEAN:
        return Scalars(BOOLEAN, Typing.JSON_OTHER, len(values), pa.array(values, pa.bool_()), rows)
    if code == _STRING:
        return Scalars(STRING, Typing.JSON_STRING, len(values), pa.array(values, pa.string()), rows)
    return Scalars(STRING, Typing.JSON_NUMBER, len(values), _digits(values), rows)


def _digits(numbers: list[int | bytes]) -> pa.Array:
    try:
        return pa.array(numbers, pa.int64() if type(numbers[0]) is int else pa.binary()).cast(pa.string())
    except (pa.ArrowException, OverflowError):
        return pa.array([n if isinstance(n, bytes) else b"%d" % n for n in numbers], pa.binary()).cast(
            pa.string()
        )


def plain(value: Any, number: Any = float) -> Any:
    """Give the numbers of a decoded value a Python type."""
    if isinstance(value, dict):
        return {name: plain(member, number) for name, member in value.items()}
    if isinstance(value, list):
        return [plain(item, number) for item in value]
    return number(value) if isinstance(value, bytes) else value


class JsonObjects(Structs):
    typing = Typing.JSON_OTHER

    @property
    @abstractmethod
    def objects(self) -> list[dict[str, Any]]: ...

    def raw(self, position: int) -> dict[str, Any]:
        return self.objects[position]

    def renamed(self, names: Mapping[str, str]) -> Structs:
        if len((view := super().renamed(names)).names) == len(self.names):
            return view
        # Some records have a field under one name, and some under another.
        merged = Objects([view.raw(position) for position in range(self.size)], self.rows)
        merged.slots = self.slots
        return merged

    @cached_property
    def as_maps(self) -> Lists:
        maps = _Maps(self.objects, self.rows)
        maps.slots = self.slots
        return maps


class Objects(JsonObjects):
    def __init__(self, objects: list[dict[str, Any]], rows: Positions | None = None) -> None:
        self._objects, self.size, self.rows = objects, len(objects), rows

    @property
    def objects(self) -> list[dict[str, Any]]:
        return self._objects

    @cached_property
    def names(self) -> Collection[str]:
        return dict.fromkeys(chain.from_iterable(self.objects))

    def _member(self, name: str) -> Cells:
        return json_cells(list(map(dict.get, self.objects, repeat(name), repeat(_ABSENT))), self.rows)

    def holders(self, names: Collection[str]) -> dict[str, Positions | None]:
        wanted, found = frozenset(names), defaultdict(list)
        for position, members in enumerate(self.objects):
            for name in wanted.intersection(members):
                found[name].append(position)
        return {name: np.array(found[name], np.int64) for name in names}

    def names_at(self, position: int) -> Collection[str]:
        return self.objects[position]


class _Arrays(Lists):
    type = DataType(Kind.LIST)
    typing = Typing.JSON_OTHER

    def __init__(self, values: list[Any], rows: Positions | None) -> None:
        self._values, self.size, self.rows = values, len(values), rows
        self.lengths = np.fromiter(map(len, values), np.int64, len(values))

    @cached_property
    def _items(self) -> Cells:
        return json_cells(list(chain.from_iterable(self._values)), self.child_rows)

    def children(self) -> list[Cells]:
        return [self._items]

    def raw(self, position: int) -> Any:
        return self._values[position]


class _Maps(_Arrays):
    type = DataType(Kind.MAP)

    @cached_property
    def _entries(self) -> list[Cells]:
        for keys in self._items.runs:
            # JSON has only strings for keys, so a key that spells a number is no change of type.
            keys.typing = Typing.TEXT
        values = list(chain.from_iterable(map(dict.values, self._values)))
        return [self._items, json_cells(values, self.child_rows)]

    def children(self) -> list[Cells]:
        return self._entries


def embedded_json(text: Scalars) -> Cells:
    """Decode cells that hold JSON. A cell that is not JSON stays the string that it is."""

    def decoded(cell: str | None) -> Any:
        try:
            return cell and DECODER.decode(cell)
        except (msgspec.MsgspecError, RecursionError):
            return cell

    if "json" not in text.readings:
        values = [] if text.values is None else list(map(decoded, text.values.to_pylist()))
        text.readings["json"] = json_cells(values, text.rows)
    cells: Cells = text.readings["json"]
    return cells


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
            run.typing = Typing.TEXT if run.typing is Typing.JSON_STRING else run.typing
        _as_text(items)
