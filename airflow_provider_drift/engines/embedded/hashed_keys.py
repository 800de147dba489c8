"""Proving most rows innocent by the sorted hashes of their keys, whatever their types.

Different hashes prove different keys. An equal hash only names a likely partner, whose key is then compared.
Rows that it cannot clear go on to ``checks.keys``.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.engines.embedded.pieces import Piece
from airflow_provider_drift.engines.embedded.sifting import Sifter
from airflow_provider_drift.engines.embedded.spool import Spool
from airflow_provider_drift.sources.base import BLOCK_ROWS
from airflow_provider_drift.sources.cells import Positions

# What an index takes for each row, while it is made and used.
_BYTES_A_ROW = 32
_LONG_TEXT, _DIGEST_BYTES = 256, 36
# After so many entries of a bucket, a binary search is quicker.
_STEPS = 5


@dataclass(eq=False)
class _Index:
    """Sorted numbers that each hold the start of a hash, and in their last bits the row that has it."""

    spool: Spool
    key: Sequence[str]
    entries: Any
    row_bits: int

    def rows(self, entries: Any) -> Positions:
        rows: Positions = (entries & np.uint64((1 << self.row_bits) - 1)).view(np.int64)
        return rows

    @cached_property
    def alike(self) -> Any:
        """For each row, whether another has the same start of a hash."""
        pairs = np.flatnonzero((self.entries[1:] ^ self.entries[:-1]) < np.uint64(1 << self.row_bits))
        marks = np.zeros(self.spool.size, bool)
        marks[self.rows(self.entries[pairs])] = marks[self.rows(self.entries[pairs + 1])] = True
        return marks

    def _buckets(self, hashes: Any) -> Positions:
        buckets: Positions = (hashes >> np.uint64(64 - self.row_bits)).view(np.int64)
        return buckets

    def directory(self) -> Any:
        """By the first bits of a hash, the place of the last entry that has them. Few share them."""
        places = np.zeros(1 << self.row_bits, np.int32)
        for start in range(0, len(self.entries), BLOCK_ROWS):
            buckets = self._buckets(self.entries[start : start + BLOCK_ROWS])
            places[buckets] = np.arange(start, start + len(buckets), dtype=np.int32)
        return places

    def likely_partners(self, hashes: Any, directory: Any) -> Positions:
        """A row with the same start of a hash, or failing that any row."""
        highest = hashes | np.uint64((1 << self.row_bits) - 1)
        places = directory.take(self._buckets(hashes)).astype(np.int64)
        found = self.entries.take(places)
        beyond = np.flatnonzero(found > highest)
        for step in range(1, _STEPS):
            found[beyond] = earlier = self.entries.take(places[beyond] - step, mode="clip")
            beyond = beyond[earlier > highest[beyond]]
        found[beyond] = self.entries.take(np.searchsorted(self.entries, highest[beyond], "right") - 1)
        return self.rows(found)


def _widened(column: pa.Array) -> pa.Array:
    return column.cast(pa.int64()) if pa.types.is_signed_integer(column.type) else column


def _has_key(key: Sequence[pa.Array]) -> Any:
    has_key = np.ones(len(key[0]), bool)
    for column in key:
        if column.null_count:
            has_key &= column.is_valid().to_numpy(zero_copy_only=False)
    return has_key


class HashedKeys:
    def __init__(self, sifter: Sifter, room: int) -> None:
        # One array of text holds at most 2 GiB.
        self._sifter, self._room = sifter, min(room, 2**31 - 1)
        self._last: _Index | None = None

    def _hashes(self, key: Sequence[pa.Array]) -> Any:
        """DuckDB's own, so that keys which are equal in SQL, as 0.0 and -0.0 are, have one hash."""
        columns = {f"k{place}": _widened(column) for place, column in enumerate(key)}
        query = f"SELECT hash({', '.join(columns)}) FROM block"
        return self._sifter.spools.duck.over(pa.table(columns), query)[0].to_numpy()

    def _digests(self, texts: pa.Array) -> pa.Array:
        query = "SELECT unhex(sha256(t)) FROM block"
        return self._sifter.spools.duck.over(pa.table({"t": texts}), query)[0].combine_chunks()

    def _all_digests(self, spool: Spool, name: str) -> pa.Array:
        return pa.concat_arrays(list(self._sifter.each(spool, lambda p: self._digests(p.columns[name]))))

    def _index(self, rows: Rows) -> _Index | None:
        spool, key = self._sifter.spools.behind(rows.relation), [part.name for part in rows.key]
        if spool is None or not 0 < spool.size * _BYTES_A_ROW <= self._room:
            return None
        if self._last is None or (self._last.spool, self._last.key) != (spool, key):
            self._last = None
            self._last = self._built(spool, key)
        return self._last if len(self._last.entries) else None

    def _built(self, spool: Spool, key: list[str]) -> _Index:
        def hashed(piece: Piece) -> tuple[Any, Any]:
            columns = [piece.columns[name] for name in key]
            return self._hashes(columns) >> np.uint64(bits) << np.uint64(bits), _has_key(columns)

        entries, filled, first, bits = np.empty(spool.size, np.uint64), 0, 0, spool.size.bit_length()
        for starts, has_key in self._sifter.each(spool, hashed):
            more = (starts | np.arange(first, first + len(starts), dtype=np.uint64))[has_key]
            entries[filled : filled + len(more)] = more
            filled, first = filled + len(more), first + len(starts)
        entries, middle = entries[:filled], filled // 2
        if filled:
            entries.partition(middle)
        list(self._sifter.all([entries[:middle].sort, entries[middle:].sort]))
        return _Index(spool, key, entries, bits)

    def repeats(self, rows: Rows) -> Rows | None:
        if (index := self._index(rows)) is None:
            return rows
        return self._sifter.marked(rows, index.spool, index.alike) if index.alike.any() else None

    def unpaired(self, rows: Rows, reference: Rows) -> tuple[Rows, Rows] | None:
        """Keep the rows that lack a partner or differ from it in a value, and the partners of those."""
        own, other = map(self._sifter.spools.behind, (rows.relation, reference.relation))
        ours, theirs = ([part.name for part in (*side.key, *side.values)] for side in (rows, reference))
        if own is None or other is None:
            return rows, reference
        sizes, room = [other.nbytes[name] for name in theirs], self._room - other.size * _BYTES_A_ROW
        # Long texts that do not fit are compared by their digests. DuckDB could not join them either.
        are_long = [sum(sizes) > room and size > other.size * _LONG_TEXT for size in sizes]
        if (
            sum(other.size * _DIGEST_BYTES if long else n for n, long in zip(sizes, are_long, strict=True))
            > room
        ):
            return rows, reference
        ours_types, theirs_types = (
            [_widened(pa.nulls(0, spool.types[name])).type for name in names]
            for spool, names in ((own, ours), (other, theirs))
        )
        if ours_types != theirs_types or (index := self._index(reference)) is None:
            return rows, reference
        # Any of the rows that are alike may be the true partner of a suspect.
        jobs: list[Callable[[], Any]] = [lambda: index.alike.copy(), index.directory]
        for name, is_long in zip(theirs, are_long, strict=True):
            jobs.append(partial(self._all_digests, other, name) if is_long else partial(other.column, name))
        wanted, directory, *known = self._sifter.all(jobs)

        def is_suspect(piece: Piece) -> Any:
            columns = [piece.columns[name] for name in ours]
            partners = index.likely_partners(self._hashes(key := columns[: len(rows.key)]), directory)
            suspect = np.zeros(piece.size, bool)
            for values, column, is_long in zip(columns, known, are_long, strict=True):
                here = self._digests(values) if is_long else values
                differs = pc.not_equal(here, there := pc.take(column, partners, boundscheck=False))
                if differs.null_count:
                    differs = pc.coalesce(differs, pc.xor(here.is_null(), there.is_null()))
                suspect |= differs.to_numpy(zero_copy_only=False)
            suspect &= _has_key(key)
            wanted[partners[suspect]] = True
            return suspect

        suspects = self._sifter.suspects(rows, own, is_suspect)
        return (suspects, self._sifter.marked(reference, other, wanted)) if suspects else None
