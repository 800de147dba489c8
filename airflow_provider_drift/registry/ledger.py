"""The registry within one transaction, as one caller may see and change it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from airflow_provider_drift.checks.baselines import unseen_paths
from airflow_provider_drift.checks.changes import diff_contracts
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import suggest
from airflow_provider_drift.model.phrases import counted, some
from airflow_provider_drift.model.run import require_person
from airflow_provider_drift.model.stored import as_moment
from airflow_provider_drift.registry.values import (
    Derivation,
    Entry,
    Partitions,
    ProposalState,
    StaleError,
    UnreadablePartitionsError,
    Version,
)
from airflow_provider_drift.store import clock
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.contracts import ContractRows
from airflow_provider_drift.store.database import reading, writing
from airflow_provider_drift.store.filters import DagIds
from airflow_provider_drift.store.values import NotFoundError, RefusedError

MAX_NAMED_PARTITIONS = 1000


@contextmanager
def read(conn_id: str | None, dag_ids: DagIds = None) -> Iterator[Ledger]:
    with reading(conn_id) as connection:
        yield Ledger(ContractRows(connection), dag_ids, "")


@contextmanager
def write(conn_id: str | None, by: str, dag_ids: DagIds = None, *, create: bool = False) -> Iterator[Ledger]:
    require_person(by)
    with writing(conn_id, create=create) as connection:
        yield Ledger(ContractRows(connection), dag_ids, by)


class Ledger:
    def __init__(self, rows: ContractRows, dag_ids: DagIds, by: str) -> None:
        self.rows, self.by, self.now = rows, by, clock.now()
        self.dag_ids = None if dag_ids is None else frozenset(listed(dag_ids))

    @cached_property
    def _dags(self) -> dict[str, list[str]]:
        return self.rows.dags()

    def dags_of(self, row: Any) -> list[str]:
        return [dag for dag in self._dags[row.digest] if self.dag_ids is None or dag in self.dag_ids]

    def may_read(self, row: Any) -> bool:
        return self.dag_ids is None or bool(self.dags_of(row))

    def may_edit(self, row: Any) -> bool:
        """A contract binds every DAG that uses it, so it takes them all."""
        return self.may_read(row) and self.dags_of(row) == self._dags[row.digest]

    def shown_actor(self, name: str, actor: str) -> str:
        """A run is recorded under its DAG's id, which the caller may not be allowed to know."""
        dags = set(self._dags[fingerprint(name)]) - self.dag_ids if self.dag_ids is not None else ()
        is_hidden = " in " in actor and any(actor.startswith(f"{dag}.") for dag in dags)
        return "another DAG" if is_hidden else actor

    def use(self, name: str, dag_ids: Collection[str]) -> None:
        self.rows.add_dags(name, dag_ids)
        vars(self).pop("_dags", None)

    def find(self, name: str) -> Any | None:
        return next(iter(self.rows.contracts(name)), None)

    def readable(self, name: str) -> Any:
        if (row := self.find(name)) is None or not self.may_read(row):
            known = sorted(other.name for other in self.rows.contracts() if self.may_read(other))
            hint = suggest(name, known) if known else "Add one with: airflow-drift contracts register"
            raise NotFoundError(f"There is no stored contract {name!r}. {hint}")
        return row

    def editable(self, name: str) -> Any:
        if not self.may_edit(row := self.readable(name)):
            raise RefusedError(f"The contract {name!r} is also used by DAGs that you may not edit.")
        return row

    def entries(self, name: str | None = None) -> list[Entry]:
        pending = self.rows.pending()
        rows = filter(self.may_read, self.rows.contracts()) if name is None else [self.readable(name)]
        return [
            Entry(
                name=row.name,
                version=row.version,
                by=self.shown_actor(row.name, row.actor),
                at=row.created_at,
                auto_accept=row.auto_accept,
                owner=row.owner,
                table=row.target and row.target["table"],
                dialect=row.target and row.target["dialect"],
                derivation=row.derivation and Derivation(**row.derivation),
                file=row.file,
                dag_ids=self.dags_of(row),
                pending=pending.get(row.digest, 0),
            )
            for row in sorted(rows, key=lambda row: row.name)
        ]

    def versions(self, name: str, number: int | None = None) -> list[Version]:
        return [
            Version(name, v.version, v.odcs, by, v.created_at, v.effective_from, v.note, v.proposal_id)
            for v in self.rows.versions(name, number)
            for by in [self.shown_actor(name, v.actor)]
        ]

    def latest(self, row: Any) -> Version:
        return self.versions(row.name, row.version)[0]

    def require_base(self, name: str, current: int, base_version: int) -> None:
        if current != base_version:
            raise StaleError(
                f"The contract {name!r} is at version {current}, not {base_version}. Review it again."
            )

    def append(self, name: str, odcs: str, *, effective_from: Any = None, **facts: Any) -> Version:
        """Add the next version, which puts every waiting proposal out of date."""
        if (row := self.find(name)) is None:
            self.rows.add_contract(name)
        number = row.version + 1 if row else 1
        since = self.now if effective_from is None else as_moment(effective_from)
        self.rows.add_version(
            name, number, odcs=odcs, actor=self.by, created_at=self.now, effective_from=since, **facts
        )
        self.supersede(self.rows.proposals(name, [ProposalState.PENDING]))
        return self.versions(name, number)[0]

    def supersede(self, proposals: Collection[Any]) -> None:
        self.rows.update_proposals(
            (row.id for row in proposals), state=ProposalState.SUPERSEDED.value, decided_at=self.now
        )

    def note_review(self, name: str) -> None:
        """The contract is now known to suit its inputs as they are."""
        if derivation := self.readable(name).derivation:
            versions = {one: self.rows.contracts(one)[0].version for one in derivation["inputs"]}
            self.rows.update_contract(name, reviewed=versions)

    def unreadable(self, name: str, base: Contract, new: Contract) -> Partitions:
        """The partitions that ``new`` breaks in some way in which ``base`` does not."""

        def breaks(written: Contract, contract: Contract) -> set[tuple[str, str | None]]:
            # Data without a value in a field fits any type of it.
            harmless = {f"retype:{path}" for path in unseen_paths(written)}
            changes = diff_contracts(written, contract)
            return {(c.id, c.after) for c in changes if c.breaks_data and c.id not in harmless}

        written = {n: self.versions(name, n)[0].contract for n in self.rows.partition_versions(name)}
        broken = [number for number, old in written.items() if breaks(old, new) - breaks(old, base)]
        return Partitions(*self.rows.partitions(name, broken, self.dag_ids, MAX_NAMED_PARTITIONS))

    def require_readable(self, name: str, base: Contract, new: Contract) -> None:
        if (lost := self.unreadable(name, base, new)).total:
            raise UnreadablePartitionsError(
                f"This change to {name!r} would make {counted(lost.total, 'partition')} unreadable: "
                f"{some(lost.names, lost.total, shown=20)}. That needs a confirmation of its own.",
                lost,
            )
