"""Short ways to write small sources and to read a report."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_drift import Contract, Files


def write(path, content):
    """Write text, bytes, an Arrow table, or records as JSON or JSON Lines, by the path's suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet" and not isinstance(content, bytes):
        pq.write_table(pa.table(content), path)
        return path
    if not isinstance(content, str | bytes):
        content = "\n".join(map(json.dumps, content)) if path.suffix == ".jsonl" else json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def source(path, content, fields=None, **options):
    contract = Contract(path.stem, fields) if isinstance(fields, dict) else fields
    return Files(write(path, content), contract=contract, **options)


def found(report):
    """The issues as sorted (kind, field, count)."""
    return sorted(((issue.kind.value, issue.field, issue.count) for issue in report.issues), key=str)


def only(report):
    assert len(report.issues) == 1, str(report)
    return report.issues[0]
