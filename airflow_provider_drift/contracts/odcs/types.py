"""Settle a property's type from its logical type, its physical type and its format."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from airflow_provider_drift.contracts.database_types import database_field, is_wide_decimal
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.patterns import OR, check_format, formats_in
from airflow_provider_drift.model.type_notation import parse_field
from airflow_provider_drift.model.types import (
    ANY,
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
    "%f": ["S" * digits for digits in (6, 5, 4, 3, 2, 1, 7, 8, 9)],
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
# Formats by the names that JSON Schema has for them.
_NAMED_FORMATS = {"date": Kind.DATE, "datetime": Kind.DATETIME, "timestamp": Kind.DATETIME, "time": Kind.TIME}


def from_java(java: str) -> str:
    # Java spells a choice as a row of optional sections.
    if len(choices := re.findall(r"\[((?:'[^']*'|[^]['])++)\]", java)) > 1 and java == "[{}]".format(
        "][".join(choices)
    ):
        return OR.join(map(from_java, choices))
    if re.search(r"%[A-Za-z]", java) and not re.search(r"yy|uu|YY|HH|hh", java):
        return java
    parts = []
    for part in _JAVA_PART.finditer(java):
        text = part[0]
        if text in _DIRECTIVES:
            parts.append(_DIRECTIVES[text])
        # The standard's own examples leave the T unquoted.
        elif (part[1] and text != "T") or text in "'[]":
            raise ContractError(f"the format {java!r} has {text}, which we cannot read.")
        else:
            literal = text[1:-1] if text.startswith("'") and text != "''" else text
            parts.append(literal.replace("''", "'").replace("%", "%%"))
    return "".join(parts)


def to_java(spelling: str) -> str:
    if len(choices := formats_in(spelling)) > 1:
        return "".join(f"[{to_java(choice)}]" for choice in choices)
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
    physical = _physical(prop)
    if physical is None or physical.unjudged:
        return None
    return "object" if physical.type.kind is Kind.MAP else LOGICAL_TYPES[physical.type.kind]


def _physical(prop: Property) -> Field | None:
    return database_field(text) if (text := str(prop.get("physicalType", "")).strip()) else None


def typed(prop: Property, options: dict[str, Any]) -> Field:
    """Return a field of the property's type, taking from ``options`` those that decide it."""
    logical, physical = logical_type(prop), _physical(prop)
    if logical == "vector":
        return _vector(options)
    # A double would lose digits of a decimal that is wider than ours.
    if physical and (logical is None or (logical in ("integer", "number") and is_wide_decimal(physical))):
        return physical
    logical = logical or "object"
    if physical is not None and (physical.unjudged or not _refines(physical.type, logical)):
        physical = None
    field, format_ = physical or parse_field("", _DEFAULTS.get(logical, logical)), str(options.get("format"))
    if logical in ("integer", "number") and format_ in _NUMBER_FORMATS:
        stated = parse_field("", _NUMBER_FORMATS[options.pop("format")])
        return _within(physical, stated) if physical else stated
    fits_uuid = (
        options.get("minLength", 36) <= 36 <= options.get("maxLength", 36) if logical == "string" else 0
    )
    if format_ == "uuid" and field.type.kind in TEXTS | {Kind.UUID} and fits_uuid:
        for option in ("format", "minLength", "maxLength"):
            options.pop(option, None)
        return replace(field, type=DataType(Kind.UUID))
    named = re.sub(r"[\W_]", "", format_.lower())
    if field.type.kind in TEMPORAL and named in ("iso8601", "iso", "rfc3339"):
        del options["format"]
    elif field.type.kind in TEXTS | TEMPORAL and (kind := _NAMED_FORMATS.get(named)):
        del options["format"]
        if not {kind, field.type.kind} <= INSTANTS:
            field = Field("", DataType(kind))
    return _temporal(field, options) if field.type.kind in TEMPORAL else field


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


def _temporal(field: Field, options: dict[str, Any]) -> Field:
    kind, has_zone = field.type.kind, options.get("timezone")
    if "format" in options:
        try:
            directives = set(re.findall("%(.)", spelling := from_java(str(options["format"]))))
            # Before 3.1, date was the logical type of times too.
            if kind is Kind.DATE and directives & set("HI"):
                kind = Kind.DATETIME if directives & set("Yy") else Kind.TIME
            if has_zone is None and kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
                has_zone = "z" in directives
            check_format(spelling, _zoned(kind, has_zone))
        except ContractError:
            # Values in a format that we cannot read would all look invalid.
            return Field("", ANY)
    if kind in INSTANTS:
        options.pop("timezone", None)
    kind = _zoned(kind, has_zone)
    zone = str(options.get("defaultTimezone", "UTC")).removeprefix("Etc/")
    if kind is Kind.TIMESTAMPTZ or zone in ("UTC", "GMT", "Z"):
        options.pop("defaultTimezone", None)
    return replace(field, type=DataType(kind))


def _zoned(kind: Kind, has_zone: bool | None) -> Kind:
    if has_zone is None or kind not in INSTANTS:
        return kind
    return Kind.TIMESTAMPTZ if has_zone else Kind.TIMESTAMP


def _vector(options: dict[str, Any]) -> Field:
    for remark in ("distanceMetric", "embeddingModel", "embeddingModelVersion"):
        options.pop(remark, None)
    if options.get("elementType") == "binary":
        return Field("", ANY)
    element, size = options.pop("elementType", "float32"), options.pop("dimensions", None)
    items = f"list<{_VECTOR_ITEMS.get(element, element)} not null>"
    return parse_field("", {"type": items, "min_length": size, "max_length": size})
