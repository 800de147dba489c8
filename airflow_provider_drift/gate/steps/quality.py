"""The part of a validation that runs an imported contract's queries, and names the rules left unchecked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from sqlglot import exp

from airflow_provider_drift.checks.keys import named
from airflow_provider_drift.checks.plan import KeptColumn, Validation
from airflow_provider_drift.checks.validation import without_rules
from airflow_provider_drift.contracts.quality.entries import arguments_of, meets, spelled
from airflow_provider_drift.contracts.quality.plan import MetricQuery
from airflow_provider_drift.contracts.quality.sql import ROWS
from airflow_provider_drift.dialects.base import column
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.plan.quality import QualityPlan, no_rows
from airflow_provider_drift.gate.steps.base import Pass, Step
from airflow_provider_drift.model.checks import BatchHealth
from airflow_provider_drift.model.errors import ResourceError
from airflow_provider_drift.model.issue import CRITICAL, MASK, Issue, IssueKind, Severity
from airflow_provider_drift.model.phrases import clipped, counted
from airflow_provider_drift.scan.duckdb import connect_confined
from airflow_provider_drift.sources.threads import interruptibly


class QualityRun:
    def __init__(self, quality: QualityPlan, validation: Validation, pass_: Pass, options: Options) -> None:
        self._quality, self._validation, self._pass = quality, validation, pass_
        self.issues: list[Issue] = []
        # By name, the reasons.
        self._unchecked = dict(quality.unchecked)
        self._queries: dict[str, MetricQuery] = {}
        self._kept: dict[str, KeptColumn] = {}
        view = validation.name if validation.transforms else None
        for name, query in quality.queries.items():
            if cause := self._obstacle_to(query, options):
                self._unchecked[name] = cause
                continue
            self._queries[name] = query
            for path in query.paths:
                chain = tuple(map(without_rules, validation.contract.paths[path]))
                self._kept[path] = KeptColumn(chain, view=view)
                pass_.plan.keep(self._kept[path])

    def _obstacle_to(self, query: MetricQuery, options: Options) -> str | None:
        if options.batch and self._pass.plan.source == options.batch.former_rejects:
            return "rejected rows are no whole batch"
        if query.paths and (self._pass.engine.name == "spark" or options.engine == "database"):
            return "only the embedded engine runs a query of all rows"
        return None if all(map(self._validation.is_on, query.paths)) else "validation is off for a column"

    @property
    def paths(self) -> frozenset[str]:
        return frozenset(self._kept)

    @property
    def outcomes(self) -> dict[str, str | None]:
        """By name, why a rule was not checked. None for a query that ran."""
        return {**dict.fromkeys(self._queries), **self._unchecked}

    def run(self, steps: Sequence[Step[Any]]) -> None:
        findings, source = self._pass.scan.findings, self._pass.plan.source
        running = [replace(s.check, allow_empty=False) for s in steps if isinstance(s.check, BatchHealth)]
        if any(check not in running for check in self._quality.health_checks(source)):
            cause = "a limit of the batch is checked only for the contract of a source in sources="
            self._unchecked |= dict.fromkeys(self._quality.limits, cause)
        # These block as missing, and no waiver lifts that.
        lacking = {
            key.field
            for key, faults in findings.schema.items()
            if key.kind is IssueKind.MISSING_FIELD
            and any(one.severity is CRITICAL and not one.in_some_rows for one in faults.parts)
        }
        self.issues += self._absent_columns(lacking)
        # What is unread or empty is the one finding.
        if not findings.rows_read and (findings.unread_parts or not self._validation.check.allow_empty):
            self._unchecked |= dict.fromkeys(self._queries, "no row was read")
            return
        for name, query in self._queries.items():
            if gone := next(filter(lacking.__contains__, query.paths), None):
                self._unchecked[name] = f"{gone} is missing"
            elif fault := self._fault(query):
                self.issues.append(self._issue(name, query.severity, fault, query.tree.sql("duckdb")))

    def _absent_columns(self, lacking: set[str | None]) -> Iterator[Issue]:
        """A rule cannot run on a column that no file has, yet all its values would load as null."""
        findings, parts = self._pass.scan.findings, len(self._pass.bound.opened.parts)
        absent = {
            key.field
            for key, faults in findings.schema.items()
            if key.kind is IssueKind.MISSING_FIELD and key.check == self._validation.name
            if len({part for one, own in faults.parts.items() if not one.in_some_rows for part in own})
            == parts
        }
        for name, rule in self._quality.rules.items():
            entry, path = self._quality.stated[name].entry, self._quality.stated[name].field
            if path in lacking or (self._validation.name, IssueKind.RULE_FAILED, name) in findings.rows:
                continue
            counts_nulls = entry.get("metric") in ("nullValues", "missingValues")
            if not (
                counts_nulls and path in absent and None in arguments_of(entry).get("missingValues", [None])
            ):
                continue
            field = self._validation.contract.paths[str(path)][-1]
            if (
                not field.must_exist
                and field.default is None
                and rule.allowed(findings.rows_read) < findings.rows_read
            ):
                fault = f"finds {counted(findings.rows_read, 'row')} without a value, since {path} is missing"
                yield self._issue(name, Severity.parse(rule.severity), fault, rule.sql)

    def _issue(self, name: str, severity: Severity, fault: str, sql: str) -> Issue:
        plan, validation = self._pass.plan, self._validation
        return Issue(
            IssueKind.RULE_FAILED,
            severity,
            plan.source.name,
            f"{plan.label}: the rule {name!r} {fault}.",
            validation.name,
            validation.contract.name,
            name,
            # A waiver is for the query and the result that the person saw.
            details={"rule": name, "expected": sql.replace(ROWS, "{object}"), "found": fault},
        )

    def _fault(self, query: MetricQuery) -> str | None:
        import duckdb

        demand = spelled(query.threshold)
        try:
            rows = self._result(query)
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            cause = str(error).splitlines()[0]
            raise ResourceError(f"{cause}. Raise memory_limit, or give TMPDIR more room.") from None
        except duckdb.Error as error:
            # Its own words may quote a sensitive value.
            return f"could not be computed ({type(error).__name__})"
        if len(rows) > 1:
            return f"gives several rows, and not one value that {demand}"
        if (value := rows[0][0] if rows else None) is None:
            return f"gives no value, and it {demand}" if self._pass.scan.findings.rows_read else None
        if meets(value, query.threshold):
            return None
        # Text may be a value that is out of its place.
        plan = self._pass.plan
        is_secret = any(map(plan.hides, query.paths)) or (plan.sensitive and isinstance(value, str))
        return f"gives {MASK if is_secret else clipped(str(value))}, and it {demand}"

    def _result(self, query: MetricQuery) -> list[tuple[Any, ...]]:
        """The columns are copied into a database that can reach nothing else."""
        pass_, workspace = self._pass, self._pass.bound.workspace
        room = {
            "memory_limit": f"{workspace.memory_bytes // 2}B",
            "temp_directory": str(workspace.folder / "query"),
        }
        with closing(connect_confined(**room)) as connection:
            if query.paths:
                connection.from_arrow(no_rows(query, self._validation.contract)).create(ROWS)
                columns = (column(pass_.plan.kept_columns[self._kept[path]], "s") for path in query.paths)
                aliased = (exp.alias_(one, f"c{number}") for number, one in enumerate(columns))
                for batch in pass_.engine.batches(
                    exp.select(*aliased).from_(named(pass_.scan.relation(""), "s"))
                ):
                    connection.from_arrow(batch).insert_into(ROWS)
            else:
                connection.execute(f"CREATE VIEW {ROWS} AS FROM range({pass_.scan.findings.rows_read})")
            sql = query.tree.sql("duckdb")
            return interruptibly(
                lambda: connection.execute(sql).fetchmany(2), workspace.cancel, connection.interrupt
            )
