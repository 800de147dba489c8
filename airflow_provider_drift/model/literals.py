"""Parses the bounds, allowed values and defaults in a contract, and gives each a standard text."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Any
from uuid import UUID

from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.types import (
    CONTAINERS,
    FLOATS,
    FREEFORM,
    INSTANTS,
    INTEGER_RANGES,
    INTEGERS,
    LARGEST_FLOAT,
    TEXTS,
    DataType,
    Field,
    Kind,
)

# A declaration takes only the ISO spellings, which are fewer than data may use.
_INSTANT = f"{grammar.DATE}(?:[T ]{grammar.TIME}(?:Z|[+-][0-9]{{2}}(?::?[0-9]{{2}})?)?)?"


def standard_text(value: object, of: DataType) -> str:
    """Spell a value the one way that every engine casts to the type, or refuse it if it does not fit."""
    literal = literal_value(value, of)
    if isinstance(literal, bool):
        return str(literal).lower()
    if isinstance(literal, Decimal):
        plain = f"{literal:f}" if literal else "0"
        return plain.rstrip("0").rstrip(".") if "." in plain else plain
    return str(literal)


def literal_value(value: object, of: DataType) -> Any:
    """Return the Python value that some text, or another Python value, has in a type."""
    try:
        return _READERS[of.kind](value.value if isinstance(value, Enum) else value, of)
    except (ValueError, OverflowError) as error:
        raise ContractError(f"{value!r} does not fit {of}: {error}.") from None


def _number(value: object) -> Decimal:
    if not re.fullmatch(grammar.NUMBER, str(value)):
        raise ValueError("it is no finite number")
    return Decimal(str(value))


def _integer(value: object, of: DataType) -> int:
    number, (low, high) = _number(value), INTEGER_RANGES[of.kind]
    if not low <= number <= high:
        raise ValueError(f"the type runs from {low} to {high}")
    if number != int(number):
        raise ValueError("it is no whole number")
    return int(number)


def _float(value: object, of: DataType) -> float:
    exact = _number(value)
    number = float(exact)
    too_large = math.isinf(number) or (of.kind is Kind.FLOAT and abs(number) > LARGEST_FLOAT)
    if too_large or (exact and not number):
        raise ValueError("it is out of range")
    return number or 0.0


def _decimal(value: object, of: DataType) -> Decimal:
    number, (before, after) = _number(value), of.digits
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    if len(whole.lstrip("0")) > before or len(fraction.rstrip("0")) > after:
        raise ValueError(f"the type has {before} digits before the point and {after} after it")
    return number


def _boolean(value: object, of: DataType) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise ValueError("write true or false")
    return str(value).lower() == "true"


def _text(value: object, of: DataType) -> str:
    # A float or a boolean has several spellings, and we would have to guess the one in the data.
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise ValueError("put it in quotes")
    if of.length is not None and len(str(value)) > of.length:
        raise ValueError("it is too long")
    return str(value)


def _iso(value: object, shape: str, example: str) -> str:
    # fromisoformat alone also takes week dates, and drops digits past the microsecond.
    if not re.fullmatch(shape, str(value)):
        raise ValueError(f"give a valid one, written like '{example}'")
    return str(value)


def _instant(value: object, of: DataType) -> datetime:
    instant = datetime.fromisoformat(_iso(value, _INSTANT, "2024-01-31 23:59:00"))
    if of.kind is Kind.TIMESTAMP:
        if instant.tzinfo:
            raise ValueError("the type has no time zone")
        return instant
    if of.kind is Kind.TIMESTAMPTZ and not instant.tzinfo:
        raise ValueError("give its zone, as in '2024-01-31 23:59:00+00:00'")
    return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)


def _json(value: object, of: DataType) -> str:
    """Text is read as JSON. Anything else is the value itself."""
    try:
        decoded = json.loads(value) if isinstance(value, str) else value
        text = json.dumps(decoded, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError):
        raise ValueError("it is no JSON") from None
    nested_value(decoded, of, lambda *_: "")
    return text


def nested_value(decoded: Any, of: DataType, freeform: Callable[[Any, DataType], str]) -> Any:
    """The value of decoded JSON in a type, as Arrow takes it, with the defaults of the members that it omits.

    :param freeform: spells a part that has no declared shape.
    """
    if decoded is None:
        return None
    if of.kind not in CONTAINERS:
        value = freeform(decoded, of) if of.kind in FREEFORM else literal_value(decoded, of)
        return str(value) if of.kind is Kind.UUID else value
    has_shape = isinstance(decoded, list if of.kind is Kind.LIST else dict)
    if not has_shape:
        raise ValueError(f"{decoded!r} is no JSON {'array' if of.kind is Kind.LIST else 'object'}")
    if not of.fields:
        return freeform(decoded, of)
    inside = [partial(nested_value, of=child.type, freeform=freeform) for child in of.fields]
    if of.kind is Kind.LIST:
        return list(map(inside[0], decoded))
    if of.kind is Kind.MAP:
        return [(inside[0](key), inside[1](value)) for key, value in decoded.items()]
    if unknown := decoded.keys() - {member.name for member in of.fields}:
        raise ValueError(f"it has no member {min(unknown)!r}")
    return {
        member.name: read(decoded.get(member.name, decoded_default(member)))
        for member, read in zip(of.fields, inside, strict=True)
    }


def decoded_default(field: Field) -> Any:
    is_json = isinstance(field.default, str) and field.type.kind in CONTAINERS | FREEFORM
    return json.loads(str(field.default)) if is_json else field.default


def _nothing(value: object, of: DataType) -> None:
    raise ValueError("the type has no values")


_READERS: dict[Kind, Callable[[object, DataType], Any]] = {
    **dict.fromkeys(INTEGERS, _integer),
    **dict.fromkeys(FLOATS, _float),
    **dict.fromkeys(TEXTS, _text),
    **dict.fromkeys(INSTANTS, _instant),
    **dict.fromkeys(CONTAINERS | FREEFORM, _json),
    Kind.NULL: _nothing,
    Kind.BINARY: lambda value, of: _text(value.decode() if isinstance(value, bytes) else value, of),
    Kind.DECIMAL: _decimal,
    Kind.BOOLEAN: _boolean,
    Kind.UUID: lambda value, _: UUID(str(value)),
    Kind.DATE: lambda value, _: date.fromisoformat(_iso(value, grammar.DATE, "2024-01-31")),
    Kind.TIME: lambda value, _: time.fromisoformat(_iso(value, grammar.TIME, "23:59:00")),
}
