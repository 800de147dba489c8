"""The base of every sensor: it waits for a condition by poking, rescheduling or deferring."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.sdk import BaseSensorOperator, PokeReturnValue
from airflow.sdk.configuration import conf
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout

from airflow_provider_drift.model.conditions import Condition
from airflow_provider_drift.model.errors import CancelledError, ConfigError
from airflow_provider_drift.model.secrets import Secrets
from airflow_provider_drift.operators.base import BaseDriftOperator
from airflow_provider_drift.provider import gate_settings

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_drift.sensors.conditions import Answer


class BaseDriftSensor(BaseDriftOperator, BaseSensorOperator):
    """Wait by poking, by rescheduling or in the triggerer.

    In every mode a poke on the worker decides, inside Airflow's own loop, which applies ``soft_fail``,
    ``silent_fail`` and ``never_fail``. The triggerer may see other files or another store, so it only
    wakes the sensor.

    :param deferrable: wait in the triggerer. By default as ``[operators] default_deferrable`` says.
    :param store_conn_id: the store's connection, ``drift_default`` by default.
    """

    template_fields: Sequence[str] = ("store_conn_id",)
    # Of a deferred sensor, in seconds since the epoch.
    _deadline: float | None = None

    def __init__(
        self, *, deferrable: bool | None = None, store_conn_id: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        by_default = conf.getboolean("operators", "default_deferrable", fallback=False)
        self.deferrable = by_default if deferrable is None else deferrable
        self.store_conn_id = store_conn_id

    def condition(self) -> Condition:
        raise NotImplementedError

    def _on_declared(self) -> None:
        self.condition()

    def _on_answer(self, context: Context, answer: Answer) -> None:
        """Called after each look on the worker."""

    def execute(self, context: Context) -> Any:
        return self.execute_complete(context, deadline=time.time() + self.timeout)

    def execute_complete(self, context: Context, deadline: float, event: Any = None) -> Any:
        ti: Any = context["ti"]
        # Airflow works these out when a task ends, but a person needs them while it waits.
        for link in self.operator_extra_links if self._render_error is None else ():
            ti.xcom_push(key=link.xcom_key, value=link.get_link(self, ti_key=ti))
        self._deadline = deadline if self.deferrable else None
        return super().execute(context)

    def poke(self, context: Context) -> PokeReturnValue:
        from airflow_provider_drift.gate.options import Options
        from airflow_provider_drift.sensors.conditions import look, with_contract_read

        if self._cancel.is_set():
            raise CancelledError("The sensor was told to stop.")
        with self._without_retry_on():
            condition = with_contract_read(self.condition(), context["dag"].folder)
            # Before the look, so that it does not fail only on a day when it has to wait.
            written = _for_triggerer(condition, self._declared_secrets(self)) if self.deferrable else ""
            answer = look(condition, Options(cancel=self._cancel, **gate_settings()))
        if answer["status"] == "failed":
            raise AirflowFailException(answer["message"])
        is_met = answer["status"] == "met"
        self.log.info("%s%s", "" if is_met else "Waiting. ", answer["message"])
        self._on_answer(context, answer)
        if not is_met and self._deadline is not None:
            self._defer(written, self._deadline)
        return PokeReturnValue(is_met, answer["value"])

    def _defer(self, condition: str, deadline: float) -> NoReturn:
        from airflow_provider_drift.triggers.condition import ConditionTrigger

        if (left := deadline - time.time()) <= 0:
            raise AirflowSensorTimeout(f"The sensor has timed out after {self.timeout:g} seconds.")
        self.defer(
            trigger=ConditionTrigger(condition, self.poke_interval),
            method_name=self.execute_complete.__name__,
            kwargs={"deadline": deadline},
            timeout=timedelta(seconds=left),
        )


def _for_triggerer(condition: Condition, secrets: Secrets) -> str:
    from airflow_provider_drift.gate.serialize import Serializer

    try:
        return json.dumps(Serializer(secrets=secrets).plain(condition))
    except ConfigError as error:
        raise ConfigError(f"The sensor cannot defer: {str(error).rstrip('.')}.") from None
