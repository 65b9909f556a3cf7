"""The scripts that a server's programs come through, where they can run outside a node."""

import hashlib
import json
import re
import shutil
import socket
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from moorage.drivers import heat
from moorage.nodes import render
from tests.support import archives

SCRIPTS, HEAT_SCRIPTS = (Path(package.__file__).with_name("scripts") for package in (render, heat))


@pytest.mark.parametrize(
    "script", sorted([*SCRIPTS.glob("*.sh"), *HEAT_SCRIPTS.glob("*.sh")]), ids=lambda path: path.name
)
def test_it_parses(script):
    subprocess.run(["bash", "-n", script], check=True)
    assert not re.search("/dev/(tcp|udp)", script.read_text()), "Flatcar's bash is built without these"


_EVERYWHERE = """base64 bash blkid cat curl cut find grep gzip head install ip journalctl mkdir mkfs.xfs mount
mountpoint mv openssl ping rm rmdir sed sha256sum sleep sort sync systemctl tail tar tee timeout touch tr uname wc"""
# From the package lists of Fedora CoreOS and Flatcar. A script does without `arping`, `nft` and `restorecon`.
SHIPS = {
    "fedora-coreos": f"{_EVERYWHERE} arping dockerd nft nslookup restorecon",
    "flatcar": f"{_EVERYWHERE} arping dockerd nft nslookup restorecon",
    "ubuntu": f"{_EVERYWHERE} arping nslookup restorecon update-grub",
}
_UBUNTU_ONLY, _NEVER_UBUNTU = {"cgroup-v1.sh", "ensemble.sh"}, {"docker-mtu.sh", "proxy-mode.sh"}


def programs_called(text):
    """The first word of each command, unless it is the shell's own or the script's."""
    own = subprocess.check_output(["bash", "-c", "compgen -b -k"], text=True).split() + re.findall(r"(\w+)\(\)", text)
    # Without comments, quotations, arithmetic, patterns and the labels of cases.
    text = re.sub(r"(?m)^\s*#.*|'[^'\n]*'|\(\(.*?\)\)|=~ .*? \]\]|^\s*[^\s(]+( \| \S+)*\) ", " ", text)
    start = r"^|[;|!]|\{ |&&|[$<=]\(|\b(?:if|elif|then|else|do|until|while|exec|timeout \d+) "
    return set(re.findall(rf"(?m)(?=(?:{start})\s*([a-z][\w.-]*)(?:\s|$))", text)) - set(own)


@pytest.mark.parametrize("system", SHIPS)
def test_scripts_call_only_what_the_image_ships(system):
    others = _NEVER_UBUNTU if system == "ubuntu" else _UBUNTU_ONLY
    scripts = [path for path in (*SCRIPTS.glob("*.sh"), *HEAT_SCRIPTS.glob("*.sh")) if path.name not in others]
    called = set().union(*(programs_called(path.read_text()) for path in scripts))
    assert called >= {"curl", "openssl", "mkfs.xfs", "sha256sum"}
    assert called - {*SHIPS[system].split(), "etcd", "etcdctl"} == set()  # Moorage brings those two.


def run_with(folder, programs, script, *arguments):
    """With no programs but those that are given, as shell code."""
    (path := folder / "programs").mkdir(exist_ok=True)
    for name, code in programs.items():
        (path / name).write_text(f"#!/bin/sh\n{code}\n")
        (path / name).chmod(0o755)
    return subprocess.run(["/bin/bash", SCRIPTS / script, *arguments], cwd=folder, env={"PATH": str(path)}).returncode


def test_a_port_counts_as_up_once_it_takes_a_connection(tmp_path):
    programs = {"mkdir": "", "curl": f'exec {shutil.which("curl")} "$@"'}
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        probe = ("boot.sh", "probe", "tcp", f"127.0.0.1:{listener.getsockname()[1]}")
        assert run_with(tmp_path, programs, *probe) == 1
        listener.listen()
        threading.Thread(target=lambda: listener.accept()[0].close(), daemon=True).start()
        assert run_with(tmp_path, programs, *probe) == 0


@pytest.mark.parametrize(
    ("nft", "mode"),
    [("echo nftables v1.0.6", "nftables"), ("echo nftables v0.9.9", "iptables"), ("exit 127", "iptables")],
)
def test_kube_proxy_s_mode_suits_the_node(tmp_path, nft, mode):
    (path := tmp_path / "proxy.json").write_text(json.dumps({"mode": "nftables", "nftables": {}}, indent=2))
    assert run_with(tmp_path, {"nft": nft}, "proxy-mode.sh", path) == 0
    assert json.loads(path.read_text()) == {"mode": mode, "nftables": {}}


@pytest.mark.parametrize(
    ("mtu", "options", "keys"),
    [(1500, "", []), (1442, "--mtu", ["mtu"]), (1442, "--default-network-opt", ["mtu", "default-network-opts"])],
)
def test_docker_gets_the_network_s_mtu_once(tmp_path, mtu, options, keys):
    (path := tmp_path / "daemon.json").write_text(json.dumps({"tlsverify": True}, indent=2))
    programs = {"ip": f"echo 2: ens3 mtu {mtu} qdisc fq", "dockerd": f"echo {options}"}
    for _ in range(2):
        assert run_with(tmp_path, programs, "docker-mtu.sh", "10.0.0.5", path) == 0
    assert [key for key, _ in json.loads(path.read_text(), object_pairs_hook=list)] == [*keys, "tlsverify"]
    assert path.read_text().count(str(mtu)) == {0: 0, 1: 1, 2: 3}[len(keys)]


def test_a_mesos_agent_boots_again_for_cgroup_v1_and_only_once(tmp_path):
    programs = {name: f'echo {name} "$@" >>calls' for name in ("update-grub", "systemctl")}
    arguments = (tmp_path, programs, "cgroup-v1.sh", tmp_path, tmp_path / "grub.cfg")
    (tmp_path / "cgroup.controllers").touch()
    assert [run_with(*arguments), run_with(*arguments)] == [1, 1]
    assert (tmp_path / "calls").read_text() == "update-grub\nsystemctl reboot\n"
    assert "unified_cgroup_hierarchy=0" in (tmp_path / "grub.cfg").read_text()
    (tmp_path / "cgroup.controllers").unlink()
    assert run_with(*arguments) == 0


@pytest.fixture
def fetch(tmp_path):
    """Offers a download with a checksum, and has the script get the program `tool` from it."""
    (mirror := tmp_path / "mirror").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)) as server:

        def run(name, content, checksum_of=None):
            (mirror / name).write_bytes(content)
            (mirror / "sums").write_text(f"{hashlib.sha256(checksum_of or content).hexdigest()}  {name}\n")
            base = f"http://127.0.0.1:{server.server_port}"
            command = ["bash", SCRIPTS / "fetch.sh", tmp_path / "bin", "tool", f"{base}/{name}", f"{base}/sums"]
            return subprocess.run(command, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)

        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield run
        server.shutdown()


def test_a_program_is_fetched_once_and_only_with_its_checksum(fetch, tmp_path):
    refused = fetch("tool", b"changed", checksum_of=b"first")
    assert (refused.returncode, (tmp_path / "bin/tool").exists()) == (1, False)
    assert "checksum" in refused.stderr
    for content in (b"first", b"second"):
        assert fetch("tool", content).returncode == 0
        assert (tmp_path / "bin/tool").read_bytes() == b"first"


def test_an_archive_gives_all_its_programs(fetch, tmp_path):
    assert fetch("all.tar.gz", archives.tar({"v1/tool": b"a", "v1/other": b"b"}, "w:gz")).returncode == 0
    assert sorted(path.name for path in (tmp_path / "bin").iterdir()) == ["other", "tool"]
