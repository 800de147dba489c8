"""One connection to each database for a whole gate, so that all its checks see one snapshot.

A connection lives on a thread of its own. The gate's thread only waits, and stays free to be timed out.
"""

from __future__ import annotations

import queue
import re
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from airflow_provider_drift.connections import require_connection, without_secrets
from airflow_provider_drift.model.errors import CancelledError, DriftError, UnreachableError, UnreadableError
from airflow_provider_drift.model.issue import MASK
from airflow_provider_drift.sources.sql.driver import RUN_AHEAD, Batches, Driver, Rows, Statement
from airflow_provider_drift.sources.sql.statements import bound

if TYPE_CHECKING:
    import pyarrow as pa

Result = TypeVar("Result")
_DRIVERS = {"postgres": "postgres:Postgres", "mysql": "mysql:MySql", "sqlite": "sqlite:Sqlite"}
_WAIT_SECONDS = 0.1
_INTERRUPTS = 20


class Session:
    """Its methods raise ``UnreachableError`` or ``UnreadableError``, with no secret in them.

    :param writes: open a transaction that may write. Closing without ``commit`` rolls it back.
    """

    def __init__(self, conn_id: str, cancel: threading.Event, *, writes: bool = False) -> None:
        connection = require_connection(conn_id)
        module, name = _DRIVERS.get(connection.conn_type, "other:Other").split(":")
        self.driver: Driver = getattr(import_module(f"{__package__}.{module}"), name)(connection)
        self.conn_id, self._cancel, self.driver.writes = conn_id, cancel, writes
        # By the marks that stand for them in the SQL of sources.
        self.parameters: dict[str, Any] = {}
        self._thread = ThreadPoolExecutor(1, "drift-sql")
        self._is_connected = False
        self._outage: str | None = None
        # Stops the stream that is under way.
        self._leave: Callable[[], None] = lambda: None

    def bind(self, sql: str) -> Statement:
        return bound(sql, self.parameters, self.driver.placeholder)

    def _guarded(self, work: Callable[[], Result]) -> Result:
        # To connect again would give the remaining checks another snapshot.
        if self._outage:
            raise UnreachableError(self._outage)
        try:
            if not self._is_connected:
                self.driver.connect()
                self._is_connected = True
            return work()
        except DriftError:
            raise
        except Exception as error:
            cause = self._cause(error)
            if self._is_connected and not self.driver.is_outage(error):
                with suppress(Exception):
                    self.driver.recover()
                raise UnreadableError(f"{self.driver.title} refused the query: {cause}") from None
            what = "was lost, or its query was stopped" if self._is_connected else "failed"
            self._outage = f"the connection {self.conn_id!r} {what}: {cause}"
            raise UnreachableError(self._outage) from None

    def _cause(self, error: Exception) -> str:
        is_coded = len(error.args) == 2 and isinstance(error.args[0], int)
        line = (str(error.args[1] if is_coded else error).strip() or type(error).__name__).splitlines()[0]
        # The ways in which databases quote a value that they could not convert. It may be sensitive.
        line = re.sub(r"""(?:(?<=: )|(?<=value )|(?<=entry )|(?<=with text ))["'].*""", MASK, line)
        return without_secrets(line, self.conn_id).rstrip(".")

    def _stop_if_cancelled(self) -> None:
        if self._cancel.is_set():
            raise CancelledError("The gate was cancelled before its verdict.")

    def _abandon(self, future: Future[Any]) -> None:
        """Cancel on the server, and again if the statement had not yet reached it."""
        for _ in range(_INTERRUPTS):
            if future.done():
                return
            with suppress(Exception):
                self.driver.interrupt()
            wait([future], 2 * _WAIT_SECONDS)

    def run(self, work: Callable[[], Result]) -> Result:
        self._stop_if_cancelled()
        future = self._thread.submit(self._guarded, work)
        try:
            while not wait([future], _WAIT_SECONDS).done:
                self._stop_if_cancelled()
        finally:
            self._abandon(future)
        return future.result()

    def fetch(self, sql: str) -> Rows:
        return self.run(lambda: self.driver.fetch(*self.bind(sql)))

    def commit(self) -> None:
        self.fetch("COMMIT")

    def stream(self, read: Callable[[], Batches]) -> Generator[Callable[[], list[pa.Array]], None, None]:
        """Yield the work that makes each batch, while the next are being read."""
        batches: queue.Queue[Callable[[], list[pa.Array]] | None] = queue.Queue(RUN_AHEAD)
        is_left = threading.Event()

        def hand_over() -> None:
            for batch in read():
                while True:
                    if is_left.is_set():
                        raise ConnectionAbortedError("its rows were no longer wanted")
                    with suppress(queue.Full):
                        batches.put(batch, timeout=_WAIT_SECONDS)
                        break

        future = self._thread.submit(self._guarded, hand_over)
        future.add_done_callback(lambda _: batches.put(None) if batches.empty() else None)

        def leave() -> None:
            is_left.set()
            self._abandon(future)

        self._leave = leave
        try:
            while not (future.done() and batches.empty()):
                self._stop_if_cancelled()
                with suppress(queue.Empty):
                    if batch := batches.get(timeout=_WAIT_SECONDS):
                        yield batch
        finally:
            leave()
        future.result()

    def close(self) -> None:
        self._leave()
        with suppress(RuntimeError):
            wait([self._thread.submit(self.driver.close)], 5)
        self._thread.shutdown(wait=False)


class Sessions:
    def __init__(self, cancel: threading.Event) -> None:
        self._cancel = cancel
        self._by_connection: dict[str, Session] = {}

    def of(self, conn_id: str) -> Session:
        if conn_id not in self._by_connection:
            self._by_connection[conn_id] = Session(conn_id, self._cancel)
        return self._by_connection[conn_id]

    def close(self) -> None:
        while self._by_connection:
            self._by_connection.popitem()[1].close()


SHARED: ContextVar[Sessions | None] = ContextVar("sessions", default=None)


@contextmanager
def shared_sessions(cancel: threading.Event) -> Iterator[None]:
    """Sources that are opened within it share their connections, and stop when ``cancel`` is set."""
    token = SHARED.set(sessions := Sessions(cancel))
    try:
        yield
    finally:
        SHARED.reset(token)
        sessions.close()
