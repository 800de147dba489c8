"""Sending work to the executors, and taking their answers back.

Spark logs whole requests, so the work and its passwords go encrypted. The key goes as a setting.
"""

from __future__ import annotations

import io
import os
import pickle
import re
import sys
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from cryptography.fernet import Fernet
from pyspark import TaskContext
from pyspark import cloudpickle as _untyped
from pyspark.sql.pandas.types import from_arrow_schema

from airflow_provider_drift import __version__, connections
from airflow_provider_drift.checks.keys import AT
from airflow_provider_drift.model.errors import ConfigError, DriftError

cloudpickle: Any = _untyped
# A task has one output, so each row says which stream it belongs to.
STREAM, PAYLOAD, ANSWER = "stream", "payload", "answer"
PARCELS = pa.schema([(STREAM, pa.string()), (AT, pa.int64()), (PAYLOAD, pa.binary())])
# Given a task's input and a private folder, it yields some columns of its output.
Work = Callable[[Iterator[pa.RecordBatch], Path], Iterator[dict[str, Any]]]


class Seal:
    def __init__(self) -> None:
        # Spark hands settings of this prefix to its tasks, and its UI hides those named "secret".
        self.setting, self.key = f"spark.drift.secret.{uuid.uuid4().hex}", Fernet.generate_key().decode()

    def around(self, content: bytes) -> bytes:
        return Fernet(self.key).encrypt(content)


def unsealed(content: bytes, key: str) -> bytes:
    return Fernet(key).decrypt(content)


def parcel(stream: str, at: int, payload: bytes) -> dict[str, Any]:
    return {STREAM: stream, AT: [at], PAYLOAD: [payload]}


def answer(value: object, at: int = 0) -> dict[str, Any]:
    return parcel(ANSWER, at, pickle.dumps(value))


def packed(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue()


def connection_variables(conn_id: str | None, locations: Iterable[Any] = ()) -> dict[str, str]:
    """Executors cannot ask Airflow for a connection."""
    named = map(connections.named_in, map(str, locations))
    known = ((name, connections.find_connection(name)) for name in filter(None, {conn_id, *named}))
    return {f"AIRFLOW_CONN_{name.upper()}": found.as_json() for name, found in known if found}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            # pydantic keeps every local of the function that defined a model: tasks, sessions, secrets.
            reduced[2][0].pop("__pydantic_parent_namespace__", None)
        return reduced


def _pickled(value: object, models: Iterable[type]) -> bytes:
    # The module of a DAG file cannot be imported on an executor.
    modules = {sys.modules[model.__module__] for model in models if model.__module__ in sys.modules}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(pickled := io.BytesIO()).dump(value)
        return zlib.compress(pickled.getvalue(), 1)
    except (pickle.PicklingError, TypeError) as error:
        raise ConfigError(f"The checks cannot be sent to Spark: {error}. Use engine='embedded'.") from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def on_executors(
    seal: Seal,
    work: Work,
    variables: dict[str, str],
    schema: pa.Schema = PARCELS,
    models: Iterable[type] = (),
) -> Callable[[Any], Any]:
    """Return what maps a DataFrame through the work. ``schema`` starts as ``PARCELS`` does."""
    sent = seal.around(_pickled((work, variables), models))
    setting, version = seal.setting, __version__

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return _task(sent, setting, version, schema, batches)

    return lambda frame: frame.mapInArrow(task, from_arrow_schema(schema, prefer_timestamp_ntz=True))


def _task(
    sent: bytes, setting: str, version: str, schema: pa.Schema, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    before = dict(os.environ)
    try:
        if version != __version__:
            raise ConfigError(f"Spark's executors have airflow-provider-drift {__version__}, not {version}.")
        if not (key := (context := TaskContext.get()) and context.getLocalProperty(setting)):
            raise ConfigError(f"Spark did not hand the session's setting {setting} to its tasks.")
        work, variables = pickle.loads(zlib.decompress(unsealed(sent, key)))
        os.environ.update(variables)
        with tempfile.TemporaryDirectory(prefix="drift-") as folder:
            for columns in work(batches, Path(folder)):
                yield _batch(columns, schema)
    except DriftError as error:
        yield _batch(answer(error), schema)
    finally:
        # The process goes on to other tasks, which must not find these connections.
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _batch(columns: dict[str, Any], schema: pa.Schema) -> pa.RecordBatch:
    size = len(columns[AT])
    columns = columns | {STREAM: pa.repeat(columns[STREAM], size)}
    return pa.record_batch(
        [columns[f.name] if f.name in columns else pa.nulls(size, f.type) for f in schema], schema=schema
    )


class _DataOnly(pickle.Unpickler):
    """An answer comes from another machine, and may not name code for the worker to run."""

    _ALLOWED = re.compile(
        r"collections:Counter|airflow_provider_drift\.("
        r"checks\.findings:(Findings|FindingKey|RowFaults|Difference|SchemaFaults|Problems)"
        r"|checks\.health\.profile:Measures"
        r"|checks\.drift:TypeChange|model\.issue:(IssueKind|Severity)|model\.errors:\w+Error"
        r"|engines\.spark\.executor:PartitionResult|sources\.files\.storage:File)"
    )

    def find_class(self, module: str, name: str) -> Any:
        if not self._ALLOWED.fullmatch(f"{module}:{name}"):
            raise DriftError(f"Spark's answer holds a {module}.{name}, which no task of a gate gives.")
        return super().find_class(module, name)


def answers(rows: pa.Table, expected: int) -> list[Any]:
    """In the order of their tasks. An error that a task met is raised here."""
    values = [_DataOnly(io.BytesIO(payload)).load() for payload in rows.sort_by(AT)[PAYLOAD].to_pylist()]
    for value in values:
        if isinstance(value, DriftError):
            raise value
    if len(values) != expected:
        raise DriftError(f"Spark gave {len(values)} answers for {expected} tasks.")
    return values
