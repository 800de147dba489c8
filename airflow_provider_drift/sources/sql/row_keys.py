"""The primary key of every streamed row, kept on disk, since a row's number means nothing in a table."""

from __future__ import annotations

import os
import tempfile
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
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

    def _around(self, row: int) -> tuple[pa.RecordBatch, int]:
        """The batch that holds a row, and the row's place in it."""
        number = bisect_right(self._firsts, row) - 1
        if self._last is None or self._last[0] != number:
            start, size, schema = self._batches[number]
            data = pa.py_buffer(os.pread(self._file.fileno(), size, start))
            self._last = number, pa.ipc.read_record_batch(data, schema)
        return self._last[1], row - self._firsts[number]

    def of(self, row: int) -> list[str]:
        """:param row: counted from 0."""
        batch, place = self._around(row)
        return [str(column[place].as_py()) for column in batch.columns]

    def starting_at(self, row: int) -> pa.Array:
        """What ``of`` gives for each row from this one to the end of its batch."""
        batch, place = self._around(row)
        texts = [_texts(column[place:]) for column in batch.columns]
        order = np.arange(len(texts) * len(texts[0])).reshape(len(texts), -1).T.ravel()
        keys = pa.FixedSizeListArray.from_arrays(pa.concat_arrays(texts).take(order), len(texts))
        return keys.cast(pa.list_(pa.string()))

    def close(self) -> None:
        self._file.close()


def _texts(column: pa.Array) -> pa.Array:
    if column.type in (pa.int64(), pa.int32(), pa.int16(), pa.string(), pa.date32()):
        return column.cast(pa.string())
    return pa.array(map(str, column.to_pylist()), pa.string())
