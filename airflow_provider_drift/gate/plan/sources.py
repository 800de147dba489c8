"""Opens each source of a gate once, binds it to its contract, and adds the implied checks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from airflow_provider_drift.checks.plan import as_spelled_by, with_fields
from airflow_provider_drift.contracts.amend import unseen_paths, with_keys_of, with_types_of
from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.gate.infer import Purpose, contract_of_data
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.plan.contracts import (
    baseline_name,
    file_binding,
    is_in_store,
    stored_binding,
)
from airflow_provider_drift.gate.plan.quality import plan_quality
from airflow_provider_drift.model.aliases import under_own_names
from airflow_provider_drift.model.checks import Check, DatatypeValidation, ReferentialIntegrity, SchemaDrift
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.frames import Frame
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.patterns import check_format
from airflow_provider_drift.model.phrases import short_name, stem
from airflow_provider_drift.model.sources import Files, Source, Table
from airflow_provider_drift.model.stored import Baseline, Binding
from airflow_provider_drift.model.types import Field, Kind
from airflow_provider_drift.scan.base import Workspace
from airflow_provider_drift.sources.base import Opened, Problem, ReadRequest, open_source
from airflow_provider_drift.sources.files.reading import done
from airflow_provider_drift.targets.base import Target, open_target


@dataclass(eq=False)
class BoundSource:
    opened: Opened
    workspace: Workspace
    contract: Contract | None = None
    binding: Binding | None = None

    @cached_property
    def stated(self) -> tuple[Field, ...] | None:
        stated = self.opened.stated_fields()
        return stated and under_own_names(stated, self.declared)

    @property
    def declared(self) -> tuple[Field, ...]:
        return self.contract.fields if self.contract else ()

    @cached_property
    def stated_by_all(self) -> tuple[Field, ...] | None:
        """The fields that the source states, in types wide enough for all its files."""
        is_several = self.stated and isinstance(self.opened.source, Files) and len(self.opened.parts) > 1
        union = self.surveyed("union", ReadRequest(self.declared, head=1)) if is_several else None
        return union.fields if union else self.stated

    def surveyed(self, purpose: Purpose, request: ReadRequest) -> Contract | None:
        return contract_of_data(self.opened, purpose, request, self.workspace.threads, self.workspace.cancel)

    def headings_among(self, names: Iterable[str]) -> list[str]:
        """The names that look like paths, such as ``tags[]``, but are plain column headings in the source."""
        doubtful = [name for name in names if "[]" in name or "{" in name]
        if not (doubtful and isinstance(self.opened.source, Files) and self.opened.parts):
            return []
        blocks = done(self.opened.read(ReadRequest(head=1, parts=[0])))
        shown = next((block.records.names for block in blocks if block.records is not None), ())
        return [name for name in doubtful if name in shown]

    def spelled(self, contract: Contract | None) -> Contract | None:
        return contract and with_fields(contract, lambda _, field: as_spelled_by(self.opened.source, field))


class BoundSources:
    def __init__(self, workspace: Workspace, cleanup: ExitStack, options: Options) -> None:
        self._workspace, self._cleanup, self.options = workspace, cleanup, options
        self._bound_sources: list[BoundSource] = []
        # Each stored contract is read once, so that a run never mixes two versions.
        self._stored: dict[str, Binding | None] = {}

    def target(self, table: Table) -> Target | None:
        """The table's database, to ask about its constraints. None for a kind that cannot be asked."""
        if target := open_target(table, self._workspace.cancel):
            self._cleanup.callback(target.close)
            target.describe()
        return target

    def of(self, source: Source) -> BoundSource:
        for bound in self._bound_sources:
            if bound.opened.source == source:
                return bound
        for format_, kind in ((source.date_format, Kind.DATE), (source.timestamp_format, Kind.DATETIME)):
            if format_ is not None:
                check_format(format_, kind)
        # The contract first, so that a fault in it shows even while the source is down.
        declared = source.contract
        contract, problems = (None, []) if declared is None else self.contract(declared, source)
        bound = BoundSource(open_source(source), self._workspace)
        self._cleanup.callback(bound.opened.close)
        if isinstance(source, Frame):
            bound.opened.parts = [self._frame_label(source)]
        bound.opened.problems = [*bound.opened.problems, *problems]
        if isinstance(declared, Baseline):
            bound.binding = self._baseline(bound, declared)
        elif is_in_store(declared):
            bound.binding = self._from_store(declared, source)
        elif contract:
            bound.binding = file_binding(declared, contract, self.options)
        bound.contract = bound.spelled(bound.binding.contract if bound.binding else contract)
        self._bound_sources.append(bound)
        return bound

    def _frame_label(self, frame: Frame) -> str:
        """A frame has no location, so different ones of the same name get numbers."""
        sources = [*(bound.opened.source for bound in self._bound_sources), frame]
        namesakes = [one.data for one in sources if isinstance(one, Frame) and one.name == frame.name]
        place = namesakes.index(frame.data)
        return f"{frame.name}#{place + 1}" if place else frame.name

    @property
    def keeps_baselines(self) -> bool:
        return self.options.persist

    def baseline(self, bound: BoundSource) -> Contract | None:
        """The baseline of a source without a contract. Only drift uses it, and no check of rows."""
        if bound.binding is None:
            bound.binding = self._baseline(bound, Baseline())
        return bound.spelled(bound.binding.contract) if bound.binding else None

    def contract(self, declared: Any, owner: Source) -> tuple[Contract | None, list[Problem]]:
        """Load a declared contract, with the problems that are to be reported on ``owner``.

        A source may be given in place of a contract. It stands for its contract, or else its schema.
        """
        if is_in_store(declared):
            binding = self._from_store(declared, owner)
            if binding is None and declared is not owner.contract:
                raise ConfigError("Baseline() is the contract of a source, and cannot be inherited.")
            return binding.contract if binding else None, []
        if not isinstance(declared, Source):
            return load_contract(declared, base_dir=self.options.base_dir, name=stem(owner.name)), []
        if declared.contract is not None and not isinstance(declared.contract, Baseline):
            return self.contract(declared.contract, declared)
        target = self.of(declared)
        if (
            contract := target.contract
            or target.opened.as_contract()
            or target.surveyed("union", ReadRequest(head=1))
        ):
            return contract, []
        causes = target.opened.problems or [Problem(IssueKind.UNREADABLE, None, "it shows no fields")]
        return None, [
            Problem(p.kind, None, f"its types cannot be taken from {declared.name}: {p.text}") for p in causes
        ]

    def _from_store(self, declared: Any, owner: Source) -> Binding | None:
        key = (
            baseline_name(declared, owner, self.options) if isinstance(declared, Baseline) else repr(declared)
        )
        if key not in self._stored:
            self._stored[key] = stored_binding(declared, owner, self.options)
        return self._stored[key]

    def _baseline(self, bound: BoundSource, declared: Baseline) -> Binding | None:
        """Load or draft the baseline. Types that the stored one lacks are taken from this batch."""
        if (stored := self._from_store(declared, bound.opened.source)) is None:
            return self._first_baseline(bound, declared)
        known = stored.contract
        if not (wanted := {known.paths[path][0].name for path in unseen_paths(known)}):
            return stored
        batch = bound.surveyed("majority", ReadRequest(known.fields, lambda field: field.name in wanted))
        return replace(stored, contract=with_types_of(known, batch)) if batch else stored

    def _first_baseline(self, bound: BoundSource, declared: Baseline) -> Binding | None:
        opened = bound.opened
        if (first := opened.as_contract() or bound.surveyed("majority", ReadRequest())) is None:
            return None
        name = baseline_name(declared, opened.source, self.options)
        opened.notes = [*opened.notes, f"There is no baseline {name!r} yet, so the batch is its own measure."]
        return Binding(name, with_keys_of(first, first.fields, {}, name))


def with_implied(
    checks: Sequence[Check], sources: Sequence[Source], bound_sources: BoundSources
) -> list[Check]:
    implied = (
        one for one in _implied(sources, bound_sources) if not any(_refines(given, one) for given in checks)
    )
    # Last, so that a ``BatchHealth`` of the author's keeps its name.
    return [*implied, *checks, *_stated_limits(checks, sources, bound_sources)]


def _stated_limits(
    checks: Sequence[Check], sources: Sequence[Source], bound_sources: BoundSources
) -> Iterator[Check]:
    """The row counts and freshness that a contract states. Rejected rows are no whole batch."""
    for source in sources:
        if not ((batch := bound_sources.options.batch) and source == batch.former_rejects):
            own = (check for check in checks if isinstance(check, Check) and check.source == source)
            quality = plan_quality(bound_sources.of(source).contract)
            yield from quality.health_checks(source, allow_empty=any(check.allow_empty for check in own))


def _implied(sources: Sequence[Source], bound_sources: BoundSources) -> Iterator[Check]:
    contracts = [bound_sources.of(source).contract for source in sources]
    named = [(contract.name, source) for source, contract in zip(sources, contracts, strict=True) if contract]
    for source, contract in zip(sources, contracts, strict=True):
        if source.contract is None:
            raise ConfigError(
                f"{source.name} has no contract, so sources= implies no check for it. "
                "Give it one, or contract=Baseline() to hold it to its first schema."
            )
        # A table of rejects has only text, which is no drift.
        if not ((batch := bound_sources.options.batch) and source == batch.former_rejects):
            yield SchemaDrift(source)
        yield DatatypeValidation(source)
        if contract is None:
            continue
        for link in contract.relationships:
            targets = [source] if link.to == contract.name else [s for name, s in named if name == link.to]
            # A contract that could not be had may be the one, and its source is reported.
            if len(targets) != 1 and None not in contracts:
                hint = "" if targets else suggest(link.to, (name for name, _ in named))
                raise ConfigError(
                    f"{source.name} refers to the contract {link.to!r}. "
                    f"Exactly one of sources= must have it. {hint}"
                )
            on = dict(zip(link.fields, link.to_fields, strict=True))
            yield from (ReferentialIntegrity(source, target, on=on) for target in targets)


def _refines(given: Check, implied: Check) -> bool:
    """Whether a check is an implied one with options of its own, such as a split."""
    is_alike = type(given) is type(implied) and (given.sources, given.name) == (implied.sources, implied.name)
    return (
        is_alike and getattr(given, "inherit", "contract") == "contract" and getattr(given, "validate", True)
    )


def labels_of(sources: Iterable[Opened]) -> dict[Opened, str]:
    """Distinct labels for sources that share a stem. Two declarations of the same data share a label."""
    by_stem = defaultdict(list)
    for opened in dict.fromkeys(sources):
        by_stem[stem(opened.source.name)].append(opened)
    labels: dict[Opened, str] = {}
    for alike in (group for group in by_stem.values() if len(group) > 1):
        places = {one: (one.source.name, one.source.conn_id, *one.pinned()["location"]) for one in alike}
        distinct = {place: opened.source for opened, place in places.items()}
        if len(distinct) > 1:
            telling = next(one for one in _spellings([*distinct.values()]) if len(set(one)) == len(distinct))
            by_place = dict(zip(distinct, telling, strict=True))
            labels |= {opened: by_place[place] for opened, place in places.items()}
    return labels


def _spellings(sources: Sequence[Source]) -> Iterator[list[str]]:
    """A label for each source, from the shortest kind to one that always differs."""
    names = [source.name.rstrip("/") for source in sources]
    folders = [name.removesuffix(short_name(name)).split("/")[:-1] for name in names]
    for depth in range(1, max(map(len, folders)) + 1):
        yield ["/".join([*steps[-depth:], stem(name)]) for steps, name in zip(folders, names, strict=True)]
    yield list(map(short_name, names))
    for spelled in (list(map(stem, names)), names):
        yield [f"{s.conn_id}:{name}" if s.conn_id else name for s, name in zip(sources, spelled, strict=True)]
    # As in the manifest.
    yield [stem(name) + (f"#{number}" if number > 1 else "") for number, name in enumerate(names, 1)]
