"""Excel workbooks. Cells become text, so that a sheet is checked as its CSV export would be."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from itertools import chain, dropwhile, zip_longest
from typing import Any

import pyarrow as pa

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.patterns import formats_in
from airflow_provider_drift.model.types import INTEGERS, Field, Kind, descendants, struct_of
from airflow_provider_drift.sources.base import Block, Job, Problem
from airflow_provider_drift.sources.files.reading import FilePass, done
from airflow_provider_drift.sources.formats import header
from airflow_provider_drift.sources.formats.header import filled
from airflow_provider_drift.sources.formats.text_table import repeated_headers, text_columns
from airflow_provider_drift.sources.formats.xlsx.sheets import CellError, Sheet, Workbook, open_workbook

Rows = list[list[Any]]
_EXACT = INTEGERS | {Kind.DECIMAL}
_KINDS = {"number": r"[-+]?\d[\d.,]*", "date": r"\d[\d.:/T +-]*", "formula": "="}


def jobs(file_pass: FilePass) -> Iterator[Job]:
    for part in file_pass.parts:
        yield from file_pass.guarded(part, _file(file_pass, part))


def _file(file_pass: FilePass, part: int) -> Iterator[Job]:
    with ExitStack() as stack:
        content = io.BytesIO(file_pass.document(part))
        with file_pass.decoding():
            book = stack.enter_context(open_workbook(content, file_pass.source.sheet))
            sheet, notes = _chosen(book, file_pass)
        del content
        if sheet.uncalculated:
            raise UnreadableError(
                f"the formula in {sheet.uncalculated} was never calculated. "
                "Open the workbook in a spreadsheet and save it"
            )
        yield from _blocks(file_pass, part, book, sheet, notes)


def _slices(file_pass: FilePass, book: Workbook, sheet: Sheet) -> Iterator[Rows]:
    with file_pass.decoding():
        yield from book.slices(sheet)


def _blocks(file_pass: FilePass, part: int, book: Workbook, sheet: Sheet, notes: list[str]) -> Iterator[Job]:
    slices = _slices(file_pass, book, sheet)
    top = _top(slices)
    # Without a header, only all its rows show where the table lies.
    used = _used_columns([top] if file_pass.source.header else _slices(file_pass, book, sheet))
    head = _texts(top[: header.SEARCHED_ROWS], used)
    found = header.find_header(head, header.expected_names(file_pass.request))
    if found is None:
        yield [Block.failed(part, "its sheet is blank", IssueKind.EMPTY_SOURCE)]
        return
    names = file_pass.request.flat_names
    if file_pass.source.header:
        names, respelled = header.column_names(head[found.row], file_pass)
        notes += respelled + header.title_note(head, found, file_pass)
        top = top[found.row + 1 :]
    elif len(used) != len(names):
        raise UnreadableError(f"its sheet has {len(used)} columns, and the contract has {len(names)}")
    whole = len(sheet.slices) == 1
    reread = None if whole else lambda: done(file_pass.guarded(part, _file(file_pass, part)))
    for rows in chain([top], slices):
        table = _table(file_pass, list(filter(_is_filled, rows)), names, used.start)
        problems, notes = [Problem(IssueKind.LAYOUT_CHANGED, part, note) for note in notes], []
        problems += repeated_headers(table, file_pass, part)
        records = text_columns(table, file_pass.source.null_values, file_pass.request.by_name)
        yield partial(list, [Block(records, [part], [table.num_rows], None, problems, whole, reread)])


def _top(slices: Iterator[Rows]) -> Rows:
    """The rows in which a header is looked for, from the first filled one to the end of a slice."""
    top: Rows = []
    while len(top) < header.SEARCHED_ROWS and (rows := next(slices, None)):
        top += rows if top else dropwhile(lambda row: not _is_filled(row), rows)
    return top


def _used_columns(slices: Iterable[Rows]) -> range:
    used: set[int] = set()
    for rows in slices:
        columns = enumerate(zip_longest(*filter(_is_filled, rows), fillvalue=""))
        used.update(at for at, cells in columns if _is_filled(cells))
    return range(min(used, default=0), max(used, default=-1) + 1)


def _texts(rows: Rows, columns: range) -> list[list[str]]:
    return [[_text(row[at]) if at < len(row) else "" for at in columns] for row in rows]


def _table(file_pass: FilePass, rows: Rows, names: Sequence[str], left: int) -> pa.Table:
    fields = {path: steps[-1] for path, steps in descendants(struct_of(file_pass.request.expected))}
    columns = dict.fromkeys(names, pa.nulls(len(rows), pa.string()))
    for at, cells in enumerate(zip_longest(*rows, fillvalue=""), -left):
        if (is_named := 0 <= at < len(names)) or _is_filled(cells):
            name = names[at] if is_named else f"{header.UNNAMED}{at + 1})"
            field = fields.get(file_pass.request.own_names.get(name, name))
            columns[name] = pa.array([_text(cell, field) or None for cell in cells], pa.string())
    return pa.table(columns)


def _is_filled(cells: Sequence[Any]) -> bool:
    return cells.count("") < len(cells) and any(not isinstance(c, str) or c.strip() for c in cells)


def _chosen(book: Workbook, file_pass: FilePass) -> tuple[Sheet, list[str]]:
    """The sheet to read, and a note if others are left unchecked without the user's say."""
    wanted, listing = file_pass.source.sheet, ", ".join(repr(sheet.name) for sheet in book.sheets)
    if wanted is not None:
        for place, sheet in enumerate(book.sheets):
            if wanted in (place, sheet.name):
                return sheet, []
        raise UnreadableError(f"it has no sheet {wanted!r}, only {listing}")
    used = [sheet for sheet in book.sheets if sheet.slices]
    if len(used) > 1:
        used = [sheet for sheet in used if _top(book.slices(sheet))]
    if len(used) < 2:
        return (used or book.sheets)[0], []
    expected, tables = header.expected_names(file_pass.request), []
    for sheet in used:
        rows = _top(book.slices(sheet))[: 10 * header.SEARCHED_ROWS]
        top = _texts(rows, range(_used_columns([rows]).stop))
        found = header.find_header(top[: header.SEARCHED_ROWS], expected)
        if file_pass.source.header and found and found.matches:
            tables.append((sheet, top[found.row :]))
    if len(tables) != 1:
        raise UnreadableError(f"it has several sheets: {listing}. Choose one with sheet=")
    sheet, table = tables[0]
    for other in used:
        if other is not sheet and _could_continue(table, book.slices(other)):
            raise UnreadableError(
                f"the sheet {other.name!r} could hold more rows of {sheet.name!r}. "
                "Move them there, or choose one with sheet="
            )
    return sheet, [f"of several sheets, only {sheet.name!r} has the expected names and was read"]


def _could_continue(table: list[list[str]], slices: Iterator[Rows]) -> bool:
    """Whether a row of another sheet is like those of a table, which starts with its header."""
    span, body = _used_columns([table[:1]]), list(filter(_is_filled, table[1:]))
    found = (Counter(_kind(row[at]) for row in body if row[at].strip()) for at in span)
    # What each column mostly holds. One that is empty may hold anything.
    usual = [max(sorted(kinds), key=kinds.__getitem__, default=None) for kinds in found]
    enough = min(len(span) // 2 + 1, max(2, min(map(filled, body), default=len(span))))
    top = _top(slices)
    own, first = _used_columns([top]), [_kind(cell) for cell in map(_text, top[0]) if cell.strip()]
    is_headed = first == ["word"] * max(2, len(own)) and bool(set(usual[: len(own)]) - {"word", None})
    if is_headed and len(own) != len(span):
        return False
    for row in filter(_is_filled, chain(top, chain.from_iterable(slices))):
        for left in {span.start, own.start}:
            kinds = [cell.strip() and _kind(cell) for cell in map(_text, row[left : left + len(span)])]
            fitting = sum(
                bool(k) and (k == "formula" or u in (k, None)) for k, u in zip(kinds, usual, strict=False)
            )
            if fitting >= enough or kinds[:1] == usual[:1] != ["word"]:
                return True
    return False


def _kind(cell: str) -> str:
    return next((kind for kind, looks in _KINDS.items() if re.fullmatch(looks, cell.strip())), "word")


def _digits(number: float, field: Field | None) -> str:
    """All that the cell holds, without the noise that arithmetic leaves after a spreadsheet's 15 digits."""
    if number.is_integer() and abs(number) <= 2**53:
        return str(int(number))
    exact, shown = repr(number), f"{number:.15g}"
    # Five zeros at the end are no accident. Nor is a value that fits its field only when it is rounded.
    is_noisy = abs(number) < 1e10 and shown == f"{number:.10g}"
    if field and field.type.kind in _EXACT and exact != shown and abs(number) < 1e13:
        is_noisy |= round(number, field.type.digits[1] if field.type.kind is Kind.DECIMAL else 0) != number
    text = shown if is_noisy else exact.removesuffix(".0")
    return f"{Decimal(text):f}" if "e" in text else text


def _text(cell: Any, field: Field | None = None) -> str:
    """A cell as text. A true number or date is written in the spelling that its field declares."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        text = _digits(cell, field)
        return text.replace(".", ",") if field and field.decimal_mark == "," else text
    if isinstance(cell, CellError):
        return cell.value
    if field and field.format and isinstance(cell, date | time):
        for format_ in formats_in(field.format):
            if _keeps(format_, cell):
                return cell.strftime(format_)
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)


def _keeps(format_: str, cell: date | time) -> bool:
    """Whether the cell loses nothing in this format."""
    try:
        back = datetime.strptime(cell.strftime(format_), format_)
    except ValueError:
        return False
    return cell in (back, back.time()) or (back.time() == time() and cell == back.date())
