"""Write a contract as ODCS.

Each rule is written once, under the standard's key if there is one, so that an edit of the file takes effect.
"""

from __future__ import annotations

import os
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from airflow_provider_drift.contracts.odcs.custom import (
    CLOSED,
    FIELD_OPTIONS,
    MODEL,
    RELATIONSHIPS,
    write_custom,
)
from airflow_provider_drift.contracts.odcs.freshness import write_freshness
from airflow_provider_drift.contracts.odcs.properties import LENGTH_WORDS, NUMERIC_OPTIONS
from airflow_provider_drift.contracts.odcs.rules import write_rule
from airflow_provider_drift.contracts.odcs.text import dump
from airflow_provider_drift.contracts.odcs.types import LOGICAL_TYPES, to_java
from airflow_provider_drift.model.contract import Contract, Relationship
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.quality import Quality
from airflow_provider_drift.model.type_notation import spell_type
from airflow_provider_drift.model.types import CONTAINERS, NUMBERS, Field, Kind, child_path

_VERSIONS = ("3.1", "3.2")
_WORD = r"[A-Za-z_][A-Za-z0-9_]*"


def write_odcs(
    contract: Contract, path: str | os.PathLike[str] | None = None, *, version: str = "3.2"
) -> str:
    short = str(version).removeprefix("v").removesuffix(".0")
    if short not in _VERSIONS:
        raise ConfigError(f"version is {' or '.join(map(repr, _VERSIONS))}, not {version!r}.")
    text = dump(
        {
            "apiVersion": f"v{short}.0",
            "kind": "DataContract",
            "id": contract.name,
            "version": "1.0.0",
            "status": "active",
            "schema": [_Writer(contract, has_enum_and_map=short != "3.1").schema_object()],
        }
        | _stated(slaProperties=write_freshness(contract.name, contract.quality))
    )
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text


class _Writer:
    def __init__(self, contract: Contract, *, has_enum_and_map: bool) -> None:
        self.contract = contract
        self.has_enum_and_map = has_enum_and_map
        self.unwritten = [one for one in contract.quality if not one.is_service_level]

    def quality_of(self, path: str | None) -> list[Any]:
        own = [one.entry for one in self.unwritten if one.field == path]
        self.unwritten = [one for one in self.unwritten if one.field != path]
        return own

    def schema_object(self) -> dict[str, Any]:
        contract = self.contract
        standard = [link for link in contract.relationships if self.fits_references(link)]
        spelt_out = [
            {"fields": list(link.fields), "to": link.to, "toFields": list(link.to_fields)}
            for link in contract.relationships
            if link not in standard
        ]
        custom = {
            CLOSED: contract.closed or None,
            MODEL: None if contract.model is None else contract.model.__qualname__,
            RELATIONSHIPS: spelt_out or None,
        }
        return {"name": contract.name, "logicalType": "object"} | _stated(
            properties=[self.member(field, field.name) for field in contract.fields],
            quality=[_none_of("duplicateValues", properties=list(group)) for group in contract.unique]
            + [write_rule(name, rule) for name, rule in contract.rules.items()]
            + self.quality_of(None)
            # 3.1 has no properties inside a map.
            + [Quality.unchecked(one.title, stated=one.entry).entry for one in self.unwritten],
            relationships=[
                {
                    "from": [f"{contract.name}.{path}" for path in link.fields],
                    "to": [f"{link.to}.{path}" for path in link.to_fields],
                }
                for link in standard
            ],
            customProperties=write_custom(custom),
        )

    def fits_references(self, link: Relationship) -> bool:
        owners_fit = all(re.fullmatch(_WORD, owner) for owner in (self.contract.name, link.to))
        return owners_fit and all(
            re.fullmatch(rf"{_WORD}(\.{_WORD})*", path) for path in link.fields + link.to_fields
        )

    def member(self, field: Field, path: str) -> dict[str, Any]:
        return {"name": field.name} | self.property(field, path)

    def property(self, field: Field, path: str) -> dict[str, Any]:
        key = self.contract.primary_key
        allowed = [_literal(value, field) for value in field.allowed or ()]
        as_enum = self.has_enum_and_map
        custom = {name: getattr(field, option) for name, option in FIELD_OPTIONS.items()}
        custom["driftAliases"] = list(field.aliases) or None
        custom |= {"driftGenerated": field.generated or None, "driftLax": field.lax or None}
        types, inside = self.typed(field, path)
        rules = _stated(
            description=field.description,
            required=field.required,
            unique=field.unique,
            primaryKey=path in key,
            primaryKeyPosition=key.index(path) + 1 if path in key else None,
            classification="confidential" if field.sensitive else None,
            logicalTypeOptions=_options(field),
            enum=[{"value": value} for value in allowed if as_enum],
            quality=[_none_of("invalidValues", validValues=allowed)] * bool(allowed and not as_enum)
            + self.quality_of(path),
            customProperties=write_custom(custom),
        )
        return types | rules | inside

    def typed(self, field: Field, path: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the keys that name the type, and those that hold the properties inside it."""
        kind = field.type.kind
        if kind is Kind.MAP and not self.has_enum_and_map:
            return {"logicalType": "object", "physicalType": spell_type(field.type)}, {}
        physical = kind.value if kind in CONTAINERS else str(field.type)
        types = {"logicalType": LOGICAL_TYPES[kind], "physicalType": physical}
        write = self.member if kind is Kind.STRUCT else self.property
        inside = {child.name: write(child, child_path(path, kind, child.name)) for child in field.type.fields}
        if kind is Kind.STRUCT:
            return types, {"properties": list(inside.values())}
        if kind is Kind.LIST:
            return types, {"items": inside["item"]}
        return types, _stated(map=inside)


def _options(field: Field) -> dict[str, Any]:
    kind, word = field.type.kind, LENGTH_WORDS.get(field.type.kind, "Length")
    options = {
        option: _literal(bound, field)
        for option, rule in NUMERIC_OPTIONS.items()
        if (bound := getattr(field, rule)) is not None
    }
    options |= {
        f"min{word}": field.min_length,
        f"max{word}": field.max_length,
        "pattern": field.pattern,
        "format": "uuid" if kind is Kind.UUID else field.format and to_java(field.format),
        "timezone": {Kind.TIMESTAMPTZ: True, Kind.TIMESTAMP: False}.get(kind),
    }
    return {option: value for option, value in options.items() if value is not None}


def _literal(text: str, field: Field) -> Any:
    if field.type.kind is Kind.BOOLEAN:
        return text == "true"
    if field.type.kind not in NUMBERS:
        return text
    number = Decimal(text)
    return int(number) if number == int(number) else number


def _none_of(metric: str, **arguments: Any) -> dict[str, Any]:
    return {"type": "library", "metric": metric, "mustBe": 0, "arguments": arguments}


def _stated(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value or value == ""}
