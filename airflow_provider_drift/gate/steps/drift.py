"""Plans ``SchemaDrift``: chooses the files and the contract. The scan finds the drift."""

from __future__ import annotations

import hashlib
import heapq

from airflow_provider_drift.checks.plan import Drift
from airflow_provider_drift.gate.plan.sources import BoundSource, BoundSources
from airflow_provider_drift.gate.steps.base import Covered, Pass, Step
from airflow_provider_drift.model.checks import SchemaDrift
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.sources.base import Opened, ReadRequest


class DriftStep(Step[SchemaDrift], kind=SchemaDrift.kind):
    def plan(self, bound_sources: BoundSources) -> None:
        bound = self.passes[0].bound
        self._parts = _sample(bound.opened, self.check.sample_files)
        if self.check.source.contract is not None:
            self._contract = bound.contract
        else:
            self._contract = (
                bound_sources.baseline(bound) if bound_sources.keeps_baselines else self._majority(bound)
            )
        if self._contract is None:
            self.idleness = "it shows no fields to check, or none that half of its files have"
        else:
            self.passes[0].plan.drifts.append(Drift(self.name, self.check, self._contract, self._parts))

    def _majority(self, bound: BoundSource) -> Contract | None:
        request = ReadRequest(
            head=self.check.sample_rows, parts=None if self._parts is None else sorted(self._parts)
        )
        contract = bound.surveyed("majority", request)
        if contract is not None and len(self._parts or bound.opened.parts) == 1:
            raise ConfigError(
                f"{self.check.source.name} has no contract, and no second file to compare the first with. "
                "Give it a contract, or run with persist=True to keep its first schema as a baseline."
            )
        return contract

    def covered(self, pass_: Pass) -> Covered:
        if self._contract is None:
            return Covered([])
        findings, notes = pass_.scan.findings, []
        first = f"the first {counted(self.check.sample_rows, 'row')} of each {pass_.bound.opened.unit}"
        if findings.has_text:
            notes.append(f"Types of text were judged on {first}.")
        if findings.has_json:
            notes.append(f"Every JSON record showed its keys and types. Values were tested in {first}.")
        if self._parts is not None:
            notes.append("The files are a repeatable sample.")
        if pass_.bound.contract is None and pass_.bound.binding is None:
            notes.append("With no contract, each file was compared with most of the others.")
        return Covered(list(self._contract.paths), notes, self._parts)


def _sample(opened: Opened, size: int | None) -> frozenset[int] | None:
    """The same files in every run, and mostly the same when more arrive."""
    if size is None or size >= len(opened.parts):
        return None

    def rank(part: int) -> bytes:
        return hashlib.blake2b(opened.label(part).encode(errors="surrogatepass"), digest_size=8).digest()

    return frozenset(heapq.nsmallest(size, range(len(opened.parts)), key=rank))
