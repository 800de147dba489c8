"""Deciding whether a column of a CSV file or sheet has one other spelling throughout."""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks import grammar
from airflow_provider_drift.checks.spelling import ANY_CLOCK, USUAL_FORMATS, compile_format
from airflow_provider_drift.model.types import NUMBERS, Field
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.cells import Positions, Scalars

# A column with more standard values than this is a standard one with faults in it.
MAX_STANDARD_SHARE = 0.1
_COMMA = "[+-]?[0-9]*,[0-9]+(?:[eE][+-]?[0-9]+)?"
_THOUSANDS = "[+-]?[1-9][0-9]{0,2},[0-9]{3}"
_STANDARD, _TELLING, _ALL = "standard", "telling", "all"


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

    if field.type.kind in NUMBERS:
        comma, point = fitting(_COMMA), fitting("[+-]?[0-9]*[.][0-9]+(?:[eE].*)?")
        found = {",": comma, _STANDARD: point, _ALL: comma + point, _TELLING: comma - fitting(_THOUSANDS)}
    else:
        found = {format_: fitting(compile_format(format_).pattern) for format_ in USUAL_FORMATS}
        dated, found[_ALL] = fitting(f"{grammar.DATE}.*"), fitting("(?s).*")
        has_iso = (dated > 0) & (found[f"%Y-%m-%d{ANY_CLOCK}"] > 0)
        found[_STANDARD] = np.where(has_iso, fitting(grammar.pattern_of(field.type)), dated)
        found[_TELLING] = np.where(has_iso, 0, found[_ALL] - fitting(_same_day_and_month()))
    return [Counter(dict(zip(found, row, strict=True))) for row in np.array(list(found.values())).T.tolist()]


def shows_a_usual_date(text: pa.Array) -> bool:
    """Where no value does, no other spelling can help, and the file needs no second pass."""
    usual = "|".join(compile_format(format_).pattern for format_ in USUAL_FORMATS)
    fits = pc.match_substring_regex(pc.utf8_trim(pc.unique(text), grammar.PADDING), usual)
    return bool(pc.any(fits).as_py())


@cache
def _same_day_and_month() -> str:
    return "|".join(f"0?{number}[/-]0?{number}[/-].*" for number in range(1, 13))


def choose(found: Counter[str], field: Field) -> Respelling | None:
    fits = {
        spelling: count for spelling, count in found.items() if spelling not in (_STANDARD, _TELLING, _ALL)
    }
    most = max(fits.values(), default=0)
    if 2 * most <= found[_ALL] or found[_STANDARD] >= MAX_STANDARD_SHARE * found[_ALL]:
        return None
    if field.type.kind in NUMBERS:
        if not found[_TELLING]:
            return Respelling(
                None, "the comma may mark decimals or thousands. For decimals, set decimal_mark=','"
            )
        return Respelling(replace(field, decimal_mark=","), "decimal commas")
    best = [spelling for spelling, count in fits.items() if count == most]
    names = [spelling.removesuffix(ANY_CLOCK) for spelling in best]
    # "May" is a short and a long name alike, and 01/01/2024 is one day either way.
    if len(best) > 1 and not re.search("%[bB]", best[0]) and (found[_TELLING] or len(best) > 2):
        return Respelling(
            None,
            f"ambiguous, as it may be {' or '.join(names)}. "
            "Declare the field's format, or the source's date_format or timestamp_format",
        )
    return Respelling(replace(field, format=best[0]), f"dates spelled {names[0]}")


class WholeFiles:
    """One decision for all the blocks of a large file, from another pass over it."""

    def __init__(self, expected: Iterable[Field] = ()) -> None:
        self.expected = tuple(expected)
        self._lock = threading.Lock()
        self._decided: dict[tuple[int, str, Field], Respelling | None] = {}

    def decided(self, block: Block, path: str, field: Field) -> Field | None:
        """How an earlier block of the same file was found to spell this column."""
        respelling = self._decided.get((block.parts[0], path, field))
        return respelling.field if respelling else None

    def choose(self, block: Block, path: str, field: Field) -> Respelling | None:
        with self._lock:
            key = block.parts[0], path, field
            if key not in self._decided:
                self._decided[key] = _choose_for_all(block.reread() if block.reread else [block], path, field)
            return self._decided[key]


def _choose_for_all(blocks: Iterable[Block], path: str, field: Field) -> Respelling | None:
    total: Counter[str] = Counter()
    for block in blocks:
        cells = block.records.member(path) if block.records else None
        for run in cells.runs if cells else ():
            if isinstance(run, Scalars) and run.values is not None:
                found = votes(run.values, field)
                # Such a block is read as standard without asking, so the others must be too.
                if found[_ALL] and 2 * found[_STANDARD] >= found[_ALL]:
                    return None
                total.update(found)
    return choose(total, field)
