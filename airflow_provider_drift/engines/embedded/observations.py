"""What walking one block yields. Rows are numbered within the block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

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
