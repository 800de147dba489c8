"""The Spark engine: executors scan, and Spark SQL joins."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.dialects.base import Sql
from airflow_provider_drift.dialects.spark import SPARK
from airflow_provider_drift.engines.base import Engine
from airflow_provider_drift.engines.spark.outputs import SelectingEvidence, SparkEvidence
from airflow_provider_drift.engines.spark.partitions import require_readable
from airflow_provider_drift.engines.spark.scan import SparkScan
from airflow_provider_drift.engines.spark.session import Cluster, selecting
from airflow_provider_drift.engines.spark.shipping import on_executors
from airflow_provider_drift.model.spark import Spark
from airflow_provider_drift.scan.base import Scan, Workspace
from airflow_provider_drift.scan.outputs import Evidence, Output
from airflow_provider_drift.sources.base import Opened


class SparkEngine(Engine):
    name = "spark"
    dialect = SPARK

    def __init__(self, declared: Spark, workspace: Workspace) -> None:
        self._declared, self._workspace = declared, workspace
        self._cluster = Cluster(declared, workspace.cancel)

    def scan(self, plan: SourcePlan, opened: Opened) -> Scan:
        require_readable(plan.source)
        scan = SparkScan(plan, opened, self._workspace, self._cluster)
        scan.run(self._declared.bytes_per_task)
        return scan

    def fetch(self, query: Sql) -> list[tuple[Any, ...]]:
        columns = self._cluster.collect(selecting(query)).columns
        return list(zip(*(map(_hashable, column.to_pylist()) for column in columns), strict=True))

    def batches(self, query: Sql) -> Iterator[pa.RecordBatch]:
        raise TypeError("Rows stay in Spark.")

    def hold(self, query: Sql) -> Sql:
        return self._cluster.view(selecting(query), computed=True)

    def evidence_in(self, output: Output) -> Evidence:
        return SparkEvidence(output, self._cluster)

    def add_evidence(
        self, evidence: Evidence, query: Sql, write: Callable[[Evidence, pa.RecordBatch], None]
    ) -> None:
        assert isinstance(evidence, SparkEvidence)
        rows, as_parcels = selecting(query), on_executors(self._cluster.seal, SelectingEvidence(write), {})
        evidence.output.frames.append(lambda session: as_parcels(rows(session)))

    def close(self) -> None:
        self._cluster.close()


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        value = list(value.values())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
