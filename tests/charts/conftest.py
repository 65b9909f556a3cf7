"""One real cluster for all the tests of manifests. Each test has a namespace of its own."""

import json
import re
import subprocess

import pytest

from moorage.binaries.catalog import CondaBundle
from tests.support import host, manifests
from tests.support.kubectl import Kubectl
from tests.support.server import PATIENCE, Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    host.require_nodes()
    folder = tmp_path_factory.mktemp("charts")
    allowed = {"armada_allowed_folders": folder.parent, "armada_kubeconfig": folder / "demo.kubeconfig"}
    with Server(folder, lock_acquire_timeout=1, **allowed) as server:
        server.start().cli("cluster", "create", "demo")
        with server.client() as client:
            server.cgroup = host.cgroup_of(server, client.clusters.get("demo"))
        # A Lease runs by the clock, so the suites that run beside this one must not hold the API server up.
        server.cgroup.favour(4)
        server.kubectl, server.kubeconfig = Kubectl(server, "demo"), allowed["armada_kubeconfig"]
        yield server


class Applier:
    def __init__(self, server, folder, namespace):
        self.server, self.folder, self.namespace = server, folder, namespace
        self.raw, self.file = manifests.write_chart(folder / "raw"), folder / "manifest.yaml"
        self.helm_program = host.program("helm")
        self.env = {"KUBECONFIG": str(server.kubeconfig)}

    def use_helm_3(self):
        bundle = CondaBundle(("kubernetes-helm=3.19.0",), ("bin/helm",))
        self.helm_program = host.binaries().fetch_bundle(bundle, lambda *_: None) / "bin/helm"
        self.env["MOORAGE_HELM_PROGRAM"] = str(self.helm_program)

    def chart(self, name, *objects, location=None, **data):
        data["wait"] = {"timeout": int(PATIENCE), **data.get("wait", {})}
        return manifests.chart(name, location or self.raw, *objects, namespace=self.namespace, **data)

    def write(self, *charts, **options):
        self.file.write_text(manifests.text(*charts, **{"name": self.namespace, **options}))
        return self.file

    def run(self, *arguments, status=0, **env):
        return self.server.cli(*arguments, status=status, env=self.env | env)

    def apply(self, *charts, flags=(), **options):
        """The releases' names, by what was done to them."""
        self.last = self.run("apply", self.write(*charts, **options), "-o", "json", *flags)
        message = json.loads(self.last.stdout)
        return {
            key: sorted(item if isinstance(item, str) else item[1] for item in items)
            for key, items in message.items()
            if items
        }

    def failure(self, *charts, flags=(), **options):
        return self.run("apply", self.write(*charts, **options), *flags, status=1).stderr.partition("Error: ")[2]

    def start_apply(self, *charts):
        command = [self.server.program, "apply", self.write(*charts)]
        return subprocess.Popen(command, env=self.server.env | self.env, stderr=subprocess.PIPE, text=True)

    def kubectl(self, *arguments, **options):
        return self.server.kubectl(f"--namespace={self.namespace}", *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def uid(self, *arguments):
        return self.get(*arguments)["metadata"]["uid"]

    def helm(self, *arguments):
        command = [self.helm_program, f"--namespace={self.namespace}", *map(str, arguments)]
        return subprocess.check_output(command, env={**self.env, "HOME": str(self.folder)}, text=True)

    def history(self, name):
        return [item["status"] for item in json.loads(self.helm("history", name, "-o", "json"))]


@pytest.fixture
def site(server, tmp_path):
    namespace = re.sub(r"[^a-z0-9]+", "-", tmp_path.name.removeprefix("test_").lower())
    yield Applier(server, tmp_path, namespace)
    server.kubectl("delete", "namespace", namespace, "--wait=false", "--ignore-not-found")


@pytest.fixture(params=[3, 4])
def either_helm(request, site):
    if request.param == 3:
        site.use_helm_3()
