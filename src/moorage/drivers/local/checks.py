"""Refuses, during the request, a cluster that this host could not run as it is asked for."""

from collections.abc import Sequence

from moorage.binaries.resolver import Binaries
from moorage.drivers.contract import Caller, InvalidError, Target
from moorage.drivers.local import capacity, catalog, egress, exposure, layout
from moorage.drivers.local.layout import ClusterFolder, Mode
from moorage.model.errors import ForbiddenError


def check_spec(target: Target) -> None:
    cluster, template = target.cluster, target.template
    for group in cluster.nodegroups:
        catalog.check_group(group, template.coe)
    catalog.check_networks(cluster.fixed_network, subnet=cluster.fixed_subnet)
    catalog.check_labels(cluster.labels, template.image_id)
    if (total := cluster.master_count + cluster.node_count) > len(layout.SLOTS):
        raise InvalidError(f"A local cluster has at most {len(layout.SLOTS)} nodes, not {total}")


def check_programs(binaries: Binaries, names: Sequence[str], kubernetes: str) -> None:
    for name in names:
        if obstacle := binaries.obstacle(name, kubernetes):
            raise InvalidError(obstacle)
    if not all(binaries.find(name, kubernetes) for name in names):
        capacity.check_disk(binaries.cache, capacity.DOWNLOAD_DISK, "the programs to fetch")


def check_edge(target: Target, caller: Caller, folder: ClusterFolder, mode: Mode) -> None:
    """A member may keep or drop what an admin has opened."""
    labels, record, opened = target.cluster.labels, folder.read(), folder.open_ports()
    ports, mounts = exposure.ports(labels), exposure.mounts(labels)
    present = {mount for node in folder.nodes() for mount in exposure.mounts(node.settings)}
    if ({*ports} - {*(opened or ())} or {*mounts} - present) and "admin" not in caller.roles:
        raise ForbiddenError("Only an admin may give a cluster the host's ports or folders")
    if (ports or mounts) and mode is Mode.BARE:
        raise InvalidError("Ports and mounts need nodes, and this cluster is a control plane alone")
    if record and opened is None:
        new = {f"{host}:{port}" for host, port in {*egress.host_ports(target)} - {*record.host_ports}}
        for place in (*new, *(f"port {port[2]}" for port in ports)):
            raise InvalidError(f"This cluster was started by an earlier release; restart it to use the host's {place}")
    exposure.check_free(ports, opened or ())
    exposure.check_present([mount for mount in mounts if mount not in present])
