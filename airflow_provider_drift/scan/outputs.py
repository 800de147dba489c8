"""The files that a gate writes. Each appears whole or not at all, and replaces that of an earlier try."""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.findings import FindingKey
from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.model.checks import Split
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.sources import Table
from airflow_provider_drift.model.types import Field, Kind
from airflow_provider_drift.scan.output_text import JSON, CannotHoldError, Spelling
from airflow_provider_drift.sources.files.locations import storage_for
from airflow_provider_drift.sources.files.storage import File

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


def format_of(location: Any) -> str:
    path = str(location)
    suffix = "" if path.endswith("/") else Path(path).suffix.removeprefix(".").lower()
    if suffix.isalpha() and suffix not in FORMATS:
        raise ConfigError(f"{path} has an unknown suffix. Use a folder, or .{', .'.join(FORMATS)}.")
    return suffix if suffix in FORMATS else "parquet"


class Output:
    """:param location: a file, whose suffix gives the format, or a folder for ``<role>.parquet``.

    :param for_people: in CSV, keep a spreadsheet from running a cell as a formula.
    """

    def __init__(
        self, location: Any, role: str, conn_id: str | None, folder: Path, *, for_people: bool
    ) -> None:
        path, suffix = str(location), format_of(location)
        if not path.lower().endswith(f".{suffix}"):
            path = f"{path.rstrip('/')}/{role}.parquet"
        self._storage = storage_for(path, conn_id)
        self.path, self.conn_id = self._storage.full_path(path), conn_id
        self._format, self._for_people = suffix, for_people
        self._draft = folder / uuid.uuid4().hex

    @contextmanager
    def writer(
        self, schema: pa.Schema, fields: Sequence[Field] = (), in_postgres: Mapping[str, Kind] | None = None
    ) -> Iterator[Callable[[pa.Table], None]]:
        """:param fields: those that the columns stand for, where the rows have a contract."""
        spelling, by_name = Spelling(self._format, in_postgres or {}), {field.name: field for field in fields}
        if self._format == "parquet":
            import pyarrow.parquet as pq

            with pq.ParquetWriter(self._draft, schema) as parquet:
                yield lambda table: parquet.write_table(table) if table.num_rows else None
        elif self._format == "csv":
            from pyarrow import csv

            with csv.CSVWriter(
                self._draft, self._flat(schema.empty_table(), spelling, by_name).schema
            ) as text:
                yield lambda table: text.write_table(self._flat(table, spelling, by_name))
        else:
            with self._draft.open("wb") as lines:
                yield lambda table: lines.writelines(
                    [JSON.encode_lines(self._records(table, spelling, by_name))]
                )

    def _spelled(
        self, table: pa.Table, spell: Callable[[Any, Field | None], Any], fields: Mapping[str, Field]
    ) -> Iterator[Any]:
        for name, column in zip(table.column_names, table.columns, strict=True):
            try:
                yield spell(column, fields.get(name))
            except CannotHoldError as error:
                raise ConfigError(
                    f"{self.path} cannot hold {name!r}, which has {error}. Write .parquet instead."
                ) from None

    def _records(
        self, table: pa.Table, spelling: Spelling, fields: Mapping[str, Field]
    ) -> list[dict[str, Any]]:
        names, columns = table.column_names, self._spelled(table, spelling.json_values, fields)
        records = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        for name in (name for name, field in fields.items() if field.required and field.is_left_out):
            for record in records:
                if record[name] is None:
                    del record[name]
        return records

    def _flat(self, table: pa.Table, spelling: Spelling, fields: Mapping[str, Field]) -> pa.Table:
        columns = [
            _inert(column) if self._for_people and column.type == pa.string() else column
            for column in self._spelled(table, spelling.csv_column, fields)
        ]
        names = pa.array(table.column_names, pa.string())
        return pa.table(columns, (_inert(names) if self._for_people else names).to_pylist())

    def publish(self) -> list[File]:
        return [self._storage.put(self._draft, self.path)]

    def withdraw(self) -> None:
        """Remove what an earlier try published, so that no load finds it."""
        self._storage.remove(self.path)


class NoOutput(Output):
    """For rows that go to no file."""

    def __init__(self) -> None:
        self.path, self.conn_id = "", None

    def writer(self, *_: Any, **__: Any) -> Any:
        return nullcontext(lambda table: None)

    def publish(self) -> list[File]:
        return []

    def withdraw(self) -> None:
        pass


def split_outputs(split: Split, folder: Path) -> tuple[Output, Output]:
    good, rejected = (
        NoOutput()
        if isinstance(location, Table | None)
        else Output(location, role, split.conn_id, folder, for_people=role == "rejected")
        for role, location in (("good", split.good), ("rejected", split.rejected))
    )
    return good, rejected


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


class Faulty(Protocol):
    def without(self, others: Sequence[Self], *, by_reason: bool) -> Self | None:
        """Leave out the others' rows, or with ``by_reason`` only those that they have for the same reason.

        None where it is known that no row is left.
        """


F = TypeVar("F", bound=Faulty)


def each_once(
    found: Iterable[tuple[FindingKey, Sequence[F]]],
    plan: SourcePlan,
    files: Mapping[tuple[str, str], Evidence],
) -> Iterator[tuple[Evidence, FindingKey, F]]:
    """A key check has no rules, so it comes last and adds nothing about a row that is already written."""
    validations = {step.name for step in plan.validations}
    written: defaultdict[tuple[Evidence, IssueKind, str | None], list[F]] = defaultdict(list)
    for finding_key, faults in sorted(found, key=lambda pair: pair[0].check not in validations):
        if evidence := files.get((plan.source.name, finding_key.check)):
            earlier = written[evidence, finding_key.kind, finding_key.field]
            for fault in faults:
                if new := fault.without(earlier, by_reason=finding_key.check in validations):
                    yield evidence, finding_key, new
            earlier += faults
