"""``Step``, the base class through which a gate plans and runs one check."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any, Generic, TypeVar

from airflow_provider_drift.checks.plan import Pairing, SourcePlan
from airflow_provider_drift.engines.base import Engine
from airflow_provider_drift.gate.join.queries import KeyQueries
from airflow_provider_drift.gate.plan.sources import BoundSource, BoundSources
from airflow_provider_drift.model.checks import Check
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import Issue
from airflow_provider_drift.model.report import Identity, Profile
from airflow_provider_drift.scan.base import Scan

Declared = TypeVar("Declared", bound=Check)
_BY_KIND: dict[str, type[Step[Any]]] = {}


@dataclass(eq=False)
class Pass:
    """All that one engine does with one source."""

    bound: BoundSource
    engine: Engine
    plan: SourcePlan
    # By check, why it runs on this engine, if there was a choice.
    reasons: dict[str, str] = default(default_factory=dict)
    scan: Scan = default(init=False, repr=False)


@dataclass(frozen=True)
class Covered:
    """What a check looked at in one of its sources."""

    fields: Sequence[str]
    notes: Sequence[str] = ()
    # The sampled parts. None: all.
    parts: frozenset[int] | None = None
    is_whole: bool = True
    # Fields whose values only the database can judge.
    unjudged: Sequence[str] = ()
    # The rules that are not about single rows, each with the reason why it was not checked, or None.
    rules: Mapping[str, str | None] = default(default_factory=dict)


class Step(ABC, Generic[Declared]):
    """One check in one run. A subclass names the ``kind`` of check that it runs."""

    # For a check that joins two sources.
    pairing: Pairing | None = None
    # Why it has nothing to check, where it takes its fields from data that shows none.
    idleness: str | None = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind is not None:
            _BY_KIND[kind] = cls

    def __init__(self, name: str, check: Declared, passes: Sequence[Pass]) -> None:
        """:param name: no other check of its source has it.
        :param passes: one for each of ``check.sources``.
        """
        self.name, self.check, self.passes = name, check, passes

    @staticmethod
    def planned(name: str, check: Check, passes: Sequence[Pass], bound_sources: BoundSources) -> Step[Any]:
        if (class_ := _BY_KIND.get(check.kind)) is None:
            raise ConfigError(f"No step runs checks of the kind {check.kind!r}.")
        step = class_(name, check, passes)
        step.plan(bound_sources)
        return step

    @abstractmethod
    def plan(self, bound_sources: BoundSources) -> None:
        """Tell the plans of its passes what to walk and which columns to keep."""

    def run(self, queries: KeyQueries, steps: Sequence[Step[Any]]) -> None:
        """Query the kept columns, once every source is scanned."""

    def compare(self, identity: Identity, profile: Profile) -> None:
        """Judge the batch of its source by earlier ones. Called only in a recorded run that read it all."""

    def issues(self) -> Sequence[Issue]:
        """What it found about its source's batch as a whole. Other findings are the scan's."""
        return ()

    @abstractmethod
    def covered(self, pass_: Pass) -> Covered: ...
