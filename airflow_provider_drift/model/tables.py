"""Declarations of database tables and queries."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from airflow_provider_drift.model.declaration import is_pending, label_of, listed
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.sources import Source


@dataclass(frozen=True, kw_only=True, repr=False)
class SqlSource(Source):
    """Rows behind the connection of any common.sql hook.

    :param where: a condition in the database's own SQL that picks the batch.
    :param parameters: a dict for ``:name`` or ``%(name)s`` in the SQL, or a list for ``%s`` or ``?``.
    """

    opener: ClassVar[str] = "sql.opened:OpenedSql"

    where: Any = None
    parameters: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.conn_id:
            raise ConfigError(
                f"{type(self).__name__} needs conn_id=, the Airflow connection of its database."
            )
        if self.where is not None:
            _require_text("where", self.where)
        if not (isinstance(self.parameters, Mapping | list | tuple | None) or is_pending(self.parameters)):
            raise ConfigError(f"parameters is a dict or a list, not a {type(self.parameters).__name__}.")
        if isinstance(self.parameters, tuple):
            self._set(parameters=list(self.parameters))

    @property
    def place(self) -> list[Any]:
        given = self.parameters
        values = (
            [one for item in given.items() for one in item] if isinstance(given, Mapping) else listed(given)
        )
        return [self.table if isinstance(self, Table) else getattr(self, "sql", None), self.where, *values]


@dataclass(frozen=True, repr=False)
class Table(SqlSource):
    """A table or view.

    :param table: its name as in SQL, such as ``sales.orders`` or ``"Order Details"`` with the quotes.
        ``name`` stands in where it is left out.
    """

    template_fields: ClassVar[tuple[str, ...]] = (
        "table",
        "where",
        "parameters",
        "conn_id",
        "contract",
        "name",
    )

    table: Any = None
    _: KW_ONLY

    def __post_init__(self) -> None:
        if self.table is None:
            self._set(table=self.name)
        _require_text("The name of a table", self.table)
        super().__post_init__()

    def _default_name(self) -> str:
        return label_of(self.table)


@dataclass(frozen=True, repr=False)
class Query(SqlSource):
    """The rows of one ``SELECT``, in the database's own SQL."""

    template_fields: ClassVar[tuple[str, ...]] = ("sql", "where", "parameters", "conn_id", "contract", "name")

    sql: Any
    _: KW_ONLY

    def __post_init__(self) -> None:
        _require_text("A query", self.sql)
        super().__post_init__()

    def _default_name(self) -> str:
        return f"query_{hashlib.sha256(' '.join(label_of(self.sql).split()).encode()).hexdigest()[:8]}"


def _require_text(what: str, value: Any) -> None:
    if not is_pending(value) and not (isinstance(value, str) and value.strip()):
        raise ConfigError(f"{what} is text, not {value!r}. If it is a template, check what it renders to.")
