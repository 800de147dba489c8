"""The gate operators: their base class, one for each check, and one for several checks."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift import compat
from airflow_provider_drift.model.checks import (
    BatchHealth,
    Check,
    CrossSourceConsistency,
    DatatypeValidation,
    ReferentialIntegrity,
    SchemaDrift,
)
from airflow_provider_drift.model.declaration import is_pending, listed
from airflow_provider_drift.model.errors import ConfigError, DriftError, UnreachableError, suggest
from airflow_provider_drift.model.options import GateOptions, gate_options
from airflow_provider_drift.model.phrases import portable, printable
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import STORED_KEY, instant, zone_name
from airflow_provider_drift.model.secrets import Secrets
from airflow_provider_drift.model.sources import as_source
from airflow_provider_drift.operators.base import REPORT_KEY, BaseDriftOperator, logical_date_of, run_of
from airflow_provider_drift.operators.blocking.graph import Downstream
from airflow_provider_drift.operators.blocking.tasks import BLOCKED_INDEX_KEY
from airflow_provider_drift.operators.blocking.wiring import (
    add_verdict,
    require_wiring,
    skip_unless_wired,
    verdict_id,
)
from airflow_provider_drift.operators.links import ReportLink
from airflow_provider_drift.operators.notifications import (
    AFTER_CONFIG_ERROR,
    after_block,
    after_outage,
    announce,
    describe_asset_events,
)
from airflow_provider_drift.operators.templating import Origins
from airflow_provider_drift.provider import gate_settings

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_drift.gate.options import Options, Outcome
    from airflow_provider_drift.store import Recorded


class BaseGateOperator(BaseDriftOperator):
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
    source_fields = ("source", "reference", "sources")
    operator_extra_links = (ReportLink(),)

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
        self._outcome: Outcome | None = None

    def declared(self) -> tuple[list[Any], list[Any]]:
        """The checks to run, and the sources whose contracts imply further checks."""
        raise NotImplementedError

    def _on_declared(self) -> None:
        _validate(vars(self))
        self.declared()
        if self.get_dag():
            add_verdict(self, self.let_through)

    @classmethod
    def _on_expanded(cls, mapped: Any) -> None:
        if mapped.get_dag():
            add_verdict(mapped, _task_ids(mapped.partial_kwargs.get("let_through")))

    def prepare_template(self) -> None:
        # A gate that joined its DAG after it was built.
        if verdict_id(self) not in self.dag.task_dict:
            add_verdict(self, self.let_through).prepare_template()

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        _validate(kwargs)
        if "let_through" in kwargs:
            kwargs["let_through"] = _task_ids(kwargs["let_through"])
        return super().partial(**kwargs)

    def execute(self, context: Context) -> dict[str, Any]:
        ti: Any = context["ti"]
        below = Downstream(context["dag"].task_dict[self.task_id], self.let_through)
        try:
            report, recorded = self._judge(context, below)
            # The DAG is wired for one mode, so an index cannot choose to skip by itself.
            if report.blocked and "fail" in (self.on_block, below.on_block):
                steps = after_block(ti, report, recorded)
                raise AirflowFailException(f"The batch is blocked. {_headline(report)}\n{steps}")
        except BaseException as error:
            if isinstance(error, AirflowFailException | ConfigError) or ti.try_number > ti.max_tries:
                skip_unless_wired(ti, below)
            if isinstance(error, ConfigError):
                raise AirflowFailException(f"{error}\n{AFTER_CONFIG_ERROR}") from error
            raise
        if report.blocked:
            self.log.error("%s", after_block(ti, report, recorded))
            ti.xcom_push(key=BLOCKED_INDEX_KEY, value=ti.map_index)
            skip_unless_wired(ti, below)
            # A success would announce the batch to every DAG that waits on these assets.
            self.outlets = []
        describe_asset_events(context, self.outlets, report)
        return report.to_dict()

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """OpenLineage asks for these after a failure too."""
        from airflow_provider_drift.operators.lineage import lineage_of

        return lineage_of(self._outcome)

    def _judge(self, context: Context, below: Downstream) -> tuple[Report, Recorded | None]:
        ti: Any = context["ti"]
        try:
            from airflow_provider_drift.gate.recording import record

            require_wiring(below)
            options = self._options(context, below.dag.folder)
            self._outcome = outcome = self._run(context, options)
        except BaseException as error:
            # Only our own messages are known to hold no sensitive value.
            cause = str(error) if isinstance(error, DriftError) else type(error).__name__
            cause = portable(Secrets(compat.masked_secrets()).hide(cause))
            ti.xcom_push(key=REPORT_KEY, value=Report(True, [], [], {}).to_dict() | {"error": cause})
            raise
        report = outcome.report
        (self.log.error if report.blocked else self.log.info)("%s", report)
        ti.xcom_push(key=REPORT_KEY, value=report.to_dict())
        recorded = None
        if self.persist:
            recorded = record(outcome, options)
            # By this an API server that has another store can tell that it lacks the report.
            ti.xcom_push(key=STORED_KEY, value=True)
            announce(context, listed(self.notify), report, recorded, self.log)
        if report.unreachable:
            raise UnreachableError(f"A source cannot be reached. {_headline(report)}\n{after_outage(ti)}")
        return report, recorded

    def _run(self, context: Context, options: Options) -> Outcome:
        from airflow_provider_drift.gate.run import run_gate

        checks, sources = Origins(context).computed(self._to_run(context))
        return run_gate(checks, sources, options)

    def _to_run(self, context: Context) -> tuple[list[Any], list[Any]]:
        return self.declared()

    def _options(self, context: Context, base_dir: str) -> Options:
        from airflow_provider_drift.gate.options import Options

        self._require_rendered()
        _validate(vars(self))
        stated = gate_options(vars(self))
        return Options(
            **stated | gate_settings(**stated),
            store_conn_id=self.store_conn_id,
            base_dir=base_dir,
            persist=self.persist,
            run=run_of(context),
            logical_date=logical_date_of(context),
            zone=zone_name(context["dag"].timezone),
            interval_end=instant("data_interval_end", context.get("data_interval_end")),
            cancel=self._cancel,
        )


def _task_ids(tasks: Any) -> list[str]:
    return [getattr(getattr(task, "operator", task), "task_id", task) for task in listed(tasks)]


def _validate(options: dict[str, Any]) -> None:
    if (mode := options.get("on_block", "fail")) not in ("fail", "skip"):
        raise ConfigError(f"Unknown on_block {mode!r}. {suggest(mode, ['fail', 'skip'])}")
    # The number of samples is checked in the run, once the configuration has had its say.
    GateOptions(**gate_options(options | {"samples": 0}))
    if options.get("notify") and not options.get("persist", True):
        raise ConfigError("notify needs persist=True, since only the store knows which issues are new.")
    if not all(map(callable, listed(options.get("notify")))):
        raise ConfigError("notify takes Airflow notifiers, or functions of the task's context.")


def _headline(report: Report) -> str:
    if not report.issues:
        return "The severity filter hides the issues that block it."
    worst = max(report.issues, key=lambda i: (i.kind == "connection", not i.waiver, i.severity.rank))
    others = len(report.issues) - 1
    return printable(worst.message) + (f" (and {others} more in the report above)" if others else "")


class DriftGateOperator(BaseGateOperator):
    """Give one verdict on several checks, reading each source once.

    :param checks: the checks to run.
    :param sources: sources to put through every check that their contracts imply.
    :param write_to: a file or folder to write the first of ``sources`` to, once it has passed.
    """

    template_fields: Sequence[str] = ("checks", "sources", "write_to", *BaseGateOperator.template_fields)

    def __init__(self, *, checks: Any = (), sources: Any = (), write_to: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.checks = _settled(checks)
        self.sources = _settled(sources)
        self.write_to = write_to

    def declared(self) -> tuple[list[Any], list[Any]]:
        checks, sources = listed(self.checks), listed(self.sources)
        if not checks and not sources:
            raise ConfigError(f"The gate {self.task_id!r} has nothing to check. Give it checks or sources.")
        for check in checks:
            if not isinstance(check, Check) and not is_pending(check):
                raise ConfigError(f"checks takes checks such as SchemaDrift(source), not {check!r}.")
        if self.write_to is not None:
            if not sources:
                raise ConfigError("write_to= writes the first of sources=. Give that, or give it to a check.")
            checks.append(DatatypeValidation(sources[0], write_to=self.write_to))
        return checks, [as_source(source) for source in sources]


def _settled(given: Any) -> Any:
    # Airflow knows by its identity a value that came from XCom and is not to be rendered.
    return given if is_pending(given) or isinstance(given, list | dict | str) else listed(given)


class SchemaDriftOperator(BaseGateOperator):
    """Compare each file's fields and types with the contract.

    :param source: what to check.
    :param sample_files: check a repeatable sample of this many files instead of all.
    :param sample_rows: how many of a text file's first rows show its types.
    :param allow_empty: let JSON with no records pass, although it shows no fields.
    """

    template_fields: Sequence[str] = (*SchemaDrift.template_fields, *BaseGateOperator.template_fields)

    def __init__(
        self,
        *,
        source: Any,
        sample_files: int | None = None,
        sample_rows: int = SchemaDrift.sample_rows,
        allow_empty: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.sample_files = sample_files
        self.sample_rows = sample_rows
        self.allow_empty = allow_empty

    def declared(self) -> tuple[list[Any], list[Any]]:
        options = {name: getattr(self, name) for name in ("sample_files", "sample_rows", "allow_empty")}
        return [SchemaDrift(self.source, **options)], []


class _RowCheckOperator(BaseGateOperator):
    def __init__(
        self, *, source: Any, allow_empty: bool = False, evidence: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.allow_empty = allow_empty
        self.evidence = evidence

    def _one(self, check: type[Check], *options: str) -> tuple[list[Any], list[Any]]:
        given = {name: getattr(self, name) for name in ("source", "allow_empty", "evidence", *options)}
        return [check(**given)], []


class DatatypeValidationOperator(_RowCheckOperator):
    """Check every value against its field.

    :param source: what to check.
    :param inherit: where the types come from: ``"contract"``, ``"source"``, ``"none"``, or a target.
    :param validate: with False, only the columns that ask for it are checked.
    :param columns: by name, a type, a switch for validation, or a ``Column``.
    :param conversions: cells of the conversion matrix to override.
    :param split: write good and rejected rows apart instead of rejecting the batch whole.
    :param write_to: a file or folder to write the whole batch to, once it has passed.
    :param mode: how the batch will be loaded into the table of ``inherit``.
    :param allow_empty: let a source with no rows pass.
    :param evidence: a file to write every offending row to.
    """

    template_fields: Sequence[str] = (
        *DatatypeValidation.template_fields,
        "write_to",
        *BaseGateOperator.template_fields,
    )

    def __init__(
        self,
        *,
        inherit: Any = "contract",
        validate: bool = True,
        columns: Any = None,
        conversions: dict[tuple[str, str], str] | None = None,
        split: Any = None,
        write_to: Any = None,
        mode: str = "append",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.inherit = inherit
        self.validate = validate
        self.columns = columns
        self.conversions = conversions
        self.split = split
        self.write_to = write_to
        self.mode = mode

    def declared(self) -> tuple[list[Any], list[Any]]:
        return self._one(
            DatatypeValidation, "inherit", "validate", "columns", "conversions", "split", "write_to", "mode"
        )


class BatchHealthOperator(_RowCheckOperator):
    """Judge the batch as a whole: by stated limits, and by the source's earlier batches that passed.

    :param source: what to check.
    :param min_rows: the fewest rows that pass. It takes the place of the learned lower limit.
    :param max_rows: the most rows that pass. It takes the place of the learned upper limit.
    :param fresh: by column, how far its newest time may lie before the end of the run's data interval.
    :param allow_repeat: let a batch pass that has the same content as another date's.
    :param learn: with False, only the stated limits count, and earlier batches do not.
    :param allow_empty: let a source with no rows pass.
    :param evidence: a file to write the rows to whose time in a column of ``fresh`` cannot be read.
    """

    template_fields: Sequence[str] = (*BatchHealth.template_fields, *BaseGateOperator.template_fields)

    def __init__(
        self,
        *,
        min_rows: int | None = None,
        max_rows: int | None = None,
        fresh: dict[str, timedelta] | None = None,
        allow_repeat: bool = False,
        learn: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.min_rows = min_rows
        self.max_rows = max_rows
        self.fresh = fresh
        self.allow_repeat = allow_repeat
        self.learn = learn

    def declared(self) -> tuple[list[Any], list[Any]]:
        return self._one(BatchHealth, "min_rows", "max_rows", "fresh", "allow_repeat", "learn")


class _KeyCheckOperator(_RowCheckOperator):
    template_fields: Sequence[str] = (
        *ReferentialIntegrity.template_fields,
        *BaseGateOperator.template_fields,
    )

    def __init__(self, *, reference: Any, on: Any, complete: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reference = reference
        self.on = on
        self.complete = complete


class ReferentialIntegrityOperator(_KeyCheckOperator):
    """Find source rows whose key the reference lacks.

    :param source: what to check.
    :param reference: the source that holds the known keys.
    :param on: the key: a name, a list, or a dict from the source's name to the reference's.
    :param complete: also demand a source row for every row of the reference.
    :param allow_empty: let a source with no rows pass.
    :param evidence: a file to write every offending row to.
    """

    def declared(self) -> tuple[list[Any], list[Any]]:
        return self._one(ReferentialIntegrity, "reference", "on", "complete")


class CrossSourceConsistencyOperator(_KeyCheckOperator):
    """Find rows on whose values two sources disagree.

    It takes the arguments of ``ReferentialIntegrityOperator``, and these:

    :param columns: what to compare, given like ``on``.
    :param tolerance: the largest difference that is no conflict: a number, a ``timedelta``, or a dict of
        those by column.
    """

    def __init__(self, *, columns: Any, tolerance: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns = columns
        self.tolerance = tolerance

    def declared(self) -> tuple[list[Any], list[Any]]:
        return self._one(CrossSourceConsistency, "reference", "on", "complete", "columns", "tolerance")
