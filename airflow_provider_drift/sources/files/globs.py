"""What a glob matches, on this machine and in object stores alike.

``**`` stands for any number of folders, and a folder that matches stands for every file below it.
"""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Sequence

_WILDCARD = re.compile(r"[*?[]")


def is_glob(location: str) -> bool:
    return bool(_WILDCARD.search(location))


def fixed_start(step: str) -> str:
    """The text before the first wildcard."""
    return _WILDCARD.split(step)[0]


class Glob:
    """A glob as seen from one folder. Each step is the pattern for one name of a path."""

    def __init__(self, *alternatives: Sequence[str]) -> None:
        # After a ``**`` there are several ways to go on.
        self._ways: set[tuple[str, ...]] = set()
        for steps in alternatives:
            self._ways.add(way := tuple(steps) or ("*",))
            while _spans_folders(way):
                self._ways.add(way := way[1:])
        self._inside: dict[str, Glob] = {}

    def __bool__(self) -> bool:
        """Whether anything in this folder can match."""
        return bool(self._ways)

    def candidates(self, names: list[str]) -> list[str]:
        """The names that match as a file or may lead to one as a folder, sorted."""
        return _matching(names, {way[0] for way in self._ways})

    def files_among(self, candidates: list[str]) -> list[str]:
        """Those of the candidates that match if they are files."""
        last = {way[0] for way in self._ways if len(way) == 1}
        return candidates if len(last) == len(self._ways) else _matching(candidates, last)

    def inside(self, folder: str) -> Glob:
        if folder not in self._inside:
            ways = (way for way in self._ways if fnmatch.fnmatchcase(folder, way[0]))
            self._inside[folder] = Glob(*(way if _spans_folders(way) else way[1:] for way in ways))
        return self._inside[folder]

    def matches(self, names: Sequence[str]) -> bool:
        """Whether a file matches, given the names on its path from this folder."""
        if len(names) > 1:
            return self.inside(names[0]).matches(names[1:])
        return any(len(way) == 1 and fnmatch.fnmatchcase(names[0], way[0]) for way in self._ways)


def _spans_folders(way: tuple[str, ...]) -> bool:
    return way[0] == "**" and len(way) > 1


def _matching(names: list[str], patterns: Iterable[str]) -> list[str]:
    found = [fnmatch.filter(names, pattern) for pattern in patterns]
    return sorted(found[0] if len(found) == 1 else set().union(*found))
