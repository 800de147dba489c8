"""Build nested fields from dotted names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from dataclasses import field as default
from typing import Any

from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import UNSTATED, check_depth
from airflow_provider_drift.model.type_parser import parse_field
from airflow_provider_drift.model.types import DataType, Field, Kind, child_path

_STEP = re.compile(
    r'(?:"((?:[^"]|"")*+)"|((?:(?!\[\]|\{(?:key|value)\})[^."])++))((?:\[\]|\{(?:key|value)\})*)'
)
_INSIDE = {"[]": (Kind.LIST, "item"), "{key}": (Kind.MAP, "key"), "{value}": (Kind.MAP, "value")}


@dataclass
class _Node:
    declared: Field | None = None
    children: dict[tuple[Kind, str], _Node] = default(default_factory=dict)


def nest(declarations: Mapping[str, Any]) -> list[Field]:
    """Turn ``{"site.city": ..., "tags[].x": ...}`` into the top-level fields that hold them."""
    root = _Node()
    for path, declaration in declarations.items():
        if not isinstance(path, str):
            raise ContractError(f"The name of a field is text, not {path!r}.")
        steps, node = _steps(path), root
        check_depth(len(steps), path)
        for step in steps:
            node = node.children.setdefault(step, _Node())
        if node.declared is not None:
            raise ContractError(f"{path!r} is declared twice.")
        node.declared = parse_field(path, declaration)
    return [_built(node, name, name) for (_, name), node in root.children.items()]


def _steps(path: str) -> list[tuple[Kind, str]]:
    """Split a path. A heading such as ``No. of items`` or ``Lat.`` is no path, and stays whole."""
    steps, position = [], 0
    while step := _STEP.match(path, position):
        quoted, plain, inside = step.groups()
        if plain and plain != plain.strip():
            break
        steps.append((Kind.STRUCT, plain or quoted.replace('""', '"')))
        steps += [_INSIDE[mark] for mark in re.findall(r"\[\]|\{\w+\}", inside)]
        if step.end() == len(path):
            return steps
        if path[step.end()] != ".":
            break
        position = step.end() + 1
    return [(Kind.STRUCT, path)]


def _built(node: _Node, name: str, path: str) -> Field:
    kinds = list(dict.fromkeys(kind for kind, _ in node.children))
    if node.declared is not None:
        if not kinds:
            return replace(node.declared, name=name)
        kinds = list(dict.fromkeys([node.declared.type.kind, *kinds]))
    if len(kinds) > 1:
        raise ContractError(
            f"Field {path!r} is declared both as a {kinds[0]} and as a {kinds[1]}. "
            "If a dot is part of a name, put the name in double quotes."
        )
    kind, unstated = kinds[0], UNSTATED.get(kinds[0], ())
    inside = {child.name: child for child in (node.declared.type.fields if node.declared else unstated)}
    for (_, child_name), child in node.children.items():
        here = child_path(path, kind, child_name)
        if child_name in inside and inside[child_name] not in unstated:
            if child.declared is not None:
                raise ContractError(f"{here!r} is declared twice.")
            child.declared = inside[child_name]
        inside[child_name] = _built(child, child_name, here)
    built = DataType(kind, fields=tuple(inside.values()))
    if node.declared is not None:
        return replace(node.declared, name=name, type=built)
    # A list with no items breaks no rule about its items, so only a struct inherits the need to be there.
    return Field(name, built, required=kind is Kind.STRUCT and any(child.required for child in built.fields))
