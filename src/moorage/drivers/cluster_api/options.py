"""What a cluster's fields and labels ask for, read and checked.

Some of it ends up in a node's boot data, which cloud-init reads as a Jinja template and a shell then acts on. So text
is let through only if it has no character that means something to either.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from ipaddress import ip_address, ip_network

from moorage.drivers import values
from moorage.drivers.contract import Cluster, InvalidError, NodeGroup, TemplateSpec
from moorage.drivers.openstack import addons, balancers, server_groups
from moorage.model import shaping, versions
from moorage.model.labels import Labels, flag, whole_number
from moorage.nodes.description import DOMAIN, POD_RANGE, SERVICE_RANGE
from moorage.nodes.settings import parse_flags

POD_RANGE_LABELS = {"flannel": "flannel_network_cidr", "calico": "calico_ipv4pool", "cilium": "cilium_ipv4pool"}
NO_VERSION = "The image {} does not say which Kubernetes it holds; set its property kube_version, or the label kube_tag"
_NODE_LABELS = ("availability_zone", "boot_volume_size", "boot_volume_type", "docker_volume_type")
_MASTER_LABELS = (
    "etcd_volume_size",
    "etcd_volume_type",
    "api_server_cert_sans",
    "container_infra_prefix",
    *(f"oidc_{name}" for name in shaping.OIDC),
)
_AUDIT = {"age": 30, "backup": 10, "size": 100}
_LATER_NODE_LABELS = ("kubelet_options", "server_group_policies", "extra_network_name")
_LATER_MASTER_LABELS = (
    "kubeapi_options",
    "kubecontroller_options",
    "kubescheduler_options",
    "admission_control_list",
    "keystone_auth_enabled",
    "audit_log_enabled",
    *(f"audit_log_max_{name}" for name in _AUDIT),
)
LATER_LABELS = frozenset((*_LATER_NODE_LABELS, *_LATER_MASTER_LABELS))
"""Those that shape a machine, and that machine templates of the first format do not read."""
ALLOWED_RANGES = "api_master_lb_allowed_cidrs"
LABELS = (
    *(*_NODE_LABELS, *_MASTER_LABELS, *LATER_LABELS, *POD_RANGE_LABELS.values(), ALLOWED_RANGES),
    *("fixed_subnet_cidr", "service_cluster_ip_range", "dns_cluster_domain", "master_lb_floating_ip_enabled"),
    *("auto_scaling_enabled", "max_node_count"),
)
NO_RANGES_ON_OVN = f"Octavia's provider ovn ignores allowed ranges; remove the label {ALLOWED_RANGES}"
_OUR_FLAGS = {"cloud-provider", "provider-id", "node-labels", "register-with-taints", "secure-port"}
_FLAG_VALUE = re.compile(r"[A-Za-z0-9_.,:/@%+=*~<\[\]-]{0,1000}")
_DOMAIN = re.compile(r"(?=.{1,253}$)([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.(?=.)|$))+")
_PLAIN = re.compile(r"[A-Za-z0-9_.,:/@%+=*~\[\]-]{1,1000}")
_HOST = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}(:[0-9]{1,5})?")
_MOST_GB = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Network:
    """Cluster API cannot change it once the cluster is made, but for the allowed ranges."""

    network_driver: str
    pod_range: str
    service_cluster_ip_range: str
    dns_cluster_domain: str
    fixed_subnet_cidr: str
    dns_nameserver: list[str]
    apiserver_port: int
    external_network_id: str | None
    master_lb_floating_ip_enabled: bool
    api_master_lb_allowed_cidrs: list[str]
    octavia_provider: str | None
    octavia_lb_algorithm: str
    octavia_lb_healthcheck: bool


@dataclass(frozen=True, kw_only=True)
class Node:
    zone: str | None
    boot_volume_gb: int
    boot_volume_type: str | None
    container_volume_type: str | None
    etcd_volume_gb: int
    etcd_volume_type: str | None
    image_repository: str | None
    certificate_names: list[str]
    api_server_flags: Mapping[str, str]
    controller_flags: Mapping[str, str]
    scheduler_flags: Mapping[str, str]
    kubelet_flags: Mapping[str, str]
    audit_flags: Mapping[str, str]
    """Empty if there is no audit log."""
    keystone_auth: bool
    extra_networks: list[str]
    proxies: Mapping[str, str]
    insecure_registry: str | None


def check_template(template: TemplateSpec) -> None:
    values.refuse_unsupported(template, "Cluster API")
    if template.volume_driver not in (None, "", "cinder"):
        raise InvalidError(f"This driver's only volume_driver is cinder, not {template.volume_driver!r}")
    _network(template, template.labels, floating=True, own_subnet=not (template.fixed_network or template.fixed_subnet))
    node(template, template.labels)


def network(cluster: Cluster, template: TemplateSpec) -> Network:
    own_subnet = not (cluster.fixed_network or cluster.fixed_subnet)
    found = _network(template, cluster.labels, floating=cluster.floating_ip_enabled, own_subnet=own_subnet)
    if not cluster.master_lb_enabled and cluster.floating_ip_enabled:
        # Horizon sends the label as false whenever there is no balancer, where Magnum does not read it.
        found = replace(found, master_lb_floating_ip_enabled=True)
    if not cluster.master_lb_enabled and not found.master_lb_floating_ip_enabled:
        raise InvalidError(
            "The API needs an address that outlives its masters: turn on master_lb_enabled or floating_ip_enabled"
        )
    if not cluster.master_lb_enabled and found.api_master_lb_allowed_cidrs:
        raise InvalidError("The label api_master_lb_allowed_cidrs needs master_lb_enabled")
    return found


def node(template: TemplateSpec, labels: Labels) -> Node:
    if flag(labels, "kube_dashboard_enabled", default=False):
        raise InvalidError("This driver does not offer the label kube_dashboard_enabled; remove it, or set it to false")
    for key in ("auto_healing_enabled", "auto_scaling_enabled", *addons.SWITCHES):
        flag(labels, key, default=False)
    server_groups.policy(labels, is_master=False)
    oidc = {f"oidc-{name.replace('_', '-')}": text for name in shaping.OIDC if (text := _text(labels, f"oidc_{name}"))}
    if oidc and not (oidc.get("oidc-issuer-url", "").startswith("https://") and "oidc-client-id" in oidc):
        raise InvalidError("The oidc_ labels need both an oidc_issuer_url that starts with https:// and oidc_client_id")
    registry = (template.insecure_registry or "").removeprefix("http://").removeprefix("https://").rstrip("/")
    if registry and not _HOST.fullmatch(registry):
        raise InvalidError(f"The insecure_registry must be HOST or HOST:PORT, not {template.insecure_registry!r}")
    fields = {name: getattr(template, name) or "" for name in ("http_proxy", "https_proxy", "no_proxy")}
    fields["no_proxy"] = ",".join(_split(fields["no_proxy"]))
    return Node(
        zone=labels.get("availability_zone") or None,
        boot_volume_gb=_size(labels, "boot_volume_size"),
        boot_volume_type=labels.get("boot_volume_type") or None,
        container_volume_type=labels.get("docker_volume_type") or None,
        etcd_volume_gb=_size(labels, "etcd_volume_size"),
        etcd_volume_type=labels.get("etcd_volume_type") or None,
        image_repository=(_text(labels, "container_infra_prefix") or "").rstrip("/") or None,
        certificate_names=[
            _plain(name, "label api_server_cert_sans") for name in _split(labels.get("api_server_cert_sans"))
        ],
        api_server_flags=oidc | _admission(labels) | _flags(labels, "kubeapi_options"),
        controller_flags=_flags(labels, "kubecontroller_options"),
        scheduler_flags=_flags(labels, "kubescheduler_options"),
        kubelet_flags=_flags(labels, "kubelet_options"),
        audit_flags=_audit(labels),
        keystone_auth=flag(labels, "keystone_auth_enabled", default=False),
        extra_networks=[name.strip() for name in labels.get("extra_network_name", "").split(",") if name.strip()],
        proxies={name: _plain(text, name) for name, text in fields.items() if text},
        insecure_registry=registry or None,
    )


def check_group(template: TemplateSpec, group: NodeGroup) -> None:
    has_keystone = node(template, group.labels).keystone_auth and group.is_master
    autoscaler_bounds(group)
    if not group.wanted_version:
        raise InvalidError(NO_VERSION.format(group.image_id))
    if has_keystone and (versions.parse(group.wanted_version) or ()) < (1, 30):
        raise InvalidError(f"The label keystone_auth_enabled needs Kubernetes 1.30, not {group.wanted_version}")


def shaping_labels(group: NodeGroup) -> dict[str, str]:
    """Those that a machine cannot take on without being replaced."""
    keys = (*_NODE_LABELS, *_LATER_NODE_LABELS, *((*_MASTER_LABELS, *_LATER_MASTER_LABELS) if group.is_master else ()))
    return {key: group.labels[key] for key in keys if group.labels.get(key)}


def autoscaler_bounds(group: NodeGroup) -> tuple[int, int] | None:
    """None unless an autoscaler sets the group's size, which takes an upper bound."""
    if group.is_master or not flag(group.labels, "auto_scaling_enabled", default=False):
        return None
    most = group.max_node_count or whole_number(group.labels, "max_node_count")
    if not most:
        raise InvalidError(
            f"The node group {group.name} has the label auto_scaling_enabled, so it needs a max_node_count, "
            "as a field or as a label"
        )
    if most < group.min_node_count:
        raise InvalidError(f"The label max_node_count, {most}, is below the min_node_count of {group.name}")
    return group.min_node_count, most


def _network(template: TemplateSpec, labels: Labels, *, floating: bool, own_subnet: bool) -> Network:
    if template.network_driver not in POD_RANGE_LABELS:
        raise InvalidError(
            f"The network_driver must be one of {', '.join(POD_RANGE_LABELS)}, not {template.network_driver!r}"
        )
    pods = POD_RANGE_LABELS[template.network_driver]
    defaults = {pods: POD_RANGE, "service_cluster_ip_range": SERVICE_RANGE, "fixed_subnet_cidr": "10.0.0.0/24"}
    ranges = {key: _range(key, labels.get(key) or default) for key, default in defaults.items()}
    values.check_apart({key: text for key, text in ranges.items() if own_subnet or key != "fixed_subnet_cidr"})
    _check_size(pods, ranges[pods], 8, 24, "each node takes a /24 of it, and there may be 65,536 of those")
    _check_size("service_cluster_ip_range", ranges["service_cluster_ip_range"], 12, 28, "kubeadm takes no other")
    if not _DOMAIN.fullmatch(domain := _text(labels, "dns_cluster_domain") or DOMAIN):
        raise InvalidError(f"The label dns_cluster_domain must be a lower-case name such as {DOMAIN}, not {domain!r}")
    provider = _text(labels, "octavia_provider")
    try:
        resolvers = [str(ip_address(text)) for text in _split(template.dns_nameserver)]
    except ValueError:
        raise InvalidError(f"The dns_nameserver must be IP addresses, not {template.dns_nameserver!r}") from None
    return Network(
        network_driver=template.network_driver,
        pod_range=ranges[pods],
        service_cluster_ip_range=ranges["service_cluster_ip_range"],
        dns_cluster_domain=domain,
        fixed_subnet_cidr=ranges["fixed_subnet_cidr"],
        dns_nameserver=resolvers,
        apiserver_port=template.apiserver_port or 6443,
        external_network_id=template.external_network_id,
        master_lb_floating_ip_enabled=flag(labels, "master_lb_floating_ip_enabled", default=floating),
        api_master_lb_allowed_cidrs=[_range(ALLOWED_RANGES, text) for text in _split(labels.get(ALLOWED_RANGES))],
        octavia_provider=provider,
        octavia_lb_algorithm=balancers.algorithm(labels),
        octavia_lb_healthcheck=flag(labels, "octavia_lb_healthcheck", default=True),
    )


def _check_size(key: str, text: str, largest: int, smallest: int, reason: str) -> None:
    if not largest <= ip_network(text).prefixlen <= smallest:
        raise InvalidError(f"The label {key} must be from a /{largest} to a /{smallest}, not {text}: {reason}")


def _flags(labels: Labels, key: str) -> dict[str, str]:
    found = values.converted(f"The label {key}", labels.get(key, ""), parse_flags)
    for name, text in found.items():
        if name in _OUR_FLAGS:
            raise InvalidError(f"The label {key} may not set --{name}, which Moorage sets")
        if not _FLAG_VALUE.fullmatch(text):
            raise InvalidError(f"In the label {key}, --{name} may hold only letters, digits and _.,:/@%+=*~<[]-")
    return found


def _admission(labels: Labels) -> dict[str, str]:
    """The flag replaces kubeadm's, without which a node could change any other."""
    plug_ins = [_plain(name, "label admission_control_list") for name in _split(labels.get("admission_control_list"))]
    return {"enable-admission-plugins": ",".join(dict.fromkeys(["NodeRestriction", *plug_ins]))} if plug_ins else {}


def _audit(labels: Labels) -> dict[str, str]:
    if not flag(labels, "audit_log_enabled", default=False):
        return {}
    given = {**{f"audit_log_max_{name}": str(default) for name, default in _AUDIT.items()}, **labels}
    return {f"audit-log-max{name}": str(whole_number(given, f"audit_log_max_{name}")) for name in _AUDIT}


def _range(key: str, text: str) -> str:
    return values.converted(f"The label {key}", text, values.cidr)


def _size(labels: Labels, key: str) -> int:
    if (size := whole_number(labels, key)) > _MOST_GB:
        raise InvalidError(f"The label {key} is a size in GB, and {size} is too large")
    return size


def _split(text: str | None) -> list[str]:
    return [item for item in re.split(r"[,;\s]+", text or "") if item]


def _text(labels: Labels, key: str) -> str | None:
    return _plain(labels[key], f"label {key}") if labels.get(key) else None


def _plain(text: str, name: str) -> str:
    if not _PLAIN.fullmatch(text):
        raise InvalidError(f"The {name} may hold only letters, digits and _.,:/@%+=*~[]-, and at most 1000 of them")
    return text
