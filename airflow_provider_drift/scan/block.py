"""``Inspection``: checks one block, reading each column once. Rows count from the block's first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.findings import Difference, FindingKey
from airflow_provider_drift.checks.health.profile import Measures
from airflow_provider_drift.checks.types.spelling import may_be_respelled
from airflow_provider_drift.checks.validation import MISFIT, without_rules
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import some
from airflow_provider_drift.model.types import FLOATS, INTEGERS, NUMBERS, STRING, Field, Kind, child_path
from airflow_provider_drift.scan import spellings
from airflow_provider_drift.scan.duckdb import Duck
from airflow_provider_drift.scan.fast_values import text_bytes
from airflow_provider_drift.scan.judge import Judged, Neighbours, judge, without_exponents
from airflow_provider_drift.scan.spellings import (
    COMMA,
    UNSURE_POINT,
    Marks,
    WholeFiles,
    choose,
    choose_for_all,
    has_byte,
    loose_values,
    matching,
    shows_a_usual_date,
    votes,
    votes_by_file,
)
from airflow_provider_drift.sources.base import Block, Problem
from airflow_provider_drift.sources.cells.base import Positions, Run, Scalars, Structs, Typing, pick, where

_COMMA_IN_DOUBT = (
    "the comma may mark decimals or thousands, as 1,250 may be 1.25 or 1250. "
    "The file does not settle it. For decimals, set decimal_mark=','"
)
_POINT_IN_DOUBT = (
    "the point may mark decimals or thousands, as 1.000 may be 1 or 1000. "
    "Write thousands without a separator, or if the file has decimal points set decimal_mark='.'"
)


@dataclass(frozen=True)
class Shown:
    """Where the offending values are: a position in a run for each offending row."""

    run: Run
    positions: Positions


@dataclass(frozen=True)
class RowFault:
    finding_key: FindingKey
    rows: Positions
    reasons: Sequence[str]
    # For each row, the number of its reason. None where there is one reason.
    faults: Positions | None = None
    shown: Shown | None = None
    # It holds only if another block of the same file has the field. Otherwise the field is missing.
    if_seen: bool = False
    # In place of ``shown``, for a fault of several columns: by path, the text of each row of the block.
    columns: Mapping[str, pa.Array] | None = None

    @property
    def column(self) -> str:
        return ",".join(self.columns or [self.finding_key.field or ""])

    def reason(self, place: int) -> str:
        return self.reasons[0 if self.faults is None else self.faults[place]]

    def all_reasons(self) -> pa.Array:
        reasons = pa.array(self.reasons, pa.string())
        return pa.repeat(reasons[0], len(self.rows)) if self.faults is None else reasons.take(self.faults)

    def without(self, others: Sequence[RowFault], *, by_reason: bool) -> RowFault | None:
        if len(self.rows) and not others:
            return self
        is_new = np.ones(len(self.rows), bool)
        for other in others:
            for reason in set(self.reasons) & set(other.reasons) if by_reason else [None]:
                is_new &= ~(self._has(reason) & np.isin(self.rows, other.rows[other._has(reason)]))
        if not is_new.any():
            return None
        return replace(
            self,
            rows=self.rows[is_new],
            faults=None if self.faults is None else self.faults[is_new],
            shown=self.shown and Shown(self.shown.run, self.shown.positions[is_new]),
        )

    def _has(self, reason: str | None) -> Any:
        fits = np.array([reason in (own, None) for own in self.reasons])
        return np.repeat(fits[0], len(self.rows)) if self.faults is None else fits[self.faults]


@dataclass(frozen=True)
class SchemaFault:
    finding_key: FindingKey
    difference: Difference
    # The rows that show it. None: it holds for every part of the block.
    rows: Positions | None = None
    shown: Shown | None = None
    # Only so many of each file's first rows count.
    within: int | None = None
    # What it becomes if another block of the same file has the field.
    unless_seen: bool = False
    then: Difference | None = None


@lru_cache(maxsize=4096)
def _as_read(field: Field, is_json_number: bool) -> tuple[Field, Field]:
    """The field reduced to its type and spelling: once with its rules, and once without."""
    read = Field("", field.type, **field.rules)
    read = replace(read, decimal_mark=None) if is_json_number else read
    return read, without_rules(read)


def _is_whole(field: Field) -> bool:
    return field.type.kind in INTEGERS or (field.type.kind is Kind.DECIMAL and not field.type.digits[1])


def _refused(judged: Judged, at: Positions, reason: str) -> Judged:
    """Make misfits of the values at these positions, whether they converted or not."""
    if not len(at):
        return judged
    bad, is_kept = np.union1d(judged.bad, at), np.ones(len(judged.typed), bool)
    is_kept[at] = False
    faults = np.full(len(bad), MISFIT)
    faults[is_kept[bad]] = judged.faults[is_kept[judged.bad]]
    typed = pc.if_else(is_kept, judged.typed, None)
    return Judged(typed, bad, faults, judged.reasons or [reason]).explained(reason, at)


class Inspection:
    def __init__(self, block: Block, duck: Duck, whole_files: WholeFiles) -> None:
        self.block, self.duck, self._whole_files = block, duck, whole_files
        self._judge = Neighbours(block.records, whole_files.expected, duck).judge
        self.row_faults: list[RowFault] = []
        self.schema_faults: list[SchemaFault] = []
        self.problems = list(block.problems)
        self.measures: Measures | None = None
        # The paths that some record of the block has.
        self.seen: set[str] = set()
        # By grain, the kept columns.
        self.kept: dict[str, dict[str, Any]] = {}
        # By validation, its records after any transforms, and its typed rows if it splits.
        self.views: dict[str, Structs] = {}
        self.typed: dict[str, pa.Table] = {}
        self._marks: dict[str | None, list[Marks]] = {}
        # By part, each path with the names that it was found under.
        self._aliases: dict[int, dict[tuple[str, tuple[str, ...]], None]] = {}

    def note_aliases(self, run: Structs, path: str) -> None:
        for field, found, positions in run.alias_uses:
            parts = self.block.parts
            if positions is not None:
                parts = [parts[at] for at in np.unique(self.block.owners(pick(run.rows, positions))).tolist()]
            for part in parts:
                self._aliases.setdefault(part, {})[child_path(path, Kind.STRUCT, field), found] = None

    def report_aliases(self, *, gate_writes_rows: bool) -> None:
        """A loader of the source itself knows only our names. The gate's own output has them."""
        for part, uses in self._aliases.items():
            for path, found in (use for use in uses if len(use[1]) > 1):
                cause = (
                    f"it has both {found[0]!r} and {found[1]!r}, which are names of the one field {path!r}. "
                    "Remove one from the source, or the alias from the contract"
                )
                self.problems.append(Problem(IssueKind.UNREADABLE, part, cause))
            if not gate_writes_rows and all(len(found) == 1 for _, found in uses):
                said = some((f"{found[0]!r} for {path!r}" for path, found in uses), len(uses), shown=10)
                remark = f"it has the {'alias' if len(uses) == 1 else 'aliases'} {said}"
                self.problems.insert(0, Problem(IssueKind.LAYOUT_CHANGED, part, remark))

    def read(self, run: Scalars, field: Field, path: str) -> Judged:
        """Judge a run's values. Checks that read it as the same type share the result."""
        field, bare = _as_read(field, run.typing is Typing.JSON_NUMBER)
        if field not in run.readings:
            run.readings[field] = result = self._read(run, field, path)
            run.readings.setdefault(bare, result.misfits())
        judged: Judged = run.readings[field]
        return judged

    def _read(self, run: Scalars, field: Field, path: str) -> Judged:
        values = pa.array([], pa.string()) if run.values is None else run.values
        is_exact = field.type.kind in NUMBERS - FLOATS
        if run.typing is Typing.JSON_NUMBER and is_exact and text_bytes(values).max(initial=0) > ord("9"):
            values = without_exponents(values)
        if run.typing is not Typing.TEXT or run.rows is not None:
            judged = self._judge(values, run.type, field)
            may_advise = run.typing is Typing.JSON_STRING and len(judged.bad) and may_be_respelled(field)
            return self._with_advice(values, field, judged) if may_advise else judged
        judged = (self._numbers if field.type.kind in NUMBERS else self._others)(values, field, path)
        for what, rows in loose_values(values, judged.typed, field):
            self._note(rows, f"{path} has {what}")
        return judged

    def _note(self, rows: Positions, remark: str) -> None:
        owners = np.unique(self.block.owners(rows)).tolist()
        self.problems += (Problem(IssueKind.LAYOUT_CHANGED, self.block.parts[at], remark) for at in owners)

    @cached_property
    def _starts(self) -> Positions:
        """The row at which each file starts, and last the number of rows."""
        block = self.block
        return block.starts if block.numbers is None else np.searchsorted(block.numbers, block.starts)

    @cached_property
    def _is_piece(self) -> bool:
        return not self.block.whole and self.block.reread is not None

    def _numbers(self, values: pa.Array, field: Field, path: str) -> Judged:
        """Judge text as numbers. Each file in the block has one decimal mark of its own."""
        has_comma, has_point = has_byte(values, ","), has_byte(values, ".")
        if field.decimal_mark or not (has_comma or has_point):
            judged = self._judge(values, STRING, field)
            if field.decimal_mark == "," and has_point:
                return judged.explained(_POINT_IN_DOUBT, matching(values, UNSURE_POINT))
            return judged
        marks = self._marks_for(field, path) if self._needs_marks(values, field, has_comma) else None
        if marks is None:
            judged = self._judge(values, STRING, field)
        else:
            judged = self._by_marks(values, field, path, marks)
        if not (has_comma and len(judged.bad)):
            return judged
        commas = judged.bad[matching(values.take(judged.bad), COMMA)]
        unsettled = np.array([not file.show_comma for file in marks or [Marks()] * len(self.block.parts)])
        return _refused(judged, commas[unsettled[self.block.owners(commas)]], _COMMA_IN_DOUBT)

    def _needs_marks(self, values: pa.Array, field: Field, has_comma: bool) -> bool:
        if _is_whole(field) and has_byte(values, ".") and len(matching(values, UNSURE_POINT)):
            return True
        return not self._has_points and (has_comma or self._has_commas)

    @cached_property
    def _has_points(self) -> bool:
        settled, part = self._whole_files.with_points, self.block.parts[0]
        found = part in settled or spellings.all_start_with_points(self.block, self._whole_files.numbers)
        if found and self._is_piece:
            settled.add(part)
        return found

    @cached_property
    def _has_commas(self) -> bool:
        if not self._is_piece:
            return spellings.has_commas(self.block)
        return self._whole_files.decide(
            self.block, "commas", lambda all_: any(map(spellings.has_commas, all_))
        )

    def _marks_for(self, field: Field, path: str) -> list[Marks]:
        # A check may read as a number what the contract does not declare as one.
        own, numbers = None if path in self._whole_files.numbers else path, self._whole_files.numbers
        if own not in self._marks:
            numbers = {path: field, **numbers}
            of_file = partial(spellings.marks_of_file, numbers=numbers)
            self._marks[own] = (
                [self._whole_files.decide(self.block, ("marks", own), of_file)]
                if self._is_piece
                else spellings.marks_by_file(self.block, numbers)
            )
        return self._marks[own]

    def _by_marks(self, values: pa.Array, field: Field, path: str, marks: list[Marks]) -> Judged:
        read_as = cache(lambda mark: self._judge(values, STRING, replace(field, decimal_mark=mark)))
        pieces, done = [], 0
        for is_comma, files in groupby(file.show_comma for file in marks):
            start, done = self._starts[done], done + len(list(files))
            pieces.append(read_as("," if is_comma else None).slice(start, self._starts[done]))
        judged = Judged.joined(pieces)
        if any(file.show_comma for file in marks):
            commas = where(pc.and_(pc.match_substring(values, ","), judged.typed.is_valid()))
            self._note(commas, f"{path} has decimal commas")
        doubts = np.array(
            [not file.show_point if _is_whole(field) else file.contradict_point for file in marks]
        )
        if not (doubts.any() and has_byte(values, ".")):
            return judged
        points = matching(values, UNSURE_POINT)
        return _refused(judged, points[doubts[self.block.owners(points)]], _POINT_IN_DOUBT)

    def _others(self, values: pa.Array, field: Field, path: str) -> Judged:
        """Judge text as a type other than a number. Each file in the block may spell dates its own way."""
        block, starts = self.block, self._starts
        read_as = cache(lambda spelled: self._judge(values, STRING, spelled))
        if self._is_piece and (known := self._whole_files.decided(block, (path, field))) and known.field:
            return read_as(known.field)
        standard = read_as(field)
        if not len(standard.bad) or not may_be_respelled(field):
            return standard
        pieces, done = [], 0
        # Once for the whole block, since a query for each small file would take most of the time.
        counted = cache(lambda: votes_by_file(values, starts, field))
        for owner in np.unique(block.owners(standard.misfits().bad)).tolist():
            start, stop = int(starts[owner]), int(starts[owner + 1])
            text, before = values[start:stop], standard.slice(start, stop)
            # A few faults among standard values are the usual case, and need no count of spellings.
            if 2 * len(before.bad) < len(text) - text.null_count or not shows_a_usual_date(text):
                continue
            if not self._is_piece:
                respelling = choose(counted()[owner], field)
            else:
                for_all = partial(choose_for_all, path=path, field=field)
                respelling = self._whole_files.decide(block, (path, field), for_all)
            if respelling is None:
                continue
            if respelling.field is None:
                after = before.explained(respelling.remark, np.arange(len(text)))
            else:
                after = read_as(respelling.field).slice(start, stop)
                if after.typed.null_count >= before.typed.null_count:
                    continue
                self._note(np.array([start]), f"{path} has {respelling.remark}")
            pieces += [standard.slice(done, start), after]
            done = stop
        return Judged.joined([*pieces, standard.slice(done, len(values))])

    def _with_advice(self, values: pa.Array, field: Field, standard: Judged) -> Judged:
        """Add advice to misfits that fit another spelling. In JSON, such a spelling must be declared."""
        misfits = standard.misfits().bad
        text = values.take(misfits)
        if field.type.kind in NUMBERS:
            option, misfits = "decimal_mark", misfits[matching(text, COMMA)]
        else:
            option, other = "format", len(misfits) and choose(votes(text, field), field)
            if not other or (other.field and judge(text, STRING, other.field, self.duck).typed.null_count):
                return standard
        return standard.explained(
            f"not a valid {field.type}. If that spelling is meant, declare its {option}", misfits
        )
