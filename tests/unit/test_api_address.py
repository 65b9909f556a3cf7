"""A cluster is not complete while its machines are up but the address that users call does not answer."""

import json
import ssl
import threading
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from moorage import nodes
from moorage.drivers.contract import Authority, Machine, Observation
from moorage.drivers.testing import new_target, new_template
from moorage.kube.memory_file import in_memory
from moorage.pki import certificates
from tests.support.server import free_port

MANAGER = {
    "Description": {"Hostname": "master", "Engine": {"EngineVersion": "27.0.0"}},
    "Status": {"State": "ready"},
    "Spec": {"Role": "manager"},
    "ManagerStatus": {"Reachability": "reachable"},
}
BOOTED = Observation(
    exists=True,
    infrastructure_ready=True,
    machines=(Machine(name="master", nodegroup="default-master", running=True, revision=""),),
)


@dataclass(frozen=True, kw_only=True)
class OneMaster(nodes.Infrastructure):
    """Its master answers at an address of its own from the start."""

    def nodes(self, group):
        return [nodes.Node(name="master", address="127.0.0.2", external_address="127.0.0.3")] * group.is_master

    def docker(self, node):
        return SimpleNamespace(get=lambda path, seconds: [MANAGER])


@pytest.fixture
def cluster():
    target = new_target(new_template(image_id="any"), node_count=0)
    return OneMaster(
        target=target, api_host="127.0.0.1", api_port=free_port(), inner_api_host="127.0.0.4", balanced=False
    )


@contextmanager
def answering(cluster, status):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"slaves": []}).encode())

    pair = certificates.issue(cluster.target.keys.authorities[Authority.KUBERNETES], "api", serves=[cluster.api_host])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with in_memory(pair.certificate + pair.key) as path:
        tls.load_cert_chain(path)
    with ThreadingHTTPServer((cluster.api_host, cluster.api_port), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield
        server.shutdown()


def waits_for(engine, cluster):
    seen = engine.inspect(cluster, BOOTED)
    return seen.waiting_for or seen.machines[0].waiting_for


@pytest.mark.parametrize("engine", [nodes.Kubernetes(), nodes.Swarm(), nodes.Mesos()], ids=["k8s", "swarm", "mesos"])
def test_it_waits_until_the_published_address_answers(engine, cluster):
    assert f"127.0.0.1:{cluster.api_port}" in waits_for(engine, cluster)
    with answering(cluster, 503):
        assert "503" in waits_for(engine, cluster)
    with answering(cluster, 200):
        assert waits_for(engine, cluster) is None


def test_a_swarm_whose_api_is_private_does_not_wait_for_an_address_that_moorage_cannot_call(cluster):
    assert waits_for(nodes.Swarm(), replace(cluster, inner_api_host=cluster.api_host)) is None
