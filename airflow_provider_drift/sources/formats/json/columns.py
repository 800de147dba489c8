"""A fast path: Arrow parses JSON records of one shape straight into columns, without the GIL.

The cells are just those that ``json_cells`` would give. Arrow refuses broken text, repeated keys and any
departure from the shape, and the caller then decodes the records one by one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import chain, compress, repeat
from operator import attrgetter, is_
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from airflow_provider_drift.model.limits import MAX_COLUMNS, MAX_RECORD_BYTES
from airflow_provider_drift.model.types import BOOLEAN, STRING, DataType, Kind
from airflow_provider_drift.sources.cells.base import (
    Cells,
    Lists,
    Positions,
    Run,
    Scalars,
    Typing,
    pick,
    where,
)
from airflow_provider_drift.sources.cells.json import DECODER, JsonObjects, Objects
from airflow_provider_drift.sources.cells.texts import Texts
from airflow_provider_drift.sources.formats.json.decoding import decode_all

SAMPLED = 100
_SCALARS = {
    frozenset(): pa.string(),
    frozenset([str]): pa.string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([bytes]): pa.float64(),
    frozenset([int, bytes]): pa.float64(),
}
# msgspec takes no such name for a member of a struct.
_ESCAPED = re.compile(r'["\\\x00-\x1f]')
# Fewer are decoded sooner than their shape is found.
LEAST_RECORDS = 200


class _ShapelessError(Exception):
    pass


def shape_of(texts: Texts) -> pa.DataType | None:
    """The Arrow type of a sample of the records.

    None if types are mixed, or if columns would be mostly empty, as with ids for keys.
    """
    places = np.linspace(0, len(texts) - 1, min(SAMPLED, len(texts))).astype(int)
    sample, names = decode_all([texts[place] for place in places.tolist()]), list[str]()
    try:
        shape = None if sample is None else _type_of(sample, names)
    except _ShapelessError:
        return None
    is_sparse = len(names) > 32 and len(names) * texts.joined.count(b"{") > 4 * len(texts.joined)
    return None if is_sparse or len(names) > MAX_COLUMNS or _ESCAPED.search("".join(names)) else shape


def _type_of(values: list[Any], all_names: list[str]) -> pa.DataType:
    values = [value for value in values if value is not None]
    types = frozenset(map(type, values))
    if types == {list}:
        return pa.list_(_type_of(list(chain.from_iterable(values)), all_names))
    if types == {dict} and (names := dict.fromkeys(chain.from_iterable(values))):
        all_names += names
        # Looking for each name in each object would take long.
        if len(names) * len(values) > 20 * sum(map(len, values)) + 1000:
            raise _ShapelessError
        return pa.struct((name, _type_of([one.get(name) for one in values], all_names)) for name in names)
    if types not in _SCALARS:
        raise _ShapelessError
    return _SCALARS[types]


def parsed_records(texts: Texts) -> JsonObjects | None:
    """Parse the texts into columns. None unless each is one object with the shape of the sample."""
    if len(texts) < LEAST_RECORDS or np.diff(texts.starts).max() > MAX_RECORD_BYTES:
        return None
    # Within one document no "{" can follow a "}", so each text then holds whole documents.
    bare = pc.ascii_trim_whitespace(texts.array())
    if not pc.all(pc.and_(pc.starts_with(bare, "{"), pc.ends_with(bare, "}"))).as_py():
        return None
    if (shape := shape_of(texts)) is None:
        return None
    try:
        # The parser of older Arrow releases lets bytes through that are not UTF-8.
        texts.array().validate(full=True)
        table = arrow_json.read_json(
            pa.BufferReader(texts.joined),
            arrow_json.ReadOptions(use_threads=False, block_size=len(texts.joined) + 1),
            arrow_json.ParseOptions(pa.schema(shape), unexpected_field_behavior="error"),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != len(texts):
        return None
    records = table.combine_chunks().to_batches()[0].to_struct_array()
    if not _is_finite(records):
        return None
    again = _Again(
        cache(lambda: _skimmer(shape).decode_lines(texts.joined)),
        cache(lambda: Objects(DECODER.decode_lines(texts.joined))),
        cache(lambda: b"null" in texts.joined),
    )
    return _Objects(records, None, again)


def _is_finite(array: pa.Array) -> bool:
    """Older Arrow releases take NaN and Infinity, which JSON lacks, for numbers."""
    if pa.types.is_struct(array.type):
        return all(map(_is_finite, array.flatten()))
    if pa.types.is_list(array.type):
        return _is_finite(array.flatten())
    return array.type != pa.float64() or pc.all(pc.is_finite(array), min_count=0).as_py() is True


@dataclass(frozen=True)
class _Again:
    """The same values from other passes over the text, each made only if something needs it.

    :param skimmed: for what Arrow forgets: the digits of a fraction, and whether a null was written.
    :param decoded: for whole records, as evidence or as the input of a model.
    """

    skimmed: Callable[[], list[Any]]
    decoded: Callable[[], Any]
    may_spell_null: Callable[[], bool]

    def member(self, place: int, name: str) -> _Again:
        return _Again(
            cache(lambda: list(map(attrgetter(f"m{place}"), self.skimmed()))),
            lambda: self.decoded().member(name).runs[0],
            self.may_spell_null,
        )

    def items(self) -> _Again:
        return _Again(
            cache(lambda: list(chain.from_iterable(self.skimmed()))),
            lambda: self.decoded().children()[0].runs[0],
            self.may_spell_null,
        )

    def only(self, chosen: pa.Array) -> _Again:
        skimmed = cache(
            lambda: list(compress(self.skimmed(), chosen.to_numpy(zero_copy_only=False).tolist()))
        )
        return _Again(skimmed, self.decoded, self.may_spell_null)


@lru_cache(maxsize=32)
def _skimmer(shape: pa.DataType) -> msgspec.json.Decoder[Any]:
    def skimmed(type_: pa.DataType) -> Any:
        if pa.types.is_list(type_):
            return list[skimmed(type_.value_type)] | None  # type: ignore[misc]
        if not pa.types.is_struct(type_):
            return msgspec.Raw
        members = [
            (f"m{place}", skimmed(member.type), msgspec.field(name=member.name, default=msgspec.UNSET))
            for place, member in enumerate(type_)
        ]
        return msgspec.defstruct("Skimmed", members, gc=False) | None

    return msgspec.json.Decoder(skimmed(shape))


def _cells(array: pa.Array, rows: Positions | None, again: _Again, *, is_member: bool) -> Cells:
    cells, slots = Cells(len(array), rows, []), None
    if array.null_count:
        lacking = where(array.is_null())
        is_absent = np.full(len(lacking), is_member)
        if is_member and again.may_spell_null():
            written = map(again.skimmed().__getitem__, lacking.tolist())
            is_absent = np.fromiter(map(is_, written, repeat(msgspec.UNSET)), bool, len(lacking))
        cells.absent, cells.nulls, slots = lacking[is_absent], lacking[~is_absent], where(array.is_valid())
        array, rows, again = array.drop_null(), pick(rows, slots), again.only(array.is_valid())
    if len(array):
        cells.runs.append(run := _run(array, rows, again))
        run.slots = slots
    return cells


def _run(array: pa.Array, rows: Positions | None, again: _Again) -> Run:
    if pa.types.is_struct(array.type):
        return _Objects(array, rows, again)
    if pa.types.is_list(array.type):
        return _Arrays(array, rows, again)
    if array.type == pa.bool_():
        return Scalars(BOOLEAN, Typing.JSON_OTHER, len(array), array, rows)
    if array.type == pa.string():
        return Scalars(STRING, Typing.JSON_STRING, len(array), array, rows)
    if array.type == pa.float64():
        array = pc.split_pattern(pa.array([b",".join(again.skimmed())]), ",").values
    return Scalars(STRING, Typing.JSON_NUMBER, len(array), array.cast(pa.string()), rows)


class _Objects(JsonObjects):
    def __init__(self, array: pa.Array, rows: Positions | None, again: _Again) -> None:
        self._array, self.size, self.rows, self._again = array, len(array), rows, again

    @cached_property
    def names(self) -> dict[str, int]:
        return {member.name: place for place, member in enumerate(self._array.type)}

    def _member(self, name: str) -> Cells:
        place = self.names[name]
        return _cells(self._array.field(place), self.rows, self._again.member(place, name), is_member=True)

    def _absent(self, name: str) -> Positions | None:
        cells = self.member(name) if self._array.field(self.names[name]).null_count else None
        return None if cells is None else cells.absent

    def holders(self, names: Collection[str]) -> dict[str, Positions | None]:
        everyone, absences = np.arange(self.size), ((name, self._absent(name)) for name in names)
        return {
            name: everyone if absent is None else np.delete(everyone, absent) for name, absent in absences
        }

    def names_at(self, position: int) -> Collection[str]:
        return [
            name for name in self.names if (absent := self._absent(name)) is None or position not in absent
        ]

    @property
    def objects(self) -> list[dict[str, Any]]:
        objects: list[dict[str, Any]] = self._again.decoded().objects
        return objects


class _Arrays(Lists):
    type = DataType(Kind.LIST)
    typing = Typing.JSON_OTHER

    def __init__(self, array: pa.Array, rows: Positions | None, again: _Again) -> None:
        self._array, self.size, self.rows, self._again = array, len(array), rows, again
        self.lengths = array.value_lengths().to_numpy().astype(np.int64)

    @cached_property
    def _items(self) -> Cells:
        return _cells(self._array.flatten(), self.child_rows, self._again.items(), is_member=False)

    def children(self) -> list[Cells]:
        return [self._items]

    def raw(self, position: int) -> Any:
        return self._again.decoded().raw(position)
