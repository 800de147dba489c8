"""``Rule``: a SQL condition that the rows of a contract must meet."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any

from airflow_provider_drift.model.errors import ConfigError, ContractError
from airflow_provider_drift.model.issue import CRITICAL, Severity


@dataclass(frozen=True, repr=False)
class Rule:
    """A condition on the columns of one row, in DuckDB's SQL. A row fails if it is false, and not if null.

    :param max_share: the share of a batch's rows that may fail, from 0 to 1.
    :param max_rows: the number of a batch's rows that may fail.
    :param severity: of the issue, once more rows fail than are allowed to.
    """

    sql: str
    _: KW_ONLY
    max_share: float | None = None
    max_rows: int | None = None
    severity: Severity | str = CRITICAL

    def __post_init__(self) -> None:
        share, rows = self.max_share, self.max_rows
        if not (isinstance(self.sql, str) and self.sql.strip()):
            raise ContractError(f"A rule is a SQL condition such as 'low <= high', not {self.sql!r}.")
        is_number = isinstance(share, int | float | Decimal) and not isinstance(share, bool)
        if share is not None and not (is_number and 0 <= float(share) < 1):
            raise ContractError(f"max_share is at least 0 and below 1, as 0.01 is for 1%, not {share!r}.")
        if rows is not None and not (type(rows) is int and rows >= 0):
            raise ContractError(f"max_rows is a number of rows, not {rows!r}.")
        if share is not None and rows is not None:
            raise ContractError("Give a rule max_share or max_rows, not both.")
        try:
            severity = Severity.parse(self.severity)
        except ConfigError as error:
            raise ContractError(str(error)) from None
        share = float(share) if share else None
        vars(self).update(sql=self.sql.strip(), max_share=share, max_rows=rows or None, severity=severity)

    def allowed(self, rows: int) -> int:
        """How many of so many rows may fail."""
        # As floats, 0.29 * 100 is below 29.
        return self.max_rows or int(Decimal(str(self.max_share or 0)) * rows)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        severity = None if self.severity == CRITICAL else str(self.severity)
        given = {"max_share": self.max_share, "max_rows": self.max_rows, "severity": severity}
        return {name: value for name, value in given.items() if value}

    def __repr__(self) -> str:
        return f"Rule({', '.join([repr(self.sql), *(f'{k}={v!r}' for k, v in self.options.items())])})"


def named_rules(given: Any) -> dict[str, Rule]:
    if not isinstance(given, Mapping | None):
        raise ContractError(f"rules is a dict such as {{'ordered': 'low <= high'}}, not {given!r}.")
    rules = {}
    for name, rule in (given or {}).items():
        if not (isinstance(name, str) and name.strip()):
            raise ContractError(f"The name of a rule is text, not {name!r}.")
        rules[name] = rule if isinstance(rule, Rule) else Rule(rule)
    return rules
