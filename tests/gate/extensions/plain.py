"""A dialect: just enough of SQLite's to compare text."""

from airflow_provider_drift.dialects.base import Dialect

OPERATIONS = {"exact": ":x COLLATE BINARY", "text_of": "CAST(:x AS TEXT)", "characters": "LENGTH(:x)"}
BY_CONN_TYPE = {"sqlite": Dialect("sqlite", {}, OPERATIONS, verbatim=True)}
