"""Comparing a table with a contract, and bringing it in line."""

from __future__ import annotations

import logging
import tempfile
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from dataclasses import field as default
from pathlib import Path

from airflow_provider_drift import compat
from airflow_provider_drift.contracts.ddl import Plan, lost_values, plan
from airflow_provider_drift.contracts.table_changes import LiveTable, VersionHistory, matched_columns
from airflow_provider_drift.gate.options import Options, usable_memory, usable_threads
from airflow_provider_drift.gate.plan.contracts import file_binding, is_in_store, stored_binding
from airflow_provider_drift.gate.plan.sources import BoundSources
from airflow_provider_drift.load.live_table import live_table
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, StoreError, UnreachableError, UnreadableError
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.secrets import secrets_in
from airflow_provider_drift.model.sources import Source, Table
from airflow_provider_drift.model.stored import Baseline, Binding
from airflow_provider_drift.scan.base import Workspace
from airflow_provider_drift.sources.sql.session import Session
from airflow_provider_drift.sources.sql.statements import name_parts

log = logging.getLogger(__name__)

_LOCK_SECONDS, _TURN_SECONDS = 3600, 1


@dataclass(frozen=True)
class TableFit:
    # Statements.
    applied: list[str] = default(default_factory=list)
    pending: list[str] = default(default_factory=list)
    # Columns whose drop or narrowing waits for a person.
    unconfirmed: list[str] = default(default_factory=list)
    # By field, the column that has its values. In a backfill that may bear a later version's name.
    columns: dict[str, str] = default(default_factory=dict)


def fit_table(
    source: Source, target: Table, options: Options, *, evolve: bool, confirm: Collection[str] = ()
) -> TableFit:
    """Compare the target with the source's contract, in the version that a gate would use.

    :param evolve: apply the difference, or create the table. Otherwise this only reads it.
    :param confirm: columns that may be dropped or narrowed.
    """
    options = replace(options, secrets=secrets_in([source, target], compat.masked_secrets()))
    contract, binding = None, None
    while isinstance(source.contract, Source) and not isinstance(source.contract.contract, Baseline | None):
        source = source.contract
    if is_in_store(declared := source.contract):
        binding = stored_binding(declared, source, options)
    elif declared is not None:
        with _sources(options) as sources:
            contract = sources.contract(declared, source)[0]
        binding = file_binding(declared, contract, options) if contract else None
    if wanted := binding or contract:
        return fit_contract(wanted, target, options, evolve=evolve, confirm=confirm)
    # A first batch is its own measure, which is enough to make a table but not to change one.
    if evolve and isinstance(declared, Baseline) and not _look(target, options, creates=True).columns:
        with _sources(options) as sources:
            contract = sources.of(source).contract
    return fit_contract(contract, target, options, evolve=True) if contract else TableFit()


@contextmanager
def _sources(options: Options) -> Iterator[BoundSources]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="drift-")))
        threads, memory = usable_threads(options.threads), usable_memory(options.memory_limit)
        workspace = Workspace(folder, threads, memory, options.samples, options.cancel, {}, None)
        yield BoundSources(workspace, cleanup, options)


def fit_contract(
    wanted: Binding | Contract,
    target: Table,
    options: Options,
    *,
    evolve: bool,
    confirm: Collection[str] = (),
    creates: bool = True,
) -> TableFit:
    """:param creates: whether ``evolve`` makes a missing table."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return _fit(wanted, target, options, evolve, confirm, creates)
        except UnreachableError as error:
            # SQLite gives up after a few seconds behind another load.
            if not (evolve and str(error).endswith("database is locked")) or time.monotonic() > deadline:
                raise
            time.sleep(_TURN_SECONDS / 4)


def _fit(
    wanted: Binding | Contract,
    target: Table,
    options: Options,
    evolve: bool,
    confirm: Collection[str],
    creates: bool,
) -> TableFit:
    place = str(target.conn_id), str(target.table)

    def planned(table: LiveTable) -> tuple[VersionHistory, Plan, list[str]]:
        # After the look, so that no change in the table is newer than the versions.
        history, stored = _history(wanted, place, table, options)
        return history, plan(table, history, [*listed(confirm), *stored]), stored

    live = _look(target, options, creates=evolve and creates)
    (history, due, stored), applied, used = planned(live), list[str](), list[str]()
    try:
        if evolve and due.statements and (creates or live.columns):
            with _altering(target, options) as session:
                # Another load may have done it while this one waited.
                history, due, stored = planned(live := live_table(session, target.table))
                try:
                    altered = _apply(session, live, due, target, history)
                except (ConfigError, UnreadableError):
                    # A confirmation that cannot be carried out must not fail every later load.
                    used = stored
                    raise
                live, applied, used = altered, due.statements, stored if _is_latest(history) else []
            due = plan(live, history)
    finally:
        if options.persist and isinstance(wanted, Binding):
            fits = _is_latest(history) and not (due.statements or due.waiting)
            _record(wanted, place, live, fits, used, options)
    for statement in applied:
        log.info("Applied: %s", statement)
    columns = {name: column.name for name, column in matched_columns(live, history).items()}
    unconfirmed = list(dict.fromkeys(change.name for change in due.waiting))
    return TableFit(applied, [*due.statements, *due.waiting_statements], unconfirmed, columns)


def _is_latest(history: VersionHistory) -> bool:
    return history.place == len(history.versions) - 1


def _history(
    wanted: Binding | Contract, place: tuple[str, str], live: LiveTable, options: Options
) -> tuple[VersionHistory, list[str]]:
    if isinstance(wanted, Contract):
        return VersionHistory([(wanted, None)]), []
    from airflow_provider_drift.registry.targets import history_of

    history, confirmed = history_of(wanted, *place, live, conn_id=options.store_conn_id)
    # Only a run that is recorded can mark a confirmation as used.
    return history, confirmed if options.persist else []


def _record(
    binding: Binding, place: tuple[str, str], live: LiveTable, fits: bool, used: list[str], options: Options
) -> None:
    from airflow_provider_drift.registry.targets import record_table

    try:
        record_table(
            binding, *place, live, fits=fits, used=used, run=options.run, conn_id=options.store_conn_id
        )
    except StoreError as error:
        log.warning("The state of %s could not be recorded. %s", place[1], error)


def _look(target: Table, options: Options, *, creates: bool) -> LiveTable:
    with closing(Session(str(target.conn_id), options.cancel)) as session:
        # A snapshot would not show what another load has just altered. SQLite has one writer at a time.
        session.driver.writes, session.driver.creates = session.driver.dialect.name != "sqlite", creates
        try:
            return live_table(session, target.table)
        except UnreadableError as error:
            raise ConfigError(f"The table {target.table} cannot be described: {error}.") from None


@contextmanager
def _altering(target: Table, options: Options) -> Iterator[Session]:
    """A transaction in which no other load alters or creates the table."""
    key = zlib.crc32(f"drift {name_parts(target.table)[-1][0].lower()}".encode())
    with closing(Session(str(target.conn_id), options.cancel, writes=True)) as session:
        dialect = session.driver.dialect.name
        try:
            if dialect == "postgres":
                session.fetch(
                    f"SELECT pg_advisory_xact_lock({key}); SET LOCAL TIME ZONE 'UTC'; SAVEPOINT intact"
                )
            elif dialect == "mysql":
                session.fetch(f"SET time_zone = '+00:00', lock_wait_timeout = {_TURN_SECONDS}")
                if session.fetch(f"SELECT GET_LOCK('drift {key}', {_LOCK_SECONDS})") != [(1,)]:
                    raise UnreachableError(f"another load is still changing the table {target.table}")
            else:
                # Foreign keys would cascade when a table is rebuilt, and can be turned off only out here.
                for statement in ("ROLLBACK", "PRAGMA foreign_keys = OFF", "BEGIN IMMEDIATE"):
                    session.fetch(statement)
            yield session
            session.commit()
        except UnreadableError as error:
            raise ConfigError(f"The table {target.table} was left as it is: {error}.") from None
        except UnreachableError as error:
            if dialect != "mysql":
                raise
            raise UnreachableError(
                f"{error}. {session.driver.title} cannot roll back a change to a table, so "
                f"{target.table} has either all of it or none. The next try finds out"
            ) from None


def _in_turns(session: Session, statement: str) -> None:
    """Wait for a table's lock a moment at a time.

    Readers queue behind a change that waits, and the one that it waits for may be waiting for such a reader.
    """

    def attempt() -> bool:
        try:
            session.driver.fetch(statement)
        except Exception as error:
            if getattr(error, "sqlstate", None) != "55P03" and error.args[:1] != (1205,):
                raise
            session.driver.recover()
            return False
        return True

    deadline = time.monotonic() + _LOCK_SECONDS
    while not session.run(attempt):
        if time.monotonic() > deadline:
            raise UnreachableError("others have been using the table for an hour, so it was not changed")
        time.sleep(_TURN_SECONDS / 4)


def _apply(
    session: Session, table: LiveTable, due: Plan, target: Table, history: VersionHistory
) -> LiveTable:
    retypes = [one for one in due.changes if one.action == "retype"]
    counts = [(one, query) for one in retypes if (query := lost_values(table, one))]
    # No value may arrive between the count and the change.
    if table.dialect == "postgres" and table.columns:
        lock = f"SET LOCAL lock_timeout = '{_TURN_SECONDS}s'; LOCK TABLE {table.name}"
        _in_turns(session, f"{lock}; SET LOCAL lock_timeout TO DEFAULT")
    elif table.dialect == "mysql" and counts:
        _in_turns(session, f"LOCK TABLE {table.name} WRITE")
    for change, query in counts:
        if lost := session.fetch(query)[0][0]:
            raise ConfigError(
                f"The table {target.table} was left as it is: to {change} would change or lose "
                f"{counted(lost, 'stored value')}. Mend those rows, or give the field a type that holds them."
            )
    for statement in due.statements:
        try:
            (_in_turns if table.dialect == "mysql" else Session.fetch)(session, statement)
        except UnreadableError as error:
            raise UnreadableError(f"{error}. The statement was: {statement.removesuffix(';')}") from None
    altered = live_table(session, target.table)
    # As when PostgreSQL cuts a long name short. The next load would try the same again.
    if left := plan(altered, history).statements:
        kept = f" {session.driver.title} cannot roll it back." * (table.dialect == "mysql")
        raise ConfigError(
            f"The change to {target.table} did not make it fit.{kept} It still needs: {left[0]}"
        )
    return altered
