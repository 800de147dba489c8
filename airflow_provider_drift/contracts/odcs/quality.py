"""Reads ODCS quality rules as options of fields and as keys, where they block on any bad row."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from airflow_provider_drift.contracts.quality.entries import arguments_of, severity_of, tolerated
from airflow_provider_drift.contracts.re2 import re2_complaint
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import checked
from airflow_provider_drift.model.issue import CRITICAL
from airflow_provider_drift.model.patterns import check_pattern
from airflow_provider_drift.model.quality import Quality
from airflow_provider_drift.model.types import TEXTS, Field

Entry = Mapping[str, Any]


def _is_strict(entry: Entry) -> bool:
    return "metric" in entry and severity_of(entry) is CRITICAL and tolerated(Quality(entry)) == {}


def with_quality(field: Field, entry: Entry) -> Field | None:
    """The field with a property's rule. None if its options cannot say the same."""
    try:
        ruled = _ruled(field, entry["metric"], arguments_of(entry)) if _is_strict(entry) else None
        return ruled and checked(ruled)
    except ContractError:
        return None


def _ruled(field: Field, metric: str, arguments: Entry) -> Field | None:
    if metric == "nullValues":
        return replace(field, required=True)
    if metric == "duplicateValues" and not arguments:
        return replace(field, unique=True)
    if metric == "missingValues":
        missing = arguments.get("missingValues", [None, ""])
        if any(value not in (None, "") for value in missing):
            return None
        if "" in missing and field.type.kind in TEXTS:
            field = replace(field, min_length=field.min_length or 1)
        return replace(field, required=field.required or None in missing)
    if metric != "invalidValues" or not arguments:
        return None
    if "pattern" in arguments:
        field = with_pattern(field, arguments["pattern"])
    return with_allowed(field, arguments["validValues"]) if "validValues" in arguments else field


def unique_group(entry: Entry) -> list[str]:
    """Return the properties that a schema object's rule makes unique together, if it does."""
    with suppress(ContractError):
        if _is_strict(entry) and entry["metric"] == "duplicateValues":
            return [str(name) for name in arguments_of(entry).get("properties", ())]
    return []


def with_pattern(field: Field, pattern: str) -> Field:
    if field.pattern not in (None, pattern):
        raise ContractError("a field has one pattern.")
    check_pattern(pattern)
    if complaint := re2_complaint(pattern):
        raise ContractError(f"RE2 refuses {pattern!r}: {complaint}.")
    return replace(field, pattern=pattern)


def with_allowed(field: Field, values: list[Any]) -> Field:
    """Allow only what every list allows. Whether null is allowed is said by ``required``."""
    unruled = Field(field.name, field.type, allowed=tuple(value for value in values if value is not None))
    allowed = checked(unruled).allowed or ()
    earlier = set(field.allowed or allowed)
    return replace(field, allowed=tuple(value for value in allowed if value in earlier))
