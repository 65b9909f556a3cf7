"""A cluster of hosts, as the engines of `moorage.nodes` see it."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from moorage import nodes
from moorage.drivers.contract import MoorageError, NodeGroup, Target
from moorage.drivers.hosts import remote
from moorage.drivers.hosts.records import ClusterRecord, Host, Member, Records
from moorage.nodes import Description, Node

_OWN_RESOLVER = "/etc/kubernetes/resolv.conf"
RUNNING = ("started", "booted")


def is_swarm(target: Target) -> bool:
    return target.template.coe != "kubernetes"


@dataclass(frozen=True, kw_only=True)
class HostsCluster(nodes.Infrastructure):
    records: Records
    record: ClusterRecord

    @classmethod
    def of(cls, target: Target, records: Records) -> "HostsCluster":
        record = records.clusters[target.cluster.uuid]
        network = record.network
        host = network.api_host or network.virtual_ip or _answering_master(target, records, network.api_port)
        places = {"api_host": host, "inner_api_host": host}
        return cls(target=target, records=records, record=record, api_port=network.api_port, balanced=False, **places)

    @cached_property
    def engine(self) -> nodes.Standalone:
        virtual_ip = self.record.network.virtual_ip
        if is_swarm(self.target):
            return nodes.StandaloneSwarm(virtual_ip=virtual_ip)
        forwards = bool(self.target.template.dns_nameserver or self.record.nameservers)
        return nodes.StandaloneKubernetes(virtual_ip=virtual_ip, forwards_dns=forwards)

    def nodes(self, group: NodeGroup) -> Sequence[Node]:
        members = self.records.members(self.target.cluster, group)
        return [node_of(host, member) for host, member in members if member.stage != "leaving"]

    def describe(self, group: NodeGroup, host: Host, member: Member) -> Description:
        template, network = self.target.template_of(group), self.record.network
        peers = [item.node_address for item in self.records.hosts.values() if item.pool == host.pool]
        facts = self.facts(group, node_of(host, member))
        direct = (template.no_proxy, network.pod_range, *facts.masters.values(), *peers)
        chosen = [text.strip() for text in (template.dns_nameserver or "").split(",") if text.strip()]
        resolver = _OWN_RESOLVER if chosen or not host.facts.nameservers else host.facts.resolver_file
        options = nodes.NodeOptions(
            pod_range=network.pod_range,
            proxy_env=nodes.proxy_environment(template.http_proxy, template.https_proxy, *direct),
            insecure_registry=template.insecure_registry,
            shares_kernel=host.facts.in_container,
            config={"kubelet": {"resolvConf": resolver}},
        )
        aliases = tuple(filter(None, (network.api_host, network.virtual_ip)))
        labels = self.engine.disk_labels(member.disks)
        facts = replace(facts, options=options, joins_etcd=member.joins, api_aliases=aliases, labels=labels)
        node = self.engine.describe_node(
            replace(facts, restore_token=self.record.restore_token if member.restores else None)
        )
        if resolver == _OWN_RESOLVER and not is_swarm(self.target):
            node.file(resolver, "".join(f"nameserver {item}\n" for item in chosen or self.record.nameservers or ()))
        if network.virtual_ip and group.is_master:
            node.file("/etc/moorage/virtual-ip", network.virtual_ip)
        return node

    def etcdctl(self, master: Node, *arguments: str) -> str:
        try:
            return remote.run(
                self._host(master).session, "etcdctl", "--endpoints=unix://etcd.sock:0", *arguments, seconds=30
            )
        except MoorageError as error:
            raise nodes.NotReadyError(str(error)) from None

    def save_etcd(self, master: Node, path: Path) -> None:
        try:
            remote.save_etcd(self._host(master).session, path)
        except MoorageError as error:
            raise nodes.NotReadyError(str(error)) from None

    def _host(self, node: Node) -> Host:
        return next(host for host, member in self.records.members(self.target.cluster) if member.name == node.name)


def node_of(host: Host, member: Member) -> Node:
    addresses = {"address": host.node_address, "external_address": host.login.address}
    return Node(name=member.name, booted=member.stage in RUNNING, **addresses)


def _answering_master(target: Target, records: Records, port: int) -> str:
    """The one that users know, for as long as it answers."""
    masters = [host.login.address for host, _ in records.members(target.cluster, target.cluster.masters)]
    known = urlsplit(target.cluster.api_address or "").hostname
    masters.sort(key=lambda address: address != known)
    for address in masters if len(masters) > 1 else ():
        with suppress(OSError), socket.create_connection((address, port), timeout=2):
            return address
    return masters[0] if masters else ""
