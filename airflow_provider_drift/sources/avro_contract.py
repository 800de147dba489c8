"""Contracts from Avro schemas, in the types that Avro files and messages are read as."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from airflow_provider_drift.contracts.importing import document_of
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError, UnreadableError, missing_extra
from airflow_provider_drift.model.types import ANY, Field, Kind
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
            _demanded(field, stated["type"], named),
            present="default" not in stated,
            description=stated.get("doc"),
        )
        for field, stated in zip(fields, record["fields"], strict=True)
    )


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
