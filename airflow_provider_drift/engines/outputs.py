"""Files that a gate writes. Each appears whole or not at all, and replaces that of an earlier try."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.model.checks import Split
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.sources.storage import File, storage_for

FORMATS = ("parquet", "csv", "jsonl")
EVIDENCE = pa.schema(
    [
        *((name, pa.string()) for name in ("source", "file")),
        ("row", pa.int64()),
        *((name, pa.string()) for name in ("kind", "field", "key", "value", "reason", "reference_file")),
        ("reference_row", pa.int64()),
        ("reference_value", pa.string()),
    ]
)


class Output:
    """:param location: a file, whose suffix gives the format, or a folder for ``<role>.parquet``.

    :param for_people: in CSV, keep a spreadsheet from running a cell as a formula.
    """

    def __init__(
        self, location: Any, role: str, conn_id: str | None, folder: Path, *, for_people: bool
    ) -> None:
        path = str(location)
        suffix = "" if path.endswith("/") else Path(path).suffix.removeprefix(".").lower()
        if suffix.isalpha() and suffix not in FORMATS:
            raise ConfigError(f"{path} has an unknown suffix. Use a folder, or .{', .'.join(FORMATS)}.")
        if suffix not in FORMATS:
            path, suffix = f"{path.rstrip('/')}/{role}.parquet", "parquet"
        self._storage = storage_for(path, conn_id)
        self.path, self.conn_id = self._storage.full_path(path), conn_id
        self._format, self._for_people = suffix, for_people
        self._draft = folder / uuid.uuid4().hex

    @contextmanager
    def writer(self, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
        if self._format == "parquet":
            import pyarrow.parquet as pq

            with pq.ParquetWriter(self._draft, schema) as parquet:
                yield lambda table: parquet.write_table(table) if table.num_rows else None
        elif self._format == "csv":
            from pyarrow import csv

            with csv.CSVWriter(self._draft, self._flat(schema.empty_table()).schema) as text:
                yield lambda table: text.write_table(self._flat(table))
        else:
            with self._draft.open("wb") as lines:
                yield lambda table: lines.writelines([_JSON.encode_lines(self._records(table))])

    def _records(self, table: pa.Table) -> list[dict[str, Any]]:
        columns = [self._json_values(name, table[name]) for name in table.column_names]
        return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]

    def _json_values(self, name: str, column: pa.ChunkedArray) -> list[Any]:
        # The encoder would write null for them.
        if not all(map(_is_finite, column.chunks)):
            raise self._cannot_hold(name, "NaN or infinity")
        try:
            values: list[Any] = column.to_pylist(maps_as_pydicts="strict")
        except KeyError:
            raise self._cannot_hold(name, "a map with a repeated key") from None
        except (OverflowError, ValueError):
            raise self._cannot_hold(name, "a date outside the years 1 to 9999") from None
        return values

    def _cannot_hold(self, name: str, what: str) -> ConfigError:
        return ConfigError(f"{self.path} cannot hold {name!r}, which has {what}. Write .parquet instead.")

    def _flat(self, table: pa.Table) -> pa.Table:
        columns = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_binary(column.type):
                try:
                    column = column.cast(pa.string())
                except pa.ArrowInvalid:
                    raise self._cannot_hold(name, "bytes that are not text") from None
            elif pa.types.is_nested(column.type):
                values = self._json_values(name, column)
                column = pa.array([None if v is None else _JSON.encode(v) for v in values], pa.string())
            columns.append(_inert(column) if self._for_people and column.type == pa.string() else column)
        names = pa.array(table.column_names, pa.string())
        return pa.table(columns, (_inert(names) if self._for_people else names).to_pylist())

    def publish(self) -> list[File]:
        return [self._storage.put(self._draft, self.path)]

    def withdraw(self) -> None:
        """Remove what an earlier try published, so that no load finds it."""
        self._storage.remove(self.path)


def split_outputs(split: Split, folder: Path) -> tuple[Output, Output]:
    return (
        Output(split.good, "good", split.conn_id, folder, for_people=False),
        Output(split.rejected, "rejected", split.conn_id, folder, for_people=True),
    )


_JSON = msgspec.json.Encoder(decimal_format="number")


def _is_finite(array: pa.Array) -> bool:
    if pa.types.is_struct(array.type):
        return all(map(_is_finite, array.flatten()))
    if pa.types.is_map(array.type):
        return _is_finite(array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field]))))
    if pa.types.is_list(array.type):
        return _is_finite(array.flatten())
    return not pa.types.is_floating(array.type) or pc.all(pc.is_finite(array), min_count=0).as_py()


def _inert(text: Any) -> Any:
    is_formula = pc.match_substring_regex(text, r"^[=+\-@\t\r]")
    is_number = pc.match_substring_regex(text, r"^[+-]?[0-9.,]+$")
    return pc.if_else(pc.and_not(is_formula, is_number), pc.binary_join_element_wise("'", text, ""), text)


class Evidence:
    """Every offending row of the checks that name this file: one line for each row and fault."""

    def __init__(self, output: Output, write: Callable[[pa.Table], None]) -> None:
        self.output, self._write = output, write

    def add(self, size: int, **columns: Any) -> None:
        """Each column is an array, or one value for all rows."""
        arrays = [
            value.cast(field.type)
            if isinstance(value, pa.Array)
            else pa.repeat(pa.scalar(value, field.type), size)
            for field in EVIDENCE
            for value in [columns.get(field.name)]
        ]
        self._write(pa.Table.from_arrays(arrays, schema=EVIDENCE))
