"""Finding the header among the first rows of a CSV file or sheet, by the names that are expected.

A title is not checked, so a row that could be data is never taken for one.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from airflow_provider_drift.model.aliases import folded
from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.grammar import FALSE_WORDS, TRUE_WORDS
from airflow_provider_drift.model.phrases import MAX_VALUE_CHARACTERS, clipped, counted, shape, some
from airflow_provider_drift.model.types import NUMBERS, TEMPORAL, Field, Kind
from airflow_provider_drift.sources.base import ReadRequest
from airflow_provider_drift.sources.cells.arrow import check_names
from airflow_provider_drift.sources.files.reading import FilePass

Row = Sequence[str]
Columns = Sequence[Field | None]
# Loosely, since data may be spelled in any way, or be invalid.
_LOOKS = {
    **dict.fromkeys(NUMBERS, r"\W*\d[\d\s.,']*(?:e[+-]?\d+)?\W*"),
    **dict.fromkeys(TEMPORAL, r"(?:[a-z]{3,9} )?\d.*\d.*"),
    Kind.BOOLEAN: "|".join((*TRUE_WORDS, *FALSE_WORDS)),
    Kind.UUID: r"\S{32,45}",
}
# How far down a header is looked for.
SEARCHED_ROWS = 30
UNNAMED = "(column "


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def is_figure(cell: str) -> bool:
    """A number, a date or the like: digits, and no letter."""
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell))


def unjoined(row: Row, width: int) -> Row:
    """Split a row whose only cell is a whole line with another delimiter."""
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


@dataclass(frozen=True)
class Header:
    # The place of the header among the rows given, and how many expected names it has.
    row: int
    matches: int
    # The place of the first row above it that is no title.
    data_above: int | None = None


def expected_names(request: ReadRequest) -> dict[str, Field | None]:
    """A struct may come as one column of JSON, or as a column for each member."""
    return {**dict.fromkeys([*request.flat_names, *request.own_names]), **request.by_name}


def find_header(rows: Sequence[Row], expected: Mapping[str, Field | None]) -> Header | None:
    """Choose the row with the most expected names, or with no names to go by the first that is no title."""
    fields = {folded(name): field for name, field in expected.items()}
    candidates = [place for place, row in enumerate(rows) if filled(row)]
    if not candidates:
        return None
    if not fields:
        return _by_shape(rows, candidates)
    best = Header(candidates[0], 0)
    for place in candidates:
        matches = len(fields.keys() & map(folded, rows[place]))
        if matches > best.matches:
            header = Header(place, matches, _data_above(rows, place, fields))
            # A row of data may happen to hold a name.
            if header.data_above is None or 2 * matches > min(len(fields), filled(rows[place])):
                best = header
    return best


def _by_shape(rows: Sequence[Row], candidates: list[int]) -> Header:
    """Find the header without names to go by. Only lone cells above it are safely titles."""
    first = Header(candidates[0], 0)
    place = next((place for place in candidates if filled(rows[place]) > 1), first.row)
    names, below = rows[place], [rows[later] for later in candidates if later > place]
    is_table = below and all(len(row) > 1 for row in below) and all(cell.strip() for cell in names[1:])
    if place == first.row or not is_table or _data_above(rows, place, {}) is not None:
        return first
    # A header may leave a column unnamed, as pandas does its index.
    top = rows[first.row]
    has_values = any(is_figure(cell) and not re.fullmatch(r"(19|20)\d\d", cell) for cell in names)
    is_header = len(top) == len(names) and place == first.row + 1 and (has_values or top[-1].strip())
    return first if is_header else Header(place, 0)


def _data_above(rows: Sequence[Row], place: int, fields: Mapping[str, Field | None]) -> int | None:
    above, names = (
        [unjoined(row, filled(rows[place])) for row in rows[:place]],
        list(map(folded, rows[place])),
    )
    if not (taken := [at for at, row in enumerate(above) if filled(row)]):
        return None
    known = {*names, *fields} - {""}
    # Names with rows below them are the header of another table.
    for at in taken[:-1]:
        if 2 * len(known.intersection(map(folded, above[at]))) > filled(above[at]):
            return at
    return first_of_data([*above, *rows[place:]], place, list(map(fields.get, names)))


def is_header_again(row: Row, names: Collection[str]) -> bool:
    """Whether a row among the data is a header, if perhaps with other names or in another order.

    :param names: folded.
    """
    cells = [folded(cell.removeprefix("\ufeff").strip('"')) for cell in row if cell.strip()]
    found = {cell for cell in cells if cell in names}
    if len(row) == 1 or not found:
        return bool(found)
    others = [cell for cell in cells if cell not in found]
    return len(found) >= max(2, len(others)) and not any(map(is_figure, others))


def safe_to_show(cells: Sequence[str], file_pass: FilePass) -> Sequence[str]:
    """The cells as column names. In a sensitive source, those that may be data get a number instead."""
    if not file_pass.secrets:
        return cells
    found, secrets = set(map(folded, cells)), set(map(folded, file_pass.secrets))
    expected = set(map(folded, expected_names(file_pass.request)))
    own = {folded(name) for alias, name in file_pass.request.own_names.items() if folded(alias) in found}
    if secrets <= found | own or 2 * len(expected & found) > len(file_pass.request.flat_names):
        return cells
    places = {cell: number for number, cell in reversed(list(enumerate(cells, start=1)))}
    # With no names to go by, those in plain words are kept.
    kept = expected or {cell for cell in found if re.fullmatch(r"[^\W\d][\w ]*", cell)}
    return [c if folded(c) in kept or not c.strip() else f"{UNNAMED}{places[c]})" for c in cells]


def column_names(cells: Sequence[str], file_pass: FilePass) -> tuple[list[str], list[str]]:
    """Name the columns as the checks expect them, and say what differed."""
    cells, expected = safe_to_show(cells, file_pass), expected_names(file_pass.request)
    unclaimed = {folded(name): name for name in expected if name not in cells}
    names, respelled = [], []
    for number, cell in enumerate(cells, start=1):
        name = cell if cell in expected else unclaimed.get(folded(cell), cell.strip())
        if name != cell and name in expected:
            respelled.append(f"{cell!r} for {name!r}")
        names.append(name or f"{UNNAMED}{number})")
    check_names(names)
    return names, [f"the header has {some(respelled, len(respelled), shown=3)}"] if respelled else []


def title_note(rows: Sequence[Row], header: Header, file_pass: FilePass) -> list[str]:
    """Account for the rows above the header: quote the titles, and refuse anything else."""
    if header.data_above is not None:
        raise UnreadableError(
            f"{_quoted(rows[header.data_above], file_pass)} lies above the header and could be data. "
            "Remove it if it is a title, or make two files if two exports were joined"
        )
    titles = [row for row in rows[: header.row] if filled(row)]
    if not titles:
        return []
    quoted = (_quoted(row, file_pass, 2 * MAX_VALUE_CHARACTERS // (len(titles) + 1)) for row in titles)
    return [f"{counted(len(titles), 'title row')} above the header: {', '.join(quoted)}"]


def _quoted(row: Row, file_pass: FilePass, limit: int = MAX_VALUE_CHARACTERS) -> str:
    text = ",".join(row).strip(", ")
    return repr(shape(text[:limit]) if file_pass.secrets else clipped(text, limit))
