"""Contracts from dbt's property files: the tables of sources, and models."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any

from airflow_provider_drift.contracts.importing import Unenforced, document_of
from airflow_provider_drift.model.contract import Contract, Relationship
from airflow_provider_drift.model.errors import ContractError, suggest
from airflow_provider_drift.model.type_notation import parse_type
from airflow_provider_drift.model.types import ANY

# A test with one of these passes some bad rows, or sees only some rows.
_LENIENT = ("where", "error_if", "warn_if", "fail_calc")


@dataclass
class _Draft:
    unenforced: Unenforced
    fields: dict[str, dict[str, Any]]
    primary_key: list[str] = default(default_factory=list)
    unique: list[list[str]] = default(default_factory=list)
    relationships: list[Relationship] = default(default_factory=list)


def read_dbt(given: Any, *, name: str | None = None, ignore: Any = ()) -> Contract:
    with document_of(given, "dbt property file") as document:
        table = _chosen(document, name)
        columns = table.get("columns") or []
        draft = _Draft(Unenforced(ignore), {column["name"]: _declared(column) for column in columns})
        if "versions" in table:
            draft.unenforced.add("versions", table["name"])
        for owner, column in [*((column, column["name"]) for column in columns), (table, None)]:
            for rule, arguments in _rules(owner):
                _apply(draft, rule, arguments, column or arguments.get("column_name"), table["name"])
        draft.unenforced.refuse()
        # dbt refuses a model whose columns differ from its enforced contract.
        closed = bool(((table.get("config") or {}).get("contract") or {}).get("enforced"))
        keys: dict[str, Any] = {"primary_key": draft.primary_key, "unique": draft.unique}
        return Contract(table["name"], draft.fields, relationships=draft.relationships, closed=closed, **keys)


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


def _declared(column: dict[str, Any]) -> dict[str, Any]:
    try:
        type_ = parse_type(column.get("data_type") or "any")
    except ContractError as error:
        raise ContractError(f"the column {column['name']!r}: {error}") from None
    return {"type": type_, "present": True, "description": column.get("description") or None}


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
    lenient += ["severity"] * (str(arguments.get("severity")).lower() == "warn")
    if lenient or not names or any(name not in draft.fields for name in names):
        draft.unenforced.add(f"{rule} with {lenient[0]}" if lenient else rule, column or table)
    elif rule == "not_null":
        for name in names:
            draft.fields[name]["required"] = True
    elif rule in ("unique", "dbt_utils.unique_combination_of_columns"):
        draft.unique.append(names)
    elif rule == "primary_key":
        draft.primary_key += names
    elif rule == "accepted_values" and column:
        _restrict(draft, rule, column, "string", {"allowed": arguments["values"]})
    elif rule == "dbt_utils.accepted_range" and column:
        prefix = "" if arguments.get("inclusive", True) else "exclusive_"
        bounds = {f"{prefix}{end}imum": arguments.get(f"{end}_value") for end in ("min", "max")}
        _restrict(draft, rule, column, "double", bounds)
    elif rule in ("relationships", "foreign_key") and (target := _target(arguments.get("to", ""))):
        to_fields = arguments.get("to_columns") or [arguments["field"]]
        draft.relationships.append(Relationship(tuple(names), target, tuple(to_fields)))
    else:
        draft.unenforced.add(rule, column or table)


def _restrict(draft: _Draft, rule: str, column: str, if_untyped: str, options: dict[str, Any]) -> None:
    field = draft.fields[column]
    if field["type"] == ANY:
        field["type"] = parse_type(if_untyped)
    for option, value in options.items():
        if value is not None and field.setdefault(option, value) != value:
            draft.unenforced.add(f"a second {rule}", column)


def _target(reference: str) -> str | None:
    """The table of ``ref('customers')`` or ``source('shop', 'customers')``."""
    found = re.search(r"\b(?:ref|source)\(\s*(?:['\"][^'\"]+['\"]\s*,\s*)?['\"]([^'\"]+)['\"]", reference)
    return found[1] if found else None
