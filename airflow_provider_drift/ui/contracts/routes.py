"""The pages about contracts and their JSON twins, whose docstrings are the manual of the API."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from airflow_provider_drift import registry, store
from airflow_provider_drift.ui.access import CallerDep
from airflow_provider_drift.ui.contracts import actions, inputs, views
from airflow_provider_drift.ui.inputs import Offset
from airflow_provider_drift.ui.rendering import as_json, page, redirect, with_notice

pages, api = APIRouter(include_in_schema=False), APIRouter(prefix="/api")


# One form serves both accepting and ignoring.
Decision = Annotated[inputs.AcceptTicked, Form()]


@pages.get("/contracts")
def contracts(caller: CallerDep, offset: Offset = 0) -> Response:
    return page(caller.request, "contracts", offset=offset, **views.contracts(caller, offset))


@pages.get("/contract")
def contract(caller: CallerDep, name: str, old: int | None = None, new: int | None = None) -> Response:
    return page(caller.request, "contract", **views.contract(caller, name, old, new))


@pages.post("/contract/propagate")
def propagate(caller: CallerDep, given: Annotated[inputs.Propagate, Form()]) -> Response:
    actions.propagate(caller, given)
    return redirect(caller.request, "/contract", "#downstream", name=given.name)


@pages.get("/proposals/{proposal_id}")
def proposal(caller: CallerDep, proposal_id: int) -> Response:
    return page(caller.request, "proposal", **views.proposal(caller, proposal_id))


@pages.get("/proposals/{proposal_id}/edited")
def edited_file(caller: CallerDep, proposal_id: int) -> Response:
    if (text := registry.get_proposal(proposal_id, **caller.reading).edited) is None:
        raise store.NotFoundError(f"Proposal {proposal_id} has yielded no file.")
    headers = {"Content-Disposition": 'attachment; filename="contract.odcs.yaml"'}
    return Response(text, media_type="application/yaml", headers=headers)


@pages.post("/proposals/{proposal_id}/accept")
def accept(caller: CallerDep, proposal_id: int, given: Decision) -> Response:
    actions.accept(caller, proposal_id, given)
    return redirect(caller.request, f"/proposals/{proposal_id}")


@pages.post("/proposals/{proposal_id}/ignore")
def ignore(caller: CallerDep, proposal_id: int, given: Decision) -> Response:
    actions.ignore(caller, proposal_id, given)
    return redirect(caller.request, f"/proposals/{proposal_id}")


@pages.post("/proposals/accept")
def accept_all(caller: CallerDep, given: Annotated[inputs.AcceptAll, Form()]) -> Response:
    actions.accept_all(caller, given)
    return redirect(caller.request, "/contracts")


@api.get("/contracts")
def contracts_json(caller: CallerDep, offset: Offset = 0) -> Response:
    """Stored contracts, 50 at a time, with their pending proposals."""
    return as_json(with_notice(caller.request, views.contracts(caller, offset)))


@api.get("/contract")
def contract_json(caller: CallerDep, name: str, old: int | None = None, new: int | None = None) -> Response:
    """A contract's versions, the changes between two (the last two by default), and what derives from it."""
    return as_json(with_notice(caller.request, views.contract(caller, name, old, new)))


@api.post("/contract/propagate")
def propagate_json(caller: CallerDep, given: inputs.Propagate) -> Response:
    """Make a proposal for each derived contract that would change. Returns the graph."""
    return as_json(actions.propagate(caller, given))


@api.get("/proposals/{proposal_id}")
def proposal_json(caller: CallerDep, proposal_id: int) -> Response:
    """A proposal, and what accepting it would reach."""
    return as_json(with_notice(caller.request, views.proposal(caller, proposal_id)))


@api.post("/proposals/{proposal_id}/accept")
def accept_json(caller: CallerDep, proposal_id: int, given: inputs.Accept) -> Response:
    """Accept all or some of its changes. Returns the proposal."""
    return as_json(actions.accept(caller, proposal_id, given))


@api.post("/proposals/{proposal_id}/ignore")
def ignore_json(caller: CallerDep, proposal_id: int, given: inputs.Ignore) -> Response:
    """Keep the contract as it is. Returns the proposal."""
    return as_json(actions.ignore(caller, proposal_id, given))


@api.post("/proposals/accept")
def accept_all_json(caller: CallerDep, given: inputs.AcceptAll) -> Response:
    """Accept several proposals, all or none. Returns them."""
    return as_json(actions.accept_all(caller, given))
