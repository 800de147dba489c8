"""What every gate operator does around its checks."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from airflow.sdk import BaseOperator, SkipMixin
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_drift.model.checks import require_positive
from airflow_provider_drift.model.declaration import is_pending, listed
from airflow_provider_drift.model.errors import ConfigError, DriftError, UnreachableError, suggest
from airflow_provider_drift.model.issue import Severity
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.model.sources import as_source
from airflow_provider_drift.operators.announcing import announce, describe_asset_events
from airflow_provider_drift.operators.downstream import Downstream
from airflow_provider_drift.operators.links import ReportLink
from airflow_provider_drift.operators.skipping import skip_now, skip_when_done
from airflow_provider_drift.operators.templating import Pending, labelled, rendered, template_text, xcom_args
from airflow_provider_drift.operators.wiring import DriftGuard, add_verdict, verdict_id
from airflow_provider_drift.provider import setting

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context

    from airflow_provider_drift.gate.options import Options, Outcome

REPORT_KEY = "report"


class BaseGateOperator(BaseOperator, SkipMixin):
    """Run checks, publish the report, and stop the tasks downstream unless the batch passes.

    :param fail_on: the lowest severity that blocks.
    :param on_block: ``"fail"`` fails the task without retry; ``"skip"`` quietly skips all that follows.
    :param let_through: ids of downstream tasks that load nothing and follow their own trigger rule.
    :param persist: record the issues in the store.
    :param store_conn_id: the store's connection, ``drift_default`` by default.
    :param engine: where the checks run.
    :param severity: report and store only issues of this severity, or of these. The verdict is unchanged.
    :param severities: other severities than the default, by kind, by field, or by ``"kind:field"``.
    :param notify: notifiers or functions, called once when issues open or reopen.
    :param samples: how many offending rows each issue shows.
    :param memory_limit: for the embedded engine, such as ``"2GB"``. Beyond it, it spills to disk.
    :param threads: for the embedded engine.
    """

    template_fields: Sequence[str] = ("store_conn_id", "engine")
    ui_color = "#fdebd0"
    operator_extra_links = (ReportLink(),)
    # The scheduler reads the list of skipped tasks only with this flag, or, for a mapped task, the mixin.
    inherits_from_skipmixin = True

    def __init__(
        self,
        *,
        fail_on: str = "critical",
        on_block: Literal["fail", "skip"] = "fail",
        let_through: Any = (),
        persist: bool = True,
        store_conn_id: str | None = None,
        engine: Any = None,
        severity: Any = None,
        severities: dict[str, str] | None = None,
        notify: Any = (),
        samples: int | None = None,
        memory_limit: str | None = None,
        threads: int | None = None,
        **kwargs: Any,
    ) -> None:
        _refuse_unknown(type(self), kwargs)
        super().__init__(**kwargs)
        self.fail_on = fail_on
        self.on_block = on_block
        self.let_through = _task_ids(let_through)
        self.persist = persist
        self.store_conn_id = store_conn_id
        self.engine = engine
        self.severity = severity
        self.severities = severities
        self.notify = notify
        self.samples = samples
        self.memory_limit = memory_limit
        self.threads = threads
        self._render_error: Exception | None = None
        self._outcome: Outcome | None = None

    def declared(self) -> tuple[list[Any], list[Any]]:
        """The checks to run, and the sources whose contracts imply further checks."""
        raise NotImplementedError

    def _set_xcomargs_dependencies(self) -> None:
        # Airflow calls this after the last constructor, and not when it builds one index of a mapped task.
        for name in self.template_fields:
            setattr(self, name, labelled(getattr(self, name)))
        _validate(vars(self))
        self.declared()
        for producer in xcom_args([getattr(self, name) for name in self.template_fields]):
            self.set_upstream(producer)
        if self.get_dag():
            add_verdict(self, self.let_through)

    def prepare_template(self) -> None:
        # A gate that joined its DAG after it was built.
        if verdict_id(self) not in self.dag.task_dict:
            add_verdict(self, self.let_through).prepare_template()

    @classmethod
    def partial(cls, **kwargs: Any) -> _PartialGate:  # type: ignore[override]
        """Fix the arguments that all indexes of a mapped gate share."""
        _refuse_unknown(cls, kwargs)
        _validate(kwargs)
        if "let_through" in kwargs:
            kwargs["let_through"] = _task_ids(kwargs["let_through"])
        shared = {k: labelled(v) if k in cls.template_fields else v for k, v in kwargs.items()}
        return _PartialGate(super().partial(**shared))

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Context,
        jinja_env: jinja2.Environment,
        seen_oids: set[int],
    ) -> None:
        def render(value: Any) -> Any:
            if text := template_text(value, jinja_env):
                return self.render_template(text, context, jinja_env)
            is_live = is_pending(value) or (hasattr(value, "protocol") and not isinstance(value, type))
            return self.render_template(value, context, jinja_env) if is_live else value

        def source(value: Any) -> Any:
            if not isinstance(value, Pending):
                return rendered(as_source(value), render)
            given = render(value)
            return as_source({"name": value.label} | (given if isinstance(given, dict) else {"path": given}))

        try:
            for name in template_fields:
                value = getattr(parent, name)
                # What a mapped argument took from XCom is data, not a template.
                if value is None or id(value) in seen_oids:
                    continue
                value = labelled(value)
                if name in ("source", "reference"):
                    value = source(value)
                elif name == "sources" and not is_pending(value):
                    value = [source(item) for item in listed(value)]
                else:
                    value = rendered(value, render)
                setattr(parent, name, value)
        except Exception as error:
            # Raised from here, it would end the task before it could stop any load.
            self.log.exception("Cannot render the arguments of %s", self.task_id)
            self._render_error = error

    def execute(self, context: Context) -> dict[str, Any]:
        # Not made in the constructor, since Airflow copies operators and a lock cannot be copied.
        self._cancel = threading.Event()
        ti: Any = context["ti"]
        below = Downstream(context["dag"].task_dict[self.task_id], self.let_through)
        held = [task for task in below.to_skip_on_failure() if not isinstance(task, DriftGuard)]
        if held:
            # Closed until the batch passes, so that it stays closed if the worker dies.
            skip_when_done(ti, held)
        try:
            report = self._judge(context, below)
            if report.blocked and self.on_block == "fail":
                raise AirflowFailException(f"The batch is blocked. {_headline(report)}")
        except BaseException as error:
            # A skipped task would stay skipped after a retry that passes.
            if isinstance(error, AirflowFailException | ConfigError) or ti.try_number > ti.max_tries:
                skip_now(ti, held, below)
            if isinstance(error, ConfigError):
                raise AirflowFailException(str(error)) from error
            raise
        if report.blocked:
            self._short_circuit(ti, below)
            return report.to_dict()
        if held:
            skip_when_done(ti, [])
        describe_asset_events(context, self.outlets, report)
        return report.to_dict()

    def on_kill(self) -> None:
        if hasattr(self, "_cancel"):
            self._cancel.set()

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """OpenLineage asks for these after a failure too."""
        from airflow_provider_drift.operators.lineage import lineage_of

        return lineage_of(self._outcome)

    def _judge(self, context: Context, below: Downstream) -> Report:
        ti: Any = context["ti"]
        try:
            from airflow_provider_drift.gate.execution import run_gate
            from airflow_provider_drift.gate.recording import record

            below.validate()
            options = self._options(context, below.dag.folder)
            self._outcome = outcome = run_gate(*self._to_run(context), options)
        except BaseException as error:
            # Only our own messages are known to hold no sensitive value.
            cause = str(error) if isinstance(error, DriftError) else type(error).__name__
            ti.xcom_push(key=REPORT_KEY, value=Report(True, [], [], {}).to_dict() | {"error": cause})
            raise
        report = outcome.report
        (self.log.error if report.blocked else self.log.info)("%s", report)
        ti.xcom_push(key=REPORT_KEY, value=report.to_dict())
        if self.persist:
            announce(context, listed(self.notify), report, record(outcome, options), self.log)
        if report.unreachable:
            raise UnreachableError(f"A source cannot be reached. {_headline(report)}")
        return report

    def _to_run(self, context: Context) -> tuple[list[Any], list[Any]]:
        return self.declared()

    def _options(self, context: Context, base_dir: str) -> Options:
        from airflow_provider_drift.gate.options import Options

        ti: Any = context["ti"]
        if self._render_error is not None:
            raise self._render_error
        _validate(vars(self))
        return Options(
            fail_on=self.fail_on,
            engine=self.engine,
            severity=self.severity,
            severities=self.severities,
            samples=int(setting("samples", self.samples)),
            memory_limit=setting("memory_limit", self.memory_limit),
            threads=None if (threads := setting("threads", self.threads)) is None else int(threads),
            store_conn_id=self.store_conn_id,
            base_dir=base_dir,
            persist=self.persist,
            run=RunRef(ti.dag_id, ti.run_id, ti.task_id, ti.map_index, ti.try_number),
            cancel=self._cancel,
        )

    def _short_circuit(self, ti: Any, below: Downstream) -> None:
        # Another index may still fail, and the run must then end red.
        tasks = [t for t in below.stoppable if ti.map_index < 0 or t.task_id != verdict_id(self)]
        self.log.info("Skipping %s.", ", ".join(task.task_id for task in tasks) or "nothing")
        skip_when_done(ti, tasks)
        skip_now(ti, tasks, below)
        # A success would announce the batch to every DAG that waits on these assets.
        self.outlets = []
        if ti.map_index >= 0 and not all(map(below.shares_index, tasks)):
            # The scheduler reads no index's list for these. Below a green gate, clearing would run them.
            raise AirflowSkipException("The batch is blocked.")


class _PartialGate:
    """Airflow's ``OperatorPartial``, which calls no code of an operator when it expands it."""

    def __init__(self, partial: Any) -> None:
        self._partial = partial

    def expand(self, **mapped: Any) -> Any:
        mapped = {name: _labelled_items(values) for name, values in mapped.items()}
        return self._wire(self._partial.expand(**mapped), mapped)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> Any:
        kwargs = _labelled_items(kwargs)
        return self._wire(self._partial.expand_kwargs(kwargs, strict=strict), kwargs)

    def _wire(self, gate: Any, mapped: Any) -> Any:
        for producer in xcom_args([gate.partial_kwargs, mapped]):
            gate.set_upstream(producer)
        if gate.get_dag():
            add_verdict(gate, gate.partial_kwargs.get("let_through", ()))
        return gate


def _labelled_items(values: Any) -> Any:
    # Airflow has to see for itself an XComArg that it maps over.
    return [v if is_pending(v) else labelled(v) for v in values] if isinstance(values, list) else values


def _task_ids(tasks: Any) -> list[str]:
    return [getattr(getattr(task, "operator", task), "task_id", task) for task in listed(tasks)]


def _validate(options: dict[str, Any]) -> None:
    if (mode := options.get("on_block", "fail")) not in ("fail", "skip"):
        raise ConfigError(f"Unknown on_block {mode!r}. {suggest(mode, ['fail', 'skip'])}")
    Severity.parse_filter([options.get("fail_on", "critical"), *(options.get("severities") or {}).values()])
    Severity.parse_filter(options.get("severity"))
    require_positive(threads=options.get("threads"))
    if options.get("notify") and not options.get("persist", True):
        raise ConfigError("notify needs persist=True, since only the store knows which issues are new.")
    if not all(map(callable, listed(options.get("notify")))):
        raise ConfigError("notify takes Airflow notifiers, or functions of the task's context.")


def _refuse_unknown(operator: type, options: Iterable[str]) -> None:
    constructors = [vars(cls)["__init__"] for cls in operator.__mro__ if "__init__" in vars(cls)]
    known = [name for constructor in constructors for name in inspect.signature(constructor).parameters]
    for name in options:
        if name not in known and not name.startswith("_"):
            raise TypeError(f"{operator.__name__} has no option {name!r}. {suggest(name, known)}")


def _headline(report: Report) -> str:
    if not report.issues:
        return "The severity filter hides the issues that block it."
    worst = max(report.issues, key=lambda i: (i.kind == "connection", not i.waiver, i.severity.rank))
    others = len(report.issues) - 1
    return worst.message + (f" (and {others} more in the report above)" if others else "")
