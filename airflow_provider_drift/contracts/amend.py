"""Applying changes to a contract, and filling in the types that a baseline still lacks."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import fields as attributes
from dataclasses import replace
from typing import Any

from airflow_provider_drift.checks.plan import rewritten, with_fields
from airflow_provider_drift.checks.rules import bound_rules, rules_after
from airflow_provider_drift.contracts.aliasing import alias_id, in_place_of, pairs_among
from airflow_provider_drift.contracts.diff import (
    CONTRACT_RULES,
    Renames,
    diff_contracts,
    is_same_container,
    moved,
    partners,
    renamed_paths,
)
from airflow_provider_drift.contracts.quality.renames import quality_after
from airflow_provider_drift.model.aliases import known_as
from airflow_provider_drift.model.contract import Contract, Relationship
from airflow_provider_drift.model.errors import ConfigError, ContractError, suggest
from airflow_provider_drift.model.field_rules import checked
from airflow_provider_drift.model.types import (
    ANY,
    STRING,
    DataType,
    Field,
    Kind,
    child_path,
    descendants,
    struct_of,
)

# Their description. It tells them from fields that did show text, or values of mixed types.
UNSEEN = "No batch has had a value here yet. The first that does gives the type."


def amended(old: Contract, new: Contract, only: Collection[str] | None, renames: Renames = None) -> Contract:
    """Make the changes with these ids, or with None all of them.

    A rename is a guess, so its halves can be chosen instead: ``remove:old`` and ``add:new``.
    ``alias:old=new`` keeps the old name, and makes the new one its alias.
    """
    if only is None:
        return new
    changes = diff_contracts(old, new, renames)
    pairs = pairs_among(changes, only)
    if rivals := set(only).difference(in_place_of(changes, only, pairs)):
        raise ConfigError(f"Choose {min(rivals)} or the alias that replaces it, not both.")
    known = [*(change.id for change in changes), *(alias_id(*pair) for pair in pairs.items())]
    for change in changes:
        if change.id in only and any(half in only for half in change.halves):
            raise ConfigError(f"Choose the rename of {change.path!r} or its halves, not both.")
        known += change.halves
    if not only:
        raise ConfigError("No change is chosen. To take none, ignore the proposal.")
    for id_ in only:
        if id_ not in known:
            raise ConfigError(f"There is no change {id_!r}. {suggest(id_, known)}")
    proposed = renamed_paths(changes)
    guessed = {ours: to for ours, to in proposed.items() if to not in pairs.values()}
    unrelated = {moved(ours, proposed): ours for ours, to in proposed.items() if f"add:{to}" in only}

    def plain(path: str, field: Field) -> Field:
        """What was wrongly taken for a rename has come with the old field's rules and aliases."""
        if unrelated.get(path) in pairs:
            return Field(field.name, field.type, sensitive=field.sensitive)
        return replace(field, aliases=()) if path in unrelated else field

    offered = [rewritten(field, field.name, plain) for field in new.fields]
    fields = _merged(old.fields, offered, guessed | pairs, Kind.STRUCT, "", set(only))
    taken = renamed_paths(change for change in changes if change.id in only)
    kept = with_keys_of(old, fields, taken)
    rules: dict[str, Any] = {rule: getattr(new if rule in only else kept, rule) for rule in CONTRACT_RULES}
    # The new rules spell the new names, of which some may not have been taken.
    back = {moved(ours, proposed): moved(ours, taken) for ours in old.paths}
    if "quality" in only:
        rules["quality"] = quality_after(new, lambda path: back.get(path, path), kept.paths)
    if "rules" in only:
        rules["rules"] = dict(new.rules) | rules_after(new, lambda path: back.get(path, path), kept.paths)
    result = Contract(old.name, fields, **rules)
    bound_rules(result)
    return result


def _merged(
    old: Sequence[Field], new: Sequence[Field], renames: Renames, kind: Kind, parent: str, only: set[str]
) -> list[Field]:
    paired = partners(old, new, renames, kind, parent)
    merged, places = [], {field.name: n for n, field in enumerate(new)}
    for field in old:
        path, partner = child_path(parent, kind, field.name), paired.get(field.name)
        if f"remove:{path}" in only:
            continue
        if partner is None and renames and alias_id(path, renames.get(path, "")) in only:
            raise ConfigError(f"{renames[path]!r} lies in another struct than {path!r}, so it is no alias.")
        if partner is not None:
            type_ = partner.type if f"retype:{path}" in only else field.type
            if is_same_container(field.type, partner.type):
                inside = _merged(field.type.fields, partner.type.fields, renames, type_.kind, path, only)
                type_ = replace(type_, fields=tuple(inside))
            name = partner.name if f"rename:{path}" in only else field.name
            field = retyped(partner if f"rules:{path}" in only else field, type_)
            is_alias = alias_id(path, child_path(parent, kind, partner.name)) in only
            field = known_as(field, name, [*field.aliases, *[partner.name] * is_alias])
            places[name] = places[partner.name]
        merged.append(field)
    if (f"reorder:{parent}" if parent else "reorder") in only:
        merged.sort(key=lambda field: places.get(field.name, len(new)))
    for place, field in enumerate(new):
        if f"add:{child_path(parent, kind, field.name)}" in only:
            later = (n for n, other in enumerate(merged) if places.get(other.name, -1) > place)
            merged.insert(next(later, len(merged)), field)
    return merged


def retyped(field: Field, type_: DataType) -> Field:
    """Give a field another type, with those of its rules that can hold for it."""
    if field.type == type_ or is_same_container(field.type, type_):
        return replace(field, type=type_)
    result = Field(field.name, type_)
    for option in attributes(Field):
        if option.name != "type":
            try:
                result = checked(replace(result, **{option.name: getattr(field, option.name)}))
            except ContractError:
                continue
    # A default that is lost must not make the field compulsory.
    return checked(replace(result, present=field.must_exist))


def with_keys_of(
    contract: Contract, fields: Sequence[Field], renames: dict[str, str], name: str | None = None
) -> Contract:
    """Give a contract other fields. Keys and rules follow the renames, or go if they lose a field."""
    paths, name = dict(descendants(struct_of(tuple(fields)))), name or contract.name

    def group(members: Sequence[str]) -> tuple[str, ...]:
        now = tuple(moved(path, renames) for path in members)
        return now if all(path in paths and not paths[path][-1].type.fields for path in now) else ()

    links = [
        (group(link.fields), name, group(link.to_fields))
        if link.to == contract.name
        else (group(link.fields), link.to, link.to_fields)
        for link in contract.relationships
    ]
    return Contract(
        name,
        fields,
        primary_key=group(contract.primary_key),
        unique=filter(None, map(group, contract.unique)),
        relationships=[Relationship(*link) for link in links if all(link)],
        closed=contract.closed,
        rules=rules_after(contract, lambda path: moved(path, renames), paths),
        quality=quality_after(contract, lambda path: moved(path, renames), paths),
    )


def unseen_paths(contract: Contract) -> list[str]:
    ends = ((path, chain[-1]) for path, chain in contract.paths.items())
    return [path for path, field in ends if field.description == UNSEEN and field.type in (STRING, ANY)]


def with_types_of(baseline: Contract, batch: Contract) -> Contract:
    """Fill in the types that the baseline lacks and the batch shows."""
    shown = set(unseen_paths(baseline)) & (batch.paths.keys() - unseen_paths(batch))

    def filled(path: str, field: Field) -> Field:
        return replace(field, type=batch.paths[path][-1].type, description=None) if path in shown else field

    return with_fields(baseline, filled)
