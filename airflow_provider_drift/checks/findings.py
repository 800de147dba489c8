"""Collects the findings of one source, with counts and samples. Every engine uses it."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from dataclasses import field as default
from itertools import islice
from typing import Any, NamedTuple

from airflow_provider_drift.checks.drift import TypeChange
from airflow_provider_drift.checks.health.profile import Measures
from airflow_provider_drift.checks.severity import OF_FAULTY_ROWS, of_absent_field
from airflow_provider_drift.model.issue import IssueKind, Sample, Severity

MAX_REASONS = 20
# Beyond this, hashing the rows of a finding would take longer than finding them.
MAX_DIGESTED_ROWS = 100_000


class FindingKey(NamedTuple):
    """What makes two faults the same issue."""

    check: str
    kind: IssueKind
    field: str | None


@dataclass
class RowFaults:
    count: int = 0
    samples: list[Sample] = default(default_factory=list)
    reasons: Counter[str] = default(default_factory=Counter)
    # Set by key checks, which know more than a list of reasons can say.
    sentence: str | None = None
    severity: Severity = OF_FAULTY_ROWS
    details: dict[str, Any] = default(default_factory=dict)
    _digest: int = 0

    def add_to_digest(self, rows: Iterable[object]) -> None:
        """``rows`` is consumed only if there are not too many. Their order does not count."""
        for row in rows if self.count <= MAX_DIGESTED_ROWS else ():
            self._digest += int.from_bytes(hashlib.sha256(ascii(row).encode()).digest()[:16])

    @property
    def digest(self) -> dict[str, str]:
        """For a finding's details, where its samples leave rows out."""
        is_wanted = self._digest and len(self.samples) < self.count <= MAX_DIGESTED_ROWS
        return {"rows_digest": f"{self._digest:x}"} if is_wanted else {}


class Difference(NamedTuple):
    """How some parts differ from the contract in one field."""

    severity: Severity
    expected: str | None = None
    found: str | None = None
    change: TypeChange | None = None
    renamed_to: str | None = None
    # Why text does not fit, if there is more to say than its type.
    cause: str | None = None
    # Only some of a part's records or sampled values show it, so that a row check tells it better.
    in_some_rows: bool = False
    # JSON shows it record by record, so a row check that refuses those records tells it too.
    in_records: bool = False
    # Some value is known not to convert.
    loses_values: bool = False

    @classmethod
    def absent(cls, expected: object = None, *, is_needed: bool = True) -> Difference:
        return cls(of_absent_field(is_needed=is_needed), None if expected is None else str(expected))


@dataclass
class SchemaFaults:
    parts: dict[Difference, set[int]] = default(default_factory=dict)
    # By part, where values show the fault.
    samples: dict[int, Sample] = default(default_factory=dict)
    # Where only some rows suffer from it: their number and the forms of their values, as details.
    losses: dict[str, Any] = default(default_factory=dict)

    @property
    def all_parts(self) -> set[int]:
        return set().union(*self.parts.values())


@dataclass
class Problems:
    """Parts that could not be read, or were laid out in their own way."""

    parts: set[int | None] = default(default_factory=set)
    # By part, for the first few: the cause, the first record with it, and how many there are.
    causes: dict[int | None, dict[str, tuple[int | None, int]]] = default(default_factory=dict)


@dataclass
class Findings:
    sample_size: int
    rows: dict[FindingKey, RowFaults] = default(default_factory=dict)
    schema: dict[FindingKey, SchemaFaults] = default(default_factory=dict)
    problems: dict[IssueKind, Problems] = default(default_factory=dict)
    rows_read: int = 0
    measures: Measures = default(default_factory=Measures)
    # Whether some types had to be judged by values, because no schema states them.
    has_text: bool = False
    has_json: bool = False
    # Whether a header, a schema or a record named any field.
    shows_fields: bool = False
    # The text files that have each order of columns.
    column_orders: dict[tuple[str, ...], set[int]] = default(default_factory=dict)
    # Remarks for the coverage of each check.
    notes: dict[str, list[str]] = default(default_factory=dict)
    # Parts that a problem of the whole source kept from being read.
    unreached: set[int] = default(default_factory=set)

    def add(self, later: Findings) -> None:
        """Add what a scan of later parts found."""
        self.rows_read += later.rows_read
        self.measures.add(later.measures)
        self.has_text |= later.has_text
        self.has_json |= later.has_json
        self.shows_fields |= later.shows_fields
        for finding_key, rows in later.rows.items():
            self.add_rows(finding_key, rows.count, rows.reasons, rows.samples)
        for finding_key, schema in later.schema.items():
            for difference, parts in schema.parts.items():
                self.add_schema(finding_key, difference, parts)
            samples = self.schema[finding_key].samples
            samples.update(islice(schema.samples.items(), self.sample_size - len(samples)))
        self.add_problems(later.problems)
        for order, parts in later.column_orders.items():
            self.column_orders.setdefault(order, set()).update(parts)
        for check, notes in later.notes.items():
            self.notes[check] = list(dict.fromkeys([*self.notes.get(check, ()), *notes]))

    def add_problems(self, found: Mapping[IssueKind, Problems], *, only_new: bool = False) -> None:
        """:param only_new: leave out the parts that are known to have such a problem."""
        for kind, problems in found.items():
            known = set(self.problems[kind].parts) if only_new and kind in self.problems else set()
            for part, causes in problems.causes.items():
                for cause, (row, count) in () if part in known else causes.items():
                    self.add_problem(kind, part, cause, row, count)
            self.problems[kind].parts |= problems.parts

    def add_rows(
        self, finding_key: FindingKey, count: int, reasons: Counter[str], samples: Iterable[Sample]
    ) -> RowFaults:
        """``samples`` is consumed only as far as there is room."""
        faults = self.rows.setdefault(finding_key, RowFaults())
        faults.count += count
        for reason, rows in reasons.items():
            is_known = reason in faults.reasons or len(faults.reasons) < MAX_REASONS
            faults.reasons[reason if is_known else "other reasons"] += rows
        faults.samples += islice(samples, self.sample_size - len(faults.samples))
        return faults

    def add_schema(
        self, finding_key: FindingKey, difference: Difference, parts: Iterable[int]
    ) -> SchemaFaults:
        faults = self.schema.setdefault(finding_key, SchemaFaults())
        faults.parts.setdefault(difference, set()).update(parts)
        return faults

    def add_problem(
        self, kind: IssueKind, part: int | None, cause: str, row: int | None = None, count: int = 1
    ) -> None:
        problems = self.problems.setdefault(kind, Problems())
        problems.parts.add(part)
        if part in problems.causes or len(problems.causes) < max(self.sample_size, 1):
            causes = problems.causes.setdefault(part, {})
            if cause in causes or len(causes) < MAX_REASONS:
                first, before = causes.get(cause, (row, 0))
                causes[cause] = first, before + count

    def note(self, check: str, sentence: str) -> None:
        self.notes.setdefault(check, []).append(sentence)

    @property
    def unread_parts(self) -> set[int | None]:
        failed = (
            found.parts for kind, found in self.problems.items() if kind is not IssueKind.LAYOUT_CHANGED
        )
        return set().union(self.unreached, *failed)

    def parts_without(self, path: str | None) -> set[int | None]:
        """The parts that could not be read, or do not have the field."""
        missing = (
            f for finding_key, f in self.schema.items() if finding_key[1:] == (IssueKind.MISSING_FIELD, path)
        )
        return self.unread_parts.union(*(faults.all_parts for faults in missing))

    def lacks(self, paths: Iterable[str], checks: Iterable[str]) -> bool:
        """Whether these key checks met a part that lacks such a column, or has it in a useless type."""
        wanted, asking = set(paths), set(checks)
        return any(
            difference.severity is Severity.CRITICAL and not difference.in_some_rows
            for finding_key, faults in self.schema.items()
            if finding_key.field in wanted and finding_key.check in asking
            for difference in faults.parts
        )
