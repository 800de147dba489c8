"""One block under inspection: it reads each column once for all the checks, and notes what they find."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.spelling import may_be_respelled
from airflow_provider_drift.checks.values import without_rules
from airflow_provider_drift.engines.embedded.duck import Duck
from airflow_provider_drift.engines.embedded.judge import Judged, judge, without_exponents
from airflow_provider_drift.engines.embedded.observations import RowFault, SchemaFault
from airflow_provider_drift.engines.embedded.proofs import text_bytes
from airflow_provider_drift.engines.embedded.respelling import (
    WholeFiles,
    choose,
    shows_a_usual_date,
    votes,
    votes_by_file,
)
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.types import FLOATS, NUMBERS, STRING, Field
from airflow_provider_drift.sources.base import Block, Problem
from airflow_provider_drift.sources.cells import Origin, Scalars, Structs


@lru_cache(maxsize=4096)
def _as_read(field: Field, is_json_number: bool) -> tuple[Field, Field]:
    """What matters of a field to its values, with its rules and without."""
    read = Field("", field.type, **field.rules)
    read = replace(read, decimal_mark=None) if is_json_number else read
    return read, without_rules(read)


def _may_have_another_spelling(text: pa.Array, standard: Judged, field: Field) -> bool:
    """A few faults among standard values are the usual case, and need no count of spellings."""
    if field.type.kind in NUMBERS:
        has_comma = (text_bytes(text) == ord(",")).any()
        return bool(has_comma and pc.any(pc.match_substring(text.take(standard.bad), ",")).as_py())
    return 2 * len(standard.bad) >= len(text) - text.null_count and shows_a_usual_date(text)


class Inspection:
    def __init__(self, block: Block, duck: Duck, whole_files: WholeFiles) -> None:
        self.block, self.duck, self._whole_files = block, duck, whole_files
        self.row_faults: list[RowFault] = []
        self.schema_faults: list[SchemaFault] = []
        self.problems = list(block.problems)
        # The paths that some record of the block has.
        self.seen: set[str] = set()
        # By grain, the kept columns.
        self.kept: dict[str, dict[str, Any]] = {}
        # By validation, its records after any transforms, and its typed rows if it splits.
        self.views: dict[str, Structs] = {}
        self.typed: dict[str, pa.Table] = {}

    def read(self, run: Scalars, field: Field, path: str) -> Judged:
        """Judge a run's values. Checks that read it as the same type share the result."""
        field, bare = _as_read(field, run.origin is Origin.JSON_NUMBER)
        if field not in run.readings:
            run.readings[field] = result = self._read(run, field, path)
            run.readings.setdefault(bare, result.misfits())
        judged: Judged = run.readings[field]
        return judged

    def _read(self, run: Scalars, field: Field, path: str) -> Judged:
        values = pa.array([], pa.string()) if run.values is None else run.values
        is_exact = field.type.kind in NUMBERS - FLOATS
        if run.origin is Origin.JSON_NUMBER and is_exact and text_bytes(values).max(initial=0) > ord("9"):
            values = without_exponents(values)
        if not self.block.whole and (respelled := self._whole_files.decided(self.block, path, field)):
            return judge(values, run.type, respelled, self.duck)
        standard = judge(values, run.type, field, self.duck)
        if not len(standard.bad) or not may_be_respelled(field):
            return standard
        if run.origin is Origin.TEXT and run.rows is None:
            return self._respelled(values, run, field, path, standard)
        return self._with_advice(values, field, standard) if run.origin is Origin.JSON_STRING else standard

    def _respelled(self, values: pa.Array, run: Scalars, field: Field, path: str, standard: Judged) -> Judged:
        """Each file has its own spelling, also where a block holds several."""
        block = self.block
        starts = block.starts if block.numbers is None else np.searchsorted(block.numbers, block.starts)
        pieces, done = [], 0
        misfits = block.owners(standard.misfits().bad)
        # Once for the whole block, since a query for each small file would take most of the time.
        counted = cache(lambda: votes_by_file(values, starts, field))
        read_as = cache(lambda spelled: judge(values, run.type, spelled, self.duck))
        for owner in np.flatnonzero(np.bincount(misfits)).tolist():
            start, stop = int(starts[owner]), int(starts[owner + 1])
            text, before = values[start:stop], standard.slice(start, stop)
            if not _may_have_another_spelling(text, before, field):
                continue
            if block.whole or block.reread is None:
                respelling = choose(counted()[owner], field)
            else:
                respelling = self._whole_files.choose(block, path, field)
            if respelling is None:
                continue
            if respelling.field is None:
                after = before.explained(respelling.remark, np.arange(len(text)))
            else:
                after = read_as(respelling.field).slice(start, stop)
                if after.typed.null_count >= before.typed.null_count:
                    continue
                remark = f"{path} has {respelling.remark}"
                self.problems.append(Problem(IssueKind.LAYOUT_CHANGED, block.parts[owner], remark))
            pieces += [standard.slice(done, start), after]
            done = stop
        return Judged.joined([*pieces, standard.slice(done, len(values))])

    def _with_advice(self, values: pa.Array, field: Field, standard: Judged) -> Judged:
        """JSON comes from programs, so another spelling is a fault until it is declared."""
        misfits = standard.misfits().bad
        if not len(misfits) or not (other := choose(votes(values.take(misfits), field), field)):
            return standard
        if other.field and judge(values.take(misfits), STRING, other.field, self.duck).typed.null_count:
            return standard
        option = "decimal_mark" if field.type.kind in NUMBERS else "format"
        return standard.explained(
            f"not a valid {field.type}. If that spelling is meant, declare its {option}", misfits
        )
