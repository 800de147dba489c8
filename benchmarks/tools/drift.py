"""This package, through ``run_checks``."""

import os
from functools import partial
from pathlib import Path

# These load on first use. Importing them here keeps imports out of the time, as for the peers.
import duckdb  # noqa: F401
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.json
import pyarrow.parquet
import sqlglot.dialects.duckdb  # noqa: F401

from airflow_provider_drift import (
    Contract,
    CrossSourceConsistency,
    Files,
    ReferentialIntegrity,
    Report,
    SchemaDrift,
    Table,
    run_checks,
    run_load,
)
from airflow_provider_drift.connections import require_connection
from benchmarks.timed import main

# Arrow imports pandas, if it is installed, when it first converts a list.
pa.array([0])

ORDERS = {
    "order_id": "bigint not null unique",
    "customer_id": "bigint not null",
    "reference": "uuid not null",
    "business_date": "date not null",
    "created_at": "timestamp not null",
    "quantity": "smallint not null",
    "amount": "decimal(12,2) not null",
    "weight": "double not null",
    "express": "boolean not null",
    "status": "enum('new','paid','shipped','returned') not null",
}
MASTER = {"entity_id": "uuid not null unique", "business_date": "date not null", "name": "string not null"}
PAYLOAD = {
    "entity_id": "uuid not null",
    "business_date": "date not null",
    "score": "int not null",
    "address.city": "string not null",
    "address.zip": "string not null",
    "tags": "list<string> not null",
}
gate = partial(run_checks, memory_limit=os.environ.get("BENCH_MEMORY_LIMIT"))


def counted(report: Report, names: dict[str, str]) -> dict[str, object]:
    """Any issue that was not planted shows under its own name, and so fails the comparison."""
    return {names.get(key := f"{issue.kind} {issue.field}", key): issue.count for issue in report.issues}


def orders(folder: Path, suffix: str) -> dict[str, object]:
    rows = Files(folder / f"orders.{suffix}", contract=Contract("orders", ORDERS))
    checks = [
        ReferentialIntegrity(rows, Files(folder / f"customers.{suffix}"), on="customer_id"),
        CrossSourceConsistency(
            rows, Files(folder / f"ledger.{suffix}"), on="order_id", columns="business_date"
        ),
    ]
    names = {
        "orphan customer_id": "orphans",
        "conflict business_date": "date_conflicts",
        "invalid_value quantity": "bad_quantity",
        "invalid_value amount": "bad_amount",
        "invalid_value business_date": "bad_date",
    }
    return counted(gate(checks, sources=[rows]), names)


def entities(folder: Path) -> dict[str, object]:
    master = Files(folder / "master.csv", contract=Contract("master", MASTER))
    payloads = Files(folder / "payloads" / "*.json", contract=Contract("payload", PAYLOAD))
    checks = [
        ReferentialIntegrity(payloads, master, on="entity_id"),
        CrossSourceConsistency(payloads, master, on="entity_id", columns="business_date"),
    ]
    names = {"orphan entity_id": "ghosts", "conflict business_date": "date_conflicts"}
    return counted(gate(checks, sources=[master, payloads]), names)


def partitions(folder: Path) -> dict[str, object]:
    fields = {f"c{n}": "bigint" for n in range(40)} | {"c0": "bigint not null"}
    report = gate(SchemaDrift(Files(folder / "*.parquet", contract=Contract("partitions", fields))))
    names = {"missing_field": "missing", "type_changed": "retyped", "extra_field": "extra"}
    return {
        f"{names.get(issue.kind, issue.kind)}_{issue.field}": [Path(s["file"]).name for s in issue.samples]
        for issue in report.issues
    }


def load(folder: Path) -> dict[str, object]:
    fields = {"id": "bigint not null unique", "customer": "bigint", "ref": "varchar(36)", "day": "date"}
    fields |= {"at": "timestamp", "qty": "smallint", "amount": "decimal(12,2)", "status": "varchar(10)"}
    source = Files(folder / "orders.csv", contract=Contract("orders", fields))
    run_load(
        source, Table("bench.orders", conn_id="bench"), memory_limit=os.environ.get("BENCH_MEMORY_LIMIT")
    )
    return {}


if __name__ == "__main__":
    if "AIRFLOW_CONN_BENCH" in os.environ:
        import airflow.providers.postgres.hooks.postgres  # noqa: F401

        require_connection("bench")
    main(
        orders_csv=partial(orders, suffix="csv"),
        orders_parquet=partial(orders, suffix="parquet"),
        entities=entities,
        partitions=partitions,
        load=load,
    )
