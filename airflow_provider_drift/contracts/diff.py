"""Lists the changes between two contracts, and whether each breaks readers or written data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

from airflow_provider_drift.checks.drift import likely_renames
from airflow_provider_drift.checks.rules import rules_after
from airflow_provider_drift.checks.types.matrix import Conversion, Matrix
from airflow_provider_drift.checks.validation import value_rules
from airflow_provider_drift.contracts.quality.renames import quality_after
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.literals import literal_value
from airflow_provider_drift.model.type_notation import spell_field
from airflow_provider_drift.model.types import (
    BOUNDS,
    CONTAINERS,
    FLOATS,
    INTEGERS,
    TEXTS,
    DataType,
    Field,
    Kind,
    child_path,
    is_within,
)

CONTRACT_RULES = ("primary_key", "unique", "relationships", "closed", "rules", "quality")
# From old paths to new ones, both below the old name of their parent. None: guess from the names.
Renames = Mapping[str, str] | None


@dataclass(frozen=True)
class Change:
    # add, remove, rename, retype, rules, reorder, or one of ``CONTRACT_RULES``.
    action: str
    # As the old contract spells it. Empty for the contract as a whole.
    path: str
    before: str | None = None
    after: str | None = None
    # Code that was written for the old contract may fail on new data.
    breaks_readers: bool = False
    # Data that was written under the old contract may not fit the new one.
    breaks_data: bool = False
    renamed_to: str | None = None

    @property
    def id(self) -> str:
        """Names the change where only some are accepted."""
        return f"{self.action}:{self.path}" if self.path else self.action

    @property
    def halves(self) -> list[str]:
        """The ids that stand for a rename which is none."""
        return [f"remove:{self.path}", f"add:{self.renamed_to}"] if self.renamed_to else []

    @property
    def safe(self) -> bool:
        return not (self.breaks_readers or self.breaks_data)

    @property
    def effect(self) -> str:
        hurt = ["readers"] * self.breaks_readers + ["written data"] * self.breaks_data
        return f"breaks {' and '.join(hurt)}" if hurt else "safe"

    def __str__(self) -> str:
        return f"{self.id} ({self.effect}): {' -> '.join(filter(None, (self.before, self.after)))}"

    def to_dict(self) -> dict[str, Any]:
        return {"id": self.id, **asdict(self), "safe": self.safe, "effect": self.effect}


def diff_contracts(old: Contract, new: Contract, renames: Renames = None) -> list[Change]:
    changes = list(_members(old, new, old.fields, new.fields, renames, Kind.STRUCT, ""))
    renames = renamed_paths(changes)
    # A rule that only follows a rename has not changed.
    followed = rules_after(old, lambda path: moved(path, renames), new.paths)
    old = replace(old, rules={**old.rules, **followed}) if old.rules else old
    if old.quality:
        still = {moved(path, renames) for path in old.paths}
        old = replace(old, quality=tuple(quality_after(old, lambda path: moved(path, renames), still)))
    for rule in CONTRACT_RULES:
        before, after = (_promises(c, rule, r) for c, r in ((old, renames), (new, {})))
        if rule in ("rules", "quality"):
            before, after = before - after, after - before
        if before != after:
            was, now = (", ".join(sorted(side)) or None for side in (before, after))
            loses = bool(before - after) and rule != "closed"
            changes.append(Change(rule, "", was, now, loses, bool(after - before)))
    return changes


def renamed_paths(changes: Iterable[Change]) -> dict[str, str]:
    return {change.path: change.renamed_to for change in changes if change.renamed_to}


def moved(path: str, renames: Mapping[str, str]) -> str:
    """Where a field is once it, or any of its parents, is renamed."""
    for old in sorted(renames, key=len, reverse=True):
        if is_within(path, old):
            path = renames[old] + path[len(old) :]
    return path


def _promises(contract: Contract, rule: str, renames: dict[str, str]) -> set[str]:
    def group(paths: Sequence[str]) -> str:
        return f"({', '.join(moved(path, renames) for path in paths)})"

    if rule == "rules":
        return {f"{name}: {one!r}" for name, one in contract.rules.items()}
    if rule == "quality":
        return {f"{one.field or ''} {one}".lstrip() for one in contract.quality}
    if rule == "closed":
        return {"closed"} if contract.closed else set()
    if rule == "relationships":
        return {
            f"{group(link.fields)} -> {link.to}"
            + (group(link.to_fields) if link.to == contract.name else f"({', '.join(link.to_fields)})")
            for link in contract.relationships
        }
    return {group(key) for key in (contract.unique if rule == "unique" else [contract.primary_key]) if key}


def partners(
    old: Sequence[Field],
    new: Sequence[Field],
    renames: Renames = None,
    kind: Kind = Kind.STRUCT,
    parent: str = "",
) -> dict[str, Field]:
    """For each old name the new field that has it, or that it was renamed to."""
    before, after = {field.name: field for field in old}, {field.name: field for field in new}
    gone = tuple(name for name in before if name not in after)
    added = tuple(name for name in after if name not in before)
    if renames is None:
        names = {alias: name for name in added for alias in after[name].aliases if alias in gone}
        taken = {*names, *names.values()}
        names |= likely_renames(*(tuple(n for n in side if n not in taken) for side in (gone, added)))
    else:
        by_path = {child_path(parent, kind, name): name for name in added}
        names = {name: by_path.get(renames.get(child_path(parent, kind, name), ""), name) for name in gone}
    return {name: after[now] for name in before if (now := names.get(name, name)) in after}


def fates(history: Iterable[tuple[Contract, Renames]]) -> dict[str, str | None]:
    """The final path of each field that moved in these successive versions. None if it was removed."""
    found: dict[str, str | None] = {}
    for (old, _), (new, renames) in pairwise(history):
        known = renamed_paths(diff_contracts(old, new)) if renames is None else renames
        found = {
            path: now if at is not None and (now := moved(at, known)) in new.paths else None
            for path, at in (found | {path: path for path in old.paths}).items()
        }
    return {path: now for path, now in found.items() if now != path}


def renames_by(known: Mapping[str, str | None], old: Contract, new: Contract) -> dict[str, str]:
    """The renames that these ``fates`` imply. A rename is guessed only for a field that they omit."""
    renames = {}
    for path, now in known.items():
        if path in old.paths and now is not None and now in new.paths:
            was, name = old.paths[path][-1].name, new.paths[now][-1].name
            if was != name:
                renames[path] = path.removesuffix(was) + name
    if old.paths.keys() <= new.paths.keys() | known.keys():
        return renames
    guessed = renamed_paths(diff_contracts(old, new))
    return renames | {
        path: to for path, to in guessed.items() if path not in known and to not in renames.values()
    }


def is_same_container(one: DataType, other: DataType) -> bool:
    return one.kind is other.kind and one.kind in CONTAINERS


def _members(
    old: Contract,
    new: Contract,
    before: Sequence[Field],
    after: Sequence[Field],
    renames: Renames,
    kind: Kind,
    parent: str,
) -> Iterator[Change]:
    paired = partners(before, after, renames, kind, parent)
    for field in before:
        path, partner = child_path(parent, kind, field.name), paired.get(field.name)
        if partner is None:
            yield Change("remove", path, spell_field(field), None, True, new.forbids_extra(path))
            continue
        if partner.name != field.name:
            now, is_lost = child_path(parent, kind, partner.name), field.name not in partner.aliases
            yield Change("rename", path, field.name, partner.name, True, is_lost, now)
        if is_same_container(field.type, partner.type):
            yield from _members(
                old, new, field.type.fields, partner.type.fields, renames, field.type.kind, path
            )
        elif field.type != partner.type:
            yield Change("retype", path, str(field.type), str(partner.type), *harm(field.type, partner.type))
        if _rules(field) != _rules(partner):
            loosens, tightens = _demands_more(field, partner), _demands_more(partner, field)
            # Readers of reports count on the mask.
            loosens |= field.sensitive and not partner.sensitive
            tightens |= (field.format, field.decimal_mark) != (partner.format, partner.decimal_mark)
            tightens |= not set(field.aliases) <= set(partner.names)
            yield Change("rules", path, _outline(field), _outline(partner), loosens, tightens)
    kept = [field.name for field in paired.values()]
    taken = set(kept)
    for field in after:
        if field.name not in taken:
            path = child_path(parent, kind, field.name)
            yield Change("add", path, None, spell_field(field), breaks_data=field.must_exist)
    if kept != (order := [field.name for field in after if field.name in taken]):
        yield Change("reorder", parent, ", ".join(kept), ", ".join(order))


def harm(old: DataType, new: DataType) -> tuple[bool, bool]:
    """Whether a change of type breaks readers, and whether it breaks written data."""
    widens, narrows = _holds(new, old), _holds(old, new)
    is_kin = old.kind is new.kind or any({old.kind, new.kind} <= kin for kin in (INTEGERS, FLOATS, TEXTS))
    return not (is_kin and (widens or narrows)), not widens


def _holds(wide: DataType, narrow: DataType) -> bool:
    # The matrix lets any integer become a boolean, which forgets its value.
    return wide.kind is not Kind.BOOLEAN and Matrix().rule(narrow, wide) is Conversion.ALLOW


def _rules(field: Field) -> dict[str, Any]:
    return vars(field) | {"name": None, "type": None, "lax": None, "present": field.must_exist}


def _outline(field: Field) -> str:
    return spell_field(replace(field, type=replace(field.type, fields=())))


def _demands_more(one: Field, other: Field) -> bool:
    """Whether ``one`` has a rule that may refuse a value which ``other`` allows."""
    if any(getattr(one, flag) and not getattr(other, flag) for flag in ("required", "must_exist", "unique")):
        return True
    if one.closed != other.closed and (one.closed or other.closed is False):
        return True
    return any(_is_stricter(rule, value, one, other) for rule, value in value_rules(one).items())


def _is_stricter(rule: str, value: Any, one: Field, other: Field) -> bool:
    rival = getattr(other, rule)
    if rival is None or rival == value:
        return rival is None
    if rule == "allowed":
        return not set(value) >= set(rival)
    if rule in BOUNDS and one.type.kind is other.type.kind:
        value, rival = literal_value(value, one.type), literal_value(rival, other.type)
    elif not rule.endswith("length"):
        return True
    return bool(value > rival if rule.startswith(("min", "exclusive_min")) else value < rival)
