"""How a contract follows from its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from airflow_provider_drift.checks.amending import retyped, with_keys_of
from airflow_provider_drift.checks.changes import harm, is_same_container, partners, renames_by
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, ContractError, suggest
from airflow_provider_drift.model.types import Field, Kind, child_path
from airflow_provider_drift.registry.database_schema import database_fields
from airflow_provider_drift.registry.sql_schema import drops_rows, local_fields, parse_query, tables_in
from airflow_provider_drift.registry.values import Derivation

KINDS = ("copy", "by_name", "sql", "code")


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
        return with_keys_of(first, first.fields, {}, name)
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
