"""Fields and contracts from Avro schemas, in the types that Avro files and messages are read as."""

from __future__ import annotations

import json
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from airflow_provider_drift.contracts.importing import document_of
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError, UnreadableError, missing_extra
from airflow_provider_drift.model.field_rules import with_default
from airflow_provider_drift.model.limits import MAX_DEPTH
from airflow_provider_drift.model.types import ANY, STRING, DataType, Field, Kind, descendants, struct_of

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


def read_avro(given: Any, *, name: str | None = None) -> Contract:
    try:
        from fastavro.schema import SchemaParseException, parse_schema
    except ImportError:
        raise missing_extra("An Avro schema", "avro") from None
    with document_of(given, "Avro schema") as document:
        named: dict[str, Any] = {}
        try:
            schema = parse_schema(_without_fractions(document), named)
            fields = record_fields(schema, named)
        except (SchemaParseException, UnreadableError) as error:
            raise ContractError(str(error)) from None
        return Contract(name or document["name"].rpartition(".")[2], _members(fields, schema, named))


def _without_fractions(value: Any) -> Any:
    """fastavro wants the default of a double as a float."""
    return json.loads(json.dumps(value, default=float))


def _members(fields: tuple[Field, ...], record: Any, named: dict[str, Any]) -> tuple[Field, ...]:
    return tuple(
        replace(
            _with_default(_demanded(field, stated["type"], named), stated.get("default")),
            present="default" not in stated,
            description=stated.get("doc"),
        )
        for field, stated in zip(fields, record["fields"], strict=True)
    )


def _with_default(field: Field, value: Any) -> Field:
    """Add the field's default. For a logical type or bytes, Avro gives it in the underlying encoding."""
    inside = (chain[-1].type.kind for _, chain in descendants(struct_of((field,))))
    is_encoded = value not in ([], {}) and not {Kind.DECIMAL, Kind.BINARY}.isdisjoint(inside)
    if isinstance(value, int) and field.type.kind is Kind.DATE:
        value = date(1970, 1, 1) + timedelta(days=value)
    return field if is_encoded else with_default(field, value)


def _demanded(field: Field, schema: Any, named: dict[str, Any]) -> Field:
    """Add what a schema demands beyond the type."""
    if field.type.kind is Kind.NULL:
        return Field(field.name, ANY)
    if field.type.kind is Kind.ANY:
        raise ContractError(f"the field {field.name!r} is a union of several types, a duration or recursive.")
    schema = next(branch for branch in schema if branch != "null") if isinstance(schema, list) else schema
    schema = named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
    inside = field.type.fields
    if field.type.kind is Kind.STRUCT:
        inside = _members(inside, schema, named)
    elif inside:
        inside = (*inside[:-1], _demanded(inside[-1], schema.get("items") or schema["values"], named))
    size = schema.get("size") if field.type.kind is Kind.BINARY else None
    type_ = replace(field.type, fields=inside)
    return replace(field, type=type_, allowed=schema.get("symbols"), min_length=size, max_length=size)
