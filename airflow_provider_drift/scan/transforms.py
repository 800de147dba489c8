"""SQL transforms of columns, applied to a block before it is validated."""

from __future__ import annotations

from functools import lru_cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot

from airflow_provider_drift.checks.expressions import attempted, columns_in
from airflow_provider_drift.checks.findings import Difference, FindingKey
from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.contracts.arrow import field_from_arrow
from airflow_provider_drift.dialects.duckdb import DUCKDB
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.types import (
    BIGINT,
    FLOATS,
    MAX_PRECISION,
    NUMBERS,
    STRING,
    DataType,
    Field,
    Kind,
)
from airflow_provider_drift.scan.block import Inspection, RowFault, SchemaFault, Shown
from airflow_provider_drift.scan.fast_values import proven
from airflow_provider_drift.scan.judge import without_exponents
from airflow_provider_drift.scan.raw_text import cells_text
from airflow_provider_drift.scan.walk import JSON_TYPINGS
from airflow_provider_drift.sources.cells.arrow import arrow_cells
from airflow_provider_drift.sources.cells.base import (
    NOWHERE,
    Cells,
    Extended,
    Scalars,
    Structs,
    Typing,
    where,
)


def transformed(inspection: Inspection, records: Structs, validation: Validation) -> Structs:
    columns = {}
    for name in validation.transforms:
        cells = _transform(inspection, records, validation, name)
        if name in records.names or not 0 < cells.size == len(cells.absent):
            columns[name] = cells
    return Extended(records, columns) if columns else records


def _transform(inspection: Inspection, records: Structs, validation: Validation, name: str) -> Cells:
    import duckdb

    used, query = _parsed(validation.transforms[name])
    inputs, target = {}, validation.contract.paths[name][0].type
    for column in used:
        cells = records.member(column)
        if cells is None and records.typing not in JSON_TYPINGS:
            finding_key = FindingKey(validation.name, IssueKind.MISSING_FIELD, column)
            inspection.schema_faults.append(SchemaFault(finding_key, Difference.absent()))
            return Cells(records.size, None, [])
        inputs[column] = _input(cells, target) if cells and cells.runs else pa.nulls(records.size)
    try:
        result = inspection.duck.confined.over(pa.table(inputs or {"nothing": pa.nulls(records.size)}), query)
    except duckdb.ProgrammingError as error:
        raise ConfigError(f"The transform of {name!r} cannot run: {str(error).splitlines()[0]}") from None
    made, values = field_from_arrow(result.field("value")), result["value"].combine_chunks()
    if records.typing in JSON_TYPINGS and made.type.kind in NUMBERS:
        # JSON has one type of number, so what is made of it is judged by its digits too.
        slots, digits = where(values.is_valid()), values.drop_null().cast(pa.string())
        run = Scalars(STRING, Typing.JSON_NUMBER, len(slots), digits, slots, slots)
        cells = Cells(records.size, None, [run], where(values.is_null()))
    else:
        cells = arrow_cells(made, values, records.size, None, Typing.TYPED)
    if len(failed := where(result["failed"].combine_chunks())):
        first = records.member(used[0]) if used else None
        shown = (
            Shown(Scalars(STRING, Typing.TEXT, records.size, cells_text(first)), failed) if first else None
        )
        finding_key = FindingKey(validation.name, IssueKind.INVALID_VALUE, name)
        inspection.row_faults.append(RowFault(finding_key, failed, ["its transform fails"], shown=shown))
        cells.nulls = np.setdiff1d(cells.nulls, failed) if len(cells.nulls) else NOWHERE
    if used and records.typing in JSON_TYPINGS:
        # A null made of keys that a record omits is an omission too, and may hide a rename or need a default.
        omitted = (given.absent for column in used if (given := records.member(column)))
        cells.absent = reduce(np.intersect1d, omitted, cells.nulls)
        cells.nulls = np.setdiff1d(cells.nulls, cells.absent)
    return cells


def _input(cells: Cells, target: DataType) -> pa.Array:
    if cells.container is not None:
        return cells.container
    run = cells.runs[0] if len(cells.runs) == 1 else None
    if isinstance(run, Scalars) and run.typing is Typing.TYPED:
        assert run.values is not None
        return run.values.cast(pa.timestamp("us", "UTC")) if run.type.kind is Kind.TIMESTAMPTZ else run.values
    text = cells_text(cells)
    if run and run.typing is Typing.JSON_NUMBER:
        return _numbers(text, target)
    return text.cast(pa.bool_()) if isinstance(run, Scalars) and run.typing is Typing.JSON_OTHER else text


def _numbers(digits: pa.Array, target: DataType) -> pa.Array:
    """Type JSON numbers for a transform: exactly unless the target is a float, so that 1.1 * 3 is 3.3."""
    exact = [BIGINT]
    if target.kind not in FLOATS:
        digits = without_exponents(digits)
        scale = pc.max(pc.binary_length(pc.replace_substring_regex(digits, "^[^.]*[.]?", ""))).as_py()
        exact.append(DataType(Kind.DECIMAL, precision=MAX_PRECISION, scale=min(scale, MAX_PRECISION)))
    typed = (proven(digits, STRING, Field("", type_)) for type_ in exact)
    return next((values for values in typed if values is not None), digits.cast(pa.float64()))


@lru_cache(maxsize=256)
def _parsed(sql: str) -> tuple[list[str], str]:
    """The columns that a transform reads, and a query for its value and whether it failed."""
    query = DUCKDB.sql(attempted(sqlglot.parse_one(sql, dialect="duckdb")))
    return columns_in(sql), f"SET SESSION ieee_floating_point_ops = true; {query}"
