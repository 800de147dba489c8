"""The test files of other projects, against the values that their own authors and other readers give."""

import csv
import json
import re
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_drift import Contract, Files
from tests.conftest import SHARED_DATA
from tests.sources.formats.support import faults, read, refusal

FORMATS = SHARED_DATA / "formats"
pytestmark = pytest.mark.usefixtures("shared_data")


def listed(folder):
    path = FORMATS / folder / "expected.json"
    expected = json.loads(path.read_text()) if path.exists() else {}
    return expected.get("files", expected)


def cases(folder):
    return pytest.mark.parametrize(("name", "expected"), listed(folder).items(), ids=list(listed(folder)))


def as_text(path, names, **options):
    return Files(path, contract=Contract("sample", dict.fromkeys(names, "string")), **options)


def cells(table):
    return [[cell or "" for cell in row.values()] for row in table.to_pylist()]


@cases("csv_spectrum")
def test_csv_spectrum(tmp_path, name, expected):
    _, table = read(as_text(FORMATS / f"csv_spectrum/csvs/{name}.csv", expected["rows"][0]), tmp_path)
    assert cells(table) == [list(row.values()) for row in expected["rows"]]


@cases("frictionless_text")
def test_frictionless(tmp_path, name, expected):
    path = FORMATS / "frictionless_text" / name
    if "read_with" not in expected:
        report, table = read(Files(path, contract=Contract("a", {"id": "int", "name": "string"})), tmp_path)
        if "error" in expected:
            assert "broken JSON at line 2" in refusal(report)
        else:
            assert table.to_pydict() == {"id": [1, 2], "name": ["english", "中国人"]}
        return
    header = [name.strip() or f"(column {n})" for n, name in enumerate(expected["header"] or "ab", start=1)]
    how = expected["read_with"]
    report, table = read(as_text(path, header, encoding=how["encoding"], header=how["has_header"]), tmp_path)
    if name == "empty.csv":
        assert re.search("zero bytes|blank", refusal(report))
    elif expected["duplicate_names"]:
        assert f"duplicate column name: {expected['duplicate_names'][0]!r}" in refusal(report)
    elif ragged := expected["ragged_rows"]:
        assert "ragged" in refusal(report)
        assert report.issues[0].samples[0]["row"] == ragged[0]
        assert report.coverage[0]["rows"] == expected["rows"] - len(ragged)
    else:
        first = [row for row in expected["first_5_rows"] if any(row)]
        assert cells(table)[:5] == first
        assert table.num_rows == expected["rows"] - (len(expected["first_5_rows"]) - len(first))


def comparable(value):
    """Maps as pairs, NaN equal to itself, and text for the types that SQL lacks."""
    if isinstance(value, pa.TimestampScalar) and value.is_valid:
        return value.cast(pa.timestamp("us")).value
    if isinstance(value, pa.Scalar) and not (value.is_valid and isinstance(value, pa.StructScalar)):
        return comparable(value.as_py())
    if isinstance(value, dict | pa.StructScalar):
        return [comparable(pair) for pair in value.items()]
    if isinstance(value, list | tuple | pa.ChunkedArray):
        return [comparable(item) for item in value]
    return str(value) if value != value or isinstance(value, UUID | timedelta | Decimal | bytes) else value


@cases("parquet")
def test_parquet(tmp_path, name, expected):
    path = FORMATS / "parquet" / name
    report, table = read(Files(path), tmp_path, inherit="source")
    if "upstream_values_in_epoch_microseconds" in expected:
        # Spark overflowed when it wrote the last one, which is in the year 290,000.
        assert "'a' has an INT96 timestamp" in refusal(report)
        return
    assert not report.issues, str(report)
    assert table.num_rows == expected["rows"]
    assert table.column_names == [column["name"] for column in expected["columns"]]
    if upstream := expected.get("upstream_values"):
        _, *rows = csv.reader(path.with_name(upstream).read_text().splitlines())
        assert cells(table.cast(pa.schema(dict.fromkeys(table.column_names, pa.string())))) == rows
    else:
        assert comparable(table.to_struct_array()) == comparable(pq.read_table(path).to_struct_array())


@cases("avro")
def test_avro(tmp_path, name, expected):
    path = FORMATS / "avro" / name
    report, table = read(Files(path), tmp_path, inherit="source")
    assert not report.issues, str(report)
    assert (table.num_rows, table.column_names) == (expected["rows"], expected["columns"])
    if upstream := expected.get("upstream_values"):
        assert table.to_pylist() == list(map(json.loads, path.with_name(upstream).read_text().splitlines()))
    else:
        with path.open("rb") as stream:
            records = list(fastavro.reader(stream))
        # fastavro leaves these as counts.
        for column in (column for column in table.column_names if column.endswith("ts_nanos")):
            counts = [record.pop(column) for record in records]
            assert table[column].cast(pa.int64()).to_pylist() == [count // 1000 for count in counts]
            table = table.drop_columns(column)
        assert comparable(table.to_pylist()) == comparable(records)


SHEETS = {
    f"{name}[{sheet['name']}]": (name, book["date1904"], sheet)
    for name, book in listed("xlsx").items()
    for sheet in book["sheets"]
}


def is_stored_as(text, stored, date1904):
    kind, _, value = stored.partition(":")
    if kind != "number":
        return text == ({"0": "false", "1": "true"}[value] if kind == "boolean" else value)
    if not re.match(r"\d{4}-", text):
        return float(text) == pytest.approx(float(value), rel=1e-14)
    # Excel counts a 29 February in 1900.
    start = datetime(1904, 1, 1) if date1904 else datetime(1899, 12, 31 if float(value) < 60 else 30)
    return abs(datetime.fromisoformat(text) - start - timedelta(float(value))) < timedelta(seconds=1)


@pytest.mark.parametrize(("name", "date1904", "sheet"), SHEETS.values(), ids=list(SHEETS))
def test_every_cell_of_a_sheet(tmp_path, name, date1904, sheet):
    rows = [{place.rstrip("0123456789"): cell for place, cell in r.items()} for r in sheet["first_20_rows"]]
    used = {letter for row in rows for letter in row} or {"A"}
    letters = list(map(chr, range(ord(min(used)), ord(max(used)) + 1)))
    files = as_text(FORMATS / "xlsx" / name, letters, sheet=sheet["name"], header=False)
    report, table = read(files, tmp_path)
    if not rows:
        assert "blank" in refusal(report)
        return
    assert table is not None, str(report)
    assert table.num_rows == sheet["non_empty_rows"]
    for row, stored in zip(table.to_pylist(), rows, strict=False):
        for letter, text in row.items():
            assert is_stored_as(text or "", stored.get(letter, "text:"), date1904), (row, stored)


def test_header_of_a_sheet_is_found_below_notes(tmp_path):
    names = ["Name", "Profession", "Age", "Has kids", "Date of birth", "Date of death"]
    _, table = read(as_text(FORMATS / "xlsx/readxl/deaths.xlsx", names, sheet="arts"), tmp_path)
    assert cells(table)[0] == ["David Bowie", "musician", "69", "true", "1947-01-08", "2016-01-10"]


def test_duplicate_names_in_a_sheet_are_refused(tmp_path):
    report, _ = read(as_text(FORMATS / "xlsx/readxl/unnamed-duplicated-columns.xlsx", ["var2"]), tmp_path)
    assert "duplicate column name: 'var2'" in refusal(report)


def test_four_spellings_of_one_feed_give_the_right_instants(tmp_path, shared_data):
    folder, spellings = shared_data / "jhu_daily_reports", set()
    for file in json.loads((folder / "expected.json").read_text())["files"]:
        name = next(name for name in file["header"] if name.startswith("Last"))
        (shape,) = file["value_shapes"][name]
        spellings.add(spelling := shape.removeprefix("timestamp "))
        with (folder / file["file"]).open(encoding="utf-8-sig", newline="") as stream:
            instants = [datetime.strptime(row[name], spelling) for row in csv.DictReader(stream)]
        contract = Contract("a", dict.fromkeys(file["header"], "string") | {name: "timestamp"})
        declared = spelling if "%y" in spelling else None
        files = Files(folder / file["file"], contract=contract, timestamp_format=declared)
        report, table = read(files, tmp_path)
        assert faults(report) == []
        assert table[name].to_pylist() == instants
    assert len(spellings) == 4
