"""Each format's sample, cut at every offset. One gate reads all the cuts, since it judges file by file."""

import gzip
from pathlib import Path

import pytest

from airflow_provider_drift import DatatypeValidation, Files, run_checks
from tests.sources.formats.support import avro, workbook
from tests.support.gates import write

CSV = 'n,s\n1,"a"\n22,"é\nb"\n'.encode()
JSON_LINES = '{"n": 1}\n{"n": 22, "s": "é"}\n'.encode()
AVRO = avro([1, 2])
# Each with the sizes at which what is left is a whole file of fewer records.
SAMPLES = {
    "csv": (CSV, {3, 4, 9, 10, len(CSV) - 1}),
    "jsonl": (JSON_LINES, {8, 9, len(JSON_LINES) - 1}),
    "json": (b'[{"n": 1}, {"n": 22}]', set()),
    "csv.gz": (gzip.compress(CSV), set()),
    # The header ends with the marker that ends each block.
    "avro": (AVRO, {AVRO.index(AVRO[-16:]) + 16}),
    "parquet": ({"n": [1, 2]}, set()),
    "xlsx": (workbook(a=[["n"], [1]]), set()),
}


@pytest.mark.parametrize("suffix", SAMPLES)
def test_every_cut_is_named_unless_it_falls_between_records(tmp_path, suffix):
    sample, whole = SAMPLES[suffix]
    content = write(tmp_path / f"sample.{suffix}", sample).read_bytes()
    sizes = set(range(len(content) + 1))
    for size in sizes:
        write(tmp_path / "cuts" / f"{size}.{suffix}", content[:size])
    fields = {"n": "int not null"} | ({"s": "string not null"} if "csv" in suffix else {})
    report = run_checks(DatatypeValidation(Files(tmp_path / "cuts", contract=fields)), samples=10_000)
    faulty = (sample for issue in report.issues if issue.severity == "critical" for sample in issue.samples)
    named = {int(Path(sample["file"]).name.partition(".")[0]) for sample in faulty}
    assert sizes - named == {*whole, len(content)}
