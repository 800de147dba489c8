"""Restates what ODCS 3.0 spells in its own way, since the later JSON Schemas refuse it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow_provider_drift.model.quality import Quality

_METRICS = {
    "nullCheck": "nullValues",
    "nullCount": "nullValues",
    "missingCount": "missingValues",
    "duplicateCount": "duplicateValues",
    "validValues": "invalidValues",
    "invalidCount": "invalidValues",
} | {name: name for name in ("nullValues", "missingValues", "invalidValues", "duplicateValues", "rowCount")}
# Names of version 2, which files that were converted from it still have.
_FORMER_KEYS = {"isUnique": "unique", "isPrimaryKey": "primaryKey", "isPrimary": "primaryKey"}


def upgrade(element: Any, is_valid_rule: Callable[[Any], bool]) -> None:
    """Change an element, and those inside it, in place. What is malformed is left for validation to name."""
    if not isinstance(element, dict):
        return
    for former, key in _FORMER_KEYS.items():
        if former in element and key not in element:
            element[key] = element.pop(former)
    if isinstance(element.get("isNullable"), bool) and "required" not in element:
        element["required"] = not element.pop("isNullable")
    if isinstance(options := element.get("logicalTypeOptions"), dict):
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(options.get(flag), bool) and options.pop(flag) and bound in options:
                options[flag] = options.pop(bound)
    if isinstance(rules := element.get("quality"), list):
        rules[:] = [_rule(rule, is_valid_rule) if isinstance(rule, dict) else rule for rule in rules]
    for key in ("schema", "properties"):
        for inner in element[key] if isinstance(element.get(key), list) else ():
            upgrade(inner, is_valid_rule)
    upgrade(element.get("items"), is_valid_rule)


def _rule(stated: dict[str, Any], is_valid_rule: Callable[[Any], bool]) -> Any:
    rule = dict(stated)
    if metric := _METRICS.get(str(rule.get("rule"))):
        del rule["rule"]
        rule.setdefault("metric", metric)
        if "validValues" in rule:
            rule.setdefault("arguments", {"validValues": rule.pop("validValues")})
        if metric != "rowCount" and Quality(rule).threshold is None:
            rule["mustBe"] = 0
    if is_valid_rule(rule):
        return rule
    # 3.0 lets a rule have any name and any keys.
    what = stated.get("name") or stated.get("rule") or f"{stated.get('type', 'library')} rule"
    kept = Quality.unchecked(str(what), stated=stated).entry
    return {**kept, "customProperties": stated.get("customProperties", [])}
