"""Refuses, during the request, changes that the controllers would never finish or that would cost the cluster."""

import json
from dataclasses import asdict

from moorage.drivers.cluster_api import groups, names, options, status
from moorage.drivers.cluster_api.cache import Objects
from moorage.drivers.cluster_api.facts import ClusterFacts
from moorage.drivers.contract import Cluster, InvalidError, NodeGroup
from moorage.drivers.openstack.offer import OVN
from moorage.kube.objects import dig
from moorage.model import versions


def check_network(shared: ClusterFacts, network: options.Network) -> None:
    for name, wanted in asdict(network).items():
        if name != options.ALLOWED_RANGES and shared.network.get(name, wanted) != wanted:
            label = options.POD_RANGE_LABELS[network.network_driver] if name == "pod_range" else name
            raise InvalidError(
                f"The {label} cannot change once the cluster is made; keep it at {json.dumps(shared.network[name])}"
            )
    is_new = network.api_master_lb_allowed_cidrs not in ([], shared.network[options.ALLOWED_RANGES])
    if shared.cloud.provider == OVN and is_new:
        raise InvalidError(options.NO_RANGES_ON_OVN)


def check_masters(objects: Objects, cluster: Cluster, model: str | None, *, balanced: bool) -> None:
    """`model` is the machine template that the masters are to have, or None for the one that they have."""
    masters = cluster.masters
    current = [member for member in status.members(objects, masters) if not member.leaving]
    chosen = sum(member.name in masters.nodes_to_remove for member in current)
    surplus = len(current) - masters.node_count
    if chosen > max(surplus, 0) and not (chosen == 1 and surplus == 0 and len(current) > 1):
        raise InvalidError(
            "Removing those masters would put etcd's data at risk. Name no more than the group shrinks by; "
            "or, to replace one of three or more, name it alone and keep the count"
        )
    # The provider gives a new master the floating IP only if that is free as the master starts, which it never is.
    serving = {member.made_with(names.MODEL) for member in current if member.joined}
    if model and not balanced and serving and model not in serving:
        raise InvalidError(
            f"The cluster {cluster.name} has no load balancer, so its API would lose its address if its master were "
            "replaced. Change only its workers, or make a new cluster on a cloud with Octavia"
        )


def check_workers(objects: Objects, cluster: Cluster, group: NodeGroup) -> None:
    """A MachineSet would hold back the new machines for good."""
    own, control_plane = versions.parse(group.wanted_version), versions.parse(cluster.masters.wanted_version)
    if not own or not control_plane or own.minor == control_plane.minor or groups.joins_newer_masters(group):
        return
    if group.node_count > dig(status.owner(objects, cluster, group), "spec", "replicas", default=0):
        raise InvalidError(
            f"The node group {group.name} cannot grow, since kubeadm {own} cannot join masters of {control_plane}; "
            "upgrade the group first"
        )
