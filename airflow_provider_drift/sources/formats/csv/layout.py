"""How one CSV file is laid out: its delimiter, where its data starts, and its columns."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, replace
from functools import cache

from airflow_provider_drift.model.aliases import folded
from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.sources.files.reading import FilePass
from airflow_provider_drift.sources.formats.csv.tolerated import BLANK_LINES, STRAY_QUOTES, oddities
from airflow_provider_drift.sources.formats.header import (
    SEARCHED_ROWS,
    UNNAMED,
    Header,
    column_names,
    expected_names,
    filled,
    find_header,
    title_note,
)

DELIMITERS = (",", ";", "\t", "|")
_LONGEST_NAME = 1 << 20


@dataclass(frozen=True)
class Layout:
    delimiter: str
    # The byte at which the first row of data starts.
    start: int
    names: list[str]
    # How it differs from a plain file.
    notes: list[str]
    line_end: bytes
    # Whether the first row of data has one cell more than the header, and that one is empty.
    trails: bool


@dataclass(frozen=True)
class _Head:
    delimiter: str
    rows: list[list[str]]
    ends: list[int]


@cache
def _cell(delimiter: str) -> re.Pattern[bytes]:
    mark = re.escape(delimiter.encode())
    return re.compile(rb'(?:"((?:[^"]++|"")*+)"|([^%s\r\n]*+))(?:(%s)|\r\n?|\n|\Z)' % (mark, mark))


def _head(text: bytes, start: int, delimiter: str, most: int) -> _Head:
    """Split the first rows. The standard library's parser would not tell at which byte they end."""
    head, row, seen = _Head(delimiter, [], []), [], 0
    for cell in _cell(delimiter).finditer(text, start):
        in_quotes, goes_on = cell.start(1) >= 0, cell[3]
        first, last = cell.span(1 if in_quotes else 2)
        # So much of a cell tells a name from a value.
        value = text[first : min(last, first + _LONGEST_NAME)]
        row.append((value.replace(b'""', b'"') if in_quotes else value).decode(errors="replace"))
        if len(row) > MAX_COLUMNS + 1:
            # The row can be neither a header nor fit one, so the rest of it does not matter.
            return _Head(delimiter, [*head.rows, [*row, "..."]], [*head.ends, len(text)])
        if not goes_on:
            head.rows.append(row)
            head.ends.append(cell.end())
            seen, row = seen + bool(filled(row)), []
            if seen == most or cell.end() == len(text):
                break
    return head


def find_layout(text: bytes, file_pass: FilePass) -> Layout | None:
    """:param text: the start of the file. None comes back if it has nothing but blank rows."""
    source, default = file_pass.source, "\t" if file_pass.format == "tsv" else ","
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    usual = source.delimiter or default
    choices = [usual] if source.delimiter else list(dict.fromkeys([default, *DELIMITERS]))
    if stated := re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;\t]*(?:\r\n?|\n)').match(text, start):
        start, choices = stated.end(), choices if source.delimiter else [stated[1].decode()]
    notes = ["a sep= line"] if stated else []
    layout = (_with_header if source.header else _without_header)(text, start, choices, file_pass)
    if layout and layout.delimiter != usual:
        notes.append(f"the delimiter is {layout.delimiter!r}")
    return layout and replace(layout, notes=[*notes, *layout.notes])


def _with_header(text: bytes, start: int, choices: list[str], file_pass: FilePass) -> Layout | None:
    expected = expected_names(file_pass.request)
    head = _head(text, start, choices[0], 1)
    header = find_header(head.rows, expected)
    if header is None or header.matches < max(len(file_pass.request.expected), 1):
        heads = [_head(text, start, delimiter, SEARCHED_ROWS) for delimiter in choices]
        head, header = max(((head, find_header(head.rows, expected)) for head in heads), key=_merit)
    if header is None:
        return None
    cells, end = head.rows[header.row], head.ends[header.row]
    if text.find(b"\0", 0, end) >= 0:
        raise UnicodeError
    if any(len(row) > MAX_COLUMNS + 1 for row in head.rows[: header.row + 1]):
        raise UnreadableError(f"it has more than {MAX_COLUMNS:,} columns, the limit")
    text[:end].decode()
    if any(cell.startswith('"') and cell.count('"') == 1 for cell in cells):
        raise UnreadableError("a quote in the header is never closed")
    titles = title_note(head.rows, header, file_pass)
    names, notes = column_names(cells, file_pass)
    layout = _layout(text, head, header.row, end, names)
    if header.row and not titles:
        notes.append(BLANK_LINES)
    line = text[head.ends[header.row - 1] if header.row else start : end]
    if b'"' in line and STRAY_QUOTES in oddities(line, head.delimiter, layout.line_end):
        notes.append(STRAY_QUOTES)
    return replace(layout, notes=[*notes, *titles])


def bodies_under(layout: Layout, texts: list[bytes], file_pass: FilePass) -> list[bytes] | None:
    """The rows of files that all start as the first does, with a line feed at the end of every line.

    None where the rows might have decided the layout, or where a line's end is in doubt.
    """
    head, expected = texts[0][: layout.start], expected_names(file_pass.request).keys()
    is_named = file_pass.source.header and not any(name.startswith(UNNAMED) for name in layout.names)
    if layout.trails or not (is_named and head.endswith(b"\n") and expected & set(layout.names)):
        return None
    if not all(text.startswith(head) and text.count(b"\r") == text.count(b"\r\n") for text in texts):
        return None
    bodies = [(text if text.endswith(b"\n") else text + layout.line_end)[len(head) :] for text in texts]
    if lacking := expected - set(layout.names):
        # A row with a name that this header lacks may be its file's header, under a title.
        rows = b"".join(bodies).decode().casefold()
        if any(all(word in rows for word in re.findall(r"\w+", folded(name))) for name in lacking):
            return None
    return bodies


def _merit(candidate: tuple[_Head, Header | None]) -> tuple[int, bool]:
    """Rank a layout by the expected names that it finds, then by whether all rows split alike."""
    head, header = candidate
    if header is None:
        return -1, False
    widths = {len(row) for row in head.rows[header.row :] if filled(row)}
    return header.matches, not header.matches and len(widths) == 1 and widths != {1}


def _without_header(text: bytes, start: int, choices: list[str], file_pass: FilePass) -> Layout | None:
    names = file_pass.request.flat_names
    heads = [_head(text, start, delimiter, SEARCHED_ROWS) for delimiter in choices]
    head = max(heads, key=lambda head: sum(len(row) == len(names) for row in head.rows) * (len(names) > 1))
    return _layout(text, head, 0, start, names) if any(map(filled, head.rows)) else None


def _layout(text: bytes, head: _Head, row: int, start: int, names: list[str]) -> Layout:
    """:param row: the one whose line end the others should have."""
    line_end = next((end for end in (b"\r\n", b"\r") if text.endswith(end, 0, head.ends[row])), b"\n")
    first = _head(text, start, head.delimiter, 1).rows[-1]
    return Layout(head.delimiter, start, names, [], line_end, len(first) == len(names) + 1 and not first[-1])
