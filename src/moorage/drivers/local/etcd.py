"""Changes etcd's membership with etcdctl, through the socket of a master that stays."""

import json
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from moorage.drivers.kubernetes.control_plane import ETCD_SOCKET
from moorage.drivers.local import processes
from moorage.drivers.local.layout import NodeRecord, Stage
from moorage.drivers.local.node_spec import Site
from moorage.drivers.local.runtime import daemon
from moorage.model.cluster import MASTER_ROLE
from moorage.model.errors import MoorageError

# etcd refuses a change until its members have been in touch for five seconds, so each one is tried for a while.
_PATIENCE_SECONDS = 90


class _RefusedError(Exception):
    pass


class _Member(NamedTuple):
    id: str
    is_learner: bool


class Membership:
    """Each method looks first, so it can be repeated. A master is known by its address."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def add_learner(self, name: str, address: str) -> None:
        """A learner has no vote, so a master that fails to start costs no quorum."""

        def add() -> None:
            if self._member(address) is None:
                url = f"https://{address}:{self._site.record.ports.etcd_peer}"
                self._etcdctl("member", "add", name, "--learner", f"--peer-urls={url}")

        self._persist(f"Adding {name} to etcd", add)

    def promote(self, name: str, address: str) -> None:
        def promote() -> None:
            if (member := self._member(address)) and member.is_learner:
                self._etcdctl("member", "promote", member.id)

        self._persist(f"Waiting for etcd on {name} to catch up", promote)

    def remove(self, node: NodeRecord, address: str) -> None:
        def remove() -> None:
            if member := self._member(address):
                self._step_down(node, member)
                self._etcdctl("member", "remove", member.id)

        self._persist(f"Taking {node.name} out of etcd", remove)

    def snapshot(self, path: Path) -> None:
        def save() -> None:
            self._etcdctl("snapshot", "save", str(path), seconds=600)

        self._persist("Taking a snapshot of etcd", save)

    def _step_down(self, node: NodeRecord, member: _Member) -> None:
        """Without this, writes stall for an election when the leader is removed."""
        with suppress(_RefusedError):
            ((own,), (other,)) = (
                json.loads(self._etcdctl("endpoint", "status", "--write-out=json", on=asked)) for asked in (node, None)
            )
            if f"{own['Status']['leader']:x}" == member.id:
                self._etcdctl("move-leader", f"{other['Status']['header']['member_id']:x}", on=node)

    def _persist(self, doing: str, attempt: Callable[[], None]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            self._site.target.progress(doing, 0, 0)
            try:
                return attempt()
            except _RefusedError as refusal:
                if time.monotonic() > deadline:
                    raise MoorageError(
                        f"Gave up after {_PATIENCE_SECONDS} s at the step: {doing} ({refusal})"
                    ) from None
            time.sleep(0.15)

    def _member(self, address: str) -> _Member | None:
        members: list[Any] = json.loads(self._etcdctl("member", "list", "--write-out=json"))["members"]
        for member in members:
            if urlsplit(member["peerURLs"][0]).hostname == address:
                return _Member(f"{member['ID']:x}", member.get("isLearner", False))
        return None

    def _etcdctl(self, *arguments: str, on: NodeRecord | None = None, seconds: int = 5) -> str:
        """By default on the newest master, which a rollout replaces last."""
        folder = self._site.folder
        members = [node for node in folder.nodes() if (node.role, node.stage) == (MASTER_ROLE, Stage.MEMBER)]
        for node in [on] if on else reversed(members):
            if daemon.holder(folder.node_lock(node.name)):
                program = self._site.programs_for(node.image)["etcdctl"]
                result = subprocess.run(
                    [program.path, f"--endpoints=unix://{ETCD_SOCKET}", f"--command-timeout={seconds}s", *arguments],
                    cwd=folder.node_folder(node.name) / "disk",
                    env=processes.environment(program.library_folders),
                    capture_output=True,
                    text=True,
                )
                if result.returncode:
                    raise _RefusedError(result.stderr.strip().rpartition("\n")[2])
                return result.stdout
        raise _RefusedError("no other master is running")
