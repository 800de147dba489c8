"""Reading from a database's catalogue what it takes to alter a table."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

from airflow_provider_drift.contracts.table_changes import LiveColumn, LiveTable
from airflow_provider_drift.dialects.mysql import MARIADB_COLLATION, MYSQL_COLLATION
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.types import CONTAINERS, INSTANTS, INTEGERS, NUMBERS, TEXTS, Kind
from airflow_provider_drift.sources.sql.columns import SqlColumn, declared
from airflow_provider_drift.sources.sql.driver import Driver, NoSuchTableError, table_named
from airflow_provider_drift.sources.sql.postgres import folded
from airflow_provider_drift.sources.sql.session import Session
from airflow_provider_drift.sources.sql.statements import name_parts

_POSTGRES_COLUMNS = """
SELECT attname, format_type(atttypid, atttypmod), attnotnull, attidentity <> '', attgenerated <> '',
    attcollation <> typcollation, CAST(CAST(attcollation AS regcollation) AS TEXT)
FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid WHERE attrelid = to_regclass(%s)
"""
_MYSQL_DEFAULT = re.compile(r"[\w ]* DEFAULT ('(?:[^'\\]|\\.|'')*')")
_SQLITE_DEFINITIONS = """
SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL
ORDER BY type NOT IN ('table', 'view'), rowid
"""


def live_table(session: Session, name: str) -> LiveTable:
    if len(parts := name_parts(name)) > 3:
        raise ConfigError(f"{name!r} has too many parts for the name of a table.")
    if session.driver.dialect.name not in _DETAILS:
        raise ConfigError(f"Only tables in PostgreSQL, MariaDB, MySQL and SQLite can be changed, not {name}.")
    return session.run(partial(_described, session.driver, parts))


def _described(driver: Driver, parts: list[tuple[str, bool]]) -> LiveTable:
    dialect = driver.dialect.name
    collation = {"MariaDB": MARIADB_COLLATION, "MySQL": MYSQL_COLLATION}.get(driver.title, "")
    try:
        table, shape = driver.describe_table(parts)
    except NoSuchTableError:
        names = [part if is_quoted or dialect != "postgres" else folded(part) for part, is_quoted in parts]
        return LiveTable(driver.dialect.sql(table_named(names)), dialect, collation=collation)
    columns = [_column(column, shape.primary_key) for column in shape.columns]
    live = LiveTable(driver.dialect.sql(table), dialect, columns, collation)
    return _DETAILS[dialect](driver, live, table.name)


def _column(column: SqlColumn, key: tuple[str, ...]) -> LiveColumn:
    field, kind = column.field, column.field.type.kind
    # Labels, arrays, and what travels as text without being text.
    is_own = field.allowed or field.unjudged or kind in CONTAINERS
    is_own = is_own or (kind is Kind.STRING and column.stands_for >= TEXTS)
    return LiveColumn(
        field.name,
        "any" if is_own else str(field.type),
        "",
        not_null=field.required,
        is_filled=field.generated,
        is_key=field.name in key,
        takes=sorted(map(str, column.stands_for)) if kind is not Kind.VARCHAR else [],
        maximum=int(field.maximum) if field.maximum and kind in INTEGERS else None,
    )


def _taking(column: LiveColumn, kinds: frozenset[Kind]) -> LiveColumn:
    return replace(column, takes=sorted({*column.takes, *map(str, kinds)}))


def _postgres(driver: Driver, table: LiveTable, _: str) -> LiveTable:
    details, columns = {name: rest for name, *rest in driver.fetch(_POSTGRES_COLUMNS, [table.name])}, []
    for column in table.columns:
        sql, not_null, is_identity, is_computed, is_collated, collation = details[column.name]
        # A domain would lose its checks.
        is_own = is_computed or declared("", sql).type.kind is Kind.ANY
        column = replace(
            column,
            type="any" if is_own else column.type,
            sql=sql,
            not_null=not_null,
            is_key=column.is_key or is_identity or is_computed,
            attributes=f" COLLATE {collation}" if is_collated else "",
        )
        also = {"numeric": NUMBERS, "timestamp with time zone": frozenset({Kind.DATETIME})}
        columns.append(_taking(column, also.get(sql, frozenset())))
    return replace(table, columns=columns)


def _mysql(driver: Driver, table: LiveTable, _: str) -> LiveTable:
    # Other modes leave attributes out, or quote names in another way.
    driver.fetch("SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', sql_quote_show_create = 1")
    # A default may be any bytes.
    driver.fetch("SET character_set_results = binary")
    definition = driver.fetch(f"SHOW CREATE TABLE {table.name}")[0][1].decode(errors="replace")
    driver.fetch("SET character_set_results = utf8mb4")
    details = {row[0]: row for row in driver.fetch(f"SHOW COLUMNS FROM {table.name}")}
    indexed, columns = {row[4] for row in driver.fetch(f"SHOW INDEX FROM {table.name}")}, []
    for column in (column for column in table.columns if column.name in details):
        _, sql, _, _, _, extra = details[column.name]
        _, is_found, rest = definition.partition(f"\n  `{column.name.replace('`', '``')}` {sql}")
        attributes = _with_default(driver, table, column.name, rest.partition("\n")[0].removesuffix(","))
        # What cannot be restated exactly is left as it is.
        is_unread = not is_found or attributes is None
        is_own = is_unread or " GENERATED" in extra or sql.startswith(("set(", "year", "bit", "binary"))
        column = replace(
            column,
            type="any" if is_own else column.type,
            sql=sql,
            is_key=column.is_key or is_unread or "auto_increment" in extra,
            attributes=attributes or "",
        )
        if sql == "tinyint(1)":
            column = replace(column, type="tinyint", takes=["boolean"])
        elif sql == "bigint(20) unsigned":
            column = replace(column, maximum=2**64 - 1)
        elif sql.startswith(("datetime", "timestamp")):
            column = _taking(column, INSTANTS)
        elif column.name in indexed and sql.startswith(("varchar", "char")):
            # Long text cannot be a key.
            column = _taking(column, frozenset({Kind.STRING}))
        columns.append(column)
    return replace(table, columns=columns)


def _with_default(driver: Driver, table: LiveTable, name: str, attributes: str) -> str | None:
    """The server shows a question mark for a character of four bytes. None if no row can tell."""
    shown = _MYSQL_DEFAULT.match(attributes)
    if not shown or not re.search("[?\ufffd]", shown[1]):
        return attributes
    column = driver.dialect.sql(driver.column(name))
    query = f"SELECT HEX(DEFAULT({column})) FROM (SELECT 1) one LEFT JOIN {table.name} t ON TRUE LIMIT 1"
    ((digits,),) = driver.fetch(query)
    return f"{attributes[: shown.start(1)]}0x{digits}{attributes[shown.end() :]}" if digits else None


def _sqlite(driver: Driver, table: LiveTable, name: str) -> LiveTable:
    rows = driver.fetch("SELECT name, type, hidden FROM pragma_table_xinfo(?)", [name])
    details, columns = {column: rest for column, *rest in rows}, []
    for column in table.columns:
        sql, is_computed = details[column.name]
        # Integers that large would turn into doubles.
        takes = [kind for kind in column.takes if kind != Kind.UBIGINT]
        column = replace(column, sql=sql, takes=takes)
        columns.append(replace(column, type="any", attributes="generated") if is_computed else column)
    definitions = [sql for (sql,) in driver.fetch(_SQLITE_DEFINITIONS, [name])]
    return replace(table, columns=columns, definitions=definitions)


_DETAILS = {"postgres": _postgres, "mysql": _mysql, "sqlite": _sqlite}
