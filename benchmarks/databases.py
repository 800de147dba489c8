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

import duckdb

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
# Without the second, PostgreSQL expects many conflicts, and looks for them on one core.
TUNING = "SET jit = off; SET parallel_tuple_cost = 0"
# A join alone does not say how many rows it covered, nor that the required key is never null.
COUNTS = "SELECT count(*), count(customer) FROM orders; SELECT count(*) FROM customers"
# Each check, with SQL that finds its faults, and any more SQL for the counts that its report gives.
IN_DATABASE = {
    "values": (
        DatatypeValidation(ORDERS),
        """SELECT count(*), count(customer), count(*) FILTER (WHERE amount < 0 OR amount = 'NaN'),
           count(*) FILTER (WHERE CASE WHEN code !~ '^-?[0-9]+$' THEN true WHEN octet_length(code) > 9
               THEN code::numeric NOT BETWEEN -2147483648 AND 2147483647 END)
           FROM orders""",
        None,
    ),
    "orphans": (
        ReferentialIntegrity(ORDERS, CUSTOMERS, on={"customer": "id"}),
        """SELECT id, customer FROM orders o WHERE customer IS NOT NULL
           AND NOT EXISTS (SELECT FROM customers c WHERE c.id = o.customer)""",
        COUNTS,
    ),
    "conflicts": (
        CrossSourceConsistency(ORDERS, CUSTOMERS, on={"customer": "id"}, columns="country"),
        """SELECT o.id, o.country, c.country FROM orders o
           LEFT JOIN customers c ON c.id = o.customer
           WHERE c.id IS NULL OR o.country IS DISTINCT FROM c.country""",
        COUNTS,
    ),
}
# For a table against a file: the table, the file's keys and their order, and the quickest Python type.
KEYS = {
    "integers, in order": ("orders", "i", "i", int),
    "integers, shuffled": ("orders", "i", "hash(i)", int),
    "UUIDs": ("payments", "md5(i::TEXT)::UUID", "hash(i)", str),
    "text": ("parcels", "'parcel-' || i", "hash(i)", str),
}


def fill(server, rows):
    customers, numbers = rows // 5, f"FROM generate_series(1, {rows}) i"
    server.execute(
        "CREATE TABLE customers AS SELECT i AS id, 'c' || i % 50 AS country "
        f"FROM generate_series(1, {customers}) i",
        f"""CREATE TABLE orders AS SELECT i::bigint AS id,
            CASE WHEN i % 50000 = 0 THEN -i ELSE c END AS customer,
            (i % 9999 / 10.0)::numeric(8,2) AS amount, (i % 1000)::text AS code,
            CASE WHEN i % 70001 = 0 THEN 'x' ELSE 'c' || c % 50 END AS country
            FROM (SELECT i, (i::bigint * 7919 % {customers} + 1)::int AS c {numbers}) numbers""",
        f"CREATE TABLE payments AS SELECT md5(i::text)::uuid AS id, i AS cents {numbers}",
        f"CREATE TABLE parcels AS SELECT 'parcel-' || i AS id, i AS grams {numbers}",
        "ALTER TABLE customers ADD PRIMARY KEY (id)",
        "ALTER TABLE orders ADD PRIMARY KEY (id)",
        "VACUUM ANALYZE",
    )


def write_keys(path, rows, key, order):
    keys = f"SELECT {key} AS id FROM range(1, {rows + 1}) t(i) WHERE i % 50000 > 0 ORDER BY {order}"
    duckdb.sql(f"SET enable_progress_bar = false; COPY ({keys}) TO '{path}'")


def by_gate(table, path, _):
    check = ReferentialIntegrity(Table(table, conn_id="bench"), Files(path), on="id")
    (issue,) = run_checks(check).issues
    return issue.count


def by_sets(table, path, type_):
    with open(path) as file:
        next(file)
        known = set(map(int if type_ is int else str.rstrip, file))
    records = db_hook("bench").get_records(f"SELECT id{'' if type_ is int else '::text'} FROM {table}")
    return sum(key not in known for (key,) in records)


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def warmed(work, table, path, type_):
    """With the libraries loaded."""
    (few := path.with_name("few.csv")).write_text("id\n2\n")
    run_checks(ReferentialIntegrity(Table("customers", conn_id="bench", where="id = 1"), few, on="id"))
    runs = sorted(timed(work, table, path, type_) for _ in range(3))
    return *runs[1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def apart(work, *arguments):
    """In a process of its own, so that it has its own peak of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def in_database(server, repeats):
    run_checks(DatatypeValidation(Table("customers", conn_id="bench", contract={"id": "int"})))
    print("| Check | Gate, s | SQL, s | Ratio | SQL without the counts, s | Ratio |")
    for name, (check, faults, counts) in IN_DATABASE.items():
        runs = []
        for _ in range(repeats):
            bare = timed(server.execute, TUNING, faults)[0]
            whole = timed(server.execute, TUNING, counts, faults)[0] if counts else bare
            runs.append((timed(run_checks, check)[0], whole, bare))
        gate, *others = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {gate:.2f} |", *(f"{sql:.2f} | {gate / sql:.2f} |" for sql in others), flush=True)


def against_a_file(rows, path):
    print("| Keys | Gate, s | Peak MB | Sets, s | Peak MB | Times quicker |")
    for name, (table, key, order, type_) in KEYS.items():
        apart(write_keys, path, rows, key, order)
        gate, sets = (apart(warmed, work, table, path, type_) for work in (by_gate, by_sets))
        assert gate[1] == sets[1] == rows // 50000
        figures = (f"{seconds:.2f} | {megabytes:,.0f} |" for seconds, _, megabytes in (gate, sets))
        print(f"| {name} |", *figures, f"{sets[0] / gate[0]:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help=f"1 is {ROWS:,} rows")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with running_postgres() as server, tempfile.TemporaryDirectory() as folder:
        os.environ |= {"AIRFLOW_HOME": folder, "AIRFLOW_CONN_BENCH": server.connection_json()}
        fill(server, rows := int(ROWS * options.scale))
        in_database(server, options.repeats)
        against_a_file(rows, Path(folder, "keys.csv"))


if __name__ == "__main__":
    main()
