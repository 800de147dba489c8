"""Some rows of a source's kept columns, in memory or in a temporary file."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_drift.checks.keys import AT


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
