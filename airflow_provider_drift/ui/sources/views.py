"""Gathers what a source's page shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow_provider_drift import store
from airflow_provider_drift.checks.health.history import bands, profiles_of, spelled_band, try_limits
from airflow_provider_drift.checks.health.nulls import usual
from airflow_provider_drift.checks.health.volume import RECENT
from airflow_provider_drift.model.batches import Batch
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.run import ages_of
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.sources.inputs import SourceQuery
from airflow_provider_drift.ui.sources.plots import Plot, Point, plot

PLOTTED_COLUMNS = 12


def source(caller: Caller, query: SourceQuery) -> dict[str, Any]:
    found = store.source_batches(
        query.name, key=query.key, dag_id=query.dag_id, limit=query.batches, **caller.reading
    )
    limits: dict[str, Any] = {"min_rows": query.min_rows, "max_rows": query.max_rows}
    limits["fresh"] = ages_of(query.fresh) or None
    is_tried = any(limit is not None for limit in limits.values())
    return vars(found) | {
        "expected": bands(found.batches),
        "trial": try_limits(found.batches, **limits) if is_tried else None,
    }


def plots(batches: Sequence[Batch], expected: Sequence[Any]) -> dict[str, Any]:
    profiled = [(batch, batch.profile) for batch in batches if batch.profile]
    points = []
    for batch, band in zip(batches, expected, strict=True):
        if batch.profile:
            label = counted(rows := batch.profile["rows"], "row")
            label += f", expected {spelled_band(band)}" if band else ""
            low, high = band or (None, None)
            points.append(Point(batch, rows, low, high, label))
    shares: dict[str, list[float]] = {}
    for _, profile in profiled:
        for path, nulls in profile["nulls"].items() if profile["rows"] else ():
            shares.setdefault(path, []).append(nulls / profile["rows"])
    # Those whose share moves most come first.
    moving = sorted(
        (path for path in shares if any(shares[path])), key=lambda p: min(shares[p]) - max(shares[p])
    )
    return {
        "rows": plot(points, batches) if points else None,
        "nulls": {path: _nulls(path, batches) for path in moving[:PLOTTED_COLUMNS]},
        "unplotted": moving[PLOTTED_COLUMNS:],
        "filled": [path for path in shares if not any(shares[path])],
        "times": sorted({path for _, profile in profiled for path in profile["times"]}),
        "spelled": list(map(spelled_band, expected)),
    }


def _nulls(path: str, batches: Sequence[Batch]) -> Plot:
    points = []
    for place, batch in enumerate(batches):
        if batch.profile and batch.profile["rows"] and path in batch.profile["nulls"]:
            known = usual(profiles_of(batches[:place])[-RECENT:], path)
            share = batch.profile["nulls"][path] / batch.profile["rows"]
            points.append(Point(batch, share, None, known and known.most_nulls, f"{share:.1%} empty"))
    return plot(points, batches, top=1)
