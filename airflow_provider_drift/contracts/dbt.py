"""Contracts from dbt's property files: the tables of sources, and models."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from dataclasses import field as default
from typing import Any

from airflow_provider_drift.contracts.database_types import database_field
from airflow_provider_drift.contracts.importing import Kept, document_of
from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.contract import Contract, Relationship
from airflow_provider_drift.model.errors import ContractError, suggest
from airflow_provider_drift.model.field_rules import checked
from airflow_provider_drift.model.quality import Quality
from airflow_provider_drift.model.types import ANY, STRING, Field, struct_of

# A test with one of these passes some bad rows, or sees only some rows.
_LENIENT = ("where", "error_if", "warn_if", "fail_calc")
_UNIQUE = ("unique", "dbt_utils.unique_combination_of_columns")
_COUNT = "SELECT COUNT(*) FROM {object} WHERE "


@dataclass
class _Draft:
    kept: Kept
    fields: dict[str, Field]
    primary_key: list[str] = default(default_factory=list)
    unique: list[list[str]] = default(default_factory=list)
    relationships: list[Relationship] = default(default_factory=list)


def read_dbt(given: Any, *, name: str | None = None, ignore: Any = ()) -> Contract:
    with document_of(given, "dbt property file") as document:
        table = _chosen(document, name)
        columns = table.get("columns") or []
        draft = _Draft(Kept(ignore), {column["name"]: _declared(column) for column in columns})
        if "versions" in table:
            draft.kept.unchecked("versions", table["name"])
        for owner, column in [*((column, column["name"]) for column in columns), (table, None)]:
            for rule, arguments in _rules(owner):
                _apply(draft, rule, arguments, column or arguments.get("column_name"), table["name"])
        return Contract(
            table["name"],
            draft.fields,
            primary_key=draft.primary_key,
            unique=draft.unique,
            relationships=draft.relationships,
            # dbt refuses a model whose columns differ from its enforced contract.
            closed=bool(((table.get("config") or {}).get("contract") or {}).get("enforced")),
            quality=draft.kept.quality,
        )


def _chosen(document: dict[str, Any], name: str | None) -> dict[str, Any]:
    tables = {t["name"]: t for group in ("models", "seeds", "snapshots") for t in document.get(group) or ()}
    for source in document.get("sources") or ():
        tables |= {f"{source['name']}.{table['name']}": table for table in source.get("tables") or ()}
    matches = [table for full, table in tables.items() if name in (None, table["name"]) or name == full]
    if name not in tables and len(matches) != 1:
        raise ContractError(
            f"name must pick one of its {len(tables)} tables and models. {suggest(name, tables)}"
        )
    chosen: dict[str, Any] = tables[name] if name in tables else matches[0]
    return chosen


def _declared(column: dict[str, Any]) -> Field:
    field = database_field(column.get("data_type") or "any")
    # An object that lists no members may hold any.
    field = replace(field, type=ANY) if field.type == struct_of(()) else field
    return replace(field, present=True, description=column.get("description") or None)


def _rules(owner: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Constraints and tests, with their arguments wherever this version of dbt puts them."""
    for constraint in owner.get("constraints") or ():
        yield constraint["type"], constraint
    for test in [*(owner.get("data_tests") or ()), *(owner.get("tests") or ())]:
        if isinstance(test, str):
            test = {"test_name": test}
        elif "test_name" not in test:
            ((name, arguments),) = test.items()
            test = {"test_name": name, **(arguments or {})}
        arguments = test | (test.get("arguments") or {}) | (test.get("config") or {})
        if arguments.get("enabled", True):
            yield test["test_name"], arguments


def _apply(draft: _Draft, rule: str, arguments: dict[str, Any], column: str | None, table: str) -> None:
    names = [column] if column else arguments.get("columns") or arguments.get("combination_of_columns") or []
    lenient = [option for option in _LENIENT if option in arguments]
    warns = str(arguments.get("severity")).lower() == "warn"
    # What ignore= calls it.
    called = f"{rule} with {[*lenient, 'severity'][0]}" if lenient or warns else rule
    if lenient or any(name not in draft.fields for name in names):
        draft.kept.unchecked(called, column or table)
    elif warns or not _as_options(draft, rule, arguments, names, column):
        if entry := _as_quality(rule, arguments, names, draft.fields[column] if column else None):
            entry = {"name": f"{rule} on {column or table}", **entry, "mustBe": 0}
            draft.kept.add(called, Quality(entry | ({"severity": "warning"} if warns else {}), column))
        else:
            draft.kept.unchecked(called, column or table)


def _as_options(
    draft: _Draft, rule: str, arguments: dict[str, Any], names: list[str], column: str | None
) -> bool:
    """State a rule as a key or as options of its field, if it can be."""
    if not names:
        return False
    if rule == "not_null":
        draft.fields |= {name: replace(draft.fields[name], required=True) for name in names}
    elif rule in _UNIQUE:
        draft.unique.append(names)
    elif rule == "primary_key":
        draft.primary_key += names
    elif rule == "accepted_values" and column:
        return _restrict(draft, column, {"allowed": [one for one in arguments["values"] if one is not None]})
    elif rule == "dbt_utils.accepted_range" and column:
        return _restrict(draft, column, _bounds(arguments))
    elif rule in ("relationships", "foreign_key") and (target := _target(arguments.get("to", ""))):
        to_fields = arguments.get("to_columns") or [arguments["field"]]
        draft.relationships.append(Relationship(tuple(names), target, tuple(to_fields)))
    else:
        return False
    return True


def _bounds(arguments: dict[str, Any]) -> dict[str, Any]:
    prefix = "" if arguments.get("inclusive", True) else "exclusive_"
    ends = {f"{prefix}{end}imum": arguments.get(f"{end}_value") for end in ("min", "max")}
    return {option: bound for option, bound in ends.items() if bound is not None}


def _restrict(draft: _Draft, column: str, options: dict[str, Any]) -> bool:
    field = draft.fields[column]
    # Only words show the type of a column that states none. A guess at a number's type raises false alarms.
    words = [isinstance(one, str) and not one[:1].isdigit() for one in options.get("allowed", ())]
    if field.type == ANY and not field.unjudged and words and all(words):
        field = replace(field, type=STRING)
    if any(getattr(field, option) is not None for option in options):
        return False
    try:
        draft.fields[column] = checked(replace(field, **options))
    except ContractError:
        return False
    return True


def _as_quality(
    rule: str, arguments: dict[str, Any], names: list[str], field: Field | None
) -> dict[str, Any] | None:
    """The ODCS rule that counts the rows which fail the test."""
    if rule in _UNIQUE and names:
        return {"metric": "duplicateValues"} | ({} if field else {"arguments": {"properties": names}})
    if rule == "not_null" and field:
        return {"metric": "nullValues"}
    if rule == "accepted_values" and field:
        return {"metric": "invalidValues", "arguments": {"validValues": arguments["values"]}}
    if rule == "dbt_utils.accepted_range" and field and (bounds := _bounds(arguments)):
        within = " AND ".join(_within(field, option, bound) for option, bound in bounds.items())
        return {"type": "sql", "query": f"{_COUNT}{{property}} IS NOT NULL AND NOT ({within})"}
    if rule in ("check", "dbt_utils.expression_is_true") and (expression := arguments.get("expression")):
        subject = "{property} " if field and rule != "check" else ""
        return {"type": "sql", "query": f"{_COUNT}({subject}{expression}) IS FALSE"}
    return None


def _within(field: Field, option: str, bound: Any) -> str:
    """A bound is SQL to dbt, so it may also be another column or a call."""
    sign = (">" if "min" in option else "<") + "=" * ("exclusive" not in option)
    text = f"'{bound}'" if re.match(grammar.DATE, str(bound)) else str(bound)
    if field.type != ANY:
        return f"{{property}} {sign} ({text})"
    is_time = re.search(rf"(?i){grammar.DATE}|current_(date|timestamp)|now\(", text)
    return (
        f"COALESCE(TRY_CAST({{property}} AS {'TIMESTAMP' if is_time else 'DOUBLE'}) {sign} ({text}), FALSE)"
    )


def _target(reference: str) -> str | None:
    """The table of ``ref('customers')`` or ``source('shop', 'customers')``."""
    found = re.search(r"\b(?:ref|source)\(\s*(?:['\"][^'\"]+['\"]\s*,\s*)?['\"]([^'\"]+)['\"]", reference)
    return found[1] if found else None
