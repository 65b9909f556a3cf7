"""What a swarm's managers say of its nodes and tasks, and what an operation therefore waits for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Record = Mapping[str, Any]
"""A node or a task, as Docker's API gives it."""
_ENDED = ("complete", "shutdown", "failed", "rejected", "remove", "orphaned")


@dataclass(frozen=True)
class SwarmView:
    nodes: Sequence[Record] = ()
    error: str | None = None
    """Why no manager could say."""

    def named(self, name: str) -> list[Record]:
        """More than one if the node has left and joined again."""
        return [node for node in self.nodes if node.get("Description", {}).get("Hostname") == name]

    def waiting_for(self, name: str) -> str | None:
        """For `Machine.waiting_for`. A node that its users have drained or paused is theirs, and counts as well."""
        if self.error:
            return f"the swarm's managers to answer ({self.error})"
        obstacles = [_obstacle(node) for node in self.named(name)] or ["Docker to join the swarm"]
        return obstacles[0] if all(obstacles) else None

    def version(self, name: str) -> str | None:
        return next((node["Description"]["Engine"]["EngineVersion"] for node in self.named(name)), None)

    def keeps_quorum_without(self, node: Record) -> bool:
        others = [item["ManagerStatus"] for item in self.nodes if item.get("ManagerStatus") and item is not node]
        return 2 * sum(status.get("Reachability") == "reachable" for status in others) > len(others)


def _obstacle(node: Record) -> str | None:
    if (state := node["Status"]["State"]) != "ready":
        return f"Docker to report to the swarm (the node is {state})"
    if node["Spec"]["Role"] == "manager" and (node.get("ManagerStatus") or {}).get("Reachability") != "reachable":
        return "the manager to be in touch with the others"
    return None


def still_on(node_id: str, tasks: Sequence[Record]) -> list[Record]:
    return [task for task in tasks if task.get("NodeID") == node_id and task["Status"]["State"] not in _ENDED]


def still_starting(node_id: str, tasks: Sequence[Record]) -> list[Record]:
    """The successors of the tasks that a drain stopped. One for which no node is suitable may never start."""
    slots = {
        (task["ServiceID"], task["Slot"])
        for task in tasks
        if task.get("NodeID") == node_id and task.get("Slot") and task["Status"]["State"] == "shutdown"
    }
    return [
        task
        for task in tasks
        if (task["ServiceID"], task.get("Slot")) in slots
        and task["DesiredState"] in ("ready", "running")
        and task["Status"]["State"] not in ("running", *_ENDED)
        and not (task["Status"]["State"] == "pending" and task["Status"].get("Err"))
    ]


def task_names(tasks: Sequence[Record], services: Sequence[Record]) -> str:
    """As `docker service ps` shows them."""
    known = {service["ID"]: service["Spec"]["Name"] for service in services}
    parts = {(known.get(task["ServiceID"], task["ID"]), task.get("Slot")) for task in tasks}
    names = sorted(f"{service}.{slot}" if slot else str(service) for service, slot in parts)
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
