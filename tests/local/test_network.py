"""Reaching a real cluster from the host, and what its NetworkPolicies let through."""

import socket
import struct
from contextlib import suppress

import httpx2
import pytest

from moorage.client import ApiError
from tests.support.kubectl import Kubectl, pod, start_web
from tests.support.server import PATIENCE, eventually, fetch, free_port


@pytest.fixture(scope="module")
def kubectl(server):
    server.cli("cluster", "create", "net")
    kubectl = Kubectl(server, "net")
    start_web(kubectl, "web", on=None)
    return kubectl


def service(name, selector, *ports, namespace="default", **spec):
    metadata = {"name": name, "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata,
        "spec": {"selector": selector, "ports": ports, **spec},
    }


def address_of(kubectl, name, namespace="default"):
    def published():
        return kubectl.get("service", name, "-n", namespace)["status"]["loadBalancer"].get("ingress")

    (ingress,) = eventually(published, "the load balancer")
    return ingress["ip"], ingress["ports"][0]["port"]


def page(host, port, **headers):
    with suppress(httpx2.TransportError):
        return (reply := fetch(f"http://{host}:{port}", headers=headers)).is_success and reply.text


def resolves(address):
    name = b"".join(bytes([len(label)]) + label for label in b"kubernetes.default.svc.cluster.local.".split(b"."))
    with socket.socket(type=socket.SOCK_DGRAM) as client, suppress(OSError):
        client.settimeout(1)
        client.sendto(struct.pack("!6H", 1, 256, 1, 0, 0, 0) + name + struct.pack("!2H", 1, 1), address)
        return client.recv(512).endswith(socket.inet_aton("10.254.0.1"))


def test_load_balancers_answer_through_a_rollout_and_without_the_server(server, kubectl):
    server.stop()
    try:
        kubectl.apply(
            service("front", {"app": "web"}, {"port": 8080}, type="LoadBalancer"),
            service(
                "names",
                {"k8s-app": "kube-dns"},
                {"port": 5353, "targetPort": 53, "protocol": "UDP"},
                namespace="kube-system",
                type="LoadBalancer",
            ),
        )
        web, names = address_of(kubectl, "front"), address_of(kubectl, "names", "kube-system")
        assert (web[0].startswith("127."), web[0] != names[0]) == (True, True)
        eventually(lambda: page(*web) and resolves(names), "both to answer")
        first = kubectl.get("pods", "--selector=app=web")["items"][0]["metadata"]["name"]
        kubectl("scale", "deployment/web", "--replicas=2")
        kubectl("rollout", "status", "deployment/web", f"--timeout={PATIENCE}s")
        kubectl("delete", "pod", first)
        assert {page(*web) for _ in range(20)} == {"hello from web\n"}
        kubectl("delete", "service", "front")
        eventually(lambda: not page(*web), "the address to close")
    finally:
        server.start()


def test_a_port_that_the_host_refuses_moves_and_says_so(kubectl):
    with socket.create_server(("127.0.0.77", port := free_port())):
        kubectl.apply(
            service(
                "moved",
                {"app": "web"},
                {"port": port, "targetPort": 8080},
                type="LoadBalancer",
                loadBalancerIP="127.0.0.77",
            )
        )
        address = address_of(kubectl, "moved")
    assert address == ("127.0.0.77", port + 8000)
    eventually(lambda: page(*address), "the page")
    assert f"answers at 127.0.0.77:{port + 8000}" in kubectl("get", "events")
    kubectl.apply(service("open", {"app": "web"}, {"port": port}, type="LoadBalancer", loadBalancerIP="0.0.0.0"))
    eventually(lambda: "0.0.0.0 is not on loopback" in kubectl("get", "events"), "the refusal")
    kubectl("delete", "service", "moved", "open")


def test_ports_change_on_a_running_cluster(client, kubectl):
    first, second = free_port(), free_port()
    kubectl.apply(
        service("node", {"app": "web"}, {"port": 8080, "nodePort": 30080}, type="NodePort"),
        service(
            "node",
            {"k8s-app": "kube-dns"},
            {"port": 53, "nodePort": 30053, "protocol": "UDP"},
            namespace="kube-system",
            type="NodePort",
        ),
    )
    nodes = kubectl.ready_nodes()
    client.clusters.update("net", set_labels={"local_ports": f"{first}:30080"})
    eventually(lambda: page("127.0.0.1", first), "the first port")
    with socket.create_server(("127.0.0.1", second)), pytest.raises(ApiError, match="refuses the port"):
        client.clusters.update("net", set_labels={"local_ports": f"{second}:30080"})
    client.clusters.update("net", set_labels={"local_ports": f"{second}:30080,{first}:30053/udp"})
    eventually(lambda: page("127.0.0.1", second) and resolves(("127.0.0.1", first)), "the new ports")
    assert (page("127.0.0.1", first), page("127.0.0.2", second), kubectl.ready_nodes()) == (None, None, nodes)


def test_network_policies_are_enforced(kubectl):
    def policy(name, selector, **spec):
        spec = {"podSelector": {"matchLabels": selector}, **spec}
        return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}

    def wait_until_only(*allowed):
        def reaches(name):
            return not kubectl.run("exec", name, "--", "timeout", "2", "wget", "-qO-", address).returncode

        eventually(lambda: {name for name in ("friend", "stranger") if reaches(name)} == {*allowed}, allowed)

    # One is on the node of the pods that it calls, and the other is not.
    for name, node in (("friend", "net-master-0"), ("stranger", "net-worker-0")):
        made = pod(name, "sleep 3600", nodeName=node)
        kubectl.apply(made | {"metadata": {"name": name, "labels": {"is": name}}})
    kubectl("wait", "--for=condition=Ready", "pod/friend", "pod/stranger", f"--timeout={PATIENCE}s")
    address = kubectl.get("service", "web")["spec"]["clusterIP"]
    wait_until_only("friend", "stranger")
    kubectl.apply(policy("none", {}))
    wait_until_only()
    friends = {"from": [{"podSelector": {"matchLabels": {"is": "friend"}}}], "ports": [{"port": 8000, "endPort": 8090}]}
    kubectl.apply(policy("friends", {"app": "web"}, ingress=[friends]))
    wait_until_only("friend")
    elsewhere = {
        "to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.100.0.0/16"]}}],
        "ports": [{"port": 8080}, {"port": "dns"}],
    }
    kubectl.apply(policy("elsewhere", {"is": "friend"}, policyTypes=["Egress"], egress=[elsewhere]))
    kubectl("delete", "networkpolicy", "none", "friends")
    wait_until_only("stranger")
    kubectl("delete", "networkpolicy", "elsewhere")
    wait_until_only("friend", "stranger")


def test_traefik_serves_ingress_and_the_gateway_api(client, kubectl):
    client.clusters.update("net", set_labels={"ingress_controller": "traefik"})
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    rule = {"host": "old.localhost", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}
    route = {
        "parentRefs": [{"name": "traefik", "namespace": "kube-system"}],
        "hostnames": ["new.localhost"],
        "rules": [{"backendRefs": [{"name": "web", "port": 80}]}],
    }
    kubectl.apply(
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "metadata": {"name": "web"},
            "spec": {"rules": [rule]},
        },
        {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "web"}, "spec": route},
    )
    address = address_of(kubectl, "traefik", "kube-system")
    eventually(lambda: page(*address, Host="old.localhost") and page(*address, Host="new.localhost"), "both routes")
    assert (address[0], page(*address, Host="other.localhost")) == ("127.0.0.1", False)
    client.clusters.update("net", remove_labels=["ingress_controller"])
    assert "traefik" not in kubectl("get", "deployments,services", "-n", "kube-system")
    assert kubectl.get("httproutes")["items"]
