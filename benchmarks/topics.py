"""Time a gate on a Kafka topic against a consumer loop that validates each message with pydantic.

python -m benchmarks.topics [WORKLOAD ...] [--messages 200000]

The cluster is librdkafka's built-in one, on loopback. It has four partitions and keeps 5 MB of each.
"""

import argparse
import io
import json
import os
import random
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Literal
from uuid import UUID

import fastavro
import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from pydantic import BaseModel, Field, ValidationError

import airflow_provider_drift.sources.kafka.avro
import airflow_provider_drift.sources.kafka.source  # noqa: F401
from airflow_provider_drift import DatatypeValidation, Topic, connections, run_checks
from benchmarks import timed
from benchmarks.tools import drift  # noqa: F401

# "two_schemas" is Avro from old and new producers at once, each message naming its schema in a registry.
WORKLOADS = ("json", "avro", "two_schemas")
PARTITIONS = 4
FAULTS = {"qty": 0, "status": "lost", "note": "x" * 41}
TYPES = {
    "id": "long",
    "customer": {"type": "string", "logicalType": "uuid"},
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "amount": {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2},
    "qty": "int",
    "status": "string",
    "note": ["null", "string"],
}
SCHEMAS = [
    {"type": "record", "name": "Event", "fields": [{"name": n, "type": t} for n, t in types.items()]}
    for types in (TYPES, TYPES | {"coupon": ["null", "string"]})
]
PARSED = [fastavro.parse_schema(schema) for schema in SCHEMAS]
JSON = msgspec.json.Encoder(decimal_format="number")


class Event(BaseModel):
    id: int
    customer: UUID
    at: datetime
    amount: Decimal = Field(max_digits=8, decimal_places=2)
    qty: int = Field(ge=1)
    status: Literal["new", "paid", "sent"]
    note: str | None = Field(max_length=40)


class Registry(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"schema": json.dumps(SCHEMAS[int(self.path[-1])])}).encode())

    def log_message(self, *arguments: object) -> None:
        pass


def encoded(workload: str, event: dict, chance: random.Random) -> bytes:
    if workload == "json":
        return JSON.encode(event)
    version, stream = chance.randrange(2) if workload == "two_schemas" else 0, io.BytesIO()
    stream.write(version.to_bytes(5) if workload == "two_schemas" else b"")
    fastavro.schemaless_writer(stream, PARSED[version], event)
    return stream.getvalue()


def produce(producer: Producer, workload: str, messages: int) -> dict[str, list[str]]:
    """Return the places of the faults that were planted, by their field."""
    chance, start = random.Random(1), datetime(2026, 1, 1, tzinfo=UTC)
    faulty = dict(zip(chance.sample(range(messages), 5 * len(FAULTS)), [*FAULTS] * 5, strict=True))
    planted: dict[str, list[str]] = {name: [] for name in FAULTS}
    for n in range(messages):
        event = {
            "id": n,
            "customer": UUID(int=chance.getrandbits(128), version=4),
            "at": start + timedelta(seconds=n),
            "amount": Decimal(chance.randrange(100_000)) / 100,
            "qty": chance.randint(1, 9),
            "status": chance.choice(["new", "paid", "sent"]),
            "note": chance.choice([None, f"Leave at door {n % 99}"]),
        }
        offset, partition = divmod(n, PARTITIONS)
        if name := faulty.get(n):
            event[name] = FAULTS[name]
            planted[name].append(f"events partition {partition} offset {offset}")
        producer.produce("events", encoded(workload, event, chance), partition=partition)
    assert producer.flush(60) == 0
    return planted


def gate(workload: str) -> dict[str, list[str]]:
    options = {"avro": {"avro_schema": SCHEMAS[0]}, "two_schemas": {"registry_conn_id": "registry"}}
    topic = Topic("events", conn_id="kafka", contract=Event, **options.get(workload, {}))
    report = run_checks(DatatypeValidation(topic), samples=10)
    return {issue.field: [sample["location"] for sample in issue.samples] for issue in report.issues}


def loop(workload: str) -> dict[str, list[str]]:
    config = connections.require_connection("kafka").extra_dejson
    # Without the last two, the client pauses for a second whenever its queue is full.
    tuned = {"enable.partition.eof": True, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    validate = {
        "json": Event.model_validate_json,
        "avro": lambda value: Event.model_validate(fastavro.schemaless_reader(io.BytesIO(value), PARSED[0])),
        "two_schemas": lambda value: Event.model_validate(
            fastavro.schemaless_reader(io.BytesIO(value[5:]), PARSED[value[4]])
        ),
    }[workload]
    faults: dict[str, list[str]] = {}
    with Consumer(config | tuned | {"group.id": "loop", "enable.auto.commit": False}) as consumer:
        unread = set(consumer.list_topics("events", 10).topics["events"].partitions)
        consumer.assign([TopicPartition("events", partition, OFFSET_BEGINNING) for partition in unread])
        while unread:
            for message in consumer.consume(1000, 0.01):
                if message.error():
                    unread.discard(message.partition())
                    continue
                try:
                    validate(message.value())
                except ValidationError as error:
                    place = f"events partition {message.partition()} offset {message.offset()}"
                    faults.setdefault(error.errors()[0]["loc"][0], []).append(place)
    return faults


def compare(workload: str, messages: int, registry: HTTPServer) -> str:
    settings = {"test.mock.num.brokers": 1, "queue.buffering.max.messages": messages, "log_level": 0}
    with Producer(settings | {"compression.type": "zstd"}) as producer:
        (broker,) = producer.list_topics(timeout=10).brokers.values()
        kafka = {"conn_type": "kafka", "extra": {"bootstrap.servers": f"{broker.host}:{broker.port}"}}
        http = {"conn_type": "http", "host": "127.0.0.1", "port": registry.server_port}
        env = {"AIRFLOW_CONN_KAFKA": json.dumps(kafka), "AIRFLOW_CONN_REGISTRY": json.dumps(http)}
        planted = produce(producer, workload, messages)
        runs: dict[str, list[dict]] = {"gate": [], "loop": []}
        for tool in [*runs] * 3:
            command = [sys.executable, "-m", "benchmarks.topics", workload, "--tool", tool]
            printed = subprocess.check_output(command, env=os.environ | env | {"no_proxy": "127.0.0.1"})
            runs[tool].append(run := json.loads(printed.splitlines()[-1]))
            found = {field: sorted(places) for field, places in run["findings"].items()}
            assert found == {field: sorted(places) for field, places in planted.items()}, (tool, found)
    ours, theirs = (sorted(own, key=lambda run: run["seconds"])[1] for own in runs.values())
    seconds = f"{ours['seconds']:.2f} | {theirs['seconds']:.2f} | {theirs['seconds'] / ours['seconds']:.1f}x"
    return f"| {workload} | {seconds} | {ours['peak_bytes'] / 1e6:.0f} | {theirs['peak_bytes'] / 1e6:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help=", ".join(WORKLOADS))
    parser.add_argument("--messages", type=int, default=200_000)
    parser.add_argument("--tool", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.tool:
        # Airflow and its Kafka provider load here, before the clock starts.
        connections.kafka_consumer("kafka", {"group.id": "warm"}, {}).close()
        print(json.dumps(timed.measured(partial({"gate": gate, "loop": loop}[args.tool], *args.workloads))))
        return
    print("| Messages | Gate s | Loop s | Ratio | Gate MB | Loop MB |\n|---|--:|--:|--:|--:|--:|")
    with HTTPServer(("127.0.0.1", 0), Registry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        for workload in args.workloads:
            print(compare(workload, args.messages, registry), flush=True)


if __name__ == "__main__":
    main()
