"""The declaration of a load, and the checks that it stands for."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

from airflow_provider_drift.model.checks import Check, Column, DatatypeValidation, Load, SchemaDrift, Split
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError
from airflow_provider_drift.model.sources import Source, Table, as_source


@dataclass(frozen=True)
class LoadTask:
    """:param source: what to load. Without a contract, the target table is its contract.

    :param target: a table in PostgreSQL, MariaDB, MySQL or SQLite.
    :param mode: ``"append"``; ``"merge"``, by the target's key; or ``"replace"``, of the rows that the
        target's ``where`` selects, or of all.
    :param checks: further checks that must pass.
    :param sources: further sources to check against their contracts, such as those that the source refers to.
    :param split: sets bad rows aside and loads the rest.
    :param columns: as in ``DatatypeValidation``. The table gets what a transform makes.
    :param evidence: a file to write every offending row to.
    :param allow_empty: let a source with no rows pass.
    :param allow_repeat: append a batch although an earlier run has loaded the same content.
    :param evolve: first create the table, or apply the contract's accepted changes to it.
    :param confirm: the columns that ``evolve`` may drop or narrow.
    """

    source: Any
    target: Table
    _: KW_ONLY
    mode: str = "append"
    checks: Any = ()
    sources: Any = ()
    split: Any = None
    columns: Any = None
    evidence: Any = None
    allow_empty: bool = False
    allow_repeat: bool = False
    evolve: bool = False
    confirm: Any = ()

    def __post_init__(self) -> None:
        if not isinstance(self.target, Table) or self.target.contract is not None:
            raise ConfigError("target takes Table(name, conn_id=...). A contract belongs to the source.")
        if self.target.where is not None and self.mode != "replace":
            raise ConfigError("The target's where= selects the rows to replace, so it needs mode='replace'.")
        object.__setattr__(self, "confirm", listed(self.confirm))
        load = self.planned()[0]
        if self.evolve and load.source.contract is None:
            raise ConfigError("evolve=True fits the table to a contract, so the source needs one.")
        if isinstance(rejected := load.split.rejected, Table):
            if rejected.conn_id != self.target.conn_id or rejected.table == self.target.table:
                raise ConfigError(
                    "Rejects are written with the batch, to another table of the target's conn_id."
                )
            if self.loads_rejects and self.mode == "replace":
                raise ConfigError("Former rejects are only part of a batch, so they cannot replace rows.")

    @property
    def _source(self) -> Source:
        source: Source = as_source(self.source)
        return source

    @property
    def _given(self) -> DatatypeValidation | None:
        """A validation of the source among ``checks``. What it writes or transforms is what must load."""
        own = (
            one
            for one in listed(self.checks)
            if type(one) is DatatypeValidation and one.source == self._source
        )
        return next((one for one in own if one.split or one.columns), None)

    @property
    def _split(self) -> Split:
        split = self.split or (self._given and self._given.split) or Split()
        return Split(**split) if isinstance(split, dict) else split

    @property
    def loads_rejects(self) -> bool:
        source, rejected = self._source, self._split.rejected
        if not (isinstance(source, Table) and isinstance(rejected, Table)):
            return False
        return (source.table, source.conn_id) == (rejected.table, rejected.conn_id)

    def planned(self) -> tuple[Load, list[Check], list[Source]]:
        """The load's own check, all checks with that one last, and the sources whose contracts imply more."""
        source, given, split = self._source, self._given, self._split
        checks: list[Check] = [
            replace(given, split=None) if given and one is given else one for one in listed(self.checks)
        ]
        if any(getattr(one, "split", None) and one.source == source for one in checks):
            raise ConfigError("A load has one split, since its good rows are those that are written.")
        if self.loads_rejects and (split.max_rejected_rows, split.max_rejected_share) == (None, None):
            split = replace(split, max_rejected_share=1)
        shared = {"allow_empty": self.allow_empty, "evidence": self.evidence}
        own = DatatypeValidation(source, columns=self.columns, **shared)
        sources = list(map(as_source, listed(self.sources)))
        if source.contract is not None:
            sources.insert(0, source)
            checks += (
                [SchemaDrift(source, allow_empty=True)] if self.allow_empty and not self.loads_rejects else []
            )
            checks += [own] if own != DatatypeValidation(source) else []
        elif typed := {name: column for name, column in (own.columns or {}).items() if column.type}:
            checks.append(replace(own, inherit="none", columns=typed))
        columns = {**((given and given.columns) or {}), **(own.columns or {})}
        transforms = {name: Column(transform=one.transform) for name, one in columns.items() if one.transform}
        load = Load(
            source, inherit=self.target, mode=self.mode, split=split, columns=transforms or None, **shared
        )
        return load, [*checks, load], sources


LOAD_OPTIONS = tuple(field.name for field in fields(LoadTask) if field.kw_only)
