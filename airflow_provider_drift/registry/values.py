"""What the registry's functions return and raise."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from dataclasses import field as default
from datetime import datetime
from enum import StrEnum
from functools import lru_cache

from airflow_provider_drift.contracts.diff import Change, renamed_paths
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.phrases import printable, some
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.store.values import RefusedError, Value


@lru_cache(maxsize=128)
def parsed(odcs: str) -> Contract:
    return Contract.from_odcs(odcs)


class ProposalState(StrEnum):
    PENDING = "pending"
    ACCEPTED = "accepted"
    IGNORED = "ignored"
    # The contract has moved on, the source has been mended, or a newer proposal stands in its place.
    SUPERSEDED = "superseded"


class Status(StrEnum):
    """What a change upstream does to a contract."""

    UNCHANGED = "unchanged"
    CHANGES = "changes"
    # It would change, and a person has chosen that it stays.
    IGNORED = "ignored"
    BROKEN = "broken"
    NEEDS_OWNER = "needs_owner"
    # An input is broken or waits for its owner.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Derivation(Value):
    # copy, by_name, sql or code.
    kind: str
    inputs: list[str]
    sql: str | None = None
    dialect: str | None = None
    # From the name of a table in the SQL to that of its contract.
    tables: dict[str, str] | None = None
    conn_id: str | None = None


@dataclass(frozen=True)
class Entry(Value):
    """A contract in the registry, with the facts of its latest version."""

    name: str
    version: int
    by: str
    at: datetime
    # none, safe or all.
    auto_accept: str
    owner: str | None
    table: str | None
    dialect: str | None
    table_conn_id: str | None
    derivation: Derivation | None
    # Set where the contract lives in a file, of which the store holds only what runs have seen.
    file: str | None
    dag_ids: list[str]
    # How many proposals wait.
    pending: int
    # The name of the source whose baseline it is.
    source: str | None


@dataclass(frozen=True)
class Version(Value):
    name: str
    version: int
    odcs: str
    by: str
    at: datetime
    effective_from: datetime
    note: str | None
    proposal_id: int | None
    # Since the version before, by old path. None where nobody has said, so that names must tell.
    renames: dict[str, str] | None

    @property
    def contract(self) -> Contract:
        return parsed(self.odcs)


@dataclass(frozen=True)
class Decision(Value):
    by: str
    at: datetime
    note: str | None
    # The ids of the changes that were taken, and of those that were left.
    accepted: list[str]
    ignored: list[str]

    def __str__(self) -> str:
        what = f"accepted {some(self.accepted, len(self.accepted))}" if self.accepted else "ignored it"
        return f"{self.by} {what} at {self.at:%Y-%m-%d %H:%M} UTC" + (
            f': "{self.note}"' if self.note else "."
        )


@dataclass(frozen=True)
class HeldRun(Value):
    run: RunRef
    # None where 0.1.0 recorded the run.
    logical_date: datetime | None


@dataclass(frozen=True)
class Held(Value):
    """The gates that blocked with a proposal's drift."""

    # Those that the caller may see, earliest first.
    runs: list[HeldRun]
    # How many DAG runs the caller may not see.
    hidden: int
    # From when accepting puts the version in force, unless the person chooses. None: from then.
    effective_from: datetime | None


@dataclass(frozen=True)
class Proposal(Value):
    id: int
    # The contract's.
    name: str
    base_version: int
    state: ProposalState
    # drift or propagation.
    origin: str
    changes: list[Change]
    # The contract with every change made.
    odcs: str
    source: str | None
    run: RunRef | None
    proposed_by: str
    first_seen: datetime
    last_seen: datetime
    decided_by: str | None
    decided_at: datetime | None
    note: str | None
    # The ids of the changes that were taken.
    accepted: list[str] | None
    # What accepting it yielded: a version, or for a contract in a file the text of the edited file.
    version: int | None
    edited: str | None
    # Oldest first. ``decided_by``, ``decided_at``, ``note`` and ``accepted`` are those of the last.
    decisions: list[Decision]
    # The ids of the changes that a person left in the last other proposal that had them.
    declined: list[str]
    # The version that it changes: ``base_version``, or the earlier one that a backfill was checked against.
    amends: int

    @property
    def renames(self) -> dict[str, str]:
        return renamed_paths(self.changes)

    def is_open(self, latest_version: int) -> bool:
        """Whether it can still be accepted."""
        return (
            self.state in (ProposalState.PENDING, ProposalState.IGNORED)
            and self.base_version == latest_version
        )

    def unless_all(self, only: list[str] | None) -> list[str] | None:
        """None, if these are the ids of all its changes."""
        return None if set(only or ()) == {change.id for change in self.changes} else only

    def renames_among(self, only: Collection[str] | None) -> dict[str, str]:
        return renamed_paths(change for change in self.changes if only is None or change.id in only)

    @property
    def contract(self) -> Contract:
        return parsed(self.odcs)


@dataclass(frozen=True)
class Partitions(Value):
    total: int
    # The first of those that the caller may see.
    names: list[str]


@dataclass(frozen=True)
class Confirmation(Value):
    """A person's word that a column may be dropped or narrowed."""

    column: str
    change: str
    # It holds while this is the latest version, and for one attempt.
    version: int
    by: str
    at: datetime
    used_at: datetime | None = None


@dataclass(frozen=True)
class TableState(Value):
    """A table that holds a contract's rows."""

    table: str
    conn_id: str | None
    dialect: str
    # Since when runs have found it as it is. None if none has seen it, so that it is taken to fit the
    # version before.
    seen_at: datetime | None
    # What the next run with ``evolve=True`` applies.
    statements: list[str]
    # What follows once a person has confirmed it.
    waiting: list[str] = default(default_factory=list)
    # The change that waits, by column.
    unconfirmed: dict[str, str] = default(default_factory=dict)
    confirmations: list[Confirmation] = default(default_factory=list)

    @property
    def summary(self) -> str:
        if self.seen_at is None:
            return "No run has seen it." + " The last change of the contract asks for this." * bool(
                self.statements
            )
        if self.statements:
            return "It does not fit yet. A run with evolve=True applies this."
        return "It takes the contract's rows." if self.waiting else "It fits."

    def __str__(self) -> str:
        lines = [f"Table {self.table}{f' in {self.conn_id}' if self.conn_id else ''}: {self.summary}"]
        lines += [f"  {statement}" for statement in self.statements]
        if self.waiting:
            lines.append(f"Waiting for a confirmation: {', '.join(self.unconfirmed.values())}.")
            lines += [f"  {statement}" for statement in self.waiting]
        lines += [f"{one.by} confirmed: {one.change}." for one in self.confirmations]
        return "\n".join(map(printable, "\n".join(lines).split("\n")))


@dataclass(frozen=True)
class ImpactStep(Value):
    """One contract in the graph of a change."""

    name: str
    version: int
    status: Status
    # How it is derived.
    kind: str | None
    changes: list[Change]
    # The paths that change or break.
    columns: list[str]
    reason: str | None
    owner: str | None
    dag_ids: list[str]
    # The statements that its tables would need.
    alter: list[str]
    unreadable: Partitions
    proposal_id: int | None = None


@dataclass(frozen=True)
class Impact(Value):
    # Inputs come before what is derived from them.
    steps: list[ImpactStep]
    # Pairs of input and output.
    edges: list[tuple[str, str]]
    # Those of the contracts that would not stay as they are.
    dag_ids: list[str]
    # Whether every derived contract is in step, those that the caller may not see included.
    in_step: bool
    # How many contracts the caller may not see.
    hidden: int

    def __str__(self) -> str:
        lines = []
        for step in self.steps:
            facts = {"proposal": step.proposal_id, "owner": step.owner, "DAGs": ", ".join(step.dag_ids)}
            stated = "".join(f"; {name} {value}" for name, value in facts.items() if value)
            lines.append(f"{step.name} (version {step.version}): {step.status.replace('_', ' ')}{stated}")
            details = [step.reason, *map(str, step.changes), *step.alter]
            if step.unreadable.total:
                details.append(f"Unreadable partitions: {some(step.unreadable.names, step.unreadable.total)}")
            lines += [f"  {detail}" for detail in details if detail]
        return "\n".join(map(printable, lines))


class StaleError(RefusedError):
    """The contract or the proposal is no longer as it was when the decision was made."""


class UnreadablePartitionsError(RefusedError):
    """The change needs ``confirm_unreadable=True``."""

    def __init__(self, message: str, partitions: Partitions) -> None:
        super().__init__(message)
        self.partitions = partitions
