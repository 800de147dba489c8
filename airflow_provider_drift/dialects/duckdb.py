"""The dialect of the embedded engine."""

from airflow_provider_drift.dialects.base import OPERATIONS, Dialect, shortest_float
from airflow_provider_drift.model.types import INSTANTS, Kind

DUCKDB = Dialect(
    "duckdb",
    types={
        Kind.TINYINT: "TINYINT",
        Kind.SMALLINT: "SMALLINT",
        Kind.INT: "INT",
        Kind.BIGINT: "BIGINT",
        Kind.UBIGINT: "UBIGINT",
        Kind.FLOAT: "REAL",
        Kind.DOUBLE: "DOUBLE",
        Kind.DECIMAL: "DECIMAL({precision}, {scale})",
        Kind.BOOLEAN: "BOOLEAN",
        Kind.DATE: "DATE",
        Kind.TIME: "TIME",
        **dict.fromkeys(INSTANTS, "TIMESTAMP"),
    },
    operations=OPERATIONS
    | {
        "text_of_timestamptz": "CAST(:x AS TEXT) || 'Z'",
        "shown_binary": r"COALESCE(TRY(DECODE(:x)), '\x' || LOWER(HEX(:x)))",
        "meant_by_float": shortest_float(
            [f"CAST(PRINTF('%.{n}g', CAST(:x AS DOUBLE)) AS DOUBLE)" for n in range(6, 10)], "REAL", "DOUBLE"
        ),
        "short_key": "CASE WHEN STRLEN(:x) > 256 THEN LEFT(:x, 16) || '~' || SHA256(:x) ELSE :x END",
        "midnight": "TRY_CAST(:day AS TIMESTAMP)",
        # TRIM builds a set of the characters for every value.
        "trim": (
            "CASE WHEN CONTAINS(:characters, LEFT(:x, 1)) OR CONTAINS(:characters, RIGHT(:x, 1)) "
            "THEN TRIM(:x, :characters) ELSE :x END"
        ),
    },
    reads_infinity=True,
)
