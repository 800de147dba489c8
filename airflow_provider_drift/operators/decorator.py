"""``@task.drift_gate``: a gate whose checks a function builds at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk.bases.decorator import DecoratedOperator

from airflow_provider_drift import compat
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.operators.gate import BaseGateOperator

if TYPE_CHECKING:
    from airflow.sdk import Context


class DecoratedGate(DecoratedOperator, BaseGateOperator):
    custom_operator_name = "@task.drift_gate"
    template_fields: Sequence[str] = (*DecoratedOperator.template_fields, *BaseGateOperator.template_fields)

    def declared(self) -> tuple[list[Any], list[Any]]:
        return [], []

    def _to_run(self, context: Context) -> tuple[list[Any], list[Any]]:
        arguments = self.determine_kwargs({**context, **self.op_kwargs})
        given = listed(self.python_callable(*self.op_args, **arguments))
        sources = [item for item in given if isinstance(item, Source)]
        return [item for item in given if not isinstance(item, Source)], sources


_GateDecorator = compat.task_decorator(DecoratedGate._on_expanded)


def drift_gate_task(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    """Make a gate of a function that returns checks, sources, or a list of both.

    It takes the options of ``DriftGateOperator``, and its output is the report.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        return _GateDecorator(
            function=function, multiple_outputs=False, operator_class=DecoratedGate, kwargs=kwargs
        )

    return decorate if python_callable is None else decorate(python_callable)
