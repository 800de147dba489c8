"""The store's tables as they are after the last migration."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.store.columns import Bytes, Fingerprint, Id, Instant, Json, Name, Prose, Word

# The ``dag_id`` of a report that was made outside any DAG.
NO_DAG = ""
# The ``source_key`` of a row from 0.1.0, until a run of its source claims it.
NO_KEY = ""

metadata = sa.MetaData()


def _table(name: str, *parts: Any) -> sa.Table:
    # Without AUTOINCREMENT, SQLite would give a pruned row's id to the next.
    return sa.Table(name, metadata, *parts, mysql_engine="InnoDB", sqlite_autoincrement=True)


def _required(name: str, *parts: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *parts, nullable=False, **options)


reports = _table(
    "drift_report",
    _required("id", Id, primary_key=True),
    _required("recorded_at", Instant, index=True),
    _required("dag_id", Name),
    sa.Column("run", Json),
    _required("dag_run", Fingerprint, index=True),
    _required("task_instance", Fingerprint, index=True),
    _required("slot", Fingerprint),
    _required("is_recheck", sa.Boolean),
    _required("blocked", sa.Boolean),
    _required("outline", Fingerprint),
    sa.Column("rerun", Fingerprint),
    # Null in some reports from 0.1.0.
    sa.Column("logical_date", Instant),
)

issues = _table(
    "drift_issue",
    _required("id", Id, primary_key=True),
    _required("identity", Fingerprint, unique=True),
    _required("scope", Fingerprint, index=True),
    _required("state", Word),
    _required("severity", Word),
    _required("kind", Word),
    _required("source", Name),
    _required("check_name", Name),
    sa.Column("contract", Name),
    sa.Column("field", Name),
    sa.Column("record_id", Name),
    _required("occurrences", sa.Integer),
    _required("first_seen", Instant),
    _required("last_seen", Instant, index=True),
    sa.Column("waived_until", Instant),
    sa.Column("closed_at", Instant),
    _required("source_key", Fingerprint, server_default=NO_KEY, index=True),
)

occurrences = _table(
    "drift_occurrence",
    _required("id", Id, primary_key=True),
    # Null once the issue is pruned, for the report must stay whole.
    sa.Column("issue_id", Id, sa.ForeignKey("drift_issue.id"), index=True),
    _required("report_id", Id, sa.ForeignKey("drift_report.id"), index=True),
    _required("status", Word),
    _required("findings", Json),
)

sightings = _table(
    "drift_sighting",
    _required("issue_id", Id, sa.ForeignKey("drift_issue.id"), primary_key=True),
    _required("dag_id", Name, primary_key=True),
    _required("report_id", Id, sa.ForeignKey("drift_report.id"), index=True),
    _required("occurrence_id", Id),
    _required("words", Prose),
    sa.Index("ix_drift_sighting_dag", "dag_id", "issue_id"),
)

events = _table(
    "drift_event",
    _required("id", Id, primary_key=True),
    _required("issue_id", Id, sa.ForeignKey("drift_issue.id"), index=True),
    _required("action", Word),
    _required("actor", Prose),
    _required("happened_at", Instant),
    sa.Column("note", Prose),
    sa.Column("waived_until", Instant),
    sa.Column("dag_id", Name),
    sa.Column("report_id", Id),
)

waivers = _table(
    "drift_waiver",
    _required("id", Id, primary_key=True),
    _required("issue_id", Id, sa.ForeignKey("drift_issue.id"), index=True),
    _required("actor", Prose),
    _required("reason", Prose),
    _required("granted_at", Instant),
    _required("expires_at", Instant),
    # Where the person saw the fault, and the DAGs that had reported it. Never null.
    sa.Column("report_id", Id),
    sa.Column("dag_ids", Json),
)

batches = _table(
    "drift_batch",
    _required("alias", Fingerprint, primary_key=True),
    _required("scope", Fingerprint),
)

verdicts = _table(
    "drift_verdict",
    _required("id", Id, primary_key=True),
    _required("report_id", Id, sa.ForeignKey("drift_report.id"), index=True),
    _required("source", Name),
    _required("dag_id", Name),
    _required("day", sa.Date, index=True),
    _required("blocked", sa.Boolean),
    _required("source_key", Fingerprint, server_default=NO_KEY, index=True),
    sa.Column("logical_date", Instant),
    # Stands for the DAG and task.
    sa.Column("gate", Fingerprint),
    # The connection and rendered location, for people.
    sa.Column("place", Prose),
    sa.Index("ix_drift_verdict_dag", "dag_id", "source", "id"),
)

documents = _table(
    "drift_document",
    _required("digest", Fingerprint, primary_key=True),
    _required("part", sa.Integer, primary_key=True, autoincrement=False),
    _required("data", Bytes),
)

attachments = _table(
    "drift_attachment",
    _required("report_id", Id, sa.ForeignKey("drift_report.id"), primary_key=True),
    _required("digest", Fingerprint, primary_key=True, index=True),
)

long_names = _table(
    "drift_long_name",
    _required("abridged", Name, primary_key=True),
    _required("name", Prose),
)

contracts = _table(
    "drift_contract",
    _required("digest", Fingerprint, primary_key=True),
    _required("name", Prose),
    _required("version", sa.Integer),
    _required("auto_accept", Word),
    sa.Column("owner", Prose),
    sa.Column("target", Json),
    sa.Column("derivation", Json),
    sa.Column("reviewed", Json),
    sa.Column("file", Prose),
    # The name of the source whose baseline it is.
    sa.Column("source", Prose),
)

contract_versions = _table(
    "drift_contract_version",
    _required("contract", Fingerprint, sa.ForeignKey("drift_contract.digest"), primary_key=True),
    _required("version", sa.Integer, primary_key=True, autoincrement=False),
    _required("odcs", Prose),
    sa.Column("file_text", Prose),
    _required("actor", Prose),
    _required("created_at", Instant),
    _required("effective_from", Instant),
    sa.Column("note", Prose),
    sa.Column("proposal_id", Id),
    # Set where the actor is a run.
    sa.Column("actor_dag_id", Prose),
    # Since the version before. Null where nobody has said.
    sa.Column("renames", Json),
)

contract_uses = _table(
    "drift_contract_use",
    _required("contract", Fingerprint, sa.ForeignKey("drift_contract.digest"), primary_key=True),
    _required("dag_id", Name, primary_key=True),
)

contract_tables = _table(
    "drift_contract_table",
    _required("contract", Fingerprint, sa.ForeignKey("drift_contract.digest"), primary_key=True),
    # Of the connection and the name.
    _required("digest", Fingerprint, primary_key=True),
    _required("conn_id", Prose),
    _required("name", Prose),
    # The table as a run last saw it, and since when it has been so.
    _required("seen", Json),
    _required("seen_at", Instant),
    _required("confirmations", Json),
    # Stands for the version that it fitted then, if that was the latest.
    sa.Column("fitted", Fingerprint),
)

partitions = _table(
    "drift_partition",
    _required("contract", Fingerprint, sa.ForeignKey("drift_contract.digest"), primary_key=True),
    _required("digest", Fingerprint, primary_key=True),
    _required("name", Prose),
    _required("version", sa.Integer),
    _required("dag_id", Name),
)

proposals = _table(
    "drift_proposal",
    _required("id", Id, primary_key=True),
    _required("identity", Fingerprint, unique=True),
    _required("contract", Fingerprint, sa.ForeignKey("drift_contract.digest"), index=True),
    _required("base_version", sa.Integer),
    _required("state", Word, index=True),
    _required("origin", Word),
    _required("odcs", Prose),
    _required("changes", Json),
    sa.Column("inputs", Json),
    sa.Column("source", Prose),
    sa.Column("run", Json),
    _required("proposed_by", Prose),
    _required("first_seen", Instant),
    _required("last_seen", Instant),
    # When and why it was superseded. ``decided_by`` and ``accepted`` are of 0.1.0: see ``decisions``.
    sa.Column("decided_at", Instant),
    sa.Column("note", Prose),
    sa.Column("decided_by", Prose),
    sa.Column("accepted", Json),
    sa.Column("version", sa.Integer),
    sa.Column("edited", Prose),
    sa.Column("actor_dag_id", Prose),
    # The version that it changes, where that is an earlier one than ``base_version``.
    sa.Column("amends", sa.Integer),
)

# A row for each change of each decision. Rows are only ever added.
decisions = _table(
    "drift_decision",
    _required("id", Id, primary_key=True),
    _required("proposal_id", Id, sa.ForeignKey("drift_proposal.id"), index=True),
    _required("number", sa.Integer),
    _required("change_id", Prose),
    _required("accepted", sa.Boolean),
    _required("actor", Prose),
    sa.Column("actor_dag_id", Prose),
    _required("decided_at", Instant),
    sa.Column("note", Prose),
)

proposal_runs = _table(
    "drift_proposal_run",
    _required("proposal_id", Id, sa.ForeignKey("drift_proposal.id"), primary_key=True),
    # Of the task instance and the source.
    _required("digest", Fingerprint, primary_key=True, index=True),
    sa.Column("run", Json),
    sa.Column("logical_date", Instant),
    # From when a version must be in force for the run to get it.
    sa.Column("needed_from", Instant),
    _required("blocked", sa.Boolean),
)
