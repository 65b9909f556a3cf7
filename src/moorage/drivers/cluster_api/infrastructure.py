"""The objects that a cluster's machines share: its secrets, its network and the Cluster itself."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from cryptography.hazmat.primitives import serialization

from moorage.drivers.cluster_api import facts, names
from moorage.drivers.cluster_api.facts import Site
from moorage.kube.objects import Object
from moorage.model.cluster import Cluster
from moorage.model.credentials import Authority, ClusterKeys, Credential

_PURPOSES = {Authority.KUBERNETES: "ca", Authority.ETCD: "etcd", Authority.FRONT_PROXY: "proxy"}
_CLOUD = "openstack"


def key_secrets(cluster: Cluster, keys: ClusterKeys) -> list[Object]:
    """Cluster API makes no authority of its own if it finds these."""
    pairs = {_PURPOSES[kind]: (pair.certificate, pair.key) for kind, pair in keys.authorities.items()}
    public = serialization.load_pem_private_key(keys.service_account_key.encode(), None).public_key()
    pem = public.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    pairs["sa"] = (pem.decode(), keys.service_account_key)
    return [
        names.new_object(
            "v1",
            "Secret",
            f"{names.of_cluster(cluster)}-{purpose}",
            cluster,
            type=f"{names.CORE}/secret",
            data=encoded({"tls.crt": certificate, "tls.key": key}),
        )
        for purpose, (certificate, key) in pairs.items()
    ]


def cloud_secret(cluster: Cluster, site: Site, credential: Credential, region: str | None, authorities: str) -> Object:
    """clouds.yaml is for the provider; cloud.conf is for the cloud controller and the CSI driver."""
    auth = {
        "auth_url": site.auth_url,
        "application_credential_id": credential.id,
        "application_credential_secret": credential.secret,
    }
    entry = {"auth": auth, "auth_type": "v3applicationcredential", "interface": "public", "identity_api_version": 3}
    sections: dict[str, dict[str, Any]] = {
        "Global": {
            **{name.replace("_", "-"): value for name, value in auth.items()},
            "region": region,
            "ca-file": "/etc/config/cacert" if authorities else None,
        },
        "LoadBalancer": {
            "floating-network-id": site.external_network_id,
            "lb-provider": site.wishes["octavia_provider"],
            "lb-method": site.wishes["octavia_lb_algorithm"],
            "create-monitor": site.wishes["octavia_lb_healthcheck"],
        },
    }
    files = {
        "clouds.yaml": json.dumps({"clouds": {_CLOUD: entry | ({"region_name": region} if region else {})}}),
        "cloud.conf": "".join(
            f"[{title}]\n" + "".join(f"{key} = {json.dumps(item)}\n" for key, item in lines.items() if item is not None)
            for title, lines in sections.items()
        ),
        **({"cacert": authorities} if authorities else {}),
    }
    secret = names.new_object(
        "v1",
        "Secret",
        names.of_cloud_secret(cluster),
        cluster,
        annotations=facts.as_annotation(site),
        data=encoded(files),
    )
    secret["metadata"]["labels"][f"clusterctl.{names.CORE}/move"] = "true"  # So that `clusterctl move` takes it.
    return secret


def openstack_cluster(cluster: Cluster, site: Site, api_version: str) -> Object:
    wishes = site.wishes
    port, floating = wishes["apiserver_port"], wishes["master_lb_floating_ip_enabled"]
    balancer = {
        "enabled": True,
        "provider": wishes["octavia_provider"],
        "allowedCIDRs": wishes["api_master_lb_allowed_cidrs"],
    }
    balancer = balancer if cluster.master_lb_enabled else {}
    api: dict[str, Any] = (
        {"apiServerLoadBalancer": balancer, "apiServerPort": port, "disableAPIServerFloatingIP": not floating}
        if api_version.endswith("v1beta1")
        else {"apiServer": {"managedLoadBalancer": balancer, "port": port, "enableFloatingIP": floating}}
    )
    # The provider's own rule opens 6443 alone.
    rule = {"name": "api", "direction": "ingress", "etherType": "IPv4", "protocol": "tcp"}
    rules = [] if port == 6443 else [{**rule, "portRangeMin": port, "portRangeMax": port}]
    own_subnet = {"cidr": wishes["fixed_subnet_cidr"], "dnsNameservers": wishes["dns_nameserver"]}
    zone = cluster.masters.labels.get("availability_zone")
    spec = {
        "identityRef": {"type": "Secret", "name": names.of_cloud_secret(cluster), "cloudName": _CLOUD},
        "externalNetwork": {"id": site.external_network_id},
        "network": {"id": site.network_id},
        "subnets": [{"id": site.subnet_id}] if site.subnet_id else [],
        "managedSubnets": [] if site.network_id else [own_subnet],
        "managedSecurityGroups": {"allowAllInClusterTraffic": True, "controlPlaneNodesSecurityGroupRules": rules},
        "controlPlaneAvailabilityZones": [zone] if zone else [],
        "tags": [names.of_cluster(cluster)],
        **api,
    }
    return names.new_object(api_version, "OpenStackCluster", names.of_cluster(cluster), cluster, spec=spec)


def cluster_object(cluster: Cluster, site: Site) -> Object:
    wishes, name = site.wishes, names.of_cluster(cluster)
    spec = {
        "clusterNetwork": {
            "apiServerPort": wishes["apiserver_port"],
            "pods": {"cidrBlocks": [wishes["pod_range"]]},
            "services": {"cidrBlocks": [wishes["service_cluster_ip_range"]]},
            "serviceDomain": wishes["dns_cluster_domain"],
        },
        "infrastructureRef": names.reference(names.INFRASTRUCTURE, "OpenStackCluster", name),
        "controlPlaneRef": names.reference(
            names.CONTROL_PLANE, "KubeadmControlPlane", names.of_group(cluster, cluster.masters)
        ),
    }
    annotations = {"moorage/name": cluster.name}
    return names.new_object(f"{names.CORE}/v1beta2", "Cluster", name, cluster, annotations=annotations, spec=spec)


def encoded(files: Mapping[str, str]) -> dict[str, str]:
    return {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}
