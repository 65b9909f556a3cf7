"""What a namespace node has in the place of a cloud's image."""

import json
import re
from pathlib import Path

from moorage.drivers.local import processes
from moorage.drivers.local.images import snapshotter_for
from moorage.images import base_images
from moorage.nodes import NodeOptions
from moorage.nodes.kubernetes import addons, containerd
from tests.support import host, namespaces
from tests.support.namespaces import process

# With these labels, nothing names a real registry, and no node waits for a cloud controller.
LABELS = {"container_infra_prefix": "localhost/", "cloud_provider_enabled": "false"}


def local_name(reference):
    return NodeOptions(image_prefix=LABELS["container_infra_prefix"]).image(reference)


def kubernetes(server, files, disk):
    found = namespaces.kubernetes_programs(re.search(r"1\.\d+", server["image"])[0])
    for path, settings in (("kubelet", namespaces.KUBELET), ("kube-proxy", namespaces.KUBE_PROXY)):
        path = f"/etc/kubernetes/{path}.yaml"
        files[path] = json.dumps(json.loads(files[path]) | settings)
    snapshotter, path = snapshotter_for(disk), "/etc/containerd/moorage.toml"
    files[path] = files[path].replace("plugins = []", f"plugins = {namespaces.NO_PLUG_INS}").replace(
        "SystemdCgroup = true", "SystemdCgroup = false"
    ) + namespaces.CONTAINERD.format(snapshotter=snapshotter)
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


def mesos(server, files, disk):
    """This machine's own ZooKeeper, and stand-ins for Mesos."""
    names = ("busybox", "ip", "nft")
    found = host.binaries().fetch(names, "1.34", lambda *_: None)
    for name in ("mesos-master", "mesos-agent"):
        (path := disk / namespaces.BIN[1:] / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!{processes.PYTHON} -S\n" + Path(__file__).with_name("mesos_daemon.py").read_text())
        path.chmod(0o755)
    (disk / "var/log/zookeeper").mkdir(parents=True)
    files["/etc/host.conf"] = "multi on\n"  # As Ubuntu has it.
    # Which cgroups this machine has is not the node's to change.
    files["/etc/moorage/scripts/cgroup-v1.sh"] = ""
    return found, []


def _archive(reference, programs, entrypoint):
    return namespaces.image_archive([local_name(reference)], programs, Entrypoint=entrypoint)
