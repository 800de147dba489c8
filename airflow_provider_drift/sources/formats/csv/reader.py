"""CSV and TSV. Every cell is read as text, and nothing is sniffed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_RECORD_BYTES
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.sources.base import BLOCK_BYTES, Block, Job, Problem
from airflow_provider_drift.sources.files.reading import SMALL_FILE_BYTES, FilePass, done, require_utf8
from airflow_provider_drift.sources.formats.csv.chunks import BadRecordError, chunks, end_of_records
from airflow_provider_drift.sources.formats.csv.layout import Layout, bodies_under, find_layout
from airflow_provider_drift.sources.formats.csv.tolerated import (
    EMPTY_ROWS,
    TRAILING,
    ends_with_total,
    oddities,
)
from airflow_provider_drift.sources.formats.header import UNNAMED
from airflow_provider_drift.sources.formats.text_table import (
    blank_rows,
    merged,
    repeated_headers,
    text_columns,
    without_rows,
)

HEAD_BYTES = 64 << 10
# One odd file sends this many through the parser one by one.
_FILES_AT_ONCE = 100


def jobs(file_pass: FilePass) -> Iterator[Job]:
    for group in file_pass.groups():
        if file_pass.request.head is not None or file_pass.weight(group[0]) <= SMALL_FILE_BYTES:
            yield partial(_small_files, file_pass, group)
        else:
            yield from _file(file_pass, group[0])


def _small_files(file_pass: FilePass, parts: list[int]) -> list[Block]:
    blocks: list[Block] = []
    for start in range(0, len(parts), _FILES_AT_ONCE):
        some = parts[start : start + _FILES_AT_ONCE]
        if together := _together(file_pass, some):
            blocks.append(together)
        elif file_pass.request.head is not None:
            blocks += _heads(file_pass, some, file_pass.request.head)
        else:
            blocks += (block for part in some for block in done(_file(file_pass, part)))
    return list(merged(blocks))


def _together(file_pass: FilePass, parts: list[int]) -> Block | None:
    """Parse tiny files in one call, if they have one header and each of their other lines is a good row."""
    if len(parts) < 2 or file_pass.files.sizes[parts].max() >= HEAD_BYTES:
        return None
    if (documents := file_pass.small_documents(parts)) is None:
        return None
    texts = documents.listed()
    try:
        layout = find_layout(texts[0], file_pass)
        if layout is None or (bodies := bodies_under(layout, texts, file_pass)) is None:
            return None
        rows, counts = b"".join(bodies), [body.count(b"\n") for body in bodies]
        if (
            not rows
            or any(map(ends_with_total, bodies))
            or end_of_records(rows, layout.delimiter.encode()) < len(rows)
        ):
            return None
        (block,) = _parse(file_pass, rows, layout, Block(None, parts, counts))
    except (UnreadableError, UnicodeError, pa.ArrowException):
        return None
    # No file has more rows than lines, so equal totals prove each count.
    if block.problems or block.counts != [sum(counts)]:
        return None
    notes = [Problem(IssueKind.LAYOUT_CHANGED, part, note) for part in parts for note in layout.notes]
    return replace(block, counts=counts, problems=notes)


def _heads(file_pass: FilePass, parts: list[int], rows: int) -> list[Block]:
    blocks = []
    for part in parts:
        seen = 0
        for block in done(_file(file_pass, part, HEAD_BYTES)):
            blocks.append(block)
            seen += sum(block.counts)
            if seen >= rows and not block.whole:
                # A stream checks this at its end, which is not reached here.
                try:
                    file_pass.check_unchanged(part)
                except Exception as error:
                    blocks.append(file_pass.failure(part, error))
                break
    return list(merged(blocks))


def _file(file_pass: FilePass, part: int, size: int = BLOCK_BYTES) -> Iterator[Job]:
    return file_pass.guarded(part, _pieces(file_pass, part, size))


def _pieces(file_pass: FilePass, part: int, size: int) -> Iterator[Job]:
    with file_pass.stream(part, text=True) as stream:
        start, layout = _start(file_pass, stream)
        if layout is None:
            yield [Block.failed(part, "it is blank", IssueKind.EMPTY_SOURCE)]
            return
        # Only a file that ends within its first read is known to make one block.
        whole = len(start) < HEAD_BYTES
        reread = None if whole else partial(_reread, file_pass, part, size)
        notes = [Problem(IssueKind.LAYOUT_CHANGED, part, note) for note in layout.notes]
        # Each column of each block has a fixed cost, so a wide file gets larger blocks.
        wider = min(1 + len(layout.names) // 250, 8)
        try:
            pieces = chunks(
                start[layout.start :], stream, layout.delimiter.encode(), size * wider, layout.line_end
            )
            del start
            for chunk in pieces:
                job = partial(
                    _parse, file_pass, chunk, layout, Block(None, [part], [0], None, notes, whole, reread)
                )
                # Huge records would fill the memory while they wait for a thread.
                yield job if len(chunk) < MAX_RECORD_BYTES // 2 else job()
                del chunk, job
                notes = []
        except BadRecordError as error:
            yield [Block(None, [part], [1], problems=[Problem(IssueKind.UNREADABLE, part, str(error), 0)])]


def _reread(file_pass: FilePass, part: int, size: int) -> Iterator[Block]:
    if file_pass.request.head is None:
        return done(_file(file_pass, part, size))
    return iter(_heads(file_pass, [part], file_pass.request.head))


def _start(file_pass: FilePass, stream: Any) -> tuple[bytes, Layout | None]:
    start, line_ends = b"", 0
    while more := stream.read(min(max(HEAD_BYTES, len(start) // 2), MAX_RECORD_BYTES + 1 - len(start))):
        start += more
        # A very wide header must be seen to its end, and some rows after it in case it is a title.
        line_ends += more.count(b"\n") + more.count(b"\r")
        if line_ends > 64:
            break
        if len(start) > MAX_RECORD_BYTES:
            if not line_ends:
                raise UnreadableError(
                    f"its first line is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
                )
            break
    layout = find_layout(start, file_pass)
    if more and (layout is None or layout.start == len(start) > MAX_RECORD_BYTES):
        raise UnreadableError("its start has no header, but only blank lines or one endless line")
    return start, layout


def _parse(file_pass: FilePass, chunk: bytes, layout: Layout, block: Block) -> list[Block]:
    require_utf8(chunk)
    names = layout.names
    table, misfits = _read(chunk, layout.delimiter, names)
    if layout.trails:
        # Some programs end every row of data with a delimiter, but not the header.
        wider, still = _read(chunk, layout.delimiter, [*names, f"{UNNAMED}{len(names) + 1})"])
        if wider.columns[-1].null_count == wider.num_rows:
            table, misfits = wider, still
    notes = oddities(chunk, layout.delimiter, layout.line_end, table, table.num_rows + len(misfits))
    blank = blank_rows(table)
    rows = without_rows(table, blank)
    records = text_columns(rows, file_pass.source.null_values, file_pass.request.by_name)
    block = replace(block, records=records, counts=[rows.num_rows], problems=list(block.problems))
    if len(blank) or 0 in misfits.values():
        notes.append(EMPTY_ROWS)
    if rows.num_rows and (dropped := [name for name in rows.column_names if name not in records.names]):
        notes.append(TRAILING if rows.column_names[-1] in dropped else "an empty column without a name")
    block.problems += (Problem(IssueKind.LAYOUT_CHANGED, block.parts[0], note) for note in notes)
    if ragged := {line: cells for line, cells in misfits.items() if cells}:
        is_ragged = np.zeros(table.num_rows + len(misfits), bool)
        is_ragged[list(ragged)] = True
        parsed = np.delete(np.arange(len(is_ragged)), list(misfits))
        is_ragged = np.delete(is_ragged, [*parsed[blank], *(misfits.keys() - ragged.keys())])
        block.counts, block.numbers = [len(is_ragged)], np.flatnonzero(~is_ragged)
        cause = (
            f"ragged row: {counted(next(iter(ragged.values())), 'cell')} for {counted(len(names), 'column')}"
        )
        first = int(is_ragged.argmax())
        block.problems.append(Problem(IssueKind.UNREADABLE, block.parts[0], cause, first, len(ragged)))
    block.problems += repeated_headers(rows, file_pass, block.parts[0], block.numbers)
    return [block]


def _read(chunk: bytes, delimiter: str, names: list[str]) -> tuple[pa.Table, dict[int, int]]:
    """Return the rows that fit, and the number of cells of each other row, 0 if it is blank."""
    misfits: dict[int, int] = {}

    def skip(row: csv.InvalidRow) -> str:
        misfits[row.number - 1] = row.actual_columns if row.text.strip(f"{delimiter} \t") else 0
        return "skip"

    table = csv.read_csv(
        # Arrow would refuse an empty chunk, and drop a byte order mark from the start of any.
        pa.py_buffer(b"\n" + chunk if chunk[:3] in (b"", b"\xef\xbb\xbf") else chunk),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(chunk) + 2),
        csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in chunk, invalid_row_handler=skip),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, misfits
