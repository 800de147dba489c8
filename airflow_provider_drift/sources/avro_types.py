"""From an Avro schema to fields."""

from __future__ import annotations

from typing import Any

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.limits import MAX_DEPTH
from airflow_provider_drift.model.types import ANY, STRING, DataType, Field, Kind, struct_of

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
    **dict.fromkeys((("string", "uuid"), ("fixed", "uuid")), Kind.UUID),
    ("fixed", "duration"): Kind.ANY,
    **{("long", f"timestamp-{unit}"): Kind.TIMESTAMPTZ for unit in ("millis", "micros")},
    **{("long", f"local-timestamp-{unit}"): Kind.TIMESTAMP for unit in ("millis", "micros")},
}
# A column can hold nanoseconds, which the Python objects of a nested value cannot.
_NANOSECONDS = {
    ("long", "timestamp-nanos"): Kind.TIMESTAMPTZ,
    ("long", "local-timestamp-nanos"): Kind.TIMESTAMP,
}


def record_fields(schema: Any, named: dict[str, Any]) -> tuple[Field, ...]:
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
    known = _LOGICAL | _NANOSECONDS if len(within) == 2 else _LOGICAL
    return DataType(known.get((kind, logical)) or _PLAIN[kind])
