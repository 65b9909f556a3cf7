"""What `moorage doctor` says of the management cluster."""

from collections.abc import Iterator

from moorage.drivers.cluster_api import autoscaler, names
from moorage.drivers.cluster_api.management import Management
from moorage.drivers.contract import Finding, MoorageError
from moorage.kube.api import KNOWN
from moorage.kube.objects import condition, dig

_PROVIDER_LABEL = f"{names.CORE}/provider"
_CONTROLLERS = ("cluster-api", "bootstrap-kubeadm", "control-plane-kubeadm", "infrastructure-openstack")
_ORC = "openstack.k-orc.cloud/v1alpha1"


def of_management(management: Management) -> Iterator[Finding]:
    def rights() -> str:
        if denied := management.denied(management.needs()):
            raise MoorageError(f"The user of cluster_api_kubeconfig may not {', '.join(denied)}")
        if "Image" not in management.kinds(_ORC):
            raise MoorageError(
                "It lacks the CRDs of the OpenStack Resource Controller, without which the provider does not start; "
                "clusterctl does not install them, so apply the install.yaml of a release of k-orc"
            )
        return f"It has Cluster API v1beta2 and {management.provider_version()}"

    yield (found := Finding.of("management cluster", rights))
    if found.level != "ok":
        return
    if management.denied([("list", KNOWN["Deployment"])]):
        yield Finding("controllers", "warning", "Moorage may not list deployments, so it cannot tell whether they run")
    else:
        yield Finding.of("controllers", lambda: _controllers(management))
    if denied := autoscaler.denied(management):
        yield Finding("autoscaler", "warning", f"Moorage deploys none, since it may not {', '.join(denied)}")


def _controllers(management: Management) -> str:
    available = {
        dig(item, "metadata", "labels", _PROVIDER_LABEL)
        for item in management.listing(KNOWN["Deployment"], _PROVIDER_LABEL)
        if condition(item, "Available").get("status") == "True"
    }
    if missing := [name for name in _CONTROLLERS if name not in available]:
        raise MoorageError(f"No Deployment is available for {', '.join(missing)}; see: kubectl get deployments -A")
    return "All four are available"
