"""A column under an alias is the field."""

import json

import fastavro
import openpyxl
import pyarrow.parquet as pq
import pytest

from airflow_provider_drift import (
    Column,
    Contract,
    ContractError,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
    Split,
    run_checks,
)
from tests.support.gates import found, only, source, write

PLACES = Contract(
    "places",
    {
        "id": "bigint unique aliases ('No')",
        "latitude": {"type": "double not null <= 90", "aliases": ["Lat", "Y"]},
    },
)
FORMATS = ["csv", "xlsx", "json", "jsonl", "parquet", "avro"]


def deliver(path, names, rows):
    records = [dict(zip(names, row, strict=True)) for row in rows]
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".csv":
        write(path, "".join(",".join(map(str, row)) + "\n" for row in (names, *rows)))
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (names, *rows):
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".avro":
        fields = [{"name": name, "type": "long" if name == names[0] else "double"} for name in names]
        with path.open("wb") as file:
            fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, records)
    else:
        columns = {name: [record[name] for record in records] for name in names}
        write(path, columns if path.suffix == ".parquet" else records)


@pytest.mark.parametrize("suffix", FORMATS)
def test_old_and_new_files_are_one_batch(tmp_path, suffix):
    deliver(tmp_path / f"in/a.{suffix}", ["id", "latitude"], [(1, 1.5), (2, 2.5)])
    deliver(tmp_path / f"in/b.{suffix}", ["No", "Lat"], [(3, 3.5), (4, 91.5)])
    deliver(tmp_path / f"in/c.{suffix}", ["id", "Y"], [(5, 5.5), (3, 6.5)])
    files = Files(tmp_path / "in", contract=PLACES)
    known = source(tmp_path / "known.csv", "id\n1\n2\n3\n5\n", {"id": "bigint"})

    report = run_checks(ReferentialIntegrity(files, known, on="id"), sources=files)
    by_kind = {issue.kind.value: issue for issue in report.issues}
    assert sorted(by_kind) == ["duplicate_key", "invalid_value", "layout_changed", "orphan"]
    assert by_kind["invalid_value"].samples[0]["values"] == {"latitude": "91.5"}
    assert (by_kind["layout_changed"].severity, by_kind["layout_changed"].count) == ("low", 2)
    assert "'Lat' for 'latitude'" in by_kind["layout_changed"].message

    split = Split(tmp_path / "good.parquet", tmp_path / "bad.csv", max_rejected_share=1)
    report = run_checks([SchemaDrift(files), DatatypeValidation(files, split=split)])
    assert {kind for kind, *_ in found(report)} == {"duplicate_key", "invalid_value"}
    good = pq.read_table(tmp_path / "good.parquet").to_pydict()
    assert list(good) == ["id", "latitude"]
    assert {1.5, 2.5, 5.5} <= set(good["latitude"]) <= {1.5, 2.5, 3.5, 5.5}


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("names", [["latitude", "Lat"], ["Lat", "Y"]])
def test_two_names_of_one_field_block(tmp_path, suffix, names):
    deliver(tmp_path / f"a.{suffix}", ["id", "Lat"], [(1, 1.5)])
    deliver(tmp_path / f"b.{suffix}", ["id", *names], [(2, 1.5, 2.5)])
    report = run_checks(SchemaDrift(Files(tmp_path, contract=PLACES)), severity="critical")
    assert (report.blocked, only(report).count) == (True, 1)
    assert f"b.{suffix}: it has both {names[0]!r} and {names[1]!r}" in only(report).message


def test_a_header_is_found_by_its_aliases_and_its_order_counts(tmp_path):
    write(tmp_path / "a.csv", "id,latitude\n1,1.5\n")
    write(tmp_path / "b.csv", "Places of the world\nNO;lat\n2;2,5\n")
    assert not run_checks(sources=Files(tmp_path, contract=PLACES)).blocked
    write(tmp_path / "c.csv", "Lat,No\n3,3\n")
    report = run_checks(sources=Files(tmp_path, contract=PLACES), severity="critical")
    assert "It is latitude, id in" in only(report).message.replace(" and ", ", ")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", [{"place": {"town": "Rome"}}, {"site": {"city": "Oslo"}}]),
        ("a.parquet", {"site": [{"town": "Rome"}, {"town": "Oslo"}]}),
        ("a.csv", "place.town\nRome\nOslo\n"),
        ("a.tsv", 'place\n"{""town"": ""Rome""}"\n"{""city"": ""Oslo""}"\n'),
    ],
)
def test_nested_fields_have_aliases(tmp_path, name, content):
    fields = {"site": "struct<city: string not null aliases ('town')> aliases ('place')"}
    files = source(tmp_path / name, content, fields)
    split = Split(tmp_path / "good.jsonl", tmp_path / "bad.csv")
    assert found(run_checks([SchemaDrift(files), DatatypeValidation(files, split=split)])) == []
    rows = map(json.loads, (tmp_path / "good.jsonl").read_text().splitlines())
    assert list(rows) == [{"site": {"city": "Rome"}}, {"site": {"city": "Oslo"}}]


def test_a_column_keeps_its_aliases_under_another_type(tmp_path):
    files = source(tmp_path / "a.csv", "No,Lat\n1,1.5\n", PLACES)
    report = run_checks(DatatypeValidation(files, columns={"latitude": Column("int")}), severity="critical")
    assert found(report) == [("invalid_value", "latitude", 1)]


@pytest.mark.parametrize(("rule", "named"), [("sensitive", []), ("", ["tax_no"])])
def test_a_secret_is_masked_under_its_alias(tmp_path, rule, named):
    contract = Contract("people", {"age": "int", "ssn": f"smallint {rule} aliases ('tax_no')"})
    write(tmp_path / "a.csv", "age,tax_no\n1,secret-one\n")
    write(tmp_path / "tax_no=secret-two/b.csv", "age\n1\n")
    report = run_checks(sources=Files(tmp_path / "**/*.csv", contract=contract, sensitive=named))
    assert ("invalid_value", "ssn", 2) in found(report)
    assert "secret-" not in json.dumps(report.to_dict(), default=str)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"a": "int aliases ('B')", "b": "int"}, "also names the field 'b'"),
        ({"a": "int aliases ('x')", "b": "int aliases ('x')"}, "also names the field 'b'"),
        ({"s.a": "int aliases ('b')", "s.b": "int"}, "also names the field 'b'"),
        ({"a": "int aliases ('a')"}, "its own name"),
        ({"a": "list<int aliases ('b')>"}, "no aliases"),
        ({"a": {"type": "int", "aliases": [1]}}, "a list of names"),
    ],
)
def test_an_alias_means_one_field(fields, complaint):
    with pytest.raises(ContractError, match=complaint):
        Contract("c", fields)


@pytest.mark.parametrize("version", ["3.1", "3.2"])
def test_aliases_survive_each_notation(version):
    contract = Contract(
        "c", {"a": {"type": "int", "aliases": ["it's", "no", "1"]}, "m{value}.x": "int aliases ('y')"}
    )
    assert contract.fields[0].aliases == ("it's", "no", "1")
    assert Contract.from_odcs(contract.to_odcs(version=version)) == eval(repr(contract)) == contract
