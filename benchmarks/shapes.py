"""Time gates on inputs of other shapes than the reference workloads, to find the worst gap.

python -m benchmarks.shapes [SHAPE ...] [--rows 1000000]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
from pydantic import BaseModel, model_validator

from airflow_provider_drift import (
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    Files,
    ReferentialIntegrity,
    Split,
    run_checks,
)
from benchmarks import timed
from benchmarks.tools import drift  # noqa: F401

PLAIN = {
    "id": ("i", "bigint not null"),
    "day": ("DATE '2026-01-01' + (i % 365)::INT", "date not null"),
    "amount": ("(i * 7 % 100000 / 100)::DECIMAL(8,2)", "decimal(8,2)"),
    "weight": ("i % 977 / 8", "double"),
    "name": ("'Customer ' || i", "string"),
}
WRONG = {"id": "'#' || i", "day": "'day ' || i % 365", "amount": "i || ' EUR'", "weight": "i % 977 || ' kg'"}
CONTRACT = Contract("rows", {name: declared for name, (_, declared) in PLAIN.items()})


class Row(BaseModel):
    id: int
    day: date
    amount: float
    weight: float
    name: str

    @model_validator(mode="after")
    def is_sane(self) -> "Row":
        assert self.weight < 1000
        return self


def written(path: Path, rows: int, options: str = "", order: str = "i", **columns: str) -> Path:
    """Write the plain columns, with some of them replaced, unless an earlier process has."""
    chosen = {name: sql for name, (sql, _) in PLAIN.items()} | columns
    select = ", ".join(f"{sql} AS {name}" for name, sql in chosen.items())
    if not path.exists():
        duckdb.sql(f"COPY (SELECT {select} FROM range({rows}) t(i) ORDER BY {order}) TO '{path}' {options}")
    return path


def validated(file: str, options: str = "", contract: object = CONTRACT, share: int = 1, **columns: str):
    def prepare(folder: Path, rows: int):
        return partial(
            run_checks,
            sources=Files(written(folder / file, rows // share, options, **columns), contract=contract),
        )

    return prepare


def joined(key: dict[str, tuple[str, str]]):
    def prepare(folder: Path, rows: int):
        contract = Contract("rows", {"day": "date"} | {name: type_ for name, (_, type_) in key.items()})
        columns = {name: sql for name, (sql, _) in key.items()}
        sides = [
            Files(written(folder / f"{n}.csv", rows, order=order, **columns), contract=contract)
            for n, order in enumerate(["i", "hash(i)"])
        ]
        on = list(key)
        return partial(
            run_checks,
            [ReferentialIntegrity(*sides, on=on), CrossSourceConsistency(*sides, on=on, columns="day")],
        )

    return prepare


def odcs(folder: Path, rows: int):
    return validated("rows.csv", contract=Contract.from_odcs(ODCS))(folder, rows)


def split(folder: Path, rows: int):
    amount = f"CASE WHEN i % 100 = 0 THEN 'n/a' ELSE {PLAIN['amount'][0]}::TEXT END"
    source = Files(written(folder / "rows.csv", rows, amount=amount), contract=CONTRACT)
    return partial(
        run_checks, DatatypeValidation(source, split=Split(folder / "out/good", folder / "out/rejected"))
    )


def converted(suffix: str, share: int):
    def prepare(folder: Path, rows: int):
        path = folder / f"rows.{suffix}"
        if not path.exists():
            records = pq.read_table(written(folder / "rows.parquet", rows // share)).to_pylist()
            (_write_avro if suffix == "avro" else _write_xlsx)(path, records)
            (folder / "rows.parquet").unlink()
        return partial(run_checks, sources=Files(path, contract=CONTRACT))

    return prepare


def _write_avro(path: Path, records: list[dict]) -> None:
    import fastavro

    amount = {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2}
    types = ["long", {"type": "int", "logicalType": "date"}, amount, "double", "string"]
    fields = [{"name": name, "type": type_} for name, type_ in zip(PLAIN, types, strict=True)]
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, records)


def _write_xlsx(path: Path, records: list[dict]) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [list(PLAIN), *(list(record.values()) for record in records)]:
        sheet.append(row)
    book.save(path)


WIDE = {f"c{n}": f"i + {n}" for n in range(995)}
DEEP = "{'a': {'b': {'c': [{'sku': 'S' || i % 99, 'qty': i % 7}, {'sku': 'T', 'qty': 1}]}}}"
FIELDS = {name: declared for name, (_, declared) in PLAIN.items()}
RULES = {"sum": "amount + id >= 0", "ratio": "id = 0 OR weight / id < 1000", "name": "name LIKE 'C%' || id"}
ODCS = """
apiVersion: v3.1.0
kind: DataContract
id: rows
version: 1.0.0
schema:
- name: rows
  quality:
  - {metric: rowCount, mustBeGreaterThan: 0}
  - {type: sql, query: SELECT avg(amount) FROM rows, mustBeBetween: [0, 1000]}
  properties:
  - {name: id, physicalType: bigint, required: true}
  - {name: day, physicalType: date, required: true}
  - {name: amount, physicalType: "decimal(8,2)", quality: [{metric: nullValues, mustBeLessThan: 10}]}
  - {name: weight, physicalType: double}
  - name: name
    physicalType: string
    quality: [{metric: invalidValues, arguments: {pattern: ^Customer}, mustBeLessThan: 1, unit: percent}]
"""
SHAPES = {
    "csv": validated("rows.csv"),
    "every_row_bad": validated("rows.csv", amount=WRONG["amount"]),
    "every_value_bad": validated("rows.csv", **WRONG),
    "quoted_newlines": validated("rows.csv", name="'Say \"hi\",' || chr(10) || i"),
    "gzip": validated("rows.csv.gz"),
    "german_csv": validated(
        "rows.csv",
        "(DELIMITER ';', DATEFORMAT '%d.%m.%Y')",
        amount=f"replace({PLAIN['amount'][0]}::TEXT, '.', ',')",
    ),
    "1000_columns": validated("rows.csv", contract=FIELDS | dict.fromkeys(WIDE, "int"), share=50, **WIDE),
    "small_csv_files": validated("rows", "(FORMAT csv, PARTITION_BY part)", share=10, part="i // 50"),
    "jsonl": validated("rows.jsonl"),
    "deep_jsonl": validated(
        "rows.jsonl",
        contract=FIELDS | {"tree.a.b.c": "list<struct<sku: string, qty: int>>"},
        share=4,
        tree=DEEP,
    ),
    "avro": converted("avro", 4),
    "xlsx": converted("xlsx", 20),
    "validators": validated("rows.csv", contract=Row, share=4),
    "rules": validated("rows.csv", contract=Contract("rows", FIELDS, rules=RULES)),
    "odcs": odcs,
    "split": split,
    "text_keys": joined({"k": ("'customer-' || i", "string")}),
    "uuid_keys": joined({"k": ("md5(i::TEXT)::UUID", "uuid")}),
    "composite_keys": joined({"k": ("i // 10", "int"), "line": ("i % 10", "int")}),
}


def measure(gate: Callable[[], object]) -> dict[str, object]:
    report = gate()
    return {"rows": max(entry["rows"] or 0 for entry in report.coverage), "issues": len(report.issues)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--in", dest="folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.folder:
        gate = SHAPES[args.shapes[0]](args.folder, args.rows)
        print(json.dumps(timed.measured(partial(measure, gate))))
        return
    print("| Shape | Rows | Input MB | Seconds | Peak MB | Issues |\n|---|--:|--:|--:|--:|--:|")
    for shape in args.shapes:
        with tempfile.TemporaryDirectory() as folder:
            # The first process also writes the input, which would count in its peak of memory.
            command = [
                sys.executable,
                "-m",
                "benchmarks.shapes",
                shape,
                "--rows",
                str(args.rows),
                "--in",
                folder,
            ]
            runs = [json.loads(subprocess.check_output(command)) for _ in range(4)][1:]
            inputs = (path for path in Path(folder).rglob("*") if path.is_file() and "out" not in path.parts)
            size = sum(path.stat().st_size for path in inputs)
        run = sorted(runs, key=lambda run: run["seconds"])[1]
        figures = f"{size / 1e6:.0f} | {run['seconds']:.2f} | {run['peak_bytes'] / 1e6:.0f}"
        print(
            f"| {shape} | {run['findings']['rows']:,} | {figures} | {run['findings']['issues']} |", flush=True
        )


if __name__ == "__main__":
    main()
