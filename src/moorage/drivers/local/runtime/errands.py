"""Short jobs that need a process of their own, because they enter namespaces."""

import shutil
from pathlib import Path

from moorage.drivers.local.runtime import daemon, linux, user_namespace


def run(spec: daemon.Spec) -> None:
    if spec["rootless"]:
        user_namespace.enter()
    if spec["errand"] == "remove":
        # Pods leave files that belong to subordinate ids.
        shutil.rmtree(Path(spec["folder"]))
    else:
        linux.unshare(linux.NEW_MOUNTS | linux.NEW_NET | linux.NEW_UTS | linux.NEW_IPC | linux.NEW_CGROUP)
        linux.mount("", "/", flags=linux.RECURSIVE | linux.PRIVATE)
        linux.mount("sysfs", "/sys", "sysfs")
        linux.set_network_option("ipv4/ip_forward", 1)


if __name__ == "__main__":
    daemon.main(run)
