"""Gives one spelling to values that have many, such as JSON and intervals, for comparing.

Text that does not spell such a value stays as it is, and so equals only the same text.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, time
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from enum import StrEnum
from typing import Any

import msgspec

from airflow_provider_drift.checks.types.conversion import ANY_NUMBER
from airflow_provider_drift.checks.types.native import AS_DURATION, IN_ANY_CASE, UNBOUNDED
from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.types import (
    ANY,
    CALENDAR,
    CONTAINERS,
    NUMBERS,
    TEXTS,
    DataType,
    Field,
    Kind,
)


class Form(StrEnum):
    JSON = "json"
    # JSON of mixed types beside text, which cannot tell the number 1 from the string "1".
    MIXED = "mixed"
    NUMBER = "number"
    BOOLEAN = "boolean"
    MONEY = "money"
    INTERVAL = "interval"
    # Without the spaces that fill a char(n).
    PADDED = "padded"
    # And in lower case, as a unique key that ignores case sees it.
    FOLDED = "folded"


@dataclass(frozen=True)
class Canonical(DataType):
    """The type of a kept column whose values are held in the one spelling of their form.

    :param shape: the types inside a list, struct or map, where either side states them.
    :param merges_nulls: the other side cannot tell JSON's null from no value.
    """

    kind: Kind = Kind.STRING
    form: Form = Form.JSON
    shape: DataType = ANY
    decimal_mark: str | None = None
    merges_nulls: bool = False


_NATIVE_FORMS = {
    "json": Form.JSON,
    "money": Form.MONEY,
    "interval": Form.INTERVAL,
    "bpchar": Form.PADDED,
    "char": Form.PADDED,
    "tinyint(1)": Form.BOOLEAN,
}


def form_of(field: Field) -> Form | None:
    if field.type.kind in CONTAINERS | {Kind.JSON}:
        return Form.JSON
    if (field.native or "").endswith(AS_DURATION):
        return Form.INTERVAL
    return _NATIVE_FORMS.get((field.native or "").partition(" ")[0])


def key_type(field: Field) -> DataType:
    """The type in which a unique key repeats wherever its database would find that it does."""
    native = field.native or ""
    if native.endswith(IN_ANY_CASE):
        return Canonical(form=Form.FOLDED)
    if native.startswith((UNBOUNDED, "decimal")):
        return ANY_NUMBER
    form = Form.JSON if native == "jsonb" else form_of(Field("", ANY, native=field.native))
    is_spelled = field.type.kind in TEXTS | {Kind.JSON}
    return Canonical(form=form) if form and is_spelled else field.type


_EXACT = Context(prec=MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)
_NUMBER = re.compile(grammar.NUMBER)
# Beyond a double's range, an exponent is not spelled out.
_MOST_DIGITS = 400
_BOOLEANS = dict.fromkeys(grammar.TRUE_WORDS, True) | dict.fromkeys(grammar.FALSE_WORDS, False)


def _exact(digits: str | bytes) -> Decimal | int:
    number = Decimal(digits if isinstance(digits, str) else digits.decode()).normalize(_EXACT)
    return int(number) if number.adjusted() < _MOST_DIGITS and number == number.to_integral() else number


_DECODER = msgspec.json.Decoder(float_hook=_exact)
_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number", order="sorted")


def decoded(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (msgspec.MsgspecError, RecursionError, ArithmeticError):
        return text


def encoded(value: Any) -> str:
    return _ENCODER.encode(value).decode()


def json_text(text: str) -> str:
    return encoded(decoded(text))


def normalized(value: Any, shape: DataType, *, is_spelled: bool = False) -> Any:
    """Give what lies inside a container the one value that it has in its stated type.

    :param is_spelled: all its items came as text, even those that are JSON.
    """
    kind, inside = shape.kind, {field.name: field.type for field in shape.fields}
    if kind is Kind.MAP and isinstance(value, list) and all(isinstance(pair, tuple) for pair in value):
        value = dict(value)
    if isinstance(value, list):
        # PostgreSQL's arrays have any number of dimensions, whatever was declared.
        return [normalized(item, inside.get("item", shape), is_spelled=is_spelled) for item in value]
    if isinstance(value, dict) and kind is Kind.MAP and inside:
        return {str(normalized(k, inside["key"])): normalized(v, inside["value"]) for k, v in value.items()}
    if isinstance(value, dict):
        # A struct has every member, and JSON may leave out those that are null.
        kept = {name: v for name, v in value.items() if v is not None or kind is not Kind.STRUCT}
        return {str(name): normalized(v, inside.get(name, ANY)) for name, v in kept.items()}
    if isinstance(value, float | Decimal):
        number = Decimal(str(value))
        return _exact(str(value)) if number.is_finite() else str(number)
    if isinstance(value, bytes):
        return value.decode() if re.fullmatch(rb"[ -\[\]-~]*", value) else rf"\x{value.hex()}"
    if not isinstance(value, str):
        return value
    if kind is Kind.JSON:
        return decoded(value) if is_spelled else value
    return _item(value, shape)


def _item(text: str, type_: DataType) -> Any:
    kind = type_.kind
    try:
        if kind is Kind.LIST and type_.fields:
            return _item(text, type_.fields[0].type)
        if kind in NUMBERS:
            return normalized(Decimal(text), type_)
        if kind in CALENDAR:
            moment = datetime.fromisoformat(text)
            moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
            return moment.isoformat().removesuffix("T00:00:00")
        if kind is Kind.TIME:
            return time.fromisoformat(text).isoformat()
    except (ValueError, ArithmeticError):
        return text
    if kind is Kind.BINARY:
        is_hex = re.fullmatch(grammar.HEX, text)
        return normalized(bytes.fromhex(text[2:]) if is_hex else text.encode(), type_)
    if kind is Kind.BOOLEAN:
        return _BOOLEANS.get(text.lower(), text)
    return text.lower() if kind is Kind.UUID else text


def _number(text: str) -> str:
    digits = text.strip(grammar.PADDING)
    return f"{Decimal(_exact(digits)):f}" if _NUMBER.fullmatch(digits) else text


def _boolean(text: str) -> str:
    word = text.strip(grammar.PADDING).lower()
    return str(int(_BOOLEANS[word])) if word in _BOOLEANS else _number(text)


# A sign and a currency on either side of digits, which may be grouped.
_AMOUNT = re.compile(r"([^0-9]*)([0-9]{1,3}(?:[,.'\s][0-9]{3})*|[0-9]+)(?:[.,]([0-9]{1,2}))?([^0-9]*)")


def _money(text: str) -> str:
    if _NUMBER.fullmatch(text) or not (found := _AMOUNT.fullmatch(text)):
        return _number(text)
    before, whole, cents, after = found.groups("")
    sign = "-" if {"-", "("} & set(before + after) else ""
    return _number(f"{sign}{re.sub('[^0-9]', '', whole)}.{cents}")


_MONTHS = {"y|yrs?|years?": 12, "mons?|months?": 1}
_SECONDS = {
    "w|weeks?": 604_800,
    "d|days?": 86_400,
    "h|hrs?|hours?": 3600,
    "m|mins?|minutes?": 60,
    "s|secs?|seconds?": 1,
}
_UNITS = "".join(f"(?:({grammar.PLAIN_NUMBER}) *(?:{unit})[ ,]*)?" for unit in _MONTHS | _SECONDS)
_SPAN = re.compile(f"@? *{_UNITS}(?:([+-]?)([0-9]+):([0-9]+)(?::([0-9]+(?:[.][0-9]*)?))?)? *(ago)?")
_ISO_SPAN = re.compile(
    "p{}{}{}{}(?:t{}{}{})?".format(*(f"(?:({grammar.PLAIN_NUMBER}){u})?" for u in "ymwdhms"))
)


def _interval(text: str) -> str:
    """A day is 24 hours, and a month no number of days."""
    if (
        not (found := _SPAN.fullmatch(text.lower()) or _ISO_SPAN.fullmatch(text.lower()))
        or not found.lastindex
    ):
        return text
    *amounts, sign, hours, minutes, seconds, ago = (*found.groups(""), *[""] * 5)[:12]
    sizes = [*_MONTHS.values(), *_SECONDS.values(), 3600, 60, 1]
    amounts += [f"{sign}{part or 0}" for part in (hours, minutes, seconds)]
    parts = [
        Decimal(amount or 0) * (-size if ago else size) for amount, size in zip(amounts, sizes, strict=True)
    ]
    return f"{_exact(str(sum(parts[:2])))} mons {_exact(str(sum(parts[2:])))} secs"


SPELLINGS: dict[Form, Callable[[str], str]] = {
    Form.JSON: json_text,
    Form.MIXED: json_text,
    Form.NUMBER: _number,
    Form.BOOLEAN: _boolean,
    Form.MONEY: _money,
    Form.INTERVAL: _interval,
}
