import gzip
import hashlib
import io
import json
import random
import threading

import numpy as np
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from airflow_provider_drift import (
    ConfigError,
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
    Split,
    changed_files,
    checked_files,
    run_checks,
)
from airflow_provider_drift.model.types import DataType, Field, Kind
from airflow_provider_drift.sources.files import object_store
from airflow_provider_drift.sources.files.locations import storage_for
from airflow_provider_drift.sources.files.object_store import RangedStream
from tests.support.gates import found, only, source, write
from tests.support.object_store import SECRET

IDS = Contract("ids", {"id": "bigint not null unique"})
ROWS = 150_000


def files(s3, key, **options):
    return Files(s3.url(key), conn_id=s3.conn_id, **{"contract": IDS} | options)


def validate(source_):
    return run_checks([DatatypeValidation(source_)])


def large(key, seed=0):
    ids = np.random.default_rng(seed).integers(10**11, 10**12, ROWS)
    if key.endswith(".parquet"):
        return {"id": ids}
    text = ("id\n" + "\n".join(map(str, ids.tolist()))).encode()
    return gzip.compress(text, 1) if key.endswith(".gz") else text


def test_folders_and_globs_match_as_on_a_disk(s3, tmp_path):
    names = ["a.csv", "d[1].csv", "in/b.csv", "in/c.txt", "in/x/d.csv", "in/x/y/e.csv", "into/f é+%20.csv"]
    for name in names:
        s3.put(name, "id\n1")
        write(tmp_path / "disk" / name, "id\n1")
    for mark in ("in/", "in/x"):
        s3.put(mark, b"")
    patterns = ["", "a.csv", "d[1].csv", "in", "in/", "in/x", "*.csv", "in*/*.csv", "in/*", "in/?.csv", "**"]
    for pattern in [*patterns, "**/*.csv", "in/**/[be].csv", "*/x", "*/*/*/e.csv", "no", "no/*", "a.csv/*"]:
        listed = []
        for root in (s3.url(""), f"{tmp_path}/disk/"):
            matches = storage_for(root, s3.conn_id).find(root + pattern)
            listed.append(sorted(path.removeprefix(root) for path in matches.files.paths))
        assert listed[0] == listed[1], pattern


def test_each_run_sees_the_store_as_it_is_now(s3):
    first = s3.put("in/a.csv", "id\n1")
    report = validate(files(s3, "in/*.csv"))
    (pinned,) = report.manifest.values()
    assert pinned["files"] == [{"path": first, "size": 4, "token": hashlib.md5(b"id\n1").hexdigest()}]
    assert (found(report), changed_files(report)) == ([], [])
    s3.put("in/a.csv", "id\nx")
    s3.put("in/b.csv", "id\ny")
    assert changed_files(report) == [first]
    assert found(validate(files(s3, "in/*.csv"))) == [("invalid_value", "id", 2)]
    s3.client.delete_object(Bucket=s3.bucket, Key="in/a.csv")
    assert changed_files(report) == [first]
    assert only(validate(files(s3, "out/*.csv"))).kind == "empty_source"


def test_objects_are_checked_against_local_files(s3, tmp_path):
    s3.put("in/day=1/a.json", {"id": 1, "v": "a"})
    s3.put("in/day=1/b.jsonl", [{"id": 2, "v": "X"}, {"id": 9, "v": "c"}])
    s3.put("in/day=2/c.parquet", {"id": [3], "v": ["c"]})
    objects = Files(
        f"s3://{s3.conn_id}@{s3.bucket}/in", contract=Contract("in", {"id": "int", "v": "string"})
    )
    master = source(tmp_path / "m.csv", "id,v\n1,a\n2,b\n3,c")
    report = run_checks(
        [
            ReferentialIntegrity(objects, master, on="id"),
            CrossSourceConsistency(master, objects, on="id", columns="v"),
        ]
    )
    assert found(report) == [("conflict", "v", 1), ("orphan", "id", 1)]
    assert changed_files(report) == []


def test_many_objects_are_fetched_at_once(s3):
    for number in range(24 * 4):
        s3.put(f"in/{number}.csv", f"id\n{number}")
    # More than the ten connections that the client has by default.
    together = threading.Barrier(24, timeout=20)
    s3.before_get = lambda key: together.wait()
    assert found(validate(files(s3, "in"))) == []
    assert len(s3.sent) == 24 * 4


@pytest.mark.parametrize("key", ["a.csv", "a.csv.gz", "a.parquet"])
def test_drift_fetches_only_headers_and_footers_and_validation_streams(s3, key):
    s3.put(key, large(key))
    contract = Contract("c", {"id": "bigint", "gone": "int"})
    assert found(run_checks([SchemaDrift(files(s3, key, contract=contract))])) == [
        ("missing_field", "gone", 1)
    ]
    assert 0 < sum(s3.sent) < 300_000 < len(s3.get(key)) / 2
    report = validate(
        files(s3, key, contract=Contract("c", [Field("id", DataType(Kind.BIGINT), maximum="0")]))
    )
    assert found(report) == [("invalid_value", "id", ROWS)]


def after_first_get(s3, disturb):
    def before_get(key):
        if s3.sent:
            s3.before_get = lambda key: None
            return disturb()
        return None

    s3.before_get = before_get


@pytest.mark.parametrize("key", ["a.csv", "a.csv.gz", "a.parquet"])
def test_an_object_replaced_while_it_is_read_blocks(s3, key):
    s3.put(key, large(key))
    after_first_get(s3, lambda: [s3.put(key, large(key, seed=1))])
    issue = only(validate(files(s3, key)))
    assert (issue.kind, "changed while" in issue.message) == ("unreadable", True)


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_small_object_changed_after_the_listing_blocks(s3, is_removed):
    s3.put("a.csv", "id\nx")
    remove = lambda key: s3.client.delete_object(Bucket=s3.bucket, Key=key)  # noqa: E731
    s3.before_get = remove if is_removed else lambda key: [s3.put(key, "id\n1")]
    assert "changed while" in only(validate(files(s3, "a.csv"))).message


@pytest.mark.parametrize("key", ["a.csv", "a.csv.gz", "a.parquet"])
def test_a_store_lost_half_way_is_an_outage(s3, key):
    s3.put(key, large(key))
    after_first_get(s3, lambda: s3.stop() or "503 Service Unavailable")
    report = validate(files(s3, key))
    assert (report.blocked, only(report).kind) == (True, "connection")
    assert "503" in only(report).message


@pytest.mark.parametrize("key", ["a.csv", "*.csv"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("credentials", "access was refused"), ("bucket", "does not exist"), ("down", "connect")],
)
def test_what_cannot_be_listed_is_an_outage_with_its_cause(s3, monkeypatch, key, fault, cause):
    if fault == "credentials":
        monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    elif fault == "bucket":
        s3.client.delete_bucket(Bucket=s3.bucket)
    else:
        s3.stop()
    report = validate(files(s3, key))
    assert only(report).kind == "connection"
    assert cause in only(report).message
    assert SECRET not in json.dumps(report.to_dict())


@pytest.mark.parametrize(
    "url",
    [
        "https://127.0.0.1/b/a.csv?X-Amz-Credential=hidden&X-Amz-Signature=hidden",
        "abfs://box/a.csv?sv=2024&sig=hidden",
        "s3://key:hidden@bucket/a.csv",
    ],
)
def test_a_secret_in_a_url_is_refused_and_not_repeated(url):
    with pytest.raises(ConfigError, match="in a connection") as refusal:
        validate(declared := Files(url, contract=IDS))
    assert "hidden" not in str(refusal.value) + declared.name


def test_a_missing_extra_or_connection_says_what_to_do(s3, monkeypatch):
    with pytest.raises(ConfigError, match="AIRFLOW_CONN_NOWHERE"):
        validate(Files(s3.url("a.csv"), conn_id="nowhere", contract=IDS))
    monkeypatch.setattr(object_store, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"drift\[s3\]"):
        validate(files(s3, "a.csv"))


def test_split_and_evidence_are_written_to_the_store(s3):
    s3.put("in/a.csv", "id\n1\nx\n3")
    split = Split(s3.url("good"), s3.url("bad.csv"), conn_id=s3.conn_id, max_rejected_rows=1)
    evidence = f"s3://{s3.conn_id}@{s3.bucket}/why.jsonl"
    report = run_checks([DatatypeValidation(files(s3, "in"), split=split, evidence=evidence)])
    assert (checked_files(report), changed_files(report)) == ([s3.url("good/good.parquet")], [])
    assert pq.read_table(io.BytesIO(s3.get("good/good.parquet")))["id"].to_pylist() == [1, 3]
    assert b'"x"' in s3.get("bad.csv")
    assert json.loads(s3.get("why.jsonl"))["row"] == 2


def test_a_ranged_stream_reads_like_a_file():
    chance = random.Random(1)
    content = chance.randbytes(300_000)
    ours, theirs = RangedStream(len(content), lambda start, end: content[start:end]), io.BytesIO(content)
    for _ in range(2000):
        if chance.random() < 0.3:
            place = chance.randrange(len(content) + 10)
            assert ours.seek(place) == theirs.seek(place)
        size = chance.choice([-1, 0, 1, 100, 20_000, 70_000])
        assert (ours.read(size), ours.tell()) == (theirs.read(size), theirs.tell())


def test_a_large_object_is_never_fetched_whole():
    sizes = []
    stream = RangedStream(100 << 20, lambda start, end: sizes.append(end - start) or bytes(end - start))
    while stream.read(1 << 16):
        pass
    assert (sum(sizes), max(sizes)) == (100 << 20, 8 << 20)
    assert len(sizes) < 25


def test_a_filesystem_other_than_s3_is_listed_and_read(monkeypatch):
    memory = MemoryFileSystem()
    monkeypatch.setattr("airflow_provider_drift.connections.filesystem", lambda url, conn_id: memory)
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    memory.pipe({"/b/in/x/1.csv": b"id\n1", "/b/in/2.csv": b"id\nx", "/b/out/3.csv": b"id\ny"})
    report = validate(Files("memory://b/in/**/*.csv", contract=IDS))
    assert (found(report), len(checked_files(report))) == ([("invalid_value", "id", 1)], 2)


def test_an_output_cannot_reach_the_input_by_another_spelling(s3):
    s3.put("in/a.csv", "id\nx\n")
    split = Split(f"s3://{s3.conn_id}@{s3.bucket}/in/a.csv", s3.url("bad"), conn_id=s3.conn_id)
    with pytest.raises(ConfigError, match="among the files"):
        run_checks([DatatypeValidation(files(s3, "in"), split=split)])
    assert s3.get("in/a.csv") == b"id\nx\n"


def test_an_output_that_cannot_be_written_is_an_outage_beside_the_findings(s3):
    s3.put("in/a.csv", "id\n1\nx\n")
    split = Split("s3://no-such-bucket/good", "s3://no-such-bucket/bad", conn_id=s3.conn_id)
    report = run_checks([DatatypeValidation(files(s3, "in"), split=split)])
    assert (report.blocked, [issue.kind for issue in report.issues]) == (
        True,
        ["connection", "invalid_value"],
    )
    assert "no-such-bucket/good" in report.issues[0].message


def test_no_object_is_left_out_of_a_listing(s3):
    keys = ["in/both.csv", "in/both.csv/part.csv", "in//doubled.csv", "in/a?versionId=1.csv", "in/m/a/b.csv"]
    for key in keys:
        s3.put(key, "id\n1")
    s3.put("in/m", b"")
    # Pages of two keys each.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
        for pattern, expected in {"in": keys, "in/*": keys, "in/bo*": keys[:2]}.items():
            matches = storage_for(s3.url(""), s3.conn_id).find(s3.url(pattern))
            assert sorted(matches.files.paths) == sorted(map(s3.url, expected)), pattern
        assert s3.client.list_objects_v2(Bucket=s3.bucket)["IsTruncated"]


def test_an_archived_object_is_no_outage(s3):
    s3.client.put_object(Bucket=s3.bucket, Key="a.csv", Body=b"id\n1", StorageClass="GLACIER")
    issue = only(validate(files(s3, "a.csv")))
    assert (issue.kind, "Restore it" in issue.message) == ("unreadable", True)
