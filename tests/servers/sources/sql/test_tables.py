import csv
import json
import logging

import pyarrow.parquet as pq
import pytest
from pydantic import BaseModel, field_validator

from airflow_provider_drift import (
    ConfigError,
    CrossSourceConsistency,
    DatatypeValidation,
    Query,
    ReferentialIntegrity,
    SchemaDrift,
    Table,
    run_checks,
)
from airflow_provider_drift.dialects.warehouses import TRINO
from tests.support.gates import found, only, source

ENGINES = pytest.mark.parametrize("engine", ["database", "embedded"])


@pytest.fixture
def orders(database):
    database.execute(
        "CREATE TABLE orders (OrderId integer PRIMARY KEY, note varchar(10), amount numeric(10,4), "
        "state varchar(5) NOT NULL DEFAULT 'new')",
        "INSERT INTO orders (OrderId, note, amount) VALUES (10, '5%', 1), (20, 'it''s', -2), (30, '', -3)",
    )
    return lambda **options: Table(
        "Orders" if database.kind != "mariadb" else "orders", **options, conn_id=database.conn_id
    )


def test_names_fold_and_sizes_count(orders):
    contract = {
        "OrderId": "int not null",
        "note": "varchar(20)",
        "amount": "decimal(10,2)",
        "state": "varchar(5)",
    }
    report = run_checks(SchemaDrift(orders(contract=contract)))
    assert found(report) == [("type_changed", "amount", 1), ("type_changed", "note", 1)]


@ENGINES
def test_where_binds_parameters_and_samples_name_the_primary_key(orders, engine, tmp_path):
    table = orders(
        contract={"amount": "decimal(10,4) >= 0"},
        where="note = :note OR note LIKE '5%' OR note IN :others -- :unused",
        parameters={"note": "it's", "others": ["x' OR '1' = '1"]},
    )
    report = run_checks(DatatypeValidation(table, evidence=tmp_path / "bad.csv"), engine=engine)
    assert (only(report).record_id, report.coverage[0]["rows"]) == ("20", 2)
    assert only(report).samples[0]["location"].lower() == "orders[orderid=20]"
    assert "note=it's" in report.manifest[table.name]["location"][0]
    assert len(list(csv.DictReader((tmp_path / "bad.csv").read_text().splitlines()))) == 1


@ENGINES
@pytest.mark.parametrize(
    ("where", "rows"),
    [("OrderId IN :none", 0), ("OrderId NOT IN :none", 3), ("NOT (note in :none)", 3)],
)
def test_nothing_is_in_an_empty_list(orders, engine, where, rows):
    table = orders(contract={"amount": "decimal(10,4) >= 0"}, where=where, parameters={"none": []})
    report = run_checks(DatatypeValidation(table, allow_empty=True), engine=engine)
    assert (report.coverage[0]["rows"], report.blocked) == (rows, bool(rows))


@ENGINES
def test_a_bare_null_in_a_query_fits_an_optional_field(database, orders, engine):
    query = Query("SELECT NULL AS n FROM orders", conn_id=database.conn_id, contract={"n": "int"})
    assert found(run_checks(DatatypeValidation(query), engine=engine)) == []


@ENGINES
def test_a_sensitive_primary_key_is_not_in_a_location(orders, engine):
    table = orders(contract={"OrderId": "int sensitive", "amount": "decimal(10,4) >= -2"})
    assert "30" not in json.dumps(only(run_checks(DatatypeValidation(table), engine=engine)).to_dict())


def test_a_condition_on_a_sensitive_column_shows_no_values(orders):
    where = "note IN (:wanted, '123-45-6789')"
    table = orders(contract={"note": "text sensitive"}, where=where, parameters={"wanted": "987-65-4321"})
    report = run_checks(DatatypeValidation(table))
    shown = json.dumps(report.manifest) + str(report)
    assert ("note IN" in shown, "123-45" in shown, "987-65" in shown) == (True, False, False)


@ENGINES
def test_a_query_has_a_schema_and_rows(database, orders, engine):
    query = Query(
        "SELECT OrderId AS id, amount FROM orders WHERE OrderId > %s;",
        parameters=[10],
        conn_id=database.conn_id,
        contract={"id": "int not null unique", "amount": "decimal(10,4) >= -2"},
    )
    checks = [SchemaDrift(query), DatatypeValidation(query)]
    checks.append(ReferentialIntegrity(orders(), query, on={"ORDERID": "id"}))
    assert found(run_checks(checks, engine=engine)) == [
        ("invalid_value", "amount", 1),
        ("orphan", "ORDERID", 1),
    ]


def test_a_file_must_fit_its_target_but_may_leave_out_a_default(orders, tmp_path):
    file = source(tmp_path / "new.csv", "orderid,note,amount\n1,eleven char,1\n1,a,1.00001\n,b,2\n")
    report = run_checks(DatatypeValidation(file, inherit=orders()))
    assert {(i.kind, i.field.lower()) for i in report.issues if i.severity == "critical"} == {
        ("invalid_value", "note"),
        ("invalid_value", "amount"),
        ("duplicate_key", "orderid"),
        ("null_value", "orderid"),
    }


def test_the_choice_of_engine_is_explained(orders, caplog, tmp_path):
    class Order(BaseModel):
        note: str

        @field_validator("note")
        @classmethod
        def has_text(cls, note):
            assert note
            return note

    with caplog.at_level(logging.INFO, "airflow_provider_drift"):
        report = run_checks([SchemaDrift(table := orders(contract=Order)), DatatypeValidation(table)])
    assert [entry["engine"] for entry in report.coverage] == ["database", "embedded"]
    assert "no rows moved" in caplog.text
    assert "pydantic" in " ".join(report.coverage[1]["notes"])
    assert ("invalid_value", "note", 1) in found(report)
    with pytest.raises(ConfigError, match="pydantic validators"):
        run_checks(DatatypeValidation(table), engine="database")
    with pytest.raises(ConfigError, match="one connection"):
        run_checks(
            ReferentialIntegrity(table, source(tmp_path / "a.csv", "note\na\n"), on="note"), engine="database"
        )


@ENGINES
def test_more_conflicts_than_are_held_are_counted(database, engine):
    values = ", ".join(f"({n}, {n}, 0)" for n in range(2500))
    database.execute("CREATE TABLE t (id integer, a integer, b integer)", f"INSERT INTO t VALUES {values}")
    table = Table("t", conn_id=database.conn_id)
    check = CrossSourceConsistency(table, table, on="id", columns={"a": "b"})
    assert found(run_checks(check, engine=engine)) == [("conflict", "a", 2499)]


def test_a_primary_key_proves_nothing_of_inherited_rows(postgres):
    postgres.execute(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE heir () INHERITS (t)",
        "INSERT INTO t VALUES (1); INSERT INTO heir VALUES (1)",
    )
    tables = [Table(name, conn_id=postgres.conn_id, contract={"id": "int unique"}) for name in ("t", "heir")]
    assert found(run_checks(list(map(DatatypeValidation, tables)))) == [("duplicate_key", "id", 2)]


def test_postgres_types_aliases_zones_and_arrays(postgres):
    postgres.execute(
        "CREATE DOMAIN code AS varchar(3) NOT NULL",
        "CREATE TABLE t (seen timestamp, zoned timestamptz, tags int4[], c code, doc jsonb, until date)",
        """INSERT INTO t VALUES (now(), now(), '{1,200}', 'a', '{"n": "x"}', 'infinity')""",
    )
    contract = {
        "seen": "timestamp",
        "zoned": "timestamp",
        "tags": "list<int <= 100>",
        "c": "varchar(3) not null",
    }
    table = Table(
        "public.t", conn_id=postgres.conn_id, contract=contract | {"doc.n": "int", "until": "date unique"}
    )
    assert found(run_checks(sources=table)) == [
        ("invalid_value", "doc.n", 1),
        ("invalid_value", "tags[]", 1),
        ("type_changed", "zoned", 1),
    ]


@ENGINES
@pytest.mark.parametrize(
    ("kind", "declared", "good", "bad"),
    [
        ("postgres", "numeric(5,2)", "1", ["'NaN'"]),
        ("mariadb", "date", "'2024-02-29'", ["'0000-00-00'", "'2024-00-01'", "'2023-02-29'"]),
        ("mariadb", "time", "'23:59'", ["'25:00'", "'-01:00'"]),
        ("sqlite", "integer", "1", ["'abc'", "1.5", "x'ff'"]),
    ],
)
def test_a_column_may_hold_what_its_type_does_not(request, kind, declared, good, bad, engine):
    database, rows = request.getfixturevalue(kind), "), (".join([good, *bad])
    lax = ["SET sql_mode = 'ALLOW_INVALID_DATES'"] * (kind == "mariadb")
    database.execute(*lax, f"CREATE TABLE t (x {declared})", f"INSERT INTO t VALUES ({rows})")
    table = Table("t", conn_id=database.conn_id, contract={"x": declared})
    assert found(run_checks(sources=table, engine=engine)) == [("invalid_value", "x", len(bad))]
    as_text = Table("t", conn_id=database.conn_id, contract={"x": "string min_length 1"})
    assert not run_checks(DatatypeValidation(as_text), engine=engine).blocked


@ENGINES
@pytest.mark.parametrize("declared", ["date", "timestamp", "timestamptz"])
def test_every_date_of_postgres_is_a_date(postgres, declared, engine):
    days = ["infinity", "-infinity", "0001-02-29 BC", "0001-02-28", "20244-01-01 10:00:00.5", "2024-01-01"]
    postgres.execute(
        f"CREATE TABLE a (x {declared}); CREATE TABLE b (x {declared})",
        *(f"INSERT INTO {table} VALUES ('{day}')" for table in "ab" for day in days),
        "INSERT INTO a VALUES ('0001-02-28 BC'), ('20245-01-01')",
    )
    a, b = (Table(name, conn_id=postgres.conn_id, contract={"x": f"{declared} unique"}) for name in "ab")
    report = run_checks([DatatypeValidation(a), ReferentialIntegrity(a, b, on="x")], engine=engine)
    assert found(report) == [("orphan", "x", 2)]


def test_any_other_hook_is_reflected_and_streamed(sqlite, monkeypatch):
    """SQLite stands in for a database without a driver of its own."""
    monkeypatch.setattr("airflow_provider_drift.sources.sql.session._DRIVERS", {})
    sqlite.execute("CREATE TABLE t (id bigint PRIMARY KEY, c varchar(5))", "INSERT INTO t VALUES (1, 'abc')")
    table = Table("t", conn_id=sqlite.conn_id, contract={"ID": "bigint", "c": "varchar(2)"})
    report = run_checks(sources=table)
    assert found(report) == [("invalid_value", "c", 1), ("type_changed", "c", 1)]
    assert {entry["engine"] for entry in report.coverage} == {"embedded"}


def test_a_warehouse_runs_key_checks_only_on_request(sqlite, monkeypatch):
    """SQLite stands in, since it can read the SQL that is written for Trino."""
    monkeypatch.setattr("airflow_provider_drift.sources.sql.session._DRIVERS", {})
    monkeypatch.setattr("airflow_provider_drift.dialects.warehouses.BY_CONN_TYPE", {"sqlite": TRINO})
    sqlite.execute(
        "CREATE TABLE t (a varchar(5), b varchar(5))", "INSERT INTO t VALUES ('x', 'x'), ('y', 'Y')"
    )
    table = Table("t", conn_id=sqlite.conn_id, contract={"a": "text", "b": "text"})
    for asked, used in ((None, "embedded"), ("database", "database")):
        report = run_checks(ReferentialIntegrity(table, table, on={"a": "b"}), engine=asked)
        assert (found(report), report.coverage[0]["engine"]) == ([("orphan", "a", 1)], used)
    with pytest.raises(ConfigError, match="only key checks"):
        run_checks(DatatypeValidation(table), engine="database")


def test_integers_are_read_from_every_page(postgres, monkeypatch):
    monkeypatch.setattr("airflow_provider_drift.sources.sql.postgres_rows._PAGES", 2)
    postgres.execute(
        'CREATE TABLE "t%" (id bigint PRIMARY KEY, n smallint)',
        'INSERT INTO "t%" SELECT i, NULLIF(i % 100, 0) - 2 FROM generate_series(1, 5000) i',
        'DELETE FROM "t%" WHERE id BETWEEN 1001 AND 3000',
    )
    table = Table('"t%"', conn_id=postgres.conn_id, contract={"n": "int not null >= 0"})
    report = run_checks(DatatypeValidation(table), engine="embedded")
    assert found(report) == [("invalid_value", "n", 30), ("null_value", "n", 30)]
    assert (report.coverage[0]["rows"], report.issues[0].samples[10]["key"]) == (3000, "3001")


@pytest.mark.parametrize("where", [None, "id % 3 <> 1"])
@pytest.mark.parametrize(
    "value",
    [
        "md5(i::text)::uuid",
        "'é,' || i",
        "repeat('x', CASE WHEN i = 2000 THEN 300 ELSE 1 END) || i",
        *(f"CASE WHEN i = 2000 THEN chr({mark}) ELSE i::text END" for mark in (25, 26, 30)),
        "CASE WHEN i = 1 THEN '' ELSE i::text END",
    ],
)
def test_texts_and_uuids_arrive_whole_from_every_page(postgres, monkeypatch, value, where):
    monkeypatch.setattr("airflow_provider_drift.sources.sql.postgres_rows._PAGES", 4)
    postgres.execute(
        f"CREATE TABLE t AS SELECT i AS id, CASE WHEN i % 7 > 0 THEN {value} END AS k "
        "FROM generate_series(1, 3000) i",
        "CREATE TABLE known AS SELECT k FROM t WHERE id % 100 > 0 AND k IS NOT NULL",
    )
    table = Table("t", conn_id=postgres.conn_id, where=where)
    # A query travels through COPY, so the two sides come by different ways.
    known = Query("SELECT DISTINCT k FROM known", conn_id=postgres.conn_id)
    report = run_checks(ReferentialIntegrity(table, known, on="k"), engine="embedded")
    orphans = sum(1 for i in range(100, 3001, 100) if i % 7 and (where is None or i % 3 != 1))
    assert found(report) == [("orphan", "k", orphans)]


def test_tables_and_files_of_many_blocks_are_read_in_turns(postgres, monkeypatch, tmp_path):
    monkeypatch.setattr("airflow_provider_drift.sources.sql.postgres_rows._PAGES", 1)
    postgres.execute(
        "CREATE TABLE a AS SELECT i AS id FROM generate_series(1, 20000) i",
        "CREATE TABLE b AS SELECT i AS id FROM generate_series(11, 20020) i",
    )
    for number in range(20):
        ids = "".join(f"{n}\n" for n in range(number * 1000 + 1, number * 1000 + 1000))
        (tmp_path / f"{number}.{'csv' if number % 2 else 'tsv'}").write_text(f"id\n{ids}")
    tables = [Table(name, conn_id=postgres.conn_id) for name in "ab"]
    report = run_checks([ReferentialIntegrity(table, tmp_path, on="id") for table in tables])
    assert found(report) == [("orphan", "id", 20), ("orphan", "id", 40)]


@pytest.mark.parametrize("engine", [None, "embedded"])
def test_a_float_is_spelled_alike_whichever_database_holds_it(database, engine):
    database.execute("CREATE TABLE t (x double precision)", "INSERT INTO t VALUES (100000), (1.5)")
    table = Table("t", conn_id=database.conn_id, contract={"x": "varchar(6)"})
    assert found(run_checks(DatatypeValidation(table), engine=engine)) == [("invalid_value", "x", 1)]


@pytest.mark.parametrize("engine", ["database", "embedded"])
def test_a_bad_key_is_written_once_to_evidence_that_two_checks_share(postgres, engine, tmp_path):
    postgres.execute("CREATE TABLE t (k text)", "INSERT INTO t VALUES ('1'), ('x'), (NULL)")
    table = Table("t", conn_id=postgres.conn_id, contract={"k": "int not null"})
    path = tmp_path / "evidence.parquet"
    checks = [
        DatatypeValidation(table, evidence=path),
        ReferentialIntegrity(table, table, on="k", evidence=path),
    ]
    run_checks(checks, engine=engine)
    assert sorted(pq.read_table(path)["kind"].to_pylist()) == ["invalid_value", "null_value"]


@ENGINES
@pytest.mark.parametrize(
    ("second", "more"),
    [
        (None, []),
        ("int >= 2", [("1", "below the minimum 2"), ("-5", "below the minimum 2")]),
        ("varchar(1)", [("-5", "too long for varchar(1)")]),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_shared_evidence_has_one_line_for_each_row_and_fault(database, engine, tmp_path, second, more, order):
    database.execute("CREATE TABLE t (k text)", "INSERT INTO t VALUES ('1'), ('x'), ('-5')")
    table = Table("t", conn_id=database.conn_id, contract={"k": "int >= 0"})
    path = tmp_path / "evidence.parquet"
    other = (
        DatatypeValidation(table, columns={"k": second}, evidence=path)
        if second
        else ReferentialIntegrity(table, table, on="k", evidence=path)
    )
    run_checks([DatatypeValidation(table, evidence=path), other][::order], engine=engine)
    lines = [(line["value"], line["reason"]) for line in pq.read_table(path).to_pylist()]
    assert sorted(lines) == sorted([("x", "not a valid int"), ("-5", "below the minimum 0"), *more])
