"""Scans a source once: threads check its blocks, and their findings are added up in order."""

from __future__ import annotations

import logging
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.checks.expressions import columns_in
from airflow_provider_drift.checks.findings import Findings
from airflow_provider_drift.checks.keys import AT, named
from airflow_provider_drift.checks.plan import SourcePlan, Validation
from airflow_provider_drift.dialects.base import Sql, column, fill
from airflow_provider_drift.dialects.duckdb import DUCKDB
from airflow_provider_drift.model.issue import Sample
from airflow_provider_drift.model.phrases import counted, short_name
from airflow_provider_drift.model.run import Progress
from airflow_provider_drift.model.types import STRING, Field
from airflow_provider_drift.scan.base import Repeats, Scan, SplitResult, Workspace
from airflow_provider_drift.scan.block import Inspection
from airflow_provider_drift.scan.drift import DriftWalk
from airflow_provider_drift.scan.keys import KeyWalk, take_column
from airflow_provider_drift.scan.profile import measure
from airflow_provider_drift.scan.row_numbers import Places
from airflow_provider_drift.scan.rules import run_rules
from airflow_provider_drift.scan.spellings import WholeFiles
from airflow_provider_drift.scan.split import FAULTS, Splitter
from airflow_provider_drift.scan.spool import Piece, Spool, Spools
from airflow_provider_drift.scan.totals import Placed, Tally
from airflow_provider_drift.scan.transforms import transformed
from airflow_provider_drift.scan.validation import ValidationWalk
from airflow_provider_drift.sources.base import Block, Job, Opened, ReadRequest
from airflow_provider_drift.sources.cells.arrow import storage_type
from airflow_provider_drift.sources.cells.base import Structs, pick
from airflow_provider_drift.sources.threads import finished, in_order, pool_of

log = logging.getLogger(__name__)
PROGRESS_SECONDS = 10


def request_of(plan: SourcePlan) -> ReadRequest:
    used = [name for step in plan.validations for sql in step.transforms.values() for name in columns_in(sql)]
    made = {name for step in plan.validations for name in step.transforms}
    own = {field.name for field in plan.contract.fields} if plan.contract else set()
    expected = [
        field for field in plan.expected if field.name not in made or field.name in own or field.name in used
    ]
    expected += [Field(name, STRING) for name in dict.fromkeys(used) if all(name != f.name for f in expected)]
    if not plan.reads_rows:
        samples = [drift.parts for drift in plan.drifts]
        rows = max((drift.check.sample_rows for drift in plan.drifts), default=1)
        parts = None if None in samples or not samples else sorted(frozenset().union(*filter(None, samples)))
        return ReadRequest(tuple(expected), head=rows, parts=parts)
    kept = {one.chain[0].name for one in plan.kept_columns}

    def reads(found: Field) -> bool:
        if plan.compares_columns:
            return True
        is_flat_member = "." in found.name
        return (
            found.name in kept or is_flat_member or any(step.tests_values(found) for step in plan.validations)
        )

    required = (
        f.name for step in plan.validations for f in step.contract.fields if f.required and step.is_on(f.name)
    )
    return ReadRequest(tuple(expected), reads, frozenset(required), parts=plan.parts)


class EmbeddedScan(Scan):
    def __init__(self, plan: SourcePlan, opened: Opened, workspace: Workspace, spools: Spools) -> None:
        self.plan, self.opened, self.findings = plan, opened, Findings(workspace.sample_size)
        self._workspace, self._duck, self._spools = workspace, spools.duck, spools
        self._places, self._whole_files = Places(opened), WholeFiles(plan.expected)
        self._splitters = {
            v.name: Splitter(v, self._places, workspace) for v in plan.validations if v.check.split
        }
        columns: dict[str, dict[str, pa.DataType]] = {}
        for name, kept in self.plan.kept.items():
            types = {name: storage_type(kept.field.type), f"{name}_raw": pa.string()}
            columns.setdefault(kept.grain, {}).update(types)
        self._kept = {grain: spools.new(types) for grain, types in columns.items()}
        self._rejected: list[Spool] = []

    def steps(self) -> Generator[None]:
        """Scan the source, pausing after each block."""
        tally = Tally(self.plan, self._places, self.findings, self._workspace.evidence)
        with closing(self._placed(tally)) as blocks:
            for placed in blocks:
                self._keep(placed)
                yield
        tally.finish()

    def _jobs(self) -> Iterator[Job]:
        return self.opened.read(request_of(self.plan))

    def _placed(self, tally: Tally) -> Generator[Placed]:
        for problem in self.opened.problems:
            self.findings.add_problem(problem.kind, problem.part, problem.text)
        threads = self.opened.concurrency or self._workspace.threads
        started = logged = time.monotonic()
        lost: set[int] = set()
        with pool_of(threads, self._interrupt) as pool:
            for inspections in in_order(self._started(pool), threads + 2, self._workspace.cancel):
                for inspection in inspections:
                    block = inspection.block
                    # After a piece of unknown length is lost, the rows of that file cannot be numbered.
                    if lost.isdisjoint(block.parts):
                        yield tally.add(inspection)
                    lost.update(block.parts if block.records is None else ())
                if self._workspace.progress:
                    self._workspace.progress(self._progress())
                if (now := time.monotonic()) - logged > PROGRESS_SECONDS:
                    logged = now
                    self._log_progress(now - started)

    def _interrupt(self) -> None:
        self._duck.interrupt()
        self.opened.close()

    def _started(self, pool: ThreadPoolExecutor) -> Iterator[Future[list[Inspection]]]:
        for job in self._jobs():
            yield pool.submit(self._do, job) if callable(job) else finished(self._do(job))

    def _progress(self) -> Progress:
        opened, begun = self.opened, int(self._places.counts.astype(bool).sum())
        return Progress(opened.source.name, opened.unit, len(opened.parts), begun, self.findings.rows_read)

    def _log_progress(self, seconds: float) -> None:
        *_, begun, rows = self._progress()
        total = counted(len(self.opened.parts), self.opened.unit)
        log.info(
            "%s: %s of %s, %s rows, %s rows/s",
            short_name(self.plan.source.name),
            f"{begun:,}",
            total,
            f"{rows:,}",
            f"{rows / seconds:,.0f}",
        )

    def _do(self, job: Job) -> list[Inspection]:
        return [self._inspect(block) for block in (job() if callable(job) else job)]

    def _inspect(self, block: Block) -> Inspection:
        inspection = Inspection(block, self._duck, self._whole_files)
        if (records := block.records) is None:
            return inspection
        inspection.note_aliases(records, "")
        # Validation goes first, because what it reads with all its rules serves the others too.
        for validation in self.plan.validations:
            self._validate(inspection, records, validation)
        for drift in self.plan.drifts:
            # The count lags behind the threads, so this errs only towards reading more.
            in_sample = block.whole or self._places.counts[block.parts[0]] < drift.check.sample_rows
            walk = DriftWalk(
                inspection, drift, states_lengths=self.opened.states_lengths, reads_values=in_sample
            )
            walk.struct(block.stated or records, drift.contract.fields)
        walked = set()
        for kept, check in self.plan.asked_by.items():
            if (key := (self.plan.kept_columns[kept], kept.is_key)) not in walked:
                walked.add(key)
                KeyWalk(inspection, check, kept).struct(records, kept.chain[:1])
        for name, kept in self.plan.kept.items():
            columns = take_column(inspection, inspection.views.get(kept.view or "", records), kept, name)
            inspection.kept.setdefault(kept.grain, {}).update(columns)
        if self.plan.keeps_profile:
            inspection.measures = measure(records, self.plan, self.findings.rows_read)
        inspection.report_aliases(gate_writes_rows=bool(self._splitters))
        return inspection

    def _validate(self, inspection: Inspection, records: Structs, validation: Validation) -> None:
        view = inspection.views[validation.name] = transformed(inspection, records, validation)
        fields = validation.contract.fields
        walk = ValidationWalk(inspection, validation)
        if arrays := walk.struct(view, fields):
            typed = inspection.typed[validation.name] = pa.table(arrays, [field.name for field in fields])
            if validation.runs_model:
                from airflow_provider_drift.scan.pydantic_rows import run_model

                run_model(inspection, view, typed, validation, discreet=bool(self.plan.sensitive))
            if validation.asks_target:
                validation.asks_target(inspection, view, typed)
        if validation.rules:
            run_rules(inspection, view, walk.ruled, validation)

    def _keep(self, placed: Placed) -> None:
        for grain, columns in placed.inspection.kept.items():
            rows, numbers = columns.pop(AT), placed.inspection.block.numbers
            size = len(next(iter(columns.values())))
            if (numbers := numbers if rows is None else pick(numbers, rows)) is not None:
                columns[AT] = pa.array(placed.first + numbers)
            self._kept[grain].add(Piece(columns, size, placed.first))
        for splitter in self._splitters.values():
            splitter.add(placed)

    def relation(self, grain: str) -> Sql:
        relation = self._kept[grain].relation
        for rejected in self._rejected:
            same = (
                exp.select("1")
                .from_(named(rejected.relation, "r"))
                .where(column(AT, "r").eq(column(AT, "s")))
            )
            relation = exp.select("s.*").from_(named(relation, "s")).where(exp.not_(exp.Exists(this=same)))
        return relation

    def sample(self, at: Any) -> Sample:
        return self._places.sample(at)

    def origins(self, at: pa.Array) -> tuple[pa.Array, pa.Array]:
        return self._places.origins(at.to_numpy())

    def split(self, validation: Validation, repeats: Sequence[Repeats]) -> SplitResult:
        def repeated(first: int, last: int) -> pa.Table:
            tables = [FAULTS.empty_table()]
            for found in repeats:
                between = fill(":at BETWEEN :first AND :last", at=column(AT), first=first, last=last)
                selected = column(AT), exp.convert(found.field), exp.convert("duplicate key")
                query = exp.select(*selected).from_(named(found.relation, "s")).where(between)
                rows: pa.Table = self._duck.cursor().sql(DUCKDB.sql(query)).to_arrow_table()
                tables.append(rows.rename_columns(FAULTS.names).cast(FAULTS))
            return pa.concat_tables(tables)

        rejected = self._spools.new({})
        self._rejected.append(rejected)
        return self._splitters[validation.name].write(
            repeated, lambda at: rejected.add(Piece({AT: pa.array(at)}, len(at))), spared=validation.spared
        )
