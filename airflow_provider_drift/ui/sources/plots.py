"""Places batches on a plot. Positions are percentages, so that the plot takes any width."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from airflow_provider_drift.model.batches import Batch


class Point(NamedTuple):
    batch: Batch
    value: float
    # What would have passed. None for an open end, or for both if nothing is known.
    low: float | None
    high: float | None
    label: str


@dataclass(frozen=True)
class Plot:
    points: list[Point]
    top: float
    start: float
    seconds: float
    # Of each batch's piece of the band.
    width: float

    def x(self, batch: Batch) -> float:
        return round((batch.logical_date.timestamp() - self.start) / self.seconds * 100, 3)

    def y(self, value: float) -> float:
        return round(100 - min(value / self.top, 1) * 100, 2)


def plot(points: list[Point], batches: Sequence[Batch], *, top: float | None = None) -> Plot:
    """:param batches: they give the axis of time, which all plots of a page share."""
    times = sorted({batch.logical_date.timestamp() for batch in batches})
    step = median([later - earlier for earlier, later in pairwise(times)] or [1])
    seconds = times[-1] - times[0] + step
    if top is None:
        most = max(1, *(point.value for point in points))
        # A limit far above every batch would flatten them.
        most = max(most, min(2 * most, max(point.high or 0 for point in points)))
        unit = 2 * 10 ** max(math.floor(math.log10(most)) - 1, 0)
        top = (most // unit + 1) * unit
    return Plot(points, top, times[0] - step / 2, seconds, round(step / seconds * 100, 3))
