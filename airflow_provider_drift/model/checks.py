"""Declarations of checks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, ClassVar

from airflow_provider_drift.model.declaration import Declaration, is_pending, listed
from airflow_provider_drift.model.errors import ConfigError, suggest
from airflow_provider_drift.model.issue import Severity
from airflow_provider_drift.model.sources import Files, Table, as_source

MODES = ("append", "merge", "replace")
Tolerance = int | float | Decimal | timedelta


@dataclass(frozen=True, repr=False)
class Check(Declaration):
    """What every check has.

    :param severity: return and store only issues of this severity, or of these. The verdict is unchanged.
    :param severities: other severities than the default, by kind, by field, or by ``"kind:field"``.
    :param allow_empty: let a source with no rows pass.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("source",)
    kind: ClassVar[str]

    source: Any
    _: KW_ONLY
    severity: Any = None
    severities: Mapping[str, str] | None = None
    allow_empty: bool = False

    def __post_init__(self) -> None:
        self._set(source=as_source(self.source))
        if self.severity is not None:
            self._set(severity=tuple(sorted(chosen.value for chosen in Severity.parse_filter(self.severity))))
        for severity in (self.severities or {}).values():
            Severity.parse(severity)

    @property
    def name(self) -> str:
        """Tells this check from the others on its source, the same in every run."""
        return self.kind

    @property
    def sources(self) -> tuple[Any, ...]:
        return (self.source,)


@dataclass(frozen=True, kw_only=True, repr=False)
class SchemaDrift(Check):
    """Compare each file's fields and types with the contract.

    :param sample_files: check a repeatable sample of this many files instead of all.
    :param sample_rows: how many of a text file's first rows show its types.
    """

    kind: ClassVar[str] = "schema_drift"

    sample_files: int | None = None
    sample_rows: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(sample_files=self.sample_files, sample_rows=self.sample_rows)


@dataclass(frozen=True, kw_only=True, repr=False)
class RowCheck(Check):
    """A check that reads every row.

    :param evidence: a file to write every offending row to.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("source", "evidence")

    evidence: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.evidence is not None:
            _require_path("evidence", self.evidence)


def _require_path(option: str, value: Any) -> None:
    # An ObjectStoragePath is no PathLike.
    is_path = isinstance(value, str | os.PathLike) or hasattr(type(value), "protocol")
    if not (is_pending(value) or (is_path and str(value).strip())):
        given = repr(value) if isinstance(value, str | None) else f"a {type(value).__name__}"
        raise ConfigError(f"{option} takes the path of a file or folder, not {given}.")


@dataclass(frozen=True, repr=False)
class Column(Declaration):
    """Settings for one column of a ``DatatypeValidation``.

    :param type: as in a contract, such as ``"decimal(8,2) not null"``.
    :param validate: whether its values are checked; by default as the check says.
    :param transform: a SQL expression over the source's columns, applied before the check.
    """

    type: str | None = None
    _: KW_ONLY
    validate: bool | None = None
    transform: str | None = None


@dataclass(frozen=True, repr=False)
class Split(Declaration):
    """Where good and rejected rows go, and how many rejects a batch may have and still load.

    With neither limit, that is a tenth of its rows.

    :param good: a file or folder. A load needs none.
    :param rejected: a file or folder, or for a load a ``Table``. Without it, any bad row blocks the batch.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("good", "rejected", "conn_id")

    good: Any = None
    rejected: Any = None
    _: KW_ONLY
    max_rejected_rows: int | None = None
    max_rejected_share: float | None = None
    conn_id: str | None = None

    def __post_init__(self) -> None:
        if self.good is not None:
            _require_path("Split's good", self.good)
        if not isinstance(self.rejected, Table | None):
            _require_path("Split's rejected", self.rejected)
        if self.rejected is None and (self.max_rejected_rows, self.max_rejected_share) != (None, None):
            raise ConfigError("A Split that may reject rows needs rejected=, the place where they go.")
        if self.max_rejected_rows is not None and self.max_rejected_rows < 0:
            raise ConfigError(f"max_rejected_rows cannot be negative: {self.max_rejected_rows}.")
        if self.max_rejected_share is not None and not 0 <= self.max_rejected_share <= 1:
            raise ConfigError(f"max_rejected_share lies between 0 and 1, not at {self.max_rejected_share}.")


@dataclass(frozen=True, kw_only=True, repr=False)
class DatatypeValidation(RowCheck):
    """Check every value against its field.

    :param inherit: where the types come from: ``"contract"``, ``"source"``, ``"none"``, or a target,
        which is any source or contract.
    :param validate: with False, only the columns that ask for it are checked.
    :param columns: by name, a type, a switch for validation, or a ``Column``.
    :param conversions: ``"strict"`` to judge by type alone, or cells of the conversion matrix to override,
        as ``{("double", "int"): "refuse"}``.
    :param split: write good and rejected rows apart instead of rejecting the batch whole.
    :param write_to: a file or folder to write the whole batch to, once it has passed.
    :param mode: how the batch will be loaded into the table of ``inherit``: ``"append"``, ``"merge"`` or
        ``"replace"``. It decides whether a key that is already there is a fault.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("source", "evidence", "inherit", "split")
    kind: ClassVar[str] = "datatype_validation"

    inherit: Any = "contract"
    validate: bool = True
    columns: Any = None
    conversions: Mapping[tuple[str, str], str] | str | None = None
    split: Any = None
    write_to: Any = None
    mode: str = "append"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode not in MODES:
            raise ConfigError(f"Unknown mode {self.mode!r}. {suggest(self.mode, MODES)}")
        if self.write_to is not None:
            _require_path("write_to", self.write_to)
            if self.split is not None:
                raise ConfigError("Give write_to= or split=, not both. A split writes its good rows itself.")
            self._set(
                split=Split(
                    self.write_to, conn_id=self.source.conn_id if isinstance(self.source, Files) else None
                ),
                write_to=None,
            )
        if not (self.conversions in (None, "strict") or isinstance(self.conversions, Mapping)):
            raise ConfigError(f"conversions takes 'strict' or a dict of cells, not {self.conversions!r}.")
        if isinstance(self.split, dict):
            self._set(split=Split(**self.split))
        if not (self.split is None or isinstance(self.split, Split) or is_pending(self.split)):
            raise ConfigError(f"split takes Split(good=..., rejected=...), not {self.split!r}.")
        if isinstance(self.split, Split) and not isinstance(self, Load):
            _require_path("Split's good", self.split.good)
            if isinstance(self.split.rejected, Table):
                raise ConfigError("Only a load can send rejects to a table. Give a path, or use a load.")
        if self.columns is not None:
            given = self.columns if isinstance(self.columns, Mapping) else dict.fromkeys(listed(self.columns))
            self._set(columns={name: _column(name, settings) for name, settings in given.items()})


@dataclass(frozen=True, kw_only=True, repr=False)
class Load(DatatypeValidation):
    """The check that a load adds: each value against the table of ``inherit``. Its rows are written."""

    kind: ClassVar[str] = "load"

    @property
    def name(self) -> str:
        # A clean load into one table must not resolve what another refuses.
        return f"{self.kind}({self.inherit.conn_id}:{self.inherit.name})"


def _column(name: str, settings: Any) -> Column:
    if isinstance(settings, Column):
        return settings
    if isinstance(settings, bool):
        return Column(validate=settings)
    if isinstance(settings, Mapping):
        return Column(**settings)
    if settings is None or isinstance(settings, str):
        return Column(settings)
    raise ConfigError(f"columns[{name!r}] takes a type, True, False or a Column, not {settings!r}.")


@dataclass(frozen=True, repr=False)
class KeyCheck(RowCheck):
    """A check that pairs the rows of two sources.

    :param on: the key: a name, a list, or a dict from the source's name to the reference's.
    :param complete: also demand a source row for every row of the reference.
    """

    template_fields: ClassVar[tuple[str, ...]] = ("source", "reference", "evidence")

    reference: Any
    _: KW_ONLY
    on: Any
    complete: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(reference=as_source(self.reference), on=_name_pairs("on", self.on))

    @property
    def name(self) -> str:
        return f"{self.kind}({','.join(self.on)} -> {self.reference.name}:{','.join(self.on.values())})"

    @property
    def sources(self) -> tuple[Any, ...]:
        return self.source, self.reference


@dataclass(frozen=True, repr=False)
class ReferentialIntegrity(KeyCheck):
    """Find source rows whose key the reference lacks."""

    kind: ClassVar[str] = "referential_integrity"


@dataclass(frozen=True, kw_only=True, repr=False)
class CrossSourceConsistency(KeyCheck):
    """Find rows on whose values the two sources disagree.

    :param columns: what to compare, given like ``on``.
    :param tolerance: the largest difference that is no conflict: a number for numeric columns, a
        ``timedelta`` for dates and times, or a dict of those by column.
    """

    kind: ClassVar[str] = "cross_source_consistency"

    columns: Any
    tolerance: Tolerance | Mapping[str, Tolerance] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(columns=_name_pairs("columns", self.columns))
        by_column = self.tolerance if isinstance(self.tolerance, Mapping) else {}
        if unknown := [name for name in by_column if name not in self.columns]:
            raise ConfigError(f"tolerance names {unknown[0]!r}, which is not among the compared columns.")
        for amount in by_column.values() if by_column else listed(self.tolerance or None):
            if not isinstance(amount, Tolerance) or amount != abs(amount):
                raise ConfigError(f"A tolerance is a number or a timedelta, and not negative: {amount!r}.")


@dataclass(frozen=True, kw_only=True, repr=False)
class BatchHealth(RowCheck):
    """Judge the batch as a whole: by stated limits, and by the source's earlier batches that passed.

    :param min_rows: the fewest rows that pass. It takes the place of the learned lower limit.
    :param max_rows: the most rows that pass. It takes the place of the learned upper limit.
    :param fresh: by column, how far its newest time may lie before the end of the run's data interval.
    :param allow_repeat: let a batch pass that has the same content as another date's.
    :param learn: with False, only the stated limits count, and earlier batches do not.
    """

    kind: ClassVar[str] = "batch_health"

    min_rows: int | None = None
    max_rows: int | None = None
    fresh: Mapping[str, timedelta] | None = None
    allow_repeat: bool = False
    learn: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, rows in (("min_rows", self.min_rows), ("max_rows", self.max_rows)):
            if rows is not None and (isinstance(rows, bool) or not isinstance(rows, int) or rows < 0):
                raise ConfigError(f"{option} is a whole number from 0 up, not {rows!r}.")
        if self.max_rows is not None and (self.min_rows or 0) > self.max_rows:
            raise ConfigError(f"No batch has at least {self.min_rows} rows and at most {self.max_rows}.")
        if self.fresh is not None and not (
            isinstance(self.fresh, Mapping)
            and all(isinstance(name, str) and name for name in self.fresh)
            and all(isinstance(age, timedelta) and age >= timedelta(0) for age in self.fresh.values())
        ):
            raise ConfigError(
                f"fresh takes ages by column, such as {{'ordered': timedelta(days=1)}}, not {self.fresh!r}."
            )


def _name_pairs(option: str, names: Any) -> dict[str, str]:
    given = list(names.items()) if isinstance(names, Mapping) else [(name, name) for name in listed(names)]
    if not given or not all(isinstance(name, str) and name for pair in given for name in pair):
        raise ConfigError(f"{option} takes a name, a list of names or a dict of names, not {names!r}.")
    return dict(given)


def require_positive(**options: int | None) -> None:
    for option, value in options.items():
        if value is not None and (isinstance(value, bool) or not isinstance(value, int) or value < 1):
            raise ConfigError(f"{option} is a whole number from 1 up, not {value!r}.")
