"""One line for each row and fault, where several checks write to one file of evidence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, Self, TypeVar

from airflow_provider_drift.checks.findings import Topic
from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.engines.outputs import Evidence
from airflow_provider_drift.model.issue import IssueKind


class Faulty(Protocol):
    def without(self, others: Sequence[Self], *, by_reason: bool) -> Self | None:
        """Leave out the others' rows, or with ``by_reason`` only those that they have for the same reason.

        None where it is known that no row is left.
        """


F = TypeVar("F", bound=Faulty)


def each_once(
    found: Iterable[tuple[Topic, Sequence[F]]], plan: SourcePlan, files: Mapping[tuple[str, str], Evidence]
) -> Iterator[tuple[Evidence, Topic, F]]:
    """A key check has no rules, so it comes last and adds nothing about a row that is already written."""
    validations = {step.name for step in plan.validations}
    written: defaultdict[tuple[Evidence, IssueKind, str | None], list[F]] = defaultdict(list)
    for topic, faults in sorted(found, key=lambda pair: pair[0].check not in validations):
        if evidence := files.get((plan.source.name, topic.check)):
            earlier = written[evidence, topic.kind, topic.field]
            for fault in faults:
                if new := fault.without(earlier, by_reason=topic.check in validations):
                    yield evidence, topic, new
            earlier += faults
