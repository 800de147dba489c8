"""Files on this machine. Unlike ``glob``, listing raises an error for a folder that it may not read."""

from __future__ import annotations

import os
import shutil
import stat
from array import array
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.sources.files.file_processes import FileProcesses
from airflow_provider_drift.sources.files.globs import Glob, is_glob
from airflow_provider_drift.sources.files.storage import File, FileList, Matches, Storage
from airflow_provider_drift.sources.files.system_calls import STATUS, TIME_BITS

# A link to nothing is a file that cannot be read, which is worse than no file.
_BROKEN_LINK = array("q", [0, 1, 0, 0])


def file_of(path: str, status: os.stat_result) -> File:
    # Copying tools keep the time of modification, but none can keep the time of the last change.
    return File(path, status.st_size, f"{status.st_mtime_ns & TIME_BITS}-{status.st_ctime_ns & TIME_BITS}")


class Listing:
    def __init__(self, root: str, processes: FileProcesses) -> None:
        self._root, self._processes = os.path.join(root, ""), processes
        self._below: list[str] = []
        self._statuses = array("q")

    def matching(self, steps: list[str]) -> Matches:
        self._walk("", Glob(steps))
        _, sizes, *times = np.frombuffer(self._statuses, np.int64).reshape(-1, len(STATUS)).T
        tokens = pc.binary_join_element_wise(*(pa.array(time).cast(pa.string()) for time in times), "-")
        files = FileList(list(map(self._root.__add__, self._below)), sizes.copy(), tokens)
        return Matches(files, self._below)

    def _walk(self, below: str, glob: Glob) -> None:
        folder, width = self._root + below, len(STATUS)
        # In order, so that later passes over the files run through memory in order too.
        names = glob.candidates(os.listdir(folder))
        files = glob.files_among(names)
        statuses = array("q", self._processes.statuses(folder, names))
        if len(files) == len(names) and all(map(stat.S_ISREG, set(statuses[::width]))):
            self._below += map(below.__add__, names) if below else names
            self._statuses += statuses
            return
        wanted = set(files)
        for place, name in enumerate(names):
            status = statuses[place * width : (place + 1) * width]
            if stat.S_ISDIR(status[0]):
                if not name.startswith(".") and glob.inside(name) and not _loops_back(folder + name):
                    self._walk(f"{below}{name}/", glob.inside(name))
            elif name in wanted and (
                stat.S_ISREG(status[0]) or (not status[0] and os.path.islink(folder + name))
            ):
                self._below.append(below + name)
                self._statuses += status if status[0] else _BROKEN_LINK


def _loops_back(folder: str) -> bool:
    if not os.path.islink(folder):
        return False
    target = os.path.join(os.path.realpath(folder), "")
    return os.path.join(os.path.realpath(os.path.dirname(folder)), "").startswith(target)


class LocalStorage(Storage):
    def __init__(self) -> None:
        self._processes = FileProcesses()

    def find(self, location: str) -> Matches:
        path = self.full_path(location)
        if os.path.isdir(path):
            return Listing(path, self._processes).matching(["*"])
        # A name such as "d[1].csv" means itself if it exists.
        if os.path.lexists(path) or not is_glob(path):
            files = FileList.of(filter(None, [self.look_up(path)]))
            return Matches(files, [""] * len(files))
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
