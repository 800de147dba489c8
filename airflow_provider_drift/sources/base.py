"""The interface of a source: ``open_source``, the ``ReadRequest`` it takes and the ``Block`` it gives."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as default
from functools import cached_property, partial
from importlib import import_module

import numpy as np

from airflow_provider_drift.model.aliases import own_names
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.issue import IssueKind, Sample
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.model.types import Field, Kind
from airflow_provider_drift.sources.cells.aliases import with_own_names
from airflow_provider_drift.sources.cells.base import Positions, Structs, pick

# Small enough to stay in a processor's cache while it is checked, large enough to hide Python's overhead.
BLOCK_BYTES = 4 << 20
BLOCK_ROWS = 128 << 10


@dataclass(frozen=True, eq=False)
class ReadRequest:
    """What the checks want from a source.

    :param expected: the contract's fields in order, then any others that a check names.
    :param reads: whether the values of a column are needed, given its field as the source has it.
    :param required: columns in which nulls must be found. A reader that knows of none may skip them.
    :param head: only so many rows of each text file are needed, and none of a typed one. None: all rows.
    :param parts: the parts to read. None: all.
    """

    expected: tuple[Field, ...] = ()
    reads: Callable[[Field], bool] = lambda field: True
    required: frozenset[str] = frozenset()
    head: int | None = None
    parts: Sequence[int] | None = None

    @cached_property
    def by_name(self) -> Mapping[str, Field]:
        """The expected fields, each under its aliases too."""
        return {name: field for field in self.expected for name in field.names}

    @cached_property
    def own_names(self) -> Mapping[str, str]:
        """From each alias to the name of its field."""
        return own_names(self.expected)

    @cached_property
    def flat_names(self) -> list[str]:
        """The expected columns of a flat file, in which ``site.city`` stands for a nested field."""
        return [name for field in self.expected for name in _flattened(field)]


def _flattened(field: Field) -> list[str]:
    if field.type.kind is not Kind.STRUCT or not field.type.fields:
        return [field.name]
    return [f"{field.name}.{name}" for member in field.type.fields for name in _flattened(member)]


@dataclass(frozen=True)
class Problem:
    """Something that a reader has to say about one part, or with ``part=None`` about the source.

    :param text: the cause. It never quotes a value, which might be sensitive.
    :param record: counted from 0 among the records of this part in this block.
    :param count: of the records that have this problem, of which ``record`` is the first.
    """

    kind: IssueKind
    part: int | None
    text: str
    record: int | None = None
    count: int = 1
    field: str | None = None


@dataclass
class Block:
    """Records of one part of a source, or of several whole parts. A part is a file, table or partition.

    :param counts: how many records each of ``parts`` gave, unreadable ones included.
    :param numbers: the place of each row among those records, if some were unreadable.
    :param whole: whether it holds all that will be read of its parts.
    :param reread: reads all the blocks of its one part again, where it is not whole.
    """

    records: Structs | None
    parts: Sequence[int]
    counts: Sequence[int]
    numbers: Positions | None = None
    problems: list[Problem] = default(default_factory=list)
    whole: bool = True
    reread: Callable[[], Iterable[Block]] | None = None
    # The schema to judge drift by, where values travel in other types than the declared ones.
    stated: Structs | None = None

    @classmethod
    def failed(cls, part: int | None, text: str, kind: IssueKind = IssueKind.UNREADABLE) -> Block:
        parts = [] if part is None else [part]
        return cls(None, parts, [0] * len(parts), problems=[Problem(kind, part, text)])

    @cached_property
    def starts(self) -> Positions:
        return np.concatenate(([0], np.cumsum(self.counts, dtype=np.int64)))

    def owners(self, rows: Positions) -> Positions:
        """For each row, the place in ``parts`` of the part that it came from."""
        return np.searchsorted(self.starts, pick(self.numbers, rows), side="right") - 1


# Blocks that are ready, or the work that makes them, which the engine does on another thread.
Job = list[Block] | Callable[[], list[Block]]


class Opened(ABC):
    """A source pinned to one state. Opening and reading raise no error for bad data: they report problems."""

    source: Source
    # What a part and a record are called in messages.
    unit = "file"
    row_word = "row"
    # Whether its types include varchar.
    states_lengths = False
    # Whether its format cannot tell empty text from null.
    merges_null_and_empty = False
    # How many jobs are worth having under way, where they wait on a network more than they compute.
    concurrency: int | None = None
    # The full name of each part.
    parts: Sequence[str]
    # Met while opening.
    problems: Sequence[Problem] = ()
    notes: Sequence[str] = ()
    # Whether a field is sensitive, for a source that names its rows by their values.
    hides: Callable[[str], bool] | None = None
    # Whether any field is sensitive. Raw input, which may hold a misplaced secret, is then not quoted.
    is_sensitive: bool = False

    @abstractmethod
    def pinned(self) -> Pinned: ...

    @abstractmethod
    def jobs(self, request: ReadRequest) -> Iterator[Job]:
        """Yield the jobs that read the source, in the order of its parts and their records."""

    def read(self, request: ReadRequest) -> Iterator[Job]:
        """Use this, not ``jobs``: it gives each column that came under an alias its field's name."""
        if not (names := request.own_names):
            return self.jobs(request)
        either = replace(
            request,
            reads=lambda found: request.reads(replace(found, name=names.get(found.name, found.name))),
            required=request.required | {alias for alias, name in names.items() if name in request.required},
        )
        return _renamed_jobs(self.jobs(either), names)

    def stated_fields(self) -> tuple[Field, ...] | None:
        """The schema that the source itself states, if it does."""
        return None

    def stated_as(self, names: Iterable[str]) -> tuple[Field, ...] | None:
        """``stated_fields`` under these names, for a source that matches names loosely."""
        return None

    def as_contract(self) -> Contract | None:
        """The contract that rows must meet to be loaded into this source. None if it sets no rules."""
        return None

    def would_read(self, path: str) -> bool:
        """Whether a file written to this path would be part of the source."""
        return False

    @property
    def folder_columns(self) -> frozenset[str]:
        """The columns that the names of folders give, such as ``day`` in ``day=2026-03-02``."""
        return frozenset()

    def label(self, part: int) -> str:
        return self.parts[part]

    def row_numbers(self, parts: Positions, rows: Positions) -> Positions:
        """The numbers that people know records by, given their rows counted from 1."""
        return rows

    def sample(self, part: int, row: int | None = None) -> Sample:
        """An empty sample for a part, or for one of its rows counted from 1."""
        number = None if row is None else int(self.row_numbers(np.array([part]), np.array([row]))[0])
        location = self.label(part) if number is None else f"{self.label(part)} {self.row_word} {number}"
        return {"location": location, "file": self.parts[part], "row": number, "key": None, "values": {}}

    def close(self) -> None:  # noqa: B027
        """Release connections and cancel queries. It may be called from another thread, and twice."""


def _renamed_jobs(jobs: Iterable[Job], names: Mapping[str, str]) -> Iterator[Job]:
    def blocks(job: Job) -> list[Block]:
        return [_renamed(block, names) for block in (job() if callable(job) else job)]

    for job in jobs:
        yield partial(blocks, job) if callable(job) else blocks(job)


def _renamed(block: Block, names: Mapping[str, str]) -> Block:
    again = block.reread
    return replace(
        block,
        records=block.records and with_own_names(block.records, names),
        stated=block.stated and with_own_names(block.stated, names),
        reread=(lambda: (_renamed(one, names) for one in again())) if again else None,
    )


def digest_of(facts: Iterable[object]) -> str:
    return hashlib.sha256("\0".join(map(str, facts)).encode(errors="surrogatepass")).hexdigest()[:32]


def open_source(source: Source) -> Opened:
    """Open a source with the reader of its kind. Readers are imported late, since most need an extra."""
    module, _, name = source.opener.partition(":")
    opened: Opened = getattr(import_module(f"airflow_provider_drift.sources.{module}"), name)(source)
    return opened
