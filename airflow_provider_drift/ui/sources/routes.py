"""Routes for a source's batches, as a page and JSON. The docstrings appear in the API's manual."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Response

from airflow_provider_drift import store
from airflow_provider_drift.ui.access import Caller, CallerDep, forbidden
from airflow_provider_drift.ui.rendering import as_json, page, redirect, with_notice
from airflow_provider_drift.ui.sources import views
from airflow_provider_drift.ui.sources.inputs import NewNormal, SourceQuery

pages, api = APIRouter(include_in_schema=False), APIRouter(prefix="/api")


def _set_normal(caller: Caller, given: NewNormal) -> str:
    """Returns the DAG of the batch."""
    run = store.load_report(given.report_id, **caller.reading).run
    if not caller.may_edit_dag(dag_id := run.dag_id if run else ""):
        raise forbidden()
    if given.withdraw:
        store.withdraw_normal(given.name, given.report_id, conn_id=caller.conn_id, dag_ids=caller.editable)
    else:
        store.declare_normal(
            given.name, given.report_id, key=given.key, note=given.note or None, **caller.acting
        )
    return dag_id


@pages.get("/source")
def source(caller: CallerDep, query: Annotated[SourceQuery, Query()]) -> Response:
    found = views.source(caller, query)
    plots = views.plots(found["batches"], found["expected"])
    may_edit = caller.may_edit_dag(found["dag_id"])
    return page(caller.request, "source", query=query, may_edit=may_edit, **found, **plots)


@pages.post("/source/normal")
def normal(caller: CallerDep, given: Annotated[NewNormal, Form()]) -> Response:
    dag_id = _set_normal(caller, given)
    return redirect(caller.request, "/source", name=given.name, key=given.key, dag_id=dag_id)


@api.get("/source")
def source_json(caller: CallerDep, query: Annotated[SourceQuery, Query()]) -> Response:
    """A source's latest batches with their profiles, and which of them given limits would have blocked."""
    return as_json(with_notice(caller.request, views.source(caller, query)))


@api.post("/source/normal")
def normal_json(caller: CallerDep, given: NewNormal) -> Response:
    """Make one batch the measure for its own date and later ones."""
    _set_normal(caller, given)
    return as_json({"report_id": given.report_id, "is_normal": not given.withdraw})
