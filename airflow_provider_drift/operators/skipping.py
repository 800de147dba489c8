"""The two ways in which a running task can have other tasks skipped."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from airflow.sdk.bases.skipmixin import XCOM_SKIPMIXIN_KEY, XCOM_SKIPMIXIN_SKIPPED

if TYPE_CHECKING:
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
