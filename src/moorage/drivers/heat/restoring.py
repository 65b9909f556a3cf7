"""Gives a cluster's servers back to the cloud, and founds etcd on a new master from a snapshot.

Each function takes one step, and says what it waits for, or None once it is done.
"""

import base64
import gzip
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import httpx2

from moorage.drivers.contract import MoorageError, Target
from moorage.drivers.heat import keys
from moorage.drivers.heat.cluster_stack import ClusterStack
from moorage.drivers.heat.servers import Group
from moorage.drivers.heat.stacks import failure

Groups = Sequence[Group]
"""The masters first."""
# In the cluster's state.
_GAVE_BACK, _RESTORE = "gave_back_masters", "restore"
# A ConfigMap holds a MiB, and this much in base64.
_PART_BYTES = 720 * 1024


def gave_back_masters(target: Target) -> bool:
    return bool(target.state.read().get(_GAVE_BACK))


def check_has_etcd(target: Target) -> None:
    """A new master would found an empty cluster."""
    state = target.state.read()
    if state.get(_GAVE_BACK):
        raise MoorageError(f"The cluster has no masters; run: moorage cluster start {target.cluster.uuid}")
    if not state.get(_RESTORE, {}).get("done", True):
        raise MoorageError("A restore of the cluster did not finish; ask for it again")


def give_back(groups: Groups) -> str | None:
    """The masters go first, so that they accept as little as can be after the snapshot."""
    stack = groups[0].stack
    if doing := stack.inventory.awaited(groups[0].group):
        return doing
    for group in groups:
        if (servers := stack.inventory.servers(group.group)) and not stack.inventory.awaited(group.group):
            stack.target.state.update(lambda state: state.update({_GAVE_BACK: True}))
            group.remove(servers[0], release=False)
            return f"{servers[0].name} to be deleted"
    return next(filter(None, (stack.inventory.awaited(group.group) for group in groups)), None)


def restore(groups: Groups, *, snapshot: Path, token: str) -> str | None:
    masters, stack = groups[0], groups[0].stack
    target, servers = stack.target, stack.inventory.servers(masters.group)

    def begin(state: dict[str, Any]) -> Any:
        if state.get(_RESTORE, {}).get("token") != token:
            state[_RESTORE] = {"token": token, "old": [server.name for server in servers], "done": False}
        return state[_RESTORE]["old"]

    old = target.state.update(begin)
    keys.send(target, stack.stacks, stack.inventory)
    if doing := stack.inventory.awaited(masters.group):
        return doing
    for server in (item for item in servers if item.name in old):
        masters.remove(server, release=False)
        return f"{server.name} to be deleted"
    if not servers:
        replace(masters, group=replace(masters.group, node_count=1), restore_token=token).ensure()
        return "Heat to make a new master"
    if servers[0].stack.failed:
        raise MoorageError(failure(servers[0].stack))
    if not _is_restored(stack, snapshot, token):
        return f"{servers[0].name} to boot, and to restore etcd"
    target.state.update(lambda state: (state[_RESTORE].update(done=True), state.pop(_GAVE_BACK, None)))
    return None


def _is_restored(stack: ClusterStack, snapshot: Path, token: str) -> bool:
    """Not whether the server has booted: that takes DNS, whose pods wait for the planner to forget the old masters."""
    namespaces = f"{stack.api_url}/api/v1/namespaces"
    # It may not listen yet, or be restarting.
    with (
        suppress(httpx2.HTTPError),
        httpx2.Client(base_url=namespaces, verify=stack.tls, timeout=5, trust_env=False) as http,
    ):
        if http.get("default/serviceaccounts/default").is_success:  # No controller makes one for receive.sh.
            return True
        mailbox = f"restore-{token}"
        if http.get(mailbox).is_success and http.get(f"{mailbox}/configmaps/count").status_code == 404:
            _send(http, f"{mailbox}/configmaps", snapshot, stack.target)
    return False


def _send(http: httpx2.Client, mailbox: str, snapshot: Path, target: Target) -> None:
    def put(name: str, text: str) -> None:
        item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"part": text}}
        if (reply := http.post(mailbox, json=item, timeout=60)).status_code == 409:
            reply = http.put(f"{mailbox}/{name}", json=item, timeout=60)
        reply.raise_for_status()

    with tempfile.TemporaryFile(dir=snapshot.parent) as packed:
        with snapshot.open("rb") as plain, gzip.open(packed, "wb", compresslevel=1) as packing:
            shutil.copyfileobj(plain, packing)
        size, count = packed.tell(), 0
        packed.seek(0)
        for count, part in enumerate(iter(partial(packed.read, _PART_BYTES), b""), 1):
            target.progress("Sending the snapshot", packed.tell(), size)
            put(str(count - 1), base64.b64encode(part).decode())
    put("count", str(count))
