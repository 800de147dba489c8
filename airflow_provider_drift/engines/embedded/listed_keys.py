"""Proving most rows innocent with Arrow's hash table, where the reference is small enough for one thread.

Rows that it cannot clear go on to ``checks.keys``. A clean, small gate so never starts DuckDB.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.engines.embedded.spool import Spool, Spools
from airflow_provider_drift.sources.cells import Positions

MAX_ROWS = 1_000_000


def _where(mask: pa.ChunkedArray) -> Positions:
    return np.flatnonzero(mask.to_numpy())


class ListedKeys:
    def __init__(self, spools: Spools) -> None:
        self._spools = spools

    def _spool(self, rows: Rows) -> Spool | None:
        spool = self._spools.behind(rows.relation)
        if spool is None or spool.has_spilled or spool.size > MAX_ROWS or len(rows.key) > 1:
            return None
        # Arrow tells 0.0 from -0.0, and SQL does not.
        return None if pa.types.is_floating(spool.types[rows.key[0].name]) else spool

    def _only(self, rows: Rows, spool: Spool, chosen: Positions) -> Rows:
        kept, start = self._spools.new(spool.types), 0
        for piece in spool.pieces():
            first, last = np.searchsorted(chosen, [start, start + piece.size])
            if first < last:
                kept.add(piece.take(chosen[first:last] - start))
            start += piece.size
        return replace(rows, relation=kept.relation)

    def repeats(self, rows: Rows) -> Rows | None:
        if (spool := self._spool(rows)) is None:
            return rows
        keys = spool.column(rows.key[0].name)
        return None if pc.count_distinct(keys).as_py() == len(keys) - keys.null_count else rows

    def unpaired(self, rows: Rows, reference: Rows) -> tuple[Rows, Rows] | None:
        """Keep the rows that lack a partner or differ from it in a value, and the partners of those."""
        own, other = self._spool(rows), self._spool(reference)
        if own is None or other is None:
            return rows, reference
        pairs = zip([*rows.key, *rows.values], [*reference.key, *reference.values], strict=True)
        (keys, known), *values = columns = [
            (own.column(one.name), other.column(two.name)) for one, two in pairs
        ]
        if any(ours.type != theirs.type for ours, theirs in columns):
            return rows, reference
        partner = pc.index_in(keys, known, skip_nulls=True)
        is_suspect = partner.is_null()
        for ours, theirs in values:
            theirs = theirs.take(partner)
            differs = pc.coalesce(pc.not_equal(ours, theirs), pc.xor(ours.is_null(), theirs.is_null()))
            is_suspect = pc.or_(is_suspect, differs)
        suspects = _where(pc.and_(is_suspect, keys.is_valid()))
        if not len(suspects):
            return None
        partners = _where(pc.is_in(known, keys.take(suspects)))
        return self._only(rows, own, suspects), self._only(reference, other, partners)
