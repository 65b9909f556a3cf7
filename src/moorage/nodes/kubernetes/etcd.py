"""etcd on a master, and its membership. A new member is first a learner, so one that fails costs no quorum."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from moorage.model.credentials import Authority
from moorage.nodes.description import Description, Process
from moorage.nodes.infrastructure import Infrastructure, Node
from moorage.nodes.kubernetes.etcd_pod import ETCD_SOCKET, SNAPSHOTS
from moorage.nodes.render.systemd import WORKING_FOLDER, script
from moorage.nodes.retry import NotReadyError, keep_trying

RESTORE_UNIT = "etcd-restore"
RESTORE_FILE = f"{WORKING_FOLDER}/restore.db"


def add_etcd(node: Description) -> None:
    """Its last process is ready once this member serves."""
    facts, ports = node.facts, node.facts.ports
    certificate, key = node.certificate("etcd", facts.name, kind=Authority.ETCD, serves=[facts.address])
    client_url, peer_url = (f"https://{facts.address}:{port}" for port in (ports.etcd, ports.etcd_peer))
    flags: dict[str, object] = {
        "name": facts.name,
        "data-dir": f"{facts.root}/var/lib/etcd",
        "listen-client-urls": f"{client_url},unix://{ETCD_SOCKET}",
        "advertise-client-urls": client_url,
        "listen-peer-urls": peer_url,
        "initial-advertise-peer-urls": peer_url,
        "listen-metrics-urls": f"http://{facts.address}:{ports.etcd_metrics}",
        "initial-cluster": ",".join(f"{name}=https://{host}:{ports.etcd_peer}" for name, host in facts.masters.items()),
        "initial-cluster-state": "existing" if facts.joins_etcd else "new",
        "initial-cluster-token": facts.options.etcd_token or facts.cluster_id,
        "snapshot-count": 10000,
        "pre-vote": "true",
        "logger": "zap",
    }
    for side in ("", "peer-"):
        flags |= {
            f"{side}cert-file": certificate,
            f"{side}key-file": key,
            f"{side}trusted-ca-file": node.ca(Authority.ETCD),
            f"{side}client-cert-auth": "true",
        }
    if facts.tuned_for_one:
        # A lone member has nobody to hear from, yet waits out an election timeout before it leads.
        flags |= {"heartbeat-interval": 40, "election-timeout": 200}
    elif facts.on_loopback:
        # Loopback peers all connect from 127.0.0.1, which is in none of their certificates.
        flags["experimental-peer-skip-client-san-verification"] = "true"
    joins_itself = facts.joins_etcd and facts.systemd
    if joins_itself:
        flags["initial-cluster"] = None
    elif facts.options.etcd_discovery_url:
        flags |= {"initial-cluster": None, "discovery": facts.options.etcd_discovery_url}
    if facts.systemd:
        node.file("/etc/tmpfiles.d/moorage.conf", f"d /var/log/{SNAPSHOTS} 0700 root root 1h\n")
    probe = f"{facts.address}:{ports.etcd_metrics}/health"
    etcd = Process(
        name="etcd", argv=node.command("etcd", flags), probe=("http", probe), urgent=True, stale_files=(ETCD_SOCKET,)
    )
    node.processes += _joining(node, etcd, peer_url) if joins_itself else [etcd]


def _joining(node: Description, etcd: Process, peer_url: str) -> list[Process]:
    """A machine boots whenever its cloud gets to it, so it takes the steps `add_learner` and `promote` itself."""
    facts = node.facts
    certificate, key = node.certificate("etcd-join", facts.name, kind=Authority.ETCD)
    others = (f"https://{host}:{facts.ports.etcd}" for host in facts.masters.values() if host != facts.address)
    env = {
        "ETCDCTL_ENDPOINTS": ",".join(others),
        "ETCDCTL_CACERT": node.ca(Authority.ETCD),
        "ETCDCTL_CERT": certificate,
        "ETCDCTL_KEY": key,
    }
    start, promote = (script("etcd-join", step, facts.name, peer_url) for step in ("start", "promote"))
    return [
        # A learner is not healthy yet, but listens.
        replace(etcd, argv=(*start, *etcd.argv), env=env, probe=("tcp", f"{facts.address}:{facts.ports.etcd_peer}")),
        Process(name="etcd-vote", argv=promote, env=env, after=(etcd.name,), once=True),
    ]


def restore_flags(name: str, masters: Mapping[str, str], peer_port: int, token: str) -> list[str]:
    """For `etcdctl snapshot restore`. A new `token` keeps members from before the restore out."""
    urls = {master: f"https://{address}:{peer_port}" for master, address in masters.items()}
    return [
        f"--name={name}",
        f"--initial-cluster={','.join(map('='.join, urls.items()))}",
        f"--initial-advertise-peer-urls={urls[name]}",
        f"--initial-cluster-token={token}",
    ]


def add_restore(node: Description, token: str) -> None:
    """Has a whole machine found etcd alone, from RESTORE_FILE, before anything else starts."""
    facts = node.facts
    flags = restore_flags(facts.name, {facts.name: facts.address}, facts.ports.etcd_peer, token)
    restore = Process(name=RESTORE_UNIT, argv=script(RESTORE_UNIT, token, RESTORE_FILE, *flags), once=True)
    node.run_before(restore, *(process.name for process in node.processes))


def save(infrastructure: Infrastructure, path: Path) -> None:
    attempt = partial(infrastructure.ask_masters, lambda master: infrastructure.save_etcd(master, path))
    keep_trying("Taking a snapshot of etcd", attempt, infrastructure.target.progress, 60)


@dataclass(frozen=True)
class Membership:
    """Of one master, which is known by its address, and changed through the others.

    etcd refuses a change until its members have been in touch for five seconds, so each is tried for a while.
    """

    infrastructure: Infrastructure
    node: Node

    def add_learner(self) -> None:
        def add() -> None:
            if self._member() is None:
                url = f"https://{self.node.address}:{self.infrastructure.ports.etcd_peer}"
                self._etcdctl("member", "add", self.node.name, "--learner", f"--peer-urls={url}")

        keep_trying(f"Adding {self.node.name} to etcd", add, self.infrastructure.target.progress)

    def promote(self) -> None:
        def promote() -> None:
            if (member := self._member()) and member.get("isLearner"):
                self._etcdctl("member", "promote", f"{member['ID']:x}")

        keep_trying(f"Waiting for etcd on {self.node.name} to catch up", promote, self.infrastructure.target.progress)

    def remove(self) -> None:
        def remove() -> None:
            if member := self._member():
                self._step_down(member["ID"])
                self._etcdctl("member", "remove", f"{member['ID']:x}")

        # Until another has booted, there is nobody to ask, and no quorum to keep.
        if self.infrastructure.masters(but=self.node):
            keep_trying(f"Taking {self.node.name} out of etcd", remove, self.infrastructure.target.progress)

    def _step_down(self, member_id: int) -> None:
        """Without this, writes stall for an election when the leader is removed."""
        with suppress(NotReadyError):
            (other,) = json.loads(self._etcdctl("endpoint", "status", "--write-out=json"))
            if other["Status"].get("leader") == member_id:
                self.infrastructure.etcdctl(self.node, "move-leader", f"{other['Status']['header']['member_id']:x}")

    def _member(self) -> Any:
        members = json.loads(self._etcdctl("member", "list", "--write-out=json"))["members"]
        return next((item for item in members if urlsplit(item["peerURLs"][0]).hostname == self.node.address), None)

    def _etcdctl(self, *arguments: str) -> str:
        return self.infrastructure.ask_masters(
            lambda item: self.infrastructure.etcdctl(item, *arguments), but=self.node
        )
