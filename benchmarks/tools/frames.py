"""dataframely on Polars."""

from functools import partial
from pathlib import Path

import dataframely as dy
import polars as pl

from benchmarks.timed import main


class Orders(dy.Schema):
    order_id = dy.Int64(primary_key=True)
    customer_id = dy.Int64(nullable=False)
    reference = dy.String(nullable=False, regex="^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$")
    business_date = dy.Date(nullable=False)
    created_at = dy.Datetime(nullable=False)
    quantity = dy.Int16(nullable=False)
    amount = dy.Decimal(12, 2, nullable=False)
    weight = dy.Float64(nullable=False)
    express = dy.Bool(nullable=False)
    status = dy.Enum(["new", "paid", "shipped", "returned"], nullable=False)


def orders(folder: Path, suffix: str) -> dict[str, object]:
    if suffix == "csv":
        text = dict.fromkeys(("business_date", "created_at", "quantity", "amount"), pl.String)
        rows = pl.scan_csv(folder / "orders.csv", schema_overrides=text).with_columns(
            pl.col("business_date").str.to_date("%Y-%m-%d", strict=False),
            pl.col("created_at").str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False),
        )
        scan = partial(pl.scan_csv, try_parse_dates=True)
    else:
        rows, scan = pl.scan_parquet(folder / "orders.parquet"), pl.scan_parquet
    good, failures = Orders.filter(rows.collect(), cast=True)
    orphans = good.lazy().join(scan(folder / f"customers.{suffix}"), on="customer_id", how="anti")
    paired = good.lazy().join(scan(folder / f"ledger.{suffix}"), on="order_id")
    conflicts = paired.filter(pl.col("business_date") != pl.col("business_date_right"))
    counts = pl.collect_all([frame.select(pl.len()) for frame in (orphans, conflicts)])
    names = {"business_date": "bad_date"}
    found = {
        names.get(c := rule.split("|")[0], f"bad_{c}"): count for rule, count in failures.counts().items()
    }
    return found | {"orphans": counts[0].item(), "date_conflicts": counts[1].item()}


if __name__ == "__main__":
    main(orders_csv=partial(orders, suffix="csv"), orders_parquet=partial(orders, suffix="parquet"))
