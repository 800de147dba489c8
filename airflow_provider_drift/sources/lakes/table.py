"""What Delta and Iceberg tables share: a schema at one version, and batches of chosen columns."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_provider_drift import connections
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, UnreachableError, UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.sources import LakeTable, without_secrets
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.base import (
    Block,
    Job,
    Opened,
    Problem,
    ReadRequest,
    digest_of,
)
from airflow_provider_drift.sources.cells.arrow import Columns, check_values, fields_of
from airflow_provider_drift.sources.files.locations import true_path
from airflow_provider_drift.sources.formats.parquet.batches import gathered
from airflow_provider_drift.sources.formats.parquet.reader import as_required

_DAMAGE = re.compile(r"(?i)thrift|\bpage\b|checksum|corrupt|decompress|decod|end of stream|levels")


class OpenedLakeTable(Opened):
    source: LakeTable
    unit = "table"
    kind: str

    def __init__(self, source: LakeTable) -> None:
        self.source, self.parts = source, []
        self._location = without_secrets(source.table)
        self._fields: tuple[Field, ...] | None = None
        self._details: dict[str, Any] = {}
        try:
            schema, self._details = self._load()
            self._fields = self._fields_of(schema)
        except ConfigError:
            raise
        except Exception as error:
            self.problems = [
                Problem(IssueKind.CONNECTION, None, f"it cannot be opened: {self._cause(error)}")
            ]
        else:
            self.parts = [self._location]

    @abstractmethod
    def _load(self) -> tuple[pa.Schema, dict[str, Any]]:
        """Pin the table. Return its schema, and what names this state of it."""

    @abstractmethod
    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def _is_remote(self) -> bool:
        """Whether its data files lie in an object store."""

    def _fields_of(self, schema: pa.Schema) -> tuple[Field, ...]:
        return fields_of(schema)

    def _cause(self, error: Exception) -> str:
        is_ours = isinstance(error, UnreachableError | UnreadableError)
        text = str(error) if is_ours else f"{type(error).__name__}: {error}"
        text = connections.without_secrets(without_secrets(text), self.source.conn_id)
        # With RUST_BACKTRACE set, deltalake's errors end in numbered frames.
        return " ".join(re.split(r"\n +0: ", text)[0].split()).rstrip(".")

    def pinned(self) -> Pinned:
        return {
            "kind": self.kind,
            "conn_id": self.source.conn_id,
            "location": [self._location],
            "digest": digest_of([self._location, *self._details.values()]),
            "details": self._details,
        }

    def label(self, part: int) -> str:
        return self._location.rstrip("/").rpartition("/")[2]

    def stated_fields(self) -> tuple[Field, ...] | None:
        return self._fields

    def as_contract(self) -> Contract | None:
        return Contract(stem(self._location), self._fields) if self._fields else None

    def would_read(self, path: str) -> bool:
        return true_path(path).startswith(f"{true_path(self._location)}/")

    def jobs(self, request: ReadRequest) -> Iterator[Job]:
        if not self._fields:
            return
        fields = self._fields
        columns = [field.name for field in fields if request.reads(field) or field.name in request.required]
        # As in Parquet, a writer that marks every column nullable says nothing about the data.
        if not any(field.required for field in fields):
            fields = tuple(map(as_required, fields))
        yield [Block(Columns(fields, {}, 0), [0], [0], whole=request.head is not None)]
        if request.head is not None:
            return
        try:
            # Rows cannot be counted without a column.
            for table in gathered(self._batches(columns or [fields[0].name])):
                yield partial(_blocks, fields, table)
        except Exception as error:
            is_data = isinstance(
                error, ValueError | NotImplementedError | FileNotFoundError | UnreadableError
            )
            kind = IssueKind.CONNECTION if self._is_remote() and not is_data else IssueKind.UNREADABLE
            yield [Block.failed(0, f"it cannot be read to its end: {self._cause(error)}", kind)]


@contextmanager
def damage_as_unreadable() -> Iterator[None]:
    """Around reading a data file. Arrow raises ``OSError`` for a damaged page as for a lost store."""
    try:
        yield
    except OSError as error:
        if _DAMAGE.search(str(error)):
            raise UnreadableError("a data file is damaged") from None
        raise


def _blocks(fields: tuple[Field, ...], table: pa.Table) -> list[Block]:
    arrays = dict(zip(table.column_names, table.combine_chunks().columns, strict=True))
    try:
        check_values(arrays)
    except UnreadableError as error:
        return [Block.failed(0, str(error))]
    shown = [
        replace(f, required=False) if f.name in arrays and arrays[f.name].null_count else f for f in fields
    ]
    return [Block(Columns(shown, arrays, table.num_rows), [0], [table.num_rows], whole=False)]
