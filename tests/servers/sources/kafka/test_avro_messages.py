import io
import json
import threading
from datetime import date
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import UUID

import fastavro
import pytest

from airflow_provider_drift import (
    ConfigError,
    DatatypeValidation,
    ReferentialIntegrity,
    SchemaDrift,
    run_checks,
)
from tests.support.gates import found, only, source


def record(record_name, **fields):
    return {
        "type": "record",
        "name": record_name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def encoded(schema, value, schema_id=None):
    out = io.BytesIO()
    out.write(b"" if schema_id is None else b"\0" + schema_id.to_bytes(4, "big"))
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


OLD, SITE = record("Event", id=["null", "int"]), record("Site", city="string")
NEW = record("Event", id=["null", "int"], site=SITE)
GUID = UUID("6f1c0a52-93be-4d07-8a41-2c5e7b90d3f8")
REPLIES = {
    f"/schemas/guids/{GUID}": {"schema": json.dumps(OLD)},
    "/schemas/ids/1": {"schema": json.dumps(OLD)},
    "/schemas/ids/2": {
        "schema": json.dumps(record("Event", id=["null", "int"], site="Site")),
        "references": [{"name": "Site", "subject": "site", "version": 3}],
    },
    "/subjects/site/versions/3": {"schema": json.dumps(SITE)},
}


@pytest.fixture
def registry(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked += 1
            self.send_response(server.status or (200 if self.path in REPLIES else 404))
            self.end_headers()
            self.wfile.write(json.dumps(REPLIES.get(self.path, {"error_code": 40403})).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.asked = None, 0
        connection = {"conn_type": "http", "host": "127.0.0.1", "port": server.server_port}
        monkeypatch.setenv("AIRFLOW_CONN_REGISTRY", json.dumps(connection))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def rows(report, kind):
    return [sample["row"] for issue in report.issues if issue.kind == kind for sample in issue.samples]


def test_bare_avro_keeps_its_types_and_must_fill_its_message(kafka):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    schema = record("Sale", day={"type": "int", "logicalType": "date"}, price=price)
    cheap, dear = (
        encoded(schema, {"day": date(2025, 1, 1), "price": Decimal(p)}) for p in ("1.50", "1000.00")
    )
    kafka.send([cheap, None, cheap + b"more", cheap[:-1], dear])
    topic = kafka.topic(contract={"day": "date not null", "price": "decimal(4,2)"}, avro_schema=schema)
    report = run_checks([DatatypeValidation(topic)])
    assert found(report) == [("invalid_value", "price", 1), ("unreadable", None, 1)]
    assert (rows(report, "invalid_value"), rows(report, "unreadable")[0]) == ([4], 2)


def test_each_message_is_read_by_the_schema_that_it_names(kafka, registry):
    newer = encoded(NEW, {"id": None, "site": {"city": "Oslo"}}, 2)
    kafka.send([encoded(OLD, {"id": 1}, 1), newer, encoded(OLD, {"id": None}, 1), newer])
    kafka.send([encoded(OLD, {"id": 1}, 9)], partition=1)
    kafka.send([b'{"id": 1}'], partition=2)
    topic = kafka.topic(contract={"id": "int not null"}, registry_conn_id="registry")
    report = run_checks([SchemaDrift(topic), DatatypeValidation(topic)])
    assert {("extra_field", "site", 1), ("null_value", "id", 3), ("unreadable", None, 2)} <= set(
        found(report)
    )
    assert sorted(rows(report, "null_value")) == [1, 2, 3]
    assert "no schema 9" in str(report)


@pytest.mark.parametrize("format_", ["avro", "json"])
def test_a_schema_may_be_named_in_a_header_or_by_its_guid(kafka, registry, format_):
    # The frames are those that Confluent's SchemaId writes.
    by_guid, by_id = b"\1" + GUID.bytes, b"\0\0\0\0\1"
    # In Avro the second starts with a zero, as a frame does.
    good, null = (
        encoded(OLD, row) if format_ == "avro" else json.dumps(row).encode()
        for row in ({"id": 7}, {"id": None})
    )
    for frame in (by_guid, by_id):
        kafka.send([good, null], headers=[("__key_schema_id", b"\0\0\0\0\2"), ("__value_schema_id", frame)])
        kafka.send([frame + good, frame + null], headers=[("trace", None)])
    options = {"registry_conn_id": "registry"} if format_ == "avro" else {}
    report = run_checks([DatatypeValidation(kafka.topic(contract={"id": "int not null"}, **options))])
    assert (found(report), sorted(rows(report, "null_value"))) == ([("null_value", "id", 4)], [1, 3, 5, 7])


@pytest.mark.parametrize("frame", [b"", b"\0\0\0\0", b"\0\0\0\0\1\2", b"\2" * 5, b"\1" + bytes(16)])
def test_a_header_that_names_no_schema_is_unreadable(kafka, registry, frame):
    kafka.send([encoded(OLD, {"id": 1}, 1)], headers={"__value_schema_id": frame})
    topic = kafka.topic(contract={"id": "int"}, registry_conn_id="registry")
    assert only(run_checks([DatatypeValidation(topic)])).kind == "unreadable"


def test_a_registry_that_refuses_is_an_outage(kafka, registry):
    registry.status = 401
    kafka.send([encoded(OLD, {"id": 1}, 1)])
    topic = kafka.topic(contract={"id": "int"}, registry_conn_id="registry")
    issue = only(run_checks([DatatypeValidation(topic)]))
    assert (issue.kind, "401" in issue.message) == ("connection", True)


@pytest.mark.parametrize("schema", ["missing.avsc", '{"type": "nonsense"}', {"type": "int"}])
def test_a_bad_schema_is_refused(kafka, schema):
    with pytest.raises(ConfigError, match="avro_schema"):
        run_checks([DatatypeValidation(kafka.topic(contract={"id": "int"}, avro_schema=schema))])


def test_nested_and_logical_types_fit_their_contract(kafka):
    uuid, instant = (
        {"type": "string", "logicalType": "uuid"},
        {"type": "long", "logicalType": "timestamp-millis"},
    )
    schema = record(
        "Node",
        ids={"type": "array", "items": uuid},
        at=instant,
        tags={"type": "map", "values": ["null", "long"]},
        state={"type": "enum", "name": "State", "symbols": ["on", "off"]},
        either=["int", "string"],
        next=["null", "Node"],
    )
    leaf = {"ids": ["0" * 32], "at": 5, "tags": {"a": 1}, "state": "on", "either": 1, "next": None}
    kafka.send([encoded(schema, leaf), encoded(schema, leaf | {"state": "off", "either": "x", "next": leaf})])
    contract = {
        "ids": "list<uuid>",
        "at": "timestamptz not null",
        "tags": "map<string,bigint>",
        "state": "enum('on')",
        "either": "int",
        "next.state": "string",
    }
    report = run_checks([DatatypeValidation(kafka.topic(contract=contract, avro_schema=schema))])
    assert found(report) == [("invalid_value", "either", 1), ("invalid_value", "state", 1)]


def test_a_field_that_only_the_old_schema_lacks_is_missed_in_its_messages(kafka, registry):
    kafka.send([encoded(NEW, {"id": 1, "site": {"city": "Oslo"}}, 2), encoded(OLD, {"id": 2}, 1)] * 3)
    topic = kafka.topic(contract={"site": "struct<city: text> not null"}, registry_conn_id="registry")
    assert run_checks(DatatypeValidation(topic)).blocked
    assert run_checks(SchemaDrift(topic)).blocked


def test_messages_of_another_format_do_not_flood_the_registry(kafka, registry, monkeypatch):
    monkeypatch.setattr("airflow_provider_drift.sources.kafka.avro.MOST_UNUSABLE_IDS", 3)
    kafka.send([encoded(OLD, {"id": 1}, schema_id) for schema_id in (1, *range(10, 60), 1)])
    report = run_checks(DatatypeValidation(kafka.topic(contract={"id": "int"}, registry_conn_id="registry")))
    assert (only(report).kind, report.coverage[0]["rows"], registry.asked) == ("unreadable", 2, 4)


@pytest.mark.parametrize("reply", [{"status": "ok"}, [], {"schema": "<html>"}])
def test_a_server_that_is_no_registry_is_an_outage(kafka, registry, monkeypatch, reply):
    monkeypatch.setitem(REPLIES, "/schemas/ids/1", reply)
    kafka.send([encoded(OLD, {"id": 1}, 1)])
    topic = kafka.topic(contract={"id": "int"}, registry_conn_id="registry")
    assert only(run_checks(DatatypeValidation(topic))).kind == "connection"


@pytest.mark.parametrize(
    ("type_", "declared", "good", "bad"),
    [
        ({"type": "string", "logicalType": "uuid"}, "uuid", ["A" * 32, str(UUID("a" * 32))], "none"),
        ({"type": "int", "logicalType": "date"}, "date >= '9999-12-31'", [2_932_896] * 2, 2_932_897),
        (
            {"type": "long", "logicalType": "timestamp-millis"},
            "timestamptz in ('2023-11-14 22:13:20.001Z')",
            [1_700_000_000_001] * 2,
            1_700_000_000_000_000,
        ),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 1},
            "decimal(2,1) >= 9.9",
            [bytes([99])] * 2,
            bytes([100]),
        ),
    ],
)
@pytest.mark.parametrize("is_file", [False, True])
def test_a_value_outside_its_logical_type_hides_no_other(
    kafka, tmp_path, is_file, type_, declared, good, bad
):
    schema, contract = record("R", x=["null", type_]), {"x": f"{declared} unique"}
    values = [encoded(record("R", x=["null", type_["type"]]), {"x": x}) for x in (None, bad, *good)]
    if is_file:
        fastavro.writer(header := io.BytesIO(), schema, [], sync_marker=(mark := b"m" * 16))
        block = encoded("long", len(values)) + encoded("bytes", b"".join(values)) + mark
        checked = source(tmp_path / "a.avro", header.getvalue() + block, contract)
    else:
        kafka.send(values)
        checked = kafka.topic(contract=contract, avro_schema=schema)
    report = run_checks(DatatypeValidation(checked))
    assert found(report) == [("duplicate_key", "x", 2), ("unreadable", None, 1)]
    assert (rows(report, "unreadable"), "its 'x' is not the" in str(report)) == ([1 + is_file], True)


def test_a_uuid_of_sixteen_bytes_is_a_uuid(kafka, tmp_path):
    fixed, known = {"type": "fixed", "name": "Id", "size": 16}, UUID(int=2**127 + 5)
    kafka.send(encoded(record("R", id=fixed), {"id": id_}) for id_ in (known.bytes, bytes(16)))
    schema = record("R", id=fixed | {"logicalType": "uuid"})
    topic = kafka.topic(contract={"id": "uuid not null"}, avro_schema=schema)
    master = source(tmp_path / "m.csv", f"id\n{known}")
    report = run_checks([SchemaDrift(topic), ReferentialIntegrity(topic, master, on="id")])
    assert (found(report), rows(report, "orphan")) == ([("orphan", "id", 1)], [1])
