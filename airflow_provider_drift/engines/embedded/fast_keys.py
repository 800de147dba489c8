"""Skips rows whose key certainly matches, by an array for dense integers or else by sorted hashes.

Different hashes prove different keys. An equal hash only names a likely partner, whose key is then compared.
The SQL of ``checks`` judges the rows that are left.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.scan.base import Workspace
from airflow_provider_drift.scan.spool import Piece, Spool, Spools
from airflow_provider_drift.sources.base import BLOCK_ROWS
from airflow_provider_drift.sources.cells.base import Positions
from airflow_provider_drift.sources.threads import in_order, pool_of

Result = TypeVar("Result")
# More slots than this for each row, and filling the array takes longer than hashing would.
MAX_SLOTS_A_ROW = 64
_WIDTHS: dict[int, Any] = {1: np.int8, 2: np.int16, 4: np.int32, 8: np.int64, 16: np.dtype("V16")}
# What an index takes for each row, while it is made and used.
_BYTES_A_ROW = 32
_LONG_TEXT, _DIGEST_BYTES = 256, 36
# After so many entries of a bucket, a binary search is quicker.
_STEPS = 5


class Sifter:
    def __init__(self, spools: Spools, workspace: Workspace) -> None:
        self.spools, self._workspace = spools, workspace

    def each(self, spool: Spool, work: Callable[[Piece], Result]) -> Iterator[Result]:
        return self.all([partial(work, piece) for piece in spool.pieces()])

    def all(self, jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
        """NumPy and Arrow let go of Python's lock, so the jobs are done side by side."""
        if len(jobs) < 2:
            yield from (job() for job in jobs)
            return
        with pool_of(threads := self._workspace.threads, lambda: None) as pool:
            yield from in_order(map(pool.submit, jobs), 2 * threads, self._workspace.cancel)

    def _only(self, rows: Rows, spool: Spool, pieces: Iterable[Piece]) -> tuple[Rows, int]:
        kept = self.spools.new(spool.types)
        for piece in pieces:
            kept.add(piece)
        return replace(rows, relation=kept.relation), kept.size

    def chosen(self, rows: Rows, spool: Spool, choose: Callable[[Piece], Any]) -> tuple[Rows, int]:
        return self._only(rows, spool, self.each(spool, lambda piece: piece.only(choose(piece))))

    def suspects(self, rows: Rows, spool: Spool, is_suspect: Callable[[Piece], Any]) -> Rows | None:
        suspects, count = self.chosen(rows, spool, is_suspect)
        return suspects if count else None

    def marked(self, rows: Rows, spool: Spool, marks: Any) -> Rows:
        """:param marks: for each row of the spool, whether to keep it."""
        parts = np.split(marks, np.cumsum([piece.size for piece in spool.pieces()]))
        pieces = map(Piece.only, spool.pieces(), parts)
        return self._only(rows, spool, pieces)[0]


@dataclass(frozen=True)
class _Column:
    spool: Spool
    name: str


@dataclass(frozen=True)
class _DenseIndex:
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

    def _index(self, key: _Column | None, bytes_a_slot: int) -> _DenseIndex | None:
        if key is None or key.name not in key.spool.ranges:
            return None
        index = _DenseIndex(*key.spool.ranges[key.name])
        fits = index.size <= min(self._room // bytes_a_slot, MAX_SLOTS_A_ROW * key.spool.size + 4096)
        return index if fits and max(-index.low, index.high) < 2**62 else None

    def _marked(self, key: _Column, index: _DenseIndex) -> Any:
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

    def _partners(self, reference: Rows, key: _Column, index: _DenseIndex, suspects: Rows) -> Rows:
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

    def _by_key(self, key: _Column, name: str, index: _DenseIndex) -> tuple[Any, Any]:
        bits = np.zeros(index.size, _WIDTHS[max(key.spool.types[name].bit_width // 8, 1)])
        is_null = np.zeros(index.size, bool) if key.spool.nulls[name] else None

        def scatter(piece: Piece) -> None:
            slots, values = index.slots(piece.columns[key.name]), piece.columns[name]
            bits[slots] = _bits(values)
            if is_null is not None:
                is_null[slots] = _nulls(values)

        list(self._sifter.each(key.spool, scatter))
        return bits, is_null


@dataclass(eq=False)
class _HashIndex:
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
        self._last: _HashIndex | None = None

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

    def _index(self, rows: Rows) -> _HashIndex | None:
        spool, key = self._sifter.spools.behind(rows.relation), [part.name for part in rows.key]
        if spool is None or not 0 < spool.size * _BYTES_A_ROW <= self._room:
            return None
        if self._last is None or (self._last.spool, self._last.key) != (spool, key):
            self._last = None
            self._last = self._built(spool, key)
        return self._last if len(self._last.entries) else None

    def _built(self, spool: Spool, key: list[str]) -> _HashIndex:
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
        return _HashIndex(spool, key, entries, bits)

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
