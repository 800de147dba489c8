"""What a source shows of its own fields, for the cases in which no contract says."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from dataclasses import field as default

import numpy as np

from airflow_provider_drift.engines.embedded.text_types import DraftTypes, number_type, spelled_type
from airflow_provider_drift.engines.embedded.walk import JSON_ORIGINS, rows_of
from airflow_provider_drift.engines.workers import finished, in_order, pool_of
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.model.types import CONTAINERS, NULL, STRING, DataType, Kind
from airflow_provider_drift.sources.base import Block, Need, Opened, Problem
from airflow_provider_drift.sources.cells import Cells, Lists, Origin, Run, Scalars, Structs


@dataclass
class Seen:
    """One path. Containers are counted by kind, and their members are ``below``."""

    parts: set[int] = default(default_factory=set)
    # How many parts have each type.
    types: Counter[DataType] = default(default_factory=Counter)
    # For a part that comes in several blocks, the types that it has been counted under.
    counted: dict[int, set[DataType]] = default(default_factory=dict)
    has_values: bool = False
    has_nulls: bool = False
    # Its types are only what its text spells.
    is_spelled: bool = False
    is_json: bool = False
    below: dict[str, Seen] = default(default_factory=dict)


@dataclass
class Survey:
    """:param reads_text: give text the type that it spells, instead of leaving it text.

    :param draft: lets text have a type just where a check would read it so, as with dates in other spellings.
    """

    reads_text: bool
    draft: DraftTypes | None = None
    root: Seen = default(default_factory=Seen)
    # The first cause for which something could not be read.
    failure: str | None = None
    is_unreachable: bool = False

    def run(self, opened: Opened, need: Need, threads: int, cancel: threading.Event) -> None:
        self._note(opened, opened.problems)
        threads = opened.concurrency or threads
        with pool_of(threads, opened.close) as pool:
            started = (pool.submit(job) if callable(job) else finished(job) for job in opened.jobs(need))
            for blocks in in_order(started, threads + 2, cancel):
                for block in blocks:
                    self._add(opened, block)

    def _note(self, opened: Opened, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.is_unreachable |= problem.kind is IssueKind.CONNECTION
            if problem.kind is not IssueKind.LAYOUT_CHANGED and self.failure is None:
                self.failure = (
                    problem.text if problem.part is None else f"{opened.label(problem.part)}: {problem.text}"
                )

    def _add(self, opened: Opened, block: Block) -> None:
        self._note(opened, block.problems)
        if block.records is not None:
            self._cells(self.root, Cells(block.records.size, None, [block.records]), block, "")

    def _cells(self, seen: Seen, cells: Cells, block: Block, name: str) -> None:
        seen.has_nulls |= bool(len(cells.nulls) or len(cells.absent))
        if not cells.runs:
            seen.parts.update(_parts(block, cells.nulls, cells) if len(cells.absent) else block.parts)
        for run in cells.runs:
            is_json = run.origin in JSON_ORIGINS
            parts = _parts(block, np.arange(run.size), run) if is_json else block.parts
            seen.parts.update(parts)
            seen.is_json |= is_json
            seen.is_spelled |= run.origin is not Origin.TYPED
            seen.has_values |= bool(run.size) and not (isinstance(run, Scalars) and _is_blank(run))
            if isinstance(run, Scalars):
                _count(seen, self._types(run, block, len(parts), name), block)
            else:
                seen.types[DataType(run.type.kind) if run.type.kind in CONTAINERS else run.type] += len(parts)
                self._below(seen, run, block)

    def _below(self, seen: Seen, run: Run, block: Block) -> None:
        if isinstance(run, Lists):
            names = ["item"] if run.type.kind is Kind.LIST else ["key", "value"]
            members = dict(zip(names, run.children(), strict=True))
        else:
            assert isinstance(run, Structs)
            members = {name: cells for name in run.names if (cells := run.member(name))}
            for name in seen.below.keys() - members.keys():
                seen.below[name].has_nulls = True
        is_late = bool(seen.below) and isinstance(run, Structs)
        for name, cells in members.items():
            if name in seen.below or len(seen.below) < MAX_COLUMNS:
                self._cells(seen.below.setdefault(name, Seen(has_nulls=is_late)), cells, block, name)

    def _types(self, run: Scalars, block: Block, parts: int, name: str) -> Counter[DataType]:
        if run.origin is Origin.JSON_NUMBER and run.values is not None:
            return Counter({number_type(run.values): parts})
        if run.values is None or run.origin in (Origin.TYPED, Origin.JSON_OTHER) or not self.reads_text:
            return Counter({run.type: parts})
        in_quotes = run.origin is Origin.JSON_STRING
        found = spelled_type(run.values, in_quotes=in_quotes)
        found = self.draft.type_of(run, block, name, found) if self.draft else found
        if found != STRING or parts == 1:
            return Counter({} if found == NULL else {found: parts})
        # One file of text must not decide for all the others in its block.
        owners = block.owners(rows_of(run))
        starts = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        chosen = np.linspace(0, len(starts) - 2, min(len(starts) - 1, 50)).astype(int)
        each = Counter(
            spelled_type(run.values[starts[i] : starts[i + 1]], in_quotes=in_quotes) for i in chosen
        )
        return Counter({t: count * parts // len(chosen) for t, count in each.items() if t != NULL}) + Counter(
            [STRING]
        )


def _is_blank(run: Scalars) -> bool:
    return run.values is None or run.values.null_count == run.size


def _count(seen: Seen, types: Counter[DataType], block: Block) -> None:
    """A large file counts as a small one does: once, and as text if any of it is."""
    if block.whole or len(block.parts) != 1:
        seen.types.update(types)
        return
    before = seen.counted.get(block.parts[0], set())
    now = before | types.keys()
    seen.counted[block.parts[0]] = now = {STRING} if STRING in now and not seen.is_json else now
    seen.types.update(now)
    seen.types -= Counter(before)


def _parts(block: Block, positions: np.ndarray, of: Run | Cells) -> list[int]:
    return [block.parts[owner] for owner in np.unique(block.owners(rows_of(of, positions))).tolist()]
