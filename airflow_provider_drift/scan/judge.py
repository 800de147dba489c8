"""Decides which values are valid: by a fast path if it can, else by the SQL definition in DuckDB."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from airflow_provider_drift.checks.validation import MISFIT, ColumnRead, judged, reasons
from airflow_provider_drift.dialects.base import column
from airflow_provider_drift.dialects.duckdb import DUCKDB
from airflow_provider_drift.model.types import STRING, DataType, Field
from airflow_provider_drift.scan.duckdb import Duck
from airflow_provider_drift.scan.fast_values import proven
from airflow_provider_drift.sources.cells.arrow import is_kept_as_text, storage_type
from airflow_provider_drift.sources.cells.base import NOWHERE, Positions, Scalars, Structs, where

_SLICES = 16
# Below this a query costs the same however few values it has.
_FEW = 2048
# Longer columns take more time than the planning of their query.
_SHORT = 8192
# So many like columns get a query each, before the others are looked for.
_ALONE = 8


@dataclass(frozen=True)
class Judged:
    """:param typed: null where a value was null or did not convert.

    :param bad: the positions of invalid values, with the number in ``reasons`` of each in ``faults``.
    """

    typed: pa.Array
    bad: Positions
    faults: Positions
    reasons: Sequence[str]

    @classmethod
    def valid(cls, typed: pa.Array) -> Judged:
        return cls(typed, NOWHERE, NOWHERE, ())

    def misfits(self) -> Judged:
        """The same without the values that convert and only break a rule."""
        if not self.faults.any():
            return self
        unconverted = self.typed.take(self.bad).is_null().to_numpy(zero_copy_only=False)
        return Judged(self.typed, self.bad[unconverted], self.faults[unconverted], self.reasons)

    def slice(self, start: int, stop: int) -> Judged:
        first, last = np.searchsorted(self.bad, [start, stop])
        return Judged(
            self.typed[start:stop], self.bad[first:last] - start, self.faults[first:last], self.reasons
        )

    def explained(self, reason: str, at: Positions) -> Judged:
        """Give a better reason for the misfits among these positions."""
        faults = np.where((self.faults == MISFIT) & np.isin(self.bad, at), len(self.reasons), self.faults)
        return Judged(self.typed, self.bad, faults, [*self.reasons, reason])

    @classmethod
    def joined(cls, pieces: Sequence[Judged]) -> Judged:
        if len(pieces) == 1:
            return pieces[0]
        numbers = {r: n for n, r in enumerate(dict.fromkeys(r for piece in pieces for r in piece.reasons))}
        starts = np.cumsum([0, *(len(piece.typed) for piece in pieces)])
        return cls(
            pa.concat_arrays([piece.typed for piece in pieces]),
            np.concatenate([piece.bad + start for piece, start in zip(pieces, starts, strict=False)]),
            np.concatenate([np.array([numbers[r] for r in p.reasons], np.int64)[p.faults] for p in pieces]),
            list(numbers),
        )


def judge(values: pa.Array, found: DataType, field: Field, duck: Duck) -> Judged:
    found = STRING if is_kept_as_text(found) else found
    if (typed := proven(values, found, field)) is not None:
        return Judged.valid(typed)
    pieces = list(_narrowed(values, found, field))
    verdict = by_definition(
        pa.concat_arrays([piece for piece, typed in pieces if typed is None]), found, field, duck
    )
    results, start = [], 0
    for piece, typed in pieces:
        results.append(verdict.slice(start, start + len(piece)) if typed is None else Judged.valid(typed))
        start += len(piece) if typed is None else 0
    return Judged.joined(results)


def _narrowed(values: pa.Array, found: DataType, field: Field) -> Iterator[tuple[pa.Array, pa.Array | None]]:
    """Slice an array that failed its proof, to spare most of it the query. One slice stays unproven."""
    step = max(_FEW, -(-len(values) // _SLICES))
    failures = 0
    for start in range(0, len(values), step):
        # Faults all over, or a type that has no proof: more tries would only add to the time.
        if failures > _SLICES // 4 or (not failures and start + step >= len(values)):
            yield values[start:], None
            return
        typed = proven(values[start : start + step], found, field)
        failures += typed is None
        yield values[start : start + step], typed


def by_definition(values: pa.Array, found: DataType, field: Field, duck: Duck) -> Judged:
    query = _query(found, field)
    if values.type == pa.string() and _repeats_often(values):
        result = duck.for_each_distinct(values, query)
    else:
        result = duck.over(pa.table({"value": values}), query)
    typed, faults = (result[name].combine_chunks() for name in ("x", "x_fault"))
    bad = where(faults.is_valid())
    return Judged(
        typed.cast(storage_type(field.type)),
        bad,
        faults.take(bad).to_numpy().astype(np.int64),
        reasons(field),
    )


def _repeats_often(values: pa.Array) -> bool:
    """Whether judging only the distinct values would pay. For ids and amounts it would not."""
    return len(values) > _FEW and 10 * len(pc.unique(values[:_FEW])) < 9 * _FEW


@lru_cache(maxsize=1024)
def _query(found: DataType, field: Field) -> str:
    query = judged(exp.table_("block"), {"x": ColumnRead(column("value"), found, field)}, DUCKDB)
    return DUCKDB.sql(exp.select(column("x"), column("x_fault")).from_(query.subquery("j")))


def without_exponents(numbers: pa.Array) -> pa.Array:
    """Spell JSON numbers in plain digits, since some writers put 1e3 for 1000."""
    has_exponent = pc.match_substring_regex(numbers, "[eE][+-]?0*[0-9]{1,2}$")
    plain = [format(Decimal(number), "f") for number in numbers.filter(has_exponent).to_pylist()]
    return pc.replace_with_mask(numbers, has_exponent, pa.array(plain, pa.string())) if plain else numbers


class Neighbours:
    def __init__(self, records: Structs | None, expected: Sequence[Field], duck: Duck) -> None:
        self._records, self._expected, self._duck = records, expected, duck
        self._queries: Counter[tuple[DataType, Field]] = Counter()
        # By the identity of an array, which its block keeps alive.
        self._judged: dict[tuple[int, Field], Judged] = {}

    def judge(self, values: pa.Array, found: DataType, field: Field) -> Judged:
        if len(values) > _SHORT or is_kept_as_text(found):
            return judge(values, found, field, self._duck)
        if known := self._judged.get((id(values), field)):
            return known
        if (typed := proven(values, found, field)) is not None:
            return Judged.valid(typed)
        self._queries[found, field] += 1
        if self._queries[found, field] == _ALONE and (alike := list(self._unproven(found, field))):
            verdict, start = by_definition(pa.concat_arrays(alike), found, field, self._duck), 0
            for one in alike:
                self._judged[id(one), field] = verdict.slice(start, start := start + len(one))
        return self._judged.get((id(values), field)) or by_definition(values, found, field, self._duck)

    def _unproven(self, found: DataType, field: Field) -> Iterator[pa.Array]:
        for other in self._expected:
            is_alike = other.type == field.type and field.rules.items() <= other.rules.items()
            cells = self._records.member(other.name) if is_alike and self._records else None
            for run in cells.runs if cells else ():
                values = run.values if isinstance(run, Scalars) and run.type == found else None
                if values is not None and proven(values, found, field) is None:
                    yield values
