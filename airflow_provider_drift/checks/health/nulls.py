"""Finds the columns that earlier batches filled and this one leaves empty."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

from airflow_provider_drift.checks.health.limits import BatchFault
from airflow_provider_drift.checks.health.volume import LEAST_RECENT
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.report import Profile

# A column that some batch filled less than this is sparse, and may well be empty for a day.
LEAST_FILLED = 0.25
# A column has gone empty when it keeps less than this of its lowest earlier share of values.
KEPT = 0.7
# In a small batch, chance must explain the gap less often than this.
CHANCE = 1e-5


class Usual(NamedTuple):
    batches: int
    # Of rows with a value: the lowest share in any batch, and what is safe to assume of a new row.
    least: float
    likely: float

    @property
    def most_nulls(self) -> float:
        return 1 - self.least * KEPT


def usual(earlier: Sequence[Profile], path: str) -> Usual | None:
    """None if too few batches show the column, or if it is sparse."""
    # A key of JSON that has come may go again, and is then empty in every row.
    since = dropwhile(lambda one: path not in one["nulls"], earlier)
    telling = (one for one in since if path in one["nulls"] or not one.get("partial"))
    known = [(one["rows"], one["nulls"].get(path, one["rows"])) for one in telling]
    if len(known) < LEAST_RECENT or (least := min(1 - nulls / rows for rows, nulls in known)) < LEAST_FILLED:
        return None
    rows, nulls = map(sum, zip(*known, strict=True))
    return Usual(len(known), least, min(least, (rows - nulls) / (rows + 1)))


def emptied(profile: Profile, earlier: Sequence[Profile], absent: Sequence[str]) -> Iterator[BatchFault]:
    """:param absent: columns of earlier batches that no row of this one has."""
    rows, told = profile["rows"], list[str]()
    for path, nulls in sorted((profile["nulls"] | dict.fromkeys(absent, rows)).items()):
        if not nulls or (known := usual(earlier, path)) is None or nulls / rows <= known.most_nulls:
            continue
        if _chance(rows, 1 - nulls / rows, known.likely) > CHANCE or path.startswith(tuple(told)):
            continue
        told.append(f"{path}.")
        before = f"at most {1 - known.least:.1%}" if known.least < 1 else "none"
        sentence = (
            f"empty in {nulls:,} of {counted(rows, 'row')} ({nulls / rows:.0%}); "
            f"{known.batches} earlier batches had {before} empty"
        )
        yield BatchFault(IssueKind.NULL_SHARE, path, sentence, {"rows": rows, "nulls": nulls})


def _chance(rows: int, found: float, likely: float) -> float:
    """Chernoff's bound on so low a share among independent rows."""
    if found >= likely:
        return 1
    gaps = ((found, likely), (1 - found, 1 - likely))
    return math.exp(-rows * sum(share * math.log(share / usual) for share, usual in gaps if share))
