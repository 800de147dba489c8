"""How many threads and how much memory a gate takes, within the limits of its container."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path

from airflow_provider_drift.model.errors import ConfigError

DEFAULT_MEMORY = 1 << 30
LEAST_MEMORY = 256_000_000
# Python's lock keeps more threads than this from helping.
MOST_THREADS = 8
CGROUP = Path("/sys/fs/cgroup")


def _limits(*files: str) -> list[int]:
    """The numbers in those of the control group's files that exist. "max" and -1 mean no limit."""
    words = [word for name in files if (path := CGROUP / name).is_file() for word in path.read_text().split()]
    return [int(word) for word in words] if all(map(str.isdigit, words)) else []


def usable_threads(asked: int | None) -> int:
    if asked is not None:
        return asked
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _limits("cpu.max") or _limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, MOST_THREADS, math.ceil(quota[0] / quota[1]) if len(quota) == 2 else cores)


def usable_memory(asked: str | int | None) -> int:
    if asked is None:
        granted = _limits("memory.max") or _limits("memory/memory.limit_in_bytes")
        return max(LEAST_MEMORY, min([DEFAULT_MEMORY, *(limit // 2 for limit in granted)]))
    size = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([KMGT]?)(I?)B?\s*", str(asked).upper())
    total = int(float(size[1]) * (1024 if size[3] else 1000) ** " KMGT".index(size[2] or " ")) if size else 0
    if total < LEAST_MEMORY:
        raise ConfigError(f"memory_limit is a size from '256MB' up, such as '2GB', not {asked!r}.")
    return total
