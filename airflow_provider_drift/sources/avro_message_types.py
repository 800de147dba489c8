"""From an Avro schema to fields, and from decoded messages to columns."""

from __future__ import annotations

from typing import Any

import msgspec
import pyarrow as pa

from airflow_provider_drift.contracts.arrow import type_to_arrow
from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.limits import MAX_DEPTH
from airflow_provider_drift.model.types import ANY, STRING, DataType, Field, Kind, descendants, struct_of
from airflow_provider_drift.sources.arrow_cells import Columns

_PLAIN = {
    "null": Kind.NULL,
    "boolean": Kind.BOOLEAN,
    "int": Kind.INT,
    "long": Kind.BIGINT,
    "float": Kind.FLOAT,
    "double": Kind.DOUBLE,
    **dict.fromkeys(("bytes", "fixed"), Kind.BINARY),
    **dict.fromkeys(("string", "enum"), Kind.STRING),
}
# Those that fastavro decodes. As the specification says, any other counts as its plain type.
_LOGICAL = {
    ("int", "date"): Kind.DATE,
    ("int", "time-millis"): Kind.TIME,
    ("long", "time-micros"): Kind.TIME,
    ("string", "uuid"): Kind.UUID,
    ("fixed", "duration"): Kind.ANY,
    **{("long", f"timestamp-{unit}"): Kind.TIMESTAMPTZ for unit in ("millis", "micros")},
    **{("long", f"local-timestamp-{unit}"): Kind.TIMESTAMP for unit in ("millis", "micros")},
}


def message_fields(schema: Any, named: dict[str, Any]) -> tuple[Field, ...]:
    """:param named: the named types, as fastavro collected them while it parsed the schema."""
    whole = _field("", schema, named, ()).type
    if whole.kind is not Kind.STRUCT:
        raise UnreadableError("its schema is not a record")
    return whole.fields


def _field(name: str, schema: Any, named: dict[str, Any], within: tuple[str | None, ...]) -> Field:
    branches = schema if isinstance(schema, list) else [schema]
    values = [branch for branch in branches if branch != "null"] or ["null"]
    type_ = _type(values[0], named, within) if len(values) == 1 else ANY
    return Field(name, type_, required="null" not in branches)


def _type(schema: Any, named: dict[str, Any], within: tuple[str | None, ...]) -> DataType:
    if isinstance(schema, str):
        schema = named.get(schema, {"type": schema})
    kind, logical, name = schema["type"], schema.get("logicalType"), schema.get("name")
    if (name and name in within) or len(within) >= MAX_DEPTH:
        return ANY
    within = (*within, name)
    if kind in ("record", "error"):
        return struct_of(tuple(_field(f["name"], f["type"], named, within) for f in schema["fields"]))
    if kind == "array":
        return DataType(Kind.LIST, fields=(_field("item", schema["items"], named, within),))
    if kind == "map":
        key = Field("key", STRING, required=True)
        return DataType(Kind.MAP, fields=(key, _field("value", schema["values"], named, within)))
    if logical == "decimal" and kind in ("bytes", "fixed"):
        return DataType(Kind.DECIMAL, precision=schema["precision"], scale=schema.get("scale", 0))
    return DataType(_LOGICAL.get((kind, logical)) or _PLAIN[kind])


def message_columns(fields: tuple[Field, ...], records: list[dict[str, Any]]) -> Columns:
    arrays = {}
    for field in fields:
        values = [record[field.name] for record in records]
        kinds = {field.type.kind, *(chain[-1].type.kind for _, chain in descendants(field.type))}
        if kinds & {Kind.UUID, Kind.ANY}:
            values = [_spelled(value, field.type) for value in values]
        arrays[field.name] = pa.array(values, type_to_arrow(field.type))
    return Columns(fields, arrays, len(records))


def _spelled(value: Any, type_: DataType) -> Any:
    """Put text in the place of UUIDs, and of what has no one type: a union, or a record within itself."""
    if value is None:
        return None
    if type_.kind in (Kind.UUID, Kind.ANY):
        return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else str(value)
    if type_.kind is Kind.STRUCT:
        return {field.name: _spelled(value[field.name], field.type) for field in type_.fields}
    if type_.kind is Kind.LIST:
        return [_spelled(item, type_.fields[0].type) for item in value]
    if type_.kind is Kind.MAP:
        return {key: _spelled(item, type_.fields[1].type) for key, item in value.items()}
    return value
