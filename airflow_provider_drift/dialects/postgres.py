"""The dialect of PostgreSQL."""

from functools import partial

from airflow_provider_drift.dialects.base import OPERATIONS, WHOLE_BY_HALVES, Dialect, shortest_float
from airflow_provider_drift.dialects.patterns import portable
from airflow_provider_drift.model.types import INSTANTS, Kind

_UTF8 = (
    "^(?:0[1-9a-f]|[1-7].|(?:c[2-9a-f]|d.|e0[ab].|ed[89].|e[1-9a-cef][89ab]."
    "|(?:f0[9ab]|f[1-3][89ab]|f48).[89ab].)[89ab].)*$"
)
_ROUNDINGS = [f"CAST(TO_CHAR(CAST(:x AS FLOAT8), '9.{'9' * n}EEEE') AS FLOAT8)" for n in range(5, 9)]
_APART = "ABS(EXTRACT(EPOCH FROM :x) - EXTRACT(EPOCH FROM :y)) * 1000000"

POSTGRES = Dialect(
    "postgres",
    types={
        Kind.TINYINT: "SMALLINT",
        Kind.SMALLINT: "SMALLINT",
        Kind.INT: "INT",
        Kind.BIGINT: "BIGINT",
        Kind.UBIGINT: "DECIMAL(20, 0)",
        Kind.FLOAT: "REAL",
        Kind.DOUBLE: "DOUBLE PRECISION",
        Kind.DECIMAL: "DECIMAL({precision}, {scale})",
        Kind.BOOLEAN: "BOOLEAN",
        Kind.DATE: "DATE",
        Kind.TIME: "TIME",
        **dict.fromkeys(INSTANTS, "TIMESTAMP"),
    },
    operations=OPERATIONS
    | {
        "matches": """:x COLLATE "C" ~ ('^(?:' || :pattern || ')$')""",
        "contains": ':x COLLATE "C" ~ :pattern',
        "group": """COALESCE((REGEXP_MATCH(:x COLLATE "C", :pattern))[:number], '')""",
        "exact": ':x COLLATE "C"',
        "digest": "CAST(CAST('x' || LEFT(MD5(:x), 8) AS BIT(32)) AS BIGINT)",
        "trim": "BTRIM(:x, :characters)",
        "text_of_timestamptz": "CAST(:x AS TEXT) || 'Z'",
        "text_of_binary": f"CASE WHEN ENCODE(:x, 'hex') ~ '{_UTF8}' THEN CONVERT_FROM(:x, 'UTF8') END",
        "shown_binary": "ENCODE(:x, 'escape')",
        "binary_of_text": "CONVERT_TO(:x, 'UTF8')",
        "binary_of_hex": "DECODE(:x, 'hex')",
        # Times 1.0, it has a point.
        "fewest_digits": "RTRIM(RTRIM(CAST(CAST(:x AS NUMERIC) * 1.0 AS TEXT), '0'), '.')",
        # The cast raises an error for what rounds to zero or to infinity.
        "double_of_text": (
            "CASE WHEN ABS(CAST(:x AS NUMERIC)) BETWEEN 2.4703282292062328e-324 AND 1.7976931348623158e308 "
            "OR CAST(:x AS NUMERIC) = 0 THEN CAST(:x AS DOUBLE PRECISION) END"
        ),
        "canonical_json": "CAST(:x AS JSONB)",
        "canonical_money": "CAST(:x AS NUMERIC)",
        "canonical_interval": (
            "ARRAY[DATE_TRUNC('month', CAST(:x AS INTERVAL)), "
            "CAST(:x AS INTERVAL) - DATE_TRUNC('month', CAST(:x AS INTERVAL))]"
        ),
        "meant_by_float": (
            f"CASE WHEN ABS(:x) < 'Infinity' THEN {shortest_float(_ROUNDINGS, 'REAL', 'FLOAT8')} ELSE :x END"
        ),
        "whole_of_float": WHOLE_BY_HALVES.format(integer="BIGINT"),
        "is_plain_integer": """:x COLLATE "C" ~ '^-?[0-9]+$' AND OCTET_LENGTH(:x) < 19""",
        "planned_whole": "WITH found AS MATERIALIZED :query SELECT * FROM found",
        "is_nan": ":x = 'NaN'",
        "is_finite": "ABS(:x) < 'Infinity'",
        "minus_minutes": ":x - :minutes * INTERVAL '1 minute'",
        "microseconds_apart": _APART,
        "times_microseconds_apart": _APART,
    },
    verbatim=True,
    reads_infinity=True,
    pattern=partial(portable, end_of_text="$", backtracks=False),
)
