import pytest

from airflow_provider_drift import Files, connections
from airflow_provider_drift.model.urls import ObjectUrl


@pytest.mark.parametrize(
    ("location", "conn_id", "account", "key"),
    [
        ("abfss://in@lake.dfs.core.windows.net/a@b.csv", None, "lake", "in/a@b.csv"),
        ("wasbs://in@lake.blob.core.usgovcloudapi.net", None, "lake", "in"),
        ("abfs://azure@in/a.csv", "azure", None, "in/a.csv"),
        ("s3://lake@in.example.com/a.csv", "lake", None, "in.example.com/a.csv"),
        ("gs://in/a@b.csv", None, None, "in/a@b.csv"),
    ],
)
def test_a_container_is_no_connection(location, conn_id, account, key):
    url = ObjectUrl.parse(location)
    assert (url.conn_id, url.account, url.key, url.of(key)) == (conn_id, account, key, location)


def test_a_login_is_no_connection():
    assert connections.named_in("s3://ada:hunter2@in/a.csv") is None


@pytest.mark.parametrize("word", ["sig", "X-Amz-Signature", "password", "api_key"])
def test_a_secret_in_the_query_is_no_part_of_a_name(word):
    assert Files(f"abfs://in/a.csv?v=1&{word}=hunter2").name == "abfs://in/a.csv"
