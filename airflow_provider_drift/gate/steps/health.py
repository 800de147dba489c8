"""Runs ``BatchHealth``: judges the batch as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from sqlglot import exp

from airflow_provider_drift.checks.health.history import expected_rows, profiles_of
from airflow_provider_drift.checks.health.limits import (
    BatchFault,
    beyond_limits,
    horizon,
    spelled_time,
    stale,
    wrong_volume,
)
from airflow_provider_drift.checks.health.nulls import emptied
from airflow_provider_drift.checks.health.profile import iso_time
from airflow_provider_drift.checks.health.volume import LEAST_RECENT
from airflow_provider_drift.checks.keys import named
from airflow_provider_drift.checks.pairing import time_column
from airflow_provider_drift.checks.plan import KeptColumn
from airflow_provider_drift.checks.severity import OF_UNHEALTHY_BATCH
from airflow_provider_drift.checks.types.conversion import converted
from airflow_provider_drift.dialects.base import column, fill
from airflow_provider_drift.gate.join.queries import KeyQueries
from airflow_provider_drift.gate.plan.sources import BoundSources
from airflow_provider_drift.gate.recording import history_of
from airflow_provider_drift.gate.steps.base import Covered, Pass, Step
from airflow_provider_drift.gate.steps.keyed import side_of
from airflow_provider_drift.model.batches import History
from airflow_provider_drift.model.checks import BatchHealth
from airflow_provider_drift.model.issue import WARNING, Issue, IssueKind
from airflow_provider_drift.model.phrases import clipped
from airflow_provider_drift.model.report import Identity, Profile
from airflow_provider_drift.model.types import STRING, DataType, Kind


def _always_differed(history: History) -> bool:
    digests = [profile["digest"] for profile in profiles_of(history.earlier) if "digest" in profile]
    return len(set(digests)) == len(digests) > 1


class HealthStep(Step[BatchHealth], kind=BatchHealth.kind):
    def plan(self, bound_sources: BoundSources) -> None:
        pass_, options, fresh = self.passes[0], bound_sources.options, self.check.fresh or {}
        self._end = (options.interval_end or options.logical_date).astimezone(UTC)
        self._faults: list[BatchFault] = []
        self._times = {time_column(side_of(pass_, [path]), path): age for path, age in fresh.items()}
        self._options, self._notes, self._columns = options, list[str](), list[str]()
        self._learns = self.check.learn and options.persist
        if self.check.learn and not options.persist:
            self._notes.append(
                "No history is kept without persist=True, so only the stated limits were checked."
            )
        pass_.plan.judges_batch = True
        pass_.plan.compares_columns |= self._learns
        pass_.plan.compares_content |= self._learns and not self.check.allow_repeat
        for kept in self._times:
            pass_.plan.keep(kept, self.name)

    def run(self, queries: KeyQueries, steps: Sequence[Step[Any]]) -> None:
        findings, plan = self.passes[0].scan.findings, self.passes[0].plan
        # What is unread or empty is the one finding.
        if findings.unread_parts or not (findings.rows_read or self.check.allow_empty):
            return
        faults = [beyond_limits(findings.rows_read, self.check.min_rows, self.check.max_rows)]
        for kept, limit in self._times.items() if findings.rows_read else ():
            newest = self._newest(kept)
            # Dates that no contract declares are read as midnights.
            is_midnight = newest is not None and not kept.declared and newest.time() == time()
            is_date = kept.field.type.kind is Kind.DATE or is_midnight
            fault = stale(
                kept.path, newest, self._end, limit, is_date=is_date, is_secret=plan.hides(kept.path)
            )
            if fault and newest is None:
                fault = fault._replace(details={"rows_without": findings.rows_read})
            faults.append(fault)
        self._faults = list(filter(None, faults))

    def _newest(self, kept: KeptColumn) -> datetime | None:
        pass_, type_ = self.passes[0], kept.field.type
        dialect, value = pass_.engine.dialect, column(pass_.plan.kept_columns[kept], "s")
        limit = horizon(self._end).date().isoformat()
        compared = type_ if type_.kind is Kind.DATE else DataType(Kind.DATETIME)
        if compared.kind in dialect.types:
            until = dialect.cast(limit, compared)
        else:
            until = converted(exp.convert(limit), STRING, compared, dialect)
        ends = (dialect.shown(fill(end, x=value), type_.kind) for end in ("MIN(:x)", "MAX(:x)"))
        query = exp.select(*ends).from_(named(pass_.scan.relation(kept.grain), "s"))
        (found,) = pass_.engine.fetch(query.where(fill(":x < :y", x=value, y=until)))
        if found[1] is None:
            return None
        with suppress(ValueError):
            # The oldest may be a placeholder too, such as -infinity.
            pass_.scan.findings.measures.times.setdefault(kept.path, (iso_time(found[0]), iso_time(found[1])))
        with suppress(ValueError):
            return datetime.fromisoformat(found[1]).replace(tzinfo=UTC)
        return None

    def compare(self, identity: Identity, profile: Profile) -> None:
        check = self.check
        if (check.min_rows, check.max_rows) != (None, None):
            profile["expected"] = [check.min_rows, check.max_rows]
        # An empty batch is either allowed or reported as such.
        if not (self._learns and profile["rows"]):
            return
        history = history_of(identity, None if check.allow_repeat else profile.get("digest"), self._options)
        self._compare_rows(profile, history)
        self._compare_nulls(profile, history)
        if not check.allow_repeat:
            self._compare_content(profile, history)

    def _compare_rows(self, profile: Profile, history: History) -> None:
        least, most, rows = self.check.min_rows, self.check.max_rows, profile["rows"]
        if least is not None and most is not None:
            return
        band = expected_rows(history.earlier, history.date, ZoneInfo(self._options.zone))
        if band is None:
            self._notes.append(
                f"Too little history to judge the number of rows: it takes {LEAST_RECENT} earlier batches "
                f"that passed, one at this time of the week. Found: {len(profiles_of(history.earlier))}."
            )
            if not (history.earlier or self._options.run):
                self._notes.append("If the path changes from batch to batch, give the source a name.")
            return
        # A stated limit also lets pass what lies between it and the band.
        low = min(band.low, band.low if most is None else most) if least is None else least
        high = max(band.high, least or 0) if most is None else most
        profile["expected"] = [low, high]
        usual = f"{band.basis}, so {low:,} to {high:,} pass"
        self._notes.append(f"Rows: {usual}.")
        if (least is None and rows < low) or (most is None and rows > high):
            fault = wrong_volume(rows, is_low=rows < low, because=usual, limit=low if rows < low else high)
            self._faults.append(fault._replace(details=fault.details | {"learned": True}))

    def _compare_nulls(self, profile: Profile, history: History) -> None:
        plan, measures = self.passes[0].plan, self.passes[0].scan.findings.measures
        earlier = profiles_of(history.earlier)
        if len(earlier) < LEAST_RECENT:
            self._notes.append("Too little history to judge the shares of nulls.")
        if measures.unlisted:
            self._notes.append("Nulls were not counted inside objects with hundreds of different keys.")
        # A field that a person took out of the contract is not missed.
        contract = next(filter(None, map(plan.contract_of, plan.checks)), None)
        absent = [
            path
            for path in (earlier[-1]["nulls"] if earlier else ())
            if path not in measures.filled
            and measures.knows(path)
            and (contract is None or path in contract.paths)
        ]
        self._columns = [*profile["nulls"], *absent]
        self._faults += emptied(profile, earlier, absent)

    def _compare_content(self, profile: Profile, history: History) -> None:
        is_partial = self.passes[0].scan.findings.measures.leaves_secrets_out
        if "digest" not in profile:
            self._notes.append("Repeats were not looked for, since no value may go into a digest.")
        elif is_partial:
            self._notes.append("Sensitive fields have too few different values to go into the digest.")
        if not history.twin:
            return
        but = ", sensitive fields aside," if is_partial else ""
        sentence = f"the same content{but} as the batch of {spelled_time(history.twin)}. "
        details: dict[str, Any] = {"digest": profile["digest"], "same_as": history.twin.isoformat()}
        # In a snapshot, the sensitive fields may be all that ever changes.
        if is_partial and not _always_differed(history):
            sentence += "Those may differ, so this only warns. "
            details["unproven"] = True
        sentence += "If two batches may be equal, set allow_repeat=True"
        self._faults.append(BatchFault(IssueKind.REPEATED_BATCH, None, sentence, details))

    def issues(self) -> Sequence[Issue]:
        plan = self.passes[0].plan
        return [
            Issue(
                fault.kind,
                WARNING if "unproven" in fault.details else OF_UNHEALTHY_BATCH,
                plan.source.name,
                f"{plan.label}{f'.{clipped(fault.field)}' if fault.field else ''}: {fault.sentence}.",
                self.name,
                plan.contract.name if plan.contract else None,
                fault.field,
                details=fault.details,
            )
            for fault in self._faults
        ]

    def covered(self, pass_: Pass) -> Covered:
        return Covered(
            list(dict.fromkeys([*(kept.path for kept in self._times), *self._columns])), self._notes
        )
