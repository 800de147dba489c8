"""Proposals: filing them, and deciding on them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from airflow_provider_drift.checks.amending import amended
from airflow_provider_drift.checks.changes import Change, diff_contracts, renamed_paths
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.registry.ledger import Ledger, read, write
from airflow_provider_drift.registry.values import Proposal, ProposalState, StaleError, Version, parsed
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.filters import DagIds, is_id
from airflow_provider_drift.store.values import NotFoundError, RefusedError, run_of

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
        owners = filter(ledger.may_read, ledger.rows.contracts()) if name is None else [ledger.readable(name)]
        names = {row.digest: row.name for row in owners}
        rows = ledger.rows.proposals(name, None if state is None else map(str, listed(state)))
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
    run = run_of(row.run)
    is_own = ledger.dag_ids is None or (run is not None and run.dag_id in ledger.dag_ids)
    same = "id base_version origin odcs first_seen last_seen decided_at note accepted version edited"
    return Proposal(
        name=name,
        state=ProposalState(row.state),
        changes=[Change(**change) for change in row.changes],
        source=row.source if is_own else None,
        run=run if is_own else None,
        proposed_by=ledger.shown_actor(name, row.proposed_by),
        decided_by=row.decided_by and ledger.shown_actor(name, row.decided_by),
        **{column: getattr(row, column) for column in same.split()},
    )


def identity(base: Version, odcs: str, origin: str, inputs: Mapping[str, str] | None) -> str:
    return fingerprint(base.name, base.version, odcs, origin, inputs)


def _shape(row: Any) -> set[str]:
    return {Change(**change).id for change in row.changes}


def propose(
    ledger: Ledger,
    base: Version,
    odcs: str,
    origin: str,
    *,
    inputs: Mapping[str, str] | None = None,
    source: str | None = None,
    run: RunRef | None = None,
) -> int:
    """File a proposal against the latest version, once however often it is made, and return its id.

    :param inputs: the fingerprint of each contract that it was computed from.
    """
    changes, key = diff_contracts(base.contract, parsed(odcs)), identity(base, odcs, origin, inputs)
    seen = {"last_seen": ledger.now, "source": source, "run": run and asdict(run)}
    known = next(iter(ledger.rows.proposals(identity=key)), None)
    # The same drift may show other types on another day, and a derived contract has one right answer.
    shape = {change.id for change in changes}
    earlier = ledger.rows.proposals(base.name, base_version=base.version, origin=origin)
    alike = [row for row in earlier if inputs is not None or _shape(row) == shape]
    for row in alike:
        is_declined = row.state == ProposalState.IGNORED and inputs is None
        if is_declined or (row.identity == key and row.state != ProposalState.SUPERSEDED):
            ledger.rows.update_proposals([row.id], **seen)
            return int(row.id)
    ledger.supersede([row for row in alike if row.state == PENDING])
    if known:
        ledger.rows.update_proposals([known.id], state=PENDING.value, decided_at=None, note=None, **seen)
        return int(known.id)
    return ledger.rows.add_proposal(
        base.name,
        identity=key,
        base_version=base.version,
        state=PENDING.value,
        origin=origin,
        odcs=odcs,
        changes=[asdict(change) for change in changes],
        inputs=inputs,
        proposed_by=ledger.by,
        first_seen=ledger.now,
        **seen,
    )


def accept(
    proposal_id: int,
    *,
    by: str,
    base_version: int,
    only: Collection[str] | None = None,
    confirm_unreadable: bool = False,
    effective_from: Any = None,
    note: str | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> Proposal:
    """Make the next version, or for a contract in a file the ``edited`` text. The file is not written.

    :param base_version: the version that the person reviewed it against.
    :param only: the ids of the changes to take. By default, all.
    :param confirm_unreadable: go ahead even if existing partitions become unreadable.
    :param effective_from: from which logical date a backfill gets this version. By default, now.
    """
    with write(conn_id, by, dag_ids) as ledger:
        chosen = None if only is None else listed(only)
        return take(ledger, proposal_id, base_version, chosen, confirm_unreadable, effective_from, note)


def accept_all(
    base_versions: Mapping[int, int],
    *,
    by: str,
    confirm_unreadable: bool = False,
    effective_from: Any = None,
    note: str | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> list[Proposal]:
    """Accept several proposals in the order given, all or none.

    :param base_versions: from the id of each to its base version.
    """
    with write(conn_id, by, dag_ids) as ledger:
        return [
            take(ledger, id_, base, None, confirm_unreadable, effective_from, note)
            for id_, base in base_versions.items()
        ]


def ignore(
    proposal_id: int,
    *,
    by: str,
    base_version: int,
    note: str | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> Proposal:
    """Keep the contract as it is. The drift is still reported, but not proposed again for this version."""
    with write(conn_id, by, dag_ids) as ledger:
        _undecided(ledger, proposal_id, base_version, (PENDING,))
        return _decide(ledger, proposal_id, ProposalState.IGNORED, note=note)


def take(
    ledger: Ledger,
    proposal_id: int,
    base_version: int,
    only: list[str] | None,
    confirm_unreadable: bool,
    effective_from: Any = None,
    note: str | None = None,
) -> Proposal:
    # Whoever ignored a proposal may think again, since it is not made a second time.
    proposal, row = _undecided(ledger, proposal_id, base_version, (PENDING, ProposalState.IGNORED))
    _require_inputs(ledger, proposal)
    base = ledger.latest(row).contract
    new = amended(base, proposal.contract, only)
    if new == base:
        raise ConfigError("On their own, these changes leave the contract as it is.")
    if not confirm_unreadable:
        ledger.require_readable(row.name, base, new)
    result: dict[str, Any] = {"accepted": only or [change.id for change in proposal.changes], "note": note}
    if row.file:
        from airflow_provider_drift.contracts.odcs.editor import edited_odcs

        text = ledger.rows.versions(row.name, row.version)[0].file_text
        if Path(row.file).is_file() and Path(row.file).read_bytes().decode(errors="replace") != text:
            raise StaleError(f"{row.file} has changed since this proposal. Run the gate again.")
        renames = renamed_paths(change for change in proposal.changes if change.id in result["accepted"])
        result["edited"] = edited_odcs(text, base, new, renames, str(Path(row.file).parent))
    else:
        facts = {"effective_from": effective_from, "note": note, "proposal_id": proposal_id}
        result["version"] = ledger.append(row.name, new.to_odcs(), **facts).version
    return _decide(ledger, proposal_id, ProposalState.ACCEPTED, **result)


def _undecided(
    ledger: Ledger, proposal_id: int, base_version: int, states: Collection[ProposalState]
) -> tuple[Proposal, Any]:
    proposal = load(ledger, proposal_id)
    row = ledger.editable(proposal.name)
    for stated in (base_version, proposal.base_version):
        ledger.require_base(row.name, row.version, stated)
    if proposal.state not in states:
        error = StaleError if proposal.state is ProposalState.SUPERSEDED else RefusedError
        raise error(f"Proposal {proposal_id} is already {proposal.state}.")
    return proposal, row


def _require_inputs(ledger: Ledger, proposal: Proposal) -> None:
    for name, expected in (ledger.rows.proposals(id=proposal.id)[0].inputs or {}).items():
        if fingerprint(ledger.latest(ledger.find(name)).odcs) != expected:
            raise StaleError(
                f"Proposal {proposal.id} was computed from another {name!r} than the current one. "
                "Accept that contract's proposal first, or propagate again."
            )


def _decide(ledger: Ledger, proposal_id: int, state: ProposalState, **result: Any) -> Proposal:
    ledger.rows.update_proposals(
        [proposal_id], state=state.value, decided_by=ledger.by, decided_at=ledger.now, **result
    )
    return load(ledger, proposal_id)
