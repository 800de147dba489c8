"""Writes evidence and the outputs of a split on Spark. One task writes each file."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from airflow_provider_drift.checks.keys import AT
from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.engines.spark.session import Cluster, Frame
from airflow_provider_drift.engines.spark.shipping import (
    PAYLOAD,
    STREAM,
    Work,
    answer,
    answers,
    connection_variables,
    on_executors,
    packed,
    parcel,
)
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.scan.base import Workspace
from airflow_provider_drift.scan.outputs import EVIDENCE, Evidence, Output
from airflow_provider_drift.scan.row_numbers import Places
from airflow_provider_drift.scan.split import FAULTS, Splitter
from airflow_provider_drift.sources.files.storage import File

_LAST = f"SELECT '' AS {STREAM}, 9223372036854775807 AS `{AT}`, CAST(NULL AS BINARY) AS {PAYLOAD}"


class SparkOutput(Output):
    """Written only when it is published, from the parcels of its frames in the order of their places."""

    def __init__(self, like: Output, cluster: Cluster, work: Work, models: list[type]) -> None:
        vars(self).update(vars(like))
        self._cluster, self._work, self._models = cluster, work, models
        self.frames: list[Frame] = []

    def publish(self) -> list[File]:
        if self._cluster.lost:
            # The report says so. No file of an earlier try may pass for this one's.
            self.withdraw()
            return []
        variables = connection_variables(self.conn_id, [self.path])
        write = on_executors(self._cluster.seal, self._work, variables, models=self._models)

        def written(session: Any) -> Any:
            # Without any row there would be no task, and so no empty file.
            rows = session.sql(_LAST)
            for frame in self.frames:
                rows = rows.unionAll(frame(session))
            return write(rows.repartition(1).sortWithinPartitions(AT, rows[PAYLOAD].isNotNull(), STREAM))

        ((file,),) = answers(self._cluster.collect(written), 1)
        if (seen := self._storage.look_up(self.path)) is None or seen.size != file.size:
            raise ConfigError(
                f"Spark wrote {self.path} where the worker does not see it. Use shared storage."
            )
        return [seen]


class HeldEvidence(Evidence):
    """On an executor, evidence on its way into Spark."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []
        self._write = self._tables.append

    def taken(self) -> Iterator[pa.Table]:
        while self._tables:
            yield self._tables.pop(0)


class SparkEvidence(Evidence):
    output: SparkOutput

    def __init__(self, output: Output, cluster: Cluster) -> None:
        self.output = SparkOutput(output, cluster, _WritingEvidence(output.path, output.conn_id), [])


@dataclass(frozen=True)
class SelectingEvidence:
    """Turns the rows that a key query selected into parcels of evidence."""

    write: Callable[[Evidence, pa.RecordBatch], None]

    def __call__(self, batches: Iterator[pa.RecordBatch], folder: Path) -> Iterator[dict[str, Any]]:
        held = HeldEvidence()
        for batch in batches:
            self.write(held, batch)
            # After the faults in values, as the embedded engine has them.
            yield from (parcel("keys", 1 << 62, packed(table)) for table in held.taken())


@dataclass(frozen=True)
class _WritingEvidence:
    path: str
    conn_id: str | None

    def __call__(self, batches: Iterator[pa.RecordBatch], folder: Path) -> Iterator[dict[str, Any]]:
        output = Output(self.path, "evidence", self.conn_id, folder, for_people=True)
        with output.writer(EVIDENCE) as write:
            for batch in batches:
                for payload in batch[PAYLOAD].drop_null():
                    write(pa.ipc.open_stream(payload.as_buffer()).read_all())
        yield answer(output.publish())


@dataclass(frozen=True)
class WritingSplit:
    """Its input is each block, after a row for each of its repeated keys, which names the key's field."""

    validation: Validation
    places: Places
    raw_names: list[str]
    role: str

    def __call__(self, batches: Iterator[pa.RecordBatch], folder: Path) -> Iterator[dict[str, Any]]:
        workspace = Workspace(folder, 1, 0, 0, threading.Event(), {})
        splitter = Splitter(self.validation, self.places, workspace)
        splitter.raw_names = dict.fromkeys(self.raw_names)
        repeats: list[pa.RecordBatch] = []

        def blocks() -> Iterator[list[pa.Table]]:
            for batch in batches:
                start = 0
                for end in batch[PAYLOAD].is_valid().to_numpy(zero_copy_only=False).nonzero()[0].tolist():
                    repeats.append(batch[start:end])
                    reader, start = pa.BufferReader(batch[PAYLOAD][end].as_buffer()), end + 1
                    yield [pa.ipc.open_stream(reader).read_all() for _ in range(4)]
                    repeats.clear()
                repeats.append(batch[start:])

        def repeated(first: int, last: int) -> pa.Table:
            rows = pa.Table.from_batches(repeats)
            return pa.table([rows[AT], rows[STREAM], pa.repeat("duplicate key", len(rows))], schema=FAULTS)

        result = splitter.write(repeated, lambda at: None, blocks(), spared=self.validation.spared)
        yield answer(getattr(result, self.role).publish())
