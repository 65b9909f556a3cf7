"""Keeps a federation's members listed in its host cluster."""

from moorage.kube import profiles
from moorage.kube.connection import Access
from moorage.model.errors import UnavailableError
from moorage.model.federation import Federation
from moorage.operations.dependencies import Dependencies


def write(deps: Dependencies, federation: Federation, *, remove: bool = False) -> None:
    """It writes only what differs. Raises UnavailableError while the host cannot take it."""
    with deps.database.read() as tx:
        host = tx.clusters.get(federation.hostcluster_id)
        members = [] if remove else list(filter(None, map(tx.clusters.get, federation.member_ids)))
        if host is None:
            return
        target = deps.target(tx, host)
    observed = deps.drivers.get(host.driver).observe(target)
    if not observed.api_address:
        raise UnavailableError(f"The host cluster {host.name} has no API yet: it is {host.status}")
    if observed.has_kubernetes:
        profiles.keep(Access.to(target, observed.api_address), federation, members)
