"""Cluster API's real controllers and webhooks, as processes beside a real API server."""

import base64
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx2
import yaml

from moorage.model.credentials import Authority
from moorage.pki import certificates
from tests.capi.api_server import ORC_CRD
from tests.support import host
from tests.support.server import eventually, fetch, free_port

# By a program's name, the version of Cluster API's contract that its CRDs keep.
_CONTRACTS = {"core": None, "bootstrap": "v1beta2", "control-plane": "v1beta2", "openstack": "v1beta1"}


class Controllers:
    def __init__(self, server):
        self.server = server

    def listing(self, path, cluster):
        found = self.server.http.get(path, params={"labelSelector": f"cluster.x-k8s.io/cluster-name={cluster}"})
        return found.raise_for_status().json()["items"]

    def all(self, cluster, *kinds):
        return [item for kind in kinds for item in self.listing(self.kinds[kind], cluster)]

    def install(self, programs):
        crds = [yaml.safe_load(ORC_CRD)]
        for name, contract in _CONTRACTS.items():
            for path in (programs / f"{name}-config/crd/bases").iterdir():
                crds.append(crd := yaml.load(path.read_text(), yaml.CSafeLoader))
                # The others would need the conversion webhooks, and nothing here asks for them.
                crd["spec"]["versions"] = [item for item in crd["spec"]["versions"] if item["storage"]]
                if contract:
                    crd["metadata"]["labels"] = {f"cluster.x-k8s.io/{contract}": contract}
        self.server.install_crds(crds)
        self.kinds = {"Secret": "/api/v1/secrets"} | {
            spec["names"]["kind"]: f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
            for spec in (crd["spec"] for crd in crds)
        }


@contextmanager
def running(programs, server, folder):
    (controllers := Controllers(server)).install(programs)
    authority = certificates.new_cas("webhooks", 0)[Authority.KUBERNETES]
    pair = certificates.issue(authority, "webhooks", serves=["127.0.0.1"])
    (folder / "tls.crt").write_text(pair.certificate)
    (folder / "tls.key").write_text(pair.key)
    with ExitStack() as stack:
        started = {}
        for name in _CONTRACTS:
            port, health = free_port(), f"127.0.0.1:{free_port()}"
            flags = {"kubeconfig": server.kubeconfig("admin"), "webhook-port": port, "webhook-cert-dir": folder}
            flags |= {"health-addr": health, "diagnostics-address": "0"}
            if name != "openstack":
                flags["feature-gates"] = "KubeadmBootstrapFormatIgnition=true,ClusterTopology=true"
            command = [programs / name, *(f"--{key}={value}" for key, value in flags.items())]
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, env={}))
            stack.callback(process.kill)
            started[name] = process, health
            _register_webhooks(server, name, programs / f"{name}-config/webhook/manifests.yaml", port, authority)
        flags = [f"--kubeconfig={server.kubeconfig('admin')}", "--controllers=garbagecollector", "--secure-port=0"]
        log = stack.enter_context((folder / "garbage-collector.log").open("w"))
        command = [host.program("kube-controller-manager"), *flags, "--leader-elect=false"]
        stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, env={})).kill)
        for name, (process, health) in started.items():

            def is_ready(name=name, process=process, health=health):
                assert process.poll() is None, (folder / f"{name}.log").read_text()[-3000:]
                with suppress(httpx2.TransportError):
                    return fetch(f"http://{health}/readyz").is_success

            eventually(is_ready, name)
        yield controllers


def _register_webhooks(server, name, manifests, port, authority):
    bundle = base64.b64encode(authority.certificate.encode()).decode()
    for item in filter(None, yaml.safe_load_all(manifests.read_text())):
        item["metadata"] = {"name": name}
        for hook in item["webhooks"]:
            url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": bundle}
        server.create(f"/apis/{item['apiVersion']}/{item['kind'].lower()}s", item)
