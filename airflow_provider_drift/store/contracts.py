"""The rows of the contract registry. The ``registry`` package holds the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.database import change_among, insert_all
from airflow_provider_drift.store.documents import keep_long_names, whole_names
from airflow_provider_drift.store.tables import (
    contract_tables,
    contract_uses,
    contract_versions,
    contracts,
    decisions,
    partitions,
    proposal_runs,
    proposals,
)


class ContractRows:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def _all(self, query: Any) -> list[Any]:
        return list(self._connection.execute(query))

    def contracts(self, name: str | None = None) -> list[Any]:
        """Each with the time and author of its latest version."""
        latest = contract_versions.c
        is_latest = (latest.contract == contracts.c.digest) & (latest.version == contracts.c.version)
        query = sa.select(contracts, latest.created_at, latest.actor, latest.actor_dag_id).join(
            contract_versions, is_latest
        )
        return self._all(query if name is None else query.where(contracts.c.digest == fingerprint(name)))

    def add_contract(self, name: str) -> None:
        row = {"digest": fingerprint(name), "name": name, "version": 0, "auto_accept": "none"}
        self._connection.execute(contracts.insert(), row)

    def update_contract(self, name: str, **values: Any) -> None:
        if values:
            self._connection.execute(
                contracts.update().where(contracts.c.digest == fingerprint(name)), values
            )

    def versions(self, name: str, number: int | None = None) -> list[Any]:
        query = sa.select(contract_versions).where(contract_versions.c.contract == fingerprint(name))
        if number is not None:
            query = query.where(contract_versions.c.version == number)
        return self._all(query.order_by(contract_versions.c.version))

    def version_at(self, name: str, moment: datetime) -> int | None:
        stored = contract_versions.c
        query = sa.select(sa.func.max(stored.version)).where(stored.contract == fingerprint(name))
        found: int | None = self._connection.scalar(query.where(stored.effective_from <= moment))
        return found

    def add_version(self, name: str, version: int, **values: Any) -> None:
        row = {"contract": fingerprint(name), "version": version, **values}
        self._connection.execute(contract_versions.insert(), row)
        self.update_contract(name, version=version)

    def update_version(self, name: str, version: int, **values: Any) -> None:
        chosen = contract_versions.update().filter_by(contract=fingerprint(name), version=version)
        self._connection.execute(chosen, values)

    def dags(self) -> dict[str, list[str]]:
        """The DAGs that use each contract, by its digest."""
        rows, found = self._all(sa.select(contract_uses).order_by(contract_uses.c.dag_id)), defaultdict(list)
        whole = whole_names(self._connection, (row.dag_id for row in rows))
        for row in rows:
            found[row.contract].append(whole.get(row.dag_id, row.dag_id))
        return found

    def add_dags(self, name: str, dag_ids: Iterable[str]) -> None:
        new = set(dag_ids).difference(self.dags()[fingerprint(name)])
        keep_long_names(self._connection, new)
        insert_all(
            self._connection, contract_uses, ({"contract": fingerprint(name), "dag_id": d} for d in new)
        )

    def tables(self, name: str) -> list[Any]:
        found = self._all(sa.select(contract_tables).filter_by(contract=fingerprint(name)))
        return sorted(found, key=lambda row: (row.conn_id, row.name))

    def put_table(self, contract: str, conn_id: str, name: str, values: Mapping[str, Any] | None) -> None:
        """With None for its values, the table is forgotten."""
        key = {"contract": fingerprint(contract), "digest": fingerprint(conn_id, name)}
        self._connection.execute(contract_tables.delete().filter_by(**key))
        if values is not None:
            self._connection.execute(
                contract_tables.insert(), {**key, "conn_id": conn_id, "name": name, **values}
            )

    def drop_partitions(self, name: str, names: Iterable[str]) -> None:
        own = partitions.delete().where(partitions.c.contract == fingerprint(name))
        change_among(self._connection, own, partitions.c.digest, map(fingerprint, names))

    def put_partitions(self, name: str, names: Iterable[str], version: int, dag_id: str) -> None:
        by_digest = {fingerprint(partition): partition for partition in names}
        self.drop_partitions(name, by_digest.values())
        common = {"contract": fingerprint(name), "version": version, "dag_id": dag_id}
        insert_all(
            self._connection, partitions, (common | {"digest": d, "name": n} for d, n in by_digest.items())
        )

    def partition_versions(self, name: str) -> list[int]:
        query = sa.select(partitions.c.version).where(partitions.c.contract == fingerprint(name)).distinct()
        return list(self._connection.scalars(query))

    def partitions(
        self, name: str, versions: Collection[int], dag_ids: Collection[str] | None, limit: int
    ) -> tuple[int, list[str]]:
        """How many there are of these versions, and the first names among those of these DAGs."""
        chosen = (partitions.c.contract == fingerprint(name)) & partitions.c.version.in_(versions)
        names = sa.select(partitions.c.name).where(chosen).order_by(partitions.c.name).limit(limit)
        if dag_ids is not None:
            names = names.where(partitions.c.dag_id.in_(dag_ids))
        total = self._connection.scalar(sa.select(sa.func.count()).where(chosen))
        return total or 0, list(self._connection.scalars(names))

    def proposals(
        self, name: str | None = None, states: Iterable[str] | None = None, **equal: Any
    ) -> list[Any]:
        query = sa.select(proposals).filter_by(**equal).order_by(proposals.c.id)
        if name is not None:
            query = query.where(proposals.c.contract == fingerprint(name))
        return self._all(query if states is None else query.where(proposals.c.state.in_(list(states))))

    def pending(self) -> dict[str, int]:
        """How many proposals wait for each contract, by its digest."""
        query = sa.select(proposals.c.contract, sa.func.count()).where(proposals.c.state == "pending")
        return dict(map(tuple, self._all(query.group_by(proposals.c.contract))))

    def add_proposal(self, name: str, **values: Any) -> int:
        row = {"contract": fingerprint(name), **values}
        inserted: Any = self._connection.execute(proposals.insert(), row).inserted_primary_key
        return int(inserted.id)

    def update_proposals(self, ids: Iterable[int], **values: Any) -> None:
        change_among(self._connection, proposals.update().values(values), proposals.c.id, ids)

    def decisions(self, name: str) -> list[Any]:
        """Those on all of a contract's proposals, oldest first."""
        query = sa.select(decisions).join(proposals).where(proposals.c.contract == fingerprint(name))
        return self._all(query.order_by(decisions.c.id))

    def add_decisions(self, rows: Iterable[dict[str, Any]]) -> None:
        insert_all(self._connection, decisions, rows)

    def proposal_runs(self, proposal_id: int) -> list[Any]:
        return self._all(sa.select(proposal_runs).filter_by(proposal_id=proposal_id))

    def put_proposal_runs(self, proposal_id: int, rows: Iterable[Mapping[str, Any]]) -> None:
        by_digest = {row["digest"]: {**row, "proposal_id": proposal_id} for row in rows}
        own = proposal_runs.delete().filter_by(proposal_id=proposal_id)
        change_among(self._connection, own, proposal_runs.c.digest, by_digest)
        insert_all(self._connection, proposal_runs, by_digest.values())

    def release_run(self, digest: str) -> None:
        """An accepted proposal keeps its runs, to show what became of them."""
        undecided = sa.select(proposals.c.id).where(proposals.c.state != "accepted")
        own = proposal_runs.delete().filter_by(digest=digest)
        self._connection.execute(own.where(proposal_runs.c.proposal_id.in_(undecided)))
