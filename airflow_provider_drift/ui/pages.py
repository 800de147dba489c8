"""The pages, and the forms that they post."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import FileResponse

from airflow_provider_drift import registry, store
from airflow_provider_drift.ui import actions, inputs, rechecks, runs, views
from airflow_provider_drift.ui.access import CallerDep
from airflow_provider_drift.ui.inputs import Days, Offset
from airflow_provider_drift.ui.rendering import STATIC_FILES, as_json, page, redirect

router = APIRouter(include_in_schema=False)
Remark = Annotated[inputs.Remark, Form()]
# One form serves both accepting and ignoring.
Decision = Annotated[inputs.AcceptTicked, Form()]


@router.get("/")
def overview(caller: CallerDep, days: Days = 30, offset: Offset = 0) -> Response:
    return page(caller.request, "overview", offset=offset, **views.overview(caller, days, offset))


@router.get("/issues")
def issues(caller: CallerDep, query: Annotated[inputs.IssueQuery, Query()]) -> Response:
    return page(caller.request, "issues", query=query, **views.issues(caller, query))


@router.get("/issues/{issue_id}")
def issue(caller: CallerDep, issue_id: int, query: Annotated[inputs.IssuePage, Query()]) -> Response:
    # Before the issue is read, or a run that ends in between would seem to have found the fault again.
    recheck = rechecks.follow(caller, query.recheck_dag, query.recheck) if query.recheck else None
    shown = views.issue(caller, issue_id, query.offset)
    return page(caller.request, "issue", offset=query.offset, recheck=recheck, **shown)


@router.post("/issues/{issue_id}/acknowledge")
def acknowledge(caller: CallerDep, issue_id: int, given: Remark) -> Response:
    actions.acknowledge(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@router.post("/issues/{issue_id}/waive")
def waive(caller: CallerDep, issue_id: int, given: Annotated[inputs.Waive, Form()]) -> Response:
    actions.waive(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@router.post("/issues/{issue_id}/reopen")
def reopen(caller: CallerDep, issue_id: int, given: Remark) -> Response:
    actions.reopen(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@router.post("/issues/{issue_id}/clear")
def clear(caller: CallerDep, issue_id: int, given: Remark) -> Response:
    actions.clear(caller, issue_id, given)
    return redirect(caller.request, f"/issues/{issue_id}")


@router.post("/issues/{issue_id}/recheck")
def recheck(caller: CallerDep, issue_id: int) -> Response:
    started = rechecks.start(caller, inputs.Recheck(issue_ids=[issue_id]))
    return redirect(caller.request, f"/issues/{issue_id}", recheck_dag=started.dag_id, recheck=started.run_id)


@router.get("/run")
def run(caller: CallerDep, query: Annotated[inputs.RunQuery, Query()]) -> Response:
    return page(caller.request, "run", query=query, **runs.run_report(caller, query))


@router.post("/run/rerun")
def rerun(caller: CallerDep, given: Annotated[inputs.RunScope, Form()]) -> Response:
    actions.rerun(caller, given)
    return redirect(caller.request, "/run", **given.model_dump())


@router.get("/reports/{report_id}")
def report(caller: CallerDep, report_id: int) -> Response:
    stored = store.load_report(report_id, **caller.reading)
    return page(caller.request, "report", stored=stored, gate=runs.stored_gate(stored))


@router.get("/contracts")
def contracts(caller: CallerDep, offset: Offset = 0) -> Response:
    return page(caller.request, "contracts", offset=offset, **views.contracts(caller, offset))


@router.get("/contract")
def contract(caller: CallerDep, name: str, old: int | None = None, new: int | None = None) -> Response:
    return page(caller.request, "contract", **views.contract(caller, name, old, new))


@router.post("/contract/propagate")
def propagate(caller: CallerDep, given: Annotated[inputs.Propagate, Form()]) -> Response:
    actions.propagate(caller, given)
    return redirect(caller.request, "/contract", "#downstream", name=given.name)


@router.get("/proposals/{proposal_id}")
def proposal(caller: CallerDep, proposal_id: int) -> Response:
    return page(caller.request, "proposal", **views.proposal(caller, proposal_id))


@router.get("/proposals/{proposal_id}/edited")
def edited_file(caller: CallerDep, proposal_id: int) -> Response:
    if (text := registry.get_proposal(proposal_id, **caller.reading).edited) is None:
        raise store.NotFoundError(f"Proposal {proposal_id} has yielded no file.")
    headers = {"Content-Disposition": 'attachment; filename="contract.odcs.yaml"'}
    return Response(text, media_type="application/yaml", headers=headers)


@router.post("/proposals/{proposal_id}/accept")
def accept(caller: CallerDep, proposal_id: int, given: Decision) -> Response:
    actions.accept(caller, proposal_id, given)
    return redirect(caller.request, f"/proposals/{proposal_id}")


@router.post("/proposals/{proposal_id}/ignore")
def ignore(caller: CallerDep, proposal_id: int, given: Decision) -> Response:
    actions.ignore(caller, proposal_id, given)
    return redirect(caller.request, f"/proposals/{proposal_id}")


@router.post("/proposals/accept")
def accept_all(caller: CallerDep, given: Annotated[inputs.AcceptAll, Form()]) -> Response:
    actions.accept_all(caller, given)
    return redirect(caller.request, "/contracts")


@router.get("/docs")
def docs(request: Request) -> Response:
    return page(request, "docs", spec=request.app.openapi())


@router.get("/api/openapi.json")
def openapi(request: Request) -> Response:
    return as_json(request.app.openapi() | {"servers": [{"url": request.scope["root_path"]}]})


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in STATIC_FILES:
        raise store.NotFoundError("There is no such file.")
    return FileResponse(STATIC_FILES[name], headers={"Cache-Control": "private, max-age=3600"})
