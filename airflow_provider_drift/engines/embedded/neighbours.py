"""Judging the like columns of a wide block in one query, since one bad row is a fault in each of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa

from airflow_provider_drift.engines.embedded.duck import Duck
from airflow_provider_drift.engines.embedded.judge import Judged, by_definition, judge
from airflow_provider_drift.engines.embedded.proofs import proven
from airflow_provider_drift.model.types import DataType, Field
from airflow_provider_drift.sources.arrow_cells import is_kept_as_text
from airflow_provider_drift.sources.cells import Scalars, Structs

# Longer columns take more time than the planning of their query.
_SHORT = 8192
# So many like columns get a query each, before the others are looked for.
_ALONE = 8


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
            for column in alike:
                self._judged[id(column), field] = verdict.slice(start, start := start + len(column))
        return self._judged.get((id(values), field)) or by_definition(values, found, field, self._duck)

    def _unproven(self, found: DataType, field: Field) -> Iterator[pa.Array]:
        for other in self._expected:
            is_alike = other.type == field.type and field.rules.items() <= other.rules.items()
            cells = self._records.member(other.name) if is_alike and self._records else None
            for run in cells.runs if cells else ():
                values = run.values if isinstance(run, Scalars) and run.type == found else None
                if values is not None and proven(values, found, field) is None:
                    yield values
