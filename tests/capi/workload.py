"""What stands for a new cluster: a real API server, with the authority that Moorage has handed over."""

import base64
import json
import threading

from moorage.model.credentials import KeyPair
from tests.capi.api_server import ApiServer
from tests.support.server import free_port

NETWORK_PLUG_IN = "/api/v1/namespaces/kube-system/configmaps/network"


class Workload:
    def __init__(self, etcd, name):
        self.port, self.server = free_port(), None
        self._etcd, self._name, self._starting = etcd, name, threading.Lock()

    def join(self, machine, authority):
        """Registers the machine's node as its kubelet would. Whether it is Ready, which takes a network plug-in."""
        with self._starting:
            if self.server is None:
                pair = KeyPair(*(base64.b64decode(authority["data"][key]).decode() for key in ("tls.crt", "tls.key")))
                self.server = ApiServer(self._etcd, self._name, pair, self.port).ready()
                self.server.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
        http, name = self.server.http, machine["metadata"]["name"]
        registration = json.loads(machine["metadata"]["annotations"]["stand-in/registration"])
        flags = {item["name"]: item["value"] for item in registration["kubeletExtraArgs"]}
        labels = dict(pair.split("=") for pair in flags["node-labels"].split(","))
        spec = {"taints": registration.get("taints", [])}
        http.post("/api/v1/nodes", json={"metadata": {"name": name, "labels": labels}, "spec": spec})
        ready = http.get(NETWORK_PLUG_IN).is_success
        status = {
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "nodeInfo": {"kubeletVersion": machine["spec"]["version"]},
        }
        merge = {"Content-Type": "application/merge-patch+json"}
        http.patch(f"/api/v1/nodes/{name}/status", json={"status": status}, headers=merge).raise_for_status()
        if ready:  # Admission has tainted it as not ready.
            http.patch(f"/api/v1/nodes/{name}", json={"spec": spec}, headers=merge).raise_for_status()
        return ready

    def leave(self, machine):
        if self.server:
            self.server.http.delete(f"/api/v1/nodes/{machine['metadata']['name']}")
