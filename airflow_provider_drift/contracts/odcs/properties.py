"""Read ODCS properties as fields."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from airflow_provider_drift.contracts.odcs.custom import FIELD_OPTIONS, is_enforced, read_custom
from airflow_provider_drift.contracts.odcs.quality import with_allowed, with_pattern, with_quality
from airflow_provider_drift.contracts.odcs.types import Property, from_java, typed
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import check_depth, checked
from airflow_provider_drift.model.literals import literal_value
from airflow_provider_drift.model.quality import Quality
from airflow_provider_drift.model.type_notation import parse_type
from airflow_provider_drift.model.types import (
    ANY,
    FREEFORM,
    TEMPORAL,
    DataType,
    Field,
    Kind,
    child_path,
    struct_of,
)

NUMERIC_OPTIONS = {
    "minimum": "minimum",
    "maximum": "maximum",
    "exclusiveMinimum": "exclusive_minimum",
    "exclusiveMaximum": "exclusive_maximum",
    "multipleOf": "multiple_of",
}
LENGTH_WORDS = {Kind.LIST: "Items", Kind.MAP: "Properties"}
_NOT_SENSITIVE = ("", "none", "public", "open", "internal", "unclassified")
_OCTET = r"(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
TEXT_FORMATS = {
    "email": r"^[^@\s]+@[^@\s.]+(\.[^@\s.]+)*$",
    "uri": r"^[A-Za-z][A-Za-z0-9+.-]*:\S*$",
    "hostname": rf"^{_LABEL}(\.{_LABEL})*\.?$",
    "ipv4": rf"^{_OCTET}(\.{_OCTET}){{3}}$",
    "byte": r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$",
}


def name_in_data(prop: Property) -> str:
    return str(prop.get("physicalName") or prop["name"])


def children(prop: Property) -> Iterator[tuple[Kind, str, Property]]:
    """Yield the properties inside one, each with the kind that holds it and its name there."""
    for member in prop.get("properties", ()):
        yield Kind.STRUCT, name_in_data(member), member
    if "items" in prop:
        yield Kind.LIST, "item", prop["items"]
    if "map" in prop:
        yield from ((Kind.MAP, side, prop["map"][side]) for side in ("key", "value"))


def read_property(prop: Property, name: str, path: str, kept: list[Quality], depth: int = 1) -> Field:
    """:param kept: takes the rules that the field's options cannot state."""
    check_depth(depth, path)
    inside = tuple(
        read_property(child, child_name, child_path(path, kind, child_name), kept, depth + 1)
        for kind, child_name, child in children(prop)
    )
    try:
        field, left = _field(prop, name, inside)
        entries = list(filter(is_enforced, prop.get("quality", ())))
    except ContractError as error:
        raise ContractError(f"{path}: {re.sub(r'^Field .*?: ', '', str(error), count=1)}") from None
    for option, value in left.items():
        kept.append(as_quality(option, value, path))
    for entry in entries:
        if ruled := with_quality(field, entry):
            field = ruled
        else:
            kept.append(Quality(entry, path))
    return field


def as_quality(option: str, value: Any, path: str) -> Quality:
    """Keep an option that its field cannot take, as a quality rule that says the same if there is one."""
    if option == "uniqueItems":
        query = "SELECT COUNT(*) FROM {object} WHERE len(list_distinct({property})) < list_count({property})"
        return Quality({"description": option, "type": "sql", "query": query, "mustBe": 0}, path)
    if option == "format" and str(value) in TEXT_FORMATS:
        option, value = "pattern", TEXT_FORMATS[value]
    if argument := {"enum": "validValues", "pattern": "pattern"}.get(option):
        return Quality({"metric": "invalidValues", "mustBe": 0, "arguments": {argument: value}}, path)
    if option == "unique":
        return Quality({"metric": "duplicateValues", "mustBe": 0}, path)
    return Quality.unchecked(option if value is True else f"{option} {value}", path, {option: value})


def _field(prop: Property, name: str, inside: tuple[Field, ...]) -> tuple[Field, dict[str, Any]]:
    """Return the field, and the options that it cannot take."""
    options = dict(prop.get("logicalTypeOptions", {}))
    field = typed(prop, options)
    type_ = _filled(field.type, prop, inside, options)
    field = replace(
        field if type_ == field.type else Field(name, type_, required=field.required),
        name=name,
        required=field.required or prop.get("required", False),
        sensitive=field.sensitive or prop.get("classification", "").strip().lower() not in _NOT_SENSITIVE,
        description=prop.get("description"),
    )
    if "enum" in prop:
        options["enum"] = [entry["value"] for entry in prop["enum"]]
    options["unique"] = prop.get("unique", False)
    field, left = checked(field), {}
    # A stated pattern goes before that of a format.
    for option in sorted(options, key=lambda option: option == "format"):
        try:
            field = (
                field if options[option] is False else checked(_with_option(field, option, options[option]))
            )
        except ContractError:
            left[option] = options[option]
    custom = read_custom(prop, *FIELD_OPTIONS)
    return checked(replace(field, **{FIELD_OPTIONS[key]: value for key, value in custom.items()})), left


def _filled(
    declared: DataType, prop: Property, inside: tuple[Field, ...], options: dict[str, Any]
) -> DataType:
    """Put the nested properties into the type. An object that lists none may hold anything."""
    if "items" in prop or "map" in prop:
        return DataType(Kind.LIST if "items" in prop else Kind.MAP, fields=inside)
    if declared.kind is Kind.STRUCT and not declared.fields and "properties" not in prop:
        declared = ANY
    if inside:
        declared = struct_of(inside)
    if "required" in options and declared.kind in (Kind.STRUCT, *FREEFORM):
        members = {member.name: member for member in declared.fields}
        physical = {member["name"]: name_in_data(member) for member in prop.get("properties", ())}
        for name in (physical.get(name, name) for name in options.pop("required")):
            members[name] = replace(members.get(name, Field(name, ANY)), present=True)
        declared = struct_of(tuple(members.values()))
    if declared.kind is Kind.STRUCT:
        # Undeclared members are findings of their own, so only the declared ones can break these limits.
        if options.get("maxProperties", -1) >= len(declared.fields):
            del options["maxProperties"]
        if 0 <= options.get("minProperties", -1) <= sum(member.must_exist for member in declared.fields):
            del options["minProperties"]
    elif declared.kind in FREEFORM and options.keys() & {"minProperties", "maxProperties"}:
        return parse_type("map")
    return declared


def _with_option(field: Field, option: str, value: Any) -> Field:
    word = LENGTH_WORDS.get(field.type.kind, "Length")
    if rule := (NUMERIC_OPTIONS | {f"min{word}": "min_length", f"max{word}": "max_length"}).get(option):
        return _tightened(field, rule, value)
    if option == "unique":
        return replace(field, unique=True)
    if option == "enum":
        return with_allowed(field, value)
    if option == "pattern":
        return with_pattern(field, str(value))
    if option == "format":
        if field.type.kind in TEMPORAL:
            return replace(field, format=from_java(str(value)))
        if value == "password":
            return replace(field, sensitive=True)
        if value in ("binary", "byte") and field.type.kind is Kind.BINARY:
            return field
        if str(value) in TEXT_FORMATS:
            return with_pattern(field, TEXT_FORMATS[value])
    raise ContractError(f"{option} cannot be enforced on a {field.type.kind}.")


def _tightened(field: Field, rule: str, value: Any) -> Field:
    """Set a rule, unless the type's name already set a tighter one, as ``uint8`` does."""
    earlier = getattr(field, rule)
    if earlier is not None:
        if rule == "multiple_of":
            raise ContractError("multipleOf is given twice.")
        of = parse_type("bigint") if rule.endswith("length") else field.type
        tightest = max if "min" in rule else min
        value = tightest(earlier, value, key=lambda bound: literal_value(bound, of))
    return replace(field, **{rule: value})
