"""``Load``: a validation against the target table, whose typed rows are the ones that get written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from airflow_provider_drift.checks.plan import Validation
from airflow_provider_drift.contracts.ddl import column_for
from airflow_provider_drift.gate.join.queries import KeyQueries
from airflow_provider_drift.gate.plan.sources import BoundSources
from airflow_provider_drift.gate.steps.base import Step
from airflow_provider_drift.gate.steps.validation import ValidationStep
from airflow_provider_drift.model.checks import Load
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ConfigError, UnreachableError
from airflow_provider_drift.model.field_rules import with_default
from airflow_provider_drift.model.literals import decoded_default
from airflow_provider_drift.model.types import (
    CONTAINERS,
    FREEFORM,
    JSON,
    STRING,
    TEXTS,
    DataType,
    Field,
    Kind,
)
from airflow_provider_drift.sources.base import Problem
from airflow_provider_drift.sources.files.source import OpenedFiles
from airflow_provider_drift.sources.sql.columns import SqlColumn
from airflow_provider_drift.sources.sql.source import OpenedSql


class LoadStep(ValidationStep, kind=Load.kind):
    def plan(self, bound_sources: BoundSources) -> None:
        # A recheck has no batch, and writes nothing.
        self._batch, self._cancel = bound_sources.options.batch, bound_sources.options.cancel
        # By field, the name of its column.
        self._column_names: dict[str, str] = {}
        if self._batch:
            self._batch.start()
        plan = self.passes[0].plan
        plan.validations[:] = [replace(other, is_written=True) for other in plan.validations]
        super().plan(bound_sources)

    def _target_contract(self, bound_sources: BoundSources) -> tuple[Contract | None, list[Problem]]:
        """The table's columns. If the source has a contract, only those that it has, under its names."""
        table, problems = super()._target_contract(bound_sources)
        if table is None:
            return table, problems
        opened = bound_sources.of(self.check.inherit).opened
        assert isinstance(opened, OpenedSql)
        fields = dict(self._fields(table, opened))
        self._column_names = {field.name: column for column, field in fields.items()}
        if unknown := [name for name in self.check.columns or () if name not in self._column_names]:
            raise ConfigError(f"columns names {unknown[0]!r}, but {opened.source.name} has no such column.")
        if not fields:
            raise ConfigError(f"{opened.source.name} has none of the fields of the contract.")
        keys = [[fields[name].name for name in key] for key in table.unique_keys if fields.keys() >= set(key)]
        return Contract(
            table.name, [replace(f, unique=False) for f in fields.values()], unique=keys
        ), problems

    def _fields(self, table: Contract, opened: OpenedSql) -> Iterator[tuple[str, Field]]:
        contract, names = self.passes[0].bound.contract, [field.name for field in table.fields]
        declared: dict[str | None, Field] = {}
        known = self._batch.known_columns if self._batch else {}
        # A field that has the column's exact name goes last, and wins.
        for field in sorted(contract.fields if contract else (), key=lambda field: field.name in names):
            declared[known.get(field.name) or column_for(field.name, names)] = field
        for field, column in zip(table.fields, opened.shape.columns, strict=True):
            if (own := declared.get(name := field.name)) is None:
                if contract is None or field.must_exist or name in (self.check.columns or ()):
                    yield name, field
                continue
            if type_ := _type_meant(own, field, column):
                field = with_default(replace(field, type=type_, default=None), decoded_default(field))
            # MariaDB has no zones, so its DATETIME holds such a field in UTC.
            is_zoned = (
                own.type.kind in (Kind.TIMESTAMPTZ, Kind.DATETIME) and field.type.kind is Kind.TIMESTAMP
            )
            if is_zoned and opened.session and opened.session.driver.dialect.name == "mysql":
                field = replace(field, type=own.type)
            if own.default is not None:
                field = with_default(replace(field, generated=False), decoded_default(own))
            yield name, replace(field, name=own.name, sensitive=own.sensitive, lax=own.lax)

    def _columns(self, validation: Validation) -> dict[str, Field]:
        return {self._column_names[field.name]: field for field in validation.contract.fields}

    def _for_target(self, validation: Validation, bound_sources: BoundSources) -> Validation:
        validation = super()._for_target(validation, bound_sources)
        # Writing the rows is the quickest way to learn that the target takes them all.
        if self._batch and not self._batch.asks_target and validation.asks_target:
            self._batch.has_unasked, validation = True, replace(validation, asks_target=None)
        others = self.passes[0].plan.validations if self.check.split.rejected is not None else ()
        return replace(
            validation,
            rejects_for=frozenset(other.name for other in others),
            # The contract's own checks say what is absent.
            reports_optional=self.passes[0].bound.contract is None,
        )

    def run(self, queries: KeyQueries, steps: Sequence[Step[Any]]) -> None:
        super().run(queries, steps)
        scan = self.passes[0].scan
        if self._batch is None or scan.findings.unread_parts:
            return
        self._batch.columns, self._batch.is_sensitive = self._column_names, bool(scan.plan.sensitive)
        if isinstance(scan.opened, OpenedFiles):
            if (contents := scan.opened.contents(self._cancel)) is None:
                raise UnreachableError("a file changed or went away while it was checked")
            # Two sheets of a workbook are two batches.
            within = "".join(f"[{part}]" for part in scan.opened.source.within)
            self._batch.files = {
                path + within: content + within
                for path, content in zip(scan.opened.files.paths, contents, strict=True)
            }


def _type_meant(own: Field, field: Field, column: SqlColumn) -> DataType | None:
    """SQLite keeps dates as text, and MariaDB booleans as numbers. The contract says which they are."""
    kind, is_text = own.type.kind, field.type == STRING
    if kind in CONTAINERS | {Kind.JSON}:
        return JSON if is_text and not field.rules.keys() - {"native"} else None
    # Text is also where SQLite keeps a decimal that it must not round.
    is_exact = kind is Kind.DECIMAL and is_text and Kind.DATE in column.stands_for
    is_meant = is_exact or kind in column.stands_for - TEXTS - FREEFORM
    return own.type if is_meant and not field.rules else None
