import json
import threading
from datetime import UTC, datetime

import pytest
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from airflow_provider_drift import (
    ConfigError,
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    ReferentialIntegrity,
    SchemaDrift,
    Table,
    Topic,
    run_checks,
    run_load,
)
from airflow_provider_drift.sources.kafka.source import OpenedTopic
from tests.support.gates import found, only, source

IDS = Contract("events", {"id": "int not null"})


def validate(topic, **options):
    return run_checks([DatatypeValidation(topic, **options)])


def offsets(report):
    return report.manifest["events"]["details"]["offsets"]


def places(issue):
    return [sample["location"] for sample in issue.samples]


def after_pinning(monkeypatch, disturb):
    jobs = OpenedTopic.jobs
    monkeypatch.setattr(OpenedTopic, "jobs", lambda opened, request: disturb() or jobs(opened, request))


@pytest.mark.parametrize("chunk", [1, 1 << 20])
def test_faults_are_placed_by_partition_and_offset_past_tombstones(kafka, monkeypatch, chunk):
    monkeypatch.setattr("airflow_provider_drift.sources.kafka.source.CHUNK_BYTES", chunk)
    monkeypatch.setattr("airflow_provider_drift.sources.kafka.source.POLL_MESSAGES", 1)
    kafka.send([{"id": 1}, None, None, {"id": 1.5}, None])
    kafka.send([None, {"id": 2}, {"id": 2.5}], partition=2)
    kafka.send([None], partition=3)
    report = validate(kafka.topic(contract=IDS))
    assert places(only(report)) == ["events partition 0 offset 3", "events partition 2 offset 2"]
    assert offsets(report) == {"0": [0, 5], "1": [0, 0], "2": [0, 3], "3": [0, 1]}


def test_a_message_that_is_no_json_object_hides_no_other(kafka):
    for partition, value in enumerate([b'{"id": ', b'{"id": "\xff"}', b"\0\0\0\0\1\2", b""]):
        kafka.send([b'\0\0\0\0\7{"id": 1}', value, {"id": None}], partition)
    report = validate(kafka.topic(contract=IDS))
    assert found(report) == [("null_value", "id", 4), ("unreadable", None, 4)]
    unreadable = next(issue for issue in report.issues if issue.kind == "unreadable")
    assert places(unreadable) == [f"events partition {partition} offset 1" for partition in range(4)]
    assert "registry_conn_id" in unreadable.message


def test_drift_and_keys_work_between_a_topic_and_a_file(kafka, tmp_path):
    kafka.send([{"id": 1, "v": "a"}, {"id": 2, "v": "X"}, {"id": 9, "v": "c"}])
    events, master = kafka.topic(contract=IDS), source(tmp_path / "m.csv", "id,v\n1,a\n2,b")
    checks = [
        SchemaDrift(events),
        ReferentialIntegrity(events, master, on="id"),
        CrossSourceConsistency(master, events, on="id", columns="v"),
    ]
    assert found(run_checks(checks)) == [("conflict", "v", 1), ("extra_field", "v", 1), ("orphan", "id", 1)]


def test_the_range_is_pinned_and_nothing_is_committed(kafka, monkeypatch):
    config = {"group.id": "loader", "enable.auto.commit": True, "auto.commit.interval.ms": 1}
    monkeypatch.setenv(f"AIRFLOW_CONN_{kafka.conn_id.upper()}", kafka.connection_json(**config))
    kafka.send([{"id": 0.5}, {"id": 1}, {"id": 2}])
    after_pinning(monkeypatch, lambda: kafka.send([{"id": 3.5}]))
    report = validate(kafka.topic(contract=IDS, latest="2"))
    assert (found(report), offsets(report)["0"]) == ([], [1, 3])
    with Consumer({"bootstrap.servers": kafka.address, "group.id": "loader"}) as loader:
        assert loader.committed([TopicPartition("events", 0)], 10)[0].offset < 0


def test_a_window_holds_its_start_and_not_its_end(kafka, monkeypatch):
    times = [datetime(2025, 1, day, tzinfo=UTC).timestamp() * 1000 for day in (1, 2, 3, 4)]

    class Indexed(Consumer):
        """The built-in cluster has no index of times. This answers as the client's manual says."""

        def offsets_for_times(self, asked, timeout):
            def first(one):
                later = (offset for offset, at in enumerate(times) if at >= one.offset and not one.partition)
                return TopicPartition(one.topic, one.partition, next(later, OFFSET_END))

            return list(map(first, asked))

    monkeypatch.setattr("confluent_kafka.Consumer", Indexed)
    kafka.send([{"id": 0.5}] * len(times))
    report = validate(kafka.topic(contract=IDS, since="2025-01-02", until="2025-01-04T01:00+01:00"))
    assert (found(report), offsets(report)["0"]) == ([("invalid_value", "id", 2)], [1, 3])


def test_a_range_that_ends_in_a_transaction_marker_is_read_to_its_end(kafka):
    with Producer({"bootstrap.servers": kafka.address, "transactional.id": "t", "log_level": 0}) as producer:
        producer.init_transactions(10)
        for value in (1, 2.5):
            producer.begin_transaction()
            producer.produce("events", json.dumps({"id": value}), partition=0)
            producer.commit_transaction(10)
    report = validate(kafka.topic(contract=IDS, timeout=5))
    assert (offsets(report)["0"], places(only(report))) == ([0, 4], ["events partition 0 offset 2"])


def test_an_empty_range_is_no_pass_unless_allowed(kafka):
    kafka.send([None])
    events = kafka.topic(contract=IDS)
    assert only(validate(events)).kind == only(run_checks([SchemaDrift(events)])).kind == "empty_source"
    assert found(validate(events, allow_empty=True)) == []


def test_messages_deleted_after_pinning_block(kafka, monkeypatch):
    kafka.send([{"id": 1}])
    # The built-in cluster keeps 5 MB of a partition.
    after_pinning(monkeypatch, lambda: kafka.send([b" " * 900_000] * 8))
    assert "deleted before they could be read" in only(validate(kafka.topic(contract=IDS))).message


def test_a_cluster_lost_after_pinning_is_an_outage(kafka, monkeypatch):
    kafka.send([{"id": 1}])
    after_pinning(monkeypatch, kafka.stop)
    report = validate(kafka.topic(contract=IDS, timeout=1.5))
    assert (report.blocked, only(report).kind) == (True, "connection")


def test_a_cluster_that_is_down_is_named_without_its_password(kafka, monkeypatch):
    config = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN", "sasl.username": "drift"}
    connection = kafka.connection_json(**config, **{"sasl.password": "s3cret-word"})
    monkeypatch.setenv(f"AIRFLOW_CONN_{kafka.conn_id.upper()}", connection)
    kafka.stop()
    report = validate(kafka.topic(contract=IDS, timeout=0.5))
    assert only(report).kind == "connection"
    assert "Connection refused" in only(report).message
    assert "s3cret" not in json.dumps(report.to_dict())


def test_a_missing_topic_is_named_and_not_created(kafka):
    issue = only(validate(kafka.topic(contract=IDS)))
    assert (issue.kind, "'events' does not exist" in issue.message) == ("connection", True)
    assert "events" not in kafka.producer.list_topics(timeout=10).topics


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"latest": 0}, "above 0"),
        ({"since": "yesterday"}, "ISO 8601"),
        ({"since": "2025-02-01", "until": "2025-01-01"}, "is after"),
        ({"format": "protobuf"}, "Unknown format"),
        ({"format": "avro"}, "avro_schema or registry_conn_id"),
        ({"conn_id": None}, "conn_id"),
        ({}, "not defined"),
    ],
)
def test_a_bad_declaration_is_refused(options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        validate(Topic(name="events", contract=IDS, **{"conn_id": "nowhere"} | options))


def test_messages_past_the_range_do_not_leak_into_the_next_partition(kafka, monkeypatch):
    for partition in range(4):
        kafka.send(({"id": partition * 3000 + n} for n in range(3000)), partition)
    after_pinning(monkeypatch, lambda: any(kafka.send([{"id": None}] * 2000, p) for p in range(4)))
    report = validate(kafka.topic(contract={"id": "int not null unique"}))
    assert (found(report), "12,000 rows" in str(report)) == ([], True)


def test_a_window_that_may_be_incomplete_says_so(kafka, monkeypatch):
    # The built-in cluster keeps 5 MB of a partition, and has no index of times.
    kafka.send([b'{"id": 1}' + b" " * 900_000] * 8)

    def first_from(opened, instant, partitions, ends):
        oldest = opened._consumer.get_watermark_offsets(TopicPartition("events", 0), 10)[0]
        return [oldest, *ends[1:]] if instant.year == 2025 else ends

    monkeypatch.setattr(OpenedTopic, "_first_from", first_from)
    notes = " ".join(
        validate(kafka.topic(contract=IDS, since="2025-01-01", until="2999-01-01")).coverage[0]["notes"]
    )
    assert "retention may have deleted" in notes
    assert "had not ended" in notes


def test_a_broker_that_lags_behind_the_range_is_waited_for(kafka, monkeypatch):
    kafka.send([{"id": 1}])
    monkeypatch.setattr(OpenedTopic, "_pin", lambda *_: [(0, range(2))])
    assert only(validate(kafka.topic(contract=IDS, timeout=0.5))).kind == "connection"
    later = threading.Timer(0.5, kafka.send, [[{"id": None}]])
    after_pinning(monkeypatch, later.start)
    assert places(only(validate(kafka.topic(contract=IDS)))) == ["events partition 0 offset 1"]
    later.join()


def test_a_topic_that_has_grown_does_not_append_its_old_messages_again(kafka, sqlite):
    def load():
        report = run_load(kafka.topic(), Table("events", conn_id=sqlite.conn_id))
        return report.blocked, report.loaded

    sqlite.execute("CREATE TABLE events (id int)")
    kafka.send([{"id": 1}, {"id": 2}])
    assert [load(), load()] == [(False, 2), (False, 0)]
    kafka.send([{"id": 3}])
    assert load() == (True, 0)
    assert sqlite.execute("SELECT id FROM events") == [(1,), (2,)]
