"""``IssueFilter``, and the SQL conditions that select issues."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.issue import IssueKind, Severity
from airflow_provider_drift.store.columns import escape
from airflow_provider_drift.store.tables import issues, sightings
from airflow_provider_drift.store.values import UNRESOLVED, State

OneOrMore = str | Collection[str] | None
DagIds = Collection[str] | None


@dataclass(frozen=True, kw_only=True)
class IssueFilter:
    """Conditions that must all hold. None sets no condition, and an empty collection matches nothing.

    :param state: by default the open list: open, acknowledged and waived.
    :param search: words that must all occur, in any letter case, in the names, message or sample keys.
    :param dag_ids: only issues that one of these DAGs reported, with the evidence that they reported.
    """

    state: OneOrMore = UNRESOLVED
    severity: OneOrMore = None
    kind: OneOrMore = None
    source: OneOrMore = None
    source_key: OneOrMore = None
    check: OneOrMore = None
    contract: OneOrMore = None
    field: OneOrMore = None
    record_id: OneOrMore = None
    ids: Collection[int] | None = None
    search: str | None = None
    dag_ids: DagIds = None

    def conditions(self, now: datetime) -> list[sa.ColumnElement[bool]]:
        found = []
        if self.state is not None:
            found.append(_in_states(words("state", self.state, State), now))
        if self.severity is not None:
            found.append(
                issues.c.severity.in_([level.value for level in Severity.parse_filter(self.severity)])
            )
        if self.kind is not None:
            found.append(issues.c.kind.in_(words("kind", self.kind, IssueKind)))
        for name in ("source", "source_key", "check", "contract", "field", "record_id"):
            if (wanted := getattr(self, name)) is not None:
                found.append(COLUMNS[name].in_([str(value) for value in listed(wanted)]))
        if self.ids is not None:
            found.append(issues.c.id.in_([number for number in listed(self.ids) if is_id(number)]))
        seen = [_mentions(word) for word in (self.search or "").casefold().split()]
        if seen := seen + of_dags(sightings.c.dag_id, self.dag_ids):
            found.append(issues.c.id.in_(sa.select(sightings.c.issue_id).where(*seen)))
        return found


COLUMNS: dict[str, sa.ColumnElement[Any]] = {
    "severity": issues.c.severity,
    "kind": issues.c.kind,
    "source": issues.c.source,
    "source_key": issues.c.source_key,
    "check": issues.c.check_name,
    "contract": issues.c.contract,
    "field": issues.c.field,
    "record_id": issues.c.record_id,
}


def words(what: str, given: Any, choices: Iterable[str]) -> list[str]:
    """Refuse an unknown word, which would otherwise match nothing and look like good news."""
    known = [str(choice) for choice in choices]
    chosen = [str(word).strip().lower() for word in listed(given)]
    for word in chosen:
        if word not in known:
            raise ConfigError(f"Unknown {what} {word!r}. {suggest(word, known)}")
    return chosen


def is_id(number: Any) -> bool:
    if isinstance(number, bool) or not isinstance(number, int):
        raise ConfigError(f"An id is a whole number, not {number!r}.")
    return 0 < number < 2**63


def of_dags(column: sa.Column[str], dag_ids: DagIds) -> list[sa.ColumnElement[bool]]:
    return [] if dag_ids is None else [column.in_(listed(dag_ids))]


def state_at(now: datetime) -> sa.ColumnElement[str]:
    """An issue's state at a time, as SQL. It is open once its waiver ends, though no row changes then."""
    return sa.case((issues.c.waived_until <= now, State.OPEN.value), else_=issues.c.state)


def _in_states(states: list[str], now: datetime) -> sa.ColumnElement[bool]:
    if set(states) == set(UNRESOLVED):
        return issues.c.closed_at.is_(None)
    return state_at(now).in_(states)


def _mentions(word: str) -> sa.ColumnElement[bool]:
    # MySQL searches bytes much faster than characters, and in UTF-8 both find the same.
    searched = sa.cast(sightings.c.words, sa.Text().with_variant(sa.LargeBinary(), "mysql"))
    return sa.type_coerce(searched, sa.Text).contains(escape(word), autoescape=True)
