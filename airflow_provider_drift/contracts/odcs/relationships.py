"""Resolve the references by which ODCS names properties."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from airflow_provider_drift.contracts.odcs.properties import children
from airflow_provider_drift.contracts.odcs.types import Property
from airflow_provider_drift.model.contract import Relationship
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ContractError, suggest
from airflow_provider_drift.model.types import Kind, child_path

Document = Mapping[str, Any]


def walk(parent: Property, path: str = "", dotted: str = "") -> Iterator[tuple[str, str, Property]]:
    """Yield every property at any depth with our path to it and the dotted name that ODCS knows it by."""
    for kind, name, prop in children(parent):
        here = child_path(path, kind, name)
        known_as = child_path(dotted, kind, prop["name"]) if kind is Kind.STRUCT else dotted
        yield here, known_as, prop
        yield from walk(prop, here, known_as)


def path_of(name: str, schema_object: Property) -> str:
    """Return our path to the property of this name, which may also be a path already."""
    found = list(walk(schema_object))
    # A list's items come after the list, and are what a key means by its name.
    paths = {path: path for path, _, _ in found} | {dotted: path for path, dotted, _ in found}
    paths |= {path: path for path, dotted, prop in found if path == dotted and not any(children(prop))}
    if name not in paths:
        raise ContractError(f"{schema_object['name']} has no property {name!r}. {suggest(name, paths)}")
    return paths[name]


class References:
    """Reads the relationships of one document.

    :param open_beside: opens another document by its path from this one.
    """

    def __init__(self, document: Document, open_beside: Callable[[str], Document]) -> None:
        self.document = document
        self.open_beside = open_beside

    def of_property(self, path: str, link: Mapping[str, Any]) -> list[Relationship]:
        return [Relationship((path,), to, (field,)) for to, field in map(self.resolve, listed(link["to"]))]

    def of_object(self, name: str, link: Mapping[str, Any]) -> Relationship:
        sources, targets = ([self.resolve(one) for one in listed(link[side])] for side in ("from", "to"))
        if {owner for owner, _ in sources} != {name}:
            raise ContractError(f"the relationship from {link['from']} must start in {name}.")
        if len({owner for owner, _ in targets}) > 1:
            raise ContractError(f"the relationship to {link['to']} must end in one schema object.")
        return Relationship(tuple(path for _, path in sources), targets[0][0], tuple(p for _, p in targets))

    def resolve(self, reference: str) -> tuple[str, str]:
        """Return the name of the schema object, and our path to the property in it."""
        if "/" not in reference:
            owner, _, name = reference.partition(".")
            for schema_object in self.document.get("schema", ()):
                if schema_object["name"] == owner:
                    return owner, path_of(name, schema_object)
            # The object is another contract's, which the gate finds among its sources.
            return owner, name
        file, _, pointer = reference.rpartition("#")
        if "://" in file:
            raise ContractError(f"{reference} cannot be followed: contracts are not downloaded.")
        return _follow(self.open_beside(file) if file else self.document, pointer.strip("/").split("/"))


def _follow(document: Document, steps: list[str]) -> tuple[str, str]:
    sections, keys = steps[::2], steps[1::2]
    if len(keys) < 2 or sections != ["schema"] + ["properties"] * (len(keys) - 1):
        raise ContractError(f"{'/'.join(steps)} does not lead to a property.")
    names, element = [], document
    for section, key in zip(sections, keys, strict=True):
        candidates = element.get("items", element).get(section, ())
        by_key = {one["name"]: one for one in candidates} | {
            one["id"]: one for one in candidates if "id" in one
        }
        if key not in by_key:
            raise ContractError(f"{'/'.join(steps)} leads nowhere at {key!r}. {suggest(key, by_key)}")
        element = by_key[key]
        names.append(element)
    owner, *properties = names
    return owner["name"], path_of(".".join(prop["name"] for prop in properties), owner)
