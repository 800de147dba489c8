"""The SQL that users write. It reaches the database as it is, but for its parameters."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping
from typing import Any

from airflow_provider_drift.model.errors import ConfigError

_PLAIN_QUOTES = r"""'(?:[^']|'')*' | "(?:[^"]|"")*" | `[^`]*`"""
_ESCAPING_QUOTES = r"""'(?:[^'\\]|\\.|'')*' | "(?:[^"\\]|\\.|"")*" | `[^`]*`"""
_QUOTES = {
    "postgres": rf"""\b[eE]'(?:[^'\\]|\\.|'')*' | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ | {_PLAIN_QUOTES}""",
    "mysql": rf"{_ESCAPING_QUOTES} | \#[^\n]*",
    **dict.fromkeys(("bigquery", "snowflake"), _ESCAPING_QUOTES),
    **dict.fromkeys(("sqlite", "tsql"), rf"{_PLAIN_QUOTES} | \[[^\]]*\]"),
}
_NAME_PART = re.compile(r"""\s*(?:"((?:[^"]|"")+)"|`((?:[^`]|``)+)`|\[([^\]]+)\]|([^.]+?))\s*(?:\.(?=.)|$)""")
# For an empty list. With "(NULL)" in its place, NOT IN would select no row instead of all.
_NOTHING = "(SELECT NULL FROM (SELECT 1 AS one) drift_nothing WHERE 1 = 0)"
_IN_NOTHING = re.compile(rf"\b(NOT\s+)?IN\s*{re.escape(_NOTHING)}", re.IGNORECASE)
MARK = re.compile(r"drift_parameter_[0-9a-f]{32}")


def marked(sql: str, parameters: Any, dialect: str) -> tuple[str, dict[str, Any]]:
    """Return one statement with a mark for each parameter, and the value of each mark."""
    by_name = isinstance(parameters, Mapping)
    placeholder = r"(?<![:\w]):(?P<name>[^\W\d]\w*) | %\((?P<key>\w+)\)s" if by_name else r"%s\b | \?"
    tokens = (
        rf"(?P<quoted>{_QUOTES.get(dialect, _PLAIN_QUOTES)} | --[^\n]* | /\*.*?\*/)"
        r"| (?P<end>;(?:\s|;|--[^\n]*)*+\Z) | (?P<sign>[;()])"
    )
    values: dict[str, Any] = {}
    left, depth = [] if by_name else list(parameters or ()), 0

    def mark(value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"({', '.join(map(mark, value))})" if value else _NOTHING
        values[name := f"drift_parameter_{uuid.uuid4().hex}"] = value
        return name

    def replaced(token: re.Match[str]) -> str:
        nonlocal depth
        depth += (token[0] == "(") - (token[0] == ")")
        if token["sign"] == ";" or depth < 0:
            raise ConfigError(f"{sql!r} must be one query or one condition, with matching parentheses.")
        if token["quoted"] or token["sign"] or token["end"]:
            return "" if token["end"] else token[0]
        if by_name and (name := token["name"] or token["key"]) in parameters:
            return mark(parameters[name])
        if not left:
            raise ConfigError(f"parameters has no value for {token[0]} in {sql!r}.")
        return mark(left.pop(0))

    pattern = tokens if parameters is None else f"{tokens} | {placeholder}"
    text = re.sub(pattern, replaced, sql, flags=re.VERBOSE | re.DOTALL)
    if dialect == "postgres":
        # It would take that NULL for text.
        text = _IN_NOTHING.sub(lambda test: "<> ALL('{}')" if test[1] else "= ANY('{}')", text)
    if left:
        raise ConfigError(f"parameters has more values than {sql!r} has places for.")
    return text, values


def bound(sql: str, values: Mapping[str, Any], placeholder: str) -> tuple[Any, ...]:
    """The arguments of a cursor's ``execute``."""
    if not (used := [values[mark] for mark in MARK.findall(sql) if mark in values]):
        return (sql,)
    text = sql.replace("%", "%%") if placeholder == "%s" else sql
    return MARK.sub(lambda mark: placeholder if mark[0] in values else mark[0], text), tuple(used)


def name_parts(name: str) -> list[tuple[str, bool]]:
    """The parts of a dotted name, each with whether it stood in quotes."""
    parts, position = [], 0
    while position < len(name):
        if (part := _NAME_PART.match(name, position)) is None:
            raise ConfigError(f"{name!r} is not the name of a table. Put a part that has a dot in quotes.")
        doubled, ticked, bracketed, bare = part.groups()
        quoted = (doubled or "").replace('""', '"') or (ticked or "").replace("``", "`") or bracketed
        parts.append((quoted or bare, not bare))
        position = part.end()
    return parts
