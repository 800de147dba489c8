"""Excel workbooks. Cells become text, so that a sheet is checked as its CSV export would be."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_provider_drift.model.errors import UnreadableError, missing_extra
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_DOCUMENT_BYTES, MAX_SHEET_CELLS
from airflow_provider_drift.model.types import Field, descendants, struct_of
from airflow_provider_drift.sources import header
from airflow_provider_drift.sources.base import Block, Job, Problem
from airflow_provider_drift.sources.reading import Reading
from airflow_provider_drift.sources.text_table import text_columns

try:
    from python_calamine import CalamineWorkbook
except ImportError:
    raise missing_extra("Excel", "xlsx") from None

_ERROR_CELL = re.compile(rb"""(<(?:\w+:)?c\s[^<>]*?\bt=)["']e["']""")
_PLACE = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")


def jobs(reading: Reading) -> Iterator[Job]:
    for part in reading.parts:
        yield from reading.guarded(part, _file(reading, part))


def _file(reading: Reading, part: int) -> Iterator[Job]:
    content = reading.document(part)
    with reading.decoding():
        cells, notes = _sheet(CalamineWorkbook.from_filelike(_prepared(content)), reading)
    start = next((place for place, row in enumerate(cells) if _is_filled(row)), 0)
    head = [list(map(_text, row)) for row in cells[start : start + header.SEARCHED_ROWS]]
    found = header.find_header(head, header.expected_names(reading.need))
    if found is None:
        yield [Block.failed(part, "its sheet is blank", IssueKind.EMPTY_SOURCE)]
        return
    names = reading.need.flat_names
    if reading.source.header:
        names, respelled = header.column_names(head[found.row], reading)
        notes += respelled + header.title_note(head, found)
        start += found.row + 1
    elif len(head[0]) != len(names):
        raise UnreadableError(f"its sheet has {len(head[0])} columns, and the contract has {len(names)}")
    rows = list(filter(_is_filled, cells[start:]))
    fields = {path: chain[-1] for path, chain in descendants(struct_of(reading.need.expected))}
    columns = [
        pa.array([_text(row[at], field) or None for row in rows], pa.string())
        for at, field in enumerate(map(fields.get, names))
    ]
    records = text_columns(pa.table(columns, names), reading.source.null_values)
    problems = [Problem(IssueKind.LAYOUT_CHANGED, part, note) for note in notes]
    yield [Block(records, [part], [len(rows)], problems=problems)]


def _is_filled(row: list[Any]) -> bool:
    return any(not isinstance(cell, str) or cell.strip() for cell in row)


def _prepared(content: bytes) -> io.BytesIO:
    """Apply the limits, and mark error cells as text: calamine would give ``#N/A`` as an empty cell."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as packed, zipfile.ZipFile(copy, "w") as unpacked:
        if sum(member.file_size for member in packed.infolist()) > MAX_DOCUMENT_BYTES:
            raise UnreadableError(f"it unpacks to more than {MAX_DOCUMENT_BYTES >> 20} MiB, the limit")
        for name in dict.fromkeys(packed.namelist()):
            text = packed.read(name)
            _check_extent(text)
            unpacked.writestr(name, _ERROR_CELL.sub(rb'\1"str"', text))
    copy.seek(0)
    return copy


def _check_extent(sheet: bytes) -> None:
    """Calamine takes memory for the whole rectangle, however few cells are filled."""
    columns, height = {b""}, 0
    for place in _PLACE.finditer(sheet):
        columns.add(place[1])
        height = max(height, int(place[2]))
    width = max(sum((letter - 64) * 26**at for at, letter in enumerate(name[::-1])) for name in columns)
    if width * height > MAX_SHEET_CELLS:
        raise UnreadableError(f"a sheet spans more than {MAX_SHEET_CELLS:,} cells, the limit")


def _sheet(workbook: CalamineWorkbook, reading: Reading) -> tuple[list[list[Any]], list[str]]:
    """The cells, and a note if other sheets are left unchecked without the user's say."""
    names, sheet = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
    chosen, listing, notes = reading.source.sheet, ", ".join(map(repr, names)), []
    if chosen is None:
        filled = [name for name in names if sheet(name).height]
        if len(filled) > 1:
            heads = {name: sheet(name).to_python(nrows=header.SEARCHED_ROWS) for name in filled}
            filled = [name for name, head in heads.items() if _has_expected_name(head, reading)]
            if len(filled) != 1:
                raise UnreadableError(f"it has several sheets: {listing}. Choose one with sheet=")
            notes.append(f"of several sheets, only {filled[0]!r} has the expected names and was read")
        chosen = filled[0] if filled else 0
    if isinstance(chosen, int) and 0 <= chosen < len(names):
        chosen = names[chosen]
    if not isinstance(chosen, str) or chosen not in names:
        raise UnreadableError(f"it has no sheet {chosen!r}, only {listing}")
    return sheet(chosen).to_python(), notes


def _has_expected_name(head: list[list[Any]], reading: Reading) -> bool:
    found = header.find_header([list(map(_text, row)) for row in head], header.expected_names(reading.need))
    return bool(reading.source.header and found and found.matches)


def _text(cell: Any, field: Field | None = None) -> str:
    """A real number or date has no spelling, so it is given the one that its field declares."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        # Excel keeps 15 digits. Any more are the noise of binary fractions.
        text = str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else f"{Decimal(f'{cell:.15g}'):f}"
        return text.replace(".", ",") if field and field.decimal_mark == "," else text
    if field and field.format and isinstance(cell, date | time) and _keeps(field.format, cell):
        return cell.strftime(field.format)
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)


def _keeps(format_: str, cell: date | time) -> bool:
    """Whether the cell loses nothing in this format."""
    try:
        back = datetime.strptime(cell.strftime(format_), format_)
    except ValueError:
        return False
    return cell in (back, back.time()) or (back.time() == time() and cell == back.date())
