"""Opening any kind of source."""

from __future__ import annotations

from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.sources import Files, Source
from airflow_provider_drift.sources.base import Opened
from airflow_provider_drift.sources.files import OpenedFiles


def open_source(source: Source) -> Opened:
    if isinstance(source, Files):
        return OpenedFiles(source)
    raise ConfigError(f"{source!r} is not a source.")
