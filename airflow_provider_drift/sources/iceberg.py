"""An Iceberg table at one snapshot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from airflow_provider_drift import connections
from airflow_provider_drift.model.errors import missing_extra
from airflow_provider_drift.model.lakes import Iceberg, whole_number
from airflow_provider_drift.sources.lake_table import OpenedLakeTable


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
        from pyiceberg.io.pyarrow import ArrowScan, _read_all_delete_files

        scan = self._scan.select(*columns)
        reader = ArrowScan(scan.table_metadata, scan.io, scan.projection(), scan.row_filter)
        # The public readers of pyiceberg load all files at once, however slowly their batches are taken.
        for task in sorted(scan.plan_files(), key=lambda task: task.file.file_path):
            deletes = _read_all_delete_files(scan.io, [task])
            yield from reader._record_batches_from_scan_tasks_and_deletes([task], deletes)

    def _is_remote(self) -> bool:
        location = self._scan.table_metadata.location
        return "://" in location and not location.startswith("file:")
