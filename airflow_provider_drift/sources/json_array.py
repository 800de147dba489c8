"""The elements of a JSON array of any length, a piece at a time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec
import numpy as np

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.limits import MAX_RECORD_BYTES
from airflow_provider_drift.sources.json_text import TOO_LONG, broken

_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_BETWEEN = re.compile(rb"\}\s*(,)\s*\{")
# A later piece starts at a comma. An element before that makes it an array again.
_REOPENED = b"[0"


def pieces(read: Callable[[int], bytes], size: int) -> Iterator[tuple[list[msgspec.Raw], bool]]:
    """About so many bytes of elements, and whether they are the last."""
    rest, line, indent, skipped = read(size), 1, 0, 0
    while True:
        more = read(max(size, min(len(rest), MAX_RECORD_BYTES + size - len(rest))))
        cut, elements = _guessed(rest) if more else (len(rest), None)
        cut = cut or _last_comma(rest)
        if not cut and len(rest) <= MAX_RECORD_BYTES:
            rest += more
            continue
        text = rest[:cut] + b"]" if more and cut else rest
        try:
            elements = elements or _ELEMENTS.decode(text)
        except (msgspec.MsgspecError, RecursionError) as error:
            if not cut and "truncated" in str(error):
                raise UnreadableError(f"line {line}: {TOO_LONG}") from None
            raise broken(text, error, line, indent) from None
        if more and not cut:
            raise UnreadableError(f"line {line}: {TOO_LONG}")
        yield elements[skipped:], not more
        if not more:
            return
        line, last = line + rest.count(b"\n", 0, cut), rest.rfind(b"\n", 0, cut)
        indent = (indent + cut if last < 0 else cut - last - 1) - len(_REOPENED)
        rest, skipped = _REOPENED + rest[cut:] + more, 1


def _guessed(text: bytes) -> tuple[int, list[msgspec.Raw] | None]:
    """A late comma between two objects is mostly between elements, and is if what precedes it decodes."""
    if found := _BETWEEN.search(text, max(0, len(text) - 8192)):
        with suppress(msgspec.MsgspecError, RecursionError):
            return found.start(1), _ELEMENTS.decode(text[: found.start(1)] + b"]")
    return 0, None


def _last_comma(text: bytes) -> int:
    """The place of the last comma between two elements, or 0. The decoder refuses a wrong one."""
    found = depth = quoted = 0
    text = text.replace(b"\\\\", b"..").replace(b'\\"', b"..") if b"\\" in text else text
    # In steps, since the positions in a long record would take many times its room.
    for start in range(0, len(text), 1 << 20):
        data = np.frombuffer(text, np.uint8)[start : start + (1 << 20)]
        # Without this bit, braces are brackets.
        square, quotes = data & 0xDF, np.flatnonzero(data == ord('"'))
        marks = np.flatnonzero((square == ord("[")) | (square == ord("]")) | (data == ord(",")))
        marks = marks[(np.searchsorted(quotes, marks) + quoted) % 2 == 0]
        steps = (square[marks] == ord("[")).astype(np.int64) - (square[marks] == ord("]"))
        between = marks[(steps == 0) & (depth + steps.cumsum() == 1)]
        found = start + int(between[-1]) if len(between) else found
        depth, quoted = depth + int(steps.sum()), quoted + len(quotes)
    return 0 if text[:found].strip() in (b"[", _REOPENED) else found
