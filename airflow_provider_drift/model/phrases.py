"""Text helpers for reports: plurals, short names, escaping, and the shapes of secrets."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

MAX_VALUE_CHARACTERS = 200


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(value: str | None) -> str:
    return "null" if value is None else repr(value)


def clipped(text: str, limit: int = MAX_VALUE_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text):,} characters)"


def shape(text: str) -> str:
    """What a possible secret looks like: ``999-99-9999``, or ``Xxx@xxxx.xxx``."""
    return "".join(
        "9" if c.isnumeric() else "X" if c.isupper() else c if c.isascii() and not c.isalpha() else "x"
        for c in text[:MAX_VALUE_CHARACTERS]
    )


def is_plain_name(name: str) -> bool:
    """Whether it looks like the name of a column, and not like a value. A year may be part of one."""
    return bool(re.fullmatch(r"[^\W\d]\w*|\(column \d+\)", name)) and sum(map(str.isdigit, name)) <= 4


def some(items: Iterable[str], total: int, shown: int = 5) -> str:
    """List the first few of ``total`` things."""
    first = list(items)[:shown]
    return ", ".join(first) + (f" and {total - len(first):,} more" if total > len(first) else "")


def printable(line: str) -> str:
    """Escape line breaks and control characters, so that data cannot pose as a line of the log."""
    return line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def portable(value: Any) -> Any:
    """Copy JSON for XCom: PostgreSQL refuses NUL in it, and a task cannot send a lone surrogate."""
    if isinstance(value, dict):
        return {portable(key): portable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(portable, value))
    is_text = isinstance(value, str)
    return re.sub(r"[\x00\ud800-\udfff]", lambda found: printable(found[0]), value) if is_text else value


def short_name(name: str) -> str:
    """The telling end of a source's name, which by default is its whole path."""
    if "," in name:
        return ",".join(map(short_name, name.split(",")))
    steps = name.rstrip("/").split("/")
    return "/".join(steps[-2:] if re.search(r"[*?{]", steps[-1]) else steps[-1:]) or name


def stem(name: str) -> str:
    """A source in a message: ``orders`` for ``in/orders.csv`` or ``orders/*.json``."""
    short = short_name(name)
    if "," in short:
        return short
    folder, _, file = short.rpartition("/")
    return (
        folder
        or re.sub(r"(?<!\*)(\.(csv|tsv|txt|dat|jsonl?|ndjson|parquet|avro|xlsx|gz|bz2|zst|xz))+$", "", file)
        or file
    )
