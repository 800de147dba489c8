"""A Kafka topic, pinned to a range of offsets in each partition. It joins no group and commits nothing."""

from __future__ import annotations

import logging
import threading
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from airflow_provider_drift import connections
from airflow_provider_drift.model.errors import UnreachableError, UnreadableError, missing_extra
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.phrases import counted
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.sources import Topic
from airflow_provider_drift.sources.base import Block, Job, Opened, Problem, ReadRequest, digest_of
from airflow_provider_drift.sources.cells.base import Positions
from airflow_provider_drift.sources.kafka.values import Decode, framed, json_block

try:
    from confluent_kafka import KafkaError, KafkaException, TopicPartition
except ImportError:
    raise missing_extra("A topic", "kafka") from None

log = logging.getLogger(__name__)

# Decoded messages take ten times the room of their bytes.
CHUNK_BYTES = 1 << 20
POLL_MESSAGES = 500
POLL_SECONDS = 0.05
_DEFAULTS = {
    # The client demands one, though partitions that are assigned by hand make no use of it.
    "group.id": "airflow-drift",
    "queued.max.messages.kbytes": 16 << 10,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 10,
}
_ENFORCED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "allow.auto.create.topics": False,
    # The last offsets of a range may hold no message, and then only this tells that it was read.
    "enable.partition.eof": True,
    # Any other choice would skip messages that are deleted while they are being read.
    "auto.offset.reset": "error",
}
_MAY_HAVE_LOST = "A partition keeps nothing older than the window, so retention may have deleted its start."


class _Offsets:
    """The offset of each record of a partition, kept only where a gap changes it."""

    def __init__(self) -> None:
        self.count = 0
        self._rows, self._shifts = array("q"), array("q")

    def add(self, offsets: list[int]) -> None:
        rows = np.arange(self.count + 1, self.count + 1 + len(offsets), dtype=np.int64)
        shifts = np.asarray(offsets, np.int64) - rows
        changes = np.flatnonzero(np.diff(shifts, prepend=shifts[0] - 1))
        self._rows.frombytes(rows[changes].tobytes())
        self._shifts.frombytes(shifts[changes].tobytes())
        self.count += len(offsets)

    def of(self, rows: Positions) -> Positions:
        starts, shifts = np.frombuffer(self._rows, np.int64), np.frombuffer(self._shifts, np.int64)
        return rows + shifts[np.searchsorted(starts, rows, side="right") - 1]


class OpenedTopic(Opened):
    source: Topic
    unit = "partition"
    row_word = "offset"

    def __init__(self, source: Topic) -> None:
        self.source, self.parts = source, []
        self._topic, self._conn_id = str(source.topic), str(source.conn_id)
        self._ranges: list[tuple[int, range]] = []
        self._offsets: dict[int, _Offsets] = {}
        self._consumer: Any = None
        self._lock = threading.Lock()
        self._complaint: KafkaError | None = None
        bounds, self._decoder_of = source.bounds(), decoders_for(source)
        try:
            enforced = _ENFORCED | {"error_cb": self._remember, "logger": log, "log_level": 2}
            self._consumer = connections.kafka_consumer(self._conn_id, _DEFAULTS, enforced)
            self._ranges = self._pin(*bounds)
        except (KafkaException, UnreachableError) as error:
            self.problems = [Problem(IssueKind.CONNECTION, None, self._cause(error))]
            return
        self.parts = [f"{self._topic} partition {partition}" for partition, _ in self._ranges]
        if any(bounds):
            size = sum(len(offsets) for _, offsets in self._ranges)
            self.notes = [f"Only the {counted(size, 'offset')} in the manifest were read.", *self.notes]

    def _remember(self, error: KafkaError) -> None:
        """The client retries by itself, and says only here why it had to."""
        if self._complaint is None or error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._complaint = error

    def _cause(self, error: Exception) -> str:
        cause = str(error)
        if isinstance(error, KafkaException):
            # Errors reach the callback only during a poll.
            with suppress(KafkaException, UnreachableError):
                self._poll()
            cause = f"Kafka failed: {error.args[0].str()}"
        if self._complaint is not None:
            cause += f" ({self._complaint.str()})"
        return connections.without_secrets(cause, self._conn_id)

    def _pin(
        self, latest: int | None, since: datetime | None, until: datetime | None
    ) -> list[tuple[int, range]]:
        timeout = self.source.timeout
        found = self._consumer.list_topics(self._topic, timeout).topics[self._topic]
        if found.error is not None:
            if found.error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
                raise UnreachableError(f"the topic {self._topic!r} does not exist")
            raise KafkaException(found.error)
        partitions = sorted(found.partitions)
        marks = [
            self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), timeout)
            for partition in partitions
        ]
        if not marks or None in marks:
            raise UnreachableError("Kafka did not tell the offsets of the topic in time")
        oldest, ends = [low for low, _ in marks], [high for _, high in marks]
        starts = self._first_from(since, partitions, ends) if since else oldest
        ends = self._first_from(until, partitions, ends) if until else ends
        spans = [
            range(max(start, end - latest) if latest else start, max(start, end))
            for start, end in zip(starts, ends, strict=True)
        ]
        if since and any(0 < low == span.start for low, span in zip(oldest, spans, strict=True)):
            self.notes = [*self.notes, _MAY_HAVE_LOST]
        if until and until > datetime.now(UTC):
            self.notes = [*self.notes, "The window had not ended, so more messages may come in it."]
        return list(zip(partitions, spans, strict=True))

    def _first_from(self, instant: datetime, partitions: list[int], ends: list[int]) -> list[int]:
        """In each partition, the first offset that is not older than an instant."""
        milliseconds = max(0, round(instant.timestamp() * 1000))
        asked = [TopicPartition(self._topic, partition, milliseconds) for partition in partitions]
        offsets = {}
        for answer in self._consumer.offsets_for_times(asked, self.source.timeout):
            if answer.error is not None:
                raise KafkaException(answer.error)
            offsets[answer.partition] = answer.offset
        return [
            end if offsets[p] < 0 else min(offsets[p], end) for p, end in zip(partitions, ends, strict=True)
        ]

    def pinned(self) -> Pinned:
        offsets = {str(partition): [span.start, span.stop] for partition, span in self._ranges}
        return {
            "kind": "topic",
            "conn_id": self._conn_id,
            "location": [self._topic],
            "digest": digest_of([self._topic, offsets]),
            "details": {"offsets": offsets},
        }

    def row_numbers(self, parts: Positions, rows: Positions) -> Positions:
        numbers = np.empty(len(rows), np.int64)
        for part in np.unique(parts).tolist():
            numbers[parts == part] = self._offsets[part].of(rows[parts == part])
        return numbers

    def jobs(self, request: ReadRequest) -> Iterator[Job]:
        parts = range(len(self.parts)) if request.parts is None else request.parts
        for part in parts:
            try:
                yield from self._partition(part)
            except UnreadableError as error:
                yield [Block.failed(part, str(error))]
            except (KafkaException, UnreachableError) as error:
                rest = "it and any later partitions were not read to the end"
                yield [Block.failed(part, f"{rest}: {self._cause(error)}", IssueKind.CONNECTION)]
                return

    def _partition(self, part: int) -> Iterator[Job]:
        known = self._offsets[part] = _Offsets()
        values: list[bytes] = []
        offsets: list[int] = []
        size = 0
        for more_offsets, more_values, is_last in self._messages(*self._ranges[part]):
            offsets += more_offsets
            values += more_values
            size += sum(map(len, more_values)) + len(more_values)
            if not values or (size < CHUNK_BYTES and not is_last):
                # Lets the engine notice that it was cancelled.
                yield []
                continue
            # Old and new producers write at once, and a block for each change of schema would be slow.
            alike: defaultdict[Decode, list[int]] = defaultdict(list)
            for place, decode in enumerate(map(self._decoder_of, values)):
                alike[decode].append(place)
            is_whole = is_last and not known.count and len(alike) == 1
            for decode, places in alike.items():
                known.add([offsets[place] for place in places])
                yield partial(_blocks, decode, [values[place] for place in places], part, is_whole)
            values, offsets, size = [], [], 0

    def _messages(self, partition: int, span: range) -> Iterator[tuple[list[int], list[bytes], bool]]:
        """The offsets and values of each poll without its tombstones, and whether the range is done."""
        if not span:
            return
        with self._lock:
            self._open_consumer().assign([TopicPartition(self._topic, partition, span.start)])
        needs_frames = self.source.registry_conn_id is not None
        self._complaint, heard, is_done = None, time.monotonic(), False
        while not is_done:
            offsets, values, polled = [], [], self._poll()
            if not polled and time.monotonic() - heard > self.source.timeout:
                raise UnreachableError(f"Kafka sent nothing for {self.source.timeout:g} seconds")
            for message in polled:
                if (error := message.error()) is not None:
                    if error.code() != KafkaError._PARTITION_EOF:
                        raise _failure(error, span)
                    # A replica, or a leader that has just taken over, may not have reached the end yet.
                    if is_done := message.partition() == partition and message.offset() >= span.stop:
                        break
                    continue
                offset = message.offset()
                if offset < span.stop and (value := message.value()) is not None:
                    offsets.append(offset)
                    values.append(framed(message) if needs_frames else value)
                if is_done := offset >= span.stop - 1:
                    break
            yield offsets, values, is_done
            heard = time.monotonic() if polled else heard

    def _open_consumer(self) -> Any:
        if self._consumer is None:
            raise UnreachableError("the consumer was closed")
        return self._consumer

    def _poll(self) -> list[Any]:
        with self._lock:
            # ``consume`` waits until it has as many messages as it asks for.
            first = self._open_consumer().poll(POLL_SECONDS)
            return [] if first is None else [first, *self._consumer.consume(POLL_MESSAGES, 0)]

    def close(self) -> None:
        with self._lock:
            consumer, self._consumer = self._consumer, None
        if consumer is not None:
            consumer.close()


def _blocks(decode: Decode, values: list[bytes], part: int, is_whole: bool) -> list[Block]:
    try:
        return [replace(decode(values, part), whole=is_whole)]
    except UnreadableError as error:
        return [Block.failed(part, str(error))]


def _failure(error: KafkaError, span: range) -> Exception:
    if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
        return UnreadableError(
            f"some of the offsets {span.start} to {span.stop - 1} were deleted before they could be read"
        )
    return KafkaException(error)


def decoders_for(source: Topic) -> Callable[[bytes], Decode]:
    """A function from a value to what decodes it."""
    if source.avro_schema is None and source.registry_conn_id is None:
        return lambda value: json_block
    from airflow_provider_drift.sources.kafka import avro

    if source.registry_conn_id is not None:
        return avro.Registered(source.registry_conn_id, source.timeout)
    decode = avro.bare(source)
    return lambda value: decode
