"""Turns the findings of all sources into issues: merges repeats and settles severities."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from airflow_provider_drift.checks import severity
from airflow_provider_drift.checks.drift import NULLABLE
from airflow_provider_drift.checks.findings import Difference, FindingKey, SchemaFaults
from airflow_provider_drift.checks.pairing import widened
from airflow_provider_drift.gate.verdict.column_order import Moved
from airflow_provider_drift.gate.verdict.messages import IssueWriter
from airflow_provider_drift.gate.verdict.type_changes import faults_within, speaks_for
from airflow_provider_drift.model.checks import Check, RowCheck
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import CRITICAL, Issue, IssueKind, Severity
from airflow_provider_drift.scan.base import Scan

_KINDS = list(IssueKind)
_ABOUT_VALUES = (IssueKind.INVALID_VALUE, IssueKind.NULL_VALUE)


@dataclass(frozen=True)
class CheckedIssue:
    issue: Issue
    check: Check
    # It kept a check from running, so no override may let the batch pass.
    is_pinned: bool = False
    # Other checks that found the same.
    also_by: tuple[Check, ...] = ()


class SourceVerdict:
    """The issues of one source, from all the passes over it.

    :param weigh: gives an issue its final severity.
    """

    def __init__(
        self,
        scans: Sequence[Scan],
        checks: Mapping[str, Check],
        weigh: Callable[[CheckedIssue], CheckedIssue],
        moves: Mapping[Scan, Sequence[Moved]],
    ) -> None:
        self._scans, self._checks, self._weigh, self._moves = scans, checks, weigh, moves
        self._rows = {
            finding_key: weigh(
                CheckedIssue(IssueWriter(scan).rows(finding_key, faults), checks[finding_key.check])
            )
            for scan in scans
            for finding_key, faults in scan.findings.rows.items()
        }

    def found(self) -> list[CheckedIssue]:
        whole_files = [
            found for scan in self._scans for found in (*self._problems(scan), *self._schema(scan))
        ]
        for finding_key in list(self._rows):
            if finding_key.kind in _ABOUT_VALUES and (wider := self._validated_too(finding_key)):
                also_by = (*self._rows[wider].also_by, self._rows.pop(finding_key).check)
                self._rows[wider] = replace(self._rows[wider], also_by=also_by)
        return [*whole_files, *self._rows.values()]

    def _problems(self, scan: Scan) -> Iterator[CheckedIssue]:
        writer, findings, plan = IssueWriter(scan), scan.findings, scan.plan
        issues = list(writer.problems())
        if not findings.rows_read and not findings.unread_parts and (name := self._demanding_rows(scan)):
            issues.append(writer.no_rows(name))
        if moves := self._moves.get(scan):
            checks = [step.name for step in plan.drifts] + [step.name for step in plan.validations]
            writes = any(step.check.split for step in plan.validations)
            issues.append(writer.moved_columns(checks[0], moves, gate_writes_rows=writes))
        for issue in issues:
            is_pinned = issue.kind in (IssueKind.CONNECTION, IssueKind.UNREADABLE)
            is_pinned |= issue.kind is IssueKind.EMPTY_SOURCE and plan.must_be_whole
            others = tuple(self._checks[name] for name in plan.checks)
            yield self._weigh(CheckedIssue(issue, self._checks[issue.check], is_pinned, others))

    def _demanding_rows(self, scan: Scan) -> str | None:
        """The name of a check that fails if the source has no rows. For drift, a header is enough."""
        strict = [name for name in scan.plan.checks if not self._checks[name].allow_empty]
        of_rows = [name for name in strict if isinstance(self._checks[name], RowCheck)]
        is_excused = scan.findings.shows_fields or any(check.allow_empty for check in self._checks.values())
        return next(iter(of_rows if of_rows or is_excused else strict), None)

    def _schema(self, scan: Scan) -> Iterator[CheckedIssue]:
        writer = IssueWriter(scan)
        needed = {(check, path) for column, check in scan.plan.asked_by.items() for path in column.paths}
        needed |= {(check, path) for check, rule in scan.plan.rules if rule.rejects for path in rule.needs}

        def weighed(finding_key: FindingKey, faults: SchemaFaults) -> CheckedIssue:
            issue = writer.schema(finding_key, faults)
            is_pinned = (finding_key.check, finding_key.field) in needed and issue.severity is CRITICAL
            return self._weigh(CheckedIssue(issue, self._checks[finding_key.check], is_pinned))

        for finding_key, faults in scan.findings.schema.items():
            faults = self._left_to_validation(scan, finding_key, faults)
            found = weighed(finding_key, faults)
            kept = {one: parts for one, parts in faults.parts.items() if not self._told_by_rows(found, one)}
            if len(kept) == len(faults.parts):
                yield found
            elif kept:
                samples = {
                    p: sample for p, sample in faults.samples.items() if any(p in of for of in kept.values())
                }
                yield weighed(finding_key, replace(faults, parts=kept, samples=samples))

    def _left_to_validation(self, scan: Scan, finding_key: FindingKey, faults: SchemaFaults) -> SchemaFaults:
        """Soften a change of type whose values a validation fixes, sets aside or was told to let pass."""
        drift = next((step for step in scan.plan.drifts if step.name == finding_key.check), None)
        if (
            drift is None
            or finding_key.kind is not IssueKind.TYPE_CHANGED
            or (path := finding_key.field) is None
        ):
            return faults
        if not any(
            speaks_for(step, drift.contract, path)
            and all(
                self._rows[own].issue.severity is not CRITICAL
                for own in faults_within(self._rows, step.name, path)
            )
            for other in self._scans
            for step in other.plan.validations
        ):
            return faults
        harmless, parts = severity.of_other_type(loses_values=False), dict[Difference, set[int]]()
        for difference, own in faults.parts.items():
            parts.setdefault(difference._replace(severity=harmless), set()).update(own)
        return replace(faults, parts=parts)

    def _told_by_rows(self, drift: CheckedIssue, difference: Difference) -> bool:
        """Whether this drift is only a few bad values, which a finding on rows already counts."""
        is_about_nulls = drift.issue.kind is IssueKind.MISSING_FIELD or difference.found == NULLABLE
        better = IssueKind.NULL_VALUE if is_about_nulls else IssueKind.INVALID_VALUE
        return (difference.in_some_rows or difference.in_records) and any(
            finding_key[1:] == (better, drift.issue.field) and _may_replace(found, drift)
            for finding_key, found in self._rows.items()
        )

    def _validated_too(self, finding_key: FindingKey) -> FindingKey | None:
        """For a key check's finding, the finding of a validation that covers all the same rows."""
        found, path = self._rows[finding_key], finding_key.field or ""
        plans = [scan.plan for scan in self._scans]
        kept_columns = [
            s
            for plan in plans
            for s, check in plan.asked_by.items()
            if check == finding_key.check and path in s.paths
        ]
        for step in (step for plan in plans for step in plan.validations) if kept_columns else ():
            wider = finding_key._replace(check=step.name)
            if (
                wider not in self._rows
                or path in step.transforms
                or not _may_replace(self._rows[wider], found)
            ):
                continue
            own = step.contract.paths[path][-1].type
            reads_alike = all(s.path != path or s.field.type in (own, widened(own)) for s in kept_columns)
            if self._rows[wider].issue.count >= found.issue.count and (
                reads_alike or finding_key.kind is IssueKind.NULL_VALUE
            ):
                return wider
        return None


def _may_replace(better: CheckedIssue, other: CheckedIssue) -> bool:
    """Whether ``better`` may hide ``other``: it is at least as severe, or a split set its rows aside."""
    return better.issue.severity.rank >= other.issue.severity.rank or "rejected" in better.issue.details


def check_overrides(severities: Iterable[str], fields: set[str]) -> None:
    """Refuse a key of ``severities`` that looks like a misspelt kind. Any other may be a new field."""
    for key in severities:
        word = key.partition(":")[0]
        if word not in _KINDS and key not in fields and (close := get_close_matches(word, _KINDS, 1, 0.8)):
            raise ConfigError(
                f"severities names {key!r}, which is no kind or field. Did you mean '{close[0]}'?"
            )


def at_severity(found: CheckedIssue, gate_wide: Mapping[str, str]) -> CheckedIssue:
    issue = found.issue
    keys = (
        [issue.kind.value]
        if issue.field is None
        else [f"{issue.kind}:{issue.field}", issue.field, issue.kind.value]
    )
    overrides = (
        given[key] for given in (found.check.severities or {}, gate_wide) for key in keys if key in given
    )
    if found.is_pinned or (override := next(overrides, None)) is None:
        return found
    return replace(found, issue=replace(issue, severity=Severity.parse(override)))


def each_fault_once(found: Iterable[tuple[object, CheckedIssue]]) -> list[CheckedIssue]:
    """Checks that share a column see the same faults in it. The worst and widest account stays.

    :param found: each with what tells its source's data from another's of the same name.
    """
    kept: dict[str, CheckedIssue] = {}
    for data, one in found:
        issue = one.issue
        is_about_parts = issue.field is not None and not issue.kind.is_about_rows
        extent = (
            issue.count,
            [sample["location"] for sample in issue.samples],
            issue.details.get("reference"),
            issue.details.get("found"),
        )
        key = repr((issue.source, data, issue.kind, issue.field, None if is_about_parts else extent))
        if joined_on := issue.details.get("joined_on"):
            # The orphans of a reference check are the rows that a comparison finds no partner for.
            key = repr((issue.source, data, joined_on, issue.field is None, issue.count))
        if rival := kept.get(key):
            lesser, one = sorted((one, rival), key=_weight)
            one = replace(one, also_by=(*one.also_by, lesser.check, *lesser.also_by))
        kept[key] = one
    return sorted(kept.values(), key=lambda one: (-one.issue.severity.rank, _KINDS.index(one.issue.kind)))


def _weight(found: CheckedIssue) -> tuple[int, int, bool]:
    return found.issue.severity.rank, found.issue.count, found.issue.kind is IssueKind.ORPHAN


def is_shown(found: CheckedIssue, gate_wide: frozenset[Severity]) -> bool:
    filters = (gate_wide & Severity.parse_filter(check.severity) for check in (found.check, *found.also_by))
    return found.issue.kind is IssueKind.CONNECTION or any(
        found.issue.severity in wanted for wanted in filters
    )
