"""A cluster's cgroups, version 1 or 2. They hold a flavor's limits, and find every process at delete.

moorage-ID/           one per cluster; under systemd with version 2, a delegated scope
    hub/
    NODE/             the flavor's limits; the node sees this as its root
        init/         version 2 only, where a cgroup with children may hold no process
        kubepods/
"""

import errno
import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/sys/fs/cgroup")
NEEDED_CONTROLLERS = ("cpu", "memory", "pids")
_UNIFIED = ""
_CPU_PERIOD = 100_000


class Cgroup(NamedTuple):
    folders: dict[str, Path]
    """Its folder in each hierarchy, by that hierarchy's controllers ("cpu,cpuacct"; "" for version 2)."""

    @classmethod
    def own(cls) -> "Cgroup":
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        paths = {controllers: path for _, controllers, path in (line.split(":", 2) for line in lines)}
        if is_unified():
            return cls({_UNIFIED: ROOT / paths[_UNIFIED].lstrip("/")})
        folders = {}
        for line in Path("/proc/self/mountinfo").read_text().splitlines():
            fields = line.split()
            if fields[-3] != "cgroup" or Path(fields[4]).parent != ROOT:
                continue
            for controllers, path in paths.items():
                if controllers and set(controllers.split(",")) <= set(fields[-1].split(",")):
                    folders[controllers] = Path(os.path.normpath(f"{fields[4]}/{os.path.relpath(path, fields[3])}"))
        return cls(folders)

    @classmethod
    def at(cls, folder: Path) -> "Cgroup":
        return cls({_UNIFIED: folder})

    @classmethod
    def load(cls, record: Path) -> "Cgroup":
        """The recorded cgroup; an empty one, on which everything succeeds, if there is no record."""
        try:
            return cls({key: Path(path) for key, path in json.loads(record.read_text()).items()})
        except (FileNotFoundError, ValueError):  # A power cut can empty the file, and also ends the cgroup.
            return cls({})

    def save(self, record: Path) -> None:
        draft = record.with_suffix(".new")
        draft.write_text(json.dumps({key: str(folder) for key, folder in self.folders.items()}))
        draft.replace(record)

    @property
    def unified_folder(self) -> Path | None:
        return self.folders.get(_UNIFIED)

    def child(self, name: str) -> "Cgroup":
        return Cgroup({key: folder / name for key, folder in self.folders.items()})

    def create(self) -> None:
        for controllers, folder in self.folders.items():
            folder.mkdir(exist_ok=True)
            if "cpuset" in controllers:
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (folder / name).write_text((folder.parent / name).read_text())

    def join(self) -> None:
        for folder in self.folders.values():
            (folder / "cgroup.procs").write_text("0")

    def hand_down_controllers(self) -> None:
        if folder := self.unified_folder:
            controllers = (folder / "cgroup.controllers").read_text().split()
            (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))

    def limit(self, cpus: int, memory: int) -> None:
        """Swap is limited too, where the kernel counts it, or memory would be no limit at all."""
        for controllers, folder in self.folders.items():
            names = controllers.split(",")
            if controllers == _UNIFIED:
                (folder / "cpu.max").write_text(f"{cpus * _CPU_PERIOD} {_CPU_PERIOD}")
                (folder / "memory.max").write_text(str(memory))
                _write_if_present(folder / "memory.swap.max", 0)
            if "cpu" in names:
                (folder / "cpu.cfs_period_us").write_text(str(_CPU_PERIOD))
                try:
                    (folder / "cpu.cfs_quota_us").write_text(str(cpus * _CPU_PERIOD))
                except OSError as error:
                    if error.errno != errno.EINVAL:  # A parent's quota is lower, and holds for us.
                        raise
            if "memory" in names:
                (folder / "memory.limit_in_bytes").write_text(str(memory))
                _write_if_present(folder / "memory.memsw.limit_in_bytes", memory)

    def favour(self, times: int) -> None:
        """Give it so many times a sibling's share of a busy processor."""
        for folder in self.folders.values():
            _write_if_present(folder / "cpu.weight", 100 * times)
            _write_if_present(folder / "cpu.shares", 1024 * times)

    def pids(self) -> set[int]:
        found: set[int] = set()
        for folder in self._subtree():
            with suppress(OSError):  # It went away as we looked.
                found.update(map(int, (folder / "cgroup.procs").read_text().split()))
        return found - {0}

    def destroy(self, timeout: float = 60) -> None:
        """Kill every process in and below this cgroup, and remove it."""
        deadline = time.monotonic() + timeout
        while folders := self._subtree():
            for folder in folders:
                with suppress(OSError):  # A frozen process does not die.
                    _write_if_present(folder / "freezer.state", "THAWED")
            pids = self.pids()
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            try:
                for folder in folders:
                    with suppress(FileNotFoundError):
                        folder.rmdir()
            except OSError as error:
                if time.monotonic() > deadline or error.errno != errno.EBUSY:
                    raise OSError(f"cannot remove a cgroup ({error}); its processes: {sorted(pids)}") from error
                time.sleep(0.01)

    def _subtree(self) -> list[Path]:
        """Children before their parents."""
        return [Path(path) for top in self.folders.values() for path, _, _ in os.walk(top, topdown=False)]


def is_unified() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def _write_if_present(path: Path, value: int | str) -> None:
    if path.exists():
        path.write_text(str(value))
