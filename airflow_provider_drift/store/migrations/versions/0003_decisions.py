"""Keep every decision on a proposal, the runs that it holds, and the renames of each version."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

from airflow_provider_drift.store.columns import Fingerprint, Id, Instant, Json, Name, Prose, fingerprint

revision = "0003"
down_revision = "0002"

metadata = sa.MetaData()
_OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "sqlite_autoincrement": True}
_NEW_COLUMNS: dict[str, dict[str, Any]] = {
    "drift_contract": {"source": Prose},
    "drift_contract_version": {"actor_dag_id": Prose, "renames": Json},
    "drift_proposal": {"actor_dag_id": Prose, "amends": sa.Integer},
}


def _existing(table: str, /, **types: Any) -> sa.Table:
    """With only the columns that are used here."""
    columns = types | _NEW_COLUMNS.get(table, {})
    return sa.Table(table, metadata, *(sa.Column(name, type_) for name, type_ in columns.items()))


contracts = _existing("drift_contract", digest=Fingerprint, name=Prose)
uses = _existing("drift_contract_use", contract=Fingerprint, dag_id=Name)
versions = _existing(
    "drift_contract_version", contract=Fingerprint, version=sa.Integer, actor=Prose, note=Prose
)
proposals = _existing(
    "drift_proposal",
    id=Id,
    contract=Fingerprint,
    changes=Json,
    source=Prose,
    run=Json,
    proposed_by=Prose,
    decided_by=Prose,
    decided_at=Instant,
    note=Prose,
    accepted=Json,
    version=sa.Integer,
)
decisions = sa.Table(
    "drift_decision",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("proposal_id", Id, sa.ForeignKey("drift_proposal.id"), nullable=False, index=True),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("change_id", Prose, nullable=False),
    sa.Column("accepted", sa.Boolean, nullable=False),
    sa.Column("actor", Prose, nullable=False),
    sa.Column("actor_dag_id", Prose),
    sa.Column("decided_at", Instant, nullable=False),
    sa.Column("note", Prose),
    **_OPTIONS,
)
runs = sa.Table(
    "drift_proposal_run",
    metadata,
    sa.Column("proposal_id", Id, sa.ForeignKey("drift_proposal.id"), primary_key=True),
    sa.Column("digest", Fingerprint, primary_key=True, index=True),
    sa.Column("run", Json),
    sa.Column("logical_date", Instant),
    sa.Column("needed_from", Instant),
    sa.Column("blocked", sa.Boolean, nullable=False),
    **_OPTIONS,
)


def upgrade() -> None:
    # MySQL commits each change of a table by itself, so a process that was killed here has left some behind.
    connection = op.get_bind()
    for name, columns in _NEW_COLUMNS.items():
        present = {column["name"] for column in sa.inspect(connection).get_columns(name)}
        for column, type_ in columns.items():
            if column not in present:
                op.add_column(name, sa.Column(column, type_))
    for table in (decisions, runs):
        table.create(connection, checkfirst=True)
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    for table in (decisions, runs):
        connection.execute(table.delete())
    dags = defaultdict(list)
    for use in connection.execute(uses.select()).all():
        dags[use.contract].append(use.dag_id)
    for version in connection.execute(versions.select()).all():
        _fill_version(connection, version, dags[version.contract])
    for proposal in connection.execute(proposals.select().order_by(proposals.c.decided_at)).all():
        _fill_proposal(connection, proposal, dags[proposal.contract])


def _dag_of(actor: str, dag_ids: list[str]) -> str | None:
    """A run was recorded as "dag.task in run"."""
    return max((dag for dag in dag_ids if " in " in actor and actor.startswith(f"{dag}.")), default=None)


def _fill_version(connection: sa.Connection, row: Any, dag_ids: list[str]) -> None:
    own = versions.update().filter_by(contract=row.contract, version=row.version)
    connection.execute(own.values(actor_dag_id=_dag_of(row.actor, dag_ids)))
    if row.version == 1 and row.note == "The schema of the first batch.":
        name = connection.execute(contracts.select().filter_by(digest=row.contract)).one().name
        source = re.sub(r"-[0-9a-f]{8}$", "", name)
        connection.execute(contracts.update().filter_by(digest=row.contract).values(source=source))


def _fill_proposal(connection: sa.Connection, row: Any, dag_ids: list[str]) -> None:
    own = proposals.update().filter_by(id=row.id)
    connection.execute(own.values(actor_dag_id=_dag_of(row.proposed_by, dag_ids)))
    if row.run:
        # Only the last run was kept, without its date or verdict.
        task = [row.run[key] for key in ("dag_id", "run_id", "task_id", "map_index")]
        held = {"digest": fingerprint(task, row.source), "run": row.run, "blocked": True}
        connection.execute(runs.insert().values(proposal_id=row.id, **held))
    if row.decided_by is None:
        return
    taken, offered, renames = row.accepted or [], list[str](), {}
    for change in row.changes:
        path, to = change["path"], change["renamed_to"]
        id_ = f"{change['action']}:{path}" if path else change["action"]
        halves = [f"remove:{path}", f"add:{to}"] if to else []
        offered += halves if set(halves) & set(taken) else [id_]
        if to and id_ in taken:
            renames[path] = to
    facts = {"proposal_id": row.id, "number": 1, "decided_at": row.decided_at, "note": row.note}
    facts |= {"actor": row.decided_by, "actor_dag_id": _dag_of(row.decided_by, dag_ids)}
    for id_ in offered:
        connection.execute(decisions.insert().values(change_id=id_, accepted=id_ in taken, **facts))
    if row.version is not None:
        made = versions.update().filter_by(contract=row.contract, version=row.version)
        connection.execute(made.values(renames=renames))
