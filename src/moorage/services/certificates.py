"""A cluster's authorities serve its own project alone: even an admin gets no credential for another's."""

import logging
from datetime import timedelta

from moorage.model.credentials import Authority
from moorage.model.identity import Caller
from moorage.pki import certificates
from moorage.services.context import Context

log = logging.getLogger(__name__)


def get_authority(context: Context, caller: Caller, reference: str, kind: Authority) -> tuple[str, str]:
    """The cluster's UUID, and the authority's certificate."""
    with context.database.read() as tx:
        cluster = context.find_cluster(tx, caller, reference)
        context.policy.require(caller, "certificate:get", cluster)
        return cluster.uuid, tx.keys.certificate(cluster.uuid, kind)


def sign(
    context: Context, caller: Caller, reference: str, kind: Authority, request: str, lifetime: timedelta | None
) -> tuple[str, str]:
    """The cluster's UUID, and the new certificate."""
    with context.database.read() as tx:
        cluster = context.find_cluster(tx, caller, reference)
        context.policy.require(caller, "certificate:create", cluster)
        context.driver_for(caller, cluster.driver)
        authority = tx.keys.get(cluster.uuid, context.sealer).authorities[kind]
    certificate = certificates.sign_request(authority, request, lifetime or certificates.LEAF_LIFETIME)
    log.info(
        "User %s had the %s authority of cluster %s sign %s",
        *(caller.user_id, kind, cluster.uuid, certificates.describe(certificate)),
    )
    return cluster.uuid, certificate
