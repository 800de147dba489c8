"""``Workspace``, the resources of a scan, and ``Scan``, its result for the joins that follow."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from airflow_provider_drift.checks.findings import Findings
from airflow_provider_drift.checks.plan import SourcePlan, Validation
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.model.issue import Sample
from airflow_provider_drift.model.run import OnProgress
from airflow_provider_drift.scan.batch import CheckedBatch
from airflow_provider_drift.scan.outputs import Evidence, Output
from airflow_provider_drift.sources.base import Opened


@dataclass(frozen=True)
class Workspace:
    """What one run of a gate may use."""

    # Private, and removed afterwards.
    folder: Path
    threads: int
    memory_bytes: int
    sample_size: int
    cancel: threading.Event
    # By the names of the source and the check that it is wanted for.
    evidence: dict[tuple[str, str], Evidence]
    progress: OnProgress | None = None
    # Takes the rows of a load.
    batch: CheckedBatch | None = None


@dataclass(frozen=True)
class Repeats:
    """The rows that share a unique key, as a relation with ``at``."""

    field: str
    relation: Sql


@dataclass(frozen=True)
class SplitResult:
    """The outcome of a split. Nothing is in its place before the outputs are published."""

    good_rows: int
    rejected_rows: int
    good: Output
    rejected: Output
    # The columns that some row of the source has.
    columns: Sequence[str] = ()


class Scan(ABC):
    """One source after its one pass."""

    plan: SourcePlan
    opened: Opened
    findings: Findings

    @abstractmethod
    def relation(self, grain: str) -> Sql:
        """The kept columns, as ``checks.keys`` describes them. After a split, of the good rows alone."""

    @abstractmethod
    def sample(self, at: Any) -> Sample:
        """An empty sample for the row at this place."""

    @abstractmethod
    def origins(self, at: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The file and the row number of many places."""

    @abstractmethod
    def split(self, validation: Validation, repeats: Sequence[Repeats]) -> SplitResult: ...
