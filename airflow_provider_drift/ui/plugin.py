"""The Airflow plugin. Every task and scheduler loads it, so the web app is imported on its first request."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk.plugins_manager import AirflowPlugin

from airflow_provider_drift.operators.links import MOUNT, RUN_TAB, TASK_TAB, url_prefix

if TYPE_CHECKING:
    from starlette.types import Receive, Scope, Send

# A request holds one of the server's 40 threads, and needs a second to call Airflow's API. With all of
# them held, by such calls or by a store that hangs, Airflow itself would stop answering.
CONCURRENT_REQUESTS = 12
GATES = [
    "BatchHealthOperator",
    "CrossSourceConsistencyOperator",
    "DatatypeValidationOperator",
    "DriftGateOperator",
    "ReferentialIntegrityOperator",
    "SchemaDriftOperator",
    "@task.drift_gate",
]


class DriftApp:
    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import anyio

        from airflow_provider_drift.ui.app import create_app

        return create_app(), anyio.Semaphore(CONCURRENT_REQUESTS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, turn = self._loaded
        async with turn:
            await app({**scope, "airflow_app": scope["app"]}, receive, send)


def _view(name: str, destination: str, route: str, page: str) -> Any:
    # Without a leading slash, an address also holds under the prefix of a base URL.
    home = MOUNT.removeprefix("/")
    return {
        "name": name,
        "destination": destination,
        "url_route": route,
        "href": f"{home}/{page}",
        "icon": f"{home}/static/icon.svg",
    }


class DriftPlugin(AirflowPlugin):
    name = "drift"
    fastapi_apps: Any = [{"name": "Drift", "url_prefix": MOUNT, "app": DriftApp()}]  # noqa: RUF012
    external_views: Any = [  # noqa: RUF012
        _view("Drift", "nav", "drift", "") | {"nav_top_level": True},
        _view("Drift report", "dag_run", RUN_TAB, "run?dag_id={DAG_ID}&run_id={RUN_ID}"),
        _view(
            "Drift report",
            "task_instance",
            TASK_TAB,
            "run?dag_id={DAG_ID}&run_id={RUN_ID}&task_id={TASK_ID}&map_index={MAP_INDEX}",
        ),
    ]
    # On a narrow screen the tab is folded into a menu. Airflow 3.3 has no such buttons, and ignores this.
    ui_actions: Any = [  # noqa: RUF012
        {
            "name": "Why it is blocked",
            "destination": "task_instance",
            "action_type": "link",
            "href": f"{url_prefix()}/dags/{{DAG_ID}}/runs/{{RUN_ID}}/plugin/{RUN_TAB}",
            "icon": f"{url_prefix()}{MOUNT}/static/icon.svg",
            "applies_to": {"state": ["failed"], "operator_name": GATES},
        }
    ]
