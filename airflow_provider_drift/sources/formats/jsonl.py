"""JSON Lines: one object on each line."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from typing import IO

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_RECORD_BYTES
from airflow_provider_drift.sources.base import Block, Job, Problem
from airflow_provider_drift.sources.json_text import TOO_LONG, decode_all, decode_each, records_block
from airflow_provider_drift.sources.reading import SMALL_FILE_BYTES, Reading, done

# Decoded JSON takes ten times the room of its text.
CHUNK_BYTES = 1 << 20
_ARRAY = "it starts with an array. If it is one JSON document, set format='json'"


def jobs(reading: Reading) -> Iterator[Job]:
    # Decoding holds Python's lock, so threads help only to wait on a network.
    for part in reading.parts:
        pieces = reading.guarded(part, _file(reading, part))
        if reading.storage.is_remote and reading.weight(part) <= SMALL_FILE_BYTES:
            yield lambda pieces=pieces: list(done(pieces))  # type: ignore[misc]
        else:
            yield from pieces


def _file(reading: Reading, part: int) -> Iterator[Job]:
    with reading.stream(part, text=True) as stream:
        yield from _lines(stream, part)


def lines_of(content: bytes, part: int) -> Iterator[Job]:
    return _lines(io.BytesIO(content), part)


def _lines(stream: IO[bytes], part: int) -> Iterator[Job]:
    line, records = 1, 0
    more = stream.read(CHUNK_BYTES)
    rest = more.removeprefix(codecs.BOM_UTF8)
    if rest[:1024].lstrip().startswith(b"["):
        yield [Block(None, [], [], problems=[Problem(IssueKind.UNREADABLE, part, _ARRAY)])]
    while more:
        more = stream.read(max(CHUNK_BYTES, len(rest)))
        # A carriage return ends a line only if no line feed can follow it.
        end = (rest.rfind(b"\n") + 1 or rest.rfind(b"\r", 0, -1) + 1) if more else len(rest)
        lines = rest[:end].splitlines()
        if texts := list(filter(bytes.strip, lines)):
            values = decode_all(texts)
            if values is None:
                values = decode_each(texts, [at for at, text in enumerate(lines, line) if text.strip()])
            block = records_block(values, [part], [len(values)])
            block.whole = not more and not records
            yield [block]
        if len(rest) - end > MAX_RECORD_BYTES:
            raise UnreadableError(f"line {line + len(lines)}: {TOO_LONG}")
        line, records, rest = line + len(lines), records + len(texts), rest[end:] + more
    if not records:
        yield [Block.failed(part, "it is blank", IssueKind.EMPTY_SOURCE)]
