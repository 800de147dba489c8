"""What a table lacks to hold a contract's rows. ``ddl`` spells it as SQL, and nothing here runs any."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from decimal import Decimal
from typing import Any

from airflow_provider_drift.checks.types.matrix import Conversion, Matrix
from airflow_provider_drift.contracts.diff import Renames, partners
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.type_notation import parse_type
from airflow_provider_drift.model.types import (
    CONTAINERS,
    FLOATS,
    FREEFORM,
    INSTANTS,
    INTEGER_RANGES,
    INTEGERS,
    MAX_PRECISION,
    NUMBERS,
    TEXTS,
    DataType,
    Field,
    Kind,
)

# The decimal digits that survive a trip through each.
_FLOAT_DIGITS = {Kind.FLOAT: 6, Kind.DOUBLE: 15}
_EXACT = NUMBERS - FLOATS


@dataclass(frozen=True)
class LiveColumn:
    name: str
    # In our notation. ``any`` for one of the database's own types, which is never changed.
    type: str
    # The type as the database spells it.
    sql: str
    not_null: bool = False
    # The database gives it a value where a row has none.
    is_filled: bool = False
    # Part of the primary key, or an identity, so that it can never take nulls.
    is_key: bool = False
    # Kinds for which it is as good as the database has.
    takes: list[str] = default(default_factory=list)
    # Of an integer whose range is none of ours.
    maximum: int | None = None
    # What follows the type in its definition, where a change has to restate that.
    attributes: str = ""

    @property
    def data_type(self) -> DataType:
        return parse_type(self.type)


@dataclass(frozen=True)
class LiveTable:
    """A table as a run saw it. It has no columns if it does not exist."""

    # Quoted, for SQL.
    name: str
    dialect: str
    columns: list[LiveColumn] = default(default_factory=list)
    # MySQL's collation that tells all texts apart.
    collation: str = ""
    # SQLite's statements for the table, and then for its indexes and triggers.
    definitions: list[str] = default(default_factory=list)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> LiveTable:
        return cls(**{**stored, "columns": [LiveColumn(**column) for column in stored["columns"]]})


@dataclass(frozen=True)
class VersionHistory:
    """A contract's versions, oldest first, each with its renames since the one before.

    :param place: that of the version to fit.
    :param newest: the place where the last version was first stated. Amending a backfill states it again.
    """

    versions: Sequence[tuple[Contract, Renames]]
    place: int = 0
    newest: int = 0

    @property
    def contract(self) -> Contract:
        return self.versions[self.place][0]

    def then(self, contract: Contract, renames: Renames) -> VersionHistory:
        return VersionHistory([*self.versions, (contract, renames)], len(self.versions), len(self.versions))

    def lives(self) -> list[dict[int, Field]]:
        """Each field through its renames, by the places of the versions that have it."""
        lives: list[dict[int, Field]] = []
        for place, (contract, renames) in enumerate(self.versions):
            before = {life[place - 1].name: life for life in lives if place - 1 in life}
            paired = partners([life[place - 1] for life in before.values()], contract.fields, renames)
            for name, field in paired.items():
                before[name][place] = field
            known = {field.name for field in paired.values()}
            for field in (field for field in contract.fields if field.name not in known):
                ended = (life for life in reversed(lives) if place not in life)
                life = next((one for one in ended if field.name in _names(one.values())), {})
                lives += [] if life else [life]
                life[place] = field
        return lives


@dataclass(frozen=True)
class ColumnChange:
    # add, rename, retype, relax (to take nulls) or drop.
    action: str
    # As it is now. None for one to add.
    column: LiveColumn | None
    # What it is to be called.
    name: str
    # What it is to hold, for add and retype.
    field: Field | None = None
    needs_confirmation: bool = False
    # The contract's type, where the column gets a wider one that also holds its present values.
    asked: DataType | None = None

    def is_among(self, names: Collection[str]) -> bool:
        own = [self.name, *([self.column.name] if self.column else [])]
        return any(column_for(name, own) for name in names)

    def __str__(self) -> str:
        return f"{self.action} {self.name}" + (
            f" to {self.field.type}" if self.action == "retype" and self.field else ""
        )


def column_for(name: str, columns: Iterable[str]) -> str | None:
    """The column of exactly this name, or else the only one that differs from it in case alone."""
    alike = {column for column in columns if column.lower() == name.lower()}
    return name if name in alike else alike.pop() if len(alike) == 1 else None


def matched_columns(table: LiveTable, history: VersionHistory) -> dict[str, LiveColumn]:
    """By the name of each field, the column that has its values, under an earlier or later name too."""
    columns, now = {column.name: column for column in table.columns}, history.place
    lives = {life[now].name: life for life in history.lives() if now in life}
    found = {name: name for name in lives if name in columns}
    for name in lives:
        if name not in found and (column := column_for(name, columns.keys() - found.values())):
            found[name] = column
    # A name may have passed from one field to another, so each move may allow or call for the next.
    moved: set[str] = set()
    while True:
        for name, life in lives.items():
            later = _names(field for place, field in reversed(life.items()) if place > now)
            earlier = [*_names(reversed(life.values())), *life[now].aliases]
            free = columns.keys() - found.values()
            unmoved = columns.keys() - {found[one] for one in moved}
            # A field that was added under this one's former name has yet to get a column of its own.
            options = [(one, free) for one in later] + [
                (one, unmoved) for one in earlier if name not in found
            ]
            column = next(
                filter(None, (column_for(*option) for option in options if option[0] != name)), None
            )
            if column and name not in moved:
                found = {one: at for one, at in found.items() if at != column} | {name: column}
                moved.add(name)
                break
        else:
            return {name: columns[column] for name, column in found.items()}


def table_changes(
    table: LiveTable, history: VersionHistory, narrow: Collection[str] = ()
) -> list[ColumnChange]:
    """:param narrow: columns to give the contract's type even if the contract never had theirs."""
    matched, now, last = matched_columns(table, history), history.place, len(history.versions) - 1
    lives, names = history.lives(), _names(history.contract.fields)
    spelled = _spelling(table, matched, names)
    changes: list[ColumnChange] = []
    for life in sorted((life for life in lives if now in life), key=lambda life: names.index(life[now].name)):
        field, column = life[now], matched.get(life[now].name)
        # What a later version says of the field stands.
        is_overruled = history.newest > min(place for place in life if life[place] == field)
        final = life.get(last) if is_overruled else field
        if column is None:
            changes += [ColumnChange("add", None, spelled[field.name], field)] if final else []
            continue
        name = column.name
        if not any(column_for(name, [one.name]) for place, one in life.items() if place >= now):
            changes.append(ColumnChange("rename", column, name := spelled[field.name]))
        former = [one.type for place, one in life.items() if place < now]
        is_named = any(column_for(one, [column.name, name]) for one in narrow)
        if (retype := _retype(column, name, field, former, is_named)) and (
            now == last
            or (not retype.needs_confirmation and final is not None and holds(final.type, field.type))
        ):
            changes.append(retype)
        is_optional = not field.required and not (final and final.required)
        if is_optional and column.not_null and not (column.is_key or (column.is_filled and field.generated)):
            changes.append(ColumnChange("relax", column, name))
    left = {column.name: column for column in table.columns if column not in matched.values()}
    ended = (life for life in lives if now not in life and last not in life and min(life) < now)
    gone = {column_for(field.name, left) for life in ended for field in life.values()}
    for column in (column for name, column in left.items() if name in gone):
        if now == last:
            changes.append(ColumnChange("drop", column, column.name, needs_confirmation=True))
        # Rows without it must load while the drop waits.
        if column.not_null and not (column.is_filled or column.is_key):
            changes.append(ColumnChange("relax", column, column.name))
    return changes


def _names(fields: Iterable[Field]) -> list[str]:
    return [field.name for field in fields]


def _spelling(table: LiveTable, matched: Mapping[str, LiveColumn], names: Sequence[str]) -> dict[str, str]:
    """A table that has the contract's names in lower case gets new ones so too."""
    is_lower = all(column.name == column.name.lower() for column in table.columns)
    folds = is_lower and any(name != name.lower() == column.name for name, column in matched.items())
    folds = folds and len({name.lower() for name in names}) == len(names)
    return {name: name.lower() if folds else name for name in names}


def _retype(
    column: LiveColumn, name: str, field: Field, former: Sequence[DataType], is_named: bool
) -> ColumnChange | None:
    have, want = column.data_type, field.type
    if have.kind is Kind.ANY or want.kind in (Kind.ANY, Kind.NULL) or want.kind in column.takes:
        return None
    if want.kind is Kind.DECIMAL:
        want = _decimal(*want.digits)
    if _fits(column, field):
        is_narrowed = have != want and (is_named or have in former) and column.maximum is None
        return ColumnChange("retype", column, name, field, True) if is_narrowed else None
    if {have.kind, want.kind} <= _EXACT and not (holds(want, have) or is_named or column.maximum):
        whole, fraction = map(max, _digits(have), _digits(want))
        if whole + fraction <= MAX_PRECISION:
            both = Field(field.name, _decimal(whole, fraction))
            return ColumnChange("retype", column, name, both, asked=field.type)
    # Few values fail these, and none is changed without a look at all that are stored.
    is_usual = (have.kind in NUMBERS and want.kind is Kind.DOUBLE) or (
        have.kind in (Kind.DATE, Kind.TIMESTAMP) and want.kind in INSTANTS
    )
    is_wider = holds(want, have) or is_usual or (column.maximum is not None and want.kind in INTEGERS)
    return ColumnChange("retype", column, name, Field(field.name, want), not is_wider)


def _fits(column: LiveColumn, field: Field) -> bool:
    have, want = column.data_type, field.type
    if want.kind in TEXTS and field.max_length:
        want = DataType(Kind.VARCHAR, length=min(field.max_length, want.length or field.max_length))
    if {have.kind, want.kind} <= INTEGERS:
        (lowest, highest), (low, high) = INTEGER_RANGES[have.kind], INTEGER_RANGES[want.kind]
        # An unsigned column refuses negative numbers on purpose.
        is_above = column.maximum is not None or lowest <= Decimal(field.minimum or low)
        return is_above and Decimal(field.maximum or high) <= (column.maximum or highest)
    return holds(have, want)


def holds(wide: DataType, narrow: DataType) -> bool:
    """Whether every value of one type is kept as it is by a column of the other."""
    if wide.kind in FREEFORM or narrow.kind in CONTAINERS:
        return narrow.kind in CONTAINERS | FREEFORM and wide.kind in CONTAINERS | FREEFORM | {Kind.STRING}
    if narrow.kind in _EXACT and wide.kind in FLOATS:
        return sum(_digits(narrow)) <= _FLOAT_DIGITS[wide.kind]
    if narrow.kind in _EXACT and wide.kind is Kind.DECIMAL:
        return all(have <= room for have, room in zip(_digits(narrow), wide.digits, strict=True))
    if narrow.kind is Kind.UUID and wide.kind is Kind.VARCHAR:
        return (wide.length or 0) >= 36
    return Matrix().rule(narrow, wide) is Conversion.ALLOW


def _decimal(whole: int, fraction: int) -> DataType:
    return DataType(Kind.DECIMAL, precision=whole + fraction, scale=fraction)


def _digits(type_: DataType) -> tuple[int, int]:
    return (len(str(INTEGER_RANGES[type_.kind][1])), 0) if type_.kind in INTEGERS else type_.digits
