"""Calls to the leading Mesos master, written from its documentation: maintenance, and the operator's HTTP API."""

import time
from dataclasses import replace
from typing import Any

import httpx2

from moorage.model import versions
from moorage.model.cluster import NodeGroup
from moorage.model.errors import UnavailableError
from moorage.model.observation import Machine, Observation
from moorage.nodes.description import Description, NodeFacts
from moorage.nodes.engine import Engine
from moorage.nodes.infrastructure import Infrastructure, Node
from moorage.nodes.mesos import daemons
from moorage.nodes.retry import NotReadyError, keep_trying

# By this, the masters tell their own from the agents in the maintenance schedule.
_LEAVING = "leaving-master-"
_POLL_SECONDS = 1


class Mesos(Engine):
    data_folder = daemons.DATA_FOLDER
    # Each master is set up with the size of the quorum.
    resizes_masters = False
    # Tasks use their agent's network, so Magnum's default for Mesos and our own default both mean nothing.
    network_drivers = ("docker", "flannel")

    def describe_node(self, facts: NodeFacts) -> Description:
        daemons.add_daemons(node := Description(facts))
        return node

    def inspect(self, infrastructure: Infrastructure, seen: Observation, /) -> Observation:
        masters = infrastructure.target.cluster.masters.name
        if not any(item.nodegroup == masters and not item.waiting_for for item in seen.machines):
            return seen
        try:
            agents, no_leader = _agents(infrastructure), None
        except UnavailableError as error:
            agents, no_leader = {}, f"a leading Mesos master ({error})"

        def judged(machine: Machine) -> Machine:
            if machine.waiting_for or machine.fault:
                return machine
            agent = agents.get(machine.name, {})
            absent = machine.nodegroup != masters and not agent.get("active")
            return replace(machine, waiting_for=no_leader or ("the Mesos agent to register" if absent else None))

        oldest = versions.oldest(item.get("version") for item in agents.values())
        return replace(seen, machines=tuple(map(judged, seen.machines)), coe_version=oldest or seen.coe_version)

    def leave(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        """Frameworks are told that its tasks have ended, and start them elsewhere."""
        if group.is_master and infrastructure.masters(but=node):
            step = f"Waiting for the other masters to catch up, and take {node.name} out of ZooKeeper"
            keep_trying(step, lambda: _retire(infrastructure, node), infrastructure.target.progress, seconds=600)
        if group.is_master or (agent := _agents(infrastructure).get(node.name)) is None:
            return
        identity = {"agent_id": {"value": agent["id"]}}
        if agent["active"] and "drain_info" not in agent:
            _call(infrastructure, "/api/v1", {"type": "DRAIN_AGENT", "drain_agent": identity})
            agent = _agents(infrastructure).get(node.name)
        # The master deactivates an agent as its drain begins.
        if agent and agent.get("drain_info", {}).get("state", "" if agent["active"] else "DRAINED") != "DRAINED":
            raise UnavailableError(f"{node.name} still runs tasks")
        _call(infrastructure, "/api/v1", {"type": "MARK_AGENT_GONE", "mark_agent_gone": identity})


def _retire(infrastructure: Infrastructure, master: Node) -> None:
    """ZooKeeper is closed to Moorage, so the other masters take this one out of it, once they can spare it.

    They read the request in Mesos's maintenance schedule, and answer by marking the machine as down.
    """
    machine = {"hostname": _LEAVING + master.address, "ip": master.address}
    if machine in _call(infrastructure, "/maintenance/status").json().get("down_machines", ()):
        _call(infrastructure, "/machine/up", [machine])  # This takes it off the schedule.
        return
    windows = _call(infrastructure, "/maintenance/schedule").json().get("windows", [])
    if not any(machine in window["machine_ids"] for window in windows):
        window = {"machine_ids": [machine], "unavailability": {"start": {"nanoseconds": time.time_ns()}}}
        _call(infrastructure, "/maintenance/schedule", {"windows": [*windows, window]})
    time.sleep(_POLL_SECONDS)
    raise NotReadyError("see the unit moorage-membership on them")


def _agents(infrastructure: Infrastructure) -> dict[str, Any]:
    """By their machines' names. One that has registered again is there twice, for a while."""
    try:
        listed = sorted(_call(infrastructure, "/master/slaves").json()["slaves"], key=lambda item: item["active"])
        nodes = (node for group in infrastructure.target.cluster.workers for node in infrastructure.nodes(group))
        names = {node.external_address: node.name for node in nodes}
        return {names[item["hostname"]]: item for item in listed if item["hostname"] in names}
    except (ValueError, KeyError, TypeError):
        raise UnavailableError("its answer is no list of agents") from None


def _call(infrastructure: Infrastructure, path: str, body: object = None) -> httpx2.Response:
    """The leader's own address may be unreachable, so a redirect is met by asking the load balancer again."""
    url, tls = infrastructure.api_url + path, infrastructure.tls
    for _ in range(4 * infrastructure.target.cluster.master_count):
        try:
            reply = httpx2.request("POST" if body else "GET", url, json=body, verify=tls, timeout=5, trust_env=False)
        except httpx2.HTTPError as error:
            raise UnavailableError(f"{url} does not answer: {error}") from None
        if reply.is_success:
            return reply
        if not reply.is_redirect:
            break
    raise UnavailableError(f"{url} answered {reply.status_code}: {reply.text[:200]}".removesuffix(": "))
