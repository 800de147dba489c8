"""Read a pydantic model as a contract.

We read the core schema, not the annotations: it is what pydantic executes, so no validator or constraint
can hide from us. Whatever has no columnar rule makes the model itself run on each row.
"""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel, SecretBytes, SecretStr
from pydantic.errors import PydanticUndefinedAnnotation, PydanticUserError
from pydantic_core import to_jsonable_python

from airflow_provider_drift.contracts.re2 import re2_complaint
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import check_depth, checked, with_default
from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.model.patterns import class_parts, pattern_parts
from airflow_provider_drift.model.types import (
    ANY,
    BIGINT,
    CONTAINERS,
    DOUBLE,
    FREEFORM,
    MAX_PRECISION,
    STRING,
    TEXTS,
    DataType,
    Field,
    Kind,
    descendants,
    struct_of,
)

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
_ANYTHING: Schema = {"type": "any"}
_NO_RULES = ("metadata", "serialization", "default", "config")
_CLASSES = ("model", "dataclass", "typed-dict")
_HOLDS_CLASS = (*_CLASSES, "definition-ref", "nullable", "function-after")
_FIRST_SAY = ("function-before", "function-wrap")
# What these hold is checked as it is, and they add nothing to it.
_WRAPPERS = {
    "definitions": "schema",
    "custom-error": "schema",
    "json-or-python": "json_schema",
    "lax-or-strict": "lax_schema",
}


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


def contract_from_model(model: type[BaseModel]) -> Contract:
    if model is BaseModel:
        raise ContractError("BaseModel itself has no fields. Give your subclass of it.")
    try:
        model.model_rebuild()
        reader = _Reader(model.__pydantic_core_schema__)
        whole = reader.field(model.__pydantic_core_schema__, _Place(model.__name__, {}))
    except (PydanticUndefinedAnnotation, PydanticUserError, ContractError) as error:
        raise ContractError(f"Model {model.__name__}: {str(error).splitlines()[0]}") from None
    if whole.type.kind is not Kind.STRUCT:
        raise ContractError(
            f"Model {model.__name__} describes a value of type {whole.type}. Give the model of one row."
        )
    return Contract(
        model.__name__,
        whole.type.fields,
        closed=bool(whole.closed),
        model=model if reader.needs_model else None,
    )


@dataclass(frozen=True)
class _Place:
    name: str
    config: Schema
    depth: int = 0
    closed: bool = False
    # The definitions that we are inside of, by which a recursive model is noticed.
    inside: frozenset[str] = frozenset()

    def below(self, name: str) -> _Place:
        check_depth(self.depth + 1, name)
        return replace(self, name=name, depth=self.depth + 1)


class _Reader:
    def __init__(self, root: Schema) -> None:
        self.definitions = {schema["ref"]: schema for schema in root.get("definitions", ())}
        self.needs_model = False
        self.members_read = 0

    def field(self, schema: Schema, place: _Place) -> Field:
        kind = schema["type"]
        if kind in _WRAPPERS:
            return self.field(schema[_WRAPPERS[kind]], place)
        if kind == "definition-ref":
            reference = schema["schema_ref"]
            if reference in place.inside:
                return self.opaque(schema, place)
            return self.field(self.definitions[reference], replace(place, inside=place.inside | {reference}))
        if kind == "any":
            return Field(place.name, ANY)
        if kind == "nullable":
            return replace(self.field(schema["schema"], place), required=False)
        if kind == "default":
            if schema.get("on_error", "raise") != "raise":
                return self.opaque(schema, place)
            # A default that pydantic validates may itself be refused.
            self.needs_model |= bool(schema.get("validate_default"))
            field = self.field(schema["schema"], place)
            return with_default(field, _default(schema, field))
        if kind == "function-after":
            inner = self.field(schema["schema"], place)
            self.needs_model |= not _makes_secret(schema)
            return replace(inner, sensitive=inner.sensitive or _makes_secret(schema))
        if kind in _FIRST_SAY:
            return self.preprocessed(schema, place)
        if kind in _CLASSES:
            return self.instance(schema, place)
        if kind in ("model-fields", "dataclass-args"):
            return self.struct(schema, place)
        if kind in ("list", "set", "frozenset", "deque", "tuple", "dict"):
            return self.collection(schema, place)
        if kind in ("union", "tagged-union") and not place.depth:
            return self.variants(schema, place)
        if kind == "union":
            return self.union(schema, place)
        if kind in SCALARS:
            declared, rules, is_complete = scalar_rules(schema, place.config)
            is_lax = kind not in ("literal", "enum") and not schema.get("strict", place.config.get("strict"))
            return self.ruled(Field(place.name, declared, required=True, lax=is_lax), rules, is_complete)
        return self.opaque(schema, place)

    def ruled(self, field: Field, rules: Mapping[str, Any], is_complete: bool) -> Field:
        field, took_all = with_rules(field, rules)
        self.needs_model |= not (is_complete and took_all)
        return field

    def opaque(self, schema: Schema, place: _Place) -> Field:
        """Leave the whole value to pydantic."""
        self.needs_model = True
        return Field(place.name, ANY, sensitive=self.holds_secret(schema, set()))

    def holds_secret(self, node: Any, seen: set[int]) -> bool:
        if not isinstance(node, dict | list | tuple) or id(node) in seen:
            return False
        seen.add(id(node))
        parts = node.values() if isinstance(node, dict) else node
        if isinstance(node, dict) and isinstance(node.get("type"), str):
            if _makes_secret(node):
                return True
            parts = [part for key, part in node.items() if key not in _NO_RULES]
            parts.append(self.definitions.get(node.get("schema_ref")))
        return any(self.holds_secret(part, seen) for part in parts)

    def preprocessed(self, schema: Schema, place: _Place) -> Field:
        """A validator that sees the raw value may repair it, so the rules inside do not hold for the data."""
        self.needs_model = True
        inner = self.field(schema["schema"], place)
        # A model's own validator is taken to leave its shape alone. Otherwise nothing would be left to check.
        is_the_models = schema["type"] == "function-wrap" or schema["schema"]["type"] not in _HOLDS_CLASS
        if inner.type.kind is Kind.STRUCT and is_the_models:
            return inner
        if inner.type.kind in TEXTS:
            return Field(place.name, STRING, sensitive=inner.sensitive)
        return self.opaque(schema, place)

    def instance(self, schema: Schema, place: _Place) -> Field:
        self.needs_model |= bool(schema.get("custom_init")) or _has_own_post_init(schema)
        place = replace(place, config=schema.get("config", place.config))
        if schema["type"] == "typed-dict":
            return self.struct(schema, place)
        return self.field(schema["schema"], place)

    def struct(self, schema: Schema, place: _Place) -> Field:
        closed = schema.get("extra_behavior", place.config.get("extra_fields_behavior")) == "forbid"
        self.needs_model |= "extras_schema" in schema or "extras_keys_schema" in schema
        declared = schema["fields"]
        named = declared.items() if isinstance(declared, dict) else [(one["name"], one) for one in declared]
        members: dict[str, Field] = {}
        for name, member in named:
            for field in self.member(member, replace(place, closed=closed).below(name)):
                # Two attributes may be filled from one key.
                self.needs_model |= field.name in members
                members.setdefault(field.name, field)
        differs = None if closed == place.closed else closed
        return Field(place.name, struct_of(tuple(members.values())), required=True, closed=differs)

    def member(self, member: Schema, place: _Place) -> Iterator[Field]:
        self.members_read += 1
        if self.members_read > MAX_COLUMNS:
            raise ContractError(f"it has more than the limit of {MAX_COLUMNS:,} fields.")
        if member.get("init") is False:
            return
        field = self.field(member["schema"], place)
        has_default = member["schema"]["type"] == "default"
        description = member.get("metadata", {}).get("pydantic_js_updates", {}).get("description")
        field = replace(field, present=member.get("required", not has_default), description=description)
        routes = _routes(
            member.get("validation_alias") if place.config.get("validate_by_alias", True) else None
        )
        if len(routes) <= 1 and all(len(route) == 1 for route in routes):
            yield replace(field, name=routes[0][0] if routes else place.name)
            return
        self.needs_model = True
        for first, *deeper in routes:
            holder = Field(first, ANY, sensitive=self.holds_secret(member, set())) if deeper else field
            yield replace(holder, name=first, required=False, present=None, default=None)

    def collection(self, schema: Schema, place: _Place) -> Field:
        lengths = {rule: schema[rule] for rule in ("min_length", "max_length") if rule in schema}
        is_complete = True
        if schema["type"] == "dict":
            key = self.field(schema.get("keys_schema", _ANYTHING), place.below("key"))
            if key.type.kind in CONTAINERS:
                return self.opaque(schema, place)
            value = self.field(schema.get("values_schema", _ANYTHING), place.below("value"))
            key = replace(key, type=STRING) if key.type == ANY else key
            declared = DataType(Kind.MAP, fields=(key, value))
        else:
            items = schema.get("items_schema", _ANYTHING)
            if schema["type"] == "tuple":
                is_complete = len(items) == 1 and "variadic_item_index" in schema
                items = items[0] if is_complete else schema
            item = (self.field if is_complete else self.opaque)(items, place.below("item"))
            if lengths and schema["type"] in ("set", "frozenset"):
                # A set is measured after its repeats are gone.
                lengths, is_complete = {}, False
            declared = DataType(Kind.LIST, fields=(item,))
        return self.ruled(Field(place.name, declared, required=True), lengths, is_complete)

    def variants(self, schema: Schema, place: _Place) -> Field:
        """A row that is one of several models has the fields of them all. Only pydantic knows which it is."""
        given = schema["choices"].values() if schema["type"] == "tagged-union" else schema["choices"]
        rows = [self.field(choice[0] if isinstance(choice, tuple) else choice, place) for choice in given]
        if any(row.type.kind is not Kind.STRUCT for row in rows):
            return self.opaque(schema, place)
        self.needs_model, by_name = True, defaultdict(list)
        for member in (member for row in rows for member in row.type.fields):
            by_name[member.name].append(member)
        members = tuple(_common(alike, is_in_all=len(alike) == len(rows)) for alike in by_name.values())
        closed = all(row.closed for row in rows) or None
        return Field(place.name, struct_of(members), required=True, closed=closed)

    def union(self, schema: Schema, place: _Place) -> Field:
        choices = [choice[0] if isinstance(choice, tuple) else choice for choice in schema["choices"]]
        if all(choice["type"] == "literal" for choice in choices):
            values = [value for choice in choices for value in choice["expected"]]
            return self.field({"type": "literal", "expected": values}, place)
        numbers = {Field(place.name, of, required=True) for of in (BIGINT, DOUBLE)}
        is_numeric = all(choice["type"] in ("int", "float") for choice in choices)
        if is_numeric and {self.field(choice, place) for choice in choices} == numbers:
            return Field(place.name, DOUBLE, required=True)
        return self.opaque(schema, place)


def _common(alike: list[Field], *, is_in_all: bool) -> Field:
    """The field that takes whatever one of these does."""
    first, types = alike[0], {field.type for field in alike}
    if is_in_all and len(set(alike)) == 1:
        return first
    is_typed = len(types) == 1 and first.type.kind not in CONTAINERS
    is_secret = any(one.sensitive for _, chain in descendants(struct_of(tuple(alike))) for one in chain)
    is_listed = is_typed and is_in_all and all(field.allowed for field in alike)
    return Field(
        first.name,
        first.type if is_typed else ANY,
        required=is_in_all and all(field.required and field.must_exist for field in alike),
        allowed=tuple(value for field in alike for value in field.allowed or ()) if is_listed else None,
        sensitive=is_secret,
        lax=any(field.lax for field in alike),
    )


def _default(schema: Schema, field: Field) -> Any:
    """None unless it is the same for every row. A factory that could give the time or a new id is not run."""
    value, factory = schema.get("default"), schema.get("default_factory")
    code = getattr(factory, "__code__", None)
    is_literal = code and not (code.co_names or code.co_freevars or code.co_argcount)
    if factory and (is_literal or factory in (list, dict, set, frozenset, tuple, str, int, float, bool)):
        value = factory()
    elif isinstance(factory, type) and issubclass(factory, BaseModel):
        # Its members then get their own defaults.
        return {}
    try:
        return to_jsonable_python(value) if field.type.kind in CONTAINERS | FREEFORM else value
    except ValueError:
        return None


def _routes(alias: Any) -> list[list[Any]]:
    """List the ways to a value in the data, each as its keys and positions."""
    if alias is None:
        return []
    if isinstance(alias, str):
        return [[alias]]
    return list(alias) if isinstance(alias[0], list) else [alias]


def _makes_secret(schema: Schema) -> bool:
    if schema["type"] != "function-after":
        return False
    function = schema["function"]["function"]
    if isinstance(function, type):
        return issubclass(function, SecretStr | SecretBytes)
    is_pydantics = getattr(function, "__module__", None) == "pydantic.types"
    return is_pydantics and function.__qualname__.startswith("Secret.")


def _has_own_post_init(schema: Schema) -> bool:
    """pydantic adds a hook of its own to fill private attributes, which checks nothing."""
    if not schema.get("post_init") or schema["type"] != "model":
        return bool(schema.get("post_init"))
    return not inspect.unwrap(schema["cls"].model_post_init).__module__.startswith("pydantic.")
