"""A DAG that rechecks issues on a worker, where the sources can be reached."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, BaseOperator, Param
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.phrases import counted

if TYPE_CHECKING:
    from airflow.sdk import Context

RECHECK_DAG_ID = "drift_recheck"
RESULT_KEY = "result"


class RecheckOperator(BaseOperator):
    """Recheck what the run's params name. It fails if an issue could not be checked, not if one remains.

    :param store_conn_id: the store's connection, ``drift_default`` by default.
    """

    template_fields: Sequence[str] = ("store_conn_id",)
    ui_color = "#fdebd0"

    def __init__(self, *, store_conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.store_conn_id = store_conn_id

    def execute(self, context: Context) -> None:
        from airflow_provider_drift.gate.recheck import recheck
        from airflow_provider_drift.store import NotFoundError

        self._cancel = threading.Event()
        run: Any = context["dag_run"]
        # The conf counts also where Airflow is set not to merge it into the params.
        asked = {**context["params"], **(run.conf or {})}
        try:
            result = recheck(
                asked.get("issue_ids"),
                contract=asked.get("contract") or None,
                dag_ids=asked.get("dag_ids"),
                by=run.triggering_user_name or f"{run.dag_id} in {run.run_id}",
                conn_id=self.store_conn_id,
                cancel=self._cancel,
            )
        except (ConfigError, NotFoundError) as error:
            raise AirflowFailException(str(error)) from error
        context["ti"].xcom_push(key=RESULT_KEY, value=result.to_dict())
        self.log.info("%s", result)
        if result.unchecked:
            raise AirflowFailException(f"{counted(len(result.unchecked), 'issue')} could not be rechecked.")

    def on_kill(self) -> None:
        if hasattr(self, "_cancel"):
            self._cancel.set()


def recheck_dag(*, store_conn_id: str | None = None, **options: Any) -> DAG:
    """The DAG ``drift_recheck``. Assign it to a variable in a DAG file.

    :param options: further arguments of ``DAG``, such as ``default_args={"queue": "data"}``.
    """

    def some(kind: str, description: str) -> Param:
        return Param(None, type=["null", "array"], items={"type": kind}, description=description)

    defaults: dict[str, Any] = {
        "description": "Runs the stored checks of open issues again, and resolves what is gone.",
        "is_paused_upon_creation": False,
        "params": {
            "issue_ids": some("integer", "By default every open issue."),
            "contract": Param(None, type=["null", "string"], description="Only this contract's issues."),
            "dag_ids": some("string", "Only what these DAGs reported."),
        },
    }
    dag = DAG(RECHECK_DAG_ID, **defaults | options)
    RecheckOperator(task_id="recheck", store_conn_id=store_conn_id, dag=dag)
    return dag
