import base64
import json
import string
import struct
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.types import StringType
from pyroaring import BitMap

from airflow_provider_drift import (
    ConfigError,
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    Delta,
    Iceberg,
    ReferentialIntegrity,
    SchemaDrift,
    connections,
    run_checks,
)
from tests.support.gates import found, only, source
from tests.support.object_store import SECRET

SCHEMA = pa.schema([pa.field("id", pa.int32(), False), ("region", pa.string()), ("Level.x", pa.float64())])
ROWS = pa.table([[1, 2, 3, 3], ["eu", "eu", "us", None], [1.0, 2.5, 3.0, 4.0]], schema=SCHEMA)
STRICT = Contract("t", {"id": "int not null unique", "region": "string not null"})


class DeltaLake:
    def __init__(self, folder, monkeypatch):
        self.folder = folder / "t"
        write_deltalake(self.folder, ROWS, partition_by=["region"])
        self.first = {"version": "0"}

    def source(self, **options):
        return Delta(self.folder, **options)

    def delete(self, condition):
        DeltaTable(self.folder).delete(condition)

    def add_column(self):
        more = ROWS.slice(0, 1).append_column("note", [["n"]])
        write_deltalake(self.folder, more, mode="append", schema_mode="merge")


class IcebergLake:
    def __init__(self, folder, monkeypatch):
        self.folder, uri = folder, f"sqlite:///{folder}/catalog.db"
        monkeypatch.setenv(
            "AIRFLOW_CONN_CATALOG", json.dumps({"conn_type": "generic", "extra": {"uri": uri}})
        )
        catalog = load_catalog("default", uri=uri, warehouse=folder.as_uri())
        catalog.create_namespace("db")
        self.table = catalog.create_table("db.t", SCHEMA)
        with self.table.update_spec() as spec:
            spec.add_identity("region")
        self.table.append(ROWS)
        self.first = {"snapshot_id": self.table.current_snapshot().snapshot_id}

    def source(self, **options):
        return Iceberg("db.t", conn_id="catalog", **options)

    def delete(self, condition):
        self.table.delete(condition)

    def add_column(self):
        with self.table.update_schema() as schema:
            schema.add_column("note", StringType())
        self.table.append(ROWS.slice(0, 1).append_column("note", [["n"]]))


@pytest.fixture(params=[DeltaLake, IcebergLake])
def lake(request, tmp_path, monkeypatch):
    return request.param(tmp_path, monkeypatch)


def validate(table, **options):
    return run_checks([DatatypeValidation(table, **options)])


def test_deletes_are_honoured_and_an_older_version_still_has_its_rows(lake):
    lake.delete("id = 3")
    now, then = validate(lake.source(contract=STRICT)), validate(lake.source(contract=STRICT, **lake.first))
    assert found(now) == []
    assert [issue[:2] for issue in found(then)] == [("duplicate_key", "id"), ("null_value", "region")]
    (pinned_now,), (pinned_then,) = now.manifest.values(), then.manifest.values()
    assert pinned_now["digest"] != pinned_then["digest"]
    assert all(str(pinned_then["details"][name]) == str(value) for name, value in lake.first.items())


def test_a_new_column_is_drift_and_null_in_older_files(lake):
    lake.add_column()
    contract = Contract("t", {"id": "int"})
    extras = {field for _, field, _ in found(run_checks([SchemaDrift(lake.source(contract=contract))]))}
    assert "note" in extras
    assert ("null_value", "note", 4) in found(validate(lake.source(contract={"note": "string not null"})))


def test_keys_work_between_a_table_and_a_file(lake, tmp_path):
    lake.delete("id = 3")
    file = source(tmp_path / "f.csv", "id,region\n1,eu\n2,us\n3,us")
    checks = [
        ReferentialIntegrity(file, lake.source(), on="id"),
        CrossSourceConsistency(lake.source(), file, on="id", columns="region"),
    ]
    assert found(run_checks(checks)) == [("conflict", "region", 1), ("orphan", "id", 1)]


def test_a_table_is_a_target_to_inherit_from(lake, tmp_path):
    file = source(tmp_path / "f.csv", "id,region,Level.x\n1,,1\n,eu,2\n3000000000,eu,high")
    expected = [("invalid_value", "Level.x", 1), ("invalid_value", "id", 1), ("null_value", "id", 1)]
    assert found(validate(file, inherit=lake.source())) == expected


def test_drift_needs_no_data_file_and_a_lost_one_blocks_validation(lake):
    next(lake.folder.rglob("region=us/*.parquet")).unlink()
    same_types = {"id": "int not null", "region": "string"}
    assert not run_checks([SchemaDrift(lake.source(contract=same_types))]).blocked
    assert ("unreadable", None, 1) in found(validate(lake.source(contract=STRICT)))


def test_a_table_without_rows_is_empty(lake):
    lake.delete("id > 0")
    assert only(validate(lake.source(contract=STRICT))).kind == "empty_source"


def test_a_missing_table_or_version_is_named(lake, tmp_path):
    (argument,) = lake.first
    assert only(validate(lake.source(contract=STRICT, **{argument: 99}))).kind == "connection"
    with pytest.raises(ConfigError, match="whole number"):
        validate(lake.source(contract=STRICT, **{argument: "newest"}))
    is_delta = argument == "version"
    missing = (
        Delta(tmp_path / "no", contract=STRICT)
        if is_delta
        else Iceberg("db.no", conn_id="catalog", contract=STRICT)
    )
    assert ("no such folder" if is_delta else "does not exist") in only(validate(missing)).message


def test_iceberg_follows_a_rename_and_opens_from_its_metadata_file(tmp_path, monkeypatch):
    table = IcebergLake(tmp_path, monkeypatch).table
    with table.update_schema() as schema:
        schema.rename_column("id", "key")
    report = validate(Iceberg(table.metadata_location, contract={"key": "int not null unique"}))
    assert only(report).kind == "duplicate_key"


def test_delta_enforces_the_length_that_spark_recorded(tmp_path):
    code = pa.field("code", pa.string(), metadata={"__CHAR_VARCHAR_TYPE_STRING": "varchar(2)"})
    DeltaTable.create(tmp_path / "t", pa.schema([code]))
    report = validate(source(tmp_path / "f.csv", "code\nab\nabc"), inherit=Delta(tmp_path / "t"))
    assert found(report) == [("invalid_value", "code", 1)]


def test_delta_marks_no_drift_where_every_column_is_nullable(tmp_path):
    write_deltalake(tmp_path, pa.table({"id": [1, None]}))
    table = Delta(tmp_path, contract={"id": "bigint not null"})
    assert found(run_checks([SchemaDrift(table)])) == []
    assert found(validate(table)) == [("null_value", "id", 1)]


def test_delta_in_an_object_store(s3):
    write_deltalake(s3.url("t"), ROWS, storage_options=connections.storage_options(s3.conn_id))
    table = Delta(s3.url("t"), conn_id=s3.conn_id, contract={"region": "string not null"})
    assert found(validate(table)) == [("null_value", "region", 1)]
    by_url = Delta(s3.url("t").replace("://", f"://{s3.conn_id}@"), contract=table.contract)
    assert found(validate(by_url)) == [("null_value", "region", 1)]
    s3.before_get = lambda key: "403 Forbidden" if key.endswith(".parquet") else None
    report = validate(table)
    assert (only(report).kind, "403" in only(report).message) == ("connection", True), str(report)
    assert SECRET not in json.dumps(report.to_dict())


@pytest.mark.parametrize(("declared", "library"), [(Delta, "deltalake"), (Iceberg, "pyiceberg.catalog")])
def test_a_missing_extra_gives_its_install_command(monkeypatch, declared, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ConfigError, match=rf"drift\[{declared.__name__.lower()}\]"):
        validate(declared("t", contract=STRICT))


def test_declaring_imports_no_library():
    script = (
        "import sys; from airflow_provider_drift import Delta, Iceberg, Topic;"
        "Delta('t'), Iceberg('db.t'), Topic('t', conn_id='k');"
        "print({'pyarrow', 'deltalake', 'pyiceberg', 'confluent_kafka', 'airflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_delta_honours_a_deletion_vector(tmp_path):
    write_deltalake(tmp_path, ROWS, configuration={"delta.enableDeletionVectors": "true"})
    log = tmp_path / "_delta_log"
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    (added,) = (action["add"] for action in actions if "add" in action)
    # deltalake writes none, so this one follows the protocol: a magic number and one bitmap, in Z85.
    vector = struct.pack("<IQI", 1681511377, 1, 0) + BitMap([3]).serialize()
    b85 = string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
    z85 = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
    text = base64.b85encode(vector, pad=True).decode().translate(str.maketrans(b85, z85))
    inline = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(vector), "cardinality": 1}
    commit = [
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": inline}},
    ]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    assert found(validate(Delta(tmp_path, contract=STRICT))) == []
    assert validate(Delta(tmp_path, contract=STRICT, version=0)).blocked


@pytest.mark.parametrize("content", [DataFileContent.POSITION_DELETES, DataFileContent.EQUALITY_DELETES])
def test_iceberg_applies_position_deletes_and_refuses_equality_deletes(tmp_path, monkeypatch, content):
    lake = IcebergLake(tmp_path, monkeypatch)
    (task,) = lake.table.scan("region is null").plan_files()
    pq.write_table(pa.table({"file_path": [task.file.file_path], "pos": [0]}), path := tmp_path / "d.parquet")
    deletes = DataFile.from_args(
        content=content,
        file_path=str(path),
        file_format=FileFormat.PARQUET,
        partition=task.file.partition,
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    deletes.spec_id = task.file.spec_id
    with lake.table.transaction() as change, change.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(deletes)
    expected = [] if content is DataFileContent.POSITION_DELETES else [("unreadable", None, 1)]
    assert found(validate(lake.source(contract=STRICT))) == expected


def test_iceberg_does_not_believe_a_column_that_became_required(tmp_path, monkeypatch):
    lake = IcebergLake(tmp_path, monkeypatch)
    with lake.table.update_schema(allow_incompatible_changes=True) as schema:
        schema.update_column("region", required=True)
    assert validate(lake.source(contract={"id": "int not null", "region": "string not null"})).blocked


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_follows_mapped_columns_whose_names_were_swapped(tmp_path, mode):
    rows = pa.table({"a b": [1, -1], "c": [1, 1]})
    write_deltalake(tmp_path, rows, configuration={"delta.columnMapping.mode": mode})
    actions = map(json.loads, (tmp_path / "_delta_log" / f"{0:020}.json").read_text().splitlines())
    (metadata,) = (action["metaData"] for action in actions if "metaData" in action)
    schema = json.loads(metadata["schemaString"])
    schema["fields"][0]["name"], schema["fields"][1]["name"] = "c", "a b"
    commit = {"metaData": metadata | {"schemaString": json.dumps(schema)}}
    (tmp_path / "_delta_log" / f"{1:020}.json").write_text(json.dumps(commit))
    table = Delta(tmp_path, contract={"a b": "bigint >= 0", "c": "bigint >= 0"})
    assert found(validate(table)) == [("invalid_value", "c", 1)]


def test_delta_files_are_found_whatever_their_partition_is_called(tmp_path, s3):
    regions = ["a/b", "50% off", "São Paulo", "x=1&y", "%2F", "a+b:c?#", None]
    rows = pa.table({"region": regions, "n": range(len(regions))})
    for location, conn_id in (str(tmp_path / "t"), None), (s3.url("t"), s3.conn_id):
        options = conn_id and connections.storage_options(conn_id)
        write_deltalake(location, rows, partition_by="region", storage_options=options)
        table = Delta(location, conn_id=conn_id, contract={"region": "string not null", "n": "bigint"})
        assert found(validate(table)) == [("null_value", "region", 1)]
