"""An Iceberg table at one snapshot."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_drift import connections
from airflow_provider_drift.model.errors import missing_extra
from airflow_provider_drift.model.sources import Iceberg, whole_number
from airflow_provider_drift.sources.cells.base import NOWHERE
from airflow_provider_drift.sources.formats.parquet.batches import ParquetFile, gathered
from airflow_provider_drift.sources.formats.text_table import without_rows
from airflow_provider_drift.sources.lakes.table import OpenedLakeTable, damage_as_unreadable


class OpenedIceberg(OpenedLakeTable):
    source: Iceberg
    kind = "iceberg"

    def _load(self) -> tuple[pa.Schema, dict[str, Any]]:
        try:
            from pyiceberg.catalog import load_catalog
            from pyiceberg.table import StaticTable, Table
        except ImportError:
            raise missing_extra("An Iceberg table", "iceberg") from None
        source, properties = self.source, self._properties()
        snapshot_id = whole_number("snapshot_id", source.snapshot_id)
        table: Table
        if source.table.endswith(".metadata.json"):
            table = StaticTable.from_metadata(source.table, properties)
        else:
            # A SQL catalog would otherwise create its own tables.
            properties = {"init_catalog_tables": "false"} | properties
            table = load_catalog(source.catalog, **properties).load_table(source.table)
        # Without an id this is the current snapshot under the current schema, which may be newer.
        self._scan = table.scan(snapshot_id=snapshot_id)
        schema, snapshot = self._scan.projection(), self._scan.snapshot()
        details = {
            # As text, since a browser would round it.
            "snapshot_id": str(snapshot.snapshot_id) if snapshot else None,
            "schema_id": schema.schema_id,
            "table_id": str(table.metadata.table_uuid),
        }
        return schema.as_arrow(), details

    def _properties(self) -> dict[str, str]:
        if not self.source.conn_id:
            return {}
        found = connections.require_connection(self.source.conn_id)
        given = {"uri": found.host} if found.host else {}
        if found.login and found.password:
            given["credential"] = f"{found.login}:{found.password}"
        return given | connections.text_extras(found)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        scan = self._scan.select(*columns)
        for task in sorted(scan.plan_files(), key=lambda task: task.file.file_path):
            with scan.io.new_input(task.file.file_path).open() as stream, damage_as_unreadable():
                yield from _file_batches(scan, task, stream)

    def _is_remote(self) -> bool:
        location = self._scan.table_metadata.location
        return "://" in location and not location.startswith("file:")


def _file_batches(scan: Any, task: Any, stream: Any) -> Iterator[pa.RecordBatch]:
    """A data file's rows under the scan's schema. pyiceberg would unpack them at once, ignoring checksums."""
    from pyarrow.dataset import OrcFileFormat
    from pyiceberg.io import pyarrow as arrow_io
    from pyiceberg.manifest import FileFormat
    from pyiceberg.schema import prune_columns

    metadata, wanted = scan.table_metadata, scan.projection()
    orc: Any = OrcFileFormat().make_fragment(stream) if task.file.file_format is FileFormat.ORC else None
    file = None if orc else ParquetFile(stream)
    as_microseconds = metadata.format_version <= 2
    stored = arrow_io.pyarrow_to_schema(
        file.reader.schema_arrow if file else orc.physical_schema,
        metadata.name_mapping(),
        as_microseconds,
        metadata.format_version,
    )
    ids = {id_ for id_ in wanted.field_ids if wanted.find_type(id_).is_primitive}
    read = prune_columns(stored, ids, select_full_types=False)
    # Rows cannot be counted without a column, and an older file may have none of those wanted.
    names = [column.name for column in read.columns or stored.columns[:1]]
    if file:
        file.choose(names)
    batches = chain.from_iterable(map(file.batches, file.groups)) if file else orc.to_batches(columns=names)
    constants = arrow_io._get_column_projection_values(
        task.file, wanted, metadata.schema(), metadata.specs().get(task.file.spec_id), stored.field_ids
    )
    deletes = arrow_io._read_all_delete_files(scan.io, [task]).get(task.file.file_path, [])
    deleted, start = np.sort(np.concatenate([NOWHERE, *(rows.to_numpy() for rows in deletes)])), 0
    for table in gathered(batches):
        first, last = np.searchsorted(deleted, [start, start + table.num_rows])
        gone, start = deleted[first:last] - start, start + table.num_rows
        for batch in without_rows(table, gone).combine_chunks().to_batches():
            yield arrow_io._to_requested_schema(
                wanted,
                read,
                batch,
                as_microseconds,
                projected_missing_fields=constants,
                allow_timestamp_tz_mismatch=True,
            )
