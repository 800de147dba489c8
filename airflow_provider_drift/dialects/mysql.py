"""MariaDB and MySQL, which differ in their collations and regular expressions."""

from functools import partial

from airflow_provider_drift.dialects.base import OPERATIONS, WHOLE_BY_HALVES, Dialect, shortest_float
from airflow_provider_drift.dialects.patterns import portable
from airflow_provider_drift.model.types import INSTANTS, INTEGERS, Kind

# The usual binary collation still ignores trailing spaces.
MARIADB_COLLATION, MYSQL_COLLATION = "utf8mb4_nopad_bin", "utf8mb4_0900_bin"
# A float is printed with six digits, and may need nine.
_ROUNDINGS = [
    "CAST(CAST(:x AS CHAR) AS DOUBLE)",
    *(f"ROUND(CAST(:x AS DOUBLE), {digits - 1} - FLOOR(LOG10(ABS(:x))))" for digits in (7, 8, 9)),
]


def _dialect(collation: str, group_sign: str, **own: str) -> Dialect:
    def text(value: str) -> str:
        return f"CONVERT({value} USING utf8mb4) COLLATE {collation}"

    def clock(type_: str) -> str:
        digits = text(f"CAST(:x AS {type_}(6))")
        return f"TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {digits}))"

    def replaced(value: str, pattern: str, by: str) -> str:
        return f"REGEXP_REPLACE({value}, '{pattern}', {by})"

    first, second = f"'{group_sign}1'", f"'{group_sign}2'"
    digits = replaced(":x", "^[+]?(-?)0*([0-9]*)", f"CONCAT({first}, '0', {second})")
    digits = replaced(replaced(digits, "^(-?)0([0-9])", f"CONCAT({first}, {second})"), "[.]0*$", "''")
    digits = replaced(replaced(digits, "([.][0-9]*[1-9])0+$", first), "^-0$", "'0'")

    return Dialect(
        "mysql",
        types={
            **dict.fromkeys(INTEGERS, "SIGNED"),
            Kind.UBIGINT: "UNSIGNED",
            Kind.FLOAT: "FLOAT",
            Kind.DOUBLE: "DOUBLE",
            Kind.DECIMAL: "DECIMAL({precision}, {scale})",
            Kind.BOOLEAN: "SIGNED",
            Kind.DATE: "DATE",
            Kind.TIME: "TIME(6)",
            **dict.fromkeys(INSTANTS, "DATETIME(6)"),
        },
        operations=OPERATIONS
        | {
            "matches": r":x REGEXP CONCAT('(?-i)^(?:', :pattern, ')\\z')",
            "contains": ":x REGEXP CONCAT('(?-i)', :pattern)",
            "group": f"REGEXP_REPLACE(:x, :pattern, CONCAT('{group_sign}', :number))",
            "exact": text(":x"),
            # Long text can have no index, and is grouped by its first bytes alone.
            "lookup_key": "CAST(UNHEX(SHA2(:x, 256)) AS BINARY(32))",
            "stored": "SELECT * FROM :query AS whole LIMIT 18446744073709551615",
            "trim": r"REGEXP_REPLACE(:x, CONCAT('^[', :characters, ']+|[', :characters, ']+\\z'), '')",
            "digest": "CAST(CONV(LEFT(SHA2(:x, 256), 8), 16, 10) AS UNSIGNED)",
            "characters": "CHAR_LENGTH(:x)",
            "text_of": text(":x"),
            "text_of_boolean": "CASE WHEN :x THEN 'true' WHEN NOT :x THEN 'false' END",
            "meant_by_float": shortest_float(_ROUNDINGS, "FLOAT", "DOUBLE"),
            "text_of_time": clock("TIME"),
            "text_of_timestamp": clock("DATETIME"),
            "text_of_datetime": clock("DATETIME"),
            "text_of_timestamptz": f"CONCAT({clock('DATETIME')}, 'Z')",
            "text_of_binary": f"CASE WHEN CAST({text(':x')} AS BINARY) = :x THEN {text(':x')} END",
            "shown_binary": text(":x"),
            "binary_of_text": "CAST(:x AS BINARY)",
            "canonical_boolean": (
                "CASE WHEN LOWER(:x) IN ('true', 't', 'yes', 'y') THEN '1' "
                f"WHEN LOWER(:x) IN ('false', 'f', 'no', 'n') THEN '0' ELSE {text(':x')} END"
            ),
            "canonical_interval": ":x",
            "fewest_digits": digits,
            # The cast gives the largest double for anything larger, so only its own digits may yield it.
            "double_of_text": (
                "CASE WHEN ABS(CAST(:x AS DOUBLE)) < 1.7976931348623157e308 "
                "OR :x REGEXP '^[+-]?1[.]797693134862315[0-7][0-9]*[eE][+]?308$' THEN CAST(:x AS DOUBLE) END"
            ),
            "whole_of_float": WHOLE_BY_HALVES.format(integer="SIGNED"),
            # A negative number leaves a negative zero, which is not equal to zero.
            "remainder": "ABS(:x) % :y",
            "is_nan": ":x <> :x",
            "is_finite": ":x = :x",
            "minus_minutes": "DATE_SUB(:x, INTERVAL :minutes MINUTE)",
            "microseconds_apart": "ABS(TIMESTAMPDIFF(MICROSECOND, :x, :y))",
            "times_microseconds_apart": "ABS(TIME_TO_SEC(:x) - TIME_TO_SEC(:y)) * 1000000",
        }
        | {name: text(template) for name, template in own.items()},
        verbatim=True,
        pattern=partial(portable, end_of_text=r"\z", backtracks=True),
    )


MARIADB = _dialect(MARIADB_COLLATION, r"\\", canonical_json="JSON_NORMALIZE(:x)")
MYSQL = _dialect(MYSQL_COLLATION, "$", canonical_json="CAST(:x AS JSON)")
