"""A seekable stream over something that is fetched in ranges."""

from __future__ import annotations

import io
from collections.abc import Callable

LEAST_BYTES = 16 << 10
MOST_AHEAD_BYTES = 8 << 20


class RangedStream(io.BufferedIOBase):
    """It reads ahead as far as it has been read in order, so a header is cheap and a whole file is fast."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch = size, fetch
        self._position = self._held_from = self._in_order = 0
        self._held = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("it is too short")
        if position != self._position:
            self._position, self._in_order = position, 0
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        end = self._size if size is None or size < 0 else min(self._size, start + size)
        if end <= start:
            return b""
        at = start - self._held_from
        content = self._held[at : at + end - start] if at >= 0 else b""
        if (rest := start + len(content)) < end:
            ahead = max(LEAST_BYTES, min(self._in_order, MOST_AHEAD_BYTES))
            self._held, self._held_from = self._fetch(rest, min(self._size, max(end, rest + ahead))), rest
            content += self._held[: end - rest]
        self._position, self._in_order = end, self._in_order + end - start
        return content

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)
