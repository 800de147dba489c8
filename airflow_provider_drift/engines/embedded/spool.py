"""The kept columns of a source: in memory while there is room, then on disk."""

from __future__ import annotations

import glob
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    import duckdb


MIN_GROUP_BYTES = 4 << 20


class Budget:
    """The memory that all the spools of a gate share."""

    def __init__(self, size: int) -> None:
        self.left = size


class Spool:
    def __init__(self, schema: pa.Schema, folder: Path, budget: Budget) -> None:
        self.name, self._schema, self._budget = f"kept_{uuid.uuid4().hex}", schema, budget
        self._path = folder / f"{self.name}.parquet"
        self._tables: list[pa.Table] = []
        self._held = 0
        self._writer: Any = None

    def add(self, table: pa.Table) -> None:
        size = sum(column.nbytes for column in table.columns if column.null_count < len(column))
        self._tables.append(table)
        self._held += size
        self._budget.left -= size
        # Row groups of a few rows would make the footer grow with the input.
        if (self._writer or self._budget.left < 0) and self._held > MIN_GROUP_BYTES:
            self._spill()

    def _spill(self) -> None:
        import pyarrow.parquet as pq

        # Statistics would let DuckDB skip NaN, and dictionaries cost more time than they save.
        self._writer = self._writer or pq.ParquetWriter(
            self._path, self._schema, use_dictionary=False, write_statistics=False
        )
        self._writer.write_table(self._in_memory(), row_group_size=1 << 18)
        self._budget.left += self._held
        self._tables, self._held = [], 0

    def _in_memory(self) -> pa.Table:
        return pa.concat_tables(self._tables) if self._tables else self._schema.empty_table()

    @property
    def table(self) -> pa.Table | None:
        """All the rows, unless they have spilled."""
        return None if self._writer else self._in_memory()

    def attach(self, cursor: duckdb.DuckDBPyConnection) -> None:
        if self._writer:
            self._spill()
            self._writer.close()
            cursor.read_parquet(glob.escape(str(self._path)), hive_partitioning=False).create_view(self.name)
        else:
            cursor.register(self.name, self._in_memory())

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._tables = []
