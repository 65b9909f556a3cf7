"""Real Kubernetes API servers on loopback, which share one etcd. They have no controllers and no nodes."""

import json
import ssl
import subprocess
from contextlib import contextmanager, suppress

import httpx2
import yaml

from moorage.model.credentials import Authority
from moorage.pki import certificates
from tests.support import host
from tests.support.server import REPOSITORY, eventually, free_port, plain_http

CRDS = REPOSITORY.parent / "shared/data/crds"
_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "users": ["moorage"]}],
}
# For kinds whose own CRDs are not among those that we have.
_ANY_CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {plural}.{group}
spec:
  group: {group}
  names: {{kind: {kind}, plural: {plural}}}
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {{status: {{}}}}
    schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}
"""
_SERVER_CRD = _ANY_CRD.format(
    kind="OpenStackServer", plural="openstackservers", group="infrastructure.cluster.x-k8s.io"
)
ORC_CRD = _ANY_CRD.format(kind="Image", plural="images", group="openstack.k-orc.cloud")


class Etcd:
    def __init__(self, folder):
        self.folder, self.url, self.servers = folder, f"http://127.0.0.1:{free_port()}", []
        peer = f"http://127.0.0.1:{free_port()}"
        flags = {"data-dir": folder / "etcd", "listen-client-urls": self.url, "advertise-client-urls": self.url}
        flags |= {"listen-peer-urls": peer, "initial-advertise-peer-urls": peer, "initial-cluster": f"default={peer}"}
        self.process = _start("etcd", flags | {"unsafe-no-fsync": "true"}, folder / "etcd.log")


class ApiServer:
    """It knows two tokens: `admin`, and `moorage`, who may do what the driver's page grants."""

    def __init__(self, etcd, name, authority=None, port=None, flags=None):
        self.folder, self.port = etcd.folder / name, port or free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.folder.mkdir()
        authority = authority or certificates.new_cas(name, 0)[Authority.KUBERNETES]
        pair = certificates.issue(authority, "kube-apiserver", serves=["127.0.0.1"])
        files = {"client-ca-file": authority.certificate, "tls-cert-file": pair.certificate}
        files |= dict.fromkeys(("tls-private-key-file", "service-account-key-file"), pair.key)
        files |= {"service-account-signing-key-file": pair.key, "audit-policy-file": json.dumps(_AUDIT)}
        files["token-auth-file"] = "admin,admin,1,system:masters\nmoorage,moorage,2\n"
        for flag, text in files.items():
            (self.folder / flag).write_text(text)
        self._flags = {flag: self.folder / flag for flag in files} | {
            "etcd-servers": etcd.url,
            "etcd-prefix": f"/{name}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.254.0.0/24",
            "service-account-issuer": "tests",
            "authorization-mode": "RBAC",
            "audit-log-path": self.folder / "audit.log",
        }
        self._flags = {flag: value for flag, value in (self._flags | (flags or {})).items() if value is not None}
        trust = ssl.create_default_context(cadata=authority.certificate)
        headers = {"Authorization": "Bearer admin"}
        self.http = plain_http(base_url=self.url, verify=trust, headers=headers)
        etcd.servers.append(self)
        self.start()

    def start(self):
        self.process = _start("kube-apiserver", self._flags, self.folder / "log")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def ready(self):
        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
            with suppress(httpx2.TransportError):
                return self.http.get("/readyz").is_success

        eventually(answers, "the API server to start")
        return self

    def kubeconfig(self, user):
        cluster = {"server": self.url, "certificate-authority": "client-ca-file"}
        document = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": user}}],
        }
        (path := self.folder / f"{user}.kubeconfig").write_text(json.dumps(document))
        return path

    def create(self, path, item):
        reply = self.http.post(path, json=item)
        assert reply.is_success, reply.text

    def install(self, provider):
        """Cluster API's real CRDs, those of this version of the provider, and the role from the driver's page."""
        if not CRDS.is_dir():
            host.skip_or_fail(f"there are no CRDs in {CRDS}")
        texts = [
            path.read_text() for folder in ("cluster-api", f"capo-{provider}") for path in (CRDS / folder).iterdir()
        ]
        texts += [ORC_CRD, *([_SERVER_CRD] if provider == "v0.14" else [])]
        return self.install_crds([yaml.load(text, yaml.CSafeLoader) for text in texts])

    def install_crds(self, crds):
        for crd in crds:
            self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
        for crd in crds:
            version = next(item["name"] for item in crd["spec"]["versions"] if item["storage"])
            path = f"/apis/{crd['spec']['group']}/{version}/{crd['spec']['names']['plural']}"
            eventually(lambda path=path: self.http.get(path).is_success, path)
        role = yaml.safe_load(
            (REPOSITORY / "docs/reference/cluster-api-driver.md").read_text().split("```yaml")[1].split("```")[0]
        )
        rbac = "rbac.authorization.k8s.io"
        self.create(f"/apis/{rbac}/v1/clusterroles", role)
        reference = {"apiGroup": rbac, "kind": "ClusterRole", "name": role["metadata"]["name"]}
        binding = {"roleRef": reference, "subjects": [{"apiGroup": rbac, "kind": "User", "name": "moorage"}]}
        self.create(f"/apis/{rbac}/v1/clusterrolebindings", {"metadata": {"name": "moorage"}, **binding})
        return self

    def calls(self):
        """The verb of each of Moorage's requests so far."""
        log = self.folder / "audit.log"
        return [json.loads(line)["verb"] for line in log.read_text().splitlines()] if log.exists() else []

    def writes(self):
        return sum(verb not in ("get", "list", "watch") for verb in self.calls())


@contextmanager
def running_etcd(folder):
    etcd = Etcd(folder)
    try:
        yield etcd
    finally:
        for server in etcd.servers:
            server.stop()
        etcd.process.kill()
        etcd.process.wait()


def _start(program, flags, log):
    with log.open("a") as output:
        command = [host.program(program), *(f"--{name}={value}" for name, value in flags.items())]
        return subprocess.Popen(command, stdout=output, stderr=output, env={})
