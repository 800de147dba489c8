"""JSON documents: one object in a file, an array of objects, or an array of rows under a header."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_RECORD_BYTES
from airflow_provider_drift.sources.arrow_cells import check_names
from airflow_provider_drift.sources.base import Block, Job
from airflow_provider_drift.sources.formats.jsonl import CHUNK_BYTES, lines_of
from airflow_provider_drift.sources.header import safe_to_show
from airflow_provider_drift.sources.json_array import pieces
from airflow_provider_drift.sources.json_columns import parsed_records
from airflow_provider_drift.sources.json_groups import grouped_jobs
from airflow_provider_drift.sources.json_text import (
    TOO_LONG,
    decode_all,
    decode_each,
    decode_one,
    records_block,
)
from airflow_provider_drift.sources.reading import Reading, done
from airflow_provider_drift.sources.texts import Texts

_UNDECODED = msgspec.json.Decoder(msgspec.Raw)


def jobs(reading: Reading) -> Iterator[Job]:
    return grouped_jobs(reading, _small_files, _together, _file)


def _small_files(reading: Reading, parts: list[int]) -> list[Block]:
    if (at_once := reading.small_documents(parts)) is not None:
        return _together(reading, parts, at_once)
    contents: dict[int, bytes] = {}
    failures = []
    for part in parts:
        try:
            contents[part] = reading.document(part, text=True)
        except Exception as error:
            failures.append(reading.failure(part, error))
    blocks = _together(reading, list(contents), Texts.of(list(contents.values()))) if contents else []
    return blocks + failures


def _together(reading: Reading, parts: list[int], contents: Texts) -> list[Block]:
    """Decode many files as one block, halving the group around any that needs more care."""
    if (records := parsed_records(contents)) is not None:
        return [Block(records, parts, [1] * len(parts))]
    values = decode_all(texts := contents.listed())
    if values is not None and set(map(type, values)) == {dict}:
        return [records_block(values, parts, [1] * len(parts))]
    if len(parts) <= 8:
        pairs = zip(parts, texts, strict=True)
        return [
            b
            for part, text in pairs
            for b in done(reading.guarded(part, _document(reading, part, io.BytesIO(text).read)))
        ]
    half = len(parts) // 2
    halves = (0, half), (half, len(parts))
    return [
        b
        for start, stop in halves
        for b in _together(reading, parts[start:stop], contents.between(start, stop))
    ]


def _file(reading: Reading, part: int) -> Iterator[Job]:
    with reading.stream(part, text=True) as stream:
        yield from _document(reading, part, stream.read)


def _document(reading: Reading, part: int, read: Callable[[int], bytes]) -> Iterator[Job]:
    def from_the_start(size: int) -> bytes:
        return held.read(size) or read(size)

    start = read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
    if not start.lstrip().startswith(b"[") and not _holds_lines(start):
        start += b"".join(islice(iter(partial(read, CHUNK_BYTES), b""), MAX_RECORD_BYTES // CHUNK_BYTES + 1))
    held = io.BytesIO(start)
    if re.match(rb"\s*\[", start):
        yield from _array(reading, part, from_the_start)
    elif _holds_lines(start):
        yield from lines_of(part, from_the_start)
    elif len(start) > MAX_RECORD_BYTES:
        raise UnreadableError(f"{TOO_LONG}. Only an array, or an object on each line, can be longer")
    elif not start or start.isspace():
        yield [Block.failed(part, "it is blank", IssueKind.EMPTY_SOURCE)]
    else:
        yield [records_block([decode_one(start)], [part], [1])]


def _holds_lines(content: bytes) -> bool:
    """Spark and many exports name their JSON Lines ``.json``."""
    first, _, rest = content[: 16 * CHUNK_BYTES].lstrip().partition(b"\n")
    try:
        return bool(rest.strip() and _UNDECODED.decode(first))
    except (msgspec.MsgspecError, RecursionError):
        return False


def _array(reading: Reading, part: int, read: Callable[[int], bytes]) -> Iterator[Job]:
    names = None
    for number, (elements, is_last) in enumerate(pieces(read, CHUNK_BYTES)):
        if not number and elements and bytes(elements[0]).startswith(b"["):
            names = decode_one(bytes(elements.pop(0))) if reading.source.header else reading.need.flat_names
            if not all(isinstance(name, str) for name in names):
                raise UnreadableError(
                    "it is an array of arrays, and the first is no header. Set header=False"
                )
            names = safe_to_show(names, reading)
            check_names(names)
        yield partial(_elements, part, elements, names, whole=is_last and not number)


def _elements(part: int, elements: list[Any], names: list[str] | None, *, whole: bool) -> list[Block]:
    if names is None and (records := parsed_records(Texts.of(elements))) is not None:
        return [Block(records, [part], [records.size], whole=whole)]
    values = decode_each(elements)
    if names is not None:
        values = [_named(row, names) for row in values]
    return [replace(records_block(values, [part], [len(values)]), whole=whole)]


def _named(row: Any, names: Sequence[str]) -> Any:
    if isinstance(row, list) and len(row) == len(names):
        return dict(zip(names, row, strict=True))
    return (
        row if isinstance(row, UnreadableError) else UnreadableError("ragged row: it does not fit the header")
    )
