"""What every sensor does around its condition."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, PokeReturnValue
from airflow.sdk.configuration import conf
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_drift.model.conditions import Condition
from airflow_provider_drift.model.declaration import is_pending
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.operators.templating import labelled, rendered, template_text, xcom_args

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context

    from airflow_provider_drift.gate.watching import Answer


class BaseDriftSensor(BaseSensorOperator):
    """Wait by poking, by rescheduling or in the triggerer.

    :param deferrable: wait in the triggerer. By default as ``[operators] default_deferrable`` says.
    :param store_conn_id: the store's connection, ``drift_default`` by default.
    """

    template_fields: Sequence[str] = ("store_conn_id",)

    def __init__(
        self, *, deferrable: bool | None = None, store_conn_id: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        by_default = conf.getboolean("operators", "default_deferrable", fallback=False)
        self.deferrable = by_default if deferrable is None else deferrable
        self.store_conn_id = store_conn_id

    def condition(self) -> Condition:
        raise NotImplementedError

    def _set_xcomargs_dependencies(self) -> None:
        # Airflow calls this after the last constructor.
        for name in self.template_fields:
            setattr(self, name, labelled(getattr(self, name)))
        self.condition()
        for producer in xcom_args([getattr(self, name) for name in self.template_fields]):
            self.set_upstream(producer)

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Context,
        jinja_env: jinja2.Environment,
        seen_oids: set[int],
    ) -> None:
        def render(value: Any) -> Any:
            template = value if is_pending(value) else template_text(value, jinja_env)
            return value if template is None else self.render_template(template, context, jinja_env)

        for name in template_fields:
            # What a mapped argument took from XCom is data, not a template.
            if id(value := getattr(parent, name)) not in seen_oids:
                setattr(parent, name, rendered(labelled(value), render))

    def poke(self, context: Context) -> PokeReturnValue:
        from airflow_provider_drift.gate.watching import look

        self._cancel = threading.Event()
        try:
            return self._heed(look(self._prepared(context), self._cancel))
        except ConfigError as error:
            raise self._failure(str(error)) from None

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        from airflow_provider_drift.gate.plain import Writer
        from airflow_provider_drift.triggers.condition import ConditionTrigger

        try:
            # Before the first look, so that it does not fail only on a day when it has to wait.
            condition = json.dumps(Writer().plain(self._prepared(context)))
        except ConfigError as error:
            raise self._failure(f"The sensor cannot defer: {str(error).rstrip('.')}.") from None
        if first := self.poke(context):
            return first.xcom_value
        return self.defer(
            trigger=ConditionTrigger(condition, self.poke_interval),
            method_name=self.execute_complete.__name__,
            timeout=timedelta(seconds=self.timeout),
        )

    def execute_complete(self, context: Context, event: str) -> Any:
        return self._heed(json.loads(event)).xcom_value

    def on_kill(self) -> None:
        if hasattr(self, "_cancel"):
            self._cancel.set()

    def _prepared(self, context: Context) -> Condition:
        from airflow_provider_drift.gate.watching import with_contract_read

        return with_contract_read(self.condition(), context["dag"].folder)

    def _heed(self, answer: Answer) -> PokeReturnValue:
        if answer["status"] == "failed":
            raise self._failure(answer["message"])
        is_met = answer["status"] == "met"
        self.log.info("%s%s", "" if is_met else "Waiting. ", answer["message"])
        return PokeReturnValue(is_met, answer["value"])

    def _failure(self, message: str) -> BaseException:
        # Airflow applies these flags only to what is raised in its own loop of pokes.
        return (AirflowSkipException if self.soft_fail or self.never_fail else AirflowFailException)(message)
