from collections.abc import Mapping, Sequence

from moorage.client import patches
from moorage.client.operations import ChangingResource, OnProgress
from moorage.client.records import NodeGroup, Operation, parse

Taints = Sequence[Mapping[str, str]]


class NodeGroups(ChangingResource):
    """A taint is a map of `key`, `effect` and perhaps `value`. A group is resized by `clusters.resize`."""

    def create(
        self,
        cluster: str,
        name: str,
        *,
        node_count: int = 1,
        role: str = "worker",
        flavor_id: str | None = None,
        min_node_count: int = 0,
        max_node_count: int | None = None,
        labels: Mapping[str, str] | None = None,
        node_labels: Mapping[str, str] | None = None,
        node_taints: Taints = (),
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
        **fields: str | int | bool | None,
    ) -> NodeGroup:
        """`fields` are any of the API's other fields, such as `merge_labels`."""
        body = {
            "name": name,
            "node_count": node_count,
            "role": role,
            "flavor_id": flavor_id,
            "min_node_count": min_node_count,
            "max_node_count": max_node_count,
            **_plain(labels, node_labels, node_taints),
            **fields,
        }
        reply = self._connection.send("POST", "clusters", cluster, "nodegroups", json=body)
        operation = self._follow(reply, wait, timeout, on_progress)
        return self.get(operation.cluster_id, reply.json()["uuid"])

    def get(self, cluster: str, nodegroup: str) -> NodeGroup:
        return parse(NodeGroup, self._connection.get("clusters", cluster, "nodegroups", nodegroup))

    def update(
        self,
        cluster: str,
        nodegroup: str,
        *,
        min_node_count: int | None = None,
        max_node_count: int | None = None,
        labels: Mapping[str, str] | None = None,
        set_labels: Mapping[str, str] | None = None,
        remove_labels: Sequence[str] = (),
        node_labels: Mapping[str, str] | None = None,
        node_taints: Taints | None = None,
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> NodeGroup:
        """A map or a list replaces the old one whole. A `max_node_count` of 0 means no limit."""
        fields = {"min_node_count": min_node_count, "max_node_count": max_node_count}
        patch = patches.build({**fields, **_plain(labels, node_labels, node_taints)}, set_labels, remove_labels)
        reply = self._connection.send("PATCH", "clusters", cluster, "nodegroups", nodegroup, json=patch)
        return self.get(self._follow(reply, wait, timeout, on_progress).cluster_id, nodegroup)

    def delete(
        self,
        cluster: str,
        nodegroup: str,
        *,
        wait: bool = True,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Operation:
        reply = self._connection.send("DELETE", "clusters", cluster, "nodegroups", nodegroup)
        return self._follow(reply, wait, timeout, on_progress)

    def list(self, cluster: str) -> list[NodeGroup]:
        groups = self._connection.get_all("nodegroups", "clusters", cluster, "nodegroups")
        return [parse(NodeGroup, group) for group in groups]


def _plain(
    labels: Mapping[str, str] | None, node_labels: Mapping[str, str] | None, taints: Taints | None
) -> dict[str, object]:
    return {
        "labels": None if labels is None else dict(labels),
        "node_labels": None if node_labels is None else dict(node_labels),
        "node_taints": None if taints is None else [dict(taint) for taint in taints],
    }
