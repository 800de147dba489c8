"""Opens a ``Files`` source: lists its files once, and hands them to the reader of their format."""

from __future__ import annotations

import hashlib
import os
import re
import threading
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from importlib import import_module
from itertools import groupby, repeat
from operator import contains
from types import ModuleType
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import counted, some
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.sources import FORMATS, Files, without_secrets
from airflow_provider_drift.model.types import STRING, Field
from airflow_provider_drift.sources.base import (
    BLOCK_BYTES,
    Block,
    Job,
    Opened,
    Problem,
    ReadRequest,
    digest_of,
)
from airflow_provider_drift.sources.cells.arrow import arrow_cells
from airflow_provider_drift.sources.cells.base import Extended, Typing
from airflow_provider_drift.sources.files.local import LocalStorage
from airflow_provider_drift.sources.files.locations import storage_for, true_path
from airflow_provider_drift.sources.files.reading import COMPRESSIONS, FilePass, compression_of
from airflow_provider_drift.sources.files.storage import File, FileList, Storage

SUFFIXES = {name: name for name in FORMATS} | {
    "ndjson": "jsonl",
    "tab": "tsv",
    "pq": "parquet",
    "parq": "parquet",
    "xlsm": "xlsx",
}
_LONGEST_SUFFIX = len(".parquet.gzip")
# An ETag of this form is a digest of the bytes already.
_MD5_ETAG = re.compile(r"[0-9a-f]{32}(-\d+)?")
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# What writers and desktops leave beside data. Anything else in a folder is checked, since a load may read it.
_CLUTTER = re.compile(
    r"""(?:^|/)(?:
        \. | ~\$ | (?:_temporary|_delta_log|_spark_metadata|__MACOSX)/
      | (?:_SUCCESS|_(?:common_)?metadata|_(?:committed|started)_\d+|Thumbs\.db|desktop\.ini)$
      | (?:README|LICEN[CS]E)(?:\.txt)?$ | [^/]*(?:\.md|\.crc|_\$folder\$)$
    )""",
    re.VERBOSE,
)
_SIGNS_OF_CLUTTER = ("/.", "/_", "$", ".md", ".crc", ".db", ".ini", "/README", "/LICEN")


def _clutter(names: list[str]) -> set[str]:
    # Most folders hold data alone, which a few searches of all their names together show.
    together = "/" + "/".join(names)
    may_have = any(sign in together for sign in _SIGNS_OF_CLUTTER)
    return set(filter(_CLUTTER.search, names)) if may_have else set()


def format_of(path: str) -> str:
    stem, _, suffix = path.rpartition(".")
    if suffix.lower() in COMPRESSIONS:
        suffix = stem.rpartition(".")[2]
    return SUFFIXES.get(suffix.lower(), "csv")


def _formats(files: FileList, declared: str | None) -> list[str | None]:
    """The format of each file. None for a file of zero bytes."""
    formats: list[str | None] = [declared or (files.paths and format_of(files.paths[0])) or None] * len(files)
    if not declared and (files.ending is None or compression_of(files.ending)):
        by_ending = cache(format_of)
        formats = [by_ending(path[path.find(".", -_LONGEST_SUFFIX) :]) for path in files.paths]
    for place in np.flatnonzero(files.sizes == 0).tolist():
        formats[place] = None
    return formats


def _reader(format_: str) -> ModuleType:
    folder = "csv" if format_ == "tsv" else format_
    return import_module(f"airflow_provider_drift.sources.formats.{folder}.reader")


class OpenedFiles(Opened):
    source: Files

    def __init__(self, source: Files) -> None:
        self.source = source
        self.storage = _storage(source)
        self.concurrency = 32 if self.storage.is_remote else None
        found: list[FileList] = []
        clutter: list[str] = []
        problems = []
        for location in source.path:
            try:
                files, below = self.storage.find(location)
            except Exception as error:
                problems.append(self._failure(location, error))
                continue
            if left_out := _clutter(below):
                files = files.take([place for place, name in enumerate(below) if name not in left_out])
            clutter += left_out
            if not files:
                problems.append(
                    Problem(IssueKind.EMPTY_SOURCE, None, f"no file matches {without_secrets(location)}")
                )
            found.append(files)
        if not source.path:
            problems.append(Problem(IssueKind.EMPTY_SOURCE, None, "the list of files is empty"))
        self.files = FileList.merged(found)
        self.parts = self.files.paths
        self.problems = problems
        self._formats = _formats(self.files, source.format if source.records is None else "json")
        self.merges_null_and_empty = not {"csv", "tsv", "xlsx"}.isdisjoint(self._formats)
        if clutter:
            self.notes = [
                f"Left out {counted(len(clutter), 'file')}: {some(sorted(clutter), len(clutter), 3)}."
            ]

    def _failure(self, location: str, error: Exception) -> Problem:
        is_outage = self.storage.is_outage(error)
        if not is_outage and not isinstance(error, OSError):
            raise error
        cause = f"{without_secrets(location)} cannot be listed: {self.storage.describe(error)}"
        return Problem(IssueKind.CONNECTION if is_outage else IssueKind.UNREADABLE, None, cause)

    def close(self) -> None:
        self.storage.close()

    def pinned(self) -> Pinned:
        return {
            "kind": "files",
            "conn_id": self.source.conn_id,
            "location": [without_secrets(location) for location in self.source.path],
            "digest": self.files.digest,
            "count": len(self.files),
            "files": self.files.pinned(),
        }

    @property
    def folder_columns(self) -> frozenset[str]:
        return frozenset(_partition_values(self.parts[0]) if self.parts else ())

    def content(self, cancel: threading.Event) -> str | None:
        digests = self.contents(cancel)
        return digest_of(sorted(digests)) if digests else None

    def contents(self, cancel: threading.Event) -> list[str] | None:
        """A digest of each file's bytes, its folders' columns and the part read. None if one changed."""
        digests = []
        try:
            for file in self.files:
                if cancel.is_set():
                    return None
                values = sorted(_partition_values(file.path).items()) if "=" in file.path else ""
                digests.append(f"{self._bytes_digest(file, cancel)}{values}{self.source.within or ''}")
            # What was hashed must be what was checked.
            is_unchanged = self.storage.look_up_all(self.files.paths) == list(self.files)
        except Exception as error:
            if not isinstance(error, OSError) and not self.storage.is_outage(error):
                raise
            return None
        return digests if is_unchanged and not cancel.is_set() else None

    def _bytes_digest(self, file: File, cancel: threading.Event) -> str:
        if self.storage.is_remote and _MD5_ETAG.fullmatch(file.token):
            return file.token
        digest = hashlib.sha256()
        with self.storage.open(file) as stream:
            while not cancel.is_set() and (block := stream.read(min(file.size, BLOCK_BYTES))):
                digest.update(block)
        return digest.hexdigest()[:32]

    def would_read(self, path: str) -> bool:
        path = true_path(path)
        locations = map(true_path, self.source.path)
        patterns = (re.escape(one).replace(r"\*\*/", ".*").replace(r"\*", "[^/]*") for one in locations)
        if any(re.fullmatch(f"{pattern}(/.*)?", path) for pattern in patterns):
            return True
        # A file of the source may itself be a link to it.
        return (self.storage.is_remote or os.path.exists(path)) and path in map(true_path, self.parts)

    @cached_property
    def _root_length(self) -> int:
        """Labels start at the last folder that all the files share."""
        shared = self.parts[0].rpartition("/")[0]
        while shared and not self.parts[-1].startswith(f"{shared}/"):
            shared = shared.rpartition("/")[0]
        return len(shared if len(self.parts) == 1 else shared.rpartition("/")[0]) + 1

    def label(self, part: int) -> str:
        return self.parts[part][self._root_length :].lstrip("/")

    def _file_pass(self, parts: Sequence[int], format_: str, request: ReadRequest) -> FilePass:
        secrets = [*self.source.sensitive, *(filter(self.hides, request.flat_names) if self.hides else ())]
        # A sensitive field within a list or map has no column of its own.
        secrets = secrets or (request.flat_names if self.is_sensitive else [])
        return FilePass(self.source, self.storage, self.files, parts, format_, request, secrets)

    def stated_fields(self) -> tuple[Field, ...] | None:
        """The fields of the first file. If it cannot be read, the scan will say so."""
        format_ = self._formats[0] if self.files else None
        if format_ is None or not hasattr(_reader(format_), "stated_fields"):
            return None
        file_pass = self._file_pass([0], format_, ReadRequest())
        try:
            fields: tuple[Field, ...] = _reader(format_).stated_fields(file_pass, 0)
        except Exception as error:
            file_pass.failure(0, error)
            return None
        return fields

    def jobs(self, request: ReadRequest) -> Iterator[Job]:
        has_partitions = any(map(contains, self.parts, repeat("=")))
        parts = range(len(self.files)) if request.parts is None else request.parts
        for format_, alike in groupby(parts, self._formats.__getitem__):
            if format_ is None:
                yield [Block.failed(part, "it has zero bytes", IssueKind.EMPTY_SOURCE) for part in alike]
                continue
            for job in _reader(format_).jobs(self._file_pass(list(alike), format_, request)):
                yield self._with_partitions(job, request) if has_partitions else job

    def _with_partitions(self, job: Job, request: ReadRequest) -> Job:
        def extended() -> list[Block]:
            blocks = job() if callable(job) else job
            for block in blocks:
                self._add_partitions(block, request)
            return blocks

        return extended if callable(job) else extended()

    def _add_partitions(self, block: Block, request: ReadRequest) -> None:
        """A folder such as ``day=2024-01-05`` gives a column that is expected and that the file lacks."""
        if block.records is None:
            return
        own = request.own_names
        folders = [
            {own.get(name, name): value for name, value in _partition_values(self.parts[part]).items()}
            for part in block.parts
        ]
        names = {name for values in folders for name in values if name in request.by_name}
        owners, columns = block.owners(np.arange(block.records.size)), {}
        for name in sorted(names.difference(own.get(name, name) for name in block.records.names)):
            text = pa.array([values.get(name) for values in folders], pa.string()).take(owners)
            columns[name] = arrow_cells(Field(name, STRING), text, len(text), None, Typing.TEXT)
        if columns:
            block.records = Extended(block.records, columns)


def _partition_values(path: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    return {unquote(name): None if value in (HIVE_NULL, "") else unquote(value) for name, value in pairs}


def _storage(source: Files) -> Storage:
    homes = {location.partition("://")[0] if "://" in location else "file" for location in source.path}
    if len(homes) > 1:
        raise ConfigError(f"The files of {source.name} lie in different places: {', '.join(sorted(homes))}.")
    return storage_for(source.path[0], source.conn_id) if source.path else LocalStorage()
