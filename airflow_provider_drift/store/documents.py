"""Values too large for a row or an index: file lists, descriptions of checks, and long names."""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.store.columns import NAME_LENGTH, Abridged, abridge, fingerprint, to_json
from airflow_provider_drift.store.database import insert_all, rows_among
from airflow_provider_drift.store.tables import attachments, documents, long_names

# Well under the 16 MB that MariaDB accepts in one statement by default.
_PART_BYTES = 1 << 20
_FILES_AT_ONCE = 10_000


def pack(value: Any) -> bytes:
    return zlib.compress(to_json(value).encode(), 3)


def pack_manifest(pinned: Pinned) -> bytes:
    """Compress a manifest a piece at a time, since a million files take much room as one text."""
    if not (files := pinned.get("files")):
        return pack(pinned)
    packer, head = (
        zlib.compressobj(3),
        to_json({key: value for key, value in pinned.items() if key != "files"}),
    )
    pieces = [packer.compress(f'{head[:-1]},"files":['.encode())]
    for start in range(0, len(files), _FILES_AT_ONCE):
        entries = to_json(files[start : start + _FILES_AT_ONCE])[1:-1]
        pieces.append(packer.compress((f",{entries}" if start else entries).encode()))
    return b"".join([*pieces, packer.compress(b"]}"), packer.flush()])


def manifest_key(digest: str) -> str:
    return fingerprint("manifest", digest)


def attach(connection: sa.Connection, report_id: int, packed: Mapping[str, bytes]) -> None:
    """Keep each document, once, for as long as some report has it attached."""
    known = {
        row.digest
        for row in rows_among(connection, sa.select(documents.c.digest), documents.c.digest, packed)
    }
    for digest in packed.keys() - known:
        data = packed[digest]
        for part, start in enumerate(range(0, len(data), _PART_BYTES)):
            row = {"digest": digest, "part": part, "data": data[start : start + _PART_BYTES]}
            connection.execute(documents.insert(), row)
    insert_all(connection, attachments, ({"report_id": report_id, "digest": digest} for digest in packed))


def load(connection: sa.Connection, digest: str) -> Any:
    return load_all(connection, [digest]).get(digest)


def load_all(connection: sa.Connection, digests: Iterable[str]) -> dict[str, Any]:
    parts = defaultdict(list)
    query = sa.select(documents).order_by(documents.c.part)
    for row in rows_among(connection, query, documents.c.digest, digests):
        parts[row.digest].append(row.data)
    return {digest: json.loads(zlib.decompress(b"".join(data))) for digest, data in parts.items()}


def keep_long_names(connection: sa.Connection, names: Iterable[str | None]) -> None:
    long = {short: name for name in set(names) if name and len(short := abridge(name)) == NAME_LENGTH}
    known = whole_names(connection, map(Abridged, long))
    rows = ({"abridged": name, "name": name} for short, name in long.items() if short not in known)
    insert_all(connection, long_names, rows)


def whole_names(connection: sa.Connection, values: Iterable[object]) -> dict[Any, str]:
    """Map those of the values that are abridged to the names they stand for."""
    abridged = {value for value in values if isinstance(value, Abridged)}
    found = rows_among(connection, sa.select(long_names), long_names.c.abridged, abridged)
    return {row.abridged: row.name for row in found}
