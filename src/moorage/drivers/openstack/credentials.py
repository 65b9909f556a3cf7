"""A cluster's application credential."""

import secrets

from moorage.drivers.contract import Caller, Cluster, Credential
from moorage.drivers.openstack.connections import Cloud
from moorage.drivers.openstack.errors import CloudError
from moorage.model.errors import ForbiddenError, MoorageError

# Whoever administers a cluster can read its credential.
_WITHHELD_ROLES = {"admin", "manager", "service"}


def issue(cloud: Cloud, cluster: Cluster, caller: Caller) -> Credential:
    request = {
        "name": f"moorage-{cluster.uuid}-{secrets.token_hex(4)}",
        "description": f"For the cluster {cluster.name}",
    }
    url = f"{cloud.auth_url}/users/{caller.user_id}/application_credentials"
    try:
        with cloud.as_caller(caller) as connection:
            roles = connection.access.role_names
            kept = [{"name": name} for name in roles if name.lower() not in _WITHHELD_ROLES]
            if not kept:  # Keystone reads an empty list as all of them.
                raise ForbiddenError("A cluster gets none of the roles admin, manager and service; you need member too")
            reply = connection.session.post(url, json={"application_credential": {**request, "roles": kept}})
    except CloudError as error:
        if error.status != 403:
            raise
        raise ForbiddenError(
            "Keystone does not let this token make the cluster's application credential; "
            f"log in with a password, or with an unrestricted application credential. {error}"
        ) from None
    made = reply.json()["application_credential"]
    return Credential(id=made["id"], user_id=caller.user_id, secret=made["secret"])


def revoke(cloud: Cloud, credential: Credential) -> None:
    """As Moorage itself: a restricted credential cannot delete itself, and its user may have gone."""
    url = f"{cloud.auth_url}/users/{credential.user_id}/application_credentials/{credential.id}"
    try:
        with cloud.as_service() as connection:
            connection.session.delete(url)
    except CloudError as error:
        if error.status != 404:
            raise


def check_account(cloud: Cloud) -> str:
    """For the doctor."""
    with cloud.as_service() as connection:
        roles = connection.access.role_names
    if "admin" not in roles:
        raise MoorageError("Moorage's account lacks the role admin, so it cannot delete clusters' credentials")
    return f"Moorage can log in to {cloud.account}"


def require_working(cloud: Cloud, credential: Credential, way_out: str) -> None:
    """The provider would try a dead one for ever."""
    try:
        with cloud.as_credential(credential) as connection:
            connection.session.get_token()
    except CloudError as error:
        if error.status not in (401, 404):
            raise
        raise MoorageError(
            f"Keystone no longer takes the cluster's application credential {credential.id}, "
            f"which has been deleted or has lost its user or roles; {way_out}"
        ) from None
