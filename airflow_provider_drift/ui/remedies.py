"""Finds the proposals that would resolve given issues."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_provider_drift import registry
from airflow_provider_drift.model.issue import DRIFT_KINDS, Issue, IssueKind
from airflow_provider_drift.ui.access import Caller


def proposals_for(caller: Caller, issues: Sequence[Issue]) -> list[registry.Proposal]:
    drift = [issue for issue in issues if issue.kind in (*DRIFT_KINDS, IssueKind.INVALID_VALUE)]
    if not drift:
        return []
    latest = {entry.name: entry.version for entry in registry.list_contracts(**caller.reading)}
    # An accepted one is still about the latest version only while its edited file is not deployed.
    found = registry.proposals(state=("pending", "ignored", "accepted"), **caller.reading)
    return [one for one in found if one.base_version == latest.get(one.name) and _would_help(one, drift)]


def _would_help(proposal: registry.Proposal, drift: list[Issue]) -> bool:
    """Another batch of the contract may have drifted. Accepting that would only break this one."""
    names = {proposal.name, proposal.contract.name}
    retyped = {change.path for change in proposal.changes if change.action == "retype"}
    own = (issue for issue in drift if issue.contract in names)
    fields = {issue.field for issue in own if issue.kind in DRIFT_KINDS or issue.field in retyped}
    paths = [path for change in proposal.changes for path in (change.path, change.renamed_to) if path]
    return any(_overlap(path, name) for path in paths for name in fields if name)


def _overlap(one: str, other: str) -> bool:
    """Whether they are the same field, or one lies inside the other."""
    outer, inner = sorted((one, other), key=len)
    return inner == outer or inner.startswith((f"{outer}.", f"{outer}[", f"{outer}{{"))
