"""The queries that check the rows of one source. Building them needs no connection."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from airflow_provider_drift.checks.findings import FindingKey
from airflow_provider_drift.checks.keys import AT, named
from airflow_provider_drift.checks.plan import KeptColumn, SourcePlan
from airflow_provider_drift.checks.portable_rules import portable
from airflow_provider_drift.checks.rules import IS_FALSE, BoundRule
from airflow_provider_drift.checks.types.canonical import Canonical, Form, form_of
from airflow_provider_drift.checks.types.matrix import Conversion, Matrix
from airflow_provider_drift.checks.types.native import UNBOUNDED
from airflow_provider_drift.checks.types.spelling import joined
from airflow_provider_drift.checks.validation import ColumnRead, judged, needs_test, reasons
from airflow_provider_drift.dialects.base import Dialect, Sql, all_of, any_of, column, fill, only_if
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.types import (
    CONTAINERS,
    FLOATS,
    FREEFORM,
    NUMBERS,
    STRING,
    TEXTS,
    DataType,
    Field,
    Kind,
)
from airflow_provider_drift.sources.sql.columns import SqlColumn

KEY = "record_key"


@dataclass(frozen=True)
class SourceQueries:
    """A source as SQL. ``at`` and the columns refer to ``relation`` as ``t``.

    :param columns: by the names that the plan uses.
    """

    relation: Sql
    columns: Mapping[str, SqlColumn]
    at: Sql


@dataclass(frozen=True)
class Probe:
    """One kind of fault in one column. ``fault`` is null, or the number of a reason.

    :param columns: for a rule, the paths whose texts ``value`` holds, each after its length and a colon.
    """

    fault: Sql
    value: Sql
    reasons: tuple[str, ...]
    columns: tuple[str, ...] = ()

    def unpacked(self, value: str) -> dict[str, str | None]:
        texts: dict[str, str | None] = {}
        for path in self.columns:
            length, _, value = value.partition(":")
            texts[path], value = (value[: int(length)], value[int(length) :]) if length else (None, value)
        return texts

    def without(self, others: Sequence[Probe], *, by_reason: bool) -> Probe | None:
        if self in others:
            return None
        told = [
            fill(":x = :own AND :y = :theirs", x=self.fault, own=own, y=other.fault, theirs=theirs)
            for other in others
            for own, reason in enumerate(self.reasons)
            for theirs, their_reason in enumerate(other.reasons)
            if reason == their_reason or not by_reason
        ]
        fault = fill("CASE WHEN :told THEN NULL ELSE :x END", told=any_of(told), x=self.fault)
        return replace(self, fault=fault) if told else self


def needs_embedded(plan: SourcePlan) -> str | None:
    """What a plan asks for that SQL on flat columns cannot do."""
    for step in plan.validations:
        nested = (f.name for f in step.contract.fields if f.type.kind in CONTAINERS and step.reaches(f.name))
        if name := next(nested, None):
            return f"{name} holds nested values"
        if step.queried:
            return "its contract has a query, which runs only on a copy of the rows"
        if step.needs_whole_rows:
            return "pydantic validators, transforms, split= and a target's constraints need the rows"
    return next(
        (f"{kept.path} is a nested value" for kept in plan.kept_columns if len(kept.chain) > 1),
        None,
    )


class Queries:
    def __init__(self, plan: SourcePlan, selection: SourceQueries, dialect: Dialect) -> None:
        self._plan, self._selection, self._dialect = plan, selection, dialect
        self._column_reads: dict[ColumnRead, str] = {}
        # Checks that test a column alike share the test.
        self.probes: dict[Probe, list[FindingKey]] = {}
        for finding_key, probe in self._probes():
            if finding_key not in self.probes.setdefault(probe, []):
                self.probes[probe].append(finding_key)

    def _column_read(self, found: SqlColumn, field: Field, *, blank_is_null: bool = False) -> str:
        raw = found.value
        if blank_is_null and found.held.kind in TEXTS:
            raw = only_if(fill(":n > 0", n=self._dialect.call("characters", x=raw)), raw)
        # Text holds whatever the column does.
        sound = None if field.type.kind in TEXTS else found.sound
        column_read = ColumnRead(raw, found.held, Field("", field.type, **field.rules), sound)
        return self._column_reads.setdefault(column_read, f"x{len(self._column_reads)}")

    def _probes(self) -> Iterator[tuple[FindingKey, Probe]]:
        for step in self._plan.validations:
            for field in step.contract.fields:
                if step.is_on(field.name) and (found := self._selection.columns.get(field.name)):
                    yield from self._tests(step.name, found, field, step.matrix)
            for rule in step.rules:
                yield FindingKey(step.name, IssueKind.RULE_FAILED, rule.name), self._rule(rule, step.matrix)
        for kept, check in self._plan.asked_by.items():
            if found := self._selection.columns.get(kept.path):
                yield from self._tests(check, found, kept.field, Matrix(by_value=True), kept.blank_is_null)

    def _tests(
        self, check: str, found: SqlColumn, field: Field, matrix: Matrix, blank_is_null: bool = False
    ) -> Iterator[tuple[FindingKey, Probe]]:
        if field.required and not found.is_never_null:
            name = self._column_read(found, Field("", found.held))
            fault = fill("CASE WHEN :x IS NULL THEN 0 END", x=column(f"{name}_raw"))
            yield FindingKey(check, IssueKind.NULL_VALUE, field.name), Probe(fault, self._no_text, ("null",))
        if isinstance(field.type, Canonical):
            return
        if field.type.kind is Kind.JSON and form_of(found.field) is not Form.JSON:
            raise ConfigError(f"{field.name} is validated as JSON, which is not its column's type.")
        if field.native == found.field.native != UNBOUNDED:
            # The database has seen to it.
            field = replace(field, native=None)
        rule = matrix.rule(found.held, field.type)
        may_be_unsound = rule is Conversion.ALLOW and found.sound is not None
        if (needs_test(rule, field) or may_be_unsound) and field.type.kind not in FREEFORM:
            if found.held.kind in FLOATS and field.type.kind in TEXTS:
                raise ConfigError(f"{field.name} holds floats, which each database spells in its own way.")
            name = self._column_read(found, matrix.target(found.held, field), blank_is_null=blank_is_null)
            probe = Probe(column(f"{name}_fault"), self._text(name, found.held), tuple(reasons(field)))
            yield FindingKey(check, IssueKind.INVALID_VALUE, field.name), probe

    def _rule(self, rule: BoundRule, matrix: Matrix) -> Probe:
        values, are_valid, texts = {}, [], list[Sql | str]()
        for (name, field), path in zip(rule.fields.items(), rule.columns, strict=True):
            found = self._selection.columns.get(path)
            if found is None or matrix.rule(found.held, field.type) is Conversion.REFUSE:
                raise ConfigError(
                    f"the rule {rule.name!r} reads {path}, which is missing or of another type."
                )
            read = self._column_read(found, matrix.target(found.held, field))
            values[name], raw = column(read), column(f"{read}_raw")
            valid = ":x IS NOT NULL" if field.required else ":x IS NOT NULL OR :raw IS NULL"
            are_valid.append(fill(valid, x=values[name], raw=raw))
            text = self._text(read, found.held)
            length = self._dialect.call("text_of", x=self._dialect.call("characters", x=text))
            texts.append(fill("COALESCE(:x, ':')", x=joined([length, ":", text])))
        if (condition := portable(rule, values, self._dialect)) is None:
            raise ConfigError(f"the rule {rule.name!r} might mean something else in the database's SQL.")
        fault = only_if(all_of([fill("NOT :x", x=condition), *are_valid]), exp.convert(IS_FALSE))
        return Probe(fault, joined(texts), rule.reasons, tuple(rule.columns))

    @property
    def _no_text(self) -> Sql:
        return self._dialect.call("text_of", x=exp.null())

    def _text(self, name: str, held: DataType) -> Sql:
        return self._dialect.shown(column(f"{name}_raw"), held.kind)

    def _judged(self, *, with_places: bool) -> Sql:
        selection, column_reads = (
            self._selection,
            {name: column_read for column_read, name in self._column_reads.items()},
        )
        carried = {AT: selection.at, KEY: self._record_key()} if with_places else {}
        rows = named(selection.relation, "t")
        return judged(rows, column_reads, self._dialect, carried or {AT: exp.convert(0)})

    def _record_key(self) -> Sql:
        pieces: list[Sql | str] = []
        for kept in self._plan.record_key:
            found = self._selection.columns.get(kept.path)
            text = self._dialect.shown(found.value, found.held.kind) if found else self._no_text
            pieces += [",", fill("COALESCE(:x, '')", x=text) if len(self._plan.record_key) > 1 else text]
        return joined(pieces[1:]) if pieces else self._no_text

    def _kept(self, kept: KeptColumn) -> tuple[Sql, Sql]:
        type_ = kept.field.type
        found = self._selection.columns.get(kept.path)
        if found is None and kept.is_key and kept.field.default is not None:
            found = SqlColumn(kept.field, self._dialect.call("exact", x=kept.field.default), STRING)
        if isinstance(type_, Canonical):
            return self._canonical(kept, type_.form, found)
        if found is None:
            # The missing column has been reported, and must not conflict as nulls too.
            return self._dialect.null(type_), exp.convert("")
        name = self._column_read(found, kept.field, blank_is_null=kept.blank_is_null)
        is_same = found.sound is None and Matrix().rule(found.held, type_) is Conversion.ALLOW
        return column(name), self._no_text if is_same else self._text(name, found.held)

    def _canonical(self, kept: KeptColumn, form: Form, found: SqlColumn | None) -> tuple[Sql, Sql]:
        if found is None:
            return self._dialect.call(f"canonical_{form}", x=self._no_text), exp.convert("")
        # A database casts these, and would fail on other text.
        is_cast = form in (Form.JSON, Form.MONEY, Form.INTERVAL)
        is_amount = form is Form.MONEY and found.field.type.kind in NUMBERS
        if is_cast and form_of(found.field) is not form and not is_amount:
            raise ConfigError(f"{kept.path} is compared as {form}, which is not its column's type.")
        text = self._text(self._column_read(found, Field("", found.held)), found.held)
        return self._dialect.call(f"canonical_{form}", x=text), text

    @cached_property
    def kept(self) -> dict[str, tuple[Sql, Sql]]:
        """The typed value and the raw text of each kept column."""
        return {name: self._kept(kept) for name, kept in self._plan.kept.items()}

    def relation(self) -> Sql:
        selected = [column(AT)]
        for name, (value, raw) in self.kept.items():
            selected += [exp.alias_(value, name), exp.alias_(raw, f"{name}_raw")]
        return exp.select(*selected).from_(named(self._judged(with_places=True), "j"))

    def counts(self, keys: Sequence[str]) -> Sql:
        """The rows, those with a value for each of these columns, and those with the fault of each probe."""
        counted = [*(self.kept[name][0] for name in keys), *(probe.fault for probe in self.probes)]
        selected = [fill("COUNT(*)"), *(fill("COUNT(:x)", x=value) for value in counted)]
        return exp.select(*selected).from_(named(self._judged(with_places=False), "j"))

    def offenders(self, probes: Sequence[Probe]) -> exp.Select:
        """One pass for all the probes: the number of the probe, its fault, the place, key and value."""

        def of_probe(values: Iterator[Sql]) -> Sql:
            cases = [exp.If(this=exp.convert(number), true=v.copy()) for number, v in enumerate(values)]
            return exp.Case(this=column("probe"), ifs=cases)

        is_bad = any_of([fill(":x IS NOT NULL", x=probe.fault) for probe in probes])
        bad = exp.select("*").from_(named(self._judged(with_places=True), "j")).where(is_bad)
        numbers = [exp.select(exp.alias_(exp.convert(number), "probe")) for number in range(len(probes))]
        fault = exp.alias_(of_probe(probe.fault for probe in probes), "fault")
        value = exp.alias_(of_probe(probe.value for probe in probes), "value")
        each = exp.select(column("probe"), fault, column(AT), column(KEY), value).from_(named(bad, "b"))
        each = each.join(named(all_rows(numbers), "p"), join_type="cross")
        names = map(column, ("probe", "fault", AT, KEY, "value"))
        return exp.select(*names).from_(named(each, "e")).where(fill(":x IS NOT NULL", x=column("fault")))

    def first_offenders(self, probes: Sequence[Probe], most: int) -> Sql:
        """The first few of each fault, with how many rows have it."""
        same = {"probe": column("probe"), "fault": column("fault"), "at": column(AT)}
        total = fill("COUNT(*) OVER (PARTITION BY :probe, :fault)", **same)
        place = fill("ROW_NUMBER() OVER (PARTITION BY :probe, :fault ORDER BY :at)", **same)
        names = [column(name) for name in ("probe", "fault", AT, KEY, "value")]
        ranked = exp.select(*names, exp.alias_(total, "total"), exp.alias_(place, "place"))
        ranked = ranked.from_(named(self.offenders(probes), "o"))
        first = exp.select(*names, column("total")).from_(named(ranked, "f"))
        return first.where(fill(":x <= :most", x=column("place"), most=most)).order_by(column(AT))


def all_rows(queries: Sequence[exp.Select]) -> Sql:
    return exp.union(*queries, distinct=False, copy=False) if len(queries) > 1 else queries[0]
