"""Spells Python values as JSON, which has a type for each value, so that mixed ones are judged one by one."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import msgspec
import numpy as np

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.limits import MAX_DEPTH
from airflow_provider_drift.sources.formats.json.decoding import TOO_DEEP

_ENCODER = msgspec.json.Encoder(decimal_format="number")
_AS_THEY_ARE = frozenset({str, int, bool, type(None), date, UUID})


def json_texts(values: Iterable[Any]) -> list[bytes]:
    """Raises ``UnreadableError``, with the row, for a value that has no spelling."""
    texts: list[bytes] = []
    try:
        for value in values:
            texts.append(_ENCODER.encode(_plain(value)))
    except (UnreadableError, RecursionError, ValueError) as error:
        causes = {UnreadableError: error, RecursionError: TOO_DEEP}
        cause = causes.get(type(error), "it holds text that is not Unicode, or a number of absurd length")
        raise UnreadableError(f"row {len(texts) + 1}: {cause}") from None
    return texts


def _plain(value: Any, depth: int = 1) -> Any:
    """The encoder alone would make null of infinity and base64 of bytes, and refuses subclasses."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _not_finite(value)
    if depth > MAX_DEPTH:
        raise UnreadableError(TOO_DEEP)
    if isinstance(value, dict | Mapping):
        members = {str(k): v if type(v) in _AS_THEY_ARE else _plain(v, depth + 1) for k, v in value.items()}
        if len(members) < len(value):
            raise UnreadableError("two of its keys are the same as text")
        return members
    if isinstance(value, Decimal):
        return value if value.is_finite() else None if value.is_nan() else _not_finite(float(value))
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item, depth + 1) for item in value]
    return _rare(value)


def _not_finite(number: float) -> str | None:
    # NaN is how pandas spells null, also in the dicts that it makes.
    return None if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _rare(value: Any) -> Any:
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, bytes | bytearray | memoryview):
        return f"\\x{value.hex()}"
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.floating):
        return _plain(float(str(value)))
    if isinstance(value, np.generic):
        return _plain(value.item())
    if isinstance(value, str | UUID | timedelta):
        return str(value)
    if hasattr(type(value), "model_dump"):
        return _plain(value.model_dump(by_alias=True))
    if dataclasses.is_dataclass(value):
        return _plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    raise UnreadableError(f"a value of the type {type(value).__name__} cannot be checked. Convert it")
