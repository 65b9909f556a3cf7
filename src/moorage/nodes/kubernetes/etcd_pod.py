"""Runs a master's etcdctl in a pod, for machines whose etcd is closed to everything outside the cluster."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2

from moorage.kube import nodes
from moorage.kube.objects import dig
from moorage.nodes.description import PROGRAMS_FOLDER, NodeOptions
from moorage.nodes.kubernetes.containerd import PAUSE
from moorage.nodes.render.systemd import WORKING_FOLDER
from moorage.nodes.retry import NotReadyError, Progress, keep_trying

# The API server opens a connection for each kind of object, and those TLS handshakes slow its start.
# etcd takes only a name with a port, in its working folder. Only the owner may connect.
ETCD_SOCKET = "etcd.sock:0"
# Below /var/log, which the kubelet serves.
SNAPSHOTS = "moorage-etcd"
_PODS = "/api/v1/namespaces/kube-system/pods"


@dataclass(frozen=True)
class EtcdPod:
    api_url: str
    tls: ssl.SSLContext
    master: str
    options: NodeOptions
    progress: Progress

    def etcdctl(self, *arguments: str) -> str:
        with self._client() as http, self._pod(http, arguments) as pod:
            return self._output(http, pod)

    def _output(self, http: httpx2.Client, pod: str) -> str:
        def ended() -> Any:
            if (status := http.get(pod).raise_for_status().json()["status"])["phase"] in ("Succeeded", "Failed"):
                return status
            raise NotReadyError("its pod does not run")

        status = keep_trying(f"Running etcdctl on {self.master}", ended, self.progress)
        output = http.get(f"{pod}/log").raise_for_status().text
        if status["phase"] == "Failed":
            ending = dig(next(iter(status.get("containerStatuses", ())), {}), "state", "terminated", default=status)
            raise NotReadyError(output.strip().rpartition("\n")[2] or ending.get("message", "etcdctl did not run"))
        return output

    def save(self, path: Path) -> None:
        self.etcdctl("snapshot", "save", f"/var/log/{SNAPSHOTS}/snapshot.db")
        with self._client() as http:
            self._download(http, f"{SNAPSHOTS}/snapshot.db", path)

    def _download(self, http: httpx2.Client, below_logs: str, path: Path) -> None:
        with (
            http.stream("GET", f"/api/v1/nodes/{self.master}/proxy/logs/{below_logs}") as reply,
            path.open("wb") as file,
        ):
            file.writelines(reply.raise_for_status().iter_bytes())

    @contextmanager
    def _client(self) -> Iterator[httpx2.Client]:
        try:
            with httpx2.Client(base_url=self.api_url, verify=self.tls, timeout=10, trust_env=False) as http:
                yield http
        except httpx2.HTTPError as error:  # The API fails for a moment as a member goes.
            raise NotReadyError(str(error).partition("\n")[0] or type(error).__name__) from None

    @contextmanager
    def _pod(self, http: httpx2.Client, arguments: tuple[str, ...]) -> Iterator[str]:
        node = http.get(f"/api/v1/nodes/{self.master}").raise_for_status().json()
        if obstacle := nodes.view(node, []).obstacle:
            raise NotReadyError(obstacle)
        own, mounts = self._container(http, arguments)
        container = {
            "name": "etcdctl",
            **own,
            "securityContext": {"runAsUser": 0},
            "volumeMounts": [{"name": name, "mountPath": path} for name, path in mounts.items()],
        }
        spec = {
            "nodeName": self.master,
            "hostNetwork": True,
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists"}],
            "containers": [container],
            "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in mounts.items()],
        }
        labels = {"k8s-app": "moorage-etcdctl"}
        body = {"metadata": {"generateName": "moorage-etcdctl-", "labels": labels}, "spec": spec}
        made = http.post(_PODS, json=body).raise_for_status().json()
        try:
            yield f"{_PODS}/{made['metadata']['name']}"
        finally:
            with suppress(httpx2.HTTPError):  # It takes those of attempts that were cut short too.
                http.delete(_PODS, params={"labelSelector": "k8s-app=moorage-etcdctl", "gracePeriodSeconds": "0"})

    def _container(self, http: httpx2.Client, arguments: tuple[str, ...]) -> tuple[dict[str, Any], dict[str, str]]:
        """Its own fields, and the paths that it needs of the node."""
        program = f"{PROGRAMS_FOLDER}/etcdctl"
        command = [program, f"--endpoints=unix://{ETCD_SOCKET}", *arguments]
        # Every node has this image already.
        own = {"image": self.options.image(PAUSE), "command": command, "workingDir": WORKING_FOLDER}
        return own, {"program": program, "socket": WORKING_FOLDER, "snapshots": f"/var/log/{SNAPSHOTS}"}


class KubeadmEtcdPod(EtcdPod):
    """For a master that kubeadm has set up. Its etcd is a static pod, whose image has etcdctl and no shell."""

    def save(self, path: Path) -> None:
        """The file goes into the pod's own folder of logs, which the kubelet serves, and removes after the pod."""
        folder = "pods/kube-system_{}_{}/snapshot.db"
        arguments = ("snapshot", "save", f"/var/log/{folder.format('$(name)', '$(uid)')}")
        with self._client() as http, self._pod(http, arguments) as pod:
            self._output(http, pod)
            made = http.get(pod).raise_for_status().json()["metadata"]
            self._download(http, folder.format(made["name"], made["uid"]), path)

    def _container(self, http: httpx2.Client, arguments: tuple[str, ...]) -> tuple[dict[str, Any], dict[str, str]]:
        (etcd,) = http.get(f"{_PODS}/etcd-{self.master}").raise_for_status().json()["spec"]["containers"]
        keys = "/etc/kubernetes/pki/etcd"
        flags = (
            f"--cacert={keys}/ca.crt",
            f"--cert={keys}/healthcheck-client.crt",
            f"--key={keys}/healthcheck-client.key",
        )
        own = {
            "image": etcd["image"],
            "command": ["etcdctl", "--endpoints=https://127.0.0.1:2379", *flags, *arguments],
            "env": [
                {"name": key, "valueFrom": {"fieldRef": {"fieldPath": f"metadata.{key}"}}} for key in ("name", "uid")
            ],
        }
        return own, {"keys": keys, "logs": "/var/log/pods"}
