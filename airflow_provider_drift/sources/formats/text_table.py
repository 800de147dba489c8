"""Turns the text cells of a CSV file or a sheet into blocks."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_provider_drift.model.aliases import folded
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.sources.base import Block, Problem
from airflow_provider_drift.sources.cells.arrow import Columns
from airflow_provider_drift.sources.cells.base import NOWHERE, Positions, pick, where
from airflow_provider_drift.sources.files.reading import FilePass
from airflow_provider_drift.sources.formats.header import UNNAMED, expected_names, is_header_again


def blank_rows(table: pa.Table) -> Positions:
    """Rows of null or blank cells, which a spreadsheet leaves where someone cleared it."""
    if table.num_columns < 2:
        return NOWHERE
    blank = None
    for column in table.columns:
        is_empty = pc.ascii_is_space(column).fill_null(True)
        blank = is_empty if blank is None else pc.and_(blank, is_empty)
        if not pc.any(blank).as_py():
            return NOWHERE
    return where(pa.chunked_array(blank).combine_chunks())


def text_columns(
    table: pa.Table, null_values: Sequence[str] | None, expected: Collection[str] = ()
) -> Columns:
    """Columns without a name count only where they hold something, or are expected."""
    arrays = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if null_values:
            column = pc.if_else(pc.is_in(column, pa.array(null_values, pa.string())), None, column)
        if column.null_count < len(column) or not name.startswith(UNNAMED) or name in expected:
            arrays[name] = column
    return Columns.of_text(arrays, arrays, table.num_rows)


def value_bytes(column: pa.ChunkedArray) -> Iterator[NDArray[np.uint8]]:
    """The bytes of all the values, and in a slice those around them too."""
    return (np.frombuffer(chunk.buffers()[2] or b"", np.uint8) for chunk in column.chunks)


def repeated_headers(
    table: pa.Table, file_pass: FilePass, part: int, numbers: Positions | None = None
) -> list[Problem]:
    """A header among the rows starts another export, whose columns may be other ones.

    :param numbers: the place of each row among the records of its block.
    """
    named = [name for name in table.column_names if not name.startswith(UNNAMED)]
    # Most tables have a column of numbers or dates, and that shows at once that no row is a header.
    worded = (name for name in named if any(map(str.isalpha, name)))
    if any(all(data.max(initial=0) < ord("A") for data in value_bytes(table[name])) for name in worded):
        return []
    if not named or not file_pass.source.header:
        return []
    names = set(map(folded, [*named, *(expected_names(file_pass.request) if len(named) > 1 else ())]))
    known = pa.array([*names, *(name.lower() for name in named)], pa.string())
    # The first column may be the one that the other export names differently.
    spelled = (pc.utf8_lower(pc.utf8_trim(table[name], ' "\ufeff')) for name in named[:2])
    rows = np.unique(np.concatenate([where(pc.is_in(cells, known).combine_chunks()) for cells in spelled]))
    if table.num_columns > 1 and len(rows):
        # A name may well be the value of one column in every row.
        held = sum(
            pc.is_in(pc.utf8_lower(pc.utf8_trim(column, ' "\ufeff')), known).to_numpy()
            for column in table.take(rows).columns
        )
        rows = rows[np.asarray(held) > 1]
    cells = zip(*(column.fill_null("").to_pylist() for column in table.take(rows).columns), strict=True)
    rows = pick(numbers, rows[np.array([is_header_again(row, names) for row in cells], bool)])
    cause = "it is a header among the rows. Remove it, or make two files if two exports were joined"
    return [Problem(IssueKind.UNREADABLE, part, cause, int(rows[0]), len(rows))] if len(rows) else []


def without_rows(table: pa.Table, rows: Positions) -> pa.Table:
    return table.take(np.delete(np.arange(table.num_rows), rows)) if len(rows) else table


def merged(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join neighbouring small files that have the same columns, so that they are checked in one go."""

    def shape(block: Block) -> object:
        records = block.records
        if not isinstance(records, Columns) or not block.whole or block.numbers is not None:
            return object()
        return tuple(records.fields.values()), [(name, array.type) for name, array in records.arrays.items()]

    for _, alike in groupby(blocks, key=shape):
        group = list(alike)
        tables = [block.records for block in group if isinstance(block.records, Columns)]
        if len(group) == 1:
            yield group[0]
            continue
        first = tables[0]
        arrays = {
            name: pa.chunked_array(
                [chunk for table in tables for chunk in table.arrays[name].chunks], column.type
            )
            for name, column in first.arrays.items()
        }
        yield Block(
            Columns(first.fields.values(), arrays, sum(table.size for table in tables), first.typing),
            parts=list(chain.from_iterable(block.parts for block in group)),
            counts=list(chain.from_iterable(block.counts for block in group)),
            problems=list(chain.from_iterable(block.problems for block in group)),
        )
