"""Holds the columns kept for joins: in memory while there is room, then on disk."""

from __future__ import annotations

import glob
import os
import tempfile
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from airflow_provider_drift.checks.keys import AT
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.scan.duckdb import Duck
from airflow_provider_drift.scan.fast_values import offsets, text_bytes
from airflow_provider_drift.sources.threads import stop_if

# Smaller pieces are joined, since each has a fixed cost in every later pass.
LEAST_ROWS = 16 << 10
LEAST_BYTES = 1 << 20


@dataclass(frozen=True)
class Piece:
    """:param columns: with ``at`` among them, unless the places are ``first`` and those after it."""

    columns: Mapping[str, pa.Array]
    size: int
    first: int = 0

    @classmethod
    def joined(cls, pieces: Sequence[Piece], schema: pa.Schema) -> Piece:
        if len(pieces) == 1:
            return pieces[0]
        table = pa.concat_tables([piece.table(schema) for piece in pieces]).combine_chunks()
        return cls({name: table[name].chunk(0) for name in schema.names}, table.num_rows)

    @cached_property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values() if column.null_count < self.size)

    def only(self, is_chosen: Any) -> Piece:
        rows = np.flatnonzero(is_chosen)
        if not len(rows):
            return Piece({}, 0)
        if len(rows) == self.size:
            return Piece(dict(self.columns), self.size, self.first)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Piece({AT: pa.array(self.first + rows)} | columns, len(rows))

    def table(self, schema: pa.Schema) -> pa.Table:
        at = {} if AT in self.columns else {AT: np.arange(self.first, self.first + self.size)}
        return pa.table({**at, **self.columns}, schema)


def nulls(size: int, type_: pa.DataType) -> pa.Array:
    """Nulls take room too, so all pieces share one array of them."""
    return _nulls(1 << max(size, 1).bit_length(), type_)[:size]


@cache
def _nulls(size: int, type_: pa.DataType) -> pa.Array:
    return pa.nulls(size, type_)


class PieceFile:
    """Columns as they lie in memory, so that reading one back is a copy."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def stored(self, piece: Piece) -> Piece:
        places = {}
        for name, column in piece.columns.items():
            start = self._file.tell()
            is_empty = column.null_count == piece.size
            length = 0 if is_empty else self._file.write(pa.record_batch({name: column}).serialize())
            places[name] = column.type, start, length
        self._file.flush()
        return Piece(_Stored(self._file.fileno(), piece.size, places), piece.size, piece.first)

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class _Stored(Mapping[str, pa.Array]):
    """A column is read each time that it is asked for."""

    descriptor: int
    size: int
    # The type of each column, and the start and length of its bytes. Only nulls need none.
    places: dict[str, tuple[pa.DataType, int, int]]

    def __getitem__(self, name: str) -> pa.Array:
        type_, start, length = self.places[name]
        if not length:
            return nulls(self.size, type_)
        os.preadv(self.descriptor, [buffer := pa.allocate_buffer(length)], start)
        return pa.ipc.read_record_batch(buffer, pa.schema({name: type_}))[0]

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


class Spools:
    """All the spools of a gate, which share one budget of memory."""

    def __init__(self, duck: Duck, folder: Path, budget: int, cancel: threading.Event) -> None:
        self.duck, self.folder, self.budget, self.cancel = duck, folder, budget, cancel
        self._by_name: dict[str, Spool] = {}

    def new(self, types: dict[str, pa.DataType]) -> Spool:
        spool = Spool(types, self)
        self._by_name[spool.name] = spool
        return spool

    def behind(self, relation: Sql) -> Spool | None:
        return self._by_name.get(relation.name) if isinstance(relation, exp.Table) else None

    def attach(self, query: Sql) -> None:
        """Show DuckDB the spools that a query reads. Many gates need to show it none."""
        for table in query.find_all(exp.Table):
            if spool := self.behind(table):
                spool.attach()

    def close(self) -> None:
        while self._by_name:
            self._by_name.popitem()[1].finish()


class Spool:
    def __init__(self, types: dict[str, pa.DataType], owner: Spools) -> None:
        self.name, self.types, self._owner = f"kept_{uuid.uuid4().hex}", types, owner
        self._schema = pa.schema({AT: pa.int64(), **types})
        self._pieces: list[Piece] = []
        self._small: list[Piece] = []
        self._small_rows = self._small_bytes = 0
        self._file: PieceFile | None = None
        self._is_attached = False
        self.size = 0
        self.nulls = dict.fromkeys(types, 0)
        self.nbytes = dict.fromkeys(types, 0)
        # The least and greatest value of each column of integers that has any.
        self.ranges: dict[str, tuple[int, int]] = {}

    @property
    def relation(self) -> Sql:
        return exp.table_(self.name)

    def column(self, name: str) -> pa.Array:
        """Texts of one length, such as UUIDs, come as binary of that size, which is quicker to pick from."""
        if self.types[name] == pa.string() and not self.nulls[name] and (packed := self._packed(name)):
            return packed
        return pa.concat_arrays([piece.columns[name] for piece in self.pieces()])

    def _packed(self, name: str) -> pa.Array | None:
        width = int(np.diff(offsets(self.pieces()[0].columns[name]))[0])
        if not 0 < width * self.size <= self.nbytes[name]:
            return None
        data, start = np.frombuffer(buffer := pa.allocate_buffer(width * self.size), np.uint8), 0
        for texts in (piece.columns[name] for piece in self.pieces()):
            if (np.diff(offsets(texts)) != width).any():
                return None
            data[start : (start := start + width * len(texts))] = text_bytes(texts)
        return pa.Array.from_buffers(pa.binary(width), self.size, [None, buffer])

    def add(self, piece: Piece) -> None:
        if not piece.size:
            return
        for name, column in ((name, piece.columns[name]) for name in self.types):
            self.nulls[name] += column.null_count
            self.nbytes[name] += column.nbytes
            if pa.types.is_integer(column.type) and column.null_count < piece.size:
                ends = [*pc.min_max(column).as_py().values(), *self.ranges.get(name, ())]
                self.ranges[name] = min(ends), max(ends)
        self.size += piece.size
        self._small.append(piece)
        self._small_rows += piece.size
        self._small_bytes += piece.nbytes
        if self._small_rows >= LEAST_ROWS or self._small_bytes >= LEAST_BYTES:
            self._keep(may_spill=True)

    def _keep(self, *, may_spill: bool) -> None:
        piece = Piece.joined(self._small, self._schema)
        self._small, self._small_rows, self._small_bytes = [], 0, 0
        if may_spill and piece.nbytes > self._owner.budget:
            self._file = self._file or PieceFile(self._owner.folder)
            piece = self._file.stored(piece)
        else:
            self._owner.budget -= piece.nbytes
        self._pieces.append(piece)

    def pieces(self) -> list[Piece]:
        if self._small:
            self._keep(may_spill=False)
        return self._pieces

    def attach(self) -> None:
        if self._is_attached:
            return
        self._is_attached, cursor = True, self._owner.duck.cursor()
        if self._file:
            cursor.read_parquet(glob.escape(self._as_parquet()), hive_partitioning=False).create_view(
                self.name
            )
        else:
            tables = (piece.table(self._schema) for piece in self.pieces())
            cursor.register(self.name, pa.concat_tables([self._schema.empty_table(), *tables]))

    def _as_parquet(self) -> str:
        import pyarrow.parquet as pq

        path = str(self._owner.folder / f"{self.name}.parquet")
        # Statistics would let DuckDB skip NaN, and the encodings cost more time than they save.
        plain = {"use_dictionary": False, "write_statistics": False, "compression": "none"}
        with pq.ParquetWriter(path, self._schema, **plain) as writer:
            for piece in self.pieces():
                stop_if(self._owner.cancel)
                writer.write_table(piece.table(self._schema))
        return path

    def finish(self) -> None:
        if self._file:
            self._file.close()
        self._pieces, self._small = [], []
