"""The Arrow type that a sample of JSON records shows. Arrow's own guess would turn text into timestamps."""

from __future__ import annotations

import re
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.sources.json_text import decode_all
from airflow_provider_drift.sources.texts import Texts

SAMPLED = 100
_SCALARS = {
    frozenset(): pa.string(),
    frozenset([str]): pa.string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([bytes]): pa.float64(),
    frozenset([int, bytes]): pa.float64(),
}
# msgspec takes no such name for a member of a struct.
_ESCAPED = re.compile(r'["\\\x00-\x1f]')


class _ShapelessError(Exception):
    pass


def shape_of(texts: Texts) -> pa.DataType | None:
    """None where types are mixed, or columns would be mostly empty, as with ids for keys."""
    places = np.linspace(0, len(texts) - 1, min(SAMPLED, len(texts))).astype(int)
    sample, names = decode_all([texts[place] for place in places.tolist()]), list[str]()
    try:
        shape = None if sample is None else _type_of(sample, names)
    except _ShapelessError:
        return None
    is_sparse = len(names) > 32 and len(names) * texts.joined.count(b"{") > 4 * len(texts.joined)
    return None if is_sparse or len(names) > MAX_COLUMNS or _ESCAPED.search("".join(names)) else shape


def _type_of(values: list[Any], all_names: list[str]) -> pa.DataType:
    values = [value for value in values if value is not None]
    types = frozenset(map(type, values))
    if types == {list}:
        return pa.list_(_type_of(list(chain.from_iterable(values)), all_names))
    if types == {dict} and (names := dict.fromkeys(chain.from_iterable(values))):
        all_names += names
        # Looking for each name in each object would take long.
        if len(names) * len(values) > 20 * sum(map(len, values)) + 1000:
            raise _ShapelessError
        return pa.struct((name, _type_of([one.get(name) for one in values], all_names)) for name in names)
    if types not in _SCALARS:
        raise _ShapelessError
    return _SCALARS[types]
