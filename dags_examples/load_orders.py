"""Four checks in one gate, then a load into SQLite. The batch `clean` loads, and `bad` is blocked."""

import csv
import os
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path

from airflow.sdk import DAG, task
from pydantic import BaseModel, Field

from airflow_provider_drift import (
    CrossSourceConsistency,
    DatatypeValidation,
    DriftGateOperator,
    Files,
    ReferentialIntegrity,
    SchemaDrift,
)

DATA = Path(__file__).parent / "data"
WAREHOUSE = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser() / "warehouse.db"


class Order(BaseModel):
    order_id: int
    customer_id: int
    country: str = Field(max_length=2)
    ordered: date
    amount: Decimal = Field(max_digits=8, decimal_places=2, ge=0)


@task
def load(report):
    from airflow_provider_drift import changed_files, checked_files

    if changed := changed_files(report, "orders"):
        raise RuntimeError(f"Changed since the gate checked them: {changed}")
    with closing(sqlite3.connect(WAREHOUSE)) as warehouse, warehouse:
        warehouse.execute("CREATE TABLE IF NOT EXISTS orders (order_id INTEGER PRIMARY KEY, amount NUMERIC)")
        for path in checked_files(report, "orders"):
            with open(path, newline="") as file:
                warehouse.executemany("REPLACE INTO orders VALUES (:order_id, :amount)", csv.DictReader(file))
        return f"{warehouse.total_changes} orders loaded"


with DAG("load_orders", params={"batch": "clean"}):
    orders = Files(DATA / "{{ params.batch }}" / "*.csv", name="orders", contract=Order)
    customers = Files(DATA / "customers.csv", name="customers")
    gate = DriftGateOperator(
        task_id="gate",
        checks=[
            SchemaDrift(orders),
            DatatypeValidation(orders),
            ReferentialIntegrity(orders, customers, on="customer_id"),
            CrossSourceConsistency(orders, customers, on="customer_id", columns=["country"]),
        ],
    )
    load(gate.output)
