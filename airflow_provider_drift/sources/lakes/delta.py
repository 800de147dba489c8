"""A Delta table at one version."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from airflow_provider_drift import connections
from airflow_provider_drift.model.errors import UnreachableError, missing_extra
from airflow_provider_drift.model.sources import Delta, whole_number
from airflow_provider_drift.model.types import DataType, Field, Kind
from airflow_provider_drift.sources.formats.parquet.batches import ParquetFile
from airflow_provider_drift.sources.lakes.table import OpenedLakeTable, damage_as_unreadable
from airflow_provider_drift.sources.threads import ahead

# One stream, so that rows come in the order of their files and nothing is read far ahead.
_SESSION = {"datafusion.execution.target_partitions": "1"}
# DataFusion's own default.
_BATCH_ROWS = 8192
# Spark keeps the length of a varchar here, and enforces it on writing.
_SPARK_TYPE = b"__CHAR_VARCHAR_TYPE_STRING"


class OpenedDelta(OpenedLakeTable):
    source: Delta
    kind = "delta"

    def _load(self) -> tuple[pa.Schema, dict[str, Any]]:
        try:
            from deltalake import DeltaTable
        except ImportError:
            raise missing_extra("A Delta table", "delta") from None
        version, location = whole_number("version", self.source.version), self.source.table
        conn_id = self.source.conn_id
        # In the URLs of other stores, that is the place of a container.
        if location.startswith("s3") and (named := connections.named_in(location)):
            location, conn_id = location.replace(f"{named}@", "", 1), conn_id or named
        if "://" not in location and not (location := Path(location).expanduser()).is_dir():
            raise UnreachableError("there is no such folder")
        options = connections.storage_options(conn_id) if conn_id else None
        self._table, self._options = DeltaTable(location, version, options), options
        details = {"version": self._table.version(), "table_id": self._table.metadata().id}
        return pa.schema(self._table.schema().to_arrow()), details

    def _fields_of(self, schema: pa.Schema) -> tuple[Field, ...]:
        fields = []
        for field, arrow in zip(super()._fields_of(schema), schema, strict=True):
            limit = re.fullmatch(rb'"?(?:var)?char\((\d+)\)"?', (arrow.metadata or {}).get(_SPARK_TYPE, b""))
            fields.append(
                replace(field, type=DataType(Kind.VARCHAR, length=int(limit[1]))) if limit else field
            )
        return tuple(fields)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        session = _SESSION | {"datafusion.execution.batch_size": str(self._verified_step(columns))}
        # Unlike the pyarrow dataset, this honours deletion vectors and renamed columns.
        with pa.RecordBatchReader.from_stream(self._table.scan(columns, session_config=session)) as reader:
            try:
                yield from reader
            except pa.ArrowInvalid as error:
                # Every failure comes through Arrow's C interface as this one class, with its cause last.
                _, store, cause = re.split(r"(?i)(object ?store error: |$)", str(error), maxsplit=1)
                if store or "Error performing" in str(error):
                    raise OSError(cause or str(error)) from None
                raise

    def _verified_step(self, columns: list[str]) -> int:
        """How many rows can be decoded at a time. deltalake neither bounds that nor verifies checksums."""
        from deltalake.fs import DeltaStorageHandler

        added = pa.table(self._table.get_add_actions())
        paths = list(map(unquote, added["path"].to_pylist()))
        sizes = dict(zip(paths, added["size_bytes"].to_pylist(), strict=True))
        store = DeltaStorageHandler(self._table.table_uri, self._options, sizes)
        # With column mapping, the files have other names for the columns.
        stored = {
            field.metadata.get("delta.columnMapping.physicalName", field.name)
            for field in self._table.schema().fields
            if field.name in columns
        }

        def step(path: str) -> int:
            with store.open_input_file(path) as stream, damage_as_unreadable():
                file = ParquetFile(stream)
                file.choose(stored)
                if file.leaves and file.has_checksums():
                    for group in file.groups:
                        deque(file.batches(group), maxlen=0)
                return min(map(file.step, file.groups), default=_BATCH_ROWS)

        # A shallow clone names the files of another table, which this store cannot open.
        own = (path for path in paths if not re.match(r"/|\w+:/", path))
        return min([_BATCH_ROWS, *ahead(step, own, 8 if self._is_remote() else 1)])

    def _is_remote(self) -> bool:
        return not self._table.table_uri.startswith("file:")
