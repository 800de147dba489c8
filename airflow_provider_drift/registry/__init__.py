"""Stored contracts: their versions, the proposals to change them, and what is derived from them.

Every function takes the store's ``conn_id``. Actions take ``by``, the person who acts. With ``dag_ids`` a
function sees only the contracts that one of these DAGs uses, and changes only those that no other uses.
"""

from airflow_provider_drift.contracts.diff import Change
from airflow_provider_drift.registry.catalog import (
    AUTO_ACCEPT,
    configure,
    diff,
    get_contract,
    list_contracts,
    register,
    resolve,
    show,
    versions,
)
from airflow_provider_drift.registry.propagation import derive, impact, propagate
from airflow_provider_drift.registry.proposing import get_proposal, held_runs, proposals
from airflow_provider_drift.registry.review import accept, accept_all, ignore
from airflow_provider_drift.registry.runs import set_schema
from airflow_provider_drift.registry.targets import confirm_columns, forget_table, tables
from airflow_provider_drift.registry.values import (
    Confirmation,
    Decision,
    Derivation,
    Entry,
    Held,
    HeldRun,
    Impact,
    ImpactStep,
    Partitions,
    Proposal,
    ProposalState,
    StaleError,
    Status,
    TableState,
    UnreadablePartitionsError,
    Version,
)
from airflow_provider_drift.store.values import NotFoundError, RefusedError

__all__ = [
    "AUTO_ACCEPT",
    "Change",
    "Confirmation",
    "Decision",
    "Derivation",
    "Entry",
    "Held",
    "HeldRun",
    "Impact",
    "ImpactStep",
    "NotFoundError",
    "Partitions",
    "Proposal",
    "ProposalState",
    "RefusedError",
    "StaleError",
    "Status",
    "TableState",
    "UnreadablePartitionsError",
    "Version",
    "accept",
    "accept_all",
    "configure",
    "confirm_columns",
    "derive",
    "diff",
    "forget_table",
    "get_contract",
    "get_proposal",
    "held_runs",
    "ignore",
    "impact",
    "list_contracts",
    "propagate",
    "proposals",
    "register",
    "resolve",
    "set_schema",
    "show",
    "tables",
    "versions",
]
