"""Contracts from Avro schemas, in the types that Avro files and messages are read as."""

from __future__ import annotations

import json
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from airflow_provider_drift.contracts.importing import document_of, with_default
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError, UnreadableError, missing_extra
from airflow_provider_drift.model.types import ANY, Field, Kind, descendants, struct_of
from airflow_provider_drift.sources.avro_types import record_fields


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
    """Avro gives that of a logical type, or of bytes, in the encoding beneath it."""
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
