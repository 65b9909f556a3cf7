"""Reads a cluster's state from its objects. A status counts only if its controller has seen the latest spec."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from moorage.drivers.cluster_api import groups, names
from moorage.drivers.cluster_api.cache import Objects, is_deleting
from moorage.drivers.cluster_api.inherited import model_of
from moorage.drivers.contract import Cluster, Machine, NodeGroup, Observation
from moorage.kube.objects import Object, condition, dig
from moorage.model import versions

PAUSED = f"{names.CORE}/paused"
HELD = "moorage/held"
SWEPT = "moorage/load-balancers-removed"
# After any failure to create a server, even a passing one, the provider leaves that machine alone for good.
_HOPELESS = {
    "InvalidMachineSpec",
    "InstanceCreateFailed",
    "InstanceStateError",
    "InstanceDeleted",
    "InstanceNotFound",
    "DependencyFailed",
}
# It reports every other failed call alike, and tries again. That helps after an outage, but not after these.
_REFUSED = re.compile(r"quota|but got (40[0-3]|413)\b", re.IGNORECASE)
# Keystone answers 404 for an application credential that has been deleted.
_NO_LOGIN = re.compile(r"authentication failed|/auth/tokens\W+but got 40[14]\b", re.IGNORECASE)
_LONGEST_MESSAGE = 1000


@dataclass(frozen=True)
class Member:
    """A Machine, and what the provider has made for it."""

    machine: Object
    infrastructure: Object
    server: Object

    @property
    def name(self) -> str:
        return str(dig(self.machine, "status", "nodeRef", "name", default=self.machine["metadata"]["name"]))

    @property
    def joined(self) -> bool:
        return bool(dig(self.machine, "status", "nodeRef"))

    @property
    def leaving(self) -> bool:
        return is_deleting(self.machine)

    def made_with(self, key: str) -> str:
        entries = dig(self.infrastructure, "spec", "serverMetadata", default=())
        return next((str(entry["value"]) for entry in entries if entry["key"] == key), "")

    @property
    def fault(self) -> str | None:
        return None if self.leaving else next(_faults(self.server, self.infrastructure), None)

    @property
    def server_in_error(self) -> str | None:
        """Its ID. The provider does not pass on why."""
        states = (dig(item, "status", default={}) for item in (self.server, self.infrastructure))
        return next((item.get("instanceID") for item in states if item.get("instanceState") == "ERROR"), None)

    @property
    def waiting_for(self) -> str | None:
        if self.leaving:
            cause = _complaint(self.server, self.infrastructure) or condition(self.machine, "Deleting").get("message")
            return "the removal to end" + _aside(cause)
        if not dig(self.machine, "status", "initialization", "infrastructureProvisioned"):
            return "the server to start" + _aside(_complaint(self.server, self.infrastructure))
        if not self.joined:
            return "the kubelet to join"
        ready = condition(self.machine, "Ready")
        return None if ready.get("status") == "True" else "the node to be ready" + _aside(ready.get("message"))


def members(objects: Objects, group: NodeGroup) -> list[Member]:
    named = ((item, item["spec"]["infrastructureRef"]["name"]) for item in objects.all("Machine", group=group.uuid))
    return [
        Member(item, objects.get("OpenStackMachine", name), objects.get("OpenStackServer", name))
        for item, name in named
    ]


def owner(objects: Objects, cluster: Cluster, group: NodeGroup) -> Object:
    return objects.get(names.owner_kind(group), names.of_group(cluster, group))


def is_paused(item: Object) -> bool:
    return bool(dig(item, "spec", "paused")) or PAUSED in dig(item, "metadata", "annotations", default={})


def api_address(objects: Objects, cluster: Cluster) -> str | None:
    endpoint = dig(objects.get("Cluster", names.of_cluster(cluster)), "spec", "controlPlaneEndpoint", default={})
    if not (host := endpoint.get("host")):
        return None
    return f"https://{f'[{host}]' if ':' in host else host}:{endpoint['port']}"


def observe(
    objects: Objects, cluster: Cluster, nova_fault: Callable[[str], str | None], *, has_kubernetes: bool
) -> Observation:
    name = names.of_cluster(cluster)
    whole, network = objects.get("Cluster", name), objects.get("OpenStackCluster", name)
    ready = bool(dig(whole, "status", "initialization", "infrastructureProvisioned")) and not is_deleting(whole)
    owners = {group.name: owner(objects, cluster, group) for group in cluster.nodegroups}
    by_group = {group.name: members(objects, group) for group in cluster.nodegroups}
    masters = [member.machine for member in by_group[cluster.masters.name] if member.joined]
    kubelets = [dig(item, "status", "nodeInfo", "kubeletVersion") or item["spec"].get("version") for item in masters]
    runtime = dig(masters[0], "status", "nodeInfo", "containerRuntimeVersion") if masters else None
    # The provider fails to delete the network for as long as Services' load balancers are on it.
    swept = dig(objects.get("Secret", names.of_cloud_secret(cluster)) or whole, "metadata", "annotations", SWEPT)
    return Observation(
        exists=bool(objects),
        infrastructure_ready=ready,
        machines=tuple(
            _machine(group, member, nova_fault) for group, current in by_group.items() for member in current
        ),
        waiting_for=_waiting_for(objects, whole, network, ready=ready, swept=bool(swept)),
        fault=next(_faults(network), None) if not ready and not is_deleting(whole) else None,
        api_address=api_address(objects, cluster),
        has_kubernetes=has_kubernetes,
        stack_id=name if whole else None,
        coe_version=versions.oldest(kubelets),
        container_version=runtime and runtime.rpartition("/")[2],
        busy_groups={
            group.name: text
            for group in cluster.nodegroups
            if (text := _busy(objects, group, owners[group.name], by_group[group.name]))
        },
        node_counts={
            group: item["spec"]["replicas"]
            for group, item in owners.items()
            if groups.MOST in dig(item, "metadata", "annotations", default={}) and "replicas" in item["spec"]
        },
        held=HELD in dig(whole, "metadata", "annotations", default={}),
    )


def _machine(group: str, member: Member, nova_fault: Callable[[str], str | None]) -> Machine:
    machine, fault = member.machine, member.fault
    if fault and (server := member.server_in_error):
        fault = f"its server {server} is in the state ERROR" + _aside(nova_fault(server))
    addresses = {item["type"]: item["address"] for item in reversed(dig(machine, "status", "addresses", default=[]))}
    return Machine(
        name=member.name,
        nodegroup=group,
        running=bool(dig(machine, "status", "initialization", "infrastructureProvisioned")) and not member.leaving,
        revision=member.made_with(names.REVISION),
        version=machine["spec"].get("version"),
        address=addresses.get("ExternalIP") or addresses.get("InternalIP"),
        server_id=machine["spec"].get("providerID", "").rpartition("/")[2] or None,
        waiting_for=member.waiting_for,
        fault=fault,
    )


def _waiting_for(objects: Objects, whole: Object, network: Object, *, ready: bool, swept: bool) -> str | None:
    """While a cluster goes, None says that the next move is ours."""
    if is_deleting(whole) or is_deleting(network):
        if not swept and not objects.all("Machine"):
            return None
        cause = _complaint(network) or condition(whole, "Deleting").get("message")
        return "Cluster API to delete the cluster" + _aside(cause)
    if not whole:
        return "Cluster API to delete the machines" if objects.all("Machine") else None
    if not whole.get("status"):
        return "Cluster API's controllers to take the cluster up; if they never do, see whether they are running"
    return None if ready else "the cluster's network and load balancer" + _aside(_complaint(network))


def _busy(objects: Objects, group: NodeGroup, owner: Object, current: list[Member]) -> str | None:
    subject = f"the node group {group.name}"
    for member in current:
        if member.leaving:
            return f"{member.waiting_for} on {member.name}"
    if is_deleting(owner) or (current and not owner):
        return f"Cluster API to delete {subject}"
    if not owner:
        return None
    status, wanted = owner.get("status", {}), owner["spec"].get("replicas", 0)
    if status.get("observedGeneration") != owner["metadata"]["generation"]:
        return f"Cluster API to take up the change to {subject}"
    fresh = [member for member in current if member.made_with(names.MODEL) == model_of(owner)]
    done = sum(not member.waiting_for and member.name not in group.nodes_to_remove for member in fresh)
    counts = {status.get(key, 0) for key in ("replicas", "upToDateReplicas", "availableReplicas")}
    if {done, len(current), *counts} == {wanted}:
        return None
    # What holds a controller back is in these conditions. Only a MachineSet names the preflight checks that fail.
    holders = (*objects.all("MachineSet", group=group.uuid), owner)
    active = (condition(item, kind) for item in holders for kind in ("ScalingUp", "ScalingDown", "RollingOut"))
    messages = [item.get("message", "") for item in active if item.get("status") == "True"]
    reason = min(messages, key=lambda message: "blocked" not in message, default=None)
    return f"{subject}, with {min(done, wanted)} of {wanted} nodes as wanted and {len(current)} in all" + _aside(reason)


def _failing(items: tuple[Object, ...]) -> Iterator[dict[str, Any]]:
    for item in items:
        conditions = dig(item, "status", "conditions", default=())
        # Ready only sums the others up.
        for entry in sorted(conditions, key=lambda entry: entry["type"] == "Ready"):
            if entry["status"] == "False" and entry["type"] not in ("Paused", "Deleting"):
                yield entry


def _faults(*items: Object) -> Iterator[str]:
    hopeless = [
        entry
        for entry in _failing(items)
        if entry.get("reason") in _HOPELESS or _REFUSED.search(entry.get("message", ""))
    ]
    if any(_NO_LOGIN.search(entry.get("message", "")) for entry in _failing(items)):
        yield "Keystone no longer takes the cluster's credential; run: moorage cluster rotate-credential"
    yield from (_one_line(entry["message"]) for entry in hopeless if entry.get("message"))
    yield from (_one_line(text) for item in items if (text := dig(item, "status", "failureMessage")))
    yield from (entry["reason"] for entry in hopeless)


def _complaint(*items: Object) -> str | None:
    return next((entry["message"] for entry in _failing(items) if entry.get("message")), None)


def _aside(message: str | None) -> str:
    return f" ({_one_line(message)})" if message else ""


def _one_line(message: str) -> str:
    return " ".join(re.sub(r"(?m)^\s*\* ", "", message).split())[:_LONGEST_MESSAGE]
