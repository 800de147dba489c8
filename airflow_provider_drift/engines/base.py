"""What a gate asks of an engine: to scan a source, and to run SQL on what it kept."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.checks.findings import Findings
from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.checks.plan import SourcePlan, Validation
from airflow_provider_drift.dialects.base import Dialect, Sql, fill
from airflow_provider_drift.engines.outputs import Evidence, Output
from airflow_provider_drift.model.issue import Sample
from airflow_provider_drift.model.progress import OnProgress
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


@dataclass(frozen=True)
class Repeats:
    """The rows that share a unique key, as a relation with ``at``."""

    field: str
    relation: Sql


@dataclass(frozen=True)
class Parted:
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
    def split(self, validation: Validation, repeats: Sequence[Repeats]) -> Parted: ...


class Engine(ABC):
    name: str
    dialect: Dialect

    @abstractmethod
    def scan(self, plan: SourcePlan, opened: Opened) -> Scan:
        """Run the plan's drift and value checks, and keep its slots."""

    def scan_all(self, sources: Sequence[tuple[SourcePlan, Opened]]) -> list[Scan]:
        return [self.scan(*source) for source in sources]

    @abstractmethod
    def fetch(self, query: Sql) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def batches(self, query: Sql) -> Iterator[pa.RecordBatch]: ...

    def rows(self, query: Sql, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        """These columns of the query's rows, a batch at a time."""
        for batch in self.batches(query):
            yield from zip(*(batch[name].to_pylist() for name in names), strict=True)

    def hold(self, query: Sql) -> Sql:
        """A relation with the query's rows, for an engine that can save computing them again."""
        return query

    def add_evidence(
        self, evidence: Evidence, query: Sql, write: Callable[[Evidence, pa.RecordBatch], None]
    ) -> None:
        """:param write: turns rows of the query into evidence. It may be sent to another process."""
        for batch in self.batches(query):
            write(evidence, batch)

    def count_keys(self, rows: Rows) -> tuple[int, int]:
        """How many rows there are, and how many of them have a whole key."""
        counts = fill("COUNT(*)"), fill("COUNT(CASE WHEN :keyed THEN 1 END)", keyed=rows.has_key("s"))
        total, keyed = self.fetch(exp.select(*counts).from_(rows.named("s")))[0]
        return int(total), int(keyed)

    # An engine may drop rows that it has proven innocent, before a query judges the rest. None: all are.

    def narrow_repeats(self, rows: Rows) -> Rows | None:
        return rows

    def narrow_orphans(self, rows: Rows, reference: Rows) -> tuple[Rows, Rows] | None:
        return rows, reference

    def narrow_disagreements(self, rows: Rows, reference: Rows) -> tuple[Rows, Rows] | None:
        return rows, reference

    @abstractmethod
    def close(self) -> None: ...
