"""Decodes JSON strictly into blocks, and says where broken text is."""

from __future__ import annotations

import gc
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_COLUMNS, MAX_DEPTH, MAX_RECORD_BYTES
from airflow_provider_drift.sources.base import Block, Problem
from airflow_provider_drift.sources.cells.json import DECODER, Objects

Text = bytes | msgspec.Raw
TOO_DEEP = f"it nests deeper than the limit of {MAX_DEPTH} levels"
TOO_LONG = f"the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


def decode_all(texts: Sequence[Text]) -> list[Any] | None:
    """Decode many texts at once. None if any of them needs a closer look."""
    if max(map(len, texts), default=0) > MAX_RECORD_BYTES:
        return None
    try:
        values = _decoded(texts)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return None
    whole = b"".join(texts)
    return None if _may_repeat_keys(whole, values) or _depth(whole) > MAX_DEPTH else values


def _decoded(texts: Sequence[Text]) -> list[Any]:
    """With the garbage collector paused, which halves the time of a gate on records of mixed shapes.

    The decoder holds Python's lock throughout, so other threads lose no collection.
    """
    if not gc.isenabled():
        return list(map(DECODER.decode, texts))
    try:
        gc.disable()
        return list(map(DECODER.decode, texts))
    finally:
        gc.enable()


def _may_repeat_keys(text: bytes, decoded: Any) -> bool:
    """The decoder keeps the last of two equal keys. If it dropped one, a colon is gone."""
    escaped = text.count(b"\\u003a") + text.count(b"\\u003A") if b"\\" in text else 0
    try:
        return text.count(b":") + escaped != msgspec.json.encode(decoded).count(b":")
    except RecursionError:
        return True


def _depth(text: bytes) -> int:
    steps = np.frombuffer(text.translate(_STEPS, _NOT_BRACKETS), np.int8)
    if steps.cumsum().max(initial=0) > MAX_DEPTH or steps.sum():
        outside_strings = re.sub(rb'"(?:[^"\\]++|\\.)*+"', b"", text)
        steps = np.frombuffer(outside_strings.translate(_STEPS, _NOT_BRACKETS), np.int8)
    return int(steps.cumsum().max(initial=0))


def decode_one(text: bytes, first_line: int = 1) -> Any:
    if len(text) > MAX_RECORD_BYTES:
        raise UnreadableError(TOO_LONG)
    try:
        value = DECODER.decode(text)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise broken(text, error, first_line) from None
    if _depth(text) > MAX_DEPTH:
        raise UnreadableError(TOO_DEEP)
    if _may_repeat_keys(text, value):
        json.loads(text, object_pairs_hook=_refuse_repeats, parse_int=str, parse_float=str)
    return value


def broken(text: bytes, error: Exception, first_line: int = 1, indent: int = 0) -> Exception:
    """:param indent: how much of its first line comes before the text."""
    if isinstance(error, RecursionError):
        return UnreadableError(TOO_DEEP)
    if b"\0" in text[:4]:
        return UnicodeError()
    cause, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
    at = int(offset.rstrip(")")) if offset else len(text.rstrip())
    line, column = first_line + text.count(b"\n", 0, at), at - text.rfind(b"\n", 0, at)
    column += indent if line == first_line else 0
    cause = "it is cut off" if "truncated" in cause else cause
    return UnreadableError(f"broken JSON at line {line}, column {column}: {cause}")


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    for name, count in Counter(name for name, _ in pairs).most_common(1):
        if count > 1:
            raise UnreadableError(f"duplicate key: {name!r} appears {count} times in one object")


def decode_each(texts: Sequence[Text], lines: Sequence[int] | None = None) -> list[Any]:
    """Decode records. One that is unreadable comes back as its error."""
    if (values := decode_all(texts)) is not None:
        return values
    values = []
    for place, text in enumerate(texts):
        try:
            values.append(decode_one(bytes(text), lines[place] if lines else 1))
        except UnreadableError as error:
            values.append(error)
    return values


def records_block(values: list[Any], parts: Sequence[int], counts: Sequence[int]) -> Block:
    """Make a block of the values that are objects, with a problem for each part that has others."""
    block = Block(None, parts, counts)
    if set(map(type, values)) - {dict}:
        is_record = np.fromiter((type(value) is dict for value in values), bool, len(values))
        others = np.flatnonzero(~is_record)
        for owner, first, count in zip(*np.unique(block.owners(others), True, False, True), strict=True):
            value, record = values[others[first]], int(others[first] - block.starts[owner])
            cause = str(value) if isinstance(value, UnreadableError) else "the record is not a JSON object"
            block.problems.append(Problem(IssueKind.UNREADABLE, parts[owner], cause, record, int(count)))
        block.numbers = np.flatnonzero(is_record)
        values = [value for value in values if type(value) is dict]
    block.records = Objects(values)
    if len(block.records.names) > MAX_COLUMNS:
        cause = f"its records have more than {MAX_COLUMNS:,} different keys, the limit"
        return Block(None, parts, counts, problems=[Problem(IssueKind.UNREADABLE, p, cause) for p in parts])
    return block
