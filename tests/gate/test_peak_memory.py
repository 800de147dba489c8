"""Small files that unpack to gigabytes are checked in little memory."""

import gzip
import json
import subprocess
import sys

import fastavro
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import convert_to_deltalake
from pyiceberg.catalog import load_catalog

from airflow_provider_drift import CrossSourceConsistency, Files, run_checks
from tests.support.gates import only

ROWS, LONG = 80_000, "x" * 8000
GATE = """
import re, sys
from airflow_provider_drift import DatatypeValidation, Delta, Files, Iceberg, run_checks

for path in sys.argv[1:]:
    kind = Iceberg if path.endswith("metadata.json") else Delta if path.endswith("lake") else Files
    text = "list<string>" if "lists" in path else {"type": "string", "min_length": 1}
    report = run_checks(DatatypeValidation(kind(path, contract={"t": text})), memory_limit="256MB")
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print("result", report.blocked, report.coverage[0]["rows"], int(peak) >> 10)
"""


def repeated(indices, texts=(LONG, "a")):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32()), pa.array(texts))


def parquet_files(folder):
    def written(name, column, **options):
        (path := folder / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"t": column}), path, **{"store_schema": False} | options)
        return path

    same = repeated(np.zeros(ROWS))
    yield written("lake/a.parquet", same), ROWS
    yield written("categories.parquet", same, store_schema=True), ROWS
    yield written("late.parquet", repeated(np.arange(ROWS) < ROWS - 2000, (LONG * 40, "a"))), ROWS
    yield (
        written("lists.parquet", pa.ListArray.from_arrays([0] * 50 + [*range(0, ROWS + 1, 8)], same)),
        10_050,
    )
    plain = pa.chunked_array([pa.array([LONG] * 1000)] * (ROWS // 1000))
    yield written("prefixes.parquet", plain, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"), ROWS
    for number in range(80):
        written(f"many/{number}.parquet", same[:1000])
    yield folder / "many", ROWS


def lake_tables(folder):
    (folder / "lake").mkdir()
    pq.write_table(
        pa.table({"t": repeated(np.zeros(ROWS))}), file := folder / "lake/a.parquet", store_schema=False
    )
    convert_to_deltalake(folder / "lake")
    yield folder / "lake", ROWS
    catalog = load_catalog("a", type="sql", uri=f"sqlite:///{folder}/catalog.db", warehouse=str(folder))
    catalog.create_namespace("a")
    (table := catalog.create_table("a.b", pq.read_schema(file))).add_files([str(file)])
    yield table.metadata_location, ROWS


def documents(folder):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["AU1048576"] = "t", "a", " "
    book.save(folder / "far.xlsx")
    yield folder / "far.xlsx", 1
    with gzip.open(folder / "array.json.gz", "wt", compresslevel=1) as stream:
        stream.writelines(["[", *[json.dumps({"t": LONG}) + ","] * 59_999, '{"t": "a"}]'])
    yield folder / "array.json.gz", 60_000
    for name, (start, end) in {"tiny.json.zst": ("[", ","), "tiny.jsonl.zst": ("", "\n")}.items():
        with pa.output_stream(folder / name) as stream:
            stream.write(start.encode())
            stream.writelines([(json.dumps({"t": LONG}) + end).encode() * 100] * 400)
            stream.write(b'{"t": "a"}' + b"]" * len(start))
        yield folder / name, 40_001
    schema = {"type": "record", "name": "r", "fields": [{"name": "t", "type": "string"}]}
    with (folder / "block.avro").open("wb") as stream:
        fastavro.writer(stream, schema, [{"t": LONG}] * 30_000, codec="zstandard", sync_interval=1 << 30)
    yield folder / "block.avro", 30_000


@pytest.mark.skipif(sys.platform != "linux", reason="The peak is read from /proc.")
@pytest.mark.parametrize("sources", [parquet_files, lake_tables, documents])
def test_peak_stays_under_600_mb(tmp_path, sources):
    paths, counts = zip(*sources(tmp_path), strict=True)
    lines = subprocess.check_output([sys.executable, "-c", GATE, *paths], text=True).splitlines()
    results = [line.split()[1:] for line in lines if line.startswith("result")]
    for path, count, (blocked, rows, peak) in zip(paths, counts, results, strict=True):
        assert (blocked, int(rows)) == ("False", count), path
        assert int(peak) < 600, path


def test_long_texts_are_compared_in_little_memory(tmp_path):
    for name, odd in {"a": {5: 2}, "b": {5: 2, 70: 1, 13_000: 2}}.items():
        column = repeated([odd.get(row, 0) for row in range(14_000)], (LONG, LONG + "y", "z"))
        pq.write_table(
            pa.table({"id": range(14_000), "t": column}), tmp_path / f"{name}.parquet", store_schema=False
        )
    check = CrossSourceConsistency(
        Files(tmp_path / "a.parquet"), Files(tmp_path / "b.parquet"), on="id", columns="t"
    )
    issue = only(run_checks(check, memory_limit="256MB"))
    assert [sample["row"] for sample in issue.samples] == [71, 13_001]
