"""``run_load`` on each database. What the table holds is read with plain SQL."""

import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_drift import (
    Column,
    ConfigError,
    Contract,
    DatatypeValidation,
    Files,
    Query,
    ReferentialIntegrity,
    Rule,
    Split,
    Table,
    checked_files,
    run_checks,
    run_load,
)
from tests.support.gates import found, only, source, write

HEADER = "id,customer,amount\n"


@pytest.fixture
def shop(database):
    database.execute(
        "CREATE TABLE customers (id int PRIMARY KEY)",
        "INSERT INTO customers VALUES (1), (2)",
        "CREATE TABLE orders (id int PRIMARY KEY, customer int, amount decimal(8,2) NOT NULL, "
        "CONSTRAINT positive CHECK (amount > 0), FOREIGN KEY (customer) REFERENCES customers (id))",
        "INSERT INTO orders VALUES (1, 1, 5)",
    )
    return database


def orders(database, **options):
    return Table("orders", conn_id=database.conn_id, **options)


def held(database):
    return [(*row[:2], float(row[2])) for row in database.execute("SELECT * FROM orders ORDER BY id")]


def evidence(report):
    return {
        (issue.kind.value, issue.field): [(s["row"], *s["values"].values()) for s in issue.samples]
        for issue in report.issues
    }


def test_columns_go_by_name_and_a_batch_loads_once(shop, tmp_path):
    batch = source(tmp_path / "a.csv", 'amount;ID;customer\n"1,50";2;2\n"2,25";3;\n')
    report = run_load(batch, orders(shop))
    assert (report.blocked, report.loaded, report.to_dict()["loaded"]) == (False, 2, 2), str(report)
    assert str(report).endswith("Loaded 2 of 2 checked rows into orders (append).")
    for again in (batch, source(tmp_path / "copy.csv", (tmp_path / "a.csv").read_text())):
        report = run_load(again, orders(shop))
        assert (report.blocked, report.loaded) == (False, 0)
    assert held(shop) == [(1, 1, 5), (2, 2, 1.5), (3, None, 2.25)]

    shop.execute("DELETE FROM orders")
    assert run_load(batch, orders(shop)).loaded == 2


@pytest.mark.parametrize("loads", [True, False], ids=["load", "gate"])
def test_the_target_s_constraints_give_findings_with_rows(shop, tmp_path, loads):
    batch = source(tmp_path / "a.csv", HEADER + "2,1,1\n1,1,2\n3,9,3\n4,2,-4\n")
    target = orders(shop)
    report = run_load(batch, target) if loads else run_checks(DatatypeValidation(batch, inherit=target))
    assert report.blocked
    assert evidence(report) == {
        ("duplicate_key", "id"): [(2, "1")],
        ("orphan", "customer"): [(3, "9")],
        ("invalid_value", "amount"): [(4, "-4")],
    }
    assert held(shop) == [(1, 1, 5)]


def test_no_fault_hides_another_and_none_can_be_made_harmless(shop, tmp_path):
    batch = source(tmp_path / "a.csv", HEADER + "1,1,1\n2,1,x\n2,1,1\n")
    report = run_load(batch, orders(shop), severities={"invalid_value": "low", "duplicate_key": "low"})
    assert {issue.severity for issue in report.issues} == {"critical"}
    assert found(report) == [
        ("duplicate_key", "id (in the target)", 1),
        ("duplicate_key", "id", 2),
        ("invalid_value", "amount", 1),
    ]
    assert (report.loaded, held(shop)) == (0, [(1, 1, 5)])


def test_merge_updates_by_key_and_keeps_what_the_batch_lacks(shop, tmp_path):
    batch = source(tmp_path / "a.csv", "id,amount\n1,7\n2,8\n")
    assert not run_checks(DatatypeValidation(batch, inherit=orders(shop), mode="merge")).blocked
    report = run_load(batch, orders(shop), mode="merge", logical_date="2026-01-01")
    assert (report.loaded, report.load["updated"]) == (2, 1), str(report)
    assert held(shop) == [(1, 1, 7), (2, None, 8)]

    run_load(source(tmp_path / "b.csv", "id,amount\n1,9\n"), orders(shop), mode="merge")
    assert run_load(batch, orders(shop), mode="merge", logical_date="2026-01-01").loaded == 0
    assert held(shop)[0] == (1, 1, 9)


def test_merge_never_updates_the_row_of_another_unique_key(database, tmp_path):
    database.execute(
        "CREATE TABLE orders (id int PRIMARY KEY, code varchar(5) UNIQUE, amount int)",
        "INSERT INTO orders VALUES (1, 'a', 1), (2, 'b', 2)",
    )
    batch = source(tmp_path / "a.csv", "id,code,amount\n1,a,5\n3,b,6\n")
    assert evidence(run_load(batch, orders(database), mode="merge")) == {
        ("duplicate_key", "code"): [(2, "b")]
    }
    assert held(database) == [(1, "a", 1), (2, "b", 2)]


def test_replace_takes_the_selected_rows_and_no_others(shop, tmp_path):
    shop.execute("INSERT INTO orders VALUES (2, 2, 6), (3, 2, 7)")
    part = orders(shop, where="orders.customer = :who", parameters={"who": 2})
    report = run_load(source(tmp_path / "a.csv", HEADER + "3,2,1\n4,1,1\n1,2,1\n"), part, mode="replace")
    assert evidence(report) == {
        ("invalid_value", "customer"): [(2, "1")],
        ("duplicate_key", "id"): [(3, "1")],
    }
    assert found(run_load(source(tmp_path / "a.csv", HEADER + "4,1,1\n"), part, mode="replace")) == [
        ("invalid_value", "customer", 1)
    ]
    batch = source(tmp_path / "a.csv", HEADER + "3,2,1\n")
    assert run_load(batch, part, mode="replace").load["deleted"] == 2
    assert held(shop) == [(1, 1, 5), (3, 2, 1)]
    assert run_load(batch, orders(shop), mode="replace").loaded == 1
    assert held(shop) == [(3, 2, 1)]


def test_replace_does_not_cascade_into_other_tables(shop, tmp_path):
    shop.execute(
        "CREATE TABLE items (id int, FOREIGN KEY (id) REFERENCES orders (id) ON DELETE CASCADE)",
        "INSERT INTO items VALUES (1)",
    )
    with pytest.raises(ConfigError, match="would also change items"):
        run_load(source(tmp_path / "a.csv", HEADER + "1,1,1\n"), orders(shop), mode="replace")
    assert shop.execute("SELECT * FROM items") == [(1,)]


def test_rejects_go_to_a_table_and_load_once_they_are_mended(shop, tmp_path):
    contract = Contract("orders", {"id": "int", "customer": "int", "amount": "decimal(8,2) < 100"})
    batch = source(tmp_path / "a.csv", HEADER + "2,1,1\n3,9,1\n4,1,n/a\n5,1,500\n", contract)
    rejects = Table("rejects", conn_id=shop.conn_id)
    for loaded in (1, 0):
        report = run_load(batch, orders(shop), split=Split(rejected=rejects, max_rejected_share=0.9))
        assert (report.blocked, report.loaded) == (False, loaded), str(report)
    kept = "SELECT id, amount, _row, _column FROM rejects ORDER BY id"
    assert shop.execute(kept) == [
        ("3", "1", "2", "customer"),
        ("4", "n/a", "3", "amount"),
        ("5", "500", "4", "amount"),
    ]

    shop.execute("INSERT INTO customers VALUES (9)", "UPDATE rejects SET amount = '4' WHERE id = '4'")
    later = Table("rejects", conn_id=shop.conn_id, contract=contract)
    report = run_load(later, orders(shop), split=Split(rejected=rejects))
    assert (report.loaded, found(report)) == (2, [("invalid_value", "amount", 1)]), str(report)
    assert shop.execute(kept) == [("5", "500", "4", "amount")]
    assert [row[0] for row in held(shop)] == [1, 2, 3, 4]


def test_a_contract_gives_spellings_and_defaults_and_needs_its_columns(database, tmp_path):
    day = "text" if database.kind == "sqlite" else "date"
    database.execute(f"CREATE TABLE orders (id int, day {day}, state text, by_whom varchar(5) DEFAULT 'db')")
    fields = {
        "ID": "int",
        "Day": {"type": "date", "format": "%d.%m.%Y"},
        "state": {"type": "string", "default": "new"},
    }
    report = run_load(
        source(tmp_path / "a.csv", "by_whom,ID,Day\nx,1,02.03.2026\n", fields), orders(database)
    )
    assert [tuple(map(str, row)) for row in database.execute("SELECT * FROM orders")] == [
        ("1", "2026-03-02", "new", "db")
    ], str(report)
    wider = source(tmp_path / "b.csv", "ID,Day,state,tax\n2,02.03.2026,old,1\n", fields | {"tax": "int"})
    report = run_load(wider, orders(database))
    assert report.blocked
    assert "has no such column" in only(report).message


def test_every_value_arrives_as_it_was(database, tmp_path):
    types = {
        "sqlite": "text, blob, real, boolean, date, timestamp, timestamptz, time, text, json",
        "postgres": "text, bytea, float8, boolean, date, timestamp, timestamptz, time, numeric(30,10), jsonb",
        "mariadb": "text, blob, double, boolean, date, datetime(6), timestamp(6) NULL, time(6), "
        "decimal(30,10), json",
    }[database.kind].split(", ")
    names = [f"c{n}" for n in range(len(types))]
    database.execute(
        f"CREATE TABLE orders (id int, {', '.join(map(' '.join, zip(names, types, strict=True)))})"
    )
    rng = random.Random(7)
    pieces = ["", "'", '"', "\\", "\\.", "\\N", "NULL", "\n", "\r\t", ",", "%s", "é", "😀", " ", "');--"]
    rows = [
        [
            "".join(rng.choices(pieces, k=rng.randrange(4))),
            rng.randbytes(rng.randrange(4)),
            rng.uniform(-1, 1) * 10.0 ** rng.randrange(-300, 300),
            rng.random() < 0.5,
            date.fromordinal(rng.randrange(400_000, 3_000_000)),
            datetime(2026, 3, 29, 2, 30, 0, rng.choice([0, 1, 999_999])),
            datetime(2026, 3, 29, 2, 30, tzinfo=UTC),
            time(23, 59, 59, rng.choice([0, 5])),
            Decimal(rng.randrange(10 ** rng.randrange(1, 28))).scaleb(-10),
            json.dumps({"a": rng.choice(pieces)}),
        ]
        for _ in range(200)
    ] + [[None] * len(names)]
    data = pa.table(
        {"id": range(len(rows)), **dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))}
    )
    report = run_load(source(tmp_path / "a.parquet", data), orders(database))
    assert report.loaded == len(rows), str(report)

    def same(stored, given, name):
        if given is None or stored is None:
            return stored is given
        if name == "c9":
            return (json.loads(stored) if isinstance(stored, str) else stored) == json.loads(given)
        if isinstance(given, date | time) and (isinstance(stored, str) or name == "c7"):
            return type(given).fromisoformat(str(stored)) == given
        return (Decimal(stored) if name == "c8" else stored) in (
            given,
            name == "c6" and given.replace(tzinfo=None),
        )

    zone = ["SET time_zone = '+00:00'"] if database.kind == "mariadb" else []
    stored = database.execute(*zone, f"SELECT {', '.join(names)} FROM orders ORDER BY id")
    cells = [cell for pair in zip(stored, rows, strict=True) for cell in zip(*pair, names, strict=True)]
    assert [cell for cell in cells if not same(*cell)] == []


def test_a_query_on_the_same_database_loads_once_in_any_order(shop):
    def rows(order):
        sql = f"SELECT id + 10 AS id, id AS customer, 1 AS amount FROM customers ORDER BY id {order}"
        return Query(sql, conn_id=shop.conn_id)

    assert [run_load(rows(order), orders(shop)).loaded for order in ("ASC", "DESC")] == [2, 0]
    assert len(held(shop)) == 3


def test_an_append_refuses_what_would_double_rows(sqlite, tmp_path):
    sqlite.execute("CREATE TABLE orders (id int)")

    def load(path, day, **options):
        report = run_load(Files(tmp_path / path), orders(sqlite), logical_date=f"2026-01-0{day}", **options)
        return report.blocked, report.loaded, [issue.kind.value for issue in report.issues]

    write(tmp_path / "in/a.csv", "id\n1\n")
    assert [load("in", day) for day in (1, 1, 2)] == [
        (False, 1, []),
        (False, 0, []),
        (False, 0, ["repeated_batch"]),
    ]
    refused = (True, 0, ["repeated_batch"])
    write(tmp_path / "in/b.csv", "id\n2\n")
    assert load("in", 3) == refused
    write(tmp_path / "c.csv", "id\n1\n")
    assert load("c.csv", 4) == refused
    assert [load("c.csv", 4, allow_repeat=True)[1] for _ in range(2)] == [1, 0]
    write(tmp_path / "c.csv", "id\n1\n5\n")
    assert load("c.csv", 4) == refused
    assert sqlite.execute("SELECT id FROM orders") == [(1,), (1,)]


def test_checks_and_transforms_are_about_the_rows_that_load(sqlite, tmp_path):
    sqlite.execute("CREATE TABLE orders (id int, code text)")
    batch = source(tmp_path / "a.csv", "id,code\n1,a\nx,b\n", {"id": "int", "code": "string"})
    split = Split(tmp_path / "good.csv", tmp_path / "bad.csv", max_rejected_rows=1)
    checks = [DatatypeValidation(batch, split=split, columns={"code": Column(transform="upper(code)")})]
    orphans = ReferentialIntegrity(batch, source(tmp_path / "ids.csv", "id\n7\n"), on="id")
    assert run_load(batch, orders(sqlite), checks=[*checks, orphans]).blocked
    assert run_load(batch, orders(sqlite), checks=checks).loaded == 1
    assert sqlite.execute("SELECT * FROM orders") == [(1, "A")]
    assert (tmp_path / "good.csv").read_text().split() == ['"id","code"', '1,"A"']


def test_sqlite_is_not_left_to_round_or_replace(sqlite, tmp_path):
    sqlite.execute(
        "CREATE TABLE orders (id int PRIMARY KEY ON CONFLICT REPLACE, amount decimal(30,2))",
        "INSERT INTO orders VALUES (1, 1)",
    )
    for line, kind in (("2,12345678901234567890.12", "not_loaded"), ("1,2", "duplicate_key")):
        assert only(run_load(source(tmp_path / "a.csv", f"id,amount\n{line}\n"), orders(sqlite))).kind == kind
    assert sqlite.execute("SELECT * FROM orders") == [(1, 1)]


def test_what_only_postgres_can_tell_blocks_and_keeps_secrets(postgres, tmp_path):
    postgres.execute(
        "CREATE DOMAIN even AS int CHECK (VALUE % 2 = 0)",
        "CREATE TABLE orders (id even, ssn text, tags int[] CHECK (cardinality(tags) < 3))",
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF NEW.id = 4 THEN RETURN NULL; "
        "ELSIF NEW.id = 6 THEN RAISE 'bad %', NEW.ssn; END IF; RETURN NEW; END $$",
        "CREATE TRIGGER t BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION f()",
    )

    def load(id_, tags=(), **options):
        rows = [{"id": 2, "ssn": "a", "tags": [1]}, {"id": id_, "ssn": "hunter2", "tags": list(tags)}]
        return run_load(source(tmp_path / "a.jsonl", rows, **options), orders(postgres))

    assert found(load(3, [1, 2, 3])) == [("invalid_value", "id", 1), ("invalid_value", "tags", 1)]
    assert "counted 1 row for the 2" in only(load(4)).message
    report = load(6, sensitive="ssn")
    assert (only(report).kind, "hunter2" in str(report.to_dict())) == ("not_loaded", False)
    assert postgres.execute("SELECT * FROM orders") == []


def test_a_gate_writes_the_whole_batch_as_parquet_or_nothing(tmp_path):
    def gate(text):
        batch = source(tmp_path / "a.csv", text, {"id": "int"})
        return run_checks(DatatypeValidation(batch, write_to=tmp_path / "out"), severities={"id": "low"})

    (path,) = checked_files(gate("id\n1\n2\n"))
    assert pq.read_table(path).to_pydict() == {"id": [1, 2]}
    assert gate("id\n" + "1\n" * 50 + "x\n").blocked
    assert list((tmp_path / "out").iterdir()) == []


def test_a_rule_blocks_a_load_or_rejects_its_rows(shop, tmp_path):
    rules = {"cheap": "amount < 10 * id", "known": Rule("customer IS NOT NULL", severity="medium")}
    contract = Contract("a", {"id": "int", "customer": "int", "amount": "decimal(8,2)"}, rules=rules)
    batch = source(tmp_path / "a.csv", f"{HEADER}2,,3\n3,1,30\n", contract)
    assert run_load(batch, orders(shop)).blocked
    split = Split(rejected=tmp_path / "rejected.csv", max_rejected_rows=1)
    assert run_load(batch, orders(shop), split=split).loaded == 1
    assert held(shop) == [(1, 1, 5), (2, None, 3)]
