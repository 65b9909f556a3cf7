"""Turns a request and its template into the record of a new cluster, or refuses it."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from moorage.model import labels, lifecycle, shaping
from moorage.model.cluster import MASTER_ROLE, WORKER_ROLE, Cluster, ClusterRequest, NodeGroup
from moorage.model.errors import InvalidError
from moorage.model.identity import Caller
from moorage.model.status import Status
from moorage.model.template import Template, shape

Value = TypeVar("Value")
_NETWORK_FIELDS = ("fixed_network", "fixed_subnet", "floating_ip_enabled", "master_lb_enabled")
_INHERITED = ("flavor_id", "master_flavor_id", "docker_volume_size", *_NETWORK_FIELDS)


def new_cluster(
    request: ClusterRequest, template: Template, caller: Caller, *, name: str, now: datetime, new_id: Callable[[], str]
) -> Cluster:
    # The request's own value, or else the template's.
    inherited = {name: _or(getattr(request, name), getattr(template, name)) for name in _INHERITED}
    check_masters(request.master_count, balanced=inherited["master_lb_enabled"])
    own_labels = labels.inherit(template.labels, request.labels, merge=request.merge_labels)
    labels.whole_number(own_labels, "boot_volume_size")
    fewest_workers = labels.whole_number(own_labels, "min_node_count")
    if fewest_workers > request.node_count:
        raise InvalidError(f"The node_count {request.node_count} is below the label min_node_count, {fewest_workers}")
    cluster_id = new_id()

    def group(role: str, count: int, flavor: str, fewest: int) -> NodeGroup:
        return NodeGroup(
            uuid=new_id(),
            cluster_id=cluster_id,
            project_id=caller.project_id,
            name=f"default-{role}",
            role=role,
            node_count=count,
            min_node_count=fewest,
            template_id=template.uuid,
            image_id=template.image_id,
            wanted_version=template.coe_version,
            shape=shape(template, template.image_id),
            flavor_id=inherited[flavor],
            docker_volume_size=inherited["docker_volume_size"],
            labels=own_labels,
            is_default=True,
            status=Status.CREATE_IN_PROGRESS,
            status_reason=lifecycle.QUEUED,
            created_at=now,
        )

    cluster = Cluster(
        uuid=cluster_id,
        name=name,
        project_id=caller.project_id,
        user_id=caller.user_id,
        cluster_template_id=template.uuid,
        template_as_sent=request.cluster_template_id,
        driver=template.driver,
        nodegroups=(
            group(MASTER_ROLE, request.master_count, "master_flavor_id", 0),
            group(WORKER_ROLE, request.node_count, "flavor_id", fewest_workers),
        ),
        create_timeout=request.create_timeout,
        keypair=_or(request.keypair, template.keypair_id),
        **inherited,
        discovery_url=request.discovery_url,
        labels=own_labels,
        status=Status.CREATE_IN_PROGRESS,
        status_reason=lifecycle.QUEUED,
        created_at=now,
    )
    return replace(cluster, nodegroups=tuple(shaping.shaped(cluster, item) for item in cluster.nodegroups))


def check_masters(count: int, *, balanced: bool) -> None:
    if count % 2 == 0:
        raise InvalidError(f"The master_count must be odd, such as 1 or 3, for etcd to have a majority; it is {count}")
    if count > 1 and not balanced:
        raise InvalidError("More than one master needs master_lb_enabled, on the cluster or its template")


def _or(sent: Value | None, inherited: Value) -> Value:
    return inherited if sent is None else sent
