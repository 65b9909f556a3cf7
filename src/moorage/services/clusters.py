"""Creating, reading and deleting clusters."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from moorage.drivers.contract import Capability, Driver, Target
from moorage.model.cluster import ClusterRequest
from moorage.model.errors import ConflictError, MoorageError, UnavailableError
from moorage.model.identity import Caller
from moorage.model.lookup import Page
from moorage.model.new_cluster import new_cluster
from moorage.model.operation import Operation
from moorage.model.overview import ClusterOverview
from moorage.model.status import Status
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.create import Create
from moorage.operations.kinds.delete import Delete
from moorage.pki import certificates
from moorage.services import admission, credentials, label_warnings, names, quotas
from moorage.services.context import Context, made_up_name
from moorage.store.database import Transaction


def create_cluster(context: Context, caller: Caller, request: ClusterRequest, *, sole_name: bool = False) -> Operation:
    """With `sole_name`, a namesake in the project is a conflict."""
    driver, target = _checked(context, caller, request)
    cluster, template = target.cluster, target.template
    with context.database.read_singly() as tx:
        quotas.check_room(context, tx, caller.project_id)
    with credentials.issued(driver, cluster, caller) as credential, context.database.write(caller.project_id) as tx:
        if context.find_usable_template(tx, caller, template.uuid) != template:
            raise ConflictError(f"The cluster template {template.name} has just been changed; ask again")
        if sole_name:
            _check_name_is_free(tx, caller, cluster.name)
        quotas.check_room(context, tx, caller.project_id)
        tx.clusters.add(cluster)
        tx.keys.add(cluster.uuid, target.keyring(), context.sealer)
        if credential:
            tx.keys.add_credential(cluster.uuid, credential, context.sealer)
        kind = Create(manifests=tx.templates.has_addons(template.uuid))
        create = Request(kind, "Accepted a new cluster", [group.uuid for group in cluster.nodegroups])
        return transitions.submit(context, tx, cluster, caller.user_id, create)


def check_cluster(context: Context, caller: Caller, request: ClusterRequest) -> None:
    """Raises what a create with `sole_name` would, and makes nothing."""
    _, target = _checked(context, caller, request)
    with context.database.read_singly() as tx:
        _check_name_is_free(tx, caller, target.cluster.name)
        quotas.check_room(context, tx, caller.project_id)


def _check_name_is_free(tx: Transaction, caller: Caller, name: str) -> None:
    if namesakes := tx.clusters.find(name, caller.project_id):
        raise ConflictError(
            f"There is already a cluster {name}, made from the template {namesakes[0].template_as_sent}"
        )


def render_cluster(context: Context, caller: Caller, request: ClusterRequest) -> Sequence[Mapping[str, Any]]:
    """What a create would send to the driver's cloud. It makes nothing."""
    driver, target = _checked(context, caller, request)
    return driver.render(target)


def _checked(context: Context, caller: Caller, request: ClusterRequest) -> tuple[Driver, Target]:
    context.policy.require(caller, "cluster:create")
    names.check(request.name)
    with context.database.read_singly() as tx:
        template = context.find_usable_template(tx, caller, request.cluster_template_id)
    driver = context.driver_for(caller, template.driver)
    cluster = new_cluster(
        request,
        template,
        caller,
        name=request.name or made_up_name("cluster"),
        now=datetime.now(UTC),
        new_id=lambda: str(uuid.uuid4()),
    )
    if Capability.ON_THIS_HOST in driver.capabilities:
        cluster = replace(cluster, host=context.replica.host_for_new_cluster())
        if cluster.host is None:
            raise UnavailableError(f"No worker is running, and the driver {template.driver} needs one's host")
    keyring = certificates.new_keyring(cluster.uuid)
    target = Target(cluster=cluster, templates={template.uuid: template}, keyring=lambda: keyring)
    label_warnings.check(driver, template, cluster.labels, {})
    context.check_cluster(caller, target)
    return driver, target


def list_clusters(context: Context, caller: Caller, page: Page, *, whole: bool) -> list[ClusterOverview]:
    rule = "cluster:detail" if whole else "cluster:get_all"
    context.policy.require(caller, rule)
    with context.database.read_singly() as tx:
        return tx.clusters.page(context.policy.project_scope(caller, f"{rule}_all_projects"), page)


def get_cluster(context: Context, caller: Caller, reference: str) -> tuple[ClusterOverview, Mapping[str, str] | None]:
    """With the faults of its groups, if it has failed."""
    with context.database.read_singly() as tx:
        cluster = context.find(tx.clusters.overviews, "cluster", caller, reference, "cluster:get_one_all_projects")
        context.policy.require(caller, "cluster:get", cluster)
        return cluster, tx.clusters.faults(cluster.uuid) if cluster.status.failed else None


def delete_cluster(context: Context, caller: Caller, reference: str) -> Operation:
    """Works from every state. A second request while one runs joins it."""
    cluster = admission.find(context, caller, reference, "cluster:delete", "cluster:delete_all_projects")
    driver = context.drivers.get(cluster.driver)
    # The owner's credential may have died with their place in the project, and then could delete nothing.
    is_doubtful = caller.user_id != cluster.user_id or cluster.status is Status.DELETE_FAILED
    is_doubtful |= cluster.provenance is not None  # Magnum's may have died long ago, unnoticed.
    with ExitStack() as stack:
        credential = None
        if is_doubtful and caller.project_id == cluster.project_id and cluster.status is not Status.DELETE_IN_PROGRESS:
            with suppress(MoorageError):
                credential = stack.enter_context(credentials.issued(driver, cluster, caller))
        with context.database.write(cluster.uuid) as tx:
            cluster = context.find_again(tx, cluster)
            if federation := tx.federations.of_cluster(cluster.uuid):
                way_out = "delete that" if federation.hostcluster_id == cluster.uuid else "have it leave"
                raise ConflictError(
                    f"The cluster {cluster.name} is in the federation {federation.name}; first {way_out}"
                )
            if credential:
                tx.keys.add_credential(cluster.uuid, credential, context.sealer)
            if cluster.status is Status.DELETE_IN_PROGRESS:
                return tx.operations.newest(cluster.uuid, 1)[0]
            request = Request(Delete(), "Accepted the delete", [group.uuid for group in cluster.nodegroups])
            return transitions.submit(context, tx, cluster, caller.user_id, request)
