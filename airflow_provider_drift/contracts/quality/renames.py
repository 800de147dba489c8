"""Makes the quality rules of a contract follow its fields when they are renamed."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from typing import Any

from airflow_provider_drift.contracts.quality.sql import with_names
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.quality import Quality


def quality_after(contract: Contract, moved: Callable[[str], str], paths: Container[str]) -> list[Quality]:
    """The rules once fields have moved to these paths. Those of a field that is gone go with it."""
    return [
        Quality({**one.entry, **respelled(one.entry, contract, moved)}, one.field and moved(one.field))
        for one in contract.quality
        if one.field is None or moved(one.field) in paths
    ]


def respelled(entry: Mapping[str, Any], contract: Contract, moved: Callable[[str], str]) -> dict[str, Any]:
    """The keys of an entry that name a field which has moved, with their new values."""
    now: dict[str, Any] = {}
    if entry.get("type") == "sql":
        renames = {path: moved(path) for path in contract.paths if moved(path) != path}
        now["query"] = with_names(entry["query"], renames) if renames else entry["query"]
    elif isinstance(members := entry.get("arguments", {}).get("properties"), list):
        now["arguments"] = {**entry["arguments"], "properties": [moved(str(one)) for one in members]}
    return {key: value for key, value in now.items() if value != entry[key]}
