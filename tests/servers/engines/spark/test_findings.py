import json
import shutil
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pydantic
from deltalake import write_deltalake
from pyiceberg.catalog import load_catalog

from airflow_provider_drift import (
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    Delta,
    Files,
    Iceberg,
    ReferentialIntegrity,
    SchemaDrift,
    Spark,
    Split,
    Table,
    checked_files,
    run_checks,
)
from tests.support.gates import found, source, write


def test_each_file_is_read_in_its_own_way_and_no_damage_passes(tmp_path, alike):
    files = {
        "1.csv": "id,qty\n1,5\n2,x\n",
        "2.csv": "qty;id\n6;1\n",
        "3.csv": "id,qty\n4,1,1\n5,300\n",
        "4.csv": 'id,qty\n6,"1\n7,1\n',
        "5.jsonl": '{"id": 8, "qty": 1}\n{"id": 9,\n',
        "6.json": [{"id": 10, "qty": None, "more": 1}],
        "7.parquet": {"id": [11]},
        "8.csv": "",
    }
    for name, content in files.items():
        write(tmp_path / "in" / name, content)
    orders = Files(
        tmp_path / "in", contract=Contract("o", {"id": "bigint unique", "qty": "tinyint not null"})
    )
    assert found(alike(SchemaDrift(orders), DatatypeValidation(orders), samples=2)) == [
        ("duplicate_key", "id", 2),
        ("empty_source", None, 1),
        ("extra_field", "more", 1),
        ("invalid_value", "qty", 2),
        # The delimiter of 2.csv, and the order of its columns.
        *[("layout_changed", None, 1)] * 2,
        ("missing_field", "qty", 1),
        ("null_value", "qty", 1),
        ("unreadable", None, 3),
    ]


def test_values_of_every_type_compare_exactly(tmp_path, alike):
    wide, fine, big = pa.decimal128(38, 0), pa.decimal128(38, 20), 2**63
    # In each column the first row agrees and the second does not.
    pairs = {
        "big": (pa.array([big + 2048, big + 1], pa.uint64()), [float(big + 2048), float(big)]),
        "negative": ([-(2**62) - 1024, 2**53 + 1], [float(-(2**62) - 1024), float(2**53)]),
        "nan": ([float("nan"), float("nan")], [float("nan"), 1e20]),
        "zero": ([0.0, 1e-7], pa.array([-0.0, 0.1], pa.float32())),
        "digits": (pa.array([0, 10**30], wide), pa.array([Decimal(0), Decimal("1e-9")], fine)),
        "near": (pa.array([7, 7], wide), pa.array([7, 8], wide)),
        "clock": ([time(1, 2, 3), time(0, 0, 0, 500)], [time(1, 2, 4), time(23)]),
        # Half past two does not exist on that day in the server's zone.
        "gap": ([datetime(2024, 3, 10, 2, 30)] * 2, [datetime(2024, 3, 10, h, 30) for h in (2, 3)]),
        "day": ([date(1500, 2, 28), date(1, 1, 1)], [datetime(1500, 2, 28), datetime(1, 1, 1, 0, 0, 1)]),
        "bytes": ([b"\xff", b"\xff"], [b"\xff", b"a\\"]),
        "text": (["a\\n", "a\n"], ["a\\n", "a"]),
    }
    ours, theirs = (
        source(tmp_path / f"{side}.parquet", {"id": [1, 2]} | {n: pair[side] for n, pair in pairs.items()})
        for side in (0, 1)
    )
    tolerance = {"near": 0.5, "clock": timedelta(seconds=1), "gap": timedelta(minutes=1)}
    report = alike(CrossSourceConsistency(ours, theirs, on="id", columns=list(pairs), tolerance=tolerance))
    assert {issue.field: [s["row"] for s in issue.samples] for issue in report.issues} == {
        name: [2] for name in pairs
    }


def test_spark_writes_rejects_and_evidence_and_runs_a_models_validators(tmp_path, alike):
    class Order(pydantic.BaseModel):
        id: int
        items: list[int]

        @pydantic.field_validator("id")
        @classmethod
        def is_lucky(cls, value):
            if value == 13:
                raise ValueError("unlucky")
            return value

    write(tmp_path / "in" / "a.jsonl", [{"id": 1, "items": [1]}, {"id": 2, "items": [8, 1, 9]}])
    write(tmp_path / "in" / "b.jsonl", [{"id": n, "items": [7]} for n in (1, 13)] + [{"id": 3, "items": []}])
    orders = Files(tmp_path / "in", contract=Order)
    good, rejected, evidence = outputs = [tmp_path / f"{name}.jsonl" for name in ("good", "bad", "evidence")]
    items = source(tmp_path / "items.csv", "item\n1\n")
    report = alike(
        DatatypeValidation(
            orders, split=Split(good=good, rejected=rejected, max_rejected_share=1), evidence=evidence
        ),
        ReferentialIntegrity(
            orders, items, on={"items[]": "item"}, evidence=evidence, severities={"orphan": "low"}
        ),
        outputs=outputs,
    )
    assert found(report) == [("invalid_value", "id", 1), ("orphan", "items[]", 2)]
    assert [json.loads(line)["id"] for line in good.read_text().splitlines()] == [1, 2, 1, 3]
    assert checked_files(report, orders.name) == [str(good)]


def test_a_table_against_objects_and_a_lake(tmp_path, alike, postgres, s3):
    postgres.execute(
        'CREATE TABLE t (a int, b text, "k${x}" int, PRIMARY KEY (a, b))',
        "INSERT INTO t VALUES (1, 'x', 1), (2, 'y', 5), (3, 'z', 2), (4, 'w', 2)",
    )
    table = Table("t", conn_id=postgres.conn_id, contract={"k${x}": "int unique"})
    objects = Files(s3.put("known.csv", "k\n1\n"), conn_id=s3.conn_id)
    write_deltalake(tmp_path / "lake", pa.table({"k": [1, 7]}))
    split = Split(
        good=s3.url("out/good.csv"),
        rejected=tmp_path / "rejected.csv",
        conn_id=s3.conn_id,
        max_rejected_share=1,
    )
    report = alike(
        DatatypeValidation(table, split=split),
        ReferentialIntegrity(table, objects, on={"k${x}": "k"}),
        ReferentialIntegrity(Delta(tmp_path / "lake"), objects, on="k"),
        outputs=[tmp_path / "rejected.csv"],
        severities={"orphan": "low"},
    )
    about_rows = [issue for issue in report.issues if issue.kind.is_about_rows]
    assert [[sample["location"] for sample in issue.samples] for issue in about_rows] == [
        ["t[a=3, b=z]", "t[a=4, b=w]"],
        ["t[a=2, b=y]"],
        ["lake row 2"],
    ]


def integrity(case, sources):
    on = dict(zip(case["child_columns"], case["parent_columns"], strict=True))
    return ReferentialIntegrity(sources[case["child"]], sources[case["parent"]], on=on)


def test_chinook_is_clean(shared_data, sqlite, spark_session):
    shutil.copy(shared_data / "chinook_sqlite" / "chinook.sqlite", sqlite.url.database)
    expected = json.loads((shared_data / "chinook_sqlite" / "expected.json").read_text())
    tables = {
        name: Table(
            name,
            conn_id=sqlite.conn_id,
            contract={c["name"]: c["type"] + " not null" * c["not_null"] for c in table["columns"]},
        )
        for name, table in expected["tables"].items()
    }
    checks = [check(table) for table in tables.values() for check in (SchemaDrift, DatatypeValidation)]
    checks += [integrity(case, tables) for case in expected["checks"]]
    report = run_checks(checks, engine=Spark(session=spark_session))
    assert report.issues == []
    rows = {entry["source"]: entry["rows"] for entry in report.coverage if entry["rows"]}
    assert rows == {name: table["rows"] for name, table in expected["tables"].items()}


def test_openflights_has_its_known_orphans(shared_data, alike):
    folder = shared_data / "openflights"
    expected = json.loads((folder / "expected.json").read_text())
    cases = [case for case in expected["checks"] if case["child"] == "routes.dat"][::2]
    files = {
        name: Files(folder / name, contract=dict.fromkeys(columns, "text"), header=False, null_values="\\N")
        for name, columns in expected["columns"].items()
    }
    report = alike(*(integrity(case, files) for case in cases))
    faults = [issue for issue in report.issues if issue.kind != "layout_changed"]
    assert {issue.field: (issue.count, issue.details["keys"]) for issue in faults} == {
        ",".join(case["child_columns"]): (case["orphan_rows"], case["distinct_orphan_keys"])
        for case in cases
        if case["orphan_rows"]
    }


def test_json_that_shows_no_field_blocks(tmp_path, alike):
    write(tmp_path / "in" / "1.json", "[{},{}]")
    write(tmp_path / "in" / "2.json", [{"a": 1}])
    assert alike(DatatypeValidation(Files(tmp_path / "in", contract={"a": "int"}))).blocked
    assert alike(SchemaDrift(source(tmp_path / "one.json", "{}", {"a": "int"}))).blocked
    assert alike(SchemaDrift(source(tmp_path / "none.json", "[]", {"a": "int"}))).blocked


def test_an_iceberg_schema_may_be_newer_than_its_snapshot(tmp_path, alike):
    catalog = load_catalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=tmp_path.as_uri())
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", (rows := pa.table({"old": [1, -1]})).schema)
    table.append(rows)
    with table.update_schema() as schema:
        schema.rename_column("old", "new")
    report = alike(DatatypeValidation(Iceberg(table.metadata_location, contract={"new": "bigint >= 0"})))
    assert found(report) == [("invalid_value", "new", 1)]
