"""Where files lie: on this machine, or in an object store behind an Airflow connection."""

from __future__ import annotations

import fnmatch
import os
import re
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa


class File(NamedTuple):
    path: str
    size: int
    # Changes whenever the content may have.
    token: str


class Storage(ABC):
    is_remote = False

    @abstractmethod
    def find(self, location: str) -> Iterator[tuple[File, str | None]]:
        """Yield the files at a file, folder or glob, each with its path below it unless named outright."""

    @abstractmethod
    def look_up(self, path: str) -> File | None: ...

    @abstractmethod
    def open(self, file: File) -> IO[bytes]:
        """A seekable stream."""

    @abstractmethod
    def full_path(self, location: str) -> str:
        """Spell a location as ``find`` spells its files."""

    @abstractmethod
    def put(self, draft: Path, path: str) -> File:
        """Move a local file to its place, where it appears whole or not at all."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file if it is there."""

    def look_up_all(self, paths: Sequence[str]) -> list[File | None]:
        return list(map(self.look_up, paths))

    def read(self, file: File) -> bytes:
        with self.open(file) as stream:
            return stream.read()

    def open_for_arrow(self, file: File) -> Any:
        return self.open(file)

    def is_outage(self, error: BaseException) -> bool:
        """Whether an error from these methods may pass with a retry, and says nothing of the data."""
        return False

    def describe(self, error: BaseException) -> str:
        """The cause of an error, free of secrets."""
        return getattr(error, "strerror", None) or str(error)


def is_glob(location: str) -> bool:
    return bool(re.search(r"[*?[]", location))


class LocalStorage(Storage):
    def find(self, location: str) -> Iterator[tuple[File, str | None]]:
        path = self.full_path(location)
        if os.path.isdir(path):
            return _matching(path, "", ["*"])
        # A name such as "d[1].csv" means itself if it exists.
        if os.path.lexists(path) or not is_glob(path):
            return iter([(file, None)] if (file := self.look_up(path)) else [])
        folder, steps = path, list[str]()
        while not os.path.isdir(folder):
            folder, step = os.path.split(folder)
            steps.insert(0, step)
        return _matching(folder, "", steps)

    def look_up(self, path: str) -> File | None:
        try:
            return _file(path, os.stat(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def open(self, file: File) -> IO[bytes]:
        return open(file.path, "rb")

    def read(self, file: File) -> bytes:
        # With 100,000 small files, the two further system calls of a file object are a third of the time.
        descriptor = os.open(file.path, os.O_RDONLY)
        try:
            return os.read(descriptor, file.size + 1)
        finally:
            os.close(descriptor)

    def open_for_arrow(self, file: File) -> Any:
        return pa.OSFile(file.path)

    def full_path(self, location: str) -> str:
        return os.path.abspath(os.path.expanduser(location.removeprefix("file://")))

    def put(self, draft: Path, path: str) -> File:
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        # Only a rename within one filesystem is atomic. Readers skip the hidden name, and a retry reuses it.
        beside = target.with_name(f".{target.name}.partial")
        try:
            shutil.move(draft, beside)
            with beside.open("rb") as written:
                os.fsync(written.fileno())
            beside.replace(target)
        finally:
            beside.unlink(missing_ok=True)
        return _file(path, target.stat())

    def remove(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)


def _file(path: str, status: os.stat_result) -> File:
    # Copying tools keep the time of modification, but none can keep the time of the last change.
    return File(path, status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}")


def _matching(folder: str, below: str, steps: list[str]) -> Iterator[tuple[File, str]]:
    """Unlike ``glob``, this raises an error for a folder that it may not read, instead of leaving it out."""
    step, rest = steps[0], steps[1:]
    if step == "**" and rest:
        yield from _matching(folder, below, rest)
        rest = steps
    prefix, names = os.path.join(folder, ""), os.listdir(folder)
    # Looking names up from the open folder saves walking its path for each.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # In order, so that later passes over the files run through memory in order too.
        for name in sorted(fnmatch.filter(names, step)):
            path = prefix + name
            try:
                status = os.stat(name, dir_fd=descriptor)
            except FileNotFoundError:
                # A link to nothing is a file that cannot be read, which is worse than no file.
                yield from (
                    [(File(path, 1, "broken link"), below + name)]
                    if os.path.islink(path) and not rest
                    else []
                )
                continue
            if stat.S_ISREG(status.st_mode) and not rest:
                yield _file(path, status), below + name
            elif stat.S_ISDIR(status.st_mode) and not name.startswith(".") and not _loops_back(path):
                yield from _matching(path, f"{below}{name}/", rest or ["*"])
    finally:
        os.close(descriptor)


def _loops_back(folder: str) -> bool:
    if not os.path.islink(folder):
        return False
    target = os.path.join(os.path.realpath(folder), "")
    return os.path.join(os.path.realpath(os.path.dirname(folder)), "").startswith(target)


def true_path(location: str) -> str:
    """One spelling for all the names of a place: through links, and with or without a connection."""
    if not (url := re.match(r"(?!file://)([a-zA-Z][\w+.-]*)://(?:[^/@]*@)?(.*)", location)):
        return os.path.realpath(LocalStorage().full_path(location))
    scheme = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}.get(url[1].lower(), url[1].lower())
    return f"{scheme}://{url[2].rstrip('/')}"


def storage_for(location: str, conn_id: str | None) -> Storage:
    if not re.match(r"(?!file://)[a-zA-Z][\w+.-]*://", location):
        return LocalStorage()
    # Local files need neither Airflow nor fsspec.
    from airflow_provider_drift.sources.object_storage import ObjectStorage

    return ObjectStorage(location, conn_id)
