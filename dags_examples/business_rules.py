"""Set aside invoices whose amounts do not add up, and warn of unusual terms."""

import os
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_drift import Contract, DatatypeValidationOperator, Files, Rule, Split

DATA = Path(__file__).parent / "data"
OUTPUT = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser() / "invoices" / "{{ run_id }}"
INVOICES = Contract(
    "invoices",
    {
        "invoice_id": "bigint not null unique",
        "issued": "date not null",
        "due": "date",
        "net": "decimal(10,2) not null",
        "tax": "decimal(10,2) not null",
        "total": "decimal(10,2) not null",
    },
    rules={
        "adds up": "net + tax = total",
        "usual terms": Rule("due - issued <= 90", severity="medium"),
    },
)

with DAG("business_rules"):
    gate = DatatypeValidationOperator(
        task_id="gate",
        source=Files(DATA / "invoices.csv", contract=INVOICES),
        split=Split(good=OUTPUT / "good.csv", rejected=OUTPUT / "rejected.csv", max_rejected_rows=10),
    )

    @task
    def load(path: str) -> None:
        print("loading", Path(path).read_text())

    gate >> load(str(OUTPUT / "good.csv"))
