"""The order in which a federation's operation reaches its members, and what it does next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from moorage.model.cluster import Cluster

Progress = Literal["pending", "queued", "running", "succeeded", "failed", "cancelled", "skipped"]


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One member's part in the operation."""

    cluster_id: str
    name: str
    wave: int
    state: Progress = "pending"
    reason: str | None = None
    operation_id: str | None = None


class Next(NamedTuple):
    verb: Literal["start", "await", "gate", "stop", "done"]
    turns: Sequence[Turn] = ()


def in_waves(members: Sequence[Cluster], batch_size: int, canary: Cluster | None = None) -> list[Turn]:
    """The canary, by default the first member, goes alone."""
    ordered = sorted(members, key=lambda member: canary is not None and member.uuid != canary.uuid)
    return [
        Turn(cluster_id=member.uuid, name=member.name, wave=1 + (place + batch_size - 1) // batch_size)
        for place, member in enumerate(ordered)
    ]


def next_step(turns: Sequence[Turn], gates_passed: Collection[int] | None) -> Next:
    """`gates_passed` is None where no gate stands between waves. After a failure nothing more starts."""
    if active := [turn for turn in turns if turn.state in ("queued", "running")]:
        return Next("await", active)
    if failed := [turn for turn in turns if turn.state in ("failed", "cancelled")]:
        return Next("stop", failed)
    pending = [turn for turn in turns if turn.state == "pending"]
    if not pending:
        return Next("done")
    wave = min(turn.wave for turn in pending)
    earlier = [turn for turn in turns if turn.wave < wave and turn.state == "succeeded"]
    if earlier and gates_passed is not None and max(turn.wave for turn in earlier) not in gates_passed:
        return Next("gate", earlier)
    return Next("start", [turn for turn in pending if turn.wave == wave])


def names(turns: Sequence[Turn]) -> str:
    return ", ".join(turn.name for turn in turns)
