"""The pages about issues and their JSON twins, whose docstrings are the manual of the API."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Response

from airflow_provider_drift.ui.access import CallerDep
from airflow_provider_drift.ui.inputs import Offset, Remark
from airflow_provider_drift.ui.issues import actions, export, inputs, rechecks, views
from airflow_provider_drift.ui.rendering import as_json, page, redirect, with_notice

pages, api = APIRouter(include_in_schema=False), APIRouter(prefix="/api")


RemarkForm = Annotated[Remark, Form()]


_NO_REMARK = Remark()


@pages.get("/issues")
def issues(caller: CallerDep, query: Annotated[inputs.IssueQuery, Query()]) -> Response:
    return page(caller.request, "issues", query=query, **views.issues(caller, query))


@pages.get("/issues/{issue_id}")
def issue(caller: CallerDep, issue_id: int, query: Annotated[inputs.IssuePage, Query()]) -> Response:
    # Before the issue is read, or a run that ends in between would seem to have found the fault again.
    recheck = rechecks.follow(caller, query.recheck_dag, query.recheck) if query.recheck else None
    shown = views.issue(caller, issue_id, query.offset)
    return page(caller.request, "issue", offset=query.offset, recheck=recheck, **shown)


@pages.post("/issues/{issue_id}/acknowledge")
def acknowledge(caller: CallerDep, issue_id: int, given: RemarkForm) -> Response:
    actions.acknowledge(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@pages.post("/issues/{issue_id}/waive")
def waive(caller: CallerDep, issue_id: int, given: Annotated[inputs.Waive, Form()]) -> Response:
    actions.waive(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@pages.post("/issues/{issue_id}/reopen")
def reopen(caller: CallerDep, issue_id: int, given: RemarkForm) -> Response:
    actions.reopen(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@pages.post("/issues/{issue_id}/clear")
def clear(caller: CallerDep, issue_id: int, given: RemarkForm) -> Response:
    actions.clear(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@pages.post("/issues/{issue_id}/recheck")
def recheck(caller: CallerDep, issue_id: int) -> Response:
    started = rechecks.start(caller, inputs.Recheck(issue_ids=[issue_id]))
    return redirect(caller.request, f"/issues/{issue_id}", recheck_dag=started.dag_id, recheck=started.run_id)


@api.get("/issues")
def issues_json(caller: CallerDep, query: Annotated[inputs.IssueQuery, Query()]) -> Response:
    """A page of issues, their total, and the 50 largest groups. A filter may be repeated."""
    return as_json(with_notice(caller.request, views.issues(caller, query)))


@api.get("/issues.csv")
def issues_csv_json(caller: CallerDep, query: Annotated[inputs.IssueQuery, Query()]) -> Response:
    """Every issue that passes the filters, in the order of their ids, as CSV."""
    return export.issues_csv(caller, query)


@api.get("/issues/{issue_id}")
def issue_json(caller: CallerDep, issue_id: int, offset: Offset = 0) -> Response:
    """An issue with its evidence, history and proposals, and 20 of the runs that found it."""
    return as_json(with_notice(caller.request, views.issue(caller, issue_id, offset)))


@api.post("/issues/{issue_id}/acknowledge")
def acknowledge_json(caller: CallerDep, issue_id: int, given: Remark = _NO_REMARK) -> Response:
    """Say that someone is on it. It goes on blocking. Returns the issue."""
    return as_json(actions.acknowledge(caller, issue_id, given))


@api.post("/issues/{issue_id}/waive")
def waive_json(caller: CallerDep, issue_id: int, given: inputs.Waive) -> Response:
    """Let this fault pass for a while. Returns the issue."""
    return as_json(actions.waive(caller, issue_id, given))


@api.post("/issues/{issue_id}/reopen")
def reopen_json(caller: CallerDep, issue_id: int, given: Remark = _NO_REMARK) -> Response:
    """Make it open again, and end its waivers. Returns the issue."""
    return as_json(actions.reopen(caller, issue_id, given))


@api.post("/issues/{issue_id}/clear")
def clear_json(caller: CallerDep, issue_id: int, given: Remark = _NO_REMARK) -> Response:
    """Take it off the open list until a run finds it again. Returns the issue."""
    return as_json(actions.clear(caller, issue_id, given))


@api.post("/issues/clear")
def clear_contract_json(caller: CallerDep, given: inputs.Clear) -> Response:
    """Clear those of a contract's issues that you may edit. Returns their ids."""
    return as_json(actions.clear_contract(caller, given))


@api.post("/issues/recheck", status_code=202)
def recheck_json(caller: CallerDep, given: inputs.Recheck) -> Response:
    """Start a run of a recheck DAG, which resolves what is gone. Returns its ids and state."""
    return as_json(rechecks.start(caller, given), 202)
