"""Plans ``DatatypeValidation``: chooses the types. The scan tests the values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from airflow_provider_drift.checks.columns import plan_validation
from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.dialects.postgres import POSTGRES
from airflow_provider_drift.gate.join.queries import KeyQueries
from airflow_provider_drift.gate.plan.quality import plan_quality
from airflow_provider_drift.gate.plan.sources import BoundSources
from airflow_provider_drift.gate.steps.base import Covered, Pass, Step
from airflow_provider_drift.gate.steps.quality import QualityRun
from airflow_provider_drift.model.checks import DatatypeValidation
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, UnreachableError, UnreadableError
from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.sources import Table
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.scan.rules import check_rules
from airflow_provider_drift.sources.base import Problem, ReadRequest
from airflow_provider_drift.sources.sql.source import OpenedSql, problem_of
from airflow_provider_drift.targets.constraints import Constraints

INHERIT_MODES = ("contract", "source", "none")


def _is_in_postgres(target: Any, bound_sources: BoundSources) -> bool:
    if not isinstance(target, Table) or target.contract is not None:
        return False
    opened = bound_sources.of(target).opened
    session = opened.session if isinstance(opened, OpenedSql) else None
    return session is not None and session.driver.dialect is POSTGRES


def _about(table: Table, error: UnreachableError | UnreadableError) -> Problem:
    return Problem(
        problem_of(error).kind, None, f"the constraints of {table.name} cannot be checked: {error}"
    )


class ValidationStep(Step[DatatypeValidation], kind=DatatypeValidation.kind):
    _validation: Validation | None = None
    _constraints: Constraints | None = None
    _quality: QualityRun | None = None

    def plan(self, bound_sources: BoundSources) -> None:
        check, bound, plan, mode = self.check, self.passes[0].bound, self.passes[0].plan, self._mode()
        inherited = bound.contract if mode == "contract" else None
        if mode == "source":
            inherited = bound.surveyed(
                "union", ReadRequest(bound.contract.fields if bound.contract else (), head=1)
            )
        elif mode == "target":
            inherited, problems = self._target_contract(bound_sources)
            bound.opened.problems = [*bound.opened.problems, *problems]
        if inherited is None and mode != "none":
            self.idleness = "its records show no fields to check"
            return
        columns, stated = check.columns or {}, None
        if check.split is not None:
            # What is not validated flows on in a type that holds the values of every file.
            is_partial = not check.validate or any(column.validate is False for column in columns.values())
            stated = bound.stated_by_all if is_partial else bound.stated
        headings = bound.headings_among(columns) if mode == "none" else ()
        quality = plan_quality(inherited)
        inherited = quality.with_rules(inherited) if inherited and quality.rules else inherited
        validation = plan_validation(self.name, check, plan, inherited, stated, mode, headings)
        check_rules(validation.contract, validation.rules)
        if quality.stated:
            self._quality = QualityRun(quality, validation, self.passes[0], bound_sources.options)
            validation = replace(validation, queried=self._quality.paths)
        target = check.source.contract if mode == "contract" else check.inherit
        if inherited and _is_in_postgres(target, bound_sources):
            validation = replace(validation, in_postgres={f.name: f.type.kind for f in inherited.fields})
        self._validation = self._for_target(validation, bound_sources) if mode == "target" else validation
        plan.validations.append(self._validation)

    def _target_contract(self, bound_sources: BoundSources) -> tuple[Contract | None, list[Problem]]:
        return bound_sources.contract(self.check.inherit, self.check.source)

    def _columns(self, validation: Validation) -> dict[str, Field]:
        """By the name of the table's column."""
        return {field.name: field for field in validation.contract.fields if validation.is_on(field.name)}

    def _for_target(self, validation: Validation, bound_sources: BoundSources) -> Validation:
        table, source, pass_ = self.check.inherit, self.check.source, self.passes[0]
        if not isinstance(table, Table) or table.contract is not None:
            return validation
        if isinstance(source, Table) and (source.table, source.conn_id) == (table.table, table.conn_id):
            return validation
        try:
            target = bound_sources.target(table)
            constraints = target and Constraints(
                target, self._columns(validation), self.check.mode, self.name
            )
        except (UnreachableError, UnreadableError) as error:
            pass_.bound.opened.problems = [*pass_.bound.opened.problems, _about(table, error)]
            return validation
        if not constraints:
            return validation
        self._constraints = constraints
        if pass_.engine.name == "spark" or bound_sources.options.engine == "database":
            constraints.leave_unjudged("only the embedded engine asks it")
            return validation
        return replace(validation, asks_target=constraints.judge)

    def run(self, queries: KeyQueries, steps: Sequence[Step[Any]]) -> None:
        if self._constraints and (outage := self._constraints.outage):
            raise UnreachableError(_about(self.check.inherit, outage).text)
        if self._quality:
            self._quality.run(steps)

    def issues(self) -> Sequence[Issue]:
        return self._quality.issues if self._quality else ()

    def _mode(self) -> str:
        check, inherit = self.check, "none" if self.check.inherit is None else self.check.inherit
        mode = inherit if isinstance(inherit, str) and inherit in INHERIT_MODES else "target"
        if mode != "contract" or check.source.contract is not None:
            return mode
        if not check.columns:
            raise ConfigError(
                f"{check.source.name} has no contract to validate against. "
                "Give it one, or set inherit= or columns=."
            )
        return "source"

    def covered(self, pass_: Pass) -> Covered:
        if (validation := self._validation) is None:
            return Covered([])
        fields, notes = list(filter(validation.is_on, validation.contract.paths)), []
        if skipped := len(validation.contract.paths) - len(fields):
            notes.append(f"Validation is off for {counted(skipped, 'field')}.")
        if validation.runs_model:
            notes += [
                f"The pydantic validators of {validation.contract.model.__name__} ran on each row.",
                "As pydantic has it, a model's own validator runs only on rows whose fields all pass.",
            ]
        leaves = (validation.contract.paths[path][-1] for path in fields)
        unjudged = {
            path: f"{path} ({f.unjudged})" for path, f in zip(fields, leaves, strict=True) if f.unjudged
        }
        if unjudged:
            notes.append(f"Only the database can judge the values of {', '.join(unjudged.values())}.")
        unasked = self._constraints.unjudged if self._constraints else {}
        for cause in dict.fromkeys(unasked.values()):
            names = ", ".join(name for name, own in unasked.items() if own == cause)
            # The database's message may quote a value.
            why = "" if pass_.plan.sensitive else f": {cause}"
            notes.append(f"A constraint of the target on {names} was not checked{why}.")
        rules = self._quality.outcomes if self._quality else {}
        return Covered(fields, notes, unjudged=list(unjudged | unasked), rules=rules)
