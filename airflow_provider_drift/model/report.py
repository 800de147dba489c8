"""``Report``: a gate's verdict, its issues, what it covered, and the manifest of its sources."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NotRequired, TypedDict

from airflow_provider_drift import compat
from airflow_provider_drift.model.errors import BlockedError, ConfigError, UnreachableError
from airflow_provider_drift.model.issue import Issue, IssueKind, Sample, Severity
from airflow_provider_drift.model.phrases import counted, portable, printable, quoted, short_name

FORMAT_VERSION = 1
# What ``to_dict`` keeps, so that an XCom stays small however large or bad the batch is.
MAX_LISTED_FILES = 1000
MAX_LISTED_FIELDS = 200
MAX_LISTED_ISSUES = 200
MAX_SAMPLE_BYTES = 300_000
SAMPLES_SHOWN = 5


class Coverage(TypedDict):
    """What one check looked at."""

    check: str
    source: str
    # What messages call the source, where another has a name that reads the same.
    label: NotRequired[str]
    contract: NotRequired[str | None]
    # Where the contract is a stored one.
    contract_version: NotRequired[int]
    # "partial": some of the input could not be read. A sample that was asked for is "complete".
    status: Literal["complete", "partial", "not_run"]
    engine: str
    # What ``files`` counts: a file, a table or a partition.
    unit: NotRequired[str]
    files: int
    files_checked: int
    # None where only headers or footers were read.
    rows: int | None
    fields: list[str]
    # Where the status is "partial" only since the values of these fields, or these rules, cannot be judged.
    unjudged: NotRequired[list[str]]
    # The names of the contract's rules that were checked, and of the others.
    rules: NotRequired[list[str]]
    unchecked_rules: NotRequired[list[str]]
    notes: list[str]


class PinnedFile(TypedDict):
    path: str
    size: int
    token: str


class Identity(TypedDict):
    """How the store recognises a source, and which checks of the gate used it."""

    name: str
    # Stands for its name, connection and unrendered location.
    key: str
    checks: list[str]
    # The key checks that compare another source with it.
    reference_of: list[str]
    # The folder of the DAG bundle that holds it, which differs from version to version.
    bundle: NotRequired[str]


class Loaded(TypedDict):
    """What a load did with its source."""

    table: str
    conn_id: str
    mode: str
    # Written by this try. In a merge, those that were inserted and those that were updated.
    rows: int
    updated: NotRequired[int]
    deleted: NotRequired[int]
    # The rows that a split set aside, and the table that has them.
    rejected: NotRequired[int]
    rejected_table: NotRequired[str]
    # Where nothing was written because the table has the batch: who loaded it, and when.
    before: NotRequired[str]
    # The statements that changed the table first, and those that are left.
    ddl: NotRequired[list[str]]
    pending_ddl: NotRequired[list[str]]


class Profile(TypedDict):
    """What a batch was like. It holds nothing of a sensitive field's values."""

    rows: int
    # By path, for the columns that were read: the rows without a value, and the first and last time in UTC.
    nulls: dict[str, int]
    times: dict[str, list[str]]
    # True if the batch may have columns that ``nulls`` lacks.
    partial: NotRequired[bool]
    # Equal for the same rows, whatever their order and their files.
    digest: NotRequired[str]
    # The end of the data interval, where it is not the logical date.
    interval_end: NotRequired[str]
    # The fewest and most rows that ``BatchHealth`` let pass. None: no limit.
    expected: NotRequired[list[int | None]]
    # True if it passed only by a waiver of its volume, nulls or content.
    waived: NotRequired[bool]


class Pinned(TypedDict):
    """The exact state of one source that was checked."""

    kind: str
    conn_id: str | None
    # The rendered paths, or the name of the table or topic.
    location: list[str]
    # Changes whenever anything pinned does. It also names the batch.
    digest: str
    source: NotRequired[Identity]
    # Equal for the same bytes, whatever their path and times. Files get it only where a finding needs it.
    content: NotRequired[str]
    count: NotRequired[int]
    files: NotRequired[Sequence[PinnedFile]]
    # True where ``files`` lists only the first of ``count`` files.
    truncated: NotRequired[bool]
    # True where the paths in ``files`` held a secret or a sensitive value, and so are not the real ones.
    masked: NotRequired[bool]
    # Offsets, a version, or whatever else pins a source that is not a set of files.
    details: NotRequired[dict[str, Any]]
    # The order of a text source's columns, which the next batch must keep.
    columns: NotRequired[list[str]]
    load: NotRequired[Loaded]
    # In a recorded run that read every row.
    profile: NotRequired[Profile]


@dataclass(frozen=True)
class Report:
    blocked: bool
    issues: list[Issue]
    coverage: list[Coverage]
    # By source name.
    manifest: dict[str, Pinned]
    fail_on: Severity = Severity.CRITICAL
    # Issues that a ``severity`` filter left out. They count for the verdict.
    filtered: int = 0
    seconds: float = 0.0
    # The least severe issues, where ``to_dict`` had no room for them.
    omitted: int = 0

    @property
    def unreachable(self) -> bool:
        """Whether an outage, which a retry may cure, is among the issues."""
        return any(issue.kind is IssueKind.CONNECTION for issue in self.issues)

    @property
    def load(self) -> Loaded | None:
        return next((pinned["load"] for pinned in self.manifest.values() if "load" in pinned), None)

    @property
    def loaded(self) -> int | None:
        """How many rows were written. None for a gate that loads nothing itself."""
        return self.load["rows"] if self.load else None

    def raise_if_blocked(self) -> None:
        """Raise ``BlockedError``, which fails a task for good, or after an outage ``UnreachableError``."""
        if self.blocked and self.unreachable:
            raise UnreachableError(str(self))
        if self.blocked:
            error = compat.without_retry(BlockedError)(str(self))
            error.report = self
            raise error

    def is_blocked_by(self, issue: Issue) -> bool:
        return self.blocked and issue.blocks(self.fail_on)

    def summary(self) -> dict[str, Any]:
        """The verdict in a few numbers, as plain JSON."""
        # Of two sources with one name, the first has it in the manifest.
        rows = {entry["source"]: entry["rows"] for entry in self.coverage[::-1] if entry["rows"] is not None}
        return {
            "blocked": self.blocked,
            "issues": {
                level.value: sum(issue.severity is level for issue in self.issues) for level in Severity
            },
            **({"loaded": self.loaded} if self.load else {}),
            "waived": sum(bool(issue.waiver) for issue in self.issues),
            "sources": {
                name: {"digest": pinned["digest"], "files": pinned.get("count"), "rows": rows.get(name)}
                for name, pinned in self.manifest.items()
            },
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON of bounded size."""
        issues = [issue.to_dict() for issue in self.issues[:MAX_LISTED_ISSUES]]
        while len(json.dumps([issue["samples"] for issue in issues])) > MAX_SAMPLE_BYTES:
            for issue in issues:
                del issue["samples"][len(issue["samples"]) // 2 :]
        whole = {
            "version": FORMAT_VERSION,
            "blocked": self.blocked,
            "fail_on": self.fail_on.value,
            "issues": issues,
            "filtered": self.filtered,
            "omitted": self.omitted + len(self.issues) - len(issues),
            "coverage": [{**entry, "fields": entry["fields"][:MAX_LISTED_FIELDS]} for entry in self.coverage],
            "manifest": {name: _shortened(pinned) for name, pinned in self.manifest.items()},
            "seconds": round(self.seconds, 3),
        }
        return dict(portable(whole | ({"loaded": self.loaded} if self.load else {})))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Report:
        if stored["version"] > FORMAT_VERSION:
            raise ConfigError(f"This report has format {stored['version']}. Upgrade airflow-provider-drift.")
        return cls(
            issues=[Issue.from_dict(issue) for issue in stored["issues"]],
            fail_on=Severity(stored["fail_on"]),
            **{
                key: stored[key]
                for key in ("blocked", "coverage", "manifest", "filtered", "omitted", "seconds")
            },
        )

    @property
    def about_load(self) -> str | None:
        if (load := self.load) is None:
            return None
        if self.blocked:
            return f"Nothing was loaded into {load['table']}."
        if "before" in load:
            return f"Nothing was written: this batch was loaded into {load['table']} {load['before']}."
        checked = next(entry["rows"] or 0 for entry in self.coverage if entry["check"].startswith("load("))
        counts: dict[str, Any] = dict(load)
        others = [f"{counts[word]:,} {word}" for word in ("updated", "deleted", "rejected") if word in load]
        share = f"{load['rows']:,} of {counted(checked, 'checked row')}"
        return f"Loaded {share} into {load['table']} ({', '.join([load['mode'], *others])})."

    def __str__(self) -> str:
        total = len(self.issues) + self.filtered + self.omitted
        verdict = "BLOCKED" if self.blocked else "PASSED"
        lines = [f"{verdict}: {counted(total, 'issue')} in {self.seconds:.2f} s"]
        for issue in self.issues[:MAX_LISTED_ISSUES]:
            lines.append(f"{issue.severity.value:<9} {issue.kind.value:<14} {issue.message}")
            if waiver := issue.waiver:
                lines.append(f"{'':<25}Waived by {waiver['by']} until {waiver['until']}: {waiver['reason']}")
            if issue.not_waived:
                lines.append(f"{'':<25}{issue.not_waived}")
            shown = issue.samples[:SAMPLES_SHOWN]
            width = max((len(sample["location"]) for sample in shown), default=0)
            lines += [f"{'':<25}{sample['location']:<{width}}  {_evidence(sample)}" for sample in shown]
        if hidden := total - min(len(self.issues), MAX_LISTED_ISSUES):
            lines.append(f"{counted(hidden, 'issue')} not shown.")
        lines += map(_covered, self.coverage)
        if self.load:
            lines += [f"Applied: {statement}" for statement in self.load.get("ddl", ())]
            lines += [f"Not applied: {statement}" for statement in self.load.get("pending_ddl", ())]
        if self.load or self.blocked:
            lines.append(self.about_load or "Nothing may be loaded.")
        return "\n".join(printable(line).rstrip() for line in lines)


def _shortened(pinned: Pinned) -> Pinned:
    short = pinned.copy()
    short["location"] = pinned["location"][:MAX_LISTED_FILES]
    if "columns" in pinned:
        short["columns"] = pinned["columns"][:MAX_LISTED_FIELDS]
    if profile := pinned.get("profile"):
        short["profile"] = profile | {
            "nulls": dict(islice(profile["nulls"].items(), MAX_LISTED_FIELDS)),
            "times": dict(islice(profile["times"].items(), MAX_LISTED_FIELDS)),
        }
    if len(pinned.get("files", ())) > MAX_LISTED_FILES:
        short["files"], short["truncated"] = pinned["files"][:MAX_LISTED_FILES], True
    # Escaped, such a path would lead nowhere. The store has it as it is.
    if any(portable(file["path"]) != file["path"] for file in short.get("files", ())):
        short["files"], short["truncated"] = [], True
    return short


def _evidence(sample: Sample) -> str:
    def spelled(values: dict[str, str | None]) -> str:
        return ", ".join(f"{name}={quoted(value)}" for name, value in values.items())

    words = [spelled(sample["values"])]
    name = sample.get("key_name")
    if sample["key"] is not None and name != ",".join(sample["values"]):
        words.insert(0, f"{name}={sample['key']}" if name else f"key {sample['key']}")
    if "reference_values" in sample:
        words.append(f"but {spelled(sample['reference_values'])} at {sample['reference_location']}")
    return "  ".join(filter(None, [*words, sample.get("reason")]))


def _covered(entry: Coverage) -> str:
    extent = [counted(len(entry["fields"]), "field")]
    extent += [counted(len(entry["rules"]), "rule")] if entry.get("rules") else []
    if entry["rows"] is not None:
        extent.insert(0, counted(entry["rows"], "row"))
    if entry["files"]:
        extent.insert(
            0, f"{entry['files_checked']:,} of {counted(entry['files'], entry.get('unit', 'file'))}"
        )
    what = f"{entry['check'].partition('(')[0]} on {entry.get('label') or short_name(entry['source'])}"
    if "contract_version" in entry:
        what += f" against {entry.get('contract')} version {entry['contract_version']}"
    status = entry["status"].replace("_", " ")
    return f"{status:<9} {what} ({entry['engine']}): {', '.join(extent)}. {' '.join(entry['notes'])}"
