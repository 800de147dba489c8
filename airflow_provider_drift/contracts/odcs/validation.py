"""Hold a document against the standard's JSON Schema."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from jsonschema import Draft201909Validator, ValidationError

from airflow_provider_drift.contracts.odcs.types import logical_type
from airflow_provider_drift.model.errors import ContractError, suggest

_STUB = {"name": "", "logicalType": "boolean"}
_UNKNOWN_KEY = ("additionalProperties", "unevaluatedProperties")


def validate(document: Any) -> None:
    if not isinstance(document, dict):
        raise ContractError("it is no ODCS document, which has the keys apiVersion, kind, id and version.")
    if str(document.get("apiVersion")).startswith("v2"):
        raise ContractError(f"ODCS {document['apiVersion']} is not supported. Use v3.1.0 or v3.2.0.")
    for definition, part, place in _parts(document, "", ""):
        errors = list(_validator(definition).iter_errors(part))
        if errors:
            # One bad value also makes the keys beside it count as unknown.
            error = min(errors, key=lambda error: (error.validator in _UNKNOWN_KEY, -len(error.path)))
            where = ".".join(filter(None, [place, *map(str, error.path)])) or "the top level"
            raise ContractError(f"it is not valid ODCS at {where}: {_explained(error)}")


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
        yield from _keys(_schema()["$defs"][schema["$ref"].rpartition("/")[2]])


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
