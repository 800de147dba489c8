"""How far the scan of a source has come."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    source: str
    # What its parts are called, how many it has, and how many of them have given rows.
    unit: str
    parts: int
    begun: int
    rows: int


OnProgress = Callable[[Progress], None]
