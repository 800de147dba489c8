"""Adds up the findings of a source's blocks, in the order of the blocks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa

from airflow_provider_drift.checks.findings import Difference, FindingKey, Findings
from airflow_provider_drift.checks.plan import Drift, SourcePlan, Validation
from airflow_provider_drift.checks.rules import listed_values
from airflow_provider_drift.model.issue import IssueKind, Sample
from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.scan.block import Inspection, RowFault, SchemaFault
from airflow_provider_drift.scan.keys import key_text
from airflow_provider_drift.scan.outputs import Evidence, each_once
from airflow_provider_drift.scan.raw_text import run_text
from airflow_provider_drift.scan.row_numbers import Places
from airflow_provider_drift.scan.walk import JSON_TYPINGS
from airflow_provider_drift.sources.cells.base import Positions, Typing, pick


class Placed:
    """An inspected block whose records have their numbers."""

    def __init__(self, inspection: Inspection, first: int, plan: SourcePlan) -> None:
        self.inspection, self.first, self._plan = inspection, first, plan

    def at(self, rows: Positions) -> Positions:
        return self.first + pick(self.inspection.block.numbers, rows)

    @cached_property
    def keys(self) -> pa.Array:
        assert self.inspection.block.records is not None
        return key_text(self.inspection.block.records, self._plan.record_key)


class Tally:
    def __init__(
        self,
        plan: SourcePlan,
        places: Places,
        findings: Findings,
        evidence: Mapping[tuple[str, str], Evidence],
    ) -> None:
        self._plan, self._places, self._findings, self._evidence = plan, places, findings, evidence
        self._sampled = {drift.name: drift.parts for drift in plan.drifts if drift.parts is not None}
        self.seen: set[str] = set()
        self.parts_with_records: set[int] = set()
        # For files of several blocks: the paths that each has, and what hangs on that.
        self._seen_in: defaultdict[int, set[str]] = defaultdict(set)
        self._unless_seen: dict[tuple[FindingKey, int], tuple[Difference, Difference | None]] = {}
        self._if_seen: defaultdict[tuple[FindingKey, int], tuple[list[int], list[Sample]]] = defaultdict(
            lambda: ([], [])
        )

    def add(self, inspection: Inspection) -> Placed:
        block = inspection.block
        for problem in inspection.problems:
            row = None
            if problem.part is not None and problem.record is not None:
                row = int(self._places.counts[problem.part]) + problem.record + 1
            self._findings.add_problem(problem.kind, problem.part, problem.text, row, problem.count)
        placed = Placed(inspection, self._places.add(block), self._plan)
        if block.records is None:
            return placed
        self._findings.rows_read += block.records.size
        if inspection.measures:
            self._findings.measures.add(inspection.measures)
        self._findings.has_text |= block.records.typing is Typing.TEXT
        self._findings.has_json |= block.records.typing in JSON_TYPINGS
        self._findings.shows_fields |= bool(block.records.names)
        if block.records.typing is Typing.TEXT:
            self._findings.column_orders.setdefault(tuple(block.records.names), set()).update(block.parts)
        self.seen |= inspection.seen
        if block.records.size:
            self.parts_with_records.update(block.parts)
        # A file of one object is a record, which may well leave out every optional field.
        if not block.whole or (not inspection.seen and len(block.parts) == 1 < block.records.size):
            self._seen_in[block.parts[0]] |= inspection.seen
        for schema_fault in inspection.schema_faults:
            self._add_schema(placed, schema_fault)
        by_finding_key = defaultdict(list)
        for fault in inspection.row_faults:
            by_finding_key[fault.finding_key].append(fault)
        for finding_key, faults in by_finding_key.items():
            self._add_rows(placed, finding_key, faults)
        for evidence, _, fault in each_once(by_finding_key.items(), self._plan, self._evidence):
            self._write(evidence, placed, fault)
        return placed

    def _add_schema(self, placed: Placed, fault: SchemaFault) -> None:
        if self._plan.sensitive:
            fault = self._without_secret_names(fault)
        # The first row of each part that shows the fault.
        firsts: dict[int, int | None] = dict.fromkeys(placed.inspection.block.parts)
        if fault.rows is not None:
            parts, rows = self._places.find(placed.at(fault.rows))
            counting = np.flatnonzero(rows <= (fault.within or rows))
            distinct, first = np.unique(parts[counting], return_index=True)
            firsts = dict(zip(distinct.tolist(), counting[first].tolist(), strict=True))
        if (sampled := self._sampled.get(fault.finding_key.check)) is not None:
            firsts = {part: place for part, place in firsts.items() if part in sampled}
        if fault.unless_seen:
            self._unless_seen |= {
                (fault.finding_key, part): (fault.difference, fault.then) for part in firsts
            }
        elif len(self._findings.schema) > MAX_COLUMNS and fault.finding_key not in self._findings.schema:
            cause = f"the source has more than {MAX_COLUMNS:,} different fields, the limit"
            self._findings.add_problem(IssueKind.UNREADABLE, None, cause)
        elif firsts:
            samples = self._findings.add_schema(fault.finding_key, fault.difference, firsts).samples
            for part, place in firsts.items():
                if place is None or len(samples) >= self._findings.sample_size:
                    break
                samples.setdefault(part, self._sample(placed, fault, place))

    def _without_secret_names(self, fault: SchemaFault) -> SchemaFault:
        def safe(difference: Difference) -> Difference:
            renamed = difference.renamed_to and self._plan.shown_name(difference.renamed_to)
            # The type of a container spells the names inside it.
            return difference._replace(
                renamed_to=renamed, found=difference.found and difference.found.split("<")[0]
            )

        finding_key = fault.finding_key
        if finding_key.kind is IssueKind.EXTRA_FIELD and finding_key.field:
            finding_key = finding_key._replace(field=self._plan.shown_name(finding_key.field))
        return replace(
            fault,
            finding_key=finding_key,
            difference=safe(fault.difference),
            then=fault.then and safe(fault.then),
        )

    def _add_rows(self, placed: Placed, finding_key: FindingKey, faults: list[RowFault]) -> None:
        reasons: Counter[str] = Counter()
        for fault in faults:
            counts = [len(fault.rows)] if fault.faults is None else np.bincount(fault.faults).tolist()
            reasons.update(
                {reason: count for reason, count in zip(fault.reasons, counts, strict=False) if count}
            )
        # A row with two bad items in a list is one bad row.
        rows = np.sort(np.concatenate([fault.rows for fault in faults]), kind="stable")
        count = int(np.count_nonzero(np.diff(rows, prepend=-1)))
        samples = self._samples(placed, faults)
        if all(fault.if_seen for fault in faults):
            counts, kept = self._if_seen[finding_key, placed.inspection.block.parts[0]]
            counts.append(count)
            kept += islice(samples, self._findings.sample_size - len(kept))
        else:
            found = self._findings.add_rows(finding_key, count, reasons, samples)
            if self._plan.digests_faults:
                found.add_to_digest(row for fault in faults for row in _keys_and_values(placed, fault))

    def _samples(self, placed: Placed, faults: list[RowFault]) -> Iterator[Sample]:
        most = self._findings.sample_size
        first = [
            (row, n, place) for n, f in enumerate(faults) for place, row in enumerate(f.rows[:most].tolist())
        ]
        for _, number, place in sorted(first):
            yield self._sample(placed, faults[number], place) | {"reason": faults[number].reason(place)}

    def _sample(self, placed: Placed, fault: RowFault | SchemaFault, place: int) -> Sample:
        assert fault.rows is not None
        sample = self._places.sample(int(placed.at(fault.rows[place : place + 1])[0]))
        # A table has named the row by its primary key.
        if sample["key"] is None and (key := placed.keys[fault.rows[place]].as_py()) is not None:
            is_doubtful = bool(self._plan.sensitive) and any(
                other.finding_key.kind is not IssueKind.RULE_FAILED
                and self._plan.hides(other.finding_key.field or "")
                and fault.rows[place] in other.rows
                for other in (fault, *placed.inspection.row_faults)
                if other.rows is not None
            )
            sample["key"] = self._plan.shown_key(key, beside_faulty_secret=is_doubtful)
        if isinstance(fault, RowFault) and fault.columns:
            texts = {path: own[fault.rows[place]].as_py() for path, own in fault.columns.items()}
            sample["values"] = {path: self._plan.shown(path, text) for path, text in texts.items()}
        elif (path := fault.finding_key.field) is not None and (
            fault.shown or fault.finding_key.kind.is_about_rows
        ):
            shown = (
                run_text(fault.shown.run, fault.shown.positions[place : place + 1])[0].as_py()
                if fault.shown
                else None
            )
            sample["values"] = {path: self._plan.shown(path, shown, is_faulty=True)}
        return sample

    def _write(self, evidence: Evidence, placed: Placed, fault: RowFault) -> None:
        files, rows = self._places.origins(placed.at(fault.rows))
        evidence.add(
            len(rows),
            source=self._plan.source.name,
            file=files,
            row=rows,
            kind=fault.finding_key.kind.value,
            field=fault.finding_key.field,
            key=placed.keys.take(fault.rows),
            value=_values(fault),
            reason=fault.all_reasons(),
        )

    def finish_parts(self) -> None:
        for (finding_key, part), (difference, otherwise) in self._unless_seen.items():
            if outcome := otherwise if finding_key.field in self._seen_in[part] else difference:
                self._findings.add_schema(finding_key, outcome, [part])
        for (finding_key, part), (counts, samples) in self._if_seen.items():
            if finding_key.field in self._seen_in[part]:
                self._findings.add_rows(finding_key, sum(counts), Counter(absent=sum(counts)), samples)
        self._lack_every_field({part for part, seen in self._seen_in.items() if not seen})

    def _lack_every_field(self, parts: set[int]) -> None:
        """Report all fields as missing, even optional ones, in files whose records are all like ``{}``."""
        steps: list[Drift | Validation] = [step for step in self._plan.validations if step.check.validate]
        for step in [*self._plan.drifts, *steps]:
            chosen = parts & self.parts_with_records & self._sampled.get(step.name, parts)
            for field in step.contract.fields if chosen else ():
                finding_key = FindingKey(step.name, IssueKind.MISSING_FIELD, field.name)
                self._findings.add_schema(finding_key, Difference.absent(field.type), chosen)

    def finish(self) -> None:
        self.finish_parts()
        self._lack_every_field(set() if self.seen else self.parts_with_records)
        for step in self._plan.validations:
            for path in sorted(step.listed - self.seen):
                if self.parts_with_records and step.reaches(path) and len(step.contract.paths[path]) == 1:
                    finding_key = FindingKey(step.name, IssueKind.MISSING_FIELD, path)
                    self._findings.add_schema(finding_key, Difference.absent(), self.parts_with_records)
            # JSON may leave an optional key out of every record, but then its rules have checked nothing.
            for path in sorted({path for rule in step.rules for path in rule.needs} - self.seen):
                finding_key = FindingKey(step.name, IssueKind.MISSING_FIELD, path)
                if self.parts_with_records and finding_key not in self._findings.schema:
                    absent = Difference.absent(step.contract.paths[path][-1].type, is_needed=False)
                    self._findings.add_schema(finding_key, absent, self.parts_with_records)
        for column, check in self._plan.asked_by.items():
            # Optional or not: a check of a column that is nowhere has checked nothing.
            lacking = next(
                (path for path in column.paths if path not in self.seen and path[-1] not in "]}"), None
            )
            is_in_list = lacking is not None and column.paths.index(lacking) >= column.depth > 0
            if lacking and self.parts_with_records and not (is_in_list and column.grain not in self.seen):
                finding_key = FindingKey(check, IssueKind.MISSING_FIELD, lacking)
                self._findings.add_schema(finding_key, Difference.absent(), self.parts_with_records)


def _keys_and_values(placed: Placed, fault: RowFault) -> Iterator[tuple[str | None, str | None]]:
    values = _values(fault)
    return zip_longest(placed.keys.take(fault.rows).to_pylist(), [] if values is None else values.to_pylist())


def _values(fault: RowFault) -> pa.Array | None:
    if fault.columns:
        return pa.array(map(listed_values, pa.table(fault.columns).take(fault.rows).to_pylist()), pa.string())
    return fault.shown and run_text(fault.shown.run, fault.shown.positions)
