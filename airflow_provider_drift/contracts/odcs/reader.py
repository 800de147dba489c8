"""Read one schema object of an ODCS document as a contract."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from airflow_provider_drift.contracts.odcs.custom import (
    CLOSED,
    MODEL,
    RELATIONSHIPS,
    is_enforced,
    read_custom,
)
from airflow_provider_drift.contracts.odcs.properties import Refusals, name_in_data, read_property
from airflow_provider_drift.contracts.odcs.quality import unique_group
from airflow_provider_drift.contracts.odcs.relationships import Document, References, path_of, walk
from airflow_provider_drift.contracts.odcs.text import parse, plain
from airflow_provider_drift.contracts.odcs.types import Property
from airflow_provider_drift.contracts.odcs.validation import validate
from airflow_provider_drift.model.contract import Contract, Relationship
from airflow_provider_drift.model.errors import ContractError, suggest
from airflow_provider_drift.model.limits import MAX_RECORD_BYTES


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
        validate(document)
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
    try:
        document: Document = _opened(_located(file, folder))
        validate(document)
    except ContractError as error:
        raise ContractError(f"the relationship leads to {file}: {error}") from None
    return document


def _chosen(document: Document, name: str | None) -> Property:
    objects: list[Property] = document.get("schema", [])
    names = [one["name"] for one in objects]
    if not objects:
        raise ContractError("it has no schema, so it would check nothing.")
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
    name, refusals = schema_object["name"], Refusals()
    custom = read_custom(schema_object, CLOSED, MODEL, RELATIONSHIPS)
    fields = [
        read_property(prop, name_in_data(prop), name_in_data(prop), refusals)
        for prop in schema_object.get("properties", ())
    ]
    unique = []
    for rule in schema_object.get("quality", ()):
        with refusals.about(name):
            if group := unique_group(rule):
                unique.append([path_of(member, schema_object) for member in group])
    relationships = _relationships(schema_object, references, refusals)
    if MODEL in custom and model is None:
        refusals.append(
            f"{name}: the validators of the pydantic model {custom[MODEL]} cannot be enforced from a file. "
            "Use the model itself, or Contract.from_odcs(..., model=...)."
        )
    if refusals:
        raise ContractError("\n".join(refusals))
    return Contract(
        name,
        fields,
        primary_key=_primary_key(schema_object),
        unique=unique,
        relationships=relationships + _spelt_out(custom.get(RELATIONSHIPS, [])),
        closed=custom.get(CLOSED, False),
        model=model,
    )


def _primary_key(schema_object: Property) -> list[str]:
    positions = {
        path: prop.get("primaryKeyPosition", -1)
        for path, _, prop in walk(schema_object)
        if prop.get("primaryKey")
    }
    return sorted(positions, key=lambda path: (positions[path] < 0, positions[path]))


def _relationships(schema_object: Property, references: References, refusals: Refusals) -> list[Relationship]:
    found = []
    for link in schema_object.get("relationships", ()):
        with refusals.about(schema_object["name"]):
            if is_enforced(link):
                found.append(references.of_object(schema_object["name"], link))
    for path, _, prop in walk(schema_object):
        for link in prop.get("relationships", ()):
            with refusals.about(path):
                if is_enforced(link):
                    found += references.of_property(f"{path}[]" if "items" in prop else path, link)
    return found


def _spelt_out(links: Any) -> list[Relationship]:
    """Read the relationships whose names do not fit the standard's references."""
    keys = {"fields", "to", "toFields"}
    if not (
        isinstance(links, list) and all(isinstance(link, dict) and link.keys() == keys for link in links)
    ):
        raise ContractError(f"{RELATIONSHIPS} is a list of entries with fields, to and toFields.")
    return [Relationship(link["fields"], link["to"], link["toFields"]) for link in links]
