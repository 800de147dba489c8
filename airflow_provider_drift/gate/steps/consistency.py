"""Runs ``CrossSourceConsistency``: finds conflicts and rows without a partner."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from airflow_provider_drift.checks import keys, null_keys, severity
from airflow_provider_drift.checks.consistency import ALONE, disagreements
from airflow_provider_drift.checks.findings import FindingKey
from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.checks.references import without_partner
from airflow_provider_drift.dialects.base import Sql, column
from airflow_provider_drift.gate.join.queries import Keyed, KeyQueries, Offenders
from airflow_provider_drift.gate.steps.base import Step
from airflow_provider_drift.gate.steps.keyed import KeyStep
from airflow_provider_drift.model.checks import CrossSourceConsistency, ReferentialIntegrity, Tolerance
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import counted, quoted


class ConsistencyStep(KeyStep[CrossSourceConsistency], kind=CrossSourceConsistency.kind):
    def join(
        self, queries: KeyQueries, source: Keyed, reference: Keyed, keyed: int, steps: Sequence[Step[Any]]
    ) -> None:
        alone = self._compare_keyed(queries, source, reference)
        if not (source.is_whole and reference.is_whole):
            return
        finding_key, findings = FindingKey(self.name, IssueKind.UNMATCHED, source.field), source.scan.findings
        partnered = keyed - (alone.total if alone else 0)
        findings.note(self.name, f"{counted(partnered, 'row')} found a partner.")
        if alone:
            faults = queries.report_alone(finding_key, alone, source, reference)
            faults.sentence = faults.sentence if partnered else f"{faults.sentence}. Nothing was compared"
        elif (
            findings.rows_read
            and not partnered
            and not (self.check.complete and _null_keyed(queries, source))
        ):
            self.report_keyless(source)

    def check_keyless(self, queries: KeyQueries, keyless: int, steps: Sequence[Step[Any]]) -> None:
        source, reference = self._sides
        if not (source.is_whole and reference.is_whole):
            return
        if keyless:
            self._report_null_keys(queries, source, keyless)
        if self.check.complete:
            total, keyed = queries.engine.count_keys(reference.rows)
            if keyless or total > keyed:
                self._compare_null_keyed(queries, source, reference, steps)
                source.scan.findings.note(self.name, "Rows with a null key were paired apart from those.")

    def _report_null_keys(self, queries: KeyQueries, source: Keyed, keyless: int) -> None:
        finding_key, findings = (
            FindingKey(self.name, IssueKind.NULL_VALUE, source.field),
            source.scan.findings,
        )
        # Where no row has a key, or a required part of it is null, there is a finding already.
        is_told = finding_key in findings.rows or (keyless == findings.rows_read and not self.check.complete)
        if not is_told and (offenders := _null_keyed(queries, source)):
            faults = offenders.record(finding_key, "null key")
            has, was = ("has", "was") if faults.count == 1 else ("have", "were")
            outcome = "compared only with rows that have the same" if self.check.complete else "not compared"
            faults.severity = severity.of_keyless_rows(is_allowed=True)
            faults.sentence = f"{has} a null key, and {was} {outcome}"

    def _compare_null_keyed(
        self, queries: KeyQueries, source: Keyed, reference: Keyed, steps: Sequence[Step[Any]]
    ) -> None:
        engine, sides = queries.engine, (source.rows, reference.rows)
        columns = [side.columns for side in sides]
        both = engine.hold(null_keys.numbered(sides, columns, self._tolerances, engine.dialect))
        rows, partners = (null_keys.side_of(both, n, side, side.columns) for n, side in enumerate(sides))
        in_source = self._compare(queries, source, reference, rows, partners)
        in_reference = queries.offenders(reference, without_partner(partners, rows, engine.dialect))
        for alone, side, other in ((in_source, source, reference), (in_reference, reference, source)):
            finding_key = FindingKey(self.name, IssueKind.UNMATCHED, side.field)
            # A reference check skips null keys. Kept apart from those, its orphans are told once.
            if finding_key in side.scan.findings.rows and any(map(self._checks_references_too, steps)):
                finding_key = finding_key._replace(field=None)
            if alone:
                queries.report_alone(finding_key, alone, side, other, has_key=False)

    def _checks_references_too(self, step: Step[Any]) -> bool:
        bound_sources = [{pass_.bound for pass_ in one.passes} for one in (self, step)]
        return isinstance(step.check, ReferentialIntegrity) and bound_sources[0] == bound_sources[1]

    @property
    def _tolerances(self) -> list[Tolerance | None]:
        return [compared.tolerance for compared in self.pairing.columns]

    def _compare_keyed(self, queries: KeyQueries, source: Keyed, reference: Keyed) -> Offenders | None:
        engine = queries.engine
        sides: list[Rows] = [source.rows, reference.rows]
        if repeated := queries.repeated_keys(reference):
            # Such a key has no one value to compare with, and joining on it would multiply the rows.
            queries.uniqueness(self.name, reference)
            source.scan.findings.note(self.name, "Rows whose key the reference repeats were not compared.")
            sides = [keys.without_keys(side, repeated[0], engine.dialect) for side in sides]
        suspects = engine.narrow_disagreements(*sides)
        return self._compare(queries, source, reference, *suspects) if suspects else None

    def _compare(
        self, queries: KeyQueries, source: Keyed, reference: Keyed, rows: Rows, partners: Rows
    ) -> Offenders:
        """Report the conflicts, and return the rows that have no partner."""
        held = queries.engine.hold(disagreements(rows, partners, self._tolerances, queries.engine.dialect))
        for number in range(len(self.pairing.columns)):
            self._conflicts(queries, source, reference, number, held)
        return queries.offenders(source, _flagged(held, ALONE))

    def _conflicts(
        self, queries: KeyQueries, source: Keyed, reference: Keyed, number: int, held: Sql
    ) -> None:
        compared = self.pairing.columns[number]
        own = replace(source, values=[compared.source])
        other = replace(reference, values=[compared.reference])
        if not (offenders := queries.offenders(own, _flagged(held, f"differs{number}"), (other, number))):
            return
        label = f"{reference.scan.plan.label}.{compared.reference.path}"
        finding_key = FindingKey(self.name, IssueKind.CONFLICT, compared.source.path)
        faults = offenders.record(finding_key, f"differs from {label}")
        faults.details["reference"] = reference.scan.plan.source.name
        faults.sentence = f"{'differs' if faults.count == 1 else 'differ'} from {label}"
        faults.sentence += f" by more than {compared.tolerance}" if compared.tolerance else ""
        for first in faults.samples[:1]:
            ours, (theirs,) = first["values"][compared.source.path], first["reference_values"].values()
            key = first["values"].get(source.field, first["key"])
            faults.sentence += (
                f", paired by {source.field}. "
                f"Key {'null' if key is None else key} has {quoted(ours)} in {first['location']}, "
                f"and {quoted(theirs)} in {first['reference_location']}"
            )


def _null_keyed(queries: KeyQueries, side: Keyed) -> Offenders:
    rows = side.rows
    return queries.offenders(side, null_keys.with_null_key(rows, rows.evidence("s", queries.engine.dialect)))


def _flagged(held: Sql, flag: str) -> Sql:
    return exp.select("s.*").from_(keys.named(held, "s")).where(column(flag).eq(1))
