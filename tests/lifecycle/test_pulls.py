"""Pods pull from Debian's docker-registry, which listens on loopback. Nodes' egress is off."""

import http.server
import threading

import pytest

from tests.support import archives, host
from tests.support.kubectl import Kubectl, fetch_script, pod
from tests.support.registry import registry as running_registry
from tests.support.server import eventually, plain_http

GREET = 'read -r greeting </greeting; echo "$greeting"'


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as port:
        with plain_http(base_url=f"http://127.0.0.1:{port}/v2") as web:
            push(web, "app", archives.Image("hello from the registry", host.program("busybox").read_bytes()))
        yield f"127.0.0.1:{port}"


def push(web, name, image):
    for blob in (image.layer, image.config):
        upload = web.post(f"/{name}/blobs/uploads/").headers["Location"]
        web.put(f"{upload}&digest={archives.digest(blob)}", content=blob).raise_for_status()
    kind = {"Content-Type": "application/vnd.oci.image.manifest.v1+json"}
    web.put(f"/{name}/manifests/1", content=image.manifest, headers=kind).raise_for_status()


@pytest.fixture(scope="module")
def proxy():
    """Notes what it is asked for, and forwards nothing."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(self.path)
            self.send_error(502)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}", asked
        listener.shutdown()


@pytest.fixture(scope="module")
def kubectl(server, registry, proxy):
    with server.client() as client:
        client.templates.create(
            "pulling",
            image_id="k8s-1.34",
            insecure_registry=registry,
            http_proxy=proxy[0],
            https_proxy=proxy[0],
            no_proxy="direct.test",
            dns_nameserver="10.213.0.1",
        )
        client.clusters.create("pull", template="pulling")
    return Kubectl(server, "pull")


def test_a_pod_pulls_from_the_insecure_registry(kubectl, registry):
    assert kubectl.output_of("pulled", GREET, image=f"{registry}/app:1") == "hello from the registry\n"


def test_pulls_go_through_the_proxy_except_those_in_no_proxy(kubectl, proxy):
    kubectl.apply(pod("proxied", GREET, image="proxied.test/app:1"), pod("direct", GREET, image="direct.test/app:1"))
    for name in ("proxied", "direct"):
        eventually(lambda name=name: "Failed to pull" in kubectl("describe", "pod", name), "the pull to fail")
    assert set(proxy[1]) == {"proxied.test:443"}


def test_the_nameserver_is_the_nodes_and_so_corednss(kubectl):
    assert kubectl.output_of("resolver", "cat /etc/resolv.conf", dnsPolicy="Default") == "nameserver 10.213.0.1\n"
    assert "forward . /etc/resolv.conf" in kubectl.get("-n", "kube-system", "configmap", "coredns")["data"]["Corefile"]


def test_only_the_named_loopback_ports_can_be_reached(server, kubectl, registry):
    script = f"timeout 10 wget -qO- http://10.213.0.2:{server.port}/ 2>&1; "
    said = kubectl.output_of("prober", script + fetch_script(f"http://10.213.0.2:{registry.split(':')[1]}/v2/"))
    assert "Connection refused" in said
    assert said.strip().endswith("{}")
