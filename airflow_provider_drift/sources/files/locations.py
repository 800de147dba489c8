"""Chooses the storage for a path or URL."""

from __future__ import annotations

import os

from airflow_provider_drift.model.urls import ObjectUrl
from airflow_provider_drift.sources.files.local import LocalStorage
from airflow_provider_drift.sources.files.storage import File as File
from airflow_provider_drift.sources.files.storage import Storage


def true_path(location: str) -> str:
    """One spelling for all the names of a place: through links, and with or without a connection."""
    if not (url := ObjectUrl.parse(location)):
        return os.path.realpath(LocalStorage().full_path(location))
    return f"{url.protocol}://{url.key.rstrip('/')}"


def storage_for(location: str, conn_id: str | None) -> Storage:
    if not ObjectUrl.parse(location):
        return LocalStorage()
    # Local files need neither Airflow nor fsspec.
    from airflow_provider_drift.sources.files.object_store import ObjectStorage

    return ObjectStorage(location, conn_id)
