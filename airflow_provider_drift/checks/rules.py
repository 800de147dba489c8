"""What a contract's rule means: a row fails if the condition is false, or raises an error.

Null passes. So does a row in which one of the rule's columns has no valid value, since that is its fault.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import Dialect, exp

from airflow_provider_drift.checks.expressions import parse_expression
from airflow_provider_drift.dialects.base import Sql, column
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError, suggest
from airflow_provider_drift.model.issue import CRITICAL, IssueKind, Severity
from airflow_provider_drift.model.phrases import quoted
from airflow_provider_drift.model.rule import Rule
from airflow_provider_drift.model.types import FREEFORM, Field, Kind, is_within

Paths = Mapping[str, tuple[Field, ...]]
# The numbers of ``BoundRule.reasons``.
IS_FALSE, RAISES = 0, 1
_ORDERS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)


@dataclass(frozen=True, eq=False)
class BoundRule:
    """A rule whose columns have been found in its contract.

    :param columns: by path, the fields that lead to each.
    :param condition: calls them ``c0``, ``c1`` and so on.
    """

    name: str
    rule: Rule
    columns: Paths
    condition: Sql

    @property
    def severity(self) -> Severity:
        return Severity.parse(self.rule.severity)

    @property
    def rejects(self) -> bool:
        """Whether a split sets its rows aside, once there are more than it allows."""
        return self.severity is CRITICAL

    @property
    def has_allowance(self) -> bool:
        return bool(self.rule.max_share or self.rule.max_rows)

    @property
    def reasons(self) -> tuple[str, str]:
        return f"fails the rule {self.name!r}", f"the rule {self.name!r} raises an error"

    @property
    def fields(self) -> dict[str, Field]:
        """By their names in ``condition``."""
        return {f"c{number}": chain[-1] for number, chain in enumerate(self.columns.values())}

    @property
    def needs(self) -> set[str]:
        """The paths that a source must have: those of its columns and their structs, but for defaults."""
        return {
            ".".join(field.name for field in chain[: depth + 1])
            for chain in self.columns.values()
            for depth, field in enumerate(chain)
            if field.default is None
        }

    def is_stopped_by(self, kind: IssueKind, path: str | None) -> bool:
        """Whether it cannot run on a file that lacks this field, or has it in a type that never converts."""
        if kind is IssueKind.MISSING_FIELD:
            return path in self.needs
        return kind is IssueKind.TYPE_CHANGED and any(
            is_within(own, path or "") or is_within(path or "", own) for own in self.columns
        )


def bound_rules(contract: Contract) -> list[BoundRule]:
    """Raises ``ContractError`` for a rule that is no expression over the contract's fields."""
    return [_bound(contract, name) for name in contract.rules]


def title_of(contract: Contract, rule: str) -> str:
    return f"Contract {contract.name!r}: the rule {rule!r}"


def _bound(contract: Contract, name: str) -> BoundRule:
    tree, uses = _uses(contract, name)
    whole, paths = exp.paren(tree, copy=False), list(dict.fromkeys(path for _, path in uses))
    for used, path in uses:
        kind = contract.paths[path][-1].type.kind
        if kind in FREEFORM and isinstance(used.parent, _ORDERS):
            raise ContractError(
                f"{title_of(contract, name)} would order {path!r}, of type {kind}, as text, "
                "where 10 is below 9. Give the field a type, or CAST it."
            )
        # What follows the field reaches into JSON or a map.
        parts = [column(f"c{paths.index(path)}"), *used.parts[len(contract.paths[path]) :]]
        used.replace(exp.Dot.build(parts) if parts[1:] else parts[0])
    return BoundRule(name, contract.rules[name], {path: contract.paths[path] for path in paths}, whole)


def _uses(contract: Contract, name: str) -> tuple[Sql, list[tuple[exp.Column, str]]]:
    """The rule's tree, and from left to right each column in it with the path of its field."""
    title = title_of(contract, name)
    tree, uses = parse_expression(title, contract.rules[name].sql, ContractError), []
    for used in sorted(tree.find_all(exp.Column), key=lambda used: used.parts[0].meta.get("start", 0)):
        names = [part.name for part in used.parts]
        if (path := next(_meant(names, contract.paths), None)) is None:
            unknown = ".".join(names)
            raise ContractError(
                f"{title} names the unknown field {unknown!r}. {suggest(unknown, contract.paths)}"
            )
        uses.append((used, path))
    if not uses:
        raise ContractError(f"{title} reads no column. A name goes in double quotes, and text in single.")
    return tree, uses


def _meant(names: Sequence[str], paths: Paths) -> Iterator[str]:
    """The fields that a dotted name may mean, the best first. As in SQL, letter case need not match."""
    spellings: tuple[Callable[[str], str], ...] = (str, str.lower)
    for depth in range(len(names), 0, -1):
        for spell in spellings:
            wanted = list(map(spell, names[:depth]))
            found = [
                path
                for path, chain in paths.items()
                if spell(path) == ".".join(wanted) and len(chain) == depth
                # A struct's members are all declared, so any other name below it is a mistake.
                if depth == len(names) or chain[-1].type.kind is not Kind.STRUCT
            ]
            yield from found if len(found) == 1 else ()


def rules_after(contract: Contract, moved: Callable[[str], str], paths: Paths) -> dict[str, Rule]:
    """The rules once fields have moved to these paths. One that loses a column is dropped."""
    rules = {}
    for name, rule in contract.rules.items():
        sql, uses = rule.sql, _uses(contract, name)[1]
        if any(moved(path) not in paths for _, path in uses):
            continue
        # From the right, so that the author's own text stays around the new names.
        for used, path in reversed(uses):
            if moved(path) != path:
                start, end = (
                    used.parts[0].meta["start"],
                    used.parts[len(contract.paths[path]) - 1].meta["end"],
                )
                sql = sql[:start] + ".".join(sql_name(f.name) for f in paths[moved(path)]) + sql[end + 1 :]
        rules[name] = replace(rule, sql=sql)
    return rules


def sql_name(name: str) -> str:
    dialect = Dialect.get_or_raise("duckdb")
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name) and name.upper() not in dialect.tokenizer_class.KEYWORDS
    return exp.to_identifier(name, quoted=not is_plain).sql(dialect)


def listed_values(values: Mapping[str, str | None]) -> str:
    return ", ".join(f"{path}={quoted(value)}" for path, value in values.items())
