"""Runs on the Airflow worker: starts the Spark tasks that scan a source, and sums their findings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.checks.findings import Findings
from airflow_provider_drift.checks.keys import AT, count_of, named
from airflow_provider_drift.checks.plan import SourcePlan, Validation
from airflow_provider_drift.dialects.base import Sql, column
from airflow_provider_drift.dialects.spark import SPARK
from airflow_provider_drift.engines.spark.executor import (
    ROW_KEY,
    PartitionResult,
    Scanning,
    fault_streams,
    schema_of,
    stream_name,
)
from airflow_provider_drift.engines.spark.outputs import SparkEvidence, SparkOutput, WritingSplit
from airflow_provider_drift.engines.spark.partitions import PartNames, opener, shares_of
from airflow_provider_drift.engines.spark.session import Cluster, selecting
from airflow_provider_drift.engines.spark.shipping import (
    ANSWER,
    PARCELS,
    PAYLOAD,
    STREAM,
    answers,
    connection_variables,
    on_executors,
)
from airflow_provider_drift.model.errors import UnreachableError
from airflow_provider_drift.model.issue import IssueKind, Sample
from airflow_provider_drift.scan.base import Repeats, Scan, SplitResult, Workspace
from airflow_provider_drift.scan.outputs import split_outputs
from airflow_provider_drift.scan.row_numbers import Places
from airflow_provider_drift.scan.scanner import request_of
from airflow_provider_drift.scan.totals import Tally
from airflow_provider_drift.sources.base import Opened
from airflow_provider_drift.sources.sql.source import OpenedSql


class SparkScan(Scan):
    """The place of a row is a number. In a table with a primary key it is a pair of that and the key."""

    def __init__(self, plan: SourcePlan, opened: Opened, workspace: Workspace, cluster: Cluster) -> None:
        self.plan, self.opened, self.findings = plan, opened, Findings(workspace.sample_size)
        self._workspace, self._cluster = workspace, cluster
        self._places = Places(PartNames(opened.parts))
        self._has_keys = isinstance(opened, OpenedSql) and bool(opened.shape.primary_key)
        contracts = [plan.contract, *map(plan.contract_of, plan.checks)]
        self._models = [contract.model for contract in contracts if contract and contract.model]
        self._outcomes: list[PartitionResult] = []
        self._rejected: list[Sql] = []
        # What a query reads if Spark was lost. It then fails before it gets there.
        self._rows: Sql = exp.table_("lost")

    def __getstate__(self) -> dict[str, Any]:
        """An executor that writes evidence needs ``origins`` alone."""
        return {"_places": self._places}

    def run(self, bytes_per_task: int) -> None:
        for problem in self.opened.problems:
            self.findings.add_problem(problem.kind, problem.part, problem.text)
        try:
            self._outcomes = self._scan(bytes_per_task)
        except UnreachableError as error:
            self.findings.add_problem(IssueKind.CONNECTION, None, str(error))
            # No part counts as checked.
            self.findings.unreached = set(range(len(self.opened.parts)))
        tally = Tally(self.plan, self._places, self.findings, {})
        for outcome in self._outcomes:
            self.findings.add(outcome.findings)
            self._places.extend(outcome.stretches)
            self.opened.notes = list(dict.fromkeys([*self.opened.notes, *outcome.notes]))
            tally.seen |= outcome.seen
            tally.parts_with_records |= outcome.parts_with_records
        tally.finish()

    def _scan(self, bytes_per_task: int) -> list[PartitionResult]:
        plan, source, workspace = self.plan, self.plan.source, self._workspace
        parts = request_of(plan).parts or range(len(self.opened.parts))
        shares = shares_of(self.opened, parts, bytes_per_task)
        evidence = {check: e for (name, check), e in workspace.evidence.items() if name == source.name}
        evidence = {check: e for check, e in evidence.items() if check in plan.checks}
        reopen = opener(self.opened) if shares else lambda: PartNames([])
        work = Scanning(plan, reopen, shares, workspace.sample_size, workspace.memory_bytes, list(evidence))
        variables = connection_variables(source.conn_id, self.opened.pinned()["location"])
        scan = on_executors(self._cluster.seal, work, variables, schema_of(plan), self._models)
        self._rows = self._cluster.view(
            lambda session: scan(session.range(0, len(shares), 1, max(len(shares), 1))), computed=True
        )
        outcomes = answers(self._cluster.collect(selecting(self._stream(ANSWER, PARCELS.names))), len(shares))
        for check, wanted in evidence.items():
            assert isinstance(wanted, SparkEvidence)
            parcels = self._stream(stream_name(plan, "evidence", check), PARCELS.names)
            wanted.output.frames.append(selecting(parcels))
        return outcomes

    def _stream(self, name: str, columns: Sequence[str]) -> exp.Select:
        return exp.select(*map(column, columns)).from_(self._rows).where(column(STREAM).eq(name))

    def relation(self, grain: str) -> Sql:
        names = [name for name, one in self.plan.kept.items() if one.grain == grain]
        at = exp.Struct(expressions=[column(AT), column(ROW_KEY)]) if self._has_keys else column(AT)
        kept = self._stream(stream_name(self.plan, "kept", grain), [*names, *(f"{n}_raw" for n in names)])
        kept = kept.select(exp.alias_(at, AT))
        for rejected in self._rejected:
            same = exp.select("1").from_(named(rejected, "r")).where(column(AT, "r").eq(self._number("s")))
            kept = exp.select("s.*").from_(named(kept, "s")).where(exp.not_(exp.Exists(this=same)))
        return kept

    def _number(self, table: str) -> Sql:
        at = column(AT, table)
        return exp.Dot(this=at, expression=exp.to_identifier(AT)) if self._has_keys else at

    def sample(self, at: Any) -> Sample:
        if isinstance(self.opened, OpenedSql) and self._has_keys:
            return self.opened.sample_of(at[1])
        parts, rows = self._places.find(pa.array([at]).to_numpy())
        return self.opened.sample(int(parts[0]), int(rows[0]))

    def origins(self, at: pa.Array) -> tuple[pa.Array, pa.Array]:
        return self._places.origins((at.field(AT) if pa.types.is_struct(at.type) else at).to_numpy())

    def split(self, validation: Validation, repeats: Sequence[Repeats]) -> SplitResult:
        number, nothing = exp.alias_(self._number("s"), AT), exp.alias_(exp.null(), PAYLOAD)
        repeated = [(found.field, exp.select(number).from_(named(found.relation, "s"))) for found in repeats]
        streams = fault_streams(self.plan, validation.name)
        names = (name for reason, name in streams.items() if reason not in validation.spared)
        faulty = exp.select(column(AT)).distinct().from_(self._rows).where(column(STREAM).isin(*names))
        rejects = exp.union(faulty, *(places for _, places in repeated)) if repeats else faulty
        seen = [outcome.splits[validation.name] for outcome in self._outcomes]
        total, rejected = sum(rows for rows, _ in seen), 0
        try:
            self._rejected.append(self._cluster.view(selecting(rejects), computed=True))
            rejected = self._cluster.collect(selecting(count_of(self._rejected[-1])))[0][0].as_py()
        except UnreachableError as error:
            if IssueKind.CONNECTION not in self.findings.problems:
                self.findings.add_problem(IssueKind.CONNECTION, None, str(error))
        frames = [selecting(self._stream(stream_name(self.plan, "blocks", validation.name), PARCELS.names))]
        for field, places in repeated:
            # Spark would substitute a variable for ${name}, even inside quotes.
            label = SPARK.written("CAST(UNHEX(:x) AS STRING)", x=field.encode().hex())
            frames.append(selecting(exp.select(label, column(AT), nothing).from_(named(places, "s"))))
        raw_names = list(dict.fromkeys(name for _, names in seen for name in names))
        outputs = split_outputs(validation.check.split, self._workspace.folder)
        # A relative path would mean another folder on an executor.
        split = replace(validation.check.split, good=outputs[0].path, rejected=outputs[1].path or None)
        validation = replace(validation, check=replace(validation.check, split=split))
        halves = []
        for role, output in zip(("good", "rejected"), outputs, strict=True):
            work = WritingSplit(validation, self._places, raw_names, role)
            half = SparkOutput(output, self._cluster, work, self._models)
            half.frames = frames
            halves.append(half if output.path else output)
        return SplitResult(total - rejected, rejected, halves[0], halves[1], raw_names)
