"""What a cluster's stacks say of it. Pure."""

from collections.abc import Mapping

from moorage.drivers.contract import Cluster, Machine, NodeGroup, Observation
from moorage.drivers.heat.definitions import Definition
from moorage.drivers.heat.inventory import Inventory, Server
from moorage.drivers.heat.stacks import failure
from moorage.model import versions


def observation(
    cluster: Cluster,
    definition: Definition,
    found: Inventory,
    server_ids: Mapping[str, str | None],
    without_keys: Mapping[str, str | None],
) -> Observation:
    """`without_keys` has, by name, the public key with which a server has asked for its keys, or else None."""
    root, has_kubernetes = found.root, definition.engine.has_kubernetes
    busy = {group.name: doing for group in cluster.nodegroups if (doing := found.awaited(group))}
    # A failed update is for the next step on its group to deal with.
    broken = [root] if root and root.failed and not found.ready else []
    for group in cluster.nodegroups:
        if not group.is_default and (holder := found.holder(group)) and holder.status == "DELETE_FAILED":
            busy[group.name] = holder.awaited
            broken += [holder] if group.status.deleting or cluster.status.deleting else []
    return Observation(
        exists=bool(found.stacks),
        infrastructure_ready=found.ready,
        machines=tuple(
            _machine(server, group, server_ids.get(server.stack.id), without_keys, registers=has_kubernetes)
            for group in (cluster.masters, *cluster.workers)
            for server in found.servers(group)
        ),
        waiting_for=root.awaited if root and root.busy and not found.ready else None,
        fault=failure(broken[0]) if broken else None,
        api_address=cluster.api_address,
        has_kubernetes=has_kubernetes,
        stack_id=root.id if root else None,
        coe_version=versions.oldest(server.version for server in found.servers(cluster.masters)),
        busy_groups=busy,
    )


def _machine(
    server: Server, group: NodeGroup, server_id: str | None, without_keys: Mapping[str, str | None], *, registers: bool
) -> Machine:
    stack = server.stack
    rest = "to ask Heat for its keys" if server.name in without_keys else "its programs to start"
    return Machine(
        name=server.name,
        nodegroup=group.name,
        running=stack.status != "DELETE_FAILED" and not without_keys.get(server.name),
        provisioning=server.name in without_keys,
        revision=server.revision,
        version=server.version,
        address=server.external_address,
        server_id=server_id,
        certified_at=stack.created_at,
        registers=registers,
        waiting_for=f"the server to boot, and {rest}" if stack.busy else None,
        fault=failure(stack) if stack.failed else None,
    )
