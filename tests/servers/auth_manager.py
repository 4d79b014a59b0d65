"""An auth manager that gives rights for single DAGs, as FAB and Keycloak do."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

READ, EDIT = {"GET"}, {"GET", "PUT", "POST"}
RIGHTS = {"analyst": {"stage": EDIT}, "auditor": {"parcelflow_housekeeping": READ, "stage": READ}}
"""Other users have the rights of their role."""


class PerDagAuthManager(SimpleAuthManager):
    calls = 0
    """How often it would have asked its server."""

    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        self.calls += 1
        return self._allows(method, user, details and details.id)

    def filter_authorized_dag_ids(self, *, dag_ids, user, method="GET", team_name=None):
        self.calls += 1
        return {dag_id for dag_id in dag_ids if self._allows(method, user, dag_id)}

    def _allows(self, method, user, dag_id):
        if user.username not in RIGHTS:
            return super().is_authorized_dag(method=method, user=user)
        return method in (RIGHTS[user.username].get(dag_id, ()) if dag_id else READ)
