"""Telling a title from a row of data. A title is not checked, so a row that could be data is none."""

from __future__ import annotations

import re
from collections.abc import Sequence

from airflow_provider_drift.checks.grammar import FALSE_WORDS, TRUE_WORDS
from airflow_provider_drift.model.types import NUMBERS, TEMPORAL, Field, Kind

Row = Sequence[str]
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


def _fits(cell: str, field: Field | None) -> bool:
    looks = _LOOKS.get(field.type.kind) if field else None
    return looks is None or bool(re.fullmatch(looks, cell.strip(), re.IGNORECASE))


def _fitting(row: Row, columns: Sequence[Field | None]) -> list[str]:
    return [cell for cell, field in zip(row, columns, strict=False) if cell.strip() and _fits(cell, field)]


def _could_be_data(row: Row, columns: Sequence[Field | None], width: int, below: Sequence[Row]) -> bool:
    cells, fitting = [cell for cell in row if cell.strip()], _fitting(row, columns)
    # A value may start with "#" too, as #12 and #N/A do.
    is_comment = re.match("#[# ]" if len(fitting) == len(columns) else "#(?![0-9]|N/A)", row[0])
    if is_comment or cells[0].rstrip().endswith(":"):
        return False
    if len(cells) == 1 and width > 1:
        is_code = len(row) > 1 and re.fullmatch(r"\S*[\d@]\S*", cells[0].strip())
        return bool(fitting and (is_figure(cells[0]) or is_code))
    if is_figure(cells[0]):
        return True
    # The commas of a sentence, as in "Payments, March", are followed by a space.
    if len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]):
        return len(fitting) >= width
    if len(cells) >= width:
        return bool(fitting) or any(map(is_figure, cells[width:]))
    # A short row is a note if its words lie above what the rows below show to be numbers or dates.
    of_figures = {at for at, column in enumerate(zip(*below, strict=False)) if all(map(is_figure, column))}
    like = ["" if at in of_figures and not is_figure(cell) else cell for at, cell in enumerate(row)]
    return 2 * len(_fitting(like, columns)) > len(cells)


def first_of_data(rows: Sequence[Row], header: int, columns: Sequence[Field | None]) -> int | None:
    """The place of the first row above the header that could be data.

    :param columns: the field of each cell of the header, where one is known.
    """
    words, width = [], filled(rows[header])
    below = [row for row in rows[header + 1 :] if filled(row)][:5]
    for place, row in enumerate(rows[:header]):
        if filled(row) and _could_be_data(row, columns, width, below):
            return place
        if filled(row) == 1 and re.fullmatch(r"\w[\w.-]*", "".join(_fitting(row, columns)).strip()):
            words.append(place)
    # One lone word is a title. Several, one below the other, are a column.
    return next((place for place in words if place + 1 in words), None)
