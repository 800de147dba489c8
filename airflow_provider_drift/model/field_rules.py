"""Check a declared field, and bring its rules into their standard form."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from airflow_provider_drift.model.aliases import folded
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.limits import MAX_DEPTH
from airflow_provider_drift.model.literals import literal_value, standard_text
from airflow_provider_drift.model.patterns import check_format, check_pattern
from airflow_provider_drift.model.types import (
    ANY,
    BOUNDS,
    CONTAINERS,
    FREEFORM,
    MAX_PRECISION,
    STRING,
    DataType,
    Field,
    Kind,
    child_path,
    descendants,
    struct_of,
)

# What a list or a map holds where its declaration does not say.
UNSTATED: dict[Kind, tuple[Field, ...]] = {
    Kind.LIST: (Field("item", ANY),),
    Kind.MAP: (Field("key", STRING, required=True), Field("value", ANY)),
}
CHILD_NAMES = {kind: tuple(child.name for child in children) for kind, children in UNSTATED.items()}
_OPTION_TYPES: dict[str, type] = {
    **dict.fromkeys(("required", "present", "unique", "sensitive", "closed", "generated", "lax"), bool),
    **dict.fromkeys(("min_length", "max_length"), int),
    **dict.fromkeys(("name", "pattern", "format", "description", "native", "unjudged"), str),
}
_NEVER_NONE = ("name", "required", "unique", "sensitive", "generated", "lax")
_EXPECTED = {bool: "True or False", int: "a whole number from 0 up", str: "text"}


def check_depth(depth: int, path: str) -> None:
    if depth > MAX_DEPTH:
        raise ContractError(f"Field {path[:60]!r} is nested deeper than the limit of {MAX_DEPTH} levels.")


def checked(field: Field, path: str | None = None, depth: int = 1) -> Field:
    """Return the field, and those inside it, in standard form. Equal meanings then compare equal."""
    path = str(field.name) if path is None else path
    check_depth(depth, path)
    try:
        _check_options(field)
        standard = _standard_type(field.type)
        changes = _standard_rules(field)
        changes["aliases"] = _standard_aliases(field)
    except ContractError as error:
        raise ContractError(f"Field {path!r}: {error}") from None
    inside = [
        checked(child, child_path(path, standard.kind, child.name), depth + 1) for child in standard.fields
    ]
    return replace(field, type=replace(standard, fields=tuple(inside)), **changes)


def _standard_aliases(field: Field) -> tuple[str, ...]:
    aliases = listed(field.aliases)
    if isinstance(field.aliases, Mapping) or not all(isinstance(a, str) and a.strip() for a in aliases):
        raise ContractError(f"aliases is a list of names, not {field.aliases!r}.")
    return tuple(dict.fromkeys(aliases))


def check_aliases(fields: Sequence[Field], kind: Kind = Kind.STRUCT, parent: str = "") -> None:
    """A column must mean one field, in whatever case a header spells it."""
    owners = defaultdict(list)
    for field in fields:
        for name in field.names:
            owners[folded(name)].append(field)
    for field in fields:
        path = child_path(parent, kind, field.name)
        if field.aliases and kind is not Kind.STRUCT:
            raise ContractError(f"Field {path!r}: what a {kind} holds has no name, and so no aliases.")
        for alias in field.aliases:
            if alias == field.name:
                raise ContractError(f"Field {path!r}: the alias {alias!r} is its own name.")
            if rival := next((other for other in owners[folded(alias)] if other is not field), None):
                raise ContractError(
                    f"Field {path!r}: the alias {alias!r} also names the field {rival.name!r}."
                )
        check_aliases(field.type.fields, field.type.kind, path)


def check_names(fields: Iterable[Field]) -> None:
    if repeated := [name for name, count in Counter(field.name for field in fields).items() if count > 1]:
        raise ContractError(f"{repeated[0]!r} is declared twice.")


def _check_options(field: Field) -> None:
    for option, expected in _OPTION_TYPES.items():
        value = getattr(field, option)
        if value is None and option not in _NEVER_NONE:
            continue
        if not isinstance(value, expected) or (expected is int and not _is_count(value)):
            raise ContractError(f"{option} is {_EXPECTED[expected]}, not {value!r}.")
    if field.pattern is not None:
        check_pattern(field.pattern)
    if field.format is not None:
        check_format(field.format, field.type.kind)
    longest = field.type.length if field.max_length is None else field.max_length
    if longest is not None and (field.min_length or 0) > longest:
        raise ContractError(f"no value has a length from {field.min_length} to {longest}.")


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _standard_type(declared: DataType) -> DataType:
    kind, precision, scale = declared.kind, declared.precision, declared.scale or 0
    if kind is Kind.VARCHAR:
        if not (_is_count(declared.length) and declared.length):
            raise ContractError(f"the length of a varchar is 1 or more, not {declared.length}.")
        return DataType(kind, length=declared.length)
    if kind is Kind.DECIMAL and precision is not None:
        if not (1 <= precision <= MAX_PRECISION and 0 <= scale <= precision):
            raise ContractError(
                f"{declared} cannot be enforced. The precision runs from 1 to {MAX_PRECISION}, "
                "and the scale from 0 to the precision."
            )
        return DataType(kind, precision=precision, scale=scale)
    if kind is Kind.STRUCT:
        check_names(declared.fields)
        return DataType(kind, fields=declared.fields)
    if kind in CHILD_NAMES:
        return DataType(kind, fields=_named_children(declared))
    if declared != DataType(kind):
        raise ContractError(f"a {kind} takes no length, scale or members.")
    return declared


def _named_children(declared: DataType) -> tuple[Field, ...]:
    names = CHILD_NAMES[declared.kind]
    if len(declared.fields) != len(names):
        raise ContractError(f"a {declared.kind} holds its {' and '.join(names)}, and nothing else.")
    children = [replace(child, name=name) for name, child in zip(names, declared.fields, strict=True)]
    if declared.kind is Kind.MAP:
        if children[0].type.kind in CONTAINERS:
            raise ContractError(f"the key of a map cannot be a {children[0].type.kind}.")
        # No format has null keys.
        children[0] = replace(children[0], required=True)
    return tuple(children)


def _standard_rules(field: Field) -> dict[str, Any]:
    is_implied = field.present == replace(field, present=None).must_exist
    changes: dict[str, Any] = {"present": None} if is_implied else {}
    for rule, value in (field.rules | {"default": field.default}).items():
        try:
            if rule == "allowed":
                changes[rule] = tuple(dict.fromkeys(standard_text(one, field.type) for one in listed(value)))
            elif rule in (*BOUNDS, "multiple_of", "default") and value is not None:
                changes[rule] = standard_text(value, field.type)
        except ContractError as error:
            raise ContractError(f"{rule} {error}") from None
    if changes.get("allowed") == ():
        raise ContractError("the list of allowed values is empty.")
    if "multiple_of" in changes and literal_value(changes["multiple_of"], field.type) <= 0:
        raise ContractError(f"multiple_of is above 0, not {field.multiple_of}.")
    bounds = {rule: literal_value(changes[rule], field.type) for rule in BOUNDS if rule in changes}
    for low, high in product(("minimum", "exclusive_minimum"), ("maximum", "exclusive_maximum")):
        if low in bounds and high in bounds:
            may_meet = (low, high) == ("minimum", "maximum")
            if bounds[low] > bounds[high] or (bounds[low] == bounds[high] and not may_meet):
                raise ContractError(f"no value lies between {low} {changes[low]} and {high} {changes[high]}.")
    if field.default is not None and _refuses_default(replace(field, **changes)):
        raise ContractError(f"the default {changes['default']!r} breaks the field's own rules.")
    return changes


def _refuses_default(field: Field) -> bool:
    value = literal_value(field.default, field.type)
    if field.type.kind in CONTAINERS | FREEFORM:
        value = json.loads(value)
    kept: dict[str, Callable[[Any], bool]] = {
        "allowed": lambda allowed: field.default in allowed,
        "minimum": lambda bound: value >= literal_value(bound, field.type),
        "maximum": lambda bound: value <= literal_value(bound, field.type),
        "exclusive_minimum": lambda bound: value > literal_value(bound, field.type),
        "exclusive_maximum": lambda bound: value < literal_value(bound, field.type),
        "min_length": lambda length: len(value) >= length,
        "max_length": lambda length: len(value) <= length,
    }
    return not all(kept[rule](limit) for rule, limit in field.rules.items() if rule in kept)


def with_default(field: Field, value: Any) -> Field:
    """Add a default from another tool's schema, unless it does not fit or may be a secret."""
    if value is None or any(f.sensitive for _, chain in descendants(struct_of((field,))) for f in chain):
        return field
    try:
        if field.type.kind in CONTAINERS | FREEFORM:
            value = json.dumps(value, default=float)
        return checked(replace(field, default=value))
    except (ContractError, TypeError):
        return field
