"""The driver contract, met with Heat stacks. docs/reference/heat-driver.md has the whole picture."""

import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from moorage.drivers.contract import AUTOSCALING_LABELS, Capability, Driver, DriverContext, Finding, NodeSize, Target
from moorage.drivers.heat import builtin, checks, hot, inventory, keys, observing, provider, restoring, trusts
from moorage.drivers.heat.catalog import Catalog, type_of
from moorage.drivers.heat.cluster_stack import ClusterStack
from moorage.drivers.heat.definitions import output
from moorage.drivers.heat.inventory import Inventory
from moorage.drivers.heat.placement import Placement, server_group_prefix
from moorage.drivers.heat.servers import Group
from moorage.drivers.heat.settings import HeatSettings
from moorage.drivers.heat.stacks import Stack, Stacks
from moorage.drivers.openstack import addons, balancers, cloud_config, credentials, readiness, server_groups
from moorage.drivers.openstack.connections import Cloud
from moorage.drivers.openstack.lookups import Lookups
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.credentials import Credential
from moorage.model.errors import InvalidError, MoorageError, UnavailableError
from moorage.model.identity import Caller
from moorage.model.observation import Observation
from moorage.model.template import ClusterType, Image, TemplateSpec
from moorage.nodes import NODE_LABELS, NodeSettings


class HeatDriver(Driver):
    provides = tuple(kind for definition in builtin.DEFINITIONS.values() for kind in definition.provides)
    capabilities = frozenset(
        {Capability.ROTATE_CA, Capability.SAVE_ETCD, Capability.RESTORE}
        | {Capability.STOP, Capability.STOP_DELETES_MASTERS, Capability.AUTOSCALE}
    )
    settings_model = HeatSettings

    def __init__(self, context: DriverContext) -> None:
        super().__init__(context)
        self._cloud = Cloud(context.options)
        self._settings = context.settings_as(HeatSettings)
        self._catalog = Catalog(self._settings.enabled_definitions, self._settings.template_files)
        self._manifest = self._settings.addons or addons.DEFAULT_MANIFEST
        self.provides = self._catalog.types()
        # By a cluster's id, what never changes once Heat has said it, and is slow to ask.
        self._roots: dict[str, Stack] = {}
        self._server_ids: dict[str, dict[str, str | None]] = {}
        self._sizes: dict[tuple[str, str | None], NodeSize] = {}

    def diagnose(self) -> Sequence[Finding]:
        def endpoint() -> str:
            with self._cloud.as_service() as connection:
                if url := connection.heat.get_endpoint():
                    return str(url)
            raise MoorageError("The cloud's catalog has no orchestration service")

        findings = [Finding.of("Heat", endpoint)]
        if self._settings.cloud_provider and findings[0].level == "ok":
            account = Finding.of("account", partial(credentials.check_account, self._cloud))
            findings.append(account if account.level == "ok" else replace(account, level="warning"))
        for path in self._settings.template_files.values():
            if not keys.can_be_sent(hot.read(path, "server.yaml")):
                detail = f"The server.yaml beside {path} leaves nodes' keys readable; start from a newer copy"
                findings.append(Finding("templates", "warning", detail))
        return findings

    def diagnose_cloud(self) -> Sequence[Finding]:
        return readiness.diagnose(self._cloud, {kind.os for kind in self.provides})

    def describe_image(self, image_id: str, coe: str, labels: Mapping[str, str], caller: Caller) -> Image:
        with self._cloud.as_caller(caller) as connection:
            image = Lookups(connection).image(image_id)
        # One image may serve every engine, and the version that it names is Kubernetes's.
        return Image(image.system(), image.version(labels) if coe == "kubernetes" else None)

    def effective_labels(self, template: TemplateSpec, labels: Mapping[str, str]) -> Collection[str]:
        found = {
            "availability_zone",
            "boot_volume_size",
            "boot_volume_type",
            "server_group_policies",
            "octavia_provider",
        }
        found |= self._catalog.labels_of(template.coe)
        if template.coe == "kubernetes":
            found |= {"cloud_provider_enabled", *NODE_LABELS, *addons.LABELS, *addons.asked_by(self._manifest)}
            found |= {*AUTOSCALING_LABELS} if self.context.autoscaler_host else set()
        return found

    def check_template(self, template: TemplateSpec, caller: Caller) -> None:
        NodeSettings.of(template.labels)
        with self._cloud.as_caller(caller) as connection:
            cloud = Lookups(connection)
            kind = ClusterType(template.server_type, cloud.image(template.image_id).system(), template.coe)
            checks.check_template(template, self._catalog.for_new(kind), cloud)

    def check_cluster(self, target: Target, caller: Caller) -> None:
        self.context.check_node_labels(target)
        cluster, definition = target.cluster, self._catalog.of(target.template)
        mapped = definition.of_cluster(target.template, cluster, cluster.default_workers)
        defaults = hot.read(definition.template).defaults()
        with self._cloud.as_caller(caller) as connection:
            cloud, stacks = Lookups(connection), Stacks(connection, cluster, target.progress)
            found = Inventory(stacks.all())
            if root := found.root and stacks.show(found.root, outputs=False):
                checks.check_change(cluster, definition, mapped, found, root)
                nodes_range = None
            else:
                self._catalog.for_new(type_of(target.template))
                nodes_range = checks.check_new_cluster(defaults | mapped, cloud)
                checks.check_network(cluster, definition, mapped, cloud, caller)
            if provider.is_enabled(cluster, root, self._settings):
                provider.check(cluster.labels)
                offer = cloud.offer.for_labels(connection, cluster.labels)
                offer.balancer_provider(cluster.labels.get("octavia_provider"))
            for group in cluster.nodegroups:
                # The image of a group that needs no new server may have been retired.
                servers = found.servers(group)
                current = sum(item.revision == group.revision for item in servers)
                if not root or (current < group.node_count and not group.status.deleting):
                    own = self._catalog.of(template := target.template_of(group))
                    values = defaults | own.of_cluster(template, cluster, group) | {"fixed_network_cidr": nodes_range}
                    checks.check_group(group, Placement.of(cluster, group), own, values, cloud)
                    self._cloud.private_cas()  # It raises if they would not fit.
            if not root:
                # It finds a faulty template, or a service that the cloud lacks. One place of each kind is enough.
                stacks.preview(self._request(target, {definition.masters.count: "1", definition.workers.count: "1"}))

    def render(self, target: Target) -> Sequence[Mapping[str, Any]]:
        request = self._request(target, {})
        for name, value in request["parameters"].items():
            if name.endswith("_proxy") and "@" in value:
                request["parameters"][name] = "***"
        return [request]

    def issue_credential(self, cluster: Cluster, caller: Caller) -> Credential:
        with self._cloud.as_caller(caller) as connection:
            root = Inventory(Stacks(connection, cluster, lambda *_: None).all()).root if cluster.stack_id else None
        has_provider = provider.is_enabled(cluster, root, self._settings) and not cluster.status.deleting
        return trusts.issue(self._cloud, cluster, caller, for_nodes_too=has_provider)

    def rotate_credential(self, target: Target) -> None:
        """Heat keeps a trust of its own, made from ours. An update that changes nothing has it make a new one."""
        if target.cluster.status.deleting:
            return
        with self._stacks(target) as stacks:
            found = Inventory(stacks.all())
            holders = {item.id: item for item in map(found.holder, target.cluster.nodegroups) if item}
            for holder in holders.values():
                if holder.status in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
                    stacks.change(holder, {}, roll_back=False)
                    stacks.watch(holder)
            has_started = any(server.booted for server in found.servers(target.cluster.masters))
            if has_started and target.cluster.api_address and (cloud := self._cloud_facts(target, stacks, found.root)):
                credential, secret = self._cloud_secret(target, cloud)
                cloud_config.renew(target, target.cluster.api_address, secret, credential.id)

    def revoke_credential(self, credential: Credential) -> None:
        trusts.revoke(self._cloud, credential)

    def observe(self, target: Target) -> Observation:
        cluster, definition = target.cluster, self._catalog.of(target.template)
        if target.credential is None:
            return Observation(exists=False, has_kubernetes=definition.engine.has_kubernetes)
        known = self._server_ids.get(cluster.uuid, {})
        with self._stacks(target) as stacks:
            found = Inventory(stacks.all())
            root = self._root(target, stacks, found)
            server_ids = {
                item.stack.id: known.get(item.stack.id) or _server_id(stacks, item.stack)
                for group in cluster.nodegroups
                for item in found.servers(group)
                if not item.stack.busy
            }
            asking = {server.name: keys.public_key(stacks, server) for server in keys.awaited(target, found)}
        seen = observing.observation(cluster, definition, found, server_ids, asking)
        seen = replace(seen, gave_back_masters=restoring.gave_back_masters(target))
        if root is None:
            self._server_ids.pop(cluster.uuid, None)
            return seen
        self._server_ids[cluster.uuid] = server_ids
        cluster_stack, engine = self._cluster_stack(target, stacks, found, root), definition.engine
        address, url = engine.api_address(cluster_stack), root.outputs.get("discovery_url")
        return engine.inspect(cluster_stack, replace(seen, api_address=address, discovery_url=url or None))

    def ensure_infrastructure(self, target: Target) -> None:
        cluster, definition = target.cluster, self._catalog.of(target.template)
        with self._stacks(target) as stacks:
            found = Inventory(stacks.all())
            if found.root:
                return
            if found.stacks or cluster.stack_id:
                raise MoorageError(
                    f"The stack of {cluster.name} has been deleted behind Moorage's back; delete the cluster"
                )
            mapped = definition.of_cluster(target.template, cluster, cluster.default_workers)
            own_url = str(mapped.get("discovery_url", "")) or None
            extra = definition.engine.discover(target, own_url, self._settings)
            cloud = Lookups(stacks.connection)
            if "ssh_key_name" in mapped:
                extra["ssh_authorized_key"] = cloud.keypair(str(mapped["ssh_key_name"]))
            if cluster.master_lb_enabled:
                extra["balancer_provider"] = cloud.offer.balancer_provider(cluster.labels.get("octavia_provider")) or ""
            # The request has decided, as it issued the credential.
            has_provider = target.credential and trusts.for_nodes(target.credential)
            tags: dict[str, object] = {"kind": "cluster", "format": 2, "creator": cluster.user_id}
            tags[provider.TAG] = has_provider and "openstack"
            stacks.create(self._request(target, extra), tags, cluster.create_timeout)

    def ensure_nodegroup(self, target: Target, group: NodeGroup) -> None:
        restoring.check_has_etcd(target)
        with self._ready_stack(target) as stack:
            keys.send(target, stack.stacks, stack.inventory)
            if not stack.inventory.awaited(group):
                Group(stack, group, self._catalog.of(target.template_of(group))).ensure()

    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        with self._ready_stack(target) as stack:
            for server in stack.nodes(group):
                if server.name == name:
                    Group(stack, group, self._catalog.of(target.template_of(group))).remove(server)

    def delete_nodegroup(self, target: Target, group: NodeGroup) -> None:
        with self._stacks(target) as stacks:
            for stack in Inventory(stacks.all()).of_group(group):
                stacks.delete(stack)
            server_groups.remove(stacks.connection, server_group_prefix(target.cluster, group))

    def delete_infrastructure(self, target: Target) -> None:
        shutil.rmtree(self.context.folder / target.cluster.uuid, ignore_errors=True)
        if target.credential is None:
            return
        with self._stacks(target) as stacks:
            found = Inventory(stacks.all())
            # What is left of the groups would keep the network from going.
            others = [stack for stack in found.stacks if stack is not found.root]
            for stack in others:
                stacks.delete(stack)
            for stack in others:
                stacks.watch(stack)
            server_groups.remove(stacks.connection, server_group_prefix(target.cluster))
            if found.root and provider.TAG in found.root.facts:
                balancers.remove(stacks.connection, target.cluster.uuid)
            if found.root:
                stacks.delete(found.root)

    def addons(self, target: Target) -> Sequence[Mapping[str, Any]]:
        with self._ready_stack(target) as stack:
            own = stack.definition.engine.addons(stack)
            if not (cloud := self._cloud_facts(target, stack.stacks, stack.root)):
                return own
        return [*own, self._cloud_secret(target, cloud)[1], *addons.storage_classes(target.cluster.labels, cloud)]

    def addon_manifest(self, target: Target) -> tuple[Path, Sequence[str]] | None:
        if target.credential is None or not trusts.for_nodes(target.credential):
            return None
        with self._stacks(target) as stacks:
            cloud = self._cloud_facts(target, stacks, Inventory(stacks.all()).root)
        if cloud is None:
            return None
        settings = addons.overrides(self._manifest, provider.with_defaults(target), cloud, None, provider.VALUES)
        return self._manifest, settings

    def save_etcd(self, target: Target, path: Path) -> None:
        with self._ready_stack(target) as stack:
            stack.definition.engine.save_etcd(stack, path)

    def saved_snapshots(self, target: Target) -> Sequence[Path]:
        return sorted((self.context.folder / target.cluster.uuid).glob("etcd-*.db"))

    def restore(self, target: Target, snapshot: Path, token: str) -> None:
        self._step_by_step(target, partial(restoring.restore, snapshot=snapshot, token=token))

    def check_stop(self, target: Target) -> None:
        if target.template.coe != "kubernetes":
            raise InvalidError(
                f"A {target.template.coe} cluster on Heat cannot be stopped: its data is on the servers that would go"
            )

    def stop(self, target: Target) -> None:
        self._step_by_step(target, restoring.give_back)

    def node_size(self, target: Target, group: NodeGroup) -> NodeSize:
        key = (target.cluster.project_id, group.flavor_id)
        if key not in self._sizes:
            definition = self._catalog.of(template := target.template_of(group))
            values = hot.read(definition.template).defaults() | definition.of_cluster(template, target.cluster, group)
            with self._stacks(target) as stacks:
                flavor = Lookups(stacks.connection).flavor(str(values[definition.role(group).flavor]))
            self._sizes[key] = NodeSize(flavor.cpus, flavor.ram_mb)
        return self._sizes[key]

    def _step_by_step(self, target: Target, step: Callable[[restoring.Groups], str | None]) -> None:
        """`step` says what it waits for, or None once it is done."""
        while True:
            with self._ready_stack(target) as stack:
                groups = (target.cluster.masters, *target.cluster.workers)
                if not (
                    awaited := step([Group(stack, item, self._catalog.of(target.template_of(item))) for item in groups])
                ):
                    return
            target.progress(f"Waiting for {awaited}", 0, 0)
            time.sleep(1)

    def _cloud_facts(self, target: Target, stacks: Stacks, root: Stack | None) -> cloud_config.CloudFacts | None:
        if not (root and provider.TAG in root.facts):
            return None
        network = str(target.template.external_network_id)
        return provider.facts(stacks.connection, Lookups(stacks.connection), target.cluster.labels, network)

    def _cloud_secret(self, target: Target, cloud: cloud_config.CloudFacts) -> tuple[Credential, Mapping[str, Any]]:
        if not (own := target.credential and trusts.for_nodes(target.credential)):
            raise MoorageError("The cluster has no credential for its cloud controller; rotate its credential")
        return own, cloud_config.secret(cloud_config.data(cloud, own, self._cloud.region, self._cloud.ca_bundle()))

    def _request(self, target: Target, extra: Mapping[str, object]) -> dict[str, Any]:
        cluster, definition = target.cluster, self._catalog.of(target.template)
        values = definition.of_cluster(target.template, cluster, cluster.default_workers) | dict(extra)
        return hot.read(definition.template).request(inventory.stack_name(cluster), values)

    def _root(self, target: Target, stacks: Stacks, found: Inventory) -> Stack | None:
        """The cluster's stack as it was first shown, which is good for all but its places and their servers."""
        known = self._roots.pop(target.cluster.uuid, None)
        if not (found.root and found.ready):
            return None
        root = known if known and known.id == found.root.id else stacks.show(found.root)
        if not (root and root.outputs.get("shared")):
            return None
        self._roots[target.cluster.uuid] = root
        return root

    @contextmanager
    def _ready_stack(self, target: Target) -> Iterator[ClusterStack]:
        with self._stacks(target) as stacks:
            found = Inventory(stacks.all())
            if (root := self._root(target, stacks, found)) is None:
                raise UnavailableError("The cluster's stack does not give its output `shared` yet")
            yield self._cluster_stack(target, stacks, found, root)

    def _cluster_stack(self, target: Target, stacks: Stacks, found: Inventory, root: Stack) -> ClusterStack:
        cluster, definition = target.cluster, self._catalog.of(target.template)
        shared = root.outputs["shared"]
        last_known = cluster.api_address and cluster.api_address.partition("://")[2].rpartition(":")[0]
        parameters = definition.of_cluster(target.template, cluster, cluster.default_workers) | dict(root.parameters)
        return ClusterStack(
            target=target,
            definition=definition,
            stacks=stacks,
            inventory=found,
            root=root,
            settings=self._settings,
            cloud=self._cloud,
            parameters=parameters,
            api_port=int(str(parameters["api_port"])),
            api_host=output(root.outputs, definition.api_address, last_known or shared["inner_api_address"]),
            inner_api_host=shared["inner_api_address"],
            balanced=bool(shared["pool"]),
        )

    @contextmanager
    def _stacks(self, target: Target) -> Iterator[Stacks]:
        if target.credential is None:
            raise MoorageError(f"The cluster {target.cluster.name} has no trust; rotate its credential")
        with trusts.connect(self._cloud, target.cluster, target.credential) as connection:
            yield Stacks(connection, target.cluster, target.progress)


def _server_id(stacks: Stacks, stack: Stack) -> str | None:
    shown = stacks.show(stack)
    return shown.outputs.get("server_id") if shown else None
