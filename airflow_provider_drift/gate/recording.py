"""A gate's calls to the store: waivers and earlier batches, then the report and its proposals."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from airflow_provider_drift.gate.options import Options, Outcome
from airflow_provider_drift.gate.serialize import describe
from airflow_provider_drift.model.batches import History
from airflow_provider_drift.model.errors import StoreError
from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.report import Identity, Pinned
from airflow_provider_drift.model.sources import Source

if TYPE_CHECKING:
    from airflow_provider_drift.registry import Proposal
    from airflow_provider_drift.store import Recorded, Waiver

log = logging.getLogger(__name__)


def _reporter(options: Options) -> dict[str, Any]:
    """Tells the store who asks, and for which time."""
    return {
        "conn_id": options.store_conn_id,
        "run": options.run,
        "recheck_of": options.recheck_of,
        "logical_date": options.logical_date if options.run or options.is_dated else None,
    }


def with_waivers(issues: Sequence[Issue], manifest: Mapping[str, Pinned], options: Options) -> list[Issue]:
    """Mark each issue as waived, or with why its waiver falls short. If the store fails, none is waived."""
    if not options.persist or not issues:
        return list(issues)
    from airflow_provider_drift.store import weigh_waivers

    try:
        waivers = weigh_waivers(issues, manifest, **_reporter(options))
    except StoreError as error:
        log.warning("Waivers could not be looked up. %s", error)
        return list(issues)
    return [
        replace(issue, details=issue.details | _marks(waiver)) if waiver else issue
        for issue, waiver in zip(issues, waivers, strict=True)
    ]


def _marks(waiver: Waiver | str) -> dict[str, object]:
    if isinstance(waiver, str):
        return {"not_waived": waiver}
    return {"waived": {"by": waiver.by, "reason": waiver.reason, "until": waiver.until.isoformat()}}


def last_passed_columns(identity: Identity, source: Source, options: Options) -> Sequence[str]:
    """The order of a text source's columns in the passed batch that this one follows, if there is one."""
    if not options.persist:
        return ()
    from airflow_provider_drift.store import passed_batches

    batches = passed_batches(identity, **_reporter(options))
    known = (one["columns"] for one in batches if "columns" in one and one["conn_id"] == source.conn_id)
    return next(known, ())


def history_of(identity: Identity, digest: str | None, options: Options) -> History:
    from airflow_provider_drift.store import batch_history

    return batch_history(identity, digest, zone=ZoneInfo(options.zone), **_reporter(options))


def accepts_drift(outcome: Outcome, options: Options) -> bool:
    """Whether a contract that opts in has taken the batch's changes, so that it must be judged again."""
    if not outcome.sightings or options.recheck_of is not None:
        return False
    from airflow_provider_drift.registry.runs import accept_at_run_time

    return accept_at_run_time(
        outcome.sightings, run=options.run, logical_date=options.logical_date, conn_id=options.store_conn_id
    )


def file_proposals(outcome: Outcome, options: Options) -> list[Proposal]:
    if not outcome.sightings:
        return []
    from airflow_provider_drift.registry.runs import record_sightings

    filed = record_sightings(
        outcome.sightings, run=options.run, logical_date=options.logical_date, conn_id=options.store_conn_id
    )
    for one in filed:
        log.info("Proposal %d to change the contract %r is %s.", one.id, one.name, one.state)
    return filed


def record(outcome: Outcome, options: Options, *, by: str | None = None) -> Recorded:
    from airflow_provider_drift.store import record_report

    if outcome.store_failure:
        raise outcome.store_failure
    # First, so that whoever hears of an issue finds its proposal.
    filed = file_proposals(outcome, options)
    recorded = record_report(
        outcome.report,
        rerun=describe(outcome, options) if options.recheck_of is None else None,
        hidden=outcome.hidden,
        by=by,
        **_reporter(options),
    )
    return replace(recorded, proposals={one.id: one.state.value for one in filed})
