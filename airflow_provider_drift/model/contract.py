"""What a source is expected to hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from airflow_provider_drift.model.types import Field, descendants, struct_of


@dataclass(frozen=True)
class Relationship:
    """Fields whose values must be found in the fields of the contract named ``to``."""

    fields: tuple[str, ...]
    to: str
    to_fields: tuple[str, ...]


@dataclass(frozen=True, init=False)
class Contract:
    """Named fields with their types and rules.

    :param fields: from name to declaration, such as ``{"id": "bigint not null unique"}``.
    :param primary_key: the fields that identify a row. They are required, and unique together.
    :param unique: further groups of fields that are unique together.
    """

    name: str
    fields: tuple[Field, ...]
    primary_key: tuple[str, ...]
    unique: tuple[tuple[str, ...], ...]
    relationships: tuple[Relationship, ...]
    # A pydantic model whose own validators must run too.
    model: Any

    def __init__(
        self,
        name: str,
        fields: Mapping[str, Any] | Iterable[Field],
        *,
        primary_key: str | Iterable[str] = (),
        unique: Iterable[str | Iterable[str]] = (),
        relationships: Iterable[Relationship] = (),
        model: Any = None,
    ) -> None:
        raise NotImplementedError

    @cached_property
    def paths(self) -> dict[str, tuple[Field, ...]]:
        """Every field at any depth by its path, as the chain of fields that leads to it."""
        return dict(descendants(struct_of(self.fields)))

    @property
    def unique_keys(self) -> list[tuple[str, ...]]:
        """Every group of paths that may not repeat, the primary key first."""
        single = [(path,) for path, chain in self.paths.items() if chain[-1].unique]
        return [key for key in dict.fromkeys([self.primary_key, *single, *self.unique]) if key]
