"""The gate operators: one for each check, and one for several at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow_provider_drift.model.checks import (
    Check,
    CrossSourceConsistency,
    DatatypeValidation,
    ReferentialIntegrity,
    SchemaDrift,
)
from airflow_provider_drift.model.declaration import is_pending, listed
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.sources import as_source
from airflow_provider_drift.operators.gating import BaseGateOperator


class DriftGateOperator(BaseGateOperator):
    """Give one verdict on several checks, reading each source once.

    :param checks: the checks to run.
    :param sources: sources to put through every check that their contracts imply.
    """

    template_fields: Sequence[str] = ("checks", "sources", *BaseGateOperator.template_fields)

    def __init__(self, *, checks: Any = (), sources: Any = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.checks = _settled(checks)
        self.sources = _settled(sources)

    def declared(self) -> tuple[list[Any], list[Any]]:
        checks, sources = listed(self.checks), listed(self.sources)
        if not checks and not sources:
            raise ConfigError(f"The gate {self.task_id!r} has nothing to check. Give it checks or sources.")
        for check in checks:
            if not isinstance(check, Check) and not is_pending(check):
                raise ConfigError(f"checks takes checks such as SchemaDrift(source), not {check!r}.")
        return checks, [as_source(source) for source in sources]


def _settled(given: Any) -> Any:
    # Airflow knows by its identity a value that came from XCom and is not to be rendered.
    return given if is_pending(given) or isinstance(given, list | dict | str) else listed(given)


class SchemaDriftOperator(BaseGateOperator):
    """Compare each file's fields and types with the contract.

    :param source: what to check.
    :param sample_files: check a repeatable sample of this many files instead of all.
    :param sample_rows: how many of a text file's first rows show its types.
    :param allow_empty: let JSON with no records pass, although it shows no fields.
    """

    template_fields: Sequence[str] = (*SchemaDrift.template_fields, *BaseGateOperator.template_fields)

    def __init__(
        self,
        *,
        source: Any,
        sample_files: int | None = None,
        sample_rows: int = SchemaDrift.sample_rows,
        allow_empty: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.sample_files = sample_files
        self.sample_rows = sample_rows
        self.allow_empty = allow_empty

    def declared(self) -> tuple[list[Any], list[Any]]:
        options = {name: getattr(self, name) for name in ("sample_files", "sample_rows", "allow_empty")}
        return [SchemaDrift(self.source, **options)], []


class _RowCheckOperator(BaseGateOperator):
    def __init__(
        self, *, source: Any, allow_empty: bool = False, evidence: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.allow_empty = allow_empty
        self.evidence = evidence

    def _one(self, check: type[Check], *options: str) -> tuple[list[Any], list[Any]]:
        given = {name: getattr(self, name) for name in ("source", "allow_empty", "evidence", *options)}
        return [check(**given)], []


class DatatypeValidationOperator(_RowCheckOperator):
    """Check every value against its field.

    :param source: what to check.
    :param inherit: where the types come from: ``"contract"``, ``"source"``, ``"none"``, or a target.
    :param validate: with False, only the columns that ask for it are checked.
    :param columns: by name, a type, a switch for validation, or a ``Column``.
    :param conversions: cells of the conversion matrix to override.
    :param split: write good and rejected rows apart instead of rejecting the batch whole.
    :param allow_empty: let a source with no rows pass.
    :param evidence: a file to write every offending row to.
    """

    template_fields: Sequence[str] = (*DatatypeValidation.template_fields, *BaseGateOperator.template_fields)

    def __init__(
        self,
        *,
        inherit: Any = "contract",
        validate: bool = True,
        columns: Any = None,
        conversions: dict[tuple[str, str], str] | None = None,
        split: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.inherit = inherit
        self.validate = validate
        self.columns = columns
        self.conversions = conversions
        self.split = split

    def declared(self) -> tuple[list[Any], list[Any]]:
        return self._one(DatatypeValidation, "inherit", "validate", "columns", "conversions", "split")


class _KeyCheckOperator(_RowCheckOperator):
    template_fields: Sequence[str] = (
        *ReferentialIntegrity.template_fields,
        *BaseGateOperator.template_fields,
    )

    def __init__(self, *, reference: Any, on: Any, complete: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reference = reference
        self.on = on
        self.complete = complete


class ReferentialIntegrityOperator(_KeyCheckOperator):
    """Find source rows whose key the reference lacks.

    :param source: what to check.
    :param reference: the source that holds the known keys.
    :param on: the key: a name, a list, or a dict from the source's name to the reference's.
    :param complete: also demand a source row for every row of the reference.
    :param allow_empty: let a source with no rows pass.
    :param evidence: a file to write every offending row to.
    """

    def declared(self) -> tuple[list[Any], list[Any]]:
        return self._one(ReferentialIntegrity, "reference", "on", "complete")


class CrossSourceConsistencyOperator(_KeyCheckOperator):
    """Find rows on whose values two sources disagree.

    It takes the arguments of ``ReferentialIntegrityOperator``, and these:

    :param columns: what to compare, given like ``on``.
    :param tolerance: the largest difference that is no conflict: a number, a ``timedelta``, or a dict of
        those by column.
    """

    def __init__(self, *, columns: Any, tolerance: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns = columns
        self.tolerance = tolerance

    def declared(self) -> tuple[list[Any], list[Any]]:
        return self._one(CrossSourceConsistency, "reference", "on", "complete", "columns", "tolerance")
