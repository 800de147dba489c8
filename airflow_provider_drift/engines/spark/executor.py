"""Runs on an executor: scans some parts of a source, and leaves the kept columns in Spark."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from airflow_provider_drift.checks.findings import Findings
from airflow_provider_drift.checks.keys import AT, SqlValue
from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.dialects.duckdb import DUCKDB
from airflow_provider_drift.engines.spark.outputs import HeldEvidence
from airflow_provider_drift.engines.spark.partitions import jobs_of
from airflow_provider_drift.engines.spark.shipping import PARCELS, STREAM, answer, packed, parcel
from airflow_provider_drift.model.types import FLOATS, INSTANTS, Kind
from airflow_provider_drift.scan.base import Workspace
from airflow_provider_drift.scan.duckdb import Duck
from airflow_provider_drift.scan.scanner import EmbeddedScan, request_of
from airflow_provider_drift.scan.spool import Spools
from airflow_provider_drift.scan.totals import Placed, Tally
from airflow_provider_drift.sources.base import Job, Opened
from airflow_provider_drift.sources.cells.arrow import storage_type
from airflow_provider_drift.sources.sql.source import OpenedSql

ROW_KEY = "row_key"
# Each task numbers its records from its own number times this.
PLACES_A_TASK = 1 << 40
_IN_SPARK = {pa.uint64(): pa.decimal128(20, 0), pa.time64("us"): pa.timestamp("us")}
# Spark spells these in its own way, so their text is made here.
_SPELLED_HERE = FLOATS | INSTANTS | {Kind.TIME}


@dataclass
class PartitionResult:
    findings: Findings
    notes: list[str]
    stretches: list[bytes]
    seen: set[str]
    parts_with_records: set[int]
    # By validation that splits: how many rows it has, and the names of their columns.
    splits: dict[str, tuple[int, list[str]]]


def schema_of(plan: SourcePlan) -> pa.Schema:
    fields = [*PARCELS, (ROW_KEY, pa.list_(pa.string()))]
    for name, column in plan.kept.items():
        held = storage_type(column.field.type)
        fields += [(name, _IN_SPARK.get(held, held)), (f"{name}_raw", pa.string())]
    return pa.schema(fields)


def stream_name(plan: SourcePlan, role: str, of: str) -> str:
    """For a grain or a check. It holds no name that a user chose, since it goes into SQL."""
    names = [column.grain for column in plan.kept_columns] if role == "kept" else plan.checks
    return f"{role}{names.index(of)}"


def fault_streams(plan: SourcePlan, check: str) -> dict[str | None, str]:
    """The streams of a split's faulty rows, by the reasons of its rules. None stands for the others."""
    split = next(step for step in plan.validations if step.name == check)
    reasons = [None, *(reason for _, rule in plan.rules_of(split) for reason in rule.reasons)]
    return {reason: f"{stream_name(plan, 'faulty', check)}_{n}" for n, reason in enumerate(reasons)}


@dataclass(frozen=True)
class Scanning:
    """The work of each task. Its input is the number of its share."""

    plan: SourcePlan
    open: Callable[[], Opened]
    shares: list[list[int]]
    sample_size: int
    memory_bytes: int
    with_evidence: list[str]

    def __call__(self, batches: Iterator[pa.RecordBatch], folder: Path) -> Iterator[dict[str, Any]]:
        workspace = Workspace(folder, 1, self.memory_bytes, self.sample_size, threading.Event(), {})
        for number in [number for batch in batches for number in batch[0].to_pylist()]:
            with closing(self.open()) as opened, closing(Duck(workspace)) as duck:
                opened.hides, opened.is_sensitive = self.plan.hides, bool(self.plan.sensitive)
                yield from _Share(
                    self, number, opened, workspace, Spools(duck, folder, 0, workspace.cancel)
                ).rows()


class _Share(EmbeddedScan):
    def __init__(
        self, work: Scanning, number: int, opened: Opened, workspace: Workspace, spools: Spools
    ) -> None:
        super().__init__(work.plan, opened, workspace, spools)
        self._parts, self._first = work.shares[number], number * PLACES_A_TASK
        self._evidence = {check: HeldEvidence() for check in work.with_evidence}
        self._split_rows = dict.fromkeys(self._splitters, 0)
        self._places.total = self._first

    def _jobs(self) -> Iterator[Job]:
        return jobs_of(self.opened, request_of(self.plan), self._parts)

    def rows(self) -> Iterator[dict[str, Any]]:
        evidence = {(self.plan.source.name, check): held for check, held in self._evidence.items()}
        tally = Tally(self.plan, self._places, self.findings, evidence)
        for placed in self._placed(tally):
            yield from self._kept_rows(placed)
            yield from self._split_blocks(placed)
            for check, held in self._evidence.items():
                for table in held.taken():
                    yield parcel(stream_name(self.plan, "evidence", check), placed.first, packed(table))
        tally.finish_parts()
        splits = {name: (self._split_rows[name], list(s.raw_names)) for name, s in self._splitters.items()}
        found = self.findings, list(self.opened.notes), self._places.stretches()
        yield answer(PartitionResult(*found, tally.seen, tally.parts_with_records, splits), self._first)

    def _kept_rows(self, placed: Placed) -> Iterator[dict[str, Any]]:
        for grain, columns in placed.inspection.kept.items():
            rows = columns.pop(AT)
            if not (size := len(next(iter(columns.values())))):
                continue
            at = placed.at(np.arange(size) if rows is None else rows)
            for name, column in self.plan.kept.items():
                if column.grain == grain:
                    columns |= self._for_spark(SqlValue(name, column.field.type), columns)
            if isinstance(self.opened, OpenedSql) and self.opened.row_keys:
                keys = self.opened.row_keys.starting_at(placed.first - self._first)
                columns[ROW_KEY] = keys.take(at - placed.first)
            yield {STREAM: stream_name(self.plan, "kept", grain), AT: at, **columns}

    def _for_spark(self, kept: SqlValue, columns: dict[str, Any]) -> dict[str, pa.Array]:
        raw_name = f"{kept.name}_raw"
        typed, raw = columns[kept.name], columns[raw_name]
        if kept.type.kind in _SPELLED_HERE:
            query = DUCKDB.sql(exp.select(kept.text("block", DUCKDB)).from_("block"))
            raw = self._duck.over(pa.table({kept.name: typed, raw_name: raw}), query)[0].combine_chunks()
        held = _IN_SPARK.get(typed.type, typed.type)
        typed = typed.cast(pa.int64()) if kept.type.kind is Kind.TIME else typed
        return {kept.name: typed.cast(held), raw_name: raw}

    def _split_blocks(self, placed: Placed) -> Iterator[dict[str, Any]]:
        for check, splitter in self._splitters.items():
            if (tables := splitter.tables_of(placed)) is None:
                continue
            places, faults = tables[0][AT], tables[-1]
            self._split_rows[check] += len(places)
            block = b"".join(map(packed, tables))
            yield parcel(stream_name(self.plan, "blocks", check), places[-1].as_py(), block)
            # Only the whole count tells whether a rule's rows are rejected, so each has its own stream.
            streams = fault_streams(self.plan, check)
            numbers = pc.index_in(faults["reason"], pa.array(list(streams), pa.string())).fill_null(0)
            for number in numbers.unique().to_pylist():
                at = faults[AT].filter(pc.equal(numbers, number)).unique()
                yield {STREAM: list(streams.values())[number], AT: at}
