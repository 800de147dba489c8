"""Routes for the overview and run reports, as pages and JSON. The docstrings appear in the API's manual."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import FileResponse

from airflow_provider_drift import store
from airflow_provider_drift.ui import inputs, reruns, runs
from airflow_provider_drift.ui.access import CallerDep
from airflow_provider_drift.ui.inputs import Days, Offset
from airflow_provider_drift.ui.overview import overview
from airflow_provider_drift.ui.rendering import STATIC_FILES, as_json, page, redirect, with_notice

pages, api = APIRouter(include_in_schema=False), APIRouter(prefix="/api")


@pages.get("/")
def overview_page(caller: CallerDep, days: Days = 30, offset: Offset = 0) -> Response:
    return page(caller.request, "overview", offset=offset, **overview(caller, days, offset))


@pages.get("/run")
def run(caller: CallerDep, query: Annotated[inputs.RunQuery, Query()]) -> Response:
    return page(caller.request, "run", query=query, **runs.run_report(caller, query))


@pages.post("/run/rerun")
def rerun(caller: CallerDep, given: Annotated[inputs.RerunRequest, Form()]) -> Response:
    scope = given.model_dump(include=set(inputs.RunScope.model_fields))
    try:
        reruns.rerun(caller, given)
    except reruns.RepeatedLoadError as error:
        return page(caller.request, "rerun", 409, scope=scope, warning=str(error), **error.plan)
    return redirect(caller.request, "/run", **scope)


@pages.get("/reports/{report_id}")
def report(caller: CallerDep, report_id: int) -> Response:
    stored = store.load_report(report_id, **caller.reading)
    return page(caller.request, "report", stored=stored, gate=runs.stored_gate(stored))


@pages.get("/docs")
def docs(request: Request) -> Response:
    return page(request, "docs", spec=request.app.openapi())


@pages.get("/api/openapi.json")
def openapi(request: Request) -> Response:
    return as_json(request.app.openapi() | {"servers": [{"url": request.scope["root_path"]}]})


@pages.get("/static/{name}")
def static(name: str) -> Response:
    if name not in STATIC_FILES:
        raise store.NotFoundError("There is no such file.")
    return FileResponse(STATIC_FILES[name], headers={"Cache-Control": "private, max-age=3600"})


@api.get("/overview")
def overview_json(caller: CallerDep, days: Days = 30, offset: Offset = 0) -> Response:
    """Sources with their last verdict, 50 at a time; open issues by severity; batches by day."""
    return as_json(with_notice(caller.request, overview(caller, days, offset)))


@api.get("/run")
def run_json(caller: CallerDep, query: Annotated[inputs.RunQuery, Query()]) -> Response:
    """Every gate of a DAG run with its status, loads and latest report, 10 at a time, blocked ones first."""
    return as_json(with_notice(caller.request, runs.run_report(caller, query)))


@api.post("/run/rerun")
def rerun_json(caller: CallerDep, given: inputs.RerunRequest) -> Response:
    """Clear a run's blocked gates and the tasks below them. Returns their ids, and the loads that had run."""
    try:
        return as_json(reruns.rerun(caller, given))
    except reruns.RepeatedLoadError as error:
        return as_json({"detail": f"{error} To go ahead, give confirm_repeat.", **error.plan}, 409)


@api.get("/reports/{report_id}")
def report_json(caller: CallerDep, report_id: int) -> Response:
    """One stored report, also of an earlier try or a recheck."""
    return as_json(store.load_report(report_id, **caller.reading))
