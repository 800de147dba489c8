"""A backend has ``source``, which stores rows in columns of given types, and ``run``."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_drift import Contract, Files, Spark, Table, run_checks

# In Arrow, PostgreSQL, MariaDB and SQLite. Text gets the least exact collation that the database has.
TYPES = {
    "text": (pa.string(), "text COLLATE loose", "text COLLATE utf8mb4_general_ci", "text COLLATE NOCASE"),
    "bigint": (pa.int64(), "bigint", "bigint", "bigint"),
    "double": (pa.float64(), "double precision", "double", "double"),
    "decimal": (pa.decimal128(12, 3), "numeric(12,3)", "decimal(12,3)", "decimal(12,3)"),
    "wide": (pa.decimal128(38, 18), "numeric(38,18)", "decimal(38,18)", "decimal(38,18)"),
    "date": (pa.date32(), "date", "date", "date"),
    "timestamptz": (pa.timestamp("us", "UTC"), "timestamptz", "timestamp(6) NULL", "timestamptz"),
    "boolean": (pa.bool_(), "boolean", "boolean", "boolean"),
    "binary": (pa.binary(), "bytea", "blob", "blob"),
}
_LOOSE = "CREATE COLLATION IF NOT EXISTS loose (provider=icu, locale='und-u-ks-level1', deterministic=false)"


class Backend:
    engine = "embedded"

    def run(self, *checks, **options):
        report = run_checks(checks, engine=self.engine, **options)
        assert {entry["engine"] for entry in report.coverage} == {self.engine}
        return report


class InFiles(Backend):
    def __init__(self, folder):
        self.folder = folder

    def source(self, name, columns, rows, contract=None):
        schema = pa.schema({column: TYPES[type_][0] for column, type_ in columns.items()})
        path = self.folder / f"{len(list(self.folder.iterdir()))}.parquet"
        pq.write_table(pa.Table.from_pylist([dict(zip(columns, r, strict=True)) for r in rows], schema), path)
        return Files(path, name=name, contract=contract and Contract(name, contract))


class OnSpark(InFiles):
    def __init__(self, folder, session):
        self.folder, self.session = folder, session

    def run(self, *checks, **options):
        report = run_checks(checks, engine=Spark(session=self.session), **options)
        assert {entry["engine"] for entry in report.coverage} == {"spark"}
        return report


class InTables(Backend):
    def __init__(self, database, engine):
        self.database, self.engine = database, engine

    def _quoted(self, name):
        mark = "`" if self.database.kind == "mariadb" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def _stored(self, value):
        if self.database.kind == "mariadb" and isinstance(value, datetime):
            return value.astimezone(UTC).replace(tzinfo=None)
        is_foreign = isinstance(value, Decimal) or hasattr(value, "isoformat")
        return str(value) if self.database.kind == "sqlite" and is_foreign else value

    def source(self, name, columns, rows, contract=None):
        kind, table = self.database.kind, self._quoted(name)
        place = ("postgres", "mariadb", "sqlite").index(kind) + 1
        declared = ", ".join(f"{self._quoted(c)} {TYPES[type_][place]}" for c, type_ in columns.items())
        setup = {"postgres": _LOOSE, "mariadb": "SET time_zone = '+00:00'", "sqlite": "BEGIN"}[kind]
        marks = ", ".join(["?" if kind == "sqlite" else "%s"] * len(columns))
        with self.database.engine.connect() as connection:
            cursor = connection.connection.cursor()
            cursor.execute(setup)
            cursor.execute(f"CREATE TABLE {table} ({declared})")
            target = table if kind == "sqlite" else table.replace("%", "%%")
            values = [tuple(map(self._stored, row)) for row in rows]
            cursor.executemany(f"INSERT INTO {target} VALUES ({marks})", values)
            cursor.execute("COMMIT")
        contract = contract and Contract(name, contract)
        return Table(table, name=name, conn_id=self.database.conn_id, contract=contract)
