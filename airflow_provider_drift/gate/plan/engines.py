"""Choosing the engine for each check."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, cast

from airflow_provider_drift.checks.plan import Pairing, SourcePlan
from airflow_provider_drift.engines.base import Engine
from airflow_provider_drift.engines.embedded.engine import EmbeddedEngine
from airflow_provider_drift.model.checks import Check
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.sources import SqlSource
from airflow_provider_drift.model.spark import Spark
from airflow_provider_drift.scan.base import Workspace
from airflow_provider_drift.scan.outputs import EVIDENCE, Evidence, Output
from airflow_provider_drift.sources.base import Opened
from airflow_provider_drift.sources.sql.session import Session, shared_sessions

if TYPE_CHECKING:
    from airflow_provider_drift.engines.database.engine import DatabaseEngine
    from airflow_provider_drift.engines.spark.engine import SparkEngine
    from airflow_provider_drift.sources.sql.source import OpenedSql

log = logging.getLogger(__name__)
NAMES = ("embedded", "database")
# Plans one check alone, for an engine to see what it would have to do.
Draft = Callable[[Engine], tuple[list[SourcePlan], Pairing | None]]


class Engines:
    def __init__(self, asked: Any, workspace: Workspace, cleanup: ExitStack) -> None:
        if asked not in (None, *NAMES) and not isinstance(asked, Spark):
            raise ConfigError(f"Unknown engine {asked!r}. {suggest(asked, (*NAMES, 'Spark(...)'))}")
        self._asked, self._workspace = asked, workspace
        self._embedded = EmbeddedEngine(workspace)
        self._databases: dict[Session, DatabaseEngine] = {}
        cleanup.callback(self._embedded.close)
        cleanup.enter_context(shared_sessions(workspace.cancel))
        self._spark: SparkEngine | None = None
        if isinstance(asked, Spark):
            from airflow_provider_drift.engines.spark import engine

            self._spark = engine.SparkEngine(asked, workspace)
            cleanup.callback(self._spark.close)

    def evidence_in(self, output: Output, writers: ExitStack) -> Evidence:
        if self._spark:
            return self._spark.evidence_in(output)
        return Evidence(output, writers.enter_context(output.writer(EVIDENCE)))

    def choose(
        self, check: Check, sources: Sequence[Opened], draft: Draft, *, may_fall_back: bool = False
    ) -> tuple[Engine, str | None]:
        """The engine, and where there was a choice, a sentence that explains it.

        :param may_fall_back: take the embedded engine even if the database was asked for.
        """
        if self._spark:
            return self._spark, None
        is_sql = [isinstance(opened.source, SqlSource) for opened in sources]
        if self._asked == "embedded" or (self._asked is None and not any(is_sql)):
            return self._embedded, None
        engine: Engine | str = "its sources are not all tables or queries of one connection"
        if all(is_sql) and len({opened.source.conn_id for opened in sources}) == 1:
            tables = cast("Sequence[OpenedSql]", sources)
            if (session := tables[0].session) is None:
                # The connection could not be looked up, which any engine reports.
                return self._embedded, None
            engine = self._database(session, tables, draft)
        if isinstance(engine, Engine):
            reason = f"It ran in {session.driver.title if session else 'the database'}, so no rows moved."
        elif self._asked == "database" and not may_fall_back:
            raise ConfigError(
                f"{check.name} on {check.source.name} cannot run in the database: {engine}. "
                "Leave engine= out, and it runs on the embedded engine."
            )
        else:
            engine, reason = self._embedded, f"It ran on the embedded engine, since {engine}."
        log.info("%s on %s: %s", check.name, check.source.name, reason.replace("It ran", "it runs"))
        return engine, reason

    def _database(self, session: Session, tables: Sequence[OpenedSql], draft: Draft) -> Engine | str:
        """The engine, or what is in its way."""
        from airflow_provider_drift.engines.database.engine import DatabaseEngine

        if self._asked is None and not session.driver.is_proven:
            return f"checks run in {session.driver.title} only on request"
        engine = self._databases.setdefault(session, DatabaseEngine(session, self._workspace))
        plans, pairing = draft(engine)
        return (
            engine.obstacle(list(zip(plans, tables, strict=True)), pairing, is_asked=bool(self._asked))
            or engine
        )
