"""Refuses, during the request, what the cloud or the nodes could not honour."""

from collections.abc import Mapping
from typing import Any

from moorage.drivers import values
from moorage.drivers.contract import Caller, Cluster, InvalidError, NodeGroup, TemplateSpec
from moorage.drivers.heat import hot, provider
from moorage.drivers.heat.definitions import Definition
from moorage.drivers.heat.inventory import Inventory
from moorage.drivers.heat.placement import Placement
from moorage.drivers.heat.stacks import Stack
from moorage.drivers.openstack.lookups import Lookups, check_fit
from moorage.model.labels import whole_number

# 22 is SSH's; the others are those of etcd, the kubelet and its neighbours, Swarm, ZooKeeper and a Mesos agent.
_TAKEN_PORTS = {22, 2181, 2377, 2379, 2380, 2381, 2888, 3888, 5051, 7946, 10248, 10249, 10250, 10256, 10257, 10259}


def check_template(template: TemplateSpec, definition: Definition, cloud: Lookups) -> None:
    if template.network_driver not in definition.engine.network_drivers:
        raise InvalidError(
            f"The Heat driver has no network_driver {template.network_driver!r} for {template.coe}; "
            f"use {definition.engine.network_drivers[0]}"
        )
    values.refuse_unsupported(template, "Heat")
    if definition.engine.has_kubernetes:
        provider.check(template.labels)
    if template.volume_driver not in (None, "", *["cinder"] * definition.engine.has_kubernetes):
        raise InvalidError(f"The Heat driver has no volume_driver {template.volume_driver!r} for {template.coe}")
    if template.apiserver_port in _TAKEN_PORTS:
        raise InvalidError(f"Nodes use the port {template.apiserver_port} themselves; choose another apiserver_port")
    parameters = definition.of_template(template)
    if template.insecure_registry and "insecure_registry" not in parameters:
        raise InvalidError(f"The Heat driver has no insecure_registry for {template.coe}; leave it out")
    image = cloud.image(template.image_id)
    for flavor in map(cloud.flavor, filter(None, (template.flavor_id, template.master_flavor_id))):
        # A cluster may yet bring the boot volume that a flavor of no disk needs.
        if (size := whole_number(template.labels, "boot_volume_size")) or flavor.disk_gb:
            check_fit(image, flavor, size)
    if template.keypair_id:
        cloud.keypair(template.keypair_id)
    _check_networks(parameters, cloud)


def check_new_cluster(parameters: Mapping[str, Any], cloud: Lookups) -> str | None:
    """Returns the range that nodes will be in, if it is known."""
    if "ssh_key_name" in parameters:
        cloud.keypair(parameters["ssh_key_name"])
    if parameters.get("fixed_subnet") and not parameters.get("fixed_network"):
        raise InvalidError("A fixed_subnet needs its fixed_network; name that too")
    subnet_range = _check_networks(parameters, cloud)
    return subnet_range if parameters.get("fixed_network") else parameters.get("fixed_network_cidr")


def check_network(
    cluster: Cluster, definition: Definition, parameters: Mapping[str, Any], cloud: Lookups, caller: Caller
) -> None:
    if cluster.master_lb_enabled:
        cloud.offer.check_octavia(for_masters=True, provider=cluster.labels.get("octavia_provider"))
    network, _ = cloud.fixed(parameters.get("fixed_network"), None)
    if not network or network.project_id == cluster.project_id or "admin" in caller.roles:
        return
    # Neutron lets only a network's owner give a port further addresses.
    foreign = f"The fixed_network {network.name} is another project's, so"
    if definition.engine.has_kubernetes:
        raise InvalidError(f"{foreign} pods could not send from their own addresses; use a network of your own")
    if not cluster.master_lb_enabled:
        raise InvalidError(f"{foreign} no master could take the API's address; turn on master_lb_enabled")


def check_group(
    group: NodeGroup, placement: Placement, definition: Definition, parameters: Mapping[str, Any], cloud: Lookups
) -> None:
    image, systems = cloud.image(group.image_id), [kind.os for kind in definition.provides]
    if image.system() not in systems:
        raise InvalidError(f"The image {group.image_id} holds {image.os}, and this cluster's nodes run {systems[0]}")
    if flavor := parameters.get(definition.role(group).flavor):
        check_fit(image, cloud.flavor(flavor), placement.boot_volume_gb)
    placement.check(group, cloud.offer)
    definition.engine.check(parameters, group.wanted_version)


def check_change(
    cluster: Cluster, definition: Definition, mapped: Mapping[str, object], found: Inventory, root: Stack
) -> None:
    """A change to most of a stack's parameters would replace the network under running nodes."""
    roles = (definition.masters, definition.workers)
    free = {"cluster_name", "server_image", "docker_volume_size"}
    free |= {name for role in roles for name in (role.count, role.flavor)}
    hidden = {name for name, schema in hot.read(definition.template).parameters.items() if schema.get("hidden")}
    for name, value in mapped.items():
        made_with = root.parameters.get(name)
        if name not in free | hidden and made_with is not None and made_with != str(value):
            raise InvalidError(
                f"The stack of {cluster.name} was made with {name} {made_with!r}, which cannot become {str(value)!r}"
            )
    provider.check_change(cluster, root)
    masters = found.servers(cluster.masters)
    changed = len(masters) != cluster.master_count or any(item.revision != cluster.masters.revision for item in masters)
    if masters and not definition.engine.replaces_masters_of(root) and (changed or cluster.masters.nodes_to_remove):
        raise InvalidError(
            f"The masters of {cluster.name} cannot be added to, removed or replaced, since every node is set up "
            "with their addresses; change one node group of workers at a time, or make a new cluster"
        )
    if masters and not definition.engine.resizes_masters and cluster.master_count != masters[0].founders:
        raise InvalidError(
            f"The masters of {cluster.name} cannot become more or fewer than {masters[0].founders}, "
            "since each is set up with the size of their quorum"
        )


def _check_networks(parameters: Mapping[str, Any], cloud: Lookups) -> str | None:
    """Returns the range of the fixed subnet."""
    if external := parameters.get("external_network"):
        cloud.external_network(external)
    _, subnet = cloud.fixed(parameters.get("fixed_network"), parameters.get("fixed_subnet"))
    return subnet.cidr if subnet else None
