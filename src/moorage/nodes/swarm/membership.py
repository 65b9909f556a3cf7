"""Forms a swarm, and takes nodes into it and out of it, through Docker's API.

Each method reads the state before it acts, so it can be repeated after a crash. A node is known by its host name.
Join tokens go from a manager to the new node, and are stored nowhere.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from moorage.nodes.description import POD_RANGE
from moorage.nodes.infrastructure import Infrastructure, Node
from moorage.nodes.retry import POLL, NotReadyError, keep_trying, wait_until
from moorage.nodes.swarm import view
from moorage.nodes.swarm.docker import Docker
from moorage.nodes.swarm.view import Record, SwarmView

_MANAGER_PORT = 2377
# On the node, so that it outlives a crash: the availability to give back if the drain is called off.
_BEFORE_DRAIN = "moorage.before-drain"
# A task that never comes up on any node must not hold a removal for ever.
_SUCCESSOR_SECONDS = 120


def observe(infrastructure: Infrastructure) -> SwarmView:
    """One request, if the first manager answers. It never raises."""
    # During an election every manager holds the question, so they share the time.
    seconds = max(2, 5 / max(1, len(infrastructure.masters())))
    try:
        return SwarmView(
            infrastructure.ask_masters(lambda manager: infrastructure.docker(manager).get("/nodes", seconds=seconds))
        )
    except NotReadyError as error:
        return SwarmView(error=str(error))


@dataclass(frozen=True)
class Membership:
    """Of one node. `others_only` keeps a node that is coming or going from being asked about itself."""

    infrastructure: Infrastructure
    node: Node
    others_only: bool = True

    def join(self, *, as_manager: bool) -> None:
        """Returns once the node is in. Call it for managers first, and for one at a time."""
        self._keep_trying(f"Joining {self.node.name} to the swarm", lambda: self._try_to_join(as_manager))

    def _try_to_join(self, as_manager: bool) -> None:
        """A swarm is founded only if every manager says that it is in none."""
        cluster, node, docker = self.infrastructure, self.node, self.infrastructure.docker
        swarm = docker(node).get("/info")["Swarm"]
        if swarm["LocalNodeState"] == "active":
            return
        if swarm["LocalNodeState"] != "inactive":
            raise NotReadyError(swarm.get("Error") or f"its part in the swarm is {swarm['LocalNodeState']}")
        addresses = {"ListenAddr": f"0.0.0.0:{_MANAGER_PORT}", "AdvertiseAddr": f"{node.address}:{_MANAGER_PORT}"}
        try:
            manager, swarm = cluster.ask_masters(lambda item: (item, docker(item).get("/swarm")), but=node)
        except NotReadyError:
            if not (as_manager and all(docker(item).is_alone() for item in cluster.masters(but=node))):
                raise
            # Docker's own choice, all of 10.0.0.0/8, would hide the nodes' network from containers.
            docker(node).post("/swarm/init", {**addresses, "DefaultAddrPool": [POD_RANGE], "SubnetSize": 24})
            return
        token = swarm["JoinTokens"]["Manager" if as_manager else "Worker"]
        remote = {"RemoteAddrs": [f"{manager.address}:{_MANAGER_PORT}"], "JoinToken": token}
        docker(node).post("/swarm/join", addresses | remote)

    def drain(self) -> None:
        """Returns once its tasks have stopped and run elsewhere. If that fails, it may take tasks again."""
        name, ids = self.node.name, set()

        def mark() -> None:
            for node in self._view().named(name):
                ids.add(node["ID"])
                labels = {_BEFORE_DRAIN: node["Spec"]["Availability"], **(node["Spec"].get("Labels") or {})}
                self._update(node, Availability="drain", Labels=labels)

        try:
            self._keep_trying(f"Draining {name}", mark)
            for node_id in ids:
                self._wait_for_tasks(node_id)
        except BaseException:  # A cancel is no Exception.
            with suppress(NotReadyError):
                for node in self._view().named(name):
                    labels = dict(node["Spec"].get("Labels") or {})
                    if before := labels.pop(_BEFORE_DRAIN, None):
                        self._update(node, Availability=before, Labels=labels)
            raise

    def wait_until_spare(self) -> None:
        """Returns once the other managers could go on without it."""
        try:
            self._spare_view()
        except NotReadyError:
            step = f"Waiting for enough managers to keep a quorum without {self.node.name}"
            self._keep_trying(step, self._spare_view)

    def leave(self) -> None:
        """Works for a dead node too. A manager first gives up its vote, and only if the others keep a quorum."""
        name, docker = self.node.name, self.infrastructure.docker(self.node)

        def demote() -> None:
            for node in self._spare_view().named(name):
                self._update(node, Role="worker")
                if node.get("ManagerStatus"):
                    raise NotReadyError("it still has a vote")

        def forget(manager: Docker) -> None:
            for node in SwarmView(manager.get("/nodes")).named(name):
                manager.delete(f"/nodes/{node['ID']}", force=1)

        self._keep_trying(f"Taking {name} out of the swarm", demote)
        with suppress(NotReadyError):  # It tells its peers on overlay networks, who would else time out.
            docker.ping(2)
            docker.post("/swarm/leave", force=1)
        self._keep_trying(f"Taking {name} out of the swarm", lambda: self._ask(forget))

    def _wait_for_tasks(self, node_id: str) -> None:
        """A service chooses how long its tasks take to stop, so only `progress` ends this, at the deadline."""
        name, emptied, step = self.node.name, time.monotonic(), f"Draining {self.node.name}"

        def have_moved() -> bool:
            nonlocal emptied, step
            self.infrastructure.target.progress(step, 0, 0)
            tasks, services = self._ask(lambda manager: (manager.get("/tasks"), manager.get("/services")))
            # A node that is down can never report that its tasks have stopped.
            is_up = any(item["ID"] == node_id and item["Status"]["State"] != "down" for item in self._view().nodes)
            if is_up and (left := view.still_on(node_id, tasks)):
                step, emptied = f"Waiting for {view.task_names(left, services)} to stop on {name}", time.monotonic()
                return False
            if due := view.still_starting(node_id, tasks):
                step = f"Waiting for {view.task_names(due, services)} to run on another node than {name}"
            return not due or time.monotonic() > emptied + _SUCCESSOR_SECONDS

        wait_until(have_moved, POLL)

    def _spare_view(self) -> SwarmView:
        seen = self._view()
        if any(
            node.get("ManagerStatus") and not seen.keeps_quorum_without(node) for node in seen.named(self.node.name)
        ):
            raise NotReadyError("too few of the other managers are in touch to keep a quorum")
        return seen

    def _update(self, node: Record, **changes: object) -> None:
        if (spec := node["Spec"] | changes) != node["Spec"]:
            self._ask(
                lambda manager: manager.post(f"/nodes/{node['ID']}/update", spec, version=node["Version"]["Index"])
            )

    def _view(self) -> SwarmView:
        return SwarmView(self._ask(lambda manager: manager.get("/nodes")))

    def _ask(self, question: Callable[[Docker], Any]) -> Any:
        cluster, but = self.infrastructure, self.node if self.others_only else None
        return cluster.ask_masters(lambda manager: question(cluster.docker(manager)), but=but)

    def _keep_trying(self, step: str, attempt: Callable[[], object]) -> None:
        keep_trying(step, attempt, self.infrastructure.target.progress)
