import io
import random
import subprocess
import sys
from datetime import datetime

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_drift import Files, SchemaDrift, run_checks
from airflow_provider_drift.sources.formats.parquet.footer import Footer, footer_of
from tests.sources.formats.support import read, refusal
from tests.support.gates import found, source, write

TABLE = pa.table({"n": [1, None, 3], "s": ["a" * 200, "b", None], "items": [[1], [], None]})
GATE = """
import sys
from airflow_provider_drift import DatatypeValidation, Files, SchemaDrift, run_checks

files = Files(sys.argv[1], contract={"n": "bigint not null", "s": "string not null", "items": "list<bigint>"})
run_checks(SchemaDrift(files))
print(*sorted({issue.kind.value for issue in run_checks(DatatypeValidation(files)).issues}))
"""


def assert_agrees_with_arrow(path):
    metadata = pq.read_metadata(path)
    footer = Footer(footer_of(io.BytesIO(path.read_bytes())), metadata, [])
    for leaf in range(metadata.num_columns):
        chunks = [metadata.row_group(group).column(leaf) for group in range(metadata.num_row_groups)]
        sizes = [footer.chunk(group, leaf).size for group in range(len(chunks))]
        assert sizes == [chunk.total_uncompressed_size for chunk in chunks]
        if all(chunk.statistics and chunk.statistics.has_null_count for chunk in chunks):
            assert footer.nulls(leaf) == sum(chunk.statistics.null_count for chunk in chunks)


def test_counts_and_sizes_are_those_that_arrow_finds(tmp_path):
    many = pa.concat_tables([TABLE] * 20)
    pq.write_table(many, tmp_path / "arrow", row_group_size=2, write_page_index=True)
    pq.write_table(pa.table({f"c{n}": [None] * n + [1] * (200 - n) for n in range(200)}), tmp_path / "wide")
    duckdb.from_arrow(many).write_parquet(str(tmp_path / "duckdb"))
    polars.from_arrow(many).write_parquet(tmp_path / "polars", row_group_size=7)
    for path in tmp_path.iterdir():
        assert_agrees_with_arrow(path)


def test_counts_and_sizes_of_other_projects_files(shared_data):
    for path in (shared_data / "formats/parquet").glob("*.parquet"):
        assert_agrees_with_arrow(path)


def test_nulls_are_unknown_without_statistics():
    pq.write_table(TABLE, stream := io.BytesIO(), write_statistics=["s"])
    footer = Footer(footer_of(stream), pq.read_metadata(stream), [])
    assert (footer.nulls(0), footer.nulls(1)) == (None, 1)


def test_no_damaged_byte_of_a_footer_ends_the_process(tmp_path):
    pq.write_table(TABLE, stream := io.BytesIO(), store_schema=False)
    content, chance = stream.getvalue(), random.Random(1)
    for place in range(len(content) - 8 - pq.read_metadata(stream).serialized_size, len(content)):
        for flipped in (2, chance.randrange(3, 256)):
            damaged = bytearray(content)
            damaged[place] ^= flipped
            (tmp_path / f"{place}-{flipped}.parquet").write_bytes(damaged)
    kinds = subprocess.check_output([sys.executable, "-c", GATE, tmp_path], text=True).split()
    assert {"unreadable", "null_value"} <= set(kinds)


def test_a_type_that_only_arrow_records_is_not_taken_from_the_file_before(tmp_path):
    write(tmp_path / "1.parquet", {"n": [1]})
    write(tmp_path / "2.parquet", {"n": pa.array([1], pa.duration("s"))})
    report = run_checks(SchemaDrift(Files(tmp_path, contract={"n": "bigint"})))
    assert found(report) == [("type_changed", "n", 1)]


@pytest.mark.parametrize("is_nested", [False, True])
def test_int96_is_exact_or_refused(tmp_path, is_nested):
    def rows(instants):
        column = pa.ListArray.from_arrays([0, len(instants)], instants) if is_nested else instants
        pq.write_table(pa.table({"at": column}), stream := io.BytesIO(), use_deprecated_int96_timestamps=True)
        fields = {"at": "list<timestamp>" if is_nested else "timestamp"}
        return read(source(tmp_path / "a.parquet", stream.getvalue(), fields), tmp_path)

    usual = [datetime(1970, 1, 1), None, datetime.max]
    assert rows(pa.array(usual))[1]["at"].to_pylist() == ([usual] if is_nested else usual)
    assert "INT96" in refusal(rows(pa.array([0, 9 * 10**18], pa.timestamp("us")))[0])
