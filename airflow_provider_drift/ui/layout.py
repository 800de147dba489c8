"""Arranging two schemas side by side, and a graph of contracts from left to right."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from airflow_provider_drift.contracts.diff import Renames, is_same_container, partners
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.type_notation import spell_field
from airflow_provider_drift.model.types import Field, Kind, child_path
from airflow_provider_drift.registry import Impact


@dataclass(frozen=True)
class FieldLine:
    path: str
    declaration: str


@dataclass(frozen=True)
class Row:
    depth: int
    old: FieldLine | None
    new: FieldLine | None
    is_renamed: bool = False

    @property
    def status(self) -> str:
        if self.old is None or self.new is None:
            return "removed" if self.old else "added"
        if self.is_renamed:
            return "renamed"
        return "same" if self.old.declaration == self.new.declaration else "changed"


def side_by_side(old: Contract, new: Contract, renames: Renames = None) -> list[Row]:
    return list(_rows(old.fields, new.fields, renames, Kind.STRUCT, "", "", 0))


def _rows(
    old: Sequence[Field],
    new: Sequence[Field],
    renames: Renames,
    kind: Kind,
    old_parent: str,
    new_parent: str,
    depth: int,
) -> Iterator[Row]:
    paired = partners(old, new, renames, kind, old_parent)
    taken = {field.name for field in paired.values()}
    pairs: list[tuple[Field | None, Field | None]] = [(field, paired.get(field.name)) for field in old]
    pairs += [(None, field) for field in new if field.name not in taken]
    for before, after in pairs:
        left, right = _side(before, kind, old_parent), _side(after, kind, new_parent)
        yield Row(depth, left, right, bool(before and after and before.name != after.name))
        if before and after and left and right and is_same_container(before.type, after.type):
            inside = (before.type.fields, after.type.fields)
            yield from _rows(*inside, renames, before.type.kind, left.path, right.path, depth + 1)
            continue
        if before and left:
            yield from _rows(before.type.fields, (), renames, before.type.kind, left.path, "", depth + 1)
        if after and right:
            yield from _rows((), after.type.fields, renames, after.type.kind, "", right.path, depth + 1)


def _side(field: Field | None, kind: Kind, parent: str) -> FieldLine | None:
    if field is None:
        return None
    outline = spell_field(replace(field, type=replace(field.type, fields=())))
    return FieldLine(child_path(parent, kind, field.name), outline.replace("<>", "", bool(field.type.fields)))


def places(impact: Impact) -> dict[str, tuple[int, int]]:
    """The column and row of each contract. It stands to the right of all its inputs."""
    inputs, found, filled = defaultdict(list), dict[str, tuple[int, int]](), Counter[int]()
    for source, output in impact.edges:
        inputs[output].append(source)
    for step in impact.steps:
        column = max((found[name][0] + 1 for name in inputs[step.name]), default=0)
        found[step.name] = (column, filled[column])
        filled[column] += 1
    return found
