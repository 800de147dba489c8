"""A progress bar on one line of a terminal."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from airflow_provider_drift.model.phrases import counted, printable, short_name
from airflow_provider_drift.model.progress import OnProgress, Progress

_WIDTH = 20
_REDRAW_SECONDS = 0.1
_ERASE = "\r\x1b[K"


@contextmanager
def progress_bar() -> Iterator[OnProgress | None]:
    """Yield None unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    drawn = -_REDRAW_SECONDS

    def draw(progress: Progress) -> None:
        nonlocal drawn
        if (now := time.monotonic()) - drawn >= _REDRAW_SECONDS:
            drawn = now
            line = _line(progress, now)[: shutil.get_terminal_size().columns - 1]
            print(_ERASE + line, end="", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        print(_ERASE, end="", file=sys.stderr, flush=True)


def _line(progress: Progress, now: float) -> str:
    if progress.parts > 1:
        bar = "#" * (_WIDTH * progress.begun // progress.parts)
    else:
        # How many rows a file has is not known before its end.
        bar = " " * (int(now / _REDRAW_SECONDS) % (_WIDTH - 2)) + "<=>"
    extent = (
        f"{progress.begun:,} of {counted(progress.parts, progress.unit)}, {counted(progress.rows, 'row')}"
    )
    return printable(f"[{bar:<{_WIDTH}}] {extent}  {short_name(progress.source)}")
