"""``run_checks``: a gate as a function."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

from airflow_provider_drift.gate.execution import run_gate
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.recording import record
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import instant
from airflow_provider_drift.model.sources import as_source


def run_checks(
    checks: Any = (),
    *,
    sources: Any = (),
    persist: bool = False,
    logical_date: datetime | date | str | None = None,
    fail_on: str = "critical",
    engine: Any = None,
    severity: Any = None,
    severities: Mapping[str, str] | None = None,
    samples: int = 20,
    memory_limit: str | int | None = None,
    threads: int | None = None,
    store_conn_id: str | None = None,
    base_dir: str | os.PathLike[str] | None = None,
    cancel: threading.Event | None = None,
) -> Report:
    """Run checks, reading each source once. Findings are in the report; only a bad declaration raises.

    :param sources: sources whose contracts imply further checks: drift, values and relationships.
    :param persist: honour the waivers in the store behind ``store_conn_id``, and record the report there.
    :param logical_date: the time that the batch stands for, in UTC unless it names a zone. By default now.
    :param fail_on: the lowest severity that blocks.
    :param engine: where the checks run.
    :param severity: report and store only issues of this severity, or of these. The verdict is unchanged.
    :param severities: other severities than the default, by kind, by field, or by ``"kind:field"``.
    :param samples: how many offending rows each issue shows.
    :param memory_limit: for the embedded engine, such as ``"2GB"``. Beyond it, it spills to disk.
    :param threads: for the embedded engine.
    :param base_dir: where the path of a contract is looked for before the working directory.
    :param cancel: set it from another thread to stop the run with a ``CancelledError``.
    """
    options = Options(
        fail_on=fail_on,
        engine=engine,
        severity=severity,
        severities=severities,
        samples=samples,
        memory_limit=memory_limit,
        threads=threads,
        store_conn_id=store_conn_id,
        base_dir=base_dir,
        persist=persist,
        is_dated=logical_date is not None,
        logical_date=instant("logical_date", logical_date) or datetime.now(UTC),
        cancel=cancel or threading.Event(),
    )
    outcome = run_gate(listed(checks), [as_source(source) for source in listed(sources)], options)
    if persist:
        record(outcome, options)
    return outcome.report
