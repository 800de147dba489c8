"""The web app: a login on every route, strict headers on every answer, and errors that say what to do."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from airflow_provider_drift import __version__
from airflow_provider_drift.model.errors import DriftError, StoreError
from airflow_provider_drift.registry import UnreadablePartitionsError
from airflow_provider_drift.store import NotFoundError, RefusedError
from airflow_provider_drift.ui import routes
from airflow_provider_drift.ui.access import admit
from airflow_provider_drift.ui.contracts import routes as contract_routes
from airflow_provider_drift.ui.issues import routes as issue_routes
from airflow_provider_drift.ui.rendering import as_json, page, with_notice
from airflow_provider_drift.ui.sources import routes as source_routes
from airflow_provider_drift.ui.store_notice import ADVICE, note_store

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
ROUTERS = [
    router
    for part in (routes, source_routes, issue_routes, contract_routes)
    for router in (part.api, part.pages)
]
_STATUS = {NotFoundError: 404, RefusedError: 409, StoreError: 503, DriftError: 422}


def create_app() -> FastAPI:
    app = FastAPI(
        title="Drift API",
        version=__version__,
        # FastAPI's own documentation pages load scripts from elsewhere.
        openapi_url=None,
        # Those redirects take their address from the Host header.
        redirect_slashes=False,
        dependencies=[Depends(note_store)],
    )
    for router in ROUTERS:
        app.include_router(router)
    app.middleware("http")(_guarded)
    for kind in (DriftError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


async def _guarded(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    try:
        await admit(request)
    except HTTPException as refusal:
        response = _explain(request, refusal)
    else:
        response = await answer(request)
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _option(location: Sequence[str | int]) -> str:
    """The name of what was wrong, and not a position in a list or in the body."""
    return [step for step in location if isinstance(step, str)][-1]


def _explain(request: Request, error: Any) -> Response:
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, detail = 422, " ".join(f"{_option(one['loc'])}: {one['msg']}." for one in error.errors())
    else:
        status, detail = next(code for kind, code in _STATUS.items() if isinstance(error, kind)), str(error)
    is_api = request.url.path.removeprefix(request.scope.get("root_path", "")).startswith("/api/")
    if isinstance(error, UnreadablePartitionsError):
        detail += " Give it with confirm_unreadable." if is_api else ' Go back and tick "Accept even so".'
    if status == 503:
        detail += f" {ADVICE}"
    if is_api:
        return as_json(with_notice(request, {"detail": detail}), status)
    return page(request, "error", status, code=status, detail=detail)
