"""Contracts from JSON Schema, draft 6 and later."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from difflib import get_close_matches
from typing import Any
from urllib.parse import unquote

from airflow_provider_drift.contracts.importing import Kept, document_of
from airflow_provider_drift.contracts.odcs.properties import TEXT_FORMATS, as_quality
from airflow_provider_drift.contracts.odcs.quality import with_pattern
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import check_depth, checked, with_default
from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.model.types import ANY, INTEGERS, NUMBERS, STRING, DataType, Field, Kind

# The standard takes any other keyword for an annotation, which demands nothing.
_ASSERTIONS = frozenset(
    "type enum const format pattern multipleOf minimum maximum exclusiveMinimum exclusiveMaximum "  # noqa: SIM905
    "minLength maxLength items prefixItems additionalItems unevaluatedItems minItems maxItems uniqueItems "
    "contains minContains maxContains properties patternProperties additionalProperties propertyNames "
    "unevaluatedProperties minProperties maxProperties required dependencies dependentRequired "
    "dependentSchemas allOf anyOf oneOf not if then else $ref $dynamicRef $recursiveRef "
    "formatMinimum formatMaximum divisibleBy disallow extends".split()
)
_BRANCHES = {"anyOf", "oneOf", "if", "dependentSchemas"}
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
        file = "" if isinstance(given, Mapping) else os.path.abspath(given)
        reader = _Reader(_with_whole_references(document, file, document.get("$id")), file, Kept(ignore))
        root = reader.record()
        if root.type.kind is not Kind.STRUCT:
            raise ContractError("it describes no object with properties.")
        name = name or document.get("title") or "contract"
        return Contract(name, root.type.fields, closed=bool(root.closed), quality=reader.kept.quality)


def _with_whole_references(node: Any, file: str, own_id: Any) -> Any:
    """Make each local reference a pair of file and pointer, so that it holds wherever it is merged."""
    if isinstance(node, list):
        return [_with_whole_references(one, file, own_id) for one in node]
    if not isinstance(node, dict):
        return node
    whole = {key: _with_whole_references(value, file, own_id) for key, value in node.items()}
    if isinstance(reference := node.get("$ref"), str):
        other, _, pointer = map(unquote, reference.partition("#"))
        if other in ("", str(own_id).rstrip("#")):
            whole["$ref"] = file, pointer
        elif file and not re.match(r"[\w+.-]+:|[/\\]", other):
            whole["$ref"] = os.path.normpath(os.path.join(os.path.dirname(file), other)), pointer
    return whole


class _Reader:
    def __init__(self, document: dict[str, Any], file: str, kept: Kept) -> None:
        self._documents, self._file, self.kept = {file: document}, file, kept
        self._count = 0
        # The references that lead to the field being read, by which a recursive schema is noticed.
        self._inside: list[tuple[str, str]] = []

    def record(self) -> Field:
        """A schema for a whole file is an array of records."""
        schema: Any = {"$ref": (self._file, "")}
        rest, types = self._flattened(schema, "the record", 0)
        if "array" in types:
            schema = rest.pop("items", True)
            # A source without rows is an issue already.
            self._leave({k: v for k, v in rest.items() if k != "minItems" or v > 1}, "the file")
        else:
            self._inside.clear()
        return self.field("", schema, "the record", 0)

    def field(self, name: str, schema: Any, path: str, depth: int) -> Field:
        outer = len(self._inside)
        rest, types = self._flattened(schema, path, depth)
        field = Field(name, ANY, description=rest.get("description"))
        if len(real := [type_ for type_ in types if type_ != "null"]) == 1 or set(real) == {
            "integer",
            "number",
        }:
            field = self._typed(replace(field, required="null" not in types), max(real), rest, path, depth)
        elif types:
            field = replace(field, required="null" not in types)
            self.kept.unchecked("type", f"{path}, which has several")
        if field.type.kind is Kind.LIST and rest.pop("uniqueItems", False):
            self.kept.add("uniqueItems", as_quality("uniqueItems", True, path))
        self._leave(rest, path)
        del self._inside[outer:]
        return with_default(field, rest.get("default")) if depth else field

    def _leave(self, rest: dict[str, Any], path: str) -> None:
        for keyword in sorted(rest):
            # A misspelt rule is a rule that its author counts on.
            is_rule = keyword in _ASSERTIONS or get_close_matches(keyword, _ASSERTIONS, 1, 0.85)
            if (
                is_rule
                and not keyword.startswith("x-")
                and (keyword, rest[keyword]) != ("uniqueItems", False)
            ):
                self.kept.unchecked(keyword, path)

    def _flattened(self, schema: Any, path: str, depth: int) -> tuple[dict[str, Any], list[str]]:
        """Resolve references, and a choice between one schema and null. Return the keywords and the types."""
        # References can make a small schema stand for an endless one.
        check_depth(depth, path)
        self._count += 1
        if self._count > MAX_COLUMNS:
            raise ContractError(f"it has more than {MAX_COLUMNS:,} fields, the limit.")
        if schema is False:
            self.kept.unchecked("false", path)
        rest: dict[str, Any] = {} if isinstance(schema, bool) else dict(schema)
        choices: list[Any] = next((rest[word] for word in ("anyOf", "oneOf") if word in rest), [])
        others = [choice for choice in choices if choice != {"type": "null"}]
        reference = rest.pop("$ref", None)
        inner: list[tuple[Any, Any]] = [(part, None) for part in rest.pop("allOf", ())]
        if isinstance(reference, tuple) and reference not in self._inside:
            inner.append((self._referenced(*reference), reference))
        elif reference is not None:
            where = "back to itself" if isinstance(reference, tuple) else "to no local file"
            self.kept.unchecked("$ref", f"{path}, which leads {where}")
        if len(others) == 1:
            inner.append((others[0], None))
            del rest["anyOf" if "anyOf" in rest else "oneOf"]
        own = rest.pop("type", [])
        types = [own] if isinstance(own, str) else list(own)
        outer, followed = list(self._inside), []
        for part, reference in inner:
            # Two parts may well build on the same schema.
            self._inside = [*outer, reference] if reference else list(outer)
            keywords, inner_types = self._flattened(part, path, depth + 1)
            rest, types = self._merged(rest, keywords, path), _common(types, inner_types, path)
            followed += self._inside[len(outer) :]
        self._inside = outer + followed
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

    def _merged(self, own: dict[str, Any], other: dict[str, Any], path: str) -> dict[str, Any]:
        """The keywords that demand what both do."""
        merged = other | own
        for keyword in sorted(own.keys() & other.keys() & _ASSERTIONS):
            one, two = own[keyword], other[keyword]
            if one == two:
                continue
            if keyword == "properties":
                merged[keyword] = two | one | {n: {"allOf": [one[n], two[n]]} for n in one if n in two}
            elif keyword == "required":
                merged[keyword] = list(dict.fromkeys([*two, *one]))
            elif keyword == "enum":
                merged[keyword] = [value for value in one if value in two]
            elif keyword == "items":
                merged[keyword] = {"allOf": [one, two]}
            elif limit := re.match(r"(?:exclusive)?(min|max)", keyword, re.IGNORECASE):
                merged[keyword] = (max if limit[1].lower() == "min" else min)(one, two)
            elif keyword == "additionalProperties" and False in (one, two):
                merged[keyword] = False
            else:
                self.kept.unchecked(keyword, f"{path}, where it stands twice")
        for part in (own, other):
            # To the standard, a closed part refuses even the properties that the other part declares.
            is_closed = part.get("additionalProperties") is False
            if is_closed and merged.get("properties", {}).keys() - part.get("properties", {}).keys():
                self.kept.unchecked("additionalProperties", f"one part of {path}")
        return merged

    def _referenced(self, file: str, pointer: str) -> Any:
        if file not in self._documents:
            if not os.path.isfile(file):
                raise ContractError(f"a reference leads to {file}, and there is no such file.")
            with document_of(file, "JSON Schema") as document:
                self._documents[file] = _with_whole_references(document, file, document.get("$id"))
        found: Any = self._documents[file]
        if pointer[:1] not in ("", "/"):
            named = (found.get("$defs") or found.get("definitions") or {}).values()
            return {one.get("$anchor") or one.get("$id", "").lstrip("#"): one for one in named}[pointer]
        for step in pointer.split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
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
            self.kept.unchecked("items" if type_ == "array" else "type", path)
        if unit := _LENGTHS.get(field.type.kind):
            field = replace(
                field, min_length=rest.pop(f"min{unit}", None), max_length=rest.pop(f"max{unit}", None)
            )
        return field

    def _object(self, field: Field, rest: dict[str, Any], path: str, depth: int) -> Field:
        required, others = rest.pop("required", []), rest.pop("additionalProperties", True)
        if others is True and rest.get("unevaluatedProperties") is False and not rest.keys() & _BRANCHES:
            others = rest.pop("unevaluatedProperties")
        if others is not True and "patternProperties" in rest:
            # It holds only for the names that match no pattern.
            self.kept.unchecked("additionalProperties", path)
            others = True
        properties = rest.pop("properties", {})
        properties = properties | {name: True for name in required if name not in properties}
        if not properties and others is not False:
            value = self.field("value", others, f"{path}{{value}}", depth + 1)
            return replace(field, type=DataType(Kind.MAP, fields=(Field("key", STRING), value)))
        if others not in (True, False, {}):
            self.kept.unchecked("additionalProperties", path)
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
    """What the field cannot take stays in ``rest``."""
    field = replace(field, sensitive=rest.get("format") == "password")
    if rest.get("format") in _FORMATS.get(kind, ()):
        kind = _FORMATS[kind][rest.pop("format")]
    field, options = replace(field, type=DataType(kind)), dict[str, tuple[str, Any]]()
    if "pattern" in rest:
        options["pattern"] = "pattern", rest["pattern"]
    elif rest.get("format") in TEXT_FORMATS:
        options["format"] = "pattern", TEXT_FORMATS[rest["format"]]
    if "enum" in rest:
        options["enum"] = "allowed", tuple(value for value in rest["enum"] if value is not None)
    if kind in NUMBERS:
        options["multipleOf"] = "multiple_of", rest.get("multipleOf")
        for keyword, (rule, rounded) in _BOUNDS.items():
            # In draft 4 the exclusive ones are flags.
            if keyword in rest and not isinstance(rest[keyword], bool):
                options[keyword] = rule, rounded(rest[keyword]) if kind in INTEGERS else rest[keyword]
    for keyword, (rule, value) in options.items():
        with suppress(ContractError):
            field = checked(
                with_pattern(field, value) if rule == "pattern" else replace(field, **{rule: value})
            )
            rest.pop(keyword, None)
    return field
