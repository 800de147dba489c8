"""Detects the date formats and decimal mark of a CSV file or sheet, and its loose spellings."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.types.spelling import (
    ANY_CLOCK,
    USUAL_FORMATS,
    compile_format,
    is_good_share,
)
from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.grammar import PADDING
from airflow_provider_drift.model.types import (
    CALENDAR,
    INTEGERS,
    NUMBERS,
    TEMPORAL,
    Field,
    Kind,
    descendants,
    struct_of,
)
from airflow_provider_drift.scan.fast_values import offsets, text_bytes
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.cells.base import Positions, Scalars, Typing, where

T = TypeVar("T")
# A column with more standard values than this is a standard one with faults in it.
MAX_STANDARD_SHARE = 0.1
_STANDARD, _ALL = "standard", "all"
_ISO = f"%Y-%m-%d{ANY_CLOCK}"
# The values that give one day whichever comes first, and those that give two.
_EITHER_WAY, _TWO_WAYS = "either way", "two ways"
_SAME_DAY_AND_MONTH = "|".join(f"0?{number}[/.-]0?{number}[/.-].*" for number in range(1, 13))
COMMA, POINT = (f"[+-]?[0-9]*[{mark}][0-9]+(?:[eE][+-]?[0-9]+)?" for mark in ",.")
# As in 1,250 and 1.250, the mark may also part thousands.
UNSURE_COMMA, UNSURE_POINT = (f"[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}" for mark in ",.")
_PROBED_ROWS = 256
_PARSED = NUMBERS | TEMPORAL | {Kind.BOOLEAN, Kind.UUID}


@dataclass(frozen=True)
class Respelling:
    """The field to read a column as and a remark on it, or with ``field=None`` why it is ambiguous."""

    field: Field | None
    remark: str


def votes(text: pa.Array, field: Field) -> Counter[str]:
    return votes_by_file(text, np.array([0, len(text)]), field)[0]


def votes_by_file(text: pa.Array, starts: Positions, field: Field) -> list[Counter[str]]:
    """Count the values that each spelling fits, and those that could tell two readings apart.

    All files are counted at once, since compiling the patterns costs more than matching a small file.
    """
    encoded, files = pc.utf8_trim(text, grammar.PADDING).dictionary_encode(), len(starts) - 1
    pairs = pc.add(
        pc.multiply(encoded.indices.cast(pa.int64()), files), np.repeat(range(files), np.diff(starts))
    )
    distinct, counts = (array.to_numpy() for array in pc.value_counts(pairs.drop_null()).flatten())
    values, owners = np.divmod(distinct, files)

    def fitting(pattern: str) -> Positions:
        fits = pc.match_substring_regex(encoded.dictionary, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)
        return np.bincount(owners, counts * fits[values], files).astype(np.int64)

    found = {format_: fitting(compile_format(format_).pattern) for format_ in USUAL_FORMATS}
    dated, found[_ALL] = fitting(f"{grammar.DATE}.*"), fitting("(?s).*")
    found[_STANDARD] = np.where(found[_ISO] > 0, fitting(grammar.pattern_of(field.type)), dated)
    found[_EITHER_WAY] = fitting(_SAME_DAY_AND_MONTH)
    found[_TWO_WAYS] = fitting("(?:(?:1[0-2]|0?[1-9])[/.-]){2}[0-9]{4}.*") - found[_EITHER_WAY]
    return [Counter(dict(zip(found, row, strict=True))) for row in np.array(list(found.values())).T.tolist()]


def shows_a_usual_date(text: pa.Array) -> bool:
    """Whether any value fits a common date format. If none does, the file needs no second pass."""
    usual = "|".join(compile_format(format_).pattern for format_ in USUAL_FORMATS)
    fits = pc.match_substring_regex(pc.utf8_trim(pc.unique(text), grammar.PADDING), usual)
    return bool(pc.any(fits).as_py())


def choose(found: Counter[str], field: Field) -> Respelling | None:
    """Choose a date format by the votes. None if the column is in the standard one and only has faults."""
    best = max(USUAL_FORMATS, key=found.__getitem__)
    if 2 * found[best] <= found[_ALL] or found[_STANDARD] >= MAX_STANDARD_SHARE * found[_ALL]:
        return None
    name = best.removesuffix(ANY_CLOCK)
    if not (doubt := _doubt(best, found)):
        return Respelling(replace(field, format=best), f"dates spelled {name}")
    option = "date_format" if field.type.kind is Kind.DATE else "timestamp_format"
    return Respelling(None, f"{doubt}. Declare the source's {option}, or the field's format")


def _doubt(best: str, found: Counter[str]) -> str | None:
    def named(*formats: str) -> str:
        return " or ".join(format_.removesuffix(ANY_CLOCK) for format_ in formats)

    if "%y" in best:
        readings = (format_ for format_ in USUAL_FORMATS if found[format_] == found[best])
        return f"ambiguous, as a year of two digits may be 19.. or 20.., in {named(*readings)}"
    if found[_STANDARD] and best != _ISO:
        return f"in a column that mixes spellings, so that it may be {named(best, _ISO)}"
    if {best[:2], best[3:5]} != {"%d", "%m"}:
        return None
    rival = best[3:5] + best[2] + best[:2] + best[5:]
    unsure, shared = found[_TWO_WAYS], found[_TWO_WAYS] + found[_EITHER_WAY]
    telling = found[best] - shared
    if found[rival] > shared:
        return f"ambiguous, as some values can only be {named(best)} and others only {named(rival)}"
    # With dots the day comes first in every country.
    if not unsure or best.startswith("%d.") or is_good_share(telling, telling + unsure):
        return None
    return f"ambiguous, as it may be {named(best, rival)}"


def choose_for_all(blocks: Iterable[Block], path: str, field: Field) -> Respelling | None:
    total: Counter[str] = Counter()
    for block in blocks:
        cells = block.records.member(path) if block.records else None
        for run in cells.runs if cells else ():
            if isinstance(run, Scalars) and run.values is not None:
                total.update(votes(run.values, field))
    return choose(total, field)


class WholeFiles:
    """One decision for all the blocks of a large file, from another pass over it."""

    def __init__(self, expected: Iterable[Field] = ()) -> None:
        self.expected = tuple(expected)
        fields = ((path, chain[-1]) for path, chain in descendants(struct_of(self.expected)))
        self.numbers = {path: field for path, field in fields if field.type.kind in NUMBERS}
        # The files in which some block had a sure decimal point, which settles their mark.
        self.with_points: set[int] = set()
        self._lock = threading.Lock()
        self._decided: dict[tuple[int, Hashable], Any] = {}

    def decided(self, block: Block, question: Hashable) -> Any:
        """The answer, if an earlier block of the same file has asked."""
        return self._decided.get((block.parts[0], question))

    def decide(self, block: Block, question: Hashable, answer: Callable[[Iterable[Block]], T]) -> T:
        with self._lock:
            key = block.parts[0], question
            if key not in self._decided:
                self._decided[key] = answer(block.reread() if block.reread else [block])
            decided: T = self._decided[key]
            return decided


class Marks(NamedTuple):
    """How many numbers in a file have a comma or a point, and whether that is surely a decimal mark."""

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
    return ord(mark) in text_bytes(text).tobytes()


def matching(text: pa.Array, pattern: str) -> Positions:
    return where(pc.match_substring_regex(text, f"^[{PADDING}]*(?:{pattern})[{PADDING}]*$"))


def _columns(block: Block, among: Collection[str] | None = None) -> Iterator[tuple[str, pa.Array]]:
    for name in block.records.names if block.records else ():
        cells = block.records.member(name) if block.records and (among is None or name in among) else None
        for run in cells.runs if cells else ():
            if isinstance(run, Scalars) and run.typing is Typing.TEXT and run.values is not None:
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


def loose_values(text: pa.Array, typed: pa.Array, field: Field) -> Iterator[tuple[str, Positions]]:
    """Yield each loose spelling that we accept, with the positions of the valid values that use it."""
    for what, pattern in _suspected(text, field):
        yield what, where(pc.and_(pc.match_substring_regex(text, pattern), typed.is_valid()))


def _suspected(text: pa.Array, field: Field) -> Iterator[tuple[str, str]]:
    """A look at the bytes clears a plain column, much faster than a pattern would."""
    kind = field.type.kind
    if kind not in _PARSED or not len(data := text_bytes(text)):
        return
    count = len(text) - text.null_count
    if data.max() > 127:
        yield "values padded with no-break spaces", "^[ \t]*\u00a0|\u00a0[ \t]*$"
    if kind in INTEGERS and field.decimal_mark is None and has_byte(text, "."):
        yield "whole numbers with a decimal point, such as 3.0", "[.]"
    if kind is Kind.UUID and len(data) != 36 * count:
        yield "UUIDs after urn:uuid:", "urn:"
        yield "UUIDs padded with spaces", "^[ \t]|[ \t]$"
    if kind in CALENDAR and field.format is None and len(data) != 10 * count:
        lengths, starts = np.diff(offsets(text)), offsets(text)[:-1] - offsets(text)[0]
        is_even = lengths.min() == lengths.max() > 13
        after_hour = data[13 :: lengths[0]] if is_even else data.take(starts[lengths > 12] + 13, mode="clip")
        if (after_hour != ord(":")).any():
            yield "times that give only the hour", "-[0-9]{2}[Tt ][0-9]{2}(?:[^:]|$)"
