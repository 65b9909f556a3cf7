"""How much of a cluster this user can run on this host, and what is missing for more."""

import os
import shutil
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

from moorage.drivers.local import processes
from moorage.drivers.local.layout import Mode
from moorage.drivers.local.runtime import cgroups, user_namespace
from moorage.drivers.local.runtime.cgroups import NEEDED_CONTROLLERS, Cgroup
from moorage.model.errors import InvalidError

FORBIDDEN = "AppArmor forbids it"
_APPARMOR_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


@dataclass(frozen=True)
class Privileges:
    mode: Mode
    missing: tuple[str, ...] = ()
    cgroup_parent: Cgroup | None = None
    """None where systemd delegates a scope instead."""

    def mode_for(self, *, is_swarm: bool, workers: int) -> Mode:
        """Raises InvalidError if these privileges are not enough for such a cluster."""
        if is_swarm and self.mode is not Mode.ROOT:
            lack = f"; here, {'; and '.join(self.missing)} cannot be had" if self.missing else ""
            raise InvalidError(
                f"A local swarm needs a server that runs as root with cgroups and namespaces{lack}. "
                "Without root, Docker has no overlay networks; use Kubernetes, or run the server as root"
            )
        if self.missing and workers:
            raise InvalidError(self.explain_missing())
        return self.mode

    def explain_missing(self) -> str:
        return (
            f"Nodes cannot run here for want of {'; and of '.join(self.missing)}; "
            "provide that, or run as root, or make a control plane alone with --nodes 0"
        )


def detect(configured_parent: Path | None) -> Privileges:
    as_root = os.geteuid() == 0
    parent, missing = _cgroup_parent(configured_parent, as_root=as_root)
    missing += _namespace_obstacles(as_root=as_root)
    if missing:
        return Privileges(Mode.BARE, tuple(missing))
    return Privileges(Mode.ROOT if as_root else Mode.ROOTLESS, cgroup_parent=parent)


def scope_command(name: str) -> list[str]:
    """Runs a command in a new cgroup that systemd leaves to us, and removes once it is empty."""
    manager = [] if os.geteuid() == 0 else ["--user"]
    # systemd may not have forgotten the cluster's last scope yet, so each gets a new name.
    unit = f"--unit={name}-{uuid.uuid4().hex[:6]}"
    properties = ["--property=Delegate=yes", "--property=TasksMax=infinity"]
    return ["systemd-run", *manager, "--scope", "--quiet", "--collect", unit, *properties, "--"]


def _cgroup_parent(configured: Path | None, *, as_root: bool) -> tuple[Cgroup | None, list[str]]:
    own = Cgroup.own()
    if own.unified_folder is None:
        present = {name for controllers in own.folders for name in controllers.split(",")}
        if not as_root:
            return None, ["cgroup v2 (this host has v1, which only root can use)"]
        if absent := [name for name in NEEDED_CONTROLLERS if name not in present]:
            return None, [f"the cgroup controllers {', '.join(absent)}"]
        if not all(os.access(folder, os.W_OK) for folder in own.folders.values()):
            return None, [f"write access to {cgroups.ROOT} (in a container, run it privileged)"]
        return own, []
    if configured is None and Path("/run/systemd/system").is_dir():
        return None, _scope_obstacles()
    # A cgroup that holds a process, as ours does, cannot hand controllers down, unless it is the root.
    for folder in [configured] if configured else [own.unified_folder, own.unified_folder.parent]:
        if _is_delegated(folder):
            return Cgroup.at(folder), []
    controllers = ", ".join(NEEDED_CONTROLLERS)
    place = f"at {configured}" if configured else "(name one with the setting local_cgroup_parent)"
    return None, [f"a cgroup {place} that this user may write to, with {controllers} in its cgroup.subtree_control"]


def _is_delegated(folder: Path) -> bool:
    control = folder / "cgroup.subtree_control"
    return os.access(control, os.W_OK) and set(NEEDED_CONTROLLERS) <= set(control.read_text().split())


def _scope_obstacles() -> list[str]:
    show_controllers = 'cat "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/cgroup.controllers"'
    result = subprocess.run(
        [*scope_command("moorage-check"), "sh", "-c", show_controllers],
        env=processes.environment() | processes.login_environment(),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        return [f"a systemd manager for this user ({result.stderr.strip()}; try: loginctl enable-linger)"]
    if absent := [name for name in NEEDED_CONTROLLERS if name not in result.stdout.split()]:
        return [f"the cgroup controllers {', '.join(absent)} (add them to Delegate= of user@.service)"]
    return []


def _namespace_obstacles(*, as_root: bool) -> list[str]:
    missing = []
    if not as_root:
        if not all(shutil.which(name, path=processes.SYSTEM_PATH) for name in ("newuidmap", "newgidmap")):
            missing.append("the programs newuidmap and newgidmap (the package uidmap, or shadow-utils)")
        missing += [
            f"a range of {user_namespace.IDS_NEEDED} ids for this user in /etc/{table} (usermod --add-{table}s)"
            for table in ("subuid", "subgid")
            if not user_namespace.subordinate_range(table)
        ]
    if not missing and (error := processes.run("namespace_tasks", {"task": "try", "rootless": not as_root})):
        restricted = not as_root and _APPARMOR_RESTRICTION.exists() and _APPARMOR_RESTRICTION.read_text() == "1\n"
        cause = f"{FORBIDDEN}; `moorage doctor` prints a profile that allows it" if restricted else error
        missing.append(f"the right to make namespaces ({cause})")
    return missing
