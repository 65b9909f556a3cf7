"""Forms a swarm, and takes nodes into it and out of it, through Docker's API.

Each method looks before it acts, so it can be repeated after a crash. A node is known by its host name.
Join tokens go from a manager to the new node, and are stored nowhere.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from moorage.drivers.kubernetes.description import POD_RANGE
from moorage.drivers.swarm import view
from moorage.drivers.swarm.description import MANAGER_PORT
from moorage.drivers.swarm.engine import Engine, EngineError
from moorage.drivers.swarm.view import Record, SwarmView
from moorage.model.errors import MoorageError

# On the node, so that it outlives a crash: the availability to give back if the drain is called off.
_BEFORE_DRAIN = "moorage.before-drain"
_PATIENCE_SECONDS = 120
# A task that never comes up on any node must not hold a removal for ever.
_SUCCESSOR_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    address: str
    """At which the other nodes reach it."""
    is_manager: bool
    engine: Engine


class Swarm:
    """`nodes` holds every manager, and at least the workers to be worked on. `progress` is `Target.progress`."""

    def __init__(self, nodes: Sequence[Node], progress: Callable[[str, int, int], None] = lambda *_: None) -> None:
        self._nodes, self._progress = {node.name: node for node in nodes}, progress

    def observe(self) -> SwarmView:
        """One request, if the first manager answers. It never raises."""
        # During an election every manager holds the question, so they share the time.
        seconds = max(2, 5 / max(1, len(self._managers(but=None))))
        try:
            return SwarmView(self._ask(lambda manager: manager.engine.get("/nodes", seconds=seconds)))
        except EngineError as error:
            return SwarmView(error=str(error))

    def join(self, name: str, *, seconds: float = _PATIENCE_SECONDS) -> None:
        """Returns once the node is in. Call it for managers first, and for one at a time."""
        self._persist(f"Joining {name} to the swarm", lambda: self.try_to_join(name), seconds)

    def try_to_join(self, name: str) -> None:
        """Raises EngineError if it is too early. A swarm is founded only if every manager says that it is in none."""
        node = self._nodes[name]
        own = node.engine.get("/info")["Swarm"]
        if own["LocalNodeState"] == "active":
            return
        if own["LocalNodeState"] != "inactive":
            raise EngineError(own.get("Error") or f"its part in the swarm is {own['LocalNodeState']}")
        place = {"ListenAddr": f"0.0.0.0:{MANAGER_PORT}", "AdvertiseAddr": f"{node.address}:{MANAGER_PORT}"}
        try:
            manager, tokens = self._ask(lambda item: (item, item.engine.get("/swarm")["JoinTokens"]), but=name)
        except EngineError:
            states = (item.engine.get("/info")["Swarm"]["LocalNodeState"] for item in self._managers(but=name))
            if not node.is_manager or any(state != "inactive" for state in states):
                raise
            # Docker's own choice, all of 10.0.0.0/8, would hide the nodes' network from containers.
            node.engine.post("/swarm/init", {**place, "DefaultAddrPool": [POD_RANGE], "SubnetSize": 24})
            return
        token = tokens["Manager" if node.is_manager else "Worker"]
        way_in = {"RemoteAddrs": [f"{manager.address}:{MANAGER_PORT}"], "JoinToken": token}
        node.engine.post("/swarm/join", place | way_in)

    def drain(self, name: str) -> None:
        """Returns once its tasks have stopped and run elsewhere. If that fails, it may take tasks again."""
        ids = set()

        def mark() -> None:
            for node in self._look().named(name):
                ids.add(node["ID"])
                labels = {_BEFORE_DRAIN: node["Spec"]["Availability"], **(node["Spec"].get("Labels") or {})}
                self._update(node, Availability="drain", Labels=labels)

        try:
            self._persist(f"Draining {name}", mark)
            for node_id in ids:
                self._wait_for_tasks(name, node_id)
        except BaseException:  # A cancel is no Exception.
            with suppress(EngineError):
                for node in self._look().named(name):
                    labels = dict(node["Spec"].get("Labels") or {})
                    if before := labels.pop(_BEFORE_DRAIN, None):
                        self._update(node, Availability=before, Labels=labels)
            raise

    def wait_until_spare(self, name: str) -> None:
        """Returns once the other managers could go on without it, which for a worker is at once."""

        def check() -> None:
            seen = self._look()
            if any(node.get("ManagerStatus") and not seen.keeps_quorum_without(node) for node in seen.named(name)):
                raise EngineError("too few of the other managers are in touch")

        try:
            check()
        except EngineError:
            self._persist(f"Waiting for enough managers to keep a quorum without {name}", check)

    def leave(self, name: str) -> None:
        """Works for a dead node too. A manager first gives up its vote, and only if the others keep a quorum."""

        def demote() -> None:
            seen = self._look(but=name)
            for node in seen.named(name):
                if node.get("ManagerStatus") and not seen.keeps_quorum_without(node):
                    raise EngineError("the other managers would have no quorum")
                self._update(node, but=name, Role="worker")
                if node.get("ManagerStatus"):
                    raise EngineError("it still has a vote")

        def forget() -> None:
            for node in self._look(but=name).named(name):
                path = f"/nodes/{node['ID']}"
                self._ask(lambda manager: manager.engine.delete(path, force=1), but=name)  # noqa: B023

        self._persist(f"Taking {name} out of the swarm", demote)
        if name in self._nodes:
            with suppress(EngineError):  # It tells its peers on overlay networks, who would else time out.
                self._nodes[name].engine.ping(2)
                self._nodes[name].engine.post("/swarm/leave", force=1)
        self._persist(f"Taking {name} out of the swarm", forget)

    def _wait_for_tasks(self, name: str, node_id: str) -> None:
        """A service chooses how long its tasks take to stop, so only `progress` ends this, at the deadline."""
        emptied, doing = time.monotonic(), f"Draining {name}"
        while True:
            with suppress(EngineError):
                tasks, services = self._ask(lambda item: (item.engine.get("/tasks"), item.engine.get("/services")))
                # A node that is down can never report that its tasks have stopped.
                is_up = any(item["ID"] == node_id and item["Status"]["State"] != "down" for item in self._look().nodes)
                if is_up and (left := view.still_on(node_id, tasks)):
                    doing = f"Waiting for {view.task_names(left, services)} to stop on {name}"
                    emptied = time.monotonic()
                elif (due := view.still_starting(node_id, tasks)) and time.monotonic() < emptied + _SUCCESSOR_SECONDS:
                    doing = f"Waiting for {view.task_names(due, services)} to run on another node than {name}"
                else:
                    return
            self._progress(doing, 0, 0)
            time.sleep(0.2)

    def _update(self, node: Record, *, but: str | None = None, **changes: object) -> None:
        if node["Spec"] | changes != node["Spec"]:
            path, spec, version = f"/nodes/{node['ID']}/update", node["Spec"] | changes, node["Version"]["Index"]
            self._ask(lambda manager: manager.engine.post(path, spec, version=version), but=but)

    def _look(self, *, but: str | None = None) -> SwarmView:
        return SwarmView(self._ask(lambda manager: manager.engine.get("/nodes"), but=but))

    def _managers(self, *, but: str | None) -> list[Node]:
        return [node for node in self._nodes.values() if node.is_manager and node.name != but]

    def _ask(self, question: Callable[[Node], Any], *, but: str | None = None) -> Any:
        """The answer of the first manager that gives one."""
        refusals = []
        for manager in self._managers(but=but):
            try:
                return question(manager)
            except EngineError as error:
                refusals.append(f"{manager.name}: {error}")
        raise EngineError("; ".join(refusals) or "there is no manager to ask")

    def _persist(self, doing: str, attempt: Callable[[], None], seconds: float = _PATIENCE_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while True:
            self._progress(doing, 0, 0)
            try:
                return attempt()
            except EngineError as error:
                if time.monotonic() > deadline:
                    raise MoorageError(f"Gave up after {seconds:.0f} s at the step: {doing} ({error})") from None
            time.sleep(0.1)
