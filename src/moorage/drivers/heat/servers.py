"""Makes and removes a group's machines: first a place in the group's stack, then a stack for the server."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from moorage.drivers.heat import hot, inventory
from moorage.drivers.heat.boot import CLOUD_CA, script
from moorage.drivers.heat.cluster_stack import ClusterStack, NewNode
from moorage.drivers.heat.definitions import Definition, Role, output
from moorage.drivers.heat.inventory import Server
from moorage.drivers.heat.places import Places
from moorage.drivers.heat.stacks import Stack, Stacks
from moorage.model.cluster import NodeGroup
from moorage.model.errors import MoorageError, UnavailableError
from moorage.nodes.description import Process

_ADDED_GROUP = Role("number_of_nodes", "nodes_to_remove", "server_flavor", "nodes_external")
_SERVER_PARAMETERS = ("server_image", "docker_volume_size")


@dataclass(frozen=True, kw_only=True)
class Group:
    group: NodeGroup
    definition: Definition
    cluster_stack: ClusterStack
    stacks: Stacks
    root: Stack
    """For the parameters and outputs that last."""
    cloud_ca: str

    def ensure(self) -> None:
        """Each call takes one of the two steps."""
        servers, holder = self.cluster_stack.inventory.servers(self.group), self._holder()
        self.definition.engine.enrol(self.cluster_stack, self.group)
        if len(servers) >= self.group.node_count:
            return
        if holder is None:
            self._create_holder()
            return
        taken, places = {server.place for server in servers}, Places.read(holder.parameters, self._role)
        wanted = places.resized(self.group.node_count, taken)
        shape = {name: value for name, value in self._shape().items() if name in holder.parameters}
        if holder.failed or wanted != places or any(holder.parameters[name] != value for name, value in shape.items()):
            # Heat cannot roll back to a state that had failed itself.
            sound = not holder.status.endswith("_FAILED")
            self.stacks.change(holder, wanted.parameters(self._role) | shape, roll_back=sound)
        else:
            self._create_servers(self.stacks.show(holder) or holder, places, taken)

    def remove(self, server: Server) -> None:
        """The server's stack goes last, so that a repeat still finds the machine."""
        if self.group.is_master and not self.definition.engine.replaces_masters:
            raise MoorageError(f"The master {server.name} cannot be replaced: every node is set up with its address")
        holder = self._holder()
        places = holder and Places.read(holder.parameters, self._role)
        if holder and places and server.place in places.indexes:
            self.definition.engine.release(self.cluster_stack, self.group, server)
            self.stacks.change(holder, places.without(server.place).parameters(self._role), roll_back=False)
        self.stacks.delete(server.stack)

    @property
    def _role(self) -> Role:
        return self.definition.role(self.group) if self.group.is_default else _ADDED_GROUP

    def _holder(self) -> Stack | None:
        listed = self.cluster_stack.inventory.holder(self.group)
        holder = self.stacks.show(listed, outputs=False) if listed else None
        if holder and holder.busy:
            raise UnavailableError(f"Waiting for {holder.awaited}")
        return holder

    def _mapped(self) -> dict[str, object]:
        target = self.cluster_stack.target
        return self.definition.of_cluster(target.template_of(self.group), target.cluster, self.group)

    def _shape(self) -> dict[str, str]:
        """What a new server is made of. No other parameter of a stack ever changes, bar those of its places."""
        values = hot.read(self.definition.template).defaults() | self._mapped()
        values[self._role.flavor] = values.get(self.definition.role(self.group).flavor)
        return {
            name: str(values[name]) for name in (*_SERVER_PARAMETERS, self._role.flavor) if values.get(name) is not None
        }

    def _create_holder(self) -> None:
        cluster, template = (
            self.cluster_stack.target.cluster,
            hot.read(hot.beside(self.definition.template, "nodegroup.yaml")),
        )
        values = {
            **self.cluster_stack.parameters,
            **self._needed(self.root, "shared")["worker_place"],
            **self._shape(),
            **Places(self.group.node_count).parameters(self._role),
        }
        request = template.request(inventory.group_stack_name(cluster, self.group), values)
        self.stacks.create(request, {"kind": "nodegroup", "group": self.group.uuid}, cluster.create_timeout)

    def _create_servers(self, holder: Stack, places: Places, taken: set[int]) -> None:
        cluster, group = self.cluster_stack.target.cluster, self.group
        made = self._needed(holder, "masters" if group.is_master else "workers")
        inner = [place["address"] for place in made["places"]]
        outer = dict(zip(places.indexes, output(holder.outputs, self._role.addresses, inner), strict=True))
        found = dict(zip(places.indexes, made["places"], strict=True))
        old_masters = self.cluster_stack.inventory.servers(cluster.masters)
        masters = {server.name: server.address for server in old_masters}
        founders = None
        if group.is_master:
            # It is kept in a tag, so that founders which a crash kept from being made still count as founders.
            founders = old_masters[0].founders if old_masters else max(found) + 1
            masters |= {
                inventory.machine_name(cluster, group, index): found[index]["address"]
                for index in found
                if index not in taken
            }
        template = hot.read(hot.beside(self.definition.template, "server.yaml"))
        for index in sorted(found.keys() - taken):
            node = NewNode(
                name=inventory.machine_name(cluster, group, index),
                group=group,
                address=found[index]["address"],
                external_address=outer[index],
                parameters={**self.cluster_stack.parameters, **self._not_lasting()},
                masters=masters,
                is_founder=index < (founders or 0),
                is_original=not places.removed,
                after=("volume",) if group.docker_volume_size else (),
            )
            self.cluster_stack.target.progress(f"Creating {node.name}", 0, 0)
            self._create_server(
                template, node, {**made["server"], **found[index]}, {"place": index, "founders": founders}
            )

    def _not_lasting(self) -> dict[str, object]:
        """A group may be on another template than the cluster, with other proxies."""
        mapped = self._mapped()
        return {
            item.name: mapped.get(item.name)
            for item in self.definition.parameters
            if item.name not in self.root.parameters
        }

    def _create_server(
        self, template: hot.Hot, node: NewNode, values: Mapping[str, Any], facts: Mapping[str, object]
    ) -> None:
        target, minutes = self.cluster_stack.target, self.cluster_stack.options["boot_timeout_minutes"]
        own = {
            "name": node.name,
            "user_data": self._user_data(node, seconds=minutes * 60),
            # The node gives up first, since it knows why.
            "boot_timeout": minutes * 60 + 300,
            "availability_zone": {**target.cluster.labels, **self.group.labels}.get("availability_zone", ""),
        }
        if target.credential and target.credential.user_id != self.root.facts["creator"]:
            own["ssh_key_name"] = ""  # A keypair is one user's. Its public key is in the user data too.
        tags = {
            "kind": "server",
            "group": self.group.uuid,
            "name": node.name,
            "revision": self.group.revision,
            "version": self.group.wanted_version if self.definition.engine.has_kubernetes else None,
            "address": node.address,
            "external_address": node.external_address,
        }
        request = template.request(inventory.stack_name(target.cluster, node.name), {**values, **own})
        self.stacks.create(request, {**tags, **facts}, minutes + target.cluster.create_timeout)

    def _user_data(self, node: NewNode, seconds: int) -> str:
        cluster_stack, engine = self.cluster_stack, self.definition.engine
        boot = engine.describe(cluster_stack, node)
        processes = [Process(name=name, argv=script("volume", engine.data_folder), once=True) for name in node.after]
        processes += boot.processes
        if self.group.is_master and not cluster_stack.balanced:
            hold = script(
                "hold-address", cluster_stack.inner_api_host, node.address, *engine.api_probe(cluster_stack, node)
            )
            processes.append(Process(name="api-address", argv=hold))
        files = {**boot.files, **({CLOUD_CA: self.cloud_ca} if self.cloud_ca else {})}
        key = node.parameters.get("ssh_authorized_key", "")
        return self.definition.boot(
            replace(boot, files=files, processes=processes, authorized_key=key, seconds=seconds)
        )

    def _needed(self, stack: Stack, name: str) -> Any:
        value = stack.outputs.get(name)
        if not value or ("places" in value and not all(value["places"] or [None])):
            raise MoorageError(f"The stack {stack.name} lacks its output {name}; see: openstack stack show {stack.id}")
        return value
