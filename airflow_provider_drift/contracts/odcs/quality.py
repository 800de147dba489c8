"""Reads ODCS quality rules as rules of fields, where they apply to every row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from airflow_provider_drift.contracts.odcs.custom import ENFORCE, is_enforced
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import checked
from airflow_provider_drift.model.types import TEXTS, Field

Rule = Mapping[str, Any]

_ADVISORY = ("info", "warn", "warning", "low", "minor", "medium")
_ARGUMENTS = {
    "nullValues": (),
    "missingValues": ("missingValues",),
    "invalidValues": ("validValues", "pattern"),
    "duplicateValues": (),
}


def with_quality(field: Field, rule: Rule) -> Field:
    """Add a property's rule, which has a metric, to its field."""
    metric = rule["metric"]
    if metric not in _ARGUMENTS:
        raise _refusal(rule, "belongs to the schema object")
    _check_strictness(rule)
    arguments = _arguments(rule, *_ARGUMENTS[metric])
    if metric == "nullValues":
        return replace(field, required=True)
    if metric == "duplicateValues":
        return replace(field, unique=True)
    if metric == "missingValues":
        missing = arguments.get("missingValues", [None, ""])
        if any(value not in (None, "") for value in missing):
            raise _refusal(rule, "forbids values other than null and empty text")
        if "" in missing and field.type.kind in TEXTS:
            field = replace(field, min_length=field.min_length or 1)
        return replace(field, required=field.required or None in missing)
    if not arguments:
        raise _refusal(rule, "gives neither validValues nor a pattern")
    if len(arguments) > 1:
        raise _refusal(rule, "gives both validValues and a pattern, and does not say how they combine")
    if "pattern" in arguments:
        return with_pattern(field, arguments["pattern"])
    return with_allowed(field, arguments["validValues"])


def unique_group(rule: Rule) -> list[str] | None:
    """Return the properties that a schema object's rule makes unique together, if it does."""
    metric = metric_of(rule)
    if metric is None:
        return None
    if metric == "rowCount":
        _arguments(rule)
        # A source without rows is an issue already.
        if _threshold(rule) in [("mustBeGreaterThan", 0), ("mustBeGreaterOrEqualTo", 1), ("mustNotBe", 0)]:
            return None
        raise _refusal(rule, "is about the number of rows")
    if metric != "duplicateValues":
        raise _refusal(rule, "belongs to a property")
    _check_strictness(rule)
    names = _arguments(rule, "properties").get("properties")
    if not names:
        raise _refusal(rule, "does not list its properties")
    return [str(name) for name in names]


def with_pattern(field: Field, pattern: str) -> Field:
    if field.pattern not in (None, pattern):
        raise ContractError("two patterns, or a pattern and a format, cannot both be enforced. Keep one.")
    return replace(field, pattern=pattern)


def with_allowed(field: Field, values: list[Any]) -> Field:
    """Allow only what every list allows. Whether null is allowed is said by ``required``."""
    unruled = Field(field.name, field.type, allowed=tuple(value for value in values if value is not None))
    allowed = checked(unruled).allowed or ()
    earlier = set(field.allowed or allowed)
    return replace(field, allowed=tuple(value for value in allowed if value in earlier))


def metric_of(rule: Rule) -> str | None:
    """Return the metric, or nothing for prose and for a rule that is left to another tool."""
    if not is_enforced(rule):
        return None
    if rule.get("type") in ("sql", "custom"):
        raise _refusal(rule, f"needs {rule.get('engine', 'a database')} to run")
    return rule.get("metric")


def _threshold(rule: Rule) -> tuple[str, Any]:
    return next((key, value) for key, value in rule.items() if key.startswith("must"))


def _check_strictness(rule: Rule) -> None:
    tolerates_none = [("mustBe", 0), ("mustBeLessOrEqualTo", 0)]
    if rule.get("unit", "rows") == "rows":
        tolerates_none.append(("mustBeLessThan", 1))
    if _threshold(rule) not in tolerates_none:
        raise _refusal(rule, "tolerates some bad rows, and a contract's rules hold for every row")
    if rule.get("severity", "").lower() in _ADVISORY:
        raise _refusal(rule, f"has the severity {rule['severity']}, and a contract's rules block the load")


def _arguments(rule: Rule, *known: str) -> Mapping[str, Any]:
    arguments: Mapping[str, Any] = rule.get("arguments", {})
    for name, value in arguments.items():
        if name not in known:
            raise _refusal(rule, f"has the unknown argument {name!r}")
        if not isinstance(value, str if name == "pattern" else list):
            raise _refusal(rule, f"has a malformed {name}")
    return arguments


def _refusal(rule: Rule, reason: str) -> ContractError:
    what = f"{rule['metric']} {' '.join(map(str, _threshold(rule)))}" if "metric" in rule else rule["type"]
    named = f" ({rule.get('name') or rule['id']})" if rule.get("name") or rule.get("id") else ""
    return ContractError(
        f"the quality rule '{what}'{named} cannot be enforced: it {reason}. "
        f"If another tool checks it, give it the custom property {ENFORCE}: false."
    )
