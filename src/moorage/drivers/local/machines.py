"""Reads a node's lock and status file into what the planner needs to know of it."""

import json
import signal
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from moorage.drivers.local.cluster import LocalCluster
from moorage.drivers.local.layout import ClusterFolder, NodeRecord, Stage
from moorage.drivers.local.runtime.init import LOG_FOLDER, STATUS_FILE
from moorage.model.cluster import MASTER_ROLE
from moorage.model.node_settings import DISK_LABEL_PREFIX
from moorage.model.observation import Machine
from moorage.nodes import NotReadyError
from moorage.nodes.kubernetes.node_agents import DNS_CHECK
from moorage.nodes.swarm.engine import DAEMON
from moorage.util.files import last_lines

Unit = dict[str, Any]
_QUICK_EXITS_THAT_FAIL = 4


def observe(cluster: LocalCluster, node: NodeRecord, *, hub_runs: bool) -> Machine:
    folder, record, logs = cluster.folder, cluster.record, cluster.folder.logs(node.name)
    # A node with namespaces is cut off for good once its hub has gone.
    running = folder.is_running(node.name) and (hub_runs or not record.isolated) and node.stage is Stage.MEMBER
    waiting_for, fault, log_tail = _progress(logs) if running else (None, None, None)
    if running and not (waiting_for or fault):
        log_tail = last_lines(logs / f"{DAEMON if record.is_swarm else 'kubelet'}.log")
        try:
            if record.is_swarm:  # Managers take many seconds to miss a node.
                cluster.docker(cluster.node(node)).ping()
        except NotReadyError:
            waiting_for = DAEMON
    return Machine(
        name=node.name,
        nodegroup=node.nodegroup,
        running=running,
        revision=node.revision,
        version=node.version,
        certified_at=datetime.fromtimestamp(node.certified_at, UTC) if node.certified_at else None,
        holds_volumes=any(folder.volumes(node.name).glob("*")),
        keeps_volumes=node.role != MASTER_ROLE,
        address=record.address(node.slot),
        registers=record.isolated,
        labels={DISK_LABEL_PREFIX + name: "" for name in node.inherited_disks},
        waiting_for=waiting_for,
        fault=fault,
        log_tail=log_tail,
    )


def lacks_only_dns(logs: Path) -> bool:
    return [unit["name"] for unit in read_status(logs) if not unit["ready"]] == [DNS_CHECK]


def read_status(logs: Path) -> list[Unit]:
    try:
        return list(json.loads((logs / STATUS_FILE).read_text()))
    except (FileNotFoundError, ValueError):
        return [{"name": "init", "ready": False, "exits": 0, "quick_exits": 0}]


def _progress(logs: Path) -> tuple[str | None, str | None, str | None]:
    """What the node waits for, why it will not come up, and the log that says most."""
    units = [unit for unit in read_status(logs) if unit["name"] != DNS_CHECK]
    # Programs are listed before those that need them, so the first that fails is the cause.
    for unit in units:
        if unit["quick_exits"] >= _QUICK_EXITS_THAT_FAIL and not unit["ready"]:
            ending = _ending(unit["exit_status"])
            tail = last_lines(logs / f"{unit['name']}.log") or "(none)"
            return None, f"{unit['name']} keeps stopping ({ending}); its last log lines:\n{tail}", None
    for unit in units:
        if not unit["ready"]:
            restarts = f" (it has stopped {unit['exits']} times)" if unit["exits"] > 1 else ""
            return unit["name"] + restarts, None, last_lines(logs / f"{unit['name']}.log")
    return None, None, None


def _ending(status: int) -> str:
    if status == -signal.SIGKILL:
        return "killed, perhaps for want of memory"
    return f"signal {-status}" if status < 0 else f"exit status {status}"


def logs(folder: ClusterFolder, name: str, lines: int) -> dict[str, str]:
    """A privileged pod could have left links to the host's files there."""
    real = folder.disk(name).resolve() / LOG_FOLDER
    found = (
        path for path in sorted(folder.logs(name).glob("*.log")) if path.resolve().parent == real and path.is_file()
    )
    return {path.stem: "".join(path.read_text(errors="replace").splitlines(True)[-lines:]) for path in found}
