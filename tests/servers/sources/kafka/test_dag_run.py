import shutil
from pathlib import Path

from tests.support.airflow import airflow_command, airflow_env

EXAMPLE = Path(__file__).parents[4] / "dags_examples" / "check_topic.py"
# One more task in the example's DAG, so that one run serves both.
AGAINST_S3 = """
    from airflow_provider_drift import Files, ReferentialIntegrityOperator

    known = Files("{url}", conn_id="{conn_id}")
    ReferentialIntegrityOperator(
        task_id="keys", source=events, reference=known, on="event_id", on_block="skip"
    )
"""


def test_a_dag_checks_a_topic_alone_and_against_an_object(kafka, s3, tmp_path):
    kafka.send([{"event_id": "too old to be read"}, *({"event_id": n, "kind": "view"} for n in (1, 987654))])
    (dags := tmp_path / "dags").mkdir()
    with open(shutil.copy(EXAMPLE, dags), "a") as dag:
        dag.write(AGAINST_S3.format(url=s3.put("known.csv", "event_id\n1"), conn_id=s3.conn_id))
    env = airflow_env(tmp_path / "home", dags) | {
        "AIRFLOW_CONN_KAFKA_DEFAULT": kafka.connection_json(),
        f"AIRFLOW_CONN_{s3.conn_id.upper()}": s3.connection_json,
    }
    airflow_command(env, "db", "migrate")
    printed = airflow_command(env, "dags", "test", "check_topic", "--conf", '{"latest": 2}')
    assert "partition 0: loading 2 offsets from 1" in printed
    assert "1 of 2 rows" in printed
    assert "events partition 0 offset 2" in printed
