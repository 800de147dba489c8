"""Settle a property's type from its logical type, its physical type and its format."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.type_notation import TYPE_NAMES, UNSIGNED_BITS, parse_field
from airflow_provider_drift.model.types import (
    FLOATS,
    INSTANTS,
    INTEGER_RANGES,
    INTEGERS,
    TEMPORAL,
    TEXTS,
    DataType,
    Field,
    Kind,
)

# The first spelling is the one we write. YYYY and DD mean other things in Java, but never in a contract.
_SPELLINGS = {
    "%Y": ["yyyy", "uuuu", "YYYY", "y"],
    "%y": ["yy", "uu", "YY"],
    "%m": ["MM", "M"],
    "%b": ["MMM"],
    "%B": ["MMMM"],
    "%d": ["dd", "d", "DD"],
    "%H": ["HH", "H"],
    "%I": ["hh", "h"],
    "%p": ["a"],
    "%M": ["mm", "m"],
    "%S": ["ss", "s"],
    "%f": ["S" * digits for digits in range(6, 0, -1)],
    "%z": ["XXX", "XX", "X", "xxx", "xx", "x", "Z", "ZZ", "ZZZ", "ZZZZZ"],
}
_DIRECTIVES = {java: directive for directive, spellings in _SPELLINGS.items() for java in spellings}
_JAVA_PART = re.compile(r"''|'(?:[^']|'')++'|([A-Za-z])\1*|.", re.DOTALL)
Property = Mapping[str, Any]
LOGICAL_TYPES = {
    **dict.fromkeys(INTEGERS, "integer"),
    **dict.fromkeys(FLOATS | {Kind.DECIMAL}, "number"),
    **dict.fromkeys(TEXTS | {Kind.UUID, Kind.BINARY}, "string"),
    **dict.fromkeys(INSTANTS, "timestamp"),
    **dict.fromkeys((Kind.STRUCT, Kind.JSON, Kind.ANY, Kind.NULL), "object"),
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "date",
    Kind.TIME: "time",
    Kind.LIST: "array",
    Kind.MAP: "map",
}
# An integer of unstated width gets the widest, since a guess at a narrow one would raise false alarms.
_DEFAULTS = {"integer": "bigint", "number": "double", "timestamp": "datetime", "object": "any"}
_NUMBER_FORMATS = {
    "i8": "tinyint",
    "i16": "smallint",
    "i32": "int",
    "i64": "bigint",
    "i128": "decimal(38,0)",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "ubigint",
    "u128": "decimal(38,0) >= 0",
    "f32": "float",
    "f64": "double",
}
_VECTOR_ITEMS = {"bfloat16": "float", "float16": "float", "int8": "tinyint"}
_FIRST_WORDS = {name.split()[0] for name in [*TYPE_NAMES, *UNSIGNED_BITS, "enum"]}


def from_java(java: str) -> str:
    if re.search(r"%[A-Za-z]", java) and not re.search(r"yy|uu|YY|HH|hh", java):
        return java
    parts = []
    for part in _JAVA_PART.finditer(java):
        text = part[0]
        if text in _DIRECTIVES:
            parts.append(_DIRECTIVES[text])
        elif part[1] or text in "'[]":
            raise ContractError(f"the format {java!r} has {text}, which we cannot read.")
        else:
            literal = text[1:-1] if text.startswith("'") and text != "''" else text
            parts.append(literal.replace("''", "'").replace("%", "%%"))
    return "".join(parts)


def to_java(spelling: str) -> str:
    parts = []
    for part in re.findall(r"(?:%%|[^%])+|%.", spelling, re.DOTALL):
        if part in _SPELLINGS:
            parts.append(_SPELLINGS[part][0])
            continue
        literal = part.replace("%%", "%").replace("'", "''")
        # Leading apostrophes stay outside the quotes, where Java reads a pair as one.
        rest = literal.lstrip("'")
        needs_quotes = re.search(r"[A-Za-z\[\]{}#]", rest)
        parts.append(f"{literal.removesuffix(rest)}'{rest}'" if needs_quotes else literal)
    return "".join(parts)


def logical_type(prop: Property) -> str | None:
    """Return the logical type, stated or evident."""
    if "logicalType" in prop:
        return str(prop["logicalType"])
    for key, logical in {"properties": "object", "items": "array", "map": "map"}.items():
        if key in prop:
            return logical
    try:
        physical = _physical(prop)
    except ContractError:
        return None
    if physical is None:
        return None
    return "object" if physical.type.kind is Kind.MAP else LOGICAL_TYPES[physical.type.kind]


def _physical(prop: Property) -> Field | None:
    """Read the physical type. One that only its database knows says nothing to us."""
    text = str(prop.get("physicalType", "")).strip()
    first_word = re.match(r"\w*", text.lower())
    if not first_word or first_word[0] not in _FIRST_WORDS:
        return None
    text = re.sub(r"(?i)^([\w ]*char2?) ?[\[(](\d+)(?: char)?[\])]$", r"\1(\2)", text)
    # MySQL's display width limits nothing.
    text = re.sub(r"(?i)^(\w*int|integer)\(\d+\)", r"\1", text)
    try:
        return parse_field("physicalType", text)
    except ContractError as error:
        raise ContractError(str(error).replace("Field 'physicalType'", "physicalType", 1)) from None


def typed(prop: Property, options: dict[str, Any]) -> Field:
    """Return a field of the property's type, taking from ``options`` those that decide it."""
    logical, physical = logical_type(prop), _physical(prop)
    if logical is None:
        if "physicalType" in prop:
            raise ContractError(f"the physicalType {prop['physicalType']!r} is unknown. Add a logicalType.")
        logical = "object"
    if logical == "vector":
        return _vector(options)
    if physical is not None and not _refines(physical.type, logical):
        physical = None
    field = physical or parse_field("", _DEFAULTS.get(logical, logical))
    if logical in ("integer", "number") and "format" in options:
        stated = parse_field("", _NUMBER_FORMATS[options.pop("format")])
        return _within(physical, stated) if physical else stated
    if logical == "string" and options.get("format") == "uuid" and field.type.kind in TEXTS | {Kind.UUID}:
        del options["format"]
        if options.pop("minLength", 36) > 36 or options.pop("maxLength", 36) < 36:
            raise ContractError("a UUID has 36 characters, which the stated length rules out.")
        return replace(field, type=DataType(Kind.UUID))
    if field.type.kind in TEMPORAL:
        return replace(field, type=DataType(_zoned(field.type.kind, options)))
    return field


def _refines(physical: DataType, logical: str) -> bool:
    """Whether the physical type is a case of the logical one, as varchar(10) is not of a date."""
    if logical == "integer" and physical.kind is Kind.DECIMAL:
        return physical.scale == 0
    # Before 3.1, date was the logical type of times too, and before 3.2 object was that of maps.
    also = {"number": INTEGERS, "date": TEMPORAL, "object": {Kind.MAP}}.get(logical, ())
    return LOGICAL_TYPES[physical.kind] == logical or physical.kind in also


def _range(field: Field) -> tuple[Decimal, Decimal]:
    kind = field.type.kind
    if kind in INTEGERS:
        low, high = map(Decimal, INTEGER_RANGES[kind])
    else:
        limit = {Kind.FLOAT: "3.4028235e38", Kind.DOUBLE: "inf"}.get(kind, f"1e{field.type.digits[0]}")
        low, high = Decimal(f"-{limit}"), Decimal(limit)
    return Decimal(field.minimum or low), Decimal(field.maximum or high)


def _within(physical: Field, stated: Field) -> Field:
    """Keep the physical type, and let bounds enforce a narrower format."""
    (low, high), (stated_low, stated_high) = _range(physical), _range(stated)
    return replace(
        physical,
        minimum=str(stated_low) if stated_low > low else physical.minimum,
        maximum=str(stated_high) if stated_high < high else physical.maximum,
    )


def _zoned(kind: Kind, options: dict[str, Any]) -> Kind:
    has_zone = options.pop("timezone", None)
    if has_zone is None and kind is Kind.TIMESTAMP and "format" in options:
        has_zone = "%z" in from_java(options["format"]).replace("%%", "")
    if has_zone and kind not in INSTANTS:
        raise ContractError(f"a time zone cannot be enforced on a {kind}.")
    if has_zone is not None and kind in INSTANTS:
        kind = Kind.TIMESTAMPTZ if has_zone else Kind.TIMESTAMP
    default = options.pop("defaultTimezone", "UTC")
    if kind is not Kind.TIMESTAMPTZ and default.removeprefix("Etc/") not in ("UTC", "GMT", "Z"):
        raise ContractError(
            f"defaultTimezone {default} cannot be enforced: a time without a zone counts as UTC."
        )
    return kind


def _vector(options: dict[str, Any]) -> Field:
    element, size = options.pop("elementType", "float32"), options.pop("dimensions", None)
    if element == "binary" or options.pop("normalized", False):
        raise ContractError("a binary or normalized vector cannot be enforced.")
    for remark in ("distanceMetric", "embeddingModel", "embeddingModelVersion"):
        options.pop(remark, None)
    items = f"list<{_VECTOR_ITEMS.get(element, element)} not null>"
    return parse_field("", {"type": items, "min_length": size, "max_length": size})
