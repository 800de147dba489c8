"""From the findings of all sources to the issues of one report, each fault once and at its severity."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from airflow_provider_drift.checks.findings import Findings, SchemaFaults, Topic
from airflow_provider_drift.engines.base import Scan
from airflow_provider_drift.gate.messages import Writer
from airflow_provider_drift.model.checks import Check, RowCheck
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import CRITICAL, Issue, IssueKind, Severity

_KINDS = list(IssueKind)


@dataclass(frozen=True)
class Found:
    issue: Issue
    check: Check
    # It kept a check from running, so no override may let the batch pass.
    is_pinned: bool = False


def found_in(scan: Scan, checks: Mapping[str, Check], all_findings: Sequence[Findings]) -> Iterator[Found]:
    """:param all_findings: those of every pass over the same source."""
    writer, findings = Writer(scan), scan.findings
    for issue in writer.problems():
        yield Found(issue, checks[issue.check], issue.kind in (IssueKind.CONNECTION, IssueKind.UNREADABLE))
    demanding = (n for n in scan.plan.checks if isinstance(c := checks[n], RowCheck) and not c.allow_empty)
    if not findings.rows_read and not findings.unread_parts and (name := next(demanding, None)):
        yield Found(writer.no_rows(name), checks[name])
    needed = {(check, path) for slot, check in scan.plan.asked_by.items() for path in slot.paths}
    told = {(topic.field, topic.kind) for other in all_findings for topic in other.rows}
    for topic, faults in findings.schema.items():
        if (rest := _not_told_by_rows(topic, faults, told)).parts:
            issue = writer.schema(topic, rest)
            is_needed = (topic.check, topic.field) in needed and topic.kind is IssueKind.MISSING_FIELD
            yield Found(issue, checks[topic.check], is_needed and issue.severity is CRITICAL)
    for topic, row_faults in findings.rows.items():
        yield Found(writer.rows(topic, row_faults), checks[topic.check])


def _not_told_by_rows(
    topic: Topic, faults: SchemaFaults, told: set[tuple[str | None, IssueKind]]
) -> SchemaFaults:
    """A few bad values also look like drift. The finding that counts their rows is the better one."""
    kept = {}
    for difference, parts in faults.parts.items():
        is_about_nulls = topic.kind is IssueKind.MISSING_FIELD or difference.found == "nullable"
        better = IssueKind.NULL_VALUE if is_about_nulls else IssueKind.INVALID_VALUE
        if not (difference.in_some_rows and (topic.field, better) in told):
            kept[difference] = parts
    rest = SchemaFaults(kept)
    rest.samples = {
        part: sample for part, sample in faults.samples.items() if any(part in p for p in kept.values())
    }
    return rest


def check_overrides(severities: Iterable[str], fields: set[str]) -> None:
    """Any word may be an extra field's name, so only one that looks like a misspelt kind is refused."""
    for key in severities:
        word = key.partition(":")[0]
        if word not in _KINDS and key not in fields and (close := get_close_matches(word, _KINDS, 1, 0.8)):
            raise ConfigError(
                f"severities names {key!r}, which is no kind or field. Did you mean '{close[0]}'?"
            )


def at_severity(found: Found, gate_wide: Mapping[str, str]) -> Found:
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


def each_fault_once(found: Iterable[Found]) -> list[Found]:
    """Checks that share a column see the same faults in it. The worst and widest account stays."""
    kept: dict[object, Found] = {}
    for one in found:
        issue = one.issue
        is_shared = issue.kind not in (IssueKind.ORPHAN, IssueKind.UNMATCHED, IssueKind.CONFLICT)
        files = [sample["file"] for sample in issue.samples] if issue.field is None else None
        key = repr((issue.source, issue.kind, issue.field, files, None if is_shared else issue.check))
        rival = kept.setdefault(key, one).issue
        if (issue.severity.rank, issue.count) > (rival.severity.rank, rival.count):
            kept[key] = one
    return sorted(kept.values(), key=lambda one: (-one.issue.severity.rank, _KINDS.index(one.issue.kind)))


def is_shown(found: Found, gate_wide: frozenset[Severity]) -> bool:
    wanted = gate_wide & Severity.parse_filter(found.check.severity)
    return found.issue.kind is IssueKind.CONNECTION or found.issue.severity in wanted
