"""The embedded engine: it scans in this process, and joins in DuckDB."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import zip_longest
from typing import Any, TypeVar

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.dialects.duckdb import DUCKDB
from airflow_provider_drift.engines.base import Engine
from airflow_provider_drift.engines.embedded.fast_keys import DenseKeys, HashedKeys, Sifter
from airflow_provider_drift.model.errors import ResourceError
from airflow_provider_drift.model.sources import SqlSource
from airflow_provider_drift.scan.base import Scan, Workspace
from airflow_provider_drift.scan.duckdb import Duck
from airflow_provider_drift.scan.scanner import EmbeddedScan
from airflow_provider_drift.scan.spool import Spools
from airflow_provider_drift.sources.base import BLOCK_ROWS, Opened
from airflow_provider_drift.sources.threads import interruptibly, stop_if

Result = TypeVar("Result")


def _in_turn(scans: Iterable[EmbeddedScan]) -> Generator[None]:
    for scan in scans:
        yield from scan.steps()


class EmbeddedEngine(Engine):
    name = "embedded"
    dialect = DUCKDB

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._duck = workspace, Duck(workspace)
        self._spools = Spools(self._duck, workspace.folder, workspace.memory_bytes // 5, workspace.cancel)
        sifter, room = Sifter(self._spools, workspace), workspace.memory_bytes * 2 // 5
        self._dense, self._hashed = DenseKeys(sifter, room), HashedKeys(sifter, room)

    def scan(self, plan: SourcePlan, opened: Opened) -> Scan:
        return self.scan_all([(plan, opened)])[0]

    def scan_all(self, sources: Sequence[tuple[SourcePlan, Opened]]) -> list[Scan]:
        """Tables take turns with the other sources, whose blocks are checked while a database works."""
        scans = [EmbeddedScan(plan, opened, self._workspace, self._spools) for plan, opened in sources]
        # A connection serves one table at a time.
        tables = _in_turn(scan for scan in scans if isinstance(scan.opened.source, SqlSource))
        others = _in_turn(scan for scan in scans if not isinstance(scan.opened.source, SqlSource))
        with closing(tables), closing(others):
            for _ in zip_longest(tables, others):
                pass
        return list(scans)

    def _run(self, query: Sql, work: Callable[[Any, str], Result]) -> Result:
        import duckdb

        self._spools.attach(query)
        cursor, sql = self._duck.cursor(), DUCKDB.sql(query)
        try:
            return interruptibly(lambda: work(cursor, sql), self._workspace.cancel, self._duck.interrupt)
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            cause = str(error).splitlines()[0]
            raise ResourceError(f"{cause}. Raise memory_limit, or give TMPDIR more room.") from None

    def fetch(self, query: Sql) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = self._run(query, lambda cursor, sql: cursor.execute(sql).fetchall())
        return rows

    def batches(self, query: Sql) -> Iterator[pa.RecordBatch]:
        for batch in self._run(query, lambda cursor, sql: cursor.sql(sql).to_arrow_reader(BLOCK_ROWS)):
            stop_if(self._workspace.cancel)
            yield batch

    def hold(self, query: Sql) -> Sql:
        table = exp.table_(f"held_{uuid.uuid4().hex}")
        self.fetch(exp.Create(this=table.copy(), kind="TABLE", expression=query))
        return table

    def count_keys(self, rows: Rows) -> tuple[int, int]:
        spool = self._spools.behind(rows.relation)
        nulls = [count for part in rows.key if spool and (count := spool.nulls[part.name])]
        return (
            super().count_keys(rows)
            if spool is None or len(nulls) > 1
            else (spool.size, spool.size - sum(nulls))
        )

    def narrow_repeats(self, rows: Rows) -> Rows | None:
        suspects = self._dense.repeats(rows)
        return self._hashed.repeats(rows) if suspects is rows else suspects

    def narrow_orphans(self, rows: Rows, reference: Rows) -> tuple[Rows, Rows] | None:
        rows, reference = replace(rows, values=()), replace(reference, values=())
        suspects = self._dense.orphans(rows, reference)
        return self._hashed.unpaired(rows, reference) if suspects and suspects[0] is rows else suspects

    def narrow_disagreements(self, rows: Rows, reference: Rows) -> tuple[Rows, Rows] | None:
        suspects = self._dense.disagreements(rows, reference)
        return self._hashed.unpaired(rows, reference) if suspects and suspects[0] is rows else suspects

    def close(self) -> None:
        self._duck.close()
        self._spools.close()
