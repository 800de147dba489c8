"""Adds up a batch's profile from its blocks, whatever their order and size."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import field as default
from datetime import datetime

from airflow_provider_drift.model.limits import MAX_COLUMNS
from airflow_provider_drift.model.report import Profile

# With fewer different ones, sensitive values could be found from a digest by trying them all.
LEAST_SECRETS = 20


def iso_time(text: str) -> str:
    """Respell a time that an engine gave, which is in UTC."""
    return datetime.fromisoformat(text).replace(tzinfo=None).isoformat()


@dataclass
class Measures:
    # By path, the rows that have a value.
    filled: Counter[str] = default(default_factory=Counter)
    # The paths that some block has but did not read.
    unread: set[str] = default(default_factory=set)
    # The prefixes of objects with too many names to count each.
    unlisted: set[str] = default(default_factory=set)
    # By path, the earliest and latest time in ISO 8601, in UTC.
    times: dict[str, tuple[str, str]] = default(default_factory=dict)
    # The rows that were hashed, and the sums of their hashes without and with the sensitive fields.
    hashed: int = 0
    public: int = 0
    whole: int = 0
    # Up to ``LEAST_SECRETS`` hashes of the sensitive part of a row. They stay in memory.
    secrets: set[int] = default(default_factory=set)

    def add(self, other: Measures) -> None:
        self.filled.update(other.filled)
        self.unread |= other.unread
        self.unlisted |= other.unlisted
        for path, span in other.times.items():
            self.add_times(path, *span)
        self.hashed += other.hashed
        self.public += other.public
        self.whole += other.whole
        if len(self.secrets) < LEAST_SECRETS:
            self.secrets |= other.secrets

    def add_times(self, path: str, first: str, last: str) -> None:
        known = self.times.get(path, (first, last))
        self.times[path] = min(first, known[0]), max(last, known[1])

    def knows(self, path: str) -> bool:
        return path not in self.unread and not path.startswith(tuple(self.unlisted))

    @property
    def leaves_secrets_out(self) -> bool:
        return 0 < len(self.secrets) < LEAST_SECRETS

    def profile(
        self, rows: int, *, is_secret: Callable[[str], bool], may_name: Callable[[str], bool]
    ) -> Profile:
        paths = [path for path in self.filled if self.knows(path) and may_name(path)]
        if len(paths) > MAX_COLUMNS:
            paths = sorted(paths, key=self.filled.__getitem__)[-MAX_COLUMNS:]
        profile: Profile = {
            "rows": rows,
            "nulls": {path: rows - self.filled[path] for path in paths},
            "times": {p: list(span) for p, span in self.times.items() if may_name(p) and not is_secret(p)},
        }
        if self.unread or self.unlisted or not paths:
            profile["partial"] = True
        total = (self.public if self.leaves_secrets_out else self.whole) % 2**64
        if total and self.hashed == rows:
            profile["digest"] = hashlib.sha256(f"{rows} {total}".encode()).hexdigest()[:32]
        return profile
