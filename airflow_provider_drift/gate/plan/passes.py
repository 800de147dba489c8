"""Plans one pass over each source that serves all the checks on it."""

from __future__ import annotations

from dataclasses import replace
from itertools import count
from typing import Any

from airflow_provider_drift.checks.plan import Pairing, SourcePlan
from airflow_provider_drift.engines.base import Engine
from airflow_provider_drift.gate.plan.engines import Engines
from airflow_provider_drift.gate.plan.masking import secrets_of
from airflow_provider_drift.gate.plan.sources import BoundSource, BoundSources
from airflow_provider_drift.gate.steps import Pass, Step
from airflow_provider_drift.model.checks import Check
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.scan.fast_values import is_proven


class Planner:
    def __init__(self, bound_sources: BoundSources, engines: Engines) -> None:
        self._bound_sources, self._engines = bound_sources, engines
        self.passes: list[Pass] = []
        self.steps: list[Step[Any]] = []

    def add(self, check: Check) -> None:
        if not isinstance(check, Check):
            raise ConfigError(
                f"{check!r} is not a check. For the checks that a source's contract implies, use sources=."
            )
        if any(check == step.check for step in self.steps):
            return
        taken = {step.name for step in self.steps if _must_differ(step.check, check)}
        names = (check.name + (f"#{number}" if number > 1 else "") for number in count(1))
        name = next(name for name in names if name not in taken)
        bound_sources = list(map(self._bound_sources.of, check.sources))

        def drafted(engine: Engine) -> tuple[list[SourcePlan], Pairing | None]:
            drafts = [Pass(m, engine, SourcePlan(m.opened.source, m.contract)) for m in bound_sources]
            return [draft.plan for draft in drafts], Step.planned(
                name, check, drafts, self._bound_sources
            ).pairing

        engine, reason = self._engines.choose(check, [bound.opened for bound in bound_sources], drafted)
        passes = [self._pass(bound, engine, name) for bound in bound_sources]
        if reason:
            passes[0].reasons[name] = reason
        self.steps.append(Step.planned(name, check, passes, self._bound_sources))

    def _pass(self, bound: BoundSource, engine: Engine, check: str) -> Pass:
        earlier = [pass_ for pass_ in self.passes if pass_.bound is bound]
        known = next((pass_ for pass_ in earlier if pass_.engine is engine), None)
        if known is None:
            # The passes over one source share their secrets.
            sensitive = earlier[0].plan.sensitive if earlier else secrets_of(bound)
            plan = SourcePlan(bound.opened.source, bound.contract, sensitive=sensitive, fits=is_proven)
            self.passes.append(known := Pass(bound, engine, plan))
            bound.opened.hides, bound.opened.is_sensitive = plan.hides, bool(sensitive)
        if check not in known.plan.checks:
            known.plan.checks.append(check)
        return known


def _must_differ(one: Check, other: Check) -> bool:
    """Whether two checks need different names, since a source's plan knows its checks by name.

    They may share a name only if all that they have in common is a reference that they treat alike.
    """
    if one.source.name == other.source.name:
        return True
    meet = not {source.name for source in one.sources}.isdisjoint(source.name for source in other.sources)
    return meet and (getattr(one, "complete", False) or replace(one, source=other.source) != other)
