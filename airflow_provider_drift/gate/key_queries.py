"""The queries of ``checks.keys`` that several checks run, on any engine, and what they found."""

from __future__ import annotations

from airflow_provider_drift.checks import keys
from airflow_provider_drift.checks.findings import RowFaults, Topic
from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.engines.base import Engine, Repeats, Scan, Workspace
from airflow_provider_drift.gate.offenders import Keyed, Offenders, key_text
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import counted, some


class KeyQueries:
    def __init__(self, engine: Engine, workspace: Workspace) -> None:
        self.engine, self._dialect, self._workspace = engine, engine.dialect, workspace
        self._repeated: dict[tuple[Scan, Sql, tuple[str, ...]], tuple[Rows, int] | None] = {}
        # The rows without a partner that a file of evidence already has.
        self._written: set[object] = set()

    def offenders(self, side: Keyed, relation: Sql, compared: tuple[Keyed, int] | None = None) -> Offenders:
        return Offenders(self.engine, self._workspace, side, relation, compared)

    def repeated_keys(self, side: Keyed) -> tuple[Rows, int] | None:
        rows = side.rows
        known = side.scan, rows.relation, tuple(part.name for part in rows.key)
        if known not in self._repeated:
            self._repeated[known] = None
            if suspects := self.engine.narrow_repeats(rows):
                held = self.engine.hold(keys.repeated_keys(suspects, self._dialect))
                if count := int(self.engine.fetch(keys.count_of(held))[0][0]):
                    self._repeated[known] = Rows(held, rows.key), count
        return self._repeated[known]

    def uniqueness(self, check: str, side: Keyed) -> Repeats | None:
        if (found := self.repeated_keys(side)) is None:
            return None
        repeated, distinct = found
        held = self.engine.hold(keys.with_key_among(side.rows, repeated, self._dialect))
        # Two checks of one name may share a reference.
        if (topic := Topic(check, IssueKind.DUPLICATE_KEY, side.field)) not in side.scan.findings.rows:
            faults = self.offenders(side, held).record(topic, "duplicate key", by_key=True)
            faults.details["keys"] = distinct
            faults.sentence = f"share {counted(distinct, 'key')}: {_keys(faults, distinct)}"
        return Repeats(side.field, held)

    def anti_join(self, topic: Topic, side: Keyed, among: Keyed) -> None:
        if suspects := self.engine.narrow_orphans(side.rows, among.rows):
            held = self.engine.hold(keys.without_partner(*suspects, self._dialect))
            if offenders := self.offenders(side, held):
                self.report_alone(topic, offenders, side, among)

    def report_alone(
        self, topic: Topic, offenders: Offenders, side: Keyed, among: Keyed, *, has_key: bool = True
    ) -> RowFaults:
        """It adds to what the topic already has."""
        evidence = self._workspace.evidence.get((side.scan.plan.source.name, topic.check))
        ours, theirs = ([f"{one.scan.plan.label}.{slot.path}" for slot in one.key] for one in (side, among))
        joined_on = " and ".join(sorted(map("{} = {}".format, ours, theirs)))
        rows = id(evidence), side.scan, among.scan, joined_on, has_key
        faults = offenders.record(topic, f"no match in {among.label}", writes=rows not in self._written)
        self._written.add(rows)
        distinct = faults.details.get("keys", 0) + offenders.distinct_keys
        faults.details |= {"reference": among.scan.plan.source.name, "joined_on": joined_on, "keys": distinct}
        verb = "has" if faults.count == 1 else "have"
        faults.sentence = f"{verb} no match in {among.label}: {_keys(faults, distinct)}"
        return faults


def _keys(faults: RowFaults, distinct: int) -> str:
    shown = dict.fromkeys(key_text(sample["values"]) or "''" for sample in faults.samples)
    return some(shown, distinct, shown=10) if shown else counted(distinct, "key")
