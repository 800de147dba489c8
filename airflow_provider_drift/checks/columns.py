"""Plans a ``DatatypeValidation``: applies its ``columns=`` to the contract's fields."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from airflow_provider_drift.checks.expressions import columns_in, parse_expression
from airflow_provider_drift.checks.plan import (
    KeptColumn,
    SourcePlan,
    Validation,
    as_spelled_by,
    restated,
    rewritten,
    with_fields,
)
from airflow_provider_drift.checks.rules import bound_rules
from airflow_provider_drift.checks.types.canonical import key_type
from airflow_provider_drift.checks.types.matrix import Matrix
from airflow_provider_drift.checks.types.native import as_written
from airflow_provider_drift.checks.validation import without_rules
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.model.checks import Column, DatatypeValidation
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.field_rules import with_default
from airflow_provider_drift.model.literals import decoded_default
from airflow_provider_drift.model.phrases import stem
from airflow_provider_drift.model.type_notation import parse_field
from airflow_provider_drift.model.types import ANY, CONTAINERS, NUMBERS, STRING, TEMPORAL, Field, Kind

_RESULT_TYPES: dict[str, Iterable[exp.DType | str]] = {
    "string": exp.DataType.TEXT_TYPES,
    "bigint": exp.DataType.SIGNED_INTEGER_TYPES,
    "double": exp.DataType.FLOAT_TYPES,
    "boolean": ["boolean"],
    "date": ["date"],
    "timestamp": ["timestamp", "timestampntz"],
}


def plan_validation(
    name: str,
    check: DatatypeValidation,
    plan: SourcePlan,
    inherited: Contract | None,
    stated: tuple[Field, ...] | None,
    mode: str,
    headings: Collection[str] = (),
) -> Validation:
    """:param inherited: where the types come from. None if only the listed columns count.
    :param headings: the listed columns whose names only look like paths.
    """
    columns: Mapping[str, Column] = check.columns or {}
    if mode == "source" and inherited is not None:
        columns = {
            path: replace(c, type=_result_type(_parsed(path, c.transform), inherited))
            if c.transform and not c.type
            else c
            for path, c in columns.items()
        }
    if inherited is None:
        contract = _listed(columns, plan.contract.name if plan.contract else stem(plan.source.name), headings)
    else:
        contract = _with_columns(inherited, columns)
    contract = with_fields(contract, lambda path, field: _as_written(plan, path, field))
    # A number that is too long to have a typed value would pass every rule as a null.
    ruled = {path for rule in bound_rules(contract) for path in rule.columns}
    contract = with_fields(contract, lambda path, field: as_written(field) if path in ruled else field)
    validation = Validation(
        name,
        check,
        contract,
        Matrix.overriding(check.conversions),
        switches={path: column.validate for path, column in columns.items() if column.validate is not None},
        transforms={
            path: _transform(path, c.transform, contract) for path, c in columns.items() if c.transform
        },
        reports_extra=mode == "target" or (mode == "contract" and check.split is not None),
        listed=frozenset(contract.paths.keys() - (inherited.paths if inherited else {}).keys()),
        reports_optional=mode != "source",
    )
    if check.split is not None:
        own: dict[str, Field] = {}
        for field in stated or ():
            rewritten(field, field.name, own.setdefault)
        passed = with_fields(
            contract,
            lambda path, f: as_written(f) if validation.reaches(path) else _as_it_is(f, own.get(path)),
        )
        validation = replace(validation, contract=passed)
    view = name if validation.transforms else None
    unique = tuple(
        tuple(KeptColumn(tuple(map(_as_key, contract.paths[path])), view=view) for path in key)
        for key in contract.unique_keys
        if all(map(validation.is_on, key))
    )
    for key in unique:
        for kept in key:
            plan.keep(kept)
    plan.sensitive.update(contract.sensitive_paths)
    for path, sql in validation.transforms.items():
        if plan.hides(path):
            plan.sensitive.update(columns_in(sql))
    for path, sql in validation.transforms.items():
        if any(plan.hides(used) for used in columns_in(sql)):
            plan.sensitive.add(path)
    rules = (rule for rule in bound_rules(validation.contract) if all(map(validation.is_on, rule.columns)))
    return replace(validation, unique=unique, rules=tuple(rules))


def _as_key(field: Field) -> Field:
    return without_rules(replace(field, type=key_type(field)))


def _listed(columns: Mapping[str, Column], name: str, headings: Collection[str]) -> Contract:
    if not columns:
        raise ConfigError("inherit='none' needs columns=, since only the listed columns flow on.")
    quoted = {heading: '"' + heading.replace('"', '""') + '"' for heading in headings}
    listed = Contract(name, {quoted.get(path, path): c.type or "string" for path, c in columns.items()})
    return with_fields(listed, lambda path, f: replace(f, present=True) if "[" not in path else f)


def _with_columns(inherited: Contract, columns: Mapping[str, Column]) -> Contract:
    new = []
    for path, column in columns.items():
        if path not in inherited.paths:
            if column.type is None and column.transform is None:
                raise ConfigError(
                    f"columns names the unknown field {path!r}. {suggest(path, inherited.paths)}"
                )
            new.append(
                replace(parse_field(path, column.type) if column.type else Field(path, STRING), present=True)
            )

    def retyped(path: str, field: Field) -> Field:
        if path not in columns or not (declaration := columns[path].type):
            return field
        given = parse_field(field.name, declaration)
        kept = {
            rule: getattr(given, rule) or getattr(field, rule)
            for rule in ("required", "unique", "sensitive", "aliases")
        }
        present = None if given.required or given.default is not None else field.must_exist
        given = replace(given, present=present, generated=given.generated or field.generated, **kept)
        return given if given.default is not None else with_default(given, decoded_default(field))

    contract = with_fields(inherited, retyped)
    return restated(contract, (*contract.fields, *new)) if new else contract


def _as_written(plan: SourcePlan, path: str, field: Field) -> Field:
    """Give a target's field the date format and decimal mark of the source's own contract."""
    own = plan.contract.paths[path][-1] if plan.contract and path in plan.contract.paths else field
    if field.type.kind in TEMPORAL and own.format:
        field = replace(field, format=field.format or own.format)
    if field.type.kind in NUMBERS and own.decimal_mark:
        field = replace(field, decimal_mark=field.decimal_mark or own.decimal_mark)
    return as_spelled_by(plan.source, field)


def _as_it_is(field: Field, stated: Field | None) -> Field:
    """The field for a column that is not validated. It keeps its incoming type, so nothing is rejected."""
    # A struct keeps its shape, since a text table may spell it as a column for each member.
    unstated = field.type if field.type.kind is Kind.STRUCT else ANY
    passed = Field(
        field.name, stated.type if stated else unstated, sensitive=field.sensitive, aliases=field.aliases
    )
    return with_default(replace(passed, generated=field.generated), decoded_default(field))


def _result_type(tree: Sql, source: Contract) -> str | None:
    """The type of what a transform makes, where that can be told without running it."""
    for used in tree.find_all(exp.Column):
        chain = source.paths.get(".".join(part.name for part in used.parts))
        if chain and chain[-1].type.kind not in CONTAINERS:
            used.type = exp.DataType.build(str(chain[-1].type), dialect="duckdb", udt=True)
    result = annotate_types(tree, dialect="duckdb", overwrite_types=False)
    return next((name for name, types in _RESULT_TYPES.items() if result.is_type(*types)), None)


def _transform(path: str, sql: str, contract: Contract) -> str:
    if len(contract.paths[path]) > 1:
        raise ConfigError(f"A transform makes a top-level column, and {path!r} is nested.")
    _parsed(path, sql)
    return sql


def _parsed(path: str, sql: str) -> Sql:
    return parse_expression(f"The transform of {path!r}", sql)
