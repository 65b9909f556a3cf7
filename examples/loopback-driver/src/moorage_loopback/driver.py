"""Runs a real Kubernetes control plane as plain processes, on a loopback address and without privilege.

A kubelet needs more than that, so a worker only holds a name and an address, and no pod runs.
"""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from moorage.drivers.contract import (
    Caller,
    Capability,
    ClusterType,
    Driver,
    DriverContext,
    FullPath,
    Image,
    InvalidError,
    Machine,
    MoorageError,
    NodeGroup,
    Observation,
    Target,
    TemplateSpec,
)
from moorage.nodes import Infrastructure, Kubernetes, Node
from moorage_loopback import machine

IMAGE = "control-plane"
# Nothing here could give these their meaning.
_REFUSED = ("flavor_id", "master_flavor_id", "fixed_network", "fixed_subnet", "tls_disabled", "registry_enabled")


class Settings(BaseModel):
    programs: FullPath = Field(description="A folder with etcd, kube-apiserver and the other control plane programs")
    network: IPv4Network = Field(IPv4Network("127.77.0.0/16"), description="Each cluster gets a /24 of it")
    api_port: int = Field(6443, ge=1024, le=65535, description="The port of a new cluster's API")

    @field_validator("network")
    @classmethod
    def _is_loopback(cls, network: IPv4Network) -> IPv4Network:
        if not network.is_loopback or network.prefixlen > 24:
            raise ValueError("it must be a /24 or more of 127.0.0.0/8")
        return network


@dataclass(frozen=True, kw_only=True)
class Machines(Infrastructure):
    """How the engine learns of the cluster's machines."""

    records: Mapping[str, Any]

    def nodes(self, group: NodeGroup) -> Sequence[Node]:
        return [
            Node(name=name, address=record["address"], external_address=record["address"])
            for name, record in self.records.items()
            if record["group"] == group.name
        ]


class LoopbackDriver(Driver):
    provides = (ClusterType("vm", "loopback", "kubernetes"),)
    capabilities = frozenset({Capability.ON_THIS_HOST, Capability.RESTART})
    settings_model = Settings
    observe_every_seconds = 0.5

    def __init__(self, context: DriverContext) -> None:
        super().__init__(context)
        self._settings = context.settings_as(Settings)
        self._engine = Kubernetes()

    @property
    def admins_only(self) -> bool:
        return True  # The programs run as the server's user.

    def describe_image(self, image_id: str, coe: str, labels: Mapping[str, str], caller: Caller) -> Image:
        if image_id != IMAGE:
            raise InvalidError(f"There is no image {image_id!r}; the loopback driver has only {IMAGE}")
        return Image("loopback")

    def check_template(self, template: TemplateSpec, caller: Caller) -> None:
        _refuse_fields(template)

    def check_cluster(self, target: Target, caller: Caller) -> None:
        masters = target.cluster.masters
        for item in (target.cluster, *target.cluster.nodegroups):
            _refuse_fields(item)
        made = [item for item in target.state.read().get("machines", {}).values() if item["group"] == masters.name]
        if masters.node_count != 1 or masters.nodes_to_remove or any(m["revision"] != masters.revision for m in made):
            raise InvalidError("The API's address is the master's own, so a cluster has one master, for good")

    def observe(self, target: Target) -> Observation:
        if not (machines := self._machines(target)):
            return Observation(exists=target.cluster.uuid in self.context.state.read())
        found = tuple(
            Machine(
                name=name,
                nodegroup=record["group"],
                running=machine.is_running(self._folder(target) / name),
                revision=record["revision"],
                address=record["address"],
                registers=False,
            )
            for name, record in machines.records.items()
        )
        address = self._engine.api_address(machines)
        seen = Observation(exists=True, infrastructure_ready=True, machines=found, api_address=address)
        return self._engine.inspect(machines, seen)

    def ensure_infrastructure(self, target: Target) -> None:
        def reserve(taken: dict[str, Any]) -> str:
            subnets = map(str, self._settings.network.subnets(new_prefix=24))
            subnet = taken.get(target.cluster.uuid) or next((x for x in subnets if x not in taken.values()), None)
            if subnet is None:
                raise MoorageError(f"{self._settings.network} is full; delete a cluster, or widen loopback_network")
            taken[target.cluster.uuid] = subnet
            return subnet

        # The driver's own state is for what clusters compete for. A cluster's state goes with the cluster.
        first = {"subnet": self.context.state.update(reserve), "port": self._settings.api_port, "machines": {}}
        target.state.update(lambda state: state.update(first | state))

    def ensure_nodegroup(self, target: Target, group: NodeGroup) -> None:
        def add_records(state: dict[str, Any]) -> None:
            records = state["machines"]
            for _ in range(sum(item["group"] == group.name for item in records.values()), group.node_count):
                used = {item["address"] for item in records.values()}
                free = [text for text in map(str, IPv4Network(state["subnet"]).hosts()) if text not in used]
                if not free:
                    raise MoorageError("A loopback cluster has at most 254 machines")
                state["made"] = state.get("made", 0) + 1  # So that no name is used twice.
                records[f"node-{state['made']}"] = {"group": group.name, "revision": group.revision, "address": free[0]}

        # The record comes first, so that a crash leaves no machine that nothing knows of.
        target.state.update(add_records)
        machines = self._machines(target)
        assert machines, "the infrastructure comes first"
        for node in machines.nodes(group):
            if not machine.is_running(folder := self._folder(target) / node.name):
                facts = replace(machines.facts(group, node), systemd=False, runs_pods=False, root=str(folder))
                machine.start(folder, self._engine.describe_node(facts), self._settings.programs)

    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        machine.destroy(self._folder(target) / name)
        target.state.update(lambda state: state["machines"].pop(name, None))

    def delete_nodegroup(self, target: Target, group: NodeGroup) -> None:
        machines = self._machines(target)
        for node in machines.nodes(group) if machines else ():
            self.delete_machine(target, group, node.name)

    def delete_infrastructure(self, target: Target) -> None:
        for folder in self._folder(target).glob("*"):
            machine.destroy(folder)
        shutil.rmtree(self._folder(target), ignore_errors=True)
        target.state.update(dict.clear)
        self.context.state.update(lambda taken: taken.pop(target.cluster.uuid, None))

    def _machines(self, target: Target) -> Machines | None:
        if not (state := target.state.read()):
            return None
        master = str(IPv4Network(state["subnet"])[1])
        return Machines(
            target=target,
            api_host=master,
            inner_api_host=master,
            api_port=state["port"],
            balanced=False,
            records=state["machines"],
        )

    def _folder(self, target: Target) -> Path:
        return self.context.folder / target.cluster.uuid


def _refuse_fields(record: object) -> None:
    for name in _REFUSED:
        if value := getattr(record, name, None):
            raise InvalidError(f"The loopback driver cannot honour the {name} {value!r}; leave it out")
