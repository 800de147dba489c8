"""The store's time, which is always UTC."""

from datetime import UTC, datetime, timedelta


def now() -> datetime:
    return datetime.now(UTC)


def in_utc(moment: datetime) -> datetime:
    """A time without a zone is taken to be in UTC."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def ago(moment: datetime | timedelta) -> datetime:
    return now() - moment if isinstance(moment, timedelta) else in_utc(moment)
