"""The parts of an ODCS quality rule or service level: severity, threshold, arguments and age."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.issue import CRITICAL, MINIMAL, WARNING, Severity
from airflow_provider_drift.model.quality import Quality

_SEVERITIES = dict.fromkeys(("warning", "warn", "medium", "minor"), WARNING) | dict.fromkeys(
    ("info", "low"), MINIMAL
)
_ARGUMENTS = {
    "missingValues": ("missingValues",),
    "invalidValues": ("validValues", "pattern"),
    "duplicateValues": ("properties",),
}
# Each with the words for it.
_OPERATORS: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "mustBe": ("be {}", lambda value, limit: value == limit),
    "mustNotBe": ("not be {}", lambda value, limit: value != limit),
    "mustBeGreaterThan": ("be above {}", lambda value, limit: value > limit),
    "mustBeGreaterOrEqualTo": ("be at least {}", lambda value, limit: value >= limit),
    "mustBeLessThan": ("be below {}", lambda value, limit: value < limit),
    "mustBeLessOrEqualTo": ("be at most {}", lambda value, limit: value <= limit),
    "mustBeBetween": ("be from {} to {}", lambda value, ends: min(ends) <= value <= max(ends)),
    "mustNotBeBetween": ("not be from {} to {}", lambda value, ends: not min(ends) <= value <= max(ends)),
}
_SECONDS = {
    word: seconds
    for seconds, words in {
        0.001: "ms millisecond milliseconds",
        1: "s sec second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        7 * 86400: "w week weeks",
        31 * 86400: "mo month months",
        366 * 86400: "y yr year years",
    }.items()
    for word in words.split()
}
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]+)?)"
_ISO_UNITS = ("y", "mo", "w", "d", "h", "m", "s")
_ISO_DURATION = "p{}{}{}{}(?:t{}{}{})?".format(*(f"(?:{_AMOUNT}{unit[0]})?" for unit in _ISO_UNITS))


def severity_of(entry: Mapping[str, Any]) -> Severity:
    """The standard leaves the words open. One that we do not know blocks."""
    return _SEVERITIES.get(entry.get("severity", "").strip().lower(), CRITICAL)


def arguments_of(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    arguments: Mapping[str, Any] = entry.get("arguments", {})
    for name, value in arguments.items():
        if name not in _ARGUMENTS.get(entry["metric"], ()):
            raise ContractError(f"it has the unknown argument {name!r}")
        is_list = isinstance(value, list) and not any(isinstance(one, list | dict) for one in value)
        if not (isinstance(value, str) if name == "pattern" else is_list):
            raise ContractError(f"its {name} is malformed")
    return arguments


def is_percent(entry: Mapping[str, Any]) -> bool:
    """Whether a metric is a share of the rows. A query gives its number in whatever unit it states."""
    unit = entry.get("unit", "rows").strip().lower() if "metric" in entry else "rows"
    if unit not in ("rows", "row", "count", "percent", "percentage", "%"):
        raise ContractError(f"it has the unknown unit {unit!r}")
    return unit.startswith(("percent", "%"))


def _exact(value: Any) -> Any:
    """Numbers compare by their digits, however they are held. Anything else compares as text."""
    if isinstance(value, list):
        return list(map(_exact, value))
    text = str(int(value) if isinstance(value, bool) else value)
    return Decimal(text) if re.fullmatch(grammar.NUMBER, text) else text


def is_numeric(threshold: tuple[str, Any]) -> bool:
    return "Between" in threshold[0] or isinstance(_exact(threshold[1]), Decimal)


def meets(value: Any, threshold: tuple[str, Any]) -> bool:
    operator, limit = threshold
    if value is None or value != value:
        return False
    try:
        return _OPERATORS[operator][1](_exact(value), _exact(limit))
    except TypeError:
        return False


def spelled(threshold: tuple[str, Any]) -> str:
    operator, limit = threshold
    return f"must {_OPERATORS[operator][0].format(*(limit if 'Between' in operator else [limit]))}"


def counts_within(threshold: tuple[str, Any]) -> tuple[int, int | None] | None:
    """The least and the greatest count that meet a threshold, if all between them do."""
    operator, limit = threshold[0], _exact(threshold[1])
    low: int = 0
    high: int | None = None
    if operator == "mustBeBetween":
        low, high = math.ceil(min(limit)), math.floor(max(limit))
    elif not isinstance(limit, Decimal) or (operator == "mustNotBe" and limit):
        return None
    elif operator in ("mustBeGreaterThan", "mustNotBe"):
        low = math.floor(limit) + 1
    elif operator == "mustBeLessThan":
        high = math.ceil(limit) - 1
    else:
        low = 0 if operator == "mustBeLessOrEqualTo" else math.ceil(limit)
        high = None if operator == "mustBeGreaterOrEqualTo" else math.floor(limit)
    low = max(low, 0)
    return (low, high) if high is None or low <= high else None


def tolerated(quality: Quality) -> dict[str, Any] | None:
    """The options of a ``Rule`` that lets as many rows fail. None if the threshold is no upper limit."""
    if (threshold := quality.threshold) is None or (counts := counts_within(threshold)) is None:
        return None
    if counts[0] or counts[1] is None or not meets(0, threshold):
        return None
    if not is_percent(quality.entry):
        return {"max_rows": counts[1]} if counts[1] else {}
    limit = _exact(threshold[1])
    share = (max(limit) if isinstance(limit, list) else limit) / 100
    # A rule's share may be reached. This is less than one row of any batch.
    share -= Decimal("1e-14") * (threshold[0] == "mustBeLessThan")
    return None if not 0 <= share < 1 else {"max_share": share} if share else {}


def age_of(level: Mapping[str, Any]) -> timedelta:
    """Read ``value: 4`` with ``unit: d``, ``value: 24h``, or ``value: PT24H``."""
    text = f"{level['value']}{level.get('unit', '')}".replace(" ", "").lower()
    if iso := re.fullmatch(_ISO_DURATION, str(level["value"]).lower()):
        parts = [(amount, unit) for amount, unit in zip(iso.groups(), _ISO_UNITS, strict=True) if amount]
    else:
        parts = re.findall(rf"^{_AMOUNT}([a-z]+)$", text)
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ContractError(f"{text!r} is no length of time")
    # Longer limits would reach back before the year 1.
    seconds = min(sum(float(amount) * _SECONDS[unit] for amount, unit in parts), 1000 * _SECONDS["y"])
    return timedelta(seconds=seconds)
