"""Spark SQL, for the queries of ``checks.keys``. Values reach them already converted."""

from sqlglot import exp

from airflow_provider_drift.dialects.base import WHOLE_BY_HALVES, Dialect, Sql
from airflow_provider_drift.model.types import INSTANTS, Kind

# What the queries assume of their session.
SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    # A difference that overflows is then null, which is beyond any tolerance, and not an error.
    "spark.sql.ansi.enabled": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    # Spark estimates the rows of a scan from its few tasks, and would send a reference of any size to all.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
}
_APART = "ABS(TIMESTAMPDIFF(MICROSECOND, :x, :y))"


def _floor(x: str) -> str:
    """Spark's own gives a bigint, which a large double overflows."""
    return f"(CASE WHEN ABS({x}) < 1e18 THEN FLOOR({x}) ELSE {x} END)"


class _SparkDialect(Dialect):
    def sql(self, query: Sql) -> str:
        def with_wide_floor(node: Sql) -> Sql:
            return exp.Var(this=_floor(self.sql(node.this))) if isinstance(node, exp.Floor) else node

        return super().sql(query.transform(with_wide_floor))


SPARK = _SparkDialect(
    "spark",
    types={
        Kind.TINYINT: "TINYINT",
        Kind.SMALLINT: "SMALLINT",
        Kind.INT: "INT",
        Kind.BIGINT: "BIGINT",
        Kind.UBIGINT: "DECIMAL(20, 0)",
        Kind.FLOAT: "FLOAT",
        Kind.DOUBLE: "DOUBLE",
        Kind.DECIMAL: "DECIMAL({precision}, {scale})",
        Kind.BOOLEAN: "BOOLEAN",
        Kind.DATE: "DATE",
        # A time of day is held as that time on 1970-01-01.
        **dict.fromkeys((*INSTANTS, Kind.TIME), "TIMESTAMP_NTZ"),
    },
    operations={
        # In Java, $ also matches before a final line break.
        "matches": r":x RLIKE ('\\A(?:' || :pattern || ')\\z')",
        "exact": ":x",
        # Outside ANSI mode, CAST spells a small decimal with an exponent.
        "text_of": "TRY_CAST(:x AS STRING)",
        "text_of_binary": "TRY_VALIDATE_UTF8(CAST(:x AS STRING))",
        "shown_binary": r"COALESCE(TRY_VALIDATE_UTF8(CAST(:x AS STRING)), '\\x' || LOWER(HEX(:x)))",
        "double_of_text": "TRY_CAST(:x AS DOUBLE)",
        "whole_of_float": WHOLE_BY_HALVES.format(integer="BIGINT"),
        "is_finite": "ABS(:x) < DOUBLE('Infinity')",
        "microseconds_apart": _APART,
        "times_microseconds_apart": _APART,
    },
    verbatim=True,
)
