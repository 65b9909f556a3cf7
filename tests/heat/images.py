"""What a namespace node has in the place of a cloud's image."""

import json
import platform
import re
from pathlib import Path

from moorage.drivers.local import base_images, processes, programs
from moorage.drivers.local.images import snapshotter_for
from moorage.drivers.local.layout import Mode
from moorage.nodes import NodeOptions
from moorage.nodes.kubernetes import addons, containerd
from tests.heat.namespaces import process
from tests.support import archives, host

# With this label, nothing names a real registry.
LABELS = {"container_infra_prefix": "localhost/"}
_NO_CONNTRACK_TUNING = {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"}
_KUBELET = {
    "cgroupDriver": "cgroupfs",
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "protectKernelDefaults": True,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "100Mi"},
}


def local_name(reference):
    return NodeOptions(image_prefix=LABELS["container_infra_prefix"]).image(reference)


def kubernetes_programs(minor):
    return host.binaries().fetch(programs.needed(Mode.ROOT, egress=False), minor, lambda *_: None)


def kubernetes(server, files, disk):
    found = kubernetes_programs(re.search(r"1\.\d+", server["image"])[0])
    for path, settings in (
        ("kubelet", _KUBELET),
        ("kube-proxy", {"conntrack": _NO_CONNTRACK_TUNING, "oomScoreAdj": 0}),
    ):
        path = f"/etc/kubernetes/{path}.yaml"
        files[path] = json.dumps(json.loads(files[path]) | settings)
    snapshotter, path = snapshotter_for(disk), "/etc/containerd/moorage.toml"
    disabled = '["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]'
    files[path] = (
        files[path]
        .replace("plugins = []", f"plugins = {disabled}")
        .replace("SystemdCgroup = true", "SystemdCgroup = false")
        + f'restrict_oom_score_adj = true\ndisable_apparmor = true\ncontainerd.snapshotter = "{snapshotter}"\n'
    )
    files["/etc/flannel.py"] = Path(__file__).with_name("flannel.py").read_text()

    held = {"busybox": base_images.archive(found["busybox"].path)}
    held["pause"] = _archive(containerd.PAUSE, {"sleep": found["busybox"].path.read_bytes()}, ["/sleep", "2147483647"])
    if "master" in server["name"]:
        held["coredns"] = _archive(addons.COREDNS, {"coredns": found["coredns"].path.read_bytes()}, ["/coredns"])
    imports = []
    for name, data in held.items():
        (disk / f"{name}.tar").write_bytes(data)
        imports.append(f"ctr --namespace=k8s.io images import --snapshotter={snapshotter} /{name}.tar")
    # The kubelet finds the images there, as if they had come with the disk.
    unit = "/etc/systemd/system/moorage-kubelet.service"
    files[unit] = files[unit].replace('"prepare" "kubelet" "', '"prepare" "kubelet" "images ')
    script = " && ".join(
        ["until test -e /run/moorage/containerd.up; do sleep 0.2; done", *imports, "touch /run/moorage/images.up"]
    )
    return found, [
        process("images", "/bin/bash", "-c", script, once=True),
        process("flannel", str(processes.PYTHON), "-S", "-P", "/etc/flannel.py"),
    ]


def docker(server, files, disk):
    names = (
        "dockerd",
        "docker-proxy",
        "containerd",
        "containerd-shim-runc-v2",
        "runc",
        "busybox",
        "ip",
        "xtables-nft-multi",
        "docker",
    )
    found = host.binaries().fetch(names, "1.34", lambda *_: None)
    overlay = snapshotter_for(disk) == "overlayfs"
    settings = {"storage-driver": "overlay2" if overlay else "vfs", "exec-opts": ["native.cgroupdriver=cgroupfs"]}
    files["/etc/docker/daemon.json"] = json.dumps(json.loads(files["/etc/docker/daemon.json"]) | settings)
    (disk / "sleep.tar").write_bytes(
        _archive(containerd.PAUSE, {"sleep": found["busybox"].path.read_bytes()}, ["/sleep", "2147483647"])
    )
    return found, [
        process("images", "/bin/bash", "-c", "until docker load --input /sleep.tar; do sleep 0.5; done", once=True)
    ]


def _archive(reference, programs, entrypoint):
    layer = archives.tar(programs)
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Entrypoint": entrypoint},
        "rootfs": {"type": "layers", "diff_ids": [archives.digest(layer)]},
    }
    listing = [{"Config": "config.json", "RepoTags": [local_name(reference)], "Layers": ["one/layer.tar"]}]
    return archives.tar({"config.json": config, "one/layer.tar": layer, "manifest.json": listing})
