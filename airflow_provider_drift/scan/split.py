"""Parting good rows from rejected ones.

Whether a key repeats is known only after the last block, so blocks wait on disk until then.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.keys import AT
from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.contracts.arrow import type_to_arrow
from airflow_provider_drift.model.checks import Load
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.scan.base import SplitResult, Workspace
from airflow_provider_drift.scan.batch import good_rows_of
from airflow_provider_drift.scan.outputs import split_outputs
from airflow_provider_drift.scan.raw_text import cells_text
from airflow_provider_drift.scan.row_numbers import Places
from airflow_provider_drift.scan.totals import Placed
from airflow_provider_drift.scan.validation import built_type
from airflow_provider_drift.sources.cells.base import Positions
from airflow_provider_drift.sources.threads import stop_if

FAULTS = pa.schema([(AT, pa.int64()), ("column", pa.string()), ("reason", pa.string())])
ORIGIN = pa.schema(
    [("_file", pa.string()), ("_row", pa.int64()), ("_column", pa.string()), ("_reason", pa.string())]
)


def given_names(validation: Validation, columns: Collection[str]) -> set[str]:
    """:param columns: those that some row of the source has."""
    return {*columns, *(name.partition(".")[0] for name in columns), *validation.transforms}


def written_fields(validation: Validation, columns: Collection[str]) -> list[Field]:
    given = given_names(validation, columns)
    return [f for f in validation.contract.fields if f.name in given or not (f.is_left_out and columns)]


class Splitter:
    def __init__(self, validation: Validation, places: Places, workspace: Workspace) -> None:
        self._validation, self._places, self._workspace = validation, places, workspace
        self._waiting: list[Path] = []
        self.raw_names: dict[str, None] = {}
        self._batch = workspace.batch if isinstance(validation.check, Load) else None

    def tables_of(self, placed: Placed) -> list[pa.Table] | None:
        """A block as it waits: its places, its typed rows, its raw rows and its faults."""
        inspection = placed.inspection
        records, typed = inspection.block.records, inspection.typed.get(self._validation.name)
        if records is None or typed is None or not records.size:
            return None
        faults = [
            pa.table(
                [placed.at(f.rows), pa.repeat(f.column, len(f.rows)), f.all_reasons()],
                schema=FAULTS,
            )
            for f in inspection.row_faults
            if f.finding_key.check == self._validation.name
            or f.finding_key.check in self._validation.rejects_for
        ]
        self.raw_names |= dict.fromkeys(records.names)
        may_reject = bool(faults or self._validation.unique or self._validation.rejects_for)
        members = (
            {}
            if not may_reject or self._validation.check.split.rejected is None
            else {name: records.member(name) for name in records.names}
        )
        tables = {
            "at": pa.table({AT: placed.at(np.arange(records.size))}),
            "typed": typed,
            "raw": pa.table({name: cells_text(cells) for name, cells in members.items() if cells}),
            "faults": pa.concat_tables([FAULTS.empty_table(), *faults]),
        }
        return list(tables.values())

    def add(self, placed: Placed) -> None:
        if (tables := self.tables_of(placed)) is None:
            return
        if self._batch:
            self._batch.add(tables[1])
            # Without a file of good rows, they need not wait twice.
            tables[1] = tables[1] if self._validation.check.split.good else tables[0]
        self._waiting.append(self._workspace.folder / uuid.uuid4().hex)
        with pa.OSFile(str(self._waiting[-1]), "wb") as file:
            for table in tables:
                with pa.ipc.new_stream(
                    file, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
                ) as stream:
                    stream.write_table(table)

    def _blocks(self) -> Iterator[list[pa.Table]]:
        for path in self._waiting:
            stop_if(self._workspace.cancel)
            with pa.OSFile(str(path)) as file:
                tables = [pa.ipc.open_stream(file).read_all() for _ in range(4)]
            path.unlink()
            yield tables

    def write(
        self,
        repeats: Callable[[int, int], pa.Table],
        note_rejected: Callable[[Positions], None],
        blocks: Iterator[list[pa.Table]] | None = None,
        *,
        spared: Collection[str],
    ) -> SplitResult:
        """:param repeats: gives the faults of repeated keys between two places.

        :param blocks: where they have waited elsewhere.
        :param spared: the reasons for which no row is rejected.
        """
        good, rejected = split_outputs(self._validation.check.split, self._workspace.folder)
        fields = written_fields(self._validation, self.raw_names)
        good_schema = pa.schema((f.name, built_type(f.type, type_to_arrow)) for f in fields)
        # Rejects that are checked again already have such columns, with or without the added mark.
        names = [f"{name}_" if name.rstrip("_") in ORIGIN.names else name for name in self.raw_names]
        rejected_schema = pa.schema([*((name, pa.string()) for name in names), *ORIGIN])
        good_rows = rejected_rows = 0
        with (
            good.writer(good_schema, fields, self._validation.in_postgres) as write_good,
            rejected.writer(rejected_schema) as write_rejected,
        ):
            for number, (places, typed, raw, faults) in enumerate(blocks or self._blocks()):
                at = places[AT].to_numpy()
                if spared:
                    faults = faults.filter(pc.invert(pc.is_in(faults["reason"], pa.array(list(spared)))))
                by_row = _by_row(pa.concat_tables([faults, repeats(int(at[0]), int(at[-1]))]))
                rows = np.searchsorted(at, by_row[AT].to_numpy())
                if good.path:
                    write_good(good_rows_of(typed, rows, good_schema))
                if len(rows) and self._validation.check.split.rejected is not None:
                    rejects = self._rejects(raw.take(rows), by_row, rejected_schema)
                    write_rejected(rejects)
                    note_rejected(at[rows])
                    if self._batch:
                        self._batch.reject(number, rows, rejects)
                good_rows, rejected_rows = good_rows + len(at) - len(rows), rejected_rows + len(rows)
        if self._batch:
            given = given_names(self._validation, self.raw_names)
            self._batch.complete(fields, good_schema, given, good_rows)
        return SplitResult(good_rows, rejected_rows, good, rejected, list(self.raw_names))

    def _rejects(self, raw: pa.Table, by_row: pa.Table, schema: pa.Schema) -> pa.Table:
        nothing = pa.nulls(raw.num_rows, pa.string())
        present = dict(zip(raw.column_names, raw.columns, strict=True))
        columns = [present.get(name, nothing) for name in self.raw_names]
        said = [pc.binary_join(by_row[f"{name}_list"], "; ") for name in ("column", "reason")]
        return pa.table([*columns, *self._places.origins(by_row[AT].to_numpy()), *said], schema=schema)


def _by_row(faults: pa.Table) -> pa.Table:
    distinct = faults.group_by(FAULTS.names, use_threads=False).aggregate([])
    return (
        distinct.group_by(AT, use_threads=False)
        .aggregate([("column", "list"), ("reason", "list")])
        .sort_by(AT)
    )
