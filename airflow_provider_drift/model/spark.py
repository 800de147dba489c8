"""The declaration of Spark as a gate's engine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from airflow_provider_drift.model.checks import require_positive
from airflow_provider_drift.model.declaration import Declaration
from airflow_provider_drift.model.errors import ConfigError


@dataclass(frozen=True, kw_only=True, repr=False)
class Spark(Declaration):
    """Runs every check of a gate on Spark. Its executors need this package.

    :param conn_id: an Airflow connection of type ``spark_connect``.
    :param session: a ``SparkSession`` to use instead. It is left open, with its settings as they were.
    :param bytes_per_task: files are dealt to Spark's tasks in shares of about this size.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("conn_id",)

    conn_id: Any = None
    session: Any = None
    bytes_per_task: int = 64 << 20

    def __post_init__(self) -> None:
        if bool(self.conn_id) == (self.session is not None):
            raise ConfigError("Spark takes either conn_id=, a Spark Connect connection, or session=.")
        if self.session is not None and not hasattr(self.session, "interruptTag"):
            raise ConfigError(f"session= takes a SparkSession, not a {type(self.session).__name__}.")
        require_positive(bytes_per_task=self.bytes_per_task)
