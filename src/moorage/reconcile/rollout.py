"""Rollouts: an upgrade, its undoing, a change of authorities, a renewal of certificates.

Each is a list of moves. A move changes what one group's nodes should be, and is over when no machine is outdated.
So a group keeps its old wish until its turn, and where a rollout stands can always be read from the cluster.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from moorage.model import labels, versions
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.credentials import STAGES_PER_GENERATION
from moorage.model.observation import Observation
from moorage.reconcile import selection, steps
from moorage.reconcile.selection import Rolling
from moorage.reconcile.steps import Retarget, Step

# Masters must trust the new authority before a worker shows it, and pods must have been restarted with both
# before the API does. The old one's certificates are refused last of all.
_ROTATION = ((True, 1), (False, 2), (True, 2), (False, 3), (True, 3))
_STAGE_WORDS = {1: "trust the new authorities too", 2: "have the new authorities' certificates", 3: "trust no other"}


@dataclass(frozen=True, kw_only=True)
class Rollout:
    moves: Sequence[Retarget]
    groups: Collection[str]
    """Those whose size is the operation's concern too."""
    batch_size: int = 1
    replace: Collection[str] = ()
    force: bool = False
    goes_back: bool = False
    """Then what failed must not have to be healthy before its own move."""
    has_controllers: bool = False
    """They must be told what an empty group's later machines are to be."""


def plan(cluster: Cluster, seen: Observation, rollout: Rollout, settle: Callable[[Rolling], Step]) -> Step:
    """`settle` is the driver's kind of planner."""
    rolling = Rolling(batch_size=rollout.batch_size, replace=rollout.replace, force=rollout.force)
    finished: list[str] = []
    for move in rollout.moves:
        group = cluster.group(move.group)
        if group.key_stage > move.fields.get("key_stage", group.key_stage):
            continue
        if not is_made(move, group):
            step = settle(replace(rolling, finished=finished)) if finished and not rollout.goes_back else steps.Done()
            return move if isinstance(step, steps.Done) else step
        if _has_work(group, seen, rollout):
            step = settle(replace(rolling, group=group.uuid, finished=finished))
            if not isinstance(step, steps.Done):
                return step
        finished.append(group.uuid)
    return settle(replace(rolling, finished=finished))


def is_made(move: Retarget, group: NodeGroup) -> bool:
    return all(getattr(group, name) == value for name, value in move.fields.items())


def retargeted(cluster: Cluster, move: Retarget) -> Cluster:
    """The cluster's template is its masters'."""
    group = cluster.group(move.group)
    group = replace(group, **move.fields, labels=labels.patched(group.labels, move.labels))
    cluster = replace(cluster.with_group(group), labels=labels.patched(cluster.labels, move.cluster_labels))
    if cluster.masters.template_id == cluster.cluster_template_id:
        return cluster
    return replace(cluster, cluster_template_id=group.template_id, template_as_sent=group.template_id)


def would_downgrade(cluster: Cluster, seen: Observation, move: Retarget) -> bool:
    """While one master still has the older version, the control plane has not finished, and can go back."""
    running = versions.known(machine.version for machine in selection.members_of(cluster.masters, seen.machines))
    target = versions.parse(move.fields.get("wanted_version"))
    return bool(move.group == cluster.masters.uuid and target and running and target < running[0])


def rotation(cluster: Cluster, generation: int) -> list[Retarget]:
    base = (generation - 1) * STAGES_PER_GENERATION
    return [
        Retarget(group.uuid, {"key_stage": base + stage}, {}, {}, f"Making {group.name} {_STAGE_WORDS[stage]}")
        for masters, stage in _ROTATION
        for group in ((cluster.masters,) if masters else cluster.workers)
    ]


def in_place(cluster: Cluster, groups: Collection[str]) -> list[Retarget]:
    """Moves that change no wish, for replacing machines by name."""
    return [Retarget(item.uuid, {}, {}, {}, "") for item in (cluster.masters, *cluster.workers) if item.uuid in groups]


def _has_work(group: NodeGroup, seen: Observation, rollout: Rollout) -> bool:
    if selection.outdated(group, seen.machines, rollout.replace) or group.name in seen.busy_groups:
        return True
    count = len(selection.members_of(group, seen.machines))
    is_idle = rollout.has_controllers and not count
    return group.uuid in rollout.groups and (count != selection.wanted_count(group) or is_idle)
