"""Finding the header among the first rows of a CSV file or sheet, by the names that are expected."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from airflow_provider_drift.model.phrases import counted, some
from airflow_provider_drift.sources.arrow_cells import check_names
from airflow_provider_drift.sources.base import Need
from airflow_provider_drift.sources.reading import Reading

# How far down a header is looked for.
SEARCHED_ROWS = 30
UNNAMED = "(column "


@dataclass(frozen=True)
class Header:
    # The place of the header among the rows given, and how many expected names it has.
    row: int
    matches: int


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def expected_names(need: Need) -> dict[str, None]:
    """A struct may come as one column of JSON, or as a column for each member."""
    return dict.fromkeys([*need.flat_names, *need.by_name])


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> Header | None:
    """Choose the row with the most expected names, among those that have only titles above them."""
    wanted = set(map(folded, expected))
    candidates = [place for place, row in enumerate(rows) if filled(row)]
    if not candidates:
        return None
    best = Header(candidates[0], 0)
    for place in candidates:
        matches = len(wanted.intersection(map(folded, rows[place])))
        if matches > best.matches and _has_only_titles_above(rows, place):
            best = Header(place, matches)
    if best.matches:
        return best
    # With no name to go by, only a lone cell above wider rows is safely a title.
    wide = next((place for place in candidates if filled(rows[place]) > 1), None)
    is_table = wide is not None and all(len(rows[place]) > 1 for place in candidates if place > wide)
    all_named = wide is not None and filled(rows[wide]) == len(rows[wide])
    return Header(wide, 0) if not wanted and wide and is_table and all_named else best


def _has_only_titles_above(rows: Sequence[Sequence[str]], place: int) -> bool:
    """Rows of data above a header would be skipped unchecked, so they must not pass for titles."""
    width = filled(rows[place])
    above = [row for row in rows[:place] if filled(row) and not row[0].startswith("#")]
    is_set_apart = place > 0 and not filled(rows[place - 1])
    return is_set_apart or all(filled(row) < width for row in above) or (width == 1 and len(above) == 1)


def safe_to_show(cells: Sequence[str], reading: Reading) -> Sequence[str]:
    """A row that hardly looks like the header may be data, and then its cells must not become names."""
    if not reading.secrets or not reading.need.expected:
        return cells
    found, secrets = set(map(folded, cells)), set(map(folded, reading.secrets))
    expected = set(map(folded, expected_names(reading.need)))
    if secrets <= found or 2 * len(expected & found) > len(reading.need.flat_names):
        return cells
    places = {cell: number for number, cell in reversed(list(enumerate(cells, start=1)))}
    return [c if folded(c) in expected or not c.strip() else f"{UNNAMED}{places[c]})" for c in cells]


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


def title_note(rows: Sequence[Sequence[str]], header: Header) -> list[str]:
    titles = sum(1 for row in rows[: header.row] if filled(row))
    return [f"{counted(titles, 'title row')} above the header"] if titles else []
