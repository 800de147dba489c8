"""A gate's outcome as OpenLineage datasets, each with its schema and the assertions made on it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import attrs
from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import Dataset, InputDataset, OutputDataset
from openlineage.client.generated.data_quality_assertions_dataset import (
    Assertion,
    DataQualityAssertionsDatasetFacet,
)
from openlineage.client.generated.output_statistics_output_dataset import OutputStatisticsOutputDatasetFacet
from openlineage.client.generated.schema_dataset import SchemaDatasetFacet, SchemaDatasetFacetFields

from airflow_provider_drift.connections import require_connection
from airflow_provider_drift.model.issue import Issue, IssueKind
from airflow_provider_drift.model.report import MAX_LISTED_ISSUES, Coverage, Pinned
from airflow_provider_drift.model.types import CONTAINERS, Field
from airflow_provider_drift.model.urls import ObjectUrl

if TYPE_CHECKING:
    from airflow_provider_drift.gate.options import Outcome

# A list of more paths than this would make an event too large to send.
MAX_PLACES = 20
_PORTS = {"postgres": 5432, "mysql": 3306}


@attrs.define(kw_only=True)
class _Assertion(Assertion):
    """With the fields that the client of Airflow 3.2 lacks."""

    name: str | None = None
    expected: str | None = None
    actual: str | None = None


def lineage_of(outcome: Outcome | None) -> OperatorLineage[Any, Any]:
    """:param outcome: None where the gate ended before its verdict."""
    lineage: OperatorLineage[Any, Any] = OperatorLineage()
    if outcome is None:
        return lineage
    for name, pinned in outcome.report.manifest.items():
        contract = outcome.contracts.get(name)
        facets = {"schema": SchemaDatasetFacet(fields=list(map(_field, contract.fields)))} if contract else {}
        quality = {
            "dataQualityAssertions": DataQualityAssertionsDatasetFacet(list(_assertions(outcome, name)))
        }
        for place in dict.fromkeys(_places(pinned)):
            lineage.inputs.append(InputDataset(*place, facets=dict(facets), inputFacets=dict(quality)))
        written = (pinned.get("details", {}).get(role) for role in ("good", "rejected"))
        lineage.outputs += [Dataset(*_file_place(path)) for path in written if path]
        if (load := pinned.get("load")) and not outcome.report.blocked:
            counts = {"outputStatistics": OutputStatisticsOutputDatasetFacet(rowCount=load["rows"])}
            lineage.outputs.append(
                OutputDataset(*_table_place(load["conn_id"], load["table"]), outputFacets=dict(counts))
            )
            if "rejected_table" in load:
                lineage.outputs.append(Dataset(*_table_place(load["conn_id"], load["rejected_table"])))
    return lineage


def _field(field: Field) -> SchemaDatasetFacetFields:
    type_ = field.type.kind.value if field.type.kind in CONTAINERS else str(field.type)
    below = list(map(_field, field.type.fields))
    return SchemaDatasetFacetFields(name=field.name, type=type_, description=field.description, fields=below)


def _assertions(outcome: Outcome, source: str) -> Iterator[Assertion]:
    """One for each check and one for each issue. They hold counts and no values."""
    report = outcome.report
    issues = [issue for issue in (*report.issues, *outcome.hidden) if issue.source == source]
    blocking = [i for i in issues if i.blocks(report.fail_on)]
    for entry in report.coverage:
        if entry["source"] == source:
            # A fault that two checks meet is listed under one of them.
            failed = any(i.check == entry["check"] or _is_shared(i, entry) for i in blocking)
            check = entry["check"].partition("(")[0]
            yield _Assertion(
                check, entry["status"] == "complete" and not failed, name=entry["check"], severity="error"
            )
    for issue in issues[:MAX_LISTED_ISSUES]:
        severity = "error" if issue in blocking else "warn"
        yield _Assertion(
            issue.kind.value,
            False,
            issue.field,
            severity,
            name=issue.check,
            expected="0",
            actual=str(issue.count),
        )


def _is_shared(issue: Issue, entry: Coverage) -> bool:
    return issue.kind is IssueKind.MISSING_FIELD and issue.field in entry["fields"]


def _places(pinned: Pinned) -> list[tuple[str, str]]:
    """Namespaces and names by OpenLineage's conventions. A query is no dataset."""
    if pinned["kind"] in ("files", "delta"):
        return list(map(_file_place, pinned["location"][:MAX_PLACES]))
    if pinned["kind"] == "query":
        return []
    # A table's location goes on with the condition and the parameters of its batch.
    name = re.split(r" WHERE | \[\w+=", pinned["location"][0])[0]
    if pinned["kind"] not in ("table", "topic") or not pinned["conn_id"]:
        return [(pinned["kind"], name)]
    if pinned["kind"] == "topic":
        servers = require_connection(pinned["conn_id"]).extra_dejson.get("bootstrap.servers", "")
        return [(f"kafka://{servers.split(',')[0]}", name)]
    return [_table_place(pinned["conn_id"], name)]


def _table_place(conn_id: str, name: str) -> tuple[str, str]:
    connection = require_connection(conn_id)
    system = connection.conn_type
    port = connection.port or _PORTS.get(system)
    name = f"public.{name}" if system == "postgres" and "." not in name else name
    is_whole = not connection.schema or (system == "mysql" and "." in name)
    return (
        f"{system}://{connection.host}{f':{port}' if port else ''}",
        name if is_whole else f"{connection.schema}.{name}",
    )


def _file_place(location: str) -> tuple[str, str]:
    """A glob stands for its folder, as OpenLineage names sets of files."""
    path = re.sub(r"/[^/]*[*?].*", "", location)
    if not (url := ObjectUrl.parse(path)):
        return "file", os.path.abspath(path.removeprefix("file://"))
    return replace(url, conn_id=None).of(url.bucket), url.path.strip("/") or "/"
