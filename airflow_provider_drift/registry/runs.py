"""Records a run in the registry. Only a baseline, a task's schema or ``auto_accept`` changes a contract."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from airflow_provider_drift.checks.plan import with_fields
from airflow_provider_drift.contracts.amend import amended, retyped, unseen_paths, with_keys_of
from airflow_provider_drift.contracts.arrow import arrow_schema, contract_from_arrow
from airflow_provider_drift.contracts.diff import diff_contracts
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.phrases import some
from airflow_provider_drift.model.run import RunRef, actor_of
from airflow_provider_drift.model.stored import Binding, Sighting, Stored, as_moment
from airflow_provider_drift.model.types import FREEFORM, Field, Kind
from airflow_provider_drift.registry import review
from airflow_provider_drift.registry.catalog import check_name, put, storable, version_of
from airflow_provider_drift.registry.proposing import load, propose
from airflow_provider_drift.registry.transaction import Transaction, read, write
from airflow_provider_drift.registry.values import (
    Proposal,
    ProposalState,
    UnreadablePartitionsError,
    Version,
)
from airflow_provider_drift.store.columns import fingerprint
from airflow_provider_drift.store.tables import NO_DAG


def binding_of(declared: str | Stored, *, conn_id: str | None = None) -> Binding:
    with read(conn_id) as transaction:
        wanted = Stored.parse(declared) if isinstance(declared, str) else declared
        # By its own name only: a gate must not take another source's baseline.
        row, found = transaction.readable(wanted.name), version_of(transaction, wanted)
    as_of = None if wanted.as_of is None else as_moment(wanted.as_of)
    is_latest = found.version == row.version
    return Binding(row.name, found.contract, found.version, is_latest, row.auto_accept, as_of=as_of)


def record_sightings(
    sightings: Sequence[Sighting],
    *,
    run: RunRef | None = None,
    logical_date: datetime | None = None,
    conn_id: str | None = None,
) -> list[Proposal]:
    """File the proposals of a run, record first baselines, and note who uses and wrote under what."""
    if not sightings:
        return []
    with write(conn_id, run or actor_of(run), create=True) as transaction:
        filed = [_record(transaction, sighting, run, logical_date) for sighting in sightings]
        return [load(transaction, id_) for id_ in dict.fromkeys(filed) if id_ is not None]


def _record(
    transaction: Transaction, sighting: Sighting, run: RunRef | None, logical_date: datetime | None
) -> int | None:
    binding, name = sighting.binding, sighting.binding.name
    number = binding.version
    if binding.file:
        number = follow_file(transaction, binding, has_drifted=sighting.proposed is not None)
    elif number is None and sighting.passed and transaction.find(name) is None:
        note = "The schema of the first batch."
        number = transaction.append(check_name(name), storable(binding.contract, name), note=note).version
        transaction.rows.update_contract(name, source=sighting.source)
    elif number is not None and sighting.passed:
        number = _with_learnt_types(transaction, binding, number)
    if number is None:
        return None
    transaction.use(name, [run.dag_id] if run else [])
    sighting = _sparing_later_fields(transaction, sighting, logical_date)
    drift = diff_contracts(binding.contract, sighting.proposed, sighting.renames) if sighting.proposed else []
    # A batch may pass and yet be of the next schema, as when an optional column is renamed.
    if sighting.passed and not any(change.breaks_data for change in drift):
        transaction.rows.put_partitions(name, sighting.partitions, number, run.dag_id if run else NO_DAG)
    elif sighting.proposed:
        # What passed at these paths has been overwritten.
        transaction.rows.drop_partitions(name, sighting.partitions)
    return _propose(transaction, sighting, number, run, logical_date)


def _sparing_later_fields(
    transaction: Transaction, sighting: Sighting, logical_date: datetime | None
) -> Sighting:
    """An old batch lacks the fields that were added after its date. That is no reason to remove them."""
    binding = sighting.binding
    if sighting.proposed is None or logical_date is None or binding.version is None:
        return sighting
    changes = diff_contracts(binding.contract, sighting.proposed, sighting.renames)
    spared = [
        change
        for change in changes
        if change.action == "remove"
        and not binding.contract.paths[change.path][-1].must_exist
        and _is_added_after(transaction.versions(binding.name), change.path, as_moment(logical_date))
    ]
    if not spared:
        return sighting
    rest = [change.id for change in changes if change not in spared and change.action != "reorder"]
    proposed = amended(binding.contract, sighting.proposed, rest, sighting.renames) if rest else None
    return replace(sighting, proposed=proposed)


def _is_added_after(versions: Sequence[Version], path: str, moment: datetime) -> bool:
    """Version 1 is in force for any earlier date too."""
    first = next((one for one in versions if path in one.contract.paths), None)
    return first is not None and first.version > 1 and first.effective_from > moment


def _propose(
    transaction: Transaction,
    sighting: Sighting,
    number: int,
    run: RunRef | None,
    logical_date: datetime | None,
) -> int | None:
    """A run waits for the proposal of its last try, and no other."""
    binding, source = sighting.binding, sighting.source
    gate = [run.dag_id, run.run_id, run.task_id, run.map_index] if run else [binding.name, logical_date]
    transaction.rows.release_run(digest := fingerprint(gate, source))
    if sighting.proposed is None or _due_version(transaction, binding) != number:
        return None
    base, odcs = transaction.versions(binding.name, number)[0], sighting.proposed.to_odcs()
    id_ = propose(transaction, base, odcs, sighting.renames, "drift", source=source, run=run)
    since = min(map(as_moment, filter(None, (logical_date, binding.as_of))), default=None)
    held = {"run": run and asdict(run), "logical_date": logical_date, "blocked": not sighting.passed}
    transaction.rows.put_proposal_runs(id_, [{"digest": digest, "needed_from": since, **held}])
    return id_


def _due_version(transaction: Transaction, binding: Binding) -> int:
    """The version that the run would get now."""
    return version_of(transaction, Stored(binding.name, as_of=binding.as_of)).version


def _with_learnt_types(transaction: Transaction, binding: Binding, number: int) -> int:
    """Record the types that a batch has filled in, unless the baseline has changed in the meantime."""
    base = transaction.latest(transaction.readable(binding.name))
    lacking = set(unseen_paths(binding.contract))
    if base.version != number or not (learnt := [p for p in unseen_paths(base.contract) if p not in lacking]):
        return number
    note = f"The first values of {some(learnt, len(learnt))} gave the baseline their types."
    return transaction.append(binding.name, storable(binding.contract, binding.name), note=note).version


def follow_file(transaction: Transaction, binding: Binding, *, has_drifted: bool) -> int | None:
    """The store follows a file from its first drift on. Each text that a run meets is a version."""
    row = transaction.find(binding.name)
    if row is None and not has_drifted:
        return None
    if row is None or transaction.rows.versions(row.name, row.version)[0].file_text != binding.file_text:
        edits = transaction.rows.proposals(binding.name, base_version=row.version) if row else []
        made = next((load(transaction, one.id) for one in edits if one.edited == binding.file_text), None)
        facts = {"proposal_id": made.id, "renames": made.renames_among(made.accepted)} if made else {}
        transaction.append(binding.name, binding.contract.to_odcs(), file_text=binding.file_text, **facts)
    transaction.rows.update_contract(binding.name, file=binding.file)
    return int(transaction.readable(binding.name).version)


def accept_at_run_time(
    sightings: Iterable[Sighting],
    *,
    run: RunRef | None = None,
    logical_date: datetime | None = None,
    conn_id: str | None = None,
) -> bool:
    """Accept the drift of contracts that opt in. Return whether the run should be judged again."""
    willing = [one for one in sightings if one.proposed and one.binding.auto_accept != "none"]
    if not willing:
        return False
    with write(conn_id, run or actor_of(run)) as transaction:
        for sighting in willing:
            if (id_ := _record(transaction, replace(sighting, passed=False), run, logical_date)) is not None:
                _accept(transaction, load(transaction, id_))
        return any(_due_version(transaction, one.binding) != one.binding.version for one in willing)


def _accept(transaction: Transaction, proposal: Proposal) -> None:
    policy = transaction.readable(proposal.name).auto_accept
    is_allowed = policy == "all" or (policy == "safe" and all(change.safe for change in proposal.changes))
    if is_allowed and proposal.state is ProposalState.PENDING and not proposal.declined:
        note = f"The contract accepts {policy} changes."
        # It stays a proposal, since only a person can give that confirmation.
        with suppress(UnreadablePartitionsError):
            review.take(transaction, proposal.id, proposal.base_version, None, False, note=note)


def set_schema(
    name: str,
    schema: Any,
    *,
    by: str,
    partition: str | Iterable[str] = (),
    dag_id: str | None = None,
    confirm_unreadable: bool = False,
    conn_id: str | None = None,
) -> Version:
    """Set a task's output contract from a schema, table or frame of Arrow, pandas or Polars.

    A field that the contract already has keeps its rules, since a frame states none.

    :param partition: names what the task writes under this schema.
    :param dag_id: the task's DAG, which thereby uses the contract.
    """
    stated, partitions = contract_from_arrow(arrow_schema(schema), check_name(name)), listed(partition)
    with write(conn_id, by, create=True) as transaction:
        if row := transaction.find(name):
            stated = _with_rules_of(transaction.latest(row).contract, stated)
            # What is being written anew cannot become unreadable.
            transaction.rows.drop_partitions(name, partitions)
        version = put(transaction, name, storable(stated), confirm_unreadable, note="Set by its task.")
        transaction.use(name, listed(dag_id))
        transaction.rows.put_partitions(name, partitions, version.version, dag_id or NO_DAG)
        return version


def _with_rules_of(current: Contract, stated: Contract) -> Contract:
    def merged(path: str, field: Field) -> Field:
        if path not in current.paths:
            return field
        own = current.paths[path][-1]
        # A column of nulls says nothing, and a frame has no type for a UUID or a varchar.
        is_plainer = field.type.kind is Kind.STRING and own.type.kind in (Kind.UUID, Kind.VARCHAR)
        return own if is_plainer or field.type.kind in FREEFORM else retyped(own, field.type)

    return with_keys_of(current, with_fields(stated, merged).fields, {})
