"""The tables that hold a contract's rows, as runs saw them, and what each lacks."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from airflow_provider_drift.contracts.ddl import assumed_table, plan
from airflow_provider_drift.contracts.table_changes import History, LiveTable
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.run import RunRef, actor_of
from airflow_provider_drift.model.stored import Binding
from airflow_provider_drift.registry.proposing import load
from airflow_provider_drift.registry.runs import follow_file
from airflow_provider_drift.registry.transaction import Ledger, read, write
from airflow_provider_drift.registry.values import Confirmation, StaleError, TableState
from airflow_provider_drift.store.filters import DagIds
from airflow_provider_drift.store.values import NotFoundError


def tables(name: str, *, conn_id: str | None = None, dag_ids: DagIds = None) -> list[TableState]:
    """Each table of a contract, with the statements that it needs to fit the latest version."""
    with read(conn_id, dag_ids) as ledger:
        return states(ledger, ledger.named(name))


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
    with write(conn_id, by, dag_ids) as ledger:
        row = ledger.editable(ledger.named(name).name)
        ledger.require_base(row.name, row.version, base_version)
        seen = _chosen(ledger, row, table, table_conn_id)
        waiting = plan(LiveTable.from_dict(seen.seen), history(ledger, row)).waiting
        given = list(seen.confirmations)
        for column in listed(columns):
            if (change := next((one for one in waiting if one.is_among([column])), None)) is None:
                raise StaleError(f"No drop or narrowing of {column!r} in {seen.name} waits to be confirmed.")
            if change.name not in _confirmed(given, row.version):
                given.append(
                    Confirmation(change.name, str(change), row.version, ledger.by, ledger.now).to_dict()
                )
        values = {"seen": seen.seen, "seen_at": seen.seen_at, "confirmations": given}
        ledger.rows.put_table(row.name, seen.conn_id, seen.name, values)
        return next(
            one for one in states(ledger, row) if (one.conn_id, one.table) == (seen.conn_id, seen.name)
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
    with write(conn_id, by, dag_ids) as ledger:
        row = ledger.editable(ledger.named(name).name)
        seen = _chosen(ledger, row, table, table_conn_id)
        ledger.rows.put_table(row.name, seen.conn_id, seen.name, None)


def _chosen(ledger: Ledger, row: Any, table: str | None, conn_id: str | None) -> Any:
    known = ledger.rows.tables(row.name)
    found = [one for one in known if table in (None, one.name) and conn_id in (None, one.conn_id)]
    if len(found) != 1:
        names = ", ".join(f"{one.name} in {one.conn_id}" for one in known) or "none"
        raise NotFoundError(f"Name one of the tables of {row.name!r} that a run has seen: {names}.")
    return found[0]


def _confirmed(confirmations: Sequence[dict[str, Any]], version: int) -> list[str]:
    return [one["column"] for one in confirmations if one["version"] == version and not one["used_at"]]


def history(ledger: Ledger, row: Any, number: int | None = None) -> History:
    """:param number: the version to fit. By default, the latest."""
    versions, steps = ledger.versions(row.name), ledger.history(row.name)
    # A run of an older copy of a file adds its text as a version, though nothing is new in it.
    marks = [(one.odcs, None if row.file else one.effective_from) for one in versions]
    place = (number or row.version) - 1
    if not row.file:
        return History(steps, place, marks.index(marks[-1]))
    firsts = sorted(set(map(marks.index, marks)))
    # A hand edit is nobody's word that a field was renamed.
    steps = [(versions[at].contract, versions[at].renames or {}) for at in firsts]
    return History(steps, firsts.index(marks.index(marks[place])), len(steps) - 1)


def states(ledger: Ledger, row: Any, wanted: History | None = None) -> list[TableState]:
    """:param wanted: what the contract would be. By default, what it is."""
    seen = ledger.rows.tables(row.name)
    if not (seen or row.target):
        return []
    is_current, wanted = wanted is None, wanted or history(ledger, row)
    found = []
    for one in seen:
        confirmed = _confirmed(one.confirmations, row.version) if is_current else []
        given = [_confirmation(**stored) for stored in one.confirmations]
        state = _state(one.name, LiveTable.from_dict(one.seen), wanted, confirmed)
        found.append(replace(state, conn_id=one.conn_id, seen_at=one.seen_at, confirmations=given))
    if row.target and all(one.name != row.target["table"] for one in seen):
        # All that can be said of it is what the last change asks.
        last = History(wanted.versions[-2:], *[min(len(wanted.versions), 2) - 1] * 2)
        table = assumed_table(row.target["table"], row.target["dialect"], last.versions[0][0])
        state = _state(row.target["table"], table, last, [column.name for column in table.columns])
        found.append(replace(state, conn_id=row.target.get("conn_id")))
    return found


def _confirmation(at: str, used_at: str | None, **facts: Any) -> Confirmation:
    used = datetime.fromisoformat(used_at) if used_at else None
    return Confirmation(**facts, at=datetime.fromisoformat(at), used_at=used)


def _state(name: str, table: LiveTable, wanted: History, confirmed: Collection[str]) -> TableState:
    due = plan(table, wanted, confirmed)
    waiting = {one.name: str(one) for one in due.waiting}
    return TableState(name, None, table.dialect, None, due.statements, due.waiting_statements, waiting, [])


def history_of(
    binding: Binding, table_conn_id: str, table: str, *, conn_id: str | None = None
) -> tuple[History, list[str]]:
    """The versions around the one that a run uses, and the columns of its table that a person confirmed."""
    with read(conn_id) as ledger:
        if (row := ledger.find(binding.name)) is None:
            return History([(binding.contract, None)]), []
        if not binding.file:
            return history(ledger, row, binding.version), _of(ledger, row, table_conn_id, table)
        odcs = binding.contract.to_odcs()
        if known := [one.version for one in ledger.versions(row.name) if one.odcs == odcs]:
            return history(ledger, row, known[-1]), _of(ledger, row, table_conn_id, table)
        edits = (one for one in ledger.rows.proposals(row.name) if one.edited == binding.file_text)
        made = next((load(ledger, one.id) for one in edits), None)
        return history(ledger, row).then(
            binding.contract, made.renames_among(made.accepted) if made else {}
        ), []


def _of(ledger: Ledger, row: Any, table_conn_id: str, table: str) -> list[str]:
    own = _seen(ledger, row.name, table_conn_id, table)
    return _confirmed(own.confirmations, row.version) if own else []


def _seen(ledger: Ledger, name: str, table_conn_id: str, table: str) -> Any:
    found = (one for one in ledger.rows.tables(name) if (one.conn_id, one.name) == (table_conn_id, table))
    return next(found, None)


def record_table(
    binding: Binding,
    table_conn_id: str,
    table: str,
    live: LiveTable,
    *,
    used: Collection[str] = (),
    run: RunRef | None = None,
    conn_id: str | None = None,
) -> None:
    """Note what a run saw. A table that is as it was costs no write.

    :param used: columns whose confirmation the run has acted on.
    """
    with read(conn_id) as ledger:
        own = _seen(ledger, binding.name, table_conn_id, table)
        if own and not used and LiveTable.from_dict(own.seen) == live:
            return
        if ledger.find(binding.name) is None and not binding.file:
            return
    with write(conn_id, run or actor_of(run), create=True) as ledger:
        if ledger.find(binding.name) is None:
            follow_file(ledger, binding, has_drifted=True)
        own, now = _seen(ledger, binding.name, table_conn_id, table), ledger.now.isoformat()
        given = [
            one | {"used_at": one["used_at"] or now} if one["column"] in used else one
            for one in (own.confirmations if own else [])
        ]
        values = {"seen": asdict(live), "seen_at": ledger.now, "confirmations": given}
        ledger.rows.put_table(binding.name, table_conn_id, table, values)
