"""One module for each kind of check: what it asks of its sources, its queries, and what it covered."""

from airflow_provider_drift.gate.steps import consistency, drift, references, validation  # noqa: F401
from airflow_provider_drift.gate.steps.base import Covered, Pass, Step

__all__ = ["Covered", "Pass", "Step"]
