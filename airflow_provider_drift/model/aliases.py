"""The other names under which a source may deliver a field."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from airflow_provider_drift.model.types import Field, Kind, child_path


def folded(name: str) -> str:
    """Headers match names in any case and spacing."""
    return " ".join(name.split()).casefold()


def own_names(fields: Iterable[Field]) -> dict[str, str]:
    """From each alias to its field's name. In a flat file ``place.town`` may stand for ``site.city``."""
    names: dict[str, str] = {}
    for field in fields:
        names |= dict.fromkeys(field.aliases, field.name)
        if field.type.kind is Kind.STRUCT:
            names |= {path: own for path, own in alias_paths([field]).items() if "." in path}
    return names


def alias_paths(fields: Iterable[Field]) -> dict[str, str]:
    """From each path that has an alias in it, at any depth, to the field's own path."""
    return {path: own for path, own in _spellings(fields, Kind.STRUCT, [""], "") if path != own}


def _spellings(
    fields: Iterable[Field], kind: Kind, parents: Sequence[str], own_parent: str
) -> Iterable[tuple[str, str]]:
    for field in fields:
        own = child_path(own_parent, kind, field.name)
        paths = [child_path(parent, kind, name) for parent in parents for name in field.names]
        yield from ((path, own) for path in paths)
        yield from _spellings(field.type.fields, field.type.kind, paths, own)


def under_own_names(stated: Sequence[Field], declared: Sequence[Field]) -> tuple[Field, ...]:
    """Give the fields of a source's schema the names that a contract has for them."""
    meant = {name: field for field in declared for name in field.names}
    renamed: dict[str, Field] = {}
    for field in stated:
        if own := meant.get(field.name):
            inside = under_own_names(field.type.fields, own.type.fields)
            field = replace(field, name=own.name, type=replace(field.type, fields=inside))
        renamed.setdefault(field.name, field)
    return tuple(renamed.values())


def known_as(field: Field, name: str, aliases: Iterable[str]) -> Field:
    """Give a field this name, and all the others as aliases."""
    return replace(field, name=name, aliases=tuple(dict.fromkeys(a for a in aliases if a != name)))
