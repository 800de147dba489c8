"""MariaDB and MySQL through PyMySQL."""

from __future__ import annotations

import re
import socket
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from airflow_provider_drift.checks.types.native import (
    AS_DURATION,
    CHARACTER_SETS,
    IN_ANY_CASE,
    TEXT_BYTES,
    labels_of,
)
from airflow_provider_drift.connections import server_driver
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.dialects.mysql import MARIADB, MARIADB_COLLATION, MYSQL, MYSQL_COLLATION
from airflow_provider_drift.model.types import (
    ANY,
    CONTAINERS,
    FREEFORM,
    INTEGERS,
    STRING,
    TEXTS,
    DataType,
    Field,
    Kind,
)
from airflow_provider_drift.sources.sql.columns import (
    SHAPELESS,
    Shape,
    SqlColumn,
    constrained,
    declared,
    grouped,
    native_text,
)
from airflow_provider_drift.sources.sql.driver import Bind, Driver, no_such_table, table_named

# Modes that would change what the checks mean. The others stay, for the user's own SQL.
_UNSAFE_MODES = {
    *("NO_BACKSLASH_ESCAPES", "EMPTY_STRING_IS_NULL", "HIGH_NOT_PRECEDENCE", "PAD_CHAR_TO_FULL_LENGTH"),
    *("ORACLE", "ONLY_FULL_GROUP_BY", "NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL", "ANSI"),
}
_GEOMETRY = re.compile(r"geom\w+|(?:multi)?(?:point|linestring|polygon)")
_ALIASES = [
    (r" zerofill|(?<=int)\(\d+\)| /\*.*", ""),
    (r"^(float|double)\(.*\)", r"\1"),
    (r"^((?:float|double|decimal).*) unsigned", r"\1 >= 0"),
    (r"^mediumint unsigned", "int between 0 and 16777215"),
    (r"^mediumint", "int between -8388608 and 8388607"),
    (r"^year.*", "smallint"),
    (r"^bit\(1\)", "boolean"),
    (r"^bit.*", "bigint unsigned"),
    (r"^timestamp.*", "timestamptz between '1970-01-01 00:00:01Z' and '2038-01-19 03:14:07.999999Z'"),
    (r"^datetime.*", "timestamp"),
    (r"^(?:tinytext|set\(.*)", "text"),
    # Shorter values would be filled with zeros.
    (r"^binary\((\d+)\)", r"binary length \1"),
    (r"^varbinary\((\d+)\)", r"binary max_length \1"),
    *((f"^{name.replace('text', 'blob')}", f"binary max_length {room}") for name, room in TEXT_BYTES.items()),
    (f"^(?:longblob|{_GEOMETRY.pattern})", "binary"),
]
# By the protocol's codes, for the columns of a query.
_TYPE_CODES = {
    1: "tinyint",
    2: "smallint",
    3: "int",
    8: "bigint",
    9: "mediumint",
    4: "float",
    5: "double",
    7: "timestamp",
    10: "date",
    11: "time",
    12: "datetime",
    13: "year",
    245: "json",
}
_DECIMAL, _BIT, _NULL, _BLOBS, _UNSIGNED, _BINARY = 246, 16, 6, range(249, 253), 32, 63
_IS_VIEW = """
SELECT 1 FROM information_schema.tables
WHERE table_schema = COALESCE(%s, DATABASE()) AND table_name = %s AND table_type LIKE '%%VIEW'
"""
_CHECKS = """
SELECT check_clause FROM information_schema.check_constraints
WHERE constraint_schema = COALESCE(%s, DATABASE()) AND table_name = %s
"""
_DEFAULTS = """
SELECT column_name, column_default FROM information_schema.columns
WHERE table_schema = COALESCE(%s, DATABASE()) AND table_name = %s
"""
_NO_SUCH_TABLE = (1146, 1049)
# No room, too many connections, a node that is not ready, shutdown, a lock that timed out, a killed query,
# a table that was rebuilt since the snapshot, and the client's own errors.
_OUTAGES = {1021, 1040, 1041, 1047, 1053, 1114, 1205, 1213, 1317, 1412, 1927, 1969, 3024, *range(2000, 2100)}
# A limit on selected rows would cut the stream short without an error. The connection idles while other
# sources are read. Only MariaDB runs what is in the comment.
_SETTINGS = """
SET sql_mode = %s, sql_select_limit = 18446744073709551615, net_write_timeout = 3600, wait_timeout = 86400
/*M!100300 , idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0, default_regex_flags = '' */
"""
_REAL_DAY = (
    "YEAR(:x) > 0 AND MONTH(:x) > 0 AND DAYOFMONTH(:x) BETWEEN 1 AND "
    "DAYOFMONTH(LAST_DAY(MAKEDATE(2000 + YEAR(:x) % 400, 1) + INTERVAL MONTH(:x) - 1 MONTH))"
)
_SOUND = {
    **dict.fromkeys((Kind.DATE, Kind.TIMESTAMP), _REAL_DAY),
    Kind.TIMESTAMPTZ: "YEAR(:x) > 0",
    Kind.TIME: "TIME_TO_SEC(:x) >= 0 AND TIME_TO_SEC(:x) < 86400",
}
# The session's zone stays the user's, since their conditions depend on it.
_IN_UTC = (
    "CASE WHEN YEAR(:x) > 0 THEN CAST('1970-01-01' AS DATETIME(6)) + INTERVAL UNIX_TIMESTAMP(:x) SECOND "
    "ELSE CAST(:x AS DATETIME(6)) END"
)


class MySql(Driver):
    title = "MySQL"
    dialect = MYSQL
    checks_values = True
    compares_json = False

    def __init__(self, connection: Any) -> None:
        _, self._connect = server_driver(connection)

    def connect(self) -> None:
        self.connection = self._connect()
        version, modes = self.fetch("SELECT VERSION(), @@sql_mode")[0]
        if "MariaDB" in version:
            self.title, self.dialect, self.is_proven = "MariaDB", MARIADB, True
        self._has_late_timestamps = self.is_proven and [*map(int, version.split(".")[:2])] >= [11, 5]
        # Outside a strict mode, a value that does not fit is changed to fit.
        modes += ",STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO" if self.writes else ""
        kept = ",".join(mode for mode in modes.split(",") if mode and mode not in _UNSAFE_MODES)
        self.fetch(f"SET NAMES utf8mb4 COLLATE {MARIADB_COLLATION if self.is_proven else MYSQL_COLLATION}")
        self.fetch(_SETTINGS, [kept])
        self.fetch("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self.fetch("BEGIN" if self.writes else "START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT")

    def cursor(self) -> Any:
        from pymysql.cursors import SSCursor

        return self.connection.cursor(SSCursor)

    def interrupt(self) -> None:
        from pymysql import MySQLError

        number = self.connection.thread_id()
        try:
            with closing(self._connect()) as other, other.cursor() as cursor:
                cursor.execute("KILL QUERY %s", [number])
        except MySQLError:
            # A server that no longer answers would keep the reading thread, and so the task, for ever.
            # PyMySQL's socket is private, and its public close() would wait for that thread.
            self.connection._sock.shutdown(socket.SHUT_RDWR)

    def is_outage(self, error: Exception) -> bool:
        return not self.connection.open or (bool(error.args) and error.args[0] in _OUTAGES)

    def describe_table(self, parts: Sequence[tuple[str, bool]]) -> tuple[Sql, Shape]:
        from pymysql import MySQLError

        table = table_named(names := [part for part, _ in parts])
        name = self.dialect.sql(table)
        try:
            described = self.fetch(f"SHOW FULL COLUMNS FROM {name}")
        except MySQLError as error:
            raise no_such_table(parts) if error.args[0] in _NO_SUCH_TABLE else error from None
        is_table = not self.fetch(_IS_VIEW, place := [None, *names][-2:])
        # MySQL's own JSON is a type, and it does not quote a default.
        checks = {clause for (clause,) in self.fetch(_CHECKS, place)} if self.is_proven else set()
        defaults: dict[str, str | None] = dict(self.fetch(_DEFAULTS, place)) if self.is_proven else {}
        keys = grouped((row[2], row[4]) for row in self.fetch(f"SHOW INDEX FROM {name}") if not int(row[1]))
        keyed, columns = {column for key in keys.values() for column in key}, []
        for column, type_name, collation, nullable, _, default, extra, *_ in described:
            is_json = f"json_valid(`{column.replace('`', '``')}`)" in checks and type_name == "longtext"
            own = self._column(column, "json" if is_json else type_name, (collation or "").partition("_")[0])
            columns.append(
                constrained(
                    _collated(own, collation or "") if column in keyed else own,
                    not_null=nullable == "NO",
                    is_filled=default is not None or bool(re.search("auto_increment|GENERATED", extra)),
                    default=defaults.get(column),
                    is_enforced=is_table,
                )
            )
        return table, Shape(columns, keys.pop("PRIMARY", ()), tuple(keys.values()), states_nulls=is_table)

    def describe_query(self, query: str, bind: Bind) -> Shape:
        with closing(self.cursor()) as cursor:
            cursor.execute(*bind(f"SELECT * FROM ({query}) q LIMIT 0"))
            # The cursor's description leaves out signs and character sets, and nothing public has them.
            fields = cursor._result.fields
        return Shape(
            [self.untyped(f.name) if _is_null(f) else self._column(f.name, _type(f)) for f in fields]
        )

    def _column(self, name: str, type_name: str, characters: str = "") -> SqlColumn:
        stored = self.column(name)
        read, text = partial(self.dialect.written, x=stored), self.dialect.call("exact", x=stored)
        if type_name.startswith("enum"):
            return SqlColumn(
                Field(name, STRING, allowed=labels_of(type_name)), text, STRING, stands_for=TEXTS
            )
        field = _demanded(name, type_name, characters)
        if type_name.startswith("timestamp") and self._has_late_timestamps:
            field = replace(field, maximum="2106-02-07 06:28:15.999999+00:00")
        type_ = field.type
        if type_name == "tinyint(1)":
            return SqlColumn(replace(field, type=DataType(Kind.BOOLEAN)), stored, type_, None, INTEGERS)
        if type_.kind in FREEFORM or (type_ == STRING and type_name.startswith(("inet", "decimal"))):
            return SqlColumn(field, text, STRING, stands_for=SHAPELESS)
        if type_.kind in TEXTS | {Kind.UUID}:
            # In a query, MariaDB's JSON is another name for longtext.
            inside = CONTAINERS if type_name == "longtext" else frozenset()
            return SqlColumn(field, text, type_, None, inside | {Kind.JSON})
        sound = read(_SOUND[type_.kind]) if type_.kind in _SOUND else None
        if type_.kind is Kind.TIMESTAMPTZ:
            return SqlColumn(
                field, read(_IN_UTC), DataType(Kind.DATETIME), sound, frozenset({Kind.TIMESTAMP})
            )
        is_odd_number = type_name.startswith(("bit", "year")) or "zerofill" in type_name
        return SqlColumn(field, read(":x + 0") if is_odd_number else stored, type_, sound)

    def streamed(self, column: SqlColumn) -> Sql:
        if column.held.kind is Kind.FLOAT:
            # It would be sent with six digits.
            return self.dialect.cast(column.value, DataType(Kind.DOUBLE))
        if column.held.kind is Kind.BINARY:
            return column.value
        return self.dialect.call("text_of", x=column.value)


def _demanded(name: str, type_name: str, characters: str) -> Field:
    """:param characters: the character set of a table's text."""
    spelled = type_name
    for pattern, alias in _ALIASES:
        spelled = re.sub(pattern, alias, spelled)
    field, (base, size) = declared(name, spelled), re.findall(r"^(\w*)(?:\((\d+))?", type_name)[0]
    if base == "decimal" and field.type == ANY:
        is_signed = "unsigned" not in type_name
        return native_text(name, type_name.split()[0], None if is_signed else type_name)
    if base in ("inet4", "inet6"):
        return native_text(name, base)
    if places := re.match(r"(?:float|double)\([0-9]+,([0-9]+)", type_name):
        # It rounds to these without an error.
        return replace(field, multiple_of=f"{Decimal(1).scaleb(-int(places[1])):f}", unjudged=type_name)
    if field.type == ANY or _GEOMETRY.fullmatch(base):
        return replace(field, unjudged=type_name)
    if base in ("set", "year") or type_name == "tinyint(1)":
        return replace(field, native="year" if base == "year" else type_name)
    if base == "time":
        return replace(field, native=f"time({size or 0}){AS_DURATION}")
    if base in ("datetime", "timestamp") and size != "6":
        field = replace(field, native=f"{base}({size or 0})")
    if base == "bit" and size != "1":
        return replace(field, maximum=str(2 ** int(size) - 1))
    if field.type.kind not in TEXTS or not characters:
        return field
    if characters not in CHARACTER_SETS:
        return replace(field, unjudged=f"{type_name} character set {characters}")
    demands = characters != "utf8mb4" or base not in ("varchar", "longtext")
    # In the other sets a character is one byte.
    room = None if characters.startswith("utf8") else TEXT_BYTES.get(base)
    return replace(field, max_length=room, native=f"{base} character set {characters}" if demands else None)


def _collated(column: SqlColumn, collation: str) -> SqlColumn:
    field = column.field
    is_loose = collation.endswith("_ci") and not re.search("nopad|0900|turkish", collation)
    if not is_loose or field.type.kind not in TEXTS or field.allowed or field.unjudged:
        return column
    native = field.native or "varchar character set utf8mb4"
    return replace(column, field=replace(field, native=native + IN_ANY_CASE))


def _is_null(field: Any) -> bool:
    """In a subquery, a bare NULL becomes a binary string of no length."""
    return bool(field.type_code == _NULL or (field.charsetnr == _BINARY and not field.length))


def _type(field: Any) -> str:
    is_unsigned = bool(field.flags & _UNSIGNED)
    if field.type_code == _DECIMAL:
        return f"decimal({field.length - (not is_unsigned) - (field.scale > 0)},{field.scale})"
    if field.type_code == _BIT or (field.type_code, field.length) == (1, 1):
        return f"{'bit' if field.type_code == _BIT else 'tinyint'}({field.length})"
    if name := _TYPE_CODES.get(field.type_code):
        name += f"({min(field.scale, 6)})" if "time" in name else ""
        return f"{name} unsigned" if is_unsigned and name.endswith("int") else name
    if field.charsetnr == _BINARY:
        return "longblob"
    return "longtext" if field.type_code in _BLOBS else f"varchar({max(field.length // 4, 1)})"
