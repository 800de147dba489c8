"""Routes for the contract pages and their JSON API. The docstrings appear in the API's manual."""

from pathlib import PurePath
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Form, Query, Response

from airflow_provider_drift import registry, store
from airflow_provider_drift.ui.access import CallerDep
from airflow_provider_drift.ui.contracts import actions, held, inputs, views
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


@pages.post("/contract/confirm")
def confirm(caller: CallerDep, given: Annotated[inputs.Confirm, Form()]) -> Response:
    actions.confirm(caller, given)
    return redirect(caller.request, "/contract", "#tables", name=given.name)


@pages.get("/proposals/{proposal_id}")
def proposal(caller: CallerDep, proposal_id: int, query: Annotated[inputs.ProposalPage, Query()]) -> Response:
    return page(caller.request, "proposal", query=query, **views.proposal(caller, proposal_id))


@pages.get("/proposals/{proposal_id}/edited")
def edited_file(caller: CallerDep, proposal_id: int) -> Response:
    found = registry.get_proposal(proposal_id, **caller.reading)
    if found.edited is None:
        raise store.NotFoundError(f"Proposal {proposal_id} has yielded no file.")
    name = PurePath(registry.get_contract(found.name, **caller.reading).file or "").name
    quoted = quote(name, errors="replace")
    spelled = f'filename="{name}"' if quoted == name else f"filename*=utf-8''{quoted}"
    headers = {"Content-Disposition": f"attachment; {spelled}"}
    return Response(found.edited, media_type="application/yaml", headers=headers)


@pages.post("/proposals/{proposal_id}/accept")
def accept(caller: CallerDep, proposal_id: int, given: Decision) -> Response:
    actions.accept(caller, proposal_id, given)
    if given.rerun:
        return rerun(caller, proposal_id, given)
    return redirect(caller.request, f"/proposals/{proposal_id}", **given.origin)


@pages.post("/proposals/{proposal_id}/rerun")
def rerun(caller: CallerDep, proposal_id: int, given: Annotated[inputs.FromRun, Form()]) -> Response:
    done = held.rerun(caller, proposal_id)
    left = sum(one.refusal is not None for one in done)
    return redirect(
        caller.request, f"/proposals/{proposal_id}", cleared=len(done) - left, left=left, **given.origin
    )


@pages.post("/proposals/{proposal_id}/ignore")
def ignore(caller: CallerDep, proposal_id: int, given: Decision) -> Response:
    actions.ignore(caller, proposal_id, given)
    return redirect(caller.request, f"/proposals/{proposal_id}", **given.origin)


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
    """A contract's versions, the changes between two (by default the last), its tables and its outputs."""
    return as_json(with_notice(caller.request, views.contract(caller, name, old, new)))


@api.post("/contract/propagate")
def propagate_json(caller: CallerDep, given: inputs.Propagate) -> Response:
    """Make a proposal for each derived contract that would change. Returns the graph."""
    return as_json(actions.propagate(caller, given))


@api.post("/contract/confirm")
def confirm_json(caller: CallerDep, given: inputs.Confirm) -> Response:
    """Allow the next run with evolve=True to drop or narrow columns of a table. Returns the table."""
    return as_json(actions.confirm(caller, given))


@api.get("/proposals/{proposal_id}")
def proposal_json(caller: CallerDep, proposal_id: int) -> Response:
    """A proposal, the runs that it holds, and what accepting it would reach."""
    return as_json(with_notice(caller.request, views.proposal(caller, proposal_id)))


@api.post("/proposals/{proposal_id}/accept")
def accept_json(caller: CallerDep, proposal_id: int, given: inputs.Accept) -> Response:
    """Accept all or some of its changes. Returns the proposal, and under reruns what became of its runs."""
    accepted = actions.accept(caller, proposal_id, given).to_dict()
    return as_json(accepted | {"reruns": held.rerun(caller, proposal_id) if given.rerun else []})


@api.post("/proposals/{proposal_id}/rerun")
def rerun_json(caller: CallerDep, proposal_id: int) -> Response:
    """Rerun what a closed proposal held, earliest first. Returns each run's cleared tasks or refusal."""
    return as_json(held.rerun(caller, proposal_id))


@api.post("/proposals/{proposal_id}/ignore")
def ignore_json(caller: CallerDep, proposal_id: int, given: inputs.Ignore) -> Response:
    """Keep the contract as it is. Returns the proposal."""
    return as_json(actions.ignore(caller, proposal_id, given))


@api.post("/proposals/accept")
def accept_all_json(caller: CallerDep, given: inputs.AcceptAll) -> Response:
    """Accept several proposals, all or none. Returns them."""
    return as_json(actions.accept_all(caller, given))
