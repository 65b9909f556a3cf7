from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from moorage.model.cluster import Cluster
from moorage.model.observation import Machine
from moorage.operations.engine.cluster_kind import ClusterState
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.rollout_kind import Rollout
from moorage.reconcile import selection
from moorage.reconcile.steps import Retarget, Step


class RenewCertificates(Rollout):
    """Replaces the machines that `replace` names, and changes no spec."""

    action = "renew-certificates"
    success_message = "The certificates are renewed"
    keeps_failures = True

    sizes: Mapping[str, int] = {}
    """By UUID, the healthy nodes of each group that has failed. Its own count may be out of reach."""

    def desired(self, cluster: Cluster) -> Cluster:
        for group in cluster.nodegroups:
            if self.sizes.get(group.uuid, group.node_count) < group.node_count:
                cluster = cluster.with_group(replace(group, node_count=self.sizes[group.uuid]))
        return cluster

    def rollout_steps(self, state: ClusterState) -> Iterator[Step]:
        """Masters go first, and groups that have failed go last, as they are the likeliest to fail again."""
        groups = [group for group in state.cluster.nodegroups if group.uuid in state.groups]
        groups.sort(key=lambda group: (not group.is_master, group.uuid in self.sizes))
        yield self.roll(state, [Retarget(group.uuid, {}, {}, {}, "") for group in groups])


def request(
    cluster: Cluster, machines: Sequence[Machine], dead: Collection[str], *, issued_before: datetime
) -> Request | None:
    """A rollout waits for every node that stays in its group, so the dead ones there are replaced too."""
    groups, old, replaced = [], [], []
    sizes: dict[str, int] = {}
    for group in cluster.nodegroups:
        members = selection.members_of(group, machines)
        healthy = [item for item in members if item.name not in dead]
        due = [item.name for item in healthy if item.certified_at and item.certified_at < issued_before]
        if due and not group.status.deleting:
            groups.append(group.uuid)
            old += due
            replaced += [*due, *(item.name for item in members if item.name in dead)]
            sizes |= {group.uuid: len(healthy)} if group.status.failed else {}
    summary = f"Found certificates near their end on {', '.join(old)}"
    return Request(RenewCertificates(replace=replaced, sizes=sizes), summary, groups) if groups else None
