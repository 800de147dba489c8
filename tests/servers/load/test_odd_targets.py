"""Loads into tables, and from batches, that would lose a row or a value without a word."""

import json
from datetime import date

import openpyxl
import pyarrow as pa
import pytest

from airflow_provider_drift import (
    ConfigError,
    Contract,
    Files,
    Split,
    Table,
    recheck,
    run_load,
    store,
)
from tests.support.gates import found, only, source, write
from tests.support.workplace import empty_store, workplace  # noqa: F401


def table(database, name="t"):
    return Table(name, conn_id=database.conn_id)


def test_each_sheet_of_a_workbook_loads_once(sqlite, tmp_path):
    sqlite.execute("CREATE TABLE t (id int)")
    book = openpyxl.Workbook()
    for number in (1, 2):
        sheet = book.create_sheet(f"s{number}")
        sheet.append(["id"])
        sheet.append([number])
    book.save(path := tmp_path / "a.xlsx")
    for name in ("s1", "s2", "s1"):
        assert not run_load(Files(path, sheet=name), table(sqlite), logical_date="2026-01-01").blocked
    assert sqlite.execute("SELECT id FROM t") == [(1,), (2,)]


@pytest.mark.parametrize("rows", ["3,1", "2,1"])
def test_a_merge_lets_sqlite_replace_no_other_row(sqlite, tmp_path, rows):
    sqlite.execute(
        "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE ON CONFLICT REPLACE)",
        "INSERT INTO t VALUES (1, 1), (2, 2)",
    )
    report = run_load(source(tmp_path / "a.csv", f"id,code\n{rows}\n"), table(sqlite), mode="merge")
    assert found(report) == [("duplicate_key", "code", 1)]
    assert sqlite.execute("SELECT * FROM t") == [(1, 1), (2, 2)]


@pytest.mark.parametrize("contract", [None, Contract("c", {"id": "int", "v": "int"})])
@pytest.mark.parametrize(("mode", "column"), [("merge", "v int"), ("append", "v int DEFAULT (1 + 1)")])
def test_a_file_that_lacks_a_column_of_the_others_gives_no_wrong_null(
    sqlite, tmp_path, contract, mode, column
):
    sqlite.execute(f"CREATE TABLE t (id int PRIMARY KEY, {column})")
    write(tmp_path / "in/a.csv", "id,v\n1,1\n")
    write(tmp_path / "in/b.csv", "id\n2\n")
    report = run_load(Files(tmp_path / "in", contract=contract), table(sqlite), mode=mode)
    assert (report.blocked, only(report).kind) == (True, "missing_field")


def test_computed_columns_are_left_to_the_table_and_text_takes_nested_values(database, tmp_path):
    database.execute("CREATE TABLE t (id int, twice int GENERATED ALWAYS AS (id * 2) STORED, v text)")
    fields = {"id": "int", "twice": "int", "v": "list<int>"}
    report = run_load(
        source(tmp_path / "a.jsonl", [{"id": 1, "twice": 2, "v": [3]}], fields), table(database)
    )
    assert database.execute("SELECT * FROM t") == [(1, 2, "[3]")], str(report)
    assert "computes twice itself" in json.dumps(report.coverage)


@pytest.mark.parametrize(
    ("kind", "type_", "value"),
    [
        ("sqlite", "string", "007"),
        ("sqlite", "json", "12345678901234567890123"),
        ("mariadb", "float(5,2)", "1.239"),
        ("mariadb", "date", pa.scalar(4_000_000, pa.date32())),
        ("postgres", "name", "x" * 64),
        ("postgres", '"char"', "xy"),
    ],
)
def test_a_value_that_the_column_would_change_blocks(request, tmp_path, kind, type_, value):
    (database := request.getfixturevalue(kind)).execute(f"CREATE TABLE t (v {type_})")
    path, content = ("a.csv", f"v\n{value}\n") if isinstance(value, str) else ("a.parquet", {"v": [value]})
    assert run_load(source(tmp_path / path, content), table(database)).blocked
    assert database.execute("SELECT * FROM t") == []


def test_sqlite_keeps_a_contract_s_values_as_standard_text(sqlite, tmp_path):
    sqlite.execute("CREATE TABLE t (amount text, day text)")
    fields = {"amount": "decimal(30,2)", "day": {"type": "date", "format": "%d.%m.%Y"}}
    run_load(source(tmp_path / "a.csv", "amount;day\n1,50;02.03.2026\n", fields), table(sqlite))
    assert sqlite.execute("SELECT * FROM t") == [("1.50", str(date(2026, 3, 2)))]


def test_a_view_in_postgres_takes_rows(postgres, tmp_path):
    postgres.execute("CREATE TABLE base (id serial, v int)", "CREATE VIEW t AS SELECT v FROM base")
    assert run_load(source(tmp_path / "a.csv", "v\n7\n"), table(postgres)).loaded == 1
    assert postgres.execute("SELECT * FROM base") == [(1, 7)]


def test_two_targets_share_a_table_of_rejects_and_neither_is_one(sqlite, tmp_path):
    sqlite.execute("CREATE TABLE t (id int)", "CREATE TABLE u (id int)")
    batch = source(tmp_path / "a.csv", "id\n1\nx\n")

    def load(target, rejects):
        return run_load(
            batch, table(sqlite, target), split=Split(rejected=table(sqlite, rejects), max_rejected_rows=1)
        )

    with pytest.raises(ConfigError, match="the target itself"):
        load("t", "T")
    assert [load(name, "rejects").loaded for name in "tu"] == [1, 1]
    assert sqlite.execute("SELECT id FROM rejects") == [("x",), ("x",)]


@pytest.mark.usefixtures("workplace")
def test_a_clean_load_resolves_nothing_of_another_target(sqlite, tmp_path):
    sqlite.execute("CREATE TABLE t (id int CHECK (id < 5))", "CREATE TABLE u (id int)")
    batch = source(tmp_path / "a.csv", "id\n7\n")
    assert [run_load(batch, table(sqlite, name), persist=True).blocked for name in "tu"] == [True, False]
    assert len(store.fetch_issues(state="open")) == 1


@pytest.mark.usefixtures("workplace")
def test_a_recheck_neither_blames_a_loaded_batch_nor_clears_a_refused_one(sqlite, tmp_path):
    sqlite.execute("CREATE TABLE t (id int PRIMARY KEY, v string)", "INSERT INTO t VALUES (9, 'a')")
    run_load(source(tmp_path / "a.csv", "id,v,more\n1,a,1\n"), table(sqlite), persist=True)
    for _ in range(2):
        assert (recheck(by="ada").remaining, len(store.fetch_issues(state="open"))) == ([1], 1)

    run_load(source(tmp_path / "b.csv", "id,v\n2,007\n"), table(sqlite), persist=True)
    assert "running the load again" in recheck(2, by="ada").unchecked[2]

    run_load(source(tmp_path / "c.csv", "id,v\n9,a\n"), table(sqlite), persist=True)
    assert recheck(3, by="ada").remaining == [3]
    sqlite.execute("DELETE FROM t WHERE id = 9")
    assert recheck(3, by="ada").resolved == [3]
