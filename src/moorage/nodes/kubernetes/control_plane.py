"""A master's programs: etcd, the API server, the controller manager and the scheduler."""

import json

from moorage.model.credentials import Authority
from moorage.nodes.description import API_SERVICE_ADDRESS, DOMAIN, SERVICE_RANGE, Description, Process
from moorage.nodes.kubernetes import etcd
from moorage.nodes.kubernetes.etcd_pod import ETCD_SOCKET
from moorage.pki import certificates

PROGRAMS = ("etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
API_CLIENT_NAME = "kube-apiserver-kubelet-client"
_FRONT_PROXY_CLIENT = "front-proxy-client"


def add_control_plane(node: Description) -> None:
    etcd.add_etcd(node)
    # Under systemd, a start that fails counts towards giving up. Elsewhere, starting side by side saves time.
    after = (node.processes[-1].name,) if node.facts.systemd else ()
    scheduler = _controller(node, "kube-scheduler", node.facts.ports.scheduler, {})
    node.processes += [_api_server(node, after), _controller_manager(node), scheduler]


def encryption_configuration(key: str) -> str:
    """Indented, so that no two braces meet: cloud-init may read it as a Jinja template."""
    providers = [{"secretbox": {"keys": [{"name": "moorage", "secret": key}]}}, {"identity": {}}]
    resources = [{"resources": ["secrets"], "providers": providers}]
    return json.dumps(
        {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources},
        indent=1,
    )


def _api_server(node: Description, after: tuple[str, ...]) -> Process:
    facts = node.facts
    names = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", f"kubernetes.default.svc.{DOMAIN}"]
    addresses = ("127.0.0.1", API_SERVICE_ADDRESS, facts.api_host, facts.address, facts.external_address)
    hosts = dict.fromkeys([*names, "localhost", *addresses, *facts.api_aliases])
    serving = node.certificate("apiserver", "kube-apiserver", serves=hosts)
    to_kubelet = node.certificate("apiserver-kubelet", API_CLIENT_NAME)
    to_extensions = node.certificate("front-proxy", _FRONT_PROXY_CLIENT, kind=Authority.FRONT_PROXY)
    account_key = node.secret("service-account.key", facts.keys.service_account_key)
    accepted_keys = "".join((facts.keys.service_account_key, *facts.keys.other_account_keys))
    encryption = facts.keys.secrets_key and encryption_configuration(facts.keys.secrets_key)
    flags = {
        # The API's own address may come to this machine at any time.
        "bind-address": "0.0.0.0" if facts.systemd else facts.address,
        "advertise-address": facts.address,
        "secure-port": facts.ports.api,
        # An endpoint may not be a loopback address.
        "endpoint-reconciler-type": "none" if facts.on_loopback else "lease",
        "tls-cert-file": serving[0],
        "tls-private-key-file": serving[1],
        "client-ca-file": node.ca(),
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "allow-privileged": "true",
        "etcd-servers": f"unix://{ETCD_SOCKET}",
        "encryption-provider-config": encryption and node.secret("encryption.json", encryption),
        "kubelet-certificate-authority": node.ca(),
        "kubelet-client-certificate": to_kubelet[0],
        "kubelet-client-key": to_kubelet[1],
        "kubelet-preferred-address-types": "InternalIP",
        "proxy-client-cert-file": to_extensions[0],
        "proxy-client-key-file": to_extensions[1],
        "requestheader-client-ca-file": node.ca(Authority.FRONT_PROXY),
        "requestheader-allowed-names": _FRONT_PROXY_CLIENT,
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "service-account-issuer": f"https://kubernetes.default.svc.{DOMAIN}",
        "service-account-key-file": node.secret("service-accounts.key", accepted_keys)
        if facts.keys.other_account_keys
        else account_key,
        "service-account-signing-key-file": account_key,
        "service-cluster-ip-range": SERVICE_RANGE,
        "shutdown-watch-termination-grace-period": "1s",
    }
    argv, probe = node.command("kube-apiserver", flags), f"{facts.address}:{facts.ports.api}"
    return Process(name="kube-apiserver", argv=argv, after=after, urgent=True, probe=("tcp", probe))


def _controller_manager(node: Description) -> Process:
    keys, options = node.facts.keys, node.facts.options
    subnets = {
        "allocate-node-cidrs": "true",
        "cluster-cidr": options.pod_range,
        "node-cidr-mask-size": options.pod_subnet_length,
    }
    signing = keys.authorities[Authority.KUBERNETES]
    flags = {
        "root-ca-file": node.ca(),
        "cluster-signing-cert-file": node.secret("signing-ca.crt", signing.certificate),
        "cluster-signing-key-file": node.secret("kubernetes-ca.key", signing.key),
        "service-account-private-key-file": node.secret("service-account.key", keys.service_account_key),
        "flex-volume-plugin-dir": f"{node.facts.root}/var/lib/kubelet/volume-plugins",
        # etcd 3.4 cannot serve these, so each one would fail before its plain list.
        "feature-gates": "WatchListClient=false",
        # A new node keeps the taint not-ready until the next look, by default for up to 5 s.
        "node-monitor-period": "1s",
        "kube-api-qps": 200,
        "kube-api-burst": 300,
        **({} if node.facts.pod_subnet else subnets),
    }
    # An account for each controller takes seconds to set up, and would not restrain a program that holds the CA's key.
    port, group = node.facts.ports.controller_manager, certificates.ADMIN_GROUP
    return _controller(node, "kube-controller-manager", port, flags, group)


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
        "client-ca-file": node.ca(),
        "bind-address": address,
        "secure-port": port,
        "tls-cert-file": credential[0],
        "tls-private-key-file": credential[1],
        # Alone, it would only wait out its own old lease after a reboot.
        "leader-elect": not node.facts.tuned_for_one,
        "leader-elect-retry-period": "500ms",
        **own_flags,
    }
    return Process(name=program, argv=node.command(program, flags), probe=("tcp", f"{address}:{port}"))
