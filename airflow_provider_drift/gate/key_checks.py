"""Running the queries of ``checks.keys`` on any engine, and saying what they found."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from sqlglot import exp

from airflow_provider_drift.checks import keys
from airflow_provider_drift.checks.findings import RowFaults, Topic
from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.checks.plan import Pairing
from airflow_provider_drift.dialects.base import Sql, column
from airflow_provider_drift.engines.base import Engine, Repeats, Scan, Workspace
from airflow_provider_drift.gate.offenders import Keyed, Offenders
from airflow_provider_drift.model.checks import CrossSourceConsistency
from airflow_provider_drift.model.issue import MINIMAL, IssueKind
from airflow_provider_drift.model.phrases import counted, quoted, some, stem


class KeyChecks:
    def __init__(self, engine: Engine, workspace: Workspace) -> None:
        self._engine, self._dialect, self._workspace = engine, engine.dialect, workspace
        self._repeated: dict[tuple[Scan, Sql, tuple[str, ...]], tuple[Rows, int] | None] = {}

    def _offenders(self, side: Keyed, relation: Sql, compared: tuple[Keyed, int] | None = None) -> Offenders:
        return Offenders(self._engine, self._workspace, side, relation, compared)

    def _repeated_keys(self, side: Keyed) -> tuple[Rows, int] | None:
        rows = side.rows
        known = side.scan, rows.relation, tuple(part.name for part in rows.key)
        if known not in self._repeated:
            self._repeated[known] = None
            if suspects := self._engine.narrow_repeats(rows):
                held = self._engine.hold(keys.repeated_keys(suspects, self._dialect))
                if count := int(self._engine.fetch(keys.count_of(held))[0][0]):
                    self._repeated[known] = Rows(held, rows.key), count
        return self._repeated[known]

    def uniqueness(self, check: str, side: Keyed) -> Repeats | None:
        if (found := self._repeated_keys(side)) is None:
            return None
        repeated, distinct = found
        held = self._engine.hold(keys.with_key_among(side.rows, repeated, self._dialect))
        topic = Topic(check, IssueKind.DUPLICATE_KEY, side.field)
        faults = self._offenders(side, held).record(topic, "duplicate key", by_key=True)
        faults.details["keys"] = distinct
        faults.sentence = f"share {counted(distinct, 'key')}: {_keys(faults, distinct)}"
        return Repeats(side.field, held)

    def pairing(self, pairing: Pairing, scan: Scan, reference_scan: Scan, *, reports_unmatched: bool) -> None:
        """:param reports_unmatched: false where another check reports the same rows as orphans."""
        own_keys, other_keys = zip(*pairing.keys, strict=True)
        source = Keyed(scan, own_keys, [compared.source for compared in pairing.columns])
        reference = Keyed(reference_scan, other_keys, [compared.reference for compared in pairing.columns])
        has_rows = scan.findings.rows_read and reference_scan.findings.rows_read
        # With nothing on one side, the empty source is the one finding.
        if not has_rows and not pairing.check.allow_empty:
            return
        total, keyed = self._engine.count_keys(source.rows)
        if total > keyed:
            scan.findings.note(pairing.name, f"{counted(total - keyed, 'row')} had no usable key.")
        if isinstance(pairing.check, CrossSourceConsistency):
            alone = self._compare(pairing, source, reference)
            if source.is_whole and reference.is_whole:
                self._unpartnered(pairing.name, source, reference, alone, keyed, reports_unmatched)
        elif reference.is_whole:
            self._anti_join(Topic(pairing.name, IssueKind.ORPHAN, source.field), source, reference)
        if pairing.check.complete and source.is_whole:
            self._anti_join(Topic(pairing.name, IssueKind.UNMATCHED, reference.field), reference, source)

    def _anti_join(self, topic: Topic, side: Keyed, among: Keyed) -> None:
        if suspects := self._engine.narrow_orphans(side.rows, among.rows):
            held = self._engine.hold(keys.without_partner(*suspects, self._dialect))
            if offenders := self._offenders(side, held):
                _report_alone(topic, offenders, among)

    def _compare(self, pairing: Pairing, source: Keyed, reference: Keyed) -> Offenders | None:
        """Report the conflicts, and return the rows that have no partner."""
        rows, partners = source.rows, reference.rows
        if repeated := self._repeated_keys(reference):
            # Such a key has no one value to compare with, and joining on it would multiply the rows.
            self.uniqueness(pairing.name, reference)
            source.scan.findings.note(pairing.name, "Rows whose key the reference repeats were not compared.")
            rows, partners = (
                keys.without_keys(side, repeated[0], self._dialect) for side in (rows, partners)
            )
        if not (suspects := self._engine.narrow_disagreements(rows, partners)):
            return None
        tolerances = [compared.tolerance for compared in pairing.columns]
        held = self._engine.hold(keys.disagreements(*suspects, tolerances, self._dialect))
        for number in range(len(pairing.columns)):
            self._conflicts(pairing, source, reference, number, held)
        return self._offenders(source, _flagged(held, "alone"))

    def _conflicts(self, pairing: Pairing, source: Keyed, reference: Keyed, number: int, held: Sql) -> None:
        compared = pairing.columns[number]
        own, other = (
            replace(source, values=[compared.source]),
            replace(reference, values=[compared.reference]),
        )
        if not (offenders := self._offenders(own, _flagged(held, f"differs{number}"), (other, number))):
            return
        name = reference.scan.plan.source.name
        label = f"{stem(name)}.{compared.reference.path}"
        topic = Topic(pairing.name, IssueKind.CONFLICT, compared.source.path)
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

    def _unpartnered(
        self,
        check: str,
        source: Keyed,
        reference: Keyed,
        alone: Offenders | None,
        keyed: int,
        is_wanted: bool,
    ) -> None:
        topic, findings = Topic(check, IssueKind.UNMATCHED, source.field), source.scan.findings
        partnered = keyed - (alone.total if alone else 0)
        findings.note(check, f"{counted(partnered, 'row')} found a partner.")
        if alone and not partnered:
            faults = _report_alone(topic, alone, reference)
            faults.sentence = f"{faults.sentence}. Nothing was compared"
        elif alone and is_wanted:
            _report_alone(topic, alone, reference).severity = MINIMAL
        elif findings.rows_read and not partnered:
            faults = findings.add_rows(topic, findings.rows_read, Counter(), [])
            faults.sentence = "had no usable key. Nothing was compared"


def _report_alone(topic: Topic, offenders: Offenders, among: Keyed) -> RowFaults:
    faults, distinct = offenders.record(topic, f"no match in {among.label}"), offenders.distinct_keys
    faults.details |= {"reference": among.scan.plan.source.name, "keys": distinct}
    verb = "has" if faults.count == 1 else "have"
    faults.sentence = f"{verb} no match in {among.label}: {_keys(faults, distinct)}"
    return faults


def _flagged(held: Sql, flag: str) -> Sql:
    return exp.select("s.*").from_(keys.named(held, "s")).where(column(flag).eq(1))


def _keys(faults: RowFaults, distinct: int) -> str:
    shown = dict.fromkeys(str(sample["key"]) or "''" for sample in faults.samples)
    return some(shown, distinct, shown=10) if shown else counted(distinct, "key")
