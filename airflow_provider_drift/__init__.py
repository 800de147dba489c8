"""An Airflow gate for schema drift, bad values, orphans and conflicts.

Names load on first use, so that declaring a gate in a DAG file imports no engine.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from airflow_provider_drift.gate.manifest import changed_files as changed_files
    from airflow_provider_drift.gate.manifest import checked_files as checked_files
    from airflow_provider_drift.gate.recheck import recheck as recheck
    from airflow_provider_drift.gate.run import run_checks as run_checks
    from airflow_provider_drift.model.checks import Column as Column
    from airflow_provider_drift.model.checks import CrossSourceConsistency as CrossSourceConsistency
    from airflow_provider_drift.model.checks import DatatypeValidation as DatatypeValidation
    from airflow_provider_drift.model.checks import ReferentialIntegrity as ReferentialIntegrity
    from airflow_provider_drift.model.checks import SchemaDrift as SchemaDrift
    from airflow_provider_drift.model.checks import Split as Split
    from airflow_provider_drift.model.contract import Contract as Contract
    from airflow_provider_drift.model.contract import Relationship as Relationship
    from airflow_provider_drift.model.errors import ConfigError as ConfigError
    from airflow_provider_drift.model.errors import ContractError as ContractError
    from airflow_provider_drift.model.errors import DriftError as DriftError
    from airflow_provider_drift.model.issue import Issue as Issue
    from airflow_provider_drift.model.issue import IssueKind as IssueKind
    from airflow_provider_drift.model.issue import Severity as Severity
    from airflow_provider_drift.model.lakes import Delta as Delta
    from airflow_provider_drift.model.lakes import Iceberg as Iceberg
    from airflow_provider_drift.model.report import Report as Report
    from airflow_provider_drift.model.sources import Files as Files
    from airflow_provider_drift.model.spark import Spark as Spark
    from airflow_provider_drift.model.stored import Baseline as Baseline
    from airflow_provider_drift.model.stored import Stored as Stored
    from airflow_provider_drift.model.tables import Query as Query
    from airflow_provider_drift.model.tables import Table as Table
    from airflow_provider_drift.model.topics import Topic as Topic
    from airflow_provider_drift.operators.gates import (
        CrossSourceConsistencyOperator as CrossSourceConsistencyOperator,
    )
    from airflow_provider_drift.operators.gates import (
        DatatypeValidationOperator as DatatypeValidationOperator,
    )
    from airflow_provider_drift.operators.gates import DriftGateOperator as DriftGateOperator
    from airflow_provider_drift.operators.gates import (
        ReferentialIntegrityOperator as ReferentialIntegrityOperator,
    )
    from airflow_provider_drift.operators.gates import SchemaDriftOperator as SchemaDriftOperator
    from airflow_provider_drift.operators.propagation import (
        SchemaPropagationOperator as SchemaPropagationOperator,
    )
    from airflow_provider_drift.operators.rechecking import recheck_dag as recheck_dag
    from airflow_provider_drift.sensors.drift import ContractAcceptedSensor as ContractAcceptedSensor
    from airflow_provider_drift.sensors.drift import NoOpenIssuesSensor as NoOpenIssuesSensor
    from airflow_provider_drift.sensors.drift import SchemaChangedSensor as SchemaChangedSensor
    from airflow_provider_drift.sensors.drift import SchemaMatchesSensor as SchemaMatchesSensor

_EXPORTS = {
    "gate.manifest": ["changed_files", "checked_files"],
    "gate.recheck": ["recheck"],
    "gate.run": ["run_checks"],
    "model.checks": [
        "Column",
        "CrossSourceConsistency",
        "DatatypeValidation",
        "ReferentialIntegrity",
        "SchemaDrift",
        "Split",
    ],
    "model.contract": ["Contract", "Relationship"],
    "model.errors": ["ConfigError", "ContractError", "DriftError"],
    "model.issue": ["CRITICAL", "MINIMAL", "WARNING", "Issue", "IssueKind", "Severity"],
    "model.lakes": ["Delta", "Iceberg"],
    "model.report": ["Report"],
    "model.sources": ["Files"],
    "model.spark": ["Spark"],
    "model.stored": ["Baseline", "Stored"],
    "model.topics": ["Topic"],
    "model.tables": ["Query", "Table"],
    "operators.gates": [
        "CrossSourceConsistencyOperator",
        "DatatypeValidationOperator",
        "DriftGateOperator",
        "ReferentialIntegrityOperator",
        "SchemaDriftOperator",
    ],
    "operators.propagation": ["SchemaPropagationOperator"],
    "operators.rechecking": ["recheck_dag"],
    "sensors.drift": [
        "ContractAcceptedSensor",
        "NoOpenIssuesSensor",
        "SchemaChangedSensor",
        "SchemaMatchesSensor",
    ],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
