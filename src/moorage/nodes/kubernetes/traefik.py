"""Traefik, as the default for Ingress and as a Gateway that takes every namespace's routes."""

from moorage.nodes.kubernetes import gateway_api
from moorage.nodes.kubernetes.addons import Object, in_kube_system, role, rule, served_by

NAME = "traefik"
_PORTS = {"web": 80, "websecure": 443}
_FLAGS = (
    *(f"--entrypoints.{name}.address=:{port}" for name, port in _PORTS.items()),
    "--entrypoints.websecure.http.tls=true",
    "--entrypoints.traefik.address=:8080",
    "--ping",
    # By default it calls its makers.
    "--global.checknewversion=false",
    "--global.sendanonymoususage=false",
    "--providers.providersthrottleduration=100ms",
    "--providers.kubernetesingress",
    f"--providers.kubernetesingress.ingressendpoint.publishedservice=kube-system/{NAME}",
    "--providers.kubernetesgateway",
    "--providers.kubernetesgateway.statusaddress.service.namespace=kube-system",
    f"--providers.kubernetesgateway.statusaddress.service.name={NAME}",
)


def objects(program: str, address: str) -> list[Object]:
    """`program` is its path on the nodes, and `address` the one that its load balancer asks for."""
    labels, account = {"k8s-app": NAME}, {"kind": "ServiceAccount", "name": NAME, "namespace": "kube-system"}
    rules = [
        rule("", "services", "secrets", "configmaps", "namespaces", "nodes", "pods"),
        rule("discovery.k8s.io", "endpointslices"),
        rule("networking.k8s.io", "ingresses", "ingressclasses"),
        rule("networking.k8s.io", "ingresses/status", verbs="update"),
        rule(gateway_api.GROUP, "*"),
        rule(gateway_api.GROUP, "*/status", verbs="update"),
    ]
    ingress_class = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "IngressClass",
        "metadata": {"name": NAME, "annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}},
        "spec": {"controller": "traefik.io/ingress-controller"},
    }
    version, controller = f"{gateway_api.GROUP}/v1", {"controllerName": "traefik.io/gateway-controller"}
    listener = {"name": "web", "port": 80, "protocol": "HTTP", "allowedRoutes": {"namespaces": {"from": "All"}}}
    ports = [{"name": name, "port": port} for name, port in _PORTS.items()]
    service = {"type": "LoadBalancer", "loadBalancerIP": address, "selector": labels, "ports": ports}
    return [
        *gateway_api.definitions(),
        in_kube_system("v1", "ServiceAccount", NAME, labels),
        *role(f"moorage:{NAME}", rules, account),
        ingress_class,
        in_kube_system("v1", "Service", NAME, labels, spec=service),
        {"apiVersion": version, "kind": "GatewayClass", "metadata": {"name": NAME}, "spec": controller},
        in_kube_system(version, "Gateway", NAME, labels, spec={"gatewayClassName": NAME, "listeners": [listener]}),
        served_by(NAME, program, "", _FLAGS, {"path": "/ping", "port": 8080}),
    ]
