"""Groups small JSON files into jobs. A large file is streamed by itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby

from airflow_provider_drift.sources.base import BLOCK_BYTES, Block, Job
from airflow_provider_drift.sources.cells.texts import Texts
from airflow_provider_drift.sources.files.reading import SMALL_FILE_BYTES, FilePass, compression_of
from airflow_provider_drift.sources.threads import ahead


def grouped_jobs(
    file_pass: FilePass,
    small: Callable[[FilePass, list[int]], list[Block]],
    unpacked: Callable[[FilePass, list[int], Texts], list[Block]],
    streamed: Callable[[FilePass, int], Iterator[Job]],
) -> Iterator[Job]:
    """Make jobs of small files in groups. Whether a compressed file is small shows only on unpacking."""

    def reader_of(group: list[int]) -> object:
        if file_pass.weight(group[0]) > SMALL_FILE_BYTES:
            return streamed
        paths = map(file_pass.files.paths.__getitem__, group)
        return unpacked if any(map(compression_of, paths)) else small

    for reader, groups in groupby(file_pass.groups(), reader_of):
        if reader is small:
            yield from (partial(small, file_pass, group) for group in groups)
            continue
        threads = (32 if file_pass.storage.is_remote else 2) if reader is unpacked else 1
        for group, contents in ahead(partial(_first_contents, file_pass), groups, threads):
            if contents:
                yield partial(unpacked, file_pass, group[: len(contents)], Texts.of(contents))
            for part in group[len(contents) :]:
                yield from file_pass.guarded(part, streamed(file_pass, part))


def _first_contents(file_pass: FilePass, group: list[int]) -> tuple[list[int], list[bytes]]:
    """As many as fit a block. One that fails is left too, since streaming it reports the cause."""
    contents, room = [], BLOCK_BYTES
    with suppress(Exception):
        for part in group if file_pass.weight(group[0]) <= SMALL_FILE_BYTES else ():
            with file_pass.stream(part, text=True) as stream:
                content = b""
                while len(content) <= room and (more := stream.read(SMALL_FILE_BYTES)):
                    content += more
            if (room := room - len(content)) < 0:
                break
            contents.append(content)
    return group, contents
