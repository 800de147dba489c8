"""Airflow's own REST API, called as the logged-in user, so that its permissions and audit log apply."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx
from anyio import from_thread
from fastapi import HTTPException, Request

from airflow_provider_drift.operators.links import MOUNT


class AirflowRefusal(HTTPException):
    """Airflow answered with an error."""


def airflow_root(request: Request) -> str:
    """The path of Airflow's base URL."""
    return str(request.scope.get("root_path", "")).removesuffix(MOUNT)


def call(request: Request, method: str, *steps: str, **options: Any) -> Any:
    """The call stays inside this process: the server may not be able to reach its own public address."""
    # However it is quoted, such an id would lead to another route.
    if any("/" in step or step in (".", "..") for step in steps):
        raise AirflowRefusal(404, "Airflow's API cannot be asked for such an id.")
    path = "/".join(quote(step, safe="") for step in steps)
    login = {name: value for name in ("authorization", "cookie") if (value := request.headers.get(name))}

    async def send() -> httpx.Response:
        transport = httpx.ASGITransport(request.scope["airflow_app"], raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, headers=login, trust_env=False) as client:
            url = f"{request.url.scheme}://{request.url.netloc}{airflow_root(request)}/api/v2/{path}"
            return await client.request(method, url, **options)

    response = from_thread.run(send)
    if not response.is_success:
        is_json = response.headers.get("content-type") == "application/json"
        detail = response.json().get("detail") if is_json else response.reason_phrase
        raise AirflowRefusal(response.status_code, f"Airflow answered: {detail}")
    return response.json()


def every(request: Request, listed: str, *steps: str, **filters: Any) -> Iterator[dict[str, Any]]:
    """The entries on all pages of a list."""
    offset = 0
    while True:
        page = call(request, "GET", *steps, params={**filters, "limit": 100, "offset": offset})
        yield from page[listed]
        offset += len(page[listed])
        if not page[listed] or offset >= page["total_entries"]:
            return
