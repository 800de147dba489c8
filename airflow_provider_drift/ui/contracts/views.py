"""Gathers the data for the contract pages and their JSON API."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from airflow_provider_drift import registry
from airflow_provider_drift.checks.drift import MAX_NAME_PAIRS
from airflow_provider_drift.contracts.aliasing import alias_id, lost_paths, new_paths, with_aliases
from airflow_provider_drift.contracts.amend import amended
from airflow_provider_drift.contracts.diff import diff_contracts, renamed_paths
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.stored import Stored
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.contracts.held import dag_runs
from airflow_provider_drift.ui.inputs import PAGE_SIZE
from airflow_provider_drift.ui.layout import side_by_side


def contracts(caller: Caller, offset: int) -> dict[str, Any]:
    steps = registry.impact(**caller.reading).steps
    behind = {step.name: step for step in steps if step.status is not registry.Status.UNCHANGED}
    entries = sorted(
        registry.list_contracts(**caller.reading),
        key=lambda entry: (not entry.pending, entry.name not in behind),
    )
    shown, waiting = entries[offset : offset + PAGE_SIZE], defaultdict(list)
    for one in registry.proposals(**caller.reading):
        waiting[one.name].append(one)
    proposals = [one for entry in shown for one in waiting[entry.name]]
    return {
        "contracts": shown,
        "total": len(entries),
        "proposals": proposals,
        "out_of_step": {entry.name: behind[entry.name] for entry in shown if entry.name in behind},
    }


def contract(caller: Caller, name: str, old: int | None, new: int | None) -> dict[str, Any]:
    after = registry.show(name, version=new, **caller.reading)
    before = registry.show(name, version=max(after.version - 1, 1) if old is None else old, **caller.reading)
    entry = registry.get_contract(name, **caller.reading)
    changes = registry.diff(
        *(Stored(entry.name, version=one.version) for one in (before, after)), **caller.reading
    )
    return {
        "contract": entry,
        "rows": side_by_side(before.contract, after.contract, renamed_paths(changes)),
        "versions": registry.versions(name, **caller.reading),
        "old": before,
        "new": after,
        "changes": changes,
        "proposals": registry.proposals(name, state=None, **caller.reading),
        "tables": registry.tables(name, **caller.reading),
        "impact": registry.impact(name, **caller.reading),
        "may_edit": caller.may_edit_contract(name),
        "may_propagate": caller.may_propagate(entry),
    }


def _alias_choices(found: registry.Proposal, base: Contract) -> dict[str, dict[str, str]]:
    """For each field that the source has lost, the new names beside it by the id of that alias."""
    lost, new, guessed, choices = lost_paths(found.changes), new_paths(found.changes), found.renames, {}
    for ours in lost:
        parent = ours.removesuffix(base.paths[ours][-1].name)
        inner = tuple(f"{path}." for path in base.paths if path.startswith(parent))
        others = new if len(lost) * len(new) <= MAX_NAME_PAIRS else []
        beside = (path for path in others if path.startswith(parent) and not path.startswith(inner))
        choices[ours] = {alias_id(ours, path): path for path in (guessed.get(ours), *beside) if path}
    return choices


def proposal(caller: Caller, proposal_id: int) -> dict[str, Any]:
    found = registry.get_proposal(proposal_id, **caller.reading)
    entry = registry.get_contract(found.name, **caller.reading)
    is_open = found.is_open(entry.version)
    base = registry.show(found.name, version=found.amends, **caller.reading)
    held = registry.held_runs(proposal_id, **caller.reading)
    outcome = amended(base.contract, found.contract, found.unless_all(found.accepted), found.renames)
    made = diff_contracts(base.contract, outcome, found.renames_among(found.accepted))
    left = found.decisions[-1].ignored if found.accepted else []
    impact = registry.impact(found.name, proposal_id=proposal_id if is_open else None, **caller.reading)
    # A derived contract follows its input, whose name has changed for good.
    offers_aliases = is_open and found.origin == "drift"
    keeping = with_aliases(found.changes, None, keep_names=True) if offers_aliases else None
    return {
        "proposal": found,
        "alias_choices": _alias_choices(found, base.contract) if offers_aliases else {},
        "impact_with_aliases": keeping
        and registry.impact(proposal_id=proposal_id, only=keeping, **caller.reading),
        # As it was accepted, or else as it is proposed.
        "rows": side_by_side(base.contract, outcome, renamed_paths(made)),
        "changes": [*made, *(change for change in found.changes if change.id in left)],
        "made": found.version and registry.show(found.name, version=found.version, **caller.reading),
        "runs": dag_runs(caller, held),
        "hidden_runs": held.hidden,
        "effective_from": held.effective_from,
        "contract": entry,
        "base": base,
        "is_open": is_open,
        "tables": [] if is_open else registry.tables(found.name, **caller.reading),
        "impact": impact,
        "may_edit": caller.may_edit_contract(found.name),
        "may_propagate": caller.may_propagate(entry),
    }
