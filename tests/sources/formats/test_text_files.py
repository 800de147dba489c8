import bz2
import gzip
import lzma

import pyarrow as pa
import pytest

from airflow_provider_drift.sources.cells.base import python_value
from tests.sources.formats.support import avro, check, workbook
from tests.support.gates import write

FIELDS = {"n": "int", "name": "string"}
TEXT = b"n,name\n1,a\nx,b\n"


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", TEXT.replace(b",", b";"), {}),
        ("a.csv", TEXT.replace(b"\n", b"\r"), {}),
        ("a.csv", TEXT.replace(b"\n", b"\r\n\r\n"), {}),
        ("a.csv", b"\xef\xbb\xbf" + TEXT, {}),
        ("a.csv", b"Report\n\n" + TEXT, {}),
        ("a.csv", TEXT.replace(b"n,name", b" N , Name"), {}),
        ("a.csv", TEXT.decode().encode("utf-16"), {"encoding": "utf-16"}),
        ("a.csv.gz", gzip.compress(TEXT, mtime=0), {}),
        ("a.csv.bz2", bz2.compress(TEXT), {}),
        ("a.csv.xz", lzma.compress(TEXT), {}),
    ],
)
def test_bad_value_is_found_however_the_file_was_saved(tmp_path, name, content, options):
    report = check(tmp_path / name, content, FIELDS, **options)
    assert [(i.field, i.count, i.samples[0]["row"]) for i in report.issues if i.field] == [("n", 1, 2)]


@pytest.mark.parametrize("suffix", ["json", "csv.gz", "avro", "parquet", "xlsx"])
def test_cut_file_never_passes(tmp_path, suffix):
    content = {
        "json": b'[{"n": 1}, {"n": 2}]',
        "csv.gz": gzip.compress(b"n\n1\n2\n"),
        "avro": avro([1, 2]),
        "parquet": write(tmp_path / "whole.parquet", {"n": [1, 2]}).read_bytes(),
        "xlsx": workbook(a=[["n"], [1]]),
    }[suffix]
    path = tmp_path / f"a.{suffix}"
    assert not check(path, content, {"n": "int"}).issues
    for size in range(0, len(content), 1 + len(content) // 80):
        kinds = {issue.kind.name for issue in check(path, content[:size], {"n": "int"}).issues}
        assert kinds & {"UNREADABLE", "EMPTY_SOURCE"}, size


def test_date_past_the_year_9999_can_be_shown():
    assert python_value(pa.scalar(253_402_300_800, pa.timestamp("s"))).startswith("10000-01-01")
