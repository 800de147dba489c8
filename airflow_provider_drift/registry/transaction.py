"""``Transaction``: the registry within one transaction, limited to what the caller may read and edit."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from airflow_provider_drift.contracts.amend import unseen_paths
from airflow_provider_drift.contracts.diff import Renames, diff_contracts, fates, renamed_paths, renames_by
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import suggest
from airflow_provider_drift.model.phrases import counted, some, stem
from airflow_provider_drift.model.run import RunRef, require_person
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
from airflow_provider_drift.store.contracts import ContractRows
from airflow_provider_drift.store.database import reading, writing
from airflow_provider_drift.store.filters import DagIds
from airflow_provider_drift.store.values import NotFoundError, RefusedError

MAX_NAMED_PARTITIONS = 1000


@contextmanager
def read(conn_id: str | None, dag_ids: DagIds = None) -> Iterator[Transaction]:
    with reading(conn_id) as connection:
        yield Transaction(ContractRows(connection), dag_ids, "")


@contextmanager
def write(
    conn_id: str | None, by: str | RunRef, dag_ids: DagIds = None, *, create: bool = False
) -> Iterator[Transaction]:
    if not isinstance(by, RunRef):
        require_person(by)
    with writing(conn_id, create=create) as connection:
        yield Transaction(ContractRows(connection), dag_ids, by)


class Transaction:
    def __init__(self, rows: ContractRows, dag_ids: DagIds, by: str | RunRef) -> None:
        self.rows, self.by, self.now = rows, str(by), clock.now()
        self.actor_dag_id = by.dag_id if isinstance(by, RunRef) else None
        self.dag_ids = None if dag_ids is None else frozenset(listed(dag_ids))
        self._decisions: dict[str, list[Any]] = {}

    @cached_property
    def _dags(self) -> dict[str, list[str]]:
        return self.rows.dags()

    def dags_of(self, row: Any) -> list[str]:
        return [dag for dag in self._dags[row.digest] if self.sees(dag)]

    def may_read(self, row: Any) -> bool:
        return self.dag_ids is None or bool(self.dags_of(row))

    def may_edit(self, row: Any) -> bool:
        """Whether the caller may edit every DAG that uses the contract."""
        return self.may_read(row) and self.dags_of(row) == self._dags[row.digest]

    def sees(self, dag_id: str) -> bool:
        return self.dag_ids is None or dag_id in self.dag_ids

    def shown_actor(self, actor: str, dag_id: str | None) -> str:
        """The actor as the caller may see it. A run is not named if the caller may not read its DAG."""
        return actor if dag_id is None or self.sees(dag_id) else "another DAG"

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

    def named(self, name: str) -> Any:
        """As ``readable``, but a baseline also answers to the name of its source."""
        if (row := self.find(name)) is None or not self.may_read(row):
            baselines = [row for row in self.rows.contracts() if row.source and self.may_read(row)]
            found = [row for row in baselines if name in (row.source, stem(row.source))]
            if len(found) > 1:
                names = ", ".join(sorted(row.name for row in found))
                raise NotFoundError(
                    f"Several sources are called {name!r}. Name one of their baselines: {names}."
                )
            if found:
                return found[0]
        return self.readable(name)

    def editable(self, name: str) -> Any:
        if not self.may_edit(row := self.readable(name)):
            raise RefusedError(f"The contract {name!r} is also used by DAGs that you may not edit.")
        return row

    def entries(self, name: str | None = None) -> list[Entry]:
        pending = self.rows.pending()
        rows = filter(self.may_read, self.rows.contracts()) if name is None else [self.named(name)]
        return [
            Entry(
                name=row.name,
                version=row.version,
                by=self.shown_actor(row.actor, row.actor_dag_id),
                at=row.created_at,
                auto_accept=row.auto_accept,
                owner=row.owner,
                table=row.target and row.target["table"],
                dialect=row.target and row.target["dialect"],
                table_conn_id=row.target and row.target.get("conn_id"),
                derivation=row.derivation and Derivation(**row.derivation),
                file=row.file,
                dag_ids=self.dags_of(row),
                pending=pending.get(row.digest, 0),
                source=row.source,
            )
            for row in sorted(rows, key=lambda row: row.name)
        ]

    def versions(self, name: str, number: int | None = None) -> list[Version]:
        return [
            Version(
                name, v.version, v.odcs, by, v.created_at, v.effective_from, v.note, v.proposal_id, v.renames
            )
            for v in self.rows.versions(name, number)
            for by in [self.shown_actor(v.actor, v.actor_dag_id)]
        ]

    def latest(self, row: Any) -> Version:
        return self.versions(row.name, row.version)[0]

    def history(self, name: str, first: int = 1, last: int | None = None) -> list[tuple[Contract, Renames]]:
        """These versions, each with its renames since the one before."""
        found: list[tuple[Contract, Renames]] = []
        for version in self.versions(name)[first - 1 : last]:
            renames = version.renames
            if found and renames is None:
                renames = renamed_paths(diff_contracts(found[-1][0], version.contract))
            found.append((version.contract, renames))
        return found

    def decisions(self, name: str) -> list[Any]:
        if name not in self._decisions:
            self._decisions[name] = self.rows.decisions(name)
        return self._decisions[name]

    def decide(self, name: str, proposal_id: int, verdicts: Mapping[str, bool], **facts: Any) -> None:
        """Append a decision: for the id of each change, whether it is accepted."""
        facts = {"actor": self.by, "actor_dag_id": self.actor_dag_id, "decided_at": self.now} | facts
        number = 1 + len({row.number for row in self.decisions(name) if row.proposal_id == proposal_id})
        self.rows.add_decisions(
            facts | {"proposal_id": proposal_id, "number": number, "change_id": id_, "accepted": is_taken}
            for id_, is_taken in verdicts.items()
        )
        del self._decisions[name]
        state = ProposalState.ACCEPTED if any(verdicts.values()) else ProposalState.IGNORED
        self.rows.update_proposals([proposal_id], state=state.value)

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
        facts |= {"actor": self.by, "actor_dag_id": self.actor_dag_id, "created_at": self.now}
        self.rows.add_version(name, number, odcs=odcs, effective_from=since, **facts)
        self.supersede(self.rows.proposals(name, [ProposalState.PENDING]))
        return self.versions(name, number)[0]

    def supersede(self, proposals: Collection[Any], note: str | None = None) -> None:
        self.rows.update_proposals(
            (row.id for row in proposals),
            state=ProposalState.SUPERSEDED.value,
            decided_at=self.now,
            note=note,
        )

    def note_review(self, name: str) -> None:
        """The contract is now known to suit its inputs as they are."""
        if derivation := self.readable(name).derivation:
            versions = {one: self.rows.contracts(one)[0].version for one in derivation["inputs"]}
            self.rows.update_contract(name, reviewed=versions)

    def unreadable(self, name: str, new: Contract, renames: Renames = None) -> Partitions:
        """The partitions that ``new`` breaks in some way in which the latest version does not."""

        def breaks(since: list[tuple[Contract, Renames]]) -> set[tuple[str, str | None]]:
            written, contract = since[0][0], since[-1][0]
            # Data without a value in a field fits any type of it.
            harmless = {f"retype:{path}" for path in unseen_paths(written)}
            changes = diff_contracts(written, contract, renames_by(fates(since), written, contract))
            return {(c.id, c.after) for c in changes if c.breaks_data and c.id not in harmless}

        numbers = self.rows.partition_versions(name)
        history = self.history(name, min(numbers)) if numbers else []
        since = {number: history[number - min(numbers) :] for number in numbers}
        broken = [n for n in numbers if breaks([*since[n], (new, renames)]) - breaks(since[n])]
        return Partitions(*self.rows.partitions(name, broken, self.dag_ids, MAX_NAMED_PARTITIONS))

    def require_readable(self, name: str, new: Contract, renames: Renames = None) -> None:
        if (lost := self.unreadable(name, new, renames)).total:
            raise UnreadablePartitionsError(
                f"This change to {name!r} would make {counted(lost.total, 'partition')} unreadable: "
                f"{some(lost.names, lost.total, shown=20)}. That needs a confirmation of its own.",
                lost,
            )
