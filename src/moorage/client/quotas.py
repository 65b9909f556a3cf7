from moorage.client.connection import Connection
from moorage.client.errors import ApiError
from moorage.client.records import Quota, parse

_RESOURCE = "Cluster"


class Quotas:
    """A project is given by its id. A built-in one may be given by name."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, project: str) -> Quota:
        """The stored quota, or else the default."""
        return parse(Quota, self._connection.get("quotas", project, _RESOURCE))

    def set(self, project: str, hard_limit: int) -> Quota:
        body = {"project_id": project, "resource": _RESOURCE, "hard_limit": hard_limit}
        try:
            return parse(Quota, self._connection.send("POST", "quotas", json=body).json())
        except ApiError as error:
            if error.status != 409:
                raise
        return parse(Quota, self._connection.send("PATCH", "quotas", project, _RESOURCE, json=body).json())

    def delete(self, project: str) -> None:
        self._connection.send("DELETE", "quotas", project, _RESOURCE)

    def list(self) -> list[Quota]:
        return [parse(Quota, item) for item in self._connection.get_all("quotas", "quotas", all_tenants=True)]
