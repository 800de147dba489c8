"""Finding the one decimal mark of a CSV file or sheet, from all its numeric columns."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.grammar import PADDING
from airflow_provider_drift.checks.spelling import is_good_share
from airflow_provider_drift.engines.embedded.proofs import text_bytes
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.cells import Origin, Positions, Scalars, where

COMMA, POINT = (f"[+-]?[0-9]*[{mark}][0-9]+(?:[eE][+-]?[0-9]+)?" for mark in ",.")
# As in 1,250 and 1.250, the mark may also part thousands.
UNSURE_COMMA, UNSURE_POINT = (f"[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}" for mark in ",.")
_PROBED_ROWS = 256


class Marks(NamedTuple):
    """How many numbers of a file have each mark, where it is surely a decimal one and where not."""

    commas: int = 0
    unsure_commas: int = 0
    points: int = 0
    unsure_points: int = 0
    # Sure ones, in columns that are not declared as numbers.
    other_commas: int = 0

    @property
    def show_comma(self) -> bool:
        return not self.points and is_good_share(self.commas, self.commas + self.unsure_commas)

    @property
    def show_point(self) -> bool:
        return self.points > self.commas and is_good_share(self.points, self.points + self.unsure_points)

    @property
    def contradict_point(self) -> bool:
        is_hinted = is_good_share(self.other_commas, self.unsure_points)
        return not self.points and (self.commas > 0 or is_hinted)


def has_byte(text: pa.Array, mark: str) -> bool:
    return bool((text_bytes(text) == ord(mark)).any())


def matching(text: pa.Array, pattern: str) -> Positions:
    return where(pc.match_substring_regex(text, f"^[{PADDING}]*(?:{pattern})[{PADDING}]*$"))


def _columns(block: Block, among: Collection[str] | None = None) -> Iterator[tuple[str, pa.Array]]:
    for name in block.records.names if block.records else ():
        cells = block.records.member(name) if block.records and (among is None or name in among) else None
        for run in cells.runs if cells else ():
            if isinstance(run, Scalars) and run.origin is Origin.TEXT and run.values is not None:
                yield name, run.values


def all_start_with_points(block: Block, numbers: Collection[str]) -> bool:
    """Whether each file has a sure decimal point in its first rows, which spares most files a count."""
    rows = (block.starts[:-1, None] + np.arange(max(16, _PROBED_ROWS // len(block.parts)))).ravel()
    found = np.array(block.counts) == 0
    for _, text in _columns(block, numbers):
        if has_byte(text, "."):
            first = text.take(rows[rows < len(text)])
            sure = np.setdiff1d(matching(first, POINT), matching(first, UNSURE_POINT))
            found[block.owners(rows[rows < len(text)][sure])] = True
            if found.all():
                return True
    return False


def has_commas(block: Block) -> bool:
    return any(has_byte(text, ",") and len(matching(text, COMMA)) for _, text in _columns(block))


def marks_by_file(block: Block, numbers: Mapping[str, Field]) -> list[Marks]:
    counts = np.zeros((len(Marks._fields), len(block.parts)), np.int64)

    def count(text: pa.Array, mark: str) -> Positions:
        if not has_byte(text, mark):
            return np.zeros((2, len(block.parts)), np.int64)
        every, unsure = (
            np.bincount(block.owners(matching(text, pattern)), minlength=len(block.parts))
            for pattern in ((COMMA, UNSURE_COMMA) if mark == "," else (POINT, UNSURE_POINT))
        )
        is_declared = name in numbers and numbers[name].decimal_mark == mark
        return np.array([every, 0 * unsure] if is_declared else [every - unsure, unsure])

    for name, text in _columns(block):
        if name in numbers:
            counts[:4] += np.concatenate([count(text, ","), count(text, ".")])
        else:
            counts[4] += count(text, ",")[0]
    return [Marks(*row) for row in counts.T.tolist()]


def marks_of_file(blocks: Iterable[Block], numbers: Mapping[str, Field]) -> Marks:
    each = [marks for block in blocks for marks in marks_by_file(block, numbers)]
    return Marks(*map(sum, zip(*each, strict=True)))
