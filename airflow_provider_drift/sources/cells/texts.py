"""Many short texts in one buffer, so that passing them on makes no Python object for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from airflow_provider_drift.sources.cells.base import Positions


@dataclass(frozen=True)
class Texts:
    """:param joined: each text, followed by a line feed.

    :param starts: where each text starts, and last the length of ``joined``.
    """

    joined: bytes
    starts: Positions

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Texts:
        return cls.sized(b"\n".join([*texts, b""]), np.fromiter(map(len, texts), np.int64, len(texts)))

    @classmethod
    def sized(cls, joined: bytes, sizes: Positions) -> Texts:
        return cls(joined, np.concatenate(([0], np.cumsum(sizes + 1))))

    @classmethod
    def lines(cls, text: bytes) -> Texts:
        text = text if text.endswith(b"\n") else text + b"\n"
        return cls(text, np.concatenate(([0], np.flatnonzero(np.frombuffer(text, np.uint8) == 10) + 1)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, place: int) -> bytes:
        return self.joined[self.starts[place] : self.starts[place + 1] - 1]

    def between(self, start: int, stop: int) -> Texts:
        starts = self.starts[start : stop + 1]
        return Texts(self.joined[starts[0] : starts[-1]], starts - starts[0])

    def array(self) -> pa.Array:
        """Each text with its line feed. Nothing has checked that they are UTF-8."""
        buffers = [None, pa.py_buffer(self.starts), pa.py_buffer(self.joined)]
        return pa.Array.from_buffers(pa.large_string(), len(self), buffers)

    def listed(self) -> list[bytes]:
        return list(
            map(self.joined.__getitem__, map(slice, self.starts.tolist(), (self.starts[1:] - 1).tolist()))
        )
