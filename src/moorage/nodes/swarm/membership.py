"""Forms a swarm, and takes nodes into it and out of it, through Docker's API.

Each method reads the state before it acts, so it can be repeated after a crash. A node is known by its host name.
Join tokens go from a manager to the new node, and are stored nowhere.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from moorage.nodes.description import POD_RANGE
from moorage.nodes.retry import NotReadyError, Progress, first_answer, keep_trying
from moorage.nodes.swarm import view
from moorage.nodes.swarm.docker import Docker
from moorage.nodes.swarm.view import Record, SwarmView

_MANAGER_PORT = 2377
# On the node, so that it outlives a crash: the availability to give back if the drain is called off.
_BEFORE_DRAIN = "moorage.before-drain"
# A task that never comes up on any node must not hold a removal for ever.
_SUCCESSOR_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class Member:
    name: str
    address: str
    """At which the other nodes reach it."""
    is_manager: bool
    docker: Docker


class Membership:
    """`nodes` holds every manager, and at least the workers to be worked on."""

    def __init__(self, nodes: Sequence[Member], progress: Progress) -> None:
        self._nodes, self._progress = {node.name: node for node in nodes}, progress

    def observe(self) -> SwarmView:
        """One request, if the first manager answers. It never raises."""
        # During an election every manager holds the question, so they share the time.
        seconds = max(2, 5 / max(1, len(self._managers(but=None))))
        try:
            return SwarmView(self._ask(lambda manager: manager.docker.get("/nodes", seconds=seconds)))
        except NotReadyError as error:
            return SwarmView(error=str(error))

    def join(self, name: str) -> None:
        """Returns once the node is in. Call it for managers first, and for one at a time."""
        keep_trying(f"Joining {name} to the swarm", lambda: self._try_to_join(name), self._progress)

    def _try_to_join(self, name: str) -> None:
        """A swarm is founded only if every manager says that it is in none."""
        node = self._nodes[name]
        swarm = node.docker.get("/info")["Swarm"]
        if swarm["LocalNodeState"] == "active":
            return
        if swarm["LocalNodeState"] != "inactive":
            raise NotReadyError(swarm.get("Error") or f"its part in the swarm is {swarm['LocalNodeState']}")
        addresses = {"ListenAddr": f"0.0.0.0:{_MANAGER_PORT}", "AdvertiseAddr": f"{node.address}:{_MANAGER_PORT}"}
        try:
            manager, tokens = self._ask(lambda item: (item, item.docker.get("/swarm")["JoinTokens"]), but=name)
        except NotReadyError:
            states = (item.docker.get("/info")["Swarm"]["LocalNodeState"] for item in self._managers(but=name))
            if not node.is_manager or any(state != "inactive" for state in states):
                raise
            # Docker's own choice, all of 10.0.0.0/8, would hide the nodes' network from containers.
            node.docker.post("/swarm/init", {**addresses, "DefaultAddrPool": [POD_RANGE], "SubnetSize": 24})
            return
        token = tokens["Manager" if node.is_manager else "Worker"]
        remote = {"RemoteAddrs": [f"{manager.address}:{_MANAGER_PORT}"], "JoinToken": token}
        node.docker.post("/swarm/join", addresses | remote)

    def drain(self, name: str) -> None:
        """Returns once its tasks have stopped and run elsewhere. If that fails, it may take tasks again."""
        ids = set()

        def mark() -> None:
            for node in self._view().named(name):
                ids.add(node["ID"])
                labels = {_BEFORE_DRAIN: node["Spec"]["Availability"], **(node["Spec"].get("Labels") or {})}
                self._update(node, Availability="drain", Labels=labels)

        try:
            keep_trying(f"Draining {name}", mark, self._progress)
            for node_id in ids:
                self._wait_for_tasks(name, node_id)
        except BaseException:  # A cancel is no Exception.
            with suppress(NotReadyError):
                for node in self._view().named(name):
                    labels = dict(node["Spec"].get("Labels") or {})
                    if before := labels.pop(_BEFORE_DRAIN, None):
                        self._update(node, Availability=before, Labels=labels)
            raise

    def wait_until_spare(self, name: str) -> None:
        """Returns once the other managers could go on without it, which for a worker is at once."""

        def check() -> None:
            seen = self._view()
            if any(node.get("ManagerStatus") and not seen.keeps_quorum_without(node) for node in seen.named(name)):
                raise NotReadyError("too few of the other managers are in touch")

        try:
            check()
        except NotReadyError:
            keep_trying(f"Waiting for enough managers to keep a quorum without {name}", check, self._progress)

    def leave(self, name: str) -> None:
        """Works for a dead node too. A manager first gives up its vote, and only if the others keep a quorum."""

        def demote() -> None:
            seen = self._view(but=name)
            for node in seen.named(name):
                if node.get("ManagerStatus") and not seen.keeps_quorum_without(node):
                    raise NotReadyError("the other managers would have no quorum")
                self._update(node, but=name, Role="worker")
                if node.get("ManagerStatus"):
                    raise NotReadyError("it still has a vote")

        def forget() -> None:
            for node in self._view(but=name).named(name):
                path = f"/nodes/{node['ID']}"
                self._ask(lambda manager: manager.docker.delete(path, force=1), but=name)  # noqa: B023

        keep_trying(f"Taking {name} out of the swarm", demote, self._progress)
        if name in self._nodes:
            with suppress(NotReadyError):  # It tells its peers on overlay networks, who would else time out.
                self._nodes[name].docker.ping(2)
                self._nodes[name].docker.post("/swarm/leave", force=1)
        keep_trying(f"Taking {name} out of the swarm", forget, self._progress)

    def _wait_for_tasks(self, name: str, node_id: str) -> None:
        """A service chooses how long its tasks take to stop, so only `progress` ends this, at the deadline."""
        emptied, step = time.monotonic(), f"Draining {name}"
        while True:
            with suppress(NotReadyError):
                tasks, services = self._ask(lambda item: (item.docker.get("/tasks"), item.docker.get("/services")))
                # A node that is down can never report that its tasks have stopped.
                is_up = any(item["ID"] == node_id and item["Status"]["State"] != "down" for item in self._view().nodes)
                if is_up and (left := view.still_on(node_id, tasks)):
                    step = f"Waiting for {view.task_names(left, services)} to stop on {name}"
                    emptied = time.monotonic()
                elif (due := view.still_starting(node_id, tasks)) and time.monotonic() < emptied + _SUCCESSOR_SECONDS:
                    step = f"Waiting for {view.task_names(due, services)} to run on another node than {name}"
                else:
                    return
            self._progress(step, 0, 0)
            time.sleep(0.2)

    def _update(self, node: Record, *, but: str | None = None, **changes: object) -> None:
        if node["Spec"] | changes != node["Spec"]:
            path, spec, version = f"/nodes/{node['ID']}/update", node["Spec"] | changes, node["Version"]["Index"]
            self._ask(lambda manager: manager.docker.post(path, spec, version=version), but=but)

    def _view(self, *, but: str | None = None) -> SwarmView:
        return SwarmView(self._ask(lambda manager: manager.docker.get("/nodes"), but=but))

    def _managers(self, *, but: str | None) -> list[Member]:
        return [node for node in self._nodes.values() if node.is_manager and node.name != but]

    def _ask(self, question: Callable[[Member], Any], *, but: str | None = None) -> Any:
        return first_answer(self._managers(but=but), question)
