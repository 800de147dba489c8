"""Load the good rows of a batch and keep the others, unless more than half are bad."""

import os
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_drift import Contract, DatatypeValidationOperator, Files, Split

DATA = Path(__file__).parent / "data"
OUTPUT = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser() / "orders" / "{{ run_id }}"
ORDERS = Contract(
    "orders",
    {
        "order_id": "bigint not null unique",
        "customer_id": "bigint not null",
        "country": "varchar(2)",
        "ordered": "date not null",
        "amount": "decimal(8,2)",
        "coupon": "string",
    },
)


@task
def load(report):
    from pyarrow import parquet

    from airflow_provider_drift import checked_files

    # After a split, the manifest names the good rows in place of the delivery.
    good = parquet.read_table(checked_files(report))
    return f"{good.num_rows} orders loaded"


with DAG("keep_rejects"):
    gate = DatatypeValidationOperator(
        task_id="gate",
        source=Files(DATA / "bad" / "orders.csv", name="orders", contract=ORDERS),
        split=Split(good=OUTPUT / "good.parquet", rejected=OUTPUT / "rejected.csv", max_rejected_share=0.5),
    )
    load(gate.output)
