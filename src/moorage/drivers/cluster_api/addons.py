"""What goes into the new cluster itself: the cloud's Secret, and the charts that make its nodes Ready."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from moorage.drivers.cluster_api import options
from moorage.drivers.cluster_api.facts import ClusterFacts
from moorage.drivers.contract import MoorageError, Target, UnavailableError
from moorage.drivers.openstack import releases
from moorage.kube import background, objects
from moorage.kube.api import KNOWN, MERGE_PATCH, Api, KubeError
from moorage.kube.connection import Access
from moorage.kube.objects import Object, dig
from moorage.model.labels import Labels, is_on

DEFAULT_MANIFEST = Path(__file__).with_name("addons.yaml")
NAMESPACE, SECRET = "kube-system", "cloud-config"
_WHEN = "moorage/when"
_TAGS = {"cloud-controller": "image.tag", "cinder-csi": "csi.plugin.image.tag", "manila-csi": "csimanila.image.tag"}
# The first release's manifest has this where a tag is to be set, and so have operators' copies of it.
_NO_TAG = (None, "", "v1.34.0")


def cloud_config(cloud_secret: Object) -> Object:
    data = {name: text for name, text in cloud_secret["data"].items() if name != "clouds.yaml"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET, "namespace": NAMESPACE}, "data": data}


def read(manifest: Path) -> list[Object]:
    try:
        return list(objects.parse(manifest.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise MoorageError(f"Cannot read {manifest}, which the setting cluster_api_addons names: {error}") from None


def has_volumes(labels: Labels, shared: ClusterFacts) -> bool:
    has_cinder = shared.offer is None or shared.offer.volume_types is not None
    return has_cinder and options.flag(labels, "cinder_csi_enabled", default=True)


def overrides(manifest: Path, target: Target, shared: ClusterFacts) -> list[str]:
    """Only for the charts that the manifest has, so that the operator's own need have none of these names."""
    documents = read(manifest)
    charts = {str(dig(item, "metadata", "name")): item for item in documents if _is(item, "Chart")}
    labels = target.cluster.labels
    unwanted = options.POD_RANGE_LABELS.keys() - {target.template.network_driver}
    unwanted |= {name for name, chart in charts.items() if not _is_asked_for(chart, labels)}
    if not has_volumes(labels, shared):
        unwanted.add("cinder-csi")
    # The mirror of a cluster of the first format may hold kubeadm's images alone.
    prefix = options.node(target.template, labels).image_repository if shared.offer else None
    found = [
        f"chart:{name}:values.{path}={value}"
        for name, chart in charts.items()
        for path, value in _values(name, dig(chart, "data", "values", default={}), target, shared, prefix).items()
    ]
    for group in (item for item in documents if _is(item, "ChartGroup")):
        listed = list(map(str, dig(group, "data", "chart_group", default=())))
        if unwanted.intersection(listed):
            kept = ",".join(item for item in listed if item not in unwanted)
            found.append(f"chart_group:{dig(group, 'metadata', 'name')}:chart_group={kept}")
    return found


def _is(document: Object, kind: str) -> bool:
    return str(document.get("schema")).startswith(f"armada/{kind}/")


def _is_asked_for(chart: Object, labels: Labels) -> bool:
    """Its own label names a cluster's label that must be true, or is KEY=VALUE."""
    key, is_pair, value = str(dig(chart, "metadata", "labels", _WHEN, default="")).partition("=")
    return not key or (labels.get(key) == value if is_pair else is_on(labels, key))


def _values(name: str, own: Object, target: Target, shared: ClusterFacts, prefix: str | None) -> dict[str, str]:
    cluster, offer = target.cluster, shared.offer
    found = {
        "flannel": {"podCidr": shared.network["pod_range"]},
        "cloud-controller": {"cluster.name": cluster.uuid},
        "cinder-csi": {"clusterID": cluster.uuid},
        "manila-csi": {"csimanila.clusterID": cluster.uuid},
    }.get(name, {})
    if name in _TAGS and dig(own, *_TAGS[name].split(".")) in _NO_TAG:
        found[_TAGS[name]] = releases.of_provider(cluster.masters.wanted_version)
    if name == "cinder-csi" and offer and not offer.zones_match:
        found["csi.provisioner.topology"] = "false"
    if not shared.has_octavia:
        paths = {"ingress-nginx": "controller.service.type", "traefik": "service.type"}
        found |= {paths[name]: "NodePort"} if name in paths else {}
    if prefix:
        found |= dict(_mirrored(own, prefix))
        if name == "calico":  # Its operator chooses the other images.
            host, _, path = prefix.partition("/")
            found |= {"installation.registry": f"{host}/", "installation.imagePrefix": "calico-"}
            found |= {"installation.imagePath": path} if path else {}
    return found


def _mirrored(values: object, prefix: str, path: str = "") -> Iterator[tuple[str, str]]:
    """As Magnum has it, a mirror holds every image under the last part of its name."""
    if not isinstance(values, Mapping):
        return
    for key, value in values.items():
        if key in ("repository", "image") and isinstance(value, str) and value:
            name = value.rpartition("/")[2]
            if "registry" in values:
                yield from ((f"{path}registry", prefix), (f"{path}{key}", name))
            else:
                yield f"{path}{key}", f"{prefix}/{name}"
        yield from _mirrored(value, prefix, path + str(key).replace(".", "\\.") + ".")


def renew(target: Target, address: str, secret: Object, credential_id: str) -> None:
    """Puts the Secret in place, and restarts what mounts it, since each reads it only as it starts."""
    api = Api(Access.as_admin(address, target.keys))
    restart = {"spec": {"template": {"metadata": {"annotations": {"moorage/credential": credential_id}}}}}

    async def replace() -> None:
        try:
            await api.apply(secret)
            for resource in (KNOWN["Deployment"], KNOWN["DaemonSet"], KNOWN["StatefulSet"]):
                for item in (await api.listing(resource, NAMESPACE))[0]:
                    volumes = dig(item, "spec", "template", "spec", "volumes", default=())
                    if any(dig(volume, "secret", "secretName") == SECRET for volume in volumes):
                        path = resource.path(NAMESPACE, item["metadata"]["name"])
                        await api.send("PATCH", path, restart, media=MERGE_PATCH)
        except KubeError as error:
            raise UnavailableError(str(error)) if error.status >= 500 else error from None
        finally:
            await api.close()

    background.run(replace())
