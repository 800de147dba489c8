"""The table that takes a load's rejects: each value as the source spelled it, and where it came from."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.contracts.ddl import column_for
from airflow_provider_drift.model.errors import ConfigError, UnreadableError
from airflow_provider_drift.model.sources import Table
from airflow_provider_drift.model.types import STRING, Field
from airflow_provider_drift.scan.batch import CheckedBatch
from airflow_provider_drift.scan.walk import REJECT_COLUMNS
from airflow_provider_drift.sources.sql.statements import marked, name_parts
from airflow_provider_drift.targets.base import Target


class RejectsTable:
    def __init__(self, target: Target, table: Table, batch: CheckedBatch, batch_id: str) -> None:
        self._target, self._table, self._batch, self._batch_id = target, table, batch, batch_id

    def _blocks(self) -> Iterator[pa.Table]:
        for block in self._batch.rejects():
            # PostgreSQL has no NUL in text, and that may be why the row is here.
            columns = {
                name: pc.replace_substring(block[name].cast(pa.string()), "\0", "\ufffd")
                for name in block.column_names
            }
            if self._batch.former_rejects:
                # A row that is rejected again keeps its first origin, and gets the new reason.
                first = {name: columns.pop(f"{name}_") for name in REJECT_COLUMNS if f"{name}_" in columns}
                columns |= {name: first[name] for name in ("_file", "_row") if name in first}
            yield pa.table({"_batch": pa.repeat(self._batch_id, len(block))} | columns)

    def prepare(self) -> None:
        """Create it, or add the columns that it lacks."""
        target = self._target
        names = list(
            dict.fromkeys(chain(*(b.column_names for b in islice(self._blocks(), 1)), REJECT_COLUMNS))
        )
        text = "LONGTEXT CHARACTER SET utf8mb4" if target.driver.dialect.name == "mysql" else "TEXT"
        try:
            parts, shape = target.described(self._table)
        except UnreadableError:
            folds = target.driver.title == "PostgreSQL"
            parts = [
                part.lower() if folds and not quoted else part
                for part, quoted in name_parts(self._table.table)
            ]
            columns = ", ".join(f"{target.quoted(name)} {text}" for name in names)
            target.define(f"CREATE TABLE IF NOT EXISTS {target.qualified(parts)} ({columns})")
            parts, shape = target.described(self._table)
        self._name, known = target.qualified(parts), [column.field.name for column in shape.columns]
        if self._name.lower() == target.name.lower():
            raise ConfigError(f"{self._table.name} is the target itself. Rejects need a table of their own.")
        self._columns = {name: column_for(name, known) or name for name in names}
        for name in (name for name in self._columns.values() if name not in known):
            target.define(f"ALTER TABLE {self._name} ADD COLUMN {target.quoted(name)} {text}")

    def write(self) -> None:
        target, batch = self._target, self._batch
        if isinstance(source := batch.former_rejects, Table):
            where, values = marked(source.where or "1 = 1", source.parameters, target.driver.dialect.name)
            target.session.parameters |= values
            if (
                target.execute(f"DELETE FROM {self._name} WHERE ({where}\n)")
                != batch.good_rows + batch.rejected_rows
            ):
                raise UnreadableError(f"the rows of {self._table.name} changed while they were checked")
        else:
            # Those of an earlier merge or replacement with the same batch.
            target.execute(f"DELETE FROM {self._name} WHERE {target.quoted('_batch')} = '{self._batch_id}'")
        blocks = (
            block.rename_columns([self._columns[n] for n in block.column_names]) for block in self._blocks()
        )
        fields = {column: Field(column, STRING) for column in self._columns.values()}
        if batch.rejected_rows and target.insert(self._name, blocks, fields) != batch.rejected_rows:
            raise UnreadableError(f"{self._table.name} did not take every rejected row")
