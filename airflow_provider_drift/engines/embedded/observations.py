"""What walking one block yields. Rows are numbered within the block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_drift.checks.findings import Difference, Topic
from airflow_provider_drift.sources.cells import Positions, Run


@dataclass(frozen=True)
class Shown:
    """Where the offending values are: a position in a run for each offending row."""

    run: Run
    positions: Positions


@dataclass(frozen=True)
class RowFault:
    topic: Topic
    rows: Positions
    reasons: Sequence[str]
    # For each row, the number of its reason. None where there is one reason.
    faults: Positions | None = None
    shown: Shown | None = None
    # It holds only if another block of the same file has the field. Otherwise the field is missing.
    if_seen: bool = False

    def reason(self, place: int) -> str:
        return self.reasons[0 if self.faults is None else self.faults[place]]

    def all_reasons(self) -> pa.Array:
        reasons = pa.array(self.reasons, pa.string())
        return pa.repeat(reasons[0], len(self.rows)) if self.faults is None else reasons.take(self.faults)

    def without(self, others: Sequence[RowFault], *, by_reason: bool) -> RowFault | None:
        if len(self.rows) and not others:
            return self
        is_new = np.ones(len(self.rows), bool)
        for other in others:
            for reason in set(self.reasons) & set(other.reasons) if by_reason else [None]:
                is_new &= ~(self._has(reason) & np.isin(self.rows, other.rows[other._has(reason)]))
        if not is_new.any():
            return None
        return replace(
            self,
            rows=self.rows[is_new],
            faults=None if self.faults is None else self.faults[is_new],
            shown=self.shown and Shown(self.shown.run, self.shown.positions[is_new]),
        )

    def _has(self, reason: str | None) -> Any:
        fits = np.array([reason in (own, None) for own in self.reasons])
        return np.repeat(fits[0], len(self.rows)) if self.faults is None else fits[self.faults]


@dataclass(frozen=True)
class SchemaFault:
    topic: Topic
    difference: Difference
    # The rows that show it. None: it holds for every part of the block.
    rows: Positions | None = None
    shown: Shown | None = None
    # Only so many of each file's first rows count.
    within: int | None = None
    # What it becomes if another block of the same file has the field.
    unless_seen: bool = False
    then: Difference | None = None
