"""The schemas of data frames, without importing the libraries that make them."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from airflow_provider_drift.model.errors import ContractError


def arrow_schema(given: Any) -> pa.Schema:
    """Read a schema, table or frame of Arrow, pandas or Polars."""
    if hasattr(given, "iloc") and hasattr(given, "columns"):
        # An index without a name is only the order of the rows.
        named = [name for name in given.index.names if name is not None]
        return pa.Schema.from_pandas(given.reset_index(named) if named else given, preserve_index=False)
    schema = given.collect_schema() if hasattr(given, "collect_schema") else getattr(given, "schema", given)
    if not hasattr(schema, "__arrow_c_schema__"):
        raise ContractError(
            f"A {type(given).__name__} is no schema, table or frame of Arrow, pandas or Polars."
        )
    return pa.schema(schema)
