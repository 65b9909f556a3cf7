"""Turns a request for an upgrade into its moves and its pre-flight report, or refuses it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from moorage.model import labels, shaping, versions
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.errors import ConflictError, InvalidError
from moorage.model.observation import KubeView, Machine, Observation
from moorage.model.template import Template, shape
from moorage.reconcile import rollout, selection
from moorage.reconcile.steps import Retarget

_FIXED_FIELDS = ("coe", "driver", "server_type", "network_driver", "tls_disabled", "apiserver_port")
_MOVED_FIELDS = ("template_id", "image_id", "wanted_version", "shape")


@dataclass(frozen=True, kw_only=True)
class UpgradeRequest:
    cluster_template: str
    max_batch_size: int = 1
    nodegroup: str | None = None
    force: bool = False
    rollback: bool = False
    timeout: int | None = None
    """Minutes allowed for replacing one batch."""


class Hazard(NamedTuple):
    """Something that matters only if one of these nodes is replaced."""

    message: str
    nodes: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """What a running cluster says of itself."""

    view: KubeView
    strict_budgets: Sequence[Hazard] = ()
    fragile_pods: Sequence[Hazard] = ()
    deprecated_apis: Mapping[str, str] = field(default_factory=dict)
    """Those in use, each with the version that removes it."""


@dataclass(frozen=True, kw_only=True)
class Report:
    steps: Sequence[str]
    obstacles: Sequence[str]
    """These stop the upgrade, unless it is forced."""
    warnings: Sequence[str]


def needs_masters_first(cluster: Cluster, target: Template, nodegroup: str | None) -> bool:
    """Whether it names the default workers, and a version later than the masters'."""
    if not nodegroup or cluster.group(nodegroup).uuid != cluster.default_workers.uuid:
        return False
    wanted, masters = versions.parse(target.coe_version), versions.parse(cluster.masters.wanted_version)
    return bool(wanted and masters and wanted > masters)


def moves(
    cluster: Cluster, templates: Mapping[str, Template], target: Template, nodegroup: str | None
) -> list[Retarget]:
    old = templates[cluster.cluster_template_id]
    for name in _FIXED_FIELDS:
        if (new := getattr(target, name)) != getattr(old, name):
            raise InvalidError(
                f"An upgrade cannot change the {name}: the cluster has {getattr(old, name)}; {target.name} has {new}"
            )
    groups = [group for group in (cluster.masters, *cluster.workers) if not group.status.deleting]
    if nodegroup:
        groups = [group := cluster.group(nodegroup)]
        if group.status.deleting:
            raise InvalidError(f"The node group {group.name} is {group.status}, so it can only be deleted")
        if not group.is_default and target.uuid not in (old.uuid, group.template_id):
            raise ConflictError(f"The node group {group.name} can move only to its cluster's template, {old.name}")
    fields = (target.uuid, target.image_id, target.coe_version, shape(target, target.image_id))
    planned, after = [], cluster
    for group in groups:
        move = Retarget(
            group.uuid,
            dict(zip(_MOVED_FIELDS, fields, strict=True)),
            labels.following(templates[group.template_id].labels, target.labels, group.labels),
            labels.following(old.labels, target.labels, cluster.labels) if group.is_master else {},
            f"Moving {group.name} to the template {target.name}",
        )
        after = rollout.retargeted(after, move)
        reshaped = (
            shaping.shaped(after, after.group(group.uuid)) if group.uuid in shaping.changed(cluster, after) else group
        )
        planned.append(replace(move, fields={**move.fields, "shape": fields[-1] + shaping.own_part(reshaped.shape)}))
    return planned


def starting_point(cluster: Cluster) -> dict[str, str]:
    """Moves hold only for as long as this stays the same."""
    return {group.uuid: group.template_id for group in cluster.nodegroups if not group.status.deleting}


def undoing(cluster: Cluster, forward: Sequence[Retarget]) -> list[Retarget]:
    """Workers go first, since none may be ahead of the control plane."""
    return [
        Retarget(
            move.group,
            {name: getattr(group, name) for name in _MOVED_FIELDS},
            {key: group.labels.get(key) for key in move.labels},
            {key: cluster.labels.get(key) for key in move.cluster_labels},
            f"Moving {group.name} back to the image {group.image_id}",
        )
        for move in reversed(forward)
        for group in [cluster.group(move.group)]
    ]


def check_skew(
    cluster: Cluster, observed: Observation, planned: Sequence[Retarget], target: Template, *, goes_back: bool
) -> None:
    """Only a request that `goes_back` from a failed upgrade may name an older version."""
    version = versions.parse(target.coe_version)
    running = {group.uuid: _versions(group, observed) for group in cluster.nodegroups}
    if not (version and (masters := running[cluster.masters.uuid])):
        if target.coe == "kubernetes":
            lacking = "the cluster's own image" if version else f"the image {target.image_id}"
            raise InvalidError(f"The Kubernetes version of {lacking} is unknown, so the upgrade cannot be checked")
        return
    moved = {move.group for move in planned}
    for group in cluster.nodegroups:
        if group.uuid in moved and not goes_back and (now := running[group.uuid]) and version < now[0]:
            what = "A control plane that has finished upgrading" if group.is_master else f"The group {group.name}"
            raise InvalidError(f"{what} is never downgraded: it runs {now[0]}, and {target.name} has {version}")
    if target.coe != "kubernetes":
        return
    lowest, highest = masters[0], masters[-1]
    if cluster.masters.uuid in moved and version >= lowest:
        versions.check_step(lowest, version)
        lowest, highest = version, max(version, highest)
    for group in cluster.workers:
        # Until its turn comes, a group runs what it has beside the new masters.
        for kubelets in running[group.uuid][:1]:
            versions.check_kubelets(group.name, min(kubelets, highest), highest)
        for kubelets in [version] if group.uuid in moved else running[group.uuid]:
            versions.check_kubelets(group.name, kubelets, lowest)


def replaced(cluster: Cluster, observed: Observation, move: Retarget) -> list[Machine]:
    group = cluster.group(move.group)
    revision = f"{move.fields['shape']}-{group.key_stage}"
    return [machine for machine in selection.members_of(group, observed.machines) if machine.revision != revision]


def unhealthy(observed: Observation, inspection: Inspection | None) -> list[Machine]:
    nodes = inspection.view.nodes if inspection and not inspection.view.api_error else None
    return [machine for machine in observed.machines if not selection.is_healthy(machine, nodes)]


def hazards(
    cluster: Cluster,
    observed: Observation,
    inspection: Inspection | None,
    planned: Sequence[Retarget],
    *,
    excused: Sequence[str] = (),
) -> tuple[list[str], list[str]]:
    """The obstacles, and the warnings. `excused` names unhealthy machines that the upgrade is to replace."""
    going = {machine.name for move in planned for machine in replaced(cluster, observed, move)}
    obstacles = [
        f"The node {machine.name} is not healthy: {_why_unhealthy(machine, inspection)}"
        for machine in unhealthy(observed, inspection)
        if machine.name not in excused
    ]
    if inspection is None:
        return obstacles, []
    if inspection.view.api_error:
        return [*obstacles, f"The cluster cannot be checked: {inspection.view.api_error}"], []
    obstacles += [item.message for item in inspection.strict_budgets if item.nodes & going]
    for move in planned:
        if move.group == cluster.masters.uuid and (version := versions.parse(move.fields["wanted_version"])):
            obstacles += [
                f"The API {api} is in use, and Kubernetes {removal} removes it"
                for api, removal in inspection.deprecated_apis.items()
                if (versions.parse(removal) or version._replace(major=version.major + 1)) <= version
            ]
    warnings = [item.message for item in inspection.fragile_pods if item.nodes & going]
    for name, node in sorted(inspection.view.nodes.items()):
        if name in going:
            obstacles += [f"The data of {claim} is on the disk of {name}, and would be lost" for claim in node.claims]
            warnings += [
                f"The data of {claim} moves off {name}; its pod stops meanwhile" for claim in node.movable_claims
            ]
    return obstacles, warnings


def outline(cluster: Cluster, observed: Observation, planned: Sequence[Retarget], batch_size: int) -> Iterator[str]:
    for move in planned:
        group, machines = cluster.group(move.group), replaced(cluster, observed, move)
        names = [machine.name for machine in machines]
        image = move.fields["image_id"] + (f" ({version})" if (version := move.fields["wanted_version"]) else "")
        size, in_place = selection.batch_of(group, machines, batch_size, observed.spare_machines.get(group.name))
        if not names:
            yield f"{group.name}: no node needs replacing"
        for start in range(0, len(names), size):
            batch = names[start : start + size]
            if in_place:
                away = "; the API is away meanwhile" * (group.is_master and group.node_count == 1)
                yield f"{group.name}: drain {', '.join(batch)}, and renew in place with {image}{away}"
            else:
                yield f"{group.name}: add {len(batch)} of {image}, then remove {', '.join(batch)}"


def _versions(group: NodeGroup, observed: Observation) -> list[versions.Version]:
    running = versions.known(machine.version for machine in selection.members_of(group, observed.machines))
    return running or versions.known([group.wanted_version])


def _why_unhealthy(machine: Machine, inspection: Inspection | None) -> str:
    node = inspection.view.nodes.get(machine.name) if inspection else None
    if not machine.running:
        return "it is stopped"
    waiting = machine.waiting_for and f"it waits for {machine.waiting_for}"
    return (machine.fault or waiting or (node and node.obstacle) or "it has not joined").partition("\n")[0]
