"""Reads and writes the service levels that limit the age of the newest row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from airflow_provider_drift.contracts.odcs.custom import is_enforced
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.quality import Quality

_PROPERTIES = ("freshness", "latency", "ly")


def is_freshness(level: Any) -> bool:
    return isinstance(level, Mapping) and str(level.get("property")).lower() in _PROPERTIES


def read_freshness(
    document: Mapping[str, Any], schema_object: Mapping[str, Any], path_of: Callable[[str], str]
) -> Iterator[Quality]:
    """Yield the levels that are about this object, or that do not say which object they are about."""
    for level in filter(is_enforced, filter(is_freshness, document.get("slaProperties", ()))):
        entry = {key: value for key, value in level.items() if key != "element"}
        elements = level.get("element") or document.get("slaDefaultElement") or ""
        for element in (one.strip() for one in elements.split(",")):
            owner, name = _split(element, [schema_object, *document.get("schema", ())])
            if owner is not None and owner is not schema_object:
                continue
            try:
                yield Quality(entry, path_of(name))
            except ContractError:
                whose = f"of {element}, which is no property" if element else "that names no property"
                yield Quality.unchecked(f"{level['property']} {whose}", stated=level)


def _split(element: str, objects: list[Mapping[str, Any]]) -> tuple[Mapping[str, Any] | None, str]:
    for one in objects:
        for name in filter(None, map(one.get, ("name", "physicalName", "id"))):
            if f"{element}.".startswith(f"{name}."):
                return one, element[len(name) + 1 :] or element
    return None, element


def write_freshness(name: str, quality: tuple[Quality, ...]) -> list[dict[str, Any]]:
    return [{**one.entry, "element": f"{name}.{one.field}"} for one in quality if one.is_service_level]
