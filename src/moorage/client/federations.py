from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from moorage.client.operations import ChangingResource, OnProgress
from moorage.client.records import Federation, MemberPlan, Operation, parse
from moorage.client.templates import Charts, encode_charts


class Waiting(TypedDict, total=False):
    wait: bool
    timeout: float | None
    on_progress: OnProgress | None


class Federations(ChangingResource):
    """Long work takes `wait`, `timeout` and `on_progress`, as a cluster's does. `options` are the API's own."""

    def create(self, name: str, *, host: str, members: Sequence[str] = (), **waiting: Unpack[Waiting]) -> Federation:
        body = {"name": name, "hostcluster_id": host, "member_ids": list(members)}
        return self.get(self._start("POST", (), body, **waiting).cluster_id)

    def get(self, federation: str) -> Federation:
        return parse(Federation, self._connection.get("federations", federation))

    def update(
        self,
        federation: str,
        *,
        name: str | None = None,
        join: Sequence[str] = (),
        leave: Sequence[str] = (),
        **waiting: Unpack[Waiting],
    ) -> Federation:
        """A cluster that joins gets the federation's manifest. One that leaves keeps its workloads."""
        moves = [*(("add", cluster) for cluster in join), *(("remove", cluster) for cluster in leave)]
        patch = [{"op": verb, "path": "/member_ids", "value": cluster} for verb, cluster in moves]
        patch += [{"op": "replace", "path": "/name", "value": name}] if name else []
        return self.get(self._start("PATCH", (federation,), patch, **waiting).cluster_id)

    def delete(self, federation: str, **waiting: Unpack[Waiting]) -> Operation:
        return self._start("DELETE", (federation,), None, **waiting)

    def apply(
        self,
        federation: str,
        manifest: str,
        *,
        charts: Charts | None = None,
        options: Mapping[str, Any] | None = None,
        **waiting: Unpack[Waiting],
    ) -> Operation:
        """`options`: set, overrides, canary, members_at_once, in_window."""
        body = {"manifest": manifest, "charts": encode_charts(charts), **(options or {})}
        return self._start("POST", (federation, "actions", "apply"), body, **waiting)

    def plan(
        self, federation: str, manifest: str, *, charts: Charts | None = None, options: Mapping[str, Any] | None = None
    ) -> Sequence[MemberPlan]:
        body = {"manifest": manifest, "charts": encode_charts(charts), **(options or {})}
        return self._plan(federation, "plan", body)

    def upgrade(
        self, federation: str, template: str, *, options: Mapping[str, Any] | None = None, **waiting: Unpack[Waiting]
    ) -> Operation:
        """`options`: canary, members_at_once, in_window, soak_seconds, max_batch_size, force, rollback, timeout."""
        body = {"cluster_template": template, **(options or {})}
        return self._start("POST", (federation, "actions", "upgrade"), body, **waiting)

    def plan_upgrade(
        self, federation: str, template: str, *, options: Mapping[str, Any] | None = None
    ) -> Sequence[MemberPlan]:
        return self._plan(federation, "plan-upgrade", {"cluster_template": template, **(options or {})})

    def resume(self, federation: str, **waiting: Unpack[Waiting]) -> Operation:
        """Carry on the last rollout, which has failed or been cancelled."""
        return self._start("POST", (federation, "actions", "resume"), None, **waiting)

    def _plan(self, federation: str, action: str, body: object) -> Sequence[MemberPlan]:
        reply = self._connection.send("POST", "federations", federation, "actions", action, json=body)
        return [parse(MemberPlan, item) for item in reply.json()["members"]]

    def _start(self, method: str, path: Sequence[str], body: object, **waiting: Unpack[Waiting]) -> Operation:
        reply = self._connection.send(method, "federations", *path, json=body)
        return self._follow(reply, waiting.get("wait", True), waiting.get("timeout"), waiting.get("on_progress"))

    def list(self) -> list[Federation]:
        return [parse(Federation, item) for item in self._connection.get_all("federations", "federations", "detail")]
