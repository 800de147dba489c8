"""Tests a sensor's condition once, on a worker or in the triggerer. It records nothing."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import singledispatch
from typing import Any, Literal, TypedDict

from airflow_provider_drift import registry, store
from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.plan.contracts import is_in_store
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.model.checks import SchemaDrift
from airflow_provider_drift.model.conditions import (
    Condition,
    ContractAccepted,
    NoOpenIssues,
    SchemaChanged,
    SchemaCondition,
    SchemaMatches,
)
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, StoreError, UnreachableError
from airflow_provider_drift.model.issue import DRIFT_KINDS, UNREAD_KINDS
from airflow_provider_drift.model.phrases import counted, printable, stem
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.registry import ProposalState

Status = Literal["met", "waiting", "no_store", "failed"]


class Answer(TypedDict):
    # "failed": no waiting will help. "no_store": a sensor waits, and a triggerer leaves the look to its
    # sensor, whose machine may have the file.
    status: Status
    message: str
    # Plain JSON for XCom.
    value: Any


def _answer(status: Status, message: str, value: Any = None) -> Answer:
    return {"status": status, "message": printable(message), "value": value}


def look(condition: Condition, options: Options) -> Answer:
    try:
        # It would read as a store without issues, and without the baseline to compare with.
        if _needs_store(condition) and (absent := store.why_absent(conn_id=condition.store_conn_id)):
            return _answer("no_store", absent)
        return _look(condition, options)
    except ConfigError as error:
        return _answer("failed", str(error))
    except (StoreError, UnreachableError) as error:
        return _answer("waiting", str(error))


def _needs_store(condition: Condition) -> bool:
    return not isinstance(condition, SchemaCondition) or is_in_store(condition.source.contract)


def with_contract_read(condition: Condition, base_dir: str | os.PathLike[str]) -> Condition:
    """Load the condition's contract file now, since the triggerer may not have the DAG's folder."""

    def read(source: Source) -> Source:
        declared = source.contract
        if declared is None or is_in_store(declared):
            return source
        if isinstance(declared, Source):
            return replace(source, contract=read(declared))
        return replace(source, contract=load_contract(declared, base_dir=base_dir, name=stem(source.name)))

    if not isinstance(condition, SchemaCondition):
        return condition
    return replace(condition, source=read(condition.source))


@singledispatch
def _look(condition: Condition, options: Options) -> Answer:
    raise ConfigError(f"No sensor waits for {condition!r}.")


def _drift(condition: SchemaCondition, options: Options, fail_on: str = "critical") -> Report:
    options = replace(options, fail_on=fail_on, store_conn_id=condition.store_conn_id)
    return run_gate([SchemaDrift(condition.source)], [], options).report


@_look.register
def _matches(condition: SchemaMatches, options: Options) -> Answer:
    report = _drift(condition, options, condition.fail_on)
    if report.blocked:
        worst = max(report.issues, key=lambda issue: issue.severity.rank)
        return _answer("waiting", worst.message, report.to_dict())
    return _answer("met", f"{condition.source.name} fits its contract.", report.to_dict())


@_look.register
def _changed(condition: SchemaChanged, options: Options) -> Answer:
    report = _drift(condition, options)
    # A file that is still being written may seem to lack fields.
    if unread := [issue for issue in report.issues if issue.kind in UNREAD_KINDS]:
        return _answer("waiting", unread[0].message)
    if changes := [issue for issue in report.issues if issue.kind in condition.kinds]:
        return _answer("met", changes[0].message, report.to_dict())
    return _answer("waiting", f"{condition.source.name} has not changed.")


@_look.register
def _no_open_issues(condition: NoOpenIssues, options: Options) -> Answer:
    conn_id = condition.store_conn_id
    # First, since a gate may report between the two questions.
    for role in ("source", "contract"):
        if unknown := _unreported(role, listed(getattr(condition, role)), conn_id):
            return _answer("waiting", f"No gate has reported on the {role} {min(unknown)!r}.")
    where = store.IssueFilter(
        state=[store.State.OPEN, store.State.ACKNOWLEDGED],
        contract=condition.contract,
        source=condition.source,
        severity=condition.severity,
    )
    page = store.fetch_issues(where, conn_id=conn_id, sort="-severity", limit=1)
    if page.total:
        return _answer("waiting", f"{counted(page.total, 'open issue')}. {page.items[0].message}")
    return _answer("met", "No issue is open.")


def _unreported(role: str, names: list[Any], conn_id: str | None) -> set[str]:
    """The names that no gate has reported. A misspelt name has no issues, and must not look clean."""
    unknown = set(map(str, names))
    if unknown:
        where = replace(store.IssueFilter(state=None), **{role: names})  # type: ignore[arg-type]
        unknown -= {group[role] for group in store.summary(role, where, conn_id=conn_id)}
    states = store.source_states(conn_id=conn_id) if unknown else []
    if role == "source":
        return unknown - {state.source for state in states}
    for report_id in {state.report_id for state in states}:
        if unknown:
            coverage = store.load_report(report_id, conn_id=conn_id).report.coverage
            unknown -= {entry.get("contract") for entry in coverage}
    return unknown


@_look.register
def _accepted(condition: ContractAccepted, options: Options) -> Answer:
    conn_id, (proposal_id, version) = condition.store_conn_id, condition.numbers()
    try:
        if proposal_id is not None:
            return _decision(registry.get_proposal(proposal_id, conn_id=conn_id))
        entry = registry.get_contract(str(condition.contract), conn_id=conn_id)
    except registry.NotFoundError as error:
        return _answer("waiting" if proposal_id is None else "failed", str(error))
    if version is None:
        undecided = [ProposalState.PENDING.value, ProposalState.IGNORED.value]
        proposals = registry.proposals(entry.name, state=undecided, conn_id=conn_id)
        current = [p for p in proposals if p.base_version == entry.version and not _is_moot(p, conn_id)]
        if current:
            return _decision(max(current, key=lambda one: one.state == ProposalState.PENDING))
        # A proposal may have been accepted since the entry was read.
        entry = registry.get_contract(entry.name, conn_id=conn_id)
    status: Any = "met" if entry.version >= (version or 0) and (version or not entry.pending) else "waiting"
    value = {"contract": entry.name, "version": entry.version}
    return _answer(status, f"{entry.name} is at version {entry.version}.", value)


def _is_moot(proposal: registry.Proposal, conn_id: str | None) -> bool:
    """Drift that was declined and is since mended, or was a backfill's, must not fail later runs."""
    if proposal.state != ProposalState.IGNORED or proposal.source is None:
        return False
    if proposal.amends != proposal.base_version:
        return True
    where = store.IssueFilter(state=None, source=proposal.source, kind=DRIFT_KINDS)
    states = {group["state"] for group in store.summary("state", where, conn_id=conn_id)}
    return bool(states) and states.isdisjoint(store.UNRESOLVED)


def _decision(proposal: registry.Proposal) -> Answer:
    message = f"Proposal {proposal.id} to change {proposal.name} is {proposal.state}."
    if proposal.state == ProposalState.ACCEPTED:
        return _answer("met", message, {"contract": proposal.name, "version": proposal.version})
    return _answer("waiting" if proposal.state == ProposalState.PENDING else "failed", message)
