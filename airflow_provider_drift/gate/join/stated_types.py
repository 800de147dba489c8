"""Finds the type of an undeclared column from its values, in JSON and in untyped queries."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from airflow_provider_drift.checks.plan import KeptColumn
from airflow_provider_drift.checks.types.canonical import Form
from airflow_provider_drift.gate.plan.sources import BoundSource
from airflow_provider_drift.model.types import CONTAINERS, Kind
from airflow_provider_drift.scan.keys import runs_of
from airflow_provider_drift.scan.walk import JSON_TYPINGS
from airflow_provider_drift.sources.base import ReadRequest
from airflow_provider_drift.sources.cells.base import Run, Typing
from airflow_provider_drift.sources.files.reading import done
from airflow_provider_drift.sources.sql.columns import EVERY_KIND
from airflow_provider_drift.sources.sql.source import OpenedSql
from airflow_provider_drift.sources.threads import stop_if

# Enough to find the type of most columns, without decoding a whole block for each.
_FIRST_ROWS = 1000


def shown_forms(bound: BoundSource) -> Callable[[KeptColumn], Form | None] | None:
    """A function that finds the form of a column from its values. None if the values state no types."""
    opened = bound.opened
    if isinstance(opened, OpenedSql):
        is_untyped = any(column.stands_for == EVERY_KIND for column in opened.shape.columns)
        return (lambda kept: Form.NUMBER if opened.holds_numbers(kept.path) else None) if is_untyped else None
    return None if opened.merges_null_and_empty or bound.stated else partial(_json_form, bound)


def _json_form(bound: BoundSource, kept: KeptColumn) -> Form | None:
    """The form of a JSON column in the first block that has a value for it. None for strings."""
    for head in (_FIRST_ROWS, None):
        for block in done(bound.opened.read(ReadRequest(kept.chain[:1], head=head))):
            stop_if(bound.workspace.cancel)
            if block.records is None or not block.records.size:
                continue
            if block.records.typing not in JSON_TYPINGS:
                return None
            if forms := set(map(_form, runs_of(block.records, kept))):
                return forms.pop() if len(forms) == 1 else Form.MIXED
    return None


def _form(run: Run) -> Form | None:
    if run.type.kind in CONTAINERS:
        return Form.JSON
    if run.typing is Typing.JSON_NUMBER:
        return Form.NUMBER
    return Form.BOOLEAN if run.type.kind is Kind.BOOLEAN else None
