"""A PostgreSQL table, loaded by ``COPY``."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.model.types import Kind
from airflow_provider_drift.scan.output_text import Spelling
from airflow_provider_drift.sources.threads import ahead
from airflow_provider_drift.targets.base import (
    NUMBER,
    CheckConstraint,
    Fields,
    ForeignKey,
    Target,
    foreign_keys_of,
)

# A domain's expression calls its column VALUE.
_CHECKS = """
SELECT conname, pg_get_expr(conbin, conrelid) FROM pg_constraint
WHERE conrelid = CAST(%(table)s AS regclass) AND contype = 'c'
UNION ALL
SELECT conname, format('(SELECT %%s FROM (SELECT %%I AS value) v)', pg_get_expr(conbin, 0), attname)
FROM pg_attribute JOIN pg_constraint ON contypid = atttypid AND contype = 'c'
WHERE attrelid = CAST(%(table)s AS regclass) AND NOT attisdropped ORDER BY 1
"""
# A foreign key sees the rows that row-level security hides from a query.
_FOREIGN_KEYS = """
SELECT k.oid, CAST(CAST(confrelid AS regclass) AS TEXT), ours.attname, theirs.attname
FROM pg_constraint k CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS pair(one, other, place)
JOIN pg_attribute ours ON (ours.attrelid, ours.attnum) = (conrelid, one)
JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (confrelid, other)
WHERE conrelid = CAST(%s AS regclass) AND contype = 'f' AND NOT row_security_active(confrelid)
    AND NOT EXISTS (SELECT FROM pg_constraint p WHERE p.oid = k.conparentid AND p.conrelid = k.conrelid)
ORDER BY k.oid, place
"""
_CASCADES = """
SELECT DISTINCT CAST(CAST(conrelid AS regclass) AS TEXT) FROM pg_constraint
WHERE confrelid = CAST(%s AS regclass) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')
"""
_COMPUTED = "SELECT attname FROM pg_attribute WHERE attrelid = CAST(%s AS regclass) AND attgenerated <> ''"
_REFUSES_COPY = """
SELECT 1 FROM pg_class WHERE oid = CAST(%s AS regclass) AND (relkind = 'v' OR row_security_active(oid))
"""
# A cast to a domain would raise an error for the very rows that are sought.
_TYPES = """
SELECT attname,
    CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END
FROM pg_attribute JOIN pg_type ON oid = atttypid WHERE attrelid = CAST(%s AS regclass) AND attnum > 0
"""
_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}


class PostgresTarget(Target):
    on_commit, overriding = "ON COMMIT DROP", "OVERRIDING SYSTEM VALUE"

    def checks(self) -> list[CheckConstraint]:
        return [CheckConstraint(*row) for row in self.fetch(_CHECKS, {"table": self.name})]

    def foreign_keys(self) -> list[ForeignKey]:
        ((own,),) = self.fetch("SELECT CAST(CAST(%s AS regclass) AS TEXT)", [self.name])
        keys = foreign_keys_of(self.fetch(_FOREIGN_KEYS, [self.name]))
        return [key._replace(parent=self.name) if key.parent == own else key for key in keys]

    @property
    def takes_bulk(self) -> bool:
        return not self.fetch(_REFUSES_COPY, [self.name])

    def computed(self) -> list[str]:
        return [name for (name,) in self.fetch(_COMPUTED, [self.name])]

    def cascades(self) -> list[str]:
        return [name for (name,) in self.fetch(_CASCADES, [self.name])]

    def lock(self) -> None:
        self._lock(self.name)

    def _lock(self, name: str) -> None:
        self.fetch("SELECT pg_advisory_xact_lock(hashtext('drift'), hashtext(%s))", [name])
        self.fetch("SAVEPOINT intact")

    def define(self, statement: str) -> None:
        # Even with IF NOT EXISTS, one of two that create a table at once would fail.
        self._lock(self.parts[0])
        self.execute(statement)

    def update_from(self, staged: str, columns: Sequence[str], key: Sequence[str]) -> int:
        # Nothing else gathers the statistics of a temporary table.
        self.execute(f"ANALYZE {staged} ({self.listed(key)})")
        return super().update_from(staged, columns, key)

    @cached_property
    def _types(self) -> dict[str, str]:
        return dict(self.driver.fetch(_TYPES, [self.name]))

    def _spelled(self, fields: Fields, rows: pa.Table) -> pa.Table:
        kinds = {column.field.name: column.field.type.kind for column in self.shape.columns}
        spelling = Spelling("csv", {f.name: kinds.get(name, Kind.STRING) for name, f in fields.items()})
        return pa.table({name: spelling.csv_column(rows[name], field) for name, field in fields.items()})

    def relation(self, rows: pa.Table, fields: Fields, parameter: Any) -> str:
        texts = (column.cast(pa.string()).to_pylist() for column in self._spelled(fields, rows).columns)
        arrays = (
            f"json_array_elements_text({parameter(msgspec.json.encode(one).decode())})" for one in texts
        )
        values = (
            f"CAST({self.quoted(name)} AS {self._types[name]}) AS {self.quoted(name)}" for name in fields
        )
        return (
            f"SELECT {NUMBER}, {', '.join(values)} FROM ROWS FROM ({', '.join(arrays)}) "
            f"WITH ORDINALITY given({self.listed(fields)}, {NUMBER})"
        )

    def _lines(self, fields: Fields, rows: pa.Table) -> pa.Buffer:
        """In the text format of ``COPY``, which the server reads in two thirds of the time of CSV."""
        columns = (_escaped(column.combine_chunks()) for column in self._spelled(fields, rows).columns)
        lines = pc.binary_join_element_wise(*columns, "\t", null_handling="replace", null_replacement="\\N")
        return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()

    def insert(self, into: str, blocks: Iterable[pa.Table], fields: Fields) -> int:
        def copy() -> int:
            with closing(self.driver.cursor()) as cursor:
                with cursor.copy(f"COPY {into} ({self.listed(fields)}) FROM STDIN") as stream:
                    # The next block is spelled while the server takes this one.
                    for text in ahead(partial(self._lines, fields), filter(len, blocks), 2):
                        stream.write(memoryview(text))
                        stream.write(b"\n")
                return int(cursor.rowcount)

        return self.session.run(copy)


def _escaped(column: pa.Array) -> pa.Array:
    texts = column.cast(pa.string())
    # A search of all the bytes at once is far quicker than a replacement.
    data = bytes(texts.buffers()[2] or b"") if pa.types.is_string(column.type) else b""
    for character, escape in _ESCAPES.items():
        if character.encode() in data:
            texts = pc.replace_substring(texts, character, escape)
    return texts
