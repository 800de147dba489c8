"""The columns that a query yields, found without reading any data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import exp
from sqlglot.lineage import Node, lineage
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope

from airflow_provider_drift.checks.amending import retyped
from airflow_provider_drift.contracts.arrow import type_from_arrow, type_to_arrow
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.types import ANY, Field, Kind

_PLAIN = (exp.Column, exp.Table, exp.Select, exp.SetOperation)


def parse_query(sql: str, dialect: str) -> exp.Query:
    try:
        statements = [statement for statement in sqlglot.parse(sql, read=dialect) if statement]
    except (sqlglot.errors.SqlglotError, ValueError) as error:
        raise ContractError(f"The SQL cannot be read: {str(error).splitlines()[0]}") from None
    query = statements[0] if len(statements) == 1 else None
    if not isinstance(query, exp.Query) or query.find(
        exp.Into, exp.Insert, exp.Update, exp.Delete, exp.Merge
    ):
        raise ContractError("The SQL of a derived contract is one query that changes nothing.")
    return query


def tables_in(query: exp.Query) -> list[tuple[str, exp.Table]]:
    """The tables that it reads, each with its dotted name. Common table expressions are not among them."""
    return [
        (".".join(part.name for part in table.parts), table)
        for scope in traverse_scope(query)
        for table in scope.tables
        if isinstance(table.this, exp.Identifier) and (table.db or table.name not in scope.cte_sources)
    ]


def local_fields(sql: str, dialect: str, tables: Mapping[str, Contract]) -> list[Field]:
    """Bind the query to empty tables in DuckDB. A column that is passed on as it is keeps its exact type."""
    query, inputs = parse_query(sql, dialect), {}
    stand_ins = {name: f"input_{number}" for number, name in enumerate(tables)}
    for name, table in tables_in(query):
        inputs[stand_ins[name]] = tables[name]
        table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this.copy()))
        for part, value in {"this": exp.to_identifier(stand_ins[name]), "db": None, "catalog": None}.items():
            table.set(part, value)
    if dialect != "duckdb":
        query = normalize_identifiers(query, dialect=dialect)
    text = query.sql("duckdb")
    columns = _bound(text, inputs)
    schema: dict[str, Any] = {
        name: {
            exp.to_identifier(field.name, quoted=True).sql("duckdb"): "unknown" for field in contract.fields
        }
        for name, contract in inputs.items()
    }
    by_name = {name: {f.name.lower(): f for f in contract.fields} for name, contract in inputs.items()}
    try:
        traced = lineage(None, text, schema=schema, dialect="duckdb")
    except sqlglot.errors.SqlglotError:
        # DuckDB has given the types. Only what a column inherits is lost.
        traced = {}
    is_whole = not any(join.side for join in query.find_all(exp.Join)) and not query.find(
        exp.Rollup, exp.Cube, exp.GroupingSets, exp.Pivot
    )
    return [_field(column, traced.get(column.name.lower()), by_name, is_whole) for column in columns]


def drops_rows(sql: str, dialect: str) -> bool:
    """Whether the query may leave out the rows in which a column is null."""
    return bool(parse_query(sql, dialect).find(exp.Where, exp.Join, exp.Having, exp.Qualify))


def _bound(text: str, inputs: Mapping[str, Contract]) -> pa.Schema:
    import duckdb

    closed = ("enable_external_access", "autoinstall_known_extensions", "python_enable_replacements")
    with duckdb.connect(config={"threads": 1, **dict.fromkeys(closed, False)}) as connection:
        for name, contract in inputs.items():
            columns = [
                (f.name, pa.uuid() if f.type.kind is Kind.UUID else type_to_arrow(f.type))
                for f in contract.fields
            ]
            connection.register(name, pa.schema(columns).empty_table())
        try:
            relation = connection.sql(text)
            names = [name.lower() for name in relation.columns]
            if repeated := [name for name in relation.columns if names.count(name.lower()) > 1]:
                raise ContractError(f"The SQL yields the column {repeated[0]!r} twice.")
            return relation.limit(0).to_arrow_table().schema
        except duckdb.Error as error:
            raise ContractError(f"The SQL does not fit its inputs: {str(error).splitlines()[0]}") from None


def _field(
    column: pa.Field, node: Node | None, inputs: Mapping[str, Mapping[str, Field]], is_whole: bool
) -> Field:
    """``present`` is True for a column that is passed on from a nullable one, and else None."""
    type_ = type_from_arrow(column.type)
    type_ = ANY if type_.kind is Kind.NULL else type_
    nodes = list(node.walk()) if node else []
    leaves = [one for one in nodes if isinstance(one.expression, exp.Table)]
    found = [
        inputs.get(one.expression.name, {}).get(exp.to_column(one.name, dialect="duckdb").name.lower())
        for one in leaves
    ]
    origins = [origin for origin in found if origin]
    # A column that cannot be traced may come from any other.
    suspects = origins if node else [field for fields in inputs.values() for field in fields.values()]
    field = Field(column.name, type_, sensitive=any(map(_holds_secret, suspects)))
    is_passed_on = all(isinstance(one.expression.unalias(), _PLAIN) for one in nodes)
    if not origins or len(origins) < len(found) or not is_passed_on:
        return field
    if len({origin.type for origin in origins}) == 1:
        field = retyped(field, origins[0].type)
    is_required = all(origin.required for origin in origins)
    return replace(field, required=is_required and is_whole, present=None if is_required else True)


def _holds_secret(field: Field) -> bool:
    return field.sensitive or any(map(_holds_secret, field.type.fields))
