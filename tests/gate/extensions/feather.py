"""A format: Arrow's own files."""

import pyarrow as pa

from airflow_provider_drift.contracts.arrow import field_from_arrow
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.cells.arrow import Columns


def jobs(reading):
    for part in reading.parts:
        yield from reading.guarded(part, _file(reading, part))


def _file(reading, part):
    batch = pa.ipc.open_file(reading.document(part)).read_all().combine_chunks().to_batches()[0]
    fields = tuple(map(field_from_arrow, batch.schema))
    columns = Columns(fields, dict(zip(batch.schema.names, batch.columns, strict=True)), batch.num_rows)
    yield [Block(columns, [part], [batch.num_rows])]
