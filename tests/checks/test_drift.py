from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import BaseModel, ConfigDict

from airflow_provider_drift import ConfigError, Contract, DatatypeValidation, Files, SchemaDrift, run_checks
from tests.support.gates import found, only, source, write

ORDERS = {"id": "bigint not null", "amount": "decimal(8,2)", "note": "string"}


def drift(files, **options):
    return run_checks([SchemaDrift(files, **options)])


def folder(tmp_path, contents, fields=ORDERS):
    for name, content in contents.items():
        write(tmp_path / "in" / name, content)
    return Files(tmp_path / "in", contract=fields and Contract("orders", fields))


@pytest.mark.parametrize(
    ("text", "expected", "blocked"),
    [
        ("id,amount,note\n1,2.50,x\n", [], False),
        ("id,amount,note\n", [], False),
        ("id,amount,note\n1,,\n2,,\n", [], False),
        ("amount,note\n2.50,x\n", [("missing_field", "id", "critical")], True),
        ("id,amount\n1,2.50\n", [("missing_field", "note", "low")], False),
        ("id,amount,note\n1,lots,x\n", [("type_changed", "amount", "critical")], True),
        ("id,amount,note,tax\n1,2,x,3\n", [("extra_field", "tax", "low")], False),
        ("note,id,amount\nx,1,2\n", [("layout_changed", None, "low")], False),
        ("", [("empty_source", None, "critical")], True),
    ],
)
def test_default_severities(tmp_path, text, expected, blocked):
    report = drift(source(tmp_path / "orders.csv", text, ORDERS))
    assert [(issue.kind, issue.field, issue.severity) for issue in report.issues] == expected
    assert report.blocked is blocked


@pytest.mark.parametrize("fields", [ORDERS, None])
def test_the_one_odd_file_among_fifty_is_named(tmp_path, fields):
    contents = {f"{n:02}.csv": f"id,amount,note\n{n},{'n/a' if n == 31 else 2.5},x\n" for n in range(50)}
    issue = only(drift(folder(tmp_path, contents, fields)))
    assert (issue.kind, issue.field, issue.count) == ("type_changed", "amount", 1)
    assert "text in in/31.csv" in issue.message
    assert "in the other 49" in issue.message
    assert issue.samples[0]["values"] == {"amount": "n/a"}


def test_without_a_contract_a_later_file_shows_its_new_and_lost_columns(tmp_path):
    usual = {"id": [1], "total": [2.0]}
    contents = {"1.parquet": usual, "2.parquet": usual, "3.parquet": {"id": [1], "tax": [1]}}
    assert found(drift(folder(tmp_path, contents, None))) == [
        ("extra_field", "tax", 1),
        ("missing_field", "total", 1),
    ]


@pytest.mark.parametrize(
    ("declared", "array", "change"),
    [
        ("bigint", pa.array([1], pa.int64()), None),
        ("bigint", pa.array([1], pa.int32()), "safe"),
        ("int", pa.array([1], pa.int64()), "needs a value check"),
        ("bigint", pa.array([1.5]), "needs a value check"),
        ("bigint", pa.array([None], pa.float64()), None),
        ("bigint", pa.array([None]), None),
        ("bigint not null", pa.array([1, 2]), None),
        ("bigint not null", pa.array([1, None]), "needs a value check"),
        ("decimal(10,2)", pa.array([Decimal(1)], pa.decimal128(10, 4)), "needs a value check"),
        ("decimal(10,2)", pa.array([Decimal(1)], pa.decimal128(8, 2)), "safe"),
        ("timestamptz", pa.array([datetime(2024, 1, 5)]), "incompatible"),
        ("timestamptz", pa.array([datetime(2024, 1, 5, tzinfo=UTC)]), None),
        ("timestamp", pa.array([0], pa.timestamp("ns")), None),
        ("varchar(5)", pa.array(["a"]), None),
        ("uuid", pa.array(["a"]), None),
        ("string", pa.array(["a"]).dictionary_encode(), None),
        ("list<bigint>", pa.array([1]), "incompatible"),
    ],
)
def test_typed_files_say_what_kind_of_change_it_is(tmp_path, declared, array, change):
    report = drift(source(tmp_path / "t.parquet", {"x": array}, {"x": declared}))
    assert [issue.details["change"] for issue in report.issues] == ([change] if change else [])


def test_a_column_that_a_careful_writer_made_nullable(tmp_path):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), pa.field("x", pa.int64())])
    pq.write_table(pa.table({"id": [1], "x": [1]}, schema), tmp_path / "t.parquet")
    contract = Contract("t", {"id": "bigint not null", "x": "bigint not null"})
    issue = only(drift(Files(tmp_path / "t.parquet", contract=contract)))
    assert (issue.field, issue.details["found"]) == ("x", "nullable")


NESTED = {"id": "bigint not null", "site.city": "string not null", "lines": "list<struct<qty: int>>"}


@pytest.mark.parametrize("name", ["t.json", "t.jsonl", "t.parquet"])
def test_nested_paths(tmp_path, name):
    records = [{"id": 1, "site": {"town": "Oslo"}, "lines": [{"qty": "two", "unit": "kg"}]}]
    content = pa.Table.from_pylist(records) if name.endswith("parquet") else records
    assert found(drift(source(tmp_path / name, content, NESTED))) == [
        ("extra_field", "lines[].unit", 1),
        ("extra_field", "site.town", 1),
        ("missing_field", "site.city", 1),
        ("type_changed", "lines[].qty", 1),
    ]


def test_flat_columns_stand_for_nested_fields(tmp_path):
    text = 'id,site.city,lines\n1,Oslo,"[{""qty"": 2}]"\n'
    assert found(drift(source(tmp_path / "t.csv", text, NESTED))) == []


@pytest.mark.parametrize(
    ("declared", "value", "changed"),
    [
        ("double", 3, False),
        ("int", 3.0, False),
        ("int", 3.5, True),
        ("int", "3", True),
        ("int", True, True),
        ("int", None, False),
        ("string", 3, True),
        ("date", "2024-01-05", False),
        ("date", "soon", True),
        ("boolean", "true", True),
        ("list<int>", {"a": 1}, True),
        ("map<string, int>", {"a": 1}, False),
        ("any", {"a": [1]}, False),
    ],
)
def test_json_types(tmp_path, declared, value, changed):
    report = drift(source(tmp_path / "t.json", {"x": value}, {"x": declared}))
    assert found(report) == [("type_changed", "x", 1)] * changed


@pytest.mark.parametrize("records", [100, 200_000])
def test_a_key_that_comes_late(tmp_path, records):
    text = '{"id": 1}\n' * records + '{"id": 2, "coupon": "X", "note": "n"}\n'
    report = drift(source(tmp_path / "t.jsonl", text, {"id": "int not null", "note": "string"}))
    assert found(report) == [("extra_field", "coupon", 1)]


@pytest.mark.parametrize("records", [3, 200_000])
def test_a_required_key_that_some_records_lack_is_one_finding(tmp_path, records):
    files = source(
        tmp_path / "t.jsonl", '{"n": 1}\n' * records + '{"id": 1}\n', {"id": "int not null", "n": "int"}
    )
    assert found(drift(files)) == [("missing_field", "id", 1)]
    assert found(run_checks(sources=files)) == [("null_value", "id", records)]


@pytest.mark.parametrize("records", [3, 200_000])
def test_a_required_key_that_all_records_lack_is_one_finding(tmp_path, records):
    files = source(tmp_path / "t.jsonl", '{"n": 1}\n' * records, {"id": "int not null", "n": "int"})
    assert found(run_checks(sources=files)) == [("missing_field", "id", 1)]


@pytest.mark.parametrize(
    ("old", "new", "hinted"),
    [
        ("customer_id", "customerId", True),
        ("Latitude", "Lat", True),
        ("quantity", "qty", True),
        ("Last Update", "Last_Update", True),
        ("customer_id", "weight", False),
    ],
)
def test_rename_hints(tmp_path, old, new, hinted):
    report = drift(source(tmp_path / "t.csv", f"{new},k\n1,2\n", {"k": "int", old: "int not null"}))
    assert report.issues[0].details.get("renamed_to") == (new if hinted else None)
    assert (repr(new) in report.issues[0].message) is hinted


@pytest.mark.parametrize(("sample_rows", "changed"), [(1000, False), (30_000, False), (30_001, True)])
@pytest.mark.parametrize("also_validate", [False, True])
def test_text_is_judged_on_its_first_rows(tmp_path, sample_rows, changed, also_validate):
    files = source(tmp_path / "t.csv", "id,qty\n" + "7,1\n" * 30_000 + "7,2.5\n", {"id": "int", "qty": "int"})
    other = [DatatypeValidation(files, columns={"qty": False})] * also_validate
    report = run_checks([SchemaDrift(files, sample_rows=sample_rows), *other])
    assert found(report) == [("type_changed", "qty", 1)] * changed
    assert f"first {sample_rows:,} rows" in report.coverage[0]["notes"][0]


def test_one_bad_value_is_one_finding_and_a_retyped_column_is_named_as_such(tmp_path):
    files = source(tmp_path / "t.csv", "a,b\n1,x\n2,y\nz,w\n", {"a": "int", "b": "int"})
    assert found(run_checks(sources=files)) == [
        ("invalid_value", "a", 1),
        ("invalid_value", "b", 3),
        ("type_changed", "b", 1),
    ]


def test_a_sample_of_files_is_repeatable_and_declared(tmp_path):
    files = folder(tmp_path, {f"{n}.csv": "amount,note\n1,x\n" for n in range(40)})
    first, second = (drift(files, sample_files=5) for _ in range(2))
    assert only(first).count == 5
    assert first.issues == second.issues
    assert (first.coverage[0]["files"], first.coverage[0]["files_checked"]) == (40, 5)
    beside = run_checks([SchemaDrift(files, sample_files=5), DatatypeValidation(files, validate=False)])
    assert beside.issues == first.issues


def test_a_model_that_forbids_extra_fields_blocks_on_one(tmp_path):
    class Strict(BaseModel):
        model_config = ConfigDict(extra="forbid")
        id: int

    report = drift(source(tmp_path / "t.json", {"id": 1, "x": 2}, Strict))
    assert (only(report).kind, report.blocked) == ("extra_field", True)


def test_a_lone_file_without_a_contract_is_compared_with_nothing(tmp_path):
    with pytest.raises(ConfigError, match="no second file"):
        drift(source(tmp_path / "t.csv", "id\n1\n"))


@pytest.mark.parametrize(("name", "expected"), [("note", []), ("nite", [("missing_field", "nite", 1)])])
def test_json_may_leave_a_listed_column_out_of_some_records(tmp_path, name, expected):
    files = source(tmp_path / "t.jsonl", [{"id": 1}, {"id": 2, "note": "x"}])
    assert found(run_checks(DatatypeValidation(files, inherit="none", columns=["id", name]))) == expected


def test_coverage_says_that_all_of_json_was_read(tmp_path):
    files = source(
        tmp_path / "t.jsonl", [{"day": "2024-01-05"}, {"day": "soon"}, {"day": 3}], {"day": "date"}
    )
    report = drift(files, sample_rows=1)
    assert only(report).samples[0]["row"] == 3
    assert report.coverage[0]["notes"] == [
        "Every JSON record showed its keys and types. Values were tested in the first 1 row of each file."
    ]
