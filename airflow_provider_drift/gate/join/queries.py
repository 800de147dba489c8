"""Runs the key queries on any engine, and turns their rows into counts, samples and evidence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.checks import keys
from airflow_provider_drift.checks.findings import FindingKey, RowFaults
from airflow_provider_drift.checks.keys import AT, Rows, SqlValue
from airflow_provider_drift.checks.plan import KeptColumn
from airflow_provider_drift.checks.references import without_partner
from airflow_provider_drift.dialects.base import Dialect, Sql, column, fill, only_if
from airflow_provider_drift.engines.base import Engine
from airflow_provider_drift.gate.join.row_keys import kept_own_key, name_of, set_key
from airflow_provider_drift.model.issue import IssueKind, Sample
from airflow_provider_drift.model.phrases import counted, some
from airflow_provider_drift.model.types import TEXTS
from airflow_provider_drift.scan.base import Repeats, Scan, Workspace
from airflow_provider_drift.scan.outputs import Evidence
from airflow_provider_drift.scan.raw_text import joined

# Among the first this many times the sample size, samples are chosen to show different keys.
_SPREAD = 50


@dataclass(frozen=True)
class ShownRows(Rows):
    """Rows whose evidence shows the join key and then the row's own key."""

    joined_on: Sequence[SqlValue] = ()
    own: Sequence[SqlValue] = ()

    @property
    def columns(self) -> list[SqlValue]:
        return [*self.joined_on, *self.own, *self.values]

    def evidence(self, table: str, dialect: Dialect) -> list[Sql]:
        # An own key that does not parse names no row.
        own = (only_if(fill(":x IS NOT NULL", x=p.value(table)), p.text(table, dialect)) for p in self.own)
        joined_on = Rows(self.relation, self.joined_on).evidence(table, dialect)
        return [*joined_on, *(exp.alias_(text, f"own{i}") for i, text in enumerate(own))]


@dataclass(frozen=True)
class Keyed:
    """One side of a key check."""

    scan: Scan
    key: Sequence[KeptColumn]
    values: Sequence[KeptColumn] = ()

    @property
    def field(self) -> str:
        return name_of(self.key)

    @property
    def label(self) -> str:
        return f"{self.scan.plan.label}.{self.field}"

    @property
    def own(self) -> Sequence[KeptColumn]:
        """The rows' own key, if it is another and lies in the same relation."""
        own = kept_own_key(self.scan.plan)
        return () if self.key[0].grain or name_of(own) == self.field else own

    @property
    def rows(self) -> ShownRows:
        key, values, own = (
            [SqlValue(self.scan.plan.kept_columns[s], s.field.type, s.is_required) for s in kept_columns]
            for kept_columns in (self.key, self.values, self.own)
        )
        return ShownRows(self.scan.relation(self.key[0].grain), key, values, joined_on=key, own=own)

    @property
    def is_whole(self) -> bool:
        """Whether a key that was not seen is certainly not there."""
        findings = self.scan.findings
        if self.scan.plan.counts_as_whole:
            return True
        paths = (path for kept in self.key for path in kept.paths)
        return not findings.unread_parts and not findings.lacks(paths, self.scan.plan.asked_by.values())


class Offenders:
    """The rows that a key query found. The first ones are fetched at once, and are usually all.

    :param compared: for a conflict, the other side and the number of the column.
    """

    def __init__(
        self,
        engine: Engine,
        workspace: Workspace,
        side: Keyed,
        relation: Sql,
        compared: tuple[Keyed, int] | None = None,
    ) -> None:
        self._engine, self._workspace, self._side, self._relation = engine, workspace, side, relation
        self._key_names = [f"key{i}" for i in range(len(side.key))]
        self._key = slice(1, 1 + len(side.key))
        self._reference = compared[0] if compared else None
        self._value_names = [f"value{compared[1]}", f"other{compared[1]}", "reference_at"] if compared else []
        self._own_names = [f"own{i}" for i in range(len(side.own))]
        self._query = self._select([AT, *self._key_names, *self._own_names, *self._value_names])
        most = max(workspace.sample_size, 1) * _SPREAD
        self._first = engine.fetch(self._query.order_by(*map(column, [AT, *self._key_names])).limit(most))
        self._has_all = len(self._first) < most

    def __bool__(self) -> bool:
        return bool(self._first)

    def _select(self, names: list[str]) -> exp.Select:
        return exp.select(*map(column, names)).from_(keys.named(self._relation, "s"))

    def _count(self, relation: Sql) -> int:
        return int(self._engine.fetch(keys.count_of(relation))[0][0])

    @cached_property
    def total(self) -> int:
        return len(self._first) if self._has_all else self._count(self._relation)

    @property
    def rows(self) -> int:
        """How many rows offend. Fewer than ``total`` if a row has several offending items in a list."""
        if not self._side.key[0].grain:
            return self.total
        return (
            len({row[0] for row in self._first})
            if self._has_all
            else self._count(self._select([AT]).distinct())
        )

    @property
    def distinct_keys(self) -> int:
        if self._has_all:
            return len({row[self._key] for row in self._first})
        dialect = self._engine.dialect
        operation = "short_key" if "short_key" in dialect.operations else "exact"
        exact = (exp.alias_(dialect.call(operation, x=column(name)), name) for name in self._key_names)
        return self._count(exp.select(*exact).distinct().from_(keys.named(self._relation, "s")))

    def record(
        self, finding_key: FindingKey, reason: str, *, by_key: bool = False, writes: bool = True
    ) -> RowFaults:
        """:param by_key: show the rows of one key together, instead of different keys.
        :param writes: whether they go into the check's evidence.
        """
        scan, count = self._side.scan, self.rows
        if writes and (evidence := self._workspace.evidence.get((scan.plan.source.name, finding_key.check))):
            self._engine.add_evidence(evidence, self._query, self._writer(finding_key, reason))
        chosen = _chosen(self._first, self._key, self._workspace.sample_size, by_key=by_key)
        samples = (_sample(self._side, row, self._reference) for row in chosen)
        faults = scan.findings.add_rows(finding_key, count, Counter({reason: count}), samples)
        if scan.plan.digests_faults:
            # Without the places, which a table may change from one reading to the next.
            names = [*self._key_names, *self._own_names, *self._value_names[:2]]
            fetched = (row[1 : 1 + len(names)] for row in self._first)
            faults.add_to_digest(fetched if self._has_all else self._engine.rows(self._query, names))
        return faults

    def _writer(self, finding_key: FindingKey, reason: str) -> Callable[[Evidence, pa.RecordBatch], None]:
        """A function that writes evidence. It holds no engine, since it may be sent to another process."""
        scan, reference = self._side.scan, self._reference.scan if self._reference else None
        source, key_names, value_names = scan.plan.source.name, self._key_names, self._value_names
        own_names = self._own_names or key_names

        def write(evidence: Evidence, batch: pa.RecordBatch) -> None:
            key, value = (joined([batch[name] for name in names]) for names in (own_names, key_names))
            columns: dict[str, Any] = {
                "key": key,
                "value": value,
                "reason": reason,
                "field": finding_key.field,
            }
            columns["file"], columns["row"] = scan.origins(batch[AT])
            if reference is not None:
                columns["value"], columns["reference_value"], places = (batch[name] for name in value_names)
                columns["reference_file"], columns["reference_row"] = reference.origins(places)
            evidence.add(len(batch), source=source, kind=finding_key.kind.value, **columns)

        return write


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


def key_text(values: Mapping[str, str | None]) -> str:
    return ",".join("null" if value is None else value for value in values.values())


def _may_lack_its_secret(scan: Scan, location: str) -> bool:
    """Whether a row's sensitive value may be out of its place, and so in any of its texts."""
    return any(
        faults.count > len(faults.samples) or any(sample["location"] == location for sample in faults.samples)
        for finding_key, faults in scan.findings.rows.items()
        if finding_key.kind in (IssueKind.INVALID_VALUE, IssueKind.NULL_VALUE)
        and scan.plan.hides(finding_key.field or "")
    )


def _sample(side: Keyed, row: tuple[Any, ...], reference: Keyed | None) -> Sample:
    plan, sample = side.scan.plan, side.scan.sample(row[0])
    # A table names a row by its primary key.
    name, key = sample.get("key_name"), sample["key"]
    lacks_secret = _may_lack_its_secret(side.scan, sample["location"])

    def shown(kept_columns: Sequence[KeptColumn], texts: Sequence[str | None]) -> dict[str, str | None]:
        return {
            kept.path: plan.shown(kept.path, text, is_faulty=lacks_secret and kept.field.type.kind in TEXTS)
            for kept, text in zip(kept_columns, texts, strict=False)
        }

    own = shown(side.own, row[1 + len(side.key) :])
    if name is None and own and None not in own.values():
        name, key = name_of(side.own), key_text(own)
    sample["values"] = joined_on = shown(side.key, row[1:])
    sample["key"] = None if set(joined_on.values()) == {None} else key_text(joined_on)
    sample["key_name"] = side.field
    if reference is not None:
        path, other = side.values[0].path, reference.values[0].path
        sample["values"] = {path: plan.shown(path, row[-3])}
        sample["reference_location"] = reference.scan.sample(row[-1])["location"]
        sample["reference_values"] = {other: reference.scan.plan.shown(other, row[-2])}
    if name is not None and key is not None:
        set_key(sample, name, key)
    return sample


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
        finding_key, found_rows = (
            FindingKey(check, IssueKind.DUPLICATE_KEY, side.field),
            side.scan.findings.rows,
        )
        if finding_key in found_rows and "keys" not in found_rows[finding_key].details:
            # Keys that the target already has are another fault, with rows of their own.
            found_rows[finding_key._replace(field=f"{side.field} (in the target)")] = found_rows.pop(
                finding_key
            )
        # Two checks of one name may share a reference.
        if finding_key not in found_rows:
            faults = self.offenders(side, held).record(finding_key, "duplicate key", by_key=True)
            faults.details["keys"] = distinct
            faults.sentence = f"share {counted(distinct, 'key')}: {_keys(faults, distinct)}"
        return Repeats(side.field, held)

    def anti_join(self, finding_key: FindingKey, side: Keyed, among: Keyed) -> None:
        if suspects := self.engine.narrow_orphans(side.rows, among.rows):
            held = self.engine.hold(without_partner(*suspects, self._dialect))
            if offenders := self.offenders(side, held):
                self.report_alone(finding_key, offenders, side, among)

    def report_alone(
        self,
        finding_key: FindingKey,
        offenders: Offenders,
        side: Keyed,
        among: Keyed,
        *,
        has_key: bool = True,
    ) -> RowFaults:
        """Report rows without a partner, adding them to any that the finding already has."""
        evidence = self._workspace.evidence.get((side.scan.plan.source.name, finding_key.check))
        ours, theirs = ([f"{one.scan.plan.label}.{kept.path}" for kept in one.key] for one in (side, among))
        joined_on = " and ".join(sorted(map("{} = {}".format, ours, theirs)))
        rows = id(evidence), side.scan, among.scan, joined_on, has_key
        faults = offenders.record(finding_key, f"no match in {among.label}", writes=rows not in self._written)
        self._written.add(rows)
        distinct = faults.details.get("keys", 0) + offenders.distinct_keys
        faults.details |= {"reference": among.scan.plan.source.name, "joined_on": joined_on, "keys": distinct}
        verb = "has" if faults.count == 1 else "have"
        faults.sentence = f"{verb} no match in {among.label}: {_keys(faults, distinct)}"
        return faults


def _keys(faults: RowFaults, distinct: int) -> str:
    shown = dict.fromkeys(key_text(sample["values"]) or "''" for sample in faults.samples)
    return some(shown, distinct, shown=10) if shown else counted(distinct, "key")
