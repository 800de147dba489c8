"""Going through the kept columns of a source, to keep only the rows that a proof could not clear."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.engines.base import Workspace
from airflow_provider_drift.engines.embedded.pieces import Piece
from airflow_provider_drift.engines.embedded.spool import Spool, Spools
from airflow_provider_drift.engines.workers import in_order, pool_of

Result = TypeVar("Result")


class Sifter:
    def __init__(self, spools: Spools, workspace: Workspace) -> None:
        self.spools, self._workspace = spools, workspace

    def each(self, spool: Spool, work: Callable[[Piece], Result]) -> Iterator[Result]:
        return self.all([partial(work, piece) for piece in spool.pieces()])

    def all(self, jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
        """NumPy and Arrow let go of Python's lock, so the jobs are done side by side."""
        if len(jobs) < 2:
            yield from (job() for job in jobs)
            return
        with pool_of(threads := self._workspace.threads, lambda: None) as pool:
            yield from in_order(map(pool.submit, jobs), 2 * threads, self._workspace.cancel)

    def _only(self, rows: Rows, spool: Spool, pieces: Iterable[Piece]) -> tuple[Rows, int]:
        kept = self.spools.new(spool.types)
        for piece in pieces:
            kept.add(piece)
        return replace(rows, relation=kept.relation), kept.size

    def chosen(self, rows: Rows, spool: Spool, choose: Callable[[Piece], Any]) -> tuple[Rows, int]:
        return self._only(rows, spool, self.each(spool, lambda piece: piece.only(choose(piece))))

    def suspects(self, rows: Rows, spool: Spool, is_suspect: Callable[[Piece], Any]) -> Rows | None:
        suspects, count = self.chosen(rows, spool, is_suspect)
        return suspects if count else None

    def marked(self, rows: Rows, spool: Spool, marks: Any) -> Rows:
        """:param marks: for each row of the spool, whether to keep it."""
        parts = np.split(marks, np.cumsum([piece.size for piece in spool.pieces()]))
        pieces = map(Piece.only, spool.pieces(), parts)
        return self._only(rows, spool, pieces)[0]
