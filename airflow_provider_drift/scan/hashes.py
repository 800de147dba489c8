"""A 64-bit hash for each value of a column, the same in every process and release. Null is 0."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_provider_drift.scan.fast_values import offsets, text_bytes
from airflow_provider_drift.scan.raw_text import run_text
from airflow_provider_drift.sources.cells.base import Cells, Lists, Run, Scalars, Structs, Typing

Hashes = NDArray[np.uint64]
# Objects with more names than this are maps in disguise, and a column for each name would take long.
MOST_MEMBERS = 300
_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
# Longer texts are quicker to hash one by one.
_LONG = 256


def mixed(hashes: Hashes) -> Hashes:
    """In place. Zero stays zero."""
    hashes *= _ODD
    hashes ^= hashes >> _HALF
    return hashes


def of_member(name: str, cells: Cells) -> Hashes:
    """To be summed over the members of a record, so that their order does not count."""
    hashes = _of_cells(cells)
    hashes *= np.uint64(zlib.crc32(name.encode(errors="surrogatepass")) * 2 + 1)
    return mixed(hashes)


def has_columns(run: Structs) -> bool:
    return run.typing is not Typing.JSON_OTHER or len(run.names) <= MOST_MEMBERS


def _of_cells(cells: Cells) -> Hashes:
    if len(cells.runs) == 1 and cells.runs[0].slots is None:
        return of_run(cells.runs[0])
    hashes = np.zeros(cells.size, np.uint64)
    for run in cells.runs:
        hashes[run.slots] = of_run(run)
    return hashes


def of_run(run: Run) -> Hashes:
    if isinstance(run, Scalars) and run.values is not None:
        return _of_array(run.values if run.nanoseconds is None else run.nanoseconds)
    hashes = np.ones(run.size, np.uint64)
    if isinstance(run, Lists):
        ends = np.cumsum(run.lengths)
        places = np.arange(run.lengths.sum()) - np.repeat(ends - run.lengths, run.lengths)
        items = places.astype(np.uint64) + np.uint64(1)
        for cells in run.children():
            items = mixed(items + _of_cells(cells))
        sums = np.concatenate((np.zeros(1, np.uint64), np.cumsum(items)))
        hashes += sums[ends] - sums[ends - run.lengths]
    elif isinstance(run, Structs) and has_columns(run):
        for name in run.names:
            if member := run.member(name):
                hashes += of_member(name, member)
    else:
        return _of_array(run_text(run))
    return mixed(hashes)


def _of_array(values: pa.Array) -> Hashes:
    type_ = values.type
    if not len(values):
        return np.zeros(0, np.uint64)
    if type_ in (pa.string(), pa.binary()):
        hashes = _of_texts(values)
    elif pa.types.is_boolean(type_):
        return _of_array(values.cast(pa.int8()))
    elif pa.types.is_primitive(type_) or pa.types.is_decimal128(type_):
        size, words = min(type_.byte_width, 8), -(-type_.byte_width // 8)
        data = np.frombuffer(
            values.buffers()[1], f"u{size}", len(values) * words, values.offset * size * words
        )
        hashes = np.full(len(values), _ODD)
        for word in range(words):
            hashes ^= data[word::words]
            mixed(hashes)
    else:
        return _of_array(values.cast(pa.string()))
    if values.null_count:
        hashes *= values.is_valid().to_numpy(zero_copy_only=False)
    return hashes


def _of_texts(texts: pa.Array) -> Hashes:
    """Eight bytes of every text at a time."""
    ends, data = offsets(texts).astype(np.intp), text_bytes(texts)
    starts, left = ends[:-1] - ends[0], np.diff(ends)
    padded = np.concatenate((data, np.zeros(8, np.uint8)))
    words: Any = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    hashes: Hashes = (left + 1).astype(np.uint64) * _ODD
    if left.max() > _LONG:
        for row in np.flatnonzero(left > _LONG).tolist():
            hashes[row] ^= np.uint64(zlib.crc32(data[starts[row] : starts[row] + left[row]].data))
        left[left > _LONG] = 0
    rows: Any = slice(None)
    while True:
        word = words[starts]
        if left.min() < 8:
            word &= _MASKS.take(left, mode="clip")
        word ^= hashes[rows]
        hashes[rows] = mixed(word)
        if not (goes_on := left > 8).any():
            return hashes
        if not goes_on.all():
            chosen = np.flatnonzero(goes_on)
            rows = chosen if isinstance(rows, slice) else rows[chosen]
            starts, left = starts[chosen], left[chosen]
        starts += 8
        left -= 8
