"""A cluster's application credential, and what the cluster has made with it that Cluster API knows nothing of."""

import secrets

from moorage.drivers.contract import Caller, Cluster, Credential
from moorage.drivers.openstack.connections import Cloud
from moorage.drivers.openstack.errors import CloudError
from moorage.model.errors import ForbiddenError, UnavailableError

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


def remove_load_balancers(cloud: Cloud, cluster: Cluster, credential: Credential) -> None:
    """Those of its Services, which would outlive it and keep its network from being deleted."""
    ending = f" from cluster {cluster.uuid}"
    with cloud.as_credential(credential) as connection:
        if not connection.has_service("load-balancer"):
            return
        for address in connection.network.ips():
            if (address.description or "").endswith(ending):
                connection.network.delete_ip(address)
        for balancer in connection.load_balancer.load_balancers():
            if (balancer.description or "").endswith(ending) and balancer.provisioning_status != "PENDING_DELETE":
                if balancer.provisioning_status.startswith("PENDING"):
                    raise UnavailableError(f"The load balancer {balancer.id} is {balancer.provisioning_status}")
                connection.load_balancer.delete_load_balancer(balancer, cascade=True)
