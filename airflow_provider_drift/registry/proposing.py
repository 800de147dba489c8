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
from airflow_provider_drift.registry.transaction import Ledger, read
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
    with read(conn_id, dag_ids) as ledger:
        owners = filter(ledger.may_read, ledger.rows.contracts()) if name is None else [ledger.named(name)]
        names = {row.digest: row.name for row in owners}
        rows = ledger.rows.proposals(
            name and next(iter(names.values())), None if state is None else map(str, listed(state))
        )
        return [_proposal(ledger, row, names[row.contract]) for row in rows if row.contract in names]


def get_proposal(proposal_id: int, *, conn_id: str | None = None, dag_ids: DagIds = None) -> Proposal:
    with read(conn_id, dag_ids) as ledger:
        return load(ledger, proposal_id)


def load(ledger: Ledger, proposal_id: int) -> Proposal:
    for row in ledger.rows.proposals(id=proposal_id) if is_id(proposal_id) else ():
        for owner in ledger.rows.contracts():
            if owner.digest == row.contract and ledger.may_read(owner):
                return _proposal(ledger, row, owner.name)
    raise NotFoundError(f"There is no proposal {proposal_id}.")


def _proposal(ledger: Ledger, row: Any, name: str) -> Proposal:
    run, changes = run_of(row.run), [Change(**change) for change in row.changes]
    is_own = ledger.dag_ids is None or (run is not None and run.dag_id in ledger.dag_ids)
    decisions = _decisions(ledger, name, row.id)
    last = decisions[-1] if decisions else None
    verdicts = {one.change_id: one.accepted for one in ledger.decisions(name) if one.proposal_id != row.id}
    same = "id base_version origin odcs first_seen last_seen version edited"
    return Proposal(
        name=name,
        state=ProposalState(row.state),
        changes=changes,
        source=row.source if is_own else None,
        run=run if is_own else None,
        proposed_by=ledger.shown_actor(row.proposed_by, row.actor_dag_id),
        decisions=decisions,
        decided_by=last.by if last else None,
        decided_at=last.at if last else row.decided_at,
        note=last.note if last else row.note,
        accepted=(last.accepted or None) if last else None,
        declined=[change.id for change in changes if verdicts.get(change.id) is False],
        amends=row.amends or row.base_version,
        **{column: getattr(row, column) for column in same.split()},
    )


def _decisions(ledger: Ledger, name: str, proposal_id: int) -> list[Decision]:
    by_number = defaultdict(list)
    for row in ledger.decisions(name):
        if row.proposal_id == proposal_id:
            by_number[row.number].append(row)
    return [
        Decision(
            by=ledger.shown_actor(rows[0].actor, rows[0].actor_dag_id),
            at=rows[0].decided_at,
            note=rows[0].note,
            accepted=[row.change_id for row in rows if row.accepted],
            ignored=[row.change_id for row in rows if not row.accepted],
        )
        for rows in by_number.values()
    ]


def held_runs(proposal_id: int, *, conn_id: str | None = None, dag_ids: DagIds = None) -> Held:
    with read(conn_id, dag_ids) as ledger:
        rows = ledger.rows.proposal_runs(load(ledger, proposal_id).id)
        held = {HeldRun(run, row.logical_date) for row in rows if row.blocked and (run := run_of(row.run))}
        shown = {one for one in held if ledger.sees(one.run.dag_id)}
        return Held(
            runs=sorted(shown, key=lambda one: (one.logical_date or ledger.now, str(one.run))),
            hidden=len({(one.run.dag_id, one.run.run_id) for one in held - shown}),
            effective_from=needed_from(ledger, proposal_id),
        )


def needed_from(ledger: Ledger, proposal_id: int) -> datetime | None:
    """The date of the earliest run with the proposal's drift."""
    return min(
        filter(None, (row.needed_from for row in ledger.rows.proposal_runs(proposal_id))), default=None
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
    ledger: Ledger, base: Version, changes: Iterable[Change], inputs: Mapping[str, str] | None
) -> Any | None:
    """The last of the decisions that left all these changes out of this very version, if there are such."""
    about = {
        row.id
        for row in ledger.rows.proposals(base.name, [ProposalState.ACCEPTED, ProposalState.IGNORED])
        if row.inputs == inputs and _version_after(row) == base.version
    }
    last = {row.change_id: row for row in ledger.decisions(base.name) if row.proposal_id in about}
    rows = [last.get(change.id) for change in changes]
    refusals = [row for row in rows if row and not row.accepted]
    return max(refusals, key=lambda row: row.id) if refusals and len(refusals) == len(rows) else None


def _version_after(row: Any) -> int:
    if row.state == ProposalState.IGNORED:
        return int(row.amends or row.base_version)
    # An edited file becomes the next version when a run meets it.
    return int(row.version or row.base_version + 1)


def propose(
    ledger: Ledger,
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
    latest = ledger.rows.contracts(base.name)[0].version
    changes = diff_contracts(base.contract, parsed(odcs), renames)
    key = identity(base, latest, odcs, renames, origin, inputs)
    seen = {"last_seen": ledger.now, "source": source, "run": run and asdict(run)}
    place = {
        "base_version": latest,
        "amends": None if base.version == latest else base.version,
        "origin": origin,
    }
    # The same drift may show other types on another day, and a derived contract has one right answer.
    alike = [
        row
        for row in ledger.rows.proposals(base.name, **place)
        if inputs is not None or _shape(Change(**change) for change in row.changes) == _shape(changes)
    ]
    for row in alike:
        is_declined = row.state == ProposalState.IGNORED and inputs is None
        if is_declined or (row.identity == key and row.state != ProposalState.SUPERSEDED):
            ledger.rows.update_proposals([row.id], **seen)
            return int(row.id)
    if known := next(iter(ledger.rows.proposals(identity=key)), None):
        id_ = int(known.id)
        ledger.rows.update_proposals([id_], state=PENDING.value, decided_at=None, note=None, **seen)
    else:
        id_ = ledger.rows.add_proposal(
            base.name,
            identity=key,
            state=PENDING.value,
            odcs=odcs,
            changes=[asdict(change) for change in changes],
            inputs=inputs,
            proposed_by=ledger.by,
            actor_dag_id=ledger.actor_dag_id,
            first_seen=ledger.now,
            **place | seen,
        )
    for row in alike:
        if row.state == PENDING:
            ledger.supersede([row], f"Proposal {id_} stands in its place.")
            ledger.rows.put_proposal_runs(id_, (one._asdict() for one in ledger.rows.proposal_runs(row.id)))
    if refusal := standing_refusal(ledger, base, changes, inputs):
        # It is filed all the same, so that whoever left these changes may think again.
        facts = {name: getattr(refusal, name) for name in ("actor", "actor_dag_id", "decided_at", "note")}
        ledger.decide(base.name, id_, {change.id: False for change in changes}, **facts)
    return id_
