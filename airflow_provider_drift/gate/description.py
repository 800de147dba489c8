"""What a report keeps of its gate, so that the checks can run again without their DAG."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from typing import Any

from airflow_provider_drift.gate.options import Options, Outcome
from airflow_provider_drift.gate.plain import Reader, Writer
from airflow_provider_drift.model.checks import Check, DatatypeValidation
from airflow_provider_drift.model.errors import ConfigError

log = logging.getLogger(__name__)
FORMAT_VERSION = 2
_OPTIONS = ("fail_on", "engine", "severity", "severities", "samples", "memory_limit", "threads")


@dataclass(frozen=True)
class Restored:
    checks: list[Check]
    options: dict[str, Any]
    # The working directory, if a source's path is relative to it.
    folder: str | None
    # Why a check is left out, by its name in the report.
    refusals: dict[str, str]


def describe(outcome: Outcome, options: Options) -> dict[str, Any]:
    """Never raises: a gate's verdict does not depend on whether it can be repeated."""
    try:
        return {"version": FORMAT_VERSION} | _described(outcome, options)
    except Exception as error:
        log.warning("This report cannot be rechecked: %s.", _cause(error))
        return {"version": FORMAT_VERSION, "refusal": _cause(error)}


def _cause(error: Exception) -> str:
    # Only our own messages are known to hold no secret.
    is_ours = isinstance(error, ConfigError)
    return (
        str(error).rstrip(".") if is_ours else f"the checks could not be described ({type(error).__name__})"
    )


def _described(outcome: Outcome, options: Options) -> dict[str, Any]:
    sensitive = {name for check in outcome.checks for source in check.sources for name in source.sensitive}
    sensitive.update(path for contract in outcome.contracts.values() for path in contract.sensitive_paths)
    writer, checks = Writer(sensitive, outcome.secrets), []
    for check, step in zip(outcome.checks, outcome.names, strict=True):
        entry = outcome.secrets.hide({"name": check.name, "source": check.source.name, "step": step})
        try:
            checks.append(entry | {"check": writer.plain(check)})
        except Exception as error:
            checks.append(entry | {"refusal": _cause(error)})
    has_relative_path = any(
        not os.path.isabs(location) and "://" not in location
        for pinned in outcome.report.manifest.values()
        if pinned["kind"] in ("files", "delta", "iceberg")
        for location in pinned["location"]
    )
    stated = {name: getattr(options, name) for name in _OPTIONS}
    return {
        "checks": checks,
        "options": Writer().plain(stated | {"base_dir": os.path.abspath(options.base_dir or "")}),
        "folder": os.getcwd() if has_relative_path else None,
    }


def restore(description: dict[str, Any] | None) -> Restored:
    """Raises ``ConfigError`` if no check can run."""
    if description is None:
        raise ConfigError("its report was stored without the checks")
    if description["version"] > FORMAT_VERSION:
        raise ConfigError("a newer release stored its checks. Upgrade airflow-provider-drift")
    if "refusal" in description:
        raise ConfigError(description["refusal"])
    reader, checks = Reader(), []
    refused: dict[tuple[str, str], str] = {}
    for entry in description["checks"]:
        # Checks of one name are told apart by their order, so after a gap each would pose as another.
        if (family := (entry["name"], entry["source"])) in refused:
            continue
        try:
            if "refusal" in entry:
                raise ConfigError(entry["refusal"])
            validates = entry["name"] == DatatypeValidation.kind
            checks.append(reader.value(entry["check"], needs_validators=validates))
        except ConfigError as error:
            refused[family] = _cause(error)
    if not checks:
        raise ConfigError(next(iter(refused.values())))
    refusals = {
        entry.get("step", entry["name"]): refused[family]
        for entry in description["checks"]
        if (family := (entry["name"], entry["source"])) in refused
    }
    return Restored(checks, reader.value(description["options"]), description["folder"], refusals)
