"""What the pages about contracts, and their JSON twins, show."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from airflow_provider_drift import registry
from airflow_provider_drift.checks.changes import diff_contracts
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.inputs import PAGE_SIZE


def contracts(caller: Caller, offset: int) -> dict[str, Any]:
    entries = sorted(registry.list_contracts(**caller.reading), key=lambda entry: not entry.pending)
    shown, waiting = entries[offset : offset + PAGE_SIZE], defaultdict(list)
    for one in registry.proposals(**caller.reading):
        waiting[one.name].append(one)
    proposals = [one for entry in shown for one in waiting[entry.name]]
    return {"contracts": shown, "total": len(entries), "proposals": proposals}


def contract(caller: Caller, name: str, old: int | None, new: int | None) -> dict[str, Any]:
    after = registry.show(name, version=new, **caller.reading)
    before = registry.show(name, version=max(after.version - 1, 1) if old is None else old, **caller.reading)
    entry = registry.get_contract(name, **caller.reading)
    return {
        "contract": entry,
        "versions": registry.versions(name, **caller.reading),
        "old": before,
        "new": after,
        "changes": diff_contracts(before.contract, after.contract),
        "proposals": registry.proposals(name, state=None, **caller.reading),
        "impact": registry.impact(name, **caller.reading),
        "may_propagate": caller.may_propagate(entry),
    }


def proposal(caller: Caller, proposal_id: int) -> dict[str, Any]:
    found = registry.get_proposal(proposal_id, **caller.reading)
    entry = registry.get_contract(found.name, **caller.reading)
    is_open = found.state in ("pending", "ignored") and found.base_version == entry.version
    return {
        "proposal": found,
        "contract": entry,
        "base": registry.show(found.name, version=found.base_version, **caller.reading),
        "is_open": is_open,
        "impact": registry.impact(found.name, proposal_id=proposal_id if is_open else None, **caller.reading),
        "may_edit": caller.may_edit_contract(found.name),
        "may_propagate": caller.may_propagate(entry),
    }
