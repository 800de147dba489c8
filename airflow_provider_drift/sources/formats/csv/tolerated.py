"""Finds what we accept in CSV text but a strict reader, such as PostgreSQL's COPY, refuses."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_provider_drift.sources.cells.base import NOWHERE, Positions
from airflow_provider_drift.sources.formats.csv.chunks import QUOTED, paired_quotes
from airflow_provider_drift.sources.formats.text_table import value_bytes

BLANK_LINES = "blank lines"
EMPTY_ROWS = "rows whose cells are all empty"
TRAILING = "a trailing delimiter, such as a comma, on each row"
STRAY_QUOTES = "quotes inside unquoted cells, at which other readers join rows"
_MIXED_LINE_ENDS = "mixed line ends"
_EMPTY_QUOTES = 'empty cells in quotes (""), which are read as null'
_TOTAL = re.compile(rb'"?(?:grand |sub)?totals?:?"?[,;\t|]', re.IGNORECASE)
_FEED, _RETURN = b"\n\r"
_CACHED_BYTES = 256 << 10
Bytes = NDArray[np.uint8]


def oddities(
    chunk: bytes, delimiter: str, line_end: bytes, table: pa.Table | None = None, records: int = 0
) -> list[str]:
    """:param chunk: whole records.

    :param table: what they were parsed to. With the number of ``records`` it spares a clean chunk the search.
    """
    notes = ["a NUL byte"] if b"\0" in chunk else []
    if b"\\" in chunk and re.search(rb"\\\.(?<![^\r\n]..)[\r\n]", chunk):
        notes.append("a line of just \\., at which PostgreSQL stops reading")
    if records and ends_with_total(chunk):
        notes.append("a row that looks like a total, and counts as data")
    has_quotes = b'"' in chunk
    values = (
        [data for column in table.columns for data in value_bytes(column)] if table and has_quotes else []
    )
    is_regular = _is_only_cells(chunk, line_end, table) or _has_a_line_for_each(
        records, chunk, line_end, values
    )
    if is_regular and not (has_quotes and _may_have_odd_quotes(chunk, table, values)):
        return notes
    quotes = paired_quotes(chunk, delimiter.encode()) if has_quotes else NOWHERE
    if quotes is None:
        return notes + _by_grammar(chunk, delimiter, line_end, is_regular=is_regular)
    notes += [_EMPTY_QUOTES] if _has_empty_cell(quotes) else []
    return notes if is_regular else notes + _of_lines(chunk, quotes, line_end)


def ends_with_total(chunk: bytes) -> bool:
    """Whether the last row looks like a total. It may be data, so it is only named in the report."""
    return bool(_TOTAL.match(chunk, chunk.rfind(b"\n", 0, -1) + 1))


def _count(data: Bytes, sought: bytes) -> int:
    """Count in pieces that fit the CPU's cache, which is several times as fast as ``bytes.count``."""
    total = 0
    for start in range(0, len(data), _CACHED_BYTES):
        piece = data[start : start + _CACHED_BYTES + len(sought) - 1]
        found = (
            piece == sought[0] if len(sought) == 1 else (piece[:-1] == sought[0]) & (piece[1:] == sought[1])
        )
        total += int(np.count_nonzero(found))
    return total


def _is_only_cells(chunk: bytes, line_end: bytes, table: pa.Table | None) -> bool:
    """Whether it holds the values, one delimiter or line feed after each, and no byte more."""
    if not table or line_end != b"\n" or b"\r" in chunk:
        return False
    size = sum(len(data) for column in table.columns for data in value_bytes(column))
    return bool(len(chunk) == size + table.num_rows * table.num_columns)


def _has_a_line_for_each(records: int, chunk: bytes, line_end: bytes, values: list[Bytes]) -> bool:
    data = np.frombuffer(chunk, np.uint8)
    # For each kind of line end, how many more there are than records should have.
    spare = {
        end: (_count(data, end) if end[:1] in chunk else 0) - (records if end in line_end else 0)
        for end in {b"\n", b"\r", line_end}
    }
    return not any(spare.values()) or all(
        count == sum(_count(inside, end) for inside in values) for end, count in spare.items()
    )


def _may_have_odd_quotes(chunk: bytes, table: pa.Table | None, values: list[Bytes]) -> bool:
    if not table or any(_count(data, b'"') for data in values):
        return True
    has_nulls = any(column.null_count for column in table.columns)
    return has_nulls and _count(np.frombuffer(chunk, np.uint8), b'""') > 0


def _by_grammar(chunk: bytes, delimiter: str, line_end: bytes, *, is_regular: bool) -> list[str]:
    """Slower than counting, but right also where quotes are not in pairs."""
    start = rb"(?<![^%s\r\n])" % re.escape(delimiter.encode())
    sought = {STRAY_QUOTES: rb'(?!%s)"' % start, _EMPTY_QUOTES: start + rb'""(?!")'}
    if not is_regular:
        others = {b"\n": rb"\r", b"\r": rb"\r?\n", b"\r\n": rb"\r(?!\n)|\n"}
        sought |= {BLANK_LINES: rb"(?<![^\r\n])[\r\n]", _MIXED_LINE_ENDS: others[line_end]}
    step = rb'%s%s|\r\n|["\r\n]' % (start, QUOTED)
    return [
        note
        for note, odd in sought.items()
        if not re.fullmatch(rb'(?:[^"\r\n]++|(?!%s)(?:%s))*+' % (odd, step), chunk)
    ]


def _has_empty_cell(quotes: Positions) -> bool:
    """A pair with nothing in it, and no other quote beside it."""
    is_next = np.diff(quotes, prepend=-2, append=-2) == 1
    return bool((is_next[1::2] & ~is_next[:-1:2] & ~is_next[2::2]).any())


def _of_lines(chunk: bytes, quotes: Positions, line_end: bytes) -> list[str]:
    data = np.frombuffer(chunk, np.uint8)
    ends = (data == _FEED) | (data == _RETURN)
    if len(quotes):
        places = np.flatnonzero(ends)
        ends[places[np.searchsorted(quotes, places) % 2 == 1]] = False
    feeds = ends & (data == _FEED)
    pairs = np.count_nonzero((ends & ~feeds)[:-1] & feeds[1:])
    lone_feeds = np.count_nonzero(feeds) - pairs
    counts = {b"\r\n": pairs, b"\n": lone_feeds, b"\r": np.count_nonzero(ends) - 2 * pairs - lone_feeds}
    notes = [BLANK_LINES] if ends[:1].any() or np.count_nonzero(ends[:-1] & ends[1:]) > pairs else []
    return [*notes, _MIXED_LINE_ENDS] if sum(counts.values()) > counts[line_end] else notes
