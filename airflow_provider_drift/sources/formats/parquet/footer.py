"""The null counts and sizes in a Parquet footer, which is a struct in Thrift's compact protocol.

pyarrow has accessors for these, but they end the process where a column's metadata contradicts the schema.
"""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from airflow_provider_drift.model.errors import UnreadableError

_DAMAGED = "its footer is damaged"
_DERAILED = (StopIteration, LookupError, RecursionError)
# Thrift's types. The 1 and 2 before them are true and false.
_BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT, _UUID = range(3, 14)
_WIDTHS = {1: 1, 2: 1, _BYTE: 1, _DOUBLE: 8, _UUID: 16}
# The numbers of fields in parquet.thrift.
_SCHEMA, _ROW_GROUPS, _COLUMNS = 2, 4, 1
# What is wanted of a struct: by a field's number, its name and type, or what is wanted of the struct there.
_CHUNK: dict[int, Any] = {
    3: {
        2: ("encodings", _LIST),
        5: ("values", _I64),
        6: ("size", _I64),
        9: ("first_page", _I64),
        12: {3: ("nulls", _I64)},
        16: {1: ("text_bytes", _I64)},
    }
}
_PAGE_HEADER: dict[int, Any] = {4: ("checksum", _I32)}
_PLAIN_DICTIONARY, _DELTA_BYTE_ARRAY, _RLE_DICTIONARY = 2, 7, 8


class Chunk(NamedTuple):
    """One leaf column of one row group. What its writer left out is -1.

    :param encodings: a bit for each.
    :param size: decompressed, and still encoded.
    :param text_bytes: of its texts once decoded.
    """

    encodings: int = 0
    values: int = 0
    size: int = 0
    first_page: int = 0
    nulls: int = -1
    text_bytes: int = -1

    @property
    def has_dictionary(self) -> bool:
        return bool(self.encodings & (1 << _PLAIN_DICTIONARY | 1 << _RLE_DICTIONARY))

    @property
    def has_prefixes(self) -> bool:
        return bool(self.encodings & 1 << _DELTA_BYTE_ARRAY)


def has_checksum(stream: Any, chunk: Chunk) -> bool:
    """Whether a chunk's first page has a checksum, which follows three integers in the page's header."""
    stream.seek(max(chunk.first_page, 4))
    facts: dict[str, int] = {}
    with suppress(*_DERAILED):
        _struct(stream.read(32), 0, _PAGE_HEADER, facts)
    return bool(facts)


def footer_size(tail: bytes) -> int:
    """The size of the footer, including the last eight bytes of the file, which state it."""
    return int.from_bytes(tail[-8:-4], "little") + 8


def footer_of(stream: Any) -> bytes:
    stream.seek(-8, io.SEEK_END)
    stream.seek(-footer_size(stream.read(8)), io.SEEK_END)
    footer: bytes = stream.read()
    return footer


class Footer:
    """A file's footer, parsed only as far as is needed.

    :param metadata: what pyarrow made of the same footer.
    :param schemas: the ``schema`` of earlier footers, which need no second parsing.
    """

    def __init__(self, footer: bytes, metadata: Any, schemas: Sequence[bytes]) -> None:
        data = footer[:-8]
        try:
            known = next(filter(data.startswith, schemas), None)
            # All bytes up to the end of the schema.
            self.schema = known or data[: _after(data, _found(data, 0, 0, _SCHEMA), _LIST)]
        except _DERAILED:
            raise UnreadableError(_DAMAGED) from None
        self.metadata = metadata
        self._groups: list[list[Chunk]] = []
        self._steps = _row_groups(data, len(self.schema), self._groups)

    def nulls(self, leaf: int) -> int | None:
        """The number of nulls in a leaf column. None unless every row group counts them."""
        counts = [self.chunk(group, leaf).nulls for group in range(self.metadata.num_row_groups)]
        return None if min(counts, default=0) < 0 else sum(counts)

    def chunk(self, group: int, leaf: int) -> Chunk:
        try:
            while len(self._groups) <= group or len(self._groups[group]) <= leaf:
                next(self._steps)
        except _DERAILED:
            raise UnreadableError(_DAMAGED) from None
        return self._groups[group][leaf]


def _row_groups(data: bytes, at: int, groups: list[list[Chunk]]) -> Iterator[None]:
    """Add one chunk to the groups at each step."""
    count, _, at = _list_head(data, _found(data, at, _SCHEMA, _ROW_GROUPS))
    for _ in range(count):
        groups.append([])
        columns, _, at = _list_head(data, _found(data, at, 0, _COLUMNS))
        for _ in range(columns):
            facts: dict[str, int] = {}
            at = _struct(data, at, _CHUNK, facts)
            groups[-1].append(Chunk(**facts))
            yield
        at = _struct(data, at, {}, {})


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1


def _signed(data: bytes, at: int) -> tuple[int, int]:
    value, at = _varint(data, at)
    return (value >> 1) ^ -(value & 1), at


def _list_head(data: bytes, at: int) -> tuple[int, int, int]:
    """The number of items, their type, and where they start."""
    size, start = _varint(data, at + 1) if data[at] >= 0xF0 else (data[at] >> 4, at + 1)
    if size > len(data):
        raise UnreadableError(_DAMAGED)
    return size, data[at] & 15, start


def _found(data: bytes, at: int, number: int, wanted: int) -> int:
    """Where a list starts, going on in a struct from the end of the field of this number."""
    while head := data[at]:
        number, at = (number + (head >> 4), at + 1) if head > 15 else _signed(data, at + 1)
        if (number, head & 15) == (wanted, _LIST):
            return at
        at = at if head & 15 < _BYTE else _after(data, at, head & 15)
    raise UnreadableError(_DAMAGED)


def _struct(data: bytes, at: int, wanted: dict[int, Any], facts: dict[str, int]) -> int:
    """Note the wanted integers under their names, and return where the struct ends."""
    number = 0
    while head := data[at]:
        if head > 15:
            number += head >> 4
            at += 1
        else:
            number, at = _signed(data, at + 1)
        kind = head & 15
        if number in wanted:
            name, expected = ("", _STRUCT) if isinstance(inner := wanted[number], dict) else inner
            if kind != expected:
                raise UnreadableError(_DAMAGED)
            if kind == _STRUCT:
                at = _struct(data, at, inner, facts)
            elif kind == _LIST:
                size, _, at = _list_head(data, at)
                facts[name], at = sum(1 << (byte >> 1) for byte in set(data[at : at + size])), at + size
            else:
                facts[name], at = _signed(data, at)
        # The common cases of ``_after``, without the cost of a call.
        elif _I16 <= kind <= _I64:
            while data[at] > 127:
                at += 1
            at += 1
        elif kind == _BINARY and data[at] < 128:
            at += data[at] + 1
        elif kind >= _BYTE:
            at = _after(data, at, kind)
    return at + 1


def _after(data: bytes, at: int, kind: int) -> int:
    if kind == _STRUCT:
        return _struct(data, at, {}, {})
    if kind == _BINARY:
        return sum(_varint(data, at))
    if kind in (_LIST, _SET):
        size, kind, at = _list_head(data, at)
        if _I16 <= kind <= _I64 and data[at : at + size].isascii():
            return at + size
        for _ in range(size):
            at = _after(data, at, kind)
        return at
    # Parquet uses no maps.
    return _varint(data, at)[1] if _I16 <= kind <= _I64 else at + _WIDTHS[kind]
