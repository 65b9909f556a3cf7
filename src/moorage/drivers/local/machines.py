"""Reads a node's lock and status file into what the planner needs to know of it."""

import json
import signal
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from moorage.drivers.kubernetes.description import role_labels
from moorage.drivers.kubernetes.node_agents import DNS_CHECK
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, NodeRecord, Stage
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.init import STATUS_FILE
from moorage.model.node_settings import DISK_LABEL_PREFIX
from moorage.model.observation import Machine
from moorage.util.files import last_lines

Unit = dict[str, Any]
_QUICK_EXITS_THAT_FAIL = 4


def observe(folder: ClusterFolder, cluster: ClusterRecord, *, hub_runs: bool) -> tuple[list[Machine], str | None]:
    """The machines, and the first from which the cluster's DNS does not answer yet."""
    machines, without_dns = [], None
    for node in folder.nodes():
        running = _is_running(folder, cluster, node, hub_runs=hub_runs)
        logs = folder.logs(node.name)
        units = read_status(logs) if running else []
        if [unit["name"] for unit in units if not unit["ready"]] == [DNS_CHECK]:
            without_dns = without_dns or node.name
        programs = [unit for unit in units if unit["name"] != DNS_CHECK]
        machines.append(_machine(folder, cluster, node, programs, running=running))
    return machines, without_dns


def observe_one(folder: ClusterFolder, cluster: ClusterRecord, node: NodeRecord, *, hub_runs: bool) -> Machine:
    running = _is_running(folder, cluster, node, hub_runs=hub_runs)
    return _machine(folder, cluster, node, read_status(folder.logs(node.name)) if running else [], running=running)


def _is_running(folder: ClusterFolder, cluster: ClusterRecord, node: NodeRecord, *, hub_runs: bool) -> bool:
    # A node with namespaces is cut off for good once its hub has gone.
    running = daemon.holder(folder.node_lock(node.name)) is not None and (hub_runs or not cluster.isolated)
    return running and node.stage is Stage.MEMBER


def read_status(logs: Path) -> list[Unit]:
    try:
        units: list[Unit] = json.loads((logs / STATUS_FILE).read_text())
    except (FileNotFoundError, ValueError):
        return [{"name": "init", "ready": False, "exits": 0, "quick_exits": 0}]
    return units


def _machine(
    folder: ClusterFolder, cluster: ClusterRecord, node: NodeRecord, units: list[Unit], *, running: bool
) -> Machine:
    waiting_for, fault, log_tail = _progress(folder.logs(node.name), units) if running else (None, None, None)
    return Machine(
        name=node.name,
        nodegroup=node.nodegroup,
        running=running,
        revision=node.revision,
        version=node.version,
        certified_at=datetime.fromtimestamp(node.certified_at, UTC) if node.certified_at else None,
        holds_volumes=any(folder.volumes(node.name).glob("*")),
        address=cluster.address(node.slot),
        registers=cluster.isolated,
        labels=role_labels(node.role, node.nodegroup) | {DISK_LABEL_PREFIX + name: "" for name in node.inherited_disks},
        waiting_for=waiting_for,
        fault=fault,
        log_tail=log_tail,
    )


def _progress(logs: Path, units: list[Unit]) -> tuple[str | None, str | None, str | None]:
    """What the node waits for, why it will not come up, and the log that says most."""
    # Programs are listed before those that need them, so the first in trouble is the cause.
    for unit in units:
        if unit["quick_exits"] >= _QUICK_EXITS_THAT_FAIL and not unit["ready"]:
            ending = _ending(unit["exit_status"])
            tail = last_lines(logs / f"{unit['name']}.log") or "(none)"
            return None, f"{unit['name']} keeps stopping ({ending}); its last log lines:\n{tail}", None
    for unit in units:
        if not unit["ready"]:
            restarts = f" (it has stopped {unit['exits']} times)" if unit["exits"] > 1 else ""
            return unit["name"] + restarts, None, last_lines(logs / f"{unit['name']}.log")
    return None, None, last_lines(logs / "kubelet.log")


def _ending(status: int) -> str:
    if status == -signal.SIGKILL:
        return "killed, perhaps for want of memory"
    return f"signal {-status}" if status < 0 else f"exit status {status}"
