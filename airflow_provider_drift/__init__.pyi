from airflow_provider_drift.gate.manifest import changed_files as changed_files
from airflow_provider_drift.gate.manifest import checked_files as checked_files
from airflow_provider_drift.gate.recheck import recheck as recheck
from airflow_provider_drift.gate.run import run_checks as run_checks
from airflow_provider_drift.model.checks import BatchHealth as BatchHealth
from airflow_provider_drift.model.checks import Column as Column
from airflow_provider_drift.model.checks import CrossSourceConsistency as CrossSourceConsistency
from airflow_provider_drift.model.checks import DatatypeValidation as DatatypeValidation
from airflow_provider_drift.model.checks import ReferentialIntegrity as ReferentialIntegrity
from airflow_provider_drift.model.checks import SchemaDrift as SchemaDrift
from airflow_provider_drift.model.checks import Split as Split
from airflow_provider_drift.model.contract import Contract as Contract
from airflow_provider_drift.model.contract import Relationship as Relationship
from airflow_provider_drift.model.errors import BlockedError as BlockedError
from airflow_provider_drift.model.errors import ConfigError as ConfigError
from airflow_provider_drift.model.errors import ContractError as ContractError
from airflow_provider_drift.model.errors import DriftError as DriftError
from airflow_provider_drift.model.errors import UnreachableError as UnreachableError
from airflow_provider_drift.model.frames import Frame as Frame
from airflow_provider_drift.model.issue import CRITICAL as CRITICAL
from airflow_provider_drift.model.issue import MINIMAL as MINIMAL
from airflow_provider_drift.model.issue import WARNING as WARNING
from airflow_provider_drift.model.issue import Issue as Issue
from airflow_provider_drift.model.issue import IssueKind as IssueKind
from airflow_provider_drift.model.issue import Severity as Severity
from airflow_provider_drift.model.report import Report as Report
from airflow_provider_drift.model.rule import Rule as Rule
from airflow_provider_drift.model.sources import Delta as Delta
from airflow_provider_drift.model.sources import Files as Files
from airflow_provider_drift.model.sources import Iceberg as Iceberg
from airflow_provider_drift.model.sources import Query as Query
from airflow_provider_drift.model.sources import Table as Table
from airflow_provider_drift.model.sources import Topic as Topic
from airflow_provider_drift.model.spark import Spark as Spark
from airflow_provider_drift.model.stored import Baseline as Baseline
from airflow_provider_drift.model.stored import Stored as Stored
from airflow_provider_drift.operators.gate import BatchHealthOperator as BatchHealthOperator
from airflow_provider_drift.operators.gate import (
    CrossSourceConsistencyOperator as CrossSourceConsistencyOperator,
)
from airflow_provider_drift.operators.gate import DatatypeValidationOperator as DatatypeValidationOperator
from airflow_provider_drift.operators.gate import DriftGateOperator as DriftGateOperator
from airflow_provider_drift.operators.gate import (
    ReferentialIntegrityOperator as ReferentialIntegrityOperator,
)
from airflow_provider_drift.operators.gate import SchemaDriftOperator as SchemaDriftOperator
from airflow_provider_drift.operators.propagation import (
    SchemaPropagationOperator as SchemaPropagationOperator,
)
from airflow_provider_drift.operators.recheck import recheck_dag as recheck_dag
from airflow_provider_drift.sensors.drift import ContractAcceptedSensor as ContractAcceptedSensor
from airflow_provider_drift.sensors.drift import NoOpenIssuesSensor as NoOpenIssuesSensor
from airflow_provider_drift.sensors.drift import SchemaChangedSensor as SchemaChangedSensor
from airflow_provider_drift.sensors.drift import SchemaMatchesSensor as SchemaMatchesSensor

__version__: str
from airflow_provider_drift.load.run import run_load as run_load
from airflow_provider_drift.operators.load import DriftLoadOperator as DriftLoadOperator
