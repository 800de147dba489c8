"""Writing a batch that has passed, in one transaction: its rows, its rejects and its entry in the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any

from airflow_provider_drift.load.ledger import Delivery, Earlier, Ledger
from airflow_provider_drift.load.rejects import RejectsTable
from airflow_provider_drift.model.checks import Load
from airflow_provider_drift.model.errors import ConfigError, UnreadableError
from airflow_provider_drift.model.phrases import counted, some
from airflow_provider_drift.model.sources import Table
from airflow_provider_drift.scan.batch import CheckedBatch
from airflow_provider_drift.targets.base import STAGED, Fields, Target
from airflow_provider_drift.targets.constraints import merge_key


@dataclass(frozen=True)
class Written:
    # For the report's ``load``.
    facts: dict[str, Any] = default(default_factory=dict)
    # Why the batch repeats an earlier one, where that is worth a finding.
    repeat: str | None = None
    # Columns of the batch that were left out, since the table computes them.
    computed: Sequence[str] = ()


def write_batch(
    target: Target,
    load: Load,
    batch: CheckedBatch,
    delivery: Delivery,
    labels: Sequence[str],
    *,
    allow_repeat: bool,
) -> Written:
    """Raises ``UnreadableError`` if the database refuses. Closing the target then undoes everything.

    :param labels: what a message calls each part of the delivery.
    """
    target.describe()
    target.lock()
    ledger, rejects = Ledger(target, delivery), None
    ledger.create()
    if isinstance(load.split.rejected, Table):
        rejects = RejectsTable(target, load.split.rejected, batch, ledger.batch)
        rejects.prepare()
    empties = load.mode == "replace" and not target.where
    if empties or not target.fetch(f"SELECT 1 FROM {target.name} LIMIT 1"):
        ledger.forget_all()
    # Former rejects leave their table as they load, so they cannot come twice.
    is_entered = bool(batch.good_rows) and not batch.former_rejects
    if is_entered and (repeated := _repeated(ledger.earlier(), load.mode, delivery, labels, allow_repeat)):
        return repeated
    fields = {batch.columns[field.name]: field for field in batch.fields or ()}
    computed = [name for name in target.computed() if fields.pop(name, None)]
    facts = {"append": _append, "merge": _merge, "replace": _replace}[load.mode](target, batch, fields)
    if rejects:
        rejects.write()
    if is_entered:
        ledger.record(batch.good_rows)
    target.commit()
    return Written({"rows": batch.good_rows} | facts, computed=computed)


def _repeated(
    earlier: Earlier, mode: str, delivery: Delivery, labels: Sequence[str], allow_repeat: bool
) -> Written | None:
    """Only an append can double rows. A replacement is always done again, as a way to mend a table."""
    if earlier.by_this_caller and mode != "replace":
        return Written({"before": earlier.by_this_caller})
    if mode != "append":
        return None

    def named(places: dict[int, str]) -> str:
        return f"{some((labels[place] for place in places), len(places))} {next(iter(places.values()))}"

    if earlier.locations:
        advice = "To load the batch as it is now, use the mode merge or replace"
        return Written(
            repeat=f"an earlier state of this batch was loaded: {named(earlier.locations)}. {advice}"
        )
    if allow_repeat or not (earlier.content or earlier.parts):
        return None
    if len(earlier.parts) == len(delivery.parts) or (earlier.content and not delivery.caller):
        before = earlier.content or next(iter(earlier.parts.values()))
        return Written(
            {"before": before}, delivery.caller and f"it is unchanged since it was loaded {before}"
        )
    if earlier.parts:
        advice = "Narrow the source to what is new, or use the mode merge"
        return Written(repeat=f"part of it has been loaded: {named(earlier.parts)}. {advice}")
    advice = "No waiver lifts this. To append these rows a second time, set allow_repeat=True on the load"
    return Written(repeat=f"the same content was loaded under another name {earlier.content}. {advice}")


def _require_all(written: int, batch: CheckedBatch, cause: str) -> None:
    if written != batch.good_rows:
        raise UnreadableError(
            f"it counted {counted(written, 'row')} for the {batch.good_rows:,} that were sent. {cause}"
        )


def _stage(target: Target, batch: CheckedBatch, fields: Fields) -> str:
    """Return the statement that copies the staged rows, as ``s``, into the table."""
    columns = target.listed(fields)
    target.execute(
        f"CREATE TEMPORARY TABLE {STAGED} {target.on_commit} AS SELECT {columns} FROM {target.name} LIMIT 0"
    )
    target.insert(STAGED, batch.good(), fields)
    return (
        f"INSERT {target.or_abort} INTO {target.name} ({columns}) {target.overriding} "
        f"SELECT {columns} FROM {STAGED} s"
    )


def _append(target: Target, batch: CheckedBatch, fields: Fields) -> dict[str, int]:
    if batch.good_rows:
        written = (
            target.insert(target.name, batch.good(), fields)
            if target.takes_bulk
            else target.execute(_stage(target, batch, fields))
        )
        _require_all(written, batch, "A trigger may drop rows")
    return {}


def _replace(target: Target, batch: CheckedBatch, fields: Fields) -> dict[str, int]:
    if others := target.cascades():
        raise ConfigError(
            f"Deleting rows of {target.table.name} would also change {some(others, len(others))}, "
            "whose foreign key has an ON DELETE action. Use the mode merge."
        )
    selected = f"FROM {target.name}" + (f" WHERE {target.where}" if target.where else "")
    deleted = target.execute(f"DELETE {selected}")
    _append(target, batch, fields)
    if target.where:
        # The next replacement would leave the others in, and add them again.
        ((inside,),) = target.session.fetch(f"SELECT COUNT(*) {selected}")
        _require_all(inside, batch, "The target's where= must select every row of the batch")
    return {"deleted": deleted}


def _merge(target: Target, batch: CheckedBatch, fields: Fields) -> dict[str, int]:
    """No upsert, since MySQL's updates whichever row has any of the unique keys."""
    if not batch.good_rows:
        return {"updated": 0}
    given = [name for name, field in fields.items() if field.name in batch.given]
    if (key := merge_key(target, given)) is None:
        raise ConfigError(f"A merge needs a primary or unique key of {target.table.name} that the batch has.")
    insert = _stage(target, batch, fields)
    keyless = " OR ".join(f"{target.quoted(name)} IS NULL" for name in key)
    if target.fetch(f"SELECT 1 FROM {STAGED} WHERE {keyless} LIMIT 1"):
        raise UnreadableError(f"a row has no {', '.join(key)}, so each merge would add it again")
    # A column that the batch lacks keeps its value.
    updated = target.update_from(STAGED, [name for name in given if name not in key] or key, key)
    inserted = target.execute(
        f"{insert} WHERE NOT EXISTS (SELECT 1 FROM {target.name} t WHERE {target.same('t', key, 's')})"
    )
    _require_all(updated + inserted, batch, "Two rows may have keys that its collation finds equal")
    return {"updated": updated}
