"""The tables that hold a contract's rows, as runs saw them, and what each lacks."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from airflow_provider_drift.contracts.ddl import alter_table, plan
from airflow_provider_drift.contracts.diff import Renames
from airflow_provider_drift.contracts.table_changes import LiveTable, VersionHistory
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.run import RunRef, actor_of
from airflow_provider_drift.model.stored import Binding
from airflow_provider_drift.registry.proposing import load
from airflow_provider_drift.registry.runs import follow_file
from airflow_provider_drift.registry.transaction import Transaction, read, write
from airflow_provider_drift.registry.values import Confirmation, StaleError, TableState
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.filters import DagIds
from airflow_provider_drift.store.values import NotFoundError

# A load may have a new target each day.
MOST_TABLES = 20


def tables(name: str, *, conn_id: str | None = None, dag_ids: DagIds = None) -> list[TableState]:
    """Each table of a contract, with the statements that it needs to fit the latest version."""
    with read(conn_id, dag_ids) as transaction:
        return _states(transaction, transaction.named(name))


def confirm_columns(
    name: str,
    columns: str | Collection[str],
    *,
    by: str,
    base_version: int,
    table: str | None = None,
    table_conn_id: str | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> TableState:
    """Allow the next run with ``evolve=True`` to drop or narrow these columns of one table, once.

    :param base_version: the version that the person reviewed. A later one needs a new confirmation.
    :param table: needed if the contract has several, and ``table_conn_id`` if they share a name.
    """
    with write(conn_id, by, dag_ids) as transaction:
        row = transaction.editable(transaction.named(name).name)
        transaction.require_base(row.name, row.version, base_version)
        seen = _chosen(transaction, row, table, table_conn_id)
        waiting = plan(LiveTable.from_dict(seen.seen), _history(transaction, row)).waiting
        given = list(seen.confirmations)
        for column in listed(columns):
            if (change := next((one for one in waiting if one.is_among([column])), None)) is None:
                raise StaleError(f"No drop or narrowing of {column!r} in {seen.name} waits to be confirmed.")
            if change.name not in _confirmed(given, row.version):
                given.append(
                    Confirmation(
                        change.name, str(change), row.version, transaction.by, transaction.now
                    ).to_dict()
                )
        values = {"seen": seen.seen, "seen_at": seen.seen_at, "confirmations": given}
        transaction.rows.put_table(row.name, seen.conn_id, seen.name, values)
        return next(
            one for one in _states(transaction, row) if (one.conn_id, one.table) == (seen.conn_id, seen.name)
        )


def forget_table(
    name: str,
    *,
    by: str,
    table: str | None = None,
    table_conn_id: str | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> None:
    """Take a table that is no longer loaded off a contract's page. The table itself stays."""
    with write(conn_id, by, dag_ids) as transaction:
        row = transaction.editable(transaction.named(name).name)
        seen = _chosen(transaction, row, table, table_conn_id)
        transaction.rows.put_table(row.name, seen.conn_id, seen.name, None)


def _chosen(transaction: Transaction, row: Any, table: str | None, conn_id: str | None) -> Any:
    known = transaction.rows.tables(row.name)
    found = [one for one in known if table in (None, one.name) and conn_id in (None, one.conn_id)]
    if len(found) != 1:
        names = ", ".join(f"{one.name} in {one.conn_id}" for one in known) or "none"
        raise NotFoundError(f"Name one of the tables of {row.name!r} that a run has seen: {names}.")
    return found[0]


def _confirmed(confirmations: Sequence[dict[str, Any]], version: int) -> list[str]:
    return [one["column"] for one in confirmations if one["version"] == version and not one["used_at"]]


def _history(transaction: Transaction, row: Any, number: int | None = None) -> VersionHistory:
    """:param number: the version to fit. By default, the latest."""
    versions, steps = transaction.versions(row.name), transaction.history(row.name)
    # A run of an older copy of a file adds its text as a version, though nothing is new in it.
    marks = [(one.odcs, None if row.file else one.effective_from) for one in versions]
    place = (number or row.version) - 1
    if not row.file:
        return VersionHistory(steps, place, marks.index(marks[-1]))
    firsts = sorted(set(map(marks.index, marks)))
    # A hand edit is nobody's word that a field was renamed.
    steps = [(versions[at].contract, versions[at].renames or {}) for at in firsts]
    return VersionHistory(steps, firsts.index(marks.index(marks[place])), len(steps) - 1)


def statements_for(transaction: Transaction, row: Any, new: Contract, renames: Renames) -> list[str]:
    """What its tables would need if the contract became ``new``."""
    return [
        one
        for state in _states(transaction, row, new, renames)
        for one in (*state.statements, *state.waiting)
    ]


def _states(
    transaction: Transaction, row: Any, becomes: Contract | None = None, renames: Renames = None
) -> list[TableState]:
    seen = transaction.rows.tables(row.name)
    if not (seen or row.target):
        return []
    wanted = _history(transaction, row).then(becomes, renames) if becomes else _history(transaction, row)
    found = []
    for one in seen:
        confirmed = [] if becomes else _confirmed(one.confirmations, row.version)
        given = [_confirmation(**stored) for stored in one.confirmations]
        due = plan(live := LiveTable.from_dict(one.seen), wanted, confirmed)
        waiting = due.waiting_statements, {change.name: str(change) for change in due.waiting}
        found.append(
            TableState(one.name, one.conn_id, live.dialect, one.seen_at, due.statements, *waiting, given)
        )
    if row.target and all(one.name != row.target["table"] for one in seen):
        # All that can be said of it is what the last change asks.
        (old, _), (new, renames) = [wanted.versions[0], *wanted.versions][-2:]
        table, dialect = row.target["table"], row.target["dialect"]
        conn_id = row.target.get("conn_id")
        found.append(
            TableState(table, conn_id, dialect, None, alter_table(table, dialect, old, new, renames))
        )
    return found


def _confirmation(at: str, used_at: str | None, **facts: Any) -> Confirmation:
    used = datetime.fromisoformat(used_at) if used_at else None
    return Confirmation(**facts, at=datetime.fromisoformat(at), used_at=used)


def history_of(
    binding: Binding, table_conn_id: str, table: str, live: LiveTable, *, conn_id: str | None = None
) -> tuple[VersionHistory, list[str]]:
    """The versions around the one that a run uses, and the columns of its table that a person confirmed."""
    with read(conn_id) as transaction:
        row, own = transaction.find(binding.name), _seen(transaction, binding.name, table_conn_id, table)
        # History is slow to read, and has nothing to say of a table that still fits.
        if row is None or (
            own and own.fitted == _mark(binding, row) and LiveTable.from_dict(own.seen) == live
        ):
            return VersionHistory([(binding.contract, None)]), []
        number = binding.version
        if binding.file:
            odcs = binding.contract.to_odcs()
            number = max(
                (one.version for one in transaction.versions(row.name) if one.odcs == odcs), default=None
            )
        if number is not None:
            return _history(transaction, row, number), _confirmed(
                own.confirmations, row.version
            ) if own else []
        edits = (one for one in transaction.rows.proposals(row.name) if one.edited == binding.file_text)
        made = next((load(transaction, one.id) for one in edits), None)
        renames = made.renames_among(made.accepted) if made else {}
        return _history(transaction, row).then(binding.contract, renames), []


def _mark(binding: Binding, row: Any) -> str:
    return fingerprint(row.version, binding.version, binding.file_text)


def _seen(transaction: Transaction, name: str, table_conn_id: str, table: str) -> Any:
    found = (
        one for one in transaction.rows.tables(name) if (one.conn_id, one.name) == (table_conn_id, table)
    )
    return next(found, None)


def record_table(
    binding: Binding,
    table_conn_id: str,
    table: str,
    live: LiveTable,
    *,
    fits: bool,
    used: Collection[str] = (),
    run: RunRef | None = None,
    conn_id: str | None = None,
) -> None:
    """Note what a run saw. A table that is as it was costs no write.

    :param fits: whether it needs nothing, and the run's version is the latest.
    :param used: columns whose confirmation the run has acted on.
    """
    with read(conn_id) as transaction:
        row, own = transaction.find(binding.name), _seen(transaction, binding.name, table_conn_id, table)
        fitted = _mark(binding, row) if fits and row else None
        is_same = own is not None and LiveTable.from_dict(own.seen) == live
        if is_same and not used and fitted in (None, own.fitted):
            return
        since = own.seen_at if is_same else None
    with write(conn_id, run or actor_of(run), create=True) as transaction:
        if transaction.find(binding.name) is None:
            follow_file(transaction, binding, has_drifted=True)
        own, now = _seen(transaction, binding.name, table_conn_id, table), transaction.now.isoformat()
        given = [
            one | {"used_at": one["used_at"] or now} if one["column"] in used else one
            for one in (own.confirmations if own else [])
        ]
        values = {
            "seen": asdict(live),
            "seen_at": since or transaction.now,
            "confirmations": given,
            "fitted": fitted,
        }
        transaction.rows.put_table(binding.name, table_conn_id, table, values)
        for old in sorted(transaction.rows.tables(binding.name), key=lambda one: one.seen_at)[:-MOST_TABLES]:
            transaction.rows.put_table(binding.name, old.conn_id, old.name, None)
