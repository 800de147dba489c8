"""Surveys the fields and types in a source that has no contract for them."""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from dataclasses import field as default

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.plan import as_spelled_by
from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.model.types import (
    ANY,
    BIGINT,
    BOOLEAN,
    CALENDAR,
    CONTAINERS,
    DOUBLE,
    INTEGERS,
    MAX_PRECISION,
    NULL,
    STRING,
    DataType,
    Field,
    Kind,
)
from airflow_provider_drift.scan.block import Inspection
from airflow_provider_drift.scan.duckdb import Duck
from airflow_provider_drift.scan.fast_values import proven
from airflow_provider_drift.scan.spellings import WholeFiles, shows_a_usual_date
from airflow_provider_drift.scan.walk import JSON_TYPINGS, rows_of
from airflow_provider_drift.sources.base import Block, Opened, Problem, ReadRequest
from airflow_provider_drift.sources.cells.base import Cells, Lists, Run, Scalars, Structs, Typing
from airflow_provider_drift.sources.threads import finished, in_order, pool_of

# A leading zero marks a code, such as a postcode, and a word such as "no" may be a country.
_NUMBERS = [
    (BIGINT, "[+-]?(?:0|[1-9][0-9]{0,17})"),
    (DOUBLE, "[+-]?(?:(?:0|[1-9][0-9]{0,14})(?:[.][0-9]*)?|[.][0-9]+)(?:[eE][+-]?[0-9]{1,2})?"),
]
_OVER_17_DIGITS = "^[+-]?[0.]*[1-9](?:[.]?[0-9]){16,}[.]?[1-9]0*$"
_IN_QUOTES = [
    (DataType(Kind.DATE), grammar.DATE),
    *((DataType(kind), grammar.pattern_of(DataType(kind))) for kind in (Kind.TIMESTAMPTZ, Kind.TIMESTAMP)),
    *((DataType(kind), grammar.pattern_of(DataType(kind))) for kind in (Kind.DATETIME, Kind.TIME)),
    (DataType(Kind.UUID), grammar.HYPHENATED_UUID),
]


def spelled_type(text: pa.Array, *, in_quotes: bool = False) -> DataType:
    """:param in_quotes: it is JSON strings, which are never numbers or booleans."""
    values = pc.utf8_trim(text.drop_null().unique(), grammar.PADDING)
    if not len(values):
        return NULL
    for type_, pattern in _IN_QUOTES if in_quotes else [*_NUMBERS, (BOOLEAN, "(?i)true|false"), *_IN_QUOTES]:
        # Python keeps its compiled patterns, and Arrow compiles one for each call.
        if not re.fullmatch(pattern, values[0].as_py(), re.ASCII):
            continue
        if len(values) == 1 or pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$")).as_py():
            return _for_fractions(values) or STRING if type_ == DOUBLE else type_
    return STRING


def _for_fractions(numbers: pa.Array) -> DataType | None:
    """A double, unless it would drop digits that no printed double has. None where no type holds them."""
    long = numbers.filter(pc.greater(pc.binary_length(numbers), 18))
    if not pc.any(pc.match_substring_regex(long, _OVER_17_DIGITS)).as_py():
        return DOUBLE
    halves = pc.extract_regex(numbers, "^[+-]?(?P<whole>[0-9]*)[.]?(?P<fraction>[0-9]*)$")
    whole, scale = (pc.max(pc.binary_length(half)).as_py() for half in halves.flatten())
    if halves.null_count or whole + scale > MAX_PRECISION:
        return None
    return DataType(Kind.DECIMAL, precision=MAX_PRECISION, scale=max(scale, min(18, MAX_PRECISION - whole)))


class DraftTypes:
    """Chooses a column's type by running the real checks on it, so that a draft accepts its own data."""

    def __init__(self, source: Source, duck: Duck) -> None:
        self._source, self._duck, self._whole_files = source, duck, WholeFiles()

    def type_of(self, run: Scalars, block: Block, name: str, spelled: DataType) -> DataType:
        """:param spelled: what its values look like in the standard spelling."""
        if spelled.kind in CALENDAR or spelled == DOUBLE:
            kinds = [spelled.kind]
        elif spelled == STRING and run.values is not None and self._may_be_dates(run.values):
            kinds = [Kind.DATE, Kind.TIMESTAMP, Kind.DATETIME]
        else:
            return spelled
        inspection = Inspection(block, self._duck, self._whole_files)
        fields = (as_spelled_by(self._source, Field(name, DataType(kind))) for kind in kinds)
        return next(
            (field.type for field in fields if not len(inspection.read(run, field, name).bad)), STRING
        )

    def _may_be_dates(self, text: pa.Array) -> bool:
        is_declared = self._source.date_format or self._source.timestamp_format
        return bool(is_declared) or shows_a_usual_date(text.drop_null()[:1])


def number_type(digits: pa.Array) -> DataType:
    """The type that holds these JSON numbers. A double would round a long identifier."""
    if proven(digits, STRING, Field("", BIGINT)) is not None:
        return BIGINT
    is_long = pc.any(pc.match_substring_regex(digits, "^-?[0-9]{17,}(?:[.][0-9]*)?$")).as_py()
    if is_long or proven(digits, STRING, Field("", DOUBLE)) is None:
        return ANY
    return _for_fractions(digits.drop_null()) or ANY


@dataclass
class Fractions:
    """Tells amounts from measurements: ``12.50`` beside ``7.25`` shows a writer that rounds to cents.

    Other fixed widths prove less. A feed that pads coordinates to four places may send six tomorrow.
    """

    are_cents: bool = True
    longest: int = 0
    count: int = 0
    # No program prints a float with a zero in its second and last place.
    is_padded: bool = False

    def add(self, text: pa.Array) -> None:
        if self.are_cents:
            numbers = pc.utf8_trim(text.drop_null(), grammar.PADDING)
            self.are_cents = pc.all(pc.match_substring_regex(numbers, "^[+-]?[0-9]*[.][0-9]{2}$")).as_py()
            self.longest = max(self.longest, pc.max(pc.binary_length(numbers)).as_py())
            self.count += len(numbers)
            self.is_padded |= pc.any(pc.ends_with(numbers, "0")).as_py()

    @property
    def decimal(self) -> DataType | None:
        """With room for numbers a million times as large."""
        if not (self.are_cents and self.is_padded and self.count >= 3):
            return None
        return DataType(Kind.DECIMAL, precision=18 if self.longest <= 13 else MAX_PRECISION, scale=2)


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
    # Only for a draft: how its fractions are spelled, and its least and greatest whole number.
    fractions: Fractions = default(default_factory=Fractions)
    range: tuple[int, int] | None = None

    def measure(self, run: Scalars, types: Iterable[DataType]) -> None:
        if run.values is None or _is_blank(run):
            return
        if run.typing is Typing.TYPED:
            self.fractions.are_cents = False
        elif run.typing is not Typing.JSON_OTHER:
            self.fractions.add(run.values)
        if all(type_.kind in INTEGERS for type_ in types):
            try:
                ends = [*pc.min_max(run.values.cast(pa.int64())).as_py().values(), *(self.range or ())]
            except pa.ArrowInvalid:
                ends = [-(2**64), 2**64]
            self.range = min(ends), max(ends)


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

    def run(self, opened: Opened, request: ReadRequest, threads: int, cancel: threading.Event) -> None:
        self._note(opened, opened.problems)
        threads = opened.concurrency or threads
        with pool_of(threads, opened.close) as pool:
            started = (pool.submit(job) if callable(job) else finished(job) for job in opened.read(request))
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
            is_json = run.typing in JSON_TYPINGS
            parts = _parts(block, np.arange(run.size), run) if is_json else block.parts
            seen.parts.update(parts)
            seen.is_json |= is_json
            seen.is_spelled |= run.typing is not Typing.TYPED
            seen.has_values |= bool(run.size) and not (isinstance(run, Scalars) and _is_blank(run))
            if isinstance(run, Scalars):
                _count(seen, types := self._types(run, block, len(parts), name), block)
                if self.draft and types:
                    seen.measure(run, types)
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
        if run.typing is Typing.JSON_NUMBER and run.values is not None:
            return Counter({number_type(run.values): parts})
        if run.values is None or run.typing in (Typing.TYPED, Typing.JSON_OTHER) or not self.reads_text:
            return Counter({run.type: parts})
        in_quotes = run.typing is Typing.JSON_STRING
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
    """Count each type once for a file, however many blocks it has. Text in any block makes it text."""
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
