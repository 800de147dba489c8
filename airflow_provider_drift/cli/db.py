"""``airflow-drift db``: creates or upgrades the store."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from airflow_provider_drift.cli.arguments import add_command, add_group
from airflow_provider_drift.cli.output import Printer


def register(commands: Any) -> None:
    add_command(add_group(commands, "db", "Look after the store."), "upgrade", upgrade)


def upgrade(arguments: Namespace, output: Printer) -> None:
    """Create the store's tables, or bring them up to date."""
    from airflow_provider_drift import store

    version = store.upgrade(conn_id=arguments.conn_id)
    output.result({"version": version}, f"The store is at version {version}.")
