"""Write the reference workloads to a folder, each with its planted faults in ``expected.json``.

python -m benchmarks.generate OUT [--scale 1.0] [--seed 1] [--clean] [--only orders,entities,partitions]
"""

import argparse
import json
import random
import uuid
from datetime import date, timedelta
from pathlib import Path

import duckdb


def pick(rng: random.Random, size: int, counts: dict[str, int], clean: bool) -> dict[str, list[int]]:
    """Choose distinct row numbers for each kind of fault."""
    rows = iter(rng.sample(range(size), sum(counts.values())))
    return {kind: [] if clean else [next(rows) for _ in range(n)] for kind, n in counts.items()}


def orders(out: Path, scale: float, rng: random.Random, clean: bool) -> dict[str, object]:
    size, customers, salt = int(5_000_000 * scale), int(500_000 * scale), rng.randrange(10**6)
    kinds = ["orphans", "bad_quantity", "bad_amount", "bad_date", "date_conflicts"]
    faults = pick(rng, size, {kind: rng.randint(3, 40) for kind in kinds}, clean)
    hit = {kind: f"i IN ({', '.join(map(str, rows or [-1]))})" for kind, rows in faults.items()}
    db = duckdb.connect()
    db.execute(f"CREATE MACRO h(i, k) AS (hash(i * 31 + k + {salt}) >> 8)::BIGINT")
    db.execute(f"""CREATE VIEW customers AS SELECT i + 1 AS customer_id, 'Customer ' || i AS name,
        ['DE','FR','US','JP','BR'][1 + h(i, 1) % 5] AS country FROM range({customers}) t(i)""")
    db.execute(f"""CREATE VIEW base AS SELECT i, i + 1 AS order_id,
        CASE WHEN {hit["orphans"]} THEN {customers} + 1 + i ELSE 1 + h(i, 2) % {customers} END AS customer_id,
        md5((i + {salt})::VARCHAR)::UUID::VARCHAR AS reference,
        DATE '2026-01-01' + (h(i, 3) % 365)::INT AS business_date,
        TIMESTAMP '2026-01-01' + to_seconds(h(i, 4) % 31536000) AS created_at,
        (1 + h(i, 5) % 500)::SMALLINT AS quantity, ((h(i, 6) % 10000000) / 100)::DECIMAL(12,2) AS amount,
        (h(i, 7) % 100000) / 1000 AS weight, h(i, 8) % 2 = 0 AS express,
        ['new','paid','shipped','returned'][1 + h(i, 9) % 4] AS status FROM range({size}) t(i)""")
    db.execute(f"""CREATE VIEW orders_text AS SELECT * EXCLUDE (i) REPLACE (
        CASE WHEN {hit["bad_date"]} THEN '2026-02-30' ELSE business_date::VARCHAR END AS business_date,
        CASE WHEN {hit["bad_quantity"]} THEN ['40000','1.5','many'][1 + i % 3]
            ELSE quantity::VARCHAR END AS quantity,
        CASE WHEN {hit["bad_amount"]} THEN ['10.005','12345678901.00'][1 + i % 2]
            ELSE amount::VARCHAR END AS amount)
        FROM base""")
    db.execute(f"""CREATE VIEW ledger AS SELECT order_id,
        business_date + CASE WHEN {hit["date_conflicts"]} THEN 1 ELSE 0 END AS business_date
        FROM base ORDER BY h(i, 10)""")
    for query, name in [
        ("FROM customers", "customers.csv"),
        ("FROM customers", "customers.parquet"),
        ("FROM orders_text", "orders.csv"),
        ("SELECT * EXCLUDE (i) FROM base", "orders.parquet"),
        ("FROM ledger", "ledger.csv"),
        ("FROM ledger", "ledger.parquet"),
    ]:
        db.execute(f"COPY ({query}) TO '{out / name}'")
    return {"rows": size} | {kind: len(rows) for kind, rows in faults.items()}


def entities(out: Path, scale: float, rng: random.Random, clean: bool) -> dict[str, object]:
    size = int(100_000 * scale)
    faults = pick(rng, size, {kind: rng.randint(3, 12) for kind in ["ghosts", "date_conflicts"]}, clean)
    (out / "payloads").mkdir(exist_ok=True)
    with (out / "master.csv").open("w") as master:
        master.write("entity_id,business_date,name\n")
        for i in range(size):
            key = str(uuid.UUID(int=rng.getrandbits(128), version=4))
            day = date(2026, 1, 1) + timedelta(rng.randrange(365))
            if i not in faults["ghosts"]:
                master.write(f"{key},{day},Entity {i}\n")
            payload = {
                "entity_id": key.upper() if i % 50 == 0 else key,
                "business_date": str(day + timedelta(i in faults["date_conflicts"])),
                "score": rng.randrange(1000),
                "address": {
                    "city": rng.choice(["Köln", "Lyon", "Osaka"]),
                    "zip": f"{rng.randrange(10**5):05}",
                },
                "tags": rng.sample(["a", "b", "c", "d"], 2),
            }
            (out / "payloads" / f"{key}.json").write_text(json.dumps(payload, indent=2))
    return {"files": size} | {kind: len(rows) for kind, rows in faults.items()}


def partitions(out: Path, scale: float, rng: random.Random, clean: bool) -> dict[str, object]:
    size = int(2_000 * scale)
    faults = pick(rng, size, {"missing_c0": 1, "retyped_c1": 1, "extra_nickname": 1}, clean)
    db = duckdb.connect()
    for n in range(size):
        columns = {f"c{c}": f"i * {c + 1} + {n}" for c in range(40)}
        if n in faults["missing_c0"]:
            del columns["c0"]
        if n in faults["retyped_c1"]:
            columns["c1"] = "'x' || i"
        if n in faults["extra_nickname"]:
            columns["nickname"] = "'n'"
        select = ", ".join(f"{value} AS {name}" for name, value in columns.items())
        db.execute(f"COPY (SELECT {select} FROM range(200) t(i)) TO '{out / f'part-{n:05}.parquet'}'")
    return {"files": size} | {kind: [f"part-{n:05}.parquet" for n in rows] for kind, rows in faults.items()}


def load(out: Path, scale: float, rng: random.Random, clean: bool) -> dict[str, object]:
    db = duckdb.connect()
    db.execute(f"CREATE MACRO h(i, k) AS (hash(i * 31 + k + {rng.randrange(10**6)}) >> 8)::BIGINT")
    db.execute(f"""CREATE VIEW orders AS SELECT i + 1 AS id, 1 + h(i, 1) % 500000 AS customer,
        md5(h(i, 2)::VARCHAR)::UUID::VARCHAR AS ref, DATE '2026-01-01' + (h(i, 3) % 365)::INT AS day,
        TIMESTAMP '2026-01-01' + to_seconds(h(i, 4) % 31536000) AS "at", 1 + h(i, 5) % 500 AS qty,
        ((h(i, 6) % 10000000) / 100)::DECIMAL(12,2) AS amount,
        ['new','paid','shipped','returned'][1 + h(i, 7) % 4] AS status
        FROM range({int(3_000_000 * scale)}) t(i)""")
    db.execute(f"COPY orders TO '{out / 'orders.csv'}'")
    ((rows, total),) = db.execute("SELECT count(*), sum(amount)::VARCHAR FROM orders").fetchall()
    return {"loaded": rows, "total": total}


def main() -> None:
    workloads = {build.__name__: build for build in (orders, entities, partitions, load)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--clean", action="store_true", help="plant no faults")
    parser.add_argument("--only", default=",".join(workloads))
    args = parser.parse_args()
    for name in args.only.split(","):
        folder = args.out / name
        folder.mkdir(parents=True)
        expected = workloads[name](folder, args.scale, random.Random(args.seed), args.clean)
        (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
        print(name, expected)


if __name__ == "__main__":
    main()
