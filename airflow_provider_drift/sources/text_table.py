"""From a table of text, as a CSV file or a sheet gives it, to blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.sources.arrow_cells import Columns
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.cells import NOWHERE, Positions, where
from airflow_provider_drift.sources.header import UNNAMED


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


def text_columns(table: pa.Table, null_values: Sequence[str] | None) -> Columns:
    """Columns without a name count only where they hold something."""
    arrays = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if null_values:
            column = pc.if_else(pc.is_in(column, pa.array(null_values, pa.string())), None, column)
        if column.null_count < len(column) or not name.startswith(UNNAMED):
            arrays[name] = column
    return Columns.of_text(arrays, arrays, table.num_rows)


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
            Columns(first.fields.values(), arrays, sum(table.size for table in tables), first.origin),
            parts=list(chain.from_iterable(block.parts for block in group)),
            counts=list(chain.from_iterable(block.counts for block in group)),
            problems=list(chain.from_iterable(block.problems for block in group)),
        )
