"""``Stored`` and ``Baseline``, which name a stored contract, and what a run tells the registry."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar

from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.declaration import Declaration
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.phrases import stem


@dataclass(frozen=True, repr=False)
class Stored(Declaration):
    """A stored contract, by default in its latest version.

    :param version: pin this version.
    :param as_of: take the version in force at this time, such as ``"{{ logical_date }}"``.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("name", "version", "as_of")

    name: str
    _: KW_ONLY
    version: Any = None
    as_of: Any = None

    def __post_init__(self) -> None:
        if self.version is not None and self.as_of is not None:
            raise ConfigError("Give a stored contract a version or as_of, not both.")

    @classmethod
    def parse(cls, text: str) -> Stored:
        """Read ``orders``, ``orders@3`` or ``orders@2024-01-05``."""
        name, at, pin = text.partition("@")
        if not at:
            return cls(name)
        return cls(name, version=pin) if pin.isdecimal() else cls(name, as_of=pin)


@dataclass(frozen=True, repr=False)
class Baseline(Declaration):
    """A stored contract that the first batch to pass creates from its own schema.

    :param name: by default it is made from the name of the source.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("name",)

    name: str | None = None


@dataclass(frozen=True)
class Binding:
    """The contract that a source is checked against, as the registry knows it."""

    name: str
    contract: Contract
    # None for a file, and for a baseline that is yet to be recorded.
    version: int | None = None
    # Whether the run asked for the latest version, or for one that is the latest.
    is_latest: bool = True
    auto_accept: str = "none"
    file: str | None = None
    file_text: str | None = None
    # The time for which the run asked for the version in force.
    as_of: datetime | None = None


@dataclass(frozen=True)
class Sighting:
    """What a run saw of one source."""

    binding: Binding
    source: str
    # The contract that the source would fit, where it has drifted.
    proposed: Contract | None
    # The paths of the batch.
    partitions: Sequence[str]
    passed: bool
    # The fields of ``proposed`` that findings take for old ones, by their old paths.
    renames: Mapping[str, str] | None = None


def as_moment(given: Any) -> datetime:
    """In UTC, which is also the zone of a time that has none."""
    try:
        moment = given if isinstance(given, datetime) else datetime.fromisoformat(str(given))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ConfigError(f"{given!r} is not a date or time in ISO 8601, such as 2024-01-05.") from None


def baseline_of(name: str, *scope: str | None) -> str:
    """The name of a source's baseline: its stem and a hash, since two sources may share a stem."""
    words = "_".join(re.findall(r"[^\W_]+", stem(name)))
    return f"{words}-{hashlib.sha256(repr((name, *scope)).encode()).hexdigest()[:8]}"
