"""Chooses an operation's next step from what is wanted and what is observed.

Planners keep no memory: after a crash the same observation gives the same step, and every step is
safe to repeat. `Done` is the only way to `*_COMPLETE`, so this file defines "usable".
"""

from collections.abc import Mapping
from dataclasses import dataclass

from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.observation import KubeView, Machine, Observation


@dataclass(frozen=True)
class EnsureInfrastructure:
    pass


@dataclass(frozen=True)
class EnsureNodeGroup:
    group: NodeGroup


@dataclass(frozen=True)
class InstallAddons:
    pass


@dataclass(frozen=True)
class LabelNode:
    name: str
    labels: Mapping[str, str]


@dataclass(frozen=True)
class LoadImage:
    pass


@dataclass(frozen=True)
class DeleteNodeGroup:
    group: NodeGroup


@dataclass(frozen=True)
class DeleteInfrastructure:
    pass


@dataclass(frozen=True)
class Wait:
    subject: str
    log_tail: str | None = None


@dataclass(frozen=True)
class Fail:
    reason: str


@dataclass(frozen=True)
class Done:
    pass


Change = (
    EnsureInfrastructure
    | EnsureNodeGroup
    | InstallAddons
    | LabelNode
    | LoadImage
    | DeleteNodeGroup
    | DeleteInfrastructure
)
Step = Change | Wait | Fail | Done


def plan_start(cluster: Cluster, seen: Observation, kube: KubeView | None, *, fresh: bool) -> Step:
    """The next step towards a usable cluster. `kube` is None until there is an address to ask.

    A cluster that is not `fresh` belongs to its users: their cordons, and their changes to the
    add-ons, are not ours to undo or to wait for.
    """
    for machine in seen.machines:
        if machine.fault:
            return Fail(f"{machine.name}: {machine.fault}")
    if not seen.infrastructure_ready:
        return EnsureInfrastructure()
    # Workers start while the masters still boot: the API server's start hides theirs.
    for group in (cluster.masters, *cluster.workers):
        if sum(m.running for m in seen.machines if m.nodegroup == group.name) < group.node_count:
            return EnsureNodeGroup(group)
    if not seen.has_kubernetes:
        return _wait_for_driver(seen) or Done()
    if kube is None:
        return Wait("the API's address")
    if kube.api_error:
        return _wait_for_machine(seen.machines) or Wait(f"the Kubernetes API ({kube.api_error})")
    if fresh and not kube.addons_installed:
        return InstallAddons()
    for machine in seen.machines:
        node = kube.nodes.get(machine.name)
        if fresh and node and not machine.labels.items() <= node.labels.items():
            return LabelNode(machine.name, machine.labels)
    return _wait_for_nodes(seen, kube) or _wait_for_services(seen, kube, fresh=fresh) or Done()


def plan_delete(cluster: Cluster, seen: Observation) -> Step:
    for group in (*cluster.workers, cluster.masters):
        if any(machine.nodegroup == group.name for machine in seen.machines):
            return DeleteNodeGroup(group)
    return DeleteInfrastructure() if seen.exists else Done()


def _wait_for_machine(machines: tuple[Machine, ...]) -> Wait | None:
    for machine in machines:
        if machine.waiting_for:
            return Wait(f"{machine.waiting_for} on {machine.name}", machine.log_tail)
    return None


def _wait_for_nodes(seen: Observation, kube: KubeView) -> Wait | None:
    for machine in seen.machines:
        if not machine.registers:
            continue
        node = kube.nodes.get(machine.name)
        if node is None:
            return Wait(f"{machine.name} to join the cluster", machine.log_tail)
        if node.obstacle:
            return Wait(f"{machine.name} to be ready ({node.obstacle})", machine.log_tail)
        if seen.coe_version and node.version != seen.coe_version:
            return Wait(f"{machine.name} to run {seen.coe_version} (it runs {node.version})")
    return None


def _wait_for_services(seen: Observation, kube: KubeView, *, fresh: bool) -> Wait | None:
    if not kube.default_service_account:
        return Wait("the default service account")
    if fresh and kube.unready_addons:
        return Wait(f"the add-on {kube.unready_addons[0]}")
    return _wait_for_driver(seen)


def _wait_for_driver(seen: Observation) -> Wait | None:
    return _wait_for_machine(seen.machines) or (Wait(seen.waiting_for) if seen.waiting_for else None)
