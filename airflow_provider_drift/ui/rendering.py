"""Builds responses: pages, JSON and redirects."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from airflow_provider_drift import __version__
from airflow_provider_drift.model.issue import IssueKind, Severity
from airflow_provider_drift.model.phrases import counted, printable, short_name
from airflow_provider_drift.operators.links import airflow_path
from airflow_provider_drift.store import State
from airflow_provider_drift.ui import layout
from airflow_provider_drift.ui.airflow_api import airflow_root
from airflow_provider_drift.ui.inputs import PAGE_SIZE
from airflow_provider_drift.ui.issues.views import MAX_GROUPS, OCCURRENCES_PER_PAGE
from airflow_provider_drift.ui.runs import GATES_PER_PAGE, ISSUES_PER_GATE

_HERE = Path(__file__).parent
STATIC_FILES = {path.name: path for path in (_HERE / "static").iterdir()}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    counted=counted,
    printable=printable,
    short_name=short_name,
    number="{:,}".format,
    words=lambda name: str(name).replace("_", " "),
)
_templates.globals.update(
    version=__version__,
    kinds=list(IssueKind),
    severities=list(Severity),
    states=list(State),
    places=layout.places,
    PAGE_SIZE=PAGE_SIZE,
    GATES_PER_PAGE=GATES_PER_PAGE,
    ISSUES_PER_GATE=ISSUES_PER_GATE,
    MAX_GROUPS=MAX_GROUPS,
    OCCURRENCES_PER_PAGE=OCCURRENCES_PER_PAGE,
)


@dataclass(frozen=True)
class Links:
    """Paths only, so that they hold behind any proxy."""

    request: Request

    def to(self, path: str, /, **query: Any) -> str:
        given = {name: value for name, value in query.items() if value is not None}
        spelled = urlencode(given, doseq=True, errors="replace")
        return f"{self.request.scope.get('root_path', '')}{path}{'?' if spelled else ''}{spelled}"

    def varied(self, path: str, changes: Mapping[str, Any]) -> str:
        """With this request's query, but for some changes, and from its first page."""
        query = self.request.query_params
        kept: dict[str, Any] = {name: query.getlist(name) for name in query if name != "offset"}
        return self.to(path, **kept | dict(changes))

    def airflow(self, *ids: Any) -> str:
        return airflow_root(self.request) + (airflow_path(*ids) if ids else "/")


def with_notice(request: Request, values: dict[str, Any]) -> dict[str, Any]:
    return values | {"store_notice": getattr(request.state, "store_notice", None)}


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    html = _templates.get_template(f"{template}.html").render(
        with_notice(request, values), links=Links(request)
    )
    # A source's text may hold a lone surrogate.
    return HTMLResponse(html.encode(errors="backslashreplace"), status)


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if is_dataclass(value) and not hasattr(value, "to_dict"):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value.to_dict()


def as_json(value: Any, status: int = 200) -> Response:
    # In ASCII, since a source's text may hold a lone surrogate.
    return Response(json.dumps(value, default=_plain), status, media_type="application/json")


def redirect(request: Request, path: str, anchor: str = "", /, **query: Any) -> Response:
    return RedirectResponse(Links(request).to(path, **query) + anchor, 303)
