"""Azure Blob on Azurite and GCS on gcp-storage-emulator, through Airflow's connections and providers."""

import base64
import json
import os
import socket
import subprocess
import time
import uuid
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from azure.storage.blob import BlobServiceClient
from deltalake import write_deltalake
from gcp_storage_emulator.server import create_server
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from airflow_provider_drift import (
    ConfigError,
    DatatypeValidation,
    Delta,
    Files,
    Split,
    changed_files,
    checked_files,
    run_checks,
)
from tests.support.gates import found, only

ACCOUNT, KEY = "lake", base64.b64encode(b"dummy key").decode()
IDS = {"id": "int not null"}
AZURE = "abfss://{bucket}@lake.dfs.core.windows.net"
# By the start of a URL, the connection that is passed beside it.
SPELLINGS = {
    AZURE: "azure",
    "abfs://{bucket}@lake.dfs.core.windows.net": None,
    "wasbs://{bucket}@lake.blob.core.windows.net": "azure",
    "az://{bucket}": "azure",
    "abfs://azure@{bucket}": None,
    "gs://{bucket}": "google",
    "gs://google@{bucket}": None,
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def connection_string(port, key=KEY):
    return f"AccountName={ACCOUNT};AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/{ACCOUNT}"


def azure_connection(port, key=KEY):
    return json.dumps({"conn_type": "wasb", "extra": {"connection_string": connection_string(port, key)}})


@pytest.fixture(scope="module")
def environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AZURE_", "GOOGLE_", "AIRFLOW_CONN_"))]:
            patch.delenv(name)
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("NO_GCE_CHECK", "true")
        # Otherwise gcsfs asks for a bucket's layout over gRPC, which the emulator does not speak.
        patch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        yield patch


@pytest.fixture(scope="module")
def azurite(environment):
    port = free_port()
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence"]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    environment.setenv("AZURITE_ACCOUNTS", f"{ACCOUNT}:{KEY}")
    environment.setenv("AIRFLOW_CONN_AZURE", azure_connection(port))
    # The worker's own credentials, for a URL without a connection.
    environment.setenv("AZURE_STORAGE_CONNECTION_STRING", connection_string(port))
    with subprocess.Popen(command) as process:
        try:
            while not is_listening(port):
                assert process.poll() is None
                time.sleep(0.2)
            yield port
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def google(environment):
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    extra = {"is_anonymous": True, "project": "test", "gcs.endpoint": endpoint}
    environment.setenv(
        "AIRFLOW_CONN_GOOGLE", json.dumps({"conn_type": "google_cloud_platform", "extra": extra})
    )
    environment.setenv("STORAGE_EMULATOR_HOST", endpoint)
    with create_server("127.0.0.1", port, in_memory=True):
        yield storage.Client("test", AnonymousCredentials())


@dataclass
class Bucket:
    """It is written and read by the vendor's own client."""

    url: str
    conn_id: str | None
    put: object
    get: object

    def files(self, path):
        return Files(f"{self.url}/{path}", conn_id=self.conn_id, contract=IDS)


@pytest.fixture(params=SPELLINGS)
def bucket(request):
    name = f"b{uuid.uuid4().hex}"
    place = request.param.format(bucket=name), SPELLINGS[request.param]
    if request.param.startswith("gs"):
        blob = request.getfixturevalue("google").create_bucket(name).blob
        return Bucket(
            *place,
            lambda key, data: blob(key).upload_from_string(data),
            lambda key: blob(key).download_as_bytes(),
        )
    client = BlobServiceClient.from_connection_string(connection_string(request.getfixturevalue("azurite")))
    container = client.create_container(name)
    return Bucket(
        *place,
        lambda key, data: container.upload_blob(key, data, overwrite=True),
        lambda key: container.download_blob(key).readall(),
    )


def validate(source, **options):
    return run_checks([DatatypeValidation(source, **options)])


def test_what_is_listed_is_checked_and_a_change_is_noticed(bucket):
    for key in ("in/a.csv", "in/day 2/b.csv", "in2/c.csv"):
        bucket.put(key, "id\n1\n")
    first, second = f"{bucket.url}/in/a.csv", f"{bucket.url}/in/day 2/b.csv"
    for path, files in {"in/a.csv": [first], "in/*.csv": [first], "in": [first, second]}.items():
        report = validate(bucket.files(path))
        assert (found(report), checked_files(report), changed_files(report)) == ([], files, [])
    assert list(report.manifest) == [f"{bucket.url}/in"]
    bucket.put("in/a.csv", "id\n2\n")
    assert changed_files(report) == [first]
    assert only(validate(bucket.files("out/*.csv"))).kind == "empty_source"


def test_a_bad_value_at_the_end_of_a_large_file_blocks(bucket):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"id": [*range(300_000), None]}), sink)
    bucket.put("a.parquet", sink.getvalue().to_pybytes())
    bucket.put("a.csv", "id\n" + "1234567\n" * 300_000 + "x\n")
    for path, kind in {"a.parquet": "null_value", "a.csv": "invalid_value"}.items():
        report = validate(bucket.files(path))
        assert (report.blocked, found(report)) == (True, [(kind, "id", 1)])


def test_a_split_and_evidence_are_written(bucket):
    split = Split(
        f"{bucket.url}/good.csv", f"{bucket.url}/bad.csv", conn_id=bucket.conn_id, max_rejected_rows=1
    )
    for last in ("3", "4"):
        bucket.put("in/a.csv", f"id\n1\nx\n{last}\n")
        report = validate(bucket.files("in"), split=split, evidence=f"{bucket.url}/why.jsonl")
        assert (checked_files(report), changed_files(report)) == ([f"{bucket.url}/good.csv"], [])
        assert bucket.get("good.csv").decode().split()[1:] == ["1", last]
    assert b'"x"' in bucket.get("bad.csv")
    assert json.loads(bucket.get("why.jsonl"))["row"] == 2


@pytest.mark.parametrize("spelling", [AZURE, "gs://{bucket}"])
def test_a_missing_bucket_is_no_empty_source(azurite, google, spelling):
    source = Files(f"{spelling.format(bucket='absent')}/*.csv", conn_id=SPELLINGS[spelling], contract=IDS)
    assert only(validate(source)).kind == "connection"


@pytest.mark.parametrize("bucket", [AZURE], indirect=True)
class TestAzure:
    def test_a_wrong_key_blocks_and_is_not_shown(self, bucket, azurite, monkeypatch):
        bucket.put("a.csv", "id\n1\n")
        wrong = base64.b64encode(b"another key").decode()
        monkeypatch.setenv("AIRFLOW_CONN_WRONG", azure_connection(azurite, wrong))
        report = validate(Files(f"{bucket.url}/a.csv", conn_id="wrong", contract=IDS))
        assert (only(report).kind, wrong in json.dumps(report.to_dict())) == ("connection", False)

    def test_the_container_of_another_account_is_not_read_instead(self, bucket):
        bucket.put("a.csv", "id\n1\n")
        with pytest.raises(ConfigError, match="account 'pond', but the connection 'azure' leads to 'lake'"):
            validate(Files(f"{bucket.url.replace('lake', 'pond')}/a.csv", conn_id="azure", contract=IDS))

    def test_an_output_among_the_inputs_is_refused_in_any_spelling(self, bucket):
        bucket.put("in/a.csv", "id\n1\n")
        container = bucket.url.removeprefix("abfss://").partition("@")[0]
        with pytest.raises(ConfigError, match="lies among the files"):
            validate(bucket.files("in"), evidence=f"az://{container}/in/why.csv")

    def test_the_same_connection_opens_a_delta_table(self, bucket, tmp_path):
        write_deltalake(tmp_path, pa.table({"id": [1, None]}))
        for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
            bucket.put(f"t/{file.relative_to(tmp_path)}", file.read_bytes())
        report = validate(Delta(f"{bucket.url}/t", conn_id="azure", contract=IDS))
        assert found(report) == [("null_value", "id", 1)]
