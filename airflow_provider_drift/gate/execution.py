"""One run of a gate, from its checks to its report."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from airflow_provider_drift.checks.plan import Pairing, SourcePlan
from airflow_provider_drift.engines.base import Scan, Workspace
from airflow_provider_drift.engines.outputs import Evidence, Output, split_outputs
from airflow_provider_drift.gate import verdict
from airflow_provider_drift.gate.coverage import coverage_of
from airflow_provider_drift.gate.engines import Engines
from airflow_provider_drift.gate.key_checks import KeyChecks
from airflow_provider_drift.gate.offenders import Keyed
from airflow_provider_drift.gate.options import Options, Outcome
from airflow_provider_drift.gate.planning import Planner
from airflow_provider_drift.gate.proposals import sightings
from airflow_provider_drift.gate.recording import accepts_drift, with_waivers
from airflow_provider_drift.gate.resources import usable_memory, usable_threads
from airflow_provider_drift.gate.splits import Splitting
from airflow_provider_drift.model.checks import (
    Check,
    KeyCheck,
    ReferentialIntegrity,
    RowCheck,
)
from airflow_provider_drift.model.errors import ConfigError, ResourceError, UnreachableError, UnreadableError
from airflow_provider_drift.model.issue import CRITICAL, Issue, IssueKind, Severity
from airflow_provider_drift.model.report import Pinned, Report
from airflow_provider_drift.model.sources import Files, Source, without_secrets
from airflow_provider_drift.sources.base import Opened
from airflow_provider_drift.sources.storage import true_path


def run_gate(checks: Sequence[Check], sources: Sequence[Source], options: Options) -> Outcome:
    if not checks and not sources:
        raise ConfigError("There are no checks, and a gate that checks nothing must not pass.")

    def once() -> Outcome:
        try:
            with ExitStack() as cleanup:
                return _Execution(options, cleanup).run(checks, sources)
        except OSError as error:
            # Readers turn theirs into issues, so this one comes from writing.
            raise ResourceError(
                f"The gate could not write a file: {error}. Check its outputs' folders, "
                f"and the room in {tempfile.gettempdir()}, which TMPDIR sets."
            ) from error

    outcome = once()
    return once() if accepts_drift(outcome, options) else outcome


class _Execution:
    def __init__(self, options: Options, cleanup: ExitStack) -> None:
        self._started, self._options, self._cleanup = time.monotonic(), options, cleanup
        threads, memory = usable_threads(options.threads), usable_memory(options.memory_limit)
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="drift-")))
        self._workspace = Workspace(
            folder, threads, memory, options.samples, options.cancel, {}, options.progress
        )
        engines = self._engines = Engines(options.engine, self._workspace, cleanup)
        self._planner = Planner(self._workspace, engines, cleanup, options)
        self._scans: dict[SourcePlan, Scan] = {}
        self._splittings: list[Splitting] = []
        self._unwritten: list[Issue] = []

    def run(self, checks: Sequence[Check], sources: Sequence[Source]) -> Outcome:
        implied = (one for one in self._planner.implied(sources) if not any(_refines(c, one) for c in checks))
        for check in [*implied, *checks]:
            self._planner.add(check)
        self._planner.spread_secrets()
        self._check_overrides()
        with ExitStack() as writers:
            evidence = self._open_evidence(writers) if self._options.recheck_of is None else []
            self._scan_and_join()
        for output in evidence:
            with self._writing(self._planner.passes[0].plan, output.path):
                output.publish()
        return self._conclude()

    @contextmanager
    def _writing(self, plan: SourcePlan, path: str) -> Iterator[None]:
        """A store that takes no output is an outage, and must not cost the findings."""
        try:
            yield
        except UnreachableError as error:
            message = f"{without_secrets(path)} could not be written: {error}"
            self._unwritten.append(
                Issue(IssueKind.CONNECTION, CRITICAL, plan.source.name, message, plan.checks[0])
            )

    def _check_overrides(self) -> None:
        plans = [pass_.plan for pass_ in self._planner.passes]
        fields = {
            path
            for plan in plans
            for name in plan.checks
            if (c := plan.contract_of(name))
            for path in c.paths
        }
        fields.update(slot.path for plan in plans for slot in plan.slots)
        for given in (self._options.severities, *(check.severities for _, check in self._planner.checks)):
            verdict.check_overrides(given or (), fields)

    def _open_evidence(self, writers: ExitStack) -> list[Output]:
        folder, by_path = self._workspace.folder, dict[str, Evidence]()
        for name, check in self._planner.checks:
            if isinstance(check, RowCheck) and check.evidence is not None:
                conn_id = check.source.conn_id if isinstance(check.source, Files) else None
                output = Output(check.evidence, "evidence", conn_id, folder, for_people=True)
                if output.path not in by_path:
                    by_path[output.path] = self._engines.evidence_in(output, writers)
                for source in _sources_of(check):
                    self._workspace.evidence[source.name, name] = by_path[output.path]
        splits = [
            step.check.split for p in self._planner.passes for step in p.plan.validations if step.check.split
        ]
        paths = [*by_path, *(output.path for split in splits for output in split_outputs(split, folder))]
        for path in paths:
            if list(map(true_path, paths)).count(true_path(path)) > 1:
                raise ConfigError(f"Two outputs would be written to {path}.")
            if any(pass_.member.opened.would_read(path) for pass_ in self._planner.passes):
                raise ConfigError(
                    f"The output {path} lies among the files that are checked. Write it elsewhere."
                )
        return [evidence.output for evidence in by_path.values()]

    def _scan_and_join(self) -> None:
        passes, pairings = self._planner.passes, self._planner.pairings
        by_engine = {pass_.engine: KeyChecks(pass_.engine, self._workspace) for pass_ in passes}
        joiners = {pass_.plan: by_engine[pass_.engine] for pass_ in passes}
        for pass_ in passes:
            scan = self._scans[pass_.plan] = pass_.engine.scan(pass_.plan, pass_.member.opened)
            for check in pass_.plan.checks:
                if reason := self._planner.reasons.get((pass_.plan, check)):
                    scan.findings.note(check, reason)
            if (
                scan.findings.rows_read
                and not scan.findings.unread_parts
                and self._has_idle_check(pass_.plan)
            ):
                scan.findings.add_problem(IssueKind.UNREADABLE, None, "its records show no fields to check")
            repeats = {}
            with _failure_as_problem(scan):
                repeats = {
                    step: [joiners[pass_.plan].uniqueness(step.name, Keyed(scan, key)) for key in step.unique]
                    for step in pass_.plan.validations
                }
            for step, found in repeats.items():
                if step.check.split is not None:
                    self._splittings.append(
                        splitting := Splitting(scan, step, scan.split(step, list(filter(None, found))))
                    )
                    scan.findings.note(step.name, f"{splitting.summary}.")
        for pairing in pairings:
            told = any(
                isinstance(other.check, ReferentialIntegrity) and _same_join(other, pairing)
                for other in pairings
            )
            sides = self._scans[pairing.source], self._scans[pairing.reference]
            with _failure_as_problem(sides[0]):
                joiners[pairing.source].pairing(pairing, *sides, reports_unmatched=not told)

    def _has_idle_check(self, plan: SourcePlan) -> bool:
        """A check that takes its fields from the data has no step where the data shows none."""
        planned = {drift.name for drift in plan.drifts} | {step.name for step in plan.validations}
        return not planned.union(pairing.name for pairing in self._planner.pairings).issuperset(plan.checks)

    def _found(self) -> Iterator[tuple[object, verdict.Found]]:
        def weigh(found: verdict.Found) -> verdict.Found:
            for splitting in self._splittings:
                found = splitting.weigh(found)
            return verdict.at_severity(found, self._options.severities or {})

        for member in dict.fromkeys(pass_.member for pass_ in self._planner.passes):
            source, parts = member.opened.source, member.opened.parts
            scans = [self._scans[pass_.plan] for pass_ in self._planner.passes if pass_.member is member]
            checks = {
                name: check for name, check in reversed(self._planner.checks) if source in _sources_of(check)
            }
            data = source.conn_id, len(parts), parts[:1]
            yield from ((data, found) for found in verdict.SourceVerdict(scans, checks, weigh).found())

    def _conclude(self) -> Outcome:
        options, passes = self._options, self._planner.passes
        pins = {opened: opened.pinned() for opened in dict.fromkeys(p.member.opened for p in passes)}
        found = verdict.each_fault_once(self._found())
        issues = with_waivers([one.issue for one in found], _by_name(pins.items()), options)
        fail_on, wanted = Severity.parse(options.fail_on), Severity.parse_filter(options.severity)
        blocked = any(issue.severity.rank >= fail_on.rank and not issue.waiver for issue in issues)
        shown, hidden = list[Issue](), list[Issue]()
        for one, issue in zip(found, issues, strict=True):
            (shown if verdict.is_shown(one, wanted) else hidden).append(issue)
        coverage = [
            entry
            for p in passes
            for entry in coverage_of(self._scans[p.plan], p.engine.name, self._pairings_of(p.plan))
        ]
        manifest = _by_name(
            self._published(pins, blocked=blocked) if options.recheck_of is None else pins.items()
        )
        blocked, shown = blocked or bool(self._unwritten), [*self._unwritten, *shown]
        report = Report(
            blocked, shown, coverage, manifest, fail_on, len(hidden), time.monotonic() - self._started
        )
        contracts = {p.plan.source.name: c for p in passes if (c := p.plan.contract_of(p.plan.checks[0]))}
        scans = {p: self._scans[p.plan] for p in passes if options.persist}
        seen = list(sightings(scans, self._workspace, blocked=blocked))
        return Outcome(report, hidden, [check for _, check in self._planner.checks], contracts, seen)

    def _pairings_of(self, plan: SourcePlan) -> list[tuple[Pairing, bool]]:
        def is_whole(pairing: Pairing) -> bool:
            sides = zip((pairing.source, pairing.reference), zip(*pairing.keys, strict=True), strict=True)
            keyed = [Keyed(self._scans[side], key) for side, key in sides]
            has_rows = pairing.check.allow_empty or all(side.scan.findings.rows_read for side in keyed)
            return has_rows and all(side.is_whole for side in keyed)

        return [(p, is_whole(p)) for p in self._planner.pairings if plan in (p.source, p.reference)]

    def _published(self, pins: dict[Opened, Pinned], *, blocked: bool) -> Iterator[tuple[Opened, Pinned]]:
        for opened, pinned in pins.items():
            outputs = []
            for splitting in (s for s in self._splittings if s.scan.opened is opened):
                with self._writing(splitting.scan.plan, f"The split to {splitting.parted.good.path}"):
                    outputs.append(splitting.publish(pinned, blocked=blocked or bool(self._unwritten)))
            yield from ((opened, entry) for entry in outputs or [pinned])


def _by_name(pins: Iterable[tuple[Opened, Pinned]]) -> dict[str, Pinned]:
    manifest: dict[str, Pinned] = {}
    for opened, pinned in pins:
        # Two declarations may have been given one name.
        names = (opened.source.name + (f"#{n}" if n > 1 else "") for n in range(1, len(manifest) + 2))
        manifest[next(name for name in names if manifest.get(name, pinned) == pinned)] = pinned
    return manifest


@contextmanager
def _failure_as_problem(scan: Scan) -> Iterator[None]:
    """An engine elsewhere may be lost, or refuse a query, after it has scanned its sources."""
    try:
        yield
    except (UnreachableError, UnreadableError) as error:
        kind = IssueKind.CONNECTION if isinstance(error, UnreachableError) else IssueKind.UNREADABLE
        if kind not in scan.findings.problems:
            scan.findings.add_problem(kind, 0 if scan.opened.parts else None, str(error))


def _sources_of(check: Check) -> list[Source]:
    return [check.source, check.reference] if isinstance(check, KeyCheck) else [check.source]


def _refines(given: Check, implied: Check) -> bool:
    """Whether a check is an implied one with options of its own, such as a split."""
    is_alike = type(given) is type(implied) and (given.source, given.name) == (implied.source, implied.name)
    return (
        is_alike and getattr(given, "inherit", "contract") == "contract" and getattr(given, "validate", True)
    )


def _same_join(one: Pairing, other: Pairing) -> bool:
    return all(
        getattr(one.check, part) == getattr(other.check, part) for part in ("source", "reference", "on")
    )
