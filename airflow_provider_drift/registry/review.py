"""Accepts or ignores proposals."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow_provider_drift.contracts.aliasing import in_place_of, pairs_among, with_aliases
from airflow_provider_drift.contracts.amend import amended
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.stored import as_moment
from airflow_provider_drift.registry.proposing import PENDING, load, needed_from
from airflow_provider_drift.registry.transaction import Transaction, write
from airflow_provider_drift.registry.values import Proposal, ProposalState, StaleError, Version
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.filters import DagIds


def accept(
    proposal_id: int,
    *,
    by: str,
    base_version: int,
    only: Collection[str] | None = None,
    keep_names: bool = False,
    aliases: Mapping[str, str] | None = None,
    confirm_unreadable: bool = False,
    effective_from: Any = None,
    note: str | None = None,
    decisions_seen: int | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> Proposal:
    """Make the next version, or for a contract in a file the ``edited`` text. The file is not written.

    :param base_version: the version that the person reviewed it against.
    :param only: the ids of the changes to take. By default, all.
    :param keep_names: for each rename that is taken, keep our name and make the new one its alias.
    :param aliases: the same for pairs of your own, from a field that it removes or renames to a new name.
    :param confirm_unreadable: go ahead even if existing partitions become unreadable.
    :param effective_from: from which logical date a run gets this version. By default that of the earliest
        run with the drift.
    :param decisions_seen: how many ``decisions`` it had when the person reviewed it. Refuse if it has more.
    """
    with write(conn_id, by, dag_ids) as transaction:
        changes, ids = load(transaction, proposal_id).changes, None if only is None else listed(only)
        chosen = with_aliases(changes, ids, keep_names=keep_names, aliases=aliases)
        return take(
            transaction,
            proposal_id,
            base_version,
            chosen,
            confirm_unreadable,
            effective_from,
            note,
            decisions_seen,
        )


def accept_all(
    base_versions: Mapping[int, int],
    *,
    by: str,
    confirm_unreadable: bool = False,
    effective_from: Any = None,
    note: str | None = None,
    decisions_seen: int | None = None,
    conn_id: str | None = None,
    dag_ids: DagIds = None,
) -> list[Proposal]:
    """Accept several proposals in the order given, all or none.

    :param base_versions: from the id of each to its base version.
    :param decisions_seen: as for ``accept``. With 0, refuse if any has been ignored.
    """
    with write(conn_id, by, dag_ids) as transaction:
        return [
            take(transaction, id_, base, None, confirm_unreadable, effective_from, note, decisions_seen)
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
    with write(conn_id, by, dag_ids) as transaction:
        proposal = load(transaction, proposal_id)
        row = transaction.editable(proposal.name)
        if _is_repeat(transaction, proposal, base_version, [], note):
            return proposal
        _require_open(transaction, proposal, row, base_version, decisions_seen=0)
        return _decide(transaction, proposal, [], note)


def take(
    transaction: Transaction,
    proposal_id: int,
    base_version: int,
    only: list[str] | None,
    confirm_unreadable: bool,
    effective_from: Any = None,
    note: str | None = None,
    decisions_seen: int | None = None,
) -> Proposal:
    proposal = load(transaction, proposal_id)
    row = transaction.editable(proposal.name)
    taken = [change.id for change in proposal.changes] if only is None else only
    since = None if effective_from is None else as_moment(effective_from)
    if taken and _is_repeat(transaction, proposal, base_version, taken, note, since):
        return proposal
    _require_open(transaction, proposal, row, base_version, decisions_seen)
    _require_inputs(transaction, proposal)
    base, renames = transaction.versions(row.name, proposal.amends)[0].contract, proposal.renames_among(only)
    new = amended(base, proposal.contract, only, proposal.renames)
    if new == base:
        raise ConfigError("On their own, these changes leave the contract as it is.")
    since = since or needed_from(transaction, proposal_id) or transaction.now
    facts = {"note": note, "proposal_id": proposal_id}
    if proposal.amends != row.version:
        # The latest version stays what it is, and so all that it can read.
        version = _insert(transaction, proposal, new, since, facts)
        return _decide(transaction, proposal, taken, note, version=version.version)
    if not confirm_unreadable:
        transaction.require_readable(row.name, new, renames)
    if row.file:
        return _decide(
            transaction, proposal, taken, note, edited=_edited(transaction, row, base, new, renames)
        )
    version = transaction.append(row.name, new.to_odcs(), effective_from=since, renames=renames, **facts)
    return _decide(transaction, proposal, taken, note, version=version.version)


def _edited(
    transaction: Transaction, row: Any, base: Contract, new: Contract, renames: dict[str, str]
) -> str:
    from airflow_provider_drift.contracts.odcs.editor import edited_odcs

    text, path = transaction.rows.versions(row.name, row.version)[0].file_text, Path(row.file)
    if path.is_file() and path.read_bytes().decode(errors="replace") != text:
        raise StaleError(f"{row.file} has changed since this proposal. Run the gate again.")
    return edited_odcs(text, base, new, renames, str(path.parent))


def _insert(
    transaction: Transaction, proposal: Proposal, new: Contract, since: datetime, facts: Mapping[str, Any]
) -> Version:
    """Put a version in force before later ones. The highest in force counts, so those are stated again."""
    later: list[Version] = []
    for version in reversed(transaction.versions(proposal.name)[proposal.amends :]):
        if not later or version.effective_from < later[0].effective_from:
            later.insert(0, version)
    if since >= later[0].effective_from:
        raise ConfigError(
            f"This changes version {proposal.amends}, which version {later[0].version} follows on "
            f"{later[0].effective_from:%Y-%m-%d %H:%M} UTC. Choose an earlier date."
        )
    inserted = last = transaction.append(proposal.name, new.to_odcs(), effective_from=since, **facts)
    for version in later:
        if version.contract != last.contract:
            note = f"Version {version.version} again, which stays in force from its date."
            last = transaction.append(
                proposal.name, version.odcs, effective_from=version.effective_from, note=note
            )
    return inserted


def _is_repeat(
    transaction: Transaction,
    proposal: Proposal,
    base_version: int,
    taken: Collection[str],
    note: str | None,
    since: datetime | None = None,
) -> bool:
    """Whether this person's decision stands already, as after a double click or a retry."""
    if (proposal.decided_by, proposal.base_version) != (transaction.by, base_version):
        return False
    if (
        since
        and proposal.version
        and transaction.versions(proposal.name, proposal.version)[0].effective_from != since
    ):
        return False
    return set(taken) == set(proposal.accepted or ()) and note in (None, proposal.note)


def _require_open(
    transaction: Transaction, proposal: Proposal, row: Any, base_version: int, decisions_seen: int | None
) -> None:
    # An ignored proposal is not made a second time, so whoever knows of that may still accept it.
    is_unseen = decisions_seen is not None and len(proposal.decisions) > decisions_seen
    if proposal.state is ProposalState.ACCEPTED or is_unseen:
        raise StaleError(f"Proposal {proposal.id} is already {proposal.state}. {proposal.decisions[-1]}")
    for stated in (base_version, proposal.base_version):
        transaction.require_base(row.name, row.version, stated)
    if proposal.state is ProposalState.SUPERSEDED:
        raise StaleError(f"Proposal {proposal.id} is already superseded. {proposal.note or ''}".strip())


def _require_inputs(transaction: Transaction, proposal: Proposal) -> None:
    for name, expected in (transaction.rows.proposals(id=proposal.id)[0].inputs or {}).items():
        if fingerprint(transaction.latest(transaction.find(name)).odcs) != expected:
            raise StaleError(
                f"Proposal {proposal.id} was computed from another {name!r} than the current one. "
                "Accept that contract's proposal first, or propagate again."
            )


def _decide(
    transaction: Transaction, proposal: Proposal, taken: list[str], note: str | None, **result: Any
) -> Proposal:
    offered = [
        id_
        for change in proposal.changes
        for id_ in (change.halves if any(half in taken for half in change.halves) else [change.id])
    ]
    offered = in_place_of(proposal.changes, offered, pairs_among(proposal.changes, taken))
    transaction.decide(proposal.name, proposal.id, {id_: id_ in taken for id_ in offered}, note=note)
    if result:
        transaction.rows.update_proposals([proposal.id], **result)
    if proposal.unless_all(taken) is not None:
        why = f"It took all of proposal {proposal.id} for granted. Propagate again."
        _withdraw_below(transaction, proposal.name, proposal.odcs, why)
    return load(transaction, proposal.id)


def _withdraw_below(transaction: Transaction, name: str, odcs: str, why: str) -> None:
    """Withdraw the proposals that were derived from a contract which will now never exist."""
    names = {row.digest: row.name for row in transaction.rows.contracts()}
    for row in transaction.rows.proposals(states=[PENDING]):
        if (row.inputs or {}).get(name) == fingerprint(odcs):
            transaction.supersede([row], why)
            _withdraw_below(transaction, names[row.contract], row.odcs, why)
