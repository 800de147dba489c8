"""Read ODCS properties as fields."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from airflow_provider_drift.contracts.odcs.custom import FIELD_OPTIONS, read_custom
from airflow_provider_drift.contracts.odcs.quality import metric_of, with_allowed, with_pattern, with_quality
from airflow_provider_drift.contracts.odcs.types import Property, from_java, typed
from airflow_provider_drift.contracts.re2 import re2_complaint
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import check_depth, checked
from airflow_provider_drift.model.literals import literal_value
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


class Refusals(list[str]):
    """Every rule that cannot be enforced, so that one error names them all."""

    @contextmanager
    def about(self, place: str) -> Iterator[None]:
        try:
            yield
        except ContractError as error:
            self.append(f"{place}: {re.sub(r'^Field .*?: ', '', str(error), count=1)}")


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


def read_property(prop: Property, name: str, path: str, refusals: Refusals, depth: int = 1) -> Field:
    check_depth(depth, path)
    inside = tuple(
        read_property(child, child_name, child_path(path, kind, child_name), refusals, depth + 1)
        for kind, child_name, child in children(prop)
    )
    field = None
    with refusals.about(path):
        field = _field(prop, name, inside)
    for rule in prop.get("quality", ()):
        with refusals.about(path):
            if metric_of(rule) and field is not None:
                field = checked(with_quality(field, rule))
    if field is None:
        return Field(name, ANY)
    if field.pattern is not None and (complaint := re2_complaint(field.pattern)):
        refusals.append(f"{path}: RE2 refuses {field.pattern!r}: {complaint}.")
    return field


def _field(prop: Property, name: str, inside: tuple[Field, ...]) -> Field:
    options = dict(prop.get("logicalTypeOptions", {}))
    field = typed(prop, options)
    field = replace(
        field,
        name=name,
        type=_filled(field.type, prop, inside, options),
        required=field.required or prop.get("required", False),
        unique=field.unique or prop.get("unique", False),
        sensitive=field.sensitive or prop.get("classification", "").strip().lower() not in _NOT_SENSITIVE,
        description=prop.get("description"),
    )
    custom = read_custom(prop, *FIELD_OPTIONS)
    field = replace(field, **{FIELD_OPTIONS[key]: value for key, value in custom.items()})
    if "enum" in prop:
        field = with_allowed(field, [entry["value"] for entry in prop["enum"]])
    field = _with_options(field, options)
    if options:
        raise ContractError(f"{' and '.join(options)} cannot be enforced on a {field.type.kind}.")
    return checked(field)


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


def _with_options(field: Field, options: dict[str, Any]) -> Field:
    """Take from ``options`` those that have a rule."""
    word = LENGTH_WORDS.get(field.type.kind, "Length")
    names = NUMERIC_OPTIONS | {f"min{word}": "min_length", f"max{word}": "max_length"}
    for option, rule in names.items():
        if option in options:
            field = _tightened(field, rule, options.pop(option))
    if options.get("uniqueItems") is False:
        del options["uniqueItems"]
    if "pattern" in options:
        field = with_pattern(field, options.pop("pattern"))
    if "format" not in options:
        return field
    spelling = str(options.pop("format"))
    if field.type.kind in TEMPORAL:
        return replace(field, format=from_java(spelling))
    if spelling == "password":
        return replace(field, sensitive=True)
    if spelling in ("binary", "byte") and field.type.kind is Kind.BINARY:
        return field
    if spelling not in TEXT_FORMATS:
        known = ", ".join(["uuid", "password", *TEXT_FORMATS])
        raise ContractError(f"the format {spelling!r} cannot be enforced. Use a pattern, or one of: {known}.")
    return with_pattern(field, TEXT_FORMATS[spelling])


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
