"""The type model that every contract and source is translated into."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from airflow_provider_drift.model.errors import ContractError


class Kind(StrEnum):
    TINYINT = "tinyint"
    SMALLINT = "smallint"
    INT = "int"
    BIGINT = "bigint"
    UBIGINT = "ubigint"
    FLOAT = "float"
    DOUBLE = "double"
    DECIMAL = "decimal"
    BOOLEAN = "boolean"
    VARCHAR = "varchar"
    STRING = "string"
    UUID = "uuid"
    BINARY = "binary"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    # With or without a zone, like Python's datetime. No zone means UTC.
    DATETIME = "datetime"
    LIST = "list"
    STRUCT = "struct"
    MAP = "map"
    # Any JSON value. Text that stands for one must be valid JSON.
    JSON = "json"
    # Any value at all. Its inside is not checked.
    ANY = "any"
    # What a source shows of a column that holds only nulls.
    NULL = "null"


INTEGER_RANGES = {
    Kind.TINYINT: (-(2**7), 2**7 - 1),
    Kind.SMALLINT: (-(2**15), 2**15 - 1),
    Kind.INT: (-(2**31), 2**31 - 1),
    Kind.BIGINT: (-(2**63), 2**63 - 1),
    Kind.UBIGINT: (0, 2**64 - 1),
}
# Doubles between these round to a float that is neither zero nor infinite.
SMALLEST_FLOAT, LARGEST_FLOAT = 7.1e-46, 3.4028235677973362e38
INTEGERS = frozenset(INTEGER_RANGES)
FLOATS = frozenset({Kind.FLOAT, Kind.DOUBLE})
NUMBERS = INTEGERS | FLOATS | {Kind.DECIMAL}
TEXTS = frozenset({Kind.VARCHAR, Kind.STRING})
INSTANTS = frozenset({Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.DATETIME})
CALENDAR = INSTANTS | {Kind.DATE}
TEMPORAL = CALENDAR | {Kind.TIME}
CONTAINERS = frozenset({Kind.LIST, Kind.STRUCT, Kind.MAP})
LAX_KINDS = frozenset({Kind.DATE, Kind.DATETIME, Kind.TIMESTAMPTZ, Kind.BOOLEAN})
# Held as text, with no declared shape.
FREEFORM = frozenset({Kind.JSON, Kind.ANY})

# The widest decimal that every engine can compute with.
MAX_PRECISION = 38


@dataclass(frozen=True)
class DataType:
    """A type. ``fields`` holds a struct's members, a list's one item, or a map's key and value."""

    kind: Kind
    length: int | None = None
    precision: int | None = None
    scale: int | None = None
    fields: tuple[Field, ...] = ()

    @property
    def digits(self) -> tuple[int, int]:
        """A decimal's digits before and after the point. A bare ``decimal`` has room for 20 and 18."""
        if self.precision is None:
            return 20, 18
        return self.precision - (self.scale or 0), self.scale or 0

    def __str__(self) -> str:
        if self.kind is Kind.VARCHAR:
            return f"varchar({self.length})"
        if self.precision is not None:
            return f"decimal({self.precision},{self.scale or 0})"
        if not self.fields:
            return self.kind.value
        if self.kind is Kind.STRUCT:
            return f"struct<{', '.join(f'{member.name}: {member.type}' for member in self.fields)}>"
        return f"{self.kind.value}<{', '.join(str(member.type) for member in self.fields)}>"

    def __repr__(self) -> str:
        return f"{self.kind.value}{list(self.fields)}" if self.fields else str(self)


@dataclass(frozen=True)
class Field:
    """A named value and its rules. Literals are text, in the type's standard spelling."""

    name: str
    type: DataType
    # The value may not be null.
    required: bool = False
    # Whether the field must be there, if that differs from ``required``: a pydantic field may have a default
    # and refuse null, or have none and allow it.
    present: bool | None = None
    unique: bool = False
    allowed: tuple[str, ...] | None = None
    minimum: str | None = None
    maximum: str | None = None
    exclusive_minimum: str | None = None
    exclusive_maximum: str | None = None
    multiple_of: str | None = None
    # Characters of text, bytes of binary, or items of a list or map.
    min_length: int | None = None
    max_length: int | None = None
    # An RE2 expression that must match somewhere in the text, as in JSON Schema.
    pattern: str | None = None
    # How text spells a date or time, in strptime's notation.
    format: str | None = None
    decimal_mark: str | None = None
    # The database's own type, where it takes other values than ``type`` does, or spells them its own way.
    native: str | None = None
    sensitive: bool = False
    # Whether the structs in this field refuse undeclared members, if that differs from its parent.
    closed: bool | None = None
    description: str | None = None
    # What a split writes where the source omits the field. That of a container or a freeform value is JSON.
    default: str | None = None
    # The database fills the column when it is left out.
    generated: bool = False
    # The name of a native type whose values cannot be judged.
    unjudged: str | None = None
    # Other names under which a source may have it.
    aliases: tuple[str, ...] = ()
    # Also takes pydantic's spellings, such as epoch seconds. It demands nothing, so equality leaves it out.
    lax: bool = dataclasses.field(default=False, compare=False)

    def __post_init__(self) -> None:
        for rule in self.rules:
            if self.type.kind not in _RULE_KINDS[rule]:
                raise ContractError(f"Field {self.name!r}: {rule} cannot be enforced on a {self.type}.")
        if self.unique and self.type.kind in CONTAINERS:
            raise ContractError(f"Field {self.name!r}: unique cannot be enforced on a {self.type}.")
        if self.closed is not None and self.type.kind not in CONTAINERS:
            raise ContractError(f"Field {self.name!r}: closed cannot be enforced on a {self.type}.")
        if self.lax and self.type.kind not in LAX_KINDS:
            object.__setattr__(self, "lax", False)
        if self.decimal_mark not in (None, ".", ","):
            raise ContractError(f"Field {self.name!r}: the decimal mark is '.' or ','.")

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @property
    def must_exist(self) -> bool:
        if self.present is not None:
            return self.present
        return self.required and self.default is None and not self.generated

    @property
    def is_left_out(self) -> bool:
        """Whether a split writes nothing where the source omits the field, since a null would be wrong."""
        return self.generated or (self.required and not self.must_exist and self.default is None)

    @property
    def rules(self) -> dict[str, Any]:
        """The rules and spellings that are set, by attribute name."""
        return {rule: value for rule in _RULE_KINDS if (value := getattr(self, rule)) is not None}

    def __repr__(self) -> str:
        shown = vars(self) | {flag: getattr(self, flag) or None for flag in ("generated", "aliases", "lax")}
        stated = [f"{name}={value!r}" for name, value in shown.items() if value is not None]
        return f"Field({', '.join(stated)})"


BOUNDS = ("minimum", "maximum", "exclusive_minimum", "exclusive_maximum")
_SIZED = TEXTS | {Kind.BINARY, Kind.LIST, Kind.MAP}
_RULE_KINDS: dict[str, frozenset[Kind]] = {
    "allowed": NUMBERS | TEXTS | TEMPORAL | {Kind.BOOLEAN, Kind.UUID},
    **dict.fromkeys(BOUNDS, NUMBERS | TEMPORAL),
    "multiple_of": NUMBERS,
    "min_length": _SIZED,
    "max_length": _SIZED,
    "pattern": TEXTS | {Kind.UUID},
    "native": frozenset(Kind) - CONTAINERS,
    "format": TEMPORAL,
    "decimal_mark": NUMBERS,
}

STRING = DataType(Kind.STRING)
BIGINT = DataType(Kind.BIGINT)
DOUBLE = DataType(Kind.DOUBLE)
BOOLEAN = DataType(Kind.BOOLEAN)
JSON = DataType(Kind.JSON)
ANY = DataType(Kind.ANY)
NULL = DataType(Kind.NULL)


def is_within(path: str, parent: str) -> bool:
    return path.startswith(parent) and path[len(parent) : len(parent) + 1] in ("", ".", "[", "{")


def child_path(path: str, parent: Kind, name: str) -> str:
    """Spell the path of a nested field: ``site.city``, ``tags[]``, ``labels{key}``, ``labels{value}``."""
    if parent is Kind.LIST:
        return f"{path}[]"
    if parent is Kind.MAP:
        return f"{path}{{{name}}}"
    return f"{path}.{name}" if path else name


def descendants(parent: DataType, path: str = "") -> Iterator[tuple[str, tuple[Field, ...]]]:
    """Yield the path of every field under a type, with the chain of fields that leads to it."""
    for field in parent.fields:
        here = child_path(path, parent.kind, field.name)
        yield here, (field,)
        for below, chain in descendants(field.type, here):
            yield below, (field, *chain)


def struct_of(fields: tuple[Field, ...]) -> DataType:
    return DataType(Kind.STRUCT, fields=fields)
