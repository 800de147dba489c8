"""Cutting CSV text between records, so that pieces can be parsed side by side.

Arrow's parser lets an unclosed quote swallow the rows after it, so the quoting is verified here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import IO

import numpy as np

from airflow_provider_drift.model.limits import MAX_RECORD_BYTES
from airflow_provider_drift.sources.cells.base import Positions

QUOTED = rb'"(?:[^"]++|"")*+"'
# Placing quotes takes some 20 bytes for each, so a text with more goes to the grammar.
_MOST_QUOTES = 6 << 20


class BadRecordError(Exception):
    """The record after the last chunk cannot be read, and so nothing after it can."""


@cache
def _grammar(delimiter: bytes) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """A quote opens a field only at its start. Elsewhere, as in ``5" pipe``, it is a character."""
    inner = rb"[^%s\r\n]" % re.escape(delimiter)
    cells = rb'(?:[^"\r\n]++|(?<!%s)%s(?!%s)|(?<=%s)")*+' % (inner, QUOTED, inner, inner)
    return re.compile(rb"(?:%s[\r\n])*+" % cells), re.compile(cells)


def paired_quotes(text: bytes, delimiter: bytes) -> Positions | None:
    """Where the quotes are, if all of them open and close fields."""
    if len(text) > _MOST_QUOTES and text.count(b'"') > _MOST_QUOTES:
        return None
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    beside_quote = np.zeros(256, bool)
    beside_quote[list(delimiter + b'"\r\n')] = True
    opening, closing = quotes[0::2], quotes[1::2]
    before, after = data[opening[opening > 0] - 1], data[closing[closing < len(data) - 1] + 1]
    return quotes if beside_quote[before].all() and beside_quote[after].all() else None


def _end_by_parity(text: bytes, delimiter: bytes) -> int | None:
    """Counting paired quotes tells what the grammar would, much faster."""
    if (quotes := paired_quotes(text, delimiter)) is None:
        return None
    end = _last_line_end(text, len(text))
    while (count := int(np.searchsorted(quotes, end))) % 2:
        end = _last_line_end(text, int(quotes[count - 1]))
    return end


def _last_line_end(text: bytes, before: int) -> int:
    feed = text.rfind(b"\n", 0, before)
    return max(feed, text.rfind(b"\r", feed + 1, before)) + 1


def end_by_grammar(text: bytes, delimiter: bytes) -> int:
    whole_records = _grammar(delimiter)[0].match(text)
    return whole_records.end() if whole_records else 0


def end_of_records(text: bytes, delimiter: bytes) -> int:
    """The end of the last whole, well-quoted record."""
    if b'"' not in text:
        return _last_line_end(text, len(text))
    end = _end_by_parity(text, delimiter)
    return end_by_grammar(text, delimiter) if end is None else end


def chunks(
    rest: bytes, stream: IO[bytes], delimiter: bytes, size: int, line_end: bytes = b"\n"
) -> Iterator[bytes]:
    """Yield whole records, about ``size`` bytes at a time, and one empty chunk if there are none.

    :param rest: what was read of the stream before.
    :param line_end: for a last line that has none.
    """
    is_first = True
    while True:
        # Doubling keeps the time linear in the length of a long record. No record over the limit gets to end.
        more = stream.read(max(min(max(size, len(rest)), MAX_RECORD_BYTES + len(line_end) - len(rest)), 1))
        is_last = not more
        rest += more or (line_end if rest and not rest.endswith((b"\n", b"\r")) else b"")
        del more
        # A carriage return stays with the line feed that may follow it.
        end = end_of_records(rest if is_last else rest.removesuffix(b"\r"), delimiter)
        if end or (is_first and not rest):
            chunk, rest, is_first = rest[:end], rest[end:], False
            yield chunk
            del chunk
        if b'"' in rest:
            _check_quotes(rest, delimiter, is_last=is_last)
        if len(rest) - rest.endswith(b"\r") > MAX_RECORD_BYTES:
            raise BadRecordError(
                f"the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB, "
                "or a quote is never closed"
            )
        if is_last:
            return


def _check_quotes(record: bytes, delimiter: bytes, *, is_last: bool) -> None:
    cells = _grammar(delimiter)[1].match(record)
    stop = cells.end() if cells else 0
    if stop == len(record):
        return
    if re.compile(QUOTED).match(record, stop):
        raise BadRecordError(
            "text follows a closing quote. A quote was left open, or one inside was not doubled"
        )
    if is_last:
        raise BadRecordError("a quote is never closed. The file may be cut off")
