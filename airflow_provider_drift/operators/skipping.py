"""The two ways in which a running task can have other tasks skipped, and when it may."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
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
    action = "default"
    if (policy := context["task"].retry_policy) is not None:
        # Airflow too passes over a policy that raises.
        with suppress(Exception):
            tries = {"try_number": ti.try_number, "max_tries": ti.max_tries}
            action = policy.evaluate(exception=error, context=context, **tries).action.value
    return action == "fail" or (action != "reschedule" and ti.try_number > ti.max_tries)
