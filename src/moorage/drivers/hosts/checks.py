"""Refuses, during the request, what hosts could not honour."""

import ipaddress
import re
from collections import Counter
from collections.abc import Mapping

from moorage import nodes
from moorage.drivers.contract import Caller, Cluster, Image, InvalidError, Target, TemplateSpec
from moorage.drivers.hosts.records import Network, Records, pool_of

OS, SWARM_IMAGE, PREFIX = "host", "swarm", "hosts-"
IMAGES = {**{f"k8s-{minor}": version for minor, version in nodes.KUBERNETES_VERSIONS.items()}, SWARM_IMAGE: None}
_REFUSED = ("fixed_network", "fixed_subnet", "docker_volume_size", "volume_driver", "tls_disabled", "registry_enabled")
_HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_PATTERNS = {
    "http_proxy": (r"(https?|socks5)://[!-~]+", "a URL such as http://HOST:PORT"),
    "https_proxy": (r"(https?|socks5)://[!-~]+", "a URL such as http://HOST:PORT"),
    "no_proxy": (r"[ -~]+", "one line of text"),
    "insecure_registry": (r"[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]{1,5})?", "HOST or HOST:PORT"),
    "dns_nameserver": (r"([0-9]{1,3}(\.[0-9]{1,3}){3}(, *|$))+", "IPv4 addresses with commas between them"),
}


def image(image_id: str, coe: str) -> Image:
    name = image_id.removeprefix(PREFIX)
    if name not in IMAGES or (name == SWARM_IMAGE) == (coe == "kubernetes"):
        known = (PREFIX + item for item in IMAGES if (item == SWARM_IMAGE) != (coe == "kubernetes"))
        raise InvalidError(f"The hosts driver has no image {image_id!r} for {coe}; it has {', '.join(known)}")
    return Image(OS, IMAGES[name])


def check_template(template: TemplateSpec, records: Records) -> None:
    _refuse_fields(template)
    nodes.NodeSettings.of(template.labels)
    if template.network_driver not in ("flannel", "docker"):
        raise InvalidError(f"The hosts driver has no network_driver {template.network_driver!r}; leave it out")
    for name, (pattern, wanted) in _PATTERNS.items():
        if (text := getattr(template, name)) and not re.fullmatch(pattern, text):
            raise InvalidError(f"The {name} must be {wanted}")
    for pool in filter(None, (template.flavor_id, template.master_flavor_id)):
        _check_pool(pool, records)
    network(template, template.labels)


def network(template: TemplateSpec, labels: Mapping[str, str]) -> Network:
    host, virtual_ip = (labels.get(key, "").strip().lower() or None for key in ("api_host", "api_virtual_ip"))
    if host and not _HOST_NAME.fullmatch(host):
        raise InvalidError(f"The label api_host must be a host name or an IPv4 address, with no port, not {host!r}")
    try:
        virtual_ip = virtual_ip and str(ipaddress.IPv4Address(virtual_ip))
        pods = ipaddress.IPv4Network(labels.get("flannel_network_cidr", "").strip() or nodes.POD_RANGE)
    except ValueError as error:
        raise InvalidError(
            f"The label api_virtual_ip must be an IPv4 address, and flannel_network_cidr a range: {error}"
        ) from None
    if not 8 <= pods.prefixlen <= 23 or pods.overlaps(ipaddress.IPv4Network(nodes.SERVICE_RANGE)):
        raise InvalidError(
            f"The label flannel_network_cidr must be from a /8 to a /23, and apart from {nodes.SERVICE_RANGE}"
        )
    port = template.apiserver_port or (6443 if template.coe == "kubernetes" else 2376)
    return Network(api_port=port, api_host=host, virtual_ip=virtual_ip, pod_range=str(pods))


def check_cluster(target: Target, records: Records, caller: Caller) -> None:
    cluster, wanted = target.cluster, network(target.template, target.cluster.labels)
    for item in (cluster, *cluster.nodegroups):
        _refuse_fields(item)
    if (record := records.clusters.get(cluster.uuid)) and record.network != wanted:
        raise InvalidError(
            "The labels api_host, api_virtual_ip and flannel_network_cidr cannot change once a cluster is made"
        )
    if not record:
        _check_addresses(cluster, wanted, records)
    lacking = Counter[str]()
    for group in (item for item in cluster.nodegroups if not item.status.deleting):
        image(group.image_id, target.template.coe)
        if (more := group.node_count - len(records.members(cluster, group))) > 0:
            _check_pool(pool := pool_of(group), records)
            if "admin" not in caller.roles and cluster.project_id not in records.pools[pool]:
                raise InvalidError(
                    f"The pool {pool} is not lent to your project; ask an admin to: moorage host lend {pool} PROJECT"
                )
            lacking[pool] += more
    for pool, more in lacking.items():
        if (free := len(records.free(pool))) < more:
            raise InvalidError(
                f"The pool {pool} has {free} free hosts, and this needs {more}; add some with: moorage host add"
            )
    masters = cluster.masters
    if masters.nodes_to_remove and len(records.members(cluster, masters)) == 1 and not records.free(pool_of(masters)):
        raise InvalidError(f"The only master can move only to a free host, and the pool {pool_of(masters)} has none")


def _check_addresses(cluster: Cluster, wanted: Network, records: Records) -> None:
    pools = set(map(pool_of, cluster.nodegroups))
    ranges = [ipaddress.IPv4Network(text) for text in (wanted.pod_range, nodes.SERVICE_RANGE)]
    for host in records.hosts.values():
        for taken in (
            item for item in ranges if host.pool in pools and ipaddress.IPv4Address(host.node_address) in item
        ):
            raise InvalidError(
                f"The host {host.name} has an address in {taken}, which the cluster needs; see flannel_network_cidr"
            )
    used = {host.node_address for host in records.hosts.values()} | {
        item.network.virtual_ip for item in records.clusters.values()
    }
    if wanted.virtual_ip and wanted.virtual_ip in used:
        raise InvalidError(
            f"The api_virtual_ip {wanted.virtual_ip} belongs to a host or to another cluster; choose a free one"
        )


def _check_pool(pool: str, records: Records) -> None:
    if pool not in records.pools:
        known = (
            f"the pools are {', '.join(sorted(records.pools))}" if records.pools else "add hosts with: moorage host add"
        )
        raise InvalidError(f"The hosts driver takes a pool as a flavor, and there is no pool {pool!r}; {known}")


def _refuse_fields(record: object) -> None:
    for name in _REFUSED:
        if value := getattr(record, name, None):
            raise InvalidError(f"The hosts driver cannot honour the {name} {value!r}; leave it out")
