"""Gives each LoadBalancer Service an address on the host's loopback, and leads it straight to the Service's pods."""

import ipaddress
import random
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count

from moorage.drivers.local.runtime import kube
from moorage.drivers.local.runtime.forwarding import Address, Forward, NewSocket, own_socket
from moorage.drivers.local.runtime.kube import Api, Informer, Object

_SERVICES = "/api/v1/services?fieldSelector=spec.type%3DLoadBalancer"
_SLICES = (
    "/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices?labelSelector=kubernetes.io/service-name%3D{name}"
)
# A port that the host refuses moves up by this much, so that 80 becomes 8080.
_SHIFT = 8000
_RETRY_SECONDS = 2


class _Balancer:
    def __init__(self, api: Api, service: Object, address: str) -> None:
        self.address, self.service = address, service
        self.slices = Informer(api, _SLICES.format_map(service["metadata"]), threading.Event())
        self.forwards: dict[tuple[str, int], Forward] = {}

    def targets(self, protocol: str, port: int) -> list[Address]:
        """As in kube-proxy, pods that are stopping are used only if no other is ready."""
        spec = self.service["spec"]
        names = [
            item.get("name", "")
            for item in spec["ports"]
            if (item["protocol"].lower(), item["port"]) == (protocol, port)
        ]
        found = [
            (endpoint["conditions"], (endpoint["addresses"][0], item["port"]))
            for part in self.slices.items()
            for item in part.get("ports") or ()
            if item.get("name", "") in names and part["addressType"] == "IPv4"
            for endpoint in part.get("endpoints") or ()
        ]
        ready = [target for state, target in found if state.get("ready", True)]
        chosen = ready or [target for state, target in found if state.get("serving")]
        return sorted(chosen) if spec.get("sessionAffinity") == "ClientIP" else random.sample(chosen, len(chosen))

    def close(self) -> None:
        self.slices.stop()
        for forward in self.forwards.values():
            forward.close()


class LoadBalancers:
    def __init__(self, api: Api, prefix: str, on_host: NewSocket) -> None:
        """`prefix` is like 127.80.1, and is this cluster's alone."""
        self._api, self._prefix, self._on_host = api, prefix, on_host
        self._balancers: dict[str, _Balancer] = {}

    def run(self) -> None:
        changed, patience = threading.Event(), None
        informer = Informer(self._api, _SERVICES, changed)
        while True:
            changed.wait(patience)
            changed.clear()
            ours = {
                item["metadata"]["uid"]: item for item in informer.items() if "loadBalancerClass" not in item["spec"]
            }
            for uid in self._balancers.keys() - ours.keys():
                self._balancers.pop(uid).close()
            patience = None
            # Those that have an address come first, so that after a restart they get it again.
            for service in sorted(ours.values(), key=lambda item: not _ingress(item)):
                try:
                    self._serve(service)
                except kube.ERRORS as error:
                    patience = _RETRY_SECONDS
                    with suppress(*kube.ERRORS):
                        self._api.warn("Service", service, "SyncLoadBalancerFailed", str(error))

    def _serve(self, service: Object) -> None:
        metadata = service["metadata"]
        balancer, address = self._balancers.get(metadata["uid"]), self._address(service)
        if balancer is None or balancer.address != address:
            if balancer:
                balancer.close()
            balancer = self._balancers[metadata["uid"]] = _Balancer(self._api, service, address)
        balancer.service = service
        wanted = [
            (port["protocol"].lower(), port["port"]) for port in service["spec"]["ports"] if port["protocol"] != "SCTP"
        ]
        for key in balancer.forwards.keys() - wanted:
            balancer.forwards.pop(key).close()
        for key in (key for key in wanted if key not in balancer.forwards):
            balancer.forwards[key] = self._listen(balancer, *key)
        ports = [{"port": balancer.forwards[key].address[1], "protocol": key[0].upper()} for key in wanted]
        # With Proxy, kube-proxy makes no rule for an address that means something else on a node.
        status = {"ip": address, "ipMode": "Proxy"} | ({"ports": ports} if ports else {})
        if _ingress(service) != status:
            path = f"/api/v1/namespaces/{metadata['namespace']}/services/{metadata['name']}/status"
            self._api.call("PATCH", path, {"status": {"loadBalancer": {"ingress": [status]}}})

    def _address(self, service: Object) -> str:
        uid, asked = service["metadata"]["uid"], service["spec"].get("loadBalancerIP")
        if asked:
            if not ipaddress.IPv4Address(asked).is_loopback:
                raise ValueError(
                    f"The loadBalancerIP {asked} is not on loopback; leave it out, or see the cluster's ports"
                )
            return str(asked)
        taken = {balancer.address for other, balancer in self._balancers.items() if other != uid}
        free = [address for number in range(1, 255) if (address := f"{self._prefix}.{number}") not in taken]
        if not free:
            raise ValueError("A local cluster has at most 254 load balancers")
        had = self._balancers[uid].address if uid in self._balancers else _ingress(service).get("ip")
        return str(had) if had in free else free[0]

    def _listen(self, balancer: _Balancer, protocol: str, port: int) -> Forward:
        refusal = None
        for candidate in _ports(port):
            try:
                targets = partial(balancer.targets, protocol, port)
                forward = Forward(protocol, (balancer.address, candidate), targets, self._on_host, own_socket)
            except OSError as error:
                refusal = refusal or error.strerror
                continue
            if refusal:
                message = f"The host refuses port {port} ({refusal}), so it answers at {balancer.address}:{candidate}"
                with suppress(*kube.ERRORS):
                    self._api.warn("Service", balancer.service, f"MovedPort{port}", message)
            return forward
        raise OSError(f"The host refuses port {port} ({refusal})")


def _ports(port: int) -> Iterator[int]:
    yield port
    yield from (other for other, _ in zip(count(port + _SHIFT), range(20)) if other < 65536)


def _ingress(service: Object) -> Object:
    return dict(next(iter(service["status"].get("loadBalancer", {}).get("ingress", ())), {}))
