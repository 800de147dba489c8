"""The system calls for many small files. It also runs as a process of its own, so it imports little."""

import marshal
import os
import sys
from array import array

STATUS = ("mode", "size", "modified", "changed")
# Some filesystems date a file to 1601, which is beyond 64 bits of nanoseconds.
TIME_BITS = 2**63 - 1


def statuses(folder: int, names: list[bytes]) -> bytes:
    """Four numbers for each name, all zero if it leads nowhere."""
    found: list[int] = []
    for name in names:
        try:
            status = os.stat(name, dir_fd=folder)
            found += (
                status.st_mode,
                status.st_size,
                status.st_mtime_ns & TIME_BITS,
                status.st_ctime_ns & TIME_BITS,
            )
        except FileNotFoundError:
            found += 0, 0, 0, 0
    return array("q", found).tobytes()


def contents(folder: int, names: list[bytes], sizes: list[int]) -> bytes | None:
    """Each file, followed by a line feed. None if one has another size."""
    found = []
    for name, size in zip(names, sizes, strict=True):
        # The two further system calls of a file object would be a third of the time.
        descriptor = os.open(name, os.O_RDONLY, dir_fd=folder)
        try:
            found.append(os.read(descriptor, size + 1))
        finally:
            os.close(descriptor)
    return b"\n".join([*found, b""]) if list(map(len, found)) == sizes else None


def answer(folder: bytes, names: bytes, sizes: list[int] | None) -> bytes | None:
    """:param names: below the folder, joined by null bytes. Starting there saves walking its path.

    :param sizes: to read the files. Without them it gives their statuses.
    """
    descriptor, each = os.open(folder, os.O_RDONLY), names.split(b"\0")
    try:
        return statuses(descriptor, each) if sizes is None else contents(descriptor, each, sizes)
    finally:
        os.close(descriptor)


if __name__ == "__main__":
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            marshal.dump(answer(*marshal.loads(marshal.load(sys.stdin.buffer))), sys.stdout.buffer)
        except OSError as error:
            marshal.dump(error.args, sys.stdout.buffer)
        sys.stdout.buffer.flush()
