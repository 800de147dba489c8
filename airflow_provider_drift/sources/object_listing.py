"""Files, folders and globs in an object store, with the meaning that they have on a disk.

The ``glob`` and ``walk`` of fsspec will not do: they leave out a folder that cannot be listed. The ``find``
of s3fs leaves out an object that has the name of a folder.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any

from fsspec.asyn import sync

from airflow_provider_drift.model.errors import UnreachableError
from airflow_provider_drift.sources.storage import is_glob

# How many are under way at once.
REQUESTS = 32
Entry = dict[str, Any]


class Lister:
    def __init__(self, fs: Any, *, is_s3: bool) -> None:
        self._fs, self._is_s3 = fs, is_s3

    def find(self, location: str) -> list[tuple[str, Entry, str | None]]:
        """The key of each object, its facts, and its path below the location unless named outright."""
        key, entry = location.rstrip("/"), None
        if "/" in key:
            with suppress(FileNotFoundError):
                entry = self._fs.info(key)
        is_file = entry is not None and entry["type"] == "file" and key == location
        # Some writers mark a folder with an empty object of the same name.
        if entry and is_file and entry["size"]:
            return [(key, entry, None)]
        names = key.split("/")
        fixed = len(names) if entry else next((i for i, n in enumerate(names) if is_glob(n)), len(names))
        folder = "/".join(names[:fixed])
        found = self._matching(folder, names[fixed:])
        if entry and is_file and not found:
            return [(key, entry, None)]
        if not found:
            self._require_bucket(names[0])
        return [(name, facts, name[len(folder) + 1 :]) for name, facts in found.items()]

    def _require_bucket(self, bucket: str) -> None:
        try:
            # Rights may be limited to a prefix, in which case the listing has shown that the bucket exists.
            with suppress(PermissionError):
                self._fs.info(bucket)
        except FileNotFoundError:
            raise UnreachableError(f"the bucket {bucket!r} does not exist") from None

    def _matching(self, top: str, steps: list[str]) -> dict[str, Entry]:
        """List one level at a time, and all of its folders at once."""
        files: dict[str, Entry] = {}
        folders, depth = [top], 0
        with ThreadPoolExecutor(REQUESTS, "drift-list") as pool:
            while folders:
                step = "**" if depth >= len(steps) or "**" in steps[:depth] else steps[depth]
                listings = pool.map(self._entries, folders, [step] * len(folders))
                folders, depth = [], depth + 1
                for name, entry in (pair for listing in listings for pair in listing):
                    below = name[len(top) + 1 :].split("/")
                    if entry["type"] != "directory":
                        files |= {name: entry} if _matches(below, steps) else {}
                    elif fnmatchcase(below[-1], step):
                        folders.append(name)
        parents = {name.rpartition("/")[0] for name in files}
        marks = {above for parent in parents for above in accumulate(parent.split("/"), "{}/{}".format)}
        return {name: entry for name, entry in files.items() if entry["size"] or name not in marks}

    def _entries(self, folder: str, step: str) -> list[tuple[str, Entry]]:
        try:
            if self._is_s3:
                start = re.split(r"[*?[]", step)[0]
                entries = sync(self._fs.loop, _keys, self._fs, f"{folder}/{start}", step != "**")
            else:
                entries = self._fs.ls(folder, detail=True)
        except FileNotFoundError:
            self._require_bucket(folder.partition("/")[0])
            return []
        named = ((entry["name"].lstrip("/"), entry) for entry in entries)
        # An object whose name ends in a slash only marks a folder.
        named = ((name, e) for name, e in named if e["type"] == "directory" or not name.endswith("/"))
        # On S3, a slash at the end of a folder is one of two in a row.
        named = ((name if self._is_s3 else name.rstrip("/"), entry) for name, entry in named)
        return [(name, entry) for name, entry in named if name.startswith(f"{folder}/")]


async def _keys(fs: Any, start: str, is_one_level: bool) -> list[Entry]:
    bucket, _, prefix = start.partition("/")
    return [entry async for entry in fs._iterdir(bucket, delimiter="/" * is_one_level, prefix=prefix)]


def _matches(names: Sequence[str], steps: Sequence[str]) -> bool:
    """A folder that matches stands for all that is below it."""
    if not steps or not names:
        return not steps
    if steps[0] == "**" and len(steps) > 1:
        return any(_matches(names[skipped:], steps[1:]) for skipped in range(len(names)))
    return fnmatchcase(names[0], steps[0]) and _matches(names[1:], steps[1:])
