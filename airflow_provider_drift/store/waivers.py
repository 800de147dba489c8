"""Which findings a waiver covers.

A finding is boiled down to its faults: fingerprints of what is wrong, without what differs from day to
day. A waiver keeps those that the person saw, and covers a later finding only if it has no other.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.issue import MASK, Issue, IssueKind, Sample
from airflow_provider_drift.model.phrases import shape
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.store import clock
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.database import reading, rows_among
from airflow_provider_drift.store.identity import Scopes, find_origin, input_digest, pins_content, references
from airflow_provider_drift.store.tables import issues as issues_table
from airflow_provider_drift.store.tables import waivers
from airflow_provider_drift.store.values import Waiver

_FACTS = ("expected", "found", "change", "renamed_to", "reference")


def find_waivers(
    issues: Sequence[Issue],
    manifest: Mapping[str, Pinned],
    *,
    conn_id: str | None = None,
    run: RunRef | None = None,
    recheck_of: int | None = None,
) -> list[Waiver | None]:
    """Return, for each of a gate's issues, the waiver that covers it or None.

    ``manifest``, ``run`` and ``recheck_of`` are those that ``record_report`` will get.
    """
    if not issues:
        return []
    with reading(conn_id) as connection:
        now = clock.now()
        origin = find_origin(connection, run, recheck_of, now)
        scopes = Scopes(connection, origin, manifest, ((issue.check, issue.source) for issue in issues))
        identities = [scopes.identity(issue) for issue in issues]
        live = live_waivers(connection, identities, now)
    return [
        covering(live[key], faults(issue, manifest)) for key, issue in zip(identities, issues, strict=True)
    ]


def live_waivers(connection: sa.Connection, identities: Iterable[str], now: datetime) -> dict[str, list[Any]]:
    query = sa.select(issues_table.c.identity, waivers).join(waivers).where(waivers.c.expires_at > now)
    live = defaultdict(list)
    for row in rows_among(connection, query, issues_table.c.identity, set(identities)):
        live[row.identity].append(row)
    return live


def covering(live: Iterable[Any], found: set[str]) -> Waiver | None:
    fitting = [row for row in live if found <= set(row.faults)]
    if (row := max(fitting, key=lambda row: row.expires_at, default=None)) is None:
        return None
    return Waiver(row.issue_id, row.actor, row.reason, row.granted_at, row.expires_at)


def faults(issue: Issue, manifest: Mapping[str, Pinned]) -> set[str]:
    facts = (issue.severity, issue.contract, {name: issue.details.get(name) for name in _FACTS})
    pinned = manifest.get(issue.source)
    if issue.kind.is_about_rows:
        return _row_faults(issue, facts, [pinned, *references(issue.check, manifest)])
    if issue.kind in (IssueKind.MISSING_FIELD, IssueKind.EXTRA_FIELD):
        return {fingerprint(facts)}
    if issue.kind in (IssueKind.TYPE_CHANGED, IssueKind.LAYOUT_CHANGED):
        return {fingerprint(facts, None if issue.details.get("found") else issue.message)}
    # What went unread is waived for these very files, and for no later batch.
    return {fingerprint(facts, issue.message, pinned and (pinned["location"], input_digest(pinned)))}


def _row_faults(issue: Issue, facts: Any, inputs: list[Pinned | None]) -> set[str]:
    shown = Counter(fingerprint(facts, _evidence(sample)) for sample in issue.samples)
    if len(issue.samples) >= max(issue.count, 1) and not any(map(_is_masked, issue.samples)):
        # Every row is in evidence, so the waiver still holds after some of them are mended.
        return {fingerprint(row, repeat) for row, times in shown.items() for repeat in range(times)}
    digests = [pinned and input_digest(pinned) for pinned in inputs]
    return {fingerprint(facts, issue.count, digests, None if all(map(pins_content, inputs)) else shown)}


def _evidence(sample: Sample) -> Any:
    row = sample.get("key") or sample.get("location")
    return row, sample.get("values"), sample.get("reference_values"), sample.get("reason")


def _is_masked(sample: Sample) -> bool:
    texts = [
        sample.get("key"),
        *sample.get("values", {}).values(),
        *sample.get("reference_values", {}).values(),
    ]
    return any(MASK in text or shape(text) == text for text in texts if text)
