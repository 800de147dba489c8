"""From declared checks to a plan for each source, in which every source is opened once."""

from __future__ import annotations

import hashlib
import heapq
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

from airflow_provider_drift.checks.amending import with_keys_of
from airflow_provider_drift.checks.inheritance import plan_validation
from airflow_provider_drift.checks.pairing import Side, pair
from airflow_provider_drift.checks.plan import (
    EVERY_FIELD,
    Drift,
    Pairing,
    SourcePlan,
    as_spelled_by,
    with_fields,
)
from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.engines.base import Engine, Workspace
from airflow_provider_drift.gate.bindings import baseline_name, file_binding, is_in_store, stored_binding
from airflow_provider_drift.gate.engines import Engines
from airflow_provider_drift.gate.infer import Purpose, contract_of_data
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.model.checks import (
    Check,
    DatatypeValidation,
    KeyCheck,
    ReferentialIntegrity,
    SchemaDrift,
)
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.patterns import check_format
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.sources import Files, Source
from airflow_provider_drift.model.stored import Baseline, Binding
from airflow_provider_drift.model.types import Field, Kind
from airflow_provider_drift.sources.base import Need, Opened, Problem
from airflow_provider_drift.sources.opening import open_source

INHERIT_MODES = ("contract", "source", "none")


@dataclass(eq=False)
class Member:
    """A source of the gate, opened and with its contract."""

    opened: Opened
    contract: Contract | None
    binding: Binding | None = None

    @cached_property
    def stated(self) -> tuple[Field, ...] | None:
        return self.opened.stated_fields()


@dataclass(frozen=True, eq=False)
class Pass:
    """All that one engine does with one source."""

    member: Member
    engine: Engine
    plan: SourcePlan


class Planner:
    def __init__(
        self,
        workspace: Workspace,
        engines: Engines,
        cleanup: ExitStack,
        options: Options,
    ) -> None:
        self._workspace, self._engines, self._cleanup, self._options = workspace, engines, cleanup, options
        self._members: list[Member] = []
        # Each stored contract is read once, so that a run never mixes two versions.
        self._stored: dict[str, Binding | None] = {}
        self._names: Counter[tuple[str, str]] = Counter()
        self.passes: list[Pass] = []
        self.pairings: list[Pairing] = []
        # Why a check runs where it does, if there was a choice.
        self.reasons: dict[tuple[SourcePlan, str], str] = {}
        # Each with a name that no other check of its source has.
        self.checks: list[tuple[str, Check]] = []

    def implied(self, sources: Sequence[Source]) -> list[Check]:
        """Every check that the contracts of these sources call for."""
        contracts = [self._member(source).contract for source in sources]
        by_name = [
            (contract.name, source) for source, contract in zip(sources, contracts, strict=True) if contract
        ]
        checks: list[Check] = []
        for source, contract in zip(sources, contracts, strict=True):
            if source.contract is None:
                raise ConfigError(f"{source.name} has no contract, so sources= implies no check for it.")
            checks += [SchemaDrift(source), DatatypeValidation(source)]
            for link in contract.relationships if contract else ():
                targets = (
                    [source]
                    if contract and link.to == contract.name
                    else [s for name, s in by_name if name == link.to]
                )
                if len(targets) != 1 and None not in contracts:
                    raise ConfigError(
                        f"{source.name} refers to the contract {link.to!r}. "
                        "Exactly one of sources= must have it. "
                        + suggest(link.to, (name for name, _ in by_name))
                        * (not targets)
                    )
                on = dict(zip(link.fields, link.to_fields, strict=True))
                checks += [ReferentialIntegrity(source, target, on=on) for target in targets]
        return checks

    def add(self, check: Check) -> None:
        if not isinstance(check, Check):
            raise ConfigError(
                f"{check!r} is not a check. For the checks that a source's contract implies, use sources=."
            )
        if any(check == known for _, known in self.checks):
            return
        self._names[check.source.name, check.name] += 1
        repeat = self._names[check.source.name, check.name]
        name = check.name if repeat == 1 else f"{check.name}#{repeat}"
        self.checks.append((name, check))
        sources = [check.source, check.reference] if isinstance(check, KeyCheck) else [check.source]
        members = list(map(self._member, sources))

        def drafted(engine: Engine) -> tuple[list[SourcePlan], Pairing | None]:
            drafts = [Pass(m, engine, SourcePlan(m.opened.source, m.contract)) for m in members]
            return [draft.plan for draft in drafts], self._plan(name, check, drafts)

        engine, reason = self._engines.choose(check, [member.opened for member in members], drafted)
        passes = [self._pass(member, engine, name) for member in members]
        if reason:
            self.reasons[passes[0].plan, name] = reason
        if pairing := self._plan(name, check, passes):
            self.pairings.append(pairing)

    def spread_secrets(self) -> None:
        """What equals a secret gives it away, and so does another declaration of the same data."""
        twins = (
            [
                (one.plan, other.plan)
                for one, other in permutations(self.passes, 2)
                if one.plan.sensitive is not other.plan.sensitive
                and not set(one.member.opened.parts).isdisjoint(other.member.opened.parts)
            ]
            if any(pass_.plan.sensitive for pass_ in self.passes)
            else []
        )
        known = 0
        while known < (known := sum(len(pass_.plan.sensitive) for pass_ in self.passes)):
            for plan, twin in twins:
                plan.sensitive |= twin.sensitive
            for pairing in self.pairings:
                for own, other in pairing.pairs:
                    if pairing.source.hides(own.path) or pairing.reference.hides(other.path):
                        pairing.source.sensitive.add(own.path)
                        pairing.reference.sensitive.add(other.path)

    def _stated_for(self, member: Member, names: Sequence[str]) -> tuple[Field, ...] | None:
        """Where no contract gives a column its type, it must be one that holds the values of every file."""
        is_declared = member.contract is not None and all(name in member.contract.paths for name in names)
        stated = member.opened.stated_as(names) or member.stated
        if (
            stated
            and not is_declared
            and isinstance(member.opened.source, Files)
            and len(member.opened.parts) > 1
        ):
            union = self._of_data(member, "union", Need(head=1))
            return union.fields if union else stated
        return stated

    def _plan(self, name: str, check: Check, passes: Sequence[Pass]) -> Pairing | None:
        if isinstance(check, KeyCheck):
            pairs = [*check.on.items(), *getattr(check, "columns", {}).items()]
            sides = (
                Side(p.plan, self._stated_for(p.member, names), p.member.opened.merges_null_and_empty)
                for p, names in zip(passes, zip(*pairs, strict=True), strict=True)
            )
            return pair(name, check, *sides)
        if isinstance(check, SchemaDrift):
            self._add_drift(name, check, passes[0])
        elif isinstance(check, DatatypeValidation):
            self._add_validation(name, check, passes[0])
        return None

    def _member(self, source: Source) -> Member:
        for member in self._members:
            if member.opened.source == source:
                return member
        for format_, kind in ((source.date_format, Kind.DATE), (source.timestamp_format, Kind.DATETIME)):
            if format_ is not None:
                check_format(format_, kind)
        # The contract first, so that a fault in it shows even while the source is down.
        contract, problems = (
            self._contract(source.contract, source) if source.contract is not None else (None, [])
        )
        opened = open_source(source)
        self._cleanup.callback(opened.close)
        opened.problems = [*opened.problems, *problems]
        binding = self._binding(source, opened, contract)
        contract = binding.contract if binding else contract
        contract = contract and with_fields(contract, lambda _, f: as_spelled_by(source, f))
        self._members.append(Member(opened, contract, binding))
        return self._members[-1]

    def _from_store(self, declared: Any, owner: Source) -> Binding | None:
        key = baseline_name(declared, owner) if isinstance(declared, Baseline) else repr(declared)
        if key not in self._stored:
            self._stored[key] = stored_binding(declared, owner, self._options)
        return self._stored[key]

    def _binding(self, source: Source, opened: Opened, contract: Contract | None) -> Binding | None:
        if not is_in_store(source.contract):
            return file_binding(source.contract, contract, self._options) if contract else None
        if binding := self._from_store(source.contract, source):
            return binding
        first = opened.as_contract() or self._of_data(Member(opened, None), "majority", Need())
        if first is None:
            lacking = Problem(IssueKind.UNREADABLE, None, "it shows no fields to record as its baseline")
            opened.problems = opened.problems or [lacking]
            return None
        name = baseline_name(source.contract, source)
        opened.notes = [*opened.notes, f"There is no baseline {name!r} yet, so the batch is its own measure."]
        return Binding(name, with_keys_of(first, first.fields, {}, name))

    def _contract(self, declared: Any, owner: Source) -> tuple[Contract | None, list[Problem]]:
        """A source stands for its contract or its schema. A failure to get that is the owner's problem."""
        if is_in_store(declared):
            binding = self._from_store(declared, owner)
            if binding is None and declared is not owner.contract:
                raise ConfigError("Baseline() is the contract of a source, and cannot be inherited.")
            return binding.contract if binding else None, []
        if not isinstance(declared, Source):
            return load_contract(declared, base_dir=self._options.base_dir, name=stem(owner.name)), []
        if isinstance(declared.contract, Baseline) and (first := self._member(declared).contract):
            return first, []
        if declared.contract is not None and not isinstance(declared.contract, Baseline):
            return self._contract(declared.contract, declared)
        target = self._member(declared)
        contract = target.opened.as_contract() or self._of_data(target, "union", Need(head=1))
        if contract is not None:
            return contract, []
        causes = target.opened.problems or [Problem(IssueKind.UNREADABLE, None, "it shows no fields")]
        return None, [
            Problem(p.kind, None, f"its types cannot be taken from {declared.name}: {p.text}") for p in causes
        ]

    def _of_data(self, member: Member, purpose: Purpose, need: Need) -> Contract | None:
        return contract_of_data(member.opened, purpose, need, self._workspace.threads, self._workspace.cancel)

    def _pass(self, member: Member, engine: Engine, check: str) -> Pass:
        known = next((p for p in self.passes if p.member is member and p.engine is engine), None)
        if known is None:
            source, contract = member.opened.source, member.contract
            # The passes over one source share their secrets.
            sensitive = next(
                (p.plan.sensitive for p in self.passes if p.member is member), set(source.sensitive)
            )
            if not any(p.member is member for p in self.passes) and self._names_unknown_secret(member):
                sensitive.add(EVERY_FIELD)
            sensitive.update(
                path for path, chain in (contract.paths if contract else {}).items() if chain[-1].sensitive
            )
            self.passes.append(
                known := Pass(member, engine, SourcePlan(source, contract, sensitive=sensitive))
            )
            member.opened.hides = known.plan.hides
        if check not in known.plan.checks:
            known.plan.checks.append(check)
        return known

    def _names_unknown_secret(self, member: Member) -> bool:
        """A misspelt name protects nothing. It is no error, since this batch may just lack the field."""
        opened, contract = member.opened, member.contract
        unknown = set(opened.source.sensitive) - {EVERY_FIELD, *(contract.paths if contract else ())}
        if unknown and contract is None:
            shown = opened.as_contract() or self._of_data(member, "draft", Need(head=1000))
            unknown -= set(shown.paths) if shown else set()
        if unknown:
            note = f"All values are masked, since sensitive= names the unknown field {min(unknown)!r}."
            opened.notes = [*opened.notes, note]
        return bool(unknown)

    def _add_drift(self, name: str, check: SchemaDrift, pass_: Pass) -> None:
        member = pass_.member
        parts = _sample(member.opened, check.sample_files)
        contract = member.contract
        if check.source.contract is None:
            need = Need(head=check.sample_rows, parts=None if parts is None else sorted(parts))
            contract = self._of_data(member, "majority", need)
            if contract is not None and len(member.opened.parts if parts is None else parts) == 1:
                raise ConfigError(
                    f"{check.source.name} has no contract, and no second file to compare the first with. "
                    "Give it a contract, or contract=Baseline() to keep its first schema."
                )
        if contract is not None:
            pass_.plan.drifts.append(Drift(name, check, contract, parts))

    def _add_validation(self, name: str, check: DatatypeValidation, pass_: Pass) -> None:
        member, inherit = pass_.member, "none" if check.inherit is None else check.inherit
        mode = inherit if isinstance(inherit, str) and inherit in INHERIT_MODES else "target"
        if mode == "contract" and check.source.contract is None:
            if not check.columns:
                raise ConfigError(
                    f"{check.source.name} has no contract to validate against. "
                    "Give it one, or set inherit= or columns=."
                )
            mode = "source"
        inherited = member.contract if mode == "contract" else None
        if mode == "source":
            known = member.contract.fields if member.contract else ()
            inherited = self._of_data(member, "union", Need(known, head=1))
        elif mode == "target":
            inherited, problems = self._contract(inherit, check.source)
            member.opened.problems = [*member.opened.problems, *problems]
        if inherited is not None or mode == "none":
            stated = member.stated if check.split is not None else None
            is_partial = not check.validate or any(
                c.validate is False for c in (check.columns or {}).values()
            )
            if stated and is_partial and len(member.opened.parts) > 1:
                # What is not validated flows on in a type that holds the values of every file.
                union = self._of_data(member, "union", Need(head=1))
                stated = union.fields if union else stated
            pass_.plan.validations.append(plan_validation(name, check, pass_.plan, inherited, stated, mode))


def _sample(opened: Opened, size: int | None) -> frozenset[int] | None:
    """The same files in every run, and mostly the same when more arrive."""
    if size is None or size >= len(opened.parts):
        return None

    def rank(part: int) -> bytes:
        return hashlib.blake2b(opened.label(part).encode(errors="surrogatepass"), digest_size=8).digest()

    return frozenset(heapq.nsmallest(size, range(len(opened.parts)), key=rank))
