"""What Airflow's provider manager reads."""

from typing import Any

from airflow_provider_drift import __version__


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-drift",
        "name": "Drift",
        "description": "A gate that stops schema drift, bad values, orphans and conflicts before the load.",
        "versions": [__version__],
        "integrations": [{"integration-name": "Drift", "tags": ["software"]}],
        "operators": [
            {"integration-name": "Drift", "python-modules": ["airflow_provider_drift.operators.gates"]}
        ],
    }
