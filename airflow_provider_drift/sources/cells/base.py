"""One view of the values in a block, whether they came as text, as typed columns or as JSON.

A path's values are ``Cells``. They fall into ``Run``s, one for each type found, since JSON may mix types.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_provider_drift.model.types import DataType, Kind

Positions = NDArray[np.int64]
NOWHERE: Positions = np.empty(0, np.int64)
STRUCT = DataType(Kind.STRUCT)


class Typing(Enum):
    # The source states the type.
    TYPED = auto()
    # A cell of a CSV file or a sheet: text that may spell any type.
    TEXT = auto()
    JSON_STRING = auto()
    # Kept as its digits.
    JSON_NUMBER = auto()
    JSON_OTHER = auto()


def pick(positions: Positions | None, chosen: Positions) -> Positions:
    """Index a list of positions, where None stands for 0, 1, 2 and so on."""
    return chosen if positions is None else positions[chosen]


def where(mask: pa.Array) -> Positions:
    return np.flatnonzero(mask.fill_null(False).to_numpy(zero_copy_only=False))


class Run(ABC):
    """Values of one type. Only a run of scalars may hold nulls."""

    type: DataType
    typing: Typing
    size: int
    # The row of the block that each value belongs to, and its place among its cells.
    rows: Positions | None = None
    slots: Positions | None = None

    @abstractmethod
    def raw(self, position: int) -> Any:
        """One value as plain Python."""


@dataclass
class Cells:
    size: int
    rows: Positions | None
    runs: list[Run]
    nulls: Positions = default(default_factory=lambda: NOWHERE)
    # Where a JSON object lacks the key.
    absent: Positions = default(default_factory=lambda: NOWHERE)
    # Whether a schema says that there may be nulls.
    nullable: bool = False
    # The whole column, where it is a container that came as Arrow.
    container: pa.Array | None = None

    def raw(self, slot: int) -> Any:
        for run in self.runs:
            position = slot if run.slots is None else int(np.searchsorted(run.slots, slot))
            if position < run.size and (run.slots is None or run.slots[position] == slot):
                return run.raw(position)
        return None


@dataclass(eq=False)
class Scalars(Run):
    type: DataType
    typing: Typing
    size: int
    # None where the reader was told that they are not needed.
    values: pa.Array | None
    rows: Positions | None = None
    slots: Positions | None = None
    # What the engine made of them, by the field that they were read as.
    readings: dict[Any, Any] = default(default_factory=dict)
    # The same values in nanoseconds, where the source has them so. ``values`` end at the microsecond.
    nanoseconds: pa.Array | None = None

    def raw(self, position: int) -> Any:
        return None if self.values is None else python_value(self.values[position])


def python_value(scalar: pa.Scalar) -> Any:
    try:
        return scalar.as_py()
    except (OverflowError, ValueError):
        # Python's dates end with the year 9999.
        return scalar.cast(pa.string()).as_py() if pa.types.is_temporal(scalar.type) else "(out of range)"


class AliasUse(NamedTuple):
    field: str
    # The alias, or two names of the field that stand side by side.
    found: tuple[str, ...]
    # The records in which it is so. None: all.
    positions: Positions | None


class Structs(Run):
    """Records or nested objects."""

    type = STRUCT
    # Whether the order of the names means something.
    ordered = False
    alias_uses: Sequence[AliasUse] = ()

    @property
    @abstractmethod
    def names(self) -> Collection[str]:
        """Every name that any of them has."""

    @abstractmethod
    def _member(self, name: str) -> Cells: ...

    def holders(self, names: Collection[str]) -> dict[str, Positions | None]:
        """Which of them have each name. None means all."""
        return dict.fromkeys(names)

    def names_at(self, position: int) -> Collection[str]:
        return self.names

    def stated_type(self, name: str) -> str | None:
        """The type of a member, where a schema states it."""
        return None

    def renamed(self, names: Mapping[str, str]) -> Structs:
        """The same with some members under other names. Of two that get the same, the last stays."""
        return _Renamed(self, names)

    @cached_property
    def _members(self) -> dict[tuple[str, bool], Cells | None]:
        return {}

    def member(self, name: str, *, nested: bool = False) -> Cells | None:
        """:param nested: a struct is expected, so flat names such as ``site.city`` may stand for it."""
        flat = nested and name not in self.names
        if (name, flat) not in self._members:
            found = self._member(name) if name in self.names else None
            if flat and (view := _Prefixed(self, f"{name}.")).names:
                found = Cells(self.size, self.rows, [view])
            self._members[name, flat] = found
        return self._members[name, flat]

    def member_if_read(self, name: str) -> Cells | None:
        return self._members.get((name, False))

    def raw(self, position: int) -> dict[str, Any]:
        members = ((name, self.member(name)) for name in self.names_at(position))
        return {name: cells.raw(position) for name, cells in members if cells}


class Lists(Run):
    """Lists or maps. ``children`` holds a list's items, or a map's keys and values."""

    lengths: Positions

    @abstractmethod
    def children(self) -> list[Cells]: ...

    @cached_property
    def child_rows(self) -> Positions:
        return np.repeat(np.arange(self.size) if self.rows is None else self.rows, self.lengths)


class _Prefixed(Structs):
    def __init__(self, parent: Structs, prefix: str) -> None:
        self._parent, self._prefix = parent, prefix
        self.typing, self.size, self.rows = parent.typing, parent.size, parent.rows

    def _stripped(self, names: Collection[str]) -> dict[str, None]:
        return {name.removeprefix(self._prefix): None for name in names if name.startswith(self._prefix)}

    @cached_property
    def names(self) -> Collection[str]:
        return self._stripped(self._parent.names)

    def _member(self, name: str) -> Cells:
        return self._parent._member(self._prefix + name)

    def holders(self, names: Collection[str]) -> dict[str, Positions | None]:
        found = self._parent.holders([self._prefix + name for name in names])
        return {name: found[self._prefix + name] for name in names}

    def names_at(self, position: int) -> Collection[str]:
        return self._stripped(self._parent.names_at(position))


class _Renamed(Structs):
    def __init__(self, records: Structs, names: Mapping[str, str]) -> None:
        self._records, self._new = records, names
        self._old = {names.get(name, name): name for name in records.names}
        self.type, self.typing, self.ordered = records.type, records.typing, records.ordered
        self.size, self.rows, self.slots = records.size, records.rows, records.slots

    @property
    def names(self) -> Collection[str]:
        return self._old

    def _member(self, name: str) -> Cells:
        return self._records.member(self._old[name]) or self._records._member(self._old[name])

    def holders(self, names: Collection[str]) -> dict[str, Positions | None]:
        found = self._records.holders([self._old[name] for name in names])
        return {name: found[self._old[name]] for name in names}

    def names_at(self, position: int) -> Collection[str]:
        return dict.fromkeys(self._new.get(name, name) for name in self._records.names_at(position))

    def stated_type(self, name: str) -> str | None:
        return self._records.stated_type(self._old[name])

    def raw(self, position: int) -> dict[str, Any]:
        return {self._new.get(name, name): value for name, value in self._records.raw(position).items()}


class Extended(Structs):
    """Records with some columns added or replaced."""

    def __init__(self, records: Structs, columns: dict[str, Cells]) -> None:
        self._records, self._columns = records, columns
        self.typing, self.size, self.rows = records.typing, records.size, records.rows

    @cached_property
    def names(self) -> Collection[str]:
        return dict.fromkeys([*self._records.names, *self._columns])

    def _member(self, name: str) -> Cells:
        return self._columns.get(name) or self._records.member(name) or self._records._member(name)

    def holders(self, names: Collection[str]) -> dict[str, Positions | None]:
        own = self._records.holders([name for name in names if name not in self._columns])
        return dict.fromkeys(names) | own

    def names_at(self, position: int) -> Collection[str]:
        return dict.fromkeys([*self._records.names_at(position), *self._columns])

    def renamed(self, names: Mapping[str, str]) -> Structs:
        columns = {names.get(name, name): cells for name, cells in self._columns.items()}
        return Extended(self._records.renamed(names), columns)
