"""Validating the values of one block, and building its typed rows where they are wanted."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.drift import TypeChange
from airflow_provider_drift.checks.findings import Difference
from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.checks.severity import of_other_type
from airflow_provider_drift.checks.types.matrix import Conversion, Matrix
from airflow_provider_drift.checks.validation import broken, needs_test, value_rules, without_rules
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.issue import IssueKind, Severity
from airflow_provider_drift.model.literals import decoded_default, nested_value
from airflow_provider_drift.model.types import (
    BIGINT,
    CONTAINERS,
    FLOATS,
    FREEFORM,
    NUMBERS,
    STRING,
    TEXTS,
    DataType,
    Field,
    Kind,
    child_path,
    descendants,
)
from airflow_provider_drift.scan.block import Inspection, RowFault, SchemaFault, Shown
from airflow_provider_drift.scan.drift import json_change
from airflow_provider_drift.scan.output_text import Spelling
from airflow_provider_drift.scan.outputs import format_of
from airflow_provider_drift.scan.raw_text import finer_than_microseconds, run_text, scattered
from airflow_provider_drift.scan.walk import JSON_TYPINGS, Walk, described, rows_of, shaped
from airflow_provider_drift.sources.cells.arrow import storage_type
from airflow_provider_drift.sources.cells.base import (
    NOWHERE,
    Cells,
    Lists,
    Positions,
    Run,
    Scalars,
    Structs,
    Typing,
    where,
)
from airflow_provider_drift.sources.cells.json import DECODER


def is_text(run: Run) -> bool:
    """Whether a run may spell JSON. A string inside JSON is a value already."""
    return run.typing in (Typing.TEXT, Typing.TYPED) and run.type.kind in TEXTS | FREEFORM | {Kind.BINARY}


def broken_json(run: Scalars) -> Positions:
    return NOWHERE if run.values is None else np.flatnonzero(list(map(_is_broken, run.values.to_pylist())))


def _is_broken(text: str | bytes | None) -> bool:
    try:
        DECODER.decode("null" if text is None else text)
    except (ValueError, RecursionError):
        return True
    return False


def not_finite(run: Run) -> Positions:
    """The values that are or hold NaN or infinity, which JSON has no spelling for."""
    if isinstance(run, Scalars):
        is_float = run.type.kind in FLOATS and run.values is not None
        return where(pc.invert(pc.is_finite(run.values))) if is_float else NOWHERE
    if not any(chain[-1].type.kind in FLOATS for _, chain in descendants(run.type)):
        return NOWHERE
    return np.flatnonzero([not _is_finite(run.raw(position)) for position in range(run.size)])


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def with_nul(text: pa.Array, *, is_json: bool) -> Positions:
    pattern = r"(?:^|[^\\])(?:\\\\)*\\u0000" if is_json else r"\x00"
    return where(pc.match_substring_regex(text, pattern))


def as_json(run: Run) -> pa.Array:
    text = run_text(run)
    is_bare = run.typing is Typing.JSON_NUMBER or run.type.kind in NUMBERS | {Kind.BOOLEAN, Kind.JSON}
    if is_bare or not isinstance(run, Scalars):
        return text
    return pa.array([None if v is None else msgspec.json.encode(v) for v in text.to_pylist()], pa.string())


def built_type(type_: DataType, leaf: Callable[[DataType], pa.DataType] = storage_type) -> pa.DataType:
    """A container whose members are not declared is kept whole, as JSON."""
    if type_.kind not in CONTAINERS:
        return leaf(type_)
    inside = [built_type(child.type, leaf) for child in type_.fields]
    if not inside:
        return pa.string()
    if type_.kind is Kind.STRUCT:
        return pa.struct(zip((child.name for child in type_.fields), inside, strict=True))
    return pa.list_(*inside) if type_.kind is Kind.LIST else pa.map_(*inside)


class ValueWalk(Walk):
    reports_rows = True

    def __init__(self, inspection: Inspection, check: str, contract: Contract | None, matrix: Matrix) -> None:
        super().__init__(inspection, check, contract)
        self.matrix = matrix
        # Whether typed rows are wanted, and whether they flow on, so that none of their values may be lost.
        self.builds = self.writes = False

    def is_on(self, path: str) -> bool:
        return True

    def struct(self, run: Structs, fields: Sequence[Field], path: str = "") -> list[pa.Array]:
        """Return an array for each field if it builds, else none."""
        arrays = []
        for field, here, cells in self.members(run, fields, path):
            built = self._member(run, cells, field, here)
            if self.builds:
                arrays.append(pa.nulls(run.size, built_type(field.type)) if built is None else built)
        return arrays

    def _member(self, run: Structs, cells: Cells | None, field: Field, path: str) -> pa.Array | None:
        return None if cells is None else self.cells(cells, field, path)

    def _shapeless(self, run: Run, field: Field, path: str) -> pa.Array | None:
        return run_text(run) if self.builds else None

    def cells(self, cells: Cells, field: Field, path: str) -> pa.Array | None:
        if cells.runs and path[-1] in "]}":
            self.inspection.seen.add(path)
        if field.required and len(cells.nulls) and self.is_on(path):
            finding_key = self.finding_key(IssueKind.NULL_VALUE, path)
            self.inspection.row_faults.append(RowFault(finding_key, rows_of(cells, cells.nulls), ["null"]))
        built = [(run.slots, self._run(run, field, path)) for run in cells.runs]
        pieces = [(slots, array) for slots, array in built if array is not None]
        return scattered(pieces, cells.size, built_type(field.type)) if self.builds else None

    def invalid(
        self, run: Run, path: str, at: Positions, reasons: Sequence[str], faults: Positions | None = None
    ) -> None:
        if len(at):
            finding_key = self.finding_key(IssueKind.INVALID_VALUE, path)
            self.inspection.row_faults.append(
                RowFault(finding_key, rows_of(run, at), reasons, faults, Shown(run, at))
            )

    def rule(self, run: Run, expected: DataType) -> Conversion:
        if run.typing is Typing.JSON_STRING and expected.kind in CONTAINERS:
            return Conversion.REFUSE
        if run.typing is Typing.JSON_NUMBER and expected.kind in NUMBERS:
            return Conversion.PARSE
        if run.typing is Typing.JSON_NUMBER:
            # Its digits are tested, so that 1 may be a boolean and 1.5 not.
            return (
                Conversion.REFUSE
                if self.matrix.rule(BIGINT, expected) is Conversion.REFUSE
                else Conversion.PARSE
            )
        return self.matrix.rule(run.type, expected)

    def _run(self, run: Run, field: Field, path: str) -> pa.Array | None:
        expected, is_on = field.type, self.is_on(path)
        if expected.kind in FREEFORM:
            return self._shapeless(run, field, path)
        rule = self.rule(run, expected)
        if rule is Conversion.REFUSE:
            if is_on or self.writes:
                self._refuse(run, expected, path)
            return None
        if not isinstance(run, Scalars):
            return self._container(run, field, path)
        if run.values is None or not (self.builds or (is_on and needs_test(rule, field))):
            return None
        target = self.matrix.target(run.type, field if is_on else without_rules(field))
        judged = self.inspection.read(run, target, path)
        if not (is_on or self.writes):
            return judged.typed
        self.invalid(run, path, judged.bad, judged.reasons, judged.faults)
        is_quoted = run.typing is Typing.JSON_STRING and not self.matrix.by_value
        if (
            is_quoted
            and (change := json_change(run, expected))
            and len(parsed := where(judged.typed.is_valid()))
        ):
            self.changed(
                run,
                path,
                Difference(of_other_type(loses_values=False), str(expected), described(run), change),
                parsed,
            )
        return judged.typed

    def _refuse(self, run: Run, expected: DataType, path: str) -> None:
        if run.typing in JSON_TYPINGS:
            self.invalid(run, path, np.arange(run.size), [f"{described(run)}, not a valid {expected.kind}"])
        elif not (
            isinstance(run, Scalars) and run.values is not None and run.values.null_count == run.size > 0
        ):
            self.changed(
                run,
                path,
                Difference(
                    of_other_type(loses_values=True), str(expected), described(run), TypeChange.INCOMPATIBLE
                ),
            )

    def _container(self, run: Run, field: Field, path: str) -> pa.Array | None:
        expected = field.type
        if isinstance(run, Lists) and self.is_on(path):
            for rule, limit in value_rules(field).items():
                is_off = run.lengths < limit if rule == "min_length" else run.lengths > limit
                self.invalid(run, path, np.flatnonzero(is_off), [broken(rule, limit)])
        if not expected.fields:
            return self._shapeless(run, field, path)
        if isinstance(run, Structs):
            arrays = self.struct(run, expected.fields, path)
            return (
                pa.StructArray.from_arrays(arrays, fields=list(built_type(expected))) if self.builds else None
            )
        assert isinstance(run, Lists)
        children = [
            self.cells(shaped(cells, child), child, child_path(path, expected.kind, child.name))
            for child, cells in zip(expected.fields, run.children(), strict=True)
        ]
        return _lists(run.lengths, children, expected) if self.builds else None


def _lists(lengths: Positions, children: list[Any], type_: DataType) -> pa.Array:
    ends = np.concatenate(([0], np.cumsum(lengths)))
    if type_.kind is Kind.LIST:
        return pa.ListArray.from_arrays(ends, children[0], built_type(type_))
    # Arrow refuses a null key. Its row is rejected, so the entry need not be kept.
    has_key = children[0].is_valid()
    ends = np.concatenate(([0], np.cumsum(has_key.to_numpy(zero_copy_only=False))))[ends]
    return pa.MapArray.from_arrays(ends, *(child.filter(has_key) for child in children), built_type(type_))


class ValidationWalk(ValueWalk):
    def __init__(self, inspection: Inspection, validation: Validation) -> None:
        super().__init__(inspection, validation.name, validation.contract, validation.matrix)
        self._validation = validation
        self.demands_some_field = validation.check.validate
        self.writes = validation.check.split is not None
        self.builds = self.writes or validation.runs_model or validation.asks_target is not None
        format_ = format_of(validation.check.split.good or "") if self.writes else "parquet"
        self._spelling = Spelling(format_, validation.in_postgres)
        # The typed columns that rules read, and whether one of them is being walked.
        self.ruled: dict[str, pa.Array] = {}
        self._is_ruled = False

    def is_on(self, path: str) -> bool:
        return self._validation.is_on(path)

    def _run(self, run: Run, field: Field, path: str) -> pa.Array | None:
        is_refused = self.rule(run, field.type) is Conversion.REFUSE
        if not is_refused and isinstance(run, Scalars) and len(finer := finer_than_microseconds(run)):
            if field.type.kind in TEXTS | {Kind.ANY}:
                run = Scalars(STRING, run.typing, run.size, run_text(run), run.rows, run.slots)
            elif self.writes and field.type.kind is not Kind.JSON:
                self.invalid(run, path, finer, ["finer than the microseconds that the output keeps"])
        if self._validation.in_postgres and field.type.kind in FREEFORM and self.is_on(path):
            self._refuse_nul(run, field, path)
        return super()._run(run, field, path)

    def _refuse_nul(self, run: Run, field: Field, path: str) -> None:
        is_json = field.type.kind is Kind.JSON and run.typing is not Typing.JSON_STRING
        if is_json or run.type.kind in TEXTS | FREEFORM | {Kind.BINARY}:
            at = with_nul(run_text(run), is_json=is_json)
            self.invalid(run, path, at, ["holds a NUL character, which PostgreSQL cannot store"])

    def _is_json(self, type_: DataType, path: str) -> bool:
        return self._spelling.is_json(type_, is_nested=len(self._validation.contract.paths[path]) > 1)

    def _shapeless(self, run: Run, field: Field, path: str) -> pa.Array | None:
        is_tested = self.writes or self.is_on(path)
        if field.type.kind is Kind.JSON and isinstance(run, Scalars) and is_text(run):
            self.invalid(run, path, broken_json(run) if is_tested else NOWHERE, ["not valid JSON"])
            return super()._shapeless(run, field, path)
        is_json = self._is_json(field.type, path)
        if is_tested and (is_json or (self.writes and not isinstance(run, Scalars))):
            self.invalid(run, path, not_finite(run), ["NaN or infinity, which JSON cannot hold"])
        return as_json(run) if is_json and self.builds else super()._shapeless(run, field, path)

    def _member(self, run: Structs, cells: Cells | None, field: Field, path: str) -> pa.Array | None:
        if path not in self._validation.ruled:
            return self._with_default(run, cells, field, path)
        builds, self.builds, self._is_ruled = self.builds, True, True
        built = self._with_default(run, cells, field, path)
        self.builds, self._is_ruled = builds, False
        self.ruled[path] = pa.nulls(run.size, built_type(field.type)) if built is None else built
        return built

    def _with_default(self, run: Structs, cells: Cells | None, field: Field, path: str) -> pa.Array | None:
        """A split writes the default where a record omits the field, and a rule reads it."""
        if cells and run.typing is Typing.TEXT and self._takes_empty_cells(field):
            cells = replace(cells, nulls=NOWHERE, absent=cells.nulls)
        built = super()._member(run, cells, field, path)
        is_filled = field.default is not None and (self.writes or self._is_ruled)
        if not (is_filled or (self.writes and field.is_left_out)):
            return built
        if not len(omitted := np.arange(run.size) if cells is None else cells.absent):
            return built
        if field.default is None:
            if len(self._validation.contract.paths[path]) > 1:
                if field.required and self._spelling.format == "parquet":
                    finding_key, reason = (
                        self.finding_key(IssueKind.NULL_VALUE, path),
                        "absent, and Parquet would hold a null",
                    )
                    self.inspection.row_faults.append(RowFault(finding_key, rows_of(run, omitted), [reason]))
            elif run.typing in JSON_TYPINGS and (field.generated or self._spelling.format != "jsonl"):
                self._note_omission(run, field, path, omitted, in_all=cells is None)
            return built
        filled = self._default(field, path).take(np.zeros(len(omitted), np.int64))
        if built is None:
            return filled
        given = np.delete(np.arange(run.size), omitted)
        return scattered([(given, built.take(given)), (omitted, filled)], run.size, built.type)

    def _takes_empty_cells(self, field: Field) -> bool:
        """Whether an empty cell may stand in a required field, because the field has a default.

        If the gate writes the rows, it fills the default in. Otherwise only text may be empty: pydantic takes
        no other empty value, and a table takes none.
        """
        has_default = field.required and field.default is not None and not field.must_exist
        return has_default and (
            self.writes or self._validation.is_written or (field.type.kind in TEXTS and not field.generated)
        )

    def _default(self, field: Field, path: str) -> pa.Array:
        is_nested = field.type.kind in CONTAINERS or len(self._validation.contract.paths[path]) > 1

        def freeform(value: Any, type_: DataType) -> str:
            is_bare = isinstance(value, str) and not self._spelling.is_json(type_, is_nested=is_nested)
            return value if is_bare else json.dumps(value, ensure_ascii=False, separators=(",", ":"))

        return pa.array([nested_value(decoded_default(field), field.type, freeform)], built_type(field.type))

    def _note_omission(self, run: Run, field: Field, path: str, at: Positions, *, in_all: bool) -> None:
        """Record that rows omit an optional field, since the output might turn that into a null."""
        whole = Difference.absent(field.type, is_needed=False)
        partly = whole._replace(in_some_rows=True)
        finding_key, rows = self.finding_key(IssueKind.MISSING_FIELD, path), rows_of(run, at)
        unless_seen = in_all and not self.inspection.block.whole
        self.inspection.schema_faults.append(
            SchemaFault(finding_key, whole if in_all else partly, rows, unless_seen=unless_seen, then=partly)
        )

    def minds_rename(self, path: str) -> bool:
        return (self.writes or self._validation.reaches(path)) and not self._validation.only_lists(path)

    def absence(self, field: Field, path: str, is_json: bool) -> Severity | None:
        # Leaving a key out is how JSON says that an optional value is not there.
        if is_json and self._validation.only_lists(path):
            return None
        stopped = [rule.severity for rule in self._validation.rules if path in rule.needs]
        if stopped and not (is_json or field.must_exist):
            return max(stopped, key=lambda severity: severity.rank)
        is_quiet = is_json or not self._validation.reports_optional
        if not self._validation.reaches(path) or (is_quiet and not field.must_exist):
            return None
        return super().absence(field, path, is_json)

    def struct(self, run: Structs, fields: Sequence[Field], path: str = "") -> list[pa.Array]:
        arrays = super().struct(run, fields, path)
        self.extras(run, fields, path, only_forbidden=not self._validation.reports_extra)
        return arrays
