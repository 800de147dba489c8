"""Contracts from JSON Schema, draft 6 and later."""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from airflow_provider_drift.contracts.importing import Unenforced, document_of
from airflow_provider_drift.contracts.odcs.properties import TEXT_FORMATS
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import check_depth, with_default
from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.model.types import ANY, INTEGERS, NUMBERS, STRING, DataType, Field, Kind

# They describe, and demand nothing.
_ANNOTATIONS = frozenset(
    "$schema $id $anchor $comment $defs definitions title description default examples deprecated "  # noqa: SIM905
    "readOnly writeOnly contentEncoding contentMediaType".split()
)
_KINDS = {"string": Kind.STRING, "integer": Kind.BIGINT, "number": Kind.DOUBLE, "boolean": Kind.BOOLEAN}
_FORMATS = {
    Kind.STRING: {
        "date": Kind.DATE,
        "date-time": Kind.TIMESTAMPTZ,
        "uuid": Kind.UUID,
        "password": Kind.STRING,
    },
    Kind.BIGINT: {"int32": Kind.INT, "int64": Kind.BIGINT},
    Kind.DOUBLE: {"float": Kind.FLOAT, "double": Kind.DOUBLE},
}
# Each with the way to round it for an integer.
_BOUNDS = {
    "minimum": ("minimum", math.ceil),
    "maximum": ("maximum", math.floor),
    "exclusiveMinimum": ("exclusive_minimum", math.floor),
    "exclusiveMaximum": ("exclusive_maximum", math.ceil),
}
_LENGTHS = {Kind.STRING: "Length", Kind.LIST: "Items", Kind.MAP: "Properties"}
_TYPE_OF_VALUE = {bool: "boolean", int: "integer", float: "number", Decimal: "number", str: "string"}


def read_json_schema(given: Any, *, name: str | None = None, ignore: Any = ()) -> Contract:
    with document_of(given, "JSON Schema") as document:
        reader = _Reader(document, Unenforced(ignore))
        root = reader.field("", document, "the record", 0)
        # A schema for a whole file is an array of records.
        if root.type.kind is Kind.LIST:
            # A source without rows is an issue already.
            counts = {"minItems": (root.min_length or 0) > 1, "maxItems": root.max_length is not None}
            for keyword in filter(counts.get, counts):
                reader.unenforced.add(keyword, "the file")
            root = root.type.fields[0]
        reader.unenforced.refuse()
        if root.type.kind is not Kind.STRUCT:
            raise ContractError("it describes no object with properties.")
        return Contract(
            name or document.get("title") or "contract", root.type.fields, closed=bool(root.closed)
        )


class _Reader:
    def __init__(self, document: dict[str, Any], unenforced: Unenforced) -> None:
        self._document, self.unenforced = document, unenforced
        self._count = 0

    def field(self, name: str, schema: Any, path: str, depth: int) -> Field:
        rest, types = self._flattened(schema, path, depth)
        field = Field(name, ANY, description=rest.get("description"))
        if len(real := [type_ for type_ in types if type_ != "null"]) == 1 or set(real) == {
            "integer",
            "number",
        }:
            field = self._typed(replace(field, required="null" not in types), max(real), rest, path, depth)
        elif types:
            self.unenforced.add("type", f"{path}, which has several")
        for keyword in sorted(rest.keys() - _ANNOTATIONS):
            if not keyword.startswith("x-") and (keyword, rest[keyword]) != ("uniqueItems", False):
                self.unenforced.add(keyword, path)
        return with_default(field, rest.get("default")) if depth else field

    def _flattened(self, schema: Any, path: str, depth: int) -> tuple[dict[str, Any], list[str]]:
        """Resolve references, and a choice between one schema and null. Return the keywords and the types."""
        # References can make a small schema stand for an endless one.
        check_depth(depth, path)
        self._count += 1
        if self._count > MAX_COLUMNS:
            raise ContractError(f"it has more than {MAX_COLUMNS:,} fields, the limit.")
        if schema is False:
            self.unenforced.add("false", path)
        rest: dict[str, Any] = {} if isinstance(schema, bool) else dict(schema)
        choices: list[Any] = next((rest[word] for word in ("anyOf", "oneOf") if word in rest), [])
        others = [choice for choice in choices if choice != {"type": "null"}]
        inner = [self._referenced(rest.pop("$ref"))] if "$ref" in rest else []
        inner += rest.pop("allOf") if len(rest.get("allOf", ())) == 1 else []
        if len(others) == 1:
            inner += others
            del rest["anyOf" if "anyOf" in rest else "oneOf"]
        own = rest.pop("type", [])
        types = [own] if isinstance(own, str) else list(own)
        for part in inner:
            keywords, inner_types = self._flattened(part, path, depth + 1)
            if clash := [k for k in keywords.keys() & rest.keys() - _ANNOTATIONS if keywords[k] != rest[k]]:
                self.unenforced.add(clash[0], f"{path}, where it stands twice")
            rest, types = keywords | rest, _common(types, inner_types, path)
        if "const" in rest:
            rest["enum"] = [rest.pop("const")]
        if "enum" in rest:
            listed = {
                _TYPE_OF_VALUE.get(type(value), "null" if value is None else "?") for value in rest["enum"]
            }
            types = [t for t in types or sorted(listed) if t != "null" or "null" in listed]
        types = types or ["object"] * ("properties" in rest)
        offers_null = len(others) == 1 < len(choices) and (not own or "null" in own)
        is_nullable = offers_null or rest.pop("nullable", False)
        return rest, types + ["null"] * bool(types and is_nullable)

    def _referenced(self, reference: str) -> Any:
        if not reference.startswith("#/") and reference != "#":
            raise ContractError(f"the reference {reference!r} leads outside it, and nothing is fetched.")
        found: Any = self._document
        for step in reference.split("/")[1:]:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            found = found[int(key) if isinstance(found, list) and key.isdecimal() else key]
        return found

    def _typed(self, field: Field, type_: str, rest: dict[str, Any], path: str, depth: int) -> Field:
        """Take the keywords that are understood out of ``rest``."""
        if type_ == "object":
            field = self._object(field, rest, path, depth)
        elif type_ == "array" and not isinstance(rest.get("items"), list):
            item = self.field("item", rest.pop("items", True), f"{path}[]", depth + 1)
            field = replace(field, type=DataType(Kind.LIST, fields=(item,)))
        elif type_ in _KINDS:
            field = _scalar(field, _KINDS[type_], rest)
        else:
            self.unenforced.add("items" if type_ == "array" else "type", path)
        if unit := _LENGTHS.get(field.type.kind):
            field = replace(
                field, min_length=rest.pop(f"min{unit}", None), max_length=rest.pop(f"max{unit}", None)
            )
        return field

    def _object(self, field: Field, rest: dict[str, Any], path: str, depth: int) -> Field:
        required, others = rest.pop("required", []), rest.pop("additionalProperties", True)
        properties = rest.pop("properties", {})
        properties = properties | {name: True for name in required if name not in properties}
        if not properties and others is not False:
            value = self.field("value", others, f"{path}{{value}}", depth + 1)
            return replace(field, type=DataType(Kind.MAP, fields=(Field("key", STRING), value)))
        if others not in (True, False, {}):
            self.unenforced.add("additionalProperties", path)
        members = (
            replace(
                self.field(name, schema, f"{path}.{name}" if depth else name, depth + 1),
                present=name in required,
            )
            for name, schema in properties.items()
        )
        return replace(field, type=DataType(Kind.STRUCT, fields=tuple(members)), closed=others is False)


def _common(one: list[str], other: list[str], path: str) -> list[str]:
    """The types that both allow. An empty list allows all, and every integer is a number."""
    if not (one and other):
        return one or other
    first, second = ({*types, *["integer"] * ("number" in types)} for types in (one, other))
    if not first & second:
        raise ContractError(f"no value of {path} is both {' or '.join(one)} and {' or '.join(other)}.")
    return sorted(first & second)


def _scalar(field: Field, kind: Kind, rest: dict[str, Any]) -> Field:
    rules: dict[str, Any] = {"sensitive": rest.get("format") == "password"}
    if rest.get("format") in _FORMATS.get(kind, ()):
        kind = _FORMATS[kind][rest.pop("format")]
    if kind in (Kind.STRING, Kind.UUID) and "pattern" in rest:
        rules["pattern"] = rest.pop("pattern")
    elif kind is Kind.STRING and rest.get("format") in TEXT_FORMATS:
        rules["pattern"] = TEXT_FORMATS[rest.pop("format")]
    if "enum" in rest:
        rules["allowed"] = tuple(value for value in rest.pop("enum") if value is not None)
    if kind in NUMBERS:
        rules["multiple_of"] = rest.pop("multipleOf", None)
        for keyword, (rule, rounded) in _BOUNDS.items():
            # In draft 4 the exclusive ones are flags.
            if keyword in rest and not isinstance(rest[keyword], bool):
                rules[rule] = rounded(rest.pop(keyword)) if kind in INTEGERS else rest.pop(keyword)
    return replace(field, type=DataType(kind), **rules)
