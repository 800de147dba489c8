"""The interface of a place that holds files, and ``FileList``, a compact list of them."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, repeat
from operator import eq, lt
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.model.report import MAX_LISTED_FILES, PinnedFile
from airflow_provider_drift.sources.cells.base import Positions

_STEP = 10_000


class File(NamedTuple):
    path: str
    size: int
    # Changes whenever the content may have.
    token: str


@dataclass(frozen=True, eq=False)
class FileList:
    paths: list[str]
    sizes: Positions
    tokens: pa.Array

    @classmethod
    def of(cls, files: Iterable[File]) -> FileList:
        paths, sizes, tokens = list(zip(*files, strict=True)) or ((), (), ())
        return cls(list(paths), np.array(sizes, np.int64), pa.array(tokens, pa.string()))

    @classmethod
    def merged(cls, lists: Sequence[FileList]) -> FileList:
        """Each file once, in the order of the paths."""
        if len(lists) == 1 and all(map(lt, lists[0].paths, islice(lists[0].paths, 1, None))):
            return lists[0]
        lists = [cls.of([]), *lists]
        whole = cls(
            list(chain.from_iterable(one.paths for one in lists)),
            np.concatenate([one.sizes for one in lists]),
            pa.concat_arrays([one.tokens for one in lists]),
        )
        places = dict(zip(whole.paths, range(len(whole)), strict=True))
        return whole.take(list(map(places.__getitem__, sorted(places))))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, place: int) -> File:
        return File(self.paths[place], int(self.sizes[place]), self.tokens[place].as_py())

    def __iter__(self) -> Iterator[File]:
        return map(File, self.paths, self.sizes.tolist(), self.tokens.to_pylist())

    def take(self, places: list[int]) -> FileList:
        chosen = np.array(places, np.int64)
        return FileList(
            list(map(self.paths.__getitem__, places)), self.sizes[chosen], self.tokens.take(chosen)
        )

    @cached_property
    def ending(self) -> str | None:
        """The suffix that all the files have, if they have one."""
        _, dot, suffix = self.paths[0].rpartition(".") if self.paths else ("", "", "")
        return dot + suffix if dot and all(map(str.endswith, self.paths, repeat(dot + suffix))) else None

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for start in range(0, len(self), _STEP):
            paths = "\0".join(self.paths[start : start + _STEP])
            digest.update((f"\0{paths}" if start else paths).encode(errors="surrogatepass"))
        for start in range(0, len(self), _STEP):
            sizes = pa.array(self.sizes[start : start + _STEP]).cast(pa.string())
            states = pc.binary_join_element_wise("\0", sizes, " ", self.tokens[start : start + _STEP], "")
            digest.update(states.buffers()[2][: pc.sum(pc.binary_length(states)).as_py()])
        return digest.hexdigest()[:32]

    def pinned(self) -> Sequence[PinnedFile]:
        entries = _Entries(self)
        return entries if len(self) > MAX_LISTED_FILES else list(entries)


class _Entries(Sequence[PinnedFile]):
    """The files of a long manifest. Each becomes a dict only when it is looked at."""

    def __init__(self, files: FileList) -> None:
        self._files = files

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, chosen: Any) -> Any:
        if not isinstance(chosen, slice):
            return self._files[chosen]._asdict()
        files = self._files
        columns = files.paths[chosen], files.sizes[chosen].tolist(), files.tokens[chosen].to_pylist()
        return [
            {"path": path, "size": size, "token": token} for path, size, token in zip(*columns, strict=True)
        ]

    def __iter__(self) -> Iterator[PinnedFile]:
        return chain.from_iterable(self[start : start + _STEP] for start in range(0, len(self), _STEP))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(eq, self, other))

    __hash__ = None  # type: ignore[assignment]


class Matches(NamedTuple):
    """What lies at a file, folder or glob."""

    files: FileList
    # The path of each file below the folder. Empty for a file that was named outright.
    below: list[str]


class Storage(ABC):
    is_remote = False

    @abstractmethod
    def find(self, location: str) -> Matches: ...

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
