"""The kept columns of a source: in memory while there is room, then on disk."""

from __future__ import annotations

import glob
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from airflow_provider_drift.checks.keys import AT
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.engines.embedded.duck import Duck
from airflow_provider_drift.sources.base import BLOCK_ROWS
from airflow_provider_drift.sources.cells import Positions, pick

MIN_GROUP_BYTES = 4 << 20


@dataclass(frozen=True)
class Piece:
    """Some rows. Their places are ``first`` plus their ``numbers``, which are mostly 0, 1, 2 and so on."""

    columns: dict[str, pa.Array]
    size: int
    first: int = 0
    numbers: Positions | None = None

    def take(self, rows: Positions) -> Piece:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Piece(columns, len(rows), self.first, pick(self.numbers, rows))

    def table(self, schema: pa.Schema) -> pa.Table:
        at = (
            np.arange(self.first, self.first + self.size)
            if self.numbers is None
            else self.first + self.numbers
        )
        return pa.table({AT: at, **self.columns}, schema)


class Spools:
    """All the spools of a gate, which share one budget of memory."""

    def __init__(self, duck: Duck, folder: Path, budget: int) -> None:
        self.duck, self.folder, self.budget = duck, folder, budget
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
        self._path = owner.folder / f"{self.name}.parquet"
        self._pieces: list[Piece] = []
        self._held = 0
        self._writer: Any = None
        self._is_attached = False
        self.size = 0
        self.nulls = dict.fromkeys(types, 0)
        # The least and greatest value of each column of integers that has any.
        self.ranges: dict[str, tuple[int, int]] = {}

    @property
    def relation(self) -> Sql:
        return exp.table_(self.name)

    @property
    def has_spilled(self) -> bool:
        return self._writer is not None

    def column(self, name: str) -> pa.ChunkedArray:
        return pa.chunked_array([piece.columns[name] for piece in self.pieces([name])], self.types[name])

    def add(self, piece: Piece) -> None:
        size = 0 if piece.numbers is None else piece.numbers.nbytes
        for name, column in piece.columns.items():
            self.nulls[name] += column.null_count
            size += column.nbytes if column.null_count < piece.size else 0
            if pa.types.is_integer(column.type) and column.null_count < piece.size:
                ends = [*pc.min_max(column).as_py().values(), *self.ranges.get(name, ())]
                self.ranges[name] = min(ends), max(ends)
        self._pieces.append(piece)
        self.size += piece.size
        self._held += size
        self._owner.budget -= size
        # Row groups of a few rows would make the footer grow with the input.
        if (self._writer or self._owner.budget < 0) and self._held > MIN_GROUP_BYTES:
            self._spill()

    def _spill(self) -> None:
        import pyarrow.parquet as pq

        # Statistics would let DuckDB skip NaN, and the encodings cost more time than they save.
        plain = {"use_dictionary": False, "write_statistics": False, "compression": "none"}
        self._writer = self._writer or pq.ParquetWriter(self._path, self._schema, **plain)
        for table in self._tables():
            self._writer.write_table(table, row_group_size=2 * BLOCK_ROWS)
        self._owner.budget += self._held
        self._pieces, self._held = [], 0

    def _tables(self) -> Iterator[pa.Table]:
        """The rows in memory, with their places, a few blocks at a time."""
        tables, rows = [], 0
        for piece in self._pieces:
            tables.append(piece.table(self._schema))
            rows += piece.size
            if rows >= BLOCK_ROWS or piece is self._pieces[-1]:
                yield pa.concat_tables(tables)
                tables, rows = [], 0

    def pieces(self, names: list[str] | None = None) -> Iterator[Piece]:
        """:param names: the only columns that are needed. The places are then not."""
        if not self._writer:
            yield from self._pieces
            return
        import pyarrow.parquet as pq

        self._flush()
        with pq.ParquetFile(self._path) as file:
            for group in range(file.num_row_groups):
                for batch in file.read_row_group(group, names).to_batches():
                    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                    numbers = None if names else columns.pop(AT).to_numpy()
                    yield Piece(columns, len(batch), numbers=numbers)

    def _flush(self) -> None:
        if self._writer.is_open:
            self._spill()
            self._writer.close()

    def attach(self) -> None:
        if self._is_attached:
            return
        self._is_attached, cursor = True, self._owner.duck.cursor()
        if self._writer:
            self._flush()
            cursor.read_parquet(glob.escape(str(self._path)), hive_partitioning=False).create_view(self.name)
        else:
            cursor.register(self.name, pa.concat_tables([self._schema.empty_table(), *self._tables()]))

    def finish(self) -> None:
        if self._writer:
            self._writer.close()
        self._pieces = []
