"""The driver contract, met with servers that are reached over SSH. See docs/reference/hosts-driver.md."""

import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from moorage.drivers.contract import (
    AUTOSCALING_LABELS,
    Caller,
    Capability,
    Cluster,
    ClusterType,
    Driver,
    DriverContext,
    Finding,
    Image,
    Machine,
    NodeGroup,
    NodeSize,
    Observation,
    Target,
    TemplateSpec,
)
from moorage.drivers.hosts import checks, remote
from moorage.drivers.hosts.boot_watch import Boot, BootWatch
from moorage.drivers.hosts.cluster import RUNNING, HostsCluster, is_swarm
from moorage.drivers.hosts.lifecycle import Lifecycle
from moorage.drivers.hosts.records import ClusterRecord, Host, Member, Records, Store, pool_of
from moorage.drivers.hosts.registration import Registration
from moorage.drivers.hosts.settings import HostsSettings
from moorage.nodes import NODE_LABELS


class HostsDriver(Driver):
    provides = tuple(
        ClusterType(kind, checks.OS, coe) for kind in ("vm", "bm") for coe in ("kubernetes", "swarm", "swarm-mode")
    )
    capabilities = frozenset(
        {Capability.ROTATE_CA, Capability.LOAD_IMAGE, Capability.LOGS}
        | {Capability.SAVE_ETCD, Capability.RESTORE, Capability.STOP, Capability.AUTOSCALE}
    )
    settings_model = HostsSettings
    observe_every_seconds = 1.0

    def __init__(self, context: DriverContext) -> None:
        super().__init__(context)
        self._settings, self._store = context.settings_as(HostsSettings), Store(context.state)
        self._boots = BootWatch(self._store)
        self.hosts = Registration(self._store, self._settings)

    def builtin_templates(self) -> Sequence[TemplateSpec]:
        """Only once there has been a host."""
        return [
            TemplateSpec(
                name=checks.PREFIX + image,
                coe="swarm" if image == checks.SWARM_IMAGE else "kubernetes",
                image_id=checks.PREFIX + image,
                master_lb_enabled=True,
                public=True,
            )
            for image in (checks.IMAGES if self._store.read().pools else ())
        ]

    def diagnose(self) -> Sequence[Finding]:
        if path := shutil.which("ssh"):
            return [Finding("ssh", "ok", path)]
        return [Finding("ssh", "warning", "Clusters on your own servers need OpenSSH's client; install openssh-client")]

    def describe_image(self, image_id: str, coe: str, labels: Mapping[str, str], caller: Caller) -> Image:
        return checks.image(image_id, coe)

    def check_template(self, template: TemplateSpec, caller: Caller) -> None:
        checks.check_template(template, self._store.read())

    def check_cluster(self, target: Target, caller: Caller) -> None:
        checks.check_cluster(target, self._store.read(), caller)
        self.context.check_node_labels(target)

    def effective_labels(self, template: TemplateSpec, labels: Mapping[str, str]) -> Collection[str]:
        scaling = AUTOSCALING_LABELS if self.context.autoscaler_host else ()
        own = ("flannel_network_cidr", *NODE_LABELS, *scaling) if template.coe == "kubernetes" else ()
        return {"api_host", "api_virtual_ip", *own}

    def logs(self, target: Target, name: str, lines: int) -> Mapping[str, str]:
        (host,) = (host for host, member in self._store.read().members(target.cluster) if member.name == name)
        return remote.logs(host.session, lines)

    def observe(self, target: Target) -> Observation:
        cluster, records = target.cluster, self._store.read()
        if cluster.uuid not in records.clusters:
            return Observation(exists=self._folder(target).exists(), has_kubernetes=not is_swarm(target))
        hosts, machines, without_dns = HostsCluster.of(target, records), [], []
        # A settled cluster's health is its own API's to tell.
        asks_hosts = cluster.status.busy and not cluster.status.deleting
        for group in (cluster.masters, *cluster.workers):
            for host, member in records.members(cluster, group):
                boot = self._boots.of(host, member) if asks_hosts and member.stage in RUNNING else Boot(None)
                machines.append(_machine(hosts, group, host, member, boot))
                without_dns += [member.name] * boot.lacks_dns
        masters = [item.version for item in machines if item.nodegroup == cluster.masters.name and item.version]
        seen = Observation(
            exists=True,
            infrastructure_ready=True,
            machines=tuple(machines),
            waiting_for=next((f"DNS to answer on {name}" for name in without_dns), None),
            api_address=hosts.engine.api_address(hosts) if hosts.api_host else None,
            has_kubernetes=not is_swarm(target),
            stack_id=f"moorage-{cluster.uuid}",
            coe_version=min(masters, key=lambda version: [*map(int, version[1:].split("."))], default=None),
            spare_machines={
                group.name: sum(host.is_spare for host in records.free(pool_of(group))) for group in cluster.nodegroups
            },
        )
        return seen if cluster.status.deleting else hosts.engine.inspect(hosts, seen)

    def on_change(self, cluster: Cluster, wake: Callable[[], None]) -> Callable[[], None]:
        return self._boots.listen(cluster.uuid, wake)

    def ensure_infrastructure(self, target: Target) -> None:
        record = ClusterRecord(network=checks.network(target.template, target.cluster.labels))
        self._store.update(lambda records: records.clusters.setdefault(target.cluster.uuid, record))

    def ensure_nodegroup(self, target: Target, group: NodeGroup) -> None:
        self._lifecycle(target).ensure(group)

    def renew_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        self._lifecycle(target).renew(group, name)

    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        self._lifecycle(target).remove(group, name)

    def hand_over(self, target: Target, name: str, heir: str) -> None:
        self._lifecycle(target).hand_over(name, heir)

    def delete_nodegroup(self, target: Target, group: NodeGroup) -> None:
        # A cluster's delete waits for all its unreachable hosts at once.
        chosen = None if target.cluster.status.deleting else group
        self._lifecycle(target).free(self._store.read().members(target.cluster, chosen))

    def delete_infrastructure(self, target: Target) -> None:
        def forget(records: Records) -> None:
            records.clusters.pop(target.cluster.uuid, None)

        self._lifecycle(target).free(self._store.read().members(target.cluster))
        shutil.rmtree(self._folder(target), ignore_errors=True)
        self._store.update(forget)

    def addons(self, target: Target) -> Sequence[Mapping[str, Any]]:
        cluster = self._lifecycle(target).cluster()
        return cluster.engine.addons(cluster)

    def load_image(self, target: Target, archive: Path) -> None:
        self._lifecycle(target).load_image(archive)

    def save_etcd(self, target: Target, path: Path) -> None:
        cluster = self._lifecycle(target).cluster()
        cluster.engine.save_etcd(cluster, path)

    def restore(self, target: Target, snapshot: Path, token: str) -> None:
        self._lifecycle(target).restore(snapshot, token)

    def rejoin(self, target: Target, group: NodeGroup, name: str) -> None:
        self._lifecycle(target).renew(group, name)

    def stop(self, target: Target) -> None:
        self._lifecycle(target).stop()

    def node_size(self, target: Target, group: NodeGroup) -> NodeSize:
        """That of the host which it would get next."""
        records = self._store.read()
        hosts = [*records.free(pool_of(group)), *(host for host, _ in records.members(target.cluster, group))]
        return NodeSize(hosts[0].facts.cpus, hosts[0].facts.memory_mb) if hosts else NodeSize(0, 0)

    def _lifecycle(self, target: Target) -> Lifecycle:
        return Lifecycle(self.context, self._settings, self._store, target)

    def _folder(self, target: Target) -> Path:
        return self.context.folder / target.cluster.uuid


def _machine(cluster: HostsCluster, group: NodeGroup, host: Host, member: Member, boot: Boot) -> Machine:
    return Machine(
        name=member.name,
        nodegroup=group.name,
        running=member.stage in RUNNING,
        revision=member.revision,
        version=member.version,
        address=host.login.address,
        server_id=host.name,
        certified_at=datetime.fromtimestamp(member.certified_at, UTC),
        holds_volumes=False if is_swarm(cluster.target) else None,
        # Users' kubeconfigs, and their balancers, name the masters' hosts.
        pinned=group.is_master and not cluster.record.network.virtual_ip,
        labels=cluster.engine.disk_labels(member.disks),
        waiting_for=boot.waiting_for,
        fault=boot.fault,
        log_tail=boot.log_tail,
    )
