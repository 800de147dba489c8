"""Who is calling, and which DAGs they may read and edit."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request

from airflow_provider_drift import compat, registry, store
from airflow_provider_drift.provider import setting
from airflow_provider_drift.store import NotFoundError

# No DAG can have this id, so only a permission for all DAGs covers it.
_ANY_DAG = "drift:any"
_USER = "drift_user"


class Caller:
    def __init__(self, request: Request) -> None:
        self.request, self._user = request, request.scope[_USER]
        self.name = self._user.get_name()
        self.conn_id: str | None = setting("ui_store_conn_id", None)

    def _dag_ids(self, method: Literal["GET", "PUT"]) -> set[str] | None:
        """None for all DAGs, which includes what belongs to none, or to one that was deleted."""
        manager = compat.auth_manager()
        allowed: set[str] = manager.get_authorized_dag_ids(user=self._user, method=method)
        if not manager.is_authorized_dag(
            method=method, user=self._user, details=compat.dag_details(_ANY_DAG)
        ):
            return allowed
        # That permission does not reach the DAGs of other teams.
        return None if allowed >= compat.all_dag_ids() else allowed

    @cached_property
    def readable(self) -> set[str] | None:
        return self._dag_ids("GET")

    @cached_property
    def editable(self) -> set[str] | None:
        allowed = self._dag_ids("PUT")
        if self.readable is None:
            return allowed
        return self.readable if allowed is None else allowed & self.readable

    @property
    def reading(self) -> dict[str, Any]:
        """Arguments for a function of the store or the registry that reads."""
        return {"conn_id": self.conn_id, "dag_ids": self.readable}

    @property
    def acting(self) -> dict[str, Any]:
        """Arguments for one that writes."""
        return {"conn_id": self.conn_id, "dag_ids": self.editable, "by": self.name}

    def require_read(self, dag_id: str) -> None:
        if self.readable is not None and dag_id not in self.readable:
            raise NotFoundError(f"There is no DAG {dag_id!r} that you may read.")

    def may_edit_dag(self, dag_id: str) -> bool:
        return self.editable is None or dag_id in self.editable

    def may_propagate(self, contract: registry.Entry) -> bool:
        """One of its DAGs is enough, since only contracts that the caller may edit get a proposal."""
        return self.editable is None or not self.editable.isdisjoint(contract.dag_ids)

    def _may_edit_all(self, dag_ids: Iterable[str | None]) -> bool:
        owners = set(filter(None, dag_ids))
        return bool(owners) and all(map(self.may_edit_dag, owners))

    def may_edit_issue(self, issue_id: int) -> bool:
        """It takes every DAG that shares the issue, also those that the caller cannot read."""
        if self.editable is None:
            return True
        groups = store.summary("dag_id", conn_id=self.conn_id, ids=[issue_id], state=None)
        return self._may_edit_all(group["dag_id"] for group in groups)

    def may_edit_contract(self, name: str) -> bool:
        """It takes every DAG that uses the contract."""
        return self.editable is None or self._may_edit_all(
            registry.get_contract(name, conn_id=self.conn_id).dag_ids
        )

    def require_issue(self, issue_id: int) -> None:
        store.get_issue(issue_id, **self.reading)
        if not self.may_edit_issue(issue_id):
            raise forbidden("every DAG that shares the issue")

    def require_proposal(self, proposal_id: int) -> registry.Proposal:
        found = registry.get_proposal(proposal_id, **self.reading)
        if not self.may_edit_contract(found.name):
            raise forbidden("every DAG that uses the contract")
        return found


CallerDep = Annotated[Caller, Depends(Caller)]


def forbidden(what: str = "the DAG") -> HTTPException:
    return HTTPException(403, f"This needs permission to edit {what}.")


async def admit(request: Request) -> None:
    """Not a dependency of the routes, since FastAPI reads and parses the body before it runs those."""
    request.scope[_USER] = await compat.user_of(request)
    _refuse_cross_site(request)


def _refuse_cross_site(request: Request) -> None:
    """Airflow accepts its login cookie on a request from any site."""
    if request.method in ("GET", "HEAD"):
        return
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_own = headers["sec-fetch-site"] == "same-origin"
    elif "origin" in headers:
        # Over plain HTTP, browsers send only this one.
        hosts = filter(None, (headers.get("host"), urlsplit(compat.api_base_url()).netloc))
        is_own = headers["origin"].partition("://")[2] in hosts
    else:
        is_own = headers.get("authorization", "").lower().startswith("bearer ")
    if not is_own:
        raise HTTPException(
            403, "Actions are accepted only from Airflow's own pages, or with a bearer token."
        )
