"""Rollouts: an upgrade, its rollback, a CA rotation, a renewal of certificates.

Each is a list of moves. A move changes one node group's spec, and is over when none of its machines is outdated.
Progress can be read from the specs, so it is not stored.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from moorage.model import labels, versions
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.observation import Observation
from moorage.reconcile import selection, steps
from moorage.reconcile.selection import RollingUpdate
from moorage.reconcile.steps import Retarget, Step


@dataclass(frozen=True, kw_only=True)
class Rollout:
    moves: Sequence[Retarget]
    groups: Collection[str]
    """The UUIDs of the groups that the operation also brings to their wanted size."""
    batch_size: int = 1
    replace: Collection[str] = ()
    force: bool = False
    goes_back: bool = False
    """When going back, a move does not wait for the groups before it to be healthy, since they may have failed."""
    has_controllers: bool = False
    """They must be told what an empty group's later machines are to be."""


def plan(cluster: Cluster, observed: Observation, rollout: Rollout, settle: Callable[[RollingUpdate], Step]) -> Step:
    """`settle` plans the machines' next step, with `planner.plan` or `delegated.plan`."""
    rolling = RollingUpdate(batch_size=rollout.batch_size, replace=rollout.replace, force=rollout.force)
    finished: list[str] = []
    for move in rollout.moves:
        group = cluster.group(move.group)
        if group.key_stage > move.fields.get("key_stage", group.key_stage):
            continue
        if not is_applied(move, group):
            step = settle(replace(rolling, finished=finished)) if finished and not rollout.goes_back else steps.Done()
            return move if isinstance(step, steps.Done) else step
        if _has_work(group, observed, rollout):
            step = settle(replace(rolling, group=group.uuid, finished=finished))
            if not isinstance(step, steps.Done):
                return step
        finished.append(group.uuid)
    return settle(replace(rolling, finished=finished))


def is_applied(move: Retarget, group: NodeGroup) -> bool:
    return all(getattr(group, name) == value for name, value in move.fields.items())


def retargeted(cluster: Cluster, move: Retarget) -> Cluster:
    """The cluster's template is its masters'."""
    group = cluster.group(move.group)
    group = replace(group, **move.fields, labels=labels.patched(group.labels, move.labels))
    cluster = replace(cluster.with_group(group), labels=labels.patched(cluster.labels, move.cluster_labels))
    if cluster.masters.template_id == cluster.cluster_template_id:
        return cluster
    return replace(cluster, cluster_template_id=group.template_id, template_as_sent=group.template_id)


def would_downgrade(cluster: Cluster, observed: Observation, move: Retarget) -> bool:
    """While one master still has the older version, the control plane has not finished, and can go back."""
    running = versions.known(machine.version for machine in selection.members_of(cluster.masters, observed.machines))
    target = versions.parse(move.fields.get("wanted_version"))
    return bool(move.group == cluster.masters.uuid and target and running and target < running[0])


def _has_work(group: NodeGroup, observed: Observation, rollout: Rollout) -> bool:
    if selection.outdated(group, observed.machines, rollout.replace) or group.name in observed.busy_groups:
        return True
    count = len(selection.members_of(group, observed.machines))
    is_idle = rollout.has_controllers and not count
    return group.uuid in rollout.groups and (count != selection.desired_count(group) or is_idle)
