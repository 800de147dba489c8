"""Decodes JSON messages into blocks, and recognises a schema registry's framing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.cells.texts import Texts
from airflow_provider_drift.sources.formats.json.columns import parsed_records
from airflow_provider_drift.sources.formats.json.decoding import decode_all, decode_one, records_block

# A registry's serialisers name a schema by a zero and a 4-byte id, or by a one and a 16-byte GUID. They
# put that frame before the value, or in this header.
FRAME_BYTES = {b"\0": 5, b"\1": 17}
SCHEMA_HEADER = "__value_schema_id"
# From values and their part to a block, in which each value is one record.
Decode = Callable[[list[bytes], int], Block]


def frame_size(value: bytes) -> int:
    return FRAME_BYTES.get(value[:1], 0)


def framed(message: Any) -> bytes:
    """A message's value, behind the frame from its header if it has one there."""
    value: bytes = message.value()
    for name, frame in message.headers() or ():
        if name == SCHEMA_HEADER and frame is not None:
            # A frame of another size would shift the value. Without one, the message is unreadable.
            return frame + value if 0 < frame_size(frame) == len(frame) else b""
    return value


def json_block(values: list[bytes], part: int) -> Block:
    texts = [value[frame_size(value) :] for value in values]
    if (parsed := parsed_records(Texts.of(texts))) is not None:
        return Block(parsed, [part], [parsed.size])
    records = decode_all(texts) or list(map(_json_or_error, values, texts))
    return records_block(records, [part], [len(records)])


def _json_or_error(value: bytes, text: bytes) -> Any:
    try:
        return decode_one(text)
    except (UnreadableError, UnicodeError) as error:
        if frame_size(value):
            return UnreadableError("it carries a schema's id and is not JSON. For Avro, set registry_conn_id")
        return error if isinstance(error, UnreadableError) else UnreadableError("it is not UTF-8 text")
