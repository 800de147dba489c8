"""``KeyStep``, the base class of the checks that pair the rows of two sources."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

from airflow_provider_drift.checks.findings import FindingKey, RowFaults
from airflow_provider_drift.checks.pairing import Side, pair
from airflow_provider_drift.checks.plan import Pairing
from airflow_provider_drift.gate.join.queries import Keyed, KeyQueries
from airflow_provider_drift.gate.join.row_keys import keep_own_key
from airflow_provider_drift.gate.join.stated_types import shown_forms
from airflow_provider_drift.gate.plan.sources import BoundSources
from airflow_provider_drift.gate.steps.base import Covered, Pass, Step
from airflow_provider_drift.model.aliases import own_names, under_own_names
from airflow_provider_drift.model.checks import KeyCheck
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.types import NULL, Field

Declared = TypeVar("Declared", bound=KeyCheck)


def side_of(pass_: Pass, names: Sequence[str]) -> Side:
    """What a source knows of the columns with these names."""
    bound = pass_.bound
    undeclared = [name for name in names if not (bound.contract and name in bound.contract.paths)]
    aliases = [alias for alias, name in own_names(bound.declared).items() if name in names]
    columns = under_own_names(bound.opened.stated_as([*names, *aliases]) or (), bound.declared)
    stated = columns or (bound.stated_by_all if undeclared else None)
    stated = stated or tuple(Field(name, NULL) for name in bound.headings_among(undeclared))
    return Side(pass_.plan, stated, bound.opened.merges_null_and_empty, shown_forms(bound))


class KeyStep(Step[Declared]):
    pairing: Pairing

    def plan(self, bound_sources: BoundSources) -> None:
        pairs = [*self.check.on.items(), *getattr(self.check, "columns", {}).items()]
        self.pairing = pair(self.name, self.check, *map(side_of, self.passes, zip(*pairs, strict=True)))
        # A row of the reference can be a finding too: for lack of a partner, or for a repeated key.
        for pass_ in self.passes if self.check.complete or self.pairing.columns else self.passes[:1]:
            for_evidence = self.check.evidence is not None
            keep_own_key(pass_.plan, pass_.bound.opened, pass_.engine, for_evidence=for_evidence)

    @property
    def _sides(self) -> tuple[Keyed, Keyed]:
        (own, other), columns = zip(*self.pairing.keys, strict=True), self.pairing.columns
        return (
            Keyed(self.passes[0].scan, own, [compared.source for compared in columns]),
            Keyed(self.passes[1].scan, other, [compared.reference for compared in columns]),
        )

    @property
    def _has_rows(self) -> bool:
        return self.check.allow_empty or all(
            pass_.scan.findings.rows_read or pass_.plan.counts_as_whole for pass_ in self.passes
        )

    def run(self, queries: KeyQueries, steps: Sequence[Step[Any]]) -> None:
        # With nothing on one side, the empty source is the one finding.
        if not self._has_rows:
            return
        source, reference = self._sides
        total, keyed = queries.engine.count_keys(source.rows)
        if total > keyed:
            source.scan.findings.note(self.name, f"{counted(total - keyed, 'row')} had no usable key.")
        # A split that leaves no row blocks by itself.
        if total or source.key[0].grain or not source.scan.findings.rows_read:
            self.join(queries, source, reference, keyed, steps)
        if self.check.complete and source.is_whole:
            queries.anti_join(FindingKey(self.name, IssueKind.UNMATCHED, reference.field), reference, source)
        self.check_keyless(queries, total - keyed, steps)

    @abstractmethod
    def join(
        self, queries: KeyQueries, source: Keyed, reference: Keyed, keyed: int, steps: Sequence[Step[Any]]
    ) -> None:
        """:param keyed: how many of the source's rows have a whole key."""

    def check_keyless(self, queries: KeyQueries, keyless: int, steps: Sequence[Step[Any]]) -> None:
        """:param keyless: how many of the source's rows lack a whole key."""

    def report_keyless(self, source: Keyed) -> RowFaults:
        findings = source.scan.findings
        finding_key = FindingKey(self.name, IssueKind.UNMATCHED, source.field)
        faults = findings.add_rows(finding_key, findings.rows_read, Counter(), [])
        faults.sentence = "had no usable key. Nothing was compared"
        return faults

    def covered(self, pass_: Pass) -> Covered:
        sides = self._sides
        kept_columns = (
            column for side in sides if side.scan is pass_.scan for column in (*side.key, *side.values)
        )
        is_whole = self._has_rows and all(side.is_whole for side in sides)
        return Covered(list(dict.fromkeys(column.path for column in kept_columns)), is_whole=is_whole)
