"""A master's programs: etcd, the API server, the controller manager and the scheduler."""

import ipaddress

from moorage.drivers.kubernetes.description import (
    API_SERVICE_ADDRESS,
    DOMAIN,
    SERVICE_RANGE,
    Description,
    Process,
)
from moorage.model.credentials import Authority
from moorage.pki import certificates

PROGRAMS = ("etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
API_CLIENT_NAME = "kube-apiserver-kubelet-client"
# The API server opens a connection for each kind of object, and those TLS handshakes slow its start.
# etcd takes only a name with a port, in its working folder: the node's root. Only the owner may connect.
ETCD_SOCKET = "etcd.sock:0"
# Collecting garbage less often shortens the API server's start, at some cost in memory.
_LAZY_COLLECTOR = {"GOGC": "300"}
_FRONT_PROXY_CLIENT = "front-proxy-client"


def add_control_plane(node: Description) -> None:
    node.processes += [_etcd(node), _api_server(node), _controller_manager(node), _scheduler(node)]


def _etcd(node: Description) -> Process:
    facts, ports = node.facts, node.facts.ports
    certificate, key = node.certificate("etcd", facts.name, kind=Authority.ETCD, serves=[facts.address])
    client_url, peer_url = (f"https://{facts.address}:{port}" for port in (ports.etcd, ports.etcd_peer))
    flags: dict[str, object] = {
        "name": facts.name,
        "data-dir": f"{facts.root}/var/lib/etcd",
        "listen-client-urls": f"{client_url},unix://{ETCD_SOCKET}",
        "advertise-client-urls": client_url,
        "listen-peer-urls": peer_url,
        "initial-advertise-peer-urls": peer_url,
        "listen-metrics-urls": f"http://{facts.address}:{ports.etcd_metrics}",
        "initial-cluster": ",".join(f"{name}=https://{host}:{ports.etcd_peer}" for name, host in facts.masters.items()),
        "initial-cluster-state": "existing" if facts.joins_etcd else "new",
        "initial-cluster-token": facts.cluster_id,
        "snapshot-count": 10000,
        "pre-vote": "true",
        "logger": "zap",
    }
    for side in ("", "peer-"):
        flags |= {
            f"{side}cert-file": certificate,
            f"{side}key-file": key,
            f"{side}trusted-ca-file": node.authority(Authority.ETCD),
            f"{side}client-cert-auth": "true",
        }
    if len(facts.masters) == 1:
        # A lone member has nobody to hear from, yet waits out an election timeout before it leads.
        flags |= {"heartbeat-interval": 40, "election-timeout": 200}
    else:
        # Loopback peers all connect from 127.0.0.1, which is in none of their certificates.
        flags["experimental-peer-skip-client-san-verification"] = _on_loopback(node)
    probe = f"{facts.address}:{ports.etcd_metrics}/health"
    return Process(
        name="etcd", argv=node.command("etcd", flags), probe=("http", probe), urgent=True, stale_files=(ETCD_SOCKET,)
    )


def _api_server(node: Description) -> Process:
    facts = node.facts
    names = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", f"kubernetes.default.svc.{DOMAIN}"]
    addresses = ("127.0.0.1", API_SERVICE_ADDRESS, facts.api_host, facts.address, *facts.api_aliases)
    hosts = dict.fromkeys([*names, "localhost", *addresses])
    serving = node.certificate("apiserver", "kube-apiserver", serves=hosts)
    to_kubelet = node.certificate("apiserver-kubelet", API_CLIENT_NAME)
    to_extensions = node.certificate("front-proxy", _FRONT_PROXY_CLIENT, kind=Authority.FRONT_PROXY)
    account_key = node.secret("service-account.key", facts.keys.service_account_key)
    flags = {
        "bind-address": facts.address,
        "advertise-address": facts.address,
        "secure-port": facts.ports.api,
        # An endpoint may not be a loopback address.
        "endpoint-reconciler-type": "none" if _on_loopback(node) else "lease",
        "tls-cert-file": serving[0],
        "tls-private-key-file": serving[1],
        "client-ca-file": node.authority(),
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "allow-privileged": "true",
        "etcd-servers": f"unix://{ETCD_SOCKET}",
        "kubelet-certificate-authority": node.authority(),
        "kubelet-client-certificate": to_kubelet[0],
        "kubelet-client-key": to_kubelet[1],
        "kubelet-preferred-address-types": "InternalIP",
        "proxy-client-cert-file": to_extensions[0],
        "proxy-client-key-file": to_extensions[1],
        "requestheader-client-ca-file": node.authority(Authority.FRONT_PROXY),
        "requestheader-allowed-names": _FRONT_PROXY_CLIENT,
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "service-account-issuer": f"https://kubernetes.default.svc.{DOMAIN}",
        "service-account-key-file": account_key,
        "service-account-signing-key-file": account_key,
        "service-cluster-ip-range": SERVICE_RANGE,
        "shutdown-watch-termination-grace-period": "1s",
    }
    probe = f"{facts.address}:{facts.ports.api}"
    return Process(
        name="kube-apiserver",
        argv=node.command("kube-apiserver", flags),
        env=_LAZY_COLLECTOR,
        urgent=True,
        probe=("tcp", probe),
    )


def _controller_manager(node: Description) -> Process:
    keys = node.facts.keys
    signing = keys.authorities[Authority.KUBERNETES]
    return _controller(
        node,
        "kube-controller-manager",
        node.facts.ports.controller_manager,
        {
            "root-ca-file": node.authority(),
            "cluster-signing-cert-file": node.secret("signing-ca.crt", signing.certificate),
            "cluster-signing-key-file": node.secret("kubernetes-ca.key", signing.key),
            "service-account-private-key-file": node.secret("service-account.key", keys.service_account_key),
            "flex-volume-plugin-dir": f"{node.facts.root}/var/lib/kubelet/volume-plugins",
            # etcd 3.4 cannot serve these, so each one would fail before its plain list.
            "feature-gates": "WatchListClient=false",
            "kube-api-qps": 200,
            "kube-api-burst": 300,
        },
        # An account for each controller takes seconds to set up, and would not restrain a program
        # that holds the authority's key.
        group=certificates.ADMIN_GROUP,
    )


def _scheduler(node: Description) -> Process:
    return _controller(node, "kube-scheduler", node.facts.ports.scheduler, {})


def _controller(
    node: Description, program: str, port: int, own_flags: dict[str, object], group: str | None = None
) -> Process:
    address = node.facts.address
    credential = node.certificate(program, f"system:{program}", group=group, serves=[address])
    kubeconfig = node.kubeconfig(program, credential)
    flags = {
        "kubeconfig": kubeconfig,
        "authentication-kubeconfig": kubeconfig,
        "authorization-kubeconfig": kubeconfig,
        "authentication-skip-lookup": "true",
        "client-ca-file": node.authority(),
        "bind-address": address,
        "secure-port": port,
        "tls-cert-file": credential[0],
        "tls-private-key-file": credential[1],
        # Alone, it would only wait out its own old lease after a reboot. A driver must restart it
        # with the new flags before a second master starts.
        "leader-elect": len(node.facts.masters) > 1,
        "leader-elect-retry-period": "500ms",
        **own_flags,
    }
    return Process(name=program, argv=node.command(program, flags), probe=("tcp", f"{address}:{port}"))


def _on_loopback(node: Description) -> bool:
    return ipaddress.ip_address(node.facts.address).is_loopback
