"""Input that is too large, damaged or changing is refused, and no refusal gives a secret away."""

import gzip
import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_drift import Contract, DatatypeValidation, Files, SchemaDrift, run_checks
from airflow_provider_drift.sources.files import reading
from airflow_provider_drift.sources.files.local import LocalStorage
from airflow_provider_drift.sources.formats.avro import reader
from airflow_provider_drift.sources.formats.xlsx import sheets
from tests.sources.formats.support import avro, check, faults, gate, read, refusal, workbook
from tests.support.gates import source, write

FIELDS = {"n": "string"}


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.csv", b""), ("a.csv", b'n\n"'), ("a.csv", b"n\n" + b"1\n" * 99), ("a.jsonl", b'{"n":"')],
)
def test_endless_record(tmp_path, name, start):
    content = gzip.compress(start) + gzip.compress(b"x" * (1 << 20)) * 2000
    assert "64 MiB" in refusal(check(tmp_path / f"{name}.gz", content, FIELDS))


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@pytest.mark.parametrize(("depth", "refused"), [(64, False), (65, True), (100_000, True)])
def test_nesting_of_json(tmp_path, suffix, depth, refused):
    content = '{"n":"[[[","a":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
    assert ("64 levels" in str(check(tmp_path / f"a.{suffix}", content, FIELDS))) == refused


def test_nesting_of_parquet(tmp_path):
    value = 1
    for _ in range(65):
        value = {"a": value}
    assert "64 levels" in refusal(check(tmp_path / "a.parquet", {"n": [value]}, FIELDS))


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_column_count(tmp_path, suffix):
    names = ["n", *(f"c{number}" for number in range(20_000))]
    content = ",".join(names) if suffix == "csv" else dict.fromkeys(names, "")
    assert "20,000" in refusal(check(tmp_path / f"a.{suffix}", content, FIELDS))


@pytest.fixture
def small_documents(monkeypatch):
    for module in (reading, reader, sheets):
        monkeypatch.setattr(module, "MAX_DOCUMENT_BYTES", 1 << 20)


@pytest.mark.usefixtures("small_documents")
@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz", "lz4"])
def test_unpacked_size_of_an_avro_block(tmp_path, codec):
    assert not check(tmp_path / "a.avro", avro(["x" * 600_000] * 2, codec, "string"), FIELDS).issues
    assert "1 MiB" in refusal(check(tmp_path / "a.avro", avro(["x" * 1_100_000], codec, "string"), FIELDS))


@pytest.mark.usefixtures("small_documents")
def test_unpacked_size_of_a_document(tmp_path):
    content = workbook(a=[[f"{row}{'x' * 30_000}"] for row in range(40)])
    assert "1 MiB" in refusal(check(tmp_path / "a.xlsx", content, FIELDS))


def test_extent_of_a_sheet(tmp_path):
    content = workbook(a=[["n"], *[{1: 1, 16_000: 1}] * 4000])
    assert "50,000,000 cells" in refusal(check(tmp_path / "a.xlsx", content, FIELDS))


def test_checksum_of_an_avro_block_is_verified(tmp_path):
    content = avro(["abcdefgh"], "snappy", "string").replace(b"abcdefgh", b"abcdefgX")
    assert "damaged" in refusal(check(tmp_path / "a.avro", content, FIELDS))


def test_avro_cut_within_the_count_of_a_block_is_refused(tmp_path):
    content = avro([1] * 20_000)
    second = content.index(content[-16:], content.index(content[-16:]) + 16) + 16
    assert "cut off" in refusal(check(tmp_path / "a.avro", content[: second + 1], {"n": "int"}))


FAR = pa.array([0, 2**62], pa.timestamp("ms"))
NOT_UTF8 = pa.array([b"1", b"\xff1"]).view(pa.string())


@pytest.mark.parametrize(
    ("values", "type_", "cause"),
    [
        (FAR, "timestamp", "out of range"),
        (FAR, "date", "out of range"),
        (pa.array([0, 2**30], pa.date32()), "timestamp", "out of range"),
        (pa.ListArray.from_arrays([0, 2], FAR), "list<timestamp>", "out of range"),
        (pa.StructArray.from_arrays([FAR], ["a"]), "struct<a: timestamp>", "out of range"),
        (NOT_UTF8, "int", "not UTF-8"),
        (NOT_UTF8, "string", "not UTF-8"),
        (NOT_UTF8.dictionary_encode(), "varchar(1)", "not UTF-8"),
        (pa.ListArray.from_arrays([0, 2], NOT_UTF8), "list<int>", "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parquet_value_that_its_own_type_cannot_hold(tmp_path, values, type_, cause):
    report, _ = read(source(tmp_path / "a.parquet", {"n": values}, {"n": type_}), tmp_path)
    assert cause in refusal(report)
    assert "'n'" in refusal(report)


@pytest.mark.parametrize(
    ("values", "type_"),
    [
        (pa.array([0, 2**31 - 1, -(2**31)], pa.date32()), "varchar(10)"),
        (pa.array([0, 2**63 - 1, -(2**63)], pa.timestamp("us")), "date"),
        (pa.array([0, 2**63 - 1, -(2**63)], pa.timestamp("ns")), "date"),
        (pa.array([0, 2**63 - 1, -(2**63)], pa.duration("s")), "int"),
        (pa.array([0, 2**31 - 1, -1], pa.time32("ms")), "varchar(8)"),
        (pa.array([0, 2**64 - 1], pa.uint64()), "bigint"),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_extreme_parquet_values_block(tmp_path, values, type_):
    assert check(tmp_path / "a.parquet", {"n": values}, {"n": type_}).blocked


@pytest.mark.parametrize("suffix", ["parquet", "avro", "xlsx", "json", "csv"])
def test_damaged_byte_gives_a_report_without_the_secret(tmp_path, suffix):
    values, path, chance = [f"secret{n}" for n in range(9)], tmp_path / f"a.{suffix}", random.Random(1)
    if suffix == "parquet":
        pq.write_table(pa.table({"n": values}), path, compression="none", store_schema=False)
    content = {
        "parquet": path.read_bytes,
        "avro": lambda: avro(values, type_="string"),
        "xlsx": lambda: workbook(a=[["n"], *zip(values)]),
        "json": lambda: json.dumps([{"n": value} for value in values]).encode(),
        "csv": lambda: "\n".join(["n", *values]).encode(),
    }[suffix]()
    # The footer has tests of its own.
    end = len(content) - (pq.read_metadata(path).serialized_size + 8 if suffix == "parquet" else 0)
    for _ in range(40):
        damaged = bytearray(content)
        damaged[chance.randrange(end)] = chance.choice(b'\0\x01\x7f\xff",')
        report = check(path, bytes(damaged), {"n": "int not null"}, sensitive="n")
        assert report.blocked
        assert "secret" not in json.dumps(report.to_dict()).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "hunter2,ann\nswordfish,bob\n"),
        ("a.csv", "hunter2,hunter2\n"),
        ("a.csv", "hunter2,user\nswordfish,bob\n"),
        ("a.json", '[["hunter2","hunter2"],["swordfish","bob"]]'),
        ("a.json", '[["hunter2","ann"],["swordfish","bob"]]'),
        ("a.xlsx", workbook(a=[["hunter2", "ann"], ["swordfish", "bob"]])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_first_row_of_a_file_without_its_header_is_not_quoted(tmp_path, name, content):
    fields = {"password": "string not null", "user": "string"}
    report = gate(source(tmp_path / name, content, fields, sensitive="password"))
    assert report.blocked
    assert "hunter2" not in json.dumps(report.to_dict())


def test_extra_column_beside_a_sensitive_one_is_named(tmp_path):
    files = source(tmp_path / "a.csv", "password,tax\nx,1\n", {"password": "string"}, sensitive="password")
    assert faults(gate(files)) == [("extra_field", "tax", 1, [None])]


def grow(path):
    with path.open("ab") as stream:
        stream.write(b"\n")


def replace(path):
    os.replace(write(path.with_name("new"), path.read_bytes()), path)


def sample(folder, suffix, rows):
    values = [random.Random(n).randbytes(500).hex() for n in range(rows)]
    content = {
        "csv": lambda: "\n".join(["n", *values]),
        "avro": lambda: avro(values, type_="string"),
        "parquet": lambda: {"n": values},
    }.get(suffix, lambda: [{"n": value} for value in values])()
    return Files(write(folder / f"a.{suffix}", content), contract=Contract("a", {"n": "varchar(1000)"}))


def change_when_opened(monkeypatch, change, path):
    """Act as another process would, just after each time that the gate has got hold of the file."""

    def watched(method):
        def opening(*arguments):
            opened = method(*arguments)
            change(path)
            return opened

        return opening

    for name in ("open", "read", "open_for_arrow"):
        monkeypatch.setattr(LocalStorage, name, watched(getattr(LocalStorage, name)))
    monkeypatch.setattr(os, "pread", watched(os.pread))


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", "avro"])
@pytest.mark.parametrize("change", [grow, replace])
@pytest.mark.parametrize("kind", [DatatypeValidation, SchemaDrift])
def test_large_file_that_changes_while_it_is_read(tmp_path, monkeypatch, suffix, change, kind):
    files = sample(tmp_path, suffix, 1200)
    change_when_opened(monkeypatch, change, tmp_path / f"a.{suffix}")
    assert "changed while" in refusal(run_checks([kind(files)]))


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", "avro"])
@pytest.mark.parametrize(("change", "cause"), [(grow, "changed while"), (os.remove, "No such file")])
def test_small_file_that_changes_after_it_was_listed(tmp_path, monkeypatch, suffix, change, cause):
    files, find = sample(tmp_path, suffix, 2), LocalStorage.find

    def find_then_change(storage, location):
        found = find(storage, location)
        change(tmp_path / f"a.{suffix}")
        return found

    monkeypatch.setattr(LocalStorage, "find", find_then_change)
    assert cause in refusal(gate(files))
