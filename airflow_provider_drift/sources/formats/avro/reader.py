"""Avro container files. The header gives the schema.

The framing is read here, because fastavro's own reader unpacks a block of any size, ignores Snappy's
checksum, and takes some cuts for the end.
"""

from __future__ import annotations

import bz2
import io
import json
import lzma
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any

import pyarrow as pa

from airflow_provider_drift.model.errors import UnreadableError, missing_extra
from airflow_provider_drift.model.limits import MAX_DOCUMENT_BYTES
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.base import BLOCK_BYTES, Block, Job
from airflow_provider_drift.sources.cells.arrow import Columns
from airflow_provider_drift.sources.files.reading import FilePass
from airflow_provider_drift.sources.formats.avro.records import RecordType

# Decoded records take many times the room of their bytes.
CHUNK_BYTES = 1 << 20
CHUNK_ROWS = 16 << 10

try:
    import fastavro
except ImportError:
    raise missing_extra("Avro", "avro") from None

_SYNC_BYTES = 16


_METADATA = fastavro.parse_schema({"type": "map", "values": "bytes"})


def _within_limit(size: int) -> int:
    if not 0 <= size <= MAX_DOCUMENT_BYTES:
        raise UnreadableError(f"it is damaged, or has a block over {MAX_DOCUMENT_BYTES >> 20} MiB, the limit")
    return size


def _pieces(stream: Any) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK_BYTES), b"")


def _held(pieces: Iterable[bytes]) -> IO[bytes]:
    """In memory, or on disk if they are many."""
    content: IO[bytes] = io.BytesIO()
    for piece in pieces:
        if isinstance(content, io.BytesIO) and content.tell() > 4 * BLOCK_BYTES:
            piece, content = content.getvalue() + piece, tempfile.TemporaryFile()  # noqa: SIM115
        content.write(piece)
        _within_limit(content.tell())
    content.seek(0)
    return content


def _inflated(packed: IO[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof and (piece := inflater.unconsumed_tail or packed.read(BLOCK_BYTES)):
        yield inflater.decompress(piece, BLOCK_BYTES)
    yield inflater.flush()


def _snappy(packed: bytes) -> bytes:
    size = 0
    for place, byte in enumerate(packed[:5]):
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    content: bytes = pa.decompress(packed[:-4], _within_limit(size), "snappy", asbytes=True)
    if zlib.crc32(content) != int.from_bytes(packed[-4:], "big"):
        raise UnreadableError("it is damaged: the checksum of a block is wrong")
    return content


def _lz4(packed: bytes) -> bytes:
    size = _within_limit(int.from_bytes(packed[:4], "little"))
    return bytes(pa.decompress(packed[4:], size, "lz4_raw"))


_CODECS: dict[bytes, Callable[[IO[bytes]], Iterable[bytes]]] = {
    b"null": _pieces,
    b"deflate": _inflated,
    b"bzip2": lambda packed: _pieces(bz2.BZ2File(packed)),
    b"xz": lambda packed: _pieces(lzma.LZMAFile(packed)),  # noqa: SIM115
    b"zstandard": lambda packed: _pieces(pa.input_stream(pa.PythonFile(packed, "r"), "zstd")),
    b"snappy": lambda packed: [_snappy(packed.read())],
    b"lz4": lambda packed: [_lz4(packed.read())],
}


class Container:
    def __init__(self, stream: Any) -> None:
        self._stream, self._ahead = stream, b""
        if stream.read(4) != b"Obj\x01":
            raise UnreadableError("it is no Avro container file")
        metadata = self._next(_METADATA)
        self.schema_text: bytes = metadata["avro.schema"]
        self._codec, self._sync = metadata.get("avro.codec", b"null"), self.read(_SYNC_BYTES)
        if self._codec not in _CODECS:
            raise UnreadableError(f"its codec is none of {b', '.join(_CODECS).decode()}")

    def read(self, size: int) -> bytes:
        ahead, self._ahead = self._ahead, b""
        content: bytes = ahead + self._stream.read(_within_limit(size) - len(ahead))
        if len(content) < size:
            raise EOFError
        return content

    def _next(self, schema: Any) -> Any:
        stream: Any = self
        return fastavro.schemaless_reader(stream, schema)

    def blocks(self) -> Iterator[tuple[int, IO[bytes]]]:
        """The number of records in each block, and their unpacked bytes."""
        while ahead := self._stream.read(1):
            self._ahead = ahead
            count, size = self._next("long"), _within_limit(self._next("long"))
            sizes = (min(BLOCK_BYTES, size - start) for start in range(0, size, BLOCK_BYTES))
            with _held(map(self.read, sizes)) as packed:
                if self.read(_SYNC_BYTES) != self._sync:
                    raise UnreadableError("it is damaged: a block does not end with the file's marker")
                content = _held(_CODECS[self._codec](packed))
            with content:
                yield count, content


def stated_fields(file_pass: FilePass, part: int) -> tuple[Field, ...]:
    with _open(file_pass, part) as (_, type_):
        return type_.fields


def jobs(file_pass: FilePass) -> Iterator[Job]:
    for part in file_pass.parts:
        yield from file_pass.guarded(part, _file(file_pass, part))


@contextmanager
def _open(file_pass: FilePass, part: int) -> Iterator[tuple[Container, RecordType]]:
    with file_pass.stream(part) as stream, file_pass.decoding():
        container = Container(stream)
        yield container, RecordType([json.loads(container.schema_text)])


def _batches(container: Container, type_: RecordType) -> Iterator[list[Any]]:
    records: list[Any] = []
    start = 0
    for count, block in container.blocks():
        for _ in range(count):
            if len(records) == CHUNK_ROWS or block.tell() - start > CHUNK_BYTES:
                yield records
                records, start = [], block.tell()
            records.append(type_.read(block))
        start -= block.tell()
        if block.read(1):
            raise UnreadableError("it is damaged: a block holds more records than it says")
    yield records


def _file(file_pass: FilePass, part: int) -> Iterator[Job]:
    with _open(file_pass, part) as (container, type_):
        if file_pass.request.head is not None:
            yield [Block(Columns(type_.fields, {}, 0), [part], [0])]
            return
        for records in _batches(container, type_):
            block = replace(type_.block(records, part), whole=False)
            yield partial(list, [block])
