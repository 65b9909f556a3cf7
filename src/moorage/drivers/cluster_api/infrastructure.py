"""The objects that a cluster's machines share: its secrets, its network and the Cluster itself."""

import json
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from cryptography.hazmat.primitives import serialization

from moorage.drivers.cluster_api import facts, names
from moorage.drivers.cluster_api.facts import ClusterFacts
from moorage.drivers.contract import Authority, Cluster, ClusterKeys, Credential
from moorage.drivers.openstack import cloud_config
from moorage.kube.objects import Object, dig
from moorage.nodes.kubernetes.control_plane import encryption_configuration

_PURPOSES = {Authority.KUBERNETES: "ca", Authority.ETCD: "etcd", Authority.FRONT_PROXY: "proxy"}
_CLOUD, _FOR_THE_PROVIDER = "openstack", "clouds.yaml"
_CHANGEABLE = (
    ("spec", "controlPlaneAvailabilityZones"),
    ("spec", "apiServerLoadBalancer", "allowedCIDRs"),
    ("spec", "apiServer", "managedLoadBalancer", "allowedCIDRs"),
)
ENCRYPTION = "encryption"
_KEYS_TYPE = f"{names.CORE}/secret"


def key_secrets(cluster: Cluster, keys: ClusterKeys) -> list[Object]:
    """Cluster API makes no CA of its own if it finds these."""
    pairs = {_PURPOSES[kind]: (pair.certificate, pair.key) for kind, pair in keys.authorities.items()}
    public = serialization.load_pem_private_key(keys.service_account_key.encode(), None).public_key()
    pem = public.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    pairs["sa"] = (pem.decode(), keys.service_account_key)
    contents = {purpose: {"tls.crt": crt, "tls.key": key} for purpose, (crt, key) in pairs.items()}
    if keys.secrets_key:
        contents[ENCRYPTION] = {ENCRYPTION: encryption_configuration(keys.secrets_key)}
    return [
        _secret(cluster, f"{names.of_cluster(cluster)}-{purpose}", data, type=_KEYS_TYPE)
        for purpose, data in contents.items()
    ]


def cloud_secret(
    cluster: Cluster, shared: ClusterFacts, credential: Credential, region: str | None, ca_bundle: str
) -> Object:
    auth = {
        "auth_url": shared.auth_url,
        "application_credential_id": credential.id,
        "application_credential_secret": credential.secret,
    }
    entry = {"auth": auth, "auth_type": "v3applicationcredential", "interface": "public", "identity_api_version": 3}
    clouds = json.dumps({"clouds": {_CLOUD: entry | ({"region_name": region} if region else {})}})
    name, annotations = names.of_cloud_secret(cluster), facts.as_annotation(shared)
    secret = _secret(cluster, name, {_FOR_THE_PROVIDER: clouds}, annotations=annotations)
    secret["data"].update(cloud_config.data(shared.cloud, credential, region, ca_bundle))
    secret["metadata"]["labels"][f"clusterctl.{names.CORE}/move"] = "true"  # So that `clusterctl move` takes it.
    return secret


def for_the_cluster(cloud_secret: Object) -> Object:
    return cloud_config.secret({name: text for name, text in cloud_secret["data"].items() if name != _FOR_THE_PROVIDER})


def openstack_cluster(cluster: Cluster, shared: ClusterFacts, api_version: str, allowed: Sequence[str]) -> Object:
    network = shared.network
    port, floating = network["apiserver_port"], network["master_lb_floating_ip_enabled"]
    balancer = {"enabled": True, "provider": shared.cloud.provider, "allowedCIDRs": list(allowed)}
    balancer = balancer if shared.is_balanced(cluster) else {}
    api: dict[str, Any] = (
        {"apiServerLoadBalancer": balancer, "apiServerPort": port, "disableAPIServerFloatingIP": not floating}
        if api_version.endswith("v1beta1")
        else {"apiServer": {"managedLoadBalancer": balancer, "port": port, "enableFloatingIP": floating}}
    )
    # The provider's own rule opens 6443 alone.
    rule = {"name": "api", "direction": "ingress", "etherType": "IPv4", "protocol": "tcp"}
    rules = [] if port == 6443 else [{**rule, "portRangeMin": port, "portRangeMax": port}]
    own_subnet = {"cidr": network["fixed_subnet_cidr"], "dnsNameservers": network["dns_nameserver"]}
    zone = cluster.masters.labels.get("availability_zone")
    spec = {
        "identityRef": {"type": "Secret", "name": names.of_cloud_secret(cluster), "cloudName": _CLOUD},
        "externalNetwork": {"id": shared.external_network_id},
        "network": {"id": shared.network_id},
        "subnets": [{"id": shared.subnet_id}] if shared.subnet_id else [],
        "managedSubnets": [] if shared.network_id else [own_subnet],
        "managedSecurityGroups": {"allowAllInClusterTraffic": True, "controlPlaneNodesSecurityGroupRules": rules},
        "controlPlaneAvailabilityZones": [zone] if zone else [],
        "tags": [names.of_cluster(cluster)],
        **api,
    }
    return names.new_object(api_version, "OpenStackCluster", names.of_cluster(cluster), cluster, spec=spec)


def changes(live: Object, wanted: Object) -> dict[str, Any]:
    """A merge patch for an OpenStackCluster, of the little that the provider lets change."""
    patch: dict[str, Any] = {}
    for *parents, key in _CHANGEABLE:
        if (value := dig(wanted, *parents, key)) != dig(live, *parents, key):
            reduce(lambda level, name: level.setdefault(name, {}), parents, patch)[key] = value
    return patch


def cluster_object(cluster: Cluster, shared: ClusterFacts) -> Object:
    network, name = shared.network, names.of_cluster(cluster)
    spec = {
        "clusterNetwork": {
            "apiServerPort": network["apiserver_port"],
            "pods": {"cidrBlocks": [network["pod_range"]]},
            "services": {"cidrBlocks": [network["service_cluster_ip_range"]]},
            "serviceDomain": network["dns_cluster_domain"],
        },
        "infrastructureRef": names.reference(names.INFRASTRUCTURE, "OpenStackCluster", name),
        "controlPlaneRef": names.reference(
            names.CONTROL_PLANE, "KubeadmControlPlane", names.of_group(cluster, cluster.masters)
        ),
    }
    annotations = {"moorage/name": cluster.name}
    return names.new_object(f"{names.CORE}/v1beta2", "Cluster", name, cluster, annotations=annotations, spec=spec)


def _secret(cluster: Cluster, name: str, files: Mapping[str, str], **body: Any) -> Object:
    return names.new_object("v1", "Secret", name, cluster, data=cloud_config.encoded(files), **body)
