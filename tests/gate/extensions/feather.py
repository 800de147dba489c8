"""A format: Arrow's own files."""

import pyarrow as pa

from airflow_provider_drift.contracts.arrow import field_from_arrow
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.cells.arrow import Columns


def jobs(file_pass):
    for part in file_pass.parts:
        yield from file_pass.guarded(part, _file(file_pass, part))


def _file(file_pass, part):
    batch = pa.ipc.open_file(file_pass.document(part)).read_all().combine_chunks().to_batches()[0]
    fields = tuple(map(field_from_arrow, batch.schema))
    columns = Columns(fields, dict(zip(batch.schema.names, batch.columns, strict=True)), batch.num_rows)
    yield [Block(columns, [part], [batch.num_rows])]
