"""Finding the contract that a source names, in the store or in a file."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from airflow_provider_drift.contracts.load import is_stored_name
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.model.stored import Baseline, Binding, Stored, baseline_of

if TYPE_CHECKING:
    from airflow_provider_drift.gate.options import Options


def is_in_store(declared: Any) -> bool:
    return is_stored_name(declared) or isinstance(declared, Stored | Baseline)


def baseline_name(declared: Baseline, source: Source, options: Options) -> str:
    """The name under which a source's baseline is stored.

    It stays the same wherever the batches lie. A source of the same name in another DAG keeps its own
    baseline.
    """
    name = options.secrets.hide(source.lasting_name)
    if declared.name or options.run is None:
        return declared.name or baseline_of(name, source.conn_id)
    from airflow_provider_drift.store import former_names, own_baseline

    former: list[str] = []
    if source.bundle:
        # 0.1.0 left the folder of the bundle in a default name.
        names = former_names(name, dag_id=options.run.dag_id, conn_id=options.store_conn_id)
        former = [baseline_of(one, source.conn_id) for one in (source.bundle + name, *names)]
    return own_baseline(
        [*former, baseline_of(name, source.conn_id)],
        baseline_of(name, source.conn_id, options.run.dag_id),
        dag_id=options.run.dag_id,
        source_key=source.key(options.secrets.hide),
        conn_id=options.store_conn_id,
    )


def stored_binding(declared: Any, source: Source, options: Options) -> Binding | None:
    """None for a baseline that is yet to be recorded. If the store is down this raises: nothing is cached."""
    from airflow_provider_drift import registry
    from airflow_provider_drift.registry.runs import binding_of

    is_baseline = isinstance(declared, Baseline)
    try:
        wanted = Stored(baseline_name(declared, source, options)) if is_baseline else declared
        return binding_of(wanted, conn_id=options.store_conn_id)
    except registry.NotFoundError as error:
        if is_baseline:
            return None
        raise ContractError(str(error)) from None


def file_binding(declared: Any, contract: Contract, options: Options) -> Binding | None:
    """Bind a contract to its file, so that drift can propose an edit. None unless the run is recorded."""
    is_path = isinstance(declared, os.PathLike) or (
        isinstance(declared, str) and not re.search(r"\n|\A\s*\{", declared)
    )
    if not (options.persist and is_path):
        return None
    from airflow_provider_drift.contracts.odcs.reader import file_of

    given, path = file_of(os.fspath(declared), options.base_dir)
    name = f"{given if re.search(r'[/.]', given) else f'./{given}'}#{contract.name}"
    return Binding(name, contract, file=str(path), file_text=path.read_bytes().decode())
