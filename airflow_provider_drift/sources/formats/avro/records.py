"""Avro records of one schema, from their bytes to a block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import IO, Any
from uuid import UUID

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.contracts.arrow import type_to_arrow
from airflow_provider_drift.contracts.avro import record_fields
from airflow_provider_drift.model.errors import UnreadableError, missing_extra
from airflow_provider_drift.model.types import DataType, Field, Kind, descendants
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.cells.arrow import Columns, check_names
from airflow_provider_drift.sources.formats.json.decoding import records_block

try:
    import fastavro
except ImportError:
    raise missing_extra("Avro", "avro") from None

# From 1970 to the years 1 and 10000. A time outside them was most likely written in another unit.
_FIRST_DAY, _END_DAY = -719_162, 2_932_897
_STANDARD_UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_MISFITS = (pa.ArrowException, ValueError, OverflowError)


def _counted(arrow: pa.DataType, ticks_a_day: int, values: list[Any]) -> pa.Array:
    ticks = pa.array(values, f"int{arrow.bit_width}")
    least, most = pc.min_max(ticks).as_py().values()
    if least is not None and not _FIRST_DAY * ticks_a_day <= least <= most < _END_DAY * ticks_a_day:
        raise OverflowError
    return ticks.view(arrow)


def _uuids(values: list[Any]) -> pa.Array:
    texts = pa.array(values, pa.string())
    if pc.all(pc.match_substring_regex(texts, _STANDARD_UUID), min_count=0).as_py():
        return texts
    return pa.array([None if value is None else str(UUID(value)) for value in values], pa.string())


# Making a Python object of each of these would take longer than all the rest of the decoding.
_BY_COLUMN: dict[tuple[str, str], Callable[[list[Any]], pa.Array]] = {
    ("string", "uuid"): _uuids,
    ("int", "date"): partial(_counted, pa.date32(), 1),
    **{
        ("long", f"{local}timestamp-{name}"): partial(_counted, pa.timestamp(unit, zone), 86_400 * ticks)
        for local, zone in (("", "UTC"), ("local-", None))
        for name, unit, ticks in (("millis", "ms", 10**3), ("micros", "us", 10**6), ("nanos", "ns", 10**9))
    },
}


class RecordType:
    def __init__(self, schemas: Sequence[Any]) -> None:
        """:param schemas: the last is the record's own, and may use the names that the others define."""
        named: dict[str, Any] = {}
        try:
            *_, parsed = (fastavro.parse_schema(schema, named) for schema in schemas)
        except Exception as error:
            raise UnreadableError(f"the schema is not valid Avro ({type(error).__name__}: {error})") from None
        self.fields = record_fields(parsed, named)
        check_names([field.name for field in self.fields])
        self._converters: dict[str, Callable[[list[Any]], pa.Array]] = {
            field.name: partial(_column, field.type) for field in self.fields
        }
        self._schema: Any = parsed
        if isinstance(parsed, dict):
            self._schema = parsed | {"fields": list(map(self._plain, parsed["fields"], self.fields))}

    def _plain(self, stated: dict[str, Any], field: Field) -> dict[str, Any]:
        """The field without a logical type that its column is given afterwards."""
        is_union = isinstance(stated["type"], list)
        branches = list(stated["type"]) if is_union else [stated["type"]]
        for place, branch in enumerate(branches):
            kinds = (branch["type"], branch.get("logicalType")) if isinstance(branch, dict) else None
            if kinds in _BY_COLUMN and field.type.kind is not Kind.ANY:
                branches[place], self._converters[field.name] = branch["type"], _BY_COLUMN[kinds]
        return stated | {"type": branches if is_union else branches[0]}

    def read(self, stream: IO[bytes]) -> Any:
        return fastavro.schemaless_reader(stream, self._schema)

    def block(self, records: list[Any], part: int) -> Block:
        """:param records: as they were read, with an ``UnreadableError`` for each that could not be."""
        good, arrays = [record for record in records if type(record) is dict], {}
        for field in self.fields:
            try:
                arrays[field.name] = self._converters[field.name](list(map(itemgetter(field.name), good)))
            except _MISFITS:
                return self.block(self._without_misfits(records, field), part)
        block = Block(None, [part], [len(records)])
        if len(good) < len(records):
            # This numbers the others, and reports them.
            block = records_block([{} if type(r) is dict else r for r in records], [part], [len(records)])
        block.records = Columns(self.fields, arrays, len(good))
        return block

    def _without_misfits(self, records: list[Any], field: Field) -> list[Any]:
        misfit = UnreadableError(f"its {field.name!r} is not the {field.type} that its Avro schema states")
        judged = list(records)
        for place, record in enumerate(records):
            try:
                if type(record) is dict:
                    self._converters[field.name]([record[field.name]])
            except _MISFITS:
                judged[place] = misfit
        if misfit not in judged:
            raise misfit
        return judged


def _column(type_: DataType, values: list[Any]) -> pa.Array:
    kinds = {type_.kind, *(chain[-1].type.kind for _, chain in descendants(type_))}
    if kinds & {Kind.UUID, Kind.ANY}:
        values = [_spelled(value, type_) for value in values]
    return pa.array(values, type_to_arrow(type_))


def _spelled(value: Any, type_: DataType) -> Any:
    """Put text in the place of UUIDs, and of what has no one type: a union, or a record within itself."""
    if value is None:
        return None
    if type_.kind is Kind.UUID and isinstance(value, bytes):
        # Older releases of fastavro leave a fixed UUID as it is.
        return str(UUID(bytes=value))
    if type_.kind in (Kind.UUID, Kind.ANY):
        return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else str(value)
    if type_.kind is Kind.STRUCT:
        return {field.name: _spelled(value[field.name], field.type) for field in type_.fields}
    if type_.kind is Kind.LIST:
        return [_spelled(item, type_.fields[0].type) for item in value]
    if type_.kind is Kind.MAP:
        return {key: _spelled(item, type_.fields[1].type) for key, item in value.items()}
    return value
