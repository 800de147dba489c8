"""The plan for one source: its checks, the columns to keep, and the values to mask."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as default
from functools import cached_property
from typing import Any

from airflow_provider_drift.checks.rules import BoundRule
from airflow_provider_drift.checks.types.matrix import Conversion, Matrix
from airflow_provider_drift.checks.validation import needs_test
from airflow_provider_drift.model.checks import DatatypeValidation, KeyCheck, SchemaDrift, Tolerance
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.issue import MASK
from airflow_provider_drift.model.phrases import clipped, is_plain_name, shape, stem
from airflow_provider_drift.model.sources import Source, SqlSource
from airflow_provider_drift.model.types import (
    CONTAINERS,
    INSTANTS,
    NUMBERS,
    TEXTS,
    Field,
    Kind,
    child_path,
    is_within,
)

EVERY_FIELD = "*"
_DELIMITER = re.compile(r"[,;|\t\n]")


@dataclass(frozen=True)
class KeptColumn:
    """A column that is kept for comparing: a key or a compared value.

    :param chain: the fields that lead to it. The last has the type that it is read as.
    :param declared: whether a contract has it.
    :param blank_is_null: the other side cannot tell empty text from null.
    :param view: the validation whose transforms apply to it.
    """

    chain: tuple[Field, ...]
    declared: bool = True
    is_key: bool = True
    blank_is_null: bool = False
    view: str | None = None

    @property
    def field(self) -> Field:
        return self.chain[-1]

    @cached_property
    def paths(self) -> list[str]:
        paths = [self.chain[0].name]
        for parent, field in zip(self.chain, self.chain[1:], strict=False):
            paths.append(child_path(paths[-1], parent.type.kind, field.name))
        return paths

    @property
    def path(self) -> str:
        return self.paths[-1]

    @property
    def is_required(self) -> bool:
        return all(field.required and field.must_exist for field in self.chain)

    @cached_property
    def depth(self) -> int:
        """How many steps of the chain lead to the innermost list item. 0 for one value in each row."""
        steps = [step for step, field in enumerate(self.chain) if field.type.kind in (Kind.LIST, Kind.MAP)]
        return steps[-1] + 2 if steps else 0

    @property
    def grain(self) -> str:
        return self.paths[self.depth - 1] if self.depth else ""


@dataclass(frozen=True, eq=False)
class Drift:
    name: str
    check: SchemaDrift
    contract: Contract
    # The sampled parts. None: all.
    parts: frozenset[int] | None


@dataclass(frozen=True, eq=False)
class Validation:
    name: str
    check: DatatypeValidation
    contract: Contract
    matrix: Matrix
    # By path, where it differs from ``check.validate``. It holds for what lies below too.
    switches: Mapping[str, bool]
    transforms: Mapping[str, str]
    # Whether columns that the contract lacks are worth a word, because they will not flow on.
    reports_extra: bool
    # Whether it is worth a word that a file lacks an optional column.
    reports_optional: bool
    # The paths that ``columns=`` names and the inherited types lack.
    listed: frozenset[str]
    unique: tuple[tuple[KeptColumn, ...], ...] = ()
    # The kind of each column of the target, if that is a table in PostgreSQL.
    in_postgres: Mapping[str, Kind] = default(default_factory=dict)
    # Adds the faults that only the target's database can find, given a block's inspection, rows and values.
    asks_target: Callable[[Any, Any, Any], None] | None = None
    # Whether another validation writes its rows, and fills in its defaults.
    is_written: bool = False
    # The other validations whose faults its split sets aside too.
    rejects_for: frozenset[str] = frozenset()
    # The contract's rules, but for those on a column whose validation is off.
    rules: tuple[BoundRule, ...] = ()
    # The reasons of faults for which its split rejects no row. Known once the rows are counted.
    spared: frozenset[str] = frozenset()
    # The paths that its contract's queries of all rows read.
    queried: frozenset[str] = frozenset()

    @cached_property
    def ruled(self) -> frozenset[str]:
        """The top-level columns that its rules read."""
        return frozenset(chain[0].name for rule in self.rules for chain in rule.columns.values())

    def is_on(self, path: str) -> bool:
        above = [known for known in self.switches if is_within(path, known)]
        return self.switches[max(above, key=len)] if above else self.check.validate

    def only_lists(self, path: str) -> bool:
        """Whether ``columns=`` alone says that the field exists, which JSON need not show in every record."""
        return path in self.listed and not self.contract.paths[path][-1].required

    def reaches(self, path: str) -> bool:
        return self.is_on(path) or any(on and is_within(known, path) for known, on in self.switches.items())

    @property
    def needs_whole_rows(self) -> bool:
        return bool(self.check.split or self.transforms or self.runs_model or self.asks_target)

    @property
    def runs_model(self) -> bool:
        return self.contract.model is not None and self.check.validate

    def tests_values(self, found: Field) -> bool:
        """Whether a column of the source must be read, or its type alone decides."""
        chain = self.contract.paths.get(found.name)
        if self.needs_whole_rows or chain is None or not self.reaches(found.name):
            return self.needs_whole_rows
        rule = self.matrix.rule(found.type, chain[-1].type)
        # Only decoding a file's values shows that they are intact. A database vouches for its own.
        if not isinstance(self.check.source, SqlSource) or found.name in self.ruled:
            return rule is not Conversion.REFUSE
        is_nested = chain[-1].type.kind in CONTAINERS | {Kind.JSON}
        return needs_test(rule, chain[-1]) or (is_nested and rule is Conversion.ALLOW)


@dataclass(frozen=True)
class Compared:
    source: KeptColumn
    reference: KeptColumn
    tolerance: Tolerance | None


@dataclass(eq=False)
class SourcePlan:
    source: Source
    contract: Contract | None
    # The names of the checks that use it, in their order.
    checks: list[str] = default(default_factory=list)
    drifts: list[Drift] = default(default_factory=list)
    validations: list[Validation] = default(default_factory=list)
    # The kept columns, with the name of each in the source's relation.
    kept_columns: dict[KeptColumn, str] = default(default_factory=dict)
    # Those that key checks ask for, with the first check to do so.
    asked_by: dict[KeptColumn, str] = default(default_factory=dict)
    sensitive: set[str] = default(default_factory=set)
    # Whether a key check concludes something from a key that is not there.
    must_be_whole: bool = False
    # Whether key checks go by the rows that were read, since a person has waived the rest.
    counts_as_whole: bool = False
    # Whether findings get a digest of all their rows, by which a waiver knows them again in a table.
    digests_faults: bool = False
    # Whether a check judges the batch as a whole, so that every row must be read.
    judges_batch: bool = False
    # Whether the scan measures a profile, and whether that needs every column's nulls, and a digest.
    keeps_profile: bool = False
    compares_columns: bool = False
    compares_content: bool = False
    # The columns that folder names give.
    folder_columns: frozenset[str] = frozenset()
    # The parts whose rows are read. None: all.
    parts: Sequence[int] | None = None
    # Whether a text is certainly a valid value of a field.
    fits: Callable[[str, Field], bool] = lambda text, field: False

    # What messages call it.
    label: str = default(init=False)

    def __post_init__(self) -> None:
        self.label = stem(self.source.name)

    def keep(self, kept: KeptColumn, check: str | None = None) -> None:
        alike = (name for other, name in self.kept_columns.items() if _same_values(other, kept))
        self.kept_columns.setdefault(kept, next(alike, f"k{len(self.kept_columns)}"))
        if check is not None:
            self.asked_by.setdefault(kept, check)

    @property
    def kept(self) -> dict[str, KeptColumn]:
        """By name, the first of the kept columns that share it."""
        return {name: kept for kept, name in reversed(self.kept_columns.items())}

    def contract_of(self, check: str) -> Contract | None:
        steps: list[Drift | Validation] = [*self.drifts, *self.validations]
        return next((step.contract for step in steps if step.name == check), self.contract)

    @property
    def rules(self) -> list[tuple[str, BoundRule]]:
        """Each with its check."""
        return [(step.name, rule) for step in self.validations for rule in step.rules]

    def rules_of(self, split: Validation) -> list[tuple[str, BoundRule]]:
        return [(check, rule) for check, rule in self.rules if check in (split.name, *split.rejects_for)]

    def parts_checked(self, check: str, total: int) -> int:
        return next((len(drift.parts) for drift in self.drifts if drift.name == check and drift.parts), total)

    @property
    def reads_rows(self) -> bool:
        return bool(self.judges_batch or self.validations or self.kept_columns)

    @cached_property
    def expected(self) -> tuple[Field, ...]:
        """The top-level fields that any check looks for."""
        contracts = [self.contract, *map(self.contract_of, self.checks)]
        fields = [field for contract in contracts if contract for field in contract.fields]
        named: dict[str, Field] = {}
        for field in [*fields, *(kept.chain[0] for kept in self.kept_columns)]:
            named.setdefault(field.name, field)
        return tuple(named.values())

    @cached_property
    def record_key(self) -> tuple[KeptColumn, ...]:
        """What names a row in a sample: a unique key if there is one, else the keys that it is joined by."""
        for contract in filter(None, [self.contract, *(step.contract for step in self.validations)]):
            for key in contract.unique_keys:
                kept_columns = tuple(KeptColumn(contract.paths[path]) for path in key)
                if not kept_columns[0].grain:
                    return kept_columns
        first = next((check for kept, check in self.asked_by.items() if kept.is_key), None)
        return tuple(s for s, check in self.asked_by.items() if check == first and s.is_key and not s.grain)

    def hides(self, path: str) -> bool:
        # Headers and SQL match names loosely, so a secret is hidden under any such spelling.
        path, *secrets = (re.sub(r"[\s_-]", "", name).casefold() for name in (path, *self.sensitive))
        return any(s == EVERY_FIELD or is_within(path, s) or is_within(s, path) for s in secrets)

    def shown(self, path: str, value: str | None, *, is_faulty: bool = False) -> str | None:
        """A value as reports may show it. One that does not fit its field may be a misplaced secret."""
        if value is None:
            return None
        if self.hides(path):
            return MASK
        return (
            shape(value) if self.sensitive and (is_faulty or self._is_astray(path, value)) else clipped(value)
        )

    def is_shape(self, shown: str | None) -> bool:
        """Whether to say so, lest the shape of 0 be taken for the value 9."""
        return bool(self.sensitive and shown and shown != MASK and shown == shape(shown))

    def _is_astray(self, path: str, value: str) -> bool:
        contracts = filter(None, [self.contract, *map(self.contract_of, self.checks)])
        fields = [contract.paths[path][-1] for contract in contracts if path in contract.paths]
        kept_columns = [kept for kept in (*self.kept_columns, *self.record_key) if kept.path == path]
        # Any text is a valid string, so a whole line or record would pass for a key.
        if value.startswith(("{", "[")) or (
            any(kept.is_key for kept in kept_columns) and _DELIMITER.search(value)
        ):
            return True
        return not all(self.fits(value, field) for field in (*fields, *(kept.field for kept in kept_columns)))

    def shown_key(self, key: str, *, beside_faulty_secret: bool = False) -> str:
        """The values of ``record_key``, joined by commas.

        :param beside_faulty_secret: the row's secret is not in its place, so it may be in any text.
        """
        if not self.sensitive:
            return clipped(key)
        if any(self.hides(kept.path) for kept in self.record_key):
            return MASK
        if len(values := key.split(",")) != len(self.record_key):
            return shape(key)
        return ",".join(
            str(
                self.shown(
                    kept.path,
                    value,
                    is_faulty=beside_faulty_secret and kept.field.type.kind in TEXTS,
                )
            )
            for kept, value in zip(self.record_key, values, strict=True)
        )

    def shown_name(self, path: str) -> str:
        """The path of a field that the data has. An undeclared name may be a value that became a key."""
        if not self.sensitive:
            return path
        contracts = filter(None, [self.contract, *map(self.contract_of, self.checks)])
        known = {one for contract in contracts for one in contract.paths} | {
            kept.path for kept in self.kept_columns
        }
        if path in known or path in self.sensitive:
            return path
        parent = max((f"{one}." for one in known if path.startswith(f"{one}.")), key=len, default="")
        name = path.removeprefix(parent)
        is_inside_secret = any(is_within(parent, secret) for secret in self.sensitive)
        return path if is_plain_name(name) and not is_inside_secret else parent + shape(name)


@dataclass(frozen=True, eq=False)
class Pairing:
    """A key check, with its columns resolved."""

    name: str
    check: KeyCheck
    source: SourcePlan
    reference: SourcePlan
    keys: tuple[tuple[KeptColumn, KeptColumn], ...]
    columns: tuple[Compared, ...]

    @property
    def pairs(self) -> list[tuple[KeptColumn, KeptColumn]]:
        return [*self.keys, *((column.source, column.reference) for column in self.columns)]


def _same_values(one: KeptColumn, other: KeptColumn) -> bool:
    def essence(kept: KeptColumn) -> object:
        field = kept.field
        return (
            kept.paths,
            field.type,
            field.format,
            field.decimal_mark,
            kept.blank_is_null,
            kept.view,
        )

    return essence(one) == essence(other)


def rewritten(field: Field, path: str, change: Callable[[str, Field], Field]) -> Field:
    """Apply a change to a field and to everything below it."""
    field = change(path, field)
    if not field.type.fields:
        return field
    below = (rewritten(c, child_path(path, field.type.kind, c.name), change) for c in field.type.fields)
    return replace(field, type=replace(field.type, fields=tuple(below)))


def as_spelled_by(source: Source, field: Field) -> Field:
    """Give a field the source's formats, where it has none of its own."""
    kind = field.type.kind
    if kind in NUMBERS and source.decimal_mark and not field.decimal_mark:
        return replace(field, decimal_mark=source.decimal_mark)
    format_ = (
        source.date_format if kind is Kind.DATE else source.timestamp_format if kind in INSTANTS else None
    )
    return replace(field, format=format_) if format_ and not field.format else field


def with_fields(contract: Contract, change: Callable[[str, Field], Field]) -> Contract:
    fields = tuple(rewritten(field, field.name, change) for field in contract.fields)
    return contract if fields == contract.fields else restated(contract, fields)


def restated(contract: Contract, fields: tuple[Field, ...]) -> Contract:
    return replace(contract, fields=fields)
