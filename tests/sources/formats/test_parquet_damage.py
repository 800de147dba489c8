"""A column whose type is right is still decoded, in a file and in a lake table."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import convert_to_deltalake
from pyiceberg.catalog import load_catalog

from airflow_provider_drift import DatatypeValidation, Delta, Files, Iceberg, SchemaDrift, run_checks
from tests.support.gates import found, source

NUMBERS = list(range(1, 50_001))
COLUMNS = {
    "bigint not null": NUMBERS,
    "string": list(map(str, NUMBERS)),
    "list<bigint>": [[n] for n in NUMBERS],
    "struct<a: bigint>": [{"a": n} for n in NUMBERS],
}


def as_files(path, fields):
    return Files(path, contract=fields)


def as_delta(path, fields):
    convert_to_deltalake(path.parent)
    return Delta(str(path.parent), contract=fields)


def as_iceberg(path, fields):
    catalog = load_catalog("a", type="sql", uri=f"sqlite:///{path}.db", warehouse=str(path.parent))
    catalog.create_namespace("a")
    (table := catalog.create_table("a.b", pq.read_schema(path))).add_files([str(path)])
    return Iceberg(table.metadata_location, contract=fields)


def overwrite(path, at, content):
    with path.open("r+b") as stream:
        stream.seek(at)
        stream.write(content)


@pytest.mark.parametrize("kind", [as_files, as_delta, as_iceberg])
@pytest.mark.parametrize("type_", COLUMNS)
def test_a_zeroed_page_is_unreadable(tmp_path, kind, type_):
    pq.write_table(pa.table({"v": COLUMNS[type_]}), path := tmp_path / "a.parquet")
    rows = kind(path, {"v": type_})
    assert not run_checks(DatatypeValidation(rows)).issues
    overwrite(path, 5000, bytes(4000))
    assert found(run_checks(DatatypeValidation(rows))) == [("unreadable", None, 1)]
    assert not run_checks(SchemaDrift(rows)).blocked


@pytest.mark.parametrize("kind", [as_files, as_delta, as_iceberg])
@pytest.mark.parametrize("has_dictionary", [False, True])
def test_a_checksum_shows_damage_that_still_decodes(tmp_path, kind, has_dictionary):
    options = {"compression": "none", "use_dictionary": has_dictionary, "write_page_checksum": True}
    pq.write_table(pa.table({"v": NUMBERS}), path := tmp_path / "a b.parquet", **options)
    rows = kind(path, {"v": "bigint"})
    overwrite(path, path.read_bytes().index((777).to_bytes(8, "little")), b"\1")
    assert pq.read_table(path)["v"][776].as_py() == 769
    assert found(run_checks(DatatypeValidation(rows))) == [("unreadable", None, 1)]


def with_null_count(values, claimed):
    pq.write_table(pa.table({"v": values}), stream := io.BytesIO(), store_schema=False)
    # In Thrift, the count lies between the heads of two fields.
    start = -8 - pq.read_metadata(stream).serialized_size
    content, true = stream.getvalue(), 2 * values.count(None)
    before, count, after = content[start:].rpartition(bytes([0x16, true, 0x28]))
    assert count
    lying = content[:start] + before + bytes([0x16, 2 * claimed, 0x28]) + after
    assert pq.read_metadata(io.BytesIO(lying)).row_group(0).column(0).statistics.null_count == claimed
    return lying


@pytest.mark.parametrize(
    ("values", "claimed", "type_", "issues"),
    [
        ([1, None, 3], 0, "bigint not null", [("null_value", "v", 1)]),
        ([1, 2, 3], 1, "bigint not null", []),
        ([1, 2, 2**40], 3, "int", [("invalid_value", "v", 1)]),
        ([1, 2, 3], 3, "struct<a: int>", [("type_changed", "v", 1)]),
    ],
)
def test_the_null_count_of_a_footer_is_not_believed(tmp_path, values, claimed, type_, issues):
    files = source(tmp_path / "a.parquet", with_null_count(values, claimed), {"v": type_})
    assert found(run_checks(DatatypeValidation(files))) == issues
