"""A contract's rules as ODCS quality entries of the type ``sql``, which other tools can run too."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from airflow_provider_drift.model.rule import Rule

# What stands before and after the condition.
_COUNT = ("SELECT COUNT(*) FROM {object} WHERE NOT (", ")")
_SHARE = ("SELECT AVG(CASE WHEN NOT (", ") THEN 1.0 ELSE 0.0 END) FROM {object}")
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*[\s\S]*?\*/|[()]""")
_SEVERITIES = {"critical": "error", "medium": "warning", "low": "info"}


def write_rule(name: str, rule: Rule) -> dict[str, Any]:
    before, after = _SHARE if rule.max_share else _COUNT
    # A comment would swallow the rest of its line.
    query = before + rule.sql + "\n" * ("--" in rule.sql) + after
    limit = Decimal(str(rule.max_share)) if rule.max_share else rule.max_rows
    threshold = {"mustBeLessOrEqualTo": limit} if limit else {"mustBe": 0}
    return {"name": name, "type": "sql", "query": query, **threshold, "severity": _SEVERITIES[rule.severity]}


def read_rule(entry: Mapping[str, Any]) -> Rule | None:
    """The rule of an entry in the form that ``write_rule`` gives. None for any other entry."""
    severity = {word: ours for ours, word in _SEVERITIES.items()}.get(entry.get("severity", "error"))
    limit = 0 if entry.get("mustBe") == 0 else entry.get("mustBeLessOrEqualTo")
    if not (entry.get("name") and severity) or limit is None or entry.get("unit", "rows") != "rows":
        return None
    query = entry.get("query", "").strip()
    for (before, after), option in ((_COUNT, "max_rows"), (_SHARE, "max_share")):
        if query.startswith(before) and query.endswith(after):
            sql = query[len(before) : -len(after)]
            return Rule(sql, severity=severity, **{option: limit}) if _is_whole(sql) else None
    return None


def _is_whole(sql: str) -> bool:
    """Whether the brackets around it belong together, as those of ``NOT (a) OR (b)`` do not."""
    depth = 0
    for token in _TOKEN.findall(sql):
        depth += {"(": 1, ")": -1}.get(token, 0)
        if depth < 0:
            return False
    return True
