"""``FilePass``, which opens, decompresses and decodes files for the reader of each format."""

from __future__ import annotations

import codecs
import io
import lzma
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import numpy as np
import pyarrow as pa

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_DOCUMENT_BYTES
from airflow_provider_drift.model.sources import Files
from airflow_provider_drift.sources.base import BLOCK_BYTES, Block, Job, ReadRequest
from airflow_provider_drift.sources.cells.base import Positions
from airflow_provider_drift.sources.cells.texts import Texts
from airflow_provider_drift.sources.files.storage import File, FileList, Storage

COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4", "xz": "xz"}
SMALL_FILE_BYTES = 256 << 10
CHANGED = "it changed while it was being read. Run the gate when its writer is done"
TOO_LARGE = f"it is a single document of more than {MAX_DOCUMENT_BYTES >> 20} MiB, the limit"
_BAD_DATA = (UnreadableError, OSError, EOFError, UnicodeError, lzma.LZMAError, pa.ArrowException)


def compression_of(path: str) -> str | None:
    return COMPRESSIONS.get(path.rpartition(".")[2].lower())


@dataclass(frozen=True)
class FilePass:
    """One pass over some files of one format. A reader is a function from this to jobs."""

    source: Files
    storage: Storage
    files: FileList
    parts: Sequence[int]
    format: str
    request: ReadRequest
    # The fields whose values no message may show.
    secrets: Sequence[str] = ()

    def groups(self, *, small: int = SMALL_FILE_BYTES, most: int = 5000) -> Iterator[list[int]]:
        """Gather small files, so that a job is worth its overhead. Any other file comes alone."""
        most = 4 if self.storage.is_remote else most
        weights = self._weights(self.parts)
        # A large file outweighs a group, and so is never in one.
        totals = np.cumsum(np.where(weights > small, 2 * BLOCK_BYTES, weights))
        start = 0
        while start < len(self.parts):
            fitting = int(np.searchsorted(totals, (totals[start - 1] if start else 0) + BLOCK_BYTES, "right"))
            stop = max(start + 1, min(fitting, start + most))
            yield list(self.parts[start:stop])
            start = stop

    def weight(self, part: int) -> int:
        """A guess of a file's size once decompressed."""
        return int(self._weights([part])[0])

    def _weights(self, parts: Sequence[int]) -> Positions:
        sizes = self.files.sizes[np.array(parts, np.int64)]
        if not self._has_packed:
            return sizes
        return np.where([bool(compression_of(self.files.paths[part])) for part in parts], 8 * sizes, sizes)

    @cached_property
    def _has_packed(self) -> bool:
        ending = self.files.ending
        return any(map(compression_of, [ending] if ending else map(self.files.paths.__getitem__, self.parts)))

    def small_documents(self, parts: Sequence[int]) -> Texts | None:
        """Many small files of plain text in one go. None if any of them needs ``document``."""
        if self._has_packed or self._is_recoded:
            return None
        paths, sizes = list(map(self.files.paths.__getitem__, parts)), self._weights(parts)
        joined = self.storage.read_together(paths, sizes.tolist(), among=len(self.parts))
        return None if joined is None else Texts.sized(joined, sizes)

    @contextmanager
    def stream(self, part: int, *, text: bool = False) -> Iterator[IO[bytes]]:
        """The decompressed bytes of a file, which with ``text`` are recoded to UTF-8."""
        file = self.files[part]
        is_small = file.size <= SMALL_FILE_BYTES
        with io.BytesIO(self._small(file)) if is_small else self.storage.open(file) as stream:
            opened: Any = stream
            if compression := compression_of(file.path):
                xz = compression == "xz"
                opened = lzma.open(opened) if xz else pa.input_stream(opened, compression)  # noqa: SIM115
            if text and self._is_recoded:
                opened = pa.transcoding_input_stream(pa.input_stream(opened), self.source.encoding, "utf-8")
            yield opened
        if not is_small:
            self.check_unchanged(part)

    def document(self, part: int, *, text: bool = False) -> bytes:
        """All the bytes of a file that must be in memory at once."""
        file = self.files[part]
        if file.size <= SMALL_FILE_BYTES and not self._is_recoded and not compression_of(file.path):
            return self._small(file)
        with self.stream(part, text=text) as stream:
            content = io.BytesIO()
            while piece := stream.read(BLOCK_BYTES):
                if content.write(piece) and max(content.tell(), file.size) > MAX_DOCUMENT_BYTES:
                    raise UnreadableError(
                        f"{TOO_LARGE}. Split it, or use a format that can be streamed, such as jsonl"
                    )
            return content.getvalue()

    @property
    def _is_recoded(self) -> bool:
        encoding = self.source.encoding
        return encoding is not None and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig")

    def _small(self, file: File) -> bytes:
        content = self.storage.read(file)
        if len(content) != file.size:
            raise UnreadableError(CHANGED)
        return content

    def check_unchanged(self, part: int) -> None:
        if self.storage.look_up(self.files[part].path) != self.files[part]:
            raise UnreadableError(CHANGED)

    def failure(self, part: int, error: Exception) -> Block:
        """Turn an error that the file or its store caused into a problem. Any other is raised."""
        if self.storage.is_outage(error):
            return Block.failed(part, self.storage.describe(error), IssueKind.CONNECTION)
        if not self.storage.is_remote and self._was_rewritten(part):
            return Block.failed(part, CHANGED)
        if isinstance(error, UnicodeError):
            used = self.source.encoding or "UTF-8"
            advice = "Set encoding=, for example to 'cp1252' or 'utf-16', or format= if it is no text"
            return Block.failed(part, f"it is not {used} text. {advice}")
        if isinstance(error, UnreadableError):
            return Block.failed(part, str(error))
        if not isinstance(error, _BAD_DATA) or isinstance(error, MemoryError):
            raise error
        cause = self.storage.describe(error)
        if isinstance(error, pa.ArrowException) or (type(error) is OSError and error.errno is None):
            cause = _without_values(cause)
        return Block.failed(part, f"it cannot be read as {self.format}: {cause.strip().rstrip('.')}")

    def _was_rewritten(self, part: int) -> bool:
        try:
            return self.storage.look_up(self.files[part].path) not in (None, self.files[part])
        except OSError:
            return False

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Around a library that fails in any way on damaged bytes, and whose errors may quote them."""
        try:
            yield
        except Exception as error:
            if isinstance(error, UnreadableError | MemoryError) or self.storage.is_outage(error):
                raise
            raise UnreadableError(
                f"it cannot be read as {self.format}: it is cut off, damaged or of another format "
                f"({type(error).__name__})"
            ) from None

    def guarded(self, part: int, jobs: Iterator[Job]) -> Iterator[Job]:
        """Let a failure end this file alone, whether it comes now or when a job is done."""
        try:
            for job in jobs:
                yield self._guarded_job(part, job) if callable(job) else job
        except Exception as error:
            yield [self.failure(part, error)]

    def _guarded_job(self, part: int, job: Callable[[], list[Block]]) -> Job:
        def attempt() -> list[Block]:
            try:
                return job()
            except Exception as error:
                return [self.failure(part, error)]

        return attempt


def _without_values(cause: str) -> str:
    """Drop the values from an Arrow error. They come as numbers, in quotes or brackets, or after a colon."""
    words = re.split(r"""[:"(\[{\n]|(?<!\w)'""", cause, maxsplit=1)[0]
    return re.sub(r"(?<!\w)-?\d[\w.]*", "N", words)


def done(jobs: Iterator[Job]) -> Iterator[Block]:
    """Run the jobs on this thread, and yield their blocks."""
    for job in jobs:
        yield from job() if callable(job) else job


def require_utf8(text: bytes) -> None:
    if not text.isascii():
        text.decode()
