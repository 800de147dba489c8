"""A gate's dealings with the store: waivers before its verdict, and the record after it."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from airflow_provider_drift.gate.options import Options, Outcome
from airflow_provider_drift.model.errors import StoreError
from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.report import Pinned

if TYPE_CHECKING:
    from airflow_provider_drift.store import Recorded

log = logging.getLogger(__name__)


def with_waivers(issues: Sequence[Issue], manifest: Mapping[str, Pinned], options: Options) -> list[Issue]:
    """Mark the issues that a person has waived. If the store cannot tell, none is."""
    if not options.persist or not issues:
        return list(issues)
    from airflow_provider_drift.store import find_waivers

    try:
        waivers = find_waivers(
            issues, manifest, conn_id=options.store_conn_id, run=options.run, recheck_of=options.recheck_of
        )
    except StoreError as error:
        log.warning("Waivers could not be looked up. %s", error)
        return list(issues)
    return [
        replace(
            issue,
            details=issue.details
            | {"waived": {"by": w.by, "reason": w.reason, "until": w.until.isoformat()}},
        )
        if w
        else issue
        for issue, w in zip(issues, waivers, strict=True)
    ]


def record(outcome: Outcome, options: Options, *, by: str | None = None) -> Recorded:
    from airflow_provider_drift.store import record_report

    return record_report(
        outcome.report,
        conn_id=options.store_conn_id,
        run=options.run,
        hidden=outcome.hidden,
        recheck_of=options.recheck_of,
        by=by,
    )
