"""Schema drift in one block."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from airflow_provider_drift.checks import severity
from airflow_provider_drift.checks.drift import NULLABLE, TypeChange, moved_names, type_change
from airflow_provider_drift.checks.findings import Difference
from airflow_provider_drift.checks.plan import Drift
from airflow_provider_drift.checks.types.matrix import Conversion, standard_rule
from airflow_provider_drift.checks.validation import MISFIT, without_rules
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.types import (
    BIGINT,
    CONTAINERS,
    FREEFORM,
    NUMBERS,
    STRING,
    DataType,
    Field,
    Kind,
    child_path,
)
from airflow_provider_drift.scan.block import Inspection, SchemaFault, Shown
from airflow_provider_drift.scan.inference import spelled_type
from airflow_provider_drift.scan.walk import JSON_TYPINGS, Walk, described, rows_of, shaped
from airflow_provider_drift.sources.base import Problem
from airflow_provider_drift.sources.cells.base import Cells, Lists, Run, Scalars, Structs, Typing


def json_change(run: Run, expected: DataType) -> TypeChange | None:
    """The change of type that JSON values show, if any.

    JSON has one type for all numbers, and uses strings for the types that it lacks, such as dates.
    """
    if expected.kind in FREEFORM:
        return None
    if run.typing is Typing.JSON_NUMBER:
        return None if expected.kind in NUMBERS else type_change(BIGINT, expected)
    if run.typing is Typing.JSON_STRING:
        if expected.kind in CONTAINERS:
            return TypeChange.INCOMPATIBLE
        return TypeChange.NEEDS_VALUE_CHECK if expected.kind in NUMBERS | {Kind.BOOLEAN} else None
    if run.type.kind in CONTAINERS and standard_rule(run.type.kind, expected.kind) is Conversion.ALLOW:
        return None
    return type_change(run.type, expected)


def _retyped(expected: object, found: str, change: TypeChange, loses_values: bool) -> Difference:
    weight = severity.of_other_type(loses_values=loses_values)
    return Difference(weight, str(expected), found, change, loses_values=loses_values)


class DriftWalk(Walk):
    def __init__(
        self, inspection: Inspection, drift: Drift, *, states_lengths: bool, reads_values: bool
    ) -> None:
        """:param reads_values: whether the block may hold rows of the sample."""
        super().__init__(inspection, drift.name, drift.contract)
        self._sample_rows = drift.check.sample_rows
        self._states_lengths, self._reads_values = states_lengths, reads_values

    def struct(self, run: Structs, fields: Sequence[Field], path: str = "") -> None:
        for field, here, cells in self.members(run, fields, path):
            if cells is not None:
                self._cells(cells, field, here)
        self.extras(run, fields, path)
        # The order of text files is judged once all of them are known.
        is_typed = run.ordered and run.typing is Typing.TYPED
        if is_typed and moved_names(list(run.names), [field.name for field in fields]):
            for part in self.inspection.block.parts:
                self.inspection.problems.append(
                    Problem(IssueKind.LAYOUT_CHANGED, part, "another order of columns")
                )

    def _cells(self, cells: Cells, field: Field, path: str) -> None:
        expected = field.type
        for run in cells.runs:
            if run.typing is Typing.TYPED:
                change = type_change(run.type, expected, states_lengths=self._states_lengths)
            else:
                change = json_change(run, expected) if run.typing in JSON_TYPINGS else None
            if change:
                # A JSON value of the wrong type is a fault of its row, unless it converts safely.
                is_local = run.typing in JSON_TYPINGS and change is not TypeChange.SAFE
                difference = _retyped(expected, described(run), change, change is TypeChange.INCOMPATIBLE)
                self.changed(run, path, difference._replace(in_records=is_local))
            if cells.nullable and field.required:
                nullable = _retyped("not null", NULLABLE, TypeChange.NEEDS_VALUE_CHECK, False)
                self.changed(run, path, nullable._replace(in_some_rows=True))
            if isinstance(run, Scalars):
                if not change and run.typing is not Typing.TYPED and expected.kind not in CONTAINERS:
                    self._sample(run, field, path)
            elif run.type.kind is expected.kind and expected.fields:
                self._inside(run, expected, path)

    def _inside(self, run: Run, expected: DataType, path: str) -> None:
        if isinstance(run, Structs):
            self.struct(run, expected.fields, path)
        elif isinstance(run, Lists):
            for child, cells in zip(expected.fields, run.children(), strict=True):
                self._cells(shaped(cells, child), child, child_path(path, expected.kind, child.name))

    def _sample(self, run: Scalars, field: Field, path: str) -> None:
        """Report a change of type if sampled text does not convert to the field's type."""
        if not self._reads_values or run.values is None or field.type.kind in (Kind.STRING, *FREEFORM):
            return
        judged = self.inspection.read(run, without_rules(field), path)
        if not len(judged.bad):
            return
        rows, block = rows_of(run, judged.bad), self.inspection.block
        valid = np.flatnonzero(judged.typed.is_valid().to_numpy(zero_copy_only=False))
        owners = block.owners(rows)
        fitting = np.bincount(block.owners(rows_of(run, valid)), minlength=len(block.parts))
        is_minority = (np.bincount(owners, minlength=len(block.parts)) <= fitting)[owners]
        for chosen in (is_minority, ~is_minority):
            if not chosen.any():
                continue
            positions, fault = judged.bad[chosen], judged.faults[chosen][0]
            found = spelled_type(
                run.values.take(positions[:1000]), in_quotes=run.typing is Typing.JSON_STRING
            )
            name = "text" if found == STRING else str(found)
            difference = _retyped(field.type, name, TypeChange.NEEDS_VALUE_CHECK, True)._replace(
                cause=judged.reasons[fault] if fault != MISFIT or found in (STRING, field.type) else None,
                # One value alone says too little of its file.
                in_some_rows=chosen is is_minority or len(positions) == len(np.unique(owners[chosen])),
            )
            finding_key, shown = self.finding_key(IssueKind.TYPE_CHANGED, path), Shown(run, positions)
            self.inspection.schema_faults.append(
                SchemaFault(finding_key, difference, rows[chosen], shown, self._sample_rows)
            )
