"""The hook behind the connection type ``drift``."""

from __future__ import annotations

from airflow.sdk import BaseHook

from airflow_provider_drift.model.errors import StoreError


class DriftStoreHook(BaseHook):
    """Lets Airflow test the store's connection. The store itself is ``airflow_provider_drift.store``."""

    conn_name_attr = "store_conn_id"
    default_conn_name = "drift_default"
    conn_type = "drift"
    hook_name = "Drift store"

    def __init__(self, store_conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.store_conn_id = store_conn_id

    def test_connection(self) -> tuple[bool, str]:
        from airflow_provider_drift.store import upgrade

        try:
            return True, f"The store is ready, at version {upgrade(conn_id=self.store_conn_id)}."
        except StoreError as error:
            return False, str(error)
