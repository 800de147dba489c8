"""Telling a title from a row of data. A title is not checked, so a row that could be data is none."""

from __future__ import annotations

import re
from collections.abc import Sequence

from airflow_provider_drift.checks.grammar import FALSE_WORDS, TRUE_WORDS
from airflow_provider_drift.model.types import NUMBERS, TEMPORAL, Field, Kind

Row = Sequence[str]
Columns = Sequence[Field | None]
# Loosely, since data may be spelled in any way, or be invalid.
_LOOKS = {
    **dict.fromkeys(NUMBERS, r"\W*\d[\d\s.,']*(?:e[+-]?\d+)?\W*"),
    **dict.fromkeys(TEMPORAL, r"(?:[a-z]{3,9} )?\d.*\d.*"),
    Kind.BOOLEAN: "|".join((*TRUE_WORDS, *FALSE_WORDS)),
    Kind.UUID: r"\S{32,45}",
}


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def is_figure(cell: str) -> bool:
    """A number, a date or the like: digits, and no letter."""
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell))


def unjoined(row: Row, width: int) -> Row:
    """The cells of a lone cell that is a whole line with another delimiter."""
    if filled(row) == 1 < width:
        for delimiter in "\t;|,":
            cells = re.split(f"[{delimiter}](?! )", "".join(row))
            if filled(cells) >= (width if delimiter == "," else 2):
                return cells
    return row


def _fits(cell: str, field: Field | None) -> bool:
    looks = _LOOKS.get(field.type.kind) if field else None
    return looks is None or bool(re.fullmatch(looks, cell.strip(), re.IGNORECASE))


def _is_remark(row: Row, columns: Columns, width: int) -> bool:
    """A comment, a label with its value, or a sentence with commas."""
    first, *others = (cell for cell in row if cell.strip())
    fitting = len(_fitting(row, columns))
    # A value may start with "#" too, as #12 and #N/A do.
    is_comment = re.match("#[# ]" if fitting == len(columns) else "#(?![0-9]|N/A)", row[0])
    is_sentence = others and all(cell.startswith(" ") for cell in others) and not is_figure(first)
    return bool(is_comment or first.rstrip().endswith(":") or (is_sentence and fitting < width))


def _fitting(row: Row, columns: Columns) -> list[str]:
    return [cell for cell, field in zip(row, columns, strict=False) if cell.strip() and _fits(cell, field)]


def _could_be_data(row: Row, columns: Columns, width: int, below: Sequence[Row]) -> bool:
    cells, fitting = [cell for cell in row if cell.strip()], _fitting(row, columns)
    if len(cells) == 1 and width > 1:
        is_code = len(row) > 1 and re.fullmatch(r"\S*[\d@]\S*", cells[0].strip())
        return bool(fitting and (is_figure(cells[0]) or is_code))
    if is_figure(cells[0]):
        return True
    if len(cells) >= width:
        return bool(fitting) or any(map(is_figure, cells[width:]))
    # A short row of words is a note, if one lies above what the rows below show to be numbers or dates.
    under = (column for cell, column in zip(row, zip(*below, strict=False), strict=False) if cell.strip())
    is_note = not any(map(is_figure, cells)) and any(all(map(is_figure, column)) for column in under)
    return not is_note and 2 * len(fitting) > len(cells)


def _could_be_narrower_data(row: Row, columns: Columns) -> bool:
    """Whether it would fit if some columns were left out. A lone cell must be one word."""
    cells, rest = [cell.strip() for cell in row if cell.strip()], iter(columns)
    is_worded = len(cells) == 1 and not re.fullmatch(r"\w[\w.@-]*", cells[0])
    return not is_worded and all(any(_fits(cell, field) for field in rest) for cell in cells)


def first_of_data(rows: Sequence[Row], header: int, columns: Columns) -> int | None:
    """The place of the first row above the header that could be data.

    :param columns: the field of each cell of the header, where one is known.
    """
    width, shapes = filled(rows[header]), dict[int, object]()
    below = [row for row in rows[header + 1 :] if filled(row)][:5]
    for place, row in enumerate(rows[:header]):
        if not filled(row) or _is_remark(row, columns, width):
            continue
        if _could_be_data(row, columns, width, below):
            return place
        if _could_be_narrower_data(row, columns):
            # One such row is a title. Two of a kind are a table.
            shapes[place] = [cell.strip() and is_figure(cell) for cell in row]
            if shapes.get(place - 1) == shapes[place]:
                return place - 1
    return None
