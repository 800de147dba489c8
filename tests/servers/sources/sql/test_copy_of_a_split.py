"""Whatever passes can be written by a split and loaded by PostgreSQL's COPY, with the same values.

Each case starts from Python values. One table gets them as parameters, another through a messy file and
the gate, and a third through the gate's own output.
"""

import csv
import json
import random
import struct
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import psycopg
import pyarrow as pa
import pytest

from airflow_provider_drift import DatatypeValidation, Files, Split, Table, checked_files, run_checks
from tests.support.gates import found, write

TEXTS = [
    "a",
    " b ",
    'q"q',
    "x,y",
    "l1\nl2",
    "cr\r\nlf",
    "\\.",
    "\\N",
    "NULL",
    "{1}",
    "=1+1",
    "ü😀",
    "b\\s",
    "007",
]
DOCUMENTS = [{"b": [1, None], "a": 'x"y\\'}, [], "text", "5", 5, True, {"n": 1.5}]
MOMENTS = [datetime(2024, 2, 29, 23, 59, 59, 999999), datetime(1899, 12, 31), datetime(2000, 1, 2, 3, 4)]


def padded(rng, text):
    return rng.choice(["", " "]) + text + rng.choice(["", " "])


def whole(rng, number):
    return padded(rng, rng.choice(["{}", "{}.0", "{:+}", "{:04}"]).format(number))


def zoned(rng, moment):
    return moment.astimezone(timezone(timedelta(minutes=rng.choice([0, 120, -210])))).isoformat(
        rng.choice("T ")
    )


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


# By type in PostgreSQL: Arrow's type, some values, and how a cell may spell one.
TYPES = {
    "smallint": (pa.float64(), [0, -32768, 32767, 12], whole),
    "bigint": (pa.int64(), [0, -(2**63), 2**63 - 1, 2**53 + 1], whole),
    "real": (pa.float32(), [single(0.1), single(3e38), -2.0], lambda rng, x: repr(x)),
    "double precision": (pa.float64(), [0.1, 1e300, 5e-324, -3.0], lambda rng, x: padded(rng, repr(x))),
    "numeric(8,2)": (
        pa.decimal128(12, 4),
        [*map(Decimal, ["0", "-999999.99", "0.5"])],
        lambda rng, x: f"{x:.4f}",
    ),
    "numeric(30,12)": (
        pa.decimal128(30, 12),
        [*map(Decimal, ["0", "1e-12", "1e17"])],
        lambda rng, x: f"{x:f}",
    ),
    "numeric": (pa.decimal128(30, 12), [*map(Decimal, ["0", "1e-12", "-1.25"])], lambda rng, x: f"{x:f}"),
    "boolean": (
        pa.bool_(),
        [True, False],
        lambda rng, x: rng.choice([["F", "no", "0"], ["TRUE", "y", "1"]][x]),
    ),
    "text": (pa.string(), TEXTS, lambda rng, x: x),
    "varchar(6)": (pa.string(), TEXTS, lambda rng, x: x),
    "uuid": (
        pa.string(),
        [UUID(int=1), UUID(int=2**127)],
        lambda rng, x: rng.choice([x.hex, x.urn, f"{{{x}}}"]),
    ),
    "bytea": (pa.binary(), [b"abc", b"\0\xff", b"\\x41", b"a\\b"], lambda rng, x: f"\\x{x.hex()}"),
    "date": (
        pa.date32(),
        [date(1, 1, 1), date(2024, 2, 29), date.max],
        lambda rng, x: f"{x}{rng.choice(['', ' 00:00'])}",
    ),
    "time": (pa.time64("us"), [time(0), time.max, time(7, 5)], lambda rng, x: x.isoformat()),
    "timestamp": (pa.timestamp("us"), MOMENTS, lambda rng, x: x.isoformat(rng.choice("T "))),
    "timestamptz": (pa.timestamp("us", "UTC"), [moment.replace(tzinfo=UTC) for moment in MOMENTS], zoned),
    "char(6)": (pa.string(), ["a", "ab  ", "abcdef"], lambda rng, x: x),
    "interval": (pa.string(), ["1 day", "-02:03:04.5", "P1Y2M"], lambda rng, x: x),
    "inet": (pa.string(), ["10.0.0.1", "::1", "10.0.0.0/8"], lambda rng, x: x),
    "jsonb": (pa.string(), DOCUMENTS, lambda rng, x: json.dumps(x, indent=rng.choice([None, 1]))),
    "int[]": (pa.list_(pa.int64()), [[], [1, None, -3]], lambda rng, x: json.dumps(x)),
    "text[]": (pa.list_(pa.string()), [[], [*TEXTS, "", None]], lambda rng, x: json.dumps(x)),
    "boolean[]": (pa.list_(pa.bool_()), [[True, None, False]], lambda rng, x: json.dumps(x)),
    "date[]": (pa.list_(pa.date32()), [[date(2024, 2, 29)]], lambda rng, x: json.dumps(x, default=str)),
}
IN_JSON = (
    "smallint",
    "bigint",
    "real",
    "double precision",
    "boolean",
    "jsonb",
    "int[]",
    "text[]",
    "boolean[]",
    "date[]",
)


def delivered(rng, folder, types, rows):
    """Write the rows in some format, with their columns in some order."""
    names = rng.sample(sorted(types), len(types))
    suffix = rng.choice(["csv", "jsonl", "parquet"])
    path = folder / f"in.{suffix}"

    def text(name, value):
        return None if value is None else TYPES[types[name]][2](rng, value)

    if suffix == "csv":
        with path.open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as file:
            writer = csv.writer(
                file, delimiter=rng.choice(",;\t"), quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
            )
            writer.writerows([names, *([text(name, row[name]) for name in names] for row in rows)])
        return path
    for row in rows if suffix == "jsonl" else ():
        record = {name: row[name] if types[name] in IN_JSON else text(name, row[name]) for name in names}
        with path.open("a") as file:
            print(json.dumps(record, default=str), file=file)
    columns = {
        name: pa.array(
            [text(name, row[name]) if types[name] in ("jsonb", "uuid") else row[name] for row in rows],
            TYPES[types[name]][0],
        )
        for name in names
    }
    return path if suffix == "jsonl" else write(path, columns)


@pytest.fixture
def connection(postgres):
    with psycopg.connect(
        **postgres.url.translate_connect_args(username="user", database="dbname"), autocommit=True
    ) as connection:
        yield connection


def gate(postgres, folder, path, table):
    split = Split(folder / "out/good.csv", folder / "out/bad.csv", max_rejected_share=1)
    return run_checks(
        DatatypeValidation(Files(path), inherit=Table(table, conn_id=postgres.conn_id), split=split)
    )


def copy(connection, report, table):
    (path,) = checked_files(report)
    with open(path, "rb") as file:
        columns = file.readline().decode()
        with connection.cursor().copy(f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)") as target:
            target.write(file.read())
    return path


def contents(connection, table):
    return connection.execute(f"SELECT t::text FROM {table} t ORDER BY n").fetchall()


def test_whatever_passes_loads_with_the_same_values(postgres, connection, tmp_path):
    for seed in range(16):
        rng, folder = random.Random(seed), tmp_path / str(seed)
        folder.mkdir()
        types = {f'c "{n}"': type_ for n, type_ in enumerate(rng.sample(sorted(TYPES), 7))}
        quoted = ['"' + name.replace('"', '""') + '"' for name in types]
        declared = ", ".join(f"{name} {type_}" for name, type_ in zip(quoted, types.values(), strict=True))
        for table in ("expected", "loaded", "again"):
            connection.execute(f"DROP TABLE IF EXISTS {table}")
            connection.execute(
                f"CREATE TABLE {table} (id bigserial PRIMARY KEY, n bigint NOT NULL, {declared}, "
                "state text NOT NULL DEFAULT 'new', day date DEFAULT make_date(2020, 1, 1))"
            )
        rows = [
            {"n": n} | {name: rng.choice([None, *TYPES[type_][1]]) for name, type_ in types.items()}
            for n in range(12)
        ]
        types = {"n": "bigint"} | types
        marks = ", ".join(f"%s::{type_}" for type_ in types.values())
        connection.cursor().executemany(
            f"INSERT INTO expected (n, {', '.join(quoted)}) VALUES ({marks})",
            [
                [json.dumps(v) if types[k] == "jsonb" and v is not None else v for k, v in row.items()]
                for row in rows
            ],
        )
        path = delivered(rng, folder, types, rows)
        for table in ("loaded", "again"):
            report = gate(postgres, folder / table, path, table)
            assert not report.blocked, (seed, types, str(report))
            path = copy(connection, report, table)
            assert contents(connection, table) == contents(connection, "expected"), (seed, types, str(report))


@pytest.mark.parametrize(
    ("type_", "values", "expected"),
    [
        ("text", ["", None, "a\0b"], ["", None]),
        ("jsonb", ['"\\\\u0000"', '{"a": "\\u0000"}', "{broken"], ['"\\\\u0000"']),
        ("text[]", [["a"], ["\0"]], ["{a}"]),
        ("float8", [float("nan"), float("-inf"), None], ["NaN", "-Infinity", None]),
        ("float8[]", [[float("nan"), 1e300]], ["{NaN,1e+300}"]),
        ("bytea[]", [[b"\0", b"a"]], ['{"\\\\x00","\\\\x61"}']),
        ("jsonb[]", [['{"a":"b"}']], ['{"{\\"a\\": \\"b\\"}"}']),
        ("jsonb", [[1, 2], None], ["[1, 2]", None]),
    ],
)
def test_one_column(postgres, connection, tmp_path, type_, values, expected):
    connection.execute(f"CREATE TABLE t (n serial, x {type_})")
    report = gate(postgres, tmp_path, write(tmp_path / "in.parquet", {"x": values}), "t")
    copy(connection, report, "t")
    assert [x for (x,) in connection.execute("SELECT x::text FROM t ORDER BY n")] == expected
    assert sum(count for kind, _, count in found(report) if kind == "invalid_value") == len(values) - len(
        expected
    )
