"""The primary key of every streamed row, kept on disk, since a row's number means nothing in a table."""

from __future__ import annotations

import os
import tempfile
from bisect import bisect_right
from collections.abc import Sequence

import pyarrow as pa


class RowKeys:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._firsts: list[int] = []
        self._batches: list[tuple[int, int, pa.Schema]] = []
        self._rows = self._bytes = 0
        self._last: tuple[int, pa.RecordBatch] | None = None

    def add(self, columns: Sequence[pa.Array]) -> None:
        batch = pa.record_batch(list(columns), names=list(map(str, range(len(columns)))))
        data = batch.serialize()
        self._file.write(data)
        self._batches.append((self._bytes, data.size, batch.schema))
        self._firsts.append(self._rows)
        self._rows, self._bytes = self._rows + len(batch), self._bytes + data.size

    def of(self, row: int) -> list[str]:
        """:param row: counted from 0."""
        number = bisect_right(self._firsts, row) - 1
        if self._last is None or self._last[0] != number:
            start, size, schema = self._batches[number]
            data = pa.py_buffer(os.pread(self._file.fileno(), size, start))
            self._last = number, pa.ipc.read_record_batch(data, schema)
        return [str(column[row - self._firsts[number]].as_py()) for column in self._last[1].columns]

    def close(self) -> None:
        self._file.close()
