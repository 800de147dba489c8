"""Taking a new name as an alias, in place of a rename or of a removal and an addition."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from airflow_provider_drift.contracts.diff import Change, renamed_paths
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.types import is_within


def alias_id(ours: str, theirs: str) -> str:
    return f"alias:{ours}={theirs}"


def lost_paths(changes: Sequence[Change]) -> list[str]:
    return [change.path for change in changes if change.action in ("remove", "rename")]


def new_paths(changes: Sequence[Change]) -> list[str]:
    return [change.renamed_to or change.path for change in changes if change.action in ("add", "rename")]


def pairs_among(changes: Sequence[Change], ids: Collection[str]) -> dict[str, str]:
    """From our path to theirs, for the ids of aliases. A name may itself hold an equals sign."""
    lost, new, pairs = lost_paths(changes), new_paths(changes), dict[str, str]()
    for id_ in dict.fromkeys(id_ for id_ in ids if id_.startswith("alias:")):
        readings = {ours: id_.removeprefix(alias_id(ours, "")) for ours in lost}
        ours = next((ours for ours, theirs in readings.items() if theirs in new), None)
        if ours is None:
            ours, _, theirs = id_.removeprefix("alias:").partition("=")
            if ours not in lost:
                raise ConfigError(f"The proposal neither removes nor renames {ours!r}. {suggest(ours, lost)}")
            raise ConfigError(f"The proposal has no new name {theirs!r}. {suggest(theirs, new)}")
        if ours in pairs or readings[ours] in pairs.values():
            twice = ours if ours in pairs else readings[ours]
            raise ConfigError(f"{twice!r} is paired with two fields. Choose one.")
        pairs[ours] = readings[ours]
    return pairs


def in_place_of(changes: Sequence[Change], ids: Collection[str], pairs: Mapping[str, str]) -> list[str]:
    """The ids with these aliases, and without what they replace. A rename may leave one half behind."""
    guessed, by_id = renamed_paths(changes), {change.id: change for change in changes}
    replaced = {id_ for ours, theirs in pairs.items() for id_ in (f"remove:{ours}", f"add:{theirs}")}
    # Their types and rules were proposed for another partner.
    parted = [
        ours
        for ours, theirs in guessed.items()
        if pairs.get(ours) != theirs and (ours in pairs or theirs in pairs.values())
    ]
    kept = []
    for id_ in ids:
        change = by_id.get(id_)
        if change and replaced.intersection(change.halves):
            kept += change.halves
        elif not (change and any(is_within(change.path, path) for path in parted)):
            kept.append(id_)
    aliases = (alias_id(*pair) for pair in pairs.items())
    return list(dict.fromkeys([*aliases, *(id_ for id_ in kept if id_ not in replaced)]))


def with_aliases(
    changes: Sequence[Change],
    only: Collection[str] | None,
    *,
    keep_names: bool = False,
    aliases: Mapping[str, str] | None = None,
) -> list[str] | None:
    """The ids of what a person chose. None stands for all the changes as they are proposed."""
    if not isinstance(aliases or {}, Mapping):
        raise ConfigError(f"aliases is a dict from our name to theirs, not {aliases!r}.")
    ids = [change.id for change in changes] if only is None else list(only)
    pairs = pairs_among(changes, [*ids, *(alias_id(*pair) for pair in (aliases or {}).items())])
    for ours, theirs in renamed_paths(changes).items() if keep_names else ():
        if f"rename:{ours}" in ids and theirs not in pairs.values():
            pairs.setdefault(ours, theirs)
    return in_place_of(changes, ids, pairs) if pairs else None if only is None else ids
