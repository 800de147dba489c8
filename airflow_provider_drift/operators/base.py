"""The base of every operator and sensor: renders declarations and refuses unknown options."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.log import mask_secret

from airflow_provider_drift import compat
from airflow_provider_drift.model.declaration import is_pending
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.run import RunRef, instant
from airflow_provider_drift.model.secrets import Secrets, secrets_in
from airflow_provider_drift.operators.templating import (
    Origins,
    Pending,
    labelled,
    rendered,
    rendered_sources,
    template_text,
    xcom_args,
)

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context

REPORT_KEY = "report"


class BaseDriftOperator(compat.OperatorHooks, BaseOperator):
    """An operator whose arguments may be frozen declarations with templates and XComArgs inside."""

    # The template fields in which a path, or a dict of the arguments of ``Files``, stands for a source.
    source_fields: ClassVar[tuple[str, ...]] = ()
    ui_color = "#fdebd0"
    _render_error: Exception | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._refuse_unknown(kwargs)
        super().__init__(**kwargs)

    def _on_declared(self) -> None:
        """Called in the DAG file, once the operator is built. Not called for a mapped one."""

    @classmethod
    def _on_expanded(cls, mapped: Any) -> None:
        """Called in the DAG file, with the mapped operator."""

    def _on_built(self) -> None:
        for name in self.template_fields:
            setattr(self, name, labelled(getattr(self, name)))
        for producer in xcom_args([getattr(self, name) for name in self.template_fields]):
            self.set_upstream(producer)
        self._on_declared()

    @classmethod
    def partial(cls, **kwargs: Any) -> _Partial:  # type: ignore[override]
        """Fix the arguments that all indexes of a mapped task share."""
        cls._refuse_unknown(kwargs)
        shared = {k: labelled(v) if k in cls.template_fields else v for k, v in kwargs.items()}
        return _Partial(super().partial(**shared), cls._on_expanded)

    @classmethod
    def _refuse_unknown(cls, options: Iterable[str]) -> None:
        constructors = [vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)]
        known = [name for constructor in constructors for name in inspect.signature(constructor).parameters]
        for name in options:
            if name not in known and not name.startswith("_"):
                raise TypeError(f"{cls.__name__} has no option {name!r}. {suggest(name, known)}")

    def _render_arguments(
        self,
        parent: Any,
        names: Iterable[str],
        context: Context,
        jinja_env: jinja2.Environment,
        done: set[int],
    ) -> None:
        # A frame that several checks share is one source only while its data is one object.
        pulled: dict[int, Any] = {}

        def render(value: Any) -> Any:
            if isinstance(value, Pending):
                if id(value.value) not in pulled:
                    pulled[id(value.value)] = value, self.render_template(value, context, jinja_env)
                return pulled[id(value.value)][1]
            template = value if is_pending(value) else template_text(value, jinja_env)
            return value if template is None else self.render_template(template, context, jinja_env)

        try:
            stamp = Origins(context, jinja_env).written
            for name in names:
                value = getattr(parent, name)
                # What a mapped argument took from XCom is data, not a template.
                if value is None or id(value) in done:
                    continue
                if name in self.source_fields:
                    setattr(
                        parent, name, rendered_sources(labelled(value), render, stamp, many=name == "sources")
                    )
                else:
                    setattr(parent, name, rendered(labelled(value), render, stamp))
            # The log and the page of rendered fields show a declaration's repr, which escapes a secret.
            for spelling in self._declared_secrets(parent).spellings:
                mask_secret(spelling)
        except Exception as error:
            # Raised from here, it would end a gate before it could stop any load, and pass by `soft_fail`.
            self.log.exception("Cannot render the arguments of %s", self.task_id)
            self._render_error = error

    @staticmethod
    def _declared_secrets(task: Any) -> Secrets:
        declared = [getattr(task, name) for name in task.template_fields if name != "store_conn_id"]
        return secrets_in(declared, compat.masked_secrets())

    def _require_rendered(self) -> None:
        if self._render_error is not None:
            raise self._render_error

    @contextmanager
    def _without_retry_on(self, *errors: type[Exception]) -> Iterator[None]:
        """Fail the task without a retry on a ``ConfigError`` or one of these errors."""
        hopeless: tuple[type[Exception], ...] = (ConfigError, *errors)
        try:
            self._require_rendered()
            yield
        except hopeless as error:
            raise AirflowFailException(str(error)) from error

    @cached_property
    def _cancel(self) -> threading.Event:
        # Not made in the constructor, since Airflow copies operators and a lock cannot be copied.
        return threading.Event()

    def on_kill(self) -> None:
        # On SIGTERM, Airflow calls this and lets the task go on.
        self._cancel.set()


def run_of(context: Context) -> RunRef:
    ti: Any = context["ti"]
    return RunRef(ti.dag_id, ti.run_id, ti.task_id, ti.map_index, ti.try_number)


def logical_date_of(context: Context) -> datetime:
    """The run's logical date. A run that an asset or a person triggered may have none: then its due time."""
    due = context.get("logical_date") or getattr(context.get("dag_run"), "run_after", None)
    return instant("logical_date", due) or datetime.now(UTC)


class _Partial:
    """Airflow's ``OperatorPartial``, which calls no code of an operator when it expands it."""

    def __init__(self, partial: Any, on_expanded: Callable[[Any], None]) -> None:
        self._partial, self._on_expanded = partial, on_expanded

    def expand(self, **mapped: Any) -> Any:
        mapped = {name: _labelled_items(values) for name, values in mapped.items()}
        return self._wire(self._partial.expand(**mapped), mapped)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> Any:
        kwargs = _labelled_items(kwargs)
        return self._wire(self._partial.expand_kwargs(kwargs, strict=strict), kwargs)

    def _wire(self, task: Any, mapped: Any) -> Any:
        for producer in xcom_args([task.partial_kwargs, mapped]):
            task.set_upstream(producer)
        self._on_expanded(task)
        return task


def _labelled_items(values: Any) -> Any:
    # Airflow has to see for itself an XComArg that it maps over.
    return [v if is_pending(v) else labelled(v) for v in values] if isinstance(values, list) else values
