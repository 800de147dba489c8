"""Choosing the engine for each check."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from airflow_provider_drift.engines.base import Engine, Workspace
from airflow_provider_drift.engines.embedded.engine import EmbeddedEngine
from airflow_provider_drift.model.checks import Check
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.sources.base import Opened


class Engines:
    def __init__(self, asked: Any, workspace: Workspace, cleanup: ExitStack) -> None:
        if asked not in (None, "embedded"):
            raise ConfigError(f"Unknown engine {asked!r}.")
        self._embedded = EmbeddedEngine(workspace)
        cleanup.callback(self._embedded.close)

    def choose(self, check: Check, sources: Sequence[Opened]) -> Engine:
        return self._embedded
