"""The short scripts that people write instead of using a tool."""

import csv
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from benchmarks.timed import main


class Master(BaseModel, extra="forbid"):
    entity_id: UUID
    business_date: date
    name: str


class Address(BaseModel, extra="forbid"):
    city: str
    zip: str


class Payload(BaseModel, extra="forbid"):
    entity_id: UUID
    business_date: date
    score: int
    address: Address
    tags: list[str]


def entities(folder: Path) -> dict[str, object]:
    with (folder / "master.csv").open(newline="") as file:
        master = {row.entity_id: row for row in map(Master.model_validate, csv.DictReader(file))}
    found: Counter[str] = Counter()
    for path in (folder / "payloads").glob("*.json"):
        payload = Payload.model_validate_json(path.read_bytes())
        if (known := master.get(payload.entity_id)) is None:
            found["ghosts"] += 1
        elif known.business_date != payload.business_date:
            found["date_conflicts"] += 1
    return dict(found)


def partitions(folder: Path) -> dict[str, object]:
    expected = pa.schema((f"c{n}", pa.int64()) for n in range(40))
    found = defaultdict(list)
    for path in sorted(folder.glob("*.parquet")):
        if (schema := pq.read_schema(path)).equals(expected):
            continue
        for name in {*expected.names, *schema.names}:
            if name not in schema.names or name not in expected.names:
                found[f"{'extra' if name in schema.names else 'missing'}_{name}"].append(path.name)
            elif schema.field(name).type != expected.field(name).type:
                found[f"retyped_{name}"].append(path.name)
    return dict(found)


if __name__ == "__main__":
    main(entities=entities, partitions=partitions)
