"""Running a contract's rules on the typed values of one block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import UnsupportedError, exp

from airflow_provider_drift.checks.expressions import attempted
from airflow_provider_drift.checks.findings import FindingKey
from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.checks.portable_rules import portable
from airflow_provider_drift.checks.rules import IS_FALSE, RAISES, BoundRule, title_of
from airflow_provider_drift.dialects.base import Sql, column, fill
from airflow_provider_drift.dialects.duckdb import DUCKDB
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.types import (
    CONTAINERS,
    INTEGERS,
    MAX_PRECISION,
    DataType,
    Field,
    Kind,
    is_within,
)
from airflow_provider_drift.scan.block import Inspection, RowFault
from airflow_provider_drift.scan.duckdb import connect_confined
from airflow_provider_drift.scan.raw_text import cells_text
from airflow_provider_drift.scan.validation import built_type
from airflow_provider_drift.scan.walk import member
from airflow_provider_drift.sources.base import Problem
from airflow_provider_drift.sources.cells.arrow import storage_type
from airflow_provider_drift.sources.cells.base import Cells, Positions, Scalars, Structs, where


def check_rules(contract: Contract, rules: Sequence[BoundRule]) -> None:
    """Refuse a rule that does not fit the types of its columns, before any row is read."""
    if not rules:
        return
    import duckdb

    with closing(connect_confined()) as connection:
        for rule in rules:
            title = title_of(contract, rule.name)
            for path, (*_, field) in rule.columns.items():
                if field.type.kind is Kind.DECIMAL and sum(field.type.digits) > MAX_PRECISION:
                    raise ContractError(f"{title} cannot read {path!r}, of more than {MAX_PRECISION} digits.")
            nothing = {name: pa.nulls(0, built_type(f.type, _held)) for name, f in rule.fields.items()}
            connection.register("block", pa.table(nothing))
            try:
                plain = DUCKDB.sql(exp.select(_condition(rule)).from_("block"))
                result = connection.sql(plain).types[0]
                connection.sql(_query(rule)).fetchall()
            except (duckdb.Error, UnsupportedError) as error:
                raise ContractError(f"{title} cannot run: {str(error).splitlines()[0]}") from None
            if str(result) != "BOOLEAN":
                raise ContractError(f"{title} must be true or false, but it gives a value of type {result}.")


def _held(type_: DataType) -> pa.DataType:
    """Numbers get room, since the sum of two valid ones may not fit their own type."""
    if type_.kind in INTEGERS - {Kind.UBIGINT}:
        return pa.int64()
    if type_.kind is Kind.DECIMAL and sum(type_.digits) <= MAX_PRECISION:
        return pa.decimal128(MAX_PRECISION, type_.digits[1])
    return pa.timestamp("us", "UTC") if type_.kind is Kind.TIMESTAMPTZ else storage_type(type_)


def _condition(rule: BoundRule) -> Sql:
    same = portable(rule, {name: column(name) for name in rule.fields}, DUCKDB)
    return _guarded(rule.condition.copy()) if same is None else same


def _guarded(node: Sql) -> Sql:
    """Let one side of AND or OR decide though the other raises an error, as in ``n = 0 OR x / n < 1``."""
    if not isinstance(node, exp.And | exp.Or):
        for child in () if isinstance(node, exp.Lambda) else list(node.iter_expressions()):
            child.replace(_guarded(child))
        return node
    decisive, sides = isinstance(node, exp.Or), [exp.paren(_guarded(side.copy())) for side in node.flatten()]
    test = "TRY(:x)" if decisive else "NOT TRY(:x)"
    cases = [exp.If(this=fill(test, "duckdb", x=side), true=exp.convert(decisive)) for side in sides]
    return exp.Case(ifs=cases, default=(exp.or_ if decisive else exp.and_)(*sides))


@lru_cache(maxsize=256)
def _query(rule: BoundRule) -> str:
    # Otherwise 1 / 0 is infinite and 0 / 0 above every number, and either could pass.
    return f"SET SESSION ieee_floating_point_ops = false; {DUCKDB.sql(attempted(_condition(rule)))}"


def run_rules(
    inspection: Inspection, records: Structs, typed: Mapping[str, pa.Array], validation: Validation
) -> None:
    """:param typed: the top-level columns that the rules read."""
    import duckdb

    lacking = {
        (fault.finding_key.kind, fault.finding_key.field or "")
        for fault in inspection.schema_faults
        if fault.finding_key.check == validation.name and fault.rows is None
    }
    faults = [fault for fault in inspection.row_faults if fault.finding_key.check == validation.name]
    for rule in validation.rules if records.size else ():
        cells = {path: member(records, chain[0]) for path, chain in rule.columns.items()}
        if any(rule.is_stopped_by(*fault) for fault in lacking) or any(map(_is_unread, cells.values())):
            continue
        values = {path: _leaf(typed, chain) for path, chain in rule.columns.items()}
        try:
            result = inspection.duck.confined.over(_inputs(rule, list(values.values())), _query(rule))
        except duckdb.InterruptException:
            raise
        except duckdb.Error as error:
            # Its own words may quote a sensitive value.
            cause = f"the rule {rule.name!r} could not be computed ({type(error).__name__})"
            inspection.problems += (Problem(IssueKind.UNREADABLE, p, cause) for p in inspection.block.parts)
            continue
        raised = where(result["failed"].combine_chunks())
        rows = np.union1d(where(pc.invert(result["value"].combine_chunks())), raised)
        for path, chain in rule.columns.items() if len(rows) else ():
            rows = rows[~_is_invalid(rows, path, chain, values[path], faults)]
        if len(rows):
            texts = {path: _text(cells[path], values[path], chain) for path, chain in rule.columns.items()}
            finding_key = FindingKey(validation.name, IssueKind.RULE_FAILED, rule.name)
            numbers = np.where(np.isin(rows, raised), RAISES, IS_FALSE)
            inspection.row_faults.append(RowFault(finding_key, rows, rule.reasons, numbers, columns=texts))


def _is_unread(cells: Cells | None) -> bool:
    """As in the block that shows only the schema of a table whose rows the database checks."""
    return cells is not None and any(isinstance(run, Scalars) and run.values is None for run in cells.runs)


def _leaf(typed: Mapping[str, pa.Array], chain: Sequence[Field]) -> pa.Array:
    values = typed[chain[0].name]
    return pc.struct_field(values, [field.name for field in chain[1:]]) if chain[1:] else values


def _inputs(rule: BoundRule, values: Sequence[pa.Array]) -> pa.Table:
    multiplies, inputs = rule.condition.find(exp.Mul) is not None, {}
    for (name, field), own in zip(rule.fields.items(), values, strict=True):
        held = own.cast(built_type(field.type, _held))
        inputs[name] = _in_few_places(held) if multiplies and field.type.kind is Kind.DECIMAL else held
    return pa.table(inputs)


def _in_few_places(decimals: pa.Array) -> pa.Array:
    """A product has the places of both factors, which for two bare decimals leaves no room above 100."""
    for scale in range(4, decimals.type.scale, 4):
        with suppress(pa.ArrowInvalid):
            return decimals.cast(pa.decimal128(MAX_PRECISION, scale))
    return decimals


def _is_invalid(
    rows: Positions, path: str, chain: Sequence[Field], values: pa.Array, faults: Sequence[RowFault]
) -> Positions:
    """For each of these rows, whether another finding says that the column has no valid value."""
    is_null = values.take(rows).is_null().to_numpy(zero_copy_only=False)
    is_invalid: Positions = is_null & all(field.required and field.must_exist for field in chain)
    for fault in faults:
        if (at := fault.finding_key.field) and (is_within(path, at) or is_within(at, path)):
            is_inside = at != path and chain[-1].type.kind in CONTAINERS
            is_invalid |= np.isin(rows, fault.rows) & (is_null | is_inside)
    return is_invalid


def _text(cells: Cells | None, values: pa.Array, chain: Sequence[Field]) -> pa.Array:
    """As the source spelled them, where it has them as a column."""
    own = cells_text(cells) if cells and len(chain) == 1 else None
    if own is not None and chain[-1].default is None:
        return own
    is_plain = not (pa.types.is_nested(values.type) or pa.types.is_binary(values.type))
    spelled = (
        values.cast(pa.string())
        if is_plain
        else pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string())
    )
    return spelled if own is None else pc.coalesce(own, spelled)
