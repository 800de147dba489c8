"""Which migration a store has reached, and taking it to the last."""

from __future__ import annotations

import logging
import threading
from pathlib import Path

import sqlalchemy as sa

from airflow_provider_drift.model.errors import StoreError

VERSION_TABLE = "drift_version"
# Oldest first. With these at hand, a store that is up to date needs no import of Alembic.
REVISIONS = ("0001", "0002", "0003", "0004")
MIGRATIONS = Path(__file__).with_name("migrations")

# Alembic keeps the running migration in module globals.
_migrating = threading.Lock()


def is_current(connection: sa.Connection) -> bool:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return False
    revision = connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))
    if revision is not None and revision not in REVISIONS:
        raise StoreError(
            f"The store is at version {revision}, written by a newer release; this one knows up to "
            f"{REVISIONS[-1]}. Upgrade airflow-provider-drift here. Nothing was changed."
        )
    return bool(revision == REVISIONS[-1])


def migrate(connection: sa.Connection) -> None:
    """Apply what is missing. The caller holds the store's write lock."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    # Airflow logs to standard output, where Alembic's chatter would land amid a command's JSON.
    chatter = logging.getLogger("alembic.runtime.migration")
    with _migrating:
        level = chatter.level
        chatter.setLevel(logging.WARNING)
        try:
            command.upgrade(config, "head")
        finally:
            chatter.setLevel(level)
