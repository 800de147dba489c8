"""The embedded engine."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.dialects.duckdb import DUCKDB
from airflow_provider_drift.engines.base import Engine, Scan, Workspace
from airflow_provider_drift.engines.embedded.duck import Duck
from airflow_provider_drift.engines.embedded.scan import EmbeddedScan
from airflow_provider_drift.engines.embedded.spool import Budget
from airflow_provider_drift.engines.workers import interruptibly, stop_if
from airflow_provider_drift.sources.base import BLOCK_ROWS, Opened

Result = TypeVar("Result")


class EmbeddedEngine(Engine):
    name = "embedded"
    dialect = DUCKDB

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._duck = workspace, Duck(workspace)
        self._budget = Budget(workspace.memory_bytes // 4)
        self._scans: list[EmbeddedScan] = []

    def scan(self, plan: SourcePlan, opened: Opened) -> Scan:
        self._scans.append(scan := EmbeddedScan(plan, opened, self._workspace, self._duck, self._budget))
        scan.run()
        return scan

    def _run(self, work: Callable[[Any], Result]) -> Result:
        cursor = self._duck.cursor()
        return interruptibly(lambda: work(cursor), self._workspace.cancel, self._duck.interrupt)

    def fetch(self, query: Sql) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = self._run(lambda cursor: cursor.execute(DUCKDB.sql(query)).fetchall())
        return rows

    def batches(self, query: Sql) -> Iterator[pa.RecordBatch]:
        for batch in self._run(lambda cursor: cursor.sql(DUCKDB.sql(query)).to_arrow_reader(BLOCK_ROWS)):
            stop_if(self._workspace.cancel)
            yield batch

    def hold(self, query: Sql) -> Sql:
        table = exp.table_(f"held_{uuid.uuid4().hex}")
        self.fetch(exp.Create(this=table.copy(), kind="TABLE", expression=query))
        return table

    def close(self) -> None:
        self._duck.close()
        for scan in self._scans:
            scan.close()
