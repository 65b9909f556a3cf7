"""Gives a cluster its autoscaler, with a certificate that names that cluster.

The CA is Moorage's own, not the cluster's: whoever may use a cluster can have any certificate signed by that one.
"""

from collections.abc import Sequence
from dataclasses import asdict

from moorage.drivers.contract import Capability, Target
from moorage.drivers.openstack import releases
from moorage.kube.objects import Object
from moorage.model import autoscaling
from moorage.model.credentials import KeyPair
from moorage.nodes.kubernetes import autoscaler
from moorage.operations.dependencies import Dependencies
from moorage.pki import certificates
from moorage.store.driver_state import StoredState

NAME = autoscaler.NAME


def is_wanted(deps: Dependencies, target: Target) -> bool:
    driver, cluster = deps.drivers.get(target.cluster.driver), target.cluster
    if Capability.AUTOSCALE not in driver.capabilities or not any(map(autoscaling.bounds, cluster.nodegroups)):
        return False
    return autoscaling.LABEL in (driver.effective_labels(target.template, cluster.labels) or ())


def objects(deps: Dependencies, target: Target) -> Sequence[Object]:
    driver, settings = deps.drivers.get(target.cluster.driver), deps.autoscalers
    new = asdict(certificates.new_ca("moorage autoscalers"))
    ca = KeyPair(**_state(deps).update(lambda state: state.setdefault("ca", new)))
    host = driver.route_to_server(target, settings.port) or ""
    return autoscaler.objects(
        address=f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}",
        ca=ca.certificate,
        own=certificates.issue(ca, target.cluster.uuid),
        program=driver.program_on_nodes(NAME),
        image=f"{settings.image}:{releases.of_autoscaler(target.cluster.masters.wanted_version)}",
        idle_seconds=settings.idle_seconds,
    )


def existing_ca(deps: Dependencies) -> KeyPair | None:
    return KeyPair(**ca) if (ca := _state(deps).read().get("ca")) else None


def _state(deps: Dependencies) -> StoredState:
    """No driver's name has a colon."""
    return StoredState(lambda: (deps.database, deps.sealer), "moorage:autoscalers")
