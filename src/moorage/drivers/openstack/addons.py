"""Which add-ons a cluster on OpenStack gets, and the values of their charts."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from moorage.drivers.contract import MoorageError, Target
from moorage.drivers.openstack import releases, storage
from moorage.drivers.openstack.cloud_config import CloudFacts
from moorage.kube import objects
from moorage.kube.objects import Object, dig
from moorage.model.labels import Labels, flag, is_on

DEFAULT_MANIFEST = Path(__file__).with_name("addons.yaml")
SWITCHES = ("cinder_csi_enabled", "manila_csi_enabled", "metrics_server_enabled", "monitoring_enabled")
LABELS = (
    *("kube_tag", "cinder_csi_enabled", "manila_csi_enabled", "container_infra_prefix"),
    *("octavia_provider", "octavia_lb_algorithm", "octavia_lb_healthcheck"),
)
_PLUG_INS = {"flannel", "calico", "cilium"}
_WHEN = "moorage/when"
_TAGS = {"cloud-controller": "image.tag", "cinder-csi": "csi.plugin.image.tag", "manila-csi": "csimanila.image.tag"}
# The first release's manifest has this where a tag is to be set, and so have operators' copies of it.
_NO_TAG = (None, "", "v1.34.0")


def read(manifest: Path) -> list[Object]:
    try:
        return list(objects.parse(manifest.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise MoorageError(
            f"Cannot read the add-ons in {manifest}; see the setting cluster_api_addons or heat_addons: {error}"
        ) from None


def asked_by(manifest: Path) -> set[str]:
    """The labels that turn its charts on."""
    return {str(dig(item, "metadata", "labels", _WHEN, default="")).partition("=")[0] for item in read(manifest)} - {""}


def storage_classes(labels: Labels, cloud: CloudFacts) -> list[Object]:
    wanted = {"volumes": _has_volumes(labels, cloud), "shares": is_on(labels, "manila_csi_enabled")}
    return storage.classes(cloud.offer, **wanted) if cloud.offer else []


def overrides(
    manifest: Path, target: Target, cloud: CloudFacts, plug_in: str | None, more: Mapping[str, Mapping[str, str]]
) -> list[str]:
    """Only for the charts that the manifest has, so that the operator's own need have none of these names.

    `plug_in` is the chart of the pods' network, if one is wanted. `more` are a driver's own values, by chart.
    """
    documents = read(manifest)
    charts = {str(dig(item, "metadata", "name")): item for item in documents if _is(item, "Chart")}
    labels = target.cluster.labels
    unwanted = _PLUG_INS - {plug_in} | {name for name, chart in charts.items() if not _is_asked_for(chart, labels)}
    if not _has_volumes(labels, cloud):
        unwanted.add("cinder-csi")
    found = [
        f"chart:{name}:values.{path}={value}"
        for name, chart in charts.items()
        for values in (_values(name, dig(chart, "data", "values", default={}), target, cloud), more.get(name, {}))
        for path, value in values.items()
    ]
    for group in (item for item in documents if _is(item, "ChartGroup")):
        listed = list(map(str, dig(group, "data", "chart_group", default=())))
        if unwanted.intersection(listed):
            kept = ",".join(item for item in listed if item not in unwanted)
            found.append(f"chart_group:{dig(group, 'metadata', 'name')}:chart_group={kept}")
    return found


def _has_volumes(labels: Labels, cloud: CloudFacts) -> bool:
    has_cinder = cloud.offer is None or cloud.offer.volume_types is not None
    return has_cinder and flag(labels, "cinder_csi_enabled", default=True)


def _is(document: Object, kind: str) -> bool:
    return str(document.get("schema")).startswith(f"armada/{kind}/")


def _is_asked_for(chart: Object, labels: Labels) -> bool:
    """Its own label names a cluster's label that must be true, or is KEY=VALUE."""
    key, is_pair, value = str(dig(chart, "metadata", "labels", _WHEN, default="")).partition("=")
    return not key or (labels.get(key) == value if is_pair else is_on(labels, key))


def _values(name: str, own: Object, target: Target, cloud: CloudFacts) -> dict[str, str]:
    cluster, offer = target.cluster, cloud.offer
    found = {
        "cloud-controller": {"cluster.name": cluster.uuid},
        "cinder-csi": {"clusterID": cluster.uuid},
        "manila-csi": {"csimanila.clusterID": cluster.uuid},
    }.get(name, {})
    if name in _TAGS and dig(own, *_TAGS[name].split(".")) in _NO_TAG:
        found[_TAGS[name]] = releases.of_provider(cluster.masters.wanted_version)
    if name == "cinder-csi" and offer and not offer.zones_match:
        found["csi.provisioner.topology"] = "false"
    if not cloud.has_octavia:
        paths = {"ingress-nginx": "controller.service.type", "traefik": "service.type"}
        found |= {paths[name]: "NodePort"} if name in paths else {}
    # The mirror of a cluster that was made without an offer may hold kubeadm's images alone.
    if offer and (prefix := cluster.labels.get("container_infra_prefix", "").rstrip("/")):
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
