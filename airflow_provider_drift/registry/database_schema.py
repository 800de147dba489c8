"""The columns that a query yields, as the real database sees them."""

from __future__ import annotations

from contextlib import closing

from airflow_provider_drift.model.errors import ContractError, UnreachableError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.tables import Query
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.opening import open_source


def database_fields(sql: str, conn_id: str) -> list[Field]:
    with closing(open_source(Query(sql, conn_id=conn_id))) as opened:
        for problem in opened.problems:
            error = UnreachableError if problem.kind is IssueKind.CONNECTION else ContractError
            raise error(f"The database did not describe the SQL: {problem.text}")
        return list(opened.stated_fields() or ())
