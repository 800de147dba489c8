"""SQLAlchemy column types that keep values exactly, and compare alike on every database."""

from __future__ import annotations

import hashlib
import json
import re
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from airflow_provider_drift.store.clock import in_utc

NAME_LENGTH = 255

# PostgreSQL refuses NUL, no driver encodes a lone surrogate, and MySQL compares without trailing spaces.
_UNSAFE = re.compile(r"[\\\x00\ud800-\udfff]| \Z")
_ESCAPED = re.compile(r"\\u([0-9a-f]{4})")

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Fingerprint = sa.String(32).with_variant(mysql.VARCHAR(32, charset="ascii", collation="ascii_bin"), "mysql")
Word = sa.String(24).with_variant(mysql.VARCHAR(24, charset="ascii", collation="ascii_bin"), "mysql")
Bytes = sa.LargeBinary().with_variant(mysql.MEDIUMBLOB(), "mysql")
_LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(collation="utf8mb4_bin"), "mysql")


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=str)


def fingerprint(*parts: Any) -> str:
    spelt = json.dumps(parts, sort_keys=True, default=str, ensure_ascii=False)
    return hashlib.sha256(spelt.encode(errors="surrogatepass")).hexdigest()[:32]


def escape(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def unescape(stored: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), stored) if "\\" in stored else stored


class Abridged(str):
    """The start and fingerprint of a name too long for an index. ``long_names`` has the whole."""


def abridge(name: str) -> str:
    if isinstance(name, Abridged):
        return str(name)
    if len(escaped := escape(name)) < NAME_LENGTH:
        return escaped
    return f"{escaped[: NAME_LENGTH - 33]}#{fingerprint(name)}"


class Name(sa.TypeDecorator[str]):
    """Text to filter, sort and group by."""

    impl = (
        sa.String(NAME_LENGTH)
        .with_variant(sa.String(NAME_LENGTH, collation="C"), "postgresql")
        .with_variant(sa.String(NAME_LENGTH, collation="utf8mb4_bin"), "mysql")
    )
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else abridge(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value is None:
            return None
        return Abridged(value) if len(value) == NAME_LENGTH else unescape(value)


class Prose(sa.TypeDecorator[str]):
    """Text of any length."""

    impl = _LONG_TEXT
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else escape(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else unescape(value)


class Json(sa.TypeDecorator[Any]):
    """JSON as text, since the databases' own JSON types refuse NaN, NUL and lone surrogates."""

    impl = _LONG_TEXT
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else to_json(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


class Instant(sa.TypeDecorator[datetime]):
    """UTC without a zone, so that no session's time zone can shift it."""

    impl = sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else in_utc(value).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else in_utc(value)
