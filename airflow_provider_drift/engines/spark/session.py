"""A Spark session for the length of one gate: its settings, its jobs and their failures."""

from __future__ import annotations

import re
import sys
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift import connections
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.dialects.spark import SETTINGS, SPARK
from airflow_provider_drift.engines.spark.shipping import Seal
from airflow_provider_drift.model.errors import ConfigError, DriftError, UnreachableError, missing_extra
from airflow_provider_drift.model.spark import Spark
from airflow_provider_drift.sources.threads import awaited

# Where the main module has no file, as under ``python -c``, pyspark takes itself for a doctest and exits.
_main = vars(sys.modules["__main__"])
_main.setdefault("__file__", None)
try:
    from pyspark.errors import AnalysisException, PythonException
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession
except ImportError:
    raise missing_extra("Spark", "spark") from None
finally:
    if _main["__file__"] is None:
        del _main["__file__"]

Result = TypeVar("Result")
# Builds a DataFrame in a session. Even that may call the server.
Frame = Callable[[Any], Any]
# Some five seconds. By default the client tries for ten minutes, which Airflow's retries do better.
_RETRIES = DefaultPolicy(max_retries=4)
_STOP_SECONDS = 10
_NOT_INSTALLED = re.compile(r"ModuleNotFoundError: (.*)|(\[PYTHON_VERSION_MISMATCH\].*)")


class Cluster:
    def __init__(self, declared: Spark, cancel: threading.Event) -> None:
        self._declared, self._cancel, self._session = declared, cancel, declared.session
        self._tag = f"drift-{uuid.uuid4().hex}"
        # One thread makes all calls, because tags belong to a thread.
        self._thread = ThreadPoolExecutor(1, "drift-spark")
        self._replaced: dict[str, str] | None = None
        self._views: list[str] = []
        # Spark frees a checkpoint once its DataFrame is gone.
        self._frames: list[Any] = []
        self.lost: str | None = None
        self.seal = Seal()

    def _prepared(self) -> Any:
        if self._session is None:
            self._session = SparkSession(connections.spark_url(self._declared.conn_id))
            self._session.client.set_retry_policies([_RETRIES])
        if self._replaced is None:
            # localCheckpoint looks for the thread's active session. The public ways to set it make a new
            # session, and also change the default one of the whole process.
            SparkSession._active_session.session = self._session
            self._session.addTag(self._tag)
            settings = self._session.conf
            self._replaced = {n: old for n, new in SETTINGS.items() if (old := settings.get(n)) != new}
            for name in self._replaced:
                settings.set(name, SETTINGS[name])
            settings.set(self.seal.setting, self.seal.key)
        return self._session

    def run(self, work: Callable[[Any], Result]) -> Result:
        """Call Spark, while this thread stays free to be cancelled or timed out."""
        if self.lost:
            raise UnreachableError(self.lost)
        future = self._thread.submit(self._attempt, work)
        try:
            return awaited(future, self._cancel)
        finally:
            # Again and again, since an interrupt misses a job that has yet to reach the server.
            for _ in range(_STOP_SECONDS):
                if future.cancel() or future.done():
                    break
                threading.Thread(target=self._interrupt, daemon=True).start()
                wait([future], timeout=1)
            else:
                self.lost = "Spark did not stop its job"

    def _interrupt(self) -> None:
        with suppress(Exception):
            self._session.interruptTag(self._tag)

    def _attempt(self, work: Callable[[Any], Result]) -> Result:
        try:
            return work(self._prepared())
        except DriftError:
            raise
        except Exception as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> DriftError:
        text = connections.without_secrets(str(error), self._declared.conn_id)
        if lacking := _NOT_INSTALLED.search(text):
            return ConfigError(
                f"Spark's executors cannot run this gate: {(lacking[1] or lacking[2]).rstrip('.')}. "
                "They need the worker's version of Python, and airflow-provider-drift with its extras."
            )
        if isinstance(error, PythonException):
            return DriftError(f"The gate failed on an executor of Spark: {text}")
        details = re.search(r'details = "(.*)"', text)
        cause = (details[1] if details else text.strip().partition("\n")[0]).rstrip(".")[:500]
        if isinstance(error, AnalysisException):
            return ConfigError(f"Spark refuses a query of this gate: {cause}. Use engine='embedded'.")
        behind = f" behind the connection {self._declared.conn_id!r}" if self._declared.conn_id else ""
        lost = f"Spark{behind} cannot be reached, or lost its job ({cause or type(error).__name__})"
        self.lost = None if self._cancel.is_set() else lost
        return UnreachableError(lost)

    def view(self, frame: Frame, *, computed: bool = False) -> Sql:
        """:param computed: run it now and never again. A second reading might see other rows."""
        name = f"drift_{uuid.uuid4().hex}"

        def create(session: Any) -> None:
            self._frames.append(frame(session).localCheckpoint() if computed else frame(session))
            self._frames[-1].createTempView(name)
            self._views.append(name)

        self.run(create)
        return exp.table_(name)

    def collect(self, frame: Frame) -> pa.Table:
        return self.run(lambda session: frame(session).toArrow())

    def close(self) -> None:
        if self._session is not None:
            with suppress(Exception):
                self._thread.submit(self._release).result(_STOP_SECONDS)
        self._thread.shutdown(wait=False)

    def _release(self) -> None:
        if self._declared.session is None:
            self._session.release_session_on_close = not self.lost
            self._session.stop()
            return
        try:
            self._session.conf.unset(self.seal.setting)
            for name, value in (self._replaced or {}).items():
                self._session.conf.set(name, value)
            for name in self._views:
                self._session.catalog.dropTempView(name)
        finally:
            # Freeing one calls the server, which must not hold up the caller's thread.
            self._frames.clear()


def selecting(query: Sql) -> Frame:
    sql = SPARK.sql(query)
    return lambda session: session.sql(sql)
