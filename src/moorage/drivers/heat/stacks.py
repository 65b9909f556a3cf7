"""Calls to Heat, for the stacks of one cluster. They are found by a tag, so nothing about them is stored elsewhere."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from moorage.drivers.contract import Cluster, InvalidError, MoorageError, UnavailableError
from moorage.drivers.openstack.connections import Connection
from moorage.util.retry import Backoff

_POLL = Backoff(first=0.1, longest=1)
# About ten seconds, for a state that Heat is due to leave at once.
_FEW_POLLS = range(1, 14)


@dataclass(frozen=True, kw_only=True)
class Stack:
    id: str
    name: str
    status: str
    reason: str
    created_at: datetime
    facts: Mapping[str, str]
    """Its tags of the form KEY=VALUE. A listing has them, which saves a call for each stack."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """These two come from `show` alone."""

    @property
    def path(self) -> str:
        return f"/stacks/{self.name}/{self.id}"

    @property
    def busy(self) -> bool:
        return self.status.endswith("_IN_PROGRESS") or self.going

    @property
    def failed(self) -> bool:
        return self.status.endswith("_FAILED") or self.status == "ROLLBACK_COMPLETE"

    @property
    def going(self) -> bool:
        """Heat calls a delete complete before it has removed the stack's own trust and users."""
        return self.status in ("DELETE_IN_PROGRESS", "DELETE_COMPLETE")

    @property
    def awaited(self) -> str:
        verb = self.status.partition("_")[0].lower().replace("rollback", "roll back")
        return f"Heat to {verb} the stack {self.name}"


class Stacks:
    def __init__(self, connection: Connection, cluster: Cluster, tick: Callable[[str, int, int], None]) -> None:
        self.connection, self._cluster, self._tick = connection, cluster, tick
        self._tag = f"moorage-cluster={cluster.uuid}"

    def all(self) -> list[Stack]:
        # An administrator is shown every project's. Heat 27 fails when it is given a filter beside the tags.
        listing, project = self._call("GET", "/stacks", params={"tags": self._tag})["stacks"], self._cluster.project_id
        return [_stack(item) for item in listing if item.get("project", project) == project]

    def find(self, stack_id: str) -> Stack | None:
        """By its id, for a stack that has no tag of ours."""
        return next(map(_stack, self._call("GET", "/stacks", params={"id": stack_id})["stacks"]), None)

    def members(self, stack: Stack, resource_group: str) -> Mapping[str, str]:
        """By its index, each member's server."""
        reply = self._call("GET", f"{stack.path}/resources/{resource_group}", gone_is_fine=True)
        # Heat gives a group's attributes only as outputs of its nested stack.
        nested = [item["href"] for item in (reply["resource"]["links"] if reply else ()) if item["rel"] == "nested"]
        found = nested and self._call("GET", nested[0][nested[0].rindex("/stacks/") :], gone_is_fine=True)
        return (found and _stack(found["stack"]).outputs.get("refs_map")) or {}

    def show(self, stack: Stack, *, outputs: bool = True) -> Stack | None:
        """None once it has gone."""
        for polls in _FEW_POLLS:
            reply = self._call("GET", stack.path, params={"resolve_outputs": outputs}, gone_is_fine=True)
            if not reply or (found := reply["stack"]).get("deletion_time"):
                return None
            # Heat calls an update failed just before it rolls it back. Only an engine that dies stops in between.
            if found["stack_status"] != "UPDATE_FAILED" or found["disable_rollback"]:
                break
            time.sleep(_POLL.delay(polls))
        return _stack(found)

    def preview(self, request: Mapping[str, Any]) -> None:
        self._call("POST", "/stacks/preview", json=request)

    def create(self, request: Mapping[str, Any], facts: Mapping[str, object], minutes: int) -> None:
        """A stack that fails is kept, to be looked into."""
        tags = ",".join([self._tag, *(f"{key}={value}" for key, value in facts.items() if value is not None)])
        self._call("POST", "/stacks", json={**request, "tags": tags, "timeout_mins": minutes, "disable_rollback": True})

    def change(self, stack: Stack, parameters: Mapping[str, object], *, roll_back: bool) -> None:
        """It keeps the templates that it was made from, so a new release of Moorage changes no resource."""
        self._call("PATCH", stack.path, json={"parameters": parameters, "disable_rollback": not roll_back})
        # A failure that was found may be an earlier operation's, and long mended. Only a second one is believed.
        if stack.failed:
            self.watch(stack)

    def delete(self, stack: Stack) -> None:
        if stack.status == "DELETE_COMPLETE":  # This finishes what an engine that died had left.
            self._call("DELETE", stack.path, gone_is_fine=True)
        elif not stack.going:
            self._call("DELETE", stack.path, gone_is_fine=True)
            # Heat answers first, and only then changes the status.
            for polls in _FEW_POLLS:
                if (now := self.show(stack, outputs=False)) is None or now.status != stack.status:
                    break
                time.sleep(_POLL.delay(polls))
        if stack.status == "DELETE_FAILED":
            self.watch(stack)

    def signals(self, server: Stack) -> Mapping[str, Any]:
        """Those that its wait conditions have had, by their ids."""
        reply = self._call("GET", f"{server.path}/resources/handle/metadata", gone_is_fine=True)
        return (reply and reply["metadata"]) or {}

    def signal(self, server: Stack, body: Mapping[str, str]) -> None:
        self._call("POST", f"{server.path}/resources/handle/signal", json=body)

    def watch(self, stack: Stack) -> None:
        """Wait for the stack's action to end, and raise its failure."""
        while (now := self.show(stack, outputs=False)) and now.busy:
            self._tick(f"Waiting for {now.awaited}", 0, 0)
            time.sleep(_POLL.longest)
        if now and now.failed:
            raise MoorageError(self._explain(now))

    def _explain(self, stack: Stack) -> str:
        if not stack.status.startswith("ROLLBACK"):
            return failure(stack)
        # The rollback has overwritten the reason.
        query = {"resource_action": "UPDATE", "resource_status": "FAILED", "sort_dir": "desc", "limit": 5}
        events = self._call("GET", f"{stack.path}/events", params=query)["events"]
        reason = events[0]["resource_status_reason"] if events else stack.reason
        ending = "was rolled back" if stack.status == "ROLLBACK_COMPLETE" else "could not be rolled back"
        return f"The stack {stack.name} failed, and {ending}: {_cause(reason)}"

    def _call(self, method: str, path: str, *, gone_is_fine: bool = False, **options: Any) -> Any:
        reply = self.connection.heat.request(path, method, **options)
        if reply.status_code == 404 and gone_is_fine:
            return None
        if reply.status_code == 409:
            raise UnavailableError(f"Heat is busy with a stack of {self._cluster.name}; try again later")
        if reply.status_code == 400 and "json" in reply.headers.get("Content-Type", ""):
            raise InvalidError(f"Heat refuses the stack: {_cause(reply.json()['error']['message'])}")
        self.connection.raise_for_status(reply)
        return reply.json() if reply.content and "json" in reply.headers.get("Content-Type", "") else None


def failure(stack: Stack) -> str:
    return f"The stack {stack.name} failed: {_cause(stack.reason)}"


def _stack(item: Mapping[str, Any]) -> Stack:
    return Stack(
        id=item["id"],
        name=item["stack_name"],
        status=item["stack_status"],
        reason=item["stack_status_reason"] or "",
        created_at=datetime.fromisoformat(item["creation_time"]).replace(tzinfo=UTC),
        facts=dict(tag.split("=", 1) for tag in item["tags"] or () if "=" in tag),
        parameters=item.get("parameters") or {},
        outputs={output["output_key"]: output.get("output_value") for output in item.get("outputs") or ()},
    )


def _cause(reason: str) -> str:
    """Heat puts the action and the names of exceptions before the resource's path and its own words."""
    return re.sub(r"^(Resource [A-Z]+ failed: )?(\w*(Error|Failure|Timeout|Exception): )*", "", reason).strip()
