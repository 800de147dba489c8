"""Finding the header among the first rows of a CSV file or sheet, by the names that are expected."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.phrases import MAX_VALUE_CHARACTERS, clipped, counted, shape, some
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.arrow_cells import check_names
from airflow_provider_drift.sources.base import Need
from airflow_provider_drift.sources.reading import Reading
from airflow_provider_drift.sources.titles import Row, filled, first_of_data, is_figure, unjoined

# How far down a header is looked for.
SEARCHED_ROWS = 30
UNNAMED = "(column "


@dataclass(frozen=True)
class Header:
    # The place of the header among the rows given, and how many expected names it has.
    row: int
    matches: int
    # The place of the first row above it that is no title.
    data_above: int | None = None


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def expected_names(need: Need) -> dict[str, Field | None]:
    """A struct may come as one column of JSON, or as a column for each member."""
    return {**dict.fromkeys(need.flat_names), **need.by_name}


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
    """Only lone cells above a row of names, with rows below that, are safely titles."""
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


def safe_to_show(cells: Sequence[str], reading: Reading) -> Sequence[str]:
    """A row that hardly looks like the header may be data, and then its cells must not become names."""
    if not reading.secrets:
        return cells
    found, secrets = set(map(folded, cells)), set(map(folded, reading.secrets))
    expected = set(map(folded, expected_names(reading.need)))
    if secrets <= found or 2 * len(expected & found) > len(reading.need.flat_names):
        return cells
    places = {cell: number for number, cell in reversed(list(enumerate(cells, start=1)))}
    # With no names to go by, those in plain words are kept.
    kept = expected or {cell for cell in found if re.fullmatch(r"[^\W\d][\w ]*", cell)}
    return [c if folded(c) in kept or not c.strip() else f"{UNNAMED}{places[c]})" for c in cells]


def column_names(cells: Sequence[str], reading: Reading) -> tuple[list[str], list[str]]:
    """Name the columns as the checks expect them, and say what differed."""
    cells, expected = safe_to_show(cells, reading), expected_names(reading.need)
    unclaimed = {folded(name): name for name in expected if name not in cells}
    names, respelled = [], []
    for number, cell in enumerate(cells, start=1):
        name = cell if cell in expected else unclaimed.get(folded(cell), cell.strip())
        if name != cell and name in expected:
            respelled.append(f"{cell!r} for {name!r}")
        names.append(name or f"{UNNAMED}{number})")
    check_names(names)
    return names, [f"the header has {some(respelled, len(respelled), shown=3)}"] if respelled else []


def title_note(rows: Sequence[Row], header: Header, reading: Reading) -> list[str]:
    """Account for the rows above the header: quote the titles, and refuse anything else."""
    if header.data_above is not None:
        raise UnreadableError(
            f"{_quoted(rows[header.data_above], reading)} lies above the header and could be data. "
            "Remove it if it is a title, or make two files if two exports were joined"
        )
    titles = [row for row in rows[: header.row] if filled(row)]
    if not titles:
        return []
    quoted = (_quoted(row, reading, 2 * MAX_VALUE_CHARACTERS // (len(titles) + 1)) for row in titles)
    return [f"{counted(len(titles), 'title row')} above the header: {', '.join(quoted)}"]


def _quoted(row: Row, reading: Reading, limit: int = MAX_VALUE_CHARACTERS) -> str:
    text = ",".join(row).strip(", ")
    return repr(shape(text[:limit]) if reading.secrets else clipped(text, limit))
