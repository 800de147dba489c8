"""What ``SchemaDrift`` means: changed types, moved columns and likely renames."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from enum import StrEnum
from functools import lru_cache

from airflow_provider_drift.checks.types.matrix import Conversion, Matrix
from airflow_provider_drift.model.types import CONTAINERS, FREEFORM, INSTANTS, TEXTS, DataType, Kind

# What a schema is found to be where a required field may now be null.
NULLABLE = "nullable"
SIMILAR = 0.6
# Comparing every missing name with every extra one takes quadratic time.
MAX_NAME_PAIRS = 10_000


class TypeChange(StrEnum):
    SAFE = "safe"
    NEEDS_VALUE_CHECK = "needs a value check"
    INCOMPATIBLE = "incompatible"


def type_change(found: DataType, expected: DataType, *, states_lengths: bool = False) -> TypeChange | None:
    """Compare two types, leaving out the members of containers.

    :param states_lengths: whether the source has a ``varchar``. Parquet has none, so its strings fit any.
    """
    if found.kind is Kind.NULL or expected.kind in FREEFORM or found == expected:
        return None
    if found.kind is expected.kind and (found.kind in CONTAINERS or expected == DataType(Kind.DECIMAL)):
        return None
    if expected.kind is Kind.DATETIME and found.kind in INSTANTS:
        return None
    # Most formats and databases keep a UUID as text.
    if found.kind in TEXTS and expected.kind is Kind.UUID:
        return None
    if found.kind in TEXTS and expected.kind in TEXTS and not states_lengths:
        return None
    rule = Matrix().rule(found, expected)
    return {Conversion.ALLOW: TypeChange.SAFE, Conversion.REFUSE: TypeChange.INCOMPATIBLE}.get(
        rule, TypeChange.NEEDS_VALUE_CHECK
    )


def moved_names(names: Sequence[str], usual: Sequence[str]) -> list[str]:
    """Among the names that both have, those that stand at another place."""
    shared = set(names) & set(usual)
    now, before = ([name for name in order if name in shared] for order in (names, usual))
    return [name for name, other in zip(now, before, strict=True) if name != other]


@lru_cache(maxsize=256)
def likely_renames(missing: tuple[str, ...], extra: tuple[str, ...]) -> dict[str, str]:
    """Pair missing names with similar extra ones, the most similar first, each name once."""
    if len(missing) * len(extra) > MAX_NAME_PAIRS:
        by_letters = {"".join(_words(name)): name for name in extra}
        return {old: new for old in missing if (new := by_letters.get("".join(_words(old))))}
    scored = sorted((-_similarity(old, new), old, new) for old in missing for new in extra)
    renames: dict[str, str] = {}
    for score, old, new in scored:
        if -score >= SIMILAR and old not in renames and new not in renames.values():
            renames[old] = new
    return renames


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:100]).casefold())


def _similarity(old: str, new: str) -> float:
    short, long = sorted((_words(old), _words(new)), key=lambda words: len("".join(words)))
    letters, more_letters = "".join(short), "".join(long)
    ratio = SequenceMatcher(None, letters, more_letters).ratio()
    # "id" in "order_id", "lat" for "latitude", "qty" for "quantity".
    is_part = bool(short) and set(short) <= set(long)
    is_short_form = len(letters) >= 3 and letters[0] == more_letters[0] and _in_order(letters, more_letters)
    return max(ratio, SIMILAR + ratio / 4) if is_part or is_short_form else ratio


def _in_order(letters: str, within: Iterable[str]) -> bool:
    remaining = iter(within)
    return all(letter in remaining for letter in letters)
