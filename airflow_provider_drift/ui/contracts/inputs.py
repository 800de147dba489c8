"""Request models for the forms and the JSON API of contracts and proposals."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from airflow_provider_drift.ui.inputs import AirflowId, Input, Remark

Confirmation = Annotated[bool, Field(description="Go ahead even if partitions become unreadable.")]


class Ignore(Remark):
    base_version: int = Field(description="The version of the contract that you reviewed it against.")


class _Acceptance(Remark):
    confirm_unreadable: Confirmation = False
    effective_from: str | None = Field(
        None, description="The logical date from which it is in force. By default that of its earliest run."
    )
    decisions_seen: int | None = Field(
        None, description="How many decisions it had when you reviewed it. With more, yours is refused."
    )


class Accept(Ignore, _Acceptance):
    only: list[str] | None = Field(None, description="The ids of the changes to take. By default, all.")
    keep_names: bool = Field(False, description="For each rename, keep our name and add the new as an alias.")
    aliases: dict[str, str] = Field(
        {}, description="The same for pairs of your own, from a removed or renamed field to a new name."
    )
    rerun: bool = Field(False, description="Then rerun the runs that it holds, earliest first.")


class FromRun(Input):
    """The run from which the person came."""

    dag_id: AirflowId | None = None
    run_id: AirflowId | None = None

    @property
    def origin(self) -> dict[str, str]:
        return {"dag_id": self.dag_id, "run_id": self.run_id} if self.dag_id and self.run_id else {}


class ProposalPage(FromRun):
    # What a rerun has just done: how many runs it cleared, and how many it could not.
    cleared: int | None = Field(None, ge=0)
    left: int = Field(0, ge=0)


class AcceptTicked(Accept, FromRun):
    # With no box ticked a form sends nothing, which must not mean all.
    only: list[str] = Field([])
    # For each field that the source has lost, the id of an alias, or nothing.
    alias: list[str] = Field([])


class AcceptAll(_Acceptance):
    proposal_ids: list[int] = Field(min_length=1, max_length=1000, description="Inputs first.")


class Propagate(Input):
    name: str = Field(description="The contract to start from.")


class Confirm(Input):
    name: str = Field(description="The contract.")
    base_version: int = Field(description="The version of the contract that you reviewed.")
    columns: list[str] = Field(min_length=1, description="Those that may be dropped or narrowed.")
    table: str | None = Field(None, description="Needed if the contract has several.")
    table_conn_id: str | None = Field(None, description="Needed if they share a name.")
