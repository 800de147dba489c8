"""Declares derived contracts, and carries a change down to all that depend on it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from dataclasses import field as default
from graphlib import CycleError, TopologicalSorter
from typing import Any

from airflow_provider_drift.contracts.amend import amended
from airflow_provider_drift.contracts.diff import Renames, diff_contracts, fates, renames_by
from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, ContractError
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.registry import proposing, review, targets
from airflow_provider_drift.registry.catalog import apply_settings, check_name, storable
from airflow_provider_drift.registry.transaction import Transaction, read, write
from airflow_provider_drift.registry.values import (
    Derivation,
    Entry,
    Impact,
    ImpactStep,
    Partitions,
    ProposalState,
    Status,
    Version,
    parsed,
)
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.filters import DagIds
from airflow_provider_drift.store.values import RefusedError

ORIGIN = "propagation"
_STUCK = (Status.BROKEN, Status.NEEDS_OWNER, Status.UNKNOWN)


def derive(
    name: str,
    inputs: str | Sequence[str] | Mapping[str, str] = (),
    *,
    by: str,
    kind: str | None = None,
    sql: str | None = None,
    sql_dialect: str = "duckdb",
    database_conn_id: str | None = None,
    ask_database: bool = False,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
    **settings: Any,
) -> Entry:
    """Say how a contract follows from others. A new one is computed; an existing one is left as it is.

    :param inputs: names of stored contracts. SQL names them as tables, or a dict maps its tables to them.
    :param kind: ``copy``, the default; ``by_name``; ``sql``, the default with ``sql=``; or ``code``.
    :param database_conn_id: the database that runs the SQL, for ``ask_database``.
    :param settings: as for ``configure``.
    """
    # DuckDB and sqlglot are slow to import, and only derived contracts need them.
    from airflow_provider_drift.registry.derivation import computed, declared

    how = declared(inputs, kind, sql, sql_dialect, database_conn_id)
    if ask_database and how.conn_id is None:
        raise ConfigError("ask_database needs sql and database_conn_id.")
    with read(conn_id, dag_ids) as transaction:
        _order(_graph(transaction) | {check_name(name): how.inputs})
        rows = [transaction.readable(one) for one in how.inputs]
        if files := [row.name for row in rows if row.file]:
            raise ConfigError(f"{files[0]} is kept in a file. Register it, to derive from it.")
        given = {row.name: transaction.latest(row).contract for row in rows}
        current = transaction.latest(row).contract if (row := transaction.find(name)) else None
    output = computed(name, how, given, current, ask_database, {})
    with write(conn_id, by, dag_ids) as transaction:
        _order(_graph(transaction) | {name: how.inputs})
        if transaction.find(name) is None:
            transaction.append(name, storable(output), note=f"Derived from {', '.join(how.inputs)}.")
        else:
            transaction.editable(name)
        transaction.rows.update_contract(name, derivation=asdict(how))
        transaction.supersede(transaction.rows.proposals(name, [ProposalState.PENDING], origin=ORIGIN))
        apply_settings(transaction, name, **settings)
        transaction.note_review(name)
        return transaction.entries(name)[0]


def impact(
    name: str | None = None,
    *,
    proposal_id: int | None = None,
    only: Collection[str] | None = None,
    contract: Any = None,
    ask_database: bool = False,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> Impact:
    """Show what a change would reach. Nothing is written.

    The change is a proposal, ``only`` some of it, or ``name`` becoming ``contract``. With neither, this
    shows what is out of step below ``name``, or anywhere.
    """
    if (contract is not None and (name is None or proposal_id is not None)) or (only and proposal_id is None):
        raise ConfigError("Give a proposal_id, with or without only; or a name, with or without a contract.")
    with read(conn_id, dag_ids) as transaction:
        new, renames = None, None
        name = name if name is None else transaction.named(name).name
        if proposal_id is not None:
            proposal = proposing.load(transaction, proposal_id)
            if name not in (None, proposal.name):
                raise ConfigError(f"Proposal {proposal_id} is not about {name!r}.")
            name, row = proposal.name, transaction.readable(proposal.name)
            transaction.require_base(name, row.version, proposal.base_version)
            base, only = (
                transaction.versions(name, proposal.amends)[0],
                None if only is None else listed(only),
            )
            new, renames = (
                amended(base.contract, proposal.contract, only, proposal.renames),
                proposal.renames_among(only),
            )
            if base.version != row.version:
                # Contracts are derived from the latest version, which stays as it is.
                new = transaction.latest(row).contract
        elif contract is not None and name is not None:
            new = parsed(storable(load_contract(contract, name=name), name))
        nodes = _walk(transaction, name, ask_database, new, renames)
        if proposal_id is not None:
            nodes[0].proposal_id = proposal_id
        return _impact(transaction, nodes)


def propagate(
    name: str | None = None,
    *,
    by: str | RunRef,
    accept: bool = False,
    confirm_unreadable: bool = False,
    ask_database: bool = False,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> Impact:
    """Make one proposal for each contract below ``name``, or anywhere, that would change.

    Contracts that the caller may not edit get none.

    :param accept: accept them at once, all or none.
    :param ask_database: have the real database describe each query that has a connection.
    """
    with read(conn_id, dag_ids) as transaction:
        nodes = _walk(transaction, name if name is None else transaction.named(name).name, ask_database)
    with write(conn_id, by, dag_ids) as transaction:
        for node in nodes:
            transaction.require_base(
                node.row.name, transaction.rows.contracts(node.row.name)[0].version, node.base.version
            )
        own = [node for node in nodes if transaction.may_edit(node.row)]
        for node in own:
            if node.proposed:
                node.proposal_id = proposing.propose(
                    transaction, node.base, node.proposed, node.renames, ORIGIN, inputs=node.inputs
                )
            else:
                transaction.supersede(
                    transaction.rows.proposals(node.row.name, [ProposalState.PENDING], origin=ORIGIN)
                )
        result = _impact(transaction, nodes)
        if not accept:
            return result
        if any(node.status is Status.CHANGES and node not in own for node in nodes):
            raise RefusedError("The change reaches contracts that you may not edit. Accept step by step.")
        for node in own:
            if node.status is Status.CHANGES and node.proposal_id:
                review.take(
                    transaction,
                    node.proposal_id,
                    node.base.version,
                    None,
                    confirm_unreadable,
                    decisions_seen=0,
                )
        return replace(result, in_step=not any(node.status in _STUCK for node in nodes))


@dataclass(eq=False)
class _Node:
    row: Any
    base: Version
    # What it would be if nobody declined.
    proposed: str | None = None
    renames: Renames = None
    status: Status = Status.UNCHANGED
    reason: str | None = None
    broken_columns: list[str] = default(default_factory=list)
    inputs: dict[str, str] = default(default_factory=dict)
    proposal_id: int | None = None

    @property
    def odcs(self) -> str:
        """What the contract would be."""
        return self.proposed if self.proposed and self.status is Status.CHANGES else self.base.odcs

    def become(self, contract: Contract, renames: Renames) -> None:
        if diff_contracts(self.base.contract, parsed(odcs := contract.to_odcs())):
            self.proposed, self.renames, self.status = odcs, renames, Status.CHANGES


def _graph(transaction: Transaction) -> dict[str, list[str]]:
    rows = sorted(transaction.rows.contracts(), key=lambda row: row.name)
    return {row.name: row.derivation["inputs"] for row in rows if row.derivation}


def _order(graph: Mapping[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise ConfigError(
            f"A contract cannot be derived from itself: {' -> '.join(error.args[1])}."
        ) from None


def _walk(
    transaction: Transaction,
    root: str | None,
    ask_database: bool,
    new: Contract | None = None,
    renames: Renames = None,
) -> list[_Node]:
    """The root and all below it, inputs first, each as it would be if all before it were accepted."""

    def standing(name: str) -> _Node:
        return _Node(row := transaction.find(name), transaction.latest(row))

    graph, nodes = _graph(transaction), dict[str, _Node]()
    if root is not None:
        nodes[root] = standing(transaction.readable(root).name)
        if new is not None:
            nodes[root].become(new, renames)
    for name in _order(graph):
        sources = graph.get(name, [])
        if name == root and new is not None:
            continue
        if root in (None, name) or nodes.keys() & set(sources):
            node = nodes[name] = standing(name)
            if sources:
                _recompute(
                    transaction, node, {one: nodes.get(one) or standing(one) for one in sources}, ask_database
                )
    return list(nodes.values())


def _recompute(
    transaction: Transaction, node: _Node, inputs: Mapping[str, _Node], ask_database: bool
) -> None:
    from airflow_provider_drift.registry.derivation import computed

    how = Derivation(**node.row.derivation)
    node.inputs = {name: fingerprint(one.odcs) for name, one in inputs.items()}
    if stuck := [name for name, one in inputs.items() if one.status in _STUCK]:
        node.status, node.reason = Status.UNKNOWN, f"It depends on what becomes of {', '.join(stuck)}."
    elif how.kind == "code":
        reviewed = {
            name: transaction.versions(name, number)[0].contract for name, number in node.row.reviewed.items()
        }
        if changed := [name for name, one in inputs.items() if parsed(one.odcs) != reviewed[name]]:
            node.status = Status.NEEDS_OWNER
            node.reason = f"Code derives it, so its owner must review the change to {', '.join(changed)}."
    else:
        given = {name: parsed(one.odcs) for name, one in inputs.items()}
        current, known = node.base.contract, dict[str, str | None]()
        # Only a field that no input has can have been renamed there, and history is slow to read.
        if current.paths.keys() - {path for contract in given.values() for path in contract.paths}:
            for name, one in inputs.items():
                known |= fates([*transaction.history(name), (given[name], one.renames)])
        try:
            output = computed(node.row.name, how, given, current, ask_database, known)
            node.become(output, renames_by(known, current, output))
        except ContractError as error:
            node.status, node.reason = Status.BROKEN, str(error)
            # A query that cannot run yields none of its columns.
            node.broken_columns = getattr(error, "columns", [f.name for f in node.base.contract.fields])
    if node.status is Status.CHANGES:
        key = proposing.identity(node.base, node.base.version, node.odcs, node.renames, ORIGIN, node.inputs)
        for row in transaction.rows.proposals(
            states=[ProposalState.PENDING, ProposalState.IGNORED], identity=key
        ):
            node.proposal_id = row.id
        changes = diff_contracts(node.base.contract, parsed(node.odcs), node.renames)
        if refusal := proposing.standing_refusal(transaction, node.base, changes, node.inputs):
            node.status, node.reason = Status.IGNORED, refusal.note


def _impact(transaction: Transaction, nodes: Sequence[_Node]) -> Impact:
    shown = {node.row.name: node for node in nodes if transaction.may_read(node.row)}
    steps = [_step(transaction, node) for node in shown.values()]
    still = (Status.UNCHANGED, Status.IGNORED)
    return Impact(
        steps=steps,
        edges=[
            (one, name)
            for name, inputs in _graph(transaction).items()
            for one in inputs
            if {one, name} <= shown.keys()
        ],
        dag_ids=sorted({dag for step in steps if step.status not in still for dag in step.dag_ids}),
        in_step=all(node.status in still for node in nodes),
        hidden=len(nodes) - len(shown),
    )


def _step(transaction: Transaction, node: _Node) -> ImpactStep:
    row, old, new = node.row, node.base.contract, parsed(node.odcs)
    changes = diff_contracts(old, new, node.renames)
    return ImpactStep(
        name=row.name,
        version=row.version,
        status=node.status,
        kind=row.derivation and row.derivation["kind"],
        changes=changes,
        columns=node.broken_columns or list(dict.fromkeys(change.path for change in changes if change.path)),
        reason=node.reason,
        owner=row.owner,
        dag_ids=transaction.dags_of(row),
        alter=targets.statements_for(transaction, row, new, node.renames) if changes else [],
        unreadable=transaction.unreadable(row.name, new, node.renames) if changes else Partitions(0, []),
        proposal_id=node.proposal_id,
    )
