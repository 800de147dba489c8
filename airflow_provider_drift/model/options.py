"""The options that every gate takes, whether an operator, a function or a command runs it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from airflow_provider_drift.model.checks import require_positive
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import Severity

MAX_SAMPLES = 10_000


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    """The options that ``run_checks`` documents. A report stores them, so that a recheck uses them too."""

    fail_on: str = "critical"
    engine: Any = None
    severity: Any = None
    severities: Mapping[str, str] | None = None
    samples: int = 20
    memory_limit: str | int | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        require_positive(threads=self.threads)
        Severity.parse_filter([self.fail_on, *(self.severities or {}).values()])
        Severity.parse_filter(self.severity)
        if not isinstance(self.samples, int) or not 0 <= self.samples <= MAX_SAMPLES:
            raise ConfigError(f"samples lies between 0 and {MAX_SAMPLES:,}. For all rows, use evidence=.")


GATE_OPTIONS = tuple(field.name for field in fields(GateOptions))


def gate_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Pick a gate's options out of other values, such as an operator's attributes."""
    return {name: values[name] for name in GATE_OPTIONS if name in values}
