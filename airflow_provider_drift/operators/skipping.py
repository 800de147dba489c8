"""The two ways in which a running task can have other tasks skipped, and when it may."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow.sdk.bases.skipmixin import XCOM_SKIPMIXIN_KEY, XCOM_SKIPMIXIN_SKIPPED
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift.model.errors import ConfigError

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.types import Operator

    from airflow_provider_drift.operators.downstream import Downstream


def skip_when_done(ti: Any, tasks: Iterable[Operator]) -> None:
    """Have the scheduler skip those of the tasks that are children of this one, once it has ended.

    The note outlives a killed worker, and applies again when a child is cleared. A later call replaces it.
    """
    ti.xcom_push(key=XCOM_SKIPMIXIN_KEY, value={XCOM_SKIPMIXIN_SKIPPED: [task.task_id for task in tasks]})


def skip_now(ti: Any, tasks: Iterable[Operator], below: Downstream) -> None:
    """Skip tasks at any depth.

    ``SkipMixin.skip`` sends the same message, but it also ends the caller as a success, and does nothing
    for a mapped one.
    """
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import SkipDownstreamTasks

    targets = [(task.task_id, ti.map_index) if below.shares_index(task) else task.task_id for task in tasks]
    if targets:
        task_runner.SUPERVISOR_COMMS.send(SkipDownstreamTasks(tasks=targets))


def is_final(error: BaseException, context: Context) -> bool:
    """Whether Airflow will not run the task again. A task that it skipped would stay so after a pass."""
    if isinstance(error, AirflowFailException | ConfigError):
        return True
    ti: Any = context["ti"]
    decision: Any = None
    if (policy := context["task"].retry_policy) is not None:
        # Airflow too passes over a policy that raises.
        with suppress(Exception):
            tries = {"try_number": ti.try_number, "max_tries": ti.max_tries}
            decision = policy.evaluate(exception=error, context=context, **tries)
    action = decision and decision.action.value
    if action == "reschedule" and _may_reschedule(decision, context):
        return False
    return bool(action == "fail" or ti.try_number > ti.max_tries)


def _may_reschedule(decision: Any, context: Context) -> bool:
    """Past either bound Airflow counts the failure as any other."""
    ti: Any = context["ti"]
    if decision.max_reschedules is not None and context["task_reschedule_count"] >= decision.max_reschedules:
        return False
    first = decision.reschedule_timeout is not None and ti.get_first_reschedule_date(context)
    return not first or datetime.now(UTC) - first < decision.reschedule_timeout
