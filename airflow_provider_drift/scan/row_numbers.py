"""Numbers all records of a source in one sequence, ``at``, and maps a number back to file and row."""

from __future__ import annotations

from array import array

import numpy as np
import pyarrow as pa

from airflow_provider_drift.model.issue import Sample
from airflow_provider_drift.sources.base import Block, Opened
from airflow_provider_drift.sources.cells.base import Positions


class Places:
    def __init__(self, opened: Opened) -> None:
        self._opened = opened
        self.total = 0
        # How many records of each part have come so far.
        self.counts = np.zeros(len(opened.parts), np.int64)
        # For each stretch of one part: its first ``at``, the part, and the records of the part before it.
        self._stretches = array("q"), array("q"), array("q")

    def add(self, block: Block) -> int:
        """Number the block's records, and return the first number."""
        first, parts = self.total, np.asarray(block.parts, np.int64)
        for known, more in zip(
            self._stretches, (first + block.starts[:-1], parts, self.counts[parts]), strict=True
        ):
            known.frombytes(more.tobytes())
        self.counts[parts] += np.asarray(block.counts, np.int64)
        self.total += int(block.starts[-1])
        return first

    def stretches(self) -> list[bytes]:
        return [known.tobytes() for known in self._stretches]

    def extend(self, stretches: list[bytes]) -> None:
        """Take over the places of a scan whose numbers are all higher."""
        for known, more in zip(self._stretches, stretches, strict=True):
            known.frombytes(more)

    def find(self, at: Positions) -> tuple[Positions, Positions]:
        """The part of each record, and its row counted from 1."""
        starts, parts, before = (np.frombuffer(known, np.int64) for known in self._stretches)
        stretch = np.searchsorted(starts, at, side="right") - 1
        return parts[stretch], at - starts[stretch] + before[stretch] + 1

    def sample(self, at: int) -> Sample:
        parts, rows = self.find(np.array([at]))
        return self._opened.sample(int(parts[0]), int(rows[0]))

    def origins(self, at: Positions) -> tuple[pa.Array, pa.Array]:
        parts, rows = self.find(at)
        distinct, inverse = np.unique(parts, return_inverse=True)
        names = pa.array([self._opened.parts[part] for part in distinct.tolist()], pa.string())
        return names.take(inverse), pa.array(self._opened.row_numbers(parts, rows))
