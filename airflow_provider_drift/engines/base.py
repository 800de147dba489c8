"""The interface of an engine: scan a source, then run SQL on the columns that it kept."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.dialects.base import Dialect, Sql, fill
from airflow_provider_drift.scan.base import Scan
from airflow_provider_drift.scan.outputs import Evidence
from airflow_provider_drift.sources.base import Opened


class Engine(ABC):
    name: str
    dialect: Dialect

    @abstractmethod
    def scan(self, plan: SourcePlan, opened: Opened) -> Scan:
        """Run the plan's drift and value checks, and keep the columns that it asks for."""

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
