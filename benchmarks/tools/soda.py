"""Soda Core on DuckDB. CSV is read as text, because DuckDB's own casts round and would hide faults."""

import tempfile
from functools import partial
from pathlib import Path

import duckdb
import yaml
from soda_core.contracts import verify_contract_locally
from soda_duckdb import DuckDBDataSource

from benchmarks.timed import main

UUID = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
AS_TEXT = {
    "order_id": "^[+-]?[0-9]{1,18}$",
    "customer_id": "^[+-]?[0-9]{1,18}$",
    "amount": "^[+-]?[0-9]{1,10}([.][0-9]{0,2}0*)?$",
    "weight": "^[+-]?[0-9]+([.][0-9]*)?([eE][+-]?[0-9]+)?$",
    "express": "^(true|false)$",
}
# A pattern alone cannot tell these.
CASTS = {
    "bad_quantity": ("quantity", "[+-]?[0-9]+", "SMALLINT"),
    "bad_date": ("business_date", "[0-9]{4}-[0-9]{2}-[0-9]{2}", "DATE"),
    "bad_created_at": ("created_at", "[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{8}", "TIMESTAMP"),
}
COLUMNS = "order_id customer_id reference business_date created_at quantity amount weight express status"


def orders(folder: Path, suffix: str) -> dict[str, object]:
    db, is_text = duckdb.connect(), suffix == "csv"
    db.execute("SET disabled_optimizers = 'type_pushdown'")
    for name in ("orders", "customers", "ledger"):
        path = str(folder / f"{name}.{suffix}")
        (db.read_csv(path, all_varchar=True) if is_text else db.read_parquet(path)).create_view(name)
    columns = {name: [{"missing": {"name": f"null_{name}"}}] for name in COLUMNS.split()}
    columns["order_id"].append({"duplicate": {"name": "duplicates"}})
    columns["status"].append(
        {"invalid": {"name": "bad_status", "valid_values": ["new", "paid", "shipped", "returned"]}}
    )
    for name, regex in {"reference": UUID, **(AS_TEXT if is_text else {})}.items():
        columns[name].append(
            {"invalid": {"name": f"bad_{name}", "valid_format": {"name": name, "regex": regex}}}
        )
    queries = {
        "orphans": "SELECT customer_id FROM orders ANTI JOIN customers USING (customer_id)",
        "date_conflicts": "SELECT order_id FROM orders o JOIN ledger l USING (order_id) "
        "WHERE TRY_CAST(o.business_date AS DATE) <> TRY_CAST(l.business_date AS DATE)",
    }
    failed = {name: {"query": query} for name, query in queries.items()}
    for name, (column, regex, type_) in CASTS.items() if is_text else ():
        expression = f"NOT regexp_full_match({column}, '{regex}') OR TRY_CAST({column} AS {type_}) IS NULL"
        failed[name] = {"expression": expression}
    contract = {
        "dataset": "duck/main/orders",
        "columns": [{"name": name, "checks": checks} for name, checks in columns.items()],
        "checks": [
            {"schema": None},
            *({"failed_rows": {"name": n, "qualifier": n, **how}} for n, how in failed.items()),
        ],
    }
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(contract, file)
        file.flush()
        source = DuckDBDataSource.from_existing_cursor(db, name="duck")
        session = verify_contract_locally(data_sources=[source], contract_file_path=file.name)
    results = session.contract_verification_results[0].check_results
    return {r.check.name: r.threshold_value for r in results if r.outcome.name != "PASSED"}


if __name__ == "__main__":
    main(orders_csv=partial(orders, suffix="csv"), orders_parquet=partial(orders, suffix="parquet"))
