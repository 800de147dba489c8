"""Chooses the types in which the keys and values of two sources are compared."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

from airflow_provider_drift.checks.plan import Compared, KeptColumn, Pairing, SourcePlan, as_spelled_by
from airflow_provider_drift.checks.types.canonical import Canonical, Form, form_of
from airflow_provider_drift.checks.types.conversion import ANY_NUMBER, Endless
from airflow_provider_drift.checks.validation import without_rules
from airflow_provider_drift.model.checks import CrossSourceConsistency, KeyCheck, Tolerance
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.types import (
    ANY,
    BIGINT,
    CALENDAR,
    CONTAINERS,
    FLOATS,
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
# Besides text, the kinds that can be compared in a form.
_FELLOWS = {Form.MONEY: NUMBERS, Form.INTERVAL: {Kind.TIME}}


@dataclass(frozen=True)
class Side:
    plan: SourcePlan
    # The schema that the source itself states, which counts where no contract does.
    stated: tuple[Field, ...] | None
    merges_null_and_empty: bool
    # Where each value states its own type, what those of a column show. It reads some, so it is asked last.
    shown_form: Callable[[KeptColumn], Form | None] | None = None

    def stated_field(self, path: str) -> Field | None:
        chain = dict(descendants(struct_of(self.stated or ()))).get(path)
        return chain[-1] if chain else None


def pair(name: str, check: KeyCheck, source: Side, reference: Side) -> Pairing:
    """Resolve a key check's columns, and ask both plans to keep them."""
    keys = tuple(_kept_pair(source, left, reference, right) for left, right in check.on.items())
    columns = _compared(check, source, reference) if isinstance(check, CrossSourceConsistency) else ()
    pairing = Pairing(name, check, source.plan, reference.plan, keys, columns)
    for plan, kept_columns in zip(
        (source.plan, reference.plan), zip(*pairing.pairs, strict=True), strict=True
    ):
        if len({kept.grain for kept in kept_columns}) > 1:
            paths = ", ".join(kept.path for kept in kept_columns)
            raise ConfigError(f"{paths} cannot be compared together: they lie in different lists.")
        for kept in kept_columns:
            plan.keep(kept, name)
    reference.plan.must_be_whole = True
    source.plan.must_be_whole |= check.complete or bool(columns)
    return pairing


def time_column(side: Side, path: str) -> KeptColumn:
    """A column that is read as dates or instants, whatever its source knows of it."""
    kept = _known(side, path)
    if kept.field.type.kind not in CALENDAR | _SHAPELESS:
        raise ConfigError(f"fresh needs a column of dates or timestamps, but {path} is a {kept.field.type}.")
    if kept.field.type.kind not in CALENDAR:
        kept = _ending_in(
            kept, as_spelled_by(side.plan.source, Field(kept.field.name, DataType(Kind.DATETIME)))
        )
    return replace(kept, is_key=False, blank_is_null=True)


def _compared(check: CrossSourceConsistency, source: Side, reference: Side) -> tuple[Compared, ...]:
    is_shared = not isinstance(check.tolerance, Mapping) and len(check.columns) > 1
    blank_is_null = source.merges_null_and_empty or reference.merges_null_and_empty
    columns = []
    for left, right in check.columns.items():
        tolerance = check.tolerance.get(left) if isinstance(check.tolerance, Mapping) else check.tolerance
        is_span = isinstance(tolerance, timedelta)
        implied = None if tolerance is None else DataType(Kind.DATETIME) if is_span else ANY_NUMBER
        if is_shared and all(
            _known(*named).field.type.kind in _SHAPELESS for named in ((source, left), (reference, right))
        ):
            implied = None
        kept_columns = _kept_pair(source, left, reference, right, implied)
        types = [kept.field.type for kept in kept_columns]
        fits = all(type_.kind in TEMPORAL if is_span else _is_number(type_) for type_ in types)
        if tolerance and not fits and not is_shared:
            raise _unfit(tolerance, left)
        own, other = (replace(kept, is_key=False, blank_is_null=blank_is_null) for kept in kept_columns)
        columns.append(Compared(own, other, tolerance if tolerance and fits else None))
    if is_shared and check.tolerance and not any(column.tolerance for column in columns):
        raise _unfit(check.tolerance, ", ".join(check.columns))  # type: ignore[arg-type]
    return tuple(columns)


def _is_number(type_: DataType) -> bool:
    return type_.form in (Form.NUMBER, Form.MONEY) if isinstance(type_, Canonical) else type_.kind in NUMBERS


def _unfit(tolerance: Tolerance, names: str) -> ConfigError:
    return ConfigError(
        f"The tolerance {tolerance} does not fit {names}. "
        "Numbers take a number, dates and times a timedelta. "
        "Without a contract, give it by column: tolerance={'amount': 0.01}."
    )


def _kept_pair(
    source: Side, left: str, reference: Side, right: str, implied: DataType | None = None
) -> tuple[KeptColumn, KeptColumn]:
    own, other = _known(source, left), _known(reference, right)
    columns = [(source, own), (reference, other)]
    form = _stated_form(columns) or (None if implied else _shown_form(columns))
    # A tolerance or a contract asks for a time of day.
    if form and not any(
        kept.field.type.kind is Kind.TIME and (implied or kept.declared) for _, kept in columns
    ):
        return _canonical(form, columns), _canonical(form, columns[::-1])
    own, other = _typed(own, other, source, implied), _typed(other, own, reference, implied)
    kinds = {own.field.type.kind, other.field.type.kind}
    families = (NUMBERS, CALENDAR, TEXTS | INTEGERS, INTEGERS | {Kind.BOOLEAN})
    if len(kinds) > 1 and not any(kinds <= family for family in families):
        raise ConfigError(
            f"{left} is a {own.field.type} and {right} is a {other.field.type}, which cannot be compared."
        )
    return own, other


def _stated_form(columns: list[tuple[Side, KeptColumn]]) -> Form | None:
    """The form in which to compare, if either side's type has many spellings for one value."""
    forms = [form_of(kept.field) or _own_form(side, kept) for side, kept in columns]
    kinds = [kept.field.type.kind for _, kept in columns]
    if forms == [Form.PADDED] * 2:
        return None
    for form, other, others_form in zip(forms, kinds[::-1], forms[::-1], strict=True):
        is_fellow = other in _SHAPELESS or (form and other in _FELLOWS.get(form, ()))
        if form and (others_form is form or (is_fellow and others_form in (None, Form.PADDED))):
            return form
    return None


def _own_form(side: Side, kept: KeptColumn) -> Form | None:
    """The form of the source's own type. None if a contract reads the column as something else."""
    field = side.stated_field(kept.path)
    if field is None or (form := form_of(field)) is None:
        return None
    return form if kept.field.type.kind in {*_SHAPELESS, field.type.kind, *_FELLOWS.get(form, ())} else None


def _shown_form(columns: list[tuple[Side, KeptColumn]]) -> Form | None:
    """The form that the values show, if neither side has a type.

    Declared text and JSON's strings are still compared exactly.
    """
    if any(s.field.type.kind not in _SHAPELESS or (s.declared and s.field.type != ANY) for _, s in columns):
        return None
    forms = {side.shown_form(kept) for side, kept in columns if side.shown_form}
    if len(forms) > 1 and forms & {Form.JSON, Form.MIXED}:
        return Form.MIXED
    return Form.BOOLEAN if forms == {Form.NUMBER, Form.BOOLEAN} else forms.pop() if len(forms) == 1 else None


def _canonical(form: Form, columns: list[tuple[Side, KeptColumn]]) -> KeptColumn:
    """The first of the two columns, retyped so that it is kept in this form."""
    (side, kept), (other_side, other) = columns
    leaf = kept.field
    known = [leaf, side.stated_field(kept.path), other.field, other_side.stated_field(other.path)]
    is_json = [one.shown_form is not None and not one.stated for one in (side, other_side)]
    type_ = Canonical(
        form=form,
        shape=next((field.type for field in known if field and field.type.kind in CONTAINERS), ANY),
        decimal_mark=leaf.decimal_mark or side.plan.source.decimal_mark,
        merges_nulls=form in (Form.JSON, Form.MIXED) and any(is_json),
    )
    return _ending_in(kept, Field(leaf.name, type_, required=leaf.required, present=leaf.present))


def _known(side: Side, path: str) -> KeptColumn:
    """A column with the type that its own side knows, or with the type ``null``."""
    declared = side.plan.contract.paths if side.plan.contract else {}
    if path in declared:
        return _as_number_if_wide(KeptColumn(tuple(map(without_rules, declared[path]))), declared[path][-1])
    stated = dict(descendants(struct_of(side.stated or ())))
    if path in stated:
        kept = _undeclared([(field.name, field.type) for field in stated[path]])
        return _as_number_if_wide(kept, stated[path][-1])
    steps = re.findall(r"\[\]|[^.[]+", path)
    if "".join(step if step == "[]" else f".{step}" for step in steps) != f".{path}":
        steps = [path]
    kinds = [*(Kind.LIST if step == "[]" else Kind.STRUCT for step in steps[1:]), Kind.NULL]
    return _undeclared([("item" if s == "[]" else s, DataType(k)) for s, k in zip(steps, kinds, strict=True)])


def _as_number_if_wide(kept: KeptColumn, field: Field) -> KeptColumn:
    """Compare a database's decimal as a number, though it is too wide for ours and is typed as text."""
    is_wide = (field.native or "").startswith(("numeric", "decimal"))
    return _ending_in(kept, replace(kept.field, type=ANY_NUMBER)) if is_wide else kept


def _undeclared(steps: list[tuple[str, DataType]]) -> KeptColumn:
    return _ending_in(KeptColumn(tuple(Field(*step) for step in steps), declared=False), Field(*steps[-1]))


def _ending_in(kept: KeptColumn, leaf: Field) -> KeptColumn:
    chain = [leaf]
    for parent in reversed(kept.chain[:-1]):
        is_map = parent.type.kind is Kind.MAP
        members = [chain[0] if member.name == chain[0].name else member for member in parent.type.fields]
        chain.insert(
            0, replace(parent, type=replace(parent.type, fields=tuple(members if is_map else chain[:1])))
        )
    return replace(kept, chain=tuple(chain))


def _typed(kept: KeptColumn, other: KeptColumn, side: Side, implied: DataType | None) -> KeptColumn:
    own, others = kept.field.type, other.field.type
    # Beside a typed column, JSON is read like any text.
    own, others = (ANY if type_.kind is Kind.JSON else type_ for type_ in (own, others))
    if own.kind in CONTAINERS or others.kind in CONTAINERS:
        type_ = own
    elif own.kind is Kind.BOOLEAN and _own_form(side, kept) and others.kind in INTEGERS:
        type_ = BIGINT
    elif own.kind not in _SHAPELESS:
        type_ = own if kept.declared and own != DataType(Kind.DECIMAL) else widened(own)
        # A source's own type gives way to the other side's contract only if they would not compare.
        is_foreign = not any({own.kind, others.kind} <= family for family in (NUMBERS, CALENDAR, {own.kind}))
        if not kept.declared and other.declared and is_foreign and others.kind not in (Kind.ANY, Kind.NULL):
            type_ = widened(others)
    elif others.kind in _SHAPELESS:
        type_ = implied if implied and not (kept.declared or other.declared) else STRING
    elif kept.declared and own.kind in TEXTS and (others.kind in INTEGERS or not other.declared):
        # Declared text is exact: "007" is not 7.
        type_ = STRING
    else:
        # Beside an integer, a tolerance is there for fractions.
        type_ = ANY_NUMBER if implied == ANY_NUMBER and others.kind in INTEGERS else widened(others)
    if own.kind in _SHAPELESS and not kept.declared and type_.kind in FLOATS | CALENDAR:
        type_ = Endless(type_.kind)
    leaf = kept.field
    if type_ != leaf.type:
        mark = leaf.decimal_mark if type_.kind in NUMBERS else None
        leaf = Field(leaf.name, type_, required=leaf.required, present=leaf.present, decimal_mark=mark)
    return _ending_in(kept, as_spelled_by(side.plan.source, leaf))


def widened(type_: DataType) -> DataType:
    """The widest type of the same kind.

    A value too large for the other side's type is then a mismatch, and not an invalid value.
    """
    if type_.kind in INTEGERS - {Kind.UBIGINT}:
        return BIGINT
    if type_.kind is Kind.DECIMAL:
        whole, scale = type_.digits
        if type_.precision is None or whole + scale > MAX_PRECISION:
            return ANY_NUMBER
        scale = min(max(scale, min(18, MAX_PRECISION - whole)), MAX_PRECISION)
        return DataType(Kind.DECIMAL, precision=MAX_PRECISION, scale=scale)
    if type_.kind in INSTANTS:
        return DataType(Kind.DATETIME)
    return STRING if type_.kind in TEXTS else type_
