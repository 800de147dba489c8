"""The operator that fails unless derived contracts match their inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.model.errors import ConfigError, UnreachableError
from airflow_provider_drift.model.phrases import portable
from airflow_provider_drift.model.sources import Table
from airflow_provider_drift.operators.base import BaseDriftOperator, run_of
from airflow_provider_drift.operators.links import ContractLink

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_drift.registry import Entry

IMPACT_KEY, TABLES_KEY = "impact", "tables"


class SchemaPropagationOperator(BaseDriftOperator):
    """Recompute derived contracts, and fail without retry unless all are in step. It changes none.

    The graph is left in XCom under ``impact``, also when the task fails.

    :param contract: the stored contract to start from. By default, all.
    :param propose: file a proposal for each contract that would change.
    :param ask_database: have the real database describe each query that has a connection.
    :param evolve: bring the tables of the derived contracts to their latest versions. Otherwise they are
        only looked at. What was applied and what is pending is left in XCom under ``tables``.
    :param confirm: columns that may be dropped or narrowed, or a dict of them by contract.
    :param store_conn_id: the store's connection, ``drift_default`` by default.
    """

    template_fields: Sequence[str] = ("contract", "confirm", "store_conn_id")
    operator_extra_links = (ContractLink(),)

    def __init__(
        self,
        *,
        contract: str | None = None,
        propose: bool = True,
        ask_database: bool = False,
        evolve: bool = False,
        confirm: str | Sequence[str] | Mapping[str, str | Sequence[str]] = (),
        store_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.contract = contract
        self.propose = propose
        self.ask_database = ask_database
        self.evolve = evolve
        self.confirm = confirm
        self.store_conn_id = store_conn_id

    def execute(self, context: Context) -> None:
        from airflow_provider_drift import registry

        options: dict[str, Any] = {"ask_database": self.ask_database, "conn_id": self.store_conn_id}
        with self._without_retry_on(registry.NotFoundError):
            if self.propose:
                impact = registry.propagate(self.contract, by=run_of(context), **options)
            else:
                impact = registry.impact(self.contract, **options)
        context["ti"].xcom_push(key=IMPACT_KEY, value=portable(impact.to_dict()))
        if not impact.edges and not any(step.kind for step in impact.steps):
            raise AirflowFailException("No derived contract was found, so nothing was verified.")
        self.log.info("%s", impact)
        derived = [
            registry.get_contract(one.name, conn_id=self.store_conn_id) for one in impact.steps if one.kind
        ]
        with self._without_retry_on():
            self._fit_tables(derived, context)
        if not impact.in_step:
            raise AirflowFailException(f"Derived contracts are out of step with their inputs.\n{impact}")

    def _fit_tables(self, derived: Sequence[Entry], context: Context) -> None:
        """One table that fails keeps no other from being changed."""
        from airflow_provider_drift import registry
        from airflow_provider_drift.gate.options import Options
        from airflow_provider_drift.load.evolve import fit_contract
        from airflow_provider_drift.registry.runs import binding_of

        store = self.store_conn_id
        options = Options(persist=True, run=run_of(context), store_conn_id=store, cancel=self._cancel)
        fits, errors = list[dict[str, Any]](), list[Exception]()
        for entry in derived:
            binding = binding_of(entry.name, conn_id=store)
            confirm = self.confirm.get(entry.name, ()) if isinstance(self.confirm, Mapping) else self.confirm
            places = {
                (one.conn_id, one.table) for one in registry.tables(entry.name, conn_id=store) if one.seen_at
            }
            own = entry.table_conn_id or (entry.derivation and entry.derivation.conn_id)
            if entry.table and (entry.table_conn_id or all(entry.table != table for _, table in places)):
                places.add((own or None, entry.table))
            for conn_id, table in sorted(places, key=str):
                try:
                    if conn_id is None:
                        raise ConfigError(f"The table {table} of {entry.name!r} needs a table_conn_id.")
                    fit = fit_contract(
                        binding,
                        Table(table, conn_id=conn_id),
                        options,
                        evolve=self.evolve,
                        confirm=listed(confirm),
                        # A load's former target may have been dropped on purpose.
                        creates=table == entry.table,
                    )
                except (ConfigError, UnreachableError) as error:
                    self.log.warning("%s was not compared with %r: %s", table, entry.name, error)
                    errors.append(error)
                    continue
                fits.append({"contract": entry.name, "table": table, "conn_id": conn_id, **vars(fit)})
                if fit.pending:
                    self.log.warning("%s still needs:\n%s", table, "\n".join(fit.pending))
        context["ti"].xcom_push(key=TABLES_KEY, value=portable(fits))
        if self.evolve and errors:
            # An outage first, since a retry may cure it.
            raise min(errors, key=lambda error: isinstance(error, ConfigError))
        if self.evolve and not fits:
            raise ConfigError("No derived contract has a table, so nothing was evolved. Give one table=.")
