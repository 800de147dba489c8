"""Prints results, tables and progress. Control characters in data are escaped first."""

from __future__ import annotations

import json
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TextIO

from airflow_provider_drift.model.phrases import counted, printable, short_name
from airflow_provider_drift.model.run import OnProgress, Progress

PROGRAM = "airflow-drift"
# Not all that is unprintable: a contract piped to a file must keep a no-break space in a name.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WIDTH = 20
_REDRAW_SECONDS = 0.1
_ERASE = "\r\x1b[K"


class Printer:
    def __init__(self, stream: TextIO, *, as_json: bool) -> None:
        self._stream, self._as_json = stream, as_json

    def result(self, value: Any, text: object) -> None:
        """Print plain ``value`` with ``--json``, and otherwise ``text``."""
        # JSON escapes all that is not ASCII. Its indentation is the only line break.
        shown = json.dumps(value, indent=2) if self._as_json else str(text).rstrip("\n")
        encoding = self._stream.encoding or "utf-8"
        shown = _CONTROLS.sub(lambda found: printable(found[0]), shown)
        print(shown.encode(encoding, "backslashreplace").decode(encoding), file=self._stream)


def table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], *, empty: str = "Nothing.") -> str:
    """One line for each row. The last column is never padded, so it suits long text."""
    cells = [[_cell(row[name]) for name in columns] for row in rows]
    if not cells:
        return empty
    cells.insert(0, [name.replace("_", " ").upper() for name in columns])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value)) or "-"
    return "-" if value is None else printable(str(value))


def note(message: str) -> None:
    """Say something beside the result."""
    print(printable(message), file=sys.stderr)


def complain(message: str) -> None:
    note(f"{PROGRAM}: {' '.join(line.strip() for line in message.splitlines())}")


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
