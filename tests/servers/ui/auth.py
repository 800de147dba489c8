"""Airflow's simple auth manager has no permissions for single DAGs. This one gives two users some."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

ROLES = {"ada": "admin", "bob": "admin", "viewer": "viewer", "limited": "user", "mixed": "user"}
PASSWORD = "not-a-secret"
# By user and method. These users have no other DAG.
GRANTS = {
    "limited": dict.fromkeys(("GET", "PUT"), frozenset({"shipments", "drift_recheck__shipments"})),
    "mixed": {"GET": {"shipments", "orders"}, "PUT": {"shipments"}},
}


class DagAuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        if user.username in GRANTS and details and details.id:
            return details.id in GRANTS[user.username]["GET" if method == "GET" else "PUT"]
        return super().is_authorized_dag(
            method=method, user=user, access_entity=access_entity, details=details
        )
