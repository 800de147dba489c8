"""Every common type equals itself, its copy and its export, and differs where its value does."""

import csv
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from airflow_provider_drift import (
    CrossSourceConsistency,
    Files,
    Query,
    ReferentialIntegrity,
    SchemaDrift,
    Table,
    run_checks,
)
from tests.support.gates import found, source

ENGINES = pytest.mark.parametrize("engine", ["database", "embedded"])
UUID = "3f2a9c1e-0000-4000-8000-00000000abc"
# For each type, two values that are nearly the same.
SHARED = {
    "smallint": ("1", "2"),
    "bigint": ("9007199254740992", "9007199254740993"),
    "decimal(10,2)": ("1.5", "1.51"),
    "decimal(60,25)": (f"{'9' * 30}.5", f"{'9' * 30}.5{'0' * 20}1"),
    "float4": ("0.1", "0.10001"),
    "double precision": ("1e-7", "1.0000000000000001e-7"),
    "boolean": ("1", "0"),
    "char(6)": ("ab", " ab"),
    "varchar(6)": ("ab", "ab "),
    "text": ("a", "A"),
    "uuid": (f"{UUID}d", f"{UUID}e"),
    "date": ("2024-01-01", "2024-01-02"),
    "time(6)": ("10:00:00", "10:00:00.000001"),
    "json": ('{"b": 1.50, "a": [1, "\u00e4"]}', '{"b": 1.50, "a": ["\u00e4", 1]}'),
}
POSTGRES = SHARED | {
    "numeric": (f"0.{'3' * 40}", f"0.{'3' * 41}"),
    "numeric ": ("NaN", "1e30"),
    "timestamp": ("2024-01-01 10:00", "2024-01-01 10:00:00.000001"),
    "timestamptz": ("2024-01-01 10:00+02", "2024-01-01 10:00+03"),
    "float8": ("NaN", "-Infinity"),
    "date ": ("infinity", "-infinity"),
    "timestamptz ": ("infinity", "2024-01-01 10:00Z"),
    "timetz": ("10:00+02", "10:00+03"),
    "interval": ("1 year 2 mons -3 days 04:05:06.5", "1 year 2 mons -3 days 04:05:06.500001"),
    "interval ": ("1 mon", "30 days"),
    "money": ("-1234.5", "1234.5"),
    "bytea": (r"\x00ff", r"\x00fe"),
    "jsonb": ('{"n": 12345678901234567890.1}', '{"n": 12345678901234567890.2}'),
    "jsonb ": ('"1"', "1"),
    "inet": ("10.0.0.1", "10.0.0.1/8"),
    "cidr": ("10.0.0.0/8", "10.0.0.0/9"),
    "macaddr": ("08:00:2b:01:02:03", "08:00:2b:01:02:04"),
    "bit(3)": ("001", "010"),
    "int4range": ("[1,5)", "[1,5]"),
    "point": ("(1,2)", "(2,1)"),
    "xml": ("<a/>", "<b/>"),
    "int[]": ("{1,NULL}", "{NULL,1}"),
    "int[] ": ("{{1,2},{3,4}}", "{1,2,3,4}"),
    "text[]": (r'{"a,b","NULL","\"",""}', r'{"a,b",NULL,"\"",""}'),
    "text[] ": ("{}", "{007}"),
    "numeric[]": ("{1.50,NaN}", "{1.51,NaN}"),
    "float8[]": ("{1e-7,1e30}", "{1e-7,1e31}"),
    "boolean[]": ("{t,f}", "{t,t}"),
    "timestamptz[]": ('{"2024-01-01 10:00+02"}', '{"2024-01-01 10:00+03"}'),
    "bytea[]": (r'{"\\x61"}', r'{"\\xff"}'),
    "jsonb[]": (r'{"{\"a\": 1}"}', r'{"{\"a\": 2}"}'),
    "inet[]": ("{10.0.0.1}", "{10.0.0.2}"),
}
MARIADB = SHARED | {
    "boolean ": ("2", "3"),
    "bigint unsigned": (str(2**64 - 1), str(2**64 - 2)),
    "time": ("100:00:00", "-100:00:00"),
    "mediumint": ("1", "2"),
    "year": ("2024", "2025"),
    "datetime(6)": ("2024-01-01 10:00", "2024-01-01 10:00:00.000001"),
    "timestamp NULL": ("2024-01-01 10:00", "2024-01-01 10:00:01"),
    "enum('a','b')": ("a", "b"),
    "set('a','b')": ("a", "a,b"),
    "blob": (b"\x00\xff", b"\x00\xfe"),
    "binary(2)": (b"a\x00", b"\x00a"),
    "inet6": ("::1", "::2"),
}
SQLITE = {name: SHARED[name] for name in ("bigint", "double precision", "text", "date", "json")} | {
    "numeric": ("1e-30", "1.1e-30"),
    "blob": (b"\x00\xff", b"\x00\xfe"),
}


def exported(database, table, path):
    with database.engine.connect() as connection, path.open("w", newline="") as file:
        cursor = connection.connection.cursor()
        if database.kind == "postgres":
            with cursor.copy(f"COPY {table} TO STDOUT (FORMAT csv, HEADER)") as lines:
                file.write(b"".join(lines).decode())
        else:
            cursor.execute(f"SELECT * FROM {table}")
            csv.writer(file).writerow(name for name, *_ in cursor.description)
            rows = (
                [rf"\x{v.hex()}" if isinstance(v, bytes) else v for v in row] for row in cursor.fetchall()
            )
            csv.writer(file).writerows(rows)
    return Files(path)


@pytest.fixture
def tables(database):
    """``a`` and its copy ``b``, and ``changed``, in which the first row has the values of the second."""
    cases = {"postgres": POSTGRES, "mariadb": MARIADB, "sqlite": SQLITE}[database.kind]
    names = {f"c{number}": type_ for number, type_ in enumerate(cases)}
    first, second = zip(*cases.values(), strict=True)
    marks = ", ".join(["?" if database.kind == "sqlite" else "%s"] * (len(cases) + 1))
    for table, values in {"a": first, "b": first, "changed": second}.items():
        database.execute(
            f"CREATE TABLE {table} (id int PRIMARY KEY, {', '.join(map(' '.join, names.items()))})"
        )
        with database.engine.connect() as connection:
            rows = [(1, *values), (2, *second), (3, *[None] * len(cases))]
            connection.exec_driver_sql(f"INSERT INTO {table} VALUES ({marks})", rows)
    return names, *(Table(table, conn_id=database.conn_id) for table in ("a", "b", "changed"))


def faults(names, *checks, **options):
    report = run_checks(checks, **options)
    return {
        (names.get(i.field, i.message), i.kind.value, i.count) for i in report.issues if i.severity != "low"
    }


@ENGINES
def test_a_table_against_its_copies(tables, engine):
    names, a, b, changed = tables
    for other, differing in ((a, []), (b, []), (changed, names.values())):
        check = CrossSourceConsistency(a, other, on="id", columns=list(names))
        assert faults(names, check, engine=engine) == {(type_, "conflict", 1) for type_ in differing}


def test_a_table_against_its_export(database, tables, tmp_path):
    names, a, _, changed = tables
    export = exported(database, "a", tmp_path / "export.csv")
    for table, differing in ((a, []), (changed, names.values())):
        for sides in ((table, export), (export, table)):
            check = CrossSourceConsistency(*sides, on="id", columns=list(names))
            assert faults(names, check) == {(type_, "conflict", 1) for type_ in differing}


def test_a_table_fits_its_stored_baseline(tables, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    for _ in range(2):
        report = run_checks(SchemaDrift(tables[1]), persist=True)
        assert found(report) == []
    assert "no baseline" not in " ".join(report.coverage[0]["notes"])


def test_every_type_is_a_key(database, tables, tmp_path):
    names, a, _, changed = tables
    orphans = {(type_, "orphan", 1) for type_ in names.values()}
    for side, engine in ((a, "database"), (exported(database, "a", tmp_path / "export.csv"), None)):
        checks = [ReferentialIntegrity(side, changed, on=name) for name in names]
        assert faults(names, *checks, engine=engine) == orphans


@ENGINES
def test_an_average_keeps_every_digit(postgres, engine, tmp_path):
    postgres.execute("CREATE TABLE t (qty int); INSERT INTO t VALUES (1), (0), (0)")

    def query(value):
        return Query(f"SELECT 1 AS id, {value} AS mean FROM t", conn_id=postgres.conn_id)

    def compared(other, engine=engine, **options):
        check = CrossSourceConsistency(query("avg(qty)"), other, on="id", columns="mean", **options)
        return found(run_checks(check, engine=engine))

    conflict = [("conflict", "mean", 1)]
    assert compared(query("avg(qty) * 1.000")) == compared(query("CAST(avg(qty) AS float8)")) == []
    assert compared(query("avg(qty) + 1e-40")) == compared(query("max(qty)")) == conflict
    assert compared(query("CAST(avg(qty) AS numeric(5,2))")) == conflict
    assert compared(query("CAST(avg(qty) AS numeric(5,2))"), tolerance=0.004) == []
    assert compared(query("round(avg(qty), 2)"), tolerance=0.003) == conflict
    assert compared(exported(postgres, "(SELECT 1 id, avg(qty) mean FROM t)", tmp_path / "a.csv"), None) == []


@ENGINES
def test_other_spellings_in_one_database(postgres, engine):
    def query(values):
        return Query(f"SELECT * FROM (VALUES ({values})) v(id, doc, span, cost)", conn_id=postgres.conn_id)

    one = query(r"""'ab'::char(6), '{"b":1.50, "a":"\u00e4"}'::json, '1 day'::interval, 1234.5::money""")
    other = query("""'ab '::text, '{"a":"\u00e4","b":1.5}'::jsonb, '24:00'::interval, 1234.500""")
    check = CrossSourceConsistency(one, other, on="id", columns=["doc", "span", "cost"], complete=True)
    assert found(run_checks(check, engine=engine)) == []


def test_the_types_of_a_querys_results_are_used(database, tmp_path):
    database.execute("CREATE TABLE t (qty int)", "INSERT INTO t VALUES (1), (2)")

    def query(mean):
        sql = f"SELECT count(*) AS n, {mean} AS mean, max('007') AS code FROM t"
        return Query(sql, conn_id=database.conn_id)

    others = [(query("sum(qty) / 2.00"), []), (source(tmp_path / "a.csv", "n,mean,code\n2,1.5000,007"), [])]
    others.append((source(tmp_path / "b.csv", "n,mean,code\n2,1.51,7"), ["code", "mean"]))
    for other, differing in others:
        check = CrossSourceConsistency(query("avg(qty)"), other, on="n", columns=["mean", "code"])
        assert found(run_checks(check)) == [("conflict", name, 1) for name in differing]


def test_the_deepest_comparison_fits_the_parser_of_sqlite(sqlite):
    sqlite.execute(
        "CREATE TABLE t (k text, a text, b text)",
        "INSERT INTO t VALUES ('1', '1', '1'), ('1', '1', '1'), (NULL, '1', '2'), ('2', '1', '1,5')",
    )
    for type_ in ("float", "decimal"):
        contract = dict.fromkeys("kab", f"{type_} decimal_mark ','")
        table = Table("t", conn_id=sqlite.conn_id, contract=contract)
        check = CrossSourceConsistency(table, table, on="k", columns={"a": "b"}, complete=True, tolerance=0.1)
        reports = [found(run_checks(check, engine=engine)) for engine in ("database", "embedded")]
        assert reports[0] == reports[1]
        assert ("conflict", "a", 2) in reports[0]


def test_mariadb_json_is_equal_whatever_it_escapes(mariadb):
    mariadb.execute(
        "CREATE TABLE t (id int, a json, b json)",
        """INSERT INTO t VALUES (1, '{"x": "\u00e4", "y": 1.0}', '{"y":1,"x":"\\\\u00e4"}')""",
    )
    table = Table("t", conn_id=mariadb.conn_id)
    assert found(run_checks(CrossSourceConsistency(table, table, on="id", columns={"a": "b"}))) == []


def test_a_table_against_files_of_other_formats(postgres, tmp_path):
    postgres.execute(
        "CREATE TABLE t (id int, doc jsonb, seen timestamptz[], span interval)",
        """INSERT INTO t VALUES (1, '{"a": 1.5, "b": ["x"]}', '{2024-01-01 10:00Z}', '26:00')""",
        "INSERT INTO t VALUES (2, NULL, '{}', '0')",
    )
    parquet = {
        "id": [1, 2],
        "doc": [{"b": ["x"], "a": 1.5}, None],
        "seen": pa.array([[datetime(2024, 1, 1, 10, tzinfo=UTC)], []], pa.list_(pa.timestamp("ns", "UTC"))),
        "span": [timedelta(hours=26), timedelta()],
    }
    lines = (
        '{"id": 1, "doc": {"b": ["x"], "a": 15e-1}, "seen": ["2024-01-01T12:00+02"], "span": "P1DT2H"}\n'
        '{"id": 2, "doc": null, "seen": [], "span": "PT0S"}'
    )
    cells = 'id,doc,seen,span\n1,"{""b"":[""x""],""a"":1.50}","[""2024-01-01 10:00Z""]",1 days 02:00:00'
    cells += "\n2,,[],0:00"
    for name, content in {"a.parquet": parquet, "a.jsonl": lines, "a.csv": cells}.items():
        sides = Table("t", conn_id=postgres.conn_id), source(tmp_path / name, content)
        assert (
            found(run_checks(CrossSourceConsistency(*sides, on="id", columns=["doc", "seen", "span"]))) == []
        )
