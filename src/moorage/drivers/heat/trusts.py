"""A cluster's Keystone trust, with which Moorage calls Heat long after the request. No node ever gets it.

A cloud controller gets an application credential, which is stored as the trust's secret: its id, a colon, its own.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from moorage.drivers.contract import Caller, Cluster, Credential
from moorage.drivers.openstack import credentials
from moorage.drivers.openstack.connections import Cloud, Connection
from moorage.drivers.openstack.errors import CloudError
from moorage.model.errors import ForbiddenError, MoorageError


def issue(cloud: Cloud, cluster: Cluster, caller: Caller, *, for_nodes_too: bool) -> Credential:
    trust = _new_trust(cloud, cluster, caller)
    if not for_nodes_too:
        return trust
    try:
        own = credentials.issue(cloud, cluster, caller)
    except BaseException:
        revoke(cloud, trust)
        raise
    return replace(trust, secret=f"{own.id}:{own.secret}")


def for_nodes(trust: Credential) -> Credential | None:
    identity, _, secret = trust.secret.partition(":")
    return Credential(id=identity, user_id=trust.user_id, secret=secret) if secret else None


def revoke(cloud: Cloud, trust: Credential) -> None:
    _delete_trust(cloud, trust)
    if own := for_nodes(trust):
        credentials.revoke(cloud, own)


def _new_trust(cloud: Cloud, cluster: Cluster, caller: Caller) -> Credential:
    if caller.project_id != cluster.project_id:
        raise ForbiddenError(f"Only a token of its own project can make a trust for {cluster.name}; ask with one")
    with cloud.as_service() as service:
        trustee = service.current_user_id
    try:
        with cloud.as_caller(caller) as connection:
            token = connection.access
            # Heat makes a trust of its own out of this one, and hands on every role of the token, implied ones too.
            trust = connection.identity.create_trust(
                trustor_user_id=caller.user_id,
                trustee_user_id=trustee,
                project_id=caller.project_id,
                roles=[{"id": role} for role in token.role_ids],
                is_impersonation=True,
                allow_redelegation=True,
            )
    except CloudError as error:
        raise ForbiddenError(
            "A cluster made by Heat needs a Keystone trust, which this token cannot make. Those of application "
            f"credentials never can: log in with a password or through your identity provider instead. {error}"
        ) from None
    return Credential(id=trust.id, user_id=caller.user_id)


def _delete_trust(cloud: Cloud, credential: Credential) -> None:
    """Keystone lets an administrator do it, or the trustor, whom the trust itself stands for."""
    try:
        with suppress(CloudError), cloud.as_service() as service:
            service.identity.delete_trust(credential.id)
            return
        with cloud.as_service(credential.id) as trustor:
            trustor.identity.delete_trust(credential.id)
    finally:
        cloud.forget_trust(credential.id)


@contextmanager
def connect(cloud: Cloud, cluster: Cluster, credential: Credential) -> Iterator[Connection]:
    try:
        with cloud.as_service(credential.id) as connection:
            yield connection
    except CloudError as error:
        if error.status != 401 and "/auth/tokens" not in str(error):
            raise
        raise MoorageError(
            f"The trust of {cluster.name} no longer works, perhaps because its user has left the project; "
            f"any member can replace it with: openstack coe credential rotate {cluster.uuid}. {error}"
        ) from None
