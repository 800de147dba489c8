"""What we read in CSV text without a fault, and a strict reader such as PostgreSQL's COPY would not."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa

from airflow_provider_drift.sources.cells import NOWHERE, Positions
from airflow_provider_drift.sources.csv_chunks import QUOTED, paired_quotes
from airflow_provider_drift.sources.text_table import value_bytes

BLANK_LINES = "blank lines"
EMPTY_ROWS = "rows whose cells are all empty"
TRAILING = "a trailing delimiter, such as a comma, on each row"
STRAY_QUOTES = "quotes inside unquoted cells, at which other readers join rows"
_MIXED_LINE_ENDS = "mixed line ends"
_EMPTY_QUOTES = 'empty cells in quotes (""), which are read as null'
_QUOTE, _FEED, _RETURN = b'"\n\r'


def oddities(
    chunk: bytes, delimiter: str, line_end: bytes, table: pa.Table | None = None, records: int = 0
) -> list[str]:
    """:param chunk: whole records.

    :param table: what they were parsed to. With the number of ``records`` it spares a clean chunk the search.
    """
    notes = ["a NUL byte"] if b"\0" in chunk else []
    if b"\\" in chunk and re.search(rb"\\\.(?<![^\r\n]..)[\r\n]", chunk):
        notes.append("a line of just \\., at which PostgreSQL stops reading")
    has_quotes, is_regular = b'"' in chunk, _has_a_line_for_each(records, chunk, line_end)
    if is_regular and not (has_quotes and _may_have_odd_quotes(chunk, table)):
        return notes
    quotes = paired_quotes(chunk, delimiter.encode()) if has_quotes else NOWHERE
    if quotes is None:
        start = rb"(?<![^%s\r\n])" % re.escape(delimiter.encode())
        if re.search(start + rb'""(?!")', chunk):
            notes.append(_EMPTY_QUOTES)
        chunk, quotes = re.sub(start + QUOTED, b"x", chunk), NOWHERE
        notes += [STRAY_QUOTES] if b'"' in chunk else []
    elif _has_empty_cell(quotes):
        notes.append(_EMPTY_QUOTES)
    return notes if is_regular else notes + _of_lines(chunk, quotes, line_end)


def _has_a_line_for_each(records: int, chunk: bytes, line_end: bytes) -> bool:
    data = np.frombuffer(chunk, np.uint8)
    if len(line_end) == 1:
        other = b"\r" if line_end == b"\n" else b"\n"
        return other not in chunk and np.count_nonzero(data == line_end[0]) == records
    returns, feeds = data == _RETURN, data == _FEED
    return all(np.count_nonzero(ends) == records for ends in (returns, feeds, returns[:-1] & feeds[1:]))


def _may_have_odd_quotes(chunk: bytes, table: pa.Table | None) -> bool:
    if table is None or any(
        (data == _QUOTE).any() for column in table.columns for data in value_bytes(column)
    ):
        return True
    is_quote = np.frombuffer(chunk, np.uint8) == _QUOTE
    return bool((is_quote[:-1] & is_quote[1:]).any())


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
