"""Reads the query of an ODCS ``sql`` rule."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

import sqlglot
from sqlglot import exp

from airflow_provider_drift.checks.rules import sql_name
from airflow_provider_drift.model.errors import ContractError

# What the placeholders become while a query is parsed. The checked rows are a table of the first name.
ROWS, _PROPERTY = "drift_rows_", "drift_property_"
_PLACEHOLDERS = {
    ROWS: "object|table|model",
    _PROPERTY: "property|field|column",
    "drift_schema_": "schema|dataset|database|catalog|project",
}
# By the type of an ODCS server, where it differs from sqlglot's name.
_DIALECTS = {"postgresql": "postgres", "sqlserver": "tsql", "synapse": "tsql", "cloudsql": "postgres"}


def _filled(query: str) -> str:
    for name, words in _PLACEHOLDERS.items():
        query = re.sub(rf"\$?\{{(?:{words})\}}", name, query)
    return query


def _with_placeholders(query: str) -> str:
    for name, words in _PLACEHOLDERS.items():
        query = query.replace(name, f"{{{words.partition('|')[0]}}}")
    return query


def parsed(query: str, dialect: str = "duckdb") -> exp.Query:
    try:
        statements = [one for one in sqlglot.parse(_filled(query), dialect=dialect) if one]
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise ContractError("its SQL cannot be read") from None
    if (
        len(statements) != 1
        or not isinstance(tree := statements[0], exp.Query)
        or tree.find(exp.Into, exp.DML)
    ):
        raise ContractError("it is not one SELECT")
    return tree


def _tables(tree: exp.Query) -> list[exp.Table]:
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    return [table for table in tree.find_all(exp.Table) if table.db or table.name.lower() not in own]


def portable(query: str, names: Collection[str], servers: Collection[str]) -> str:
    """Restate a query in DuckDB's SQL, with ``{object}`` for the table of these names.

    It then holds without the servers and names of its file. One that needs no change stays as it is.
    """
    known = {_DIALECTS.get(server, server) for server in servers} & {one.value for one in sqlglot.Dialects}
    dialects, own = sorted(known - {""}), {ROWS, *(name.rpartition(".")[2].lower() for name in names)}
    for dialect in [*dialects, "duckdb"] if len(dialects) == 1 else ["duckdb", *dialects]:
        try:
            tree = parsed(query, dialect)
        except ContractError:
            continue
        tables = [table for table in _tables(tree) if table.name.lower() in own]
        if dialect == "duckdb" and all(table.name == ROWS and not table.db for table in tables):
            break
        # Of staging.orders and archive.orders, only one can be the checked rows.
        if len({(table.catalog.lower(), table.db.lower()) for table in tables}) > 1:
            break
        for table in tables:
            alias = table.alias or (None if table.name == ROWS else table.name)
            table.replace(exp.table_(ROWS, alias=alias))
        for column in tree.find_all(exp.Column):
            column.set("db", None)
            column.set("catalog", None)
        try:
            text = tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE)
        except sqlglot.errors.SqlglotError:
            break
        return _with_placeholders(text)
    return query


def with_names(query: str, renames: Mapping[str, str]) -> str:
    """Put new names in the place of old ones, and keep the author's text around them."""
    try:
        columns = list(parsed(query).find_all(exp.Column))
    except ContractError:
        return query
    by_path, edits = {old.lower(): new for old, new in renames.items()}, []
    for column in columns:
        # With or without the name of the table.
        for parts in filter(None, (column.parts, column.parts[1:])):
            if new := by_path.get(".".join(part.name for part in parts).lower()):
                names = map(sql_name, new.split(".", len(parts) - 1))
                edits.append((parts[0].meta["start"], parts[-1].meta["end"] + 1, ".".join(names)))
                break
    text = _filled(query)
    for start, end, name in sorted(edits, reverse=True):
        text = text[:start] + name + text[end:]
    return _with_placeholders(text) if edits else query


def over_own_rows(query: str, field: exp.Expr | None) -> exp.Query:
    """Parse a query that reads the checked rows and nothing else.

    :param field: what ``{property}`` stands for.
    """
    tree = parsed(query)
    for table in (tables := _tables(tree)):
        if table.name != ROWS or table.db:
            what = table.name if re.fullmatch(r"\w+", table.name) else "a file or a table function"
            raise ContractError(f"it reads {what}, and a rule sees only the checked rows")
    if not tables:
        raise ContractError("it does not read the checked rows")
    for column in list(tree.find_all(exp.Column)):
        if column.name == _PROPERTY and field is not None:
            column.replace(field.copy())
    return tree


def counted_rows(tree: exp.Query) -> exp.Expr | None:
    """The condition of ``SELECT COUNT(*) FROM {object} WHERE ...``, if that is all the query has."""
    clauses = {name.rstrip("_") for name, value in tree.args.items() if value}
    if clauses != {"expressions", "from", "where"} or len(tree.selects) != 1:
        return None
    count, (table, *others) = tree.selects[0].unalias(), tree.find_all(exp.Table)
    is_count = isinstance(count, exp.Count) and isinstance(count.this, exp.Star | exp.Literal)
    is_plain = table.parent in tree.args.values() and not table.args.get("sample") and not others
    condition: exp.Expr = tree.args["where"].this.copy()
    if not (is_count and is_plain) or condition.find(exp.Query):
        return None
    for column in condition.find_all(exp.Column):
        if column.table.lower() == table.alias_or_name.lower():
            column.set("table", None)
    return condition
