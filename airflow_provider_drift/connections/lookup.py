"""Finding a connection in this Airflow, and keeping its secrets out of messages."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow_provider_drift import compat
from airflow_provider_drift.model.errors import ConfigError, DriftError, UnreachableError
from airflow_provider_drift.model.issue import MASK
from airflow_provider_drift.model.secrets import Secrets, is_secret_name

# Kept from earlier lookups: the outage that a message reports may also have taken the secrets backend.
_secrets: defaultdict[str, set[str]] = defaultdict(set)


def airflow_home() -> Path:
    return Path(os.path.expandvars(os.environ.get("AIRFLOW_HOME", "~/airflow"))).expanduser()


def remote_executor() -> str | None:
    """Name a configured executor that runs tasks on other machines."""
    from airflow.sdk.configuration import conf

    # These executors tell their own workers that the executor is the local one.
    if os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD"):
        return "KubernetesExecutor"
    if os.environ.get("AIRFLOW_IS_EXECUTOR_CONTAINER"):
        return "a container executor"
    # An entry may carry a team, an alias and a module: "team=alias:module.Class".
    entries = re.split(r"[,;]", conf.get("core", "executor", fallback="") or "")
    names = (re.split(r"[=:.]", entry)[-1].strip() for entry in entries)
    return next((name for name in names if name not in ("", "LocalExecutor")), None)


def find_connection(conn_id: str, *, ask_metadata_database: bool = False) -> Any | None:
    """Return Airflow's connection, or None if it is certain that there is none.

    :param ask_metadata_database: also look where only Airflow's own servers do, so that a script beside
        them finds what was entered in the UI.
    """
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        try:
            found = Connection.get(conn_id)
        except AirflowNotFoundException:
            # Only Airflow's own lookup knows the task's team, and masks the secrets in the log.
            found = Connection.get(conn_id) if compat.some_backend_has(conn_id) else None
        if found is None and ask_metadata_database and not compat.is_supervised():
            found = compat.connection_in_metadata_database(conn_id)
    except compat.UnsupportedAirflowError:
        raise
    except Exception as error:
        # The text of the error may quote the connection, whose secrets we then cannot know.
        raise UnreachableError(
            f"The connection {conn_id!r} could not be looked up ({type(error).__name__}). "
            "Check that it is well formed, and that Airflow's API server and secrets backend answer."
        ) from None
    if found is not None:
        _secrets[conn_id].update(_secret_values({"password": found.password, "extra": found.extra}))
    return found


def require_connection(conn_id: str) -> Any:
    if (found := find_connection(conn_id)) is None:
        raise not_defined(conn_id)
    return found


def not_defined(conn_id: str) -> ConfigError:
    return ConfigError(
        f"The connection {conn_id!r} is not defined. Add it, or set AIRFLOW_CONN_{conn_id.upper()}."
    )


def without_secrets(text: str, conn_id: str | None) -> str:
    """Mask a connection's password and secret extras, and the password of any URL, in a message."""
    if conn_id and conn_id not in _secrets:
        with suppress(DriftError):
            find_connection(conn_id)
    text = Secrets(_secrets.get(conn_id or "", ())).hide(text)
    return re.sub(r"(?<=://)([^/:@\s]*):[^/\s]*@", rf"\1:{MASK}@", text)


def _secret_values(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from _secret_values(inner, str(inner_name))
    elif isinstance(value, list):
        for inner in value:
            yield from _secret_values(inner, name)
    elif value and not isinstance(value, bool):
        if is_secret_name(name, in_connection=True):
            yield str(value)
        if str(value).lstrip().startswith("{"):
            with suppress(ValueError):
                yield from _secret_values(json.loads(value))
