"""Tells a load which files the gate checked, and whether they have changed since."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from airflow_provider_drift.model.errors import ConfigError, StoreError, UnreadableError, suggest
from airflow_provider_drift.model.issue import MASK
from airflow_provider_drift.model.report import Pinned, PinnedFile, Report
from airflow_provider_drift.model.sources import Files, Source
from airflow_provider_drift.sources.base import open_source
from airflow_provider_drift.sources.files.locations import storage_for
from airflow_provider_drift.sources.files.storage import File


def checked_files(
    report: Any, source: Source | str | None = None, *, store_conn_id: str | None = None
) -> list[str]:
    """The paths to load: those that were checked, or after a split the good output.

    :param report: a ``Report``, or the dict that a gate leaves in XCom.
    :param source: one source or its name. By default all of them.
    :param store_conn_id: where to find a list that was too long for XCom.
    """
    return list(
        dict.fromkeys(file["path"] for _, files in _files(report, source, store_conn_id) for file in files)
    )


def changed_files(
    report: Any, source: Source | str | None = None, *, store_conn_id: str | None = None
) -> list[str]:
    """Those of ``checked_files`` that have been changed or removed since."""
    changed = []
    for pinned, files in _files(report, source, store_conn_id):
        if files:
            now = storage_for(files[0]["path"], pinned["conn_id"]).look_up_all(
                [file["path"] for file in files]
            )
            changed += [file["path"] for file, found in zip(files, now, strict=True) if found != File(**file)]
    return list(dict.fromkeys(changed))


def _files(
    report: Any, source: Source | str | None, store_conn_id: str | None
) -> Iterator[tuple[Pinned, Sequence[PinnedFile]]]:
    if not isinstance(report, Report | dict) or (isinstance(report, dict) and not report.get("manifest")):
        raise ConfigError("This is not the report of a gate that ran to its end.")
    manifest: dict[str, Pinned] = report.manifest if isinstance(report, Report) else report["manifest"]
    name = source.name if isinstance(source, Source) else source
    if name is not None and name not in manifest:
        # A gate takes the folder of the DAG's bundle off a default name.
        roots = {pinned["source"].get("bundle", "") for pinned in manifest.values() if "source" in pinned}
        name = next((short for root in roots if (short := name.replace(root, "")) in manifest), name)
    if name is not None and name not in manifest:
        raise ConfigError(f"The report has no source {name!r}. {suggest(name, manifest)}")
    for pinned in manifest.values() if name is None else [manifest[name]]:
        whole = _listed_again(pinned) if pinned.get("masked") else _whole(pinned, store_conn_id)
        yield pinned, whole.get("files", [])


def _listed_again(masked: Pinned) -> Pinned:
    """Recover masked paths by listing the files again. The digest proves that they are the same files."""
    place = masked["location"][0]
    if any(MASK in str(path) for path in (*masked["location"], masked.get("details", {}).get("good"))):
        raise ConfigError(f"The paths of {place} hold a secret. Have the load render them for itself.")
    with closing(open_source(Files(masked["location"], conn_id=masked["conn_id"]))) as opened:
        if (now := opened.pinned())["digest"] == masked["digest"]:
            return now
        cause = opened.problems[0].text if opened.problems else "they have changed since the gate"
    raise UnreadableError(f"The paths of {place} are masked, and cannot be found again: {cause}.")


def _whole(pinned: Pinned, store_conn_id: str | None) -> Pinned:
    if not pinned.get("truncated"):
        return pinned
    from airflow_provider_drift.store import load_manifest

    if (whole := load_manifest(pinned["digest"], conn_id=store_conn_id)) is None:
        raise StoreError(
            f"XCom lists only some of the {pinned['count']:,} files, and the store lacks the rest. "
            "The gate must persist its report, and store_conn_id must be the gate's."
        )
    return whole
