"""What goes into the new cluster itself: the cloud's Secret, and the charts that make its nodes Ready."""

from pathlib import Path

import yaml

from moorage.drivers.cluster_api import options
from moorage.drivers.contract import MoorageError, Target, UnavailableError
from moorage.kube import background, objects
from moorage.kube.api import KNOWN, MERGE_PATCH, Api, KubeError
from moorage.kube.connection import Access
from moorage.kube.objects import Object, dig

DEFAULT_MANIFEST = Path(__file__).with_name("addons.yaml")
_NAMESPACE, _SECRET = "kube-system", "cloud-config"


def cloud_config(cloud_secret: Object) -> Object:
    data = {name: text for name, text in cloud_secret["data"].items() if name != "clouds.yaml"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": _SECRET, "namespace": _NAMESPACE}, "data": data}


def read(manifest: Path) -> list[Object]:
    try:
        return list(objects.parse(manifest.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise MoorageError(f"Cannot read {manifest}, which the setting cluster_api_addons names: {error}") from None


def overrides(manifest: Path, target: Target) -> list[str]:
    """Only for the charts that the manifest has, so that the operator's own need have none of these names."""
    cluster, network = target.cluster, options.network(target.cluster, target.template)
    tag = f"{str(cluster.masters.wanted_version).rpartition('.')[0]}.0"
    values = {
        "flannel": {"podCidr": network.pod_range},
        "cloud-controller": {"cluster.name": cluster.uuid, "image.tag": tag},
        "cinder-csi": {"clusterID": cluster.uuid, "csi.plugin.image.tag": tag},
    }
    unwanted = options.POD_RANGE_LABELS.keys() - {network.network_driver}
    if not options.flag(cluster.labels, "cinder_csi_enabled", default=True):
        unwanted.add("cinder-csi")
    found = []
    for document in read(manifest):
        schema, name = str(document.get("schema")), str(dig(document, "metadata", "name"))
        if schema.startswith("armada/Chart/"):
            found += [f"chart:{name}:values.{path}={value}" for path, value in values.get(name, {}).items()]
        charts = list(map(str, dig(document, "data", "chart_group", default=())))
        if unwanted.intersection(charts):
            found.append(f"chart_group:{name}:chart_group={','.join(item for item in charts if item not in unwanted)}")
    return found


def renew(target: Target, address: str, secret: Object, credential_id: str) -> None:
    """Puts the Secret in place, and restarts what mounts it, since each reads it only as it starts."""
    api = Api(Access.as_admin(address, target.keys))
    restart = {"spec": {"template": {"metadata": {"annotations": {"moorage/credential": credential_id}}}}}

    async def replace() -> None:
        try:
            await api.apply(secret)
            for resource in (KNOWN["Deployment"], KNOWN["DaemonSet"]):
                for item in (await api.listing(resource, _NAMESPACE))[0]:
                    volumes = dig(item, "spec", "template", "spec", "volumes", default=())
                    if any(dig(volume, "secret", "secretName") == _SECRET for volume in volumes):
                        path = resource.path(_NAMESPACE, item["metadata"]["name"])
                        await api.send("PATCH", path, restart, media=MERGE_PATCH)
        except KubeError as error:
            raise UnavailableError(str(error)) if error.status >= 500 else error from None
        finally:
            await api.close()

    background.run(replace())
