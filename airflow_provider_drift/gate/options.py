"""The ``Options`` and the ``Outcome`` of one gate run, and the default threads and memory."""

from __future__ import annotations

import math
import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field as default
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_provider_drift.model.checks import Check
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, StoreError, suggest
from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.options import GATE_OPTIONS, GateOptions
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import OnProgress, RunRef, instant, zone_name
from airflow_provider_drift.model.secrets import Secrets
from airflow_provider_drift.model.stored import Sighting

if TYPE_CHECKING:
    from airflow_provider_drift.scan.batch import CheckedBatch

DEFAULT_MEMORY = 1 << 30
LEAST_MEMORY = 256_000_000
# Python's lock keeps more threads than this from helping.
MOST_THREADS = 8
CGROUP = Path("/sys/fs/cgroup")
# What a function such as ``run_checks`` takes.
CALL_OPTIONS = (*GATE_OPTIONS, "persist", "logical_date", "store_conn_id", "base_dir", "cancel")


def _limits(*files: str) -> list[int]:
    """The numbers in those of the control group's files that exist. "max" and -1 mean no limit."""
    words = [word for name in files if (path := CGROUP / name).is_file() for word in path.read_text().split()]
    return [int(word) for word in words] if all(map(str.isdigit, words)) else []


def usable_threads(asked: int | None) -> int:
    if asked is not None:
        return asked
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _limits("cpu.max") or _limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, MOST_THREADS, math.ceil(quota[0] / quota[1]) if len(quota) == 2 else cores)


def usable_memory(asked: str | int | None) -> int:
    if asked is None:
        granted = _limits("memory.max") or _limits("memory/memory.limit_in_bytes")
        return max(LEAST_MEMORY, min([DEFAULT_MEMORY, *(limit // 2 for limit in granted)]))
    size = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([KMGT]?)(I?)B?\s*", str(asked).upper())
    total = int(float(size[1]) * (1024 if size[3] else 1000) ** " KMGT".index(size[2] or " ")) if size else 0
    if total < LEAST_MEMORY:
        raise ConfigError(f"memory_limit is a size from '256MB' up, such as '2GB', not {asked!r}.")
    return total


@dataclass(frozen=True, kw_only=True)
class Options(GateOptions):
    """A gate's options, and the circumstances of one run."""

    store_conn_id: str | None = None
    base_dir: str | os.PathLike[str] | None = None
    # Whether the store has a say: its waivers count, and the caller will record the outcome.
    persist: bool = False
    run: RunRef | None = None
    # The time that the batch stands for, which orders it among the batches of its source.
    logical_date: datetime = default(default_factory=lambda: datetime.now(UTC))
    # The end of the run's data interval, from which freshness is measured. None: the logical date.
    interval_end: datetime | None = None
    # The DAG's time zone, in which batches keep their weekdays and hours.
    zone: str = "UTC"
    # Whether a caller outside any DAG gave it. Otherwise all its calls of one day are about one batch.
    is_dated: bool = False
    # The id of the stored report whose checks these repeat. Such a run writes no output.
    recheck_of: int | None = None
    progress: OnProgress | None = None
    # Takes the rows of a load.
    batch: CheckedBatch | None = None
    # Those in the declarations. ``run_gate`` finds them.
    secrets: Secrets = default(default_factory=Secrets)
    cancel: threading.Event = default(default_factory=threading.Event)

    @classmethod
    def of_call(cls, function: str, given: Mapping[str, Any]) -> Options:
        """From the keyword arguments of a call outside any DAG. ``function`` names it in errors."""
        for name in given:
            if name not in CALL_OPTIONS:
                raise TypeError(f"{function} has no option {name!r}. {suggest(name, CALL_OPTIONS)}")
        stated = dict(given)
        date, cancel = instant("logical_date", stated.pop("logical_date", None)), stated.pop("cancel", None)
        return cls(
            **stated,
            logical_date=date or datetime.now(UTC),
            zone=zone_name(date and date.tzinfo),
            is_dated=date is not None,
            cancel=cancel or threading.Event(),
        )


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
