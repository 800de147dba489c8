"""Thread helpers: reading ahead, keeping results in order, and waits that can be cancelled."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from airflow_provider_drift.model.errors import CancelledError

Item = TypeVar("Item")
Result = TypeVar("Result")


def ahead(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like ``map``, with at most so many results under way or waiting."""
    if threads == 1:
        yield from map(work, items)
        return
    pool, pending = ThreadPoolExecutor(threads, "drift"), deque[Future[Result]]()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) == threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def stop_if(cancel: threading.Event) -> None:
    if cancel.is_set():
        raise CancelledError("The gate was cancelled before its verdict.")


def awaited(future: Future[Result], cancel: threading.Event) -> Result:
    stop_if(cancel)
    while not future.done():
        wait([future], timeout=0.1)
        stop_if(cancel)
    return future.result()


@contextmanager
def pool_of(threads: int, interrupt: Callable[[], None]) -> Iterator[ThreadPoolExecutor]:
    """:param interrupt: stops what the threads are doing, when the caller gives up."""
    pool = ThreadPoolExecutor(threads, "drift")
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        interrupt()
        raise
    finally:
        pool.shutdown()


def interruptibly(
    work: Callable[[], Result], cancel: threading.Event, interrupt: Callable[[], None]
) -> Result:
    """Run work on another thread, and interrupt it if this one is cancelled or timed out.

    Drivers delay or swallow the exception of Airflow's timeout if it reaches them in a query.
    """
    with pool_of(1, interrupt) as pool:
        return awaited(pool.submit(work), cancel)


def in_order(futures: Iterable[Future[Result]], window: int, cancel: threading.Event) -> Iterator[Result]:
    """Yield results while drawing at most ``window`` futures ahead, which bounds the memory in use."""
    pending: deque[Future[Result]] = deque()
    for future in futures:
        pending.append(future)
        while pending and (len(pending) > window or pending[0].done()):
            yield awaited(pending.popleft(), cancel)
    while pending:
        yield awaited(pending.popleft(), cancel)


def finished(result: Result) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(result)
    return future
