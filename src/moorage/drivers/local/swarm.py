"""Docker Swarm on local nodes. Each one's API is reached through its own socket, not through the hub."""

import io
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from moorage.drivers.local import (
    base_images,
    capacity,
    container_runtime,
    machines,
    node_spec,
    nodes,
    processes,
    programs,
    ways_out,
)
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, Mode, NodeRecord, Stage
from moorage.drivers.local.node_spec import Site
from moorage.drivers.local.orchestrator import Orchestrator
from moorage.drivers.local.privileges import Privileges
from moorage.drivers.local.programs import Programs
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.daemon import Spec
from moorage.drivers.swarm import description, images, membership
from moorage.drivers.swarm.engine import Engine, EngineError
from moorage.drivers.swarm.view import SwarmView
from moorage.model import versions
from moorage.model.cluster import MASTER_ROLE, Cluster, NodeGroup
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.observation import Machine, Observation
from moorage.reconcile import selection
from moorage.util.files import last_lines

_DOCKER = ("dockerd", "docker-proxy", "tini-static", "containerd", "containerd-shim-runc-v2", "runc", "busybox")
_NETWORK = ("ip", "nft", "xtables-nft-multi")
_BOOT_SECONDS = 300


class Swarm(Orchestrator):
    master_memory = capacity.WORKER_MEMORY

    def mode_for(self, cluster: Cluster, rights: Privileges) -> Mode:
        if rights.mode is not Mode.ROOT:
            lack = f"; here, {'; and '.join(rights.missing)} cannot be had" if rights.missing else ""
            raise InvalidError(
                f"A local swarm needs a server that runs as root with cgroups and namespaces{lack}. "
                "Without root, Docker has no overlay networks; use Kubernetes, or run the server as root"
            )
        return rights.mode

    def programs(self, mode: Mode, *, egress: bool) -> tuple[str, ...]:
        return (*_DOCKER, *_NETWORK, *(["slirp4netns"] * egress))

    def container_version(self, found: Programs) -> str | None:
        return _version(found)

    def observe(self, cluster: Cluster, folder: ClusterFolder, record: ClusterRecord, *, hub_runs: bool) -> Observation:
        records = folder.nodes()
        found = [machines.observe_one(folder, record, node, hub_runs=hub_runs) for node in records]
        managers = selection.members_of(cluster.masters, found)
        voters = [node for node in records if (node.role, node.stage) == (MASTER_ROLE, Stage.MEMBER)]
        # Without a quorum, a manager holds a question until it times out.
        if 2 * (running := sum(machine.running for machine in managers)) > len(voters):
            seen = _membership(folder, record, voters).observe()
        else:
            seen = SwarmView(error=f"{running} of {len(voters)} are running")
        return Observation(
            exists=True,
            has_kubernetes=False,
            machines=tuple(_in_swarm(folder, machine, seen) for machine in found),
            waiting_for=seen.waiting_for("") if seen.error and hub_runs else None,
            api_address=description.api_address("127.0.0.1", record.port),
            coe_version=versions.oldest(machine.version for machine in managers),
        )

    def ensure(self, site: Site, group: NodeGroup) -> None:
        """Only a running dockerd can be told to join, so this waits for the new ones."""
        folder, version = site.folder, _version(site.programs_for(group.image_id))
        members = nodes.of_group(folder, group)
        members += [
            folder.add_node(site.record.node_prefix, group, version, Stage.JOINING)
            for _ in range(len(members), group.node_count)
        ]
        staying = [node for node in members if node.stage is not Stage.LEAVING]
        nodes.start(site, staying, lambda node: _render(site, node, group), _balanced(site))
        for node in members:
            if node.stage is Stage.LEAVING:
                self.remove(site, group, node.name)
        for node in members:
            if node.stage is Stage.JOINING:
                _join(site, node)

    def remove(self, site: Site, group: NodeGroup, name: str) -> None:
        for node in nodes.of_group(site.folder, group):
            if node.name != name:
                continue
            if group.is_master:
                _start_if_its_vote_is_needed(site, group, node)
            swarm = _membership_of(site, node)
            if node.stage is Stage.MEMBER:
                if group.is_master:
                    swarm.wait_until_spare(name)
                swarm.drain(name)
            nodes.set_stage(site.folder, name, Stage.LEAVING)
            processes.balance(site.folder, _balanced(site))
            swarm.leave(name)
            nodes.destroy(site.folder, site.record.mode, [node])

    def load_image(self, site: Site, node: str, init_pid: int, archive: Path) -> None:
        with archive.open("rb") as file:
            _load(site.folder, node, file)

    def snapshot(self, site: Site) -> str:
        raise MoorageError("A swarm has no etcd to take a snapshot of")


def _render(site: Site, node: NodeRecord, group: NodeGroup) -> Spec:
    template = site.target.template_of(group)
    overlay = container_runtime.snapshotter_for(site.folder.path) == "overlayfs"
    settings = {
        "storage-driver": "overlay2" if overlay else "vfs",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "insecure-registries": ways_out.insecure_registries(template),
    }
    # Told that it is in a container, Docker loads no AppArmor profile into the host's kernel.
    env = {"container": "moorage", **ways_out.proxy_environment(template)}
    described = description.describe(node_spec.facts(site, node, group), settings=settings, env=env)
    links = {f"{described.programs_folder}/docker-init": "tini-static"}
    return node_spec.render(site, node, group, described, links)


def _start_if_its_vote_is_needed(site: Site, group: NodeGroup, node: NodeRecord) -> None:
    """Of two managers, as in the replacement of a lone one, neither can vote the other out alone."""
    managers = [item for item in nodes.of_group(site.folder, group) if item.stage is not Stage.JOINING]
    if 2 * sum(daemon.holder(site.folder.node_lock(item.name)) is not None for item in managers) <= len(managers):
        nodes.start(site, [node], lambda item: _render(site, item, group), _balanced(site))


def _join(site: Site, node: NodeRecord) -> None:
    """It gets its images first, since it gets tasks as soon as it is in."""
    _wait_for_docker(site, node)
    base = base_images.archive(site.programs_for(node.image)["busybox"].path, [base_images.BUSYBOX])
    _load(site.folder, node.name, io.BytesIO(base))
    for archive in sorted((site.folder.path / "images").glob("*.tar")):
        site.target.progress(f"Loading images on {node.name}", 0, 0)
        with archive.open("rb") as file:
            _load(site.folder, node.name, file)
    _membership_of(site, node).join(node.name)
    nodes.set_stage(site.folder, node.name, Stage.MEMBER)
    processes.balance(site.folder, _balanced(site))


def _wait_for_docker(site: Site, node: NodeRecord) -> None:
    deadline = time.monotonic() + _BOOT_SECONDS
    while True:
        site.target.progress(f"Waiting for dockerd on {node.name}", 0, 0)
        with suppress(EngineError):
            return _engine(site.folder, node.name).ping(2)
        machine = machines.observe_one(site.folder, site.record, replace(node, stage=Stage.MEMBER), hub_runs=True)
        if machine.fault or not machine.running:
            raise MoorageError(f"{node.name}: {machine.fault or 'it stopped as it started'}")
        if time.monotonic() > deadline:
            tail = _log_tail(site.folder, node.name)
            raise MoorageError(f"{node.name}: dockerd does not answer; its last log lines:\n{tail}")
        time.sleep(0.05)


def _load(folder: ClusterFolder, node: str, archive: IO[bytes]) -> None:
    try:
        _engine(folder, node).load(images.for_docker(archive))
    except EngineError as error:
        raise MoorageError(f"{node} refused the archive: {error}") from error


def _in_swarm(folder: ClusterFolder, machine: Machine, seen: SwarmView) -> Machine:
    machine = replace(machine, registers=False, labels={})
    if not machine.running or machine.fault or machine.waiting_for:
        return machine
    try:
        # Managers take many seconds to miss a node.
        _engine(folder, machine.name).ping()
        waiting_for = seen.waiting_for(machine.name)
    except EngineError:
        waiting_for = description.DAEMON
    return replace(machine, waiting_for=waiting_for, log_tail=waiting_for and _log_tail(folder, machine.name))


def _membership_of(site: Site, node: NodeRecord) -> membership.Swarm:
    """Newest first, as a rollout replaces those last. A manager that has yet to join could not answer."""
    others = [item for item in reversed(site.folder.nodes()) if item.stage is Stage.MEMBER and item.name != node.name]
    return membership.Swarm([_node(site.folder, site.record, item) for item in (*others, node)], site.target.progress)


def _membership(folder: ClusterFolder, record: ClusterRecord, managers: Sequence[NodeRecord]) -> membership.Swarm:
    return membership.Swarm([_node(folder, record, node) for node in managers])


def _node(folder: ClusterFolder, record: ClusterRecord, node: NodeRecord) -> membership.Node:
    address, engine = record.address(node.slot), _engine(folder, node.name)
    return membership.Node(name=node.name, address=address, is_manager=node.role == MASTER_ROLE, engine=engine)


def _engine(folder: ClusterFolder, name: str) -> Engine:
    init = daemon.holder(folder.node_lock(name))
    return Engine(socket=f"/proc/{init}/root{description.SOCKET}" if init else None)


def _balanced(site: Site) -> processes.Balanced:
    managers = [node for node in site.folder.nodes() if (node.role, node.stage) == (MASTER_ROLE, Stage.MEMBER)]
    return processes.Balanced([site.record.address(node.slot) for node in managers], "")


def _log_tail(folder: ClusterFolder, name: str) -> str:
    return last_lines(folder.logs(name) / f"{description.DAEMON}.log")


def _version(found: Programs) -> str:
    """Without what a distribution adds, as in 20.10.24+dfsg1."""
    return str(versions.parse(programs.version(found["dockerd"])))
