"""Short jobs that need a process of their own, because they enter namespaces."""

import shutil
from pathlib import Path

from moorage.drivers.local.runtime import daemon, linux, user_namespace


def run(spec: daemon.Spec) -> None:
    if spec["rootless"]:
        user_namespace.enter()
    if spec["task"] == "remove":
        # Pods leave files that belong to subordinate ids.
        shutil.rmtree(Path(spec["folder"]))
    elif spec["task"] == "move":
        _move_all(Path(spec["folder"]), Path(spec["to"]))
    else:
        linux.unshare(linux.NEW_MOUNTS | linux.NEW_NET | linux.NEW_UTS | linux.NEW_IPC | linux.NEW_CGROUP)
        linux.mount("", "/", flags=linux.RECURSIVE | linux.PRIVATE)
        linux.mount("sysfs", "/sys", "sysfs")
        linux.set_network_option("ipv4/ip_forward", 1)


def _move_all(source: Path, destination: Path) -> None:
    # A pod with a hostPath could have left a link that leads to the host's files.
    for folder in (source, destination):
        if any(part.is_symlink() for part in (folder, *folder.parents[:2])):
            raise OSError(f"{folder} is behind a link")
    destination.mkdir(parents=True, exist_ok=True)
    for entry in source.glob("*"):
        entry.rename(destination / entry.name)


if __name__ == "__main__":
    daemon.main(run)
