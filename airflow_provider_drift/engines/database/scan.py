"""Scans a source with SQL. One query counts the faults, and a second fetches samples if needed."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from airflow_provider_drift.checks.findings import FindingKey, Findings
from airflow_provider_drift.checks.health.profile import Measures
from airflow_provider_drift.checks.keys import AT
from airflow_provider_drift.checks.plan import SourcePlan, Validation
from airflow_provider_drift.checks.rules import listed_values
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.engines.base import Engine
from airflow_provider_drift.engines.database.profile import measure
from airflow_provider_drift.engines.database.queries import KEY, Probe, Queries, SourceQueries
from airflow_provider_drift.engines.embedded.engine import EmbeddedEngine
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import Sample
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.scan.base import Repeats, Scan, SplitResult, Workspace
from airflow_provider_drift.scan.outputs import Evidence, each_once
from airflow_provider_drift.scan.scanner import request_of
from airflow_provider_drift.sources.base import Block, Job, Opened, ReadRequest


class SqlScan(Scan):
    """A subclass says how the source is selected, and how a place is shown."""

    def __init__(self, plan: SourcePlan, opened: Opened, engine: Engine, workspace: Workspace) -> None:
        self.plan, self.opened, self.findings = plan, opened, Findings(workspace.sample_size)
        self.engine, self.workspace = engine, workspace
        self.queries = Queries(plan, self.selection(), engine.dialect)
        self.kept = self.queries.relation()
        # For each kept column that may be a key, the rows that have a value for it.
        self.keyed: dict[str, int] = {}

    @abstractmethod
    def selection(self) -> SourceQueries: ...

    @abstractmethod
    def schema_blocks(self, request: ReadRequest) -> list[Block]:
        """One row without values for each part, in which missing, extra and retyped fields show."""

    def run(self) -> None:
        self._check_schema()
        if self.plan.reads_rows and self.opened.parts:
            self._check_rows()
        if self.plan.compares_columns and (rows := self.findings.rows_read):
            engine = self.engine
            self.findings.measures = measure(self.plan, self.selection(), engine.dialect, engine.fetch, rows)

    def _check_schema(self) -> None:
        """The embedded engine's own walks do it, on no rows."""
        embedded = EmbeddedEngine(self.workspace)
        try:
            schema = _Schema(self.opened, self.schema_blocks(request_of(self.plan)))
            self.findings = embedded.scan(self.plan, schema).findings
        finally:
            embedded.close()
        self.findings.rows_read, self.findings.measures = 0, Measures()

    def _check_rows(self) -> None:
        keys = list(
            dict.fromkeys(self.plan.kept_columns[column] for column in self.plan.asked_by if column.is_key)
        )
        self.findings.rows_read, *counts = map(int, self.engine.fetch(self.queries.counts(keys))[0])
        self.keyed = dict(zip(keys, counts, strict=False))
        faulty = [probe for probe, rows in zip(self.queries.probes, counts[len(keys) :], strict=True) if rows]
        if not faulty:
            return
        found = self.engine.fetch(self.queries.first_offenders(faulty, max(self.workspace.sample_size, 1)))
        for number, probe in enumerate(faulty):
            rows = [row[1:] for row in found if row[0] == number]
            reasons = Counter({probe.reasons[fault]: int(total) for fault, *_, total in rows})
            for finding_key in self.queries.probes[probe]:
                samples = self._samples(finding_key, probe, rows)
                faults = self.findings.add_rows(finding_key, reasons.total(), reasons, samples)
                if self.plan.digests_faults and faults.count > len(faults.samples):
                    faults.add_to_digest(self.engine.rows(self.queries.offenders([probe]), [KEY, "value"]))
        tests = ((finding_key, [probe]) for probe in faulty for finding_key in self.queries.probes[probe])
        for evidence, finding_key, probe in each_once(tests, self.plan, self.workspace.evidence):
            self._write_evidence(evidence, finding_key, probe)

    def _samples(
        self, finding_key: FindingKey, probe: Probe, rows: list[tuple[Any, ...]]
    ) -> Iterator[Sample]:
        path = str(finding_key.field)
        for fault, at, key, value, _ in rows:
            sample = self.sample(at)
            is_faulty, texts = not probe.columns, probe.unpacked(value) or {path: value}
            if sample["key"] is None and key is not None:
                is_doubtful = is_faulty and self.plan.hides(path)
                sample["key"] = self.plan.shown_key(key, beside_faulty_secret=is_doubtful)
            shown = {own: self.plan.shown(own, text, is_faulty=is_faulty) for own, text in texts.items()}
            yield sample | {"values": shown, "reason": probe.reasons[fault]}

    def _write_evidence(self, evidence: Evidence, finding_key: FindingKey, probe: Probe) -> None:
        for batch in self.engine.batches(self.queries.offenders([probe])):
            files, rows = self.origins(batch[AT])
            values = batch["value"].cast(pa.string())
            if probe.columns:
                values = pa.array([listed_values(probe.unpacked(v)) for v in values.to_pylist()], pa.string())
            evidence.add(
                len(batch),
                source=self.plan.source.name,
                file=files,
                row=rows,
                kind=finding_key.kind.value,
                field=finding_key.field,
                key=batch[KEY].cast(pa.string()),
                value=values,
                reason=pa.array(probe.reasons).take(batch["fault"].cast(pa.int64())),
            )

    def relation(self, grain: str) -> Sql:
        return self.kept

    def split(self, validation: Validation, repeats: Sequence[Repeats]) -> SplitResult:
        raise ConfigError(f"The {self.engine.name} engine cannot split rows. Use engine='embedded'.")


class _Schema(Opened):
    """A source with nothing but these blocks."""

    def __init__(self, opened: Opened, blocks: list[Block]) -> None:
        self._opened, self._blocks = opened, blocks
        self.source, self.parts, self.problems = opened.source, opened.parts, opened.problems
        self.states_lengths = opened.states_lengths

    def pinned(self) -> Pinned:
        return self._opened.pinned()

    def jobs(self, request: ReadRequest) -> Iterator[Job]:
        yield self._blocks
