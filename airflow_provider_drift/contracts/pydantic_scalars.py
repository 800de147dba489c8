"""Translate pydantic's single values and their constraints."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from airflow_provider_drift.contracts.re2 import re2_complaint
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import checked
from airflow_provider_drift.model.patterns import class_parts, pattern_parts
from airflow_provider_drift.model.types import ANY, MAX_PRECISION, STRING, DataType, Field, Kind

Schema = Mapping[str, Any]

_KINDS = {
    "int": Kind.BIGINT,
    "float": Kind.DOUBLE,
    "decimal": Kind.DECIMAL,
    "bool": Kind.BOOLEAN,
    "str": Kind.STRING,
    "bytes": Kind.BINARY,
    "uuid": Kind.UUID,
    "date": Kind.DATE,
    "time": Kind.TIME,
    "datetime": Kind.DATETIME,
}
SCALARS = (*_KINDS, "literal", "enum", "url", "multi-host-url")
_RULES = {"ge": "minimum", "le": "maximum", "gt": "exclusive_minimum", "lt": "exclusive_maximum"} | {
    rule: rule for rule in ("multiple_of", "min_length", "max_length")
}
# These change what pydantic returns, not what it accepts.
_HARMLESS = ("type", "ref", "metadata", "serialization", "to_lower", "to_upper", "microseconds_precision")
_LITERAL_KINDS = {
    str: Kind.STRING,
    int: Kind.BIGINT,
    float: Kind.DOUBLE,
    bool: Kind.BOOLEAN,
    Decimal: Kind.DECIMAL,
    date: Kind.DATE,
    UUID: Kind.UUID,
}
_ZONES = {"aware": Kind.TIMESTAMPTZ, "naive": Kind.TIMESTAMP}
# pydantic's \w and \s take in all of Unicode, and RE2's only ASCII.
_UNICODE_CLASSES = {"w": r"\pL\pM\p{Nd}\p{Nl}\p{Pc}", "s": r"\t-\r\x{85}\pZ"}


def scalar_rules(schema: Schema, config: Schema) -> tuple[DataType, dict[str, Any], bool]:
    """Return the type, the options of its field, and whether those say all that the schema does."""
    kind = schema["type"]
    if kind == "literal":
        return _choice(schema["expected"])
    if kind == "enum":
        # An enum with a _missing_ hook, as every flag has, takes more values than it lists.
        takes_more = schema["cls"]._missing_.__qualname__ != "Enum._missing_"
        return (ANY, {"required": False}, False) if takes_more else _choice(schema["members"])
    if kind not in _KINDS:
        return STRING, {}, False
    stated = _inherited(kind, config) | {key: value for key, value in schema.items() if key not in _HARMLESS}
    rules = {rule: stated.pop(key) for key, rule in _RULES.items() if key in stated}
    declared = DataType(_KINDS[kind])
    if kind == "str":
        if "pattern" in stated and (pattern := _as_re2(stated["pattern"], stated.pop("regex_engine", None))):
            rules["pattern"] = pattern
            del stated["pattern"]
        stated.pop("regex_engine", None)
        if not rules and "pattern" not in stated:
            stated.pop("strip_whitespace", None)
        # The rules hold for the stripped text, which is not what the data has.
        rules = {} if stated.get("strip_whitespace") else rules
    elif kind == "decimal" and "decimal_places" in stated:
        precision, scale = stated.pop("max_digits", MAX_PRECISION), stated.pop("decimal_places")
        if not 0 < precision <= MAX_PRECISION:
            return ANY, {}, False
        declared = DataType(Kind.DECIMAL, precision=precision, scale=min(scale, precision))
    elif kind == "datetime" and "tz_constraint" in stated:
        zone = stated.pop("tz_constraint")
        declared, stated["one_offset"] = DataType(_ZONES.get(zone, Kind.TIMESTAMPTZ)), zone not in _ZONES
    elif kind == "uuid" and "version" in stated:
        # Counting from the end holds whether or not the text has hyphens, braces or a prefix.
        rules["pattern"] = (
            rf"(?i){stated.pop('version')}[0-9a-f]{{3}}-?[89ab][0-9a-f]{{3}}-?[0-9a-f]{{12}}\}}?$"
        )
    if kind == "float":
        stated["finite"] = not stated.pop("allow_inf_nan", True)
    return declared, rules, not any(value is not False and value is not None for value in stated.values())


def _inherited(kind: str, config: Schema) -> dict[str, Any]:
    options = {"strict": "strict"}
    if kind == "str":
        options |= {key: f"str_{key}" for key in ("min_length", "max_length", "strip_whitespace")}
        options["regex_engine"] = "regex_engine"
    if kind == "float":
        options["allow_inf_nan"] = "allow_inf_nan"
    return {key: config[setting] for key, setting in options.items() if config.get(setting) is not None}


def _choice(choices: list[Any]) -> tuple[DataType, dict[str, Any], bool]:
    values = [choice.value if isinstance(choice, Enum) else choice for choice in choices]
    allowed = [value for value in values if value is not None]
    rules: dict[str, Any] = {"required": len(allowed) == len(values)}
    kinds = {_LITERAL_KINDS.get(type(value), Kind.ANY) for value in allowed}
    if len(kinds) != 1 or Kind.ANY in kinds:
        return ANY, rules, False
    return DataType(kinds.pop()), rules | {"allowed": allowed}, True


def _as_re2(pattern: Any, engine: str | None) -> str | None:
    """Respell an expression of pydantic's engine so that RE2 reads it alike, if there is such a spelling."""
    if not isinstance(pattern, str) or engine == "python-re":
        return None
    respelt = []
    for part in pattern_parts(pattern):
        is_class = part.startswith("[") and len(part) > 1
        pieces = class_parts(part) if is_class else [part]
        if any(re.fullmatch(r"\\[bBD<>]", piece) for piece in pieces):
            return None
        if is_class:
            is_set_operation = "[" in pieces or re.search(r"&&|--|~~", part)
            if is_set_operation or {r"\W", r"\S"} & set(pieces) or (pieces[0] == "^" and r"\d" in pieces):
                return None
            wide = [_UNICODE_CLASSES[piece[1]] if piece in (r"\w", r"\s") else piece for piece in pieces]
            respelt.append(f"[{''.join(wide)}]")
        elif part in (r"\w", r"\s", r"\W", r"\S"):
            respelt.append(f"[{'^' if part.isupper() else ''}{_UNICODE_CLASSES[part[1].lower()]}]")
        else:
            respelt.append(part)
    return None if re2_complaint("".join(respelt)) else "".join(respelt)


def with_rules(field: Field, rules: Mapping[str, Any]) -> tuple[Field, bool]:
    """Add each rule that the field's type can hold, and say whether that was all of them."""
    took_all = True
    for rule, value in rules.items():
        try:
            field = checked(replace(field, **{rule: value}))
        except ContractError:
            took_all = False
    return field, took_all
