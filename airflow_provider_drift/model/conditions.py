"""Declarations of what a sensor waits for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from airflow_provider_drift.model.declaration import Declaration, listed
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.issue import DRIFT_KINDS, IssueKind, Severity
from airflow_provider_drift.model.sources import Source, as_source, whole_number


@dataclass(frozen=True, kw_only=True, repr=False)
class Condition(Declaration):
    store_conn_id: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class SchemaCondition(Condition):
    source: Any

    def __post_init__(self) -> None:
        self._set(source=as_source(self.source))
        if isinstance(self.source, Source) and self.source.contract is None:
            raise ConfigError(f"{self.source.name} has no contract for the sensor to compare it with.")


@dataclass(frozen=True, kw_only=True, repr=False)
class SchemaMatches(SchemaCondition):
    fail_on: str

    def __post_init__(self) -> None:
        super().__post_init__()
        Severity.parse(self.fail_on)


@dataclass(frozen=True, kw_only=True, repr=False)
class SchemaChanged(SchemaCondition):
    known_kinds: ClassVar[tuple[str, ...]] = tuple(map(str, (*DRIFT_KINDS, IssueKind.LAYOUT_CHANGED)))

    kinds: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(kinds=tuple(map(str, listed(self.kinds) or DRIFT_KINDS)))
        for kind in self.kinds:
            if kind not in self.known_kinds:
                raise ConfigError(f"{kind!r} is no change of a schema. {suggest(kind, self.known_kinds)}")


@dataclass(frozen=True, kw_only=True, repr=False)
class NoOpenIssues(Condition):
    contract: Any
    source: Any
    severity: Any

    def __post_init__(self) -> None:
        Severity.parse_filter(self.severity)
        for name in ("contract", "source", "severity"):
            if (given := getattr(self, name)) is not None and not listed(given):
                raise ConfigError(f"{name} is an empty list, which no issue would match.")


@dataclass(frozen=True, kw_only=True, repr=False)
class ContractAccepted(Condition):
    contract: str | None
    proposal_id: Any
    version: Any

    def __post_init__(self) -> None:
        if (self.contract is None) == (self.proposal_id is None):
            raise ConfigError("Give either the name of a contract or a proposal_id.")
        if self.version is not None and self.contract is None:
            raise ConfigError("version goes with the name of a contract.")

    def numbers(self) -> tuple[int | None, int | None]:
        """``proposal_id`` and ``version``, once any templates are rendered."""
        return whole_number("proposal_id", self.proposal_id), whole_number("version", self.version)
