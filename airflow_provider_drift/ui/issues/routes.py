"""Routes for the issue pages and their JSON API. The docstrings appear in the API's manual."""

from typing import Annotated
from uuid import uuid4

from fastapi import APIRouter, Form, Query, Response

from airflow_provider_drift import store
from airflow_provider_drift.ui.access import CallerDep
from airflow_provider_drift.ui.inputs import Offset, Remark
from airflow_provider_drift.ui.issues import actions, export, inputs, rechecks, views
from airflow_provider_drift.ui.rendering import as_json, page, redirect, with_notice

pages, api = APIRouter(include_in_schema=False), APIRouter(prefix="/api")
ActionForm = Annotated[inputs.ActionForm, Form()]
_NO_REMARK = Remark()


@pages.get("/issues")
def issues(caller: CallerDep, query: Annotated[inputs.IssueQuery, Query()]) -> Response:
    return page(caller.request, "issues", query=query, **views.issues_page(caller, query))


@pages.get("/issues/selection")
def selection(caller: CallerDep, query: Annotated[inputs.IssueSelection, Query()]) -> Response:
    recheck = rechecks.follow(caller, query)
    shown = views.selection(caller, query)
    return page(caller.request, "selection", done=query.done, recheck=recheck, key=uuid4().hex, **shown)


@pages.post("/issues/selection")
def act_on_selection(caller: CallerDep, given: Annotated[inputs.BulkAction, Form()]) -> Response:
    acted = actions.act_on_many(caller, given)
    run = acted.get("run")
    if acted["refused"]:
        shown = views.selection(caller, inputs.IssueSelection.model_validate({"ids": given.issue_ids}))
        return page(
            caller.request, "selection", acted=acted, done=given.action, recheck=run, key=uuid4().hex, **shown
        )
    following = {"recheck_dag": run.dag_id, "recheck": run.run_id} if run else {}
    ids = " ".join(map(str, acted["done"]))
    return redirect(caller.request, "/issues/selection", ids=ids, done=given.action, **following)


@pages.get("/issues/{issue_id}")
def issue(caller: CallerDep, issue_id: int, query: Annotated[inputs.IssuePage, Query()]) -> Response:
    # Before the issue is read, or a run that ends in between would seem to have left no outcome.
    recheck = rechecks.follow(caller, query)
    shown = views.issue(caller, issue_id, query.offset)
    return page(caller.request, "issue", query=query, recheck=recheck, key=uuid4().hex, **shown)


@pages.post("/issues/{issue_id}/acknowledge")
def acknowledge(caller: CallerDep, issue_id: int, given: ActionForm) -> Response:
    actions.acknowledge(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@pages.post("/issues/{issue_id}/waive")
def waive(caller: CallerDep, issue_id: int, given: Annotated[inputs.WaiveForm, Form()]) -> Response:
    actions.waive(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@pages.post("/issues/{issue_id}/reopen")
def reopen(caller: CallerDep, issue_id: int, given: ActionForm) -> Response:
    actions.reopen(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@pages.post("/issues/{issue_id}/clear")
def clear(caller: CallerDep, issue_id: int, given: ActionForm) -> Response:
    actions.clear(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@pages.post("/issues/{issue_id}/note")
def add_note(caller: CallerDep, issue_id: int, given: ActionForm) -> Response:
    actions.add_note(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@pages.post("/issues/{issue_id}/recheck")
def recheck(caller: CallerDep, issue_id: int, given: ActionForm) -> Response:
    since = len(store.issue_events(issue_id, **caller.reading))
    run = actions.recheck(caller, inputs.RecheckRequest(issue_ids=[issue_id], note=given.note, key=given.key))
    return redirect(
        caller.request, f"/issues/{issue_id}", recheck_dag=run.dag_id, recheck=run.run_id, since=since
    )


@api.get("/issues")
def issues_json(caller: CallerDep, query: Annotated[inputs.IssueQuery, Query()]) -> Response:
    """A page of issues with their DAGs, their total, and the 50 largest groups. A filter may be repeated."""
    return as_json(with_notice(caller.request, views.issues(caller, query)))


@api.get("/issues.csv")
def issues_csv_json(caller: CallerDep, query: Annotated[inputs.IssueQuery, Query()]) -> Response:
    """Every issue that passes the filters, in the order of their ids, as CSV."""
    return export.issues_csv(caller, query)


@api.get("/issues/{issue_id}")
def issue_json(caller: CallerDep, issue_id: int, offset: Offset = 0) -> Response:
    """An issue with its evidence, history, proposals, what a waiver covers, and 20 of its runs."""
    return as_json(with_notice(caller.request, views.issue(caller, issue_id, offset)))


@api.post("/issues/{issue_id}/acknowledge")
def acknowledge_json(caller: CallerDep, issue_id: int, given: Remark = _NO_REMARK) -> Response:
    """Say that someone is on it. It goes on blocking. Returns the issue."""
    return as_json(actions.acknowledge(caller, issue_id, given))


@api.post("/issues/{issue_id}/waive")
def waive_json(caller: CallerDep, issue_id: int, given: inputs.Waive) -> Response:
    """Let this fault pass for a while. Returns the issue, and in words what the waiver covers."""
    return as_json(actions.waive(caller, issue_id, given))


@api.post("/issues/{issue_id}/reopen")
def reopen_json(caller: CallerDep, issue_id: int, given: Remark = _NO_REMARK) -> Response:
    """Make it open again, and end its waivers. Returns the issue."""
    return as_json(actions.reopen(caller, issue_id, given))


@api.post("/issues/{issue_id}/clear")
def clear_json(caller: CallerDep, issue_id: int, given: Remark = _NO_REMARK) -> Response:
    """Take it off the open list until a run finds it again. Returns the issue."""
    return as_json(actions.clear(caller, issue_id, given))


@api.post("/issues/{issue_id}/note")
def add_note_json(caller: CallerDep, issue_id: int, given: Remark) -> Response:
    """Add a note to its history, and change nothing else. Returns the issue."""
    return as_json(actions.add_note(caller, issue_id, given))


@api.post("/issues/batch")
def act_on_many_json(caller: CallerDep, given: inputs.BulkAction) -> Response:
    """Act on up to 1,000 issues, by id or by filter. Returns those done, and those refused with why."""
    return as_json(actions.act_on_many(caller, given))


@api.post("/issues/clear")
def clear_contract_json(caller: CallerDep, given: inputs.Clear) -> Response:
    """Clear those of a contract's issues that you may edit. Returns their ids."""
    return as_json(actions.clear_contract(caller, given))


@api.post("/issues/recheck", status_code=202)
def recheck_json(caller: CallerDep, given: inputs.RecheckRequest) -> Response:
    """Start a run of a recheck DAG, which resolves what is gone. Returns its ids and state."""
    return as_json(actions.recheck(caller, given), 202)
