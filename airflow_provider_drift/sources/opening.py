"""Opening any kind of source."""

from __future__ import annotations

from importlib import import_module

from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.sources.base import Opened


def open_source(source: Source) -> Opened:
    """A reader is imported only when used, since most need an extra."""
    module, _, name = source.opener.partition(":")
    opened: Opened = getattr(import_module(f"airflow_provider_drift.sources.{module}"), name)(source)
    return opened
