from moorage.client.connection import Resource
from moorage.client.records import Due, Schedule, parse


class Schedules(Resource):
    def get(self, cluster: str) -> Schedule:
        return parse(Schedule, self._connection.get("clusters", cluster, "schedule"))

    def update(self, cluster: str, **fields: str | int | None) -> Schedule:
        """`fields` are those of `Schedule`. None turns one off."""
        return parse(Schedule, self._call("PATCH", "clusters", cluster, "schedule", json=fields))

    def upgrade(self, cluster: str, template: str, **options: str | int | bool | None) -> Due:
        """In the next maintenance window. `options`: nodegroup, max_batch_size, force, rollback, timeout."""
        body = {"cluster_template": template, **options}
        return parse(Due, self._call("PUT", "clusters", cluster, "schedule", "upgrade", json=body))

    def cancel_upgrade(self, cluster: str) -> None:
        """One that is still waiting for its window."""
        self._connection.send("DELETE", "clusters", cluster, "schedule", "upgrade")

    def due(self, cluster: str | None = None) -> list[Due]:
        """What Moorage will do by itself, the soonest first."""
        found = self._connection.get("maintenance", **({"cluster": cluster} if cluster else {}))
        return [parse(Due, item) for item in found["due"]]
