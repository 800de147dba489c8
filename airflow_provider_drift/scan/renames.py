"""Guesses which new field is a missing one under another name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from airflow_provider_drift.checks.drift import likely_renames, type_change
from airflow_provider_drift.model.types import (
    CALENDAR,
    CONTAINERS,
    FREEFORM,
    NUMBERS,
    STRING,
    TEXTS,
    Field,
    Kind,
)
from airflow_provider_drift.scan.duckdb import Duck
from airflow_provider_drift.scan.judge import judge
from airflow_provider_drift.scan.spellings import shows_a_usual_date
from airflow_provider_drift.sources.cells.base import Cells, Run, Scalars, Structs, Typing

# These keep the search short in a file that has thousands of new names.
_RECORDS_TRIED, _COLUMNS_TRIED, _VALUES_TRIED = 50, 5, 200


def suspected_renames(
    run: Structs, fields: Sequence[Field], new: Sequence[str], duck: Duck | None
) -> dict[str, str]:
    """For absent fields, a new name that is similar, or that has their place and values that fit.

    :param new: the names that no field claims.
    :param duck: without it, only the names count.
    """
    if not new:
        return {}
    holders = run.holders(new[:_RECORDS_TRIED])
    # Columns are the same in every row. In JSON, the first record with each new name stands for the others.
    firsts = {0 if held is None else int(held[0]) for held in holders.values() if held is None or len(held)}
    found: dict[str, str] = {}
    for names in map(run.names_at, sorted(firsts)):
        absent, here = [f for f in fields if f.name not in names], [name for name in new if name in names]
        owners = {name: field.name for field in absent for name in field.names}
        # The most similar pair comes first, and counts.
        similar = {
            owners[old]: name for old, name in reversed(likely_renames(tuple(owners), tuple(here)).items())
        }
        found = {old: name for old, name in similar.items() if _replaces(run, old, name, 0)} | found
        free = [name for name in here if name not in found.values()]
        for field, name in _at_their_place(absent, free, fields, list(names)) if duck and free else ():
            is_open = field.name not in found and name not in found.values()
            if is_open and _replaces(run, field.name, name, 0.5) and _could_be(run.member(name), field, duck):
                found[field.name] = name
    return found


def _replaces(run: Structs, old: str, new: str, share: float) -> bool:
    """Whether no record has both names, and over this share of those without the old one have the new."""
    before, after = run.member(old), run.member(new)
    assert after is not None
    lacking = np.arange(run.size) if before is None else before.absent
    has_new = np.delete(np.arange(run.size), after.absent)
    return not run.size or (len(has_new) > share * len(lacking) and bool(np.isin(has_new, lacking).all()))


def _at_their_place(
    absent: Sequence[Field], new: Sequence[str], fields: Sequence[Field], names: Sequence[str]
) -> Iterator[tuple[Field, str]]:
    """Those with the same number, or between the same neighbours."""
    declared, is_new = [field.name for field in fields], set(new)
    kept, numbered = set(declared) & set(names), dict(zip(declared, names, strict=False))
    was_after, is_after = _anchors(declared, kept), _anchors(names, kept)
    by_anchor = defaultdict(list)
    for name in new:
        by_anchor[is_after[name]].append(name)
    for field in absent:
        if numbered.get(field.name) in is_new:
            yield field, numbered[field.name]
        yield from ((field, name) for name in by_anchor[was_after[field.name]][:_COLUMNS_TRIED])


def _anchors(names: Iterable[str], kept: Collection[str]) -> Mapping[str, str | None]:
    """For each name, the last one before it that both the contract and the data have."""
    anchors, last = dict[str, str | None](), None
    for name in names:
        anchors[name] = last
        last = name if name in kept else last
    return anchors


def _could_be(cells: Cells | None, field: Field, duck: Duck | None) -> bool:
    return cells is not None and duck is not None and any(_fits(run, field, duck) for run in cells.runs)


def _fits(run: Run, field: Field, duck: Duck) -> bool:
    kind = field.type.kind
    if kind in FREEFORM:
        return True
    if not isinstance(run, Scalars):
        return run.type.kind is kind or (kind is Kind.MAP and run.type.kind is Kind.STRUCT)
    if run.typing is Typing.JSON_NUMBER and kind not in NUMBERS:
        return False
    if run.typing in (Typing.TYPED, Typing.JSON_OTHER) or run.values is None:
        # A column that nobody declared is not read, so its stated type speaks for it.
        is_kin = any({run.type.kind, kind} <= family for family in (NUMBERS, CALENDAR, TEXTS))
        return is_kin or type_change(run.type, field.type) is None
    values = run.values.drop_null()[:_VALUES_TRIED]
    if not len(values):
        return False
    if kind in CONTAINERS:
        return run.typing is Typing.TEXT and values[0].as_py().lstrip()[:1] in ("[", "{")
    if kind in CALENDAR and shows_a_usual_date(values):
        return True
    spellings = [field, replace(field, decimal_mark=",")] if kind in NUMBERS else [field]
    return any(2 * len(judge(values, STRING, one, duck).bad) <= len(values) for one in spellings)
