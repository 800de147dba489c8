"""JSON documents: one object in a file, an array of objects, or an array of rows under a header."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_DOCUMENT_BYTES, MAX_RECORD_BYTES
from airflow_provider_drift.sources.base import Block, Job, Problem
from airflow_provider_drift.sources.cells.arrow import check_names
from airflow_provider_drift.sources.cells.texts import Texts
from airflow_provider_drift.sources.files.reading import TOO_LARGE, FilePass, done
from airflow_provider_drift.sources.formats.header import safe_to_show
from airflow_provider_drift.sources.formats.json.columns import parsed_records
from airflow_provider_drift.sources.formats.json.decoding import (
    TOO_LONG,
    broken,
    decode_all,
    decode_each,
    decode_one,
    records_block,
)
from airflow_provider_drift.sources.formats.json.envelope import UNDECODED, records_in
from airflow_provider_drift.sources.formats.json.small_files import grouped_jobs
from airflow_provider_drift.sources.formats.jsonl.reader import CHUNK_BYTES, lines_of

_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_BETWEEN = re.compile(rb"\}\s*(,)\s*\{")
# A later piece starts at a comma. An element before that makes it an array again.
_REOPENED = b"[0"


def pieces(read: Callable[[int], bytes], size: int) -> Iterator[tuple[list[msgspec.Raw], bool]]:
    """Cut a JSON array into pieces of about ``size`` bytes, each with whether it is the last."""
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


def jobs(file_pass: FilePass) -> Iterator[Job]:
    if file_pass.source.records is not None:
        return grouped_jobs(file_pass, _small_envelopes, _unpacked_envelopes, _envelope_file)
    return grouped_jobs(file_pass, _small_files, _together, _file)


def _small_envelopes(file_pass: FilePass, parts: list[int]) -> list[Block]:
    return [block for p in parts for block in done(file_pass.guarded(p, _envelope_file(file_pass, p)))]


def _unpacked_envelopes(file_pass: FilePass, parts: list[int], contents: Texts) -> list[Block]:
    files = zip(parts, map(io.BytesIO, contents.listed()), strict=True)
    return [b for p, file in files for b in done(file_pass.guarded(p, _envelopes(file_pass, p, file.read)))]


def _envelope_file(file_pass: FilePass, part: int) -> Iterator[Job]:
    with file_pass.stream(part, text=True) as stream:
        yield from _envelopes(file_pass, part, stream.read)


def _envelopes(file_pass: FilePass, part: int, read: Callable[[int], bytes]) -> Iterator[Job]:
    """One document, which is held whole, or one on each line."""
    start = read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
    chunks = chain([start], iter(partial(read, CHUNK_BYTES), b""))
    text = bytearray()
    for number, chunk in enumerate(chunks):
        text += chunk
        if len(text) > MAX_DOCUMENT_BYTES:
            raise UnreadableError(f"{TOO_LARGE}. Save it in pages, or save the array of records alone")
        # Asked at doubling sizes, since the first line may be long.
        if number.bit_count() < 2 and _holds_lines(text):
            yield from _envelope_lines(file_pass, part, chain([text], chunks))
            return
    if _holds_lines(text):
        yield from _envelope_lines(file_pass, part, [text])
    elif not text or text.isspace():
        yield [Block.failed(part, "it is blank", IssueKind.EMPTY_SOURCE)]
    else:
        yield from _array(file_pass, part, pa.BufferReader(memoryview(records_in(text, file_pass))).read)


def _envelope_lines(file_pass: FilePass, part: int, chunks: Iterable[bytes | bytearray]) -> Iterator[Job]:
    rest, number = b"", 0
    for chunk in chain(chunks, [b"\n"]):
        *lines, rest = (rest + chunk).split(b"\n")
        elements, causes = list[msgspec.Raw](), list[str]()
        for line in lines:
            number += 1
            try:
                elements += _ELEMENTS.decode(records_in(line, file_pass, number)) if line.strip() else ()
            except UnreadableError as error:
                causes.append(f"line {number}: {error}")
        if causes:
            yield [Block(None, [], [], problems=[Problem(IssueKind.UNREADABLE, part, causes[0])])]
        if lines:
            yield partial(element_blocks, part, elements, None, whole=False)
        if len(rest) > MAX_RECORD_BYTES:
            raise UnreadableError(f"line {number + 1}: {TOO_LONG}")


def _small_files(file_pass: FilePass, parts: list[int]) -> list[Block]:
    if (at_once := file_pass.small_documents(parts)) is not None:
        return _together(file_pass, parts, at_once)
    contents: dict[int, bytes] = {}
    failures = []
    for part in parts:
        try:
            contents[part] = file_pass.document(part, text=True)
        except Exception as error:
            failures.append(file_pass.failure(part, error))
    blocks = _together(file_pass, list(contents), Texts.of(list(contents.values()))) if contents else []
    return blocks + failures


def _together(file_pass: FilePass, parts: list[int], contents: Texts) -> list[Block]:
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
            for b in done(file_pass.guarded(part, _document(file_pass, part, io.BytesIO(text).read)))
        ]
    half = len(parts) // 2
    halves = (0, half), (half, len(parts))
    return [
        b
        for start, stop in halves
        for b in _together(file_pass, parts[start:stop], contents.between(start, stop))
    ]


def _file(file_pass: FilePass, part: int) -> Iterator[Job]:
    with file_pass.stream(part, text=True) as stream:
        yield from _document(file_pass, part, stream.read)


def _document(file_pass: FilePass, part: int, read: Callable[[int], bytes]) -> Iterator[Job]:
    def from_the_start(size: int) -> bytes:
        return held.read(size) or read(size)

    start = read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
    if not start.lstrip().startswith(b"[") and not _holds_lines(start):
        start += b"".join(islice(iter(partial(read, CHUNK_BYTES), b""), MAX_RECORD_BYTES // CHUNK_BYTES + 1))
    held = io.BytesIO(start)
    if re.match(rb"\s*\[", start):
        yield from _array(file_pass, part, from_the_start)
    elif _holds_lines(start):
        yield from lines_of(part, from_the_start)
    elif len(start) > MAX_RECORD_BYTES:
        raise UnreadableError(f"{TOO_LONG}. Only an array, or an object on each line, can be longer")
    elif not start or start.isspace():
        yield [Block.failed(part, "it is blank", IssueKind.EMPTY_SOURCE)]
    else:
        yield [records_block([decode_one(start)], [part], [1])]


def _holds_lines(content: bytes | bytearray) -> bool:
    """Whether the content is JSON Lines, which Spark and many exports name ``.json``."""
    first, _, rest = content[: 16 * CHUNK_BYTES].lstrip().partition(b"\n")
    try:
        return bool(rest.strip() and UNDECODED.decode(first))
    except (msgspec.MsgspecError, RecursionError):
        return False


def _array(file_pass: FilePass, part: int, read: Callable[[int], bytes]) -> Iterator[Job]:
    names = None
    for number, (elements, is_last) in enumerate(pieces(read, CHUNK_BYTES)):
        if not number and elements and bytes(elements[0]).startswith(b"["):
            names = (
                decode_one(bytes(elements.pop(0)))
                if file_pass.source.header
                else file_pass.request.flat_names
            )
            if not all(isinstance(name, str) for name in names):
                raise UnreadableError(
                    "it is an array of arrays, and the first is no header. Set header=False"
                )
            names = safe_to_show(names, file_pass)
            check_names(names)
        yield partial(element_blocks, part, elements, names, whole=is_last and not number)


def element_blocks(part: int, elements: list[Any], names: list[str] | None, *, whole: bool) -> list[Block]:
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
