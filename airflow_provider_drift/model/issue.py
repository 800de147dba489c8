"""``Issue``, one fault in a report, with its kind, severity and samples."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from dataclasses import field as default
from enum import StrEnum
from typing import Any, NotRequired, TypedDict

from airflow_provider_drift.model.errors import ConfigError, suggest

MASK = "***"


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "medium"
    MINIMAL = "low"

    @classmethod
    def parse(cls, spelling: object) -> Severity:
        """Accept a member's name or its stored value, in any letter case."""
        known = {word: member for member in cls for word in (member.value, member.name.lower())}
        try:
            return known[str(spelling).strip().lower()]
        except KeyError:
            raise ConfigError(f"Unknown severity {spelling!r}. {suggest(spelling, known)}") from None

    @classmethod
    def parse_filter(cls, spellings: str | Iterable[str] | None) -> frozenset[Severity]:
        if spellings is None:
            return frozenset(cls)
        return frozenset(map(cls.parse, [spellings] if isinstance(spellings, str) else spellings))

    @property
    def rank(self) -> int:
        """Higher is worse."""
        return ("low", "medium", "critical").index(self.value)

    def reaches(self, threshold: Severity) -> bool:
        return self.rank >= threshold.rank


CRITICAL, WARNING, MINIMAL = Severity.CRITICAL, Severity.WARNING, Severity.MINIMAL


class IssueKind(StrEnum):
    CONNECTION = "connection"
    UNREADABLE = "unreadable"
    EMPTY_SOURCE = "empty_source"
    MISSING_FIELD = "missing_field"
    TYPE_CHANGED = "type_changed"
    EXTRA_FIELD = "extra_field"
    LAYOUT_CHANGED = "layout_changed"
    INVALID_VALUE = "invalid_value"
    NULL_VALUE = "null_value"
    RULE_FAILED = "rule_failed"
    DUPLICATE_KEY = "duplicate_key"
    ORPHAN = "orphan"
    UNMATCHED = "unmatched"
    CONFLICT = "conflict"
    VOLUME = "volume"
    NULL_SHARE = "null_share"
    STALE = "stale"
    REPEATED_BATCH = "repeated_batch"
    NOT_LOADED = "not_loaded"

    @property
    def is_about_rows(self) -> bool:
        """Row findings count rows and belong to one batch. The others count files."""
        in_one_row = self in ("invalid_value", "null_value", "rule_failed")
        return in_one_row or self in ("duplicate_key", "orphan", "unmatched", "conflict")


# A source with one of these no longer has the shape of its contract.
DRIFT_KINDS = (IssueKind.MISSING_FIELD, IssueKind.EXTRA_FIELD, IssueKind.TYPE_CHANGED)
HEALTH_KINDS = (IssueKind.VOLUME, IssueKind.NULL_SHARE, IssueKind.STALE, IssueKind.REPEATED_BATCH)
# With one of these, what a check did not find may still be there.
UNREAD_KINDS = (IssueKind.CONNECTION, IssueKind.UNREADABLE, IssueKind.EMPTY_SOURCE)


class Sample(TypedDict):
    """One piece of evidence. Values are the source's own text, or None for null."""

    location: str
    file: str | None
    # Counted from 1 among a file's records, without the header and empty lines.
    row: int | None
    # The row's own key, or for want of one the key that it is joined on. Commas join its parts and names.
    key: str | None
    key_name: NotRequired[str]
    values: dict[str, str | None]
    reason: NotRequired[str]
    reference_location: NotRequired[str]
    reference_values: NotRequired[dict[str, str | None]]


def comes_from_writing(check: str, kind: IssueKind) -> bool:
    """Whether only a load that tries to write can find it."""
    return check.startswith("load") and kind in (IssueKind.NOT_LOADED, IssueKind.REPEATED_BATCH)


@dataclass(frozen=True)
class Issue:
    kind: IssueKind
    severity: Severity
    source: str
    message: str
    # The check that found it, such as ``schema_drift`` or ``referential_integrity(master.id)``.
    check: str
    contract: str | None = None
    field: str | None = None
    record_id: str | None = None
    count: int = 1
    samples: list[Sample] = default(default_factory=list)
    # Facts for programs, in plain JSON: ``expected``, ``found``, ``change``, ``renamed_to``, ``reference``.
    details: dict[str, Any] = default(default_factory=dict)

    @property
    def waiver(self) -> dict[str, str] | None:
        """Who waived it, why and until when. A waived issue does not block."""
        return self.details.get("waived")

    @property
    def not_waived(self) -> str | None:
        """Why a waiver of such a fault does not cover this one."""
        return self.details.get("not_waived")

    @property
    def is_about_health(self) -> bool:
        """Whether it judges one date's batch as a whole."""
        return self.kind in HEALTH_KINDS and self.check != "load"

    def blocks(self, fail_on: Severity) -> bool:
        """Whether it stops the load at a gate with this ``fail_on``."""
        return self.severity.reaches(fail_on) and not self.waiver

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"kind": self.kind.value, "severity": self.severity.value}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Issue:
        typed: dict[str, Any] = {"kind": IssueKind(stored["kind"]), "severity": Severity(stored["severity"])}
        return cls(**stored | typed)
