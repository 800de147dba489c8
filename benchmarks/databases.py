"""Checks in PostgreSQL against SQL written for the purpose, and a table against a file.

Run it from the checkout: python -m benchmarks.databases --scale 0.2
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from airflow_provider_drift import (
    CrossSourceConsistency,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    Table,
    run_checks,
)
from airflow_provider_drift.connections import db_hook
from tests.support.services import running_postgres

ROWS = 5_000_000
CONTRACT = {"id": "bigint not null", "customer": "int not null", "amount": "decimal(8,2) >= 0", "code": "int"}
ORDERS = Table("orders", conn_id="bench", contract=CONTRACT)
CUSTOMERS = Table("customers", conn_id="bench")
# Each check, with SQL that gives just its counts or its offenders.
IN_DATABASE = {
    "values": (
        DatatypeValidation(ORDERS),
        """SELECT count(*), count(*) FILTER (WHERE customer IS NULL),
           count(*) FILTER (WHERE amount < 0 OR amount = 'NaN'),
           count(*) FILTER (WHERE CASE WHEN code ~ '^-?[0-9]+$' AND length(code) < 19
               THEN code::bigint NOT BETWEEN -2147483648 AND 2147483647 ELSE code IS NOT NULL END)
           FROM orders""",
    ),
    "orphans": (
        ReferentialIntegrity(ORDERS, CUSTOMERS, on={"customer": "id"}),
        """SELECT id, customer FROM orders o WHERE customer IS NOT NULL
           AND NOT EXISTS (SELECT FROM customers c WHERE c.id = o.customer)""",
    ),
    "conflicts": (
        CrossSourceConsistency(ORDERS, CUSTOMERS, on={"customer": "id"}, columns="country"),
        """SELECT o.id, o.country, c.country FROM orders o
           LEFT JOIN customers c ON c.id = o.customer
           WHERE c.id IS NULL OR o.country IS DISTINCT FROM c.country""",
    ),
}


def fill(server, rows, path):
    customers = rows // 5
    server.execute(
        "CREATE TABLE customers AS SELECT i AS id, 'c' || i % 50 AS country "
        f"FROM generate_series(1, {customers}) i",
        f"""CREATE TABLE orders AS SELECT i::bigint AS id,
            CASE WHEN i % 50000 = 0 THEN -i ELSE c END AS customer,
            (i % 9999 / 10.0)::numeric(8,2) AS amount, (i % 1000)::text AS code,
            CASE WHEN i % 70001 = 0 THEN 'x' ELSE 'c' || c % 50 END AS country
            FROM (SELECT i, (i::bigint * 7919 % {customers} + 1)::int AS c
                FROM generate_series(1, {rows}) i) numbers""",
        "ALTER TABLE customers ADD PRIMARY KEY (id)",
        "ALTER TABLE orders ADD PRIMARY KEY (id)",
        "VACUUM ANALYZE",
    )
    path.write_text("id\n" + "".join(f"{i}\n" for i in range(1, rows + 1) if i % 50000))


def by_gate(path):
    return run_checks(ReferentialIntegrity(ORDERS, Files(path), on="id")).issues[0].count


def by_sets(path):
    with open(path) as file:
        next(file)
        known = set(map(int, file))
    return sum(key not in known for (key,) in db_hook("bench").get_records("SELECT id FROM orders"))


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def warmed(work, path):
    """In a process of its own, for its peak memory, and with the libraries loaded."""
    (few := path.with_name("few.csv")).write_text("id\n2\n")
    run_checks(ReferentialIntegrity(Table("customers", conn_id="bench", where="id = 1"), few, on="id"))
    runs = sorted(timed(work, path) for _ in range(3))
    return *runs[1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help=f"1 is {ROWS:,} rows")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with running_postgres() as server, tempfile.TemporaryDirectory() as folder:
        os.environ |= {"AIRFLOW_HOME": folder, "AIRFLOW_CONN_BENCH": server.connection_json()}
        fill(server, int(ROWS * options.scale), path := Path(folder, "ids.csv"))
        run_checks(DatatypeValidation(Table("customers", conn_id="bench", contract={"id": "int"})))
        for name, (check, sql) in IN_DATABASE.items():
            runs = [
                (timed(run_checks, check)[0], timed(server.execute, "SET jit = off", sql)[0])
                for _ in range(options.repeats)
            ]
            gate, by_hand = map(statistics.median, zip(*runs, strict=True))
            print(
                f"{name:<10} gate {gate:.2f} s, SQL {by_hand:.2f} s, ratio {gate / by_hand:.2f}", flush=True
            )
        for work in (by_gate, by_sets):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds, orphans, megabytes = process.submit(warmed, work, path).result()
            print(f"{work.__name__:<10} {seconds:.2f} s, {megabytes:.0f} MB, {orphans} orphans", flush=True)


if __name__ == "__main__":
    main()
