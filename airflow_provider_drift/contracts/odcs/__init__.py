"""The Open Data Contract Standard, in which contracts are kept as files."""

from airflow_provider_drift.contracts.odcs.reader import read_odcs
from airflow_provider_drift.contracts.odcs.writer import write_odcs

__all__ = ["read_odcs", "write_odcs"]
