"""Translating between our types and those of Arrow and of data frames."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.field_rules import check_depth
from airflow_provider_drift.model.types import ANY, MAX_PRECISION, DataType, Field, Kind, struct_of

_TO_ARROW = {
    Kind.TINYINT: pa.int8(),
    Kind.SMALLINT: pa.int16(),
    Kind.INT: pa.int32(),
    Kind.BIGINT: pa.int64(),
    Kind.UBIGINT: pa.uint64(),
    Kind.FLOAT: pa.float32(),
    Kind.DOUBLE: pa.float64(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.BINARY: pa.binary(),
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.time64("us"),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.NULL: pa.null(),
    **dict.fromkeys((Kind.TIMESTAMPTZ, Kind.DATETIME), pa.timestamp("us", "UTC")),
    **dict.fromkeys((Kind.VARCHAR, Kind.STRING, Kind.UUID, Kind.JSON, Kind.ANY), pa.string()),
}
# By type id, which leaves out units and widths.
_FROM_ARROW = {
    example.id: kind
    for kind, examples in {
        Kind.TINYINT: [pa.int8()],
        Kind.SMALLINT: [pa.int16(), pa.uint8()],
        Kind.INT: [pa.int32(), pa.uint16()],
        Kind.BIGINT: [pa.int64(), pa.uint32()],
        Kind.UBIGINT: [pa.uint64()],
        Kind.FLOAT: [pa.float16(), pa.float32()],
        Kind.DOUBLE: [pa.float64()],
        Kind.BOOLEAN: [pa.bool_()],
        Kind.STRING: [pa.string(), pa.large_string(), pa.string_view()],
        Kind.BINARY: [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1)],
        Kind.DATE: [pa.date32(), pa.date64()],
        Kind.TIME: [pa.time32("s"), pa.time64("us")],
        Kind.NULL: [pa.null()],
    }.items()
    for example in examples
}
_EXTENSIONS = {"arrow.uuid": Kind.UUID, "arrow.json": Kind.STRING, "arrow.bool8": Kind.BOOLEAN}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


def field_from_arrow(field: pa.Field) -> Field:
    return Field(field.name, type_from_arrow(field.type), required=not field.nullable)


def type_from_arrow(arrow: pa.DataType) -> DataType:
    """Return the smallest type that holds every value, or ``any`` where we have none."""
    return _translated(_unwrapped(arrow), field_from_arrow)


def _unwrapped(arrow: pa.DataType) -> pa.DataType:
    """Look through encodings, which change no value."""
    if isinstance(arrow, pa.DictionaryType | pa.RunEndEncodedType):
        return _unwrapped(arrow.value_type)
    if isinstance(arrow, pa.BaseExtensionType) and arrow.extension_name not in _EXTENSIONS:
        return _unwrapped(arrow.storage_type)
    return arrow


def _translated(arrow: pa.DataType, child: Callable[[pa.Field], Field]) -> DataType:
    if isinstance(arrow, pa.BaseExtensionType):
        return DataType(_EXTENSIONS[arrow.extension_name])
    if pa.types.is_timestamp(arrow):
        return DataType(Kind.TIMESTAMPTZ if arrow.tz else Kind.TIMESTAMP)
    if pa.types.is_decimal(arrow):
        # Arrow lets the scale be negative or exceed the precision. SQL does not.
        scale = max(arrow.scale, 0)
        return DataType(Kind.DECIMAL, precision=max(arrow.precision - arrow.scale, 0) + scale, scale=scale)
    if pa.types.is_map(arrow):
        key, value = child(arrow.key_field), child(arrow.item_field)
        return DataType(Kind.MAP, fields=(replace(key, name="key"), replace(value, name="value")))
    if isinstance(arrow, _LISTS):
        return DataType(Kind.LIST, fields=(replace(child(arrow.value_field), name="item"),))
    if pa.types.is_struct(arrow):
        return struct_of(tuple(map(child, arrow)))
    return DataType(_FROM_ARROW.get(arrow.id, Kind.ANY))


def type_to_arrow(declared: DataType) -> pa.DataType:
    """Return the Arrow type that good values are written as. All but a map's key may be null."""
    inside = [type_to_arrow(child.type) for child in declared.fields]
    if declared.kind is Kind.DECIMAL:
        before, after = declared.digits
        return (pa.decimal128 if before + after <= MAX_PRECISION else pa.decimal256)(before + after, after)
    if declared.kind is Kind.LIST:
        return pa.list_(*inside)
    if declared.kind is Kind.MAP:
        return pa.map_(*inside)
    if declared.kind is Kind.STRUCT:
        return pa.struct([(member.name, of) for member, of in zip(declared.fields, inside, strict=True)])
    return _TO_ARROW[declared.kind]


def contract_from_arrow(schema: pa.Schema, name: str) -> Contract:
    """Read a schema as a contract. A limit of an Arrow type that our type lacks becomes a rule."""
    return Contract(name, [_demanded(field, field.name, 1) for field in schema])


def _demanded(field: pa.Field, top: str, depth: int) -> Field:
    check_depth(depth, top)
    arrow = _unwrapped(field.type)
    declared = _translated(arrow, lambda child: _demanded(child, top, depth + 1))
    if declared == ANY:
        raise ContractError(
            f"Field {top!r}: the type {arrow} cannot be enforced. To leave it unchecked, make it pa.null()."
        )
    demanded = Field(field.name, ANY if declared.kind is Kind.NULL else declared, required=not field.nullable)
    if pa.types.is_unsigned_integer(arrow) and declared.kind is not Kind.UBIGINT:
        return replace(demanded, minimum="0", maximum=str(2**arrow.bit_width - 1))
    if pa.types.is_fixed_size_list(arrow):
        return replace(demanded, min_length=arrow.list_size, max_length=arrow.list_size)
    if pa.types.is_fixed_size_binary(arrow):
        return replace(demanded, min_length=arrow.byte_width, max_length=arrow.byte_width)
    return demanded


def arrow_schema(given: Any) -> pa.Schema:
    """Read a schema, table or frame of Arrow, pandas or Polars."""
    if hasattr(given, "iloc") and hasattr(given, "columns"):
        # An index without a name is only the order of the rows.
        named = [name for name in given.index.names if name is not None]
        return pa.Schema.from_pandas(given.reset_index(named) if named else given, preserve_index=False)
    schema = given.collect_schema() if hasattr(given, "collect_schema") else getattr(given, "schema", given)
    if not hasattr(schema, "__arrow_c_schema__"):
        raise ContractError(
            f"A {type(given).__name__} is no schema, table or frame of Arrow, pandas or Polars."
        )
    return pa.schema(schema)
