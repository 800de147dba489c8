"""JSON Lines: one object on each line."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_RECORD_BYTES
from airflow_provider_drift.sources.base import Block, Job, Problem
from airflow_provider_drift.sources.cells.base import Structs
from airflow_provider_drift.sources.cells.texts import Texts
from airflow_provider_drift.sources.files.reading import FilePass, done
from airflow_provider_drift.sources.formats.json.columns import parsed_records
from airflow_provider_drift.sources.formats.json.decoding import (
    TOO_LONG,
    decode_all,
    decode_each,
    records_block,
)
from airflow_provider_drift.sources.formats.json.small_files import grouped_jobs

# Decoded JSON takes ten times the room of its text.
CHUNK_BYTES = 1 << 20
_ARRAY = "it starts with an array. If it is one JSON document, set format='json'"


def jobs(file_pass: FilePass) -> Iterator[Job]:
    return grouped_jobs(file_pass, _small_files, _unpacked_files, _file)


def _unpacked_files(file_pass: FilePass, parts: list[int], contents: Texts) -> list[Block]:
    files = (file_pass.guarded(p, lines_of(p, io.BytesIO(contents[at]).read)) for at, p in enumerate(parts))
    return [block for file in files for block in done(file)]


def _small_files(file_pass: FilePass, parts: list[int]) -> list[Block]:
    if len(parts) > 1 and (files := file_pass.small_documents(parts)) is not None:
        # A file that ends in a line feed is followed by an empty line.
        lines = Texts.lines(files.joined)
        filled = np.flatnonzero(np.diff(lines.starts) > 1)
        counts = np.diff(np.searchsorted(lines.starts[filled], files.starts))
        records = _parsed(files.joined.replace(b"\n\n", b"\n")) if counts.all() else None
        # A file that has none of the expected fields must be judged alone.
        if records and _all_have_one_of(records, file_pass.request.by_name):
            return [Block(records, parts, counts.tolist())]
    return [block for part in parts for block in done(file_pass.guarded(part, _file(file_pass, part)))]


def _all_have_one_of(records: Structs, names: Iterable[str]) -> bool:
    return any((cells := records.member(name)) is not None and not len(cells.absent) for name in names)


def _file(file_pass: FilePass, part: int) -> Iterator[Job]:
    with file_pass.stream(part, text=True) as stream:
        yield from lines_of(part, stream.read)


def lines_of(part: int, read: Callable[[int], bytes]) -> Iterator[Job]:
    line, is_blank = 1, True
    more = read(CHUNK_BYTES)
    rest = more.removeprefix(codecs.BOM_UTF8)
    if rest[:1024].lstrip().startswith(b"["):
        yield [Block(None, [], [], problems=[Problem(IssueKind.UNREADABLE, part, _ARRAY)])]
    while more:
        more = read(max(CHUNK_BYTES, min(len(rest), MAX_RECORD_BYTES + CHUNK_BYTES - len(rest))))
        # A carriage return ends a line only if no line feed can follow it.
        end = (rest.rfind(b"\n") + 1 or rest.rfind(b"\r", 0, -1) + 1) if more else len(rest)
        text = rest[:end]
        if text and not text.isspace():
            yield partial(_block, text, part, line, whole=not more and is_blank)
            is_blank = False
        line += text.count(b"\n") + _lone_returns(text)
        if len(rest) - end > MAX_RECORD_BYTES:
            raise UnreadableError(f"line {line}: {TOO_LONG}")
        rest = rest[end:] + more
    if is_blank:
        yield [Block.failed(part, "it is blank", IssueKind.EMPTY_SOURCE)]


def _lone_returns(text: bytes) -> int:
    return text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0


def _parsed(text: bytes) -> Structs | None:
    return None if _lone_returns(text) else parsed_records(Texts.lines(text))


def _block(text: bytes, part: int, first_line: int, *, whole: bool) -> list[Block]:
    if (records := _parsed(text)) is not None:
        return [Block(records, [part], [records.size], whole=whole)]
    lines = text.splitlines()
    texts = list(filter(bytes.strip, lines))
    if (values := decode_all(texts)) is None:
        values = decode_each(texts, [at for at, line in enumerate(lines, first_line) if line.strip()])
    return [replace(records_block(values, [part], [len(values)]), whole=whole)]
