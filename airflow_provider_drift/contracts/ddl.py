"""The statements that bring a table to a contract, in each database's SQL. Nothing here runs them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import sqlglot
from sqlglot import exp

from airflow_provider_drift.contracts.diff import Renames
from airflow_provider_drift.contracts.table_changes import (
    ColumnChange,
    LiveColumn,
    LiveTable,
    VersionHistory,
    column_for,
    table_changes,
)
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.types import (
    CALENDAR,
    CONTAINERS,
    FLOATS,
    FREEFORM,
    INSTANTS,
    INTEGER_RANGES,
    INTEGERS,
    NUMBERS,
    TEXTS,
    DataType,
    Field,
    Kind,
)

__all__ = ["Plan", "alter_table", "column_for", "lost_values", "plan", "table_name"]

# Where a database's own name differs from ours.
_TYPES: dict[str, dict[Kind, str]] = {
    "postgres": {
        Kind.TINYINT: "SMALLINT",
        Kind.UBIGINT: "NUMERIC(20,0)",
        Kind.FLOAT: "REAL",
        Kind.DOUBLE: "DOUBLE PRECISION",
        Kind.BINARY: "BYTEA",
        Kind.DATETIME: "TIMESTAMPTZ",
        **dict.fromkeys(CONTAINERS | {Kind.JSON}, "JSONB"),
        Kind.ANY: "TEXT",
    },
    "mysql": {
        Kind.UBIGINT: "BIGINT UNSIGNED",
        **dict.fromkeys((Kind.STRING, Kind.ANY), "LONGTEXT"),
        Kind.UUID: "CHAR(36)",
        Kind.BINARY: "LONGBLOB",
        Kind.TIME: "TIME(6)",
        **dict.fromkeys((Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.DATETIME), "DATETIME(6)"),
        **dict.fromkeys(CONTAINERS | {Kind.JSON}, "JSON"),
    },
    "sqlite": {
        Kind.BINARY: "BLOB",
        # Under any other name, SQLite would turn what looks like a large number into a double.
        **dict.fromkeys((Kind.ANY, Kind.UBIGINT), "TEXT"),
        **dict.fromkeys(CONTAINERS | {Kind.JSON}, "JSON"),
    },
    "duckdb": {Kind.BINARY: "BLOB", Kind.DATETIME: "TIMESTAMPTZ", Kind.ANY: "JSON"},
}
_UUID = "-".join("[0-9a-fA-F]" * size for size in (8, 4, 4, 4, 12))
_SQLITE_DIGITS = 15
_STRICT_TYPES = {
    **dict.fromkeys(INTEGERS - {Kind.UBIGINT} | {Kind.BOOLEAN}, "INT"),
    **dict.fromkeys(FLOATS, "REAL"),
    Kind.BINARY: "BLOB",
}
# In characters: of a varchar, of one in a key, and of all those in a key, with room for some numbers.
_MYSQL_VARCHAR, _MYSQL_KEY_PART, _MYSQL_KEY = 16383, 255, 750
_MYSQL_CASTS = {
    **dict.fromkeys(INTEGERS | {Kind.BOOLEAN}, "DECIMAL(65,0)"),
    **dict.fromkeys(INSTANTS, "DATETIME(6)"),
    Kind.FLOAT: "FLOAT",
    Kind.DOUBLE: "DOUBLE",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME(6)",
    Kind.BINARY: "BINARY",
}
_MYSQL_ATTRIBUTES = re.compile(r"((?: CHARACTER SET \w+)?(?: COLLATE \w+)?)( NOT NULL| NULL)?(.*)", re.S)
_MYSQL_QUOTED = re.compile(r"'(?:[^'\\]|\\.|'')*'|`(?:[^`]|``)*`")
_SQLITE_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]|[\w$]+|\S""", re.S
)
_SQLITE_CONSTRAINT = re.compile(
    "CONSTRAINT|PRIMARY|NOT|NULL|UNIQUE|CHECK|DEFAULT|COLLATE|REFERENCES|GENERATED|AS", re.I
)


def table_name(table: str, dialect: str) -> str:
    """Quote a table's name as the database would fold it."""
    if dialect not in _TYPES:
        raise ConfigError(f"No ALTER TABLE can be written for {dialect!r}. {suggest(dialect, _TYPES)}")
    try:
        parsed = sqlglot.parse_one(table, read=dialect, into=exp.Table)
    except sqlglot.errors.SqlglotError:
        parsed = None
    if not isinstance(parsed, exp.Table) or not isinstance(parsed.this, exp.Identifier) or parsed.alias:
        raise ConfigError(f"{table!r} is not the name of a table. Put an unusual name in quotes.")
    folds = dialect == "postgres"
    names = (
        part.name.lower() if folds and not part.args.get("quoted") else part.name for part in parsed.parts
    )
    return ".".join(_quoted(name, dialect) for name in names)


@dataclass(frozen=True)
class Plan:
    # What needs nobody's word, or has it.
    changes: list[ColumnChange]
    statements: list[str]
    # Drops and narrowings that nobody has confirmed, and their statements once the others have run.
    waiting: list[ColumnChange]
    waiting_statements: list[str]


def plan(table: LiveTable, history: VersionHistory, confirm: Collection[str] = ()) -> Plan:
    if not table.columns:
        return Plan([], [_create(table, history.contract)], [], [])
    changes = [one for one in table_changes(table, history, confirm) if not _is_as_it_is(table, one)]
    waiting = [one for one in changes if one.needs_confirmation and not one.is_among(confirm)]
    dropped = [one.column for one in changes if one.action == "drop" and one not in waiting]
    due = [
        one for one in changes if one not in waiting and (one.action == "drop" or one.column not in dropped)
    ]
    if table.dialect == "sqlite" and due and any(one.action == "retype" for one in waiting):
        # The text of the rebuilt table is known only once the others have run.
        later = [f"-- Then rebuild {table.name} to {one}." for one in waiting if one.action == "retype"]
        later += _statements(table, [one for one in waiting if one.action != "retype"])
    else:
        later = _statements(table, [_after(one, due) for one in waiting])
    return Plan(due, _statements(table, due), waiting, later)


def _assumed(table: str, dialect: str, contract: Contract) -> LiveTable:
    """The table as if it had been made for the contract."""
    bare, columns = LiveTable(table_name(table, dialect), dialect), []
    for field in contract.fields:
        comment = f" COMMENT {_text(field.description, dialect)}" if field.description else ""
        attributes = f"{' NOT NULL' * field.required}{_default(field, dialect)}{comment}" * (
            dialect == "mysql"
        )
        is_filled, is_key = field.default is not None, field.name in contract.primary_key
        type_, sql = str(_plain(field.type)), _type(field.type, bare)
        columns.append(
            LiveColumn(field.name, type_, sql, field.required, is_filled, is_key, attributes=attributes)
        )
    definitions = [_create(bare, contract).removesuffix(";")] if dialect == "sqlite" else []
    return replace(bare, columns=columns, definitions=definitions)


def alter_table(table: str, dialect: str, old: Contract, new: Contract, renames: Renames = None) -> list[str]:
    """From one contract to the next, for a table that no run has seen."""
    history, names = VersionHistory([(old, None)]).then(new, renames), [field.name for field in old.fields]
    return plan(_assumed(table, dialect, old), history, names).statements


def _plain(type_: DataType) -> DataType:
    return (
        DataType(Kind.JSON)
        if type_.kind in CONTAINERS
        else DataType(Kind.ANY)
        if type_.kind is Kind.NULL
        else type_
    )


def _is_as_it_is(table: LiveTable, change: ColumnChange) -> bool:
    """Several of our types are one to a database."""
    if change.action != "retype" or not (change.column and change.field):
        return False
    return _new_type(table, change).lower() == change.column.sql.lower()


def _new_type(table: LiveTable, change: ColumnChange) -> str:
    assert change.field
    # SQLite need not turn a column into text for the sake of numbers that it already holds.
    is_loose = table.dialect == "sqlite" and "STRICT" not in _sqlite_options(table)
    if is_loose and change.asked and _type(change.asked, table) != "TEXT":
        return str(change.field.type).upper()
    return _type(change.field.type, table)


def _after(change: ColumnChange, done: Sequence[ColumnChange]) -> ColumnChange:
    assert change.column
    is_relaxed = any(one.action == "relax" and one.column == change.column for one in done)
    column = replace(change.column, name=change.name, not_null=change.column.not_null and not is_relaxed)
    return replace(change, column=column)


def _create(table: LiveTable, contract: Contract) -> str:
    dialect, names = table.dialect, {field.name for field in contract.fields}
    keys, parts = [key for key in contract.unique_keys if names >= set(key)], []
    for field in contract.fields:
        type_ = _type(field.type, table)
        if dialect == "mysql" and (widths := [len(key) for key in keys if field.name in key]):
            # Long text cannot be a key, and the usual collations take "a" and "A" for the same.
            room = field.type.length or field.max_length or min(_MYSQL_KEY_PART, _MYSQL_KEY // max(widths))
            type_ = f"VARBINARY({room})" if field.type.kind is Kind.BINARY else type_
            if field.type.kind in TEXTS | {Kind.ANY}:
                type_ = f"VARCHAR({room}) COLLATE {table.collation or 'utf8mb4_bin'}"
        not_null = " NOT NULL" * (field.required and not field.is_left_out)
        parts.append(f"{_quoted(field.name, dialect)} {type_}{not_null}{_default(field, dialect)}")
    for key in keys:
        columns = ", ".join(_quoted(name, dialect) for name in key)
        parts.append(f"{'PRIMARY KEY' if key == contract.primary_key else 'UNIQUE'} ({columns})")
    options = " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4" * (dialect == "mysql")
    return f"CREATE TABLE {table.name} ({', '.join(parts)}){options};"


def _statements(table: LiveTable, changes: Sequence[ColumnChange]) -> list[str]:
    # A name is given up before it is taken again.
    order = ["relax", "retype", "drop", "rename", "add"]
    taken = {one.name.lower() for one in changes if one.action == "rename"}
    changes = sorted(
        changes,
        key=lambda one: (order.index(one.action), not (one.column and one.column.name.lower() in taken)),
    )
    if table.dialect == "mysql":
        # It commits each statement by itself, and one is carried out wholly or not at all.
        clauses = ", ".join(dict.fromkeys(_mysql_clause(table, one, changes) for one in changes))
        return [f"ALTER TABLE {table.name} {clauses};"] if changes else []
    rebuilt = [one for one in changes if table.dialect == "sqlite" and one.action in ("relax", "retype")]
    altered = (f"ALTER TABLE {table.name} {_clause(table, one)};" for one in changes if one not in rebuilt)
    return [*(_rebuild(table, rebuilt) if rebuilt else ()), *altered]


def _clause(table: LiveTable, change: ColumnChange) -> str:
    dialect, field, name = table.dialect, change.field, _quoted(change.name, table.dialect)
    if change.column is None:
        assert field
        # The rows that are there have no value for it, unless it has a default.
        not_null = " NOT NULL" * (field.required and field.default is not None)
        return f"ADD COLUMN {name} {_type(field.type, table)}{not_null}{_default(field, dialect)}"
    column = _quoted(change.column.name, dialect)
    if field:
        old, type_ = change.column.data_type, _type(field.type, table)
        # An explicit cast to varchar would cut long values short without a word.
        is_direct = field.type.kind is Kind.VARCHAR or {old.kind, field.type.kind} <= INTEGERS
        value = (
            _converted(column, old, field.type, type_)
            if dialect == "postgres"
            else f"CAST({column} AS {type_})"
        )
        collation = change.column.attributes if dialect == "postgres" and field.type.kind in TEXTS else ""
        return f"ALTER COLUMN {column} TYPE {type_}{collation}{'' if is_direct else f' USING {value}'}"
    return {
        "rename": f"RENAME COLUMN {column} TO {name}",
        "relax": f"ALTER COLUMN {column} DROP NOT NULL",
        "drop": f"DROP COLUMN {column}",
    }[change.action]


def _converted(value: str, old: DataType, new: DataType, sql: str) -> str:
    """For PostgreSQL, whose own casts round a double to 15 digits and depend on the session's zone."""
    kinds, zoned = {old.kind, new.kind}, {Kind.TIMESTAMPTZ, Kind.DATETIME}
    if kinds <= CALENDAR:
        plain = f"{value} AT TIME ZONE 'UTC'" if old.kind in zoned else f"CAST({value} AS TIMESTAMP)"
        return f"({plain}) AT TIME ZONE 'UTC'" if new.kind in zoned else f"CAST({plain} AS {sql})"
    if Kind.BINARY in kinds and kinds & TEXTS:
        return f"CAST(CONVERT_{'TO' if new.kind is Kind.BINARY else 'FROM'}({value}, 'UTF8') AS {sql})"
    if old.kind is Kind.BOOLEAN and new.kind in NUMBERS:
        return f"CAST(CAST({value} AS INT) AS {sql})"
    if kinds <= NUMBERS and old.kind in FLOATS and new.kind not in FLOATS:
        return f"CAST(CAST(CAST({value} AS TEXT) AS NUMERIC) AS {sql})"
    is_direct = new.kind in TEXTS or (kinds <= NUMBERS and old.kind is not Kind.FLOAT)
    return f"CAST({value if is_direct else f'CAST({value} AS TEXT)'} AS {sql})"


def _mysql_clause(table: LiveTable, change: ColumnChange, changes: Sequence[ColumnChange]) -> str:
    """One clause does all to a column. It restates the whole of it, and drops what it does not name."""
    own = {one.action: one for one in changes if one.column == change.column}
    if (column := change.column) is None or not own.keys() & {"retype", "relax"}:
        return _clause(table, change)
    parts = _MYSQL_ATTRIBUTES.fullmatch(column.attributes)
    assert parts
    type_, characters = column.sql, parts[1]
    if field := own.get("retype", change).field:
        type_ = _type(field.type, table)
        type_ += " UNSIGNED" * ("unsigned" in column.sql and field.type.kind in INTEGERS - {Kind.UBIGINT})
        characters *= field.type.kind in TEXTS
    nulls = "NOT NULL" if column.not_null and "relax" not in own else "NULL"
    old, new = _quoted(column.name, "mysql"), _quoted(change.name, "mysql")
    start = f"MODIFY COLUMN {old}" if old == new else f"CHANGE COLUMN {old} {new}"
    # Its CHECK may name columns that the same statement renames.
    renamed = {_quoted(one.column.name, "mysql"): _quoted(one.name, "mysql") for one in changes if one.column}
    rest = _MYSQL_QUOTED.sub(lambda token: renamed.get(token[0], token[0]), parts[3])
    return f"{start} {type_}{characters} {nulls}{rest}"


def _rebuild(table: LiveTable, changes: Sequence[ColumnChange]) -> Iterator[str]:
    """SQLite changes a column's type or nulls only by making the table anew, with foreign keys off."""
    definition, *dependents = table.definitions
    name = exp.to_table(table.name, dialect="sqlite").name
    for change in changes:
        definition = _redefined(table, definition, change)
    options = _sqlite_options(table)
    stored = [column.name for column in table.columns if column.attributes != "generated"]
    has_row_id = "ROWID" not in options and not column_for("rowid", (one.name for one in table.columns))
    columns = ", ".join(["rowid"] * has_row_id + [_quoted(one, "sqlite") for one in stored])
    yield "PRAGMA foreign_keys = OFF;"
    # Views, triggers and other tables then keep pointing at the name.
    yield "PRAGMA legacy_alter_table = ON;"
    yield f"ALTER TABLE {table.name} RENAME TO drift_rebuilt;"
    yield f"{definition};"
    if any(token.upper() == "AUTOINCREMENT" for token in _SQLITE_TOKEN.findall(definition)):
        yield f"UPDATE sqlite_sequence SET name = {_text(name, 'sqlite')} WHERE name = 'drift_rebuilt';"
    yield f"INSERT OR ABORT INTO {table.name} ({columns}) SELECT {columns} FROM drift_rebuilt;"
    yield "DROP TABLE drift_rebuilt;"
    yield from (f"{one};" for one in dependents)
    yield "PRAGMA legacy_alter_table = OFF;"


def _redefined(table: LiveTable, definition: str, change: ColumnChange) -> str:
    """Edit one column in the text of a CREATE TABLE, and leave every other character as it is."""
    assert change.column
    parts: list[list[re.Match[str]]] = [[]]
    depth = 0
    for token in _SQLITE_TOKEN.finditer(definition):
        depth -= token[0] == ")"
        if depth == 1 and token[0] == ",":
            parts.append([])
        elif depth == 1 and not token[0].startswith(("--", "/*")):
            parts[-1].append(token)
        depth += token[0] == "("
    name, *rest = parts[[column.name for column in table.columns].index(change.column.name)]
    if change.field:
        words = list(takewhile(lambda token: not _SQLITE_CONSTRAINT.fullmatch(token[0]), rest))
        end = (words or [name])[-1].end()
        return f"{definition[: name.end()]} {_new_type(table, change)}{definition[end:]}"
    spelled = [token[0].upper() for token in rest]
    for place in reversed([at for at in range(len(rest)) if spelled[at : at + 2] == ["NOT", "NULL"]]):
        last = place + (4 if spelled[place + 2 : place + 4] == ["ON", "CONFLICT"] else 1)
        definition = f"{definition[: rest[place].start()]}NULL{definition[rest[last].end() :]}"
    return definition


def _sqlite_options(table: LiveTable) -> str:
    return table.definitions[0].rpartition(")")[2].upper() if table.definitions else ""


def lost_values(table: LiveTable, change: ColumnChange) -> str | None:
    """A query that counts the stored values which a retype would change. None if there can be none."""
    assert change.column
    assert change.field
    old, new, dialect = change.column.data_type, change.field.type, table.dialect
    kinds = {old.kind, new.kind}
    if (
        not change.needs_confirmation
        and (kinds <= INTEGERS or kinds <= TEXTS)
        and new.kind is not Kind.UBIGINT
    ):
        return None
    column, type_ = _quoted(change.column.name, dialect), _new_type(table, change)
    if len(kinds) > 1 and not (
        kinds & (TEXTS | FREEFORM) or kinds <= NUMBERS | {Kind.BOOLEAN} or kinds <= CALENDAR
    ):
        # MySQL would make a number of a date, and a time of a number.
        kept = ["1 = 0"]
    elif dialect == "postgres":
        back = _converted(_converted(column, old, new, type_), new, old, change.column.sql)
        as_ = "" if old.kind in NUMBERS else '::text COLLATE "C"'
        kept = [f"({back}){as_} = {column}{as_}"]
    elif dialect == "mysql":
        there, back = (_mysql_cast(one) for one in (new, old))
        value = f"CAST(CAST({column} AS {there}) AS {back})"
        exact = "CAST(CONVERT({} USING utf8mb4) AS BINARY)" if old.kind in TEXTS else "{}"
        kept = [f"{exact.format(value)} = {exact.format(column)}"]
        kept += [f"{column} REGEXP '^{_UUID}$'"] * (new.kind is Kind.UUID)
    else:
        kept = list(_kept_by_sqlite(column, change.column.sql, new, type_))
    return (
        f"SELECT COUNT(*) FROM {table.name} WHERE {column} IS NOT NULL AND ({' AND '.join(kept)}) IS NOT TRUE"
    )


def _mysql_cast(type_: DataType) -> str:
    if type_.kind is Kind.DECIMAL:
        return f"DECIMAL({sum(type_.digits)},{type_.digits[1]})"
    return _MYSQL_CASTS.get(type_.kind, f"CHAR({type_.length})" if type_.length else "CHAR")


def _kept_by_sqlite(column: str, old: str, new: DataType, sql: str) -> Iterator[str]:
    """It enforces no type, so each has its own test."""
    if new.kind in CALENDAR | {Kind.TIME}:
        yield f"{column} GLOB '{'??:*' if new.kind is Kind.TIME else '????-*'}' AND JULIANDAY({column})"
        if new.kind is Kind.DATE:
            yield f"RTRIM(SUBSTR({column}, 11), ' T0:.Z+') = ''"
    elif new.kind is Kind.UUID:
        yield f"{column} GLOB '{_UUID}'"
    else:
        stays = f"TYPEOF({column}) = 'text' OR " * sql.startswith(("TEXT", "VARCHAR", "BLOB"))
        yield f"({stays}CAST(CAST({column} AS {sql}) AS {old}) = {column} COLLATE BINARY)"
    if new.length:
        yield f"LENGTH({column}) <= {new.length}"
    if new.kind in INTEGERS | {Kind.BOOLEAN}:
        low, high = INTEGER_RANGES.get(new.kind, (0, 1))
        yield f"{column} + 0 BETWEEN {low} AND {high} AND {column} + 0 = CAST({column} AS INT)"
    if new.kind is Kind.DECIMAL:
        yield f"ABS({column}) < 1e{new.digits[0]}"
        yield f"(TYPEOF({column}) = 'integer' OR ROUND({column}, {new.digits[1]}) = {column} + 0)"


def _default(field: Field, dialect: str) -> str:
    if field.default is None:
        return ""
    value = field.default
    if dialect == "mysql" and field.type.kind in INSTANTS:
        value = value.removesuffix("+00:00")
    is_bare = field.type.kind in NUMBERS | {Kind.BOOLEAN} and re.fullmatch(r"[-+.e0-9]+|true|false", value)
    if is_bare and dialect == "sqlite":
        # As text, a number keeps all its digits until the column's type has its say.
        value, is_bare = {"true": "1", "false": "0"}.get(value, value), False
    value = value if is_bare else _text(value, dialect)
    # MySQL takes a default for long text only as an expression.
    return f" DEFAULT ({value})" if dialect == "mysql" else f" DEFAULT {value}"


def _text(text: str, dialect: str) -> str:
    return exp.Literal.string(text).sql(dialect)


def _quoted(name: str, dialect: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)


def _type(type_: DataType, table: LiveTable) -> str:
    dialect = table.dialect
    if "STRICT" in _sqlite_options(table):
        return _STRICT_TYPES.get(type_.kind, "TEXT")
    if type_.kind in _TYPES[dialect]:
        return _TYPES[dialect][type_.kind]
    inside = [_type(child.type, table) for child in type_.fields]
    if type_.kind is Kind.STRUCT:
        members = zip(type_.fields, inside, strict=True)
        return f"STRUCT({', '.join(f'{_quoted(member.name, dialect)} {of}' for member, of in members)})"
    if type_.kind in CONTAINERS:
        return f"{inside[0]}[]" if type_.kind is Kind.LIST else f"MAP({', '.join(inside)})"
    if type_.kind is Kind.DECIMAL:
        is_too_long = dialect == "sqlite" and sum(type_.digits) > _SQLITE_DIGITS
        return "TEXT" if is_too_long else f"DECIMAL({sum(type_.digits)},{type_.digits[1]})"
    if dialect == "mysql" and (type_.length or 0) > _MYSQL_VARCHAR:
        return "LONGTEXT"
    return "TEXT" if type_.kind in (Kind.STRING, Kind.NULL) else str(type_).upper()
