"""From the values of Kafka messages to blocks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.topics import Topic
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.json_columns import parsed_records
from airflow_provider_drift.sources.json_text import decode_all, decode_one, records_block
from airflow_provider_drift.sources.texts import Texts

# The serialisers of a schema registry put a zero and the four bytes of a schema's id first.
MAGIC, FRAME_BYTES = b"\0", 5


def decoder_for(source: Topic) -> Callable[[list[bytes], int], list[Block]]:
    """A function from values and their part to blocks, in which each value is one record."""
    if source.avro_schema is None and source.registry_conn_id is None:
        return _json_blocks
    from airflow_provider_drift.sources.avro_messages import AvroMessages

    return AvroMessages(source).blocks


def _json_blocks(values: list[bytes], part: int) -> list[Block]:
    texts = [value[FRAME_BYTES:] if value.startswith(MAGIC) else value for value in values]
    if (parsed := parsed_records(Texts.of(texts))) is not None:
        return [Block(parsed, [part], [parsed.size])]
    records = decode_all(texts) or list(map(_json_or_error, values, texts))
    return [records_block(records, [part], [len(records)])]


def _json_or_error(value: bytes, text: bytes) -> Any:
    try:
        return decode_one(text)
    except (UnreadableError, UnicodeError) as error:
        if value.startswith(MAGIC):
            return UnreadableError("it carries a schema's id and is not JSON. For Avro, set registry_conn_id")
        return error if isinstance(error, UnreadableError) else UnreadableError("it is not UTF-8 text")
