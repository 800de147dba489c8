"""The database engine: checks run as SQL in the source's database, which returns only results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.checks import keys
from airflow_provider_drift.checks.consistency import ALONE
from airflow_provider_drift.checks.keys import Rows
from airflow_provider_drift.checks.plan import Pairing, SourcePlan
from airflow_provider_drift.checks.types.canonical import Form
from airflow_provider_drift.checks.types.matrix import Conversion, Matrix
from airflow_provider_drift.checks.types.spelling import joined
from airflow_provider_drift.dialects.base import Sql, column
from airflow_provider_drift.engines.base import Engine
from airflow_provider_drift.engines.database.queries import SourceQueries, needs_embedded
from airflow_provider_drift.engines.database.scan import SqlScan
from airflow_provider_drift.model.aliases import own_names
from airflow_provider_drift.model.errors import ConfigError, UnreachableError, UnreadableError
from airflow_provider_drift.model.issue import Sample
from airflow_provider_drift.model.types import INTEGERS
from airflow_provider_drift.scan.base import Scan, Workspace
from airflow_provider_drift.sources.base import Block, Opened, ReadRequest
from airflow_provider_drift.sources.sql.session import Session
from airflow_provider_drift.sources.sql.source import OpenedSql, problem_of

# Between the parts of a composite primary key.
_SEPARATOR = "\x1f"
_HELD_ROWS = 2000


class DatabaseScan(SqlScan):
    opened: OpenedSql

    def selection(self) -> SourceQueries:
        nothing = exp.select(exp.alias_(exp.convert(1), "one")).where("1 = 0")
        own, found = own_names(self.plan.expected), self.opened.columns_for(self.plan.expected)
        columns = {own.get(name, name): column for name, column in found.items()}
        rows = self.opened.relation and exp.Table(this=exp.Var(this=self.opened.relation.sql()))
        return SourceQueries(rows or nothing, columns, self._place())

    def _place(self) -> Sql:
        opened, dialect = self.opened, self.engine.dialect
        key = [opened.columns(())[name] for name in opened.shape.primary_key]
        if len(key) == 1 and key[0].field.type.kind in INTEGERS:
            return column(key[0].field.name, "t")
        if not key:
            return column(opened.row_id, "t") if opened.row_id else dialect.call("text_of", x=exp.null())
        texts = (dialect.shown(part.value, part.held.kind) for part in key)
        pieces: list[Sql | str] = [piece for text in texts for piece in (_SEPARATOR, text)]
        return joined(pieces[1:])

    def is_unique(self, key: Sequence[keys.SqlValue]) -> bool:
        """Whether the table's primary key proves it. Only integers are sure to be compared as we do."""
        names, found = {part.name for part in key}, self.selection().columns
        integers = {
            own.field.name
            for kept, name in self.plan.kept_columns.items()
            if name in names and (own := found.get(kept.path))
            if own.held.kind in INTEGERS and Matrix().rule(own.held, kept.field.type) is Conversion.ALLOW
            if kept.field.type.kind in INTEGERS
        }
        shape = self.opened.shape
        return shape.enforces_key and bool(shape.primary_key) and integers >= set(shape.primary_key)

    def schema_blocks(self, request: ReadRequest) -> list[Block]:
        return [self.opened.schema_block(request)] if self.opened.parts else []

    def sample(self, at: Any) -> Sample:
        return self.opened.sample_of([] if at is None else str(at).split(_SEPARATOR))

    def origins(self, at: pa.Array) -> tuple[pa.Array, pa.Array]:
        places = [self.sample(place)["location"] for place in at.to_pylist()]
        return pa.array(places, pa.string()), pa.nulls(len(at), pa.int64())


class DatabaseEngine(Engine):
    name = "database"

    def __init__(self, session: Session, workspace: Workspace) -> None:
        self._session, self._workspace, self.dialect = session, workspace, session.driver.dialect
        self._scans: list[DatabaseScan] = []
        # By name, the relations that stand before each query, for a parser that would not take them inside.
        self._named: dict[str, str] = {}

    def obstacle(
        self,
        plans: Sequence[tuple[SourcePlan, OpenedSql]],
        pairing: Pairing | None,
        *,
        is_asked: bool = False,
    ) -> str | None:
        """Why a check cannot run here. Its queries are built, to see that the dialect has all they need."""
        driver = self._session.driver
        if not driver.checks_values and not (pairing and self.dialect.operations):
            return f"{driver.title} runs {'only key checks' if self.dialect.operations else 'no checks'}"
        forms = [getattr(kept.field.type, "form", None) for plan, _ in plans for kept in plan.kept_columns]
        if Form.JSON in forms and not (is_asked or driver.compares_json):
            return f"{driver.title} tells JSON's escapes from the characters that they stand for"
        try:
            for plan, opened in plans:
                if reason := needs_embedded(plan):
                    return reason
                DatabaseScan(plan, opened, self, self._workspace)
        except ConfigError as error:
            return str(error).rstrip(".")
        return None

    def scan(self, plan: SourcePlan, opened: Opened) -> Scan:
        self._scans.append(scan := DatabaseScan(plan, opened, self, self._workspace))
        if self.dialect.is_shallow:
            self._named[name := f"drift_kept_{len(self._scans)}_"] = self.dialect.sql(scan.kept)
            scan.kept = exp.table_(name)
        try:
            scan.run()
        except (UnreachableError, UnreadableError) as error:
            scan.findings.add_problem(problem_of(error).kind, 0, str(error))
        return scan

    def fetch(self, query: Sql) -> list[tuple[Any, ...]]:
        return self._session.fetch(self._sql(query))

    def _sql(self, query: Sql) -> str:
        sql = self.dialect.sql(query)
        if not (
            used := ", ".join(f"{name} AS ({rows})" for name, rows in self._named.items() if name in sql)
        ):
            return sql
        return (
            f"WITH {used}, {sql.removeprefix('WITH ')}" if sql.startswith("WITH ") else f"WITH {used} {sql}"
        )

    def batches(self, query: Sql) -> Iterator[pa.RecordBatch]:
        assert isinstance(query, exp.Query)
        names, session = query.named_selects, self._session
        read = partial(session.driver.stream, session.bind(self._sql(query)), len(names))
        with closing(session.stream(read)) as batches:
            yield from (pa.record_batch(batch(), names=names) for batch in batches)

    def hold(self, query: Sql) -> Sql:
        """A read-only session can keep no table, so a few disagreements are written into later queries.

        They are asked for once for each column, while the other queries run once.
        """
        assert isinstance(query, exp.Query)
        names, whole = query.named_selects, self.dialect.planned_whole(query)
        if ALONE not in names or not self._session.driver.checks_values:
            return whole
        rows = self.fetch(exp.select("*").from_(keys.named(whole, "s")).limit(_HELD_ROWS + 1))
        if len(rows) > _HELD_ROWS or any("\0" in str(value) for row in rows for value in row):
            return whole
        if not rows:
            return exp.select(*(exp.alias_(exp.convert(0), name) for name in names)).where("1 = 0")
        return self.dialect.literal_rows(names, rows)

    def narrow_repeats(self, rows: Rows) -> Rows | None:
        is_proven = any(scan.kept is rows.relation and scan.is_unique(rows.key) for scan in self._scans)
        return None if is_proven else rows

    def count_keys(self, rows: Rows) -> tuple[int, int]:
        for scan in self._scans:
            total, keyed = scan.findings.rows_read, [scan.keyed.get(part.name, -1) for part in rows.key]
            if scan.kept is rows.relation and min(keyed) >= 0 and sum(n < total for n in keyed) < 2:
                return total, min(keyed)
        return super().count_keys(rows)

    def close(self) -> None:
        self._scans.clear()
