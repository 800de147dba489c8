"""Computes a derived contract from its inputs, as a copy or through SQL. No data is read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import exp
from sqlglot.lineage import Node, lineage
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope

from airflow_provider_drift.checks.plan import rewritten, with_fields
from airflow_provider_drift.contracts.amend import retyped, with_keys_of
from airflow_provider_drift.contracts.arrow import type_from_arrow, type_to_arrow
from airflow_provider_drift.contracts.diff import harm, is_same_container, partners, renames_by
from airflow_provider_drift.model.aliases import known_as
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, ContractError, UnreachableError, suggest
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.sources import Query
from airflow_provider_drift.model.types import ANY, Field, Kind, child_path
from airflow_provider_drift.registry.values import Derivation
from airflow_provider_drift.sources.base import open_source

_PLAIN = (exp.Column, exp.Table, exp.Select, exp.SetOperation)
KINDS = ("copy", "by_name", "sql", "code")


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
        field = rewritten(retyped(field, origins[0].type), "", lambda _, f: replace(f, aliases=()))
    is_required = all(origin.required for origin in origins)
    return replace(field, required=is_required and is_whole, present=None if is_required else True)


def _holds_secret(field: Field) -> bool:
    return field.sensitive or any(map(_holds_secret, field.type.fields))


def database_fields(sql: str, conn_id: str) -> list[Field]:
    with closing(open_source(Query(sql, conn_id=conn_id))) as opened:
        for problem in opened.problems:
            error = UnreachableError if problem.kind is IssueKind.CONNECTION else ContractError
            raise error(f"The database did not describe the SQL: {problem.text}")
        return list(opened.stated_fields() or ())


class MisfitError(ContractError):
    """A copy by name needs columns that its input does not give."""

    def __init__(self, faults: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{path!r} {fault}" for path, fault in faults.items()) + ".")
        self.columns = list(faults)


def declared(
    inputs: str | Sequence[str] | Mapping[str, str],
    kind: str | None,
    sql: str | None,
    dialect: str,
    conn_id: str | None,
) -> Derivation:
    kind = kind or ("copy" if sql is None else "sql")
    if kind not in KINDS:
        raise ConfigError(f"Unknown kind of derivation {kind!r}. {suggest(kind, KINDS)}")
    if (kind == "sql") != (sql is not None):
        raise ConfigError("sql= goes with the kind 'sql', and only with it.")
    tables = dict(inputs) if isinstance(inputs, Mapping) else {name: name for name in listed(inputs)}
    if sql is not None:
        tables = {name: tables.get(name, name) for name, _ in tables_in(parse_query(sql, dialect))} | tables
    names = list(dict.fromkeys(tables.values()))
    if not names or (len(names) > 1 and kind in ("copy", "by_name")):
        raise ConfigError(f"A copy has one input, and SQL or code at least one. This has {len(names)}.")
    return Derivation(kind, names) if sql is None else Derivation(kind, names, sql, dialect, tables, conn_id)


def computed(
    name: str,
    how: Derivation,
    inputs: Mapping[str, Contract],
    current: Contract | None,
    ask_database: bool,
    fates: Mapping[str, str | None],
) -> Contract:
    """Return what the contract should be, or raise the ``ContractError`` that says why it is broken.

    :param fates: what has become of the fields that the inputs once had.
    """
    first = inputs[how.inputs[0]]
    if how.kind == "copy":
        # What is loaded has the input's own names, so its aliases do not pass on.
        own = {path: chain[-1].aliases for path, chain in current.paths.items()} if current else {}
        copy = with_fields(first, lambda path, f: known_as(f, f.name, own.get(path, ())))
        return with_keys_of(copy, copy.fields, {}, name)
    if how.sql is not None:
        return _of_query(name, how, inputs, current, ask_database, fates)
    if current is None:
        raise ConfigError(f"A {how.kind!r} derivation computes nothing, so register {name!r} first.")
    if how.kind == "by_name" and (faults := dict(_misfits(current.fields, first.fields, Kind.STRUCT, ""))):
        raise MisfitError(faults)
    return current


def _misfits(
    wanted: Sequence[Field], given: Sequence[Field], kind: Kind, parent: str
) -> Iterator[tuple[str, str]]:
    by_name = {field.name: field for field in given}
    for field in wanted:
        path, origin = child_path(parent, kind, field.name), by_name.get(field.name)
        if origin is None:
            similar = partners(wanted, given).get(field.name)
            yield path, "is not in the input" + (f", which has {similar.name!r}" if similar else "")
        elif field.required and not origin.required:
            yield path, "is required, but may be null in the input"
        elif is_same_container(origin.type, field.type):
            yield from _misfits(field.type.fields, origin.type.fields, field.type.kind, path)
        elif origin.type != field.type and harm(origin.type, field.type)[1]:
            yield path, f"is {field.type}, which cannot hold every {origin.type} of the input"


def _of_query(
    name: str,
    how: Derivation,
    inputs: Mapping[str, Contract],
    current: Contract | None,
    ask_database: bool,
    fates: Mapping[str, str | None],
) -> Contract:
    sql, dialect = how.sql or "", how.dialect or "duckdb"
    if ask_database and how.conn_id:
        # The database does not say where a column comes from, so all but its namesakes stay unmarked.
        secret = {f.name for contract in inputs.values() for f in contract.fields if f.sensitive}
        fields = [replace(f, sensitive=f.name in secret) for f in database_fields(sql, how.conn_id)]
    else:
        fields = local_fields(sql, dialect, {table: inputs[of] for table, of in (how.tables or {}).items()})
    own_fields, keeps_nulls = current.fields if current else (), not drops_rows(sql, dialect)
    renames = renames_by(fates, current, Contract(name, fields)) if current else {}
    names = {old: new.name for old, new in partners(own_fields, fields, renames).items()}
    known = {names[own.name]: replace(own, name=names[own.name]) for own in own_fields if own.name in names}
    for place, field in enumerate(fields):
        own = known.get(field.name)
        if own is None:
            fields[place] = replace(field, present=None)
            continue
        # The owner's rules stay, but for a promise that the query can no longer keep.
        required = own.required and not (field.present and keeps_nulls)
        kept = retyped(own, field.type)
        fields[place] = replace(kept, required=required, sensitive=own.sensitive or field.sensitive)
    return with_keys_of(current, fields, names) if current else Contract(name, fields)
