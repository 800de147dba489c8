"""The operator that fails unless derived contracts match their inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift.model.phrases import portable
from airflow_provider_drift.operators.base import BaseDriftOperator, run_of
from airflow_provider_drift.operators.links import ContractLink

if TYPE_CHECKING:
    from airflow.sdk import Context

IMPACT_KEY = "impact"


class SchemaPropagationOperator(BaseDriftOperator):
    """Recompute derived contracts, and fail without retry unless all are in step. It changes none.

    The graph is left in XCom under ``impact``, also when the task fails.

    :param contract: the stored contract to start from. By default, all.
    :param propose: file a proposal for each contract that would change.
    :param ask_database: have the real database describe each query that has a connection.
    :param store_conn_id: the store's connection, ``drift_default`` by default.
    """

    template_fields: Sequence[str] = ("contract", "store_conn_id")
    operator_extra_links = (ContractLink(),)

    def __init__(
        self,
        *,
        contract: str | None = None,
        propose: bool = True,
        ask_database: bool = False,
        store_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.contract = contract
        self.propose = propose
        self.ask_database = ask_database
        self.store_conn_id = store_conn_id

    def execute(self, context: Context) -> None:
        from airflow_provider_drift import registry

        options: dict[str, Any] = {"ask_database": self.ask_database, "conn_id": self.store_conn_id}
        with self._without_retry_on(registry.NotFoundError):
            if self.propose:
                impact = registry.propagate(self.contract, by=run_of(context), **options)
            else:
                impact = registry.impact(self.contract, **options)
        context["ti"].xcom_push(key=IMPACT_KEY, value=portable(impact.to_dict()))
        if not impact.edges and not any(step.kind for step in impact.steps):
            raise AirflowFailException("No derived contract was found, so nothing was verified.")
        self.log.info("%s", impact)
        if not impact.in_step:
            raise AirflowFailException(f"Derived contracts are out of step with their inputs.\n{impact}")
