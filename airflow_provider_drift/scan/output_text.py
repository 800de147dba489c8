"""How a CSV or JSON Lines output spells values, so that a loader reads the same ones back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.model.types import CONTAINERS, DataType, Field, Kind

JSON = msgspec.json.Encoder(decimal_format="number")
# With more places than this, Arrow and Python give a small decimal an exponent.
_PLAIN_SCALE = 6


class CannotHoldError(Exception):
    """Says what a column has that the format has no spelling for."""


@dataclass(frozen=True)
class Spelling:
    """:param in_postgres: the kind of each column of the target, if that is a table in PostgreSQL."""

    format: str
    in_postgres: Mapping[str, Kind]

    def is_json(self, type_: DataType, *, is_nested: bool) -> bool:
        """Whether values are held as JSON text. Within JSON, those of ``any`` must tell 5 from "5"."""
        if type_.kind is Kind.ANY:
            return self.format == "jsonl" or (self.format == "csv" and is_nested and not self.in_postgres)
        return type_.kind is Kind.JSON or (type_.kind in CONTAINERS and not type_.fields)

    def json_values(self, column: pa.ChunkedArray, field: Field | None) -> list[Any]:
        # The encoder would write null for them.
        if not all(map(_is_finite, column.chunks)):
            raise CannotHoldError("NaN or infinity")
        values = _python_values(column)
        finish = field and self._finisher(field.type, is_nested=False)
        return list(map(finish, values)) if finish else values

    def csv_column(self, column: pa.ChunkedArray, field: Field | None) -> Any:
        type_ = column.type
        if field and pa.types.is_list(type_) and self.in_postgres.get(field.name) is Kind.LIST:
            return _texts(self._array, _python_values(column))
        if pa.types.is_nested(type_):
            return _texts(JSON.encode, self.json_values(column, field))
        if pa.types.is_binary(type_):
            return _texts(self._bytes, column.to_pylist())
        if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
            _python_values(pa.array(pc.min_max(column).values(), type_))
        if pa.types.is_decimal(type_) and type_.scale > _PLAIN_SCALE:
            return _texts(_digits, column.to_pylist())
        return column

    def _bytes(self, value: bytes) -> str:
        """As text, where we and ``COPY`` would read the same bytes from it."""
        try:
            if b"\\" not in value and b"\0" not in value:
                return value.decode()
        except UnicodeError:
            if not self.in_postgres:
                raise CannotHoldError("bytes that are not text") from None
        return f"\\x{value.hex()}"

    def _array(self, value: Any) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, list):
            return f"{{{','.join(map(self._array, value))}}}"
        if isinstance(value, bytes):
            value = self._bytes(value)
        if isinstance(value, str | date):
            return '"{}"'.format(str(value).replace("\\", "\\\\").replace('"', '\\"'))
        return _digits(value) if isinstance(value, Decimal) else str(value)

    def _finisher(self, type_: DataType, *, is_nested: bool) -> Callable[[Any], Any] | None:
        """What a value needs before it is encoded, if anything."""
        if self.is_json(type_, is_nested=is_nested):
            return _unless_null(lambda text: msgspec.Raw(msgspec.json.format(text, indent=-1)))
        if type_.kind is Kind.DECIMAL and type_.digits[1] > _PLAIN_SCALE:
            return _unless_null(lambda number: msgspec.Raw(_digits(number)))
        if type_.kind is Kind.BINARY:
            return _unless_null(self._bytes)
        needed = [self._finisher(child.type, is_nested=True) for child in type_.fields]
        omitted = {child.name for child in type_.fields if child.is_left_out}
        if not (any(needed) or omitted):
            return None
        inside = [finish or _same for finish in needed]
        if type_.kind is Kind.LIST:
            return _unless_null(lambda items: list(map(inside[0], items)))
        if type_.kind is Kind.MAP:
            return _unless_null(lambda entries: {inside[0](k): inside[1](v) for k, v in entries.items()})
        return _unless_null(
            lambda members: {
                name: finish(value)
                for (name, value), finish in zip(members.items(), inside, strict=True)
                if value is not None or name not in omitted
            }
        )


def _digits(number: Decimal) -> str:
    """A column without a scale of its own would keep the zeros that pad ours."""
    whole, _, fraction = f"{number:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0')}".removesuffix(".")


def _same(value: Any) -> Any:
    return value


def _unless_null(finish: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else finish(value)


def _texts(spell: Callable[[Any], str | bytes], values: list[Any]) -> pa.Array:
    return pa.array(map(_unless_null(spell), values), pa.string())


def _python_values(column: Any) -> list[Any]:
    try:
        values: list[Any] = column.to_pylist(maps_as_pydicts="strict")
    except KeyError:
        raise CannotHoldError("a map with a repeated key") from None
    except (OverflowError, ValueError):
        raise CannotHoldError("a date outside the years 1 to 9999") from None
    return values


def _is_finite(array: pa.Array) -> bool:
    if pa.types.is_struct(array.type):
        return all(map(_is_finite, array.flatten()))
    if pa.types.is_map(array.type):
        return _is_finite(array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field]))))
    if pa.types.is_list(array.type):
        return _is_finite(array.flatten())
    return not pa.types.is_floating(array.type) or pc.all(pc.is_finite(array), min_count=0).as_py()
