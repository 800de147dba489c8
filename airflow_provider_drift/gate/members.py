"""The sources of a gate, each opened once and with its contract."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from airflow_provider_drift.checks.amending import with_keys_of
from airflow_provider_drift.checks.baselines import unseen_paths, with_types_of
from airflow_provider_drift.checks.plan import as_spelled_by, with_fields
from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.engines.base import Workspace
from airflow_provider_drift.gate.bindings import baseline_name, file_binding, is_in_store, stored_binding
from airflow_provider_drift.gate.infer import Purpose, contract_of_data
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.patterns import check_format
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.sources import Files, Source
from airflow_provider_drift.model.stored import Baseline, Binding
from airflow_provider_drift.model.types import Field, Kind
from airflow_provider_drift.sources.base import Need, Opened, Problem
from airflow_provider_drift.sources.opening import open_source
from airflow_provider_drift.sources.reading import done


@dataclass(eq=False)
class Member:
    opened: Opened
    workspace: Workspace
    contract: Contract | None = None
    binding: Binding | None = None

    @cached_property
    def stated(self) -> tuple[Field, ...] | None:
        return self.opened.stated_fields()

    @cached_property
    def stated_by_all(self) -> tuple[Field, ...] | None:
        """In types that hold the values of every file."""
        is_several = self.stated and isinstance(self.opened.source, Files) and len(self.opened.parts) > 1
        union = self.surveyed("union", Need(head=1)) if is_several else None
        return union.fields if union else self.stated

    def surveyed(self, purpose: Purpose, need: Need) -> Contract | None:
        return contract_of_data(self.opened, purpose, need, self.workspace.threads, self.workspace.cancel)

    def headings_among(self, names: Iterable[str]) -> list[str]:
        """Those that read like a path into a list or map, such as ``tags[]``, and are a column's own name."""
        doubtful = [name for name in names if "[]" in name or "{" in name]
        if not (doubtful and isinstance(self.opened.source, Files) and self.opened.parts):
            return []
        blocks = done(self.opened.jobs(Need(head=1, parts=[0])))
        shown = next((block.records.names for block in blocks if block.records is not None), ())
        return [name for name in doubtful if name in shown]

    def spelled(self, contract: Contract | None) -> Contract | None:
        return contract and with_fields(contract, lambda _, field: as_spelled_by(self.opened.source, field))


class Members:
    def __init__(self, workspace: Workspace, cleanup: ExitStack, options: Options) -> None:
        self._workspace, self._cleanup, self._options = workspace, cleanup, options
        self._members: list[Member] = []
        # Each stored contract is read once, so that a run never mixes two versions.
        self._stored: dict[str, Binding | None] = {}

    def of(self, source: Source) -> Member:
        for member in self._members:
            if member.opened.source == source:
                return member
        for format_, kind in ((source.date_format, Kind.DATE), (source.timestamp_format, Kind.DATETIME)):
            if format_ is not None:
                check_format(format_, kind)
        # The contract first, so that a fault in it shows even while the source is down.
        declared = source.contract
        contract, problems = (None, []) if declared is None else self.contract(declared, source)
        member = Member(open_source(source), self._workspace)
        self._cleanup.callback(member.opened.close)
        member.opened.problems = [*member.opened.problems, *problems]
        if isinstance(declared, Baseline):
            member.binding = self._baseline(member, declared)
        elif is_in_store(declared):
            member.binding = self._from_store(declared, source)
        elif contract:
            member.binding = file_binding(declared, contract, self._options)
        member.contract = member.spelled(member.binding.contract if member.binding else contract)
        self._members.append(member)
        return member

    @property
    def keeps_baselines(self) -> bool:
        return self._options.persist

    def baseline(self, member: Member) -> Contract | None:
        """For a source without a contract. It is no contract to the checks of its rows."""
        if member.binding is None:
            member.binding = self._baseline(member, Baseline())
        return member.spelled(member.binding.contract) if member.binding else None

    def contract(self, declared: Any, owner: Source) -> tuple[Contract | None, list[Problem]]:
        """A source stands for its contract or its schema. A failure to get that is the owner's problem."""
        if is_in_store(declared):
            binding = self._from_store(declared, owner)
            if binding is None and declared is not owner.contract:
                raise ConfigError("Baseline() is the contract of a source, and cannot be inherited.")
            return binding.contract if binding else None, []
        if not isinstance(declared, Source):
            return load_contract(declared, base_dir=self._options.base_dir, name=stem(owner.name)), []
        if declared.contract is not None and not isinstance(declared.contract, Baseline):
            return self.contract(declared.contract, declared)
        target = self.of(declared)
        if (
            contract := target.contract
            or target.opened.as_contract()
            or target.surveyed("union", Need(head=1))
        ):
            return contract, []
        causes = target.opened.problems or [Problem(IssueKind.UNREADABLE, None, "it shows no fields")]
        return None, [
            Problem(p.kind, None, f"its types cannot be taken from {declared.name}: {p.text}") for p in causes
        ]

    def _from_store(self, declared: Any, owner: Source) -> Binding | None:
        key = (
            baseline_name(declared, owner, self._options)
            if isinstance(declared, Baseline)
            else repr(declared)
        )
        if key not in self._stored:
            self._stored[key] = stored_binding(declared, owner, self._options)
        return self._stored[key]

    def _baseline(self, member: Member, declared: Baseline) -> Binding | None:
        """The batch is its own measure for the types that the stored one lacks."""
        if (stored := self._from_store(declared, member.opened.source)) is None:
            return self._first_baseline(member, declared)
        known = stored.contract
        if not (wanted := {known.paths[path][0].name for path in unseen_paths(known)}):
            return stored
        batch = member.surveyed("majority", Need(known.fields, lambda field: field.name in wanted))
        return replace(stored, contract=with_types_of(known, batch)) if batch else stored

    def _first_baseline(self, member: Member, declared: Baseline) -> Binding | None:
        opened = member.opened
        if (first := opened.as_contract() or member.surveyed("majority", Need())) is None:
            return None
        name = baseline_name(declared, opened.source, self._options)
        opened.notes = [*opened.notes, f"There is no baseline {name!r} yet, so the batch is its own measure."]
        return Binding(name, with_keys_of(first, first.fields, {}, name))
