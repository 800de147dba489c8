"""Checking a source and loading it as one step. ``run_load`` is the same as a function."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from airflow_provider_drift.connections import require_connection
from airflow_provider_drift.gate.options import LEAST_MEMORY, Options, Outcome, usable_memory
from airflow_provider_drift.gate.recording import record
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.load.evolve import fit_table
from airflow_provider_drift.load.ledger import Delivery, rows_digest
from airflow_provider_drift.load.write import Written, write_batch
from airflow_provider_drift.model.checks import BatchHealth
from airflow_provider_drift.model.errors import ConfigError, UnreachableError, UnreadableError
from airflow_provider_drift.model.issue import CRITICAL, WARNING, Issue, IssueKind
from airflow_provider_drift.model.loads import LOAD_OPTIONS, LoadTask
from airflow_provider_drift.model.phrases import short_name, stem
from airflow_provider_drift.model.report import Coverage, Loaded, Pinned, Report
from airflow_provider_drift.model.sources import Table
from airflow_provider_drift.scan.batch import CheckedBatch
from airflow_provider_drift.scan.output_text import CannotHoldError
from airflow_provider_drift.targets.base import DATABASES, open_target


def run_load(source: Any, target: Table, **options: Any) -> Report:
    """Check a source and load it into a table. All of the batch arrives, or none.

    It takes the options of ``LoadTask`` and of ``run_checks``. ``report.loaded`` counts the rows written.
    """
    task = LoadTask(source, target, **{name: options.pop(name) for name in LOAD_OPTIONS if name in options})
    stated = Options.of_call("run_load", options)
    outcome = check_and_load(task, stated)
    if stated.persist:
        record(outcome, stated)
    return outcome.report


def check_and_load(task: LoadTask, options: Options) -> Outcome:
    if options.engine not in (None, "embedded"):
        raise ConfigError("A load runs on the embedded engine. For another, use a gate with write_to=.")
    if (kind := require_connection(str(task.target.conn_id)).conn_type) not in DATABASES:
        raise ConfigError(
            f"A load writes to PostgreSQL, MariaDB, MySQL or SQLite, not to {kind!r}. "
            "Let a gate write Parquet with write_to=, and hand that to the warehouse's own loader."
        )
    # Writing takes most of the time, so keys that spill sooner cost little.
    memory = options.memory_limit or max(LEAST_MEMORY, usable_memory(None) // 2)
    return _Loader(task, replace(options, engine="embedded", memory_limit=memory)).run()


class _Loader:
    def __init__(self, task: LoadTask, options: Options) -> None:
        self._task, self._options, self._started = task, options, time.monotonic()
        self._load, self._checks, self._sources = task.planned()
        if task.allow_repeat:
            self._checks = [
                replace(one, allow_repeat=True)
                if isinstance(one, BatchHealth) and one.source == self._load.source
                else one
                for one in self._checks
            ]
        self._facts: dict[str, Any] = {}
        self._columns: dict[str, str] = {}
        self._outage: str | None = None

    def run(self) -> Outcome:
        self._fit_table()
        outcome, has_unasked = self._attempt(asks_target=False)
        # A contract with auto_accept may have changed during that attempt.
        if outcome.report.blocked and self._task.evolve and self._fit_table():
            outcome, has_unasked = self._attempt(asks_target=False)
        # Only now is it worth asking the target which rows it refuses.
        if outcome.report.blocked and has_unasked and not outcome.report.unreachable:
            outcome, _ = self._attempt(asks_target=True)
        return outcome

    def _fit_table(self) -> bool:
        """Return whether the table was changed."""
        task = self._task
        if self._load.source.contract is None:
            return False
        try:
            fit = fit_table(
                self._load.source, task.target, self._options, evolve=task.evolve, confirm=task.confirm
            )
        except UnreachableError as error:
            # The checks still run, so that their findings are shown.
            self._outage = f"{task.target.name} could not be compared with the contract: {error}"
            return False
        self._columns = fit.columns
        facts = {"ddl": [*self._facts.get("ddl", ()), *fit.applied], "pending_ddl": fit.pending}
        self._facts = {name: found for name, found in facts.items() if found}
        return bool(fit.applied)

    def _attempt(self, *, asks_target: bool) -> tuple[Outcome, bool]:
        """Also return whether the target's constraints may explain a block."""
        former_rejects = self._load.source if self._task.loads_rejects else None
        with tempfile.TemporaryDirectory(prefix="drift-load-") as folder:
            batch = CheckedBatch(
                Path(folder),
                asks_target=asks_target,
                former_rejects=former_rejects,
                known_columns=self._columns,
            )
            # The gate ends first, since in SQLite its snapshot would keep the load from committing.
            outcome = run_gate(self._checks, self._sources, replace(self._options, batch=batch))
            if outcome.store_failure:
                raise outcome.store_failure
            if self._outage and not outcome.report.unreachable:
                return self._concluded(outcome, {}, IssueKind.CONNECTION, self._outage), False
            if outcome.report.blocked:
                return self._concluded(outcome, {}), batch.has_unasked
            try:
                written = self._write(outcome, batch)
            except UnreachableError as error:
                said = f"{error}. A retry is safe: it finds out whether the load was committed"
                return self._concluded(outcome, {}, IssueKind.CONNECTION, said), False
            except (UnreadableError, CannotHoldError) as error:
                cause = "the database's message may quote a sensitive value" if batch.is_sensitive else error
                said = f"{self._task.target.name} did not take the batch: {cause}"
                return self._concluded(outcome, {}, IssueKind.NOT_LOADED, said), batch.has_unasked
        facts = written.facts
        if written.computed:
            self._coverage(outcome)["notes"].append(
                f"The table computes {', '.join(written.computed)} itself, so the batch's were left out."
            )
        if "rows" in facts and (rejected := self._load.split.rejected) is not None:
            facts = facts | {"rejected": batch.rejected_rows}
            facts |= {"rejected_table": rejected.table} if isinstance(rejected, Table) else {}
        return self._concluded(outcome, facts, IssueKind.REPEATED_BATCH, written.repeat), False

    def _name(self, outcome: Outcome) -> str:
        """Of the source, in the manifest."""
        manifest, check = outcome.report.manifest.items(), self._coverage(outcome)["check"]
        return next(name for name, pinned in manifest if check in pinned["source"]["checks"])

    def _coverage(self, outcome: Outcome) -> Coverage:
        check = outcome.secrets.hide(self._load.name)
        return next(entry for entry in outcome.report.coverage if entry["check"] == check)

    def _write(self, outcome: Outcome, batch: CheckedBatch) -> Written:
        if batch.fields is None or batch.good_rows + batch.rejected_rows != self._coverage(outcome)["rows"]:
            raise UnreadableError("not every row could be read in the table's types")
        pinned = outcome.report.manifest[self._name(outcome)]
        parts = _parts(pinned, batch)
        shape = (
            ([field.name for field in batch.fields], batch.good_rows) if self._task.mode == "merge" else None
        )
        target = open_target(self._task.target, self._options.cancel, writes=True)
        assert target is not None
        with closing(target):
            delivery = Delivery(parts, self._caller(), shape)
            labels = _labels(pinned, len(parts))
            return write_batch(
                target, self._load, batch, delivery, labels, allow_repeat=self._task.allow_repeat
            )

    def _caller(self) -> str | None:
        if (run := self._options.run) is None:
            return (
                f"the call for {self._options.logical_date.isoformat()}" if self._options.is_dated else None
            )
        index = f"[{run.map_index}]" if run.map_index >= 0 else ""
        return f"{run.dag_id}.{run.task_id}{index} in {run.run_id}"

    def _concluded(
        self, outcome: Outcome, facts: dict[str, Any], kind: IssueKind | None = None, said: str | None = None
    ) -> Outcome:
        """:param facts: empty if the batch is not in the table."""
        report, name, target = outcome.report, self._name(outcome), self._task.target
        hide, issues = outcome.secrets.hide, report.issues
        if kind and said:
            source = report.manifest[name]["source"]["name"]
            details = (
                {} if facts or kind is IssueKind.CONNECTION else {"holds_back": "the writing of every row"}
            )
            message = hide(f"{stem(source)}: {said}.")
            issue = Issue(
                kind, WARNING if facts else CRITICAL, source, message, hide(self._load.name), details=details
            )
            if kind is IssueKind.REPEATED_BATCH:
                # BatchHealth has let it pass, so the table's own account of the repeat is the one to act on.
                issues = [one for one in issues if (one.kind, one.source) != (kind, source)]
            issues = [*issues, issue] if facts else [issue, *issues]
        load = {"table": target.table, "conn_id": target.conn_id, "mode": self._task.mode, "rows": 0}
        pinned = report.manifest[name] | {"load": cast(Loaded, hide(load | facts | self._facts))}
        report = replace(
            report,
            blocked=not facts,
            issues=issues,
            manifest=report.manifest | {name: pinned},
            seconds=time.monotonic() - self._started,
        )
        return replace(outcome, report=report)


def _parts(pinned: Pinned, batch: CheckedBatch) -> dict[str, str]:
    if batch.files is not None:
        return batch.files
    location, offsets = " ".join(pinned["location"]), pinned.get("details", {}).get("offsets", {})
    # A range of a topic that starts where an earlier one did has that one's messages again.
    starts = [
        f"{location} {partition} {start}" for partition, (start, stop) in offsets.items() if stop > start
    ]
    return {location: rows_digest(batch.all_rows())} | dict(zip(starts, starts, strict=True))


def _labels(pinned: Pinned, parts: int) -> Sequence[str]:
    """From the manifest, in which secrets are masked. After a split it lists the good output instead."""
    files = [] if "good" in pinned.get("details", {}) else pinned.get("files", [])
    return [short_name(file["path"]) for file in files] or [short_name(pinned["location"][0])] * parts
