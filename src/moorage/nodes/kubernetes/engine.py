"""Kubernetes. Moorage's planner drains its nodes and awaits them, so what is left here is etcd."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from moorage.model.cluster import NodeGroup
from moorage.model.observation import Observation
from moorage.nodes.description import Description, NodeFacts, role_labels
from moorage.nodes.engine import Engine
from moorage.nodes.infrastructure import Infrastructure, Node
from moorage.nodes.kubernetes import addons, containerd, control_plane, etcd, flannel, node_agents


class Kubernetes(Engine):
    data_folder = "/var/lib/containerd"
    has_kubernetes = True
    network_drivers = ("flannel",)

    def describe_node(self, facts: NodeFacts) -> Description:
        node = Description(facts)
        if facts.is_master:
            control_plane.add_control_plane(node)
        if facts.runs_pods:
            containerd.add_containerd(node)
            node_agents.add_kubelet(node)
            node_agents.add_proxy(node)
        if facts.restore_token:
            etcd.add_restore(node, facts.restore_token)
        return node

    def inspect(self, infrastructure: Infrastructure, seen: Observation, /) -> Observation:
        cluster = infrastructure.target.cluster
        roles = {group.name: role_labels(group.role, group.name) for group in cluster.nodegroups}
        machines = tuple(
            replace(item, labels={**roles.get(item.nodegroup, {}), **item.labels}) for item in seen.machines
        )
        masters = [item for item in machines if item.nodegroup == cluster.masters.name]
        seen = replace(seen, machines=machines, addon_replicas=addons.replicas(len(masters)))
        # The planner reads the API through watches, which take a while to miss a master that held the address.
        if cluster.status.busy and not infrastructure.balanced and any(not item.waiting_for for item in masters):
            return replace(seen, waiting_for=seen.waiting_for or self._api_obstacle(infrastructure, "/readyz"))
        return seen

    def admit(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        if group.is_master:
            etcd.Membership(infrastructure, node).add_learner()

    def join(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        if group.is_master:
            etcd.Membership(infrastructure, node).promote()

    def leave(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        if group.is_master:
            etcd.Membership(infrastructure, node).remove()

    def addons(self, infrastructure: Infrastructure, /) -> Sequence[Mapping[str, Any]]:
        cluster = infrastructure.target.cluster
        options = infrastructure.node_options(cluster.masters)
        api = (infrastructure.inner_api_host, infrastructure.api_port)
        dns = addons.dns(masters=cluster.master_count, forward=True, image=options.image(addons.COREDNS), api=api)
        return [*dns, *flannel.objects(options), addons.kubelet_api()]

    def save_etcd(self, infrastructure: Infrastructure, path: Path, /) -> None:
        etcd.save(infrastructure, path)
