"""One module for each kind of check: what it asks of its sources, its queries, and what it covered."""

from importlib import import_module
from pkgutil import iter_modules

from airflow_provider_drift.gate.steps.base import Covered, Pass, Step

# Importing a module registers its step, and the check that it may declare.
for _found in iter_modules(__path__):
    import_module(f"{__name__}.{_found.name}")

__all__ = ["Covered", "Pass", "Step"]
