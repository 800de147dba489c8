"""Decodes a Parquet file in batches of bounded size, however far its encoding expands."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.sources.base import BLOCK_BYTES, BLOCK_ROWS
from airflow_provider_drift.sources.formats.parquet.footer import Footer, footer_of, has_checksum

# A larger row group is streamed, instead of being read whole.
GROUP_BYTES = 8 * BLOCK_BYTES
# The assumed longest text, where each is stored as a change to the last and so has no known size.
_LONG_TEXT = 16 << 10


class Size(NamedTuple):
    """The size of a row group, in bytes once decoded.

    :param known: what its footer accounts for.
    :param uneven: the part of that in large columns of texts or lists, which a few rows may hold.
    :param most: what it would take if each text were the longest of its dictionary.
    """

    known: int
    uneven: int
    most: int


def open_reader(stream: Any, metadata: pq.FileMetaData | None = None, **options: Any) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    # Spark's INT96 timestamps overflow as nanoseconds outside the years 1677 to 2262.
    reader.open(
        stream,
        metadata=metadata,
        buffer_size=1 << 20,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        **{"arrow_extensions_enabled": True} | options,
    )
    return reader


class ParquetFile:
    """:param schemas: as for ``Footer``."""

    def __init__(self, stream: Any, schemas: Sequence[bytes] = ()) -> None:
        self._stream, self.reader = stream, open_reader(stream)
        self.metadata = self.reader.metadata
        self.footer = Footer(footer_of(stream), self.metadata, schemas)
        self.groups = range(self.metadata.num_row_groups)
        self._sizes: dict[int, Size] = {}
        # The leaf columns to read, which are chosen before any size is asked for.
        self.leaves: list[int] = []

    def choose(self, names: Container[str]) -> None:
        self.leaves = [leaf for leaf, path in enumerate(self.reader.column_paths) if path[0] in names]

    def rows(self, group: int) -> int:
        return int(self.metadata.row_group(group).num_rows)

    def size(self, groups: Sequence[int]) -> int:
        """The most bytes that these row groups decode to."""
        return sum(size.known + size.most for size in map(self._size, groups))

    def step(self, group: int) -> int:
        """How many rows can be decoded at a time."""
        rooms = BLOCK_BYTES, BLOCK_BYTES // 16, GROUP_BYTES // 2
        sizes = zip(rooms, self._size(group), strict=True)
        steps = (self.rows(group) * room // size for room, size in sizes if size and self.rows(group))
        return max(1, min([BLOCK_ROWS, *steps]))

    def whole(self, groups: Sequence[int], reader: pq.ParquetReader | None = None) -> pa.Table:
        """:param reader: another of the same file, for another thread."""
        table = (reader or self.reader).read_row_groups(list(groups), self.leaves, use_threads=False)
        self._check_count(groups, table.num_rows)
        return table

    def batches(self, group: int) -> Iterator[pa.RecordBatch]:
        # Fetching a whole group ahead saves requests, but holds all its bytes.
        is_small = sum(self.footer.chunk(group, leaf).size for leaf in self.leaves) <= GROUP_BYTES
        reader, rows = open_reader(self._stream, self.metadata, pre_buffer=is_small), 0
        for batch in reader.iter_batches(self.step(group), [group], self.leaves, use_threads=False):
            rows += batch.num_rows
            yield batch
        self._check_count([group], rows)

    def has_checksums(self) -> bool:
        """Whether the pages have checksums. Writers give one to every page or to none."""
        group = next(filter(self.rows, self.groups), None)
        return group is not None and has_checksum(self._stream, self.footer.chunk(group, 0))

    def _check_count(self, groups: Sequence[int], rows: int) -> None:
        if self.leaves and rows != sum(map(self.rows, groups)):
            raise UnreadableError("it is damaged: its pages hold another number of rows than its footer says")

    def _size(self, group: int) -> Size:
        if group in self._sizes:
            return self._sizes[group]
        known = uneven = most = 0
        for leaf in self.leaves:
            chunk, column = self.footer.chunk(group, leaf), self.metadata.schema.column(leaf)
            is_text = column.physical_type == "BYTE_ARRAY"
            size = chunk.values * max(8, column.length) + (
                max(chunk.size, chunk.text_bytes) if is_text else 0
            )
            is_uneven = size > GROUP_BYTES and (is_text or column.max_repetition_level > 0)
            known, uneven = known + size, uneven + size * is_uneven
            if is_text and chunk.has_dictionary and (is_uneven or chunk.text_bytes < 0):
                most += chunk.values * self._longest(group, leaf)
            if is_text and chunk.has_prefixes:
                most += chunk.values * min(chunk.size, _LONG_TEXT)
        return self._sizes.setdefault(group, Size(known, uneven, most))

    @cached_property
    def _encoded(self) -> pq.ParquetReader:
        options = {"read_dictionary": self.leaves, "arrow_extensions_enabled": False, "pre_buffer": False}
        return open_reader(self._stream, self.metadata, **options)

    def _longest(self, group: int, leaf: int) -> int:
        """The whole dictionary comes with the first value."""
        for batch in self._encoded.iter_batches(1, [group], [leaf], use_threads=False):
            array = batch.column(0)
            while pa.types.is_nested((array := getattr(array, "storage", array)).type):
                array = array.field(0) if pa.types.is_struct(array.type) else array.values
            # Decimals are stored as bytes too.
            if not pa.types.is_dictionary(array.type):
                break
            if len(array.dictionary):
                return int(pc.max(pc.binary_length(array.dictionary)).as_py())
            self._encoded.set_batch_size(1024)
        return 0


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Join small batches, so that a block is worth its overhead."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    stored = plain = pa.schema([])
    for batch in batches:
        if batch.schema != stored:
            stored, plain = batch.schema, pa.schema(map(_plain, batch.schema))
        batch = batch if plain == stored else batch.cast(plain)
        rows, size = rows + batch.num_rows, size + (own := batch.nbytes)
        if held and (rows > BLOCK_ROWS or size > BLOCK_BYTES or batch.schema != held[0].schema):
            yield pa.Table.from_batches(held)
            held, rows, size = [], batch.num_rows, own
        held.append(batch)
    if held:
        yield pa.Table.from_batches(held)


def _plain(field: pa.Field) -> pa.Field:
    """Without dictionaries and views, whose rows share their bytes and so hide their size."""
    type_ = field.type
    if pa.types.is_dictionary(type_):
        return _plain(field.with_type(type_.value_type))
    if pa.types.is_struct(type_):
        return field.with_type(pa.struct(map(_plain, type_)))
    if pa.types.is_map(type_):
        return field.with_type(pa.map_(_plain(type_.key_field), _plain(type_.item_field)))
    if pa.types.is_list(type_) or pa.types.is_large_list(type_):
        return field.with_type(pa.list_(_plain(type_.value_field)))
    if pa.types.is_string_view(type_):
        return field.with_type(pa.string())
    return field.with_type(pa.binary()) if pa.types.is_binary_view(type_) else field
