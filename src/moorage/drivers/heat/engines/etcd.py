"""etcd on servers, whose ports are closed to everything outside the cluster, Moorage included.

A new master joins by itself as it boots. To take one out, or to save a snapshot, Moorage runs a master's own etcdctl
in a pod, through the Kubernetes API.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from moorage.drivers.heat.boot import PROGRAMS_FOLDER, WORKING_FOLDER, script
from moorage.drivers.heat.engines import addons
from moorage.drivers.heat.engines.base import NewNode, Site
from moorage.drivers.heat.inventory import Server
from moorage.drivers.kubernetes.control_plane import ETCD_SOCKET
from moorage.drivers.kubernetes.description import Description, Process
from moorage.kube import nodes
from moorage.kube.objects import dig
from moorage.model.credentials import Authority
from moorage.model.errors import MoorageError

# The kubelet serves what is under /var/log.
_SNAPSHOTS = "moorage-etcd"
_PODS = "/api/v1/namespaces/kube-system/pods"
_PATIENCE_SECONDS = 120


def flags(node: NewNode) -> dict[str, object]:
    """None takes a flag away."""
    changed: dict[str, object] = dict.fromkeys(
        ("heartbeat-interval", "election-timeout", "experimental-peer-skip-client-san-verification")
    )
    if token := node.parameters.get("token"):
        changed["initial-cluster-token"] = token
    if not node.is_founder:
        return changed | {"initial-cluster": None}
    # A discovery URL is for the masters that the cluster was created with, and cannot be used twice.
    if (url := node.parameters.get("discovery_url")) and node.is_original:
        return changed | {"initial-cluster": None, "discovery": url}
    return changed


def arrange(description: Description, node: NewNode) -> None:
    """Let a later master join, and have the API server wait for an etcd that serves."""
    etcd, api_server, *others = description.processes[-4:]
    description.file("/etc/tmpfiles.d/moorage.conf", f"d /var/log/{_SNAPSHOTS} 0700 root root 1h\n")
    processes = [etcd]
    if not node.is_founder:
        ports = description.facts.ports
        certificate, key = description.certificate("etcd-join", node.name, kind=Authority.ETCD)
        peers = (f"https://{address}:{ports.etcd}" for address in node.masters.values() if address != node.address)
        env = {
            "ETCDCTL_ENDPOINTS": ",".join(peers),
            "ETCDCTL_CACERT": description.authority(Authority.ETCD),
            "ETCDCTL_CERT": certificate,
            "ETCDCTL_KEY": key,
        }
        own = (node.name, f"https://{node.address}:{ports.etcd_peer}")
        # A learner is not healthy yet, but listens.
        start = script("etcd-join", "start", *own, *etcd.argv)
        processes = [
            replace(etcd, argv=start, env=env, probe=("tcp", f"{node.address}:{ports.etcd_peer}")),
            Process(name="etcd-vote", argv=script("etcd-join", "promote", *own), env=env, after=("etcd",), once=True),
        ]
    description.processes[-4:] = [*processes, replace(api_server, after=(processes[-1].name,)), *others]


def remove_member(site: Site, leaving: Server) -> None:
    def remove(errands: _Errands) -> None:
        for member in json.loads(errands.etcdctl("member", "list", "--write-out=json"))["members"]:
            if urlsplit(member["peerURLs"][0]).hostname == leaving.address:
                errands.etcdctl("member", "remove", f"{member['ID']:x}")

    others = [item for item in site.inventory.servers(site.target.cluster.masters) if item != leaving]
    # Until a master has booted, there may be no API to ask, and there is no quorum to keep.
    if any(item.booted for item in others):
        _persist(site, others, f"Taking {leaving.name} out of etcd", remove)


def save_snapshot(site: Site, path: Path) -> None:
    def save(errands: _Errands) -> None:
        errands.etcdctl("snapshot", "save", f"/var/log/{_SNAPSHOTS}/snapshot.db")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with (
            errands.http.stream("GET", f"/api/v1/nodes/{errands.master}/proxy/logs/{_SNAPSHOTS}/snapshot.db") as reply,
            os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file,
        ):
            file.writelines(reply.raise_for_status().iter_bytes())
        partial.replace(path)

    _persist(site, site.inventory.servers(site.target.cluster.masters), "Saving a snapshot of etcd", save)


class _NotYetError(Exception):
    pass


class _Errands:
    def __init__(self, site: Site, http: httpx2.Client, masters: list[Server], tick: Callable[[], None]) -> None:
        self.http, self._tick = http, tick
        self._image = addons.image(site.parameters, addons.PAUSE)
        listing = self._get("/api/v1/nodes").json()["items"]
        ready = {item["metadata"]["name"] for item in listing if not nodes.view(item, []).obstacle}
        self.master = next((item.name for item in reversed(masters) if item.booted and item.name in ready), "")
        if not self.master:
            raise _NotYetError("no master is ready to do it")

    def etcdctl(self, *arguments: str) -> str:
        with self._pod(arguments) as pod:
            while (status := self._get(pod).json()["status"])["phase"] not in ("Succeeded", "Failed"):
                self._tick()
            output = self._get(f"{pod}/log").text
        if status["phase"] == "Failed":
            ending = dig(next(iter(status.get("containerStatuses", ())), {}), "state", "terminated", default=status)
            raise _NotYetError(output.strip().rpartition("\n")[2] or ending.get("message", "etcdctl did not run"))
        return output

    @contextmanager
    def _pod(self, arguments: tuple[str, ...]) -> Iterator[str]:
        program = f"{PROGRAMS_FOLDER}/etcdctl"
        mounts = {"program": program, "socket": WORKING_FOLDER, "snapshots": f"/var/log/{_SNAPSHOTS}"}
        container = {
            "name": "etcdctl",
            # Every node has this image already.
            "image": self._image,
            "command": [program, f"--endpoints=unix://{ETCD_SOCKET}", *arguments],
            "workingDir": WORKING_FOLDER,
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
        ours = {"labelSelector": "k8s-app=moorage-etcdctl", "gracePeriodSeconds": "0"}
        metadata = {"generateName": "moorage-etcdctl-", "labels": {"k8s-app": "moorage-etcdctl"}}
        made = self.http.post(_PODS, json={"metadata": metadata, "spec": spec}).raise_for_status().json()
        try:
            yield f"{_PODS}/{made['metadata']['name']}"
        finally:
            with suppress(httpx2.HTTPError):  # It takes those of attempts that were cut short too.
                self.http.delete(_PODS, params=ours)

    def _get(self, path: str) -> httpx2.Response:
        return self.http.get(path).raise_for_status()


def _persist(site: Site, masters: list[Server], doing: str, attempt: Callable[[_Errands], None]) -> None:
    """The API fails for a moment as a member goes, until the requests have moved to another master."""
    deadline, access = time.monotonic() + _PATIENCE_SECONDS, site.access()

    def tick() -> None:
        site.target.progress(doing, 0, 0)
        if time.monotonic() > deadline:
            raise _NotYetError("its pod does not run")
        time.sleep(0.3)

    while True:
        try:
            with httpx2.Client(base_url=access.server, verify=access.log_in().tls, timeout=10, trust_env=False) as http:
                return attempt(_Errands(site, http, masters, tick))
        except (httpx2.HTTPError, _NotYetError) as error:
            if time.monotonic() > deadline:
                cause = str(error).partition("\n")[0] or type(error).__name__
                raise MoorageError(f"Gave up after {_PATIENCE_SECONDS} s at the step: {doing} ({cause})") from None
        site.target.progress(doing, 0, 0)
        time.sleep(1)
