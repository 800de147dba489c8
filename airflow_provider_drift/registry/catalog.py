"""Lists, reads, registers and configures stored contracts."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from airflow_provider_drift.contracts.amend import with_keys_of
from airflow_provider_drift.contracts.ddl import table_name
from airflow_provider_drift.contracts.diff import Change, diff_contracts, fates, renames_by
from airflow_provider_drift.contracts.load import is_stored_name, load_contract
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, ContractError, suggest
from airflow_provider_drift.model.stored import Stored, as_moment
from airflow_provider_drift.registry.transaction import Transaction, read, write
from airflow_provider_drift.registry.values import Entry, Version, parsed
from airflow_provider_drift.store.filters import DagIds
from airflow_provider_drift.store.values import NotFoundError, RefusedError

AUTO_ACCEPT = ("none", "safe", "all")


def list_contracts(*, conn_id: str | None = None, dag_ids: DagIds = None) -> list[Entry]:
    with read(conn_id, dag_ids) as transaction:
        return transaction.entries()


def get_contract(name: str, *, conn_id: str | None = None, dag_ids: DagIds = None) -> Entry:
    with read(conn_id, dag_ids) as transaction:
        return transaction.entries(name)[0]


def versions(name: str, *, conn_id: str | None = None, dag_ids: DagIds = None) -> list[Version]:
    """Oldest first."""
    with read(conn_id, dag_ids) as transaction:
        return transaction.versions(transaction.named(name).name)


def show(
    name: str,
    *,
    version: int | str | None = None,
    as_of: Any = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> Version:
    """The latest version, a given one, or the one in force at a time. Before any was, that is the first."""
    with read(conn_id, dag_ids) as transaction:
        return version_of(transaction, Stored(name, version=version, as_of=as_of))


def version_of(transaction: Transaction, wanted: Stored) -> Version:
    row = transaction.named(wanted.name)
    if wanted.as_of is not None:
        number = transaction.rows.version_at(row.name, as_moment(wanted.as_of)) or 1
    elif wanted.version is None:
        number = row.version
    else:
        number = int(wanted.version) if str(wanted.version).isdecimal() else 0
    if not 1 <= number <= row.version:
        raise NotFoundError(f"{row.name!r} has no version {wanted.version!r}. Its latest is {row.version}.")
    return transaction.versions(row.name, number)[0]


def as_stored(declared: Any) -> Stored | None:
    if is_stored_name(declared):
        return Stored.parse(declared)
    return declared if isinstance(declared, Stored) else None


def resolve(declared: Any, *, conn_id: str | None = None, dag_ids: DagIds = None) -> Contract:
    """Load anything that ``contract=`` takes, but for a source. Only a stored contract opens the store."""
    if (wanted := as_stored(declared)) is None:
        return load_contract(declared)
    with read(conn_id, dag_ids) as transaction:
        return version_of(transaction, wanted).contract


def diff(old: Any, new: Any, *, conn_id: str | None = None, dag_ids: DagIds = None) -> list[Change]:
    """Compare two contracts: files, ``Contract`` values, or stored ones such as ``"orders@2"``."""
    if (one := as_stored(old)) and (other := as_stored(new)):
        with read(conn_id, dag_ids) as transaction:
            return _between(transaction, version_of(transaction, one), version_of(transaction, other))
    before, after = (resolve(side, conn_id=conn_id, dag_ids=dag_ids) for side in (old, new))
    return diff_contracts(before, after)


def _between(transaction: Transaction, old: Version, new: Version) -> list[Change]:
    if old.name != new.name:
        return diff_contracts(old.contract, new.contract)
    first, last = sorted((old.version, new.version))
    known = fates(transaction.history(old.name, first, last))
    if old.version > new.version:
        known = dict.fromkeys(old.contract.paths) | {now: path for path, now in known.items() if now}
    return diff_contracts(old.contract, new.contract, renames_by(known, old.contract, new.contract))


def storable(contract: Contract, name: str | None = None) -> str:
    """The ODCS text of a contract under a name."""
    if contract.model is not None:
        raise ContractError(
            f"The validators of {contract.model.__qualname__} are code, which the store cannot hold. "
            "Give the model itself to the source."
        )
    return with_keys_of(contract, contract.fields, {}, name).to_odcs()


def check_name(name: str) -> str:
    if not is_stored_name(name) or "@" in name or name != name.strip() or not name.isprintable():
        raise ConfigError(
            f"{name!r} cannot name a stored contract: it must not look like a path, or hold an '@'."
        )
    return name


def register(
    contract: Any,
    *,
    by: str,
    name: str | None = None,
    base_version: int | None = None,
    effective_from: Any = None,
    note: str | None = None,
    confirm_unreadable: bool = False,
    base_dir: str | os.PathLike[str] | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
    **settings: Any,
) -> Version:
    """Store a contract as its next version, unless the latest already says the same.

    :param base_version: refuse unless this is the latest version. 0: unless the contract is new.
    :param effective_from: from which logical date a backfill gets this version. By default, now.
        If the latest already says the same, this moves its date.
    :param settings: as for ``configure``.
    """
    if name is None and not isinstance(contract, Contract | str | os.PathLike | type):
        raise ConfigError("This contract has no name of its own, so it needs name=.")
    loaded = load_contract(contract, base_dir=base_dir, name=name or "contract")
    name = check_name(loaded.name if name is None else name)
    odcs = storable(loaded, name)
    with write(conn_id, by, dag_ids, create=True) as transaction:
        if base_version is not None:
            transaction.require_base(
                name, row.version if (row := transaction.find(name)) else 0, base_version
            )
        version = put(transaction, name, odcs, confirm_unreadable, effective_from=effective_from, note=note)
        apply_settings(transaction, name, **settings)
        return version


def put(transaction: Transaction, name: str, odcs: str, confirm_unreadable: bool, **facts: Any) -> Version:
    new = parsed(odcs)
    if transaction.find(name) is None:
        return transaction.append(name, odcs, **facts)
    latest = transaction.latest(transaction.editable(name))
    transaction.note_review(name)
    if latest.contract == new:
        return _redated(transaction, latest, facts.get("effective_from"))
    if not confirm_unreadable:
        transaction.require_readable(name, new)
    return transaction.append(name, odcs, **facts)


def _redated(transaction: Transaction, version: Version, effective_from: Any) -> Version:
    since = version.effective_from if effective_from is None else as_moment(effective_from)
    if since == version.effective_from:
        return version
    moved = f"{transaction.by} moved its date from {version.effective_from:%Y-%m-%d %H:%M} UTC."
    note = " ".join(filter(None, (version.note, moved)))
    transaction.rows.update_version(version.name, version.version, effective_from=since, note=note)
    return replace(version, effective_from=since, note=note)


def configure(
    name: str, *, by: str, conn_id: str | None = None, dag_ids: DagIds = None, **settings: Any
) -> Entry:
    """Change the settings that are given.

    :param settings: ``auto_accept``, one of ``AUTO_ACCEPT``; ``owner``; ``table``, which holds its
        rows, with its ``table_conn_id`` or ``dialect``;
        ``used_by``, DAGs that use it though no gate of theirs names it.
    """
    with write(conn_id, by, dag_ids) as transaction:
        name = transaction.named(name).name
        if transaction.editable(name).file and settings.get("auto_accept") not in (None, "none"):
            raise RefusedError("A run cannot accept changes to a file. Register the contract first.")
        apply_settings(transaction, name, **settings)
        return transaction.entries(name)[0]


def apply_settings(
    transaction: Transaction,
    name: str,
    *,
    auto_accept: str | None = None,
    owner: str | None = None,
    table: str | None = None,
    dialect: str | None = None,
    table_conn_id: str | None = None,
    used_by: Any = (),
) -> None:
    if auto_accept not in (None, *AUTO_ACCEPT):
        raise ConfigError(f"Unknown auto_accept {auto_accept!r}. {suggest(auto_accept, AUTO_ACCEPT)}")
    given = {"auto_accept": auto_accept, "owner": owner}
    values: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if table is not None:
        table_name(table, dialect := dialect or "postgres")
        values["target"] = {"table": table, "dialect": dialect, "conn_id": table_conn_id}
    elif dialect or table_conn_id:
        raise ConfigError("dialect and table_conn_id say how to alter a table, so they need table.")
    if transaction.dag_ids is not None and not transaction.dag_ids.issuperset(listed(used_by)):
        raise RefusedError("used_by names DAGs that you may not edit.")
    transaction.rows.update_contract(name, **values)
    transaction.use(name, listed(used_by))
    if not transaction.may_edit(transaction.find(name)):
        raise RefusedError("A new contract needs used_by, with DAGs that you may edit.")
