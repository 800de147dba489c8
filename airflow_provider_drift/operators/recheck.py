"""A DAG that rechecks issues on a worker, where the sources can be reached."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, Param
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift.model.phrases import counted, portable
from airflow_provider_drift.operators.base import BaseDriftOperator
from airflow_provider_drift.operators.links import IssuesLink

if TYPE_CHECKING:
    from airflow.sdk import Context

RECHECK_DAG_ID = "drift_recheck"
RESULT_KEY = "result"


class RecheckOperator(BaseDriftOperator):
    """Recheck what the run's params name. It fails if an issue could not be checked, not if one remains.

    :param store_conn_id: the store's connection, ``drift_default`` by default.
    :param for_dag: reach only what this DAG reported, whatever the run asks for.
    """

    template_fields: Sequence[str] = ("store_conn_id",)
    operator_extra_links = (IssuesLink(),)

    def __init__(
        self, *, store_conn_id: str | None = None, for_dag: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.store_conn_id = store_conn_id
        self.for_dag = for_dag
        self._asked: dict[str, Any] = {}

    def issue_filters(self) -> dict[str, Any]:
        asked = self._asked
        dag_ids = self.for_dag or asked.get("dag_ids")
        return {"ids": asked.get("issue_ids"), "contract": asked.get("contract"), "dag_id": dag_ids}

    def execute(self, context: Context) -> None:
        from airflow_provider_drift.gate.recheck import recheck
        from airflow_provider_drift.store import NotFoundError

        run: Any = context["dag_run"]
        # The conf counts also where Airflow is set not to merge it into the params.
        self._asked = asked = {**context["params"], **(run.conf or {})}
        with self._without_retry_on(NotFoundError):
            result = recheck(
                asked.get("issue_ids"),
                contract=asked.get("contract") or None,
                dag_ids=asked.get("dag_ids") if self.for_dag is None else [self.for_dag],
                by=run.triggering_user_name or f"{run.dag_id} in {run.run_id}",
                conn_id=self.store_conn_id,
                cancel=self._cancel,
            )
        context["ti"].xcom_push(key=RESULT_KEY, value=portable(result.to_dict()))
        self.log.info("%s", result)
        if result.unchecked:
            raise AirflowFailException(f"{counted(len(result.unchecked), 'issue')} could not be rechecked.")


def recheck_dag_id(for_dag: str | None = None) -> str:
    return RECHECK_DAG_ID if for_dag is None else f"{RECHECK_DAG_ID}__{for_dag}"


def recheck_dag(*, for_dag: str | None = None, store_conn_id: str | None = None, **options: Any) -> DAG:
    """The DAG ``drift_recheck``. Assign it to a variable in a DAG file.

    :param for_dag: makes ``drift_recheck__<for_dag>`` instead, which reaches only that DAG's issues.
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
        },
    }
    if for_dag is None:
        defaults["params"]["dag_ids"] = some("string", "Only what these DAGs reported.")
    dag = DAG(recheck_dag_id(for_dag), **defaults | options)
    RecheckOperator(task_id="recheck", store_conn_id=store_conn_id, for_dag=for_dag, dag=dag)
    return dag
