"""``CrossSourceConsistency``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from airflow_provider_drift.checks import keys
from airflow_provider_drift.checks.findings import Topic
from airflow_provider_drift.dialects.base import Sql, column
from airflow_provider_drift.gate.key_queries import KeyQueries, report_alone
from airflow_provider_drift.gate.offenders import Keyed, Offenders
from airflow_provider_drift.gate.steps.base import Step
from airflow_provider_drift.gate.steps.keyed import KeyStep
from airflow_provider_drift.model.checks import CrossSourceConsistency, ReferentialIntegrity
from airflow_provider_drift.model.issue import MINIMAL, IssueKind
from airflow_provider_drift.model.phrases import counted, quoted, stem


class ConsistencyStep(KeyStep[CrossSourceConsistency], kind=CrossSourceConsistency.kind):
    def join(
        self, queries: KeyQueries, source: Keyed, reference: Keyed, keyed: int, steps: Sequence[Step[Any]]
    ) -> None:
        alone = self._compare(queries, source, reference)
        if not (source.is_whole and reference.is_whole):
            return
        topic, findings = Topic(self.name, IssueKind.UNMATCHED, source.field), source.scan.findings
        partnered = keyed - (alone.total if alone else 0)
        findings.note(self.name, f"{counted(partnered, 'row')} found a partner.")
        if alone and not partnered:
            faults = report_alone(topic, alone, reference)
            faults.sentence = f"{faults.sentence}. Nothing was compared"
        elif alone and not any(self._finds_the_same_orphans(step.check) for step in steps):
            report_alone(topic, alone, reference).severity = MINIMAL
        elif findings.rows_read and not partnered:
            self.report_keyless(source)

    def _finds_the_same_orphans(self, other: Any) -> bool:
        own = self.check.sources, self.check.on
        return isinstance(other, ReferentialIntegrity) and (other.sources, other.on) == own

    def _compare(self, queries: KeyQueries, source: Keyed, reference: Keyed) -> Offenders | None:
        """Report the conflicts, and return the rows that have no partner."""
        engine, rows, partners = queries.engine, source.rows, reference.rows
        if repeated := queries.repeated_keys(reference):
            # Such a key has no one value to compare with, and joining on it would multiply the rows.
            queries.uniqueness(self.name, reference)
            source.scan.findings.note(self.name, "Rows whose key the reference repeats were not compared.")
            rows, partners = (
                keys.without_keys(side, repeated[0], engine.dialect) for side in (rows, partners)
            )
        if not (suspects := engine.narrow_disagreements(rows, partners)):
            return None
        tolerances = [compared.tolerance for compared in self.pairing.columns]
        held = engine.hold(keys.disagreements(*suspects, tolerances, engine.dialect))
        for number in range(len(tolerances)):
            self._conflicts(queries, source, reference, number, held)
        return queries.offenders(source, _flagged(held, keys.ALONE))

    def _conflicts(
        self, queries: KeyQueries, source: Keyed, reference: Keyed, number: int, held: Sql
    ) -> None:
        compared = self.pairing.columns[number]
        own = replace(source, values=[compared.source])
        other = replace(reference, values=[compared.reference])
        if not (offenders := queries.offenders(own, _flagged(held, f"differs{number}"), (other, number))):
            return
        name = reference.scan.plan.source.name
        label = f"{stem(name)}.{compared.reference.path}"
        topic = Topic(self.name, IssueKind.CONFLICT, compared.source.path)
        faults = offenders.record(topic, f"differs from {label}")
        faults.details["reference"] = name
        faults.sentence = f"{'differs' if faults.count == 1 else 'differ'} from {label}"
        faults.sentence += f" by more than {compared.tolerance}" if compared.tolerance else ""
        for first in faults.samples[:1]:
            (ours,), (theirs,) = first["values"].values(), first["reference_values"].values()
            faults.sentence += (
                f". Key {first['key']} has {quoted(ours)} in {first['location']}, "
                f"and {quoted(theirs)} in {first['reference_location']}"
            )


def _flagged(held: Sql, flag: str) -> Sql:
    return exp.select("s.*").from_(keys.named(held, "s")).where(column(flag).eq(1))
