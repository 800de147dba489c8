"""Running the queries of ``checks.keys`` on any engine, and turning their rows into findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow.compute as pc
from sqlglot import exp

from airflow_provider_drift.checks import keys
from airflow_provider_drift.checks.findings import RowFaults, Topic
from airflow_provider_drift.checks.keys import AT, Kept, Rows
from airflow_provider_drift.checks.plan import Compared, Pairing, Slot
from airflow_provider_drift.dialects.base import Sql, column
from airflow_provider_drift.engines.base import Engine, Repeats, Scan, Workspace
from airflow_provider_drift.model.checks import CrossSourceConsistency
from airflow_provider_drift.model.issue import MINIMAL, IssueKind, Sample
from airflow_provider_drift.model.phrases import counted, quoted, some, stem

# Among the first this many times the sample size, samples are chosen to show different keys.
_SPREAD = 50


@dataclass(frozen=True)
class Keyed:
    """One side of a key check."""

    scan: Scan
    key: Sequence[Slot]
    values: Sequence[Slot] = ()

    @property
    def field(self) -> str:
        return ",".join(slot.path for slot in self.key)

    @property
    def label(self) -> str:
        return f"{stem(self.scan.plan.source.name)}.{self.field}"

    @property
    def rows(self) -> Rows:
        key, values = (
            [Kept(self.scan.plan.slots[s], s.field.type) for s in slots] for slots in (self.key, self.values)
        )
        return Rows(self.scan.relation(self.key[0].grain), key, values)

    @property
    def is_whole(self) -> bool:
        """Whether a key that was not seen is certainly not there."""
        findings = self.scan.findings
        return not findings.unread_parts and not findings.lacks(
            path for slot in self.key for path in slot.paths
        )


class KeyChecks:
    def __init__(self, engine: Engine, workspace: Workspace) -> None:
        self._engine, self._dialect, self._workspace = engine, engine.dialect, workspace
        self._repeated: dict[tuple[int, tuple[str, ...]], Rows | None] = {}

    def _count(self, relation: Sql, where: Sql | None = None) -> int:
        return int(self._engine.fetch(keys.count_of(relation, where))[0][0])

    def _repeated_keys(self, side: Keyed) -> Rows | None:
        rows = side.rows
        known = id(side.scan), (*(part.name for part in rows.key), self._dialect.sql(rows.relation))
        if known not in self._repeated:
            suspects = self._engine.narrow_repeats(rows)
            held = suspects and self._engine.hold(keys.repeated_keys(suspects, self._dialect))
            self._repeated[known] = Rows(held, rows.key) if held and self._count(held) else None
        return self._repeated[known]

    def uniqueness(self, check: str, side: Keyed) -> Repeats | None:
        if (repeated := self._repeated_keys(side)) is None:
            return None
        offenders = self._engine.hold(keys.with_key_among(side.rows, repeated, self._dialect))
        faults = self._record(
            Topic(check, IssueKind.DUPLICATE_KEY, side.field), side, offenders, "duplicate key", by_key=True
        )
        faults.details["keys"] = distinct = self._count(repeated.relation)
        faults.sentence = f"share {counted(distinct, 'key')}: {_keys(faults, distinct)}"
        return Repeats(side.field, offenders)

    def pairing(
        self, pairing: Pairing, source_scan: Scan, reference_scan: Scan, *, reports_unmatched: bool
    ) -> None:
        """:param reports_unmatched: false where another check reports the same rows as orphans."""
        own_keys, other_keys = zip(*pairing.keys, strict=True)
        source = Keyed(source_scan, own_keys, [compared.source for compared in pairing.columns])
        reference = Keyed(reference_scan, other_keys, [compared.reference for compared in pairing.columns])
        # With nothing on one side, the empty source is the one finding.
        if not pairing.check.allow_empty and not (
            source_scan.findings.rows_read and reference_scan.findings.rows_read
        ):
            return
        total, keyed = self._engine.count_keys(source.rows)
        if total > keyed:
            source_scan.findings.note(
                pairing.name, f"{counted(total - keyed, 'row')} without a usable key took no part."
            )
        if isinstance(pairing.check, CrossSourceConsistency):
            self._consistency(pairing, source, reference, keyed, reports_unmatched)
        elif reference.is_whole:
            self._alone(Topic(pairing.name, IssueKind.ORPHAN, source.field), source, reference)
        if pairing.check.complete and source.is_whole:
            self._alone(Topic(pairing.name, IssueKind.UNMATCHED, reference.field), reference, source)

    def _alone(self, topic: Topic, side: Keyed, among: Keyed) -> None:
        if suspects := self._engine.narrow_orphans(side.rows, among.rows):
            self._report_alone(
                topic, side, among, self._engine.hold(keys.without_partner(*suspects, self._dialect))
            )

    def _report_alone(self, topic: Topic, side: Keyed, among: Keyed, offenders: Sql) -> RowFaults | None:
        if not self._count(offenders):
            return None
        faults = self._record(topic, side, offenders, f"no match in {among.label}")
        names = [column(f"key{i}") for i in range(len(side.key))]
        exact = [exp.alias_(self._dialect.call("exact", x=name), name.name) for name in names]
        distinct = self._count(exp.select(*exact).distinct().from_(keys.named(offenders, "s")))
        faults.details |= {"reference": among.scan.plan.source.name, "keys": distinct}
        faults.sentence = (
            f"{'has' if faults.count == 1 else 'have'} no match in {among.label}: {_keys(faults, distinct)}"
        )
        return faults

    def _consistency(
        self, pairing: Pairing, source: Keyed, reference: Keyed, keyed: int, reports_unmatched: bool
    ) -> None:
        rows, partners = source.rows, reference.rows
        if repeated := self._repeated_keys(reference):
            # Such a key has no one value to compare with, and joining on it would multiply the rows.
            self.uniqueness(pairing.name, reference)
            rows, partners = (keys.without_keys(side, repeated, self._dialect) for side in (rows, partners))
        tolerances = [compared.tolerance for compared in pairing.columns]
        alone = 0
        if suspects := self._engine.narrow_disagreements(rows, partners):
            found = self._engine.hold(keys.disagreements(*suspects, tolerances, self._dialect))
            for number, compared in enumerate(pairing.columns):
                self._conflicts(pairing.name, source, reference, compared, number, found)
            alone = self._count(_flagged(found, "alone"))
        if not (source.is_whole and reference.is_whole):
            return
        topic, findings = Topic(pairing.name, IssueKind.UNMATCHED, source.field), source.scan.findings
        faults = (
            self._report_alone(topic, source, reference, _flagged(found, "alone"))
            if alone and (reports_unmatched or alone == keyed)
            else None
        )
        if alone == keyed and findings.rows_read:
            faults = faults or findings.add_rows(topic, findings.rows_read, Counter(), [])
            faults.sentence = f"{faults.sentence or 'lack a usable key'}. Nothing was compared"
        elif faults:
            faults.severity = MINIMAL
        findings.note(pairing.name, f"{counted(keyed - alone, 'row')} found a partner.")

    def _conflicts(
        self, check: str, source: Keyed, reference: Keyed, compared: Compared, number: int, found: Sql
    ) -> None:
        offenders = _flagged(found, f"differs{number}")
        if not self._count(offenders):
            return
        path, other = (
            compared.source.path,
            f"{stem(reference.scan.plan.source.name)}.{compared.reference.path}",
        )
        side = replace(source, values=[compared.source])
        topic = Topic(check, IssueKind.CONFLICT, path)
        faults = self._record(
            topic,
            side,
            offenders,
            f"differs from {other}",
            (replace(reference, values=[compared.reference]), number),
        )
        faults.details["reference"] = reference.scan.plan.source.name
        faults.sentence = f"{'differs' if faults.count == 1 else 'differ'} from {other}"
        faults.sentence += f" by more than {compared.tolerance}" if compared.tolerance else ""
        for first in faults.samples[:1]:
            theirs = first["reference_values"][compared.reference.path]
            faults.sentence += (
                f". Key {first['key']} has {quoted(first['values'][path])} in {first['location']}, "
                f"and {quoted(theirs)} in {first['reference_location']}"
            )

    def _record(
        self,
        topic: Topic,
        side: Keyed,
        offenders: Sql,
        reason: str,
        compared: tuple[Keyed, int] | None = None,
        *,
        by_key: bool = False,
    ) -> RowFaults:
        """:param by_key: show the rows of one key together, instead of different keys."""
        key_names = [f"key{i}" for i in range(len(side.key))]
        names = [
            AT,
            *key_names,
            *([f"value{compared[1]}", f"other{compared[1]}", "reference_at"] if compared else []),
        ]
        query = exp.select(*map(column, names)).from_(keys.named(offenders, "s"))
        size = self._workspace.sample_size
        first = self._engine.fetch(
            query.order_by(*map(column, names[: 1 + len(key_names)])).limit(size * _SPREAD)
        )
        chosen = _chosen(first, slice(1, 1 + len(key_names)), size, by_key=by_key)
        samples = (_sample(side, row, compared and compared[0]) for row in chosen)
        if evidence := self._workspace.evidence.get((side.scan.plan.source.name, topic.check)):
            for batch in self._engine.batches(query):
                files, rows = side.scan.origins(batch[AT])
                texts = [batch[name].cast("string") for name in key_names]
                more: dict[str, Any] = {"key": pc.binary_join_element_wise(*texts, ",")}
                more["value"] = batch.column(len(names) - 3) if compared else more["key"]
                if compared:
                    more["reference_file"], more["reference_row"] = compared[0].scan.origins(
                        batch["reference_at"]
                    )
                    more["reference_value"] = batch.column(len(names) - 2)
                about = {"source": side.scan.plan.source.name, "kind": topic.kind.value, "field": topic.field}
                evidence.add(len(batch), file=files, row=rows, reason=reason, **about, **more)
        count = self._count(
            exp.select(column(AT)).distinct().from_(keys.named(offenders, "s"))
            if side.key[0].grain
            else offenders
        )
        return side.scan.findings.add_rows(topic, count, Counter({reason: count}), samples)


def _flagged(found: Sql, flag: str) -> Sql:
    return exp.select("s.*").from_(keys.named(found, "s")).where(column(flag).eq(1))


def _chosen(rows: list[tuple[Any, ...]], key: slice, size: int, *, by_key: bool) -> list[tuple[Any, ...]]:
    firsts: dict[tuple[Any, ...], int] = {}
    seen: Counter[tuple[Any, ...]] = Counter()
    ranks = []
    for place, row in enumerate(rows):
        ranks.append((firsts.setdefault(row[key], place) if by_key else seen[row[key]], place))
        seen[row[key]] += 1
    return [
        rows[place]
        for _, place in sorted(sorted(ranks)[:size], key=lambda rank: rank if by_key else rank[1:])
    ]


def _sample(side: Keyed, row: tuple[Any, ...], reference: Keyed | None) -> Sample:
    plan, sample = side.scan.plan, side.scan.sample(row[0])
    sample["values"] = {
        slot.path: plan.shown(slot.path, text) for slot, text in zip(side.key, row[1:], strict=False)
    }
    sample["key"] = ",".join(map(str, sample["values"].values()))
    if reference is not None:
        path, other = side.values[0].path, reference.values[0].path
        sample["values"] = {path: plan.shown(path, row[-3])}
        sample["reference_location"] = reference.scan.sample(row[-1])["location"]
        sample["reference_values"] = {other: reference.scan.plan.shown(other, row[-2])}
    return sample


def _keys(faults: RowFaults, distinct: int) -> str:
    shown = dict.fromkeys(str(sample["key"]) for sample in faults.samples)
    return some(shown, distinct, shown=10) if shown else counted(distinct, "key")
