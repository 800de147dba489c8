"""The local files that match a pattern. Unlike ``glob``, it raises an error for a folder it may not read."""

from __future__ import annotations

import fnmatch
import os
import stat
from array import array

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.sources.file_list import File, FileList, Found
from airflow_provider_drift.sources.file_processes import FileProcesses
from airflow_provider_drift.sources.system_calls import STATUS, TIME_BITS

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

    def matching(self, steps: list[str]) -> Found:
        self._walk("", steps)
        _, sizes, *times = np.frombuffer(self._statuses, np.int64).reshape(-1, len(STATUS)).T
        tokens = pc.binary_join_element_wise(*(pa.array(time).cast(pa.string()) for time in times), "-")
        files = FileList(list(map(self._root.__add__, self._below)), sizes.copy(), tokens)
        return Found(files, self._below)

    def _walk(self, below: str, steps: list[str]) -> None:
        step, rest = steps[0], steps[1:]
        if step == "**" and rest:
            self._walk(below, rest)
            rest = steps
        folder, width = self._root + below, len(STATUS)
        # In order, so that later passes over the files run through memory in order too.
        names = sorted(fnmatch.filter(os.listdir(folder), step))
        statuses = array("q", self._processes.statuses(folder, names))
        if not rest and all(map(stat.S_ISREG, set(statuses[::width]))):
            self._below += map(below.__add__, names) if below else names
            self._statuses += statuses
            return
        for place, name in enumerate(names):
            status = statuses[place * width : (place + 1) * width]
            if stat.S_ISDIR(status[0]):
                if not name.startswith(".") and not _loops_back(folder + name):
                    self._walk(f"{below}{name}/", rest or ["*"])
            elif not rest and (stat.S_ISREG(status[0]) or (not status[0] and os.path.islink(folder + name))):
                self._below.append(below + name)
                self._statuses += status if status[0] else _BROKEN_LINK


def _loops_back(folder: str) -> bool:
    if not os.path.islink(folder):
        return False
    target = os.path.join(os.path.realpath(folder), "")
    return os.path.join(os.path.realpath(os.path.dirname(folder)), "").startswith(target)
