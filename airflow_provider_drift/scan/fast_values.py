"""A fast path: proves with Arrow's kernels that a whole array is valid.

A proof may fail on good values. It must never succeed on one that ``checks.validation`` rejects, nor give
another typed value. Arrow's casts are too lenient for that on their own, hence the guards.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.types.conversion import ANY_NUMBER
from airflow_provider_drift.checks.types.matrix import Coerced
from airflow_provider_drift.checks.types.native import WITHOUT_NUL, Demand, demand_of
from airflow_provider_drift.checks.validation import value_rules
from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.literals import literal_value
from airflow_provider_drift.model.types import (
    BOUNDS,
    CALENDAR,
    CONTAINERS,
    FLOATS,
    FREEFORM,
    INSTANTS,
    INTEGERS,
    LARGEST_FLOAT,
    MAX_PRECISION,
    SMALLEST_FLOAT,
    STRING,
    TEXTS,
    DataType,
    Field,
    Kind,
)
from airflow_provider_drift.sources.cells.arrow import storage_type

_CACHED_BYTES = 256 << 10
_FIRST_DAY = -719_162
_MICROSECONDS_A_DAY = 86_400_000_000
_TRUE_WORDS, _FALSE_WORDS = pa.array(grammar.TRUE_WORDS), pa.array(grammar.FALSE_WORDS)
_ORDER = dict(zip(BOUNDS, (pc.greater_equal, pc.less_equal, pc.greater, pc.less), strict=True))


class _UnprovenError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _UnprovenError


def _require_all(mask: pa.Array) -> None:
    _require(pc.all(mask, min_count=0).as_py())


def proven(values: pa.Array, found: DataType, field: Field) -> pa.Array | None:
    """The typed values, if all of them are certainly valid."""
    try:
        typed = _converted(values, found, field)
        for rule, limit in value_rules(field).items():
            if rule == "native":
                _meets(typed, demand_of(limit))
            else:
                _require_all(_keeps(typed, field.type, rule, limit))
    except (_UnprovenError, pa.ArrowInvalid, pa.ArrowNotImplementedError, OverflowError):
        return None
    return typed


def is_proven(text: str, field: Field) -> bool:
    is_scalar = field.type.kind not in CONTAINERS | {Kind.NULL}
    return is_scalar and proven(pa.array([text], pa.string()), STRING, field) is not None


def _converted(values: pa.Array, found: DataType, field: Field) -> pa.Array:
    target = field.type
    if values.null_count == len(values):
        return pa.nulls(len(values), storage_type(target))
    if found.kind in TEXTS | FREEFORM | {Kind.UUID}:
        _require(field.format is None)
        if field.decimal_mark == ",":
            _require(not (text_bytes(values) == ord(".")).any())
            values = pc.replace_substring(values, ",", ".")
        return _FROM_TEXT[target.kind](values, target)
    if found.kind is target.kind and target.kind is not Kind.DECIMAL:
        return values
    kinds = {found.kind, target.kind}
    if target == ANY_NUMBER:
        _require(found.kind in INTEGERS | {Kind.DECIMAL})
        return _decimal(values.cast(pa.string()), target)
    if found.kind in INTEGERS and target.kind in TEXTS:
        return _text(values.cast(pa.string()), target)
    if kinds <= FLOATS:
        typed = _float(doubles := values.cast(pa.float64()), target)
        if isinstance(target, Coerced):
            return typed
        if not pc.all(is_exact := pc.equal(typed.cast(pa.float64()), doubles)).as_py():
            _require_all(pc.or_(is_exact, pc.equal(typed.cast(pa.string()).cast(pa.float64()), doubles)))
        return typed
    if found.kind in INTEGERS and target.kind is Kind.DECIMAL:
        _require(20 + target.digits[1] <= MAX_PRECISION)
        values = values.cast(pa.decimal128(20, 0))
    elif kinds & INTEGERS and (kinds & FLOATS or target.kind is Kind.BOOLEAN):
        # Every type holds each whole number in this range exactly.
        exact = 2**24 if Kind.FLOAT in kinds else 2**53
        low, high = (0, 1) if target.kind is Kind.BOOLEAN else (-exact, exact)
        doubles = values.cast(pa.float64())
        _require_all(pc.and_(pc.greater_equal(doubles, low), pc.less_equal(doubles, high)))
        values = values.cast(pa.int64())
    elif found.kind in INSTANTS and target.kind is Kind.DATE:
        _require_all(pc.equal(values.cast(pa.date32()).cast(values.type), values))
    elif kinds == {Kind.DECIMAL}:
        _require(found.digits[0] + target.digits[1] <= MAX_PRECISION)
    else:
        _require(kinds <= INTEGERS or (kinds <= CALENDAR and target.kind in INSTANTS))
    return values.cast(storage_type(target))


def offsets(text: pa.Array) -> Any:
    return np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)


def text_bytes(text: pa.Array) -> Any:
    ends = offsets(text)
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)[ends[0] : ends[-1]]


def _has_no_letters(text: pa.Array) -> bool:
    return bool(text_bytes(text).max(initial=0) <= ord("9"))


def _longest(text: pa.Array) -> int:
    return int(np.diff(offsets(text)).max(initial=0))


def _matches(text: pa.Array, pattern: str) -> None:
    _require_all(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def _cast(text: pa.Array, type_: pa.DataType) -> pa.Array:
    # Arrow words an error for every bad value before it raises one, so a few values go first.
    if len(text) > 1000:
        text[:8].cast(type_)
    return text.cast(type_)


def _text(text: pa.Array, target: DataType) -> pa.Array:
    if target.length is not None and _longest(text) > target.length:
        _require_all(pc.less_equal(pc.utf8_length(text), target.length))
    return text


def _integer(text: pa.Array, target: DataType) -> pa.Array:
    # Arrow reads 0x1F.
    _require(_has_no_letters(text))
    return _cast(text, storage_type(target))


def _decimal(text: pa.Array, target: DataType) -> pa.Array:
    if target == ANY_NUMBER:
        _matches(text, "-?[1-9][0-9]*(?:[.][0-9]*)?|-?0[.]0*[1-9][0-9]*|0(?:[.]0*)?")
        trimmed = pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
        return pc.if_else(pc.match_substring(text, "."), trimmed, text)
    # Arrow reads exponents, and wraps around when the scaled digits do not fit 128 bits.
    _require(_has_no_letters(text) and _longest(text) + target.digits[1] <= MAX_PRECISION)
    return _cast(text, storage_type(target))


def _real(text: pa.Array, target: DataType) -> pa.Array:
    doubles = _cast(text, pa.float64())
    if not _has_no_letters(text) or _longest(text) > 300:
        # Arrow reads nan and inf, and turns 1e-999 into zero.
        _matches(text, grammar.pattern_of(target))
        _require_all(pc.is_finite(doubles))
        _matches(text.filter(pc.equal(doubles, 0)), grammar.ZERO)
    exact = 2**24 if target.kind is Kind.FLOAT else 2**53
    if any(abs(end or 0) >= exact for end in pc.min_max(doubles).as_py().values()):
        # A whole number this large may have been rounded.
        _matches(text.filter(pc.greater_equal(pc.abs(doubles), float(exact))), ".*(?:[eE]|[.]0*[1-9]).*")
    return _float(doubles, target)


def _float(doubles: pa.Array, target: DataType) -> pa.Array:
    if target.kind is Kind.FLOAT:
        size = pc.abs(doubles)
        in_range = pc.and_(pc.greater_equal(size, SMALLEST_FLOAT), pc.less_equal(size, LARGEST_FLOAT))
        _require_all(pc.or_(in_range, pc.equal(size, 0)))
    return doubles.cast(storage_type(target))


def _binary(text: pa.Array, target: DataType) -> pa.Array:
    _require(not pc.any(pc.starts_with(text, r"\x")).as_py())
    return text.cast(pa.binary())


def _boolean(text: pa.Array, target: DataType) -> pa.Array:
    if text[0].as_py() in ("true", "false", "0", "1"):
        return _cast(text, pa.bool_())
    words = pc.ascii_lower(text)
    is_true = pc.is_in(words, _TRUE_WORDS)
    _require_all(pc.or_(pc.or_(is_true, pc.is_in(words, _FALSE_WORDS)), text.is_null()))
    return pc.if_else(text.is_valid(), is_true, None)


def _uuid(text: pa.Array, target: DataType) -> pa.Array:
    """Arithmetic on all the bytes at once takes a fraction of the time of a regular expression."""
    data, count = text_bytes(text), len(text) - text.null_count
    lengths = np.diff(offsets(text))
    _require(len(data) == 36 * count and (np.count_nonzero(lengths == 36) == count))
    _require(not text.null_count or pc.min(pc.binary_length(text)).as_py() == 36)
    _require(all((data[place::36] == ord("-")).all() for place in (8, 13, 18, 23)))
    plain = upper = 0
    for start in range(0, len(data), _CACHED_BYTES):
        piece = data[start : start + _CACHED_BYTES]
        found = np.count_nonzero((piece - np.uint8(ord("0")) < 10) | (piece - np.uint8(ord("a")) < 6))
        plain += int(found)
    if plain < 32 * count:
        upper = int(np.count_nonzero(data - np.uint8(ord("A")) < 6))
    _require(plain + upper == 32 * count)
    return pc.ascii_lower(text) if upper else text


def _date(text: pa.Array, target: DataType) -> pa.Array:
    days = _cast(text, pa.date32())
    # Arrow has a year 0.
    _require(pc.min(days).value >= _FIRST_DAY)
    return days


def _instant(text: pa.Array, target: DataType) -> pa.Array:
    first = text.drop_null()[0].as_py()
    has_zone = first.endswith("Z") or "+" in first or "-" in first[10:]
    _require(has_zone or target.kind is not Kind.TIMESTAMPTZ)
    if has_zone:
        _matches(text, grammar.pattern_of(target))
    instants = _cast(text, pa.timestamp("us", "UTC" if has_zone else None)).cast(pa.timestamp("us"))
    _require(pc.min(instants).value >= _FIRST_DAY * _MICROSECONDS_A_DAY)
    return instants


def _time(text: pa.Array, target: DataType) -> pa.Array:
    _matches(text, grammar.pattern_of(target))
    return pc.binary_join_element_wise("1970-01-01", text, " ").cast(pa.timestamp("us")).cast(pa.time64("us"))


_FROM_TEXT: dict[Kind, Callable[[pa.Array, DataType], pa.Array]] = {
    **dict.fromkeys(TEXTS | FREEFORM, _text),
    **dict.fromkeys(INTEGERS, _integer),
    **dict.fromkeys(FLOATS, _real),
    **dict.fromkeys(INSTANTS, _instant),
    Kind.DECIMAL: _decimal,
    Kind.BOOLEAN: _boolean,
    Kind.UUID: _uuid,
    Kind.DATE: _date,
    Kind.TIME: _time,
    Kind.BINARY: _binary,
}


def _meets(typed: pa.Array, demand: Demand) -> None:
    if demand.fraction is not None:
        _require(not (typed.cast(pa.int64()).fill_null(0).to_numpy() % 10 ** (6 - demand.fraction)).any())
    elif demand.patterns == (WITHOUT_NUL,):
        _require(text_bytes(typed).all())
    else:
        for pattern in demand.patterns:
            _matches(typed.cast(pa.string()), pattern)
    _require(demand.max_bytes is None or _longest(typed) <= demand.max_bytes)


def _keeps(typed: pa.Array, type_: DataType, rule: str, limit: Any) -> pa.Array:
    def constant(text: str) -> Any:
        return text if typed.type == pa.string() else literal_value(text, type_)

    if rule == "allowed":
        return pc.is_in(typed, pa.array([*map(constant, limit), None], typed.type))
    if rule == "pattern":
        return pc.match_substring_regex(typed, limit)
    if rule in BOUNDS:
        return _ORDER[rule](typed, pa.scalar(constant(limit), typed.type))
    _require(rule != "multiple_of")
    length = pc.binary_length(typed) if type_.kind is Kind.BINARY else pc.utf8_length(typed)
    return (pc.greater_equal if rule == "min_length" else pc.less_equal)(length, limit)
