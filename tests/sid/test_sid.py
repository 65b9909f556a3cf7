"""Moorage in a root of Debian's sid, with that release's Python, containerd 2, etcd and Docker."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import archives, host, tools
from tests.support.server import REPOSITORY, Server

_PACKAGES = "ca-certificates,mount,python3-venv,etcd-server,etcd-client"
# sid's index is valid for a week, and a caching mirror's may be older. Its signature is still checked.
_STALE = '--aptopt=Acquire::Check-Valid-Until "false"'
# Nodes change their root, which they could not do inside a chroot. The home is on overlayfs, which takes no layers.
_ENTER = """
set -e; root=$1 work=$2; shift 2; mount --bind $root $root
for folder in /proc /sys /dev "$work" "$@"; do mkdir -p "$root$folder"; mount --rbind "$folder" "$root$folder"; done
mount -t overlay -o "lowerdir=$work/lower,upperdir=$work/upper,workdir=$work/work" none "$root$work/home"
cd $root; mkdir -p old; pivot_root . old; umount --lazy /old; echo ready; read -r _
"""


@pytest.fixture(scope="module")
def root():
    host.require_root()
    host.require_nodes()
    if not (folder := tools.FOLDER / "sid").exists():
        shutil.rmtree(draft := folder.with_suffix(".new"), ignore_errors=True)
        draft.parent.mkdir(exist_ok=True)
        subprocess.run(
            [
                "unshare",
                "--mount",
                "mmdebstrap",
                "--quiet",
                "--variant=apt",
                f"--include={_PACKAGES}",
                _STALE,
                "sid",
                draft,
            ],
            check=True,
        )
        draft.rename(folder)
    for name in ("resolv.conf", "hosts", "ssl/certs/ca-certificates.crt"):
        shutil.copyfile(f"/etc/{name}", folder / "etc" / name)
    return folder


@pytest.fixture(scope="module")
def server(root, tmp_path_factory):
    work = tmp_path_factory.mktemp("sid")
    for name in ("lower", "upper", "work", "home", "programs"):
        (work / name).mkdir()
    for name in ("etcd", "etcdctl"):
        (work / "programs" / name).symlink_to(f"/usr/bin/{name}")
    command = ["unshare", "--mount", "sh", "-c", _ENTER, "-", root, work, REPOSITORY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        prefix = ["nsenter", f"--target={holder.pid}", "--mount"]
        install = f"python3 -m venv /venv && cd {REPOSITORY} && /venv/bin/pip install -q -c requirements.txt ."
        subprocess.run([*prefix, "sh", "-c", install], env=os.environ | {"PATH": os.defpath}, check=True)
        server = Server(work, prefix=prefix, cache="/cache", programs_dir=work / "programs")
        server.program, server.env["PYTHONPATH"] = "/venv/bin/moorage", ""
        try:
            yield server
        finally:
            server.cli("down", "--all")


def in_shell(server, cluster, script):
    command = [*server.prefix, "sh", "-ec", f'eval "$({server.program} env {cluster})"; {script}']
    return subprocess.check_output(command, env=server.env, text=True)


def test_kubernetes_on_containerd_2_and_a_current_etcd(server):
    server.cli("up")
    nodes = json.loads(in_shell(server, "demo", "kubectl get nodes -o json"))["items"]
    assert {node["status"]["nodeInfo"]["containerRuntimeVersion"][:15] for node in nodes} == {"containerd://2."}
    image = archives.Image("loaded", host.program("busybox").read_bytes()).docker_files(["localhost/app:1"])
    (path := Path(server.log.with_name("app.tar"))).write_bytes(archives.tar(image))
    server.cli("cluster", "load-image", "demo", path)
    run = "kubectl run -iq --restart=Never app --image=localhost/app:1 -- sh -c 'read -r x </greeting; echo $x'"
    assert "loaded" in in_shell(server, "demo", run)
    assert "Applied shop" in server.cli("apply", REPOSITORY / "examples/shop", "--cluster", "demo").stdout
    # A second master joins etcd, and the first leaves it.
    server.cli("cluster", "update", "demo", "--label", "kubescheduler_options=--v=1")
    assert '"etcd-version":"3.5' in server.cli("cluster", "logs", "demo", "--program", "etcd", "-n", 9999).stdout


def test_a_swarm_has_its_client(server):
    server.cli("up", "fleet", "--template", "swarm")
    assert in_shell(server, "fleet", "docker node ls").count("Ready") == 2
