"""Small values about a run: its task instance, its actor, its time and its progress."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

from airflow_provider_drift.model.errors import ConfigError

# A gate pushes an XCom of this key once its report is in the store.
STORED_KEY = "drift_stored"
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Progress(NamedTuple):
    source: str
    # What its parts are called, how many it has, and how many of them have given rows.
    unit: str
    parts: int
    begun: int
    rows: int


OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class RunRef:
    """One try of an Airflow task instance."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    try_number: int = 1

    def __str__(self) -> str:
        index = f"[{self.map_index}]" if self.map_index >= 0 else ""
        return f"{self.dag_id}.{self.task_id}{index} in {self.run_id}"


def actor_of(run: RunRef | None) -> str:
    return str(run or "a run outside any DAG")


def require_person(by: object) -> None:
    if not isinstance(by, str) or not by.strip():
        raise ConfigError("by names the person who acts, and cannot be empty.")


def instant(argument: str, value: Any) -> datetime | None:
    """Read a datetime, a date or ISO 8601 text, in UTC unless it names a zone."""
    if value is None:
        return None
    try:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
    except (TypeError, ValueError):
        raise ConfigError(f"{argument} is a datetime or ISO 8601 text, not {value!r}.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def zone_name(zone: object) -> str:
    """A fixed offset has no summer time, so UTC serves for it."""
    return getattr(zone, "key", None) or "UTC"


def span_of(text: str) -> timedelta | None:
    """Read text such as 30m, 12h, 7d or 2w."""
    span = re.fullmatch(r"(\d{1,5})([mhdw])", text)
    return timedelta(**{_UNITS[span[2]]: int(span[1])}) if span else None


def ages_of(texts: Iterable[str]) -> dict[str, timedelta]:
    """Read ``fresh`` from texts such as ordered=1d."""
    ages = {}
    for text in texts:
        name, _, span = text.rpartition("=")
        if not name or (age := span_of(span.strip())) is None:
            raise ConfigError(f"{text!r} is not a column with an age, such as ordered=1d or seen=90m.")
        ages[name] = age
    return ages
