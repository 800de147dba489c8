"""Reads and writes our custom properties, for rules that ODCS has no key for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_provider_drift.model.errors import ContractError, suggest

FIELD_OPTIONS = {
    "driftPresent": "present",
    "driftClosed": "closed",
    "driftDecimalMark": "decimal_mark",
    "driftDefault": "default",
    "driftGenerated": "generated",
    "driftNative": "native",
    "driftUnjudged": "unjudged",
    "driftLax": "lax",
    "driftAliases": "aliases",
}
CLOSED = "driftClosed"
MODEL = "driftModel"
RELATIONSHIPS = "driftRelationships"
ENFORCE = "driftEnforce"


def read_custom(element: Mapping[str, Any], *known: str) -> dict[str, Any]:
    """Return our custom properties. A misspelt one is an error, since it would be a rule ignored."""
    ours: dict[str, Any] = {}
    for entry in element.get("customProperties", ()):
        name = str(entry.get("property"))
        if name.startswith("drift") and name[5:6].isupper():
            if name not in known or name in ours:
                raise ContractError(f"the custom property {name} cannot stand here. {suggest(name, known)}")
            ours[name] = entry["value"]
    return ours


def write_custom(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"property": name, "value": value} for name, value in values.items() if value is not None]


def is_enforced(rule: Mapping[str, Any]) -> bool:
    """Whether a quality rule or relationship is ours to check. Its author may leave it to another tool."""
    return read_custom(rule, ENFORCE).get(ENFORCE) is not False
