"""Nodes' provider ids, by which an autoscaler knows them. A node that has none from a cloud gets one of ours."""

from moorage.kube import background
from moorage.kube.api import KNOWN, MERGE_PATCH, Api
from moorage.kube.connection import Access
from moorage.model.node_settings import NODEGROUP_LABEL, label_value

PREFIX = "moorage://"
_AWAITS_CLOUD = "node.cloudprovider.kubernetes.io/uninitialized"


def of_group(access: Access, nodegroup: str) -> dict[str, str]:
    """By each node's name."""

    async def read() -> dict[str, str]:
        api, found = Api(access, tries=1), {}
        try:
            nodes, _ = await api.listing(KNOWN["Node"], labelSelector=f"{NODEGROUP_LABEL}={label_value(nodegroup)}")
            for node in nodes:
                name, spec = node["metadata"]["name"], node.get("spec", {})
                if "providerID" not in spec and all(taint["key"] != _AWAITS_CLOUD for taint in spec.get("taints", ())):
                    spec = {"providerID": PREFIX + name}
                    await api.send("PATCH", KNOWN["Node"].path(name=name), {"spec": spec}, media=MERGE_PATCH)
                if "providerID" in spec:
                    found[name] = spec["providerID"]
        finally:
            await api.close()
        return found

    return background.run(read())
