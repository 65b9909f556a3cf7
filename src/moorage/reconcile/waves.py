"""The order in which a federation's operation reaches its members, and what it does next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from moorage.model.cluster import Cluster

Progress = Literal["pending", "queued", "running", "succeeded", "failed", "cancelled", "skipped"]


@dataclass(frozen=True, kw_only=True)
class Member:
    """One member's part in the operation."""

    cluster_id: str
    name: str
    wave: int
    state: Progress = "pending"
    reason: str | None = None
    operation_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Order:
    canary: str | None = None
    members_at_once: int = 1
    in_window: bool = False


class Next(NamedTuple):
    verb: Literal["start", "await", "gate", "stop", "done"]
    members: Sequence[Member] = ()


def in_waves(clusters: Sequence[Cluster], batch_size: int, canary: Cluster | None = None) -> list[Member]:
    """The canary, by default the first member, goes alone."""
    ordered = sorted(clusters, key=lambda cluster: canary is not None and cluster.uuid != canary.uuid)
    return [
        Member(cluster_id=cluster.uuid, name=cluster.name, wave=1 + (place + batch_size - 1) // batch_size)
        for place, cluster in enumerate(ordered)
    ]


def next_step(members: Sequence[Member], gates_passed: Collection[int] | None) -> Next:
    """`gates_passed` is None where no gate stands between waves. After a failure nothing more starts."""
    if active := [member for member in members if member.state in ("queued", "running")]:
        return Next("await", active)
    if failed := [member for member in members if member.state in ("failed", "cancelled")]:
        return Next("stop", failed)
    pending = [member for member in members if member.state == "pending"]
    if not pending:
        return Next("done")
    wave = min(member.wave for member in pending)
    earlier = [member for member in members if member.wave < wave and member.state == "succeeded"]
    if earlier and gates_passed is not None and max(member.wave for member in earlier) not in gates_passed:
        return Next("gate", earlier)
    return Next("start", [member for member in pending if member.wave == wave])


def names(members: Sequence[Member]) -> str:
    return ", ".join(member.name for member in members)
