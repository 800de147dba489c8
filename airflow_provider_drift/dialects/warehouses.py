"""Minimal dialects for four warehouses, enough to compare typed keys. None was run on a server."""

from airflow_provider_drift.dialects.base import Dialect
from airflow_provider_drift.model.types import INSTANTS, INTEGERS, Kind


def _dialect(name: str, text: str, types: dict[Kind, str], instant: str, **operations: str) -> Dialect:
    shared = {
        **dict.fromkeys(INTEGERS - {Kind.UBIGINT}, "BIGINT"),
        Kind.DECIMAL: "DECIMAL({precision}, {scale})",
        Kind.DATE: "DATE",
        **dict.fromkeys(INSTANTS, instant),
    }
    basic = {"exact": ":x", "text_of": f"CAST(:x AS {text})", "characters": "LENGTH(:x)"}
    return Dialect(name, shared | types, basic | operations, verbatim=True)


SNOWFLAKE = _dialect(
    "snowflake",
    "VARCHAR",
    {Kind.DOUBLE: "DOUBLE"},
    "TIMESTAMP_NTZ",
    exact="COLLATE(:x, '')",
    in_utc="CAST(CONVERT_TIMEZONE('UTC', :x) AS TIMESTAMP_NTZ)",
)
BIGQUERY = _dialect(
    "bigquery",
    "STRING",
    {Kind.DOUBLE: "FLOAT64", Kind.DECIMAL: "BIGNUMERIC"},
    "DATETIME",
    exact="COLLATE(:x, '')",
    in_utc="DATETIME(:x, 'UTC')",
)
TRINO = _dialect(
    "trino",
    "VARCHAR",
    {Kind.DOUBLE: "DOUBLE"},
    "TIMESTAMP(6)",
    in_utc="CAST(:x AT TIME ZONE 'UTC' AS TIMESTAMP(6))",
)
SQL_SERVER = _dialect(
    "tsql",
    "NVARCHAR(MAX)",
    {Kind.DOUBLE: "FLOAT"},
    "DATETIME2",
    # Every collation ignores trailing spaces, so they must not be the last characters.
    exact="(:x + N'.') COLLATE Latin1_General_100_BIN2",
    # Nor does LEN count them.
    characters="LEN(:x + N'.') - 1",
    in_utc="CAST(SWITCHOFFSET(:x, 0) AS DATETIME2)",
)
BY_CONN_TYPE = {"snowflake": SNOWFLAKE, "gcpbigquery": BIGQUERY, "trino": TRINO, "mssql": SQL_SERVER}
