"""Declarations of Delta and Iceberg tables."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from airflow_provider_drift.model.declaration import is_pending, label_of
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.sources import Source, without_secrets


@dataclass(frozen=True, repr=False)
class LakeTable(Source):
    table: Any

    def __post_init__(self) -> None:
        if not is_pending(self.table):
            if self.table is None or not str(self.table).strip():
                raise ConfigError("A table's name is empty. If it is a template, check what it renders to.")
            self._set(table=str(self.table))
        super().__post_init__()

    def _default_name(self) -> str:
        return without_secrets(label_of(self.table))

    @property
    def place(self) -> list[Any]:
        return [self.table]


@dataclass(frozen=True, repr=False)
class Delta(LakeTable):
    """A Delta table, by its folder or URL.

    :param conn_id: an ``aws`` connection, or any other whose extra holds deltalake's storage options.
    :param version: by default the newest when the gate starts.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("table", "conn_id", "contract", "name", "version")
    opener: ClassVar[str] = "delta:OpenedDelta"

    _: KW_ONLY
    version: Any = None


@dataclass(frozen=True, repr=False)
class Iceberg(LakeTable):
    """An Iceberg table, as ``namespace.table`` or by the path of a ``.metadata.json`` file.

    :param conn_id: a connection whose extra holds pyiceberg's properties. Its host is the catalog's URI.
    :param catalog: the catalog's name, under which pyiceberg also looks in its own configuration.
    :param snapshot_id: by default the current one when the gate starts.
    """

    template_fields: ClassVar[tuple[str, ...]] = (
        *("table", "conn_id", "contract", "name"),
        *("catalog", "snapshot_id"),
    )
    opener: ClassVar[str] = "iceberg:OpenedIceberg"

    _: KW_ONLY
    catalog: str = "default"
    snapshot_id: Any = None


def whole_number(argument: str, value: Any) -> int | None:
    """Read a version, which a template gives as text."""
    if value is not None and not str(value).isdecimal():
        raise ConfigError(f"{argument} is a whole number, not {value!r}.")
    return None if value is None else int(value)
