"""The load balancers of a cluster's Services."""

from moorage.drivers.openstack.connections import Connection
from moorage.drivers.openstack.lookups import Resource
from moorage.drivers.openstack.offer import OVN
from moorage.model.errors import InvalidError, UnavailableError
from moorage.model.labels import Labels

_ALGORITHMS = ("ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT")


def algorithm(labels: Labels) -> str:
    default = "SOURCE_IP_PORT" if labels.get("octavia_provider") == OVN else "ROUND_ROBIN"
    if (chosen := labels.get("octavia_lb_algorithm") or default) not in _ALGORITHMS:
        raise InvalidError(f"The label octavia_lb_algorithm must be one of {', '.join(_ALGORITHMS)}, not {chosen!r}")
    return chosen


def remove(connection: Connection, cluster_id: str) -> None:
    """They would outlive the cluster, and keep its network. Raises UnavailableError until all have gone."""
    if not connection.has_service("load-balancer"):
        return

    def is_ours(description: str | None) -> bool:
        return (description or "").endswith(f" from cluster {cluster_id}")

    def remaining() -> list[Resource]:
        found = connection.load_balancer.load_balancers()
        return [item for item in found if is_ours(item.description) and item.provisioning_status != "DELETED"]

    for balancer in remaining():
        if not balancer.provisioning_status.startswith("PENDING"):  # Octavia refuses a change until then.
            # An address that a Service has kept may serve another balancer by now, and one that a user gave is theirs.
            for address in connection.network.ips(port_id=balancer.vip_port_id) if balancer.vip_port_id else ():
                if is_ours(address.description):
                    connection.network.delete_ip(address)
            connection.load_balancer.delete_load_balancer(balancer, cascade=True)
    for balancer in remaining():
        raise UnavailableError(f"The load balancer {balancer.id} is {balancer.provisioning_status}")
