"""Clients that keep calling a real cluster while it is changed, and count what fails."""

import http.client
import json
import os
import socket
import ssl
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from urllib.parse import urlsplit

from moorage.drivers.local import machines
from moorage.drivers.local.layout import Stage
from moorage.drivers.local.runtime import daemon, linux
from moorage.kube.connection import Access
from moorage.nodes.description import DNS_ADDRESS
from moorage.pki import certificates
from tests.support import host
from tests.support.kubectl import pod
from tests.support.server import PATIENCE, eventually

_MOST_SECONDS = 1800


def start_service(kubectl, replicas, serves_on=3):
    """The Service `web`, whose pods serve on for so many seconds when told to stop. It has no disruption budget."""
    container = {
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10},
        "lifecycle": {"preStop": {"sleep": {"seconds": serves_on}}},
    }
    script = "echo hello > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"
    spec = pod("web", script, container=container, restartPolicy="Always", terminationGracePeriodSeconds=30)["spec"]
    labels = {"app": "web"}
    deployment = {"replicas": replicas, "selector": {"matchLabels": labels}}
    deployment["template"] = {"metadata": {"labels": labels}, "spec": spec}
    service = {"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}
    kubectl.apply(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": service},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": deployment},
    )
    kubectl("rollout", "status", "deployment/web", f"--timeout={PATIENCE}s")


class _Loop:
    def __enter__(self):
        self._stopping, self._crash = threading.Event(), None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        assert self._crash is None

    def _run(self):
        ends = time.monotonic() + _MOST_SECONDS
        try:
            for number in count():
                if self._stopping.wait(self.pause) or time.monotonic() > ends:
                    return
                self.call(number)
        except Exception as error:
            self._crash = error


class Caller(_Loop):
    """Looks the Service up and calls it, once, from each node's network in turn, as a DaemonSet's pods would."""

    def __init__(self, server, cluster, pause=0.1):
        self.pause, self._folder = pause, host.cluster_folder(server, cluster)
        nodes = range(len(self._folder.nodes()))

        def all_are_answered():
            self.answered, self.failures = 0, []
            for number in nodes:
                self.call(number)
            return not self.failures

        # On a thread of its own, since a call moves its thread to a node's network.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(eventually, all_are_answered, "every node to learn of the Service").result()

    def call(self, number):
        nodes = [node for node in self._folder.nodes() if self._is_in_service(node.name)]
        name = nodes[number % len(nodes)].name
        began, callee = time.monotonic(), "DNS"
        try:
            network = os.open(f"/proc/{daemon.holder(self._folder.node_lock(name))}/ns/net", os.O_RDONLY)
            linux.enter(network)
            os.close(network)
            callee = _resolve("web.default.svc.cluster.local")
            connection = http.client.HTTPConnection(callee, timeout=10)
            connection.request("GET", "/")
            if (text := connection.getresponse().read()) != b"hello\n":
                raise OSError(f"it answered {text}")
            connection.close()
            self.answered += 1
        except (OSError, http.client.HTTPException) as error:
            # A caller on a node that has been removed has been removed with it.
            if self._is_in_service(name):
                took = time.monotonic() - began
                self.failures.append(f"{datetime.now(UTC):%T.%f} {name} to {callee}, after {took:.1f} s: {error!r}")

    def _is_in_service(self, name):
        is_member = any(node.name == name and node.stage is Stage.MEMBER for node in self._folder.nodes())
        units = machines.read_status(self._folder.logs(name))
        runs = daemon.holder(self._folder.node_lock(name))
        return is_member and runs and any(unit["name"] == "dns-check" and unit["ready"] for unit in units)


class Writer(_Loop):
    """Makes ConfigMaps through the API. It gets new credentials when the old ones are refused, as a user would."""

    def __init__(self, server, cluster, prefix, pause=0.3):
        self._server, self._cluster, self._prefix, self.pause = server, cluster, prefix, pause
        self._tls, self._connection = self._log_in(), None
        self._last_answer = time.monotonic()
        self.acknowledged, self.failed, self.longest_gap = set(), 0, 0.0

    def call(self, number):
        name = f"{self._prefix}-{number}"
        body = json.dumps({"metadata": {"name": name}})
        address = urlsplit(self._cluster.api_address).netloc
        try:
            self._connection = self._connection or http.client.HTTPSConnection(address, timeout=10, context=self._tls)
            self._connection.request("POST", "/api/v1/namespaces/default/configmaps", body)
            with self._connection.getresponse() as reply:
                reply.read()
            status = reply.status
        except (OSError, http.client.HTTPException) as error:
            status = 401 if isinstance(error, ssl.SSLCertVerificationError) else None
        if status == 201:
            self.acknowledged.add(name)
            self.longest_gap = max(self.longest_gap, time.monotonic() - self._last_answer)
            self._last_answer = time.monotonic()
            return
        self.failed, self._connection = self.failed + 1, None
        if status == 401:
            with suppress(Exception):  # The server may have been killed.
                self._tls = self._log_in()

    def _log_in(self):
        request, key = certificates.new_request("writer", certificates.ADMIN_GROUP)
        with self._server.client() as client:
            uuid = self._cluster.uuid
            return Access("", client.clusters.ca(uuid), client.clusters.sign(uuid, request), key).log_in().tls

    def lost(self, kubectl):
        return self.acknowledged - {line.partition("/")[2] for line in kubectl("get", "cm", "-o", "name").split()}


def _resolve(name):
    """With one try: a resolver's second would hide a lost query."""
    question = b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + struct.pack(
        "!BHH", 0, 1, 1
    )
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(10)
        udp.connect((DNS_ADDRESS, 53))
        udp.send(struct.pack("!6H", 1, 0x0100, 1, 0, 0, 0) + question)
        reply = udp.recv(512)
    if not struct.unpack_from("!4H", reply)[3]:
        raise OSError("DNS has no answer")
    return socket.inet_ntoa(reply[-4:])
