"""Proving most rows innocent without a hash table, where the key is an integer with few gaps.

An array indexed by key stands in for the join. Rows that it cannot clear go on to ``checks.keys``.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.engines.embedded.pieces import Piece
from airflow_provider_drift.engines.embedded.sifting import Sifter
from airflow_provider_drift.engines.embedded.spool import Spool
from airflow_provider_drift.sources.cells import Positions

# More slots than this for each row, and filling the array takes longer than hashing would.
MAX_SLOTS_A_ROW = 64
_WIDTHS: dict[int, Any] = {1: np.int8, 2: np.int16, 4: np.int32, 8: np.int64, 16: np.dtype("V16")}


@dataclass(frozen=True)
class _Column:
    spool: Spool
    name: str


@dataclass(frozen=True)
class _Index:
    """Slot 0 stands for null, and the slots at both ends for every key beyond the range."""

    low: int
    high: int

    @property
    def size(self) -> int:
        return self.high - self.low + 4

    def slots(self, keys: pa.Array) -> Positions:
        values = (keys.fill_null(0) if keys.null_count else keys).to_numpy().astype(np.int64, copy=False)
        slots: Positions = np.clip(values, self.low - 1, self.high + 1)
        slots -= self.low - 2
        if keys.null_count:
            slots[_nulls(keys)] = 0
        return slots


def _nulls(values: pa.Array) -> Any:
    return values.is_null().to_numpy(zero_copy_only=False)


def _bits(values: pa.Array) -> Any:
    """Equal bits prove equal values. Under a null they mean nothing."""
    values = values.cast(pa.int8()) if values.type == pa.bool_() else values
    width = values.type.byte_width
    return np.frombuffer(values.buffers()[1], _WIDTHS[width], len(values), values.offset * width)


class DenseKeys:
    def __init__(self, sifter: Sifter, room: int) -> None:
        self._sifter, self._room = sifter, room
        self._last_marked: tuple[_Column, Any] | None = None

    def _key(self, rows: Rows) -> _Column | None:
        spool = self._sifter.spools.behind(rows.relation)
        is_signed = spool is not None and pa.types.is_signed_integer(spool.types[rows.key[0].name])
        return _Column(spool, rows.key[0].name) if spool and is_signed and len(rows.key) == 1 else None

    def _index(self, key: _Column | None, bytes_a_slot: int) -> _Index | None:
        if key is None or key.name not in key.spool.ranges:
            return None
        index = _Index(*key.spool.ranges[key.name])
        fits = index.size <= min(self._room // bytes_a_slot, MAX_SLOTS_A_ROW * key.spool.size + 4096)
        return index if fits and max(-index.low, index.high) < 2**62 else None

    def _marked(self, key: _Column, index: _Index) -> Any:
        if self._last_marked is None or self._last_marked[0] != key:
            marks = np.zeros(index.size, bool)
            list(
                self._sifter.each(
                    key.spool, lambda p: marks.__setitem__(index.slots(p.columns[key.name]), True)
                )
            )
            marks[0] = False
            self._last_marked = key, marks
        return self._last_marked[1]

    def _partners(self, reference: Rows, key: _Column, index: _Index, suspects: Rows) -> Rows:
        """The rows of the reference that have the key of a suspect."""
        own, wanted = self._key(suspects), np.zeros(index.size, bool)
        assert own is not None
        for piece in own.spool.pieces():
            wanted[index.slots(piece.columns[own.name])] = True
        return self._sifter.chosen(
            reference, key.spool, lambda piece: wanted.take(index.slots(piece.columns[key.name]))
        )[0]

    def repeats(self, rows: Rows) -> Rows | None:
        key = self._key(rows)
        if key is None or (index := self._index(key, 1)) is None:
            return rows
        distinct = np.count_nonzero(self._marked(key, index))
        return None if distinct == key.spool.size - key.spool.nulls[key.name] else rows

    def orphans(self, rows: Rows, reference: Rows) -> tuple[Rows, Rows] | None:
        own, other = self._key(rows), self._key(reference)
        if own is None or other is None or (index := self._index(other, 2)) is None:
            return rows, reference
        is_unknown = ~self._marked(other, index)
        is_unknown[0] = False
        suspects = self._sifter.suspects(
            rows, own.spool, lambda piece: is_unknown.take(index.slots(piece.columns[own.name]))
        )
        return (suspects, self._partners(reference, other, index, suspects)) if suspects else None

    def disagreements(self, rows: Rows, reference: Rows) -> tuple[Rows, Rows] | None:
        own, other = self._key(rows), self._key(reference)
        if own is None or other is None:
            return rows, reference
        pairs = [(one.name, two.name) for one, two in zip(rows.values, reference.values, strict=True)]
        types = [other.spool.types[name] for _, name in pairs]
        if types != [own.spool.types[name] for name, _ in pairs] or {pa.string(), pa.binary()} & set(types):
            return rows, reference
        if (
            index := self._index(other, 2 + sum(1 + max(type_.bit_width // 8, 1) for type_ in types))
        ) is None:
            return rows, reference
        is_unknown = ~self._marked(other, index)
        expected = {name: self._by_key(other, name, index) for _, name in pairs}

        def is_suspect(piece: Piece) -> Any:
            slots = index.slots(piece.columns[own.name])
            suspect = is_unknown.take(slots)
            for name, other_name in pairs:
                values, (bits, is_null) = piece.columns[name], expected[other_name]
                differs = _bits(values) != bits.take(slots)
                if values.null_count or is_null is not None:
                    here, there = _nulls(values), False if is_null is None else is_null[slots]
                    differs = np.where(here | there, here != there, differs)
                suspect |= differs
            return suspect

        suspects = self._sifter.suspects(rows, own.spool, is_suspect)
        return (suspects, self._partners(reference, other, index, suspects)) if suspects else None

    def _by_key(self, key: _Column, name: str, index: _Index) -> tuple[Any, Any]:
        bits = np.zeros(index.size, _WIDTHS[max(key.spool.types[name].bit_width // 8, 1)])
        is_null = np.zeros(index.size, bool) if key.spool.nulls[name] else None

        def scatter(piece: Piece) -> None:
            slots, values = index.slots(piece.columns[key.name]), piece.columns[name]
            bits[slots] = _bits(values)
            if is_null is not None:
                is_null[slots] = _nulls(values)

        list(self._sifter.each(key.spool, scatter))
        return bits, is_null
