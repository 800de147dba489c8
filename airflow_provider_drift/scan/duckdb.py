"""DuckDB, started when first needed and shared by the threads of one gate."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.scan.base import Workspace

if TYPE_CHECKING:
    import duckdb

BYTES_A_THREAD = 120_000_000
_ANSWERED_BYTES = 256 << 10


def _connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    import duckdb

    usual = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    connection = duckdb.connect(config=usual | settings)
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


def connect_confined(**settings: Any) -> duckdb.DuckDBPyConnection:
    """For the expressions of users. It can open no file or address, and load no extension."""
    return _connect(enable_external_access=False, autoload_known_extensions=False, threads=1, **settings)


class Duck:
    """:param is_confined: whether it is the ``confined`` database of another."""

    def __init__(self, workspace: Workspace, *, is_confined: bool = False) -> None:
        self._workspace = workspace
        self.confined: Duck = self if is_confined else Duck(workspace, is_confined=True)
        self._lock = threading.Lock()
        self._cursors: dict[str | int, duckdb.DuckDBPyConnection] = {}
        self._answered: dict[str, tuple[pa.Array, pa.Table]] = {}

    def cursor(self, owner: str | int = "relations") -> duckdb.DuckDBPyConnection:
        """Registered and temporary tables are seen only by the cursor that made them."""
        with self._lock:
            if not self._cursors:
                self._cursors["relations"] = self._connect()
            if owner not in self._cursors:
                self._cursors[owner] = self._cursors["relations"].cursor()
            return self._cursors[owner]

    def _connect(self) -> duckdb.DuckDBPyConnection:
        memory = self._workspace.memory_bytes // 2
        if self.confined is self:
            return connect_confined(memory_limit=f"{memory}B")
        return _connect(
            # Each thread needs room of its own, even to spill.
            threads=max(1, min(self._workspace.threads, memory // BYTES_A_THREAD)),
            memory_limit=f"{memory}B",
            temp_directory=str(self._workspace.folder / "spill"),
        )

    def over(self, table: pa.Table, sql: str) -> pa.Table:
        """Run a query over one table, named ``block``, keeping the order of its rows. Any thread may."""
        cursor = self.cursor(threading.get_ident())
        cursor.register("block", table)
        try:
            return cursor.sql(sql).to_arrow_table()
        finally:
            cursor.unregister("block")

    def for_each_distinct(self, texts: pa.Array, sql: str) -> pa.Table:
        """``over`` a column ``value``, for a query that gives a row for each and nulls for a null.

        Blocks mostly repeat the dates of earlier ones, and planning a query can take longer than a block.
        """
        encoded = texts.dictionary_encode()
        known, answers = self._answered.get(sql, (encoded.dictionary[:0], None))
        new = encoded.dictionary.filter(pc.invert(pc.is_in(encoded.dictionary, known)))
        if answers is None or len(new):
            more = self.over(pa.table({"value": new}), sql)
            known = pa.concat_arrays([known, new])
            answers = (more if answers is None else pa.concat_tables([answers, more])).combine_chunks()
            if known.nbytes + answers.nbytes <= _ANSWERED_BYTES:
                self._answered[sql] = known, answers
        return answers.take(pc.index_in(encoded.dictionary, known).take(encoded.indices))

    def interrupt(self) -> None:
        with self._lock:
            for cursor in self._cursors.values():
                cursor.interrupt()
        if self.confined is not self:
            self.confined.interrupt()

    def close(self) -> None:
        with self._lock:
            while self._cursors:
                self._cursors.popitem()[1].close()
        if self.confined is not self:
            self.confined.close()
