"""How findings name their sources and rows, and when two checks share one."""

import csv
import json

import pytest

from airflow_provider_drift import (
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    Report,
    Table,
    run_checks,
)
from tests.support.gates import only, source, write

ORDERS = Contract("orders", {"order_id": "bigint", "customer": "bigint"}, primary_key="order_id")


@pytest.mark.parametrize(
    ("paths", "labels"),
    [
        (("in/new/payment.csv", "in/old/payment.csv"), ("new/payment", "old/payment")),
        (("a/in/payment.csv", "b/in/payment.csv"), ("a/in/payment", "b/in/payment")),
        (("payment.csv", "payment.txt"), ("payment.csv", "payment.txt")),
    ],
)
def test_files_of_one_stem_are_told_apart(tmp_path, paths, labels):
    sides = write(tmp_path / paths[0], "id\n1\n2\n"), write(tmp_path / paths[1], "id\n1\n")
    report = run_checks(ReferentialIntegrity(*sides, on="id"))
    assert only(report).message == "{}.id: 1 of 2 rows has no match in {}.id: 2.".format(*labels)
    assert all(f"referential_integrity on {label} " in str(report) for label in labels)


def test_one_file_declared_twice_is_one_source(tmp_path):
    path = write(tmp_path / "staff.csv", "id,boss\n1,2\n")
    report = run_checks(ReferentialIntegrity(path, Files(path, delimiter=","), on={"boss": "id"}))
    assert only(report).message == "staff.boss: 1 of 1 row has no match in staff.id: 2."


@pytest.mark.parametrize("engine", [None, "embedded"])
def test_tables_of_one_name_are_told_apart(sqlite, postgres, engine):
    for database, rows in ((sqlite, "(1010, 1), (1011, 2)"), (postgres, "(7, 2)")):
        database.execute("CREATE TABLE payment (nr bigint primary key, id bigint)")
        database.execute(f"INSERT INTO payment VALUES {rows}")
    ours, theirs = (Table("payment", conn_id=database.conn_id) for database in (sqlite, postgres))
    report = run_checks(ReferentialIntegrity(ours, theirs, on="id"), engine=engine)
    issue = only(report)
    assert (
        issue.message
        == f"{ours.conn_id}:payment.id: 1 of 2 rows has no match in {theirs.conn_id}:payment.id: 1."
    )
    assert [pinned["conn_id"] for pinned in report.manifest.values()] == [ours.conn_id, theirs.conn_id]
    assert "nr=1010  id='1'" in str(report)
    later = Table("payment", conn_id=ours.conn_id, where="nr > 1010")
    issue = only(run_checks(ReferentialIntegrity(ours, later, on="id"), engine=engine))
    assert (issue.record_id, issue.message) == (
        "1010",
        "payment.id: 1 of 2 rows has no match in payment#2.id: 1.",
    )


@pytest.mark.parametrize("name", ["o.csv", "o.jsonl", "o.parquet"])
@pytest.mark.parametrize("beside", ["nothing", "validation", "evidence"])
def test_a_sample_is_named_by_its_own_key(tmp_path, name, beside):
    for day in range(2):
        rows = [{"order_id": 1000 * day + n, "customer": 1 if n in (10, 990) else 2} for n in range(1000)]
        content = {
            "o.csv": "order_id,customer\n" + "".join("{order_id},{customer}\n".format(**row) for row in rows),
            # Padded to several blocks.
            "o.jsonl": "\n".join(json.dumps(row).ljust(2500) for row in rows),
            "o.parquet": {column: [row[column] for row in rows] for column in rows[0]},
        }
        write(tmp_path / "in" / f"{day}{name}", content[name])
    orders, evidence = Files(tmp_path / "in", contract=ORDERS), tmp_path / "evidence.csv"
    known = write(tmp_path / "known.csv", "customer\n2\n")
    check = ReferentialIntegrity(
        orders, known, on="customer", evidence=evidence if beside == "evidence" else None
    )
    report = run_checks([check, DatatypeValidation(orders)] if beside == "validation" else check)
    keys = ["10", "990", "1010", "1990"]
    assert [(s["key_name"], s["key"], s["values"]) for s in only(report).samples] == [
        ("order_id", key, {"customer": "1"}) for key in keys
    ]
    assert "order_id=1010  customer='1'" in str(Report.from_dict(report.to_dict()))
    if beside == "evidence":
        rows = csv.DictReader(evidence.read_text("utf-8-sig").splitlines())
        assert sorted((row["key"], row["value"]) for row in rows) == [(key, "1") for key in sorted(keys)]


def test_a_bad_value_and_an_item_of_a_list_are_named_by_their_row(tmp_path):
    contract = Contract("o", {"shop": "int", "nr": "int", "skus": "list<int>"}, primary_key=["shop", "nr"])
    known = write(tmp_path / "known.csv", "id\n1\n")
    orders = source(
        tmp_path / "o.parquet", {"shop": ["1", "x"], "nr": [7, 8], "skus": [[1, 5], []]}, contract
    )
    checks = [ReferentialIntegrity(orders, known, on={name: "id"}) for name in ("shop", "skus[]")]
    assert [(i.kind, i.samples[0]["key_name"], i.record_id) for i in run_checks(checks).issues] == [
        ("invalid_value", "shop,nr", "x,8"),
        ("orphan", "shop,nr", "1,7"),
    ]


def test_a_join_key_that_stands_in_has_its_name(tmp_path):
    sides = (source(tmp_path / f"{v}.csv", f"k,v\n1,{v}\n", {"k": "int", "v": "int"}) for v in ("x", "2"))
    assert "k=1  v='x'" in str(run_checks(CrossSourceConsistency(*sides, on="k", columns="v")))


@pytest.mark.parametrize(("key", "sensitive"), [("1010", "order_id"), ("123-45-6789", "note")])
def test_an_own_key_gives_no_secret_away(tmp_path, key, sensitive):
    orders = source(tmp_path / "o.csv", f"order_id,customer,note\n{key},1,x\n", ORDERS, sensitive=sensitive)
    report = run_checks(
        ReferentialIntegrity(orders, write(tmp_path / "c.csv", "customer\n2\n"), on="customer")
    )
    assert key not in str(only(report).to_dict()).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("options", "kind"),
    [({}, "orphan"), ({"severities": {"orphan": "low"}}, "unmatched"), ({"severity": "low"}, "orphan")],
)
@pytest.mark.parametrize("order", [1, -1])
def test_another_check_cannot_hide_rows_without_a_partner(tmp_path, options, kind, order):
    sides = write(tmp_path / "a.csv", "k,n,v\n1,1,1\n2,2,2\n"), write(tmp_path / "b.csv", "k,n,v\n1,1,1\n")
    evidence = tmp_path / "out" / "evidence.csv"
    checks = [
        CrossSourceConsistency(*sides, on=["k", "n"], columns="v", evidence=evidence),
        ReferentialIntegrity(*sides, on=["n", "k"], evidence=evidence, **options),
    ]
    report = run_checks(checks[::order])
    assert (report.blocked, only(report).kind, only(report).severity) == (True, kind, "critical")
    assert len(evidence.read_text().splitlines()) == 2
