"""What a gate hands to Airflow has to fit what Airflow does with it."""

import json
import os

import pytest
import sqlalchemy as sa
from airflow.sdk.execution_time.comms import SetXCom, _RequestFrame

from airflow_provider_drift import DatatypeValidation, Files, Table, checked_files, run_checks
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.operators.lineage import _file_place, lineage_of
from tests.support.gates import write


def test_nul_and_undecodable_names_fit_into_xcom_and_the_load_still_finds_its_files(postgres, tmp_path):
    path = write(tmp_path / os.fsdecode(b"caf\xe9.jsonl"), [{"id": "a\0", "b\0": 1}])
    report = run_checks(
        sources=Files(tmp_path, contract={"id": "int"}), persist=True, store_conn_id=postgres.conn_id
    )
    message = SetXCom(key="report", value=report.to_dict(), dag_id="d", run_id="r", task_id="t")
    assert _RequestFrame(id=1, body=message.model_dump()).as_bytes()
    with postgres.engine.connect() as connection:
        stored = connection.scalar(sa.text("SELECT CAST(:v AS jsonb)"), {"v": json.dumps(report.to_dict())})
    assert [issue["field"] for issue in stored["issues"]] == ["id", r"b\x00"]
    assert checked_files(stored, store_conn_id=postgres.conn_id) == [str(path)]


@pytest.mark.parametrize(
    "batch", [{}, {"where": "id > 0.5"}, {"where": "id > :low", "parameters": {"low": 0}}]
)
def test_a_table_is_one_dataset_whatever_its_batch(postgres, batch):
    postgres.execute("CREATE TABLE orders (id int)", "INSERT INTO orders VALUES (1)")
    orders = Table("orders", conn_id=postgres.conn_id, contract={"id": "int"}, **batch)
    (dataset,) = lineage_of(run_gate([DatatypeValidation(orders)], [], Options())).inputs
    assert dataset.name == f"{postgres.url.database}.public.orders"


@pytest.mark.parametrize(
    ("location", "namespace"),
    [
        ("s3://lake@in/orders", "s3://in"),
        ("s3://user:secret@in/orders/*.csv", "s3://in"),
        ("abfss://in@lake.dfs.core.windows.net/orders/*.csv", "abfss://in@lake.dfs.core.windows.net"),
    ],
)
def test_lineage_names_the_bucket_without_its_connection(location, namespace):
    assert _file_place(location) == (namespace, "orders")
