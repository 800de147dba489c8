"""What a source's history makes usual, and what limits would have done to its batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import cast

from airflow_provider_drift.checks.health import limits
from airflow_provider_drift.checks.health.volume import Band, Count, band_of
from airflow_provider_drift.model.batches import Batch
from airflow_provider_drift.model.checks import BatchHealth
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.report import Profile
from airflow_provider_drift.model.run import instant


def wall_clock(date: datetime, zone: tzinfo) -> datetime:
    return date.astimezone(zone).replace(tzinfo=None)


def expected_rows(earlier: Sequence[Batch], at: datetime, zone: tzinfo = UTC) -> Band | None:
    """Until a new normal has a history of its own, it borrows the pattern of the batches before it."""
    usual = [batch for batch in earlier if batch.teaches]
    counts = [Count(wall_clock(b.logical_date, zone), cast(Profile, b.profile)["rows"]) for b in usual]
    start = max((place for place, batch in enumerate(usual) if batch.normal), default=0)
    if (band := band_of(counts[start:], wall_clock(at, zone))) or not start:
        return band
    then, now = (expected_rows(usual[:start], date, zone) for date in (usual[start].logical_date, at))
    if not (then and now):
        return None
    rows, since = counts[start].rows, limits.spelled_time(usual[start].logical_date)
    scale = rows / max(then.centre, 1)
    low, high = min(int(now.low * scale), rows), int(now.high * scale) + 1
    basis = f"the new normal began on {since} with {rows:,}"
    return replace(now, low=low, high=high, centre=now.centre * scale, basis=basis)


def profiles_of(earlier: Sequence[Batch]) -> list[Profile]:
    return [batch.profile for batch in earlier if batch.profile and batch.teaches]


@dataclass(frozen=True)
class Trial:
    """What limits would have done to past batches."""

    # The report of each batch that they would have blocked, with the reason.
    blocked: dict[int, str]
    # How many of those passed at the time.
    newly: int
    judged: int
    # The batches whose profile does not tell.
    unknown: int

    def __str__(self) -> str:
        past = "1 past batch" if self.judged == 1 else f"{self.judged:,} past batches"
        said = f"These limits would have blocked {len(self.blocked):,} of {past}"
        said += f", of which {self.newly:,} passed at the time." if self.blocked else "."
        return said + (
            f" For {counted(self.unknown, 'other')}, the profile lacks the rows or times to tell."
            * bool(self.unknown)
        )


def try_limits(
    batches: Sequence[Batch],
    *,
    min_rows: int | None = None,
    max_rows: int | None = None,
    fresh: Mapping[str, timedelta] | None = None,
) -> Trial:
    # Refuses what a gate would refuse.
    BatchHealth("trial", min_rows=min_rows, max_rows=max_rows, fresh=fresh)
    blocked, newly, unknown = {}, 0, 0
    for batch in batches:
        if (profile := batch.profile) is None:
            unknown += 1
            continue
        faults, is_known = [limits.beyond_limits(profile["rows"], min_rows, max_rows)], True
        end = instant("end", profile.get("interval_end")) or batch.logical_date
        for path, age in (fresh or {}).items():
            newest = instant(path, profile["times"].get(path, [None])[-1])
            # The range ends with a placeholder, which hides the newest real time.
            if newest is None or newest >= limits.horizon(end):
                is_known = False
                continue
            faults.append(
                limits.stale(path, newest, end, age, is_date=newest.time() == time(), is_secret=False)
            )
        if reasons := [f"{f.field}: {f.sentence}" if f.field else f.sentence for f in faults if f]:
            blocked[batch.report_id] = ". ".join(reasons)
            newly += not batch.blocked
        unknown += not (reasons or is_known)
    return Trial(blocked, newly, len(batches) - unknown, unknown)


def bands(batches: Sequence[Batch]) -> list[list[int | None] | None]:
    """For each batch, the fewest and most rows that its gate let pass, or else that history made usual."""
    found: list[list[int | None] | None] = []
    for place, batch in enumerate(batches):
        if batch.profile and "expected" in batch.profile:
            found.append(batch.profile["expected"])
        else:
            band = expected_rows(batches[:place], batch.logical_date)
            found.append([band.low, band.high] if band else None)
    return found


def spelled_band(band: Sequence[int | None] | None) -> str | None:
    if band is None:
        return None
    return f"{band[0] or 0:,} or more" if band[1] is None else f"{band[0] or 0:,} to {band[1]:,}"
