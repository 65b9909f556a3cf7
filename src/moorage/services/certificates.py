"""A cluster's CAs serve its own project alone: even an admin gets no credential for another's."""

import logging
from dataclasses import replace
from datetime import timedelta

from moorage.drivers.contract import Capability
from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.credentials import Authority
from moorage.model.errors import ConflictError, InvalidError
from moorage.model.identity import Caller
from moorage.model.operation import Operation
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.rotate_ca import RotateCA
from moorage.pki import certificates
from moorage.services import admission, audit
from moorage.services.context import Context

log = logging.getLogger(__name__)


def get_ca(context: Context, caller: Caller, reference: str, kind: Authority) -> tuple[str, str]:
    """The cluster's UUID, and the CA's certificate: two of them during a rotation."""
    with context.database.read() as tx:
        cluster = context.find_cluster(tx, caller, reference)
        context.policy.require(caller, "certificate:get", cluster)
        _check_kind(context, cluster, kind)
        return cluster.uuid, "".join(tx.keys.certificates(cluster.uuid, kind).values())


def sign(
    context: Context, caller: Caller, reference: str, kind: Authority, request: str, lifetime: timedelta | None
) -> tuple[str, str]:
    """The cluster's UUID, and the new certificate."""
    with context.database.read() as tx:
        cluster = context.find_cluster(tx, caller, reference)
        context.policy.require(caller, "certificate:create", cluster)
        context.driver_for(caller, cluster.driver)
        _check_kind(context, cluster, kind)
        keyring = tx.keys.get(cluster.uuid, context.sealer)
    authority = keyring.for_clients(cluster.masters.key_stage).authorities[kind]
    certificate = certificates.sign_request(authority, request, lifetime or certificates.LEAF_LIFETIME)
    signed = f"The {kind} CA signed {certificates.describe(certificate)}"
    log.info("For user %s and cluster %s: %s", caller.user_id, cluster.uuid, signed)
    audit.record(context, detail=signed)
    return cluster.uuid, certificate


def rotate_cas(context: Context, caller: Caller, reference: str, *, account_key: bool = False) -> Operation:
    """A rotation that is under way is joined, and one that has failed is carried on, each as it began."""
    cluster = admission.find(context, caller, reference, "certificate:rotate_ca")
    if account_key:
        admission.require_kubernetes(context, cluster, "Service accounts")
    if Capability.ROTATE_CA not in context.driver_for(caller, cluster.driver).capabilities:
        raise InvalidError(f"The driver {cluster.driver} cannot safely rotate this cluster's CA; nothing was changed")
    changes.check_changeable(cluster)
    outdated = tuple(replace(group, key_stage=group.key_stage + 1) for group in cluster.nodegroups)
    with context.database.read() as tx:
        target = context.target(tx, replace(context.find_again(tx, cluster), nodegroups=outdated))
    context.check_cluster(caller, target)
    with context.database.write(cluster.uuid) as tx:
        changes.check_changeable(cluster := context.find_again(tx, cluster))
        keyring = tx.keys.get(cluster.uuid, context.sealer)
        if account_key and len(keyring.generations) > 1 and not keyring.new_account_keys:
            raise ConflictError("A rotation that keeps the service accounts' key has begun; finish that one first")
        for operation in tx.operations.unfinished(cluster.uuid):
            if operation.action == RotateCA.action and not operation.cancel_requested:
                return operation
        generation, *older = tx.keys.certificates(cluster.uuid, Authority.KUBERNETES)
        if not older:
            generation += 1
            authorities = certificates.new_cas(cluster.uuid, generation)
            tx.keys.add_cas(cluster.uuid, generation, authorities, context.sealer)
            if account_key:
                tx.keys.add_account_key(cluster.uuid, generation, certificates.new_account_key(), context.sealer)
        groups = [group.uuid for group in cluster.nodegroups if not group.status.deleting]
        kind, summary = RotateCA(generation=generation, is_first_try=not older), "Accepted a rotation of the CAs"
        return transitions.submit(context, tx, cluster, caller.user_id, Request(kind, summary, groups))


def _check_kind(context: Context, cluster: Cluster, kind: Authority) -> None:
    if kind is not Authority.KUBERNETES:
        admission.require_kubernetes(context, cluster, "The etcd and front-proxy CAs")
