"""Asking the target which rows its keys, foreign keys and ``CHECK`` constraints would refuse.

The rows travel inside a query, so nothing is written, and the database judges by its own collations.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import sqlglot
from sqlglot import TokenType

from airflow_provider_drift.checks.findings import FindingKey
from airflow_provider_drift.model.errors import UnreachableError, UnreadableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import clipped
from airflow_provider_drift.model.types import STRING, Field
from airflow_provider_drift.scan.block import Inspection, RowFault, Shown
from airflow_provider_drift.scan.raw_text import cells_text, joined
from airflow_provider_drift.sources.cells.base import Positions, Scalars, Structs, Typing
from airflow_provider_drift.targets.base import Fields, Target

_ROW = "drift_row"
# Of the rows in one query. MariaDB takes 16 MB by default, and their spelling is longer than they are.
_QUERY_BYTES = 1 << 20


@dataclass(frozen=True)
class Constraint:
    kind: IssueKind
    columns: Sequence[str]
    reason: str
    # True of a row that is refused. None where only the load itself can tell.
    refuses: str | None
    # What the condition calls the row.
    alias: str = _ROW


def merge_key(target: Target, columns: Collection[str]) -> tuple[str, ...] | None:
    """The primary key, or else the first unique key that the batch has."""
    return next((key for key in target.keys if all(name in columns for name in key)), None)


class Constraints:
    """:param fields: by column, those that the batch may give."""

    def __init__(self, target: Target, fields: Fields, mode: str, check: str) -> None:
        self._target, self._fields, self._mode, self._check = target, fields, mode, check
        self._label = target.table.name
        self._checks = list(self._checks_and_references())
        # By field, why the database could not be asked.
        self.unjudged: dict[str, str] = {}
        self.outage: UnreachableError | None = None

    def __bool__(self) -> bool:
        return bool(self._checks or (self._target.keys and (self._mode != "replace" or self._target.where)))

    def _checks_and_references(self) -> Iterator[Constraint]:
        target = self._target
        for key in target.foreign_keys():
            given = " AND ".join(f"{_ROW}.{target.quoted(name)} IS NOT NULL" for name in key.columns)
            same = target.same("p", key.parent_columns, _ROW, key.columns)
            lacks = f"{given} AND NOT EXISTS (SELECT 1 FROM {key.parent} p WHERE {same})"
            parent = key.parent.replace('"', "").replace("`", "")
            reason = f"no match in {parent}.{','.join(key.parent_columns)}"
            # The row that it refers to may come in the same batch.
            yield Constraint(
                IssueKind.ORPHAN, key.columns, reason, None if key.parent == target.name else lacks
            )
        for name, expression in target.checks():
            reason = f"{self._label} has the constraint {f'{name}: ' if name else ''}{clipped(expression)}"
            yield self._on_one_row(expression, reason, f"NOT ({expression}\n)")
        if target.where and self._mode == "replace":
            reason = f"outside the rows of {self._label} that where= replaces"
            yield self._on_one_row(target.where, reason, f"{target.where} IS NOT TRUE")

    def _on_one_row(self, expression: str, reason: str, refuses: str) -> Constraint:
        target = self._target
        tokens = sqlglot.tokenize(expression, target.driver.dialect.name)
        words = {token.text.lower() for token in tokens if token.token_type is not TokenType.STRING}
        columns = [c.field.name for c in target.shape.columns if c.field.name.lower() in words]
        return Constraint(IssueKind.INVALID_VALUE, columns, reason, refuses, target.quoted(target.parts[-1]))

    def _existing_keys(self, given: Collection[str]) -> Iterator[Constraint]:
        target = self._target
        merged_by = merge_key(target, given) if self._mode == "merge" else None
        if merged_by:
            stays = f" AND ({target.same(target.name, merged_by, _ROW)}) IS NOT TRUE"
        elif self._mode == "replace" and target.where:
            stays = f" AND {target.where} IS NOT TRUE"
        elif self._mode == "append":
            stays = ""
        else:
            return
        for key in (key for key in target.keys if key != merged_by):
            exists = (
                f"EXISTS (SELECT 1 FROM {target.name} WHERE {target.same(target.name, key, _ROW)}{stays})"
            )
            yield Constraint(IssueKind.DUPLICATE_KEY, key, f"the key is already in {self._label}", exists)

    def leave_unjudged(self, cause: str) -> None:
        for constraint in (*self._existing_keys(self._fields), *self._checks):
            self.unjudged |= {self._fields[n].name: cause for n in constraint.columns if n in self._fields}

    def judge(self, inspection: Inspection, records: Structs, typed: pa.Table) -> None:
        """Add the faults of one block to its inspection."""
        cells = {name: found for name, f in self._fields.items() if (found := records.member(f.name))}
        by_key = merge_key(self._target, cells) or ()
        for constraint in (*self._existing_keys(cells), *self._checks):
            if self.outage or not self._is_asked(constraint, cells):
                continue
            fields = [self._fields[name] for name in constraint.columns if name in self._fields]
            names = [field.name for field in fields]
            columns = [*constraint.columns, *(by_key if constraint.kind is IssueKind.DUPLICATE_KEY else ())]
            try:
                rows = self._refused(
                    constraint, columns, typed, self._sound_rows(inspection, names, len(typed))
                )
            except UnreachableError as error:
                self.outage = error
                continue
            except UnreadableError as error:
                self.unjudged |= dict.fromkeys(names, str(error))
                continue
            if len(rows):
                texts = joined([cells_text(cells[name]) for name in constraint.columns if name in cells])
                shown = Shown(Scalars(STRING, Typing.TEXT, len(typed), texts), rows)
                key = FindingKey(self._check, constraint.kind, ",".join(names))
                inspection.row_faults.append(RowFault(key, rows, [constraint.reason], None, shown))

    def _is_asked(self, constraint: Constraint, given: Collection[str]) -> bool:
        absent = [
            c.field
            for c in self._target.shape.columns
            if c.field.name in constraint.columns and c.field.name not in given
        ]
        if len(absent) == len(constraint.columns):
            return False
        if constraint.refuses is None:
            cause = "it refers to the table itself"
        elif any(field.generated or self._mode == "merge" for field in absent):
            cause = "the table has the other values of its constraint"
        else:
            return True
        self.unjudged |= {self._fields[name].name: cause for name in constraint.columns if name in given}
        return False

    def _sound_rows(self, inspection: Inspection, names: Collection[str], size: int) -> Positions:
        """A value that did not convert has been reported, and would be asked about as a null."""
        is_sound = np.ones(size, bool)
        for fault in inspection.row_faults:
            is_own = fault.finding_key.check == self._check and fault.finding_key.field in names
            if is_own and fault.finding_key.kind in (IssueKind.INVALID_VALUE, IssueKind.NULL_VALUE):
                is_sound[fault.rows] = False
        return np.flatnonzero(is_sound)

    def _refused(
        self, constraint: Constraint, columns: Sequence[str], typed: pa.Table, asked: Positions
    ) -> Positions:
        fields: Mapping[str, Field] = {name: self._fields.get(name, Field(name, STRING)) for name in columns}
        nothing = pa.nulls(len(typed), pa.string())
        rows = pa.table({n: typed[f.name] if n in self._fields else nothing for n, f in fields.items()})
        found = [asked[:0]]
        for some in np.array_split(asked, 1 + (rows.nbytes + 8 * len(rows)) // _QUERY_BYTES):
            if len(some):
                places = self._target.numbers_where(
                    rows.take(some), fields, constraint.alias, str(constraint.refuses)
                )
                found.append(some[places])
        return np.concatenate(found)
