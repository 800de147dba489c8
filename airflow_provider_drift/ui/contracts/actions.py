"""What a person can do to contracts and proposals."""

from __future__ import annotations

from airflow_provider_drift import registry
from airflow_provider_drift.contracts.aliasing import alias_id, lost_paths, pairs_among
from airflow_provider_drift.ui.access import Caller, forbidden
from airflow_provider_drift.ui.contracts import inputs


def accept(caller: Caller, proposal_id: int, given: inputs.Accept) -> registry.Proposal:
    proposal = caller.require_proposal(proposal_id)
    only, seen, aliases = given.only, given.decisions_seen, given.aliases
    if isinstance(given, inputs.AcceptTicked):
        # The rename is ticked from the start, so a tick at one of its halves is the later word.
        overruled = {change.id for change in proposal.changes if set(change.halves) & set(given.only)}
        only = [id_ for id_ in given.only if id_ not in overruled]
        # The choice beside a change counts only while that change is ticked.
        ticked = lost_paths([change for change in proposal.changes if change.id in only])
        chosen = [id_ for id_ in given.alias if id_.startswith(tuple(alias_id(path, "") for path in ticked))]
        aliases = pairs_among(proposal.changes, chosen)
        # A page from before an upgrade does not say what it showed. People know their own decisions.
        if seen is None and proposal.decided_by != caller.name:
            seen = 0
    return registry.accept(
        proposal_id,
        base_version=given.base_version,
        only=proposal.unless_all(only),
        keep_names=given.keep_names,
        aliases=aliases,
        effective_from=given.effective_from or None,
        decisions_seen=seen,
        confirm_unreadable=given.confirm_unreadable,
        note=given.note or None,
        **caller.acting,
    )


def accept_all(caller: Caller, given: inputs.AcceptAll) -> list[registry.Proposal]:
    proposals = [caller.require_proposal(one) for one in given.proposal_ids]
    return registry.accept_all(
        {one.id: one.base_version for one in proposals},
        effective_from=given.effective_from or None,
        decisions_seen=given.decisions_seen,
        confirm_unreadable=given.confirm_unreadable,
        note=given.note or None,
        **caller.acting,
    )


def ignore(caller: Caller, proposal_id: int, given: inputs.Ignore) -> registry.Proposal:
    caller.require_proposal(proposal_id)
    return registry.ignore(
        proposal_id, base_version=given.base_version, note=given.note or None, **caller.acting
    )


def propagate(caller: Caller, given: inputs.Propagate) -> registry.Impact:
    if not caller.may_propagate(registry.get_contract(given.name, **caller.reading)):
        raise forbidden()
    return registry.propagate(given.name, **caller.acting)


def confirm(caller: Caller, given: inputs.Confirm) -> registry.TableState:
    registry.get_contract(given.name, **caller.reading)
    if not caller.may_edit_contract(given.name):
        raise forbidden("every DAG that uses the contract")
    return registry.confirm_columns(**given.model_dump(), **caller.acting)
