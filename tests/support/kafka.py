"""librdkafka's built-in cluster, which lives on loopback for as long as the producer that started it."""

import json
import uuid

import pytest
from confluent_kafka import Producer

from airflow_provider_drift import Topic


class Cluster:
    """It makes a topic of four partitions when one is first written to."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "linger.ms": 0, "log_level": 0})
        (broker,) = self.producer.list_topics(timeout=10).brokers.values()
        self.address, self.conn_id = f"{broker.host}:{broker.port}", f"kafka_{uuid.uuid4().hex}"

    def connection_json(self, **config):
        return json.dumps({"conn_type": "kafka", "extra": {"bootstrap.servers": self.address} | config})

    def send(self, values, partition=0, topic="events", **options):
        for value in values:
            encoded = json.dumps(value) if isinstance(value, dict | list) else value
            self.producer.produce(topic, encoded, key="k", partition=partition, **options)
        assert self.producer.flush(10) == 0

    def topic(self, **options):
        return Topic("events", conn_id=self.conn_id, **options)

    def stop(self):
        if self.producer is not None:
            self.producer.close()
        self.producer = None


@pytest.fixture
def kafka(monkeypatch):
    cluster = Cluster()
    monkeypatch.setenv(f"AIRFLOW_CONN_{cluster.conn_id.upper()}", cluster.connection_json())
    yield cluster
    cluster.stop()
