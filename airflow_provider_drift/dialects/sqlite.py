"""The dialect of SQLite. ``FUNCTIONS`` adds the decimals, dates and patterns that it lacks.

An exact number is an integer where it fits one, else its shortest digits as text. Dates and times are text
of full width, which sorts as they do.
"""

from __future__ import annotations

import hashlib
import math
import re
import struct
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache, partial
from typing import Any

from airflow_provider_drift.dialects.base import OPERATIONS, Dialect
from airflow_provider_drift.dialects.patterns import portable
from airflow_provider_drift.model.grammar import WITH_EXPONENT
from airflow_provider_drift.model.types import INSTANTS, INTEGERS, Kind

_WIDE = Context(prec=MAX_PREC)
_HAS_EXPONENT = re.compile(WITH_EXPONENT)
_CLOCK = "RTRIM(RTRIM(:x, '0'), '.')"
# The calendar repeats after so many years, which keeps the years 1 and 9999 within Python's reach.
_CYCLE = 400

SQLITE = Dialect(
    "sqlite",
    types={**dict.fromkeys(INTEGERS | {Kind.BOOLEAN}, "INTEGER"), Kind.DOUBLE: "REAL", Kind.TIME: "TEXT"},
    operations=OPERATIONS
    | {
        "matches": "drift_matches(:x, :pattern)",
        "contains": "drift_contains(:x, :pattern)",
        "group": "drift_group(:x, :pattern, :number)",
        "exact": ":x COLLATE BINARY",
        "digest": "drift_digest(CAST(:x AS BLOB))",
        "stored": "SELECT * FROM :query LIMIT -1 OFFSET 0",
        # SQLite counts only up to the first NUL.
        "characters": "CASE WHEN INSTR(:x, CHAR(0)) THEN drift_characters(:x) ELSE LENGTH(:x) END",
        "bytes": "LENGTH(CAST(:x AS BLOB))",
        "text_of_double": "drift_text(:x)",
        "text_of_float": "drift_text(:x)",
        "meant_by_float": "drift_meant(:x)",
        "text_of_boolean": "CASE WHEN :x THEN 'true' WHEN NOT :x THEN 'false' END",
        **{f"text_of_{kind}": _CLOCK for kind in (Kind.TIME, Kind.TIMESTAMP, Kind.DATETIME)},
        "text_of_timestamptz": f"{_CLOCK} || 'Z'",
        "text_of_binary": "drift_decoded(:x)",
        "shown_binary": "drift_text(:x)",
        "binary_of_text": "CAST(:x AS BLOB)",
        "binary_of_hex": "drift_unhex(:x)",
        "canonical_number": "drift_number(:x)",
        "canonical_json": "drift_json(:x)",
        "without_exponent": "drift_plain(:x)",
        "fewest_digits": "CAST(drift_exact(:x) AS TEXT)",
        "double_of_text": "drift_double(:x)",
        "cast_to_double": "drift_double(:x)",
        "cast_to_float": "drift_float(:x)",
        "cast_to_decimal": "drift_exact(:x)",
        "cast_to_ubigint": "drift_exact(:x)",
        "cast_to_date": "SUBSTR(:x, 1, 10)",
        **{f"cast_to_{kind}": "SUBSTR(:x || ' 00:00:00.000000', 1, 26)" for kind in INSTANTS},
        "whole_of_float": "drift_exact(:x)",
        "is_plain_integer": "CAST(CAST(:x AS INTEGER) AS TEXT) = :x",
        "number": "drift_exact(:x)",
        "compare": "drift_compare(:x, :y)",
        "remainder": "drift_remainder(:x, :y)",
        **{name: f"drift_{name}(:x, :y)" for name in ("sum", "difference", "product")},
        "distance": "drift_distance(:x, :y)",
        "is_nan": ":x <> :x",
        "is_finite": "ABS(:x) < 9e999",
        "minus_minutes": "drift_minus_minutes(:x, :minutes)",
        "microseconds_apart": "drift_apart(:x, :y)",
        "times_microseconds_apart": "drift_apart('2000-01-01 ' || :x, '2000-01-01 ' || :y)",
    },
    verbatim=True,
    is_shallow=True,
    pattern=partial(portable, end_of_text=r"\Z", backtracks=True),
)

_compiled = lru_cache(maxsize=512)(re.compile)


def _group(text: str, pattern: str, number: int) -> str:
    found = _compiled(pattern).search(text)
    return (found and found[number]) or ""


def _text(value: Any) -> str:
    """SQLite itself would round a float to 15 digits."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return format(Decimal(repr(value)), "f") if 1e-38 < abs(value) < 1e38 else repr(value)


def _decoded(value: bytes) -> str | None:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None


def _exact(value: Any) -> int | str:
    number = Decimal(value)
    is_integer = -(2**63) <= number < 2**63 and number == int(number)
    return int(number) if is_integer else format(number.normalize(_WIDE), "f")


def _float(value: Any) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", float(value)))[0])
    except OverflowError:
        return math.copysign(math.inf, float(value))


def _meant(value: float) -> float:
    roundings = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return next((rounded for rounded in roundings if _float(rounded) == value), value)


def _moment(text: str) -> tuple[datetime, int]:
    """The same moment in the calendar's cycle that starts in 2000, and the years by which it was moved."""
    year = int(text[:4])
    moved = 2000 + year % _CYCLE - year
    return datetime.fromisoformat(f"{year + moved}{text[4:]}"), moved


def _minus_minutes(text: str, minutes: int) -> str:
    moment, moved = _moment(text)
    moment -= timedelta(minutes=minutes)
    return f"{moment.year - moved:04}{moment.isoformat(' ', 'microseconds')[4:]}"


def _apart(one: str, other: str) -> int:
    (x, moved_x), (y, moved_y) = _moment(one), _moment(other)
    return abs(x - y - timedelta(days=146_097) * ((moved_x - moved_y) // _CYCLE)) // timedelta.resolution


def keeping_null(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: None if None in arguments else function(*arguments)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "matches": lambda text, pattern: _compiled(pattern).fullmatch(text) is not None,
    "contains": lambda text, pattern: _compiled(pattern).search(text) is not None,
    "group": _group,
    "characters": len,
    "digest": lambda data: int.from_bytes(hashlib.blake2b(data, digest_size=4).digest()),
    "text": _text,
    "decoded": _decoded,
    "double": float,
    "float": _float,
    "meant": _meant,
    "plain": lambda text: f"{Decimal(text):f}" if _HAS_EXPONENT.fullmatch(text) else text,
    "unhex": bytes.fromhex,
    "exact": _exact,
    "compare": lambda x, y: int(Decimal(x).compare(Decimal(y))),
    "remainder": lambda x, y: _exact(_WIDE.remainder(Decimal(x), Decimal(y))),
    "sum": lambda x, y: _exact(_WIDE.add(Decimal(x), Decimal(y))),
    "difference": lambda x, y: _exact(_WIDE.subtract(Decimal(x), Decimal(y))),
    "product": lambda x, y: _exact(_WIDE.multiply(Decimal(x), Decimal(y))),
    "distance": lambda x, y: _exact(_WIDE.subtract(Decimal(x), Decimal(y)).copy_abs()),
    "minus_minutes": _minus_minutes,
    "apart": _apart,
}
FUNCTIONS = {f"drift_{name}": keeping_null(function) for name, function in _FUNCTIONS.items()} | {
    # Only some builds have it.
    "floor": keeping_null(lambda x: x // 1 if math.isfinite(x) else x)
}
