"""A check that one date of a row does not lie after another."""

from dataclasses import dataclass
from typing import ClassVar

from sqlglot import exp

from airflow_provider_drift.checks.findings import FindingKey
from airflow_provider_drift.checks.plan import KeptColumn
from airflow_provider_drift.gate.join.queries import Keyed
from airflow_provider_drift.gate.steps import Covered, Step
from airflow_provider_drift.model.checks import RowCheck
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.types import DataType, Field, Kind


@dataclass(frozen=True, kw_only=True, repr=False)
class NotAfter(RowCheck):
    kind: ClassVar[str] = "not_after"

    start: str
    end: str


class NotAfterStep(Step[NotAfter], kind=NotAfter.kind):
    def plan(self, bound_sources):
        names = self.check.start, self.check.end
        self.kept_columns = [
            KeptColumn((Field(name, DataType(Kind.DATE)),), declared=False) for name in names
        ]
        for column in self.kept_columns:
            self.passes[0].plan.keep(column, self.name)

    def run(self, queries, steps):
        side = Keyed(self.passes[0].scan, self.kept_columns)
        start, end = (kept.value("s") for kept in side.rows.key)
        rows = exp.select(*side.rows.evidence("s", queries.engine.dialect)).from_(side.rows.named("s"))
        if offenders := queries.offenders(side, rows.where(start > end)):
            offenders.record(
                FindingKey(self.name, IssueKind.INVALID_VALUE, side.field), "it ends before it starts"
            )

    def covered(self, pass_):
        return Covered([column.path for column in self.kept_columns])
