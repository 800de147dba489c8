"""The JSON API. The docstrings are its manual."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from airflow_provider_drift import store
from airflow_provider_drift.ui import actions, export, inputs, rechecks, runs, views
from airflow_provider_drift.ui.access import CallerDep
from airflow_provider_drift.ui.inputs import Days, Offset
from airflow_provider_drift.ui.rendering import as_json, with_notice

router = APIRouter(prefix="/api")
_NO_REMARK = inputs.Remark()


@router.get("/overview")
def overview(caller: CallerDep, days: Days = 30, offset: Offset = 0) -> Response:
    """Sources with their last verdict, 50 at a time; open issues by severity; batches by day."""
    return as_json(with_notice(caller.request, views.overview(caller, days, offset)))


@router.get("/issues")
def issues(caller: CallerDep, query: Annotated[inputs.IssueQuery, Query()]) -> Response:
    """A page of issues, their total, and the 50 largest groups. A filter may be repeated."""
    return as_json(with_notice(caller.request, views.issues(caller, query)))


@router.get("/issues.csv")
def issues_csv(caller: CallerDep, query: Annotated[inputs.IssueQuery, Query()]) -> Response:
    """Every issue that passes the filters, in the order of their ids, as CSV."""
    return export.issues_csv(caller, query)


@router.get("/issues/{issue_id}")
def issue(caller: CallerDep, issue_id: int, offset: Offset = 0) -> Response:
    """An issue with its evidence, history and proposals, and 20 of the runs that found it."""
    return as_json(with_notice(caller.request, views.issue(caller, issue_id, offset)))


@router.post("/issues/{issue_id}/acknowledge")
def acknowledge(caller: CallerDep, issue_id: int, given: inputs.Remark = _NO_REMARK) -> Response:
    """Say that someone is on it. It goes on blocking. Returns the issue."""
    return as_json(actions.acknowledge(caller, issue_id, given))


@router.post("/issues/{issue_id}/waive")
def waive(caller: CallerDep, issue_id: int, given: inputs.Waive) -> Response:
    """Let this fault pass for a while. Returns the issue."""
    return as_json(actions.waive(caller, issue_id, given))


@router.post("/issues/{issue_id}/reopen")
def reopen(caller: CallerDep, issue_id: int, given: inputs.Remark = _NO_REMARK) -> Response:
    """Make it open again, and end its waivers. Returns the issue."""
    return as_json(actions.reopen(caller, issue_id, given))


@router.post("/issues/{issue_id}/clear")
def clear(caller: CallerDep, issue_id: int, given: inputs.Remark = _NO_REMARK) -> Response:
    """Take it off the open list until a run finds it again. Returns the issue."""
    return as_json(actions.clear(caller, issue_id, given))


@router.post("/issues/clear")
def clear_contract(caller: CallerDep, given: inputs.Clear) -> Response:
    """Clear those of a contract's issues that you may edit. Returns their ids."""
    return as_json(actions.clear_contract(caller, given))


@router.post("/issues/recheck", status_code=202)
def recheck(caller: CallerDep, given: inputs.Recheck) -> Response:
    """Start a run of a recheck DAG, which resolves what is gone. Returns its ids and state."""
    return as_json(rechecks.start(caller, given), 202)


@router.get("/run")
def run(caller: CallerDep, query: Annotated[inputs.RunQuery, Query()]) -> Response:
    """The latest report of each gate in a DAG run, 10 at a time and blocked ones first."""
    return as_json(with_notice(caller.request, runs.run_report(caller, query)))


@router.post("/run/rerun")
def rerun(caller: CallerDep, given: inputs.RunScope) -> Response:
    """Clear the blocked gates of a run and the tasks below them. Returns the ids of the tasks."""
    return as_json(actions.rerun(caller, given))


@router.get("/reports/{report_id}")
def report(caller: CallerDep, report_id: int) -> Response:
    """One stored report, also of an earlier try or a recheck."""
    return as_json(store.load_report(report_id, **caller.reading))


@router.get("/contracts")
def contracts(caller: CallerDep, offset: Offset = 0) -> Response:
    """Stored contracts, 50 at a time, with their pending proposals."""
    return as_json(with_notice(caller.request, views.contracts(caller, offset)))


@router.get("/contract")
def contract(caller: CallerDep, name: str, old: int | None = None, new: int | None = None) -> Response:
    """A contract's versions, the changes between two (the last two by default), and what derives from it."""
    return as_json(with_notice(caller.request, views.contract(caller, name, old, new)))


@router.post("/contract/propagate")
def propagate(caller: CallerDep, given: inputs.Propagate) -> Response:
    """Make a proposal for each derived contract that would change. Returns the graph."""
    return as_json(actions.propagate(caller, given))


@router.get("/proposals/{proposal_id}")
def proposal(caller: CallerDep, proposal_id: int) -> Response:
    """A proposal, and what accepting it would reach."""
    return as_json(with_notice(caller.request, views.proposal(caller, proposal_id)))


@router.post("/proposals/{proposal_id}/accept")
def accept(caller: CallerDep, proposal_id: int, given: inputs.Accept) -> Response:
    """Accept all or some of its changes. Returns the proposal."""
    return as_json(actions.accept(caller, proposal_id, given))


@router.post("/proposals/{proposal_id}/ignore")
def ignore(caller: CallerDep, proposal_id: int, given: inputs.Ignore) -> Response:
    """Keep the contract as it is. Returns the proposal."""
    return as_json(actions.ignore(caller, proposal_id, given))


@router.post("/proposals/accept")
def accept_all(caller: CallerDep, given: inputs.AcceptAll) -> Response:
    """Accept several proposals, all or none. Returns them."""
    return as_json(actions.accept_all(caller, given))
