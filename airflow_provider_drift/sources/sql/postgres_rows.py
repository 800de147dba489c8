"""Rows out of PostgreSQL. A message for each row is what costs, so a table travels by ranges of pages."""

from __future__ import annotations

import selectors
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from airflow_provider_drift.dialects.postgres import POSTGRES
from airflow_provider_drift.model.types import TEXTS, Kind
from airflow_provider_drift.sources.cells.arrow import uuid_texts
from airflow_provider_drift.sources.sql.columns import Relation, SqlColumn
from airflow_provider_drift.sources.sql.driver import RUN_AHEAD, Batches

_COPY_BYTES = 2 << 20
# A range has this many pages, divided by the columns that are read.
_PAGES = 1024
# COPY is as quick for four columns, and quicker for eight.
_MOST_COLUMNS = 3
# Beyond these, a range would have no bound on its size or its planning.
_MOST_BYTES, _MOST_TABLES = 256, 64
# The function that sends a value, and the bytes that it gives.
_FIXED = {
    Kind.SMALLINT: ("int2send", 2),
    Kind.INT: ("int4send", 4),
    Kind.BIGINT: ("int8send", 8),
    Kind.UUID: ("uuid_send", 16),
}
# Control characters. Where a text holds one, they do not add up, and the rest travels through COPY.
_BETWEEN, _NULL, _TOO_LONG = b"\x1e", b"\x1a", b"\x19"
_HEAP_PAGES = """
SELECT pg_relation_size(c.oid) / CAST(current_setting('block_size') AS int)
FROM unnest(CAST(%s AS text[]), CAST(%s AS text[])) AS scanned(space, name)
JOIN pg_namespace n ON nspname = space JOIN pg_class c ON relnamespace = n.oid AND relname = name
JOIN pg_am a ON a.oid = relam AND amname = 'heap'
"""


def copied(connection: Any, query: str, width: int) -> Batches:
    """Through libpq itself, since psycopg's own COPY makes a gate take 1.7 times as long."""
    from psycopg import errors, pq

    server = connection.pgconn
    server.send_query(f"COPY ({query}) TO STDOUT (FORMAT csv)".encode())
    with selectors.DefaultSelector() as selector:
        selector.register(server.socket, selectors.EVENT_READ)

        def receive() -> None:
            server.flush()
            # TLS may hold bytes that the socket no longer shows.
            selector.select(0.1)
            server.consume_input()

        def result() -> Any:
            while server.is_busy():
                receive()
            return server.get_result()

        if (outcome := result()).status == pq.ExecStatus.COPY_OUT:
            yield from (partial(_parsed, lines, width) for lines in _lines(server, receive))
            outcome = result()
        while result() is not None:
            pass
    if outcome.status != pq.ExecStatus.COMMAND_OK:
        raise errors.error_from_result(outcome)


def _lines(server: Any, receive: Callable[[], None]) -> Iterator[bytearray]:
    """Whole lines, about a block at a time."""
    lines, take = bytearray(), server.get_copy_data
    while True:
        size, line = take(1)
        if size > 0:
            lines += line
        elif size < 0:
            break
        else:
            if len(lines) >= _COPY_BYTES:
                yield lines
                lines = bytearray()
            receive()
    if lines:
        yield lines


def _parsed(lines: bytearray, width: int) -> list[pa.Array]:
    names = list(map(str, range(width)))
    table = csv.read_csv(
        # Arrow would take the start of the first value for a byte order mark.
        pa.BufferReader(b"," * (width - 1) + b"\n" + lines),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(lines) + width + 1),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [column.combine_chunks()[1:] for column in table.columns]


def as_text(column: SqlColumn) -> str:
    """What to select for the standard text of a column's values."""
    template = {Kind.BINARY: "ENCODE(:x, 'hex')", Kind.BOOLEAN: "CAST(:x AS INT)"}.get(column.held.kind, ":x")
    return POSTGRES.sql(POSTGRES.written(template, x=column.value))


class TableReader:
    """:param bound: puts the values of parameters into SQL."""

    def __init__(
        self, connection: Any, relation: Relation, columns: Sequence[SqlColumn], bound: Callable[[str], str]
    ) -> None:
        self._connection, self._relation, self._columns, self._bound = connection, relation, columns, bound

    def _query(self, *conditions: str) -> str:
        return self._bound(self._relation.select(map(as_text, self._columns), *conditions))

    def copied(self, *conditions: str) -> Batches:
        return copied(self._connection, self._query(*conditions), len(self._columns))

    def by_pages(self) -> Batches:
        """Each range comes as one row. The server's parallel workers share those of one statement.

        A gate on 5M keys takes 1.4 (text) to 1.9 (integers) times as long through COPY.
        """
        if len(self._columns) > _MOST_COLUMNS or not any(sizes := self._scanned_pages()):
            yield from self.copied()
            return
        packed = [aggregate for column in self._columns for aggregate in _packed(column)]
        ranges = _ranges(sizes, max(_PAGES // len(self._columns), 1))
        while some := list(islice(ranges, RUN_AHEAD)):
            selects = (self._relation.select([str(page), *packed], within) for page, within in some)
            rows = self._from_workers(self._bound(" UNION ALL ".join(selects)))
            for page, *row in sorted(row for row in rows if row[1] is not None):
                parts = list(zip(self._columns, row[::2], row[1::2], strict=True))
                if not all(_is_whole(*packed) for column, *packed in parts if column.held.kind not in _FIXED):
                    yield from self.copied(_from_page(page))
                    return
                yield partial(_unpacked, parts)

    def _from_workers(self, query: str) -> list[tuple[Any, ...]]:
        """While the leader packed a range of its own, its workers would wait to hand theirs over."""
        import psycopg

        self._connection.execute("SET LOCAL parallel_leader_participation = off")
        rows = psycopg.Cursor(self._connection).execute(query, binary=True, prepare=False).fetchall()
        self._connection.execute("SET LOCAL parallel_leader_participation TO DEFAULT")
        return rows

    def _scanned_pages(self) -> list[int]:
        """The sizes of the tables that would be read whole. Empty where the planner knows a shorter way."""
        ((plans,),) = self._connection.execute(f"EXPLAIN (FORMAT JSON, VERBOSE) {self._query()}")
        nodes = [plans[0]["Plan"]]
        for node in nodes:
            nodes += node.get("Plans", ())
        scans = [node for node in nodes if node["Node Type"] not in ("Append", "Gather", "Result")]
        # A subquery would run again for each range.
        is_plain = all(node["Node Type"] == "Seq Scan" for node in scans)
        if not is_plain or len(scans) > _MOST_TABLES or any("Subplan Name" in node for node in nodes):
            return []
        names = [[node[part] for node in scans] for part in ("Schema", "Relation Name")]
        sizes = [size for (size,) in self._connection.execute(_HEAP_PAGES, names)]
        return sizes if len(sizes) == len(scans) else []


def _from_page(page: int) -> str:
    return f"ctid >= '({page},0)'"


def _ranges(sizes: Sequence[int], pages: int) -> Iterator[tuple[int, str]]:
    """The first page and the condition of each range. A range takes in every partition that reaches it."""
    page = 0
    while (end := page + max(pages // sum(size > page for size in sizes), 1)) < max(sizes):
        yield page, f"{_from_page(page)} AND ctid < '({end},0)'"
        page = end
    # Left open, so that no row depends on the sizes being right.
    yield page, _from_page(page)


def _literal(data: bytes) -> str:
    return rf"CAST('\x{data.hex()}' AS BYTEA)"


def _packed(column: SqlColumn) -> tuple[str, str]:
    """Aggregates for the bytes of all its values, and for what else it takes to tell them apart.

    That is one byte a row for the nulls among numbers, and for texts the counts of rows and of values.
    """
    if column.held.kind in _FIXED:
        (send, width), x = _FIXED[column.held.kind], POSTGRES.sql(column.native or column.value)
        if column.is_never_null:
            return f"STRING_AGG({send}({x}), NULL)", "NULL"
        is_null = f"CASE WHEN {x} IS NULL THEN {_literal(bytes([1]))} ELSE {_literal(bytes(1))} END"
        values = f"COALESCE({send}({x}), {_literal(bytes(width))})"
        return f"STRING_AGG({values}, NULL)", f"STRING_AGG({is_null}, NULL)"
    text = f"CAST({as_text(column)} AS TEXT)"
    between, null, too_long = (f"CHR({ord(mark)})" for mark in (_BETWEEN, _NULL, _TOO_LONG))
    if column.held.kind in TEXTS | {Kind.BINARY}:
        text = f"CASE WHEN OCTET_LENGTH({text}) > {_MOST_BYTES} THEN {too_long} ELSE {text} END"
    counts = f"ARRAY[COUNT(*), COUNT({POSTGRES.sql(column.value)})]"
    return f"textsend(STRING_AGG(COALESCE({text}, {null}), {between}))", counts


def _is_whole(data: bytes, counts: list[int]) -> bool:
    rows, values = counts
    octets = np.frombuffer(data, np.uint8)
    found = [np.count_nonzero(octets == ord(mark)) if mark in data else 0 for mark in (_BETWEEN, _NULL)]
    return found == [rows - 1, rows - values] and _TOO_LONG not in data


def _unpacked(parts: Sequence[tuple[SqlColumn, bytes, Any]]) -> list[pa.Array]:
    return [_values(column.held.kind, data, nulls) for column, data, nulls in parts]


def _values(kind: Kind, data: bytes, nulls: Any) -> pa.Array:
    if kind not in _FIXED:
        texts = pc.split_pattern(pa.array([data]), _BETWEEN).values
        return (pc.if_else(pc.equal(texts, _NULL), None, texts) if _NULL in data else texts).cast(pa.string())
    width = _FIXED[kind][1]
    values = (
        uuid_texts(data)
        if kind is Kind.UUID
        else pa.array(np.frombuffer(data, f">i{width}").astype(f"i{width}"))
    )
    return pc.if_else(np.frombuffer(nulls, bool), None, values) if nulls and 1 in nulls else values
