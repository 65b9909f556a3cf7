"""What this machine can run, and what a cluster has left on it."""

import os
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from moorage.binaries.resolver import Binaries
from moorage.drivers.local import privileges
from moorage.drivers.local.layout import ClusterFolder
from moorage.drivers.local.runtime.cgroups import Cgroup
from tests.support.server import eventually


def skip_or_fail(reason):
    """A test that CI cannot run has failed."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_nodes():
    if missing := privileges.detect(None).missing:
        skip_or_fail(f"nodes cannot run here for want of {'; '.join(missing)}")


def require_root():
    if os.geteuid() != 0:
        skip_or_fail("this needs root")


def binaries():
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moorage"
    programs_dir = os.environ.get("MOORAGE_PROGRAMS_DIR")
    return Binaries(
        Path(os.environ.get("MOORAGE_CACHE") or default),
        Path(programs_dir) if programs_dir else None,
        os.environ.get("MOORAGE_CONDA_CHANNEL") or "conda-forge",
    )


def program(name):
    return binaries().fetch([name], "1.34", lambda *_: None)[name].path


def cluster_folder(server, cluster):
    return ClusterFolder(server.home.driver_folder("local") / cluster.uuid)


def cgroup_of(server, cluster):
    cgroup = Cgroup.load(cluster_folder(server, cluster).cgroup_record)
    assert cgroup.pids()
    return cgroup


def power_off(*cgroups):
    def all_dead():
        pids = [pid for cgroup in cgroups for pid in cgroup.pids()]
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    eventually(all_dead, "the cluster's processes to end")


def pids_of(cgroup, name):
    return [pid for pid in cgroup.pids() if is_alive(pid) and _read_process(pid, "comm").strip() == name]


def pids_mentioning(path):
    pids = (int(folder.name) for folder in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if str(path) in _read_process(pid, "cmdline")]


def _read_process(pid, name):
    """Empty for a process that has ended, as any may while we look."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""


def kill_program(cgroup, name):
    (pid,) = pids_of(cgroup, name)
    os.kill(pid, signal.SIGKILL)


@contextmanager
def frozen(cgroup, name):
    (pid,) = pids_of(cgroup, name)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def is_alive(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def shared_state():
    """What the product promises never to change."""
    settings = ("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops")
    settings += ("kernel/keys/root_maxkeys", "net/ipv4/ip_forward", "net/netfilter/nf_conntrack_max")
    files = [*(f"/proc/sys/{name}" for name in settings), "/proc/net/route", "/proc/self/mounts"]
    state = {path: Path(path).read_text() for path in files if Path(path).exists()}
    return state | {"interfaces": sorted(path.name for path in Path("/sys/class/net").iterdir())}
