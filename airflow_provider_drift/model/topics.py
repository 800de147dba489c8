"""The declaration of a Kafka topic."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, ClassVar

from airflow_provider_drift.model.declaration import label_of
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.run import instant
from airflow_provider_drift.model.sources import Source

MESSAGE_FORMATS = ("json", "avro")


@dataclass(frozen=True, repr=False)
class Topic(Source):
    """The values of a range of messages. Without ``latest``, ``since`` or ``until``, all that are kept.

    :param latest: only the last so many offsets of each partition, within the window if there is one.
    :param since: the start of a window: a datetime or ISO 8601 text, in UTC unless it names a zone.
    :param until: its end, which is left out.
    :param format: ``"json"`` or ``"avro"``. It is Avro by default if a schema or a registry is given.
    :param avro_schema: of messages that are bare Avro: a dict, JSON text or the path of a file.
    :param registry_conn_id: an HTTP connection to the schema registry whose ids the messages carry.
    :param timeout: how many seconds the cluster may stay silent.
    """

    template_fields: ClassVar[tuple[str, ...]] = (
        *("topic", "conn_id", "contract", "name"),
        *("latest", "since", "until", "registry_conn_id"),
    )
    opener: ClassVar[str] = "topics:OpenedTopic"

    topic: Any = ""
    _: KW_ONLY
    latest: Any = None
    since: Any = None
    until: Any = None
    format: str | None = None
    avro_schema: Any = None
    registry_conn_id: str | None = None
    timeout: float = 30

    def __post_init__(self) -> None:
        if self.topic == "":
            self._set(topic=self.name)
        if self.topic == "" or not self.conn_id:
            raise ConfigError("A topic needs its name and a conn_id.")
        super().__post_init__()
        schemas = [given for given in (self.avro_schema, self.registry_conn_id) if given is not None]
        format_ = self.format or ("avro" if schemas else "json")
        if format_ not in MESSAGE_FORMATS:
            raise ConfigError(f"Unknown format {format_!r}. {suggest(format_, MESSAGE_FORMATS)}")
        if len(schemas) != (format_ == "avro"):
            raise ConfigError("Avro messages need either avro_schema or registry_conn_id, and JSON neither.")
        if not self.timeout > 0:
            raise ConfigError(f"timeout is a number of seconds above 0, not {self.timeout!r}.")

    def _default_name(self) -> str:
        return label_of(self.topic)

    @property
    def place(self) -> list[Any]:
        return [self.topic]

    def bounds(self) -> tuple[int | None, datetime | None, datetime | None]:
        """``latest``, ``since`` and ``until``, once any templates are rendered."""
        if self.latest is not None and not (str(self.latest).isdecimal() and int(self.latest) > 0):
            raise ConfigError(f"latest is a whole number above 0, not {self.latest!r}.")
        since, until = instant("since", self.since), instant("until", self.until)
        if since and until and since > until:
            raise ConfigError(f"since ({since}) is after until ({until}).")
        return None if self.latest is None else int(self.latest), since, until
