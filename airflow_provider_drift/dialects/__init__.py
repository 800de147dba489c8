"""What differs between SQL engines."""

from importlib import import_module
from pkgutil import iter_modules

from airflow_provider_drift.dialects.base import Dialect


def dialect_for(conn_type: str) -> Dialect | None:
    """For a database without a driver of ours. A module here offers its dialects in ``BY_CONN_TYPE``."""
    modules = (import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__))
    offers = (getattr(module, "BY_CONN_TYPE", {}) for module in modules)
    return next((offer[conn_type] for offer in offers if conn_type in offer), None)
