"""Finds the issues that 0.1.0 stored by source name alone, so that a new run can continue them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.model.sources import location_digest
from airflow_provider_drift.store import documents
from airflow_provider_drift.store.database import rows_among
from airflow_provider_drift.store.tables import NO_KEY, issues, occurrences, reports, sightings


@dataclass(frozen=True)
class OldIssue:
    """An old issue, as its last report had it."""

    row: Any
    findings: list[Issue]
    # That report's manifest, under the names and identities of today's.
    manifest: dict[str, Pinned]
    # Today's name for the check.
    check: str
    pinned: Pinned


def is_former_name(old: str, pinned: Pinned) -> bool:
    """Whether 0.1.0 gave this source that name, which then began with the folder of its bundle's version."""
    identity = pinned["source"]
    return old == identity["name"] or ("bundle" in identity and old.endswith(f"/{identity['name']}"))


def old_issues(
    connection: sa.Connection, run: RunRef | None, manifest: Mapping[str, Pinned]
) -> Iterator[OldIssue]:
    """An issue that several DAGs shared goes to the one that saw it last, whose evidence it shows."""
    pins = {entry: pinned for entry, pinned in manifest.items() if "source" in pinned}
    names = {pinned["source"]["name"] for pinned in pins.values()}
    query = sa.select(issues, occurrences.c.findings, reports.c.run, reports.c.slot, reports.c.outline)
    query = query.select_from(issues.join(sightings).join(reports)).where(issues.c.source_key == NO_KEY)
    query = query.join(occurrences, occurrences.c.id == sightings.c.occurrence_id).order_by(occurrences.c.id)
    if run and any("bundle" in pinned["source"] for pinned in pins.values()):
        rows = list(
            connection.execute(query.where(issues.c.source.in_(names) | (reports.c.dag_id == run.dag_id)))
        )
    else:
        rows = rows_among(connection, query, issues.c.source, names)
    outlines: dict[str, Any] = {}
    for row in {row.id: row for row in rows}.values():
        findings = [Issue.from_dict(finding) for finding in row.findings.values()]
        if not any(is_former_name(findings[0].source, pinned) for pinned in pins.values()):
            continue
        if row.outline not in outlines:
            outlines[row.outline] = documents.load(connection, row.outline)["manifest"]
        then, check = {}, findings[0].check
        for entry, pinned in pins.items():
            old = entry if entry in outlines[row.outline] else None
            if old := old or next(
                (name for name in outlines[row.outline] if is_former_name(name, pinned)), None
            ):
                then[entry] = outlines[row.outline][old] | {"source": pinned["source"]}
                check = check.replace(old, entry)
        is_own_task = bool(run and row.run) and all(
            row.run[name] == getattr(run, name) for name in ("dag_id", "task_id")
        )
        heirs = (
            pins[entry]
            for entry, old_pin in then.items()
            if is_former_name(findings[0].source, old_pin)
            and check in (*old_pin["source"]["checks"], *old_pin["source"]["reference_of"])
            and _is_heir(old_pin, pins[entry], is_own_task=is_own_task)
        )
        if heir := next(heirs, None):
            yield OldIssue(row, findings, then, check, heir)


def _is_heir(then: Pinned, now: Pinned, *, is_own_task: bool) -> bool:
    places = {(pinned["conn_id"], location_digest(sorted(pinned["location"]))) for pinned in (then, now)}
    return len(places) == 1 or is_own_task
