"""Divides a source among Spark tasks, and reopens the same state of it on the executors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.sources import Files, LakeTable, Source, SqlSource
from airflow_provider_drift.sources.base import Block, Job, Opened, ReadRequest, open_source
from airflow_provider_drift.sources.files.locations import storage_for
from airflow_provider_drift.sources.files.source import OpenedFiles

# Opening a file costs about as much as reading so many bytes of it.
_OPENING_BYTES = 16 << 10
_ANOTHER = "Spark's executors see another state of it than the worker does. It is being written, or is a copy"


def require_readable(source: Source) -> None:
    if not isinstance(source, Files | SqlSource | LakeTable):
        raise ConfigError(
            f"Spark cannot read the {type(source).__name__} {source.name}. "
            "Check it in a gate of its own, without engine=."
        )


def shares_of(opened: Opened, parts: Sequence[int], size: int) -> list[list[int]]:
    """Neighbours stay together, so that findings add up in the order of the parts."""
    shares: list[list[int]] = []
    room = 0
    for part in parts:
        if room <= 0:
            shares.append([])
            room = size
        shares[-1].append(part)
        room -= opened.files[part].size + _OPENING_BYTES if isinstance(opened, OpenedFiles) else size
    return shares


def opener(opened: Opened) -> Callable[[], Opened]:
    """What opens the same state of the source in another process."""
    if not isinstance(opened, OpenedFiles):
        return partial(_reopened, opened.source, opened.pinned())
    files = copy.copy(opened)
    # A storage that has been used holds its client.
    files.storage, files.problems = storage_for(opened.source.path[0], opened.source.conn_id), []
    return partial(copy.copy, files)


def _reopened(source: Source, pinned: Pinned) -> Opened:
    state = {k: v for k, v in pinned.get("details", {}).items() if k in ("version", "snapshot_id")}
    # Asked for a snapshot, Iceberg gives it the schema of its day, which may not be the pinned one.
    for candidate in (replace(source, **state), source):
        opened = open_source(candidate)
        if opened.problems or opened.pinned()["digest"] == pinned["digest"]:
            return opened
        opened.close()
    opened.jobs = lambda request: iter([[Block.failed(0, _ANOTHER)]])  # type: ignore[method-assign]
    return opened


def jobs_of(opened: Opened, request: ReadRequest, parts: list[int]) -> Iterator[Job]:
    if isinstance(opened, OpenedFiles) and not opened.storage.is_remote:
        # On another machine, the same path may hold another file.
        seen = opened.storage.look_up_all([opened.parts[part] for part in parts])
        others = {part for part, file in zip(parts, seen, strict=True) if file and file != opened.files[part]}
        yield [Block.failed(part, _ANOTHER) for part in sorted(others)]
        parts = [part for part in parts if part not in others]
    yield from opened.read(replace(request, parts=parts))


class PartNames(Opened):
    """The names of a source's parts, which is all that it takes to say where a row came from."""

    def __init__(self, parts: Sequence[str]) -> None:
        self.parts = parts

    def pinned(self) -> Pinned:
        raise TypeError("Names pin nothing.")

    def jobs(self, request: ReadRequest) -> Iterator[Job]:
        raise TypeError("Names have no rows.")
