"""How this Airflow is set up."""

from __future__ import annotations

import os
import re
from pathlib import Path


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
