"""What Airflow's provider manager reads."""

from typing import Any

from airflow_provider_drift import __version__
from airflow_provider_drift.model.errors import ConfigError

# The [drift] section: name, type, default and meaning. An argument of an operator comes first.
SETTINGS = [
    ("samples", "integer", "20", "How many offending rows each issue shows."),
    ("memory_limit", "string", "", "For one gate, such as 2GB. By default 1 GiB, or half the container's."),
    ("threads", "integer", "", "For one gate. By default the usable cores, at most 8."),
    ("ui_store_conn_id", "string", "", "The store that the web pages show. By default drift_default."),
]


def setting(name: str, given: Any) -> Any:
    from airflow.sdk.configuration import conf

    type_, default = next((type_, default) for known, type_, default, _ in SETTINGS if known == name)
    value = given if given is not None else conf.get("drift", name, fallback=default) or default or None
    if type_ != "integer" or not isinstance(value, str):
        return value
    if not value.strip().isdecimal():
        raise ConfigError(f"[drift] {name} is a whole number, not {value!r}.")
    return int(value)


def gate_settings(**given: Any) -> dict[str, Any]:
    """The options of a run of checks that the configuration can set."""
    return {name: setting(name, given.get(name)) for name in ("samples", "memory_limit", "threads")}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-drift",
        "name": "Drift",
        "description": "A gate that stops schema drift, bad values, orphans and conflicts before the load.",
        "versions": [__version__],
        "integrations": [{"integration-name": "Drift", "tags": ["software"]}],
        "config": {
            "drift": {
                "description": "Defaults for the gates of airflow-provider-drift.",
                "options": {
                    name: {
                        "description": meaning,
                        "version_added": "0.1.0",
                        "type": type_,
                        "example": None,
                        "default": default,
                    }
                    for name, type_, default, meaning in SETTINGS
                },
            }
        },
        "connection-types": [
            {
                "connection-type": "drift",
                "hook-name": "Drift store",
                "hook-class-name": "airflow_provider_drift.hook.DriftStoreHook",
                "ui-field-behaviour": {
                    "hidden-fields": [],
                    "relabeling": {"schema": "Database name", "host": "Host, or the path of a SQLite file"},
                },
                "conn-fields": {
                    "backend": {
                        "label": "Database system",
                        "description": "Where issues and contracts are kept. mysql also serves MariaDB.",
                        "schema": {
                            "type": "string",
                            "enum": ["postgres", "mysql", "sqlite"],
                            "default": "postgres",
                        },
                    }
                },
            }
        ],
        "extra-links": [
            f"airflow_provider_drift.operators.links.{name}"
            for name in ("ReportLink", "IssuesLink", "ContractLink")
        ],
        "task-decorators": [
            {"name": "drift_gate", "class-name": "airflow_provider_drift.operators.decorator.drift_gate_task"}
        ],
        "sensors": [
            {"integration-name": "Drift", "python-modules": ["airflow_provider_drift.sensors.drift"]}
        ],
        "triggers": [
            {"integration-name": "Drift", "python-modules": ["airflow_provider_drift.triggers.condition"]}
        ],
        "operators": [
            {
                "integration-name": "Drift",
                "python-modules": [
                    "airflow_provider_drift.operators.gate",
                    "airflow_provider_drift.operators.load",
                    "airflow_provider_drift.operators.propagation",
                    "airflow_provider_drift.operators.recheck",
                ],
            }
        ],
    }
