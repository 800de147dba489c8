"""The band of rows that earlier batches make usual for a date.

The centre is the median of the last batches at the same time of the week, times how much larger or smaller
than their own medians the latest batches were. Dates are local and have no zone.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
# Batches at the same time of the week: how many count, and how many it takes.
PEERS, LEAST_PEERS = 8, 3
# The latest batches, which show growth.
LATEST = 7
# The batches that show the schedule, and that stand in while there are too few peers.
RECENT, LEAST_RECENT = 28, 5
# However steady a source is, these shares of the centre pass. A holiday takes away more than a rush adds.
LEAST_SHARE, MOST_SHARE = 0.62, 1.5
# The width of the band for a noisy source, in robust standard deviations.
DEVIATIONS = 4
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Count(NamedTuple):
    date: datetime
    rows: int


@dataclass(frozen=True)
class Band:
    low: int
    high: int
    centre: float
    # What it was learned from, as the end of a message.
    basis: str


def _cadence(dates: Sequence[datetime]) -> timedelta:
    gaps = sorted(later - earlier for earlier, later in pairwise(dates[-RECENT:]) if later > earlier)
    # A short one, since missing batches leave long ones.
    return gaps[len(gaps) // 5] if gaps else DAY


def _slots(dates: Sequence[datetime], at: datetime) -> Callable[[datetime], int]:
    """Numbers the times of the week, with 0 for that of ``at``. Batches rarer than weekly all get 0."""
    cadence = _cadence(dates)
    steps = 1 if cadence > WEEK + DAY else 7 * round(DAY / min(max(cadence, HOUR), DAY))
    return lambda date: round((date - at) / WEEK * steps) % steps


def relevant(dates: Sequence[datetime], at: datetime) -> list[int]:
    """The places among earlier dates, in order, of the batches worth loading to judge the one at ``at``."""
    slot_of, places = _slots(dates, at), defaultdict(list)
    for place, date in enumerate(dates):
        places[slot_of(date)].append(place)
    # Some to spare, since not every batch has a profile to learn from.
    peers = (places[slot][-PEERS - 4 :] for slot in {0, *map(slot_of, dates[-LATEST - 2 :])})
    return sorted(set(range(len(dates))[-RECENT:]).union(*peers))


def band_of(earlier: Sequence[Count], at: datetime) -> Band | None:
    """None with too little history. ``earlier`` is in the order of its dates."""
    dates = [one.date for one in earlier]
    slot_of, by_slot = _slots(dates, at), defaultdict(list)
    for one in earlier:
        by_slot[slot_of(one.date)].append(one.rows)
    if len(peers := by_slot[0][-PEERS:]) < LEAST_PEERS:
        # After a backfill out of order, a week of history may still lack this time of the week.
        is_unseen = not peers and len(earlier) < RECENT
        if len(earlier) < LEAST_RECENT or at - dates[0] < WEEK or is_unseen:
            return None
        return _early_band(earlier[-RECENT:], peers, at)
    latest = [(slot_of(one.date), one.rows) for one in earlier[-LATEST:]]
    groups = {slot: by_slot[slot][-PEERS:] for slot in {0, *(slot for slot, _ in latest)}}
    # One more than the rows, so that a quiet hour divides nothing by zero.
    growth = median((rows + 1) / (median(groups[slot]) + 1) for slot, rows in latest)
    centre = max((median(peers) + 1) * growth - 1, 0)
    reach = math.exp(DEVIATIONS * _noise(list(groups.values()), math.log1p))
    low, high = _limits(centre, centre, reach, list(groups.values()))
    basis = f"the last {len(peers)} {_called(_cadence(dates), at)} had {_span(peers)}"
    if abs(growth - 1) >= 0.1:
        basis += (
            f", and the latest batches were {abs(growth - 1):.0%} {'larger' if growth > 1 else 'smaller'}"
        )
    return Band(low, high, centre, basis)


def _early_band(recent: Sequence[Count], peers: Sequence[int], at: datetime) -> Band:
    """Until this time of the week has shown its own size, any size of a similar day is usual."""
    is_weekend = at.weekday() > 4
    alike = [one.rows for one in recent if (one.date.weekday() > 4) == is_weekend]
    days = " on weekends" if is_weekend else " on weekdays"
    if not peers or len(alike) < 2:
        alike, days = [one.rows for one in recent], ""
    seen = [*alike, *peers]
    low, high = _limits(min(seen), max(seen), 1, [alike])
    return Band(low, high, median(peers or alike), f"recent batches{days} had {_span(seen)}")


def _noise(groups: Sequence[Sequence[int]], scale: Callable[[float], float]) -> float:
    """A standard deviation from the steps between neighbours, which growth and a holiday hardly move."""
    steps = [scale(later) - scale(earlier) for rows in groups for earlier, later in pairwise(rows)]
    trend = median(steps)
    # Of normal noise, two steps in three are below 1.37 standard deviations.
    return sorted(abs(step - trend) for step in steps)[len(steps) * 2 // 3] / 1.37


def _limits(least: float, most: float, reach: float, groups: Sequence[Sequence[int]]) -> tuple[int, int]:
    """The widest of the usual shares, the factor ``reach``, and what chance does to small counts."""
    # The square root of a count of random arrivals has a standard deviation of a half.
    chance = DEVIATIONS * min(_noise(groups, math.sqrt), 0.5)
    low = min(least * LEAST_SHARE, least / reach, max(math.sqrt(least) - chance, 0) ** 2, least - 1)
    high = max(most * MOST_SHARE, most * reach, (math.sqrt(most) + chance) ** 2, most + 1)
    return max(math.ceil(low), 0), math.floor(high)


def _called(cadence: timedelta, at: datetime) -> str:
    if cadence > WEEK + DAY:
        return "batches"
    return f"{_WEEKDAYS[at.weekday()]}s" + (f" at {at:%H:%M}" if cadence < DAY * 2 / 3 else "")


def _span(rows: Sequence[int]) -> str:
    return f"{min(rows):,}" + (f" to {max(rows):,}" if max(rows) > min(rows) else "")
