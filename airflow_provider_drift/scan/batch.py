"""The typed rows of a load, which wait on disk from their scan until the verdict."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.cells.base import NOWHERE, Positions


def good_rows_of(typed: pa.Table, rejected: Positions, schema: pa.Schema) -> pa.Table:
    kept = typed.take(np.delete(np.arange(len(typed)), rejected)) if len(rejected) else typed
    return kept.select(schema.names).cast(schema)


class CheckedBatch:
    """A gate fills it, and a load writes it.

    :param asks_target: whether the gate must ask the target about its constraints, whatever that costs.
    :param former_rejects: the source, if it is the table that takes the load's rejects.
    :param known_columns: by field, its column where the contract's history tells it, as after a rename.
    """

    def __init__(
        self,
        folder: Path,
        *,
        asks_target: bool,
        former_rejects: Source | None,
        known_columns: Mapping[str, str],
    ) -> None:
        self._folder, self.asks_target, self.former_rejects = folder, asks_target, former_rejects
        self.known_columns = known_columns
        self.start()

    def start(self) -> None:
        """A gate may scan twice, as after an automatic acceptance."""
        self._blocks = 0
        self._rejected: dict[int, Positions] = {}
        # Whether the target has constraints that the gate did not ask about.
        self.has_unasked = False
        self.is_sensitive = False
        # By field, the name of its column in the table.
        self.columns: dict[str, str] = {}
        # By path, a digest of each file's content. None for a source that has no files.
        self.files: dict[str, str] | None = None
        # Those that are written. None until every row has been judged.
        self.fields: Sequence[Field] | None = None

    def _write(self, name: str, rows: pa.Table) -> None:
        with pa.ipc.new_stream(str(self._folder / name), rows.schema) as stream:
            stream.write_table(rows)

    def _read(self, name: str) -> pa.Table:
        with pa.OSFile(str(self._folder / name)) as file:
            return pa.ipc.open_stream(file).read_all()

    def add(self, typed: pa.Table) -> None:
        self._write(str(self._blocks), typed)
        self._blocks += 1

    def reject(self, block: int, rows: Positions, as_read: pa.Table) -> None:
        self._rejected[block] = rows
        self._write(f"{block}.rejected", as_read)

    def complete(self, fields: Sequence[Field], schema: pa.Schema, given: Collection[str], rows: int) -> None:
        """:param given: the fields that the source has. The others are written as their default, or null."""
        self.fields, self._schema, self.given, self.good_rows = fields, schema, given, rows

    @property
    def rejected_rows(self) -> int:
        return sum(map(len, self._rejected.values()))

    def all_rows(self) -> Iterator[Any]:
        return (self._read(str(block)) for block in range(self._blocks))

    def good(self) -> Iterator[pa.Table]:
        """Under the names of the table's columns."""
        for block, typed in enumerate(self.all_rows()):
            if len(rows := good_rows_of(typed, self._rejected.get(block, NOWHERE), self._schema)):
                yield rows.rename_columns([self.columns[name] for name in rows.column_names])

    def rejects(self) -> Iterator[pa.Table]:
        return (self._read(f"{block}.rejected") for block in self._rejected)
