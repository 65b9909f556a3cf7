from moorage.client.connection import Resource
from moorage.client.errors import ApiError
from moorage.client.records import Quota, parse

_RESOURCE = "Cluster"


class Quotas(Resource):
    """A project is given by its id. A built-in one may be given by name."""

    def get(self, project: str) -> Quota:
        """The stored quota, or else the default."""
        return parse(Quota, self._connection.get("quotas", project, _RESOURCE))

    def set(self, project: str, hard_limit: int) -> Quota:
        body = {"project_id": project, "resource": _RESOURCE, "hard_limit": hard_limit}
        try:
            return parse(Quota, self._call("POST", "quotas", json=body))
        except ApiError as error:
            if error.status != 409:
                raise
        return parse(Quota, self._call("PATCH", "quotas", project, _RESOURCE, json=body))

    def delete(self, project: str) -> None:
        self._connection.send("DELETE", "quotas", project, _RESOURCE)

    def list(self) -> list[Quota]:
        return [parse(Quota, item) for item in self._connection.get_all("quotas", "quotas", all_tenants=True)]
