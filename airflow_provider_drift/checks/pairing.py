"""The types by which the keys and values of two sources are compared."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

from airflow_provider_drift.checks.plan import Compared, Pairing, Slot, SourcePlan, as_spelled_by
from airflow_provider_drift.checks.values import without_rules
from airflow_provider_drift.model.checks import CrossSourceConsistency, KeyCheck, Tolerance
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.types import (
    BIGINT,
    CALENDAR,
    CONTAINERS,
    DOUBLE,
    INSTANTS,
    INTEGERS,
    MAX_PRECISION,
    NUMBERS,
    STRING,
    TEMPORAL,
    TEXTS,
    DataType,
    Field,
    Kind,
    descendants,
    struct_of,
)

_SHAPELESS = TEXTS | {Kind.ANY, Kind.NULL}


@dataclass(frozen=True)
class Side:
    plan: SourcePlan
    # The schema that the source itself states, which counts where no contract does.
    stated: tuple[Field, ...] | None
    merges_null_and_empty: bool


def pair(name: str, check: KeyCheck, source: Side, reference: Side) -> Pairing:
    """Resolve a key check's columns, and ask both plans to keep them."""
    keys = tuple(_slots(source, left, reference, right) for left, right in check.on.items())
    columns = _compared(check, source, reference) if isinstance(check, CrossSourceConsistency) else ()
    pairing = Pairing(name, check, source.plan, reference.plan, keys, columns)
    for plan, slots in zip((source.plan, reference.plan), zip(*pairing.pairs, strict=True), strict=True):
        if len({slot.grain for slot in slots}) > 1:
            paths = ", ".join(slot.path for slot in slots)
            raise ConfigError(f"{paths} cannot be compared together: they lie in different lists.")
        for slot in slots:
            plan.keep(slot, name)
    reference.plan.must_be_whole = True
    source.plan.must_be_whole |= check.complete or bool(columns)
    return pairing


def _compared(check: CrossSourceConsistency, source: Side, reference: Side) -> tuple[Compared, ...]:
    is_shared = not isinstance(check.tolerance, Mapping) and len(check.columns) > 1
    blank_is_null = source.merges_null_and_empty or reference.merges_null_and_empty
    columns = []
    for left, right in check.columns.items():
        tolerance = check.tolerance.get(left) if isinstance(check.tolerance, Mapping) else check.tolerance
        is_span = isinstance(tolerance, timedelta)
        implied = None if tolerance is None else DataType(Kind.DATETIME) if is_span else DOUBLE
        if is_shared and all(
            _known(*named).field.type.kind in _SHAPELESS for named in ((source, left), (reference, right))
        ):
            implied = None
        slots = _slots(source, left, reference, right, implied)
        fits = all(slot.field.type.kind in (TEMPORAL if is_span else NUMBERS) for slot in slots)
        if tolerance and not fits and not is_shared:
            raise _unfit(tolerance, left)
        own, other = (replace(slot, is_key=False, blank_is_null=blank_is_null) for slot in slots)
        columns.append(Compared(own, other, tolerance if tolerance and fits else None))
    if is_shared and check.tolerance and not any(column.tolerance for column in columns):
        raise _unfit(check.tolerance, ", ".join(check.columns))  # type: ignore[arg-type]
    return tuple(columns)


def _unfit(tolerance: Tolerance, names: str) -> ConfigError:
    return ConfigError(
        f"The tolerance {tolerance} does not fit {names}. "
        "Numbers take a number, dates and times a timedelta. "
        "Without a contract, give it by column: tolerance={'amount': 0.01}."
    )


def _slots(
    source: Side, left: str, reference: Side, right: str, implied: DataType | None = None
) -> tuple[Slot, Slot]:
    own, other = _known(source, left), _known(reference, right)
    for slot in (own, other):
        if slot.field.type.kind in CONTAINERS:
            raise ConfigError(
                f"{slot.path} is a {slot.field.type.kind}. Compare the fields inside it instead."
            )
    own, other = _typed(own, other, source, implied), _typed(other, own, reference, implied)
    kinds = {own.field.type.kind, other.field.type.kind}
    families = (NUMBERS, CALENDAR, TEXTS | INTEGERS, INTEGERS | {Kind.BOOLEAN})
    if len(kinds) > 1 and not any(kinds <= family for family in families):
        raise ConfigError(
            f"{left} is a {own.field.type} and {right} is a {other.field.type}, which cannot be compared."
        )
    return own, other


def _known(side: Side, path: str) -> Slot:
    """A column with the type that its own side knows, or with the type ``null``."""
    declared = side.plan.contract.paths if side.plan.contract else {}
    if path in declared:
        return Slot(tuple(map(without_rules, declared[path])))
    stated = dict(descendants(struct_of(side.stated or ())))
    if path in stated:
        return _undeclared([(field.name, field.type) for field in stated[path]])
    steps = re.findall(r"\[\]|[^.[]+", path)
    if "".join(step if step == "[]" else f".{step}" for step in steps) != f".{path}":
        steps = [path]
    kinds = [*(Kind.LIST if step == "[]" else Kind.STRUCT for step in steps[1:]), Kind.NULL]
    return _undeclared([("item" if s == "[]" else s, DataType(k)) for s, k in zip(steps, kinds, strict=True)])


def _undeclared(steps: list[tuple[str, DataType]]) -> Slot:
    return _ending_in(Slot(tuple(Field(*step) for step in steps), declared=False), Field(*steps[-1]))


def _ending_in(slot: Slot, leaf: Field) -> Slot:
    chain = [leaf]
    for parent in reversed(slot.chain[:-1]):
        is_map = parent.type.kind is Kind.MAP
        members = [chain[0] if member.name == chain[0].name else member for member in parent.type.fields]
        chain.insert(
            0, replace(parent, type=replace(parent.type, fields=tuple(members if is_map else chain[:1])))
        )
    return replace(slot, chain=tuple(chain))


def _typed(slot: Slot, other: Slot, side: Side, implied: DataType | None) -> Slot:
    own, others = slot.field.type, other.field.type
    if own.kind not in _SHAPELESS:
        type_ = own if slot.declared else widened(own)
        # A source's own type gives way to the other side's contract only if they would not compare.
        is_foreign = not any({own.kind, others.kind} <= family for family in (NUMBERS, CALENDAR, {own.kind}))
        if not slot.declared and other.declared and is_foreign and others.kind not in (Kind.ANY, Kind.NULL):
            type_ = widened(others)
    elif others.kind in _SHAPELESS:
        type_ = implied if implied and not (slot.declared or other.declared) else STRING
    elif slot.declared and own.kind in TEXTS and (others.kind in INTEGERS or not other.declared):
        # Declared text is exact: "007" is not 7.
        type_ = STRING
    else:
        # Beside an integer, a tolerance is there for fractions.
        type_ = DataType(Kind.DECIMAL) if implied == DOUBLE and others.kind in INTEGERS else widened(others)
    leaf = slot.field
    if type_ != own:
        leaf = Field(leaf.name, type_, required=leaf.required, present=leaf.present)
    return _ending_in(slot, as_spelled_by(side.plan.source, leaf))


def widened(type_: DataType) -> DataType:
    """A value beyond the other side's size is a mismatch with that side, and no fault of its own."""
    if type_.kind in INTEGERS - {Kind.UBIGINT}:
        return BIGINT
    if type_.kind is Kind.DECIMAL:
        whole, scale = type_.digits
        scale = min(max(scale, min(18, MAX_PRECISION - whole)), MAX_PRECISION)
        return DataType(Kind.DECIMAL, precision=MAX_PRECISION, scale=scale)
    if type_.kind in INSTANTS:
        return DataType(Kind.DATETIME)
    return STRING if type_.kind in TEXTS else type_
