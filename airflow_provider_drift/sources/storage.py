"""Where files lie: on this machine, or in an object store behind an Airflow connection."""

from __future__ import annotations

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from airflow_provider_drift.model.urls import ObjectUrl
from airflow_provider_drift.sources.file_list import File as File
from airflow_provider_drift.sources.file_list import FileList, Found
from airflow_provider_drift.sources.file_processes import FileProcesses
from airflow_provider_drift.sources.local_listing import Listing, file_of


class Storage(ABC):
    is_remote = False

    @abstractmethod
    def find(self, location: str) -> Found: ...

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

    def read_together(self, paths: list[str], sizes: list[int], *, among: int) -> bytes | None:
        """Small files in one go, each followed by a line feed. None if they must be read one by one.

        :param paths: in order.
        :param among: how many files are read in all.
        """
        return None

    def tail(self, file: File, size: int) -> bytes | None:
        """The last bytes of a file that is as it was listed. None if it must be opened, to learn more."""
        return None

    def open_for_arrow(self, file: File) -> Any:
        return self.open(file)

    def close(self) -> None:  # noqa: B027
        """It may be called from another thread, and twice."""

    def is_outage(self, error: BaseException) -> bool:
        """Whether an error from these methods may pass with a retry, and says nothing of the data."""
        return False

    def describe(self, error: BaseException) -> str:
        """The cause of an error, free of secrets."""
        return getattr(error, "strerror", None) or str(error)


def is_glob(location: str) -> bool:
    return bool(re.search(r"[*?[]", location))


class LocalStorage(Storage):
    def __init__(self) -> None:
        self._processes = FileProcesses()

    def find(self, location: str) -> Found:
        path = self.full_path(location)
        if os.path.isdir(path):
            return Listing(path, self._processes).matching(["*"])
        # A name such as "d[1].csv" means itself if it exists.
        if os.path.lexists(path) or not is_glob(path):
            files = FileList.of(filter(None, [self.look_up(path)]))
            return Found(files, [""] * len(files))
        folder, steps = path, list[str]()
        while not os.path.isdir(folder):
            folder, step = os.path.split(folder)
            steps.insert(0, step)
        return Listing(folder, self._processes).matching(steps)

    def look_up(self, path: str) -> File | None:
        try:
            return file_of(path, os.stat(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def open(self, file: File) -> IO[bytes]:
        return open(file.path, "rb")

    def read_together(self, paths: list[str], sizes: list[int], *, among: int) -> bytes | None:
        folder = os.path.join(os.path.commonpath([os.path.dirname(paths[0]), paths[-1]]), "")
        names = list(map(str.removeprefix, paths, repeat(folder)))
        try:
            return self._processes.contents(folder, names, sizes, among=among)
        except OSError:
            return None

    def tail(self, file: File, size: int) -> bytes | None:
        with suppress(OSError):
            descriptor = os.open(file.path, os.O_RDONLY)
            try:
                tail = os.pread(descriptor, size, max(file.size - size, 0))
                return tail if file_of(file.path, os.fstat(descriptor)) == file else None
            finally:
                os.close(descriptor)
        return None

    def close(self) -> None:
        self._processes.close()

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
        return file_of(path, target.stat())

    def remove(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)


def true_path(location: str) -> str:
    """One spelling for all the names of a place: through links, and with or without a connection."""
    if not (url := ObjectUrl.parse(location)):
        return os.path.realpath(LocalStorage().full_path(location))
    return f"{url.protocol}://{url.key.rstrip('/')}"


def storage_for(location: str, conn_id: str | None) -> Storage:
    if not ObjectUrl.parse(location):
        return LocalStorage()
    # Local files need neither Airflow nor fsspec.
    from airflow_provider_drift.sources.object_storage import ObjectStorage

    return ObjectStorage(location, conn_id)
