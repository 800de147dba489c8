"""What goes into one run of a gate beside its checks, and what comes out."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field as default
from datetime import UTC, datetime
from typing import Any

from airflow_provider_drift.model.checks import Check, require_positive
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, StoreError
from airflow_provider_drift.model.issue import Issue, Severity
from airflow_provider_drift.model.progress import OnProgress
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.model.secrets import Secrets
from airflow_provider_drift.model.stored import Sighting

MAX_SAMPLES = 10_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """As ``run_checks`` describes them."""

    fail_on: str = "critical"
    engine: Any = None
    severity: Any = None
    severities: Mapping[str, str] | None = None
    samples: int = 20
    memory_limit: str | int | None = None
    threads: int | None = None
    store_conn_id: str | None = None
    base_dir: str | os.PathLike[str] | None = None
    # Whether the store has a say: its waivers count, and the caller will record the outcome.
    persist: bool = False
    run: RunRef | None = None
    # The time that the batch stands for, which orders it among the batches of its source.
    logical_date: datetime = default(default_factory=lambda: datetime.now(UTC))
    # Whether a caller outside any DAG gave it. Otherwise all its calls of one day are about one batch.
    is_dated: bool = False
    # The id of the stored report whose checks these repeat. Such a run writes no output.
    recheck_of: int | None = None
    progress: OnProgress | None = None
    # Those in the declarations. ``run_gate`` finds them.
    secrets: Secrets = default(default_factory=Secrets)
    cancel: threading.Event = default(default_factory=threading.Event)

    def __post_init__(self) -> None:
        require_positive(threads=self.threads)
        Severity.parse_filter([self.fail_on, *(self.severities or {}).values()])
        Severity.parse_filter(self.severity)
        if not isinstance(self.samples, int) or not 0 <= self.samples <= MAX_SAMPLES:
            raise ConfigError(f"samples lies between 0 and {MAX_SAMPLES:,}. For all rows, use evidence=.")


@dataclass(frozen=True)
class Outcome:
    report: Report
    # What a severity filter left out of the report.
    hidden: list[Issue]
    # Every check that ran, those that ``sources=`` implied too.
    checks: list[Check]
    # By source name, what it was checked against.
    contracts: dict[str, Contract]
    # For the registry, if the run is to be recorded.
    sightings: list[Sighting] = default(default_factory=list)
    # Those in ``checks``. All else has them masked.
    secrets: Secrets = default(default_factory=Secrets)
    # Why the store could not say what an earlier batch was like. The verdict must then not be acted on.
    store_failure: StoreError | None = None
    # What the report calls each of ``checks``.
    names: list[str] = default(default_factory=list)
