"""Great Expectations on pandas. It has no joins, so pandas does those."""

from pathlib import Path

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as gxe

from benchmarks.timed import main

PATTERNS = {
    "order_id": r"^[+-]?\d{1,18}$",
    "customer_id": r"^[+-]?\d{1,18}$",
    "reference": "^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
    "amount": r"^[+-]?\d{1,10}(?:[.]\d{0,2}0*)?$",
    "weight": r"^[+-]?\d+(?:[.]\d*)?$",
}


def orders_csv(folder: Path) -> dict[str, object]:
    rows, customers, ledger = (
        pd.read_csv(folder / f"{name}.csv", dtype=str) for name in ("orders", "customers", "ledger")
    )
    suite = {f"null_{name}": gxe.ExpectColumnValuesToNotBeNull(column=name) for name in rows}
    suite |= {f"bad_{c}": gxe.ExpectColumnValuesToMatchRegex(column=c, regex=r) for c, r in PATTERNS.items()}
    # Parsing in pandas first is far quicker than the expectations that parse each value.
    quantity = pd.to_numeric(rows["quantity"], errors="coerce")
    rows["quantity_fits"] = quantity.between(-32768, 32767) & (quantity % 1 == 0)
    rows["date_fits"] = pd.to_datetime(rows["business_date"], format="%Y-%m-%d", errors="coerce").notna()
    rows["time_fits"] = pd.to_datetime(rows["created_at"], format="ISO8601", errors="coerce").notna()
    rows = rows.merge(ledger, on="order_id", how="left", suffixes=("", "_ledger"))
    rows["agrees"] = (rows["business_date"] == rows["business_date_ledger"]) | ~rows["date_fits"]
    rows["is_known"] = rows["customer_id"].isin(customers["customer_id"])
    allowed = {
        "bad_quantity": ("quantity_fits", [True]),
        "bad_date": ("date_fits", [True]),
        "bad_created_at": ("time_fits", [True]),
        "date_conflicts": ("agrees", [True]),
        "orphans": ("is_known", [True]),
        "bad_express": ("express", ["true", "false"]),
        "bad_status": ("status", ["new", "paid", "shipped", "returned"]),
    }
    suite |= {n: gxe.ExpectColumnValuesToBeInSet(column=c, value_set=v) for n, (c, v) in allowed.items()}
    suite["duplicates"] = gxe.ExpectColumnValuesToBeUnique(column="order_id")
    for name, expectation in suite.items():
        expectation.meta = {"name": name}
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("frames").add_dataframe_asset("orders")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": rows})
    results = batch.validate(gx.ExpectationSuite("orders", list(suite.values()))).results
    return {
        r.expectation_config.meta["name"]: r.result.get("unexpected_count") for r in results if not r.success
    }


if __name__ == "__main__":
    main(orders_csv=orders_csv)
