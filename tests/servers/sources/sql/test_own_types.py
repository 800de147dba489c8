"""A table as a contract takes just the values that the database itself stores unchanged."""

import csv
from decimal import Decimal

import pytest
from sqlalchemy.exc import DBAPIError

from airflow_provider_drift import DatatypeValidation, SchemaDrift, Split, Table, run_checks
from tests.support.gates import found, source

MACS = ["08:00:2b:01:02:03", "08-00-2B-01-02-03", "0800.2b01.0203", "08002b:010203", "08002b010203"]
# For each type, text that it takes, text that it refuses, and text that it changes.
POSTGRES = {
    "jsonb": (['{"a": [1]}', "1", '"x"'], ["{broken", "x", r'"\u0000"'], []),
    "json": (["[]"], ["{broken"], []),
    "interval": (
        [
            *("1 day", "2 Hours 30 minutes", "1 year 2 mons -3 days +04:05:06.5", "@ 3 days ago", "1-2"),
            *(
                "P1Y2M3DT4H5M6.5S",
                "PT-5M",
                "100:00",
                "5",
                "1.5 weeks",
                "1 day, 2:00:00",
                "1h30m",
                "3 4:05:06",
            ),
        ],
        ["soon", "1 fortnight", "1 day 2 days", "P", "ago", "10:61", "9999999999 years"],
        ["00:00:00.0000001"],
    ),
    "inet": (
        ["10.0.0.1", "10.0.0.1/8", "::1", "::", "2001:db8::/32", "::ffff:1.2.3.4", "1:2:3:4:5:6:7:8"],
        ["nowhere", "256.0.0.1", "10.0.0.1/33", "1::2::3", "1:2:3:4:5:6:7:8:9", "10.0.0"],
        [],
    ),
    "macaddr": (MACS, ["nowhere", "08:00:2b:01:02", "08:00:2b:01:02:0g"], []),
    "macaddr8": (["08:00:2b:01:02:03:04:05", MACS[0]], ["08:00:2b:01:02:03:04"], []),
    "money": (["12.5", "$1,000.00", "-$3.00", "($4.50)"], ["lots", "9" * 18], ["1.005", "12,50"]),
    "bit(3)": (["101"], ["10", "1011", "102"], []),
    "varbit(3)": (["1", "101"], ["1011"], []),
    "int[]": (["{1,2}", "{}", "{ 1 , NULL }", '{"3"}'], ["{1,x}", "{1,", "{1,,2}", "{3000000000}", "1"], []),
    "int[][]": (["{{1,2},{3,4}}"], ["{{1,x}}"], []),
    "varchar(3)[]": ([r'{a,"b,c","\"\\"}'], ["{abcd}"], []),
    "mood[]": (["{ok}"], ["{so-so}"], []),
    "short": (["abc"], ["abcd"], []),
    "timestamp(0)": (["2024-01-01 10:00:01", "2024-01-01 10:00:01.000"], [], ["2024-01-01 10:00:01.5"]),
    "timestamptz(3)": (["2024-01-01 10:00:01.123+02"], [], ["2024-01-01 10:00:01.1234+02"]),
    "time(1)": (["10:00:00.5"], [], ["10:00:00.55"]),
    "timetz": (["10:00:00+02"], ["noon"], []),
    "numeric": (["9" * 50, f"0.{'3' * 40}", "1e-30", "1.50"], ["many", "1.2.3"], []),
    "numeric(50,2)": (["9" * 48], ["9" * 49, "x"], ["0.005"]),
    "text": (["a"], ["a\0b"], []),
    "bytea": ([r"\x00ff", "abc"], [], []),
}
PARTLY_JUDGED = {
    "cidr": (["10.0.0.0/8", "10.1/16", "10.1.2.128/25", "2001:db8::/32"], ["nowhere", "10.0.0.1/8"], []),
    "int4range": (["[1,5)", "empty", "(,)"], ["1 to 5"], []),
    "tsvector": (["a b"], [], []),
    "positive": (["1"], ["x"], []),
}
MARIADB = {
    "year": (["1901", "2155", "0000"], ["1900", "2156", "soon"], ["24"]),
    "set('a','b c','d.')": (["a", "a,b c,d."], ["e", "a,e", "dx"], []),
    "tinytext": (["x" * 255, "\u00e4" * 127], ["x" * 256, "\u00e4" * 128], []),
    "text": (["x" * 65535], ["\u00e4" * 32768], []),
    "tinytext character set latin1": (["\u20ac" * 255], ["x" * 256, "\u0142"], []),
    "varchar(5) character set utf8mb3": (["\u0142"], ["\U0001f600"], []),
    "tinyblob": (["x" * 255], ["x" * 256], []),
    "binary(2)": (["ab"], ["abc"], ["a"]),
    "mediumint": (["-8388608"], ["8388608"], []),
    "decimal(5,2) unsigned": (["1.5"], ["-1"], ["1.005"]),
    "decimal(65,30)": (["9" * 35], ["9" * 36], [f"0.{'1' * 31}"]),
    "json": (['{"a": 1}'], ["{broken"], []),
    "timestamp NULL": (["2024-01-01 10:00:00"], ["1969-12-30 00:00:00", "2040-01-01 00:00:00"], []),
    "datetime": (["1500-01-01 10:00:00"], [], ["2024-01-01 10:00:00.5"]),
    "time(3)": (["10:00:00.125"], [], ["10:00:00.1255"]),
    "inet6": (["::1"], ["nowhere"], []),
}
TYPES = (
    "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN short AS varchar(3); "
    "CREATE DOMAIN positive AS int CHECK (VALUE > 0)"
)


def is_taken(database, column, text):
    try:
        with database.engine.connect() as connection:
            connection.exec_driver_sql(f"INSERT INTO t ({column}) VALUES (%s)", (text,))
    except DBAPIError:
        return False
    return True


@pytest.fixture(params=[("postgres", POSTGRES), ("postgres", PARTLY_JUDGED), ("mariadb", MARIADB)])
def target(request):
    database, cases = request.getfixturevalue(request.param[0]), request.param[1]
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(cases))
    database.execute(*[TYPES] * (database.kind == "postgres"), f"CREATE TABLE t (id int UNIQUE, {columns})")
    return database, cases


def rows_of(cases):
    columns = [[*good, *refused, *changed] for good, refused, changed in cases.values()]
    depth = max(map(len, columns))
    return list(zip(range(depth), *([*texts, *[None] * depth][:depth] for texts in columns), strict=True))


def assert_blocks_the_bad(report, cases):
    types, flagged = list(cases), {}
    assert {issue.kind for issue in report.issues} == {"invalid_value"}, str(report)
    for issue in report.issues:
        rows = flagged.setdefault(types[int(issue.field[1:].rstrip("[]"))], set())
        rows.update(int(sample["key"]) for sample in issue.samples)
    assert flagged == {
        type_: set(range(len(good), len(good) + len(refused + changed)))
        for type_, (good, refused, changed) in cases.items()
        if refused + changed
    }


def test_a_file_is_judged_as_the_table_would(target, tmp_path):
    database, cases = target
    for number, (type_, (good, refused, changed)) in enumerate(cases.items()):
        taken = [text for text in good + refused + changed if is_taken(database, f"c{number}", text)]
        assert (type_, taken) == (type_, good + changed)
    names = ["id", *(f"c{n}" for n in range(len(cases)))]
    file = source(tmp_path / "new.parquet", dict(zip(names, zip(*rows_of(cases), strict=True), strict=True)))
    table = Table("t", conn_id=database.conn_id)
    report = run_checks(DatatypeValidation(file, inherit=table), samples=20)
    assert_blocks_the_bad(report, cases)
    notes = " ".join(report.coverage[0]["notes"])
    assert report.coverage[0]["status"] == ("partial" if cases is PARTLY_JUDGED else "complete")
    assert all(type_ in notes for type_ in cases) or cases is not PARTLY_JUDGED
    # What the table took fits it, whichever way it is read.
    itself = Table("t", conn_id=database.conn_id, contract=table)
    for engine in (None, "embedded"):
        assert found(run_checks([SchemaDrift(itself), DatatypeValidation(itself)], engine=engine)) == []


def test_a_staging_table_is_judged_alike_in_the_database(target):
    database, all_cases = target
    # JSON and arrays need the embedded engine, and PostgreSQL cannot stage a NUL.
    cases = {t: c for t, c in all_cases.items() if "json" not in t and "[" not in t and c != POSTGRES["text"]}
    columns = [f"c{n} {type_}" for n, type_ in enumerate(cases)]
    staged = [f"c{n} {'text' if database.kind == 'postgres' else 'longtext'}" for n in range(len(cases))]
    database.execute(
        f"CREATE TABLE flat (id int UNIQUE, {', '.join(columns)})",
        f"CREATE TABLE staged (id int PRIMARY KEY, {', '.join(staged)})",
    )
    with database.engine.connect() as connection:
        connection.exec_driver_sql(f"INSERT INTO staged VALUES (%s{', %s' * len(cases)})", rows_of(cases))
    staged, flat = (Table(name, conn_id=database.conn_id) for name in ("staged", "flat"))
    report = run_checks(DatatypeValidation(staged, inherit=flat), engine="database", samples=20)
    assert_blocks_the_bad(report, cases)


def test_long_numbers_repeat_and_are_not_lost_by_a_split(postgres, tmp_path):
    postgres.execute("CREATE TABLE t (n numeric UNIQUE)")
    table, long = Table("t", conn_id=postgres.conn_id), "1" * 30
    file = source(tmp_path / "a.csv", f"n\n{long}\n{long}.0\n{long}1\n")
    assert found(run_checks(DatatypeValidation(file, inherit=table))) == [("duplicate_key", "n", 2)]
    file = source(tmp_path / "b.csv", "\n".join(["n", long, *map(str, range(20))]))
    split = Split(tmp_path / "good.csv", tmp_path / "bad.csv")
    assert found(run_checks(DatatypeValidation(file, inherit=table, split=split))) == [
        ("invalid_value", "n", 1)
    ]
    assert long in (tmp_path / "bad.csv").read_text()


@pytest.mark.parametrize(
    ("kind", "type_", "texts"),
    [
        ("mariadb", "varchar(5)", ["Ab", "aB ", "b"]),
        ("postgres", "char(5)", ["a", "a ", "A"]),
        ("postgres", "interval", ["1 day", "24:00", "1:00"]),
        ("postgres", "numeric(50,2)", ["1.5", "1.50", "2"]),
    ],
)
def test_a_key_repeats_where_the_table_finds_that_it_does(request, kind, type_, texts, tmp_path):
    database = request.getfixturevalue(kind)
    rows = "'), ('".join(texts)
    database.execute(
        f"CREATE TABLE t (k {type_} UNIQUE)", "CREATE TABLE s (k text)", f"INSERT INTO s VALUES ('{rows}')"
    )
    assert [is_taken(database, "k", text) for text in texts] == [True, False, True]
    database.execute("DELETE FROM t")
    target, staged = (Table(name, conn_id=database.conn_id) for name in "ts")
    for batch in (staged, source(tmp_path / "a.parquet", {"k": texts})):
        assert found(run_checks(DatatypeValidation(batch, inherit=target))) == [("duplicate_key", "k", 2)]


def test_a_key_that_is_left_out_repeats_its_default(database, tmp_path):
    database.execute(
        "CREATE TABLE t (id int, tenant varchar(5) DEFAULT 'x', UNIQUE (tenant, id))",
        "CREATE TABLE staged (id int)",
        "INSERT INTO staged VALUES (1), (1), (2)",
    )
    target, staged = (Table(name, conn_id=database.conn_id) for name in ("t", "staged"))
    records = [{"id": 1}, {"id": 1, "tenant": "x"}, {"id": 1, "tenant": "y"}]
    for batch in (staged, source(tmp_path / "a.csv", "id\n1\n1\n2"), source(tmp_path / "a.jsonl", records)):
        assert ("duplicate_key", "tenant,id", 2) in found(
            run_checks(DatatypeValidation(batch, inherit=target))
        )


def test_a_split_fills_literal_defaults_and_leaves_the_rest_to_the_database(database, tmp_path):
    serial = {"postgres": "bigserial", "mariadb": "bigint AUTO_INCREMENT", "sqlite": "integer"}[database.kind]
    database.execute(
        f"CREATE TABLE t (id {serial} PRIMARY KEY, a int, qty numeric(5,1) NOT NULL DEFAULT -1.5, "
        "note varchar(9) DEFAULT 'it''s', ok boolean DEFAULT TRUE, seen timestamp DEFAULT CURRENT_TIMESTAMP)"
    )
    file = source(tmp_path / "a.jsonl", [{"a": 1}, {"a": 2, "qty": 3, "note": "x", "ok": False}])
    split = Split(tmp_path / "good.csv", tmp_path / "bad.csv")
    report = run_checks(DatatypeValidation(file, inherit=Table("t", conn_id=database.conn_id), split=split))
    assert not report.blocked
    first = next(csv.DictReader((tmp_path / "good.csv").read_text().splitlines()))
    assert (list(first), Decimal(first["qty"]), first["note"]) == (["a", "qty", "note", "ok"], -1.5, "it's")
    assert first["ok"] in ("true", "1")
