"""What users' machines have that ours lack: the makers' downloads, a way out, and WSL's resolver."""

import hashlib
import subprocess
import sys

from moorage.binaries import makers
from tests.support import archives, host
from tests.support.kubectl import Kubectl
from tests.support.namespaces import kubernetes_programs
from tests.support.server import Server, eventually
from tests.support.web_server import serving

# As in WSL 2: the resolver is on the loopback interface, and its file is behind a link that leads out of /etc.
_OUTSIDE = """
set -e; ip link set lo up; ip address add 10.255.255.254/32 dev lo; ip address add 192.0.2.10/32 dev lo
mkdir upper work; echo nameserver 10.255.255.254 > resolv.conf; ln -s "$PWD/resolv.conf" upper/resolv.conf
mount -t overlay -o "lowerdir=/etc,upperdir=$PWD/upper,workdir=$PWD/work" none /etc
printf '. {\\n bind 10.255.255.254\\n hosts {\\n 192.0.2.10 outside.test\\n }\\n}\\n' > Corefile
echo from outside > index.html; trap 'kill 0' EXIT
$0 & $1 -m http.server 8000 2>/dev/null & touch ready; read -r _
"""


def test_a_release_that_is_not_built_in_comes_from_a_mirror_of_its_makers(tmp_path):
    """The mirror has the makers' layout, and conda-forge's builds of 1.34.0 and etcd. It lacks the other programs."""
    host.require_nodes()
    found, pages = kubernetes_programs("1.34.0"), {}
    kubernetes_programs("1.34")
    for name in [name for name in found if name.startswith("kube") or name == "etcd"]:
        download, content = makers.download_of(name, "v1.34.0", "amd64"), found[name].path.read_bytes()
        if name == "etcd":
            content = archives.tar(
                {f"etcd/{item}": found[item].path.read_bytes() for item in ("etcd", "etcdctl")}, "w:gz"
            )
        pages |= {
            f"/{download.address}": content,
            f"/{download.checksums}": hashlib.sha256(content).hexdigest().encode(),
        }
    (cache := tmp_path / "cache/programs").mkdir(parents=True)
    # runc finds its library only where it was fetched.
    for folder in {item.bundle_folder for name, item in found.items() if not name.startswith(("kube", "etcd", "runc"))}:
        subprocess.run(["cp", "--archive", folder, cache], check=True)
    with (
        serving(pages) as (url, _),
        Server(tmp_path, cache=cache.parent, programs_from="makers", programs_mirror=url) as server,
    ):
        server.start().cli("template", "create", "other", "--image", "k8s-1.34.0")
        server.cli("cluster", "create", "other", "--template", "other")
        nodes = Kubectl(server, "other").get("nodes")["items"]
    assert [node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes] == ["v1.34.0"] * 2
    assert not list(cache.glob("kube*"))


def test_nodes_reach_the_outside_and_resolve_names_as_the_host_does(tmp_path):
    host.require_nodes()
    host.require_root()
    for name in (*kubernetes_programs("1.34"), "slirp4netns", "kubectl"):
        host.program(name)
    command = ["unshare", "--net", "--mount", "sh", "-c", _OUTSIDE, host.program("coredns"), sys.executable]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, start_new_session=True) as outside:
        eventually((tmp_path / "ready").exists, "the test's own network")
        prefix = ["nsenter", f"--target={outside.pid}", "--net", "--mount"]
        with Server(tmp_path, prefix=prefix, local_egress=True, offline=True) as server:
            server.start().cli("cluster", "create", "out")
            script = "wget -qO- outside.test:8000; timeout 3 wget -qO- 10.0.2.2:8000 2>/dev/null || echo no loopback"
            assert Kubectl(server, "out").output_of("caller", script) == "from outside\nno loopback\n"
