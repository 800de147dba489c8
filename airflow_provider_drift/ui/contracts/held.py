"""The DAG runs that a proposal holds, and running them again."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from fastapi import HTTPException

from airflow_provider_drift import registry
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.model.stored import as_moment
from airflow_provider_drift.store import NotFoundError, RefusedError
from airflow_provider_drift.ui import airflow_api, reruns
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.inputs import RunScope

# Each costs a call to Airflow.
MAX_STATES = 100


@dataclass
class DagRun:
    dag_id: str
    run_id: str
    logical_date: datetime | None
    may_rerun: bool
    gates: list[RunRef] = field(default_factory=list)
    # None where Airflow no longer has the run, or was not asked.
    state: str | None = None


@dataclass
class Rerun:
    dag_id: str
    run_id: str
    # The ids of the tasks.
    cleared: list[str]
    refusal: str | None = None


def dag_runs(caller: Caller, held: registry.Held) -> list[DagRun]:
    """Earliest first."""
    found: dict[tuple[str, str], DagRun] = {}
    for one in held.runs:
        key = (one.run.dag_id, one.run.run_id)
        found.setdefault(key, DagRun(*key, one.logical_date, caller.may_edit_dag(key[0]))).gates.append(
            one.run
        )
    for run in list(found.values())[:MAX_STATES]:
        with suppress(airflow_api.AirflowRefusal):
            known = airflow_api.call(caller.request, "GET", "dags", run.dag_id, "dagRuns", run.run_id)
            run.state = known["state"]
            # 0.1.0 did not record it.
            if run.logical_date is None and known.get("logical_date"):
                run.logical_date = as_moment(known["logical_date"])
    return list(found.values())


def rerun(caller: Caller, proposal_id: int) -> list[Rerun]:
    """A run that cannot be cleared does not keep the later ones waiting."""
    proposal = registry.get_proposal(proposal_id, **caller.reading)
    if proposal.is_open(registry.get_contract(proposal.name, **caller.reading).version):
        raise RefusedError(f"Proposal {proposal_id} is {proposal.state}, so its runs would block again.")
    held = registry.held_runs(proposal_id, **caller.reading).runs
    done = []
    for dag_id, run_id in dict.fromkeys((one.run.dag_id, one.run.run_id) for one in held):
        try:
            cleared = reruns.rerun(caller, RunScope(dag_id=dag_id, run_id=run_id, task_id=None))["cleared"]
            done.append(Rerun(dag_id, run_id, cleared))
        except (HTTPException, NotFoundError, RefusedError) as error:
            done.append(Rerun(dag_id, run_id, [], getattr(error, "detail", str(error))))
    return done
