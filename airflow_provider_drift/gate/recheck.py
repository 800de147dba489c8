"""Running the stored checks of issues again, to resolve those that are gone."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import chdir, nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Any

from airflow_provider_drift import store
from airflow_provider_drift.gate.options import Options, Outcome
from airflow_provider_drift.gate.recording import record
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.gate.serialize import Restored, restore
from airflow_provider_drift.model.checks import Check, DatatypeValidation, Load
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, ResourceError, UnreachableError
from airflow_provider_drift.model.issue import UNREAD_KINDS, Issue, IssueKind, comes_from_writing
from airflow_provider_drift.model.phrases import clipped, counted, printable, some
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import require_person
from airflow_provider_drift.model.sources import Table

_ABSENT = (IssueKind.CONNECTION, IssueKind.EMPTY_SOURCE)


@dataclass(frozen=True)
class Rechecked:
    """The ids of issues by what became of them."""

    # With those of the same gate that nobody asked about.
    resolved: list[int]
    # Found again.
    remaining: list[int]
    # Neither found nor shown to be gone, with the reason. They stay as they were.
    unchecked: dict[int, str]
    # New or reopened.
    opened: list[int]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"unchecked": [{"id": n, "reason": why} for n, why in self.unchecked.items()]}

    def __str__(self) -> str:
        groups = {"resolved": self.resolved, "still there": self.remaining, "newly found": self.opened}
        lines = [
            f"{counted(len(ids), 'issue')} {word}: {', '.join(map(str, ids))}"
            for word, ids in groups.items()
            if ids
        ]
        lines += [f"Issue {number} could not be rechecked: {why}." for number, why in self.unchecked.items()]
        return "\n".join(map(printable, lines)) or "No open issue matches."


def recheck(
    issue_ids: int | Iterable[int] | None = None,
    *,
    contract: str | None = None,
    by: str,
    conn_id: str | None = None,
    dag_ids: Collection[str] | None = None,
    cancel: threading.Event | None = None,
) -> Rechecked:
    """Repeat the gates that found these open issues, a contract's, or all. No output is written.

    It reads the sources, so it belongs on a worker. For a relative path it changes directory meanwhile.

    :param by: the person who asks, for the history.
    :param conn_id: the store's connection.
    :param dag_ids: reach only what these DAGs reported.
    """
    require_person(by)
    ids = None if issue_ids is None else listed(issue_ids)
    where = store.IssueFilter(ids=ids, contract=contract, dag_ids=dag_ids)
    wanted = {issue.id: issue for issue in store.fetch_issues(where, conn_id=conn_id, limit=None)}
    for number in sorted(set(ids or ()) - wanted.keys()):
        # A closed issue needs no recheck, but a mistyped id must not look like good news.
        store.get_issue(number, conn_id=conn_id, dag_ids=dag_ids)
    common = Options(persist=True, store_conn_id=conn_id, cancel=cancel or threading.Event())
    resolved, found, opened, reasons = set[int](), set[int](), set[int](), dict[int, str]()
    # By issue, the new ones that its gate has found.
    beside: dict[int, dict[int, Issue]] = defaultdict(dict)
    for plan in store.plan_rechecks(where, conn_id=conn_id):
        try:
            gate = restore(plan.rerun)
            options = replace(common, recheck_of=plan.report_id, **gate.options)
            outcome = _repeat(gate, options, store.load_report(plan.report_id, conn_id=conn_id).report)
        except (ConfigError, ResourceError, UnreachableError) as error:
            reasons |= dict.fromkeys(plan.issue_ids, str(error).rstrip("."))
            continue
        recorded = record(outcome, options, by=by)
        found.update(recorded.issue_ids)
        resolved = resolved - set(recorded.issue_ids) | {issue.id for issue in recorded.resolved}
        new = {issue.id: issue for issue in (*recorded.opened, *recorded.reopened)}
        opened.update(new)
        for number in {*plan.issue_ids, *(issue.id for issue in recorded.resolved)}:
            beside[number].update((n, issue) for n, issue in new.items() if n not in wanted)
        for number in wanted.keys() & plan.issue_ids:
            reasons.setdefault(number, _doubt(wanted[number], gate, outcome))
    unchecked = {n: reasons[n] for n in sorted(reasons.keys() - resolved - found)}
    remaining = (found & wanted.keys()) - resolved
    lines = {n: f"The recheck could not check it: {why}.{_also(beside[n])}" for n, why in unchecked.items()}
    lines |= {n: f"The recheck found the fault again.{_also(beside[n])}" for n in remaining}
    lines |= {
        n: f"This fault is gone, but the recheck found {_named(beside[n])}."
        if beside[n]
        else "The fault is gone."
        for n in resolved
    }
    store.log_rechecks(lines, by=by, conn_id=conn_id)
    return Rechecked(sorted(resolved), sorted(remaining), unchecked, sorted(opened - resolved - remaining))


def _also(new: dict[int, Issue]) -> str:
    return f" It also found {_named(new)}." if new else ""


def _named(new: dict[int, Issue]) -> str:
    named = (f"issue {number} ({clipped(issue.message.rstrip('.'))})" for number, issue in new.items())
    return f"{counted(len(new), 'new issue')}: {some(named, len(new))}"


def _repeat(gate: Restored, options: Options, earlier: Report) -> Outcome:
    """Run all of the gate's checks: alone, one would report anew what another had reported for both."""
    try:
        with chdir(gate.folder) if gate.folder else nullcontext():
            outcome = run_gate([_as_now(check, earlier) for check in gate.checks], [], options)
    except OSError as error:
        raise ConfigError(f"{error.filename or 'a file'} cannot be used here: {error.strerror}") from None
    report = outcome.report
    # That a batch has since been archived, or is out of reach from here, is no fault of its data.
    known = {(issue.source, issue.kind) for issue in earlier.issues}
    absent = [i for i in report.issues if i.kind in _ABSENT and (i.source, i.kind) not in known]
    shown = [issue for issue in report.issues if issue not in absent]
    absent += _moved_on(earlier, report)
    absent += [issue for issue in earlier.issues if comes_from_writing(issue.check, issue.kind)]
    report = replace(report, issues=shown, filtered=report.filtered + len(absent))
    # With no sightings, it proposes nothing and records no baseline.
    return replace(outcome, report=report, hidden=[*outcome.hidden, *absent], sightings=[])


def _as_now(check: Check, earlier: Report) -> Check:
    """The batch may have been loaded since, and its own keys in the table are no fault of it."""
    if not (isinstance(check, DatatypeValidation) and isinstance(check.inherit, Table)):
        return check
    if check.mode != "append":
        return check
    if not any(
        issue.kind is IssueKind.DUPLICATE_KEY and "keys" not in issue.details for issue in earlier.issues
    ):
        return replace(check, mode="merge")
    if isinstance(check, Load) and earlier.loaded:
        raise ConfigError(f"its batch has been loaded, so all of its keys are now in {check.inherit.name}")
    return check


def _moved_on(earlier: Report, report: Report) -> list[Issue]:
    """Issues about messages that have left a topic's window. Today's messages cannot resolve them."""
    moved = set()
    for name, pinned in report.manifest.items():
        then = earlier.manifest.get(name, pinned).get("details", {}).get("offsets", {})
        now = pinned.get("details", {}).get("offsets", {})
        if any(start < stop and now.get(part, [stop])[0] > start for part, (start, stop) in then.items()):
            moved.add(name)
    text = "the topic no longer gives the messages that were checked"
    return [
        replace(issue, kind=IssueKind.EMPTY_SOURCE, message=text)
        for issue in earlier.issues
        if issue.source in moved and issue.kind.is_about_rows
    ]


def _doubt(issue: Issue, gate: Restored, outcome: Outcome) -> str:
    """Why an issue that was not found again may not have been resolved either."""
    if refusal := gate.refusals.get(issue.check):
        return refusal
    if comes_from_writing(issue.check, issue.kind):
        return "a recheck writes nothing, so only running the load again can tell"
    unread = [i for i in (*outcome.hidden, *outcome.report.issues) if i.kind in UNREAD_KINDS]
    unread.sort(key=lambda other: other.source != issue.source)
    return unread[0].message.rstrip(".") if unread else "the checks did not cover all that it is about"
