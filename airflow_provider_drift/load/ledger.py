"""Which batches a table has. The ledger lies beside the table, so that both change in one transaction."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
from sqlglot import exp

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.sources import Table
from airflow_provider_drift.model.types import STRING, Field
from airflow_provider_drift.targets.base import Target

TABLE = "drift_loads"
_COLUMNS = """
entry CHAR(40) NOT NULL PRIMARY KEY, target VARCHAR(255) NOT NULL, batch CHAR(40) NOT NULL,
loaded_by TEXT, loaded_at VARCHAR(32) NOT NULL, row_count BIGINT NOT NULL
"""
_ENTRIES_AT_ONCE = 5000


def digest(*parts: object) -> str:
    """Stored, so it never changes."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:40]


def rows_digest(blocks: Iterable[pa.Table]) -> str:
    """The same in any order, since a database may return its rows in another."""
    total = 0
    with duckdb.connect() as database:
        for block in blocks:
            database.register("block", block.rename_columns([f"c{n}" for n in range(block.num_columns)]))
            ((part,),) = database.sql(
                "SELECT SUM(md5_number(block::VARCHAR) % 1e30::HUGEINT) FROM block"
            ).fetchall()
            total += int(part)
    return digest(total)


@dataclass(frozen=True)
class Delivery:
    """One batch, as one caller brings it.

    :param parts: by location, the digest of each file, or of all the rows of another source.
    :param caller: the task instance, or the logical date of a call. None for a call without one.
    :param shape: what the contract makes of it. A merge that would write something else is done again.
    """

    parts: Mapping[str, str]
    caller: str | None
    shape: object = None

    @property
    def content(self) -> str:
        return digest(*sorted(self.parts.values()))


@dataclass(frozen=True)
class Earlier:
    """What the ledger knows of a delivery. Each text says who loaded it and when."""

    by_this_caller: str | None
    # The same content, from anyone and under any name.
    content: str | None
    # By the place of a part: the same location with the same content.
    parts: dict[int, str]
    # The places of the parts that this caller has loaded, with whatever content.
    locations: dict[int, str]


class Ledger:
    def __init__(self, target: Target, delivery: Delivery) -> None:
        self._target, self._delivery = target, delivery
        self._name = target.qualified([*target.parts[:-1], TABLE])
        table = target.parts[-1]
        self._table = table.lower() if target.driver.title == "SQLite" else table
        caller, parts = delivery.caller, delivery.parts
        self._own = self._entry("caller", caller, delivery.content, delivery.shape)
        # Two targets may share a table of rejects, so it names the target too.
        self.batch = self._entry("content", delivery.content)
        self._parts = [self._entry("part", *part) for part in parts.items()]
        self._locations = [self._entry("location", caller, one) for one in parts] if caller else []

    def _entry(self, *parts: object) -> str:
        return digest(self._table, *parts)

    def create(self) -> None:
        try:
            self._target.described(Table(self._name, conn_id=self._target.table.conn_id))
        except UnreadableError:
            try:
                self._target.define(f"CREATE TABLE IF NOT EXISTS {self._name} ({_COLUMNS})")
            except UnreadableError as error:
                raise UnreadableError(f"{error}. A load needs the table {TABLE} beside its target") from None

    def _conditions(self) -> Iterable[str]:
        entries = self._entries
        for start in range(0, len(entries), _ENTRIES_AT_ONCE):
            yield "entry IN ('{}')".format("', '".join(entries[start : start + _ENTRIES_AT_ONCE]))

    @property
    def _entries(self) -> Sequence[str]:
        return [self._own, self.batch, *self._parts, *self._locations]

    def earlier(self) -> Earlier:
        known = {
            entry: f"{f'by {by} ' if by else ''}at {at}"
            for condition in self._conditions()
            for entry, by, at in self._target.fetch(
                f"SELECT entry, loaded_by, loaded_at FROM {self._name} WHERE {condition}"
            )
        }
        parts, locations = (
            {place: known[entry] for place, entry in enumerate(entries) if entry in known}
            for entries in (self._parts, self._locations)
        )
        return Earlier(
            known.get(self._own) if self._delivery.caller else None,
            known.get(self.batch),
            parts,
            locations,
        )

    def forget_all(self) -> None:
        """For a table that has been emptied."""
        table = self._target.driver.dialect.sql(exp.Literal.string(self._table))
        self._target.execute(f"DELETE FROM {self._name} WHERE target = {table}")

    def record(self, rows: int) -> None:
        for condition in self._conditions():
            self._target.execute(f"DELETE FROM {self._name} WHERE {condition}")
        facts = {
            "target": self._table,
            "batch": self.batch,
            "loaded_by": self._delivery.caller,
            "loaded_at": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC",
            "row_count": str(rows),
        }
        entries = pa.array(self._entries)
        columns = {
            name: pa.repeat(pa.scalar(value, pa.string()), len(entries)) for name, value in facts.items()
        }
        table = pa.table({"entry": entries, **columns})
        self._target.insert(self._name, [table], {name: Field(name, STRING) for name in table.column_names})
