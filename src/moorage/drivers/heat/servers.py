"""Makes and removes a group's machines: first a place in the group's stack, then a stack for the server."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from moorage.drivers.contract import MoorageError, NodeGroup, UnavailableError
from moorage.drivers.heat import boot, hot, inventory, keys
from moorage.drivers.heat.cluster_stack import ClusterStack, node_options
from moorage.drivers.heat.definitions import Definition, Role, output
from moorage.drivers.heat.inventory import Server
from moorage.drivers.heat.placement import Placement
from moorage.drivers.heat.places import Places
from moorage.drivers.heat.stacks import Stack
from moorage.nodes import Node, NodeFacts, proxy_environment

_ADDED_GROUP = Role("number_of_nodes", "nodes_to_remove", "server_flavor", "nodes_external")


@dataclass(frozen=True)
class Group:
    stack: ClusterStack
    group: NodeGroup
    definition: Definition
    """That of the group's own template."""
    restore_token: str | None = None
    """For a master that is to found etcd from a snapshot."""

    def ensure(self) -> None:
        """Each call takes one of the two steps."""
        servers, holder = self.stack.inventory.servers(self.group), self._holder()
        self.definition.engine.enrol(self.stack, self.group)
        if len(servers) >= self.group.node_count:
            return
        is_full = len(servers) >= self.stack.target.cluster.master_count
        if self.group.is_master and is_full and not self.definition.engine.replaces_masters_of(self.stack.root):
            raise MoorageError("The masters cannot be replaced: every node is set up with their addresses")
        if holder is None:
            self._create_holder()
            return
        taken, places = {server.place for server in servers}, Places.read(holder.parameters, self._role)
        wanted = places.resized(self.group.node_count, taken)
        shape = {name: value for name, value in self._shape().items() if name in holder.parameters}
        if holder.failed or wanted != places or any(holder.parameters[name] != value for name, value in shape.items()):
            # Heat cannot roll back to a state that had failed itself.
            sound = not holder.status.endswith("_FAILED")
            self.stack.stacks.change(holder, wanted.parameters(self._role) | shape, roll_back=sound)
        else:
            self._create_servers(self.stack.stacks.show(holder) or holder, places, taken)

    def remove(self, server: Server, *, release: bool = True) -> None:
        """The server's stack goes last, so that a repeat still finds the machine."""
        if self.group.is_master and not self.definition.engine.replaces_masters_of(self.stack.root):
            raise MoorageError(f"The master {server.name} cannot be replaced: every node is set up with its address")
        holder = self._holder()
        places = holder and Places.read(holder.parameters, self._role)
        if holder and places and server.place in places.indexes:
            if release:
                self.definition.engine.release(self.stack, self.group, server)
            self.stack.stacks.change(holder, places.without(server.place).parameters(self._role), roll_back=False)
        keys.forget(self.stack.target, server.name)
        self.stack.stacks.delete(server.stack)

    @property
    def _role(self) -> Role:
        return self.definition.role(self.group) if self.group.is_default else _ADDED_GROUP

    @cached_property
    def _server_template(self) -> hot.Hot:
        return hot.read(self.definition.template, "server.yaml")

    def _holder(self) -> Stack | None:
        listed = self.stack.inventory.holder(self.group)
        holder = self.stack.stacks.show(listed, outputs=False) if listed else None
        if holder and holder.busy:
            raise UnavailableError(f"Waiting for {holder.awaited}")
        return holder

    def _mapped(self) -> dict[str, object]:
        target = self.stack.target
        return self.definition.of_cluster(target.template_of(self.group), target.cluster, self.group)

    def _shape(self) -> dict[str, str]:
        """What a new server is made of. No other parameter of a stack ever changes, bar those of its places."""
        values = hot.read(self.definition.template).defaults() | self._mapped()
        values[self._role.flavor] = values.get(self.definition.role(self.group).flavor)
        names = ("server_image", "docker_volume_size", self._role.flavor)
        return {name: str(values[name]) for name in names if values.get(name) is not None}

    def _create_holder(self) -> None:
        cluster, template = self.stack.target.cluster, hot.read(self.definition.template, "nodegroup.yaml")
        values = {
            **self.stack.parameters,
            **self._needed(self.stack.root, "shared")["worker_place"],
            **self._shape(),
            **Places(self.group.node_count).parameters(self._role),
        }
        request = template.request(inventory.group_stack_name(cluster, self.group), values)
        self.stack.stacks.create(request, {"kind": "nodegroup", "group": self.group.uuid}, cluster.create_timeout)

    def _create_servers(self, holder: Stack, places: Places, taken: set[int]) -> None:
        cluster, group = self.stack.target.cluster, self.group
        made = self._needed(holder, "masters" if group.is_master else "workers")
        inner = [place["address"] for place in made["places"]]
        outer = dict(zip(places.indexes, output(holder.outputs, self._role.addresses, inner), strict=True))
        found = dict(zip(places.indexes, made["places"], strict=True))
        old_masters = self.stack.inventory.servers(cluster.masters)
        masters = {server.name: server.address for server in old_masters}
        founders = None
        if group.is_master:
            # It is kept in a tag, so that founders which a crash kept from being made still count as founders.
            founders = old_masters[0].founders if old_masters else max(found) + 1
            for index in sorted(found.keys() - taken):
                masters[inventory.machine_name(cluster, group, index)] = found[index]["address"]
        placement = Placement.of(cluster, group).parameters(self.stack.stacks.connection, cluster, group)
        for index in sorted(found.keys() - taken):
            name = inventory.machine_name(cluster, group, index)
            node = Node(name=name, address=found[index]["address"], external_address=outer[index])
            facts = replace(
                self.stack.facts(group, node),
                masters=masters,
                restore_token=self.restore_token,
                joins_etcd=index >= (founders or 0),
                runtime_after=("volume",) if group.docker_volume_size else (),
            )
            self.stack.target.progress(f"Creating {name}", 0, 0)
            values = {**made["server"], **found[index], **placement, "user_data": self._user_data(facts, places)}
            self._create_server(facts, values, {"place": index, "founders": founders})

    def _user_data(self, facts: NodeFacts, places: Places) -> str:
        # A group may be on another template than the cluster, with other proxies.
        mapped, lasting = self._mapped(), self.stack.root.parameters
        own = {item.name: mapped.get(item.name) for item in self.definition.parameters if item.name not in lasting}
        parameters: dict[str, Any] = {**self.stack.parameters, **own}
        options = node_options(parameters)
        proxies = (parameters.get(f"{kind}_proxy") for kind in ("http", "https", "no"))
        direct = (self.stack.inner_api_host, options.pod_range, *facts.masters.values())
        # A discovery URL is for the masters that the cluster was created with, and cannot be used twice.
        url = None if places.removed else parameters.get("discovery_url")
        options = replace(options, proxy_env=proxy_environment(*proxies, *direct), etcd_discovery_url=url)
        sends_keys = keys.can_be_sent(self._server_template)
        options = boot.for_the_provider(options, self.stack, sends_keys=sends_keys)
        node = self.definition.engine.describe_node(replace(facts, options=options))
        node.authorized_key = parameters.get("ssh_authorized_key", "")
        self.definition.engine.adapt(node, self.group, self.stack.settings)
        boot.add_units(node, self.stack, sends_keys=sends_keys)
        return self.definition.boot(node)

    def _create_server(self, node: NodeFacts, values: Mapping[str, Any], place: Mapping[str, object]) -> None:
        target, minutes = self.stack.target, self.stack.settings.boot_timeout_minutes
        own = {
            "name": node.name,
            # The node gives up first, since it knows why.
            "boot_timeout": minutes * 60 + 300,
        }
        if target.credential and target.credential.user_id != self.stack.root.facts["creator"]:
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
        request = self._server_template.request(inventory.stack_name(target.cluster, node.name), {**values, **own})
        self.stack.stacks.create(request, {**tags, **place}, minutes + target.cluster.create_timeout)

    def _needed(self, stack: Stack, name: str) -> Any:
        value = stack.outputs.get(name)
        if not value or ("places" in value and not all(value["places"] or [None])):
            raise MoorageError(f"The stack {stack.name} lacks its output {name}; see: openstack stack show {stack.id}")
        return value
