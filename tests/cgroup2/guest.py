"""Builds and boots a Debian guest with systemd and cgroup v2, under emulation and with no network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.server import REPOSITORY

PACKAGES = "systemd-sysv,dbus-user-session,libpam-systemd,udev,kmod,uidmap,python3-venv,linux-image-cloud-amd64"
NEEDS = {"qemu-system-x86_64": "qemu-system-x86", "mmdebstrap": "mmdebstrap", "mkfs.ext4": "e2fsprogs"}
UV = Path(sys.executable).with_name("uv")
CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"

UNIT = """\
[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/bin/sh /opt/run-scenario
StandardOutput=tty
TTYPath=/dev/ttyS0
"""
# The kernel's command line names the scenario, and systemd passes that on as a variable.
SCENARIO = """\
export MOORAGE_CACHE=/opt/cache TEST_PATIENCE_SECONDS=900 CI=true
cd /opt/checkout
run="/opt/venv/bin/pytest -q --color=no --tb=short -p no:cacheprovider --timeout=0 tests/cgroup2/inside.py -k"
case $SCENARIO in
root) $run whole_cluster ;;
rootless)
    loginctl enable-linger tester
    systemctl start user@1000.service
    runuser -u tester -- env XDG_RUNTIME_DIR=/run/user/1000 $run whole_cluster ;;
no_systemd_session)
    runuser -u stranger -- $run control_plane_alone &&
    lent=/sys/fs/cgroup/lent && mkdir -p $lent/shell &&
    echo +cpu +memory +pids > /sys/fs/cgroup/cgroup.subtree_control &&
    echo +cpu +memory +pids > $lent/cgroup.subtree_control &&
    chown -R tester $lent && echo $$ > $lent/shell/cgroup.procs &&
    setpriv --reuid=1000 --regid=1000 --init-groups env HOME=/home/tester $run named_cgroup ;;
esac
echo "scenario ended with $?"
"""


def build(folder):
    """Returns the guest's root folder, which holds its kernel, and its disk."""
    root, disk = folder / "root", folder / "disk.img"
    _run("mmdebstrap", "--quiet", "--variant=apt", f"--include={PACKAGES}", "bookworm", root)

    def inside(*command):
        chroot = ("unshare", "--pid", "--fork", f"--mount-proc={root}/proc", "chroot", root)
        _run(*chroot, "env", "-u", "PYTHONDONTWRITEBYTECODE", f"SSL_CERT_FILE=/{CERTIFICATES}", *command)

    inside("/usr/bin/python3", "-m", "venv", "--without-pip", "/opt/venv")
    _run(
        *(UV, "pip", "install", "--quiet", "--python-version=3.11", "--link-mode=copy"),
        *(f"--target={root}/opt/venv/lib/python3.11/site-packages", f"--constraint={REPOSITORY}/requirements.txt"),
        *(REPOSITORY, "--reinstall-package=moorage", "pytest", "pytest-timeout", "hypothesis"),
    )
    for name in ("moorage", "pytest"):
        (root / "opt/venv/bin" / name).write_text(f'#!/bin/sh\nexec /opt/venv/bin/python -m {name} "$@"\n')
        (root / "opt/venv/bin" / name).chmod(0o755)
    shutil.copytree(REPOSITORY / "tests", root / "opt/checkout/tests")
    shutil.copy(REPOSITORY / "pyproject.toml", root / "opt/checkout")
    inside("/opt/venv/bin/python", "-m", "compileall", "-q", "-j2", "/opt/venv")

    # Moorage fetches its programs itself, which also proves that on a minimal Debian.
    (root / CERTIFICATES).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(f"/{CERTIFICATES}", root / CERTIFICATES)
    shutil.copy("/etc/hosts", root / "etc/hosts")
    fetch = (
        "from moorage.binaries.resolver import Path, Binaries, catalog;"
        "Binaries(Path('/opt/cache')).fetch(catalog.bundles('1.34'), '1.34', lambda *_: None)"
    )
    inside("/opt/venv/bin/python", "-c", fetch)

    inside("/usr/sbin/useradd", "--create-home", "--uid=1000", "tester")
    inside("/usr/sbin/useradd", "--create-home", "--system", "stranger")  # It gets no subordinate ids.
    (root / "opt/run-scenario").write_text(SCENARIO)
    (root / "etc/systemd/system/scenario.service").write_text(UNIT)
    _run("mkfs.ext4", "-q", "-d", root, disk, "12G")
    return root, disk


def boot(root, disk, scenario, console):
    """Runs the scenario on a scratch copy of the disk, and returns what the guest printed."""
    (kernel,), (initrd,) = root.glob("boot/vmlinuz-*"), root.glob("boot/initrd.img-*")
    options = "root=/dev/vda rw console=ttyS0 quiet mitigations=off cgroup_no_v1=all systemd.show_status=0"
    options += f" systemd.wants=scenario.service systemd.mask=getty.target systemd.setenv=SCENARIO={scenario}"
    _run(
        *("qemu-system-x86_64", "-accel", "tcg,thread=multi", "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"),
        *("-smp", min(os.cpu_count(), 4), "-m", "6G", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-kernel", kernel, "-initrd", initrd, "-append", options, "-serial", f"file:{console}"),
        *("-drive", f"file={disk},format=raw,if=virtio,snapshot=on,cache=unsafe"),
    )
    return console.read_text(errors="replace")


def _run(*command):
    subprocess.run(list(map(str, command)), check=True, stdin=subprocess.DEVNULL, timeout=3000)
