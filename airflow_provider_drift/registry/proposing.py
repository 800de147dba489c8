"""Files and reads proposals, and lists the runs that wait for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import datetime
from typing import Any

from airflow_provider_drift.contracts.diff import Change, Renames, diff_contracts, renamed_paths
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.registry.transaction import Transaction, read
from airflow_provider_drift.registry.values import (
    Decision,
    Held,
    HeldRun,
    Proposal,
    ProposalState,
    Version,
    parsed,
)
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.filters import DagIds, is_id
from airflow_provider_drift.store.values import NotFoundError, run_of

PENDING = ProposalState.PENDING


def proposals(
    name: str | None = None,
    *,
    state: str | Iterable[str] | None = PENDING,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> list[Proposal]:
    """Those of one contract or of all, oldest first. With ``state=None``, in any state."""
    known = [one.value for one in ProposalState]
    for one in listed(state):
        if one not in known:
            raise ConfigError(f"Unknown state {one!r}. {suggest(one, known)}")
    with read(conn_id, dag_ids) as transaction:
        owners = (
            filter(transaction.may_read, transaction.rows.contracts())
            if name is None
            else [transaction.named(name)]
        )
        names = {row.digest: row.name for row in owners}
        rows = transaction.rows.proposals(
            name and next(iter(names.values())), None if state is None else map(str, listed(state))
        )
        return [_proposal(transaction, row, names[row.contract]) for row in rows if row.contract in names]


def get_proposal(proposal_id: int, *, conn_id: str | None = None, dag_ids: DagIds = None) -> Proposal:
    with read(conn_id, dag_ids) as transaction:
        return load(transaction, proposal_id)


def load(transaction: Transaction, proposal_id: int) -> Proposal:
    for row in transaction.rows.proposals(id=proposal_id) if is_id(proposal_id) else ():
        for owner in transaction.rows.contracts():
            if owner.digest == row.contract and transaction.may_read(owner):
                return _proposal(transaction, row, owner.name)
    raise NotFoundError(f"There is no proposal {proposal_id}.")


def _proposal(transaction: Transaction, row: Any, name: str) -> Proposal:
    run, changes = run_of(row.run), [Change(**change) for change in row.changes]
    is_own = transaction.dag_ids is None or (run is not None and run.dag_id in transaction.dag_ids)
    decisions = _decisions(transaction, name, row.id)
    last = decisions[-1] if decisions else None
    verdicts = {
        one.change_id: one.accepted for one in transaction.decisions(name) if one.proposal_id != row.id
    }
    same = "id base_version origin odcs first_seen last_seen version edited"
    return Proposal(
        name=name,
        state=ProposalState(row.state),
        changes=changes,
        source=row.source if is_own else None,
        run=run if is_own else None,
        proposed_by=transaction.shown_actor(row.proposed_by, row.actor_dag_id),
        decisions=decisions,
        decided_by=last.by if last else None,
        decided_at=last.at if last else row.decided_at,
        note=last.note if last else row.note,
        accepted=(last.accepted or None) if last else None,
        declined=[change.id for change in changes if verdicts.get(change.id) is False],
        amends=row.amends or row.base_version,
        **{column: getattr(row, column) for column in same.split()},
    )


def _decisions(transaction: Transaction, name: str, proposal_id: int) -> list[Decision]:
    by_number = defaultdict(list)
    for row in transaction.decisions(name):
        if row.proposal_id == proposal_id:
            by_number[row.number].append(row)
    return [
        Decision(
            by=transaction.shown_actor(rows[0].actor, rows[0].actor_dag_id),
            at=rows[0].decided_at,
            note=rows[0].note,
            accepted=[row.change_id for row in rows if row.accepted],
            ignored=[row.change_id for row in rows if not row.accepted],
        )
        for rows in by_number.values()
    ]


def held_runs(proposal_id: int, *, conn_id: str | None = None, dag_ids: DagIds = None) -> Held:
    with read(conn_id, dag_ids) as transaction:
        rows = transaction.rows.proposal_runs(load(transaction, proposal_id).id)
        held = {HeldRun(run, row.logical_date) for row in rows if row.blocked and (run := run_of(row.run))}
        shown = {one for one in held if transaction.sees(one.run.dag_id)}
        return Held(
            runs=sorted(shown, key=lambda one: (one.logical_date or transaction.now, str(one.run))),
            hidden=len({(one.run.dag_id, one.run.run_id) for one in held - shown}),
            effective_from=needed_from(transaction, proposal_id),
        )


def needed_from(transaction: Transaction, proposal_id: int) -> datetime | None:
    """The date of the earliest run with the proposal's drift."""
    return min(
        filter(None, (row.needed_from for row in transaction.rows.proposal_runs(proposal_id))), default=None
    )


def identity(
    base: Version, latest: int, odcs: str, renames: Renames, origin: str, inputs: Mapping[str, str] | None
) -> str:
    # What 0.1.0 could have proposed keeps the identity that it had there.
    guessed = renamed_paths(diff_contracts(base.contract, parsed(odcs)))
    is_plain = base.version == latest and renames in (None, guessed)
    return fingerprint(
        base.name, latest, odcs, origin, inputs, *(() if is_plain else (base.version, renames))
    )


def _shape(changes: Iterable[Change]) -> set[str]:
    return {id_ for change in changes for id_ in change.halves or [change.id]}


def standing_refusal(
    transaction: Transaction, base: Version, changes: Iterable[Change], inputs: Mapping[str, str] | None
) -> Any | None:
    """The last of the decisions that left all these changes out of this very version, if there are such."""
    about = {
        row.id
        for row in transaction.rows.proposals(base.name, [ProposalState.ACCEPTED, ProposalState.IGNORED])
        if row.inputs == inputs and _version_after(row) == base.version
    }
    last = {row.change_id: row for row in transaction.decisions(base.name) if row.proposal_id in about}
    rows = [last.get(change.id) for change in changes]
    refusals = [row for row in rows if row and not row.accepted]
    return max(refusals, key=lambda row: row.id) if refusals and len(refusals) == len(rows) else None


def _version_after(row: Any) -> int:
    if row.state == ProposalState.IGNORED:
        return int(row.amends or row.base_version)
    # An edited file becomes the next version when a run meets it.
    return int(row.version or row.base_version + 1)


def propose(
    transaction: Transaction,
    base: Version,
    odcs: str,
    renames: Renames,
    origin: str,
    *,
    inputs: Mapping[str, str] | None = None,
    source: str | None = None,
    run: RunRef | None = None,
) -> int:
    """File a proposal to change a version, once however often it is made, and return its id.

    :param inputs: the fingerprint of each contract that it was computed from.
    """
    latest = transaction.rows.contracts(base.name)[0].version
    changes = diff_contracts(base.contract, parsed(odcs), renames)
    key = identity(base, latest, odcs, renames, origin, inputs)
    seen = {"last_seen": transaction.now, "source": source, "run": run and asdict(run)}
    place = {
        "base_version": latest,
        "amends": None if base.version == latest else base.version,
        "origin": origin,
    }
    # The same drift may show other types on another day, and a derived contract has one right answer.
    alike = [
        row
        for row in transaction.rows.proposals(base.name, **place)
        if inputs is not None or _shape(Change(**change) for change in row.changes) == _shape(changes)
    ]
    for row in alike:
        is_declined = row.state == ProposalState.IGNORED and inputs is None
        if is_declined or (row.identity == key and row.state != ProposalState.SUPERSEDED):
            transaction.rows.update_proposals([row.id], **seen)
            return int(row.id)
    if known := next(iter(transaction.rows.proposals(identity=key)), None):
        id_ = int(known.id)
        transaction.rows.update_proposals([id_], state=PENDING.value, decided_at=None, note=None, **seen)
    else:
        id_ = transaction.rows.add_proposal(
            base.name,
            identity=key,
            state=PENDING.value,
            odcs=odcs,
            changes=[asdict(change) for change in changes],
            inputs=inputs,
            proposed_by=transaction.by,
            actor_dag_id=transaction.actor_dag_id,
            first_seen=transaction.now,
            **place | seen,
        )
    for row in alike:
        if row.state == PENDING:
            transaction.supersede([row], f"Proposal {id_} stands in its place.")
            transaction.rows.put_proposal_runs(
                id_, (one._asdict() for one in transaction.rows.proposal_runs(row.id))
            )
    if refusal := standing_refusal(transaction, base, changes, inputs):
        # It is filed all the same, so that whoever left these changes may think again.
        facts = {name: getattr(refusal, name) for name in ("actor", "actor_dag_id", "decided_at", "note")}
        transaction.decide(base.name, id_, {change.id: False for change in changes}, **facts)
    return id_
