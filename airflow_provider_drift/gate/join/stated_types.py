"""The types that values state themselves, in JSON and in the untyped columns of a query."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from airflow_provider_drift.checks.plan import KeptColumn
from airflow_provider_drift.checks.types.canonical import Form
from airflow_provider_drift.gate.plan.sources import BoundSource
from airflow_provider_drift.model.types import CONTAINERS, Kind
from airflow_provider_drift.scan.keys import runs_of
from airflow_provider_drift.scan.walk import JSON_ORIGINS
from airflow_provider_drift.sources.base import ReadRequest
from airflow_provider_drift.sources.cells.base import Run, Typing
from airflow_provider_drift.sources.files.reading import done
from airflow_provider_drift.sources.sql.columns import EVERY_KIND
from airflow_provider_drift.sources.sql.source import OpenedSql
from airflow_provider_drift.sources.threads import stop_if

# Enough to find the type of most columns, without decoding a whole block for each.
_FIRST_ROWS = 1000


def shown_forms(member: BoundSource) -> Callable[[KeptColumn], Form | None] | None:
    """None for a source whose values do not."""
    opened = member.opened
    if isinstance(opened, OpenedSql):
        is_untyped = any(column.stands_for == EVERY_KIND for column in opened.shape.columns)
        return (lambda slot: Form.NUMBER if opened.holds_numbers(slot.path) else None) if is_untyped else None
    return None if opened.merges_null_and_empty or member.stated else partial(_json_form, member)


def _json_form(member: BoundSource, slot: KeptColumn) -> Form | None:
    """By the first block that has a value for it. None for strings."""
    for head in (_FIRST_ROWS, None):
        for block in done(member.opened.jobs(ReadRequest(slot.chain[:1], head=head))):
            stop_if(member.workspace.cancel)
            if block.records is None or not block.records.size:
                continue
            if block.records.origin not in JSON_ORIGINS:
                return None
            if forms := set(map(_form, runs_of(block.records, slot))):
                return forms.pop() if len(forms) == 1 else Form.MIXED
    return None


def _form(run: Run) -> Form | None:
    if run.type.kind in CONTAINERS:
        return Form.JSON
    if run.origin is Typing.JSON_NUMBER:
        return Form.NUMBER
    return Form.BOOLEAN if run.type.kind is Kind.BOOLEAN else None
