"""Reads a node's lock and status file into what the planner needs to know of it."""

import json
import signal
from typing import Any

from moorage.drivers.kubernetes.description import CONTROL_PLANE
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, NodeRecord
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.init import STATUS_FILE
from moorage.model.cluster import MASTER_ROLE
from moorage.model.observation import Machine
from moorage.tools.files import last_lines

_QUICK_EXITS_THAT_FAIL = 4


def observe(folder: ClusterFolder, cluster: ClusterRecord, node: NodeRecord, *, hub_runs: bool) -> Machine:
    # A node with namespaces is cut off for good once its hub has gone.
    running = daemon.holder(folder.node_lock(node.name)) is not None and (hub_runs or not cluster.isolated)
    waiting_for, fault, log_tail = _progress(folder, node.name) if running else (None, None, None)
    return Machine(
        name=node.name,
        nodegroup=node.nodegroup,
        running=running,
        address=cluster.address(node.slot),
        registers=cluster.isolated,
        labels={CONTROL_PLANE: ""} if node.role == MASTER_ROLE else {},
        waiting_for=waiting_for,
        fault=fault,
        log_tail=log_tail,
    )


def _progress(folder: ClusterFolder, name: str) -> tuple[str | None, str | None, str | None]:
    logs = folder.logs(name)
    try:
        units: list[dict[str, Any]] = json.loads((logs / STATUS_FILE).read_text())
    except (FileNotFoundError, ValueError):
        return "the first program", None, last_lines(logs / "init.log")
    # Programs are listed before those that need them, so the first in trouble is the cause.
    for unit in units:
        if unit["quick_exits"] >= _QUICK_EXITS_THAT_FAIL and not unit["ready"]:
            ending = _ending(unit["exit_status"])
            tail = last_lines(logs / f"{unit['name']}.log") or "(none)"
            return None, f"{unit['name']} keeps stopping ({ending}); its last log lines:\n{tail}", None
    for unit in units:
        if not unit["ready"]:
            restarts = f" (it has stopped {unit['exits']} times)" if unit["exits"] > 1 else ""
            program = "kubelet" if unit["name"] == "DNS" else unit["name"]
            return unit["name"] + restarts, None, last_lines(logs / f"{program}.log")
    return None, None, last_lines(logs / "kubelet.log")


def _ending(status: int) -> str:
    if status == -signal.SIGKILL:
        return "killed, perhaps for want of memory"
    return f"signal {-status}" if status < 0 else f"exit status {status}"
