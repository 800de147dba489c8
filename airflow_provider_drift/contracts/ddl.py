"""The statements that would bring a table from one contract to the next. Nothing here runs them."""

from __future__ import annotations

from collections.abc import Iterator

import sqlglot
from sqlglot import exp

from airflow_provider_drift.contracts.diff import Renames, partners
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.types import CONTAINERS, FREEFORM, INSTANTS, NUMBERS, DataType, Field, Kind

# Where a database's own name differs from ours.
_TYPES: dict[str, dict[Kind, str]] = {
    "postgres": {
        Kind.TINYINT: "SMALLINT",
        Kind.UBIGINT: "NUMERIC(20,0)",
        Kind.FLOAT: "REAL",
        Kind.DOUBLE: "DOUBLE PRECISION",
        Kind.BINARY: "BYTEA",
        Kind.DATETIME: "TIMESTAMPTZ",
        **dict.fromkeys(CONTAINERS | FREEFORM, "JSONB"),
    },
    "mysql": {
        Kind.UBIGINT: "BIGINT UNSIGNED",
        Kind.STRING: "LONGTEXT",
        Kind.UUID: "CHAR(36)",
        Kind.BINARY: "LONGBLOB",
        Kind.TIME: "TIME(6)",
        **dict.fromkeys((Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.DATETIME), "DATETIME(6)"),
        **dict.fromkeys(CONTAINERS | FREEFORM, "JSON"),
    },
    "duckdb": {Kind.BINARY: "BLOB", Kind.DATETIME: "TIMESTAMPTZ", Kind.ANY: "JSON"},
}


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


def alter_table(table: str, dialect: str, old: Contract, new: Contract, renames: Renames = None) -> list[str]:
    name = table_name(table, dialect)
    return [f"ALTER TABLE {name} {clause};" for clause in _clauses(old, new, renames, dialect)]


def _clauses(old: Contract, new: Contract, renames: Renames, dialect: str) -> Iterator[str]:
    paired = partners(old.fields, new.fields, renames)
    taken = {field.name for field in paired.values()}
    for field in new.fields:
        if field.name not in taken:
            column = _quoted(field.name, dialect)
            yield f"ADD COLUMN {column} {_type(field.type, dialect)}{_default(field, dialect)}"
            yield from _altered(Field(field.name, field.type), field, dialect)
    for field in old.fields:
        if (partner := paired.get(field.name)) is None:
            yield f"DROP COLUMN {_quoted(field.name, dialect)}"
            continue
        if partner.name != field.name:
            yield f"RENAME COLUMN {_quoted(field.name, dialect)} TO {_quoted(partner.name, dialect)}"
        yield from _altered(field, partner, dialect)


def _altered(old: Field, new: Field, dialect: str) -> Iterator[str]:
    column, type_ = _quoted(new.name, dialect), _type(new.type, dialect)
    is_retyped = type_ != _type(old.type, dialect)
    if dialect == "mysql":
        if is_retyped or old.required != new.required:
            # It restates the whole column, and drops what it does not name.
            comment = f" COMMENT {_text(new.description, dialect)}" if new.description else ""
            nulls = "NOT NULL" if new.required else "NULL"
            yield f"MODIFY COLUMN {column} {type_} {nulls}{_default(new, dialect)}{comment}"
        return
    if is_retyped:
        # An explicit cast to varchar would cut long values short without a word.
        using = "" if new.type.kind is Kind.VARCHAR else f" USING CAST({column} AS {type_})"
        yield f"ALTER COLUMN {column} TYPE {type_}{using}"
    if old.required != new.required:
        yield f"ALTER COLUMN {column} {'SET' if new.required else 'DROP'} NOT NULL"


def _default(field: Field, dialect: str) -> str:
    if field.default is None:
        return ""
    value = field.default
    if dialect == "mysql" and field.type.kind in INSTANTS:
        value = value.removesuffix("+00:00")
    is_bare = field.type.kind in NUMBERS | {Kind.BOOLEAN}
    return f" DEFAULT ({value if is_bare else _text(value, dialect)})"


def _text(text: str, dialect: str) -> str:
    return exp.Literal.string(text).sql(dialect)


def _quoted(name: str, dialect: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)


def _type(type_: DataType, dialect: str) -> str:
    if type_.kind in _TYPES[dialect]:
        return _TYPES[dialect][type_.kind]
    inside = [_type(child.type, dialect) for child in type_.fields]
    if type_.kind is Kind.STRUCT:
        members = zip(type_.fields, inside, strict=True)
        return f"STRUCT({', '.join(f'{_quoted(member.name, dialect)} {of}' for member, of in members)})"
    if type_.kind in CONTAINERS:
        return f"{inside[0]}[]" if type_.kind is Kind.LIST else f"MAP({', '.join(inside)})"
    if type_.kind is Kind.DECIMAL:
        return f"DECIMAL({sum(type_.digits)},{type_.digits[1]})"
    return "TEXT" if type_.kind is Kind.STRING else str(type_).upper()
