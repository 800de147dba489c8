"""Read one schema object of an ODCS document as a contract."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from importlib.resources import files
from operator import getitem
from pathlib import Path
from typing import Any

from jsonschema import Draft201909Validator, ValidationError

from airflow_provider_drift.checks.rules import bound_rules
from airflow_provider_drift.contracts.odcs.custom import (
    CLOSED,
    MODEL,
    RELATIONSHIPS,
    is_enforced,
    read_custom,
)
from airflow_provider_drift.contracts.odcs.freshness import is_freshness, read_freshness
from airflow_provider_drift.contracts.odcs.legacy import upgrade
from airflow_provider_drift.contracts.odcs.properties import children, name_in_data, read_property
from airflow_provider_drift.contracts.odcs.quality import unique_group
from airflow_provider_drift.contracts.odcs.rules import read_rule
from airflow_provider_drift.contracts.odcs.text import dump, parse, plain
from airflow_provider_drift.contracts.odcs.types import Property, logical_type
from airflow_provider_drift.contracts.quality.entries import arguments_of
from airflow_provider_drift.contracts.quality.sql import portable
from airflow_provider_drift.model.contract import Contract, NoFields, Relationship
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ContractError, suggest
from airflow_provider_drift.model.limits import MAX_RECORD_BYTES
from airflow_provider_drift.model.quality import Quality
from airflow_provider_drift.model.types import Kind, child_path

Document = Mapping[str, Any]
_STUB = {"name": "", "logicalType": "boolean"}
_DOCUMENTATION = (
    *("servers", "team", "roles", "support", "price", "context", "description", "tags"),
    *("authoritativeDefinitions", "customProperties", "contractCreatedTs"),
)
_UNKNOWN_KEY = ("additionalProperties", "unevaluatedProperties")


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


def validated(document: Any) -> Document:
    """The document in the latest version's terms. Only the parts that a gate reads must be valid."""
    if not isinstance(document, dict):
        raise ContractError("it is no ODCS document, which has the keys apiVersion, kind, id and version.")
    if (version := str(document.get("apiVersion"))).startswith("v2"):
        raise ContractError(f"ODCS {version} is not supported. Use v3.1.0 or v3.2.0.")
    if version.startswith("v3.0"):
        upgrade(document, _validator("DataQuality").is_valid)
    read = {key: value for key, value in document.items() if key not in _DOCUMENTATION}
    if isinstance(levels := read.get("slaProperties"), list):
        read["slaProperties"] = list(filter(is_freshness, levels))
    for definition, part, place in _parts(read, "", ""):
        errors = list(_validator(definition).iter_errors(part))
        if errors:
            # One bad value also makes the keys beside it count as unknown.
            error = min(errors, key=lambda error: (error.validator in _UNKNOWN_KEY, -len(error.path)))
            where = ".".join(filter(None, [place, *map(str, error.path)])) or "the top level"
            raise ContractError(f"it is not valid ODCS at {where}: {_explained(error)}")
    return document


def _parts(element: Any, definition: str, place: str) -> Iterator[tuple[str, Any, str]]:
    """Yield each element without those inside it. Validating them whole takes time exponential in depth."""
    if not isinstance(element, dict):
        yield definition, element, place
        return
    shallow, inside = dict(element), []
    key, holds = ("properties", "SchemaProperty") if definition else ("schema", "SchemaObject")
    if isinstance(element.get(key), list):
        shallow[key] = []
        for position, child in enumerate(element[key]):
            name = child.get("name", position) if isinstance(child, dict) else position
            inside.append((child, holds, f"{place}.{name}" if place else str(name)))
    if definition.endswith("Property"):
        if "items" in element:
            shallow["items"] = _STUB
            inside.append((element["items"], "SchemaItemProperty", f"{place}[]"))
        if isinstance(element.get("map"), dict):
            shallow["map"] = dict.fromkeys(element["map"], _STUB)
            inside += [
                (one, "SchemaItemProperty", f"{place}{{{side}}}") for side, one in element["map"].items()
            ]
        # logicalType is optional, yet without it the schema applies the demands of every type at once.
        shallow.setdefault("logicalType", logical_type(element) or "object")
    yield definition, shallow, place
    for child in inside:
        yield from _parts(*child)


@cache
def _schema() -> dict[str, Any]:
    return dict(json.loads(files("open_data_contract_standard").joinpath("schema.json").read_bytes()))


@cache
def _validator(definition: str) -> Draft201909Validator:
    if not definition:
        return Draft201909Validator(_schema())
    return Draft201909Validator({"$defs": _schema()["$defs"], "$ref": f"#/$defs/{definition}"})


def _keys(schema: Any) -> Iterator[str]:
    """Yield the keys that a part of the JSON Schema knows."""
    yield from schema.get("properties", ())
    for part in schema.get("allOf", []) + schema.get("oneOf", []):
        yield from _keys(part.get("then", part))
    if "$ref" in schema:
        yield from _keys(reduce(getitem, schema["$ref"].split("/")[1:], _schema()))


def _explained(error: ValidationError) -> str:
    if error.validator in _UNKNOWN_KEY:
        known = list(dict.fromkeys(_keys(error.schema)))
        keys: Any = error.instance
        if unknown := [key for key in keys if key not in known]:
            return f"unknown key {unknown[0]!r}. {suggest(unknown[0], known)}"
        misplaced = re.findall(r"'(\w+)'", error.message)
        return f"{' and '.join(misplaced)} cannot stand here, beside this type."
    if error.validator == "enum":
        choices: Any = error.validator_value
        return f"unknown value {str(error.instance)[:60]!r}. {suggest(error.instance, choices)}"
    if error.validator == "type" and error.validator_value == "string" and error.instance is not None:
        return f"{str(error.instance)[:60]} is not text. Put it in quotes."
    return f"{error.message if len(error.message) < 200 else '...' + error.message[-200:]}."


def read_odcs(
    given: str | os.PathLike[str] | Mapping[str, Any],
    *,
    name: str | None = None,
    model: Any = None,
    base_dir: str | os.PathLike[str] | None = None,
) -> Contract:
    """Read a path, YAML or JSON text, or a parsed document."""
    origin, folder = "The ODCS document", base_dir
    try:
        if isinstance(given, Mapping):
            document = plain(given)
        elif isinstance(given, str) and ("\n" in given or re.match(r'\s*\{\s*"', given)):
            document = parse(given)
        elif isinstance(given, str | os.PathLike):
            origin = os.fspath(given)
            file, path = file_of(origin, base_dir)
            document, folder, name = _opened(path), path.parent, name or origin[len(file) + 1 :] or None
        else:
            raise ContractError(f"give a path, text or a dict, not {given!r}.")
        document = validated(document)
        references = References(document, cache(lambda file: _referenced(file, folder)))
        return _contract(_chosen(document, name), references, model)
    except ContractError as error:
        raise ContractError(f"{origin}: {error}") from None


def file_of(given: str, base_dir: str | os.PathLike[str] | None) -> tuple[str, Path]:
    """Return the path without its ``#name``, and the file that it leads to."""
    picked = re.fullmatch(r"(?is)(.*?\.(?:ya?ml|json))#(.*)", given)
    file = picked[1] if picked else given
    return file, _located(file, base_dir)


def _located(path: str, base_dir: str | os.PathLike[str] | None) -> Path:
    if "://" in path:
        raise ContractError("a contract file must be local. Ship it with the DAG.")
    places = list(
        dict.fromkeys(os.path.abspath(os.path.join(folder, path)) for folder in (base_dir or "", ""))
    )
    for place in places:
        if os.path.isfile(place):
            return Path(place)
    raise ContractError(f"there is no such file. Looked for {' and '.join(places)}.")


def _opened(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise ContractError(f"it is larger than the limit of {MAX_RECORD_BYTES >> 20} MB.")
        return parse(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ContractError(f"it is not UTF-8 text, at byte {error.start}.") from None
    except OSError as error:
        raise ContractError(f"it cannot be read: {error.strerror}.") from None


def _referenced(file: str, folder: str | os.PathLike[str] | None) -> Document:
    return validated(_opened(_located(file, folder)))


def _chosen(document: Document, name: str | None) -> Property:
    objects: list[Property] = document.get("schema") or [{"name": document.get("name") or document["id"]}]
    names = [one["name"] for one in objects]
    if name is None:
        if len(objects) > 1:
            raise ContractError(
                f"it has {len(objects)} schema objects. Pick one, as in #{names[0]} after the path: "
                f"{', '.join(names[:30])}."
            )
        return objects[0]
    for key in ("name", "id", "physicalName"):
        found = [one for one in objects if one.get(key) == name]
        if len(found) > 1:
            raise ContractError(f"it has {len(found)} schema objects called {name!r}.")
        if found:
            return found[0]
    raise ContractError(f"it has no schema object {name!r}. {suggest(name, names)}")


def _contract(schema_object: Property, references: References, model: Any) -> Contract:
    name, document = schema_object["name"], references.document
    custom = read_custom(schema_object, CLOSED, MODEL, RELATIONSHIPS)
    if MODEL in custom and model is None:
        raise ContractError(
            f"{name}: the validators of the pydantic model {custom[MODEL]} cannot be enforced from a file. "
            "Use the model itself, or Contract.from_odcs(..., model=...)."
        )
    kept: list[Quality] = []
    fields = [
        read_property(prop, name_in_data(prop), name_in_data(prop), kept)
        for prop in schema_object.get("properties", ())
    ]
    contract = Contract(name, fields or NoFields(), closed=custom.get(CLOSED, False), model=model)
    contract = replace(contract, relationships=tuple(_spelt_out(custom.get(RELATIONSHIPS, []))))
    if key := _primary_key(schema_object):
        try:
            contract = replace(contract, primary_key=tuple(key))
        except ContractError:
            kept.append(Quality.unchecked(f"the primary key {', '.join(key)}, which is not one value a row"))
    for entry in filter(is_enforced, schema_object.get("quality", ())):
        contract = _with_entry(contract, entry, schema_object, kept)
    contract = _with_relationships(contract, schema_object, references, kept)
    kept += read_freshness(document, schema_object, lambda name: path_of(name, schema_object))
    return replace(contract, quality=tuple(_portable(one, schema_object, document) for one in kept))


def _with_entry(
    contract: Contract, entry: Property, schema_object: Property, kept: list[Quality]
) -> Contract:
    """Add a schema object's quality rule as a rule or a key, or else keep it."""
    with suppress(ContractError):
        if (rule := read_rule(entry)) and entry["name"] not in contract.rules:
            # Another author's query may have the form of ours, and still read more than one row.
            bound_rules(replace(contract, rules={entry["name"]: rule}))
            return replace(contract, rules={**contract.rules, entry["name"]: rule})
        if group := unique_group(entry):
            key = tuple(path_of(member, schema_object) for member in group)
            return replace(contract, unique=(*contract.unique, key))
    with suppress(ContractError):
        if "metric" in entry and (members := arguments_of(entry).get("properties")):
            paths = [path_of(str(member), schema_object).removesuffix("[]") for member in members]
            entry = {**entry, "arguments": {"properties": paths}}
    kept.append(Quality(entry))
    return contract


def _portable(quality: Quality, schema_object: Property, document: Document) -> Quality:
    # As it would be read back, where a parsed document has floats.
    entry = parse(dump(quality.entry))
    if entry.get("type") == "sql":
        names = [schema_object["name"], schema_object.get("physicalName") or schema_object["name"]]
        servers = [str(one.get("type")) for one in listed(document.get("servers")) if isinstance(one, dict)]
        entry["query"] = portable(entry["query"], names, servers)
    return Quality(entry, quality.field)


def _primary_key(schema_object: Property) -> list[str]:
    positions = {
        path: prop.get("primaryKeyPosition", -1)
        for path, _, prop in walk(schema_object)
        if prop.get("primaryKey")
    }
    return sorted(positions, key=lambda path: (positions[path] < 0, positions[path]))


def _with_relationships(
    contract: Contract, schema_object: Property, references: References, kept: list[Quality]
) -> Contract:
    owners = [(None, schema_object), *((path, prop) for path, _, prop in walk(schema_object))]
    for path, owner in owners:
        for link in filter(is_enforced, owner.get("relationships", ())):
            try:
                if path is None:
                    found = [references.of_object(contract.name, link)]
                else:
                    found = references.of_property(f"{path}[]" if "items" in owner else path, link)
                contract = replace(contract, relationships=(*contract.relationships, *found))
            except ContractError:
                # The cause stays out, since it may quote another file.
                what = f"the relationship to {', '.join(listed(link['to']))}, which cannot be followed"
                kept.append(Quality.unchecked(what, path, link))
    return contract


def _spelt_out(links: Any) -> list[Relationship]:
    """Read the relationships whose names do not fit the standard's references."""
    keys = {"fields", "to", "toFields"}
    if not (
        isinstance(links, list) and all(isinstance(link, dict) and link.keys() == keys for link in links)
    ):
        raise ContractError(f"{RELATIONSHIPS} is a list of entries with fields, to and toFields.")
    return [Relationship(link["fields"], link["to"], link["toFields"]) for link in links]
