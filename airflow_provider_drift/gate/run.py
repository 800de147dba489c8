"""Runs a gate: plan, scan, join, verdict. ``run_checks`` is the entry point outside a DAG."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow_provider_drift import compat
from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.gate.join.queries import Keyed, KeyQueries
from airflow_provider_drift.gate.join.row_keys import name_rows
from airflow_provider_drift.gate.options import Options, Outcome, usable_memory, usable_threads
from airflow_provider_drift.gate.plan.engines import Engines
from airflow_provider_drift.gate.plan.identity import content_of, identities
from airflow_provider_drift.gate.plan.masking import Masks, spread_secrets
from airflow_provider_drift.gate.plan.passes import Planner
from airflow_provider_drift.gate.plan.sources import BoundSources, labels_of, with_implied
from airflow_provider_drift.gate.recording import accepts_drift, last_passed_columns, record, with_waivers
from airflow_provider_drift.gate.steps import Pass, Step
from airflow_provider_drift.gate.verdict import issues as verdict
from airflow_provider_drift.gate.verdict.column_order import Moved, compare_orders
from airflow_provider_drift.gate.verdict.coverage import awaits_whole_sources, coverage_of, with_held_check
from airflow_provider_drift.gate.verdict.health import profiles_of, unexplained, with_waiver
from airflow_provider_drift.gate.verdict.proposals import sightings
from airflow_provider_drift.gate.verdict.rules import settle_rules, with_spared
from airflow_provider_drift.gate.verdict.splits import Splitting
from airflow_provider_drift.gate.verdict.type_changes import judge_changed_types
from airflow_provider_drift.model.checks import Check, RowCheck
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import (
    ConfigError,
    ResourceError,
    StoreError,
    UnreachableError,
    UnreadableError,
)
from airflow_provider_drift.model.issue import CRITICAL, Issue, IssueKind, Severity
from airflow_provider_drift.model.report import Pinned, Report
from airflow_provider_drift.model.secrets import secrets_in
from airflow_provider_drift.model.sources import Files, Source, as_source, without_secrets
from airflow_provider_drift.scan.base import Scan, Workspace
from airflow_provider_drift.scan.outputs import Evidence, Output, split_outputs
from airflow_provider_drift.sources.base import Opened
from airflow_provider_drift.sources.files.locations import true_path
from airflow_provider_drift.sources.sql.source import OpenedSql


def run_gate(checks: Sequence[Check], sources: Sequence[Source], options: Options) -> Outcome:
    if not checks and not sources:
        raise ConfigError("There are no checks, and a gate that checks nothing must not pass.")
    # Before any lookup adds to them. A recheck has made some, and what was stored holds no secret.
    if options.recheck_of is None:
        options = replace(options, secrets=secrets_in([checks, sources], compat.masked_secrets()))

    def once(*, counts_as_whole: bool = False) -> Outcome:
        try:
            with ExitStack() as cleanup:
                return _Execution(options, cleanup, counts_as_whole).run(checks, sources)
        except _JoinsPending:
            return once(counts_as_whole=True)
        except OSError as error:
            # Readers turn theirs into issues, so this one comes from writing.
            raise ResourceError(
                f"The gate could not write a file: {error}. Check its outputs' folders, "
                f"and the room in {tempfile.gettempdir()}, which TMPDIR sets."
            ) from error

    outcome = once()
    return once() if accepts_drift(outcome, options) else outcome


class _JoinsPending(Exception):
    """The fault for which a key check left out its joins is waived, so they must run after all."""


class _Execution:
    def __init__(self, options: Options, cleanup: ExitStack, counts_as_whole: bool) -> None:
        self._counts_as_whole = counts_as_whole
        self._started, self._options, self._cleanup = time.monotonic(), options, cleanup
        threads, memory = usable_threads(options.threads), usable_memory(options.memory_limit)
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="drift-")))
        self._workspace = Workspace(
            folder, threads, memory, options.samples, options.cancel, {}, options.progress, options.batch
        )
        engines = self._engines = Engines(options.engine, self._workspace, cleanup)
        self._bound_sources = BoundSources(self._workspace, cleanup, options)
        self._planner = Planner(self._bound_sources, engines)
        self._splittings: list[Splitting] = []
        self._unwritten: list[Issue] = []
        self._store_failure: StoreError | None = None
        self._moves: dict[Scan, list[Moved]] = {}
        self._columns: dict[Opened, list[str]] = {}

    def run(self, checks: Sequence[Check], sources: Sequence[Source]) -> Outcome:
        for check in with_implied(checks, sources, self._bound_sources):
            self._planner.add(check)
        spread_secrets(self._planner.passes, [step.pairing for step in self._planner.steps if step.pairing])
        labels = labels_of(pass_.bound.opened for pass_ in self._planner.passes)
        for pass_ in self._planner.passes:
            pass_.plan.label = labels.get(pass_.bound.opened, pass_.plan.label)
            pass_.bound.opened.is_sensitive = bool(pass_.plan.sensitive)
            pass_.plan.counts_as_whole = self._counts_as_whole
            pass_.plan.keeps_profile = self._options.persist and pass_.plan.reads_rows
            pass_.plan.folder_columns = pass_.bound.opened.folder_columns
            # A digest of secrets would give them away to whoever tries all values.
            is_table = isinstance(pass_.bound.opened, OpenedSql)
            pass_.plan.digests_faults = self._options.persist and is_table and not pass_.plan.sensitive
        self._check_overrides()
        self._identities = identities(self._planner.steps, self._options)
        with ExitStack() as writers:
            evidence = self._open_evidence(writers) if self._options.recheck_of is None else []
            self._scan_and_join()
        for output in evidence:
            with self._writing(self._planner.passes[0].plan, output.path):
                output.publish()
        self._compare_orders()
        self._compare_profiles()
        return self._conclude()

    @contextmanager
    def _writing(self, plan: SourcePlan, path: str) -> Iterator[None]:
        """Report an unreachable output as a ``connection`` issue, so that the other findings survive."""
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
        fields.update(column.path for plan in plans for column in plan.kept_columns)
        for given in (self._options.severities, *(step.check.severities for step in self._planner.steps)):
            verdict.check_overrides(given or (), fields)

    def _open_evidence(self, writers: ExitStack) -> list[Output]:
        folder, by_path = self._workspace.folder, dict[str, Evidence]()
        for name, check in ((step.name, step.check) for step in self._planner.steps):
            if isinstance(check, RowCheck) and check.evidence is not None:
                conn_id = check.source.conn_id if isinstance(check.source, Files) else None
                output = Output(check.evidence, "evidence", conn_id, folder, for_people=True)
                if output.path not in by_path:
                    by_path[output.path] = self._engines.evidence_in(output, writers)
                for source in check.sources:
                    self._workspace.evidence[source.name, name] = by_path[output.path]
        splits = [
            step.check.split for p in self._planner.passes for step in p.plan.validations if step.check.split
        ]
        paths = [
            *by_path,
            *(output.path for split in splits for output in split_outputs(split, folder) if output.path),
        ]
        for path in paths:
            if list(map(true_path, paths)).count(true_path(path)) > 1:
                raise ConfigError(f"Two outputs would be written to {path}.")
            if any(pass_.bound.opened.would_read(path) for pass_ in self._planner.passes):
                raise ConfigError(
                    f"The output {path} lies among the files that are checked. Write it elsewhere."
                )
        return [evidence.output for evidence in by_path.values()]

    def _scan_and_join(self) -> None:
        passes, steps = self._planner.passes, self._planner.steps
        queries = {pass_.engine: KeyQueries(pass_.engine, self._workspace) for pass_ in passes}
        for engine in queries:
            own = [pass_ for pass_ in passes if pass_.engine is engine]
            for pass_, scan in zip(
                own, engine.scan_all([(p.plan, p.bound.opened) for p in own]), strict=True
            ):
                pass_.scan = scan
        for pass_ in passes:
            self._set_bad_rows_aside(pass_, queries[pass_.engine])
        for step in steps:
            first = step.passes[0]
            findings = first.scan.findings
            if step.idleness and (findings.rows_read or findings.shows_fields) and not findings.unread_parts:
                findings.add_problem(IssueKind.UNREADABLE, None, step.idleness)
            with _failure_as_problem(first.scan):
                step.run(queries[first.engine], steps)
        for pass_ in passes:
            name_rows(pass_.scan, self._workspace.cancel)
        # Last, since reading a table again forgets the keys by which its rows are named.
        for pass_ in passes:
            siblings = [other.scan for other in passes if other.bound is pass_.bound]
            with _failure_as_problem(pass_.scan):
                judge_changed_types(pass_.scan, siblings, self._engines, counts_losses=self._options.persist)

    def _compare_orders(self) -> None:
        for pass_ in self._planner.passes:
            plan, scan = pass_.plan, pass_.scan
            if scan.findings.column_orders and (plan.drifts or plan.validations):
                try:
                    earlier = last_passed_columns(self._identities[scan.opened], plan.source, self._options)
                except StoreError as error:
                    # The findings are still worth showing.
                    earlier, self._store_failure = (), error
                usual, self._moves[scan] = compare_orders(scan, tuple(earlier))
                self._columns[scan.opened] = [name for name in usual if plan.shown_name(name) == name]

    def _compare_profiles(self) -> None:
        self._profiles = profiles_of(self._planner.passes, self._options)
        for step in self._planner.steps:
            if profile := self._profiles.get(opened := step.passes[0].bound.opened):
                try:
                    step.compare(self._identities[opened], profile)
                except StoreError as error:
                    self._store_failure = error

    def _set_bad_rows_aside(self, pass_: Pass, queries: KeyQueries) -> None:
        """Find duplicate keys and run the splits. Joins come later, and see only the good rows."""
        scan, repeats = pass_.scan, {}
        settle_rules(scan)
        with _failure_as_problem(scan):
            repeats = {
                validation: [
                    queries.uniqueness(validation.name, Keyed(scan, key)) for key in validation.unique
                ]
                for validation in pass_.plan.validations
            }
        for validation in repeats:
            if validation.check.split is not None:
                checks = {validation.name, *validation.rejects_for}
                found = [one for other, own in repeats.items() if other.name in checks for one in own if one]
                splitting = Splitting(scan, validation, scan.split(with_spared(validation, scan), found))
                self._splittings.append(splitting)
                if splitting.rejects:
                    scan.findings.note(validation.name, f"{splitting.summary}.")

    def _steps_of(self, *passes: Pass) -> list[Step[Any]]:
        return [step for step in self._planner.steps if any(pass_ in step.passes for pass_ in passes)]

    def _found(self) -> Iterator[tuple[object, verdict.CheckedIssue]]:
        def weigh(found: verdict.CheckedIssue) -> verdict.CheckedIssue:
            for splitting in self._splittings:
                found = splitting.weigh(found)
            return verdict.at_severity(found, self._options.severities or {})

        for bound in dict.fromkeys(pass_.bound for pass_ in self._planner.passes):
            source, parts = bound.opened.source, bound.opened.parts
            passes = [pass_ for pass_ in self._planner.passes if pass_.bound is bound]
            scans = [pass_.scan for pass_ in passes]
            checks = {step.name: step.check for step in reversed(self._steps_of(*passes))}
            data = source.conn_id, len(parts), parts[:1]
            own = self._identities[bound.opened]
            has_namesake = any(
                one["name"] == own["name"] and one is not own for one in self._identities.values()
            )
            is_emptied = any(one.rejects_all and one.scan in scans for one in self._splittings)
            of_batch = [
                weigh(verdict.CheckedIssue(issue, step.check))
                for step in self._steps_of(*passes)
                for issue in step.issues()
                # That a split has left no row, and so no time, is the split's finding.
                if not (is_emptied and "rows_without" in issue.details)
            ]
            of_rows = verdict.SourceVerdict(scans, checks, weigh, self._moves).found()
            for found in (*of_rows, *unexplained(of_batch, of_rows)):
                details = found.issue.details | {"source_key": own["key"]}
                yield (
                    data,
                    replace(found, issue=replace(found.issue, details=details)) if has_namesake else found,
                )

    def _pins(self, issues: Sequence[Issue]) -> dict[Opened, Pinned]:
        pins: dict[Opened, Pinned] = {}
        contents: dict[str, str] = {}
        for pass_ in self._planner.passes:
            opened = pass_.bound.opened
            pinned = pins[opened] = pins.get(opened) or opened.pinned() | {"source": self._identities[opened]}
            if pinned["digest"] not in contents and (
                content := content_of(pass_, pinned, issues, self._options)
            ):
                contents[pinned["digest"]] = content
        return {
            opened: pinned | {"content": contents[pinned["digest"]]}
            if pinned["digest"] in contents
            else pinned
            for opened, pinned in pins.items()
        }

    def _conclude(self) -> Outcome:
        options, passes = self._options, self._planner.passes
        found = verdict.each_fault_once(self._found())
        pins = self._pins([one.issue for one in found])
        masks = Masks(passes, pins, options.secrets)
        steps, issues = self._planner.steps, [one.issue for one in found]
        if options.persist:
            issues = [with_held_check(issue, steps, self._splittings) for issue in issues]
        issues = with_waivers(list(map(masks.issue, issues)), masks.manifest(pins.items()), options)
        fail_on, wanted = Severity.parse(options.fail_on), Severity.parse_filter(options.severity)
        blocked = any(issue.blocks(fail_on) for issue in issues)
        is_let_pass = not blocked and any(issue.waiver for issue in issues)
        if is_let_pass and not self._counts_as_whole and awaits_whole_sources(steps):
            raise _JoinsPending
        shown, hidden = list[Issue](), list[Issue]()
        for one, issue in zip(found, issues, strict=True):
            (shown if verdict.is_shown(one, wanted) else hidden).append(issue)
        entries = [
            masks.coverage(coverage_of(step, pass_)) for pass_ in passes for step in self._steps_of(pass_)
        ]
        coverage = [entry for place, entry in enumerate(entries) if entry not in entries[:place]]
        published = self._published(pins, blocked=blocked) if options.recheck_of is None else pins.items()
        manifest = masks.manifest(
            (opened, self._for_later_batches(opened, pinned, issues)) for opened, pinned in published
        )
        blocked, shown = blocked or bool(self._unwritten), [*map(masks.issue, self._unwritten), *shown]
        report = Report(
            blocked, shown, coverage, manifest, fail_on, len(hidden), time.monotonic() - self._started
        )
        contracts = {
            options.secrets.hide(p.plan.source.name): c
            for p in passes
            if (c := p.plan.contract_of(p.plan.checks[0]))
        }
        seen = sightings(passes, self._workspace, self._engines, blocked=blocked) if options.persist else ()
        checks = [step.check for step in self._planner.steps]
        return Outcome(
            report,
            hidden,
            checks,
            contracts,
            list(map(masks.sighting, seen)),
            options.secrets,
            self._store_failure,
            [step.name for step in steps],
        )

    def _for_later_batches(self, opened: Opened, pinned: Pinned, issues: Sequence[Issue]) -> Pinned:
        pinned = pinned.copy()
        if opened in self._columns:
            pinned["columns"] = self._columns[opened]
        if profile := self._profiles.get(opened):
            pinned["profile"] = with_waiver(profile, pinned["source"], issues)
        return pinned

    def _published(self, pins: dict[Opened, Pinned], *, blocked: bool) -> Iterator[tuple[Opened, Pinned]]:
        for opened, pinned in pins.items():
            outputs = []
            for splitting in (s for s in self._splittings if s.scan.opened is opened):
                with self._writing(splitting.scan.plan, f"The split to {splitting.result.good.path}"):
                    outputs.append(splitting.publish(pinned, blocked=blocked or bool(self._unwritten)))
            yield from ((opened, entry) for entry in outputs or [pinned])


@contextmanager
def _failure_as_problem(scan: Scan) -> Iterator[None]:
    """Report it as a finding if a remote engine is lost, or refuses a query, after the scan."""
    try:
        yield
    except (UnreachableError, UnreadableError) as error:
        kind = IssueKind.CONNECTION if isinstance(error, UnreachableError) else IssueKind.UNREADABLE
        if kind not in scan.findings.problems:
            scan.findings.add_problem(kind, 0 if scan.opened.parts else None, str(error))


def run_checks(checks: Any = (), *, sources: Any = (), **options: Any) -> Report:
    """Run checks, reading each source once. Findings are in the report; only a bad declaration raises.

    :param sources: sources whose contracts imply further checks: drift, values and relationships.
    :param persist: honour the waivers in the store behind ``store_conn_id``, and record the report there.
        Off by default.
    :param store_conn_id: the store's connection, ``drift_default`` by default.
    :param logical_date: the time that the batch stands for, in UTC unless it names a zone. By default now.
    :param fail_on: the lowest severity that blocks, ``"critical"`` by default.
    :param engine: where the checks run.
    :param severity: report and store only issues of this severity, or of these. The verdict is unchanged.
    :param severities: other severities than the default, by kind, by field, or by ``"kind:field"``.
    :param samples: how many offending rows each issue shows, 20 by default.
    :param memory_limit: for the embedded engine, such as ``"2GB"``. Beyond it, it spills to disk.
    :param threads: for the embedded engine.
    :param base_dir: a relative contract path is tried from here first, then from the working directory.
    :param cancel: set it from another thread to stop the run with a ``CancelledError``.
    """
    stated = Options.of_call("run_checks", options)
    outcome = run_gate(listed(checks), [as_source(source) for source in listed(sources)], stated)
    if stated.persist:
        record(outcome, stated)
    return outcome.report
