"""The SQL that users write for transforms and rules: one expression, which sees nothing but its row."""

from __future__ import annotations

import re
from itertools import pairwise

import sqlglot
from sqlglot import TokenType, exp

from airflow_provider_drift.dialects.base import Sql, fill
from airflow_provider_drift.model.errors import ConfigError

_BEYOND_A_ROW = (
    *(exp.Query, exp.Table, exp.AggFunc, exp.Window, exp.Explode, exp.Unnest),
    *(exp.Star, exp.Columns, exp.PositionalColumn, exp.Placeholder, exp.Parameter),
    *(exp.CurrentUser, exp.SessionUser, exp.CurrentRole, exp.CurrentSchema, exp.CurrentCatalog),
)
# DuckDB's functions that tell of the process, or act on it. The clock is allowed.
_OUTSIDE = re.compile(
    r"current_(?!date|time|local).*|(pg|duckdb|read|inet|has)_.*|json_(serialize|deserialize|execute)_.*"
    r"|getenv|getvariable|version|(session_)?user|in_search_path|txid_current|get_block_size|format_type"
    r"|write_log|sleep_ms|setseed|(next|curr|set)val",
    re.IGNORECASE,
)


def parse_expression(what: str, sql: str, error: type[ConfigError] = ConfigError) -> Sql:
    """:param what: the subject of an error's sentence."""
    try:
        statements = sqlglot.parse(sql, dialect="duckdb")
        tree = statements[0] if len(statements) == 1 else None
        call = outside_call(tree) if tree else None
    except sqlglot.errors.SqlglotError as cause:
        raise error(f"{what} is not valid SQL: {str(cause).splitlines()[0]}") from None
    except RecursionError:
        raise error(f"{what} is nested too deeply.") from None
    if not isinstance(tree, exp.Condition | exp.Paren) or tree.find(*_BEYOND_A_ROW):
        raise error(f"{what} must be one expression over the columns of one row.")
    if call:
        raise error(f"{what} may read only the columns of one row, so it cannot call {call}().")
    return tree


def outside_call(tree: Sql) -> str | None:
    """The name of a function in it that reaches beyond the data."""
    # These tokens are what runs, however the author spelled a call.
    tokens = pairwise(sqlglot.tokenize(tree.sql("duckdb"), "duckdb"))
    calls = (name.text for name, following in tokens if following.token_type is TokenType.L_PAREN)
    return next(filter(_OUTSIDE.fullmatch, calls), None)


def columns_in(sql: str) -> list[str]:
    """The top-level columns that an expression reads."""
    used = sqlglot.parse_one(sql, dialect="duckdb").find_all(exp.Column)
    return list(dict.fromkeys(column.parts[0].name for column in used))


def attempted(value: Sql) -> exp.Select:
    """Select from ``block`` the ``value``, and whether it ``failed``.

    An error in one row is a fault of that row. TRY alone would pass it as a null.
    """
    return exp.select(
        exp.alias_(fill("TRY(:x)", "duckdb", x=value), "value"),
        exp.alias_(fill("TRY(:x IS NULL) IS NULL", "duckdb", x=exp.paren(value)), "failed"),
    ).from_("block")
